//! One run from start to summary. Its sandboxes share the policy and the budget.

mod command;
mod environment;
mod hints;
mod home;
mod publish;
mod secrets;
mod supervise;

use std::env;
use std::ffi::{OsStr, OsString};
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tollgate_github::Places;
use tollgate_policy::{ByteSize, Destination, Policy, Scheme};
use tollgate_proxy::journal::{Logs, Summary};
use tollgate_proxy::{Gate, Run};
use tollgate_sandbox::{Handle, Spec};

pub use self::command::is_attended;
use self::environment::{RUNNER_FILES, Selection};
use self::secrets::Secrets;
pub use self::supervise::Attach;
use crate::Failure;
use crate::control::Control;
use crate::mock::Mock;
use crate::options::RunOptions;
use crate::writable;
use crate::{report, runtime};

/// For calls that the command left in flight to report their usage.
const DRAIN_TIME: Duration = Duration::from_secs(10);

pub struct Session<'a> {
    options: &'a RunOptions,
    pub(crate) run: Arc<Run>,
    pub(crate) logs: Option<Arc<Logs>>,
    mock: Option<Mock>,
    secrets: Secrets,
    pub(crate) control: Arc<Control>,
    /// The proxy's come first.
    listeners: Vec<Attach>,
    published: Vec<u16>,
    publishing: JoinSet<()>,
    runtime: Runtime,
}

impl<'a> Session<'a> {
    pub fn open(options: &'a RunOptions, mut policy: Policy) -> Result<Self, Failure> {
        tollgate_sandbox::guard_own_memory();
        tollgate_sandbox::warm_up();
        policy.notices.iter().for_each(|notice| eprintln!("note: {notice}"));
        // Listed before the stand-in replaces them: real keys stay hidden in a mock run too.
        let mut secrets = Secrets::named_by(&policy);
        let mock = options.mock_provider.then(|| Mock::start(&mut policy)).transpose()?;
        let writable = writable::places(options, &policy);
        policy.secret_sources().try_for_each(|source| writable::check(&writable, source))?;
        let variable = |name: &str| match name {
            "PATH" => writable.search_path().into_string().ok(),
            _ => mock.as_ref().and_then(|mock| mock.variable(name)).or_else(|| env::var(name).ok()),
        };
        let runtime = runtime::for_proxy()?;
        let gate = match options.remote.options()? {
            Some(remote) => runtime.block_on(Gate::with_remote(policy, &remote, &variable))?,
            None => Gate::new(policy, &variable, mock.as_ref().map(Mock::ca_pem)).map_err(Failure::usage)?,
        };
        secrets.files.extend(options.remote.remote_token_file.clone());
        // The stand-in's key is new in each run, so no file can hold it, and all would be searched again for it.
        for value in gate.secret_values().iter().map(ExposeSecret::expose_secret) {
            if !mock.as_ref().is_some_and(|mock| mock.has_key(value)) {
                secrets.add("a configured secret", value);
            }
        }

        let logs = options.log_dir.as_deref().map(|folder| {
            Logs::open(folder, tollgate_sandbox::invoking_user())
                .map_err(|error| Failure::usage(format!("--log-dir {} cannot be written: {error}", folder.display())))
        });
        let logs = logs.transpose()?;
        let run = runtime.block_on(async { Run::start(gate, logs.clone()) });
        let published = options.publish.iter().chain(&run.gate.policy.sandbox.publish);
        let published = Vec::from_iter(published.map(|port| port.get()));
        let (publishing, lead_inside) = runtime.block_on(publish::publish(&run, published.clone()))?;
        let listeners = vec![supervise::attacher(&runtime, &run), lead_inside];
        let control = runtime.block_on(async { Control::open(&run) });
        Ok(Self { options, run, logs, mock, secrets, control, listeners, published, publishing, runtime })
    }

    /// The sandbox that the flags and the policy describe.
    pub fn spec(&self, command: Vec<OsString>) -> Result<Spec, Failure> {
        let (options, secrets) = (self.options, &self.secrets);
        if command.iter().any(|word| secrets.occur_in(word)) {
            return Err(Failure::usage(
                "the command line holds a real key, probably because your shell expanded it. Quote it so that it expands \
                 inside the sandbox, to the placeholder: sh -c '… $NAME …'",
            ));
        }
        command.first().inspect(|program| self.control.note_program(program));
        let policy = &self.run.gate.policy;
        let asked: Vec<_> = policy.sandbox.env.iter().map(OsString::from).chain(options.env.clone()).collect();
        for argument in asked.iter().filter_map(|argument| argument.to_str()) {
            let given = argument.split_once('=').map(|(name, value)| (name, value.to_owned()));
            given
                .or_else(|| Some((argument, env::var(argument).ok()?)))
                .inspect(|(name, value)| self.run.note_passed(name, value));
        }
        let fittings = self.run.fittings(java_homes);
        let selection = Selection { outside: &env::vars_os().collect(), asked: &asked, all: options.env_all, secrets };
        let runner_files = RUNNER_FILES.iter().filter_map(env::var_os).map(PathBuf::from);
        let policy_files =
            policy.network.ca_files.iter().chain(&policy.models.catalog).chain(&options.policy.policy).cloned();
        let mut spec = Spec {
            command,
            secrets: secrets.with_placeholders(&fittings.variables),
            env: selection.variables(fittings.variables).map_err(Failure::usage)?.into_iter().collect(),
            workdir: crate::workspace()?,
            read: [&policy.sandbox.read[..], &options.read].concat(),
            write: [&policy.sandbox.write[..], &options.write].concat(),
            key_files: secrets.files.clone(),
            protected: policy_files
                .chain(options.policy.ecosystems_file())
                .chain(crate::options::users_policy_file())
                .chain(crate::state_folder())
                .chain(options.log_dir.clone())
                .chain(options.protected.clone())
                .chain(runner_files)
                .collect(),
            revealed: options.reveal.clone(),
            unsearched: [&policy.sandbox.skip_search[..], &options.skip_search].concat(),
            memory: options.memory.or(policy.sandbox.memory).map(ByteSize::bytes),
            processes: options.processes.or(policy.sandbox.processes).map(NonZeroU64::get),
            files: [fittings.files, policy.sandbox.files.clone()].concat(),
            addresses: fittings.addresses,
            git_hosts: git_hosts(policy),
            ..Spec::default()
        };
        secrets::hide_registry_logins(policy, &mut spec);
        home::hide_state(&mut spec)?;
        Ok(spec)
    }

    /// Runs a sandbox to its end, and returns the status to exit with.
    pub fn execute(&self, spec: Spec) -> Result<u8, Failure> {
        self.execute_watched(spec, drop)
    }

    /// The same, and `started` gets a way to stop the sandbox.
    pub fn execute_watched(&self, spec: Spec, started: impl FnOnce(Handle)) -> Result<u8, Failure> {
        let timeout = self.options.timeout;
        let ending = supervise::execute(&self.runtime, &self.listeners, spec, timeout, &self.control, started)?;
        hints::record(&self.run, &self.published, ending.misses);
        Ok(ending.status)
    }

    /// Adds listeners to every sandbox that is executed from now on.
    pub fn listen_inside(&mut self, attach: Attach) {
        self.listeners.push(attach);
    }

    /// Puts a sandbox that the caller runs itself on this run's proxy.
    pub fn attacher(&self) -> Attach {
        self.listeners[0].clone()
    }

    /// Treats one more value as a key that must stay outside.
    pub fn keep_out(&mut self, secret: &str) {
        self.secrets.add("the job's token", secret);
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        tollgate_net::scheduler::block_on(&self.runtime, work)
    }

    pub(crate) fn writable(&self) -> Places {
        writable::places(self.options, &self.run.gate.policy)
    }

    pub fn holds_secret(&self, text: &OsStr) -> bool {
        self.secrets.occur_in(text)
    }

    /// Settles what is in flight, completes the logs and prints the summary. An earlier failure stays the one reported.
    pub fn close(mut self, status: Result<u8, Failure>) -> Result<Summary, Failure> {
        self.control.close();
        // The next session of a workflow wants the same ports.
        self.runtime.block_on(self.publishing.shutdown());
        let mut summary = self.runtime.block_on(supervise::drain(&self.run, &self.control, DRAIN_TIME));
        self.runtime.block_on(self.run.gate.leave());
        self.runtime.shutdown_background();
        summary.mock_provider = self.mock.is_some();
        summary.exit_code = Some(status.as_ref().map_or_else(|failure| failure.status, |status| *status));
        let written = self.logs.map_or(Ok(()), |logs| logs.flush().and(logs.write_summary(&summary)));
        status?;
        eprint!("{}", report::brief(&summary));
        written.map_err(|error| Failure::internal(format!("the logs are incomplete: {error}")))?;
        Ok(summary)
    }
}

/// The hosts for which git has a credential, but for those whose SSH port the user has opened.
fn git_hosts(policy: &Policy) -> Vec<String> {
    let bound = policy.credentials.iter().filter(|it| it.header == "authorization").flat_map(|it| &it.hosts);
    let takes_ssh =
        |it: &Destination| policy.network.allowing_rule(&Destination { port: 22, ..it.clone() }, Scheme::Https);
    bound.filter(|it| it.port == 443 && takes_ssh(it).is_none()).map(|it| it.host.to_string()).collect()
}

/// Each Java that a command could start: those on `PATH`, and those that `JAVA_HOME` and its kin name.
fn java_homes() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let launchers = env::split_paths(&path).filter_map(|folder| folder.join("java").canonicalize().ok());
    let named = env::vars_os()
        .filter(|(name, _)| name.as_bytes().starts_with(b"JAVA_HOME"))
        .map(|(_, home)| PathBuf::from(home));
    launchers.filter_map(|launcher| launcher.ancestors().nth(2).map(Path::to_owned)).chain(named).collect()
}
