//! Finds the primary, at a fixed address or through Sentinel, and connects to it.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, InfoDict, IntoConnectionInfo, RedisError, RedisResult};
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::Instant;

use super::sentinels::Sentinels;
use crate::{Error, random_text};

/// A store that takes longer than this counts as down.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);
const ASK_SENTINELS_EVERY: Duration = Duration::from_millis(250);
/// Sentinel may have promoted another primary meanwhile. This ends before an operator can acknowledge a loss there.
const TRUST_UNCONFIRMED_FOR: Duration = Duration::from_secs(5);

pub(super) struct Endpoint {
    /// It changes when Sentinel promotes another.
    primary: watch::Receiver<Client>,
    /// An error while the Sentinels have not confirmed it for too long.
    confirmed: watch::Receiver<Result<(), Error>>,
}

/// Tells one spell of one process as primary from any other.
#[derive(Serialize)]
pub(super) struct ServerIdentity {
    id: String,
    /// It used to be a replica.
    promoted: bool,
}

impl Endpoint {
    pub(super) async fn find(url: &str, password: Option<&str>) -> Result<Self, Error> {
        let (confirm, confirmed) = watch::channel(Ok(()));
        let Some((scheme, rest)) = url.split_once("+sentinel://") else {
            return Ok(Self { primary: watch::channel(client(url, password)?).1, confirmed });
        };
        let mut sentinels = Sentinels::parse(scheme, rest, password)?;
        let started = Instant::now();
        // One name may stand for several Sentinels, of which only some can vouch for a majority.
        let mut address = loop {
            match sentinels.primary().await {
                Err(_) if started.elapsed() < TIMEOUT => tokio::time::sleep(ASK_SENTINELS_EVERY).await,
                answer => break answer?,
            }
        };
        let (sender, primary) = watch::channel(sentinels.client_for(&address)?);
        tokio::spawn(async move {
            let mut answered = Instant::now();
            while !sender.is_closed() {
                tokio::time::sleep(ASK_SENTINELS_EVERY).await;
                let answer = sentinels.primary().await;
                if let Some(latest) = answer.clone().ok().filter(|latest| *latest != address)
                    && let Ok(client) = sentinels.client_for(&latest)
                {
                    address = latest;
                    sender.send_replace(client);
                }
                if answer.is_ok() || answered.elapsed() >= TRUST_UNCONFIRMED_FOR {
                    answered = if answer.is_ok() { Instant::now() } else { answered };
                    confirm.send_modify(|confirmed| *confirmed = answer.map(drop));
                }
            }
        });
        Ok(Self { primary, confirmed })
    }

    /// A replica that is cut off together with the old primary must not go on spending there.
    pub(super) fn check_confirmed(&self) -> Result<(), Error> {
        self.confirmed.borrow().clone()
    }

    /// Ends once the primary is another than the one last connected to.
    pub(super) async fn moved(&self) {
        if self.primary.clone().changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// A name is looked up anew each time, so a managed primary is found at its new address.
    pub(super) async fn connect(
        &self,
        timeout: Option<Duration>,
    ) -> Result<(MultiplexedConnection, ServerIdentity), Error> {
        let client = self.primary.borrow().clone();
        let mut connection = connect(&client, TIMEOUT, timeout).await.map_err(|error| self.down(&error))?;
        // Some hosted stores keep INFO to themselves. Each connection to one counts as a possible fail-over.
        let info: Option<InfoDict> = redis::cmd("INFO").query_async(&mut connection).await.ok();
        let field = |name| info.as_ref()?.get::<String>(name);
        if let Some(policy) = field("maxmemory_policy").filter(|policy| policy.starts_with("allkeys")) {
            return Err(Error::Unusable(format!(
                "the ledger's store has maxmemory-policy {policy}, so it may forget spend. Set it to noeviction."
            )));
        }
        let id =
            field("run_id").zip(field("master_replid")).map_or_else(|| random_text(16), |(run, spell)| run + &spell);
        Ok((
            connection,
            ServerIdentity { id, promoted: field("second_repl_offset").is_some_and(|offset| offset != "-1") },
        ))
    }

    /// Call it before connecting, so that [`Self::moved`] tells of later changes only.
    pub(super) fn mark_seen(&mut self) {
        self.primary.mark_unchanged();
    }

    pub(super) fn down(&self, error: &RedisError) -> Error {
        Error::Down(format!("{}: {error}", self.primary.borrow().get_connection_info().addr()))
    }
}

pub(super) fn client(url: &str, password: Option<&str>) -> Result<Client, Error> {
    let unusable = |error| Error::Unusable(format!("the ledger's URL cannot be used: {error}"));
    let mut target = url.into_connection_info().map_err(unusable)?;
    if let Some(password) = password {
        let settings = target.redis_settings().clone().set_password(password);
        target = target.set_redis_settings(settings);
    }
    Client::open(target).map_err(unusable)
}

pub(super) async fn connect(
    client: &Client,
    within: Duration,
    answers_within: Option<Duration>,
) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new().set_connection_timeout(Some(within)).set_response_timeout(answers_within);
    client.get_multiplexed_async_connection_with_config(&config).await
}
