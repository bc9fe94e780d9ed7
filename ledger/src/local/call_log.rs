//! Holds and settlements are written here, without a change of thread. A write is in the kernel's hands at once, so it
//! outlives a killed process, and no call waits for SQLite.
//!
//! The time between two postings is a generation. Generations take turns in two files, and each overwrites the one before
//! last, which the database has by then. The database names the first generation that it lacks.
//!
//! A record is its generation, the length of its body, the body, and a checksum of those three. The body is an entry. That
//! of a charge goes on with ten numbers and two names, which say what the run has used of the model.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::journal::{Batch, Entry};
use super::models::RunUsage;
use crate::Usage;

/// Room for a few dozen calls, so that a call seldom has to allocate.
const BUFFER_BYTES: usize = 8192;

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
        Ok(Self { file, generation, length: 0, unwritten: Vec::with_capacity(BUFFER_BYTES) })
    }

    /// Both are sums over this generation. They replace its earlier ones for their run and day, and for their model.
    pub(super) fn append(&mut self, entry: &Entry, used: Option<&RunUsage>) {
        let (start, bytes) = (self.unwritten.len(), &mut self.unwritten);
        bytes.extend_from_slice(&self.generation.to_le_bytes());
        bytes.extend_from_slice(&[0; 4]);
        let body = bytes.len();
        bytes.extend_from_slice(&entry.encode());
        if let Some(RunUsage { provider, model, calls, estimated_calls, usage, .. }) = used {
            bytes.extend_from_slice(usage.to_numbers().map(u64::to_le_bytes).as_flattened());
            bytes.extend_from_slice(
                [*calls, *estimated_calls, provider.len() as u64].map(u64::to_le_bytes).as_flattened(),
            );
            bytes.extend_from_slice(provider.as_bytes());
            bytes.extend_from_slice(model.as_bytes());
        }
        let length = (bytes.len() - body) as u32;
        bytes[body - 4..body].copy_from_slice(&length.to_le_bytes());
        let checksum = crc32fast::hash(&bytes[start..]);
        bytes.extend_from_slice(&checksum.to_le_bytes());
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.unwritten, self.length)?;
        self.length += self.unwritten.len() as u64;
        self.unwritten.clear();
        Ok(())
    }
}

/// The last sums of the generation `first`, and then those of the next.
pub(super) fn read(database: &Path, first: u64) -> io::Result<Batch> {
    let mut batch = Batch::default();
    for generation in [first, first + 1] {
        let bytes = match fs::read(path(database, generation)) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            bytes => bytes?,
        };
        let (mut entries, mut usage, mut rest) = (BTreeMap::new(), BTreeMap::new(), &bytes[..]);
        while let Some((_, next_byte)) = rest.split_first() {
            // Sound records may follow a part that was lost or overwritten.
            let Some((entry, used, next_record)) = record(rest, generation) else {
                rest = next_byte;
                continue;
            };
            entries.insert((entry.run, entry.day), entry);
            usage.extend(used.map(|used| ((used.run, used.day, used.provider.clone(), used.model.clone()), used)));
            rest = next_record;
        }
        batch.entries.extend(entries.into_values());
        batch.usage.extend(usage.into_values());
    }
    Ok(batch)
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

/// The record that `bytes` start with and what follows it, if it is sound and of this generation.
fn record(bytes: &[u8], generation: u64) -> Option<(Entry, Option<RunUsage>, &[u8])> {
    let (length, rest) = bytes.strip_prefix(&generation.to_le_bytes())?.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let rest = rest.strip_prefix(&crc32fast::hash(&bytes[..bytes.len() - rest.len()]).to_le_bytes())?;
    let (entry, charge) = body.split_first_chunk()?;
    let entry = Entry::decode(entry);
    Some((entry, run_usage(&entry, charge), rest))
}

fn run_usage(entry: &Entry, bytes: &[u8]) -> Option<RunUsage> {
    let (numbers, names) = bytes.split_first_chunk::<80>()?;
    let [usage @ .., calls, estimated_calls, provider_bytes]: [u64; 10] =
        std::array::from_fn(|index| u64::from_le_bytes(numbers.as_chunks().0[index]));
    let (provider, model) = str::from_utf8(names).ok()?.split_at_checked(provider_bytes as usize)?;
    let (provider, model, usage) = (provider.into(), model.into(), Usage::from_numbers(usage));
    Some(RunUsage { run: entry.run, day: entry.day, provider, model, calls, estimated_calls, usage })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_to_any_byte_costs_only_its_own_record() {
        let folder = tempfile::TempDir::new().unwrap();
        let database = folder.path().join("ledger.db");
        let mut log = CallLog::open(&database, 7).unwrap();
        for run in 0..2 {
            let used = RunUsage { run, provider: "acme".into(), model: "é".into(), ..RunUsage::default() };
            log.append(&Entry { run, ..Entry::default() }, Some(&used));
        }
        let runs_in = |bytes: &[u8]| {
            fs::write(path(&database, 7), bytes).unwrap();
            let Batch { entries, usage } = read(&database, 7).unwrap();
            assert!(entries.len() == usage.len() && usage.iter().all(|used| used.model == "é"));
            Vec::from_iter(entries.iter().map(|entry| entry.run))
        };
        let sound = log.unwritten;
        for at in 0..sound.len() {
            let (mut damaged, is_in_second) = (sound.clone(), at >= sound.len() / 2);
            damaged[at] ^= 0xff;
            assert_eq!(runs_in(&damaged), [u64::from(!is_in_second)]);
            assert_eq!(runs_in(&sound[..at]).len(), usize::from(is_in_second));
        }
    }
}
