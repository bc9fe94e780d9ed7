//! `tollgate serve`: the long-lived proxy, shared or as a sidecar.

mod loader;
mod tour;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use secrecy::ExposeSecret;
use tokio::signal::unix::{SignalKind, signal};
use tollgate_ledger::{self as ledger, Ledger};
use tollgate_policy::Document;
use tollgate_proxy::journal::Logs;
use tollgate_runner::Failure;
use tollgate_runner::options::{PolicyArgs, variable};
use tollgate_runner::runtime;
use tollgate_server::{Rules, Server};

use self::loader::Loader;

const DEFAULT_LEDGER_FILE: &str = "tollgate.db";

#[derive(clap::Args)]
#[command(
    after_help = "Variables: TOLLGATE_POLICY_TOML is the policy as text, TOLLGATE_ADMIN_TOKEN the admin token, and\n\
                        TOLLGATE_RUN_TOKEN the token of one ready-made run."
)]
pub(crate) struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
    /// Where agents connect [default: 127.0.0.1:3128]
    #[arg(long, value_name = "ADDRESS", env = "TOLLGATE_LISTEN")]
    listen: Option<String>,
    /// Where metrics, probes and the status page are served [default: 127.0.0.1:9090]
    #[arg(long, value_name = "ADDRESS", env = "TOLLGATE_ADMIN_LISTEN")]
    admin_listen: Option<String>,
    /// The URL by which agents reach this proxy
    #[arg(long, value_name = "URL", env = "TOLLGATE_PUBLIC_URL")]
    public_url: Option<String>,
    /// sqlite:FILE, redis://HOST, rediss://HOST or memory [default: sqlite:tollgate.db]
    #[arg(long, value_name = "URL", env = "TOLLGATE_LEDGER", hide_env_values = true)]
    ledger: Option<String>,
    /// Write the audit, usage and event logs here
    #[arg(long, value_name = "DIR", env = "TOLLGATE_LOG_DIR")]
    log_dir: Option<String>,
    /// Answer model calls with the built-in stand-in, and print a tour
    #[arg(long)]
    mock_provider: bool,
}

impl Args {
    fn overrides(&self) -> Document {
        // An empty variable is how Actions and Compose pass one that is not set.
        let given = |value: &Option<String>| value.clone().filter(|value| !value.trim().is_empty());
        let mut document = Document::default();
        let server = &mut document.server;
        (server.listen, server.admin_listen) = (given(&self.listen), given(&self.admin_listen));
        (server.public_url, server.ledger, server.log_dir) =
            (given(&self.public_url), given(&self.ledger), given(&self.log_dir));
        document
    }

    /// Mock spend must not pass for real spend in a later start.
    fn default_ledger(&self) -> String {
        let file = self
            .policy
            .policy
            .as_deref()
            .map_or(DEFAULT_LEDGER_FILE.into(), |policy| policy.with_file_name(DEFAULT_LEDGER_FILE));
        if self.mock_provider { "memory".into() } else { format!("sqlite:{}", file.display()) }
    }
}

pub(crate) fn run(args: Args) -> Result<u8, Failure> {
    // It would report a failed write to stderr on stderr, and panic.
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
    tollgate_sandbox::guard_own_memory();
    runtime::raise_descriptor_limit();
    let mut loader = Loader::new(args);
    let policy = loader.policy()?;
    let run_token = variable("TOLLGATE_RUN_TOKEN");
    if policy.server.admin_token.is_none() && policy.logins.is_empty() && run_token.is_none() {
        return Err(Failure::usage(
            "nobody could start a run, and Tollgate is never an open proxy. Set TOLLGATE_ADMIN_TOKEN, or \
             TOLLGATE_RUN_TOKEN for one ready-made run, or add a [[login]] rule. For a tour, pass --mock-provider.",
        ));
    }
    let (agents, agents_address) = bind(policy.server.listen, "--listen")?;
    let (admin, admin_address) = bind(policy.server.admin_listen, "--admin-listen")?;
    let rules = loader.rules(policy, agents_address, None)?;
    let scheme = if rules.settings().tls.is_some() { "https" } else { "http" };
    let runtime = runtime::for_proxy()?;
    let outcome = runtime.block_on(async {
        let server = open(rules, &loader.args, run_token).await?;
        let mut signals = Signals::new()?;
        server.serve(agents, admin).map_err(Failure::internal)?;
        tracing::info!("admin listener on http://{admin_address}");
        tracing::info!("listening on {scheme}://{agents_address}");
        if loader.args.mock_provider {
            tollgate_runner::print(&tour::text(scheme, agents_address, loader.made_admin_token()))?;
        }
        let reloads = loader.watch(server.clone(), agents_address);
        while !signals.next_is_stop().await {
            let _ = reloads.send(());
        }
        drop(reloads);
        tracing::info!("draining; a second signal cuts calls in flight");
        tokio::select! {
            () = server.drain() => {}
            () = async { while !signals.next_is_stop().await {} } => {}
        }
        server.close().await.map_err(Failure::internal)
    });
    runtime.shutdown_background();
    outcome.map(|()| 0)
}

fn bind(address: SocketAddr, flag: &str) -> Result<(TcpListener, SocketAddr), Failure> {
    let bound = TcpListener::bind(address).and_then(|listener| {
        // The standard library's queue is 128 long, and a burst of agents would overflow it.
        rustix::net::listen(&listener, 4096)?;
        Ok((listener.local_addr()?, listener))
    });
    let (address, listener) = bound
        .map_err(|error| Failure::usage(format!("cannot listen on {address}: {error}; choose another with {flag}")))?;
    Ok((listener, address))
}

async fn open(rules: Rules, args: &Args, run_token: Option<String>) -> Result<Arc<Server>, Failure> {
    let logs = rules.settings().log_dir.as_deref().map(|folder| {
        Logs::open(folder, None)
            .map_err(|error| Failure::usage(format!("the log folder {} cannot be written: {error}", folder.display())))
    });
    let (logs, password) = (logs.transpose()?, rules.ledger_password(&variable).map_err(Failure::usage)?);
    let url = rules.settings().ledger.clone().unwrap_or_else(|| args.default_ledger());
    let ledger =
        Ledger::open(&url, password.as_ref().map(ExposeSecret::expose_secret)).await.map_err(|error| match error {
            ledger::Error::Unusable(_) => Failure::usage(error),
            _ => Failure::internal(error),
        })?;
    let server = Server::new(rules, ledger, logs);
    if let Some(token) = run_token {
        let added = server.add_ready_run(&token).await;
        added.map_err(|fault| Failure::usage(format!("TOLLGATE_RUN_TOKEN cannot be used: {fault}")))?;
    }
    Ok(server)
}

struct Signals([tokio::signal::unix::Signal; 3]);

impl Signals {
    fn new() -> Result<Self, Failure> {
        let catch = |kind| signal(kind).map_err(Failure::internal);
        Ok(Self([catch(SignalKind::hangup())?, catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?]))
    }

    /// The other signal asks for a reload.
    async fn next_is_stop(&mut self) -> bool {
        let [hangup, terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = hangup.recv() => false,
            _ = terminate.recv() => true,
            _ = interrupt.recv() => true,
        }
    }
}
