//! Which files a code change may touch. The list comes from git's own comparison of two trees, with renames shown as
//! a deletion and an addition, so nothing depends on how a patch describes itself.

use crate::catalog::keys;
use crate::config::Output;
use crate::error::{Refusal, refuse};
use crate::item::quoted;
use crate::{glob, sanitize};

pub(crate) const SYMLINK: &str = "120000";
pub(crate) const SUBMODULE: &str = "160000";
const ABSENT: &str = "000000";

/// Files that are protected in any folder. Both lists are in lower case.
const PROTECTED_NAMES: &str = "codeowners agents.md agents.override.md claude.md claude.local.md gemini.md design.md \
    .mcp.json opencode.json opencode.jsonc .cursorrules .gitmodules .gitattributes .lfsconfig .envrc .pre-commit-config.yaml \
    package.json package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml pnpm-workspace.yaml .npmrc .yarnrc .yarnrc.yml \
    bun.lock bun.lockb bunfig.toml deno.json deno.jsonc deno.lock go.mod go.sum go.work cargo.toml cargo.lock \
    requirements.txt pipfile pipfile.lock pyproject.toml setup.py setup.cfg uv.lock poetry.lock gemfile gemfile.lock \
    pom.xml build.gradle build.gradle.kts settings.gradle settings.gradle.kts gradle.properties composer.json composer.lock \
    mix.exs mix.lock stack.yaml stack.yaml.lock global.json nuget.config directory.packages.props";
const PROTECTED_AT_ROOT: &str = "readme.md contributing.md changelog.md security.md code_of_conduct.md";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub(crate) old_mode: String,
    pub mode: String,
    pub(crate) old_object: String,
    pub object: String,
}

impl Change {
    /// Reads the entries of `git diff-tree -r -z --raw --no-renames` at the start of `bytes`, and gives what follows.
    pub fn parse_list(mut bytes: &[u8]) -> Result<(Vec<Self>, &[u8]), Refusal> {
        let mut changes = Vec::new();
        while let Some(entry) = bytes.strip_prefix(b":") {
            let mut parts = entry.splitn(3, |byte| *byte == 0);
            let mut text =
                || str::from_utf8(parts.next().unwrap_or_default()).map_err(|_| "a changed file's name is not UTF-8");
            let (fields, path) = (text()?.split(' ').map(String::from).collect::<Vec<_>>(), text()?.into());
            let [old_mode, mode, old_object, object, _] =
                <[String; 5]>::try_from(fields).map_err(|_| "git's list of changes cannot be read")?;
            changes.push(Self { path, old_mode, mode, old_object, object });
            bytes = parts.next().unwrap_or_default();
        }
        Ok((changes, bytes))
    }

    pub(crate) fn is_addition(&self) -> bool {
        self.old_mode == ABSENT
    }

    pub(crate) fn is_deletion(&self) -> bool {
        self.mode == ABSENT
    }
}

/// The protected files among `changes`, if the policy lets them go further. `linked` are the paths that protected
/// names are symbolic links to.
pub(crate) fn inspect(output: &Output<'_>, changes: &[Change], linked: &[String]) -> Result<Vec<String>, Refusal> {
    let max = output.count(&keys::MAX_PATCH_FILES).unwrap_or(100);
    if changes.len() as u64 > max {
        return refuse!("{} files changed, and `max-patch-files` is {max}", changes.len());
    }
    changes.iter().try_for_each(|change| check_path(&change.path))?;
    if let Some(allowed) = output.restriction(&keys::ALLOWED_FILES) {
        let outside: Vec<String> =
            changes.iter().map(|change| change.path.clone()).filter(|path| !glob::any_path(&allowed, path)).collect();
        if !outside.is_empty() {
            return refuse!("only {} may change, not {}", allowed.join(", "), listed(&outside));
        }
    }
    let is_guarded = |change: &&Change| {
        let folded = fold(&change.path);
        let mut targets = linked.iter().map(|target| fold(target));
        let is_linked = targets.any(|target| folded == target || folded.starts_with(&format!("{target}/")));
        let is_link = [&change.old_mode, &change.mode].iter().any(|mode| [SYMLINK, SUBMODULE].contains(&mode.as_str()));
        let is_protected = is_protected(&change.path) && !is_named_as_allowed(output, &change.path);
        (is_link || is_linked || is_protected) && !is_exempt(output, &change.path)
    };
    let protected: Vec<String> = changes.iter().filter(is_guarded).map(|change| change.path.clone()).collect();
    match output.file_policy() {
        "allowed" => Ok(Vec::new()),
        "blocked" if !protected.is_empty() => refuse!(
            "protected files may not change: {}; leave them out, or the workflow must set `protected-files`",
            listed(&protected)
        ),
        _ => Ok(protected),
    }
}

pub(crate) fn listed(paths: &[String]) -> String {
    let shown: Vec<String> = paths.iter().take(10).map(|path| quoted(path)).collect();
    shown.join(", ") + &paths.get(10).map(|_| format!(" and {} more", paths.len() - 10)).unwrap_or_default()
}

/// Refuses a path that leaves the repository, or that some file system would read as another.
pub(crate) fn check_path(path: &str) -> Result<(), Refusal> {
    let is_short_name = |part: &str| {
        part.split_once('~')
            .is_some_and(|(start, end)| start.len() <= 6 && end.starts_with(|c: char| c.is_ascii_digit()))
    };
    let is_odd = |part: &str| matches!(part, "" | ".git") || is_short_name(part);
    if path.contains(|c| c == '\\' || sanitize::is_hidden(c)) || fold(path).split('/').any(is_odd) {
        return refuse!("{} is not a plain path inside the repository", quoted(path));
    }
    Ok(())
}

pub(crate) fn is_protected(path: &str) -> bool {
    let path = fold(path);
    let name = path.rsplit('/').next().unwrap_or_default();
    (path.starts_with('.') && path.contains('/'))
        || PROTECTED_NAMES.split(' ').any(|protected| protected == name)
        || PROTECTED_AT_ROOT.split(' ').any(|protected| protected == path)
}

/// An author who writes `README.md` or `.github/workflows/*.md` in `allowed-files` means it. A pattern that only happens
/// to cover a protected file, such as `**` or `*.md`, lifts nothing, and nor does any beside a `protected-files` policy.
fn is_named_as_allowed(output: &Output<'_>, path: &str) -> bool {
    let mut named = output.list(&keys::ALLOWED_FILES);
    named.retain(|pattern| is_protected(pattern.trim_start_matches("./")));
    output.section(&keys::PROTECTED_FILES).get(&keys::POLICY).is_none() && glob::any_path(&named, path)
}

/// An entry is a file's name in any folder, a folder with its `/`, or a pattern.
pub(crate) fn is_exempt(output: &Output<'_>, path: &str) -> bool {
    let exempt = output.section(&keys::PROTECTED_FILES).list(&keys::EXCLUDE);
    glob::any_path(&exempt, path) || path.rsplit('/').next().is_some_and(|name| exempt.contains(&name))
}

/// The path as the most forgiving file system reads it: macOS ignores case and form, and Windows trailing dots and
/// what follows a colon.
fn fold(path: &str) -> String {
    let folded = sanitize::fold(path).to_lowercase();
    let parts = folded.split('/').map(|part| part.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']));
    parts.collect::<Vec<_>>().join("/")
}
