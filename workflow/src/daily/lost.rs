//! What a run's jobs may have spent without leaving a record, as one does whose runner is lost.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::{DAY, Limits, is_of};
use crate::{items, text};

/// Each job whose model started counts as that model's whole budget, unless it uploaded one of the `counted` artifacts.
/// `jobs` are those of every attempt that is over.
pub(super) fn credits(jobs: &[Value], mut counted: Vec<&Value>, limits: Limits, now: Timestamp) -> f64 {
    let time = |value: &Value| text(value).parse::<Timestamp>().ok();
    let models = [
        ("tollgate workflow agent", "agent", limits.agent),
        ("tollgate workflow detect", "detection", limits.detection),
    ];
    let (mut seen, mut lost) = (BTreeSet::new(), 0.0);
    for (job, step) in jobs.iter().flat_map(|job| items(&job["steps"]).iter().map(move |step| (job, step))) {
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
            None => lost += budget,
        }
    }
    lost
}
