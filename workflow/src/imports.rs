//! The files that a page of instructions brings in: those that it names as `@path`, and what a link leads to.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use crate::files;

const MAX_NAME: usize = 1024;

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
    let names = named(&String::from_utf8_lossy(&page));
    names.iter().flat_map(|name| folders.map(|folder| inside(&folder.join(name), workspace))).flatten().collect()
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
