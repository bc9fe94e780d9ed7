//! Holds a stream to its reservation when the provider ignores the cap, or answers with a dearer model.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tollgate_ledger::{Account, Outcome, Reservation};
use tollgate_policy::money::{Nanos, Rate};
use tollgate_policy::prices::{ModelPrice, Quote};
use tollgate_policy::reservation::{Demand, Output};
use tollgate_policy::usage::Exposure;

use super::admit::today;
use super::billing::Bill;

/// Providers overshoot a cap by a few tokens. A reservation has room for twice this.
const OVERSHOOT: u64 = 8;
/// The least output that is reserved at a time for a stream that has passed its cap.
const STEP: u64 = 1024;

#[derive(Default)]
pub(super) struct Ceiling {
    /// Given back once the call is charged.
    taken: Vec<Reservation>,
    /// Set once the cap is not what bounds the stream: the output that is paid for.
    paid_output: Option<u64>,
    knows_model: bool,
    /// The price of the model that is answering, if it is higher than that of the one asked for.
    dearer: Option<Arc<ModelPrice>>,
    taking: Option<Pin<Box<dyn Future<Output = Option<Reservation>> + Send>>>,
}

impl Ceiling {
    pub(super) fn taken(&self) -> Nanos {
        self.taken.iter().map(|more| more.grant.hold.credits).sum()
    }
}

impl Bill {
    /// Whether the stream may go on. Where its reservation is used up, this first takes more from the budget.
    pub(super) fn poll_paid_for(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        if self.ceiling.taking.is_none() && (self.learn_of_dearer_model() || self.is_past_what_is_paid()) {
            let (quote, seen) = (self.running_quote(), self.meter.output());
            let output =
                if self.ignores_cap() { seen.at_most + STEP.max(seen.at_most / 4) } else { self.terms.output_tokens };
            let missing = quote.input + quote.output.cost(output + 2 * OVERSHOOT) - self.held();
            self.ceiling.taking = Some(Box::pin(take(self.run.account.clone(), missing, quote.output.cost(OVERSHOOT))));
        }
        let Some(taking) = &mut self.ceiling.taking else { return Poll::Ready(true) };
        let more = ready!(taking.as_mut().poll(cx));
        self.ceiling.taking = None;
        self.ceiling.taken.extend(more);
        let quote = self.running_quote();
        let paid = quote.output.tokens_for(self.held() - quote.input);
        self.ceiling.paid_output = Some(paid).filter(|paid| self.ignores_cap() || *paid < self.terms.output_tokens);
        Poll::Ready(self.held() >= quote.input && !self.is_past_what_is_paid())
    }

    /// The dearer of the two models' quotes.
    pub(super) fn quote(&self, input: u64, exposure: &Exposure) -> Quote {
        let asked = self.terms.price.quote(input, exposure);
        let served = self.ceiling.dearer.as_ref().map_or(asked, |price| price.quote(input, exposure));
        Quote { input: asked.input.max(served.input), output: asked.output.max(served.output) }
    }

    fn running_quote(&self) -> Quote {
        self.quote(self.meter.input().unwrap_or(self.terms.input_tokens), &self.terms.exposure)
    }

    fn held(&self) -> Nanos {
        self.reservation.iter().map(|own| own.grant.hold.credits).sum::<Nanos>() + self.ceiling.taken()
    }

    /// Only the fewest tokens that the text can be count here, so a provider that keeps to the cap is never cut off.
    fn ignores_cap(&self) -> bool {
        self.meter.output().at_least > self.terms.output_tokens.saturating_add(OVERSHOOT)
    }

    fn is_past_what_is_paid(&self) -> bool {
        self.ceiling.paid_output.map_or_else(|| self.ignores_cap(), |paid| self.meter.output().at_most >= paid)
    }

    fn learn_of_dearer_model(&mut self) -> bool {
        let Some(model) = self.meter.model().filter(|_| !self.ceiling.knows_model) else { return false };
        self.ceiling.knows_model = true;
        if model == self.model {
            return false;
        }
        let asked = self.running_quote();
        self.ceiling.dearer = self.run.gate.catalog.served(self.upstream.vendor, &self.terms.price, model, today());
        self.running_quote() != asked
    }
}

/// As much of `wanted` as the budget has free, down to `least`. It never waits, since the call's own hold is in the way.
async fn take(account: Arc<Account>, mut wanted: Nanos, least: Nanos) -> Option<Reservation> {
    while wanted > Nanos::ZERO {
        let quote = Quote { input: wanted, output: Rate(0) };
        let demand =
            Demand { turn: false, unbounded: false, quote, output: Output::Fixed(0), choices: 1, refined: false };
        match account.reserve(&demand).await {
            Outcome::Reserved(more) => return Some(more),
            Outcome::Refine if wanted > least => wanted = Nanos(wanted.0 / 2),
            _ => break,
        }
    }
    None
}
