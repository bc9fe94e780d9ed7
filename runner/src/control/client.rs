//! Finds this user's runs, and asks things of them.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fs, io};

use futures_util::future::join_all;
use tokio::net::UnixStream;
use tokio::time::timeout;
use tollgate_policy::network::HostRule;
use tollgate_proxy::journal::Summary;

use super::{Answer, Connection, Entry, Request, State, Status, name_prefix};
use crate::Failure;
use crate::options::PolicyArgs;

/// A run that is silent for this long counts as suspended in a list.
const GLANCE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the runs on this machine cannot be listed: {0}. For a shared proxy's, set TOLLGATE_ADMIN_TOKEN.")]
    Unlisted(io::Error),
    #[error(
        "you have no run `{0}` on this machine; `tollgate runs list` shows them. For a shared proxy's, set \
         TOLLGATE_ADMIN_TOKEN."
    )]
    NoSuchRun(String),
    #[error("the ids of several runs begin with `{0}`; give more of it")]
    Ambiguous(String),
    #[error("run {0} does not answer, and nothing was changed. If it is suspended, bring it back with `fg`.")]
    Suspended(String),
    #[error("run {0} ended before it answered, or is of another release of Tollgate")]
    Gone(String),
    #[error("{0}")]
    Refused(String),
}

impl Request {
    /// Reads `entries` as `--allow` or `--download` would. Ecosystems become hosts here, so that a run downloads nothing.
    pub fn allowing(entries: &[String], download_only: bool) -> Result<Self, Failure> {
        let entry = |HostRule { pattern, origin }: &HostRule| Entry {
            pattern: pattern.to_string(),
            ecosystem: origin.ecosystem.as_deref().map(String::from),
            download_only: origin.download_only,
        };
        let list = PolicyArgs::host_list(entries, download_only)?;
        if list.rules().is_empty() {
            return Err(Failure::usage("name a host to allow"));
        }
        Ok(Self::Allow(list.rules().iter().map(entry).collect()))
    }
}

/// Newest first.
pub async fn list() -> Result<Vec<Status>, Error> {
    let status = async |(id, mut connection): (String, Connection)| match timeout(GLANCE, connection.receive()).await {
        Ok(status) => status.ok(),
        Err(_) => Some(suspended(id)),
    };
    let mut runs: Vec<Status> =
        join_all(connect("").await?.into_iter().map(status)).await.into_iter().flatten().collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.summary.started_at));
    Ok(runs)
}

fn suspended(id: String) -> Status {
    Status { state: State::Suspended, summary: Summary { id, ..Summary::default() }, ..Status::default() }
}

/// `id` may be the start of one. Gives the run's status afterwards.
pub async fn ask(id: &str, request: &Request) -> Result<Status, Error> {
    let mut connection = match <[_; 1]>::try_from(connect(id).await?) {
        Ok([(_, connection)]) => connection,
        Err(none) if none.is_empty() => return Err(Error::NoSuchRun(id.to_owned())),
        Err(_) => return Err(Error::Ambiguous(id.to_owned())),
    };
    let gone = |_| Error::Gone(id.to_owned());
    // A request that was sent to a suspended run would take effect long after it was reported as failed.
    let greeting = timeout(PATIENCE, connection.receive::<Status>()).await;
    greeting.map_err(|_| Error::Suspended(id.to_owned()))?.map_err(gone)?;
    connection.send(request).await.map_err(gone)?;
    match connection.receive().await.map_err(gone)? {
        Answer::Done(status) => Ok(*status),
        Answer::Refused(why) => Err(Error::Refused(why)),
    }
}

/// To each run whose id begins with `start`.
async fn connect(start: &str) -> Result<Vec<(String, Connection)>, Error> {
    let (sockets, prefix) = (fs::read("/proc/net/unix").map_err(Error::Unlisted)?, name_prefix());
    let sockets = String::from_utf8_lossy(&sockets);
    let ids = sockets.lines().filter_map(|line| line.split_once(" @")?.1.strip_prefix(&prefix));
    let mut connections = Vec::new();
    for id in ids.filter(|id| id.starts_with(start)).collect::<BTreeSet<_>>() {
        // It may have ended just now, or be another user's imitation.
        let connection = UnixStream::connect(format!("\0{prefix}{id}")).await.and_then(Connection::with_own_user);
        connections.extend(connection.map(|connection| (id.to_owned(), connection)));
    }
    Ok(connections)
}
