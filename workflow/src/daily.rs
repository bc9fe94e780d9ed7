//! What a workflow has spent in the last day, by the summaries in its runs' artifacts.

use std::collections::BTreeSet;
use std::io::{self, Cursor, Read, Seek, SeekFrom};

use jiff::SignedDuration;
use serde_json::Value;
use tokio::runtime::Handle;
use tollgate_outputs::github::{Error, GitHub};
use zip::ZipArchive;
use zip::result::ZipError;

use crate::gates::rules::is_within;
use crate::gates::{LONGEST_JOB, Occasion};
use crate::items;

pub const SUMMARY_FILE: &str = "logs/summary.json";
const DAY: SignedDuration = SignedDuration::from_hours(24);
const MAX_SUMMARY_BYTES: u64 = 16 << 20;
const PAGE: usize = 100;
const PART_BYTES: u64 = 4 << 20;

type Unreadable = Box<dyn std::error::Error + Send + Sync>;

/// In AI credits. It stops adding once it has reached `limit`.
pub async fn spent(occasion: &Occasion<'_>, limit: f64) -> Result<f64, Error> {
    let Occasion { github, context, .. } = *occasion;
    // This run counts too: an earlier attempt at it may have spent.
    let runs = occasion.runs_within(DAY + LONGEST_JOB, "").await?;
    let runs: BTreeSet<u64> = runs.iter().filter_map(|run| run["id"].as_u64()).collect();
    let (artifacts, mut total) = (format!("/repos/{}/actions/artifacts", context.repository), 0.0);
    for name in ["agent", "detection"].into_iter().filter(|_| !runs.is_empty()) {
        for page in 1.. {
            let listed = github.get(&format!("{artifacts}?name={name}&per_page={PAGE}&page={page}")).await?;
            let is_recent = |artifact: &&Value| is_within(&artifact["created_at"], DAY, context.now);
            let recent: Vec<_> = items(&listed["artifacts"]).iter().filter(is_recent).collect();
            let is_ours =
                |artifact: &Value| artifact["workflow_run"]["id"].as_u64().is_some_and(|run| runs.contains(&run));
            // A fork's run has no keys, and could claim any spend to shut the workflow down.
            let is_trusted = |run: &Value| run["head_repository_id"] == run["repository_id"];
            for artifact in
                recent.iter().filter(|it| is_ours(it) && it["expired"] != true && is_trusted(&it["workflow_run"]))
            {
                let (path, size) = (format!("{artifacts}/{}/zip", artifact["id"]), artifact["size_in_bytes"].as_u64());
                let credits = credits_at(github, path, size.unwrap_or_default()).await;
                total += credits.map_err(|why| format!("artifact {} cannot be read: {why}", artifact["id"]))?;
                if total >= limit {
                    return Ok(total);
                }
            }
            // The newest come first.
            if recent.len() < PAGE {
                break;
            }
        }
    }
    Ok(total)
}

/// An artifact also holds logs and memory, which can be far larger than one reply may be.
async fn credits_at(github: &GitHub, path: String, size: u64) -> Result<f64, Unreadable> {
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
                self.runtime.block_on(self.github.download_part(&self.path, first, last)).map_err(io::Error::other)?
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

/// An artifact with no summary is from a job that started no model.
fn credits_in(archive: impl Read + Seek) -> Result<f64, Unreadable> {
    let mut archive = ZipArchive::new(archive)?;
    let summary: Value = match archive.by_name(SUMMARY_FILE) {
        Err(ZipError::FileNotFound) => return Ok(0.0),
        file => serde_json::from_reader(file?.take(MAX_SUMMARY_BYTES))?,
    };
    let credits = |key: &str| summary[key].as_f64().unwrap_or_default().max(0.0);
    Ok(credits("ai_credits") + credits("reserved_ai_credits"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;
    use crate::testing::{Canned, context};

    fn archive(credits: f64) -> Vec<u8> {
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

    #[tokio::test]
    async fn only_this_workflow_s_last_day_is_added_up() {
        let artifact =
            |id: u64, run: u64, time: &str| json!({"id": id, "workflow_run": {"id": run}, "created_at": time});
        let (recent, old) = ("2030-01-02T01:00:00Z", "2030-01-01T11:59:00Z");
        let mut canned = Canned::json([
            (
                "/repos/acme/shop/actions/workflows/triage.lock.yml/runs",
                json!({"workflow_runs": [{"id": 48}, {"id": 49}]}),
            ),
            (
                "/repos/acme/shop/actions/artifacts?name=agent",
                json!({"artifacts": [artifact(1, 49, recent), artifact(3, 7, recent), artifact(4, 48, old)]}),
            ),
            ("/repos/acme/shop/actions/artifacts?name=detection", json!({"artifacts": [artifact(2, 49, recent)]})),
        ]);
        canned.replies.push(("/repos/acme/shop/actions/artifacts/1/zip", archive(120.5)));
        canned.replies.push(("/repos/acme/shop/actions/artifacts/2/zip", archive(4.0)));
        let (github, context) = (canned.client().1, context("schedule", json!({})));
        let occasion =
            Occasion { github: &github, context: &context, actor: "asker", lock_name: "triage.lock.yml".into() };
        assert_eq!(spent(&occasion, 5000.0).await.unwrap(), 124.5);
    }
}
