//! Looks for real keys in a repository's objects. The command needs those, so a key in them cannot be hidden.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    io::BufReader,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rustix::{
    fs::{Access, access},
    io::Errno,
};
use secrecy::ExposeSecret;

use super::{
    objects::key_in_objects,
    repository::{Repository, hash_of},
};
use crate::{
    Error,
    linux::{
        backlog::{Backlog, Verdict},
        files,
        secrets::Secrets,
    },
};

/// Larger packs, and what comes after this much in all, would hold up the start for too long.
const MAX_PACKED_BYTES: u64 = 256 << 20;
/// A search of less than this, counting 4 KiB for each file, is quicker than remembering it.
const WORTH_REMEMBERING: u64 = 256 << 10;

/// A mark's time says up to when the objects were searched, and its content which of them were left to the `backlog`.
pub(super) fn refuse_keys_in(git_dir: &Path, secrets: &Secrets, backlog: &Backlog) -> Result<(), Error> {
    if secrets.unmistakable().next().is_none() {
        return Ok(());
    }
    // File times come from a coarser clock.
    let started = SystemTime::now() - Duration::from_secs(2);
    let mark = git_dir.metadata().ok().and_then(|found| backlog.mark_for((git_dir, found.created().ok())));
    let read = |(file, found): (fs::File, fs::Metadata)| {
        Some((found.mtime(), files::content_of(&file, &found, u64::MAX).ok()?))
    };
    let (searched, listed) = mark.as_ref().and_then(|mark| read(files::open_regular(mark).ok()?)).unwrap_or_default();
    let Search { mut key, total, mut left } = search_since(git_dir, secrets, searched);
    left.extend(
        listed.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(|path| OsStr::from_bytes(path).into()),
    );
    let (hash_bytes, mut pending) = (hash_of(git_dir).output_len(), Vec::new());
    for file in left {
        match backlog.judge(&file, hash_bytes)? {
            Verdict::Clean => {}
            Verdict::Holds(name) => key = Some(name),
            Verdict::PutOff => pending.extend([file.as_os_str().as_bytes(), b"\0"].concat()),
        }
    }
    if let Some(name) = key {
        return Err(Error::usage(
            format!("the real value of {name} is stored in {git_dir:?}, where the command could read it"),
            "It was committed, staged or stashed once. Replace the key at its provider, since whoever has a copy of \
             the repository may have it too. If it never left this machine, you can instead remove it from every \
             commit, and run `git reflog expire --expire=now --all && git gc --prune=now`.",
        ));
    }
    if let Some(mark) = mark.filter(|_| total > WORTH_REMEMBERING || pending != listed) {
        // Without the mark, the next start only takes as long again.
        let _ = files::replace(&mark, &pending, Some(started.max(UNIX_EPOCH)));
    }
    Ok(())
}

/// Names a key in the objects of the repository around `file`, among those that were stored from the second `since` on.
pub(in crate::linux) fn key_stored_around(file: &Path, secrets: &Secrets, since: i64) -> Option<String> {
    let repository = Repository::holding(file).filter(|_| secrets.unmistakable().next().is_some())?;
    search_since(&repository.common_dir(), secrets, since).key
}

struct Search {
    /// The name of one that was found.
    key: Option<String>,
    /// How much there was to search.
    total: u64,
    /// What was too much, or could not be read.
    left: BTreeSet<PathBuf>,
}

fn search_since(git_dir: &Path, secrets: &Secrets, searched: i64) -> Search {
    let is_new = |entry: &fs::DirEntry| entry.metadata().is_ok_and(|found| found.ctime() >= searched);
    let objects = git_dir.join("objects");
    let folders = Vec::from_iter(files::entries(&objects).filter(is_new).map(|folder| folder.path()));
    let stored = folders.iter().flat_map(|folder| files::entries(folder)).filter(is_new);
    let mut stored: Vec<_> = stored.filter_map(|file| Some((file.metadata().ok()?.len(), file.path()))).collect();
    stored.retain(|(_, path)| path.extension().is_none_or(|extension| extension == "pack"));
    stored.sort();
    let mut total = 0_u64;
    let is_too_much = |(bytes, _): &mut (u64, PathBuf)| {
        total = total.saturating_add(*bytes + 4096);
        total > MAX_PACKED_BYTES
    };
    let mut left = BTreeSet::from_iter(stored.extract_if(.., is_too_much).map(|(_, file)| file));
    // The command could open up what is closed to us.
    let is_closed = |path: &Path| access(path, Access::READ_OK) == Err(Errno::ACCESS);
    left.extend(folders.into_iter().chain([objects]).filter(|folder| is_closed(&folder.join("."))));
    left.extend(stored.extract_if(.., |(_, file)| is_closed(file)).map(|(_, file)| file));

    let keys = Vec::from_iter(secrets.unmistakable().map(|key| key.value.expose_secret().as_bytes()));
    let hash_bytes = hash_of(git_dir).output_len();
    let search = |(_, file): &(u64, PathBuf)| {
        key_in_objects(BufReader::with_capacity(64 << 10, files::open_regular(file).ok()?.0), &keys, hash_bytes)
    };
    let found = files::in_parallel(&stored, 64, search).into_iter().flatten().next();
    Search { key: found.and_then(|index| secrets.unmistakable().nth(index)).map(|key| key.name.clone()), total, left }
}
