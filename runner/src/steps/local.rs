//! `tollgate agent WORKFLOW.md`: a workflow's prompt, policy, engine and tools on this machine.

use std::path::{Path, PathBuf};

use tollgate_compiler::{Loaded, Options};
use tollgate_engines::Settings;
use tollgate_github::Git;
use tollgate_outputs::{DEFAULT_TOKEN, OUTPUT_FILE, Outputs, preview};
use tollgate_policy::server::Purpose;
use tollgate_workflow::scratch::{self, Tenancy};

use super::agent::Task;
use super::job::{self, Job, TOKEN_VARIABLE};
use super::trusted::TrustedCopy;
use super::{FAILED, actions, apply, approval, detect, local_variables, prepare};
use crate::Failure;
use crate::options::RunOptions;
use crate::repository::{Checkout, WORKFLOWS};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct LocalArgs {
    /// Run this agentic workflow, by its name or its file, and show what it would write to GitHub
    #[arg(value_name = "WORKFLOW", conflicts_with_all = ["prompt", "prompt_file", "install_only", "skip_if_no_key"])]
    pub workflow: Option<PathBuf>,
    /// The event that starts the workflow: a webhook's payload, in JSON
    #[arg(long, value_name = "FILE", requires = "workflow")]
    event: Option<PathBuf>,
    /// An input of the workflow
    #[arg(long, value_name = "NAME=VALUE", requires = "workflow")]
    input: Vec<String>,
    /// Run threat detection, and write the workflow's outputs to GitHub with GH_TOKEN
    #[arg(long, requires = "workflow")]
    apply: bool,
    /// Accept the workflow's settings, where they have changed or go beyond the defaults
    #[arg(long, requires = "workflow")]
    approve: bool,
}

/// `overrule` puts the flags' engine in the workflow's settings, and says whether the provider may have changed.
pub fn run(
    workflow: &Path,
    args: &LocalArgs,
    overrule: impl FnOnce(&mut Settings) -> Result<bool, Failure>,
    mut options: RunOptions,
) -> Result<u8, Failure> {
    let by_name = Path::new(WORKFLOWS).join(format!("{}.md", workflow.to_string_lossy().trim_end_matches(".md")));
    let workflow = if !workflow.is_file() && by_name.is_file() { &by_name } else { workflow };
    if !workflow.is_file() {
        return Err(Failure::usage(format!(
            "there is no workflow {workflow:?}. To give a task in words, use --prompt."
        )));
    }
    let mut event = job::read_event(args.event.as_deref())?;
    if !args.input.is_empty() {
        let mut inputs = event["inputs"].as_object().cloned().unwrap_or_default();
        inputs.extend(crate::manage::inputs(&args.input)?);
        event["inputs"] = inputs.into();
    }
    let mut variables = local_variables::variables(&event);
    let (checkout, path) = Checkout::holding(workflow)?;
    let checkout = checkout.with_ecosystems(options.policy.ecosystems_file().as_deref());
    let compiled =
        tollgate_compiler::local(&path, &checkout, &Options::default(), &event, &|name| variables.get(name).cloned());
    let (mut local, root) = (compiled.map_err(Failure::usage)?, &checkout.root);
    if root.canonicalize().ok() != crate::workspace()?.canonicalize().ok() {
        return Err(Failure::usage(format!("a workflow runs at its repository's root; go to {}", root.display())));
    }
    approval::check(&root.join(&path), &local, args.approve)?;
    options.protected.extend(checkout.files_read());
    if overrule(&mut local.plan.engine)? {
        // The workflow's provider was its own engine's.
        local.policy.providers = None;
        let hosts =
            tollgate_engines::hosts(&local.plan.engine.definition().map_err(Failure::usage)?, &local.plan.engine);
        local.policy.network.allow.extend(hosts.open);
        local.policy.network.download.extend(hosts.download);
    }
    local.warnings.iter().for_each(|warning| actions::warn(&warning.message));
    if local.skipped_steps > 0 {
        let count = local.skipped_steps;
        actions::warn(format_args!(
            "a local run leaves out the workflow's own {count} steps; put what they make in /tmp/gh-aw"
        ));
    }
    variables.extend(local.env);
    let mut job = Job::new(Loaded { plan: local.plan, policy: local.policy }, local.event, variables, &options.policy)?;
    if args.apply {
        check_can_apply(&job)?;
    }
    if !job.plan.memory.repo.is_empty() {
        actions::note("a local run neither reads nor pushes repo memory");
    }
    let (store, user) = (job::users_state("scratch")?, rustix::process::geteuid().as_raw());
    let tenancy =
        Tenancy::take(scratch::FOLDER.as_ref(), user, &prepare::unswept_file(), &store, &crate::name_for(root));
    let _tenancy = tenancy.map_err(Failure::usage)?;
    prepare::make_scratch(&job)?;
    let trusted = TrustedCopy::make(&job)?;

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
        from_base: &[],
        trusted: trusted.as_ref(),
    }
    .perform()?;
    show(&job, &ending.outputs, &folder)?;
    if options.mock_provider && ending.fault.is_none() && ending.outputs.items.is_empty() {
        actions::note("the workflow runs. The mock provider calls no tools, so to see outputs, use a real key");
    }
    if !args.apply || ending.outputs.items.is_empty() {
        return Ok(ending.status());
    } else if ending.is_called_off {
        actions::note("the run was stopped, so nothing is written to GitHub");
        return Ok(ending.status().max(FAILED));
    }

    if let Some((detection, policy)) = job.plan.detection.as_ref().zip(local.detection_policy) {
        (options.log_dir, options.timeout) = (Some(folder.join("detection")), Some(detect::TIME_LIMIT));
        (options.remote.purpose, options.write) = (Purpose::Detection, Vec::new());
        if !detect::announce(detection, &detect::examine(detection, &policy, &options, &folder)) {
            return Ok(FAILED);
        }
    }
    job.context.agent_failed = ending.fault.is_some();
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
    } else if job.config().changes_code()
        && !Git::at(".".as_ref()).run(&["status", "--porcelain"]).map_err(Failure::usage)?.is_empty()
    {
        "--apply could publish your uncommitted files with the agent's change; commit or stash them first"
    } else {
        return Ok(());
    };
    Err(Failure::usage(refusal))
}
