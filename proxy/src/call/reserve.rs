//! Sets aside the most that a call can cost. The bound starts rough and free, and is tightened only when it must be.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use tollgate_dialects::Dialect;
use tollgate_dialects::request::{Edits, Fingerprint, InputBound, Request, counted_tokens};
use tollgate_dialects::route::Route;
use tollgate_ledger::{Outcome, Reservation};
use tollgate_policy::Code;
use tollgate_policy::money::{Nanos, Rate};
use tollgate_policy::prices::{ModelPrice, Quote};
use tollgate_policy::reservation::{AMPLE_OUTPUT, Demand, Exhausted, Output};
use tollgate_policy::usage::{Exposure, Tier};

use super::admit::{self, Priced};
use super::attempt::Retry;
use crate::provider::Upstream;
use crate::refusal::Refusal;
use crate::run::{Notice, Run};

/// The largest limits of any current model, for one whose own are unknown.
const WIDEST_CONTEXT: u64 = 2_097_152;
const LONGEST_OUTPUT: u64 = 128_000;
/// OpenAI's default for a legacy completion.
const COMPLETIONS_CAP: u64 = 16;
/// Prose and code have more. It only places a cap in a window, and no charge rests on it.
const LIKELY_BYTES_PER_TOKEN: u64 = 3;
/// Token counters only estimate.
const COUNT_MARGIN: u64 = 64;
const COUNT_MARGIN_PERCENT: u64 = 2;

/// An inference request that the policy allows.
pub(super) struct Admitted<'a> {
    pub(super) run: &'a Arc<Run>,
    pub(super) upstream: &'a Arc<Upstream>,
    pub(super) route: &'a Route,
    pub(super) headers: &'a HeaderMap,
    pub(super) request: &'a Request,
    pub(super) model: &'a str,
    /// Set when the model is not the name that the client wrote.
    pub(super) renamed: Option<&'a str>,
    pub(super) retry: Retry,
}

/// The bounds under which a call was paid for.
pub(super) struct Terms {
    pub(super) price: Arc<ModelPrice>,
    pub(super) exposure: Exposure,
    pub(super) input_tokens: u64,
    /// The size of a request that is only text, in bytes.
    pub(super) plain_input: Option<u64>,
    pub(super) notice_tokens: u64,
    pub(super) choices: u64,
    /// Over all choices.
    pub(super) output_tokens: u64,
    /// What to set in the request.
    pub(super) output_cap: Option<u64>,
    /// The cap is our own addition, and the model's limit is unknown, so the provider may refuse it.
    pub(super) cap_is_guessed: bool,
    /// The request must be pinned to the standard tier.
    pub(super) standard_tier: bool,
    pub(super) notice: Option<Notice>,
    pub(super) fingerprint: Option<Fingerprint>,
}

/// How far the bound has been tightened.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Rough,
    Counted,
    Final,
}

impl Admitted<'_> {
    pub(super) async fn reserve(&self) -> Result<(Reservation, Terms), Refusal> {
        if let Some(most) = self.run.gate.policy.budget.max_cache_misses
            && self.run.account.cache_misses() >= most.get().into()
        {
            return Err(self.out_of_budget(Exhausted::CacheMisses));
        }
        let Priced { price, mut provisional } = admit::price(&self.run.gate, self.upstream, self.model, false).await?;
        let balance = self.run.account.balance();
        let notice = self.run.soft_landing.due(&balance, self.request).filter(|_| !self.retry.without_notice);
        let mut terms = Terms {
            input_tokens: self.rough_input(&price),
            plain_input: self.request.plain_input(),
            notice_tokens: notice.as_ref().map_or(0, |notice| notice.text.len() as u64),
            choices: self.request.choices(),
            output_tokens: 0,
            output_cap: None,
            cap_is_guessed: false,
            exposure: self.exposure(),
            standard_tier: false,
            fingerprint: None,
            notice,
            price,
        };
        let mut stage = Stage::Rough;
        let mut demand = self.demand(&terms, stage, provisional);
        // Near the end of the budget, the next turn may need this one's token count as its bound. So may a call
        // that breaks, in a run where calls do.
        let left = balance.max_credits.map(|cap| cap - balance.spent - balance.reserved);
        if left.is_some_and(|left| demand.cost(AMPLE_OUTPUT) > Nanos(left.0 / 4))
            || self.run.token_history.has_seen_a_break()
        {
            terms.fingerprint = self.request.fingerprint();
        }
        loop {
            match self.run.account.reserve(&demand).await {
                Outcome::Reserved(reservation) => {
                    let (Output::Capped { wanted, .. } | Output::Fixed(wanted)) = demand.output;
                    terms.output_tokens = reservation.grant.output_cap.unwrap_or(wanted).saturating_mul(demand.choices);
                    terms.output_cap = self.cap_to_send(reservation.grant.output_cap, &demand, &terms.price);
                    terms.cap_is_guessed = terms.output_cap.is_some()
                        && terms.price.max_output_tokens.is_none()
                        && self.request.output_cap().is_none()
                        && self.request.dialect() != Dialect::Messages;
                    return Ok((reservation, terms));
                }
                Outcome::Refused(limit) => return Err(self.out_of_budget(limit)),
                Outcome::Revoked => {
                    return Err(Refusal::new(Code::RunRevoked, "this run has been revoked."));
                }
                Outcome::Unavailable(error) => return Err(error.into()),
                Outcome::Refine if stage == Stage::Rough => {
                    if std::mem::take(&mut provisional) {
                        terms.price = admit::price(&self.run.gate, self.upstream, self.model, true).await?.price;
                        terms.input_tokens = self.rough_input(&terms.price);
                    }
                    terms.input_tokens = Box::pin(self.tighter_input(&terms)).await;
                    stage = Stage::Counted;
                }
                Outcome::Refine => {
                    // An account may default to a dearer tier. Ruling that out is better than cutting the reply short.
                    let standard = Exposure { tier: terms.exposure.tier.or(Some(Tier::Standard)), ..terms.exposure };
                    if terms.price.quote(terms.input_tokens, &standard).output < demand.quote.output {
                        (terms.exposure, terms.standard_tier) = (standard, true);
                    }
                    stage = Stage::Final;
                }
            }
            demand = self.demand(&terms, stage, provisional);
        }
    }

    /// OpenAI's regional hosts, such as `eu.api.openai.com`, add a surcharge that no request mentions.
    fn exposure(&self) -> Exposure {
        let exposure = self.request.exposure();
        let host = self.upstream.config.base_url.destination.host.name();
        Exposure {
            regional: exposure.regional || host.is_some_and(|name| name.as_str().ends_with(".api.openai.com")),
            ..exposure
        }
    }

    fn demand(&self, terms: &Terms, stage: Stage, provisional: bool) -> Demand {
        let mut quote = terms.price.quote(terms.input_tokens, &terms.exposure);
        if provisional {
            // The live price may be higher than the catalogue's, as when a promotion has ended.
            quote = Quote { input: quote.input + quote.input, output: Rate(quote.output.0.saturating_mul(2)) };
        }
        let limit = terms.price.max_output_tokens;
        let output = match self.request.dialect() {
            Dialect::Embeddings | Dialect::GeminiEmbeddings => Output::Fixed(0),
            _ if !self.request.can_cap_output() || self.retry.without_added_cap => {
                let window = terms.price.max_input_tokens.unwrap_or(u64::MAX);
                Output::Fixed(limit.unwrap_or(LONGEST_OUTPUT.min(window)))
            }
            _ => {
                let whole_window = || self.crowded_window(&terms.price).map(|(whole, _)| whole);
                let wanted = self.request.output_cap().or_else(whole_window).unwrap_or(self.usual_cap(&terms.price));
                Output::Capped { wanted, least: self.request.min_output_cap() }
            }
        };
        Demand {
            turn: self.route.takes_turn() && !self.retry.has_turn,
            unbounded: self.request.uses_hosted_tools(),
            choices: terms.choices,
            refined: stage == Stage::Final,
            quote,
            output,
        }
    }

    /// For a request that has none.
    fn usual_cap(&self, price: &ModelPrice) -> u64 {
        if self.request.dialect() == Dialect::Completions {
            COMPLETIONS_CAP
        } else {
            price.max_output_tokens.unwrap_or(AMPLE_OUTPUT)
        }
    }

    /// Some servers refuse a request whose prompt and cap together pass the window. Where the usual cap might, this is
    /// the most that the model can write with no cap, and a cap that is likely to fit.
    fn crowded_window(&self, price: &ModelPrice) -> Option<(u64, u64)> {
        let (InputBound::Tokens(input) | InputBound::ContextWindow { at_least: input }) = self.request.input_bound();
        let window = price.max_input_tokens.filter(|window| input.saturating_add(self.usual_cap(price)) > *window)?;
        let fitting = window.saturating_sub(input / LIKELY_BYTES_PER_TOKEN).max(self.request.min_output_cap());
        Some((window.min(price.max_output_tokens.unwrap_or(window)), fitting))
    }

    /// The cap that the request must carry to stay within what was `granted`.
    fn cap_to_send(&self, granted: Option<u64>, demand: &Demand, price: &ModelPrice) -> Option<u64> {
        let granted = granted.filter(|_| demand.quote.output > Rate(0))?;
        match self.crowded_window(price).filter(|_| self.request.output_cap().is_none()) {
            Some((whole, _)) if granted >= whole => None,
            Some((_, fitting)) => Some(granted.min(fitting)),
            None => Some(granted),
        }
    }

    fn rough_input(&self, price: &ModelPrice) -> u64 {
        let (own, referenced) = match self.request.input_bound() {
            InputBound::Tokens(tokens) => (tokens, Some(0)),
            InputBound::ContextWindow { at_least } => {
                (at_least, self.run.token_history.referenced_bound(self.request.references()))
            }
        };
        // Each text of an embeddings request has a window of its own.
        let window = price
            .max_input_tokens
            .filter(|_| !matches!(self.request.dialect(), Dialect::Embeddings | Dialect::GeminiEmbeddings));
        match referenced {
            Some(referenced) => own.saturating_add(referenced).min(window.unwrap_or(u64::MAX)),
            None => window.unwrap_or(WIDEST_CONTEXT.max(own)),
        }
    }

    pub(super) async fn tighter_input(&self, terms: &Terms) -> u64 {
        // Nothing bounds hosted tools, so a budget too small for the whole window does not rule them out.
        if let (true, InputBound::ContextWindow { at_least }) =
            (self.request.uses_hosted_tools(), self.request.input_bound())
        {
            return at_least.min(terms.input_tokens);
        }
        let counted =
            self.count().await.map(|tokens| tokens.saturating_add(tokens / 100 * COUNT_MARGIN_PERCENT + COUNT_MARGIN));
        let remembered = || self.run.token_history.conversation_bound(self.model, terms.fingerprint.as_ref());
        let tighter = counted.or_else(remembered).map(|tokens| tokens.saturating_add(terms.notice_tokens));
        tighter.map_or(terms.input_tokens, |tokens| tokens.min(terms.input_tokens))
    }

    /// Asks the provider's free token counter, where there is one.
    async fn count(&self) -> Option<u64> {
        let target = self.route.counter_target(self.model)?;
        let body = self.request.count_body(&Edits { model: self.renamed, ..Edits::default() })?;
        let (status, reply) = self.upstream.ask(target, self.headers.clone(), body).await.ok()?;
        counted_tokens(self.request.dialect(), &reply).filter(|tokens| status == StatusCode::OK && *tokens > 0)
    }

    /// Agents search an error for numbers such as 429 and then retry, so these messages have no digits.
    fn out_of_budget(&self, limit: Exhausted) -> Refusal {
        if !self.retry.is_optional {
            self.run.journal.exhausted(limit, &self.run.account.balance());
        }
        let message = match limit {
            Exhausted::Turns => "this run is out of budget: it has used all its turns. Raise max-turns to allow more.",
            Exhausted::Credits => {
                "this run is out of budget: too few AI credits are left for this call. Raise max-ai-credits to allow more."
            }
            Exhausted::CacheMisses => {
                "this run is out of budget: too many turns in a row read nothing from the prompt cache. Raise max-turn-cache-misses to allow more."
            }
            Exhausted::Daily => {
                "this repository or namespace is out of budget: its daily cap is reached, until midnight UTC. Ask the proxy's operator for a top-up, or to raise daily-ai-credits."
            }
            Exhausted::Monthly => {
                "this repository or namespace is out of budget: its monthly cap is reached. Ask the proxy's operator for a top-up, or to raise monthly-ai-credits."
            }
            Exhausted::TeamDaily => {
                "this team is out of budget: its daily cap is reached, until midnight UTC. Ask the proxy's operator for a top-up, or to raise the team's daily-ai-credits."
            }
            Exhausted::TeamMonthly => {
                "this team is out of budget: its monthly cap is reached. Ask the proxy's operator for a top-up, or to raise the team's monthly-ai-credits."
            }
            Exhausted::OverallDaily => {
                "the shared proxy is out of budget: its overall daily cap is reached, until midnight UTC. Ask its operator for a top-up, or to raise daily-ai-credits."
            }
            Exhausted::OverallMonthly => {
                "the shared proxy is out of budget: its overall monthly cap is reached. Ask its operator for a top-up, or to raise monthly-ai-credits."
            }
            Exhausted::Frozen => {
                "this run is out of budget: the proxy's operator has frozen its repository, namespace or team, or the whole proxy. Ask them to unfreeze it."
            }
        };
        Refusal::new(Code::OutOfBudget(limit), message)
    }
}
