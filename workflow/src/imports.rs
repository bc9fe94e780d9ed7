//! The files that a page of instructions brings in: the pages that it names as `@path`, and what a link leads to.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use crate::files;

const MAX_NAME: usize = 1024;
const PAGE_EXTENSIONS: [&str; 7] = ["md", "markdown", "mdx", "mdc", "rst", "adoc", "text"];
/// A `.txt` file whose name starts or ends with one of these is a manifest.
const MANIFESTS: [&str; 3] = ["requirements", "constraints", "cmakelists"];

/// Where `path` leads in one step. All paths are relative to `workspace`, and `tracked` are the repository's files.
pub(crate) fn of(path: &Path, workspace: &Path, tracked: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    // The outermost link comes first, so that nothing is read through one.
    let mut above = Vec::from_iter(path.ancestors().filter_map(|part| Some((part, part.parent()?))));
    while let Some((part, folder)) = above.pop() {
        let Ok(target) = workspace.join(part).read_link() else { continue };
        let rest = path.strip_prefix(part).unwrap_or(path);
        let Some(target) = inside(&folder.join(target).join(rest), workspace) else { return Vec::new() };
        let below = tracked.range(target.clone()..).take_while(|file| file.starts_with(&target));
        return below.chain([&target]).cloned().collect();
    }
    let page = files::read(&workspace.join(path)).unwrap_or_default();
    // A command's imports start from the root, and so may those of a page that a link there leads to.
    let folders = [path.parent().unwrap_or(path), Path::new("")];
    let names = named(&without_fences(&String::from_utf8_lossy(&page)));
    let paths = names.iter().flat_map(|name| folders.map(|folder| inside(&folder.join(name), workspace)));
    paths.flatten().filter(|path| is_page(path)).collect()
}

/// Code and manifests are what a review is about, so the agent must see the pull request's version of them.
fn is_page(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match name.to_lowercase().rsplit_once('.') {
        // These are names such as `README` and `.cursorrules`, and not `Makefile`.
        None => !name.contains(char::is_lowercase) && !["BUILD", "WORKSPACE"].contains(&&*name),
        Some(("", rest)) => rest.ends_with("rules"),
        Some((stem, "txt")) => !MANIFESTS.iter().any(|manifest| stem.starts_with(manifest) || stem.ends_with(manifest)),
        Some((_, extension)) => PAGE_EXTENSIONS.contains(&extension),
    }
}

/// A name in fenced code is an example, and not an import.
fn without_fences(page: &str) -> String {
    let mut open: Option<String> = None;
    let is_prose = |line: &&str| {
        let line = line.trim();
        let rest = line.trim_start_matches(if line.starts_with('~') { '~' } else { '`' });
        let marks = &line[..line.len() - rest.len()];
        match &open {
            None if marks.len() < 3 || rest.contains('`') => return true,
            None => open = Some(marks.to_owned()),
            Some(opening) if marks.starts_with(opening) && rest.is_empty() => open = None,
            Some(_) => {}
        }
        false
    };
    page.split_inclusive('\n').filter(is_prose).collect()
}

/// Engines differ on where a name ends, so each reading is given.
fn named(page: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (at, _) in page.match_indices('@') {
        // This leaves out addresses and code spans.
        if page[..at].ends_with(|c: char| c.is_alphanumeric() || c == '`') {
            continue;
        }
        let mut last = '@';
        let is_in_name = |c: &char| std::mem::replace(&mut last, *c) == '\\' || !c.is_whitespace();
        let word = String::from_iter(page[at + 1..].chars().take(MAX_NAME).take_while(is_in_name)).replace("\\ ", " ");
        let bare =
            word.split(['#', ']', '<']).next().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_punctuation());
        names.extend([bare, &word].into_iter().filter(|name| !name.is_empty()).map(String::from));
    }
    names
}

/// `path` without its dots. `None`: it is not below `workspace`.
fn inside(path: &Path, workspace: &Path) -> Option<PathBuf> {
    let mut plain = PathBuf::new();
    for part in workspace.join(path).components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain.strip_prefix(workspace).ok().filter(|rest| !rest.as_os_str().is_empty()).map(Path::to_owned)
}
