//! `conclude`: tells the item that started the run how it ended.

use tollgate_github::Error;
use tollgate_outputs::{Clients, report_failure};
use tollgate_workflow::ending::{self, Fault};
use tollgate_workflow::status::Subject;
use tollgate_workflow::verdict::THREAT;

use super::job::Job;
use super::{FAILED, actions, apply};
use crate::Failure;

/// Each part is tried whatever became of the others. Unlocking comes first: a locked issue may refuse a comment.
pub fn run(job: &Job) -> Result<u8, Failure> {
    let (needs, clients) = (job.needs(), apply::clients(job));
    let (activation, fault) = (&needs["activation"]["outputs"], ending::of_jobs(&needs));
    let subject = Subject { github: clients.general().map_err(Failure::usage)?, context: &job.context };
    let mut results = Vec::new();
    if activation["issue_locked"] == "true" && needs["safe_outputs"]["result"] != "success" {
        results.push(("the issue was not unlocked", job.block_on(subject.unlock())));
    }
    if let Some(id) = activation["comment_id"].as_str().filter(|id| !id.is_empty()) {
        let updated = job.block_on(update_comment(job, &subject, id, fault.as_ref()));
        results.push(("the status comment was not updated", updated));
    }
    if let Some(fault) = fault.clone().or_else(|| ending::tolerated_threat(&needs)) {
        results.push(("the failure was not reported", job.block_on(report(job, &clients, &fault))));
    }
    let mut status = 0;
    for (what, result) in results {
        if let Err(error) = result {
            actions::error(format_args!("{what}: {error}"));
            status = FAILED;
        }
    }
    Ok(status)
}

async fn update_comment(job: &Job, subject: &Subject<'_>, id: &str, fault: Option<&Fault>) -> Result<(), Error> {
    let (config, context) = (job.config(), &job.context);
    let link = format!("[{}]({})", context.workflow_name, context.run_url());
    let text = match fault {
        None => config.message("run-success", context, &[]).unwrap_or_else(|| format!("{link} has finished.")),
        Some(fault) => {
            let status = match fault.cause {
                "cancelled" => "was cancelled",
                "timed_out" => "timed out",
                _ => "failed",
            };
            let on_threat = config.message("detection-failure", context, &[]).filter(|_| fault.cause == THREAT);
            let own = on_threat.or_else(|| config.message("run-failure", context, &[("status", status)]));
            own.unwrap_or_else(|| format!("{link} did not finish: {}.", fault.message))
        }
    };
    if config.append_only_comments() {
        subject.comment(&text).await.map(drop)
    } else {
        subject.edit_comment(id, &text).await
    }
}

/// Only where the author has asked for it.
async fn report(job: &Job, clients: &Clients, fault: &Fault) -> Result<(), Error> {
    let config = job.config();
    let on_threat =
        fault.cause == THREAT && job.plan.detection.as_ref().is_some_and(|detection| detection.report_as_issue);
    if on_threat || (fault.cause != "cancelled" && config.reports_failure(fault.cause)) {
        let text = format!("In [this run]({}), {}.", job.context.run_url(), fault.message);
        actions::note(format_args!("reported in {}", report_failure(&config, &job.context, clients, &text).await?));
    }
    Ok(())
}
