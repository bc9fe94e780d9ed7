//! A run's part of the daily budget. `activate` works it out, and the two steps that run a model keep to it.

use std::io::ErrorKind;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tollgate_github::GitHub;
use tollgate_plan::{Amount, BUDGET_TOKEN_VARIABLE};
use tollgate_workflow::daily::{self, Allowance, Limits, Spend};
use tollgate_workflow::gates::Occasion;

use super::actions;
use super::job::{self, Job};
use crate::Failure;

/// It travels in the artifact `activation`, and then in `agent`. The sandbox sees neither.
const FILE: &str = "allowance.json";

#[derive(Serialize, Deserialize)]
struct Claim {
    allowance: Allowance,
    limits: Limits,
    /// The attempt at the run that it was made for.
    attempt: u64,
    /// When the run was created.
    began: Timestamp,
}

impl Claim {
    /// "Re-run failed jobs" does not repeat `activate`, and the earlier attempt may have spent its claim. And no room is
    /// kept for a run that has waited long, as for approval.
    fn has_lapsed(&self, attempt: u64, now: Timestamp) -> bool {
        self.attempt < attempt || daily::is_late(self.began, now)
    }
}

/// Gives the reason if the run may not start.
pub(super) fn claim(job: &Job) -> Result<Option<String>, Failure> {
    let activation = &job.plan.activation;
    let Some(day) = activation.daily_credits().map_err(Failure::usage)? else { return Ok(None) };
    let [agent, detection] = activation.run_credits(day);
    let limits =
        Limits { day, agent, detection, is_default: Amount::given(&activation.max_daily_ai_credits).is_none() };
    match ask(job, &job.github, limits)? {
        Ok(claim) => save(job, "activation", &claim).map(|()| None),
        Err(NothingLeft(state)) => Ok(Some(state)),
    }
}

/// With the sums that show it.
struct NothingLeft(String);

fn ask(job: &Job, github: &GitHub, limits: Limits) -> Result<Result<Claim, NothingLeft>, Failure> {
    let (day, occasion) = (limits.day, Occasion { github, ..job.occasion() });
    let spend = job.block_on(daily::wait_for_room(&occasion, limits)).map_err(|error| {
        Failure::internal(format!(
            "the last day's spend cannot be added up, so `max-daily-ai-credits` cannot be kept: {error}. The token needs \
             `actions: read`. A limit of -1 turns this check off."
        ))
    })?;
    let Spend { spent, held, .. } = spend;
    let others = if spent < day && held > 0.0 {
        format!(", runs that are still going may spend {held:.1} more")
    } else {
        String::new()
    };
    let state = format!(
        "this workflow has spent {spent:.1} AI credits in 24 hours{others}, and `max-daily-ai-credits` is {day}"
    );
    let Some(allowance) = limits.allowance(&spend) else { return Ok(Err(NothingLeft(state))) };
    if allowance.total < limits.run() {
        let total = allowance.total;
        let notice = format!(
            "this run may spend {total:.1} AI credits, since {state}. If it needs more, raise that, or re-run all its jobs later"
        );
        actions::warn(&notice);
        actions::summarise(&actions::headline("Smaller budget", &notice))?;
    }
    Ok(Ok(Claim { allowance, limits, attempt: job.context.run_attempt, began: spend.began }))
}

fn renew(job: &Job, limits: Limits) -> Result<Claim, Failure> {
    let github = GitHub::new(job.http.clone(), &job.context.urls, job.text(BUDGET_TOKEN_VARIABLE));
    ask(job, &github, limits)?.map_err(|NothingLeft(state)| Failure::usage(state))
}

pub(super) fn hold_agent(job: &mut Job) -> Result<(), Failure> {
    let Some(claim) = load(job, "activation")? else { return Ok(()) };
    let claim =
        if claim.has_lapsed(job.context.run_attempt, job.context.now) { renew(job, claim.limits)? } else { claim };
    lower(job, "agent", claim.allowance.agent)?;
    save(job, "agent", &claim)
}

pub(super) fn hold_detection(job: &mut Job) -> Result<(), Failure> {
    let Some(claim) = load(job, "agent")? else { return Ok(()) };
    if claim.has_lapsed(job.context.run_attempt, job.context.now) {
        let left = renew(job, claim.limits)?.allowance.total;
        return lower(job, "detection", left);
    }
    let Allowance { total, agent } = claim.allowance;
    let spent = job.summary("agent")?.map_or(agent, |summary| daily::credits_of(&summary));
    lower(job, "detection", (total - spent).max(0.0))
}

fn lower(job: &mut Job, artifact: &str, most: f64) -> Result<(), Failure> {
    let own = &mut job.policy.budget.max_ai_credits;
    *own = Some(own.filter(|credits| *credits >= 0.0).map_or(most, |credits| credits.min(most)));
    let reservation = serde_json::json!({"reserved_ai_credits": own});
    job::write(&job.state(artifact)?.join(daily::RESERVATION_FILE), reservation.to_string())
}

fn save(job: &Job, artifact: &str, claim: &Claim) -> Result<(), Failure> {
    job::write(&job.state(artifact)?.join(FILE), serde_json::to_vec(claim).map_err(Failure::internal)?)
}

/// `None`: the workflow has no daily limit.
fn load(job: &Job, artifact: &str) -> Result<Option<Claim>, Failure> {
    match std::fs::read(job.state(artifact)?.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => serde_json::from_slice(&read.map_err(Failure::internal)?).map_err(Failure::internal),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_lapses_with_its_attempt_or_after_twelve_hours() {
        let hour = |hour: i64| Timestamp::from_second(hour * 3600).unwrap();
        let limits = Limits { day: 1.0, agent: 1.0, detection: 0.0, is_default: false };
        let claim = Claim { allowance: Allowance { total: 1.0, agent: 1.0 }, limits, attempt: 1, began: hour(0) };
        assert!(!claim.has_lapsed(1, hour(11)) && claim.has_lapsed(1, hour(12)) && claim.has_lapsed(2, hour(0)));
    }
}
