//! Whether git ignores a path, by the rules of gitignore(5).

use std::{os::unix::ffi::OsStrExt, path::Path};

use super::repository::Repository;
use crate::linux::files;

/// `users_rules` is the text of the user's own ignore file. A file outside any repository is not ignored.
pub(in crate::linux) fn is_ignored(file: &Path, users_rules: &[u8]) -> bool {
    names_below_ignored(file, users_rules).is_some()
}

/// Whether git ignores `file` although it looks into the folder around it.
pub(in crate::linux) fn ignores_itself(file: &Path, users_rules: &[u8]) -> bool {
    names_below_ignored(file, users_rules) == Some(0)
}

/// How many names of the path follow the first that git ignores.
fn names_below_ignored(file: &Path, users_rules: &[u8]) -> Option<usize> {
    let repository = Repository::holding(file)?;
    let read = |file: &Path| files::read_small(file).unwrap_or_default();
    let mut folder = repository.work_tree.clone();
    // Each file of rules, the weakest first, with how much of a path lies above it.
    let mut rules = vec![(users_rules.to_vec(), 0), (read(&repository.common_dir().join("info/exclude")), 0)];
    let names: Vec<_> = file.strip_prefix(&folder).into_iter().flatten().map(OsStrExt::as_bytes).collect();
    let ignored = (0..names.len()).find(|&depth| {
        rules.push((read(&folder.join(".gitignore")), depth));
        folder.push(std::ffi::OsStr::from_bytes(names[depth]));
        let is_folder = depth + 1 < names.len();
        let verdict = rules.iter().rev().find_map(|(text, above)| {
            let mut lines = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).rsplit(|byte| *byte == b'\n');
            lines.find_map(|line| verdict(line, &names[*above..=depth], is_folder))
        });
        verdict == Some(true)
    });
    Some(names.len() - 1 - ignored?)
}

/// `Some(true)` if the rule ignores the path, and `Some(false)` if it brings it back.
pub(super) fn verdict(line: &[u8], names: &[&[u8]], is_folder: bool) -> Option<bool> {
    let line = Some(trimmed(line)).filter(|line| !line.is_empty() && !line.starts_with(b"#"))?;
    let (ignores, pattern) = line.strip_prefix(b"!").map_or((true, line), |pattern| (false, pattern));
    let pattern = pattern.strip_suffix(b"/").map_or(Some(pattern), |pattern| is_folder.then_some(pattern))?;
    let mut parts: Vec<_> = pattern.split(|byte| *byte == b'/').collect();
    match parts[..] {
        [_] => parts.insert(0, b"**"),
        [b"", ..] => drop(parts.remove(0)),
        _ => {}
    }
    // At the end, `**` stands for one name or more.
    if parts.last().is_some_and(|last| *last == b"**") {
        parts.push(b"*");
    }
    let fits = |part: &&[u8], name: &&[u8]| wildcard(&elements(part), name, |it| *it == b"*", fits_byte);
    wildcard(&parts, names, |part| *part == b"**", fits).then_some(ignores)
}

/// Git drops one carriage return, and then the spaces that no backslash protects.
fn trimmed(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let end = line.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1);
    let backslashes = line[..end].iter().rev().take_while(|byte| **byte == b'\\').count();
    &line[..line.len().min(end + backslashes % 2)]
}

/// Matches in time that is at most the product of the two lengths.
fn wildcard<P, T>(pattern: &[P], text: &[T], is_star: impl Fn(&P) -> bool, fits: impl Fn(&P, &T) -> bool) -> bool {
    let (mut at, mut done, mut retry) = (0, 0, None);
    while done < text.len() {
        match (pattern.get(at), retry) {
            (Some(next), _) if is_star(next) => (at, retry) = (at + 1, Some((at + 1, done))),
            (Some(next), _) if fits(next, &text[done]) => (at, done) = (at + 1, done + 1),
            (_, Some((after, from))) => (at, done, retry) = (after, from + 1, Some((after, from + 1))),
            (_, None) => return false,
        }
    }
    pattern[at..].iter().all(is_star)
}

/// Splits a pattern into what stands for one byte each, and stars.
fn elements(mut pattern: &[u8]) -> Vec<&[u8]> {
    let mut elements = Vec::new();
    while !pattern.is_empty() {
        let length = match pattern {
            [b'\\', _, ..] => 2,
            [b'[', _, rest @ ..] => memchr::memchr(b']', rest).map_or(1, |end| end + 3),
            _ => 1,
        };
        elements.extend(pattern.split_off(..length));
    }
    elements
}

fn fits_byte(element: &&[u8], byte: &u8) -> bool {
    let is_in = |set: &[u8]| {
        set.contains(byte) || set.windows(3).any(|range| range[1] == b'-' && (range[0]..=range[2]).contains(byte))
    };
    match element {
        [b'?'] => true,
        [b'[', b'!' | b'^', set @ .., b']'] => !is_in(set),
        [b'[', set @ .., b']'] => is_in(set),
        _ => element.last() == Some(byte),
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use super::*;

    #[test]
    fn agrees_with_git() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let git = |arguments: &[&str]| {
            let output = Command::new("git").args(arguments).current_dir(&root).env("HOME", &root).output().unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        git(&["init"]);
        let paths = [".envrc", "a/.envrc", "a/b/c.local.json", "b/c.json", "a/b/b/x", "b/x "];
        for path in paths {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        }
        let parts = ["a", "b", "*", "**", ".envrc", ".env*", "*.json", "c.*.json", "[a-b]", "[!a]", "?", "\\x"];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..60 {
            let mut rules = String::new();
            for file in [".gitignore", "a/.gitignore", ".git/info/exclude"] {
                let mut rule = |_| {
                    let names: Vec<_> = (0..random.usize(1..4)).map(|_| parts[random.usize(..parts.len())]).collect();
                    let (start, end) = (
                        ["", "", "!", "/"][random.usize(..4)],
                        ["\n", "/\n", " \r\n", "\t\n", "\\  \n"][random.usize(..5)],
                    );
                    format!("{start}{}{end}", names.join("/"))
                };
                let text: String = (0..2).map(&mut rule).collect();
                fs::write(root.join(file), &text).unwrap();
                rules += &format!("{file}: {text:?}\n");
            }
            let ours: Vec<_> = paths.into_iter().filter(|path| is_ignored(&root.join(path), b"")).collect();
            assert_eq!(ours, git(&[&["check-ignore"][..], &paths].concat()).lines().collect::<Vec<_>>(), "{rules}");
        }
    }
}
