//! `tollgate agent WORKFLOW.md`: a workflow's prompt, policy, engine and tools on this machine.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tollgate_compiler::Loaded;
use tollgate_outputs::{DEFAULT_TOKEN, OUTPUT_FILE, Outputs, preview};
use tollgate_policy::server::Purpose;

use super::agent::Task;
use super::job::{self, Job, TOKEN_VARIABLE, Variables};
use super::{FAILED, actions, apply, detect, prepare};
use crate::agent::EngineArgs;
use crate::compile;
use crate::failure::Failure;
use crate::run::RunOptions;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct LocalArgs {
    /// Run this agentic workflow, and show what it would write to GitHub
    #[arg(value_name = "WORKFLOW.md", conflicts_with_all = ["prompt", "prompt_file", "install_only", "skip_if_no_key"])]
    pub(crate) workflow: Option<PathBuf>,
    /// The event that starts the workflow: a webhook's payload, in JSON
    #[arg(long, value_name = "FILE", requires = "workflow")]
    event: Option<PathBuf>,
    /// Run threat detection, and write the workflow's outputs to GitHub with GH_TOKEN
    #[arg(long, requires = "workflow")]
    apply: bool,
}

pub(crate) fn run(
    workflow: &Path,
    args: &LocalArgs,
    engine: &EngineArgs,
    mut options: RunOptions,
) -> Result<u8, Failure> {
    if !workflow.is_file() {
        return Err(Failure::usage(format!(
            "there is no workflow {workflow:?}. To give a task in words, use --prompt."
        )));
    }
    let event = job::read_event(args.event.as_deref())?;
    let mut variables = variables(&event);
    let (mut local, root) = compile::local(
        workflow,
        &event,
        &|name| variables.get(name).cloned(),
        options.policy.ecosystems_file().as_deref(),
    )?;
    if root.canonicalize().ok() != job::workspace()?.canonicalize().ok() {
        return Err(Failure::usage(format!("a workflow runs at its repository's root; go to {}", root.display())));
    }
    if engine.overrule(&mut local.plan.engine)? {
        // The workflow's provider was its own engine's.
        local.policy.providers = None;
        local.policy.network.allow.extend(local.plan.engine.definition().map_err(Failure::usage)?.hosts());
    }
    local.warnings.iter().for_each(|warning| actions::warn(&warning.message));
    if local.skipped_steps > 0 {
        let count = local.skipped_steps;
        actions::warn(format_args!(
            "a local run leaves out the workflow's own {count} steps; put what they make in /tmp/gh-aw"
        ));
    }
    variables.extend(local.env);
    let job = Job::new(Loaded { plan: local.plan, policy: local.policy }, local.event, variables, &options.policy)?;
    if args.apply {
        check_can_apply(&job)?;
    }
    if !job.plan.memory.repo.is_empty() {
        actions::note("a local run neither reads nor pushes repo memory");
    }
    prepare::make_scratch(&job)?;

    let folder = match &options.log_dir {
        Some(folder) => std::path::absolute(folder),
        None => tempfile::Builder::new().prefix("tollgate-").tempdir().map(tempfile::TempDir::keep),
    };
    let folder = folder.map_err(Failure::internal)?;
    options.log_dir = Some(folder.clone());
    options.timeout.get_or_insert(job.plan.agent.timeout().map_err(Failure::usage)?);
    let ending = Task {
        job: &job,
        options: &options,
        template: &local.template,
        folder: &folder,
        from_steps: "",
        more_prompt: "",
    }
    .perform()?;
    show(&job, &ending.outputs, &folder)?;
    if options.mock_provider && ending.fault.as_ref().is_some_and(|fault| fault.cause == "missing_safe_outputs") {
        actions::note("the mock provider calls no tools, so this is as far as a run with it gets");
    }
    if !args.apply || ending.outputs.items.is_empty() {
        return Ok(ending.status());
    }

    if let Some((detection, policy)) = job.plan.detection.as_ref().zip(local.detection_policy) {
        (options.log_dir, options.timeout) = (Some(folder.join("detection")), Some(detect::TIME_LIMIT));
        (options.remote.purpose, options.write) = (Purpose::Detection, Vec::new());
        if !detect::announce(detection, &detect::examine(detection, &policy, &options, &folder)) {
            return Ok(FAILED);
        }
    }
    apply::apply(&job, &folder).map(|status| status.max(ending.status()))
}

fn show(job: &Job, outputs: &Outputs, folder: &Path) -> Result<(), Failure> {
    match &job.plan.outputs {
        Some(config) => crate::print(&format!("\n{}", preview(config, &job.context, outputs)))?,
        None => outputs.write(folder).map_err(Failure::internal)?,
    }
    actions::note(format_args!("the outputs are in {}", folder.join(OUTPUT_FILE).display()));
    Ok(())
}

/// Before anything is spent.
fn check_can_apply(job: &Job) -> Result<(), Failure> {
    let refusal = if job.plan.outputs.is_none() {
        "this workflow has no `safe-outputs`, so there is nothing for --apply to write"
    } else if job.context.repository.is_empty() {
        "--apply needs a repository: set GITHUB_REPOSITORY to OWNER/NAME"
    } else if job.text(TOKEN_VARIABLE).is_empty() && job.text(DEFAULT_TOKEN).is_empty() {
        "--apply needs a token: set GH_TOKEN, for example to $(gh auth token)"
    } else if job.plan.detection.as_ref().is_some_and(|detection| detection.no_model) {
        "this workflow's threat detection is its own steps, which only Actions runs; leave out --apply"
    } else {
        return Ok(());
    };
    Err(Failure::usage(refusal))
}

/// The environment, and what a runner would add to it.
fn variables(event: &Value) -> Variables {
    let mut variables = job::environment();
    variables.retain(|name, value| !value.is_empty() || !(name.starts_with("GITHUB_") || name == "GH_TOKEN"));
    let text = |value: &Value| value.as_str().map(String::from);
    let (server, named) = git(&["remote", "get-url", "origin"]).as_deref().and_then(repository_at).unzip();
    let repository =
        variables.get("GITHUB_REPOSITORY").cloned().or_else(|| text(&event["repository"]["full_name"])).or(named);
    // A token is for github.com unless the user names another host.
    let is_elsewhere = server.is_some_and(|host| host != "github.com") && !variables.contains_key("GITHUB_SERVER_URL");
    let repository = repository
        .filter(|_| !is_elsewhere || variables.contains_key("GITHUB_REPOSITORY") || event["repository"].is_object());
    let usual = [
        (TOKEN_VARIABLE, variables.get("GH_TOKEN").or(variables.get("GITHUB_TOKEN")).cloned()),
        ("GITHUB_REPOSITORY_OWNER", repository.as_deref().and_then(|name| name.split('/').next()).map(String::from)),
        ("GITHUB_REPOSITORY", repository),
        ("GITHUB_SERVER_URL", Some("https://github.com".into())),
        ("GITHUB_EVENT_NAME", Some(event_name(event).into())),
        ("GITHUB_ACTOR", text(&event["sender"]["login"])),
        ("GITHUB_SHA", git(&["rev-parse", "HEAD"])),
        ("GITHUB_REF", git(&["symbolic-ref", "HEAD"])),
        ("GITHUB_WORKSPACE", job::workspace().ok().map(|path| path.display().to_string())),
    ];
    for (name, value) in usual.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        variables.entry(name.into()).or_insert(value);
    }
    variables
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The host and the `owner/name` of a remote's URL.
fn repository_at(url: &str) -> Option<(String, String)> {
    let mut parts = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':', '@']);
    let (name, owner, host) = (parts.next()?, parts.next()?, parts.next()?);
    Some((host.to_lowercase(), format!("{owner}/{name}")))
}

/// A payload does not name its event, but its keys tell.
fn event_name(event: &Value) -> &'static str {
    const BY_KEYS: [(&[&str], &str); 11] = [
        (&["comment", "issue"], "issue_comment"),
        (&["comment", "pull_request"], "pull_request_review_comment"),
        (&["comment", "discussion"], "discussion_comment"),
        (&["review"], "pull_request_review"),
        (&["issue"], "issues"),
        (&["pull_request"], "pull_request"),
        (&["discussion"], "discussion"),
        (&["workflow_run"], "workflow_run"),
        (&["release"], "release"),
        (&["schedule"], "schedule"),
        (&["commits"], "push"),
    ];
    BY_KEYS
        .iter()
        .find(|(keys, _)| keys.iter().all(|key| event.get(key).is_some()))
        .map_or("workflow_dispatch", |(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_names_its_repository_in_any_spelling() {
        for url in
            ["https://github.com/acme/shop", "git@github.com:acme/shop.git", "ssh://git@GitHub.com/acme/shop.git/"]
        {
            assert_eq!(repository_at(url), Some(("github.com".into(), "acme/shop".into())), "{url}");
        }
    }
}
