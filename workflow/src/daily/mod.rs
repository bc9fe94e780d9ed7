//! What a workflow has spent in the last day, by the summaries in its runs' artifacts.

mod artifact;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::Value;
use tollgate_github::Error;

use crate::gates::rules::is_within;
use crate::gates::{LONGEST_JOB, Occasion};
use crate::{items, text};

pub const SUMMARY_FILE: &str = "logs/summary.json";
const DAY: SignedDuration = SignedDuration::from_hours(24);
const PAGE: usize = 100;
/// Within the 15 minutes that a job has on the smallest runner.
const MAX_WAITS: usize = 10;
const WAIT: Duration = Duration::from_secs(60);

/// In AI credits, like [`Spend`].
#[derive(Clone, Copy)]
pub struct Limits {
    pub day: f64,
    pub run: f64,
}

#[derive(Debug, PartialEq)]
pub struct Spend {
    /// Adding stops at the day's limit.
    pub spent: f64,
    /// What the runs that are still going may add to it.
    pub held: f64,
}

/// Gives the spend once there is room for this run, or once waiting for other runs to end is of no more use.
pub async fn wait_for_room(occasion: &Occasion<'_>, limits: Limits) -> Result<Spend, Error> {
    let mut tally = Tally { occasion, limits, read: BTreeSet::new(), by_run: BTreeMap::new() };
    for _ in 0..MAX_WAITS {
        let spend = tally.update().await?;
        if spend.spent >= limits.day || spend.spent + spend.held < limits.day {
            return Ok(spend);
        }
        occasion.github.pause(WAIT).await;
    }
    tally.update().await
}

struct Tally<'a> {
    occasion: &'a Occasion<'a>,
    limits: Limits,
    /// The artifacts that are in `by_run`.
    read: BTreeSet<u64>,
    by_run: BTreeMap<u64, f64>,
}

impl Tally<'_> {
    /// Runs are listed before artifacts, so one that ends in between is in one or the other.
    async fn update(&mut self) -> Result<Spend, Error> {
        let context = self.occasion.context;
        let mut runs = self.occasion.runs_within(DAY + LONGEST_JOB, "").await?;
        runs.retain(has_keys);
        let (own, is_repeat) = (context.run_id.parse::<u64>().ok(), context.run_attempt > 1);
        // An earlier attempt at this run may have spent, however long ago the run began.
        let ids = runs.iter().filter_map(|run| run["id"].as_u64()).chain(own.filter(|_| is_repeat)).collect();
        self.read_artifacts(&ids).await?;

        // A run makes room only for those before it, so two never wait for each other. A repeat comes last.
        let is_ahead = |id: &u64| Some(*id) != own && (is_repeat || Some(*id) < own);
        // One that waits for a person's approval may do so for days.
        let going = runs.iter().filter(|run| !matches!(text(&run["status"]), "completed" | "waiting"));
        let going = going.filter_map(|run| run["id"].as_u64());
        let left = |id| (self.limits.run - self.by_run.get(&id).unwrap_or(&0.0)).max(0.0);
        Ok(Spend { spent: self.spent(), held: going.filter(is_ahead).map(left).sum() })
    }

    async fn read_artifacts(&mut self, runs: &BTreeSet<u64>) -> Result<(), Error> {
        let Occasion { github, context, .. } = *self.occasion;
        let artifacts = format!("/repos/{}/actions/artifacts", context.repository);
        for name in ["agent", "detection"].into_iter().filter(|_| !runs.is_empty()) {
            for page in 1.. {
                let listed = github.get(&format!("{artifacts}?name={name}&per_page={PAGE}&page={page}")).await?;
                let is_recent = |artifact: &&Value| is_within(&artifact["created_at"], DAY, context.now);
                let recent: Vec<_> = items(&listed["artifacts"]).iter().filter(is_recent).collect();
                for artifact in recent.iter().filter(|artifact| artifact["expired"] != true) {
                    let [id, run, size] =
                        [&artifact["id"], &artifact["workflow_run"]["id"], &artifact["size_in_bytes"]]
                            .map(|number| number.as_u64().unwrap_or_default());
                    if self.spent() >= self.limits.day {
                        return Ok(());
                    } else if runs.contains(&run) && self.read.insert(id) {
                        let credits = artifact::credits_at(github, format!("{artifacts}/{id}/zip"), size).await;
                        *self.by_run.entry(run).or_default() +=
                            credits.map_err(|why| format!("artifact {id} cannot be read: {why}"))?;
                    }
                }
                // The newest come first.
                if recent.len() < PAGE {
                    break;
                }
            }
        }
        Ok(())
    }

    fn spent(&self) -> f64 {
        // An empty sum is a negative zero, which prints as one.
        self.by_run.values().sum::<f64>().abs()
    }
}

/// A fork's run has none, and could claim any spend to shut the workflow down. `pull_request_target` is the exception:
/// it names the fork too, but runs the base's lock with the base's secrets.
fn has_keys(run: &Value) -> bool {
    let is_from_fork = run["head_repository"]["id"] != run["repository"]["id"];
    let runs_the_fork_s_lock =
        matches!(text(&run["event"]), "pull_request" | "pull_request_review" | "pull_request_review_comment");
    !(is_from_fork && runs_the_fork_s_lock)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::artifact::tests::archive;
    use super::*;
    use crate::testing::{Canned, context};

    /// This run is 50. Run 49 has recorded 124.5 credits, and 48 only some that are a day old.
    async fn spend(runs: Value, day: f64) -> (Spend, usize) {
        let artifact =
            |id: u64, run: u64, time: &str| json!({"id": id, "workflow_run": {"id": run}, "created_at": time});
        let (recent, old) = ("2030-01-02T01:00:00Z", "2030-01-01T11:59:00Z");
        let mut canned = Canned::json([
            ("/repos/acme/shop/actions/workflows/triage.lock.yml/runs", json!({"workflow_runs": runs})),
            (
                "/repos/acme/shop/actions/artifacts?name=agent",
                json!({"artifacts": [artifact(1, 49, recent), artifact(3, 7, recent), artifact(4, 48, old)]}),
            ),
            ("/repos/acme/shop/actions/artifacts?name=detection", json!({"artifacts": [artifact(2, 49, recent)]})),
        ]);
        canned.replies.push(("/repos/acme/shop/actions/artifacts/1/zip", archive(120.5)));
        canned.replies.push(("/repos/acme/shop/actions/artifacts/2/zip", archive(4.0)));
        let ((canned, github), context) = (canned.client(), context("schedule", json!({})));
        let occasion =
            Occasion { github: &github, context: &context, actor: "asker", lock_name: "triage.lock.yml".into() };
        let spend = wait_for_room(&occasion, Limits { day, run: 1000.0 }).await.unwrap();
        (spend, *canned.pauses.lock())
    }

    #[tokio::test]
    async fn only_this_workflow_s_last_day_is_added_up() {
        let runs = json!([{"id": 48, "status": "waiting"}, {"id": 49, "status": "completed"}]);
        assert_eq!(spend(runs, 5000.0).await, (Spend { spent: 124.5, held: 0.0 }, 0));
    }

    #[tokio::test]
    async fn earlier_runs_that_are_still_going_count_at_their_budget_and_are_waited_for() {
        let runs = || Value::from_iter([48, 49, 50, 51].map(|id| json!({"id": id, "status": "in_progress"})));
        let both = || Spend { spent: 124.5, held: 1875.5 };
        assert_eq!(spend(runs(), 2001.0).await, (both(), 0));
        assert_eq!(spend(runs(), 2000.0).await, (both(), MAX_WAITS));
    }

    #[tokio::test]
    async fn a_fork_s_run_counts_only_where_it_has_the_keys() {
        for (event, spent) in [("pull_request", 0.0), ("pull_request_target", 124.5)] {
            let run = json!({"id": 49, "status": "completed", "event": event, "repository": {"id": 1}, "head_repository": {"id": 2}});
            assert_eq!(spend(json!([run]), 5000.0).await.0.spent, spent);
        }
    }
}
