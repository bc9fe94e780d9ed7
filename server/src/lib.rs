//! The shared proxy: many runs behind one listener, each known by its token.

mod activity;
mod admin;
mod admins;
mod api;
pub mod client;
mod connection;
mod connection_set;
mod console;
mod csv;
mod error;
mod forecast;
mod front;
mod limits;
mod login;
mod metrics;
mod people;
mod process;
mod ready;
mod reload;
mod rules;
mod stderr;
mod storage;
mod tenants;
mod token;

use std::io;
use std::mem::discriminant;
use std::net::TcpListener;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::RwLock;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tollgate_ledger::{Ledger, RunRecord};
use tollgate_proxy::host::{Journal, accept_each, keep_alive};
use tollgate_proxy::journal::Logs;

use self::connection_set::ConnectionSet;
pub use self::console::{LocalRun, LocalTable};
pub use self::error::{Cause, Error};
use self::limits::Limits;
pub use self::process::serve;
use self::ready::ReadyRun;
pub use self::reload::PolicySource;
use self::rules::Rules;
pub use self::stderr::QueuedStderr;
pub use self::storage::{Copied, LedgerAddress};
use self::tenants::Tenants;
use crate::metrics::Metrics;

/// An idle tunnel looks just like a busy one, so in a drain all get this long once the model calls have ended.
const TUNNEL_GRACE: Duration = Duration::from_secs(5);
const WARNINGS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(60).unwrap();
/// A reader of the logs that has stalled must not keep the server from stopping.
const LOGS_WITHIN: Duration = Duration::from_secs(5);
const UPKEEP_EVERY: Duration = Duration::from_millis(500);
/// Storing a run's summary costs about as much as a call, so a busy run's waits this long.
const DETAILS_PAUSE: Duration = Duration::from_secs(5);
const LOGIN_BURST: NonZeroU32 = NonZeroU32::new(300).unwrap();

struct Server {
    ledger: Ledger,
    rules: RwLock<Arc<Rules>>,
    tenants: Tenants,
    ready_run: OnceLock<ReadyRun>,
    logs: Arc<Logs>,
    /// For events that belong to no run.
    journal: Journal,
    metrics: Arc<Metrics>,
    recorder: activity::Recorder,
    details_round: tokio::sync::Mutex<()>,
    console: console::Console,
    has_mock_provider: bool,
    limits: Limits,
    /// Connections that have not shown a run's token.
    anonymous: Arc<ConnectionSet>,
    connections: TaskTracker,
    /// Those of `connections` that speak HTTP to the server itself, as opposed to tunnels.
    http_connections: TaskTracker,
    is_ready: AtomicBool,
    reload_failed: AtomicBool,
    draining: CancellationToken,
    /// Anybody can cause a refusal, so only so many of them are logged.
    warnings: DefaultDirectRateLimiter,
    /// By a run's key. Each login stores a token, so one job could otherwise fill the ledger that all share.
    logins: DefaultKeyedRateLimiter<String>,
}

impl Server {
    fn new(rules: Rules, ledger: Ledger, logs: Arc<Logs>, has_mock_provider: bool) -> Arc<Self> {
        if ledger.is_shared() && rules.settings.ca.is_none() {
            tracing::warn!(
                "server.ca is not set, so each replica signs intercepted hosts with an authority of its own"
            );
        }
        Arc::new(Self {
            limits: Limits::new(&rules.settings),
            rules: RwLock::new(Arc::new(rules)),
            tenants: Tenants::default(),
            anonymous: Arc::default(),
            connections: TaskTracker::new(),
            http_connections: TaskTracker::new(),
            is_ready: true.into(),
            reload_failed: false.into(),
            metrics: Metrics::new(ledger.now()),
            recorder: activity::Recorder::default(),
            details_round: tokio::sync::Mutex::default(),
            console: console::Console::default(),
            has_mock_provider,
            draining: CancellationToken::new(),
            warnings: RateLimiter::direct(Quota::per_minute(WARNINGS_PER_MINUTE)),
            logins: RateLimiter::keyed(Quota::per_second(NonZeroU32::MIN).allow_burst(LOGIN_BURST)),
            ready_run: OnceLock::new(),
            journal: Journal::new("", Some(logs.clone())),
            ledger,
            logs,
        })
    }

    /// Must be called inside a Tokio runtime.
    fn serve(self: &Arc<Self>, agents: TcpListener, admin: TcpListener) -> io::Result<()> {
        // Each connection inherits it, so that one whose client has vanished stops counting against its run.
        keep_alive(&agents);
        let (for_agents, for_admin) = (self.clone(), self.clone());
        let accepting = accept_each(agents, move |stream, peer| connection::open(&for_agents, stream, peer.ip()))?;
        tokio::spawn(self.draining.clone().run_until_cancelled_owned(accepting));
        tokio::spawn(admin::listen(for_admin, admin)?);
        tokio::spawn(self.clone().upkeep());
        tokio::spawn(self.clone().keep_details());
        tokio::spawn(self.draining.clone().run_until_cancelled_owned(console::follow_ledger(self.clone())));
        Ok(())
    }

    fn rules(&self) -> Arc<Rules> {
        self.rules.read().clone()
    }

    /// New rules apply to live runs too, from their next request. Tunnels that the new rules forbid are closed.
    fn reload(&self, rules: Rules) {
        *self.rules.write() = Arc::new(rules);
        self.tenants.follow(&self.rules());
        self.reload_failed.store(false, Ordering::Relaxed);
    }

    /// Fails `/readyz`, then stops accepting, and waits for calls in flight.
    async fn drain(&self) {
        let settings = &self.rules().settings;
        self.is_ready.store(false, Ordering::Relaxed);
        tokio::time::sleep(settings.drain_delay).await;
        self.draining.cancel();
        self.http_connections.close();
        self.connections.close();
        let calm = async {
            self.http_connections.wait().await;
            join_all(self.tenants.runs().iter().map(|run| run.account.all_settled())).await;
            let _ = timeout(TUNNEL_GRACE, self.connections.wait()).await;
        };
        if timeout(settings.drain_timeout, calm).await.is_err() {
            tracing::warn!("calls were still open after drain-timeout, and are charged an estimate");
        }
    }

    /// Cuts what is left, and stores every charge.
    async fn close(&self) -> Result<(), Error> {
        self.draining.cancel();
        self.anonymous.close_all();
        let runs = self.tenants.close_all();
        self.connections.close();
        // A connection that was moving between runs just then escapes both, and must not hold up the exit.
        let _ = timeout(Duration::from_secs(1), self.connections.wait()).await;
        join_all(runs.iter().map(|run| run.finish(Duration::ZERO))).await;
        self.store_all_details(Duration::ZERO).await;
        self.ledger.close().await?;
        let logs = self.logs.clone();
        let written = timeout(LOGS_WITHIN, tokio::task::spawn_blocking(move || logs.flush())).await;
        match written.ok().and_then(Result::ok).unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into())) {
            // Whoever started the server need not be reading its stdout.
            Err(error) if self.rules().settings.log_dir.is_none() => tracing::warn!("log lines were lost: {error}"),
            written => written.map_err(|error| Error::LogsIncomplete(error.into()))?,
        }
        Ok(())
    }

    async fn upkeep(self: Arc<Self>) {
        let (mut health, mut applied) = (Ok(()), (self.rules(), self.ledger.caps_revision()));
        loop {
            tokio::time::sleep(UPKEEP_EVERY).await;
            let (rules, revision) = (self.rules(), self.ledger.caps_revision());
            if (!Arc::ptr_eq(&rules, &applied.0) || revision != applied.1) && self.apply_rules().await.is_ok() {
                applied = (rules, revision);
            }
            // A failure shows in the ledger's health, and the next round tries again.
            let _ = self.restore_ready_run().await;
            self.logins.retain_recent();
            self.anonymous.close_older_than(self.rules().settings.client_timeout);
            if let Some(error) = self.logs.take_error() {
                self.warn_limited(format_args!("log lines were lost: {error}"));
            }
            match (std::mem::replace(&mut health, self.ledger.health()), &health) {
                (before, Err(error))
                    if !self.draining.is_cancelled()
                        && before.as_ref().err().map(discriminant) != Some(discriminant(error)) =>
                {
                    tracing::error!("{error}")
                }
                (Err(_), Ok(())) => tracing::info!("the ledger is back"),
                _ => {}
            }
        }
    }

    async fn keep_details(self: Arc<Self>) {
        loop {
            tokio::time::sleep(UPKEEP_EVERY).await;
            self.store_all_details(DETAILS_PAUSE).await;
        }
    }

    fn journal_of(&self, run: &RunRecord) -> Journal {
        let journal = Journal::new(&run.id, Some(self.logs.clone()));
        journal.attribute(tenants::attribution(run));
        journal
    }

    fn warn_limited(&self, message: std::fmt::Arguments<'_>) {
        if self.warnings.check().is_ok() {
            tracing::warn!("{message}");
        }
    }
}
