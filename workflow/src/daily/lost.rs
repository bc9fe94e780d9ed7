//! What a run's jobs may have spent without leaving a record, as one does whose runner is lost.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::{DAY, Limits, is_of, parse_record};
use crate::{items, text};

/// Each job whose model started counts as that model's whole budget, unless it uploaded one of the `counted` artifacts.
/// One that a later attempt has replaced counts as what its steps say, if they do. The first `attempts` are over.
pub(super) fn credits(jobs: &[Value], attempts: u64, mut counted: Vec<&Value>, limits: Limits, now: Timestamp) -> f64 {
    let attempt = |job: &Value| job["run_attempt"].as_u64();
    let latest = jobs.iter().filter_map(attempt).max();
    let over = jobs.iter().filter(|job| attempt(job) <= Some(attempts));
    let time = |value: &Value| text(value).parse::<Timestamp>().ok();
    let models = [
        ("tollgate workflow agent", "agent", limits.agent),
        ("tollgate workflow detect", "detection", limits.detection),
    ];
    let (mut seen, mut lost) = (BTreeSet::new(), 0.0);
    for (job, step) in over.flat_map(|job| items(&job["steps"]).iter().map(move |step| (job, step))) {
        let Some((_, kind, budget)) = models.iter().find(|(command, ..)| text(&step["name"]).ends_with(command)) else {
            continue;
        };
        let has_started = step["started_at"].is_string() && step["conclusion"] != "skipped";
        let ended = time(&step["completed_at"]).or(time(&job["completed_at"]));
        // A later attempt lists the jobs that it did not repeat once more, with their old times.
        let is_new = seen.insert((text(&job["name"]), text(&step["started_at"])));
        if !has_started || !is_new || ended.is_some_and(|ended| now.duration_since(ended) >= DAY) {
            continue;
        }
        let span =
            time(&step["started_at"]).unwrap_or(Timestamp::MIN)..=time(&job["completed_at"]).unwrap_or(Timestamp::MAX);
        let is_own = |it: &&Value| {
            is_of(text(&it["name"]), kind) && time(&it["created_at"]).is_some_and(|at| span.contains(&at))
        };
        match counted.iter().position(is_own) {
            Some(own) => _ = counted.swap_remove(own),
            None => lost += recorded_after(step, job).filter(|_| attempt(job) < latest).unwrap_or(*budget),
        }
    }
    lost
}

/// The credits in the name of the step that uploaded the record of `model`. An author's step cannot lower them.
fn recorded_after(model: &Value, job: &Value) -> Option<f64> {
    let later = items(&job["steps"]).iter().skip_while(|step| *step != model);
    let names = later.filter(|step| step["conclusion"] == "success").map(|step| text(&step["name"]));
    names.filter_map(|name| Some(parse_record(name.strip_prefix("Record ")?)?.0)).reduce(f64::max)
}
