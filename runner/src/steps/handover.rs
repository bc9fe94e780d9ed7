//! What a workflow's own steps hand to the agent, and what the agent's step hands back to them.

use std::fs;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use secrecy::ExposeSecret;
use serde_json::json;
use tempfile::TempDir;
use tollgate_outputs::{OUTPUT_FILE, Outputs};
use tollgate_plan::Template;
use tollgate_sandbox::Spec;
use tollgate_workflow::exported::Exported;
use tollgate_workflow::scratch;

use super::actions;
use super::job::{self, Job};
use crate::Failure;
use crate::session::Session;

/// In the home folder. They hold packages, and none of the logins that lie beside them.
const PACKAGE_CACHES: &str = ".bun/install/cache .cache/deno .cache/go-build .cache/node/corepack .cache/pip .cache/uv \
    .cache/yarn .cargo/git .cargo/registry .gradle/caches/modules-2 .gradle/wrapper .ivy2/cache .local/lib \
    .local/share/pnpm/store .m2/repository .m2/wrapper .npm/_cacache .npm/_npx .nuget/packages .yarn/berry/cache go/pkg/mod";
const MAX_CACHE_KIB: u64 = 8 << 20;

/// The lock's first step writes this file, with the variables that the runner itself sets.
fn first_variables(job: &Job) -> Result<PathBuf, Failure> {
    Ok(job.temporary_folder()?.join("tollgate-variables"))
}

/// For a lock whose first step has not done so.
pub(super) fn record_variables(job: &Job) -> Result<(), Failure> {
    let all: String = job.variables.iter().map(|(name, value)| format!("{name}={value}\0")).collect();
    match fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(first_variables(job)?) {
        Ok(mut file) => std::io::Write::write_all(&mut file, all.as_bytes()).map_err(Failure::internal),
        Err(_) => Ok(()),
    }
}

#[derive(Default)]
pub(super) struct FromSteps {
    pub(super) variables: Vec<(String, String)>,
    /// Temporary files and folders that the prompt spells out.
    paths: Vec<PathBuf>,
    /// Those that it names by their variable.
    read: Vec<PathBuf>,
    /// The file that each later step's shell would run first.
    startup: Option<PathBuf>,
    /// Files and folders that a withheld variable names, such as a cloud's credentials in the workspace.
    credentials: Vec<PathBuf>,
    home: Option<TempDir>,
}

impl FromSteps {
    pub(super) fn gather(job: &Job, session: &Session, template: &Template) -> Result<Self, Failure> {
        let at_start = fs::read(first_variables(job)?);
        let at_start = at_start.map_err(|error| Failure::usage(format!("the step `prepare` has not run: {error}")))?;
        let is_secret = |value: &str| {
            session.holds_secret(value.as_ref())
                || job.context.secrets.iter().any(|secret| value.contains(secret.expose_secret()))
        };
        let Exported { passed, mut withheld } = Exported::since(&at_start, &job.variables, is_secret);
        // The step's own keys are no news.
        withheld
            .retain(|(name, value)| !value.is_empty() && !tollgate_policy::api::key_variables().any(|it| it == *name));
        if !withheld.is_empty() {
            let names = Vec::from_iter(withheld.iter().map(|(name, _)| *name)).join(", ");
            actions::note(format_args!("these variables look secret, so the agent does not get them: {names}"));
        }
        let (temporary, state) = (job.temporary_folder()?, job.state("")?);
        let is_a_steps = |path: &PathBuf| {
            let is_runners =
                temporary.starts_with(path) || path.starts_with(&state) || path.starts_with(scratch::FOLDER);
            let is_plain = path.canonicalize().is_ok_and(|real| real == *path) && (path.is_file() || path.is_dir());
            let is_ours = path.metadata().is_ok_and(|about| about.uid() == rustix::process::geteuid().as_raw());
            (path.starts_with("/tmp") || path.starts_with(&temporary))
                && path != "/tmp"
                && !is_runners
                && is_plain
                && is_ours
        };
        let paths = Vec::from_iter(template.temporary_paths().map(PathBuf::from).filter(is_a_steps));
        let named = passed.iter().filter(|(name, _)| template.mentions(name)).map(|(_, value)| PathBuf::from(value));
        let workspace = crate::workspace()?;
        let is_a_store =
            |path: &PathBuf| path.is_file() || (path.is_absolute() && path.is_dir() && !workspace.starts_with(path));
        Ok(Self {
            read: named.filter(is_a_steps).filter(|path| !paths.contains(path)).collect(),
            paths,
            startup: job.variable("BASH_ENV").map(PathBuf::from).filter(|path| path.is_file()),
            credentials: withheld.iter().map(|(_, value)| PathBuf::from(value)).filter(is_a_store).collect(),
            variables: passed.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            home: copy_caches(&temporary)?,
        })
    }

    pub(super) fn add_to(&self, spec: &mut Spec) {
        // In a writable folder the agent could leave a link, which a later step would follow.
        let (files, folders): (Vec<_>, Vec<_>) = self.paths.iter().cloned().partition(|path| path.is_file());
        spec.write.extend(files);
        spec.read.extend(folders.into_iter().chain(self.read.clone()));
        spec.protected.extend(self.startup.clone());
        spec.masked.extend(self.credentials.iter().cloned());
        spec.home = self.home.as_ref().map(|home| home.path().into()).or(spec.home.take());
    }
}

/// A home folder for the agent. It gets copies, since a later step or the Actions cache would trust the originals.
fn copy_caches(temporary: &Path) -> Result<Option<TempDir>, Failure> {
    let home = std::env::home_dir().unwrap_or_default();
    let caches = Vec::from_iter(PACKAGE_CACHES.split_whitespace().filter(|cache| home.join(cache).is_dir()));
    if caches.is_empty() {
        return Ok(None);
    }
    let run = |command: &mut Command| command.current_dir(&home).output().map_err(Failure::internal);
    let sizes = String::from_utf8_lossy(&run(Command::new("du").arg("-sk").args(&caches))?.stdout).into_owned();
    let (copy, mut room) = (tempfile::tempdir_in(temporary).map_err(Failure::internal)?, MAX_CACHE_KIB);
    for (size, cache) in sizes.lines().filter_map(|line| line.split_once('\t')) {
        let left = size.parse().ok().and_then(|size| room.checked_sub(size));
        let mut cp = Command::new("cp");
        cp.args(["-a", "--reflink=auto", "--parents", cache]).arg(copy.path());
        if left.is_none() || !run(&mut cp)?.status.success() {
            actions::warn(format_args!("~/{cache} is too large or cannot be copied, so the agent starts without it"));
        }
        room = left.unwrap_or(room);
    }
    Ok(Some(copy))
}

/// Writes the files that gh-aw leaves in its artifact and in `/tmp/gh-aw`. `requests` are the outputs, one a line.
pub(super) fn leave_usual_files(job: &Job, artifact: &Path, outputs: &Outputs, requests: &str) -> Result<(), Failure> {
    let (context, definition) = (&job.context, job.plan.engine.definition().map_err(Failure::usage)?);
    let info = json!({
        "engine_id": definition.id, "engine_name": definition.name(), "model": job.plan.engine.model,
        "agent_version": job.plan.engine.version.as_deref().or(definition.pinned_version()),
        "workflow_name": context.workflow_name, "repository": context.repository, "event_name": context.event_name,
        "run_id": context.run_id.parse::<u64>().ok(), "run_attempt": context.run_attempt, "sha": context.sha,
        "ref": job.text("GITHUB_REF"), "actor": job.text("GITHUB_ACTOR"), "created_at": context.now,
    });
    let log = fs::read(artifact.join("logs/agent-stdio.log")).unwrap_or_default();
    let files = [
        ("aw_info.json", format!("{info:#}").into_bytes()),
        ("safeoutputs.jsonl", requests.into()),
        ("agent-stdio.log", log),
    ];
    files.iter().try_for_each(|(name, content)| job::write(&artifact.join(name), content))?;
    let patches = outputs.patches(artifact);
    let names = files.iter().map(|(name, _)| *name).chain([OUTPUT_FILE]);
    let names = names.chain(patches.iter().filter_map(|patch| patch.file_name()?.to_str()));
    scratch::publish(scratch::FOLDER.as_ref(), artifact, names).map_err(Failure::internal)?;
    if job.plan.agent.keeps_files
        && let Err(why) = scratch::keep_files(scratch::FOLDER.as_ref(), artifact, context)
    {
        actions::warn(format_args!("{}/agent is not in the artifact: {why}", scratch::FOLDER));
    }
    Ok(())
}
