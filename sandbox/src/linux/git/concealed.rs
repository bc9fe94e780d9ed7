//! Changes that the command has kept out of `git status` and `git diff` by writing git's own records.

use std::{
    ffi::OsString,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use ring::digest;
use serde::{Deserialize, Serialize};

use super::{
    index::{Entry, Index, MAX_BYTES},
    replacements::Replacements,
};
use crate::linux::{files, sweep::Sweep};

/// What a repository said at the start.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::linux) struct Baseline {
    pub work_tree: OsString,
    skipped: u64,
    /// The hidden files that it did not track.
    secrets: Vec<OsString>,
    replacements: Replacements,
}

fn digest_of_skipped(index: &Index) -> u64 {
    let mut digest = DefaultHasher::new();
    index.entries().filter(|entry| entry.is_skipped).for_each(|entry| entry.path.hash(&mut digest));
    digest.finish()
}

impl Baseline {
    pub(in crate::linux) fn of(index: &Index, hidden: &[PathBuf]) -> Self {
        let secrets = hidden.iter().filter(|file| file.starts_with(&index.work_tree) && !index.tracks(file));
        let secrets = secrets.map(Into::into).collect();
        let replacements = Replacements::of(&index.work_tree);
        Self { work_tree: index.work_tree.clone().into(), skipped: digest_of_skipped(index), secrets, replacements }
    }

    /// Returns what the user should be told.
    pub(in crate::linux) fn review(&self, sweep: &Sweep) -> Vec<String> {
        let Some(index) = Index::of(self.work_tree.as_ref()) else { return Vec::new() };
        let skips_others = digest_of_skipped(&index) != self.skipped;
        // Git takes a file for unchanged if its entry has the file's own times, which anybody can write there.
        let is_taken_on_trust = |entry: &Entry<'_>| {
            let file = || index.work_tree.join(entry.path);
            if entry.is_skipped {
                return skips_others || sweep.changed(&file());
            }
            i64::from(entry.changed) >= sweep.start.0 - 1
                && !index.has_filters
                && file().symlink_metadata().is_ok_and(|found| index.passes_for_unchanged(&file(), &found))
                && sweep.changed(&file())
        };
        let trusted: Vec<_> =
            index.entries().filter(is_taken_on_trust).map(|it| index.work_tree.join(it.path)).collect();
        let mut concealed: Vec<_> =
            files::in_parallel(&trusted, 64, |file| differs(&index, file).then(|| file.clone()))
                .into_iter()
                .flatten()
                .collect();
        concealed.sort();
        let added: Vec<_> = self.secrets.iter().map(PathBuf::from).filter(|file| index.tracks(file)).collect();

        let names = |paths: &[PathBuf]| files::first_names_of(paths, Path::new(""), usize::MAX);
        let concealed = (!concealed.is_empty()).then(|| {
            format!(
                "These have changed, but the index keeps that out of `git status` and `git diff`: {}. To see it, run \
                 `git read-tree HEAD`, which also unstages everything.",
                names(&concealed)
            )
        });
        let added = (!added.is_empty()).then(|| {
            format!(
                "These hold secrets and were added to git's index, so `git commit -a` would commit them: {}. Take \
                 them out with `git rm --cached`.",
                names(&added)
            )
        });
        concealed.into_iter().chain(added).chain(self.replacements.review(&index.work_tree)).collect()
    }
}

/// Git may have stored the file with other line ends, or as a pointer of Git LFS.
fn differs(index: &Index, file: &Path) -> bool {
    let Ok(content) = files::open_to_read(file).and_then(|it| files::content_of(&it, &it.metadata()?, MAX_BYTES))
    else {
        return false;
    };
    let with_line_feeds = || {
        let lines = content.split_inclusive(|byte| *byte == b'\n');
        lines
            .flat_map(|line| line.strip_suffix(b"\r\n").map_or([line, b""], |text| [text, b"\n"]))
            .collect::<Vec<_>>()
            .concat()
    };
    let pointer = || {
        let id: String =
            digest::digest(&digest::SHA256, &content).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize {}\n", content.len())
    };
    let is_stored = |form: &[u8]| index.has_stored(file, form);
    !(is_stored(&content) || is_stored(&with_line_feeds()) || is_stored(pointer().as_bytes()))
}
