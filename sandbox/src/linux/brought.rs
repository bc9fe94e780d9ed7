//! Copies the user's instructions and skills into the sandbox's home, without their secrets.

use std::{
    collections::VecDeque,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    files::{self, Trail},
    guards::Guards,
    message::Source,
    secrets::Kind,
    survey,
    toolchains::is_too_wide,
};
use crate::HOME;

/// For all copies together.
const MAX_NAMES: usize = 5000;
const MAX_BYTES: usize = 64 << 20;

/// Returns a notice of what was left out.
pub(super) fn copy(guards: &mut Guards, brought: &[(PathBuf, PathBuf)], homes: &[PathBuf]) -> Option<String> {
    let mut queue = VecDeque::from_iter(brought.iter().map(|(from, to)| (from.clone(), Path::new(HOME).join(to), 0)));
    let (mut names, mut bytes, mut left_out) = (0, 0, Vec::new());
    while let Some((from, to, depth)) = queue.pop_front() {
        names += 1;
        // People link to whole skills. A link within one is its author's, and must not fetch a file of the user's.
        if depth > 1
            && let Ok(text) = from.read_link()
        {
            guards.view.cover(to, Source::Link(text.into()));
            continue;
        }
        let Ok(Trail { end, links, .. }) = Trail::existing(&from) else { continue };
        let is_steered = links.iter().any(|(link, _)| guards.view.is_writable(link)) && !guards.view.is_visible(&end);
        if is_steered || is_too_wide(&end, homes) || names > MAX_NAMES || bytes > MAX_BYTES {
            left_out.push(from);
        } else if end.is_dir() {
            let names = files::entries(&end).map(|entry| entry.file_name());
            let names = names.filter(|name| name != ".git" && name != ".venv" && !survey::is_packages(name));
            queue.extend(names.map(|name| (end.join(&name), to.join(&name), depth + 1)));
        } else if let Ok((text, found)) = files::read_exact(&end) {
            // Instructions are prose, in which a key is often given by name.
            let is_prose = to.extension().is_some_and(|extension| extension == "md" || extension == "txt");
            let kinds = [Kind::of(&end), Kind::of(&to), is_prose.then_some(Kind::Settings)];
            let kind = kinds.into_iter().flatten().max_by_key(|kind| *kind as u8).unwrap_or(Kind::KnownValues);
            let content = guards.secrets.redact(kind, &text).map_or(text, |redacted| redacted.content);
            bytes += content.len();
            guards.view.cover(to, Source::WritableFile { content, mode: found.mode() & 0o555 });
        } else {
            left_out.push(from);
        }
    }
    (!left_out.is_empty()).then(|| {
        let names = files::names_of(&left_out, homes.first().map_or(Path::new("/"), PathBuf::as_path));
        format!("These did not come along, being too large, unreadable, or links that lead too far: {names}.")
    })
}
