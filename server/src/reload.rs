//! Reads the policy at the start, and again on SIGHUP or when a file that it depends on changes.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use tollgate_policy::Policy;
use tollgate_policy::server::Server as Settings;
use tollgate_proxy::host::FileVersion;

use crate::{Cause, Error, Rules, Server};

const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// Where a server gets its policy and secrets from.
pub trait PolicySource: Send + 'static {
    /// The files that [`Self::policy`] reads.
    fn files(&self) -> Vec<PathBuf>;
    fn policy(&mut self) -> Result<Policy, Cause>;
    /// The SQLite file to use when the policy names no ledger.
    fn default_ledger(&self) -> PathBuf;
    /// Looks up a variable that holds a secret.
    fn variable(&self, name: &str) -> Option<String>;
    /// A PEM certificate to trust upstream, besides the policy's.
    fn extra_root(&self) -> Option<&str>;
    /// Whether a stand-in answers for the providers.
    fn has_mock_provider(&self) -> bool;
}

pub(crate) struct Loader<S> {
    pub(crate) source: S,
    /// Each file as it was just before it was last read.
    files: Vec<(PathBuf, Option<FileVersion>)>,
}

impl<S: PolicySource> Loader<S> {
    pub(crate) fn new(source: S) -> Self {
        Self { source, files: Vec::new() }
    }

    pub(crate) fn policy(&mut self) -> Result<Policy, Error> {
        let own: Vec<_> = self.source.files().into_iter().map(versioned).collect();
        self.files = self.current_files();
        let policy = self.source.policy()?;
        self.files = own.into_iter().chain(files_named_by(&policy).map(versioned)).collect();
        policy.notices.iter().for_each(|notice| tracing::warn!("{notice}"));
        Ok(policy)
    }

    /// `listen` is the address in use, which a reload cannot change.
    pub(crate) fn rules(
        &self,
        mut policy: Policy,
        listen: SocketAddr,
        earlier: Option<&Rules>,
    ) -> Result<Rules, Error> {
        policy.server.listen = listen;
        Rules::new(policy, &|name| self.source.variable(name), self.source.extra_root(), earlier)
    }

    /// Each message asks for a reload too, and for the log files to be opened anew. It has a thread of its own, since reading may block on a download.
    pub(crate) fn watch(mut self, server: Arc<Server>) -> Sender<()> {
        let (sender, requests) = mpsc::channel();
        std::thread::spawn(move || {
            let mut seen = Vec::new();
            loop {
                let request = requests.recv_timeout(WATCH_INTERVAL);
                if request == Err(RecvTimeoutError::Disconnected) {
                    // The source may own a mock provider, which must answer until the drain is over.
                    return std::mem::forget(self.source);
                }
                if request.is_ok()
                    && let Err(error) = server.logs.reopen()
                {
                    tracing::error!("the logs stay in their old files: {error}");
                }
                // A file that is still being written could be valid and yet lack its last rules.
                let is_at_rest = std::mem::replace(&mut seen, self.current_files()) == seen;
                if request.is_ok() || (seen != self.files && is_at_rest) {
                    match self.reload(&server) {
                        Ok(()) => tracing::info!("the policy is reloaded"),
                        Err(error) => {
                            server.reload_failed.store(true, Ordering::Relaxed);
                            tracing::error!("the last good policy stays in force: {error}");
                        }
                    }
                }
            }
        });
        sender
    }

    fn current_files(&self) -> Vec<(PathBuf, Option<FileVersion>)> {
        self.files.iter().map(|(file, _)| versioned(file.clone())).collect()
    }

    fn reload(&mut self, server: &Server) -> Result<(), Error> {
        let is_empty = |file: &PathBuf| file.metadata().is_ok_and(|file| file.is_file() && file.len() == 0);
        if let Some(file) = self.source.files().into_iter().find(is_empty) {
            self.files = self.current_files();
            return Err(Error::policy(format!("{} is empty", file.display())));
        }
        let (policy, earlier) = (self.policy()?, server.rules());
        if needs_restart(&earlier.settings, &policy.server) {
            tracing::warn!(
                "the listeners, the ledger, the log folder and the overall limits change only with a restart"
            );
        }
        server.reload(self.rules(policy, earlier.settings.listen, Some(&earlier))?);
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
    pairs
        .chain(issuers)
        .chain(&policy.network.ca_files)
        .chain(&policy.models.catalog)
        .chain(&policy.models.updated_catalog)
        .cloned()
}

fn versioned(file: PathBuf) -> (PathBuf, Option<FileVersion>) {
    let version = FileVersion::of(&file).ok();
    (file, version)
}
