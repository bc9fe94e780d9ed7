//! Downloads the artifacts of runs, and reads what each spent.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::{Hosted, ask, bare_name, github, outcome, text};
use crate::Failure;

/// The most that one artifact may unpack to.
const MAX_UNPACKED_BYTES: u64 = 1 << 30;

#[derive(Serialize)]
pub struct Run {
    pub id: u64,
    pub workflow: String,
    pub created_at: String,
    pub outcome: String,
    pub turns: u64,
    pub ai_credits: f64,
    /// The log folder of each job that ran a model. A run that was skipped, or whose artifacts expired, has none.
    pub logs: Vec<PathBuf>,
}

impl Hosted {
    /// The newest runs of one workflow, or of them all.
    pub fn download_newest(&self, workflow: Option<&str>, count: usize, into: &Path) -> Result<Vec<Run>, Failure> {
        let locks = workflow.map_or_else(|| self.locks(), |named| Ok(vec![self.lock(named)?]))?;
        let mut runs = locks.iter().map(|lock| self.runs_of(lock, count)).collect::<Result<Vec<_>, _>>()?.concat();
        runs.sort_by_key(|run| std::cmp::Reverse(run["id"].as_u64()));
        runs.iter().take(count).map(|run| self.download(run, into)).collect()
    }

    pub fn download_one(&self, id: u64, into: &Path) -> Result<Run, Failure> {
        self.download(&self.get(&format!("/actions/runs/{id}"))?, into)
    }

    fn download(&self, listed: &Value, into: &Path) -> Result<Run, Failure> {
        let unwritable =
            |error: io::Error| Failure::internal(format!("cannot unpack into {}: {error}", into.display()));
        if !into.exists() {
            fs::create_dir_all(into).and_then(|()| fs::write(into.join(".gitignore"), "*\n")).map_err(unwritable)?;
        }
        let id = listed["id"].as_u64().unwrap_or_default();
        let (workflow, created_at) = (bare_name(&text(&listed["path"])).into(), text(&listed["created_at"]));
        let mut run =
            Run { id, workflow, created_at, outcome: outcome(listed), turns: 0, ai_credits: 0.0, logs: Vec::new() };
        for artifact in self.list(&format!("/actions/runs/{id}/artifacts"), 100)? {
            let name = text(&artifact["name"]);
            let kind = ["agent", "detection"].into_iter().find(|kind| name.rsplit('-').next() == Some(kind));
            let Some((kind, number)) = kind.zip(artifact["id"].as_u64()) else { continue };
            let folder = into.join(format!("run-{id}/{kind}-{number}"));
            if !folder.exists() && artifact["expired"] != true {
                let archive = ask(github()?.download(&format!("{}/actions/artifacts/{number}/zip", self.path)))?;
                unpack(&archive, &folder).map_err(unwritable)?;
            }
            let summary = fs::read(folder.join("logs/summary.json")).unwrap_or_default();
            let Ok(summary) = serde_json::from_slice::<Value>(&summary) else { continue };
            run.turns += summary["turns"].as_u64().unwrap_or_default();
            run.ai_credits += summary["ai_credits"].as_f64().unwrap_or_default();
            run.logs.push(folder.join("logs"));
        }
        Ok(run)
    }
}

/// Makes only plain files, and only in `folder`, which appears whole or not at all.
fn unpack(archive: &[u8], folder: &Path) -> io::Result<()> {
    let parent = folder.parent().unwrap_or(folder);
    fs::create_dir_all(parent)?;
    let (draft, mut archive) = (tempfile::tempdir_in(parent)?, zip::ZipArchive::new(Cursor::new(archive))?);
    let mut left = MAX_UNPACKED_BYTES;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let Some(name) = entry.enclosed_name().filter(|_| entry.is_file()) else { continue };
        let file = draft.path().join(name);
        fs::create_dir_all(file.parent().unwrap_or(&file))?;
        left -= io::copy(&mut entry.take(left), &mut File::create(file)?)?;
        if left == 0 {
            return Err(io::Error::other("an artifact holds more than 1 GiB"));
        }
    }
    fs::rename(draft.path(), folder)
}
