//! The task that owns the replica's connection. Whatever has queued up goes out as one script call, which also renews
//! the replica's lease.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{Script, Value};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::endpoint::{Endpoint, TIMEOUT};
use super::link::{Kind, Op, Status};
use super::protocol::{Reply, Request, SCRIPT, args, from_json, garbled};
use super::write_log::WriteLog;
use crate::history::{HISTORY_DAYS, MAX_ROWS_PER_DAY};
use crate::{Error, FORMAT_VERSION, Options, random_text};

const RETRY_EVERY: Duration = Duration::from_millis(100);
/// Each request takes a recovery one step on, so they follow each other closely.
const RECOVER_EVERY: Duration = Duration::from_millis(20);
const HEARTBEAT_EVERY: Duration = Duration::from_millis(500);
/// A script keeps the store from other replicas while it runs.
const MAX_BATCH: usize = 256;

pub(super) struct Sender {
    endpoint: Endpoint,
    options: Options,
    script: Script,
    connection: Option<MultiplexedConnection>,
    status: Arc<Mutex<Status>>,
    replica: String,
    /// The number of the last batch that was sent, and of the last that the store ran.
    sent: u64,
    answered: u64,
    epoch: u64,
    log: WriteLog,
    /// During a recovery, the last of this replica's writes that the store has.
    replay_after: Option<u64>,
    heartbeat_due: bool,
    in_touch_since: Option<Instant>,
}

impl Sender {
    /// Returns once the store has answered, and any recovery that needs no operator is over.
    pub(super) async fn connect(
        endpoint: Endpoint,
        options: Options,
        status: Arc<Mutex<Status>>,
    ) -> Result<Self, Error> {
        let mut sender = Self {
            endpoint,
            options,
            status,
            script: Script::new(SCRIPT),
            connection: None,
            replica: random_text(16),
            sent: 0,
            answered: 0,
            epoch: 0,
            log: WriteLog::default(),
            replay_after: None,
            heartbeat_due: true,
            in_touch_since: None,
        };
        loop {
            match sender.exchange(&mut VecDeque::new()).await {
                Err(Error::Recovering) => tokio::time::sleep(RETRY_EVERY).await,
                // A store that has lost data is opened, since that is acknowledged through a replica.
                Err(error) if !error.needs_operator() => return Err(error),
                _ => return Ok(sender),
            }
        }
    }

    pub(super) async fn work(mut self, mut incoming: mpsc::UnboundedReceiver<Op>) {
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
                (next_beat, self.heartbeat_due) = (Instant::now() + HEARTBEAT_EVERY.min(self.options.lease / 4), true);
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
                    tokio::time::sleep(if error == Error::Recovering { RECOVER_EVERY } else { RETRY_EVERY }).await;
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
        let ops = Vec::from_iter(queue.range(..until_leave.min(MAX_BATCH)));
        let answer = self.run_script(&ops).await;
        let is_accepted = matches!(answer, Ok((Reply::Accepted, _)));
        let results = answer.and_then(|(reply, results)| self.take_in(reply, &ops, results));
        self.status.lock().fault = results.as_ref().err().cloned();
        self.in_touch_since = results.is_ok().then(|| self.in_touch_since.unwrap_or_else(Instant::now));
        if let Some(acknowledgement) = queue.pop_front_if(|_| is_accepted) {
            (acknowledgement.done)(Ok(Value::Int(1)));
        }
        let (results, mut last) = (results?, Kind::Once);
        for (op, result) in queue.drain(..results.len()).zip(results) {
            last = op.kind;
            (op.done)(Ok(result));
        }
        Ok(last)
    }

    async fn run_script(&mut self, ops: &[&Op]) -> Result<(Reply, Vec<Value>), Error> {
        self.endpoint.check_confirmed()?;
        // It is put back only after an answer. Any error may mean a fail-over, which a new connection follows.
        let connection = self.connection.take();
        if connection.is_none() {
            self.endpoint.mark_seen();
        }
        self.sent += 1;
        let asking = async {
            let (mut connection, server) = match connection {
                Some(connection) => (connection, None),
                None => {
                    self.endpoint.connect(Some(TIMEOUT)).await.map(|(connection, server)| (connection, Some(server)))?
                }
            };
            let request = Request {
                version: FORMAT_VERSION,
                history_days: HISTORY_DAYS,
                history_rows: MAX_ROWS_PER_DAY,
                replica: &self.replica,
                lease: self.options.lease.as_millis(),
                epoch: self.epoch,
                batch: self.sent,
                answered: self.answered,
                written: self.log.written,
                server: server.as_ref(),
                replay: self.replay_after.map(|after| self.log.replay(after)),
                heartbeat: self.heartbeat_due,
                acknowledge: ops.first().is_some_and(|op| op.kind == Kind::Acknowledge),
                ops: ops.iter().map(|op| &op.args).collect(),
            };
            let request = serde_json::to_vec(&request).map_err(|error| Error::Down(error.to_string()))?;
            let (reply, results): (String, Vec<Value>) = self
                .script
                .arg(request)
                .invoke_async(&mut connection)
                .await
                .map_err(|error| self.endpoint.down(&error))?;
            Ok((connection, from_json(&reply)?, results))
        };
        let (connection, reply, results) = tokio::select! {
            biased;
            () = self.endpoint.moved() => Err(Error::Down("Sentinel has promoted another primary".into())),
            answer = asking => answer,
        }?;
        self.connection = Some(connection);
        Ok((reply, results))
    }

    /// The results of `ops`, if the store has run them.
    fn take_in(&mut self, reply: Reply, ops: &[&Op], results: Vec<Value>) -> Result<Vec<Value>, Error> {
        match reply {
            Reply::Ok { epoch, writes, revocations, placements, decisions, changes, seen }
                if results.len() == ops.len() =>
            {
                let is_new_life = std::mem::replace(&mut self.epoch, epoch) != epoch;
                if is_new_life {
                    self.log = WriteLog::default();
                }
                let as_decided = |(index, op): (usize, &&Op)| {
                    json_list(op.args.iter().chain(decisions.get(&index.to_string()).into_iter().flatten()))
                };
                let wrote = Vec::from_iter(
                    ops.iter()
                        .enumerate()
                        .zip(changes.bytes())
                        .filter(|(_, flag)| *flag == b'1')
                        .map(|(op, _)| as_decided(op)),
                );
                let wrote = (!wrote.is_empty()).then(|| format!("[{}]", wrote.join(",")));
                self.log.note(self.sent, writes, wrote, seen);
                (self.answered, self.heartbeat_due) = (self.sent, false);
                let revision = &mut self.status.lock().revision;
                revision.epoch += u64::from(self.replay_after.take().is_some() || is_new_life);
                (revision.revocations, revision.placements) = (revocations, placements);
                Ok(results)
            }
            Reply::Recovering { have } => {
                self.replay_after = Some(have);
                Err(Error::Recovering)
            }
            Reply::Lost { have, replicas, since } => {
                self.replay_after = Some(have);
                Err(Error::Lost { replicas, since: Timestamp::from_second(since / 1000).unwrap_or_default() })
            }
            Reply::Accepted => Err(Error::Recovering),
            Reply::Emptied => Err(Error::Emptied),
            Reply::Newer { version } => Err(Error::newer_format(version)),
            Reply::Ok { .. } | Reply::Stale => Err(garbled()),
        }
    }
}

fn json_list<'a>(args: impl Iterator<Item = &'a String>) -> String {
    serde_json::to_string(&Vec::from_iter(args)).expect("they are only strings")
}
