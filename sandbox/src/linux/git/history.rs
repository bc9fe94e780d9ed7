//! Looks for real keys in a repository's objects. The command needs those, so a key in them cannot be hidden.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use flate2::{Decompress, FlushDecompress, Status};
use memchr::memmem::Finder;
use secrecy::ExposeSecret;

use super::repository::{Repository, hash_of};
use crate::{
    Error,
    linux::{files, secrets::Secrets},
};

/// Larger packs, and what comes after this much in all, would hold up the start for too long.
const MAX_PACKED_BYTES: u64 = 256 << 20;
/// Nobody keeps settings in a larger file.
const MAX_OBJECT_BYTES: usize = 4 << 20;
/// A search of less than this, counting 4 KiB for each file, is quicker than remembering it.
const WORTH_REMEMBERING: u64 = 256 << 10;
const OFFSET_DELTA: u8 = 6;
const REFERENCE_DELTA: u8 = 7;

pub(super) fn refuse_keys_in(git_dir: &Path, secrets: &Secrets, home: Option<&Path>) -> Result<(), Error> {
    let keys: Vec<_> = secrets.unmistakable().map(|key| key.value.expose_secret().as_bytes()).collect();
    if keys.is_empty() {
        return Ok(());
    }
    // File times come from a coarser clock.
    let started = SystemTime::now() - Duration::from_secs(2);
    let mark = mark_for(git_dir, &keys, home);
    let searched = mark.as_ref().and_then(|mark| mark.metadata().ok()).map_or(0, |mark| mark.mtime());
    let (found, total) = search_since(git_dir, secrets, searched);
    if let Some(name) = found {
        return Err(Error::usage(
            format!("the real value of {name} is stored in {git_dir:?}, where the command could read it"),
            "It was committed, staged or stashed once. Replace the key at its provider, since whoever has a copy of \
             the repository may have it too. If it never left this machine, you can instead remove it from every \
             commit, and run `git reflog expire --expire=now --all && git gc --prune=now`.",
        ));
    }
    if let Some(mark) = mark.filter(|_| total > WORTH_REMEMBERING) {
        // Without the mark, the next start only takes as long again.
        let _ = mark.parent().map(fs::create_dir_all);
        let _ = File::create(mark).and_then(|mark| mark.set_modified(started.max(UNIX_EPOCH)));
    }
    Ok(())
}

/// Names a key in the objects of the repository around `file`, among those that were stored from the second `since` on.
pub(in crate::linux) fn key_stored_around(file: &Path, secrets: &Secrets, since: i64) -> Option<String> {
    let repository = Repository::holding(file).filter(|_| secrets.unmistakable().next().is_some())?;
    search_since(&repository.common_dir(), secrets, since).0
}

/// Gives the name of a key that was found, and how much there was to search.
fn search_since(git_dir: &Path, secrets: &Secrets, searched: i64) -> (Option<String>, u64) {
    let is_new = |entry: &fs::DirEntry| entry.metadata().is_ok_and(|found| found.ctime() >= searched);
    let folders = files::entries(&git_dir.join("objects")).filter(is_new);
    let stored = folders.flat_map(|folder| files::entries(&folder.path())).filter(is_new);
    let mut stored: Vec<_> = stored.filter_map(|file| Some((file.metadata().ok()?.len(), file.path()))).collect();
    stored.retain(|(_, path)| path.extension().is_none_or(|extension| extension == "pack"));
    stored.sort();
    let mut total = 0;
    stored.retain(|(bytes, _)| {
        total += bytes + 4096;
        total <= MAX_PACKED_BYTES
    });

    let keys: Vec<_> = secrets.unmistakable().collect();
    let search =
        Search::new(keys.iter().map(|key| key.value.expose_secret().as_bytes()), hash_of(git_dir).output_len());
    let found = files::in_parallel(&stored, |(_, file)| search.in_file(file)).into_iter().flatten().next();
    (found.map(|index| keys[index].name.clone()), total)
}

/// The file whose time says up to when these objects were searched for these keys.
fn mark_for(git_dir: &Path, keys: &[&[u8]], home: Option<&Path>) -> Option<PathBuf> {
    let mut name = DefaultHasher::new();
    (git_dir, git_dir.metadata().ok()?.created().ok()).hash(&mut name);
    keys.iter().for_each(|key| ring::digest::digest(&ring::digest::SHA256, key).as_ref().hash(&mut name));
    Some(files::cache_folder(home)?.join(format!("searched/{:016x}", name.finish())))
}

struct Search<'a> {
    whole: Vec<Finder<'a>>,
    /// A delta may copy a key's usual beginning and end from an older key.
    middles: Vec<Finder<'a>>,
    hash_bytes: usize,
}

impl<'a> Search<'a> {
    fn new(keys: impl Iterator<Item = &'a [u8]> + Clone, hash_bytes: usize) -> Self {
        let middle = |key: &'a [u8]| if key.len() >= 48 { &key[16..key.len() - 4] } else { key };
        Self {
            whole: keys.clone().map(Finder::new).collect(),
            middles: keys.map(middle).map(Finder::new).collect(),
            hash_bytes,
        }
    }

    /// Which key a loose object or a pack holds. What is damaged, git cannot read either.
    fn in_file(&self, file: &Path) -> Option<usize> {
        let bytes = files::read_up_to(file, MAX_PACKED_BYTES).ok()?;
        let (mut inflater, mut object) = (Decompress::new(true), Vec::new());
        let find = |keys: &[Finder<'_>], text: &[u8]| keys.iter().position(|key| key.find(text).is_some());
        let Some(mut rest) = bytes.strip_prefix(b"PACK").and_then(|rest| rest.get(8..)) else {
            inflate(&mut inflater, &bytes, &mut object)?;
            return find(&self.whole, &object);
        };
        // The format is that of gitformat-pack(5). The checksum ends it.
        while rest.len() > self.hash_bytes {
            let kind = (rest[0] >> 4) & 7;
            rest = past_number(rest)?;
            rest = match kind {
                OFFSET_DELTA => past_number(rest)?,
                REFERENCE_DELTA => rest.get(self.hash_bytes..)?,
                _ => rest,
            };
            rest = inflate(&mut inflater, rest, &mut object)?;
            let found =
                if kind < OFFSET_DELTA { find(&self.whole, &object) } else { find(&self.middles, &inserted(&object)) };
            if found.is_some() {
                return found;
            }
        }
        None
    }
}

fn past_number(bytes: &[u8]) -> Option<&[u8]> {
    bytes.get(bytes.iter().position(|byte| *byte < 0x80)? + 1..)
}

/// Leaves the stream's content, or the end of a large one, in `object`, and returns what follows the stream.
fn inflate<'a>(inflater: &mut Decompress, stream: &'a [u8], object: &mut Vec<u8>) -> Option<&'a [u8]> {
    inflater.reset(true);
    object.clear();
    let mut piece = [0; 8 << 10];
    loop {
        let before = (inflater.total_in(), inflater.total_out());
        let status = inflater.decompress(&stream[before.0 as usize..], &mut piece, FlushDecompress::None).ok()?;
        if object.len() > MAX_OBJECT_BYTES {
            object.clear();
        }
        object.extend(&piece[..(inflater.total_out() - before.1) as usize]);
        if status == Status::StreamEnd {
            return Some(&stream[inflater.total_in() as usize..]);
        } else if (inflater.total_in(), inflater.total_out()) == before {
            return None;
        }
    }
}

/// The text that a delta adds to its base.
fn inserted(delta: &[u8]) -> Vec<u8> {
    let (mut text, mut rest) = (Vec::new(), past_number(delta).and_then(past_number).unwrap_or_default());
    while let [instruction, after @ ..] = rest {
        let is_copy = *instruction >= 0x80;
        let length = if is_copy { instruction.count_ones() as usize - 1 } else { usize::from(*instruction) };
        let (operand, after) = after.split_at(length.min(after.len()));
        text.extend(if is_copy { b"\n" } else { operand });
        rest = after;
    }
    text
}
