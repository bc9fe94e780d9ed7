//! What is done to the workspace after `actions/checkout`, and before the agent starts.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tollgate_github::{BOT_EMAIL, BOT_NAME, Error, Git, GitError, GitHub};
use tollgate_outputs::{Context, ItemKind};
use tollgate_plan::{Amount, Launch, Plan, Repository};

use crate::{files, imports, text};

const OPEN_PULL_REQUESTS: &str = "refs/pulls/open/*";
const MAX_PULL_REQUESTS: usize = 1000;
const BASE_REF: &str = "refs/remotes/tollgate/base";
/// Engines follow five imports in a row, and each may be a link.
const MAX_IMPORT_DEPTH: usize = 12;

/// Fetches the refs that `checkout.fetch` names.
pub async fn fetch(workspace: &Path, checkout: &Repository, github: &GitHub, context: &Context) -> Result<(), Error> {
    let repository = checkout.repository.as_deref().unwrap_or(&context.repository);
    let mut refspecs = Vec::new();
    for pattern in &checkout.fetch {
        if pattern == OPEN_PULL_REQUESTS {
            let open = github.list(&format!("/repos/{repository}/pulls?state=open"), MAX_PULL_REQUESTS).await?;
            refspecs.extend(open.iter().filter_map(|pull| pull["number"].as_u64()).map(pull_refspec));
        } else {
            refspecs.push(refspec(pattern));
        }
    }
    let depth = match Amount::given(&checkout.fetch_depth) {
        Some(depth) => depth.count("fetch-depth").ok(),
        None => Some(1),
    };
    let git = Git::at(&workspace.join(checkout.path.as_deref().unwrap_or(".")));
    let remote = github.remote();
    Ok(fetch_refs(&git.signed_in(&remote), &remote.url(repository), depth, &refspecs).await?)
}

/// A name that does not start with `refs/` is a branch.
fn refspec(pattern: &str) -> String {
    match pattern.strip_prefix("refs/").filter(|rest| !rest.starts_with("heads/")) {
        Some(rest) if rest.starts_with("pull/") => format!("+{pattern}:refs/remotes/origin/{rest}"),
        Some(_) => format!("+{pattern}:{pattern}"),
        None => format!("+refs/heads/{0}:refs/remotes/origin/{0}", pattern.trim_start_matches("refs/heads/")),
    }
}

fn pull_refspec(number: u64) -> String {
    refspec(&format!("refs/pull/{number}/head"))
}

/// A complete clone stays complete.
async fn fetch_refs(git: &Git, url: &str, depth: Option<u64>, refspecs: &[String]) -> Result<(), GitError> {
    if refspecs.is_empty() {
        return Ok(());
    }
    let is_shallow = git.text(&["rev-parse", "--is-shallow-repository"], b"").await? == "true";
    let depth = depth.filter(|_| is_shallow).map(|depth| format!("--depth={depth}"));
    let words = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"].into_iter().chain(depth.as_deref());
    let words = Vec::from_iter(words.chain(["--", url]).chain(refspecs.iter().map(String::as_str)));
    git.output(&words, b"").await.map(drop)
}

/// The pull request that a run is about, once its head and base are in the workspace's repository.
#[derive(Debug, Serialize, Deserialize)]
pub struct PullRequest {
    branch: String,
    /// The commit that was fetched.
    pub head: String,
    pub is_from_fork: bool,
    is_checked_out: bool,
}

impl PullRequest {
    pub async fn fetch(workspace: &Path, github: &GitHub, context: &Context) -> Result<Option<Self>, Error> {
        let Some(trigger) =
            context.trigger.filter(|trigger| matches!(trigger.kind, Some(ItemKind::PullRequest) | None))
        else {
            return Ok(None);
        };
        let pull = match &context.event["pull_request"] {
            pull if pull["head"].is_object() => Some(pull.clone()),
            _ if trigger.kind.is_some() => {
                Some(github.get(&format!("/repos/{}/pulls/{}", context.repository, trigger.number)).await?)
            }
            _ => github.find(&format!("/repos/{}/pulls/{}", context.repository, trigger.number)).await?,
        };
        let Some(pull) = pull else { return Ok(None) };
        let remote = github.remote();
        let (git, url) = (Git::at(workspace).signed_in(&remote), remote.url(&context.repository));
        let base = format!("refs/heads/{}", text(&pull["base"]["ref"]));
        fetch_refs(&git, &url, Some(1), &[format!("+{base}:{BASE_REF}"), refspec(&base)]).await?;
        let depth = pull["commits"].as_u64().unwrap_or(1).saturating_add(1);
        fetch_refs(&git, &url, Some(depth), &[pull_refspec(trigger.number)]).await?;
        let number = trigger.number;
        let head = git.text(&["rev-parse", &format!("refs/remotes/origin/pull/{number}/head")], b"").await?;
        let is_from_fork = !text(&pull["head"]["repo"]["full_name"]).eq_ignore_ascii_case(&context.repository);
        // A fork's branch may be called `main`, or anything else.
        let branch = if is_from_fork { format!("pr-{number}") } else { text(&pull["head"]["ref"]).into() };
        Ok(Some(Self { branch, head, is_from_fork, is_checked_out: false }))
    }

    /// Only the first call does anything, so that what a step has committed since is kept.
    pub fn switch(&mut self, workspace: &Path) -> Result<(), GitError> {
        if !std::mem::replace(&mut self.is_checked_out, true) {
            Git::at(workspace).run(&["checkout", "--quiet", "--no-track", "-B", &self.branch, &self.head, "--"])?;
        }
        Ok(())
    }
}

/// Lets the workflow's steps commit, unless the runner has a name for git already.
pub fn set_identity(workspace: &Path) -> Result<(), GitError> {
    let git = Git::at(workspace);
    if workspace.join(".git").exists() && git.run(&["config", "user.email"]).is_err() {
        git.run(&["config", "user.name", BOT_NAME])?;
        git.run(&["config", "user.email", BOT_EMAIL])?;
    }
    Ok(())
}

/// What must not come from a pull request: the engine's `manifest`, and the files that the workflow has started.
pub fn trusted_names(plan: &Plan, workspace: &Path, manifest: &[String]) -> Vec<String> {
    let engine = &plan.engine;
    let named = [manifest, &plan.checkout.ambient_folders, &engine.skills, &engine.plugins].into_iter().flatten();
    let servers = plan.tools.servers.values().flat_map(|server| match &server.launch {
        Launch::Stdio { command, args, .. } => [command].into_iter().chain(args).collect(),
        Launch::Container { .. } | Launch::Http { .. } => Vec::new(),
    });
    let root = format!("{}/", workspace.display());
    let words = servers.chain(&engine.command).chain(&engine.harness.script).map(|word| word.replace(&root, "./"));
    // A name may be part of a word, as in `--config=x.json` or a shell's `node x.js`.
    let parts =
        |word: String| Vec::from_iter(word.split(|c| " \n=;&|'\"".contains(c)).chain([&*word]).map(String::from));
    let programs =
        Vec::from_iter(words.flat_map(parts).filter(|word| word.contains(['.', '/']) && !word.contains(['*', '\n'])));
    let is_inside =
        |name: &&String| !name.starts_with('/') && !name.contains("..") && !name.trim_matches(['.', '/']).is_empty();
    named.chain(&programs).filter(is_inside).cloned().collect()
}

/// Puts the base branch's version of `names` in the work tree, in any folder, and of the pages that those import.
/// Gives the paths that differed.
pub fn restore_from_base(workspace: &Path, names: &[String]) -> Result<Vec<String>, crate::Error> {
    let git = Git::at(workspace);
    let names = names.iter().map(|name| name.trim_start_matches("./").trim_end_matches('/'));
    let patterns: Vec<_> = names.flat_map(patterns_for).collect();
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let nothing = git.run(&["hash-object", "-t", "tree", "--stdin"])?;
    let files_of = |commit, patterns: &[String]| {
        let listed = diff(&git, ["--diff-filter=A", &nothing, commit], patterns)?;
        Ok::<_, GitError>(BTreeSet::from_iter(paths(&listed).map(Path::to_owned)))
    };
    let tracked = &files_of(BASE_REF, &[])? | &files_of("HEAD", &[])?;
    let mut restored = restore(workspace, &patterns, |_| true)?;

    let mut pages = files_of(BASE_REF, &patterns)?;
    pages.retain(|path| {
        path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md")) || workspace.join(path).is_symlink()
    });
    let mut seen = pages.clone();
    // A page is read only once it is the base's, so the pull request cannot choose what is restored.
    for _ in 0..MAX_IMPORT_DEPTH {
        pages = pages.iter().flat_map(|page| imports::of(page, workspace, &tracked)).collect();
        pages.retain(|page| seen.insert(page.clone()));
        if pages.is_empty() {
            break;
        }
        let wanted = BTreeSet::from_iter(pages.iter().flat_map(|page| page.ancestors()));
        let more = restore(workspace, &[], |path| wanted.contains(path) && !restored.contains(path))?;
        restored.extend(more);
    }
    Ok(restored.iter().map(|path| path.display().to_string()).collect())
}

/// The paths that differ, each ended by a NUL.
fn diff(git: &Git, [filter, from, to]: [&str; 3], patterns: &[String]) -> Result<Vec<u8>, GitError> {
    let words = ["diff", "--name-only", "-z", "--no-renames", filter, from, to, "--"];
    git.feed(&Vec::from_iter(words.into_iter().chain(patterns.iter().map(String::as_str))), &[])
}

fn paths(listed: &[u8]) -> impl Iterator<Item = &Path> {
    listed.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(|path| Path::new(OsStr::from_bytes(path)))
}

/// Git is told to overlook what is restored, so the agent's commits do not undo the pull request's own changes.
fn restore(
    workspace: &Path,
    patterns: &[String],
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<BTreeSet<PathBuf>, crate::Error> {
    let git = Git::at(workspace);
    let changed = |filter: &str| {
        let listed = diff(&git, [filter, BASE_REF, "HEAD"], patterns)?;
        let wanted = paths(&listed).filter(|path| is_wanted(path));
        Ok::<_, GitError>(Vec::from_iter(wanted.flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat())))
    };
    let (added, altered, deleted) =
        (changed("--diff-filter=A")?, changed("--diff-filter=MT")?, changed("--diff-filter=D")?);
    let literal = git.with("GIT_LITERAL_PATHSPECS", "1");
    // What was added goes first: it may be a link in the place of one of the base's folders.
    for paths in [&added, &altered, &deleted].into_iter().filter(|paths| !paths.is_empty()) {
        let restore = ["restore", "--source", BASE_REF, "--worktree", "--pathspec-from-file=-", "--pathspec-file-nul"];
        literal.feed(&restore, paths)?;
    }
    git.feed(&["update-index", "--skip-worktree", "-z", "--stdin"], &[added.as_slice(), &altered].concat())?;
    let exclude = workspace.join(git.run(&["rev-parse", "--git-path", "info/exclude"])?);
    let lines: String = paths(&deleted).map(|path| format!("\n/{}", path.display())).collect();
    files::write(&exclude, &[files::read(&exclude).unwrap_or_default(), lines.into(), "\n".into()].concat())?;
    Ok(paths(&[added, altered, deleted].concat()).map(Path::to_owned).collect())
}

/// The name, what is below it, and each folder above it, which could have been replaced by a link.
fn patterns_for(name: &str) -> Vec<String> {
    let above = name.match_indices('/').map(|(at, _)| &name[..at]);
    above.chain([name, &format!("{name}/**")]).map(|pattern| format!(":(glob,icase)**/{pattern}")).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::testing::commit;

    #[test]
    fn the_engine_s_configuration_is_the_base_s_and_git_sees_no_change() {
        let folder = tempfile::tempdir().unwrap();
        let (root, git) = (folder.path(), Git::at(folder.path()));
        let base = commit(
            root,
            &[("AGENTS.md", "base"), (".claude/rules.md", "base"), (".github/hooks/a", "base"), ("code", "base")],
        );
        git.run(&["update-ref", BASE_REF, &base]).unwrap();
        fs::remove_dir_all(root.join(".github")).unwrap();
        std::os::unix::fs::symlink("other", root.join(".github")).unwrap();
        let theirs = [
            ("AGENTS.md", "pr"),
            (".claude/rules.md", ""),
            (".claude/settings.json", "pr"),
            ("src/AGENTS.md", "pr"),
            ("other/hooks/a", "pr"),
            ("code", "pr"),
        ];
        commit(root, &theirs);

        restore_from_base(root, &["AGENTS.md", ".claude/", ".github/hooks/"].map(String::from)).unwrap();
        let read = |name| fs::read_to_string(root.join(name)).unwrap_or_default();
        assert_eq!(
            ["AGENTS.md", ".claude/rules.md", ".github/hooks/a", "code"].map(read),
            ["base", "base", "base", "pr"]
        );
        assert_eq!([".claude/settings.json", "src/AGENTS.md"].map(read), ["", ""]);
        assert_eq!(git.run(&["status", "--porcelain"]).unwrap(), "");
    }

    #[test]
    fn what_the_base_s_instructions_import_or_link_to_is_the_base_s_too() {
        let folder = tempfile::tempdir().unwrap();
        let (root, git) = (folder.path(), Git::at(folder.path()));
        let link = |target, name| std::os::unix::fs::symlink(target, root.join(name)).unwrap();
        let trusted = ["docs/a.md", "docs/b c.md", "deep.txt", "moved/d.md", "site/e.md", "rules.md", "skills/f.md"];
        let theirs = ["code", "src/code", "site/code", "other/deep.txt"];
        let mut base = Vec::from_iter(trusted.iter().chain(&theirs).map(|name| (*name, "base")));
        base.extend([
            (
                "CLAUDE.md",
                "See @docs/a.md, **@moved/d.md** and @linked/e.md#top.\n@new.md @src/ `@code` me@code @../code",
            ),
            ("docs/a.md", "base @./b\\ c.md @../deep.txt @../CLAUDE.md"),
        ]);
        link("site", "linked");
        link("rules.md", "AGENTS.md");
        link("skills", ".claude");
        git.run(&["update-ref", BASE_REF, &commit(root, &base)]).unwrap();
        let changed = trusted.iter().chain(&theirs).chain(&["CLAUDE.md", "new.md", "skills/new.md"]);
        commit(root, &Vec::from_iter(changed.map(|name| (*name, "pr @code"))));
        fs::rename(root.join("moved"), root.join("elsewhere")).unwrap();
        link("elsewhere", "moved");
        commit(root, &[]);

        restore_from_base(root, &["CLAUDE.md", "AGENTS.md", ".claude/"].map(String::from)).unwrap();
        for (names, start) in [(&trusted[..], "base"), (&theirs, "pr")] {
            for name in names {
                assert!(fs::read_to_string(root.join(name)).unwrap().starts_with(start), "{name}");
            }
        }
        assert!(!root.join("new.md").exists() && !root.join("skills/new.md").exists());
        assert_eq!(git.run(&["status", "--porcelain"]).unwrap(), "");
    }

    #[test]
    fn imported_code_and_manifests_and_names_in_fences_stay_the_pull_request_s() {
        let folder = tempfile::tempdir().unwrap();
        let (root, git) = (folder.path(), Git::at(folder.path()));
        let page = "@package.json @src/auth.ts @requirements-dev.txt @Makefile @README\n\
                    ````md\n```\n@example.md\n```\n````\n~~~\n@sample.md\n~~~\n@after.md";
        let names = "package.json src/auth.ts requirements-dev.txt Makefile README example.md sample.md after.md";
        let all = |text| Vec::from_iter(names.split(' ').map(|name| (name, text)).chain([("CLAUDE.md", page)]));
        git.run(&["update-ref", BASE_REF, &commit(root, &all("base"))]).unwrap();
        commit(root, &all("pr"));

        assert_eq!(restore_from_base(root, &["CLAUDE.md".into()]).unwrap(), ["README", "after.md"]);
        fs::write(root.join("src/auth.ts"), "agent").unwrap();
        assert_eq!(git.run(&["diff", "--name-only"]).unwrap(), "src/auth.ts");
    }

    #[test]
    fn a_server_s_files_are_trusted_however_they_are_named() {
        let args = ["/work/tools/a.js", "--config=b.json", "node c.js *.py", "/etc/d.json", "/work"].map(String::from);
        let launch = Launch::Stdio { command: "sh".into(), args: args.into(), env: Default::default() };
        let mut plan = Plan::default();
        plan.tools.servers.insert("one".into(), tollgate_plan::McpServer { launch, allowed: None, optional: false });
        let mut names = trusted_names(&plan, "/work".as_ref(), &[]);
        names.dedup();
        assert_eq!(names, ["./tools/a.js", "b.json", "--config=b.json", "c.js"]);
    }
}
