//! The replica's one connection. Whatever has queued up goes out as one script call, which also renews its lease.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, InfoDict, RedisError, Script, Value};
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::random_text;
use crate::store::Revision;
use crate::{Error, FORMAT_VERSION, Options};

const SCRIPT: &str = concat!(include_str!("holds.lua"), include_str!("runs.lua"), include_str!("batch.lua"));
/// A store that takes longer than this counts as down.
const TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_EVERY: Duration = Duration::from_millis(100);
const HEARTBEAT_EVERY: Duration = Duration::from_millis(500);
/// A script keeps the store from other replicas while it runs.
const MAX_BATCH: usize = 256;

/// The name of a function in the script's `ops`, and its arguments.
pub(super) type Args = Vec<String>;

macro_rules! args {
    ($($arg:expr),*) => { vec![$($arg.to_string()),*] };
}
pub(super) use args;

pub(super) struct Op {
    pub(super) args: Args,
    pub(super) kind: Kind,
    /// Called in the order of sending.
    pub(super) done: Box<dyn FnOnce(Result<Value, Error>) + Send + Sync>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Fails with its batch, which the store may or may not have run.
    Once,
    /// Is sent until it gets through, so it must be safe to repeat.
    Retried,
    Acknowledge,
    /// Retried, and the last of all.
    Leave,
}

#[derive(Default)]
struct Status {
    fault: Option<Error>,
    revision: Revision,
}

#[derive(Clone)]
pub(super) struct Link {
    queue: mpsc::UnboundedSender<Op>,
    status: Arc<Mutex<Status>>,
}

impl Link {
    pub(super) async fn open(client: Client, options: Options) -> Result<Self, Error> {
        let (queue, incoming) = mpsc::unbounded_channel();
        let status = Arc::<Mutex<Status>>::default();
        let mut sender = Sender {
            client,
            options,
            script: Script::new(SCRIPT),
            connection: None,
            status: status.clone(),
            replica: random_text(16),
            batches: 0,
            epoch: 0,
            writes: 0,
            in_touch_since: None,
        };
        // A store that has lost data is opened, since that is acknowledged through a replica.
        match sender.exchange(&mut VecDeque::new()).await {
            Ok(_) | Err(Error::Emptied) => drop(tokio::spawn(sender.work(incoming))),
            Err(error) => return Err(error),
        }
        Ok(Self { queue, status })
    }

    pub(super) fn health(&self) -> Result<(), Error> {
        self.status.lock().fault.clone().map_or(Ok(()), Err)
    }

    pub(super) fn revision(&self) -> Revision {
        self.status.lock().revision
    }

    pub(super) fn send(&self, op: Op) {
        // After closing it is dropped, which whoever waits for it notices.
        let _ = self.queue.send(op);
    }

    /// The operation is queued before this returns.
    pub(super) fn ask<T: FromRedisValue>(&self, kind: Kind, args: Args) -> impl Future<Output = Result<T, Error>> {
        let (sender, answer) = oneshot::channel();
        match self.health() {
            Err(error) if kind == Kind::Once => drop(sender.send(Err(error))),
            _ => self.send(Op { args, kind, done: Box::new(|result| drop(sender.send(result))) }),
        }
        async { parse(answer.await.map_err(|_| Error::closed())??) }
    }
}

pub(super) fn parse<T: FromRedisValue>(value: Value) -> Result<T, Error> {
    T::from_redis_value(value).map_err(|_| garbled())
}

pub(super) fn garbled() -> Error {
    Error::Down("it holds data that Tollgate did not write".into())
}

#[derive(Serialize)]
struct Request<'a> {
    version: u32,
    replica: &'a str,
    batch: u64,
    lease: u128,
    epoch: u64,
    writes: u64,
    acknowledge: bool,
    ops: Vec<&'a Args>,
}

struct Sender {
    client: Client,
    options: Options,
    script: Script,
    connection: Option<MultiplexedConnection>,
    status: Arc<Mutex<Status>>,
    replica: String,
    batches: u64,
    /// The store as last seen. If it goes back on either, it has lost data.
    epoch: u64,
    writes: u64,
    in_touch_since: Option<Instant>,
}

impl Sender {
    async fn work(mut self, mut incoming: mpsc::UnboundedReceiver<Op>) {
        let (mut queue, mut next_beat) = (VecDeque::new(), Instant::now());
        loop {
            if queue.is_empty() {
                match tokio::time::timeout_at(next_beat, incoming.recv()).await {
                    Ok(None) => return,
                    op => queue.extend(op.ok().flatten()),
                }
            }
            queue.extend(std::iter::from_fn(|| incoming.try_recv().ok()));
            if Instant::now() >= next_beat {
                next_beat = Instant::now() + HEARTBEAT_EVERY.min(self.options.lease / 4);
                queue.extend(self.upkeep());
            }
            match self.exchange(&mut queue).await {
                Ok(Kind::Leave) => return self.status.lock().fault = Some(Error::closed()),
                Ok(_) => {}
                Err(error) => {
                    queue.extend(std::iter::from_fn(|| incoming.try_recv().ok()));
                    let (kept, failed) = queue.drain(..).partition(|op| matches!(op.kind, Kind::Retried | Kind::Leave));
                    queue = kept;
                    failed.into_iter().for_each(|op: Op| (op.done)(Err(error.clone())));
                    tokio::time::sleep(RETRY_EVERY).await;
                    next_beat = Instant::now();
                }
            }
        }
    }

    fn upkeep(&self) -> impl Iterator<Item = Op> + use<> {
        // After an outage every lease has run out, so the others get time to come back first.
        let settled_in = self.in_touch_since.is_some_and(|since| since.elapsed() >= self.options.lease / 2);
        let now = (self.options.clock)().as_millisecond();
        let upkeep = [Some(args!["retire_expired", now]), settled_in.then(|| args!["charge_lapsed"])];
        upkeep.into_iter().flatten().map(|args| Op { args, kind: Kind::Once, done: Box::new(drop) })
    }

    /// Sends the front of the queue, and on success takes it off. Returns the kind of its last operation.
    async fn exchange(&mut self, queue: &mut VecDeque<Op>) -> Result<Kind, Error> {
        let until_leave = queue.iter().position(|op| op.kind == Kind::Leave).map_or(queue.len(), |index| index + 1);
        if let Some(op) = queue.iter().position(|op| op.kind == Kind::Acknowledge).and_then(|index| queue.remove(index))
        {
            queue.push_front(op);
        }
        let count = until_leave.min(MAX_BATCH);
        let results = self.run_script(queue.range(..count).collect()).await;
        self.status.lock().fault = results.as_ref().err().cloned();
        self.in_touch_since = results.is_ok().then(|| self.in_touch_since.unwrap_or_else(Instant::now));
        let (results, mut last) = (results?, Kind::Once);
        for (op, result) in queue.drain(..count).zip(results) {
            last = op.kind;
            (op.done)(Ok(result));
        }
        Ok(last)
    }

    async fn run_script(&mut self, ops: Vec<&Op>) -> Result<Vec<Value>, Error> {
        // It is put back only after an answer. Any error may mean a failover, which a new connection follows.
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => connect(&self.client).await?,
        };
        self.batches += 1;
        let request = Request {
            version: FORMAT_VERSION,
            replica: &self.replica,
            batch: self.batches,
            lease: self.options.lease.as_millis(),
            epoch: self.epoch,
            writes: self.writes,
            acknowledge: ops.first().is_some_and(|op| op.kind == Kind::Acknowledge),
            ops: ops.iter().map(|op| &op.args).collect(),
        };
        let request = serde_json::to_vec(&request).map_err(|error| Error::Down(error.to_string()))?;
        let (state, epoch, writes, revocations, results): (String, u64, u64, u64, Vec<Value>) =
            self.script.arg(request).invoke_async(&mut connection).await.map_err(|error| down(&self.client, &error))?;
        self.connection = Some(connection);
        match state.as_str() {
            "ok" if results.len() == ops.len() => {
                (self.epoch, self.writes) = (epoch, writes);
                self.status.lock().revision = Revision { epoch, revocations };
                Ok(results)
            }
            "lost" => Err(Error::Emptied),
            "newer" => Err(Error::newer_format(epoch)),
            _ => Err(garbled()),
        }
    }
}

async fn connect(client: &Client) -> Result<MultiplexedConnection, Error> {
    let config = AsyncConnectionConfig::new().set_connection_timeout(Some(TIMEOUT)).set_response_timeout(Some(TIMEOUT));
    let mut connection =
        client.get_multiplexed_async_connection_with_config(&config).await.map_err(|error| down(client, &error))?;
    // Some hosted stores keep INFO to themselves.
    let memory: Option<InfoDict> = redis::cmd("INFO").arg("memory").query_async(&mut connection).await.ok();
    match memory.and_then(|memory| memory.get::<String>("maxmemory_policy")) {
        Some(policy) if policy.starts_with("allkeys") => Err(Error::Unusable(format!(
            "the ledger's store has maxmemory-policy {policy}, so it may forget spend. Set it to noeviction."
        ))),
        _ => Ok(connection),
    }
}

fn down(client: &Client, error: &RedisError) -> Error {
    Error::Down(format!("{}: {error}", client.get_connection_info().addr()))
}
