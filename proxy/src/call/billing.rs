//! Settles a call that has been sent. However it ends, it is charged exactly once.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::json;
use tollgate_dialects::meter::{Meter, Reading};
use tollgate_ledger::Reservation;
use tollgate_policy::api::Api;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Hold;
use tollgate_policy::usage::{Tokens, Usage};

use super::admit::today;
use super::reserve::Terms;
use crate::journal::{Access, Charge};
use crate::run::Run;

/// Charged for a call that was turned away under status 200. Providers bill none, but only an error status is free.
const NOMINAL_INPUT_TOKENS: u64 = 1024;

/// Dropping it settles the call on what the meter has seen by then.
pub(super) struct Bill {
    pub(super) run: Arc<Run>,
    /// `None` once the call is known to be free.
    pub(super) open: Option<(Reservation, Meter)>,
    pub(super) terms: Terms,
    pub(super) api: Api,
    pub(super) model: String,
    pub(super) access: Access,
    pub(super) streaming: bool,
    /// The output cap, if it is ours and lower than the client's.
    pub(super) lowered_cap: Option<u64>,
    pub(super) sent_at: Instant,
    pub(super) first_byte: Option<Duration>,
    pub(super) response_bytes: u64,
}

impl Bill {
    pub(super) fn feed(&mut self, bytes: &[u8]) {
        if self.response_bytes == 0 && !bytes.is_empty() && self.run.journal.has_metrics() {
            self.first_byte = Some(self.sent_at.elapsed());
        }
        self.response_bytes += bytes.len() as u64;
        if let Some((_, meter)) = &mut self.open {
            meter.feed(bytes);
        }
    }

    /// The provider answered with an error status, which costs nothing.
    pub(super) fn waive(mut self: Box<Self>) {
        self.open = None;
    }

    fn cost(&self, usage: &Usage) -> Nanos {
        self.run.gate.catalog.cost(self.api, &self.terms.price, usage, &self.terms.exposure, today())
    }

    /// The most that the provider can have billed, given the little that it reported.
    fn estimate(&self, reading: &Reading, hold: Hold) -> (Tokens, Nanos) {
        let output = if reading.failed_before_output { 0 } else { self.terms.output_tokens };
        let Some(partial) = &reading.usage else {
            let input = self.terms.input_tokens.min(if reading.turned_away { NOMINAL_INPUT_TOKENS } else { u64::MAX });
            let quote = self.terms.price.quote(input, &self.terms.exposure);
            let cost = if reading.failed_before_output { quote.input } else { hold.credits };
            return (Tokens { input, output, ..Tokens::default() }, cost);
        };
        let mut worst = Usage { stated_cost: None, ..partial.clone() };
        worst.tokens.output = worst.tokens.output.max(output);
        // Hosted tools add input as they run.
        if reading.input_final && !hold.unbounded {
            return (worst.tokens, self.cost(&worst));
        }
        (worst.tokens, hold.credits.max(self.cost(partial)))
    }

    fn remember_tokens(&mut self, tokens: &Tokens, response_id: Option<String>) {
        let input = tokens.all_input();
        if let Some(fingerprint) = self.terms.fingerprint.take().filter(|_| input > 0) {
            self.run.token_history.note_conversation(&self.model, fingerprint, input);
        }
        if let Some(id) = response_id {
            self.run.token_history.note_response(id, input.saturating_add(tokens.output));
        }
    }
}

impl Drop for Bill {
    fn drop(&mut self) {
        let Some((reservation, meter)) = self.open.take() else { return };
        let mut reading = meter.finish();
        let exact = reading.usage.as_ref().filter(|_| reading.complete);
        let estimated = exact.is_none();
        let (tokens, cost) = match exact {
            Some(usage) => (usage.tokens, self.cost(usage)),
            None => self.estimate(&reading, reservation.grant.hold),
        };
        if !estimated {
            self.remember_tokens(&tokens, reading.response_id.take());
        }
        let stated = self.api.quirks.states_cost
            && !estimated
            && reading.usage.as_ref().is_some_and(|usage| usage.stated_cost.is_some());
        let model = reading.usage.as_ref().and_then(|usage| usage.model.as_deref()).unwrap_or(&self.model);
        let journal = &self.run.journal;
        if let Some(cap) = self.lowered_cap.filter(|_| reading.hit_output_cap) {
            journal.event("reply_cut_short", json!({ "model": self.model, "output_cap": cap }));
        }
        let provider = self.access.provider.as_deref().unwrap_or_default();
        let charge = tollgate_ledger::Charge { credits: cost, provider, model, tokens, estimated };
        journal.charge(&Charge {
            number: self.run.calls.fetch_add(1, Ordering::Relaxed) + 1,
            provider,
            path: &self.access.path,
            status: self.access.status,
            streaming: self.streaming,
            duration: self.sent_at.elapsed(),
            first_byte: self.first_byte,
            response_bytes: self.response_bytes,
            turn: reservation.grant.hold.turn,
            run_total: reservation.settle(charge).spent,
            price_source: if stated { "provider" } else { self.terms.price.source },
            model,
            tokens,
            cost,
            estimated,
        });
    }
}
