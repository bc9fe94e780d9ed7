//! What goes into the ledger and what comes out.

use std::collections::BTreeMap;

use jiff::Timestamp;

use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Balance;

use crate::{PeriodCaps, Raise, Stop};

/// The most runs on one page.
pub const MAX_PAGE: usize = 1000;

pub type TokenHash = [u8; 32];

#[derive(Clone, Debug, Default)]
pub struct NewRun {
    /// The same key finds the same run and spend, even after revoking.
    pub key: Option<String>,
    /// The stable id of the repository or namespace.
    pub scope: Option<String>,
    /// `repository` or `namespace` names the scope, and `workflow` divides its spend.
    pub labels: BTreeMap<String, String>,
    /// Names the rule that let the run in.
    pub login: Option<String>,
    pub team: Option<String>,
    /// Who started the run.
    pub actor: Option<String>,
    /// What the run's login proved, kept while the run is live so that it can be matched against new rules.
    pub claims: Option<String>,
    pub max_turns: Option<u64>,
    pub max_credits: Option<Nanos>,
    /// Lets these limits replace those of the run that `key` finds. Otherwise they only tighten them.
    pub replace_limits: bool,
    pub scope_caps: PeriodCaps,
    pub team_caps: PeriodCaps,
    pub overall_caps: PeriodCaps,
    pub token_hash: TokenHash,
    pub expires_at: Timestamp,
}

pub(crate) fn workflow(labels: &BTreeMap<String, String>) -> &str {
    labels.get("workflow").map_or("", String::as_str)
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunRecord {
    pub id: String,
    /// Counts up as runs start.
    pub number: u64,
    pub scope: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub login: Option<String>,
    pub team: Option<String>,
    pub actor: Option<String>,
    /// Only `find_token` fills this in.
    pub claims: Option<String>,
    pub scope_caps: PeriodCaps,
    pub team_caps: PeriodCaps,
    pub overall_caps: PeriodCaps,
    pub started_at: Timestamp,
    /// When the last of its tokens ends, or when it was revoked. From `find_token`, when that token ends.
    pub expires_at: Timestamp,
    /// When it last made a call or a request.
    pub active_at: Option<Timestamp>,
    /// A top-up of the run clears it.
    pub stop: Option<Stop>,
    /// Until it logs in again.
    pub revoked: bool,
    /// It revoked itself, as a run does when its work is done.
    pub finished: bool,
    /// How often it has been revoked. A token is good for one generation.
    pub generation: u64,
    pub frozen: bool,
    /// The sum of its top-ups.
    pub topped_up: Raise,
    /// Its caps include top-ups.
    pub balance: Balance,
}

#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    /// A scope's id or name.
    pub scope: Option<String>,
    /// Only runs that have a token which still works.
    pub live: bool,
}

/// Runs are listed newest first.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    /// The `next` of the page before.
    pub before: Option<u64>,
    pub limit: usize,
}

impl Default for Page {
    fn default() -> Self {
        Self { before: None, limit: 100 }
    }
}

#[derive(Clone, Debug)]
pub struct RunPage {
    pub runs: Vec<RunRecord>,
    pub next: Option<u64>,
}

/// What one workflow spent in a month. The texts are empty for runs that have no scope or workflow.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SpendRow {
    pub scope: String,
    pub name: String,
    pub workflow: String,
    pub turns: u64,
    pub spent: Nanos,
}

/// A run's own caps. `None` is turned off.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunLimits {
    pub max_turns: Option<u64>,
    pub max_credits: Option<Nanos>,
}
