//! `[budget]`.

use std::num::NonZeroU32;

use tollgate_diagnostics::Diagnostic;

use crate::document::BudgetTable;
use crate::money::Nanos;
use crate::policy::Budget;
use crate::source::At;

pub(super) fn apply_table(budget: &mut Budget, table: &BudgetTable, at: At<'_>) -> Result<(), Diagnostic> {
    if let Some(turns) = table.max_turns {
        let limit = limit(turns == -1, u64::try_from(turns).ok(), "the turn limit must be 0 or more");
        budget.max_turns = at.child("max-turns").check(limit)?;
    }
    if let Some(credits) = table.max_ai_credits {
        budget.max_credits = at.child("max-ai-credits").check(credit_limit(credits))?;
    }
    if let Some(misses) = table.max_turn_cache_misses {
        budget.max_cache_misses = at.child("max-turn-cache-misses").check(positive_limit(misses, "limit"))?;
    }
    if let Some(rate) = table.requests_per_minute {
        budget.requests_per_minute = at.child("requests-per-minute").check(positive_limit(rate, "rate"))?;
    }
    budget.soft_landing = table.soft_landing.or(budget.soft_landing);
    Ok(())
}

pub(super) fn credit_limit(credits: f64) -> Result<Option<Nanos>, Diagnostic> {
    limit(credits == -1.0, Nanos::from_credits(credits), "the credit limit must be a number, 0 or more")
}

fn positive_limit(count: i64, noun: &str) -> Result<Option<NonZeroU32>, Diagnostic> {
    let valid = u32::try_from(count).ok().and_then(NonZeroU32::new);
    limit(count == -1, valid, &format!("the {noun} must be from 1 to {}", u32::MAX))
}

fn limit<T>(is_off: bool, valid: Option<T>, rule: &str) -> Result<Option<T>, Diagnostic> {
    if is_off || valid.is_some() { Ok(valid) } else { Err(Diagnostic::new(rule).hint("-1 turns the limit off")) }
}
