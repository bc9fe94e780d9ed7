//! What a provider can have billed for a call whose reply did not say.

use std::time::Duration;

use tollgate_dialects::meter::Reading;
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Hold;
use tollgate_policy::usage::{Exposure, Tier, Tokens, Usage};

use super::billing::{Bill, Ending};

/// Charged for a call that was turned away under status 200. Providers bill none, but only an error status is free.
const NOMINAL_INPUT_TOKENS: u64 = 1024;

impl Bill {
    pub(super) fn estimate(&self, reading: &Reading, hold: Hold) -> (Tokens, Nanos) {
        let took = match self.ending {
            Ending::Broken(took) | Ending::CutOff(took) => took,
            Ending::Closed if reading.broke_off => self.sent_at.elapsed(),
            // The provider may have gone on to the cap.
            Ending::Closed | Ending::Unknown => return self.with_output(reading, self.terms.output_tokens, hold, true),
        };
        self.run.token_history.note_break();
        let (tokens, cost) = self.with_output(reading, self.output_within(reading, took), hold, false);
        if !matches!(self.ending, Ending::CutOff(_)) {
            return (tokens, cost);
        }
        // The cut came at the most that the text can have cost, so only what it surely cost may pass what was held.
        let surely = self.with_output(reading, reading.output.at_least, hold, false).1;
        (tokens, cost.min(surely.max(hold.credits + self.ceiling.taken())))
    }

    /// The text that was seen, and what the model can have written unseen in the time.
    fn output_within(&self, reading: &Reading, took: Duration) -> u64 {
        let hides_output = !self.streaming || reading.output.is_held_back || self.response_bytes == 0;
        let (seen, is_hidden) = match reading.failed_before_output {
            true => (0, self.may_reason && !reading.turned_away),
            false => (reading.output.at_most, self.may_reason || hides_output),
        };
        let speed = self.upstream.vendor.quirks.tokens_per_second * self.terms.choices;
        let hidden = if is_hidden { (took.as_secs_f64() * speed as f64).ceil() as u64 } else { 0 };
        let ignores_cap = reading.output.at_least > self.terms.output_tokens;
        seen.saturating_add(hidden).min(if ignores_cap { seen } else { self.terms.output_tokens })
    }

    /// With `whole`, a call whose input is in doubt costs all that was reserved.
    fn with_output(&self, reading: &Reading, output: u64, hold: Hold, whole: bool) -> (Tokens, Nanos) {
        let mut usage = Usage { stated_cost: None, ..reading.usage.clone().unwrap_or_default() };
        let reported = self.cost(&usage);
        usage.tokens.output = usage.tokens.output.max(output);
        // Hosted tools add input as they run.
        if reading.input_final && !hold.unbounded {
            return (usage.tokens, self.cost(&usage));
        }
        let input = match (reading.turned_away, whole) {
            (true, _) => self.likely_input().min(NOMINAL_INPUT_TOKENS),
            (_, true) => self.terms.input_tokens,
            _ => self.likely_input(),
        };
        if usage.tokens.all_input() == 0 {
            usage.tokens.input = input;
        }
        let usual_tier = self.upstream.habits.serves_standard_tier().then_some(Tier::Standard);
        let tier = reading.tier.or(self.terms.exposure.tier).or(usual_tier);
        let quote = self.quote(input, &Exposure { tier, ..self.terms.exposure });
        let cost = if whole {
            hold.credits + self.ceiling.taken()
        } else {
            quote.input + quote.output.cost(usage.tokens.output)
        };
        (usage.tokens, cost.max(reported))
    }

    /// The tightest bound that earlier replies allow.
    fn likely_input(&self) -> u64 {
        let terms = &self.terms;
        let by_size = terms.plain_input.and_then(|size| self.upstream.habits.most_input(size));
        let remembered = self.run.token_history.conversation_bound(&self.model, terms.fingerprint.as_ref());
        let tighter = by_size.into_iter().chain(remembered).map(|tokens| tokens.saturating_add(terms.notice_tokens));
        tighter.fold(terms.input_tokens, u64::min)
    }
}
