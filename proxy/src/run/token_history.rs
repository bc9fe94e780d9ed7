//! What providers reported for earlier requests, which bounds later ones more tightly than their size does.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tollgate_dialects::request::Fingerprint;

/// Enough for each of many sub-agents to find its last turn.
const MAX_KEPT: usize = 64;

#[derive(Default)]
pub(crate) struct TokenHistory {
    /// Model, conversation, and its input tokens. The newest is first.
    conversations: Mutex<VecDeque<(String, Fingerprint, u64)>>,
    /// The id of a stored response, and its input and output tokens.
    responses: Mutex<VecDeque<(String, u64)>>,
    has_seen_a_break: AtomicBool,
}

impl TokenHistory {
    pub(crate) fn note_break(&self) {
        self.has_seen_a_break.store(true, Ordering::Relaxed);
    }

    /// A call of this run has broken off, so it pays to keep what bounds the next one that does.
    pub(crate) fn has_seen_a_break(&self) -> bool {
        self.has_seen_a_break.load(Ordering::Relaxed)
    }

    pub(crate) fn note_conversation(&self, model: &str, fingerprint: Fingerprint, input_tokens: u64) {
        keep(&self.conversations, (model.to_owned(), fingerprint, input_tokens));
    }

    pub(crate) fn note_response(&self, id: String, tokens: u64) {
        keep(&self.responses, (id, tokens));
    }

    /// The most input tokens in a conversation that only adds to an earlier one.
    pub(crate) fn conversation_bound(&self, model: &str, fingerprint: Option<&Fingerprint>) -> Option<u64> {
        let fingerprint = fingerprint?;
        let conversations = self.conversations.lock();
        let same_model = conversations.iter().filter(|(earlier_model, ..)| earlier_model == model);
        same_model
            .filter_map(|(_, earlier, tokens)| Some(tokens.saturating_add(fingerprint.growth_since(earlier)?)))
            .min()
    }

    /// The most tokens that these stored responses bring in, if all are known.
    pub(crate) fn referenced_bound(&self, ids: &[String]) -> Option<u64> {
        let responses = self.responses.lock();
        let tokens = |id: &String| responses.iter().find(|(known, _)| known == id).map(|(_, tokens)| *tokens);
        ids.first()?;
        ids.iter().try_fold(0_u64, |sum, id| Some(sum.saturating_add(tokens(id)?)))
    }
}

fn keep<T>(list: &Mutex<VecDeque<T>>, item: T) {
    let mut list = list.lock();
    list.truncate(MAX_KEPT - 1);
    list.push_front(item);
}
