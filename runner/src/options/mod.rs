//! What a run is asked for. The fields are also the flags, so that each option is written down once.

mod policy;
mod remote;

use std::ffi::OsString;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use tollgate_policy::{ByteSize, HomeKind, Policy, SavedLogin};

pub(crate) use policy::users_policy_file;
pub use policy::{PolicyArgs, main_source, read_bounded, variable};
pub use remote::RemoteArgs;

/// The flags that `run` and `agent` share.
#[derive(Default, clap::Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub policy: PolicyArgs,
    /// Stop the command after this long, such as 20m, and exit 124
    #[arg(long, value_name = "TIME", value_parser = parse_timeout)]
    pub timeout: Option<Duration>,
    /// Write the audit log, the usage log and summary.json here
    #[arg(long, value_name = "DIR")]
    pub log_dir: Option<PathBuf>,
    /// Pass a variable in, or set one
    #[arg(long, short = 'e', value_name = "NAME[=VALUE]")]
    pub env: Vec<OsString>,
    /// Pass in every variable, except known secrets
    #[arg(long)]
    pub env_all: bool,
    /// Let the command read this path
    #[arg(long, value_name = "PATH")]
    pub read: Vec<PathBuf>,
    /// Let the command write this path
    #[arg(long, value_name = "PATH")]
    pub write: Vec<PathBuf>,
    /// `project` keeps conversations and caches for the next run here [default: project on a terminal, or else empty]
    #[arg(long, value_name = "project|empty")]
    pub home: Option<HomeKind>,
    /// Show a server on this port of the sandbox at 127.0.0.1 on this machine
    #[arg(long, value_name = "PORT", value_delimiter = ',', value_parser = parse_port)]
    pub publish: Vec<NonZeroU16>,
    /// Skip your own policy, ~/.config/tollgate/policy.toml, and the settings of your agents and package managers
    #[arg(long)]
    pub no_config: bool,
    /// Show the tokens in this file or folder. Configured secrets stay hidden
    #[arg(long, value_name = "PATH")]
    pub reveal: Vec<PathBuf>,
    /// Do not wait while all of this large folder is searched for your keys
    #[arg(long, value_name = "PATH")]
    pub skip_search: Vec<PathBuf>,
    /// Most memory for the whole sandbox, such as 8G
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// Most processes and threads at once [default: 4096]
    #[arg(long, value_name = "N")]
    pub processes: Option<NonZeroU64>,
    /// Answer model calls with the built-in stand-in: no key, no bill
    #[arg(long)]
    pub mock_provider: bool,
    #[command(flatten)]
    pub remote: RemoteArgs,
    /// Further files that the run's policy came from.
    #[arg(skip)]
    pub protected: Vec<PathBuf>,
}

impl RunOptions {
    /// The user's own policy lies under the named one and the flags. A job must not depend on its runner's home.
    pub fn load_policy(&self) -> Result<Policy, crate::Failure> {
        let users = users_policy_file().filter(|file| self.takes_users_settings() && file.exists());
        let mut policy = self.policy.load_for_run(users.as_deref(), self.needs_no_keys())?;
        if self.takes_users_settings() {
            let writable = crate::writable::places(self, &policy);
            crate::registries::bring_along(&mut policy, writable);
        }
        Ok(policy)
    }

    pub(crate) fn takes_users_settings(&self) -> bool {
        !self.no_config && !crate::is_in_actions()
    }

    /// Where `program` would have no key, it gets the login that its own CLI has saved.
    pub fn adopt_login(&self, policy: &mut Policy, program: &str) {
        let is_wanted = !self.needs_no_keys() && !crate::is_in_actions();
        let saved =
            SavedLogin::ALL.into_iter().filter(|login| is_wanted && login.program() == program).find_map(|login| {
                let file = login.file(&variable)?;
                login.read(str::from_utf8(&read_bounded(&file, "login").ok()?).ok()?).map(|_| (login, file))
            });
        if saved.is_some_and(|(login, file)| policy.adopt_login(login, file, &variable)) {
            policy.notices.push(format!("{program}'s saved login pays for this run, and stays outside the sandbox"));
        }
    }

    /// Whether model calls can be made with no key on this machine.
    pub fn needs_no_keys(&self) -> bool {
        self.mock_provider || self.remote.remote.is_some()
    }
}

fn parse_port(text: &str) -> Result<NonZeroU16, &'static str> {
    text.trim().parse().map_err(|_| "give one number from 1 to 65535; the port is the same inside and outside")
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|error| format!("{error}; write it like 90s, 20m or 2h"))?;
    if time.is_zero() {
        Err("the time must be more than zero; leave the flag out for no limit".to_owned())
    } else {
        Ok(time)
    }
}
