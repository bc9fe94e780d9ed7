//! A server as a process: it binds its ports, opens its ledger, and serves until a signal stops it.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tollgate_proxy::journal::Logs;

use crate::reload::{Loader, PolicySource};
use crate::{Error, LedgerAddress, Rules, Server};

/// Serves until SIGTERM or SIGINT. `listening` is called with the agents' scheme and address once they can connect.
pub fn serve<S: PolicySource>(
    source: S,
    runtime: &Runtime,
    listening: impl FnOnce(&S, &str, SocketAddr),
) -> Result<(), Error> {
    let mut loader = Loader::new(source);
    let policy = loader.policy()?;
    let run_token = loader.source.variable("TOLLGATE_RUN_TOKEN");
    if policy.server.admin_token.is_none()
        && policy.logins.is_empty()
        && policy.admins.is_empty()
        && run_token.is_none()
    {
        return Err(Error::NoWayIn);
    }
    let (agents, admin) =
        (bind(policy.server.listen, "--listen")?, bind(policy.server.admin_listen, "--admin-listen")?);
    let (agents_address, admin_address) = (agents.local_addr()?, admin.local_addr()?);
    let rules = loader.rules(policy, agents_address, None)?;
    let scheme = if rules.settings.tls.is_some() { "https" } else { "http" };
    let server = tollgate_net::scheduler::block_on(runtime, open(rules, &loader.source))?;
    if let Some(token) = run_token {
        tollgate_net::scheduler::block_on(runtime, server.add_ready_run(&token))
            .map_err(Error::in_setting("TOLLGATE_RUN_TOKEN"))?;
    }
    let _inside = runtime.enter();
    let mut hangup = signal(SignalKind::hangup())?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    server.serve(agents, admin)?;
    tracing::info!("admin listener on http://{admin_address}");
    tracing::info!("listening on {scheme}://{agents_address}");
    listening(&loader.source, scheme, agents_address);

    let reloads = loader.watch(server.clone());
    tollgate_net::scheduler::block_on(runtime, async {
        loop {
            tokio::select! {
                () = stop() => break,
                _ = hangup.recv() => drop(reloads.send(())),
            }
        }
        drop(reloads);
        tracing::info!("draining; a second signal cuts calls in flight");
        tokio::select! { () = server.drain() => {}, () = stop() => {} }
        server.close().await
    })
}

fn bind(address: SocketAddr, flag: &'static str) -> Result<TcpListener, Error> {
    let listener = TcpListener::bind(address).map_err(|cause| Error::Listen { address, flag, cause })?;
    // The standard library's queue is 128 long, and a burst of agents would overflow it.
    rustix::net::listen(&listener, 4096).map_err(std::io::Error::from)?;
    Ok(listener)
}

async fn open(rules: Rules, source: &impl PolicySource) -> Result<Arc<Server>, Error> {
    let open_logs =
        |folder: &std::path::Path| Logs::open(folder, None).map_err(|cause| Error::LogFolder(folder.into(), cause));
    let logs = rules.settings.log_dir.as_deref().map_or_else(|| Ok(Logs::to_stdout()?), open_logs)?;
    let ledger =
        LedgerAddress::new(&rules.settings, &source.default_ledger(), &|name| source.variable(name))?.open().await?;
    let server = Server::new(rules, ledger, logs, source.has_mock_provider());
    match server.apply_rules().await {
        // The server must come up, since a loss is acknowledged through it.
        Err(error) if !error.needs_operator() => Err(error.into()),
        _ => Ok(server),
    }
}
