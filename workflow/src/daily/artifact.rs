//! The spend that one artifact records.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use serde_json::Value;
use tokio::runtime::Handle;
use tollgate_github::GitHub;
use zip::ZipArchive;

use super::{RESERVATION_FILE, SUMMARY_FILE, credits_of};

const MAX_SUMMARY_BYTES: u64 = 16 << 20;
const PART_BYTES: u64 = 4 << 20;

type Unreadable = Box<dyn std::error::Error + Send + Sync>;

/// An artifact also holds logs and memory, which can be far larger than one reply may be.
pub(super) async fn credits_at(github: &GitHub, path: String, size: u64) -> Result<f64, Unreadable> {
    if size <= PART_BYTES {
        return credits_in(Cursor::new(github.download(&path).await?));
    }
    let parts = Parts { github: github.clone(), runtime: Handle::current(), path, size, position: 0, held: None };
    tokio::task::spawn_blocking(|| credits_in(parts)).await?
}

/// A download that is fetched only where it is read.
struct Parts {
    github: GitHub,
    runtime: Handle,
    path: String,
    size: u64,
    position: u64,
    /// With its offset.
    held: Option<(u64, Vec<u8>)>,
}

impl Read for Parts {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.size {
            return Ok(0);
        }
        let first = self.position - self.position % PART_BYTES;
        let part = match self.held.take().filter(|(offset, _)| *offset == first) {
            Some((_, part)) => part,
            None => {
                let last = self.size.min(first.saturating_add(PART_BYTES)) - 1;
                let github = self.github.with_header(http::header::RANGE, &format!("bytes={first}-{last}"));
                self.runtime.block_on(github.download(&self.path)).map_err(io::Error::other)?
            }
        };
        let count = part.get((self.position - first) as usize..).unwrap_or_default().read(buffer)?;
        (self.position, self.held) = (self.position + count as u64, Some((first, part)));
        Ok(count)
    }
}

impl Seek for Parts {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// An artifact with neither file is from a job that started no model.
fn credits_in(archive: impl Read + Seek) -> Result<f64, Unreadable> {
    let mut archive = ZipArchive::new(archive)?;
    let Some(index) = [SUMMARY_FILE, RESERVATION_FILE].into_iter().find_map(|name| archive.index_for_name(name)) else {
        return Ok(0.0);
    };
    let summary: Value = serde_json::from_reader(archive.by_index(index)?.take(MAX_SUMMARY_BYTES))?;
    Ok(credits_of(&summary))
}

#[cfg(test)]
pub(super) mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;
    use crate::testing::Canned;

    pub(in crate::daily) fn archive(credits: f64) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file(SUMMARY_FILE, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(json!({"ai_credits": credits}).to_string().as_bytes()).unwrap();
        zip.finish().unwrap().into_inner()
    }

    #[tokio::test]
    async fn a_large_artifact_is_read_only_where_the_summary_is() {
        let mut zip = zip::ZipWriter::new_append(Cursor::new(archive(7.0))).unwrap();
        let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        zip.start_file("memory/cache/default/large", stored).unwrap();
        zip.write_all(&vec![0; 4 * PART_BYTES as usize + 9000]).unwrap();
        let large = zip.finish().unwrap().into_inner();
        let size = large.len() as u64;
        let (canned, github) = Canned { replies: vec![("/large", large)], ..Canned::default() }.client();
        assert_eq!(credits_at(&github, "/large".into(), size).await.unwrap(), 7.0);
        assert_eq!(canned.seen.lock().len(), 2);
    }

    #[test]
    fn a_job_that_was_killed_counts_as_its_reservation() {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file(RESERVATION_FILE, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(br#"{"reserved_ai_credits": 625.0}"#).unwrap();
        assert_eq!(credits_in(zip.finish().unwrap()).unwrap(), 625.0);
    }
}
