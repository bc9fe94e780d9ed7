//! Finds the primary, at a fixed address or through Sentinel, and connects to it.

use std::time::Duration;

use futures_util::future::join_all;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, InfoDict, IntoConnectionInfo, RedisError, RedisResult};
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::Instant;

use super::layout::{Fields, count};
use crate::{Error, random_text};

/// A store that takes longer than this counts as down.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);
const SENTINEL_TIMEOUT: Duration = Duration::from_secs(1);
const ASK_SENTINELS_EVERY: Duration = Duration::from_millis(250);
/// Sentinel may have promoted another primary meanwhile. This ends before an operator can acknowledge a loss there.
const TRUST_UNCONFIRMED_FOR: Duration = Duration::from_secs(5);
const SENTINEL_PORT: u16 = 26379;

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
        let mut address = sentinels.primary().await?;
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

/// What `redis+sentinel://[USER:PASSWORD@]HOST[:PORT],…/NAME[/DB]` names.
struct Sentinels {
    members: Vec<Sentinel>,
    name: String,
    /// The primary's URL before and after its address.
    around: (String, String),
    password: Option<String>,
    /// The newest configuration that any of them has named.
    epoch: u64,
}

struct Sentinel {
    /// Without the store's password, and with it. A Sentinel refuses a password that it does not need.
    clients: [Client; 2],
    connection: Option<MultiplexedConnection>,
}

impl Sentinels {
    fn parse(scheme: &str, rest: &str, password: Option<&str>) -> Result<Self, Error> {
        let form = || Error::Unusable("write the ledger's URL as redis+sentinel://HOST:PORT,HOST:PORT/NAME".into());
        let (authority, path) = rest.split_once('/').ok_or_else(form)?;
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let (name, database) =
            Some(path.split_once('/').unwrap_or((path, ""))).filter(|(name, _)| !name.is_empty()).ok_or_else(form)?;
        let member = |host: &str| {
            let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let host = if has_port { host.to_owned() } else { format!("{host}:{SENTINEL_PORT}") };
            let clients =
                [client(&format!("{scheme}://{host}"), None)?, client(&format!("{scheme}://{login}{host}"), password)?];
            Ok(Sentinel { clients, connection: None })
        };
        Ok(Self {
            members: hosts.split(',').map(str::trim).map(member).collect::<Result<_, Error>>()?,
            name: name.to_owned(),
            around: (format!("{scheme}://{login}"), format!("/{database}")),
            password: password.map(str::to_owned),
            epoch: 0,
        })
    }

    /// A Sentinel that was cut off may still name the old primary, so most must answer, and the newest
    /// configuration wins.
    async fn primary(&mut self) -> Result<String, Error> {
        let answers = join_all(self.members.iter_mut().map(|sentinel| sentinel.ask(&self.name))).await;
        // Only all of them together can go back, as when they have been set up anew.
        let newest = answers
            .iter()
            .flatten()
            .max()
            .filter(|(epoch, _)| *epoch >= self.epoch || answers.iter().all(Result::is_ok));
        self.epoch = newest.map_or(self.epoch, |(epoch, _)| *epoch);
        let has_majority = answers.iter().flatten().count() * 2 > answers.len();
        newest.filter(|_| has_majority).map(|(_, address)| address.clone()).ok_or_else(|| {
            let causes = Vec::from_iter(answers.iter().filter_map(|answer| Some(answer.as_ref().err()?.to_string())));
            Error::Down(format!(
                "most of the Sentinels in its URL must name a primary for {}: {}",
                self.name,
                causes.join("; ")
            ))
        })
    }

    fn client_for(&self, address: &str) -> Result<Client, Error> {
        client(&format!("{}{address}{}", self.around.0, self.around.1), self.password.as_deref())
    }
}

impl Sentinel {
    /// The epoch of its configuration, and the primary's address.
    async fn ask(&mut self, name: &str) -> RedisResult<(u64, String)> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => connect(&self.clients[0], SENTINEL_TIMEOUT, Some(SENTINEL_TIMEOUT)).await?,
        };
        let mut questions = redis::pipe();
        questions.cmd("SENTINEL").arg("MASTER").arg(name).cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name);
        let (state, (host, port)): (Fields, (String, u16)) = match questions.query_async(&mut connection).await {
            Err(error) if error.to_string().contains("NOAUTH") => {
                connection = connect(&self.clients[1], SENTINEL_TIMEOUT, Some(SENTINEL_TIMEOUT)).await?;
                questions.query_async(&mut connection).await?
            }
            answer => answer?,
        };
        self.connection = Some(connection);
        Ok((
            count(&state, "config-epoch"),
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") },
        ))
    }
}

fn client(url: &str, password: Option<&str>) -> Result<Client, Error> {
    let unusable = |error| Error::Unusable(format!("the ledger's URL cannot be used: {error}"));
    let mut target = url.into_connection_info().map_err(unusable)?;
    if let Some(password) = password {
        let settings = target.redis_settings().clone().set_password(password);
        target = target.set_redis_settings(settings);
    }
    Client::open(target).map_err(unusable)
}

async fn connect(
    client: &Client,
    within: Duration,
    answers_within: Option<Duration>,
) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new().set_connection_timeout(Some(within)).set_response_timeout(answers_within);
    client.get_multiplexed_async_connection_with_config(&config).await
}
