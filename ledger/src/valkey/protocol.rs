//! What a replica sends to the script, and what comes back.

use std::collections::HashMap;

use redis::{FromRedisValue, Value};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::endpoint::ServerIdentity;
use super::write_log::Replay;
use crate::Error;

pub(super) const SCRIPT: &str = concat!(
    include_str!("counters.lua"),
    include_str!("holds.lua"),
    include_str!("runs.lua"),
    include_str!("activity.lua"),
    include_str!("recovery.lua"),
    include_str!("batch.lua")
);
/// The script's numbers must fit signed 64 bits, with top-ups.
pub(super) const LARGEST: u64 = 1 << 62;

/// The name of a function in the script's `ops`, and its arguments.
pub(super) type Args = Vec<String>;

macro_rules! args {
    ($($arg:expr),*) => { vec![$($arg.to_string()),*] };
}
pub(super) use args;

#[derive(Serialize)]
pub(super) struct Request<'a> {
    pub(super) version: u32,
    pub(super) history_days: u32,
    pub(super) history_rows: usize,
    pub(super) replica: &'a str,
    /// In milliseconds.
    pub(super) lease: u128,
    /// The life of the store that the replica knows, or 0.
    pub(super) epoch: u64,
    /// The number of this batch, of the last that the store ran, and of the last that wrote.
    pub(super) batch: u64,
    pub(super) answered: u64,
    pub(super) written: u64,
    /// Sent with the first batch of a connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) server: Option<&'a ServerIdentity>,
    /// Sent while the store is recovering.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) replay: Option<Replay<'a>>,
    /// Asks how far the other replicas have written.
    pub(super) heartbeat: bool,
    pub(super) acknowledge: bool,
    pub(super) ops: Vec<&'a Args>,
}

/// Only with `Ok` has the batch been run.
#[derive(Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub(super) enum Reply {
    Ok {
        epoch: u64,
        writes: u64,
        revocations: u64,
        placements: u64,
        /// By the index of an operation, the further arguments that make its replay decide the same.
        decisions: HashMap<String, Args>,
        /// A `1` for each operation that wrote, and a `0` for each other.
        changes: String,
        /// The last batch that each other replica wrote.
        seen: HashMap<String, u64>,
    },
    /// `have` is the last of this replica's writes that the store has.
    Recovering {
        have: u64,
    },
    Lost {
        have: u64,
        replicas: u32,
        since: i64,
    },
    /// The loss is acknowledged, and the recovery goes on.
    Accepted,
    Emptied,
    Newer {
        version: u32,
    },
    Stale,
}

/// The script takes an empty text for none.
pub(super) fn optional(number: Option<u64>) -> String {
    number.map(|number| number.min(LARGEST).to_string()).unwrap_or_default()
}

pub(super) fn parse<T: FromRedisValue>(value: Value) -> Result<T, Error> {
    T::from_redis_value(value).map_err(|_| garbled())
}

pub(super) fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|_| garbled())
}

pub(super) fn garbled() -> Error {
    Error::Down("it holds data that Tollgate did not write".into())
}
