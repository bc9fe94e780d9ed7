//! `detect`: a second model, with a budget of its own and only reading tools, judges what the agent asks for.

use std::path::Path;
use std::time::Duration;

use tollgate_plan::Detection;
use tollgate_policy::Document;
use tollgate_policy::server::Purpose;
use tollgate_proxy::random_text;
use tollgate_workflow::verdict::{self, Evidence, Outcome};

use super::job::{self, Job};
use super::{FAILED, actions, policy};
use crate::Failure;
use crate::engine::launch;
use crate::options::RunOptions;
use crate::report;
use crate::session::Session;

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);

pub fn step(mut job: Job) -> Result<u8, Failure> {
    super::allowance::hold_detection(&mut job)?;
    let (detection, folder) = (job.plan.detection.clone().unwrap_or_default(), job.state("detection")?);
    let options = RunOptions { timeout: Some(TIME_LIMIT), ..job.options(Purpose::Detection, folder.join("logs")) };
    let outcome = examine(&detection, &job.policy, &options, &job.state("agent")?);
    job.record_spend("detection", false)?;
    job::write(&folder.join("verdict.json"), serde_json::to_vec_pretty(&outcome).map_err(Failure::internal)?)?;
    actions::step_outputs(&[
        ("conclusion", outcome.conclusion(detection.continue_on_error)),
        ("reason", outcome.reason()),
    ])?;
    let spend = report::markdown(&folder.join("logs")).unwrap_or_default();
    actions::summarise(&format!("{}\n\n{spend}", actions::headline("Result", &outcome.describe())))?;
    Ok(if announce(&detection, &outcome) { 0 } else { FAILED })
}

/// Gives whether the writes may go ahead.
pub(super) fn announce(detection: &Detection, outcome: &Outcome) -> bool {
    let conclusion = outcome.conclusion(detection.continue_on_error);
    match conclusion {
        "failure" => actions::error(format_args!("nothing is written, since {}", outcome.describe())),
        "warning" => actions::warn(outcome.describe()),
        _ => actions::note(outcome.describe()),
    }
    conclusion != "failure"
}

/// `folder` is the one that the agent's run filled. Whatever goes wrong, there is no verdict.
pub(super) fn examine(detection: &Detection, policy: &Document, options: &RunOptions, folder: &Path) -> Outcome {
    match Evidence::gather(folder) {
        _ if detection.no_model => Outcome::Skipped("`engine: false` leaves it to the workflow's own steps"),
        Ok(None) => Outcome::Skipped("no model made anything that would be kept"),
        Ok(Some(evidence)) => {
            ask(detection, policy, options, &evidence).unwrap_or_else(|failure| Outcome::NoVerdict(failure.to_string()))
        }
        Err(why) => Outcome::NoVerdict(why.to_string()),
    }
}

fn ask(
    detection: &Detection,
    policy: &Document,
    options: &RunOptions,
    evidence: &Evidence,
) -> Result<Outcome, Failure> {
    let folder = super::job::readable_folder()?;
    evidence.write(folder.path()).map_err(Failure::internal)?;
    let mut settings = detection.engine.clone();
    (settings.schema, settings.tools.read_only, settings.cwd) = (Some(verdict::schema()), true, None);
    let session = Session::open(options, policy::resolve(policy.clone(), options, &settings, false)?)?;

    // The engine's workspace holds the evidence alone, and so none of the repository's instructions.
    let workspace = crate::workspace()?;
    settings.command =
        settings.command.map(|name| if name.contains('/') { workspace.join(name).display().to_string() } else { name });
    std::env::set_current_dir(folder.path()).map_err(Failure::internal)?;
    let mut judged = Ok((0, Outcome::NoVerdict(String::new())));
    for prompt in evidence.prompts(detection.prompt.as_deref(), &random_text(24)) {
        judged = launch(&session, &settings, &prompt, &[], |_| {}).map(|answer| {
            match answer.json.map(serde_json::from_value) {
                Some(Ok(verdict)) => (answer.status, Outcome::Verdict(verdict)),
                _ => (answer.status, Outcome::NoVerdict(answer.error.unwrap_or_default())),
            }
        });
        if !judged.as_ref().is_ok_and(|(_, outcome)| outcome.reason().is_empty()) {
            break;
        }
    }
    std::env::set_current_dir(workspace).map_err(Failure::internal)?;

    session.close(judged.as_ref().map(|(status, _)| *status).map_err(Failure::clone))?;
    Ok(judged?.1)
}
