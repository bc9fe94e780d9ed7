//! Settles a call that has been sent. However it ends, it is charged exactly once.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::json;
use tollgate_dialects::meter::Meter;
use tollgate_ledger::Reservation;
use tollgate_policy::money::Nanos;
use tollgate_policy::usage::Usage;

use super::admit::today;
use super::ceiling::Ceiling;
use super::reserve::{Admitted, Terms};
use crate::journal::{Access, Charge};
use crate::provider::Upstream;
use crate::run::Run;

/// Dropping it settles the call on what the meter has seen by then.
pub(super) struct Bill {
    pub(super) run: Arc<Run>,
    pub(super) upstream: Arc<Upstream>,
    /// `None` once the call is known to be free: it met an error status, or never reached the provider whole.
    pub(super) reservation: Option<Reservation>,
    pub(super) ceiling: Ceiling,
    pub(super) meter: Meter,
    pub(super) terms: Terms,
    pub(super) model: String,
    pub(super) access: Access,
    pub(super) streaming: bool,
    pub(super) may_reason: bool,
    pub(super) sent_at: Instant,
    pub(super) response_bytes: u64,
    pub(super) ending: Ending,
    /// The output cap, if it is ours and lower than the client's.
    lowered_cap: Option<u64>,
    first_byte: Option<Duration>,
}

/// How the reply's body ended, and how long after the request.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    /// Tollgate stopped waiting or could not read it, so the provider may have gone on.
    Unknown,
    Closed,
    Broken(Duration),
    /// Tollgate ended it, since the budget could pay for no more.
    CutOff(Duration),
}

impl Bill {
    pub(super) fn open(call: &Admitted<'_>, reservation: Reservation, terms: Terms, access: Access) -> Box<Self> {
        Box::new(Self {
            run: call.run.clone(),
            upstream: call.upstream.clone(),
            reservation: Some(reservation),
            ceiling: Ceiling::default(),
            meter: Meter::new(call.request.dialect()),
            model: call.model.to_owned(),
            streaming: call.request.streams(),
            may_reason: call.request.may_reason(call.model),
            sent_at: Instant::now(),
            response_bytes: 0,
            ending: Ending::Unknown,
            lowered_cap: terms.output_cap.filter(|cap| call.request.output_cap() != Some(*cap)),
            first_byte: None,
            terms,
            access,
        })
    }

    pub(super) fn feed(&mut self, bytes: &[u8], is_last: bool) {
        if self.response_bytes == 0 && !bytes.is_empty() && self.run.journal.has_metrics() {
            self.first_byte = Some(self.sent_at.elapsed());
        }
        self.response_bytes += bytes.len() as u64;
        self.meter.feed(bytes);
        if is_last {
            self.ending = Ending::Closed;
        }
    }

    pub(super) fn cost(&self, usage: &Usage) -> Nanos {
        self.run.gate.catalog.cost(self.upstream.vendor, &self.terms.price, usage, &self.terms.exposure, today())
    }

    fn remember(&mut self, usage: &Usage, response_id: Option<String>) {
        let (tokens, habits) = (usage.tokens, &self.upstream.habits);
        let input = tokens.all_input();
        if let Some(size) = self.terms.plain_input {
            habits.note_input(size, input);
        }
        if self.terms.exposure.tier.is_none() {
            habits.note_default_tier(usage.tier);
        }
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
        let Some(reservation) = self.reservation.take() else { return };
        let mut reading = self.meter.finish();
        let exact = reading.usage.as_ref().filter(|_| reading.complete);
        let estimated = exact.is_none();
        let (tokens, cost) = match exact {
            Some(usage) => (usage.tokens, self.cost(usage)),
            None => self.estimate(&reading, reservation.grant.hold),
        };
        if let Some(usage) = exact {
            self.remember(usage, reading.response_id.take());
        }
        let stated = self.upstream.vendor.quirks.states_cost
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
            provider_request_id: self.access.request_id(),
            requested_model: &self.model,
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
