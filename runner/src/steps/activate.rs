//! `gate` and `activate`.

use tollgate_compiler::Step;
use tollgate_compiler::prompt::{assemble, check_fresh};
use tollgate_plan::event_text;
use tollgate_workflow::gates::{Decision, label_command};
use tollgate_workflow::status::Subject;

use super::FAILED;
use super::actions::{self, step_outputs};
use super::job::{self, Job};
use crate::Failure;
use crate::repository::Checkout;

pub(super) const TEMPLATE_FILE: &str = "activation/prompt.json";

/// Gives whether the run goes ahead.
pub fn gate(job: &Job) -> Result<bool, Failure> {
    let decision = job.block_on(job.occasion().decide(&job.plan.gates));
    match decision.map_err(|error| Failure::internal(format!("the gates cannot be checked: {error}")))? {
        Decision::Run { slash_command } => {
            step_outputs(&[("activated", "true"), ("matched_command", &slash_command.unwrap_or_default())])
                .map(|()| true)
        }
        Decision::Skip(reason) => {
            // Whoever dispatched a run expects it to do its work.
            let tell = if job.context.event_name.ends_with("_dispatch") { actions::warn } else { actions::note };
            tell(format!("the agent does not run: {reason}"));
            actions::summarise(&actions::headline("Skipped", &reason))?;
            step_outputs(&[("activated", "false")]).map(|()| false)
        }
    }
}

pub fn run(with_gate: bool) -> Result<u8, Failure> {
    if with_gate && !gate(&Job::load(Step::Gate)?)? {
        return Ok(0);
    }
    let job = Job::load(Step::Activate)?;
    if let Some(refusal) = super::allowance::claim(&job)? {
        actions::error(&refusal);
        actions::summarise(&actions::headline("Not run", &refusal))?;
        return step_outputs(&[("activated", "false")]).map(|()| FAILED);
    }
    let files = Checkout::at(crate::workspace()?);
    let template = check_fresh(&job.plan, &files).and_then(|()| assemble(&job.plan, &files)).map_err(Failure::usage)?;
    job::write(&job.state(TEMPLATE_FILE)?, serde_json::to_vec_pretty(&template).map_err(Failure::internal)?)?;

    let (raw, sanitizer) = (event_text(&job.context.event), job.event_sanitizer());
    let label = job.plan.gates.label_command.as_ref().and_then(|command| label_command(command, &job.context.event));
    let fit = |text: &str| sanitizer.sanitize(&text[..text.floor_char_boundary(actions::MAX_OUTPUT_BYTES)]);
    if raw.text.len() > actions::MAX_OUTPUT_BYTES {
        actions::note("the step outputs `text` and `body` hold only the first 40 KB; the prompt has all of it");
    }
    step_outputs(&[
        ("text", &fit(&raw.text)),
        ("title", &fit(&raw.title)),
        ("body", &fit(&raw.body)),
        ("slash_command", tollgate_workflow::gates::slash_command(&job.context).unwrap_or_default()),
        ("label_command", label.unwrap_or_default()),
    ])?;
    let today = jiff::tz::Offset::UTC.to_datetime(job.context.now).date();
    for (name, experiment) in &job.plan.activation.experiments {
        step_outputs(&[(name, experiment.draw(&format!("{name} {}", job.context.run_id), today))])?;
    }
    job.block_on(acknowledge(&job, label.is_some()))?;
    // The same on each attempt, and different for each call that one run makes with other inputs.
    let call = tollgate_plan::scatter(job.text("TOLLGATE_INPUTS"), 0, 1 << 32);
    step_outputs(&[("artifact_id", &format!("{}-{call:08x}", job.plan.workflow.id())), ("activated", "true")])
        .map(|()| 0)
}

/// A token that may only read, as on a fork's pull request, costs the courtesies and not the run. The lock is no courtesy.
async fn acknowledge(job: &Job, by_label: bool) -> Result<(), Failure> {
    let (activation, context) = (&job.plan.activation, &job.context);
    let subject = Subject { github: &job.github, context };
    if let Some(reaction) = &activation.reaction
        && let Err(error) = subject.react(reaction).await
    {
        actions::warn(format_args!("the reaction was not added: {error}"));
    }
    if by_label
        && job.plan.gates.label_command.as_ref().is_some_and(|command| !command.keep_label)
        && let Err(error) = subject.remove_label().await
    {
        actions::warn(format_args!("the command's label was not removed: {error}"));
    }
    let config = job.config();
    if config.activation_comments() && activation.status_comment.as_ref().is_some_and(|places| subject.is_among(places))
    {
        let usual = || format!("[{}]({}) has started.", context.workflow_name, context.run_url());
        match subject.comment(&config.message("run-started", context, &[]).unwrap_or_else(usual)).await {
            Ok(Some(comment)) => step_outputs(&[
                ("comment_id", &comment.id),
                ("comment_url", &comment.url),
                ("comment_repo", &context.repository),
            ])?,
            Ok(None) => {}
            Err(error) => actions::warn(format_args!("the status comment was not posted: {error}")),
        }
    }
    if activation.lock_on.contains(&context.event_name) {
        let locked =
            subject.lock().await.map_err(|error| Failure::internal(format!("the issue cannot be locked: {error}")))?;
        step_outputs(&[("issue_locked", &locked.to_string())])?;
    }
    Ok(())
}
