//! What every step starts from: the plan, the event, and a way to GitHub.

use std::collections::BTreeMap;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use tokio::runtime::Runtime;
use tollgate_compiler::{Loaded, Plan, Step};
use tollgate_github::GitHub;
use tollgate_outputs::{Config, Context, Sanitizer};
use tollgate_policy::Document;
use tollgate_policy::server::Purpose;
use tollgate_workflow::daily;
use tollgate_workflow::gates::Occasion;

use crate::Failure;
use crate::fetch::Web;
use crate::options::{PolicyArgs, RemoteArgs, RunOptions, variable};

pub(super) const TOKEN_VARIABLE: &str = "TOLLGATE_GITHUB_TOKEN";

pub(super) type Variables = BTreeMap<String, String>;

pub struct Job {
    pub(super) plan: Plan,
    pub(super) policy: Document,
    pub(super) context: Context,
    pub(super) http: Arc<Web>,
    /// With the job's token for reading, which may be empty.
    pub(super) github: GitHub,
    pub(super) variables: Variables,
    pub(super) runtime: Runtime,
}

pub(super) fn environment() -> Variables {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

pub(super) fn read_event(file: Option<&Path>) -> Result<Value, Failure> {
    let Some(file) = file else { return Ok(serde_json::json!({})) };
    let unusable =
        |why: &dyn std::fmt::Display| Failure::usage(format!("the event {} cannot be used: {why}", file.display()));
    let text = std::fs::read_to_string(file).map_err(|error| unusable(&error))?;
    let event: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| unusable(&error))?;
    if event.is_object() { Ok(event) } else { Err(unusable(&"it must be a JSON object, as a webhook's payload is")) }
}

/// A runner's own settings: its parent proxy, roots and pins, and perhaps a tighter budget.
pub(super) fn runner_policy() -> PolicyArgs {
    PolicyArgs::of_file(variable("TOLLGATE_RUNNER_POLICY").map(PathBuf::from))
}

impl Job {
    pub fn load(step: Step) -> Result<Self, Failure> {
        Self::on_runner(Loaded::from_env(step, &|name| std::env::var(name).ok()).map_err(Failure::usage)?)
    }

    pub(super) fn on_runner(loaded: Loaded) -> Result<Self, Failure> {
        let event = read_event(variable("GITHUB_EVENT_PATH").as_deref().map(Path::new))?;
        Self::new(loaded, event, environment(), &runner_policy())
    }

    pub(super) fn new(
        Loaded { plan, policy }: Loaded,
        event: Value,
        variables: Variables,
        flags: &PolicyArgs,
    ) -> Result<Self, Failure> {
        let env = |name: &str| variables.get(name).cloned();
        let mut context = Context::new(plan.workflow.id(), event, &env);
        context.workflow_name = plan.workflow.title.clone().unwrap_or(context.workflow_name);
        context.tracker_id.clone_from(&plan.workflow.tracker_id);
        context.commands.clone_from(&plan.workflow.commands);
        context.link_hosts = [policy.network.allow.as_slice(), &policy.network.download, &plan.link_hosts].concat();
        context.blocked_hosts.clone_from(&policy.network.block);
        context.placeholders.extend(plan.workflow.source.clone().map(|source| ("workflow_source".into(), source)));
        for checkout in &plan.checkout.repositories {
            let name = checkout.repository.as_ref().unwrap_or(&context.repository);
            context.checkouts.extend(checkout.path.clone().map(|path| (name.clone(), path)));
        }

        let client = flags.own_client()?;
        let http = Arc::new(Web(client));
        let github = GitHub::new(http.clone(), &context.urls, &env(TOKEN_VARIABLE).unwrap_or_default());
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self { plan, policy, context, http, github, variables, runtime: runtime.map_err(Failure::internal)? })
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned()
    }

    pub(super) fn text(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", |value| value.trim())
    }

    pub(super) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        tollgate_net::scheduler::block_on(&self.runtime, work)
    }

    /// A path in the folder that steps share, and that the sandbox cannot see.
    pub(super) fn state(&self, name: &str) -> Result<PathBuf, Failure> {
        Ok(self.temporary_folder()?.join("tollgate").join(name))
    }

    pub(super) fn temporary_folder(&self) -> Result<PathBuf, Failure> {
        match self.text("RUNNER_TEMP") {
            "" => Err(Failure::usage("RUNNER_TEMP is not set; only a lock file runs this command")),
            folder => Ok(folder.into()),
        }
    }

    /// What the model of the job `name` has spent, if it ran.
    pub(super) fn summary(&self, name: &str) -> Result<Option<Value>, Failure> {
        let json = std::fs::read(self.state(name)?.join(daily::SUMMARY_FILE)).unwrap_or_default();
        Ok(serde_json::from_slice(&json).ok())
    }

    /// Names the artifact that tells later runs what the model of the job `name` has spent.
    pub(super) fn record_spend(&self, name: &str, skips_detection: bool) -> Result<(), Failure> {
        drop(std::fs::remove_file(self.state(name)?.join(daily::RESERVATION_FILE)));
        let Some(summary) = self.summary(name)? else { return Ok(()) };
        super::actions::step_outputs(&[(
            "spend_record",
            &daily::record_name(&summary, name, skips_detection, &self.context),
        )])
    }

    /// Each earlier job's result and outputs.
    pub(super) fn needs(&self) -> Value {
        serde_json::from_str(self.text("TOLLGATE_NEEDS")).unwrap_or_default()
    }

    pub(super) fn config(&self) -> Config {
        self.plan.outputs.clone().unwrap_or_default()
    }

    pub(super) fn event_sanitizer(&self) -> Sanitizer {
        Sanitizer::for_event(&self.config(), &self.context)
    }

    pub(super) fn occasion(&self) -> Occasion<'_> {
        // A called workflow's runs are listed under its caller.
        let running = self.text("GITHUB_WORKFLOW_REF").split('@').next().filter(|path| !path.is_empty());
        let lock = running.map_or_else(|| self.plan.workflow.lock_file(), String::from);
        let lock_name = lock.rsplit('/').next().unwrap_or_default().to_owned();
        Occasion { github: &self.github, context: &self.context, actor: self.text("GITHUB_ACTOR"), lock_name }
    }

    /// What the flags of `tollgate agent` would say, for the proxy's placement in the lock.
    pub(super) fn options(&self, purpose: Purpose, logs: PathBuf) -> RunOptions {
        let (remote, remote_audience) = (variable("TOLLGATE_REMOTE"), variable("TOLLGATE_AUDIENCE"));
        let remote = RemoteArgs { remote, remote_audience, purpose, ..RemoteArgs::default() };
        RunOptions { policy: runner_policy(), log_dir: Some(logs), remote, ..RunOptions::default() }
    }
}

/// A temporary folder that a sandbox's user can read.
pub(super) fn readable_folder() -> Result<tempfile::TempDir, Failure> {
    tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir().map_err(Failure::internal)
}

/// Makes the folders above it.
pub(super) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), Failure> {
    let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, bytes));
    written.map_err(|error| Failure::internal(format!("cannot write {}: {error}", path.display())))
}

/// A folder that outlives the run, and that neither a sandbox nor another user can see.
pub(super) fn users_state(name: &str) -> Result<PathBuf, Failure> {
    let folder =
        crate::state_folder().ok_or(Failure::usage("set HOME, since a local run keeps records there"))?.join(name);
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.map_err(|error| Failure::usage(format!("cannot make {}: {error}. Set XDG_STATE_HOME.", folder.display())))?;
    Ok(folder)
}
