//! Whether a run goes ahead. This asks GitHub for the facts, and `rules` decides.

pub(crate) mod rules;

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde_json::Value;
use tollgate_github::{Error, GitHub, encode};
use tollgate_outputs::Context;
use tollgate_plan::{Checks, Gates, RateLimit, Search};

use self::rules::Skip;
pub use self::rules::{label_command, slash_command};
use crate::{is_among, text};

/// The most that GitHub lists for one query.
const MAX_RUNS: usize = 1000;
const MAX_QUERIES: usize = 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Run { slash_command: Option<String> },
    Skip(String),
}

/// What the gates, and the daily budget, are asked about.
pub struct Occasion<'a> {
    pub github: &'a GitHub,
    pub context: &'a Context,
    pub actor: &'a str,
    /// The name of the file that Actions lists this run under.
    pub lock_name: String,
}

enum Stop {
    Skip(String),
    Fault(Error),
}

impl From<Skip> for Stop {
    fn from(Skip(reason): Skip) -> Self {
        Self::Skip(reason)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

impl Occasion<'_> {
    /// A gate that cannot be checked is an error.
    pub async fn decide(&self, gates: &Gates) -> Result<Decision, Error> {
        match self.pass(gates).await {
            Ok(decision) => Ok(decision),
            Err(Stop::Skip(reason)) => Ok(Decision::Skip(reason)),
            Err(Stop::Fault(error)) => Err(error),
        }
    }

    async fn pass(&self, gates: &Gates) -> Result<Decision, Stop> {
        let Self { context, actor, .. } = *self;
        if let Some(deadline) =
            gates.deadline().map_err(|bad| Error::Refused(bad.to_string()))?.filter(|deadline| context.now >= *deadline)
        {
            return Err(Stop::Skip(format!("`stop-after` passed at {deadline}")));
        }
        let slash_command = rules::on_event(gates, context, actor)?;
        let has_roles = !gates.roles.is_empty() || !gates.skip_roles.is_empty();
        let is_own_dispatch = rules::is_own_dispatch(gates, context, actor);
        rules::on_relayed_item(gates, context, actor)?;
        if has_roles && !is_own_dispatch && rules::is_attended(context) && !rules::is_listed_bot(gates, context, actor)
        {
            rules::on_role(gates, actor, &self.role().await?)?;
        }
        if let Some(limit) =
            gates.user_rate_limit.as_ref().filter(|limit| rules::is_limited(limit, &context.event_name))
        {
            self.rate_limit(limit).await?;
        }
        if let Some(search) = &gates.skip_if_match
            && self.count(search).await? >= search.count
        {
            return Err(Stop::Skip(format!("`skip-if-match` found {} or more", search.count)));
        }
        if let Some(search) = &gates.skip_if_no_match
            && self.count(search).await? < search.count
        {
            return Err(Stop::Skip(format!("`skip-if-no-match` found fewer than {}", search.count)));
        }
        if let Some(checks) = &gates.skip_if_check_failing {
            self.checks(checks).await?;
        }
        self.cooldown(gates.cooldown_seconds).await?;
        Ok(Decision::Run { slash_command })
    }

    async fn role(&self) -> Result<String, Error> {
        role_of(self.github, &self.context.repository, self.actor).await
    }

    async fn count(&self, search: &Search) -> Result<u64, Error> {
        let scope = if search.unscoped { String::new() } else { format!(" repo:{}", self.context.repository) };
        let query = encode(&(search.query.clone() + &scope));
        let reply = self.github.get(&format!("/search/issues?q={query}&per_page=1")).await?;
        match reply["total_count"].as_u64() {
            // What a search that ran out of time has found is only a lower bound.
            Some(count) if count >= search.count || reply["incomplete_results"] != true => Ok(count),
            _ => Err("GitHub's search gave no complete count; re-run the job".into()),
        }
    }

    async fn checks(&self, checks: &Checks) -> Result<(), Stop> {
        let Self { github, context, .. } = *self;
        let of_pull_request = context.event["pull_request"]["base"]["ref"].as_str();
        let branch = checks.branch.as_deref().or(of_pull_request).unwrap_or(&context.sha);
        let commit = format!("/repos/{}/commits/{}", context.repository, encode(branch));
        let runs = github.list(&format!("{commit}/check-runs"), MAX_RUNS).await?;
        // A token without `statuses: read` still sees the check runs.
        let statuses = match github.get(&format!("{commit}/status?per_page=100")).await {
            Err(Error::Status { status: 403, .. }) => Value::Null,
            other => other?,
        };
        Ok(rules::on_checks(checks, &runs, &statuses, &context.run_id)?)
    }

    async fn rate_limit(&self, limit: &RateLimit) -> Result<(), Stop> {
        if !limit.ignored_roles.is_empty() && is_among(&limit.ignored_roles, &self.role().await?) {
            return Ok(());
        }
        let window = SignedDuration::from_secs(limit.window_minutes.saturating_mul(60).try_into().unwrap_or(i64::MAX));
        let runs = self.runs_within(window, &format!("&actor={}", encode(self.actor))).await?;
        let counts = |run: &&Value| run["conclusion"] != "cancelled" && rules::is_limited(limit, text(&run["event"]));
        let count = rules::other_runs(&runs, self.context).filter(counts).count() as u64;
        if count >= limit.max_runs {
            return Err(Stop::Skip(format!(
                "{} has started {count} runs in {} minutes, which is the limit",
                self.actor, limit.window_minutes
            )));
        }
        Ok(())
    }

    /// Counted from the end of the last agent job, so that runs which a gate skipped do not prolong it.
    async fn cooldown(&self, seconds: Option<u64>) -> Result<(), Stop> {
        let Some(seconds) = seconds else { return Ok(()) };
        let (period, now) = (SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX)), self.context.now);
        let runs = self.runs_within(period.saturating_add(LONGEST_JOB), "").await?;
        for run in
            rules::other_runs(&runs, self.context).filter(|run| rules::is_within(&run["updated_at"], period, now))
        {
            let path = format!("/repos/{}/actions/runs/{}/jobs", self.context.repository, run["id"]);
            let jobs = self.github.list(&path, 100).await?;
            let is_agent = |job: &&Value| {
                text(&job["name"]).rsplit(" / ").next() == Some("agent") && job["conclusion"] != "skipped"
            };
            if jobs.iter().filter(is_agent).any(|job| rules::is_within(&job["completed_at"], period, now)) {
                return Err(Stop::Skip(format!("run {} ended within the cooldown of {period:#}", run["id"])));
            }
        }
        Ok(())
    }

    async fn runs_within(&self, period: SignedDuration, filter: &str) -> Result<Vec<Value>, Error> {
        let since = self.context.now.checked_sub(period).unwrap_or_default().max(jiff::Timestamp::UNIX_EPOCH);
        let since = since.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let workflow = format!("/repos/{}/actions/workflows/{}", self.context.repository, encode(&self.lock_name));
        let (mut runs, mut created) = (BTreeMap::new(), format!(">={since}"));
        // A full list has left out the oldest.
        for _ in 0..MAX_QUERIES {
            let path = format!("{workflow}/runs?created={}{filter}", encode(&created));
            let listed = match self.github.list(&path, MAX_RUNS).await {
                // GitHub has never run it, as under `act`. A token that may not look gets 403.
                Err(Error::Status { status: 404, .. }) => Vec::new(),
                listed => listed?,
            };
            let oldest = listed.get(MAX_RUNS - 1).map(|run| text(&run["created_at"]).to_owned());
            runs.extend(listed.into_iter().map(|run| (run["id"].as_u64(), run)));
            let Some(oldest) = oldest else { return Ok(runs.into_values().rev().collect()) };
            created = format!("{since}..{oldest}");
        }
        Err(format!("the workflow has had more than {} runs since {since}", MAX_QUERIES * MAX_RUNS).into())
    }
}

/// On a hosted runner.
const LONGEST_JOB: SignedDuration = SignedDuration::from_hours(6);

pub(crate) async fn role_of(github: &GitHub, repository: &str, login: &str) -> Result<String, Error> {
    let reply = github.find(&format!("/repos/{repository}/collaborators/{}/permission", encode(login))).await?;
    Ok(rules::role(&reply.unwrap_or_default()).to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{Canned, context};

    const RUNS: &str = "/repos/acme/shop/actions/workflows/triage.lock.yml/runs";

    async fn skips(gates: &Gates, event_name: &str, replies: impl IntoIterator<Item = (&'static str, Value)>) -> bool {
        let (github, context) = (Canned::json(replies).client().1, context(event_name, json!({})));
        let occasion =
            Occasion { github: &github, context: &context, actor: "asker", lock_name: "triage.lock.yml".into() };
        matches!(occasion.decide(gates).await.unwrap(), Decision::Skip(_))
    }

    #[tokio::test]
    async fn a_stranger_is_skipped_except_on_a_schedule() {
        let gates = Gates { roles: vec!["write".into()], ..Gates::default() };
        assert!(skips(&gates, "issues", []).await);
        assert!(!skips(&gates, "schedule", []).await);
        assert!(
            !skips(
                &gates,
                "issues",
                [("/repos/acme/shop/collaborators/asker/permission", json!({"role_name": "write"}))]
            )
            .await
        );
    }

    #[tokio::test]
    async fn deadlines_and_searches_skip_at_their_bounds() {
        let until = |time: &str| Gates { stop_after: Some(time.into()), ..Gates::default() };
        assert!(skips(&until("2030-01-02 12:00:00"), "schedule", []).await);
        assert!(!skips(&until("2030-01-02 12:00:01"), "schedule", []).await);

        let search = Some(Search { query: "is:open".into(), count: 2, unscoped: false });
        let found = |count: u64| [("/search/issues?q=is%3Aopen%20repo%3Aacme%2Fshop", json!({"total_count": count}))];
        let (if_match, if_none) = (
            Gates { skip_if_match: search.clone(), ..Gates::default() },
            Gates { skip_if_no_match: search, ..Gates::default() },
        );
        assert!(skips(&if_match, "schedule", found(2)).await && !skips(&if_match, "schedule", found(1)).await);
        assert!(skips(&if_none, "schedule", found(1)).await && !skips(&if_none, "schedule", found(2)).await);
    }

    #[tokio::test]
    async fn only_an_agent_job_that_ran_starts_a_cooldown() {
        let gates = Gates { cooldown_seconds: Some(3600), ..Gates::default() };
        let history = |conclusion: &str| {
            let job = json!({"name": "agent", "conclusion": conclusion, "completed_at": "2030-01-02T11:30:00Z"});
            let run = json!({"id": 49, "updated_at": "2030-01-02T11:31:00Z"});
            [(RUNS, json!({"workflow_runs": [run]})), ("/repos/acme/shop/actions/runs/49/jobs", json!({"jobs": [job]}))]
        };
        assert!(skips(&gates, "schedule", history("failure")).await);
        assert!(!skips(&gates, "schedule", history("skipped")).await);
        assert!(!skips(&gates, "schedule", []).await);
    }

    #[tokio::test]
    async fn a_search_that_was_cut_short_is_not_taken_for_no_match() {
        let github =
            Canned::json([("/search/issues", json!({"total_count": 0, "incomplete_results": true}))]).client().1;
        let gates =
            Gates { skip_if_match: Some(Search { query: "x".into(), count: 1, unscoped: false }), ..Gates::default() };
        let context = context("schedule", json!({}));
        let occasion = Occasion { github: &github, context: &context, actor: "asker", lock_name: String::new() };
        assert!(occasion.decide(&gates).await.is_err());
    }

    #[tokio::test]
    async fn runs_are_read_past_the_thousand_that_one_query_gives() {
        let runs = |ids: std::ops::Range<u64>| json!({"workflow_runs": Value::from_iter(ids.rev().map(|id| json!({"id": id})))});
        let replies = [
            ("/repos/acme/shop/actions/workflows/a/runs?created=%3E", runs(5..1005)),
            ("/repos/acme/shop/actions/workflows/a/runs", runs(0..6)),
        ];
        let (github, context) = (Canned::json(replies).client().1, context("schedule", json!({})));
        let occasion = Occasion { github: &github, context: &context, actor: "asker", lock_name: "a".into() };
        assert_eq!(occasion.runs_within(LONGEST_JOB, "").await.unwrap().len(), 1005);
    }

    #[tokio::test]
    async fn the_rate_limit_leaves_out_this_run() {
        let limit = |max_runs| Gates {
            user_rate_limit: Some(RateLimit { max_runs, window_minutes: 60, ..RateLimit::default() }),
            ..Gates::default()
        };
        let runs =
            || [(RUNS, json!({"workflow_runs": [{"id": 50, "event": "issues"}, {"id": 49, "event": "issues"}]}))];
        assert!(skips(&limit(1), "issues", runs()).await);
        assert!(!skips(&limit(2), "issues", runs()).await);
    }

    #[tokio::test]
    async fn another_workflow_cannot_choose_the_item_of_a_label_s_command() {
        let (github, context) =
            (Canned::default().client().1, context("workflow_dispatch", json!({"inputs": {"item_number": "7"}})));
        let occasion =
            Occasion { github: &github, context: &context, actor: "github-actions[bot]", lock_name: String::new() };
        let mut gates = Gates { label_command: Some(Default::default()), ..Gates::default() };
        assert!(matches!(occasion.decide(&gates).await, Ok(Decision::Skip(why)) if why.contains("`bots`")));
        gates.bots.push("github-actions".into());
        assert!(matches!(occasion.decide(&gates).await, Ok(Decision::Run { .. })));
    }

    #[tokio::test]
    async fn a_cooldown_that_cannot_be_checked_fails_the_run() {
        let (github, context) = (Canned::json([(RUNS, json!({}))]).client().1, context("schedule", json!({})));
        let occasion =
            Occasion { github: &github, context: &context, actor: "asker", lock_name: "triage.lock.yml".into() };
        assert!(occasion.decide(&Gates { cooldown_seconds: Some(60), ..Gates::default() }).await.is_err());
    }
}
