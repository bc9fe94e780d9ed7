//! `artifacts`, `apply`, `save-memory` and `expire`: the steps that write, in jobs that run no model.

use std::path::{Path, PathBuf};

use tollgate_compiler::{Loaded, Plan};
use tollgate_outputs::{ARTIFACT_URLS, Clients, Outputs, Report, Status, close_expired, lay_out_artifacts};
use tollgate_policy::Document;
use tollgate_proxy::journal::Summary;
use tollgate_workflow::daily::SUMMARY_FILE;
use tollgate_workflow::memory::{self, Branch};
use tollgate_workflow::status::Subject;

use super::job::Job;
use super::{FAILED, actions};
use crate::Failure;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum MemoryKind {
    Cache,
    Repo,
}

/// The job's `if` also waits for detection to pass, but a lock can be edited.
fn cleared_folder(job: &Job) -> Result<PathBuf, Failure> {
    if job.needs().get("detection").is_some_and(|detection| detection["result"] != "success") {
        return Err(Failure::usage("threat detection did not pass, so nothing is written"));
    }
    job.state("agent")
}

/// An artifact that cannot be laid out stops nothing else: `apply` finds that it has no URL, and fails.
pub fn artifacts(job: &Job) -> Result<u8, Failure> {
    let artifacts = lay_out_artifacts(&job.config(), &job.context, &cleared_folder(job)?, &job.state("artifacts")?);
    for (artifact, number) in artifacts.map_err(Failure::internal)?.into_iter().zip(1..) {
        match artifact {
            Ok(artifact) => actions::step_outputs(&[
                (&format!("name_{number}"), &artifact.name),
                ("days", &artifact.retention_days.to_string()),
                ("archive", &artifact.is_zipped.to_string()),
            ])?,
            Err(why) => actions::error(format_args!("artifact {number} is not uploaded: {why}")),
        }
    }
    Ok(0)
}

pub fn step(mut job: Job) -> Result<u8, Failure> {
    let (needs, folder) = (job.needs(), cleared_folder(&job)?);
    job.context.artifact_urls = job.text(ARTIFACT_URLS).split(',').map(String::from).collect();
    job.context.agent_failed = needs["agent"]["result"] == "failure";
    for name in ["conclusion", "reason"] {
        let value = needs["detection"]["outputs"][name].as_str().unwrap_or_default();
        job.context.placeholders.insert(format!("detection_{name}"), value.into());
    }
    let spent =
        std::fs::read(folder.join(SUMMARY_FILE)).ok().and_then(|json| serde_json::from_slice::<Summary>(&json).ok());
    if let Some(Summary { ai_credits, .. }) = spent {
        let values = [
            ("ai_credits", format!("{ai_credits:.1}")),
            ("ai_credits_suffix", format!(" · {ai_credits:.1} AI credits")),
        ];
        job.context.placeholders.extend(values.map(|(name, value)| (name.into(), value)));
    }
    // A locked issue takes no comment. If this job fails, `conclude` tries again.
    let mut status = 0;
    if needs["activation"]["outputs"]["issue_locked"] == "true" {
        let unlock = async { Subject { github: clients(&job).general()?, context: &job.context }.unlock().await };
        if let Err(error) = job.block_on(unlock) {
            actions::error(format_args!("the issue was not unlocked: {error}"));
            status = FAILED;
        }
    }
    let config = job.config();
    if !config.jobs.is_empty() {
        let (outputs, checked) = (Outputs::read(&folder), job.state("checked")?);
        outputs.and_then(|it| it.recheck(&config, &job.context).write(&checked)).map_err(Failure::internal)?;
    }
    Ok(apply(&job, &folder)?.max(status))
}

pub(super) fn clients(job: &Job) -> Clients {
    Clients::new(&job.config(), &job.context, job.http.clone(), &|name| job.variable(name))
}

pub(super) fn apply(job: &Job, folder: &Path) -> Result<u8, Failure> {
    let log = |line: &str| actions::note(line);
    let report = job.block_on(tollgate_outputs::apply(&job.config(), &job.context, folder, &clients(job), &log));
    announce(&report.map_err(Failure::internal)?)
}

pub fn expire() -> Result<u8, Failure> {
    let job = Job::on_runner(Loaded { plan: Plan::default(), policy: Document::default() })?;
    announce(&job.block_on(close_expired(clients(&job).general().map_err(Failure::usage)?, &job.context)))
}

fn announce(report: &Report) -> Result<u8, Failure> {
    for entry in &report.entries {
        let url = entry.url.as_deref().unwrap_or_default();
        let line = format!("{}: {}. {} {url}", entry.tool, entry.status.as_str(), entry.detail);
        if entry.status == Status::Failed { actions::error(line) } else { actions::note(line) }
    }
    report.refused.iter().for_each(|why| actions::warn(format_args!("refused: {why}")));
    actions::step_outputs(&Vec::from_iter(report.outputs.iter().map(|(name, value)| (*name, value.as_str()))))?;
    actions::summarise(&report.markdown())?;
    Ok(if report.failed() { FAILED } else { 0 })
}

/// One memory's failure does not stop the others.
pub fn save_memory(job: &Job, kind: MemoryKind) -> Result<u8, Failure> {
    let (artifact, memory) = (job.state("agent")?, &job.plan.memory);
    let results: Vec<_> = match kind {
        MemoryKind::Cache => {
            let kept = memory.cache.iter().filter(|cache| !cache.restore_only);
            kept.map(|cache| {
                (&cache.id, memory::stage_cache(cache, &artifact).map(|()| "is ready to be cached".to_owned()))
            })
            .collect()
        }
        MemoryKind::Repo => {
            let (remote, message) = (job.github.remote(), format!("Update memory from run {}", job.context.run_id));
            let save = |repo| Branch::open(repo, &remote, &job.context)?.save(&artifact, &message);
            memory
                .repo
                .iter()
                .map(|repo| (&repo.id, save(repo).map(|count| format!("has {count} changed files on {}", repo.branch))))
                .collect()
        }
    };
    for (id, result) in &results {
        match result {
            Ok(state) => actions::note(format_args!("the memory `{id}` {state}")),
            Err(why) => actions::error(format_args!("the memory `{id}` was not saved: {why}")),
        }
    }
    Ok(if results.iter().all(|(_, result)| result.is_ok()) { 0 } else { FAILED })
}
