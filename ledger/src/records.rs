//! What goes into the ledger and what comes out.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{Allowance, Balance};
use tollgate_policy::usage::Tokens;

/// The scope that every run belongs to besides its own. It can be frozen and topped up like any other.
pub const OVERALL: &str = "*";
/// The most runs on one page.
pub const MAX_PAGE: usize = 1000;

pub type TokenHash = [u8; 32];

/// Caps that turn over at midnight UTC. `None` is turned off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeriodCaps {
    pub daily: Option<Nanos>,
    pub monthly: Option<Nanos>,
}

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
    pub max_turns: Option<u64>,
    pub max_credits: Option<Nanos>,
    /// Lets these limits replace those of the run that `key` finds. Otherwise they only tighten them.
    pub replace_limits: bool,
    pub scope_caps: PeriodCaps,
    pub overall_caps: PeriodCaps,
    pub token_hash: TokenHash,
    pub expires_at: Timestamp,
}

/// The id, name and caps of each scope that a run belongs to. `caps` are its own scope's and the overall ones.
pub(crate) fn scopes_of<'a>(
    scope: Option<&'a str>,
    labels: &'a BTreeMap<String, String>,
    caps: [PeriodCaps; 2],
) -> impl Iterator<Item = (&'a str, &'a str, PeriodCaps)> {
    let name = labels.get("repository").or(labels.get("namespace"));
    let own = scope.map(|id| (id, name.map_or(id, String::as_str), caps[0]));
    own.into_iter().chain([(OVERALL, OVERALL, caps[1])])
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
    pub scope_caps: PeriodCaps,
    pub overall_caps: PeriodCaps,
    pub started_at: Timestamp,
    /// When the last of its tokens ends, or when it was revoked. From `find_token`, when that token ends.
    pub expires_at: Timestamp,
    /// Until it logs in again.
    pub revoked: bool,
    /// How often it has been revoked. A token is good for one generation.
    pub generation: u64,
    pub frozen: bool,
    /// Its cap includes top-ups.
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

#[derive(Clone, Copy, Debug)]
pub enum TopUp<'a> {
    Run(&'a str),
    /// By id or name. Raises today's cap and this month's.
    Scope(&'a str),
}

/// A repository or namespace, with the caps of its latest login and top-ups.
#[derive(Clone, Debug, PartialEq)]
pub struct ScopeRecord {
    pub id: String,
    pub name: String,
    pub frozen: bool,
    pub today: Allowance,
    pub this_month: Allowance,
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

/// What one call was billed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge<'a> {
    pub credits: Nanos,
    pub provider: &'a str,
    pub model: &'a str,
    pub tokens: Tokens,
    /// The provider did not report the call's usage, so this is an estimate.
    pub estimated: bool,
}

impl Charge<'_> {
    /// Whether the call read nothing from the prompt cache, if that is known.
    pub(crate) fn missed_cache(&self) -> Option<bool> {
        let Tokens { input, cache_read, cache_write, .. } = self.tokens;
        (!self.estimated && [input, cache_read, cache_write] != [0; 3]).then_some(cache_read == 0)
    }
}

impl From<Nanos> for Charge<'_> {
    fn from(credits: Nanos) -> Self {
        Self { credits, ..Self::default() }
    }
}
