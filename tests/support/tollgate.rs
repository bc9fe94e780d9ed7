//! A scratch project and the command line that runs in it.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tempfile::TempDir;
use tollgate_standin::{oidc::Oidc, origin::Origin, provider::Provider};
use toml::{Table, Value};

use super::{Outcome, PATIENCE, Running};

const KEY_VARIABLES: [&str; 5] =
    ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "COPILOT_GITHUB_TOKEN", "GEMINI_API_KEY", "GOOGLE_API_KEY"];

/// The binary under test: `TOLLGATE_BINARY` if that is set, or else the one that Cargo built.
pub(crate) fn binary() -> &'static str {
    static BINARY: LazyLock<String> = LazyLock::new(|| {
        let given = std::env::var("TOLLGATE_BINARY").ok().filter(|path| !path.is_empty());
        // Tests run it from folders of their own.
        let path = std::path::absolute(given.as_deref().unwrap_or(env!("CARGO_BIN_EXE_tollgate"))).unwrap();
        assert!(path.is_file(), "{} is missing: check TOLLGATE_BINARY", path.display());
        path.into_os_string().into_string().unwrap()
    });
    &BINARY
}

/// A temporary folder with an empty `work/` and `home/`, and an environment that has only what the test adds.
/// It can be run many times: each run gets logs of its own. A clone shares the folder.
#[derive(Clone)]
pub(crate) struct Tollgate {
    root: Arc<TempDir>,
    policy: Table,
    flags: Vec<OsString>,
    env: BTreeMap<String, OsString>,
    path: Vec<PathBuf>,
    time_limit: Duration,
    files_made: Arc<AtomicUsize>,
}

impl Tollgate {
    pub(crate) fn new() -> Self {
        let root = Arc::new(tempfile::Builder::new().prefix("tollgate-test-").tempdir().unwrap());
        for folder in ["work", "home"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self {
            env: [("HOME".into(), root.path().join("home").into())].into(),
            root,
            policy: Table::new(),
            flags: Vec::new(),
            path: ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from).into(),
            time_limit: PATIENCE,
            files_made: Arc::default(),
        }
    }

    /// Holds the policy and the logs. The sandbox cannot see it.
    pub(crate) fn root(&self) -> &Path {
        self.root.path()
    }

    /// The working directory.
    pub(crate) fn workspace(&self) -> PathBuf {
        self.root().join("work")
    }

    /// Adds to the policy. Tables merge and lists add up.
    #[track_caller]
    pub(crate) fn policy(mut self, toml: &str) -> Self {
        merge(&mut self.policy, toml.parse().unwrap());
        self
    }

    /// Sends `host:port` to a stand-in. This does not allow it.
    pub(crate) fn pin(self, destination: &str, address: SocketAddr) -> Self {
        self.policy(&format!("network.resolve.{destination:?} = '{address}'"))
    }

    pub(crate) fn trust(self, ca_pem: &str) -> Self {
        let file = self.fresh_path("ca");
        fs::write(&file, ca_pem).unwrap();
        self.policy(&format!("network.ca-files = [{file:?}]"))
    }

    /// Trusts a TLS stand-in and pins port 443 of each public name on its certificate. This allows none of them.
    pub(crate) fn origin(self, origin: &Origin) -> Self {
        let names = origin.names().iter().filter(|name| !["localhost", "127.0.0.1"].contains(&name.as_str()));
        names.fold(self.trust(origin.ca_pem()), |this, name| this.pin(&format!("{name}:443"), origin.address()))
    }

    /// Puts the stand-in at every provider's host, and its key in each provider's usual variable.
    pub(crate) fn provider(self, provider: &Provider) -> Self {
        KEY_VARIABLES.into_iter().fold(self.origin(provider.origin()), |this, name| this.env(name, provider.key()))
    }

    /// Gives it AWS credentials that the stand-in accepts, and a region. That alone does not turn Bedrock on.
    pub(crate) fn aws(self, provider: &Provider) -> Self {
        let this =
            self.origin(provider.origin()).env("AWS_REGION", "us-east-1").env("AWS_ACCESS_KEY_ID", "ASIASTANDIN");
        this.env("AWS_SECRET_ACCESS_KEY", provider.key()).env("AWS_SESSION_TOKEN", "standin/session+token=")
    }

    /// Makes this a GitHub Actions job that may ask the stand-in for ID tokens.
    pub(crate) fn oidc(self, oidc: &Oidc) -> Self {
        let this = if oidc.origin().ca_pem().is_empty() { self } else { self.origin(oidc.origin()) };
        oidc.actions_env().into_iter().fold(this, |this, (name, value)| this.env(name, value))
    }

    /// Adds flags of `tollgate run`.
    pub(crate) fn flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.flags.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    /// Sets a variable for Tollgate itself, outside the sandbox.
    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().to_owned());
        self
    }

    pub(crate) fn without_env(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    /// Puts a folder first on `PATH`.
    pub(crate) fn on_path(mut self, folder: PathBuf) -> Self {
        self.path.insert(0, folder);
        self
    }

    /// Writes a file in the working directory.
    pub(crate) fn file(self, relative: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.workspace().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    /// Writes a file in the user's home.
    pub(crate) fn home_file(self, relative: &str, contents: impl AsRef<[u8]>) -> Self {
        self.file(&format!("../home/{relative}"), contents)
    }

    /// Puts a shell script on `PATH`, outside the workspace.
    pub(crate) fn program(self, name: &str, script: &str) -> Self {
        let bin = self.root().join("programs");
        fs::create_dir_all(&bin).unwrap();
        // Written by another process: a file that one of our threads holds open for writing cannot be executed.
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0"; chmod +x "$0""#;
        assert!(Command::new("sh").args(["-ec", write]).arg(bin.join(name)).arg(script).status().unwrap().success());
        self.on_path(bin)
    }

    /// A run that takes longer is killed, and fails the test.
    pub(crate) fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Writes the policy as it stands.
    pub(crate) fn policy_file(&self) -> PathBuf {
        let file = self.fresh_path("policy").with_extension("toml");
        fs::write(&file, self.policy.to_string()).unwrap();
        file
    }

    /// `tollgate run … -- sh -c SCRIPT`, to its end.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> Outcome {
        self.run(["sh", "-c", script])
    }

    /// `tollgate run … -- COMMAND`, to its end.
    #[track_caller]
    pub(crate) fn run(&self, command: impl IntoIterator<Item: AsRef<OsStr>>) -> Outcome {
        self.spawn(command).wait()
    }

    /// `tollgate run … -- COMMAND`, left running.
    pub(crate) fn spawn(&self, command: impl IntoIterator<Item: AsRef<OsStr>>) -> Running {
        self.spawn_subcommand("run", Some("--"), command)
    }

    /// `tollgate agent … ARGUMENTS`, left running.
    pub(crate) fn agent(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Running {
        self.spawn_subcommand("agent", None, arguments)
    }

    fn spawn_subcommand(
        &self,
        name: &str,
        separator: Option<&str>,
        rest: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Running {
        let folder = self.fresh_path("run");
        let mut tollgate = self.command();
        tollgate.arg(name).arg("--policy").arg(self.policy_file()).arg("--log-dir").arg(folder.join("logs"));
        tollgate.args(&self.flags).args(separator).args(rest);
        Running::start(tollgate, folder, self.root.clone(), self.time_limit)
    }

    /// `tollgate ARGUMENTS` with nothing added, to its end: for `check`, `report` and the rest.
    #[track_caller]
    pub(crate) fn cli(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Outcome {
        let mut tollgate = self.command();
        tollgate.args(arguments);
        self.start(tollgate).wait()
    }

    /// Starts a command made by [`Tollgate::command`] or [`Tollgate::outside`], with its output captured.
    pub(crate) fn start(&self, command: Command) -> Running {
        Running::start(command, self.fresh_path("run"), self.root.clone(), self.time_limit)
    }

    /// The binary with no arguments yet.
    pub(crate) fn command(&self) -> Command {
        self.outside(binary())
    }

    /// Any program, outside the sandbox, in the same folder and environment.
    pub(crate) fn outside(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.workspace()).env_clear();
        command.env("PATH", std::env::join_paths(&self.path).unwrap()).envs(&self.env);
        command
    }

    fn fresh_path(&self, stem: &str) -> PathBuf {
        self.root().join(format!("{stem}-{}", self.files_made.fetch_add(1, Ordering::Relaxed)))
    }
}

fn merge(table: &mut Table, more: Table) {
    for (key, value) in more {
        match (table.get_mut(&key), value) {
            (Some(Value::Table(table)), Value::Table(more)) => merge(table, more),
            (Some(Value::Array(list)), Value::Array(more)) => list.extend(more),
            (_, value) => drop(table.insert(key, value)),
        }
    }
}
