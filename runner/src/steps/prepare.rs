//! `prepare`: what must be in place before the workflow's own steps, and before a model runs.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tollgate_engines::Settings;
use tollgate_github::GitHub;
use tollgate_outputs::{OUTPUT_FILE, Outputs};
use tollgate_policy::Document;
use tollgate_workflow::checkout::{self, PullRequest};
use tollgate_workflow::memory::{self, Branch};
use tollgate_workflow::scratch::{self, Scratch};
use tollgate_workflow::verdict::PROMPT_FILE;

use super::job::{self, Job, TOKEN_VARIABLE};
use super::trusted::TrustedCopy;
use super::{actions, handover, tools};
use crate::Failure;
use crate::engine::install;
use crate::options::RunOptions;
use crate::session::Session;

const PULL_REQUEST_FILE: &str = "pull-request.json";

/// `GH_AW_SAFE_OUTPUTS`, for the workflow's own steps. Some spell out gh-aw's path.
pub(super) fn step_requests_file(job: &Job) -> Result<PathBuf, Failure> {
    Ok(job.temporary_folder()?.join("gh-aw/safeoutputs/outputs.jsonl"))
}

/// See [`Scratch::create`].
pub(super) fn unswept_file() -> PathBuf {
    crate::ecosystems::cache_folder().unwrap_or_else(std::env::temp_dir).join("scratch-unswept")
}

pub fn for_agent(job: &Job) -> Result<u8, Failure> {
    handover::record_variables(job)?;
    allow_user_namespaces(job)?;
    make_scratch(job)?;
    let (workspace, artifact) = (crate::workspace()?, job.state("agent")?);
    for repository in job.plan.checkout.repositories.iter().filter(|repository| !repository.fetch.is_empty()) {
        let token = repository.token_variable.as_deref().unwrap_or(TOKEN_VARIABLE);
        let github = GitHub::new(job.http.clone(), &job.context.urls, job.text(token));
        let fetched = job.block_on(checkout::fetch(&workspace, repository, &github, &job.context));
        fetched.map_err(|error| Failure::internal(format!("`checkout.fetch` failed: {error}")))?;
    }
    fetch_pull_request(job, &workspace)?;
    checkout::set_identity(&workspace).map_err(Failure::internal)?;
    for repo in &job.plan.memory.repo {
        let branch = Branch::open(repo, &job.github.remote(), &job.context);
        let restored = branch.and_then(|branch| branch.restore(repo.folder().as_ref(), &artifact));
        restored.map_err(|why| Failure::internal(format!("the repo memory `{}` cannot be read: {why}", repo.id)))?;
    }

    let requests = step_requests_file(job)?;
    job::write(&requests, "")?;
    Outputs::default().write(&artifact).map_err(Failure::internal)?;
    let [requests, output, prompt] =
        [requests, artifact.join(OUTPUT_FILE), artifact.join(PROMPT_FILE)].map(|path| path.display().to_string());
    actions::runner_values(
        "GITHUB_ENV",
        &[("GH_AW_SAFE_OUTPUTS", &requests), ("GH_AW_AGENT_OUTPUT", &output), ("GH_AW_PROMPT", &prompt)],
    )?;
    install_programs(job, &job.plan.engine)
}

pub fn for_detection(job: &Job) -> Result<u8, Failure> {
    allow_user_namespaces(job)?;
    install_programs(job, &job.plan.detection.clone().unwrap_or_default().engine)
}

pub(super) fn make_scratch(job: &Job) -> Result<(), Failure> {
    let made = Scratch::create(scratch::FOLDER.as_ref(), rustix::process::geteuid().as_raw(), &unswept_file());
    made.map_err(Failure::usage)?;
    // A hosted runner has no other person on it, and a step's container may read the folder as another user.
    if job.text("RUNNER_ENVIRONMENT") != "github-hosted" {
        std::fs::set_permissions(scratch::FOLDER, PermissionsExt::from_mode(0o700)).map_err(Failure::internal)?;
    }
    memory::make_folders(&job.plan.memory).map_err(Failure::usage)
}

/// A program of the author's own may come from a later step, so it is not looked for yet.
fn install_programs(job: &Job, settings: &Settings) -> Result<u8, Failure> {
    let definition = settings.definition().map_err(Failure::usage)?;
    // A package's install script may download its program from a host that the definition names.
    let mut options = RunOptions { policy: job::runner_policy(), ..RunOptions::default() };
    options.policy.allow.extend(definition.install_hosts());
    let mut policy = options.policy.load_over(Document::default(), true)?;
    policy.providers.clear();
    let session = Session::open(&options, policy)?;
    if settings.command.is_none() {
        install::engine(&session, &definition, settings)?;
    }
    job.plan.tools.playwright.as_ref().map(|playwright| tools::install_playwright(&session, playwright)).transpose()?;
    Ok(0)
}

/// The work tree is left as it is, so that the workflow's `steps` run on the trusted checkout.
fn fetch_pull_request(job: &Job, workspace: &Path) -> Result<(), Failure> {
    let is_another = |name: &String| !name.eq_ignore_ascii_case(&job.context.repository);
    let mut roots = job.plan.checkout.repositories.iter().filter(|it| it.path.is_none());
    let has_other_root = roots.any(|it| it.repository.as_ref().is_some_and(is_another));
    if job.plan.checkout.none || has_other_root || !workspace.join(".git").exists() {
        return Ok(());
    }
    let failed =
        |why: &dyn std::fmt::Display| Failure::internal(format!("the pull request cannot be checked out: {why}"));
    let fetched = job.block_on(PullRequest::fetch(workspace, &job.github, &job.context));
    let Some(pull) = fetched.map_err(|error| failed(&error))? else { return Ok(()) };
    save_pull_request(job, &pull)
}

fn save_pull_request(job: &Job, pull: &PullRequest) -> Result<(), Failure> {
    job::write(&job.state(PULL_REQUEST_FILE)?, serde_json::to_vec(pull).map_err(Failure::internal)?)
}

fn saved_pull_request(job: &Job) -> Result<Option<PullRequest>, Failure> {
    match std::fs::read(job.state(PULL_REQUEST_FILE)?) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Failure::internal(format!("{PULL_REQUEST_FILE} cannot be read: {error}"))),
        Ok(saved) => serde_json::from_slice(&saved).map_err(Failure::internal),
    }
}

/// Between `steps` and `pre-agent-steps`. A fork's code stays out until those are over too, as they may hold secrets.
pub fn switch(job: &Job) -> Result<u8, Failure> {
    if let Some(mut pull) = saved_pull_request(job)?.filter(|pull| !pull.is_from_fork) {
        pull.switch(&crate::workspace()?).map_err(Failure::internal)?;
        save_pull_request(job, &pull)?;
    }
    Ok(0)
}

/// The last change to the workspace before the agent starts. Gives the head of the pull request that `prepare`
/// fetched, and the paths that are now the base's.
pub(super) fn secure_workspace(
    job: &Job,
    copy: Option<&TrustedCopy>,
) -> Result<(Option<String>, Vec<String>), Failure> {
    let Some(mut pull) = saved_pull_request(job)? else { return Ok((None, Vec::new())) };
    let (plan, workspace) = (&job.plan, crate::workspace()?);
    if !plan.checkout.keep_ref {
        pull.switch(&workspace).map_err(Failure::internal)?;
    }
    let manifest = plan.engine.definition().map_err(Failure::usage)?.behaviors.manifest;
    let trusted = checkout::trusted_names(plan, &workspace, &[manifest.files, manifest.path_prefixes].concat());
    let in_copy = copy.map(|copy| checkout::restore_from_base(&copy.path(), &trusted)).transpose();
    let restored = in_copy.and_then(|_| checkout::restore_from_base(&workspace, &trusted));
    let restored = restored.map_err(|why| {
        Failure::internal(format!("the engine's configuration cannot be taken from the base branch: {why}"))
    })?;
    if !restored.is_empty() {
        actions::note(format_args!("the agent sees the base branch's version of {}", restored.join(", ")));
    }
    Ok((Some(pull.head), restored))
}

/// Ubuntu's runners need one step with sudo. A profile applies from a program's next start, so `doctor` is asked.
fn allow_user_namespaces(job: &Job) -> Result<(), Failure> {
    const SETTING: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
    let binary = std::env::current_exe().map_err(Failure::internal)?;
    let doctor = || Command::new(&binary).arg("doctor").output().map_err(Failure::internal);
    if !std::fs::read_to_string(SETTING).is_ok_and(|value| value.trim() == "1") || doctor()?.status.success() {
        return Ok(());
    }
    sudo(&["apparmor_parser", "-r"], &tollgate_sandbox::apparmor_profile(&binary));
    // Only a machine that is thrown away after the job has the restriction lifted for every program.
    if job.text("RUNNER_ENVIRONMENT") == "github-hosted" && !doctor()?.status.success() {
        sudo(&["tee", SETTING], "0");
    }
    let report = doctor()?;
    if report.status.success() {
        return Ok(());
    }
    Err(Failure::internal(format!("this runner cannot run the sandbox.\n{}", String::from_utf8_lossy(&report.stdout))))
}

fn sudo(words: &[&str], input: &str) {
    let ran = Command::new("sudo").arg("-n").args(words).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().and_then(
        |mut child| {
            let written = child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(input.as_bytes()));
            child.wait().and_then(|status| written.map(|()| status))
        },
    );
    if !ran.is_ok_and(|status| status.success()) {
        actions::warn(format_args!("`sudo {}` failed", words.join(" ")));
    }
}
