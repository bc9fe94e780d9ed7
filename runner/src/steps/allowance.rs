//! A run's part of the daily budget. `activate` works it out, and the two steps that run a model keep to it.

use std::io::ErrorKind;

use tollgate_plan::Amount;
use tollgate_workflow::daily::{self, Allowance, Limits, Spend};

use super::actions;
use super::job::{self, Job};
use crate::Failure;

/// It travels in the artifact `activation`, and then in `agent`. The sandbox sees neither.
const FILE: &str = "allowance.json";

/// Gives the reason if the run may not start.
pub(super) fn claim(job: &Job) -> Result<Option<String>, Failure> {
    let activation = &job.plan.activation;
    let Some(day) = activation.daily_credits().map_err(Failure::usage)? else { return Ok(None) };
    let [agent, detection] = activation.run_credits(day);
    let limits =
        Limits { day, agent, detection, is_default: Amount::given(&activation.max_daily_ai_credits).is_none() };
    let spend = job.block_on(daily::wait_for_room(&job.occasion(), limits)).map_err(|error| {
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
    let Some(allowance) = limits.allowance(&spend) else { return Ok(Some(state)) };
    if allowance.total < limits.run() {
        let total = allowance.total;
        let notice = format!(
            "this run may spend {total:.1} AI credits, since {state}. If it needs more, raise that, or re-run all its jobs later"
        );
        actions::warn(&notice);
        actions::summarise(&actions::headline("Smaller budget", &notice))?;
    }
    save(job, "activation", &allowance).map(|()| None)
}

pub(super) fn hold_agent(job: &mut Job) -> Result<(), Failure> {
    let Some(allowance) = load(job, "activation")? else { return Ok(()) };
    lower(job, allowance.agent);
    save(job, "agent", &allowance)
}

pub(super) fn hold_detection(job: &mut Job) -> Result<(), Failure> {
    let Some(Allowance { total, agent }) = load(job, "agent")? else { return Ok(()) };
    let spent = job.summary("agent")?.map_or(agent, |summary| daily::credits_of(&summary));
    lower(job, (total - spent).max(0.0));
    Ok(())
}

fn lower(job: &mut Job, most: f64) {
    let own = &mut job.policy.budget.max_ai_credits;
    *own = Some(own.filter(|credits| *credits >= 0.0).map_or(most, |credits| credits.min(most)));
}

fn save(job: &Job, artifact: &str, allowance: &Allowance) -> Result<(), Failure> {
    job::write(&job.state(artifact)?.join(FILE), serde_json::to_vec(allowance).map_err(Failure::internal)?)
}

/// `None`: the workflow has no daily limit.
fn load(job: &Job, artifact: &str) -> Result<Option<Allowance>, Failure> {
    match std::fs::read(job.state(artifact)?.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => serde_json::from_slice(&read.map_err(Failure::internal)?).map_err(Failure::internal),
    }
}
