//! What a workflow has spent in the last day.
//!
//! All the workflows of a repository share 1,000 requests an hour. So each job that runs a model leaves a record, an
//! artifact with the spend in its name, and a hundred of those are read with one request.

mod artifact;
mod lost;
mod runs;
mod shares;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::Value;
use tollgate_github::Error;
use tollgate_outputs::Context;

use self::runs::{Runs, id_of};
use self::shares::Run;
pub use self::shares::{Allowance, Limits, Spend, is_late};
use crate::gates::Occasion;
use crate::gates::rules::is_within;
use crate::{items, text};

pub const SUMMARY_FILE: &str = "logs/summary.json";
/// Stands for the summary while a model runs, so that a job which is killed counts as all that it could spend.
pub const RESERVATION_FILE: &str = "reservation.json";
const DAY: SignedDuration = SignedDuration::from_hours(24);
const PAGE: usize = 100;
/// How many pages of artifacts may be read, at least, in search of older runs.
const MIN_SEARCH_PAGES: usize = 10;
/// How many runs without artifacts may cost a request for nothing.
const MAX_IDLE_RUNS: usize = 5;
/// Within the 15 minutes that a job has on the smallest runner.
const MAX_WAITS: usize = 10;
const WAIT: Duration = Duration::from_secs(60);
/// Marks the record of an agent that left detection nothing to judge, so that its run costs no request of its own.
const FINAL: &str = ".final";

/// The name of the record for `job`, whose model left `summary`.
pub fn record_name(summary: &Value, job: &str, skips_detection: bool, context: &Context) -> String {
    let separator = if context.call_id.is_empty() { "" } else { "-" };
    let mark = if skips_detection { FINAL } else { "" };
    format!("spend-{:.3}-{}{mark}-{}{separator}{job}", credits_of(summary), context.run_attempt, context.call_id)
}

/// The credits in a record's name, and the name of the artifact that holds the same job's summary.
fn parse_record(name: &str) -> Option<(f64, &str)> {
    let [credits, _attempt, artifact] = Vec::from_iter(name.strip_prefix("spend-")?.splitn(3, '-'))[..] else {
        return None;
    };
    Some((credits.parse().ok().filter(|credits: &f64| credits.is_finite())?, artifact))
}

pub fn credits_of(summary: &Value) -> f64 {
    let credits = |key: &str| summary[key].as_f64().unwrap_or_default().abs();
    credits("ai_credits") + credits("reserved_ai_credits")
}

/// Gives the spend once there is room for this run, or once waiting for other runs to end is of no more use.
pub async fn wait_for_room(occasion: &Occasion<'_>, limits: Limits) -> Result<Spend, Error> {
    let mut tally = Tally { occasion, limits, read: BTreeSet::new(), by_run: BTreeMap::new(), lost: BTreeMap::new() };
    for _ in 0..MAX_WAITS {
        let spend = tally.update().await?;
        if !limits.is_worth_waiting(&spend) {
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
    /// For a run whose jobs were listed: how many of its attempts were over, and what `by_run` has for lost jobs.
    lost: BTreeMap<u64, (u64, f64)>,
}

impl Tally<'_> {
    /// Runs are listed before artifacts, so one that ends in between is in one or the other.
    async fn update(&mut self) -> Result<Spend, Error> {
        let context = self.occasion.context;
        let mut runs = Runs::list(self.occasion).await?;
        let artifacts = self.list_artifacts(&mut runs).await?;
        self.add_up(&artifacts).await?;
        let own = self.own(&runs);
        let others = Vec::from_iter(runs.current(context.now).filter(|run| id_of(run) != own.id));
        for run in &others {
            let (id, attempt) = (id_of(run), run["run_attempt"].as_u64().unwrap_or(1));
            // A later attempt's artifacts fill the gap that a lost job has left.
            if attempt > 1 || lacks_a_job(run, &names_in(&artifacts, id), self.limits) {
                self.add_lost(id, attempt.saturating_sub(u64::from(run["status"] != "completed")), &artifacts).await?;
            }
        }
        self.add_erased(&others, &artifacts).await?;
        self.add_lost(own.id, context.run_attempt.saturating_sub(1), &artifacts).await?;

        let mut holders = Vec::new();
        for run in others {
            if !self.is_parked(run, &artifacts).await? {
                holders.push(self.describe(run));
            }
        }
        Ok(self.limits.spend(&own, &holders, self.spent()))
    }

    /// A late run that waits to start a job needs no share, since it must ask again before its model starts.
    async fn is_parked(&self, run: &Value, artifacts: &[Value]) -> Result<bool, Error> {
        let (Occasion { github, context, .. }, id) = (self.occasion, id_of(run));
        if matches!(text(&run["status"]), "in_progress" | "completed")
            || !is_late(self.describe(run).began, context.now)
        {
            return Ok(false);
        } else if !names_in(artifacts, id).iter().any(|name| is_of(name, "activation")) {
            return Ok(true);
        }
        // One job may wait while another runs a model.
        let jobs =
            github.find(&format!("/repos/{}/actions/runs/{id}/jobs?per_page={PAGE}", context.repository)).await?;
        let jobs = jobs.unwrap_or_default();
        let jobs = items(&jobs["jobs"]);
        Ok(jobs.len() < PAGE && jobs.iter().all(|job| job["status"] != "in_progress"))
    }

    fn own(&self, runs: &Runs) -> Run {
        let Context { run_id, run_attempt, now, .. } = self.occasion.context;
        let id = run_id.parse().unwrap_or_default();
        let began = runs.by_id.get(&id).map_or(*now, |run| self.describe(run).began);
        Run { id, began, ended: None, is_repeat: *run_attempt > 1 || is_late(began, *now), spent: 0.0 }
    }

    fn describe(&self, run: &Value) -> Run {
        let (id, time) = (id_of(run), |key| text(&run[key]).parse().unwrap_or_default());
        Run {
            id,
            began: time("created_at"),
            ended: (run["status"] == "completed").then(|| time("updated_at")),
            is_repeat: run["run_attempt"].as_u64() > Some(1) || is_late(time("created_at"), self.occasion.context.now),
            spent: self.by_run.get(&id).copied().unwrap_or_default(),
        }
    }

    /// The runs that may have spent, each with its age. This run is one only if it has been here before.
    fn spenders(&self, runs: &Runs) -> BTreeMap<u64, SignedDuration> {
        let (own, now) = (self.own(runs), self.occasion.context.now);
        let others = runs.current(now).filter(|run| id_of(run) != own.id && run["conclusion"] != "skipped");
        let ages = others.map(|run| (id_of(run), now.duration_since(self.describe(run).began)));
        ages.chain(own.is_repeat.then_some((own.id, DAY))).collect()
    }

    /// The last day's artifacts of `runs`, to which it adds the older runs that it comes across.
    async fn list_artifacts(&self, runs: &mut Runs) -> Result<Vec<Value>, Error> {
        let Occasion { github, context, .. } = *self.occasion;
        let (actions, mut found) = (format!("/repos/{}/actions", context.repository), Vec::new());
        let spenders = self.spenders(runs);
        // No artifact is older than its run. Times are in whole seconds, so a little more is read.
        let oldest = spenders.values().max().map_or(DAY, |age| DAY.min(*age + SignedDuration::from_mins(1)));
        let (age, pages) =
            if runs.has_older() { (DAY, spenders.len().max(MIN_SEARCH_PAGES)) } else { (oldest, spenders.len()) };
        let mut is_whole = false;
        // The repository's list has every workflow's artifacts, the newest first. If it takes more requests than there
        // are runs, each run is asked instead.
        for page in 1..=pages {
            let listed = github.get(&format!("{actions}/artifacts?per_page={PAGE}&page={page}")).await?;
            let listed = items(&listed["artifacts"]);
            found.extend_from_slice(listed);
            is_whole = listed.get(PAGE - 1).is_none_or(|last| !is_within(&last["created_at"], age, context.now));
            if is_whole {
                break;
            }
        }
        runs.add_older(self.occasion, &found).await?;
        let spenders = self.spenders(runs);
        for run in spenders.keys().filter(|_| !is_whole) {
            found.extend(github.list(&format!("{actions}/runs/{run}/artifacts"), 10 * PAGE).await?);
        }
        found.retain(|it| spenders.contains_key(&run_of(it)) && is_within(&it["created_at"], DAY, context.now));
        Ok(found)
    }

    /// A job that was killed leaves no record, and nor does an older lock. Its summary is then downloaded.
    async fn add_up(&mut self, artifacts: &[Value]) -> Result<(), Error> {
        let Occasion { github, context, .. } = *self.occasion;
        let mut recorded = BTreeSet::new();
        for artifact in artifacts {
            let Some((credits, name)) = parse_record(text(&artifact["name"])) else { continue };
            // Each attempt has a summary of this name, and uploads it just before its record.
            let summaries = artifacts.iter().filter(|it| it["name"] == name && run_of(it) == run_of(artifact));
            let earlier = summaries.map(|it| (text(&it["created_at"]), it["id"].as_u64()));
            recorded
                .extend(earlier.filter(|(at, _)| *at <= text(&artifact["created_at"])).max().and_then(|(_, id)| id));
            self.count(artifact, credits);
        }
        for artifact in artifacts.iter().filter(|artifact| artifact["expired"] != true) {
            let (id, name) = (artifact["id"].as_u64().unwrap_or_default(), text(&artifact["name"]));
            let has_summary = matches!(name.rsplit('-').next(), Some("agent" | "detection"));
            let is_known = self.read.contains(&id) || recorded.contains(&id);
            if has_summary && !is_known && self.spent() < self.limits.day {
                let path = format!("/repos/{}/actions/artifacts/{id}/zip", context.repository);
                let credits = artifact::credits_at(github, path, artifact["size_in_bytes"].as_u64().unwrap_or(0)).await;
                self.count(artifact, credits.map_err(|why| format!("artifact {id} cannot be read: {why}"))?);
            }
        }
        Ok(())
    }

    /// A runner that is lost uploads nothing, so only the list of jobs shows it. The first `attempts` of `run` are over.
    async fn add_lost(&mut self, run: u64, attempts: u64, artifacts: &[Value]) -> Result<(), Error> {
        let Occasion { github, context, .. } = *self.occasion;
        let (known, before) = self.lost.get(&run).copied().unwrap_or_default();
        if attempts > known {
            let path = format!("/repos/{}/actions/runs/{run}/jobs?filter=all", context.repository);
            let jobs = match github.list(&path, 10 * PAGE).await {
                // The run has been deleted since it was listed.
                Err(Error::Status { status: 404, .. }) => Vec::new(),
                jobs => jobs?,
            };
            let is_counted =
                |it: &&Value| run_of(it) == run && self.read.contains(&it["id"].as_u64().unwrap_or_default());
            let counted = BTreeMap::from_iter(artifacts.iter().filter(is_counted).map(|it| (it["id"].as_u64(), it)));
            let credits = lost::credits(&jobs, attempts, counted.into_values().collect(), self.limits, context.now);
            self.lost.insert(run, (attempts, credits));
            *self.by_run.entry(run).or_default() += credits - before;
        }
        Ok(())
    }

    /// A run whose artifacts were deleted looks like one that a gate stopped, and there may be hundreds of those. But it
    /// took longer, so the longest are asked for their jobs until a few turn out to have run no model.
    async fn add_erased(&mut self, runs: &[&Value], artifacts: &[Value]) -> Result<(), Error> {
        let is_bare = |run: &&Value| {
            let is_left = |name: &&str| is_of(name, "activation") || is_of(name, "agent");
            run["status"] == "completed"
                && run["conclusion"] != "skipped"
                && !names_in(artifacts, id_of(run)).iter().any(is_left)
        };
        let mut bare = Vec::from_iter(runs.iter().copied().filter(is_bare).map(|run| self.describe(run)));
        bare.sort_by_key(|run| run.ended.map(|ended| run.began.duration_since(ended)));
        let mut idle = 0;
        for run in bare {
            if idle == MAX_IDLE_RUNS || self.spent() >= self.limits.day {
                break;
            }
            self.add_lost(run.id, 1, artifacts).await?;
            idle += usize::from(self.lost.get(&run.id).is_none_or(|(_, credits)| *credits == 0.0));
        }
        Ok(())
    }

    fn count(&mut self, artifact: &Value, credits: f64) {
        if self.read.insert(artifact["id"].as_u64().unwrap_or_default()) {
            *self.by_run.entry(run_of(artifact)).or_default() += credits;
        }
    }

    fn spent(&self) -> f64 {
        // An empty sum is a negative zero, which prints as one.
        self.by_run.values().sum::<f64>().abs()
    }
}

/// Whether a job that was due in `run` left none of the artifacts with these `names`.
fn lacks_a_job(run: &Value, names: &[&str], limits: Limits) -> bool {
    let has = |job| names.iter().any(|name| is_of(name, job));
    let awaits_detection = |name: &&str| parse_record(name).is_some() && !name.contains(FINAL);
    let is_due = limits.detection > 0.0 && run["conclusion"] != "success" && names.iter().any(awaits_detection);
    (has("activation") && !has("agent")) || (is_due && !has("detection"))
}

fn names_in(artifacts: &[Value], run: u64) -> Vec<&str> {
    artifacts.iter().filter(|it| run_of(it) == run).map(|it| text(&it["name"])).collect()
}

fn is_of(artifact: &str, job: &str) -> bool {
    artifact.rsplit('-').next() == Some(job)
}

fn run_of(artifact: &Value) -> u64 {
    artifact["workflow_run"]["id"].as_u64().unwrap_or_default()
}

#[cfg(test)]
mod tests;
