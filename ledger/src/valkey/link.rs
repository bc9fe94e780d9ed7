//! The queue in front of the replica's one connection.

use std::sync::Arc;

use parking_lot::Mutex;
use redis::{FromRedisValue, Value};
use tokio::sync::{mpsc, oneshot};

use super::endpoint::Endpoint;
use super::protocol::{Args, args, parse};
use super::sender::Sender;
use crate::store::Revision;
use crate::{Error, Options, random_text};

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
    /// Accepts a loss of data, so it is sent even while the store refuses all else.
    Acknowledge,
    /// Is retried too, and ends the connection.
    Leave,
}

#[derive(Default)]
pub(super) struct Status {
    pub(super) fault: Option<Error>,
    pub(super) revision: Revision,
}

#[derive(Clone)]
pub(super) struct Link {
    queue: mpsc::UnboundedSender<Op>,
    status: Arc<Mutex<Status>>,
    /// A name for this link, and the number of its last addition.
    additions: Arc<(String, Mutex<u64>)>,
}

impl Link {
    pub(super) async fn open(endpoint: Endpoint, options: Options) -> Result<Self, Error> {
        let ((queue, incoming), status) = (mpsc::unbounded_channel(), Arc::<Mutex<Status>>::default());
        tokio::spawn(Sender::connect(endpoint, options, status.clone()).await?.work(incoming));
        Ok(Self { queue, status, additions: Arc::new((random_text(16), Mutex::new(0))) })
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

    /// Numbers an operation that adds to counts, so that it is safe to repeat. Waits until it has run or the store is down.
    pub(super) async fn add(&self, mut args: Args) {
        {
            let (name, mut number) = (&self.additions.0, self.additions.1.lock());
            *number += 1;
            args.extend(args![name, number]);
            self.send(Op { args, kind: Kind::Retried, done: Box::new(drop) });
        }
        let _ = self.ask::<Value>(Kind::Once, args!["hashes"]).await;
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
