//! What was spent by day, team, scope, workflow, provider and model, and what each run did.

use std::collections::{BTreeMap, HashMap};
use std::ops::AddAssign;

use jiff::civil::Date;
use tollgate_policy::money::Nanos;
use tollgate_policy::usage::Tokens;

use crate::period::Period;
use crate::scopes::is_own_scope;
use crate::{Error, Ledger, OVERALL};

/// Older days keep only each scope's total.
pub const HISTORY_DAYS: u32 = 400;
/// Past this, a day's new rows keep their team and scope, and have [`OTHERS`] for the other names.
pub(crate) const MAX_ROWS_PER_DAY: usize = 20_000;
pub(crate) const OTHERS: &str = "(others)";
/// More than any call can use. A provider's larger number is cut to it, so that stored sums cannot overflow.
const MAX_TOKENS: u64 = 1 << 32;
const MAX_MODEL_BYTES: usize = 128;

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

    pub(crate) fn short_model(&self) -> &str {
        &self.model[..self.model.floor_char_boundary(MAX_MODEL_BYTES)]
    }

    pub(crate) fn usage(&self, is_turn: bool) -> Usage {
        Usage {
            turns: is_turn.into(),
            input_tokens: self.tokens.input.min(MAX_TOKENS),
            cache_read_tokens: self.tokens.cache_read.min(MAX_TOKENS),
            cache_write_tokens: self.tokens.cache_write.min(MAX_TOKENS),
            output_tokens: self.tokens.output.min(MAX_TOKENS),
            spent: self.credits,
            estimated: if self.estimated { self.credits } else { Nanos::ZERO },
        }
    }
}

impl From<Nanos> for Charge<'_> {
    fn from(credits: Nanos) -> Self {
        Self { credits, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub turns: u64,
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub spent: Nanos,
    /// The part of `spent` that is an estimate.
    pub estimated: Nanos,
}

impl Usage {
    /// In the order in which the fields are declared, which is how both stores keep them.
    pub(crate) fn to_numbers(self) -> [u64; 7] {
        let Self { turns, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, spent, estimated } = self;
        [turns, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, spent.0, estimated.0]
    }

    pub(crate) fn from_numbers(numbers: [u64; 7]) -> Self {
        let [turns, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, spent, estimated] = numbers;
        let (spent, estimated) = (Nanos(spent), Nanos(estimated));
        Self { turns, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, spent, estimated }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        let (own, other) = (self.to_numbers(), other.to_numbers());
        *self = Self::from_numbers(std::array::from_fn(|index| own[index].saturating_add(other[index])));
    }
}

/// Whose usage a row of history is. A name that is unknown is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HistoryKey {
    pub team: String,
    pub scope: String,
    pub workflow: String,
    pub provider: String,
    pub model: String,
}

/// One day as a store has it, read in one step.
#[derive(Default)]
pub(crate) struct StoredDay {
    pub(crate) rows: Vec<(HistoryKey, Usage)>,
    /// What each counter has spent.
    pub(crate) totals: HashMap<String, Nanos>,
}

impl Ledger {
    /// The rows of one day. They add up to the day's spend: what was spent before there was any history, or longer ago
    /// than it is kept, comes as one row for each scope, with nothing but its credits.
    pub async fn history(&self, day: Date) -> Result<Vec<(HistoryKey, Usage)>, Error> {
        let StoredDay { mut rows, totals: mut unexplained } = self.0.store.history(Period::day(day)).await?;
        let overall = unexplained.remove(OVERALL).unwrap_or_default();
        unexplained.retain(|id, _| is_own_scope(id));
        let without_scope = overall - unexplained.values().copied().sum();
        unexplained.insert(String::new(), without_scope);
        for (key, usage) in &rows {
            unexplained.entry(key.scope.clone()).and_modify(|left| *left -= usage.spent);
        }
        let remainder =
            |(scope, spent)| (HistoryKey { scope, ..HistoryKey::default() }, Usage { spent, ..Usage::default() });
        rows.extend(unexplained.into_iter().map(remainder));
        rows.retain(|(_, usage)| *usage != Usage::default());
        rows.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(rows)
    }

    /// Adds to what is known of a run. Nothing happens if the run is gone.
    pub async fn add_details(&self, run: &str, details: Details) {
        self.0.store.add_details(run.to_owned(), details).await;
    }

    pub async fn details(&self, run: &str) -> Result<Details, Error> {
        self.0.store.details(run.to_owned()).await
    }
}

/// What a run has done besides spending, under names that the server chooses. Replicas add to the same counts, and
/// replace each other's texts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details {
    pub counts: BTreeMap<String, u64>,
    pub texts: BTreeMap<String, String>,
}

impl Details {
    /// Once a run has this many names, it takes no new one that has a `/` in it. Those are for names that agents choose.
    pub const MAX_NAMES: usize = 4000;
}
