//! Reads the policy at the start, and again on SIGHUP or when a file that it rests on changes.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use tollgate_policy::server::Server as Settings;
use tollgate_policy::{Policy, SecretSource};
use tollgate_proxy::random_text;
use tollgate_runner::Failure;
use tollgate_runner::mock::Mock;
use tollgate_runner::options::variable;
use tollgate_server::{Rules, Server};

use super::Args;

const WATCH_INTERVAL: Duration = Duration::from_millis(500);
const ADMIN_TOKEN: &str = "TOLLGATE_ADMIN_TOKEN";

/// Inode, length and time of the last change, through any links: a ConfigMap is updated by moving one.
type Version = Option<(u64, u64, i64, i64)>;

pub(super) struct Loader {
    pub(super) args: Args,
    mock: Option<Mock>,
    /// For a tour without any set-up.
    made_admin_token: Option<String>,
    /// Each file as it was just before it was last read.
    files: Vec<(PathBuf, Version)>,
}

impl Loader {
    pub(super) fn new(args: Args) -> Self {
        Self { args, mock: None, made_admin_token: None, files: Vec::new() }
    }

    pub(super) fn made_admin_token(&self) -> Option<&str> {
        self.made_admin_token.as_deref()
    }

    pub(super) fn policy(&mut self) -> Result<Policy, Failure> {
        let own = self.args.policy.policy.iter().cloned().chain(self.args.policy.ecosystems_file());
        let own: Vec<_> = own.map(versioned).collect();
        self.files.iter_mut().for_each(|(file, version)| *version = version_of(file));
        let mut policy = self.args.policy.load_with(self.args.mock_provider, self.args.overrides())?;
        self.files = own.into_iter().chain(files_named_by(&policy).map(versioned)).collect();
        policy.notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        if self.args.mock_provider {
            match &self.mock {
                Some(mock) => mock.take_over(&mut policy),
                None => self.mock = Some(Mock::start(&mut policy)?),
            }
            if policy.server.admin_token.is_none() {
                self.made_admin_token.get_or_insert_with(|| random_text(32));
                policy.server.admin_token = Some(SecretSource::Env(ADMIN_TOKEN.into()));
            }
        }
        Ok(policy)
    }

    /// `listen` is the address in use, which a reload cannot change.
    pub(super) fn rules(
        &self,
        mut policy: Policy,
        listen: SocketAddr,
        earlier: Option<&Rules>,
    ) -> Result<Rules, Failure> {
        policy.server.listen = listen;
        let made = |name: &str| self.made_admin_token.clone().filter(|_| name == ADMIN_TOKEN);
        let mocked = |name: &str| self.mock.as_ref()?.variable(name);
        let environment = |name: &str| made(name).or_else(|| mocked(name)).or_else(|| variable(name));
        Rules::new(policy, &environment, self.mock.as_ref().map(Mock::ca_pem), earlier).map_err(Failure::usage)
    }

    /// Reloads on each message too. It has a thread of its own, since reading may block on a download.
    pub(super) fn watch(mut self, server: Arc<Server>, listen: SocketAddr) -> Sender<()> {
        let (sender, requests) = mpsc::channel();
        std::thread::spawn(move || {
            let mut seen = Vec::new();
            loop {
                let request = requests.recv_timeout(WATCH_INTERVAL);
                if request == Err(RecvTimeoutError::Disconnected) {
                    // The stand-in must answer until the drain is over.
                    return std::mem::forget(self.mock.take());
                }
                let now: Vec<Version> = self.files.iter().map(|(file, _)| version_of(file)).collect();
                let has_changed = self.files.iter().map(|(_, version)| version).ne(&now);
                // A file that is still being written could be valid and yet lack its last rules.
                let is_at_rest = std::mem::replace(&mut seen, now) == seen;
                if request.is_ok() || (has_changed && is_at_rest) {
                    match self.reload(&server, listen) {
                        Ok(()) => tracing::info!("the policy is reloaded"),
                        Err(failure) => {
                            server.note_failed_reload();
                            tracing::error!("the last good policy stays in force: {failure}");
                        }
                    }
                }
            }
        });
        sender
    }

    fn reload(&mut self, server: &Server, listen: SocketAddr) -> Result<(), Failure> {
        if let Some(file) =
            self.args.policy.policy.as_ref().filter(|file| version_of(file).is_some_and(|(_, length, ..)| length == 0))
        {
            let failure = Failure::usage(format!("{} is empty", file.display()));
            self.files.iter_mut().for_each(|(file, version)| *version = version_of(file));
            return Err(failure);
        }
        let (policy, earlier) = (self.policy()?, server.rules());
        if needs_restart(earlier.settings(), &policy.server) {
            tracing::warn!(
                "the listeners, the ledger, the log folder and the overall limits change only with a restart"
            );
        }
        server.reload(self.rules(policy, listen, Some(&earlier))?);
        Ok(())
    }
}

fn needs_restart(old: &Settings, new: &Settings) -> bool {
    let fixed = |settings: &Settings| {
        let limits = (settings.max_connections, settings.max_run_connections, settings.max_buffered_mib);
        (settings.admin_listen, settings.ledger.clone(), settings.log_dir.clone(), limits)
    };
    fixed(old) != fixed(new) || (new.listen.port() != 0 && old.listen != new.listen)
}

/// Key files are not among them: each is read again when it is next used.
fn files_named_by(policy: &Policy) -> impl Iterator<Item = PathBuf> {
    let pairs = policy.server.tls.iter().chain(&policy.server.ca).flat_map(|pair| [&pair.cert, &pair.key]);
    let issuers = policy.logins.iter().filter_map(|login| login.issuer.ca_file.as_ref());
    pairs.chain(issuers).chain(&policy.network.ca_files).chain(&policy.models.catalog).cloned()
}

fn versioned(file: PathBuf) -> (PathBuf, Version) {
    let version = version_of(&file);
    (file, version)
}

/// A pipe, as from `<(…)`, has no versions.
fn version_of(file: &PathBuf) -> Version {
    let file = fs::metadata(file).ok().filter(fs::Metadata::is_file)?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}
