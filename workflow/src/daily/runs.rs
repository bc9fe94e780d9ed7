//! Finds the runs that may have spent in the last day, or may yet.
//!
//! GitHub lists runs only by when they were created, and a month later one can still be approved or re-run. Most
//! workflows' month fits in a page. For the others, an older run shows in its status or its artifacts.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tollgate_github::{Error, encode};

use super::{DAY, PAGE, is_of, run_of};
use crate::gates::Occasion;
use crate::gates::rules::is_within;
use crate::{items, text};

const MAX_PAGES: usize = 100;
/// A run can be re-run for 30 days, and may then last 35.
const LONGEST_LIFE: SignedDuration = SignedDuration::from_hours(65 * 24);

pub(super) struct Runs {
    pub(super) by_id: BTreeMap<u64, Value>,
    /// The oldest run that was listed, if one before it could still be at work.
    horizon: Option<Value>,
}

impl Runs {
    /// At least those that were created in the last day, and those that are in progress.
    pub(super) async fn list(occasion: &Occasion<'_>) -> Result<Self, Error> {
        let Occasion { github, context, .. } = *occasion;
        let path = format!("/repos/{}/actions/workflows/{}/runs", context.repository, encode(&occasion.lock_name));
        let mut listed = Vec::new();
        for page in 1..=MAX_PAGES {
            // There is none if GitHub has never run it, as under `act`. A token that may not look gets 403.
            let reply = github.find(&format!("{path}?per_page={PAGE}&page={page}")).await?.unwrap_or_default();
            let runs = items(&reply["workflow_runs"]);
            listed.extend_from_slice(runs);
            let last = runs.get(PAGE - 1).filter(|last| is_within(&last["created_at"], LONGEST_LIFE, context.now));
            if last.is_some_and(|last| is_within(&last["created_at"], DAY, context.now)) {
                continue;
            }
            if last.is_some() {
                listed.extend(github.list(&format!("{path}?status=in_progress"), 10 * PAGE).await?);
            }
            return Ok(Self {
                by_id: listed.into_iter().map(|run| (id_of(&run), run)).collect(),
                horizon: last.cloned(),
            });
        }
        Err(format!("the workflow has had more than {} runs in a day", MAX_PAGES * PAGE).into())
    }

    pub(super) fn has_older(&self) -> bool {
        self.horizon.is_some()
    }

    /// Adds the runs beyond the horizon that left one of the repository's `artifacts` in the last day.
    pub(super) async fn add_older(&mut self, occasion: &Occasion<'_>, artifacts: &[Value]) -> Result<(), Error> {
        let (Occasion { github, context, .. }, Some(horizon)) = (occasion, &self.horizon) else { return Ok(()) };
        let is_sign = |it: &&Value| {
            ["activation", "agent", "detection"].iter().any(|job| is_of(text(&it["name"]), job))
                && is_within(&it["created_at"], DAY, context.now)
        };
        let ids = artifacts.iter().filter(is_sign).map(run_of);
        for id in BTreeSet::from_iter(ids.filter(|id| *id < id_of(horizon) && !self.by_id.contains_key(id))) {
            let run = github.find(&format!("/repos/{}/actions/runs/{id}", context.repository)).await?;
            self.by_id.extend(run.filter(|run| run["workflow_id"] == horizon["workflow_id"]).map(|run| (id, run)));
        }
        Ok(())
    }

    /// A run that has stood still for a day has spent nothing in it, and must ask again before it does.
    pub(super) fn current(&self, now: Timestamp) -> impl Iterator<Item = &Value> {
        let is_still = move |run: &Value| {
            let updated = text(&run["updated_at"]).parse();
            run["status"] != "in_progress" && updated.is_ok_and(|updated| now.duration_since(updated) >= DAY)
        };
        self.by_id.values().filter(move |run| has_keys(run) && !is_still(run))
    }
}

pub(super) fn id_of(run: &Value) -> u64 {
    run["id"].as_u64().unwrap_or_default()
}

/// A fork's run has none, and could claim any spend to shut the workflow down. `pull_request_target` is the exception:
/// it names the fork too, but runs the base's lock with the base's secrets.
fn has_keys(run: &Value) -> bool {
    let is_from_fork = run["head_repository"]["id"] != run["repository"]["id"];
    let runs_the_fork_s_lock =
        matches!(text(&run["event"]), "pull_request" | "pull_request_review" | "pull_request_review_comment");
    !(is_from_fork && runs_the_fork_s_lock)
}
