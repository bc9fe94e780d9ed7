//! Holds and settlements are written here, without a change of thread. A write is in the kernel's hands at once, so it
//! outlives a killed process, and no call waits for SQLite.
//!
//! The time between two postings is a generation. Generations take turns in two files, and each overwrites the one before
//! last, which the database has by then. The database names the first generation that it lacks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::journal::{ENTRY_BYTES, Entry};

/// An entry, its generation, and a checksum of both. At this size no record crosses a disk's sector.
const RECORD_BYTES: usize = ENTRY_BYTES + 16;

/// One generation's file.
pub(super) struct CallLog {
    file: File,
    generation: u64,
    length: u64,
    unwritten: Vec<u8>,
}

impl CallLog {
    pub(super) fn open(database: &Path, generation: u64) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(path(database, generation))?;
        Ok(Self { file, generation, length: 0, unwritten: Vec::new() })
    }

    /// The entry replaces this generation's earlier ones for its run and day.
    pub(super) fn append(&mut self, entry: &Entry) {
        self.unwritten.extend(record(entry, self.generation));
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.unwritten, self.length)?;
        self.length += self.unwritten.len() as u64;
        self.unwritten.clear();
        Ok(())
    }
}

/// The last entry of each run and day in the generation `first`, and then in the next.
pub(super) fn read(database: &Path, first: u64) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for generation in [first, first + 1] {
        let bytes = match fs::read(path(database, generation)) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            bytes => bytes?,
        };
        let sound = bytes.as_chunks::<RECORD_BYTES>().0.iter().filter_map(|stored| {
            Some(Entry::decode(stored.first_chunk()?)).filter(|entry| record(entry, generation) == *stored)
        });
        entries.extend(BTreeMap::from_iter(sound.map(|entry| ((entry.run, entry.day), entry))).into_values());
    }
    Ok(entries)
}

/// For when the database has everything. A file that stays behind is harmless, since its generation is over.
pub(super) fn remove(database: &Path) {
    for generation in 0..2 {
        let _ = fs::remove_file(path(database, generation));
    }
}

fn path(database: &Path, generation: u64) -> PathBuf {
    super::file::beside(database, &format!("-calls{}", generation % 2))
}

fn record(entry: &Entry, generation: u64) -> [u8; RECORD_BYTES] {
    let mut record = [0; RECORD_BYTES];
    let (content, checksum) = record.split_at_mut(ENTRY_BYTES + 8);
    content[..ENTRY_BYTES].copy_from_slice(&entry.encode());
    content[ENTRY_BYTES..].copy_from_slice(&generation.to_le_bytes());
    checksum.copy_from_slice(&u64::from(crc32fast::hash(content)).to_le_bytes());
    record
}
