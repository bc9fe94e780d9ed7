//! Takes a code change or a file out of the agent's tree.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Workspace;
use crate::catalog::arguments::BODY_LIMIT;
use crate::catalog::{Kind, keys};
use crate::config::Output;
use crate::error::{Refusal, refuse};
use crate::folder::Folder;
use crate::item::{Item, quoted};
use crate::{Config, Context, artifacts, changes, check, glob, sanitize, tokens};

/// Room for the list of files and the commit messages.
const OVERHEAD: usize = 1 << 20;
/// So many fit on a command line.
const TOKENS_IN_A_SEARCH: usize = 200;

pub(super) struct Capture {
    workspace: Arc<dyn Workspace>,
    folder: Folder,
    /// By checkout: the commit that the agent started from.
    starts: BTreeMap<String, String>,
    pushed: Vec<Push>,
}

/// An earlier push of this run. A later one can build on it, although GitHub will never have the agent's own commit.
struct Push {
    tip: String,
    /// The commit that `patches` lead from, in their order, to `tip`.
    base: String,
    patches: Vec<String>,
}

impl Capture {
    pub(super) fn new(workspace: Arc<dyn Workspace>, folder: Folder, config: &Config, context: &Context) -> Self {
        let checkouts = context.checkouts.values().map(String::as_str).chain(["."]).filter(|_| config.changes_code());
        // A folder that is no repository is reported when the agent asks for its changes.
        let start = |path: &str| {
            let head = workspace.run(&["git", "-C", path, "rev-parse", "HEAD"], 1024).ok()?;
            Some((path.to_owned(), String::from_utf8_lossy(&head).trim().to_owned()))
        };
        let starts = checkouts.filter_map(start).collect();
        Self { workspace, folder, starts, pushed: Vec::new() }
    }

    /// Fills in the item's patch, and may give a remark for the agent.
    pub(super) fn code(
        &mut self,
        output: &Output<'_>,
        item: &mut Item,
        context: &Context,
    ) -> Result<Option<String>, Refusal> {
        let repository = check::repository(output, item, context)?;
        let checkout = context.checkouts.iter().find(|(name, _)| name.eq_ignore_ascii_case(&repository));
        let checkout = checkout.map_or(".", |(_, path)| path);
        let is_push = output.r#type.kind == Kind::Push;
        let pushed = self.pushed.iter().filter(|_| is_push).map(|push| &push.tip);
        let known: Vec<&str> = self.starts.get(checkout).into_iter().chain(pushed).map(String::as_str).collect();
        let known = known.join(" ");
        let excluded: Vec<String> =
            output.list(&keys::EXCLUDED_FILES).iter().map(|pattern| format!(":(exclude,glob){pattern}")).collect();
        let script = [
            "sh",
            "-c",
            include_str!("capture.sh"),
            "capture",
            checkout,
            item.text("branch").unwrap_or_default(),
            &known,
            if is_push { "push" } else { "open" },
        ];
        let command: Vec<&str> = script.into_iter().chain(excluded.iter().map(String::as_str)).collect();
        let limit = output.max_patch_bytes();
        let printed = self.workspace.run(&command, limit + OVERHEAD);
        let printed = printed.map_err(|error| Refusal::Rule(format!("cannot read your changes: {error}")))?;

        let (head, rest) = printed.split_at(printed.iter().position(|byte| *byte == 0).unwrap_or(0));
        let head = String::from_utf8_lossy(head);
        let [base, tip, current, merges, left_out, messages] =
            head.splitn(6, '\n').map(str::trim).collect::<Vec<_>>()[..]
        else {
            return Err("cannot read your changes: git printed something unexpected".into());
        };
        let (changes, patch) = changes::Change::parse_list(&rest[1..])?;
        let patch = patch.get(1..).unwrap_or_default();
        if printed.len() > limit + OVERHEAD || patch.len() > limit {
            return refuse!("the change is larger than `max-patch-size`, {} KB", limit / 1024);
        }
        if merges != "0" {
            let why = "your commits include a merge, which cannot be carried over; put your change in ordinary commits";
            return Err(why.into());
        }
        // With `error` the empty request is kept, so that it fails the job that applies it.
        if changes.is_empty() && !output.flag(&keys::ALLOW_EMPTY) && output.choice(&keys::IF_NO_CHANGES) != "error" {
            return Err("there are no changes; edit and commit first, or call `noop` if none are needed".into());
        }
        changes::inspect(output, &changes, &[])?;
        let readable = crate::readable_patch(patch)?;
        let added = Vec::from_iter(readable.lines().filter(|line| line.starts_with('+'))).join("\n");
        if sanitize::holds_known_secret(&added, context) {
            return Err(Refusal::Secret);
        }
        self.check_tokens(patch, checkout, base)?;

        let name = self.folder.attach(patch, "patch")?;
        let earlier = self.pushed.iter().find(|push| is_push && push.tip == base);
        let (start, mut patches) =
            earlier.map_or((base.into(), Vec::new()), |it| (it.base.clone(), it.patches.clone()));
        item.set("patch", name.as_str());
        item.set("base_commit", start.as_str());
        item.set("files", changes.into_iter().map(|change| change.path).collect::<Vec<_>>());
        if is_push {
            item.arguments.extend(earlier.map(|_| ("earlier_patches".into(), patches.clone().into())));
            patches.push(name);
            let is_new_commit = tip != base && tip.bytes().all(|byte| byte.is_ascii_hexdigit());
            self.pushed.extend(is_new_commit.then(|| Push { tip: tip.into(), base: start, patches }));
        } else {
            item.set("commit_message", messages.chars().take(BODY_LIMIT / 2).collect::<String>());
            item.arguments.entry("branch").or_insert_with(|| check::branch_name(current).into());
        }
        Ok((left_out != "0")
            .then(|| "Only your commits were taken. Uncommitted files are not part of the change.".into()))
    }

    /// Tests hold made-up tokens, so those that the base has anywhere may be moved and copied.
    fn check_tokens(&self, patch: &[u8], checkout: &str, base: &str) -> Result<(), Refusal> {
        const FIND: &str = r#"cd "$1"; base=$2; shift 2; git grep --no-color -ahoF "$@" "$base" -- | sort -u"#;
        for added in tokens::added_by(patch)?.chunks(TOKENS_IN_A_SEARCH) {
            let patterns = added.iter().flat_map(|token| ["-e", token]);
            let command = Vec::from_iter(["sh", "-ec", FIND, "find", checkout, base].into_iter().chain(patterns));
            let held = self.workspace.run(&command, OVERHEAD).unwrap_or_default();
            let held = String::from_utf8_lossy(&held);
            if let Some(token) = added.iter().find(|token| !held.contains(*token)) {
                return refuse!(
                    "the change adds what looks like a token or a private key, at `{}…`. Take it out, commit, and call \
                     again. For an example, write a plain placeholder such as `ghp_xxxx`, or use one that the \
                     repository has already",
                    token.get(..6).unwrap_or_default()
                );
            }
        }
        Ok(())
    }

    pub(super) fn asset(&self, output: &Output<'_>, item: &mut Item, context: &Context) -> Result<(), Refusal> {
        let (path, limit) = (item.text("path").unwrap_or_default(), output.max_asset_bytes());
        let bytes = self.read(path, limit, context)?;
        if bytes.len() > limit {
            return refuse!("the file is larger than `max-size`, {} KB", limit / 1024);
        }
        let name = self.folder.attach(&bytes, &check::extension(path).unwrap_or_default())?;
        item.set("asset", name);
        Ok(())
    }

    /// Fills in the item's files, and the attachment that holds each.
    pub(super) fn artifact(&self, output: &Output<'_>, item: &mut Item, context: &Context) -> Result<(), Refusal> {
        let path = item.text("path").unwrap_or_default();
        let listed = self.workspace.run(&["sh", "-c", include_str!("list.sh"), "list", path], OVERHEAD);
        let listed = String::from_utf8_lossy(&listed.map_err(unreadable)?).into_owned();
        let mut entries = listed.split_terminator('\0');
        let (root, named) = entries.next().zip(entries.next()).ok_or("cannot list the files")?;
        let filters = output.section(&keys::FILTERS);
        let passes_filters = |file: &str| {
            filters.restriction(&keys::INCLUDE).is_none_or(|wanted| glob::any_path(&wanted, file))
                && !glob::any_path(&filters.list(&keys::EXCLUDE), file)
        };
        let mut files = Vec::from_iter(entries.map(|file| file.trim_start_matches("./")));
        files.retain(|file| artifacts::is_allowed(output, file) && (*file == named || passes_filters(file)));
        files.sort_unstable();
        if listed.len() > OVERHEAD || files.len() > artifacts::MAX_FILES {
            return refuse!("an artifact may have {} files; pack them into one", artifacts::MAX_FILES);
        }
        if files.is_empty() && output.section(&keys::UPLOAD_DEFAULTS).choice(&keys::IF_NO_FILES) == "error" {
            let allowed = output.restriction(&keys::ALLOWED_PATHS).map(|it| format!("; it allows {}", it.join(", ")));
            return refuse!("no file there is one that this workflow uploads{}", allowed.unwrap_or_default());
        }
        let (mut contents, mut room) = (Vec::new(), output.max_artifact_bytes());
        for file in &files {
            contents.push(self.read(&format!("{root}/{file}"), room, context)?);
            let too_large =
                || Refusal::Rule(format!("that is more than `max-size-bytes`, {}", output.max_artifact_bytes()));
            room = room.checked_sub(contents.last().map_or(0, Vec::len)).ok_or_else(too_large)?;
        }
        item.set("contents", contents.iter().map(|it| self.folder.attach(it, "bin")).collect::<Result<Vec<_>, _>>()?);
        item.set("files", files);
        Ok(())
    }

    fn read(&self, path: &str, limit: usize, context: &Context) -> Result<Vec<u8>, Refusal> {
        const READ: &str = r#"[ -f "$1" ] || { echo "there is no such file" >&2; exit 1; }; cat <"$1""#;
        let bytes = self.workspace.run(&["sh", "-c", READ, "read", path], limit).map_err(unreadable)?;
        if sanitize::holds_known_secret(&String::from_utf8_lossy(&bytes), context) {
            Err(Refusal::Secret)
        } else if tokens::file_has_token_shape(&bytes) {
            // The refusal is kept in the artifact, and a name from a folder has not been checked yet.
            sanitize::check_for_secrets(&path.into(), context)?;
            refuse!("{} holds what looks like a token or a private key; take that out, and call again", quoted(path))
        } else {
            Ok(bytes)
        }
    }
}

fn unreadable(error: std::io::Error) -> Refusal {
    Refusal::Rule(format!("cannot read the file: {error}; it must be in the workspace or under /tmp/gh-aw"))
}
