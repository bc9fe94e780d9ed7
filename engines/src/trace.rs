//! One account of a session, whichever engine ran it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Definition;
use crate::adapter::{self, Adapter};

pub const TRACE_FILE: &str = "agent-session.jsonl";
/// An engine with no adapter answers with all of its output, of which the end is kept.
const MAX_PLAIN_OUTPUT: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Start { run: String, engine: String, version: Option<String>, model: Option<String> },
    Resume { attempt: u32 },
    Message { role: String, text: String },
    ToolCall { id: String, name: String, input: Value },
    ToolResult { id: String, outcome: Outcome, output: String },
    PermissionDenied { id: String, message: String },
    ProviderError { status: Option<u16>, message: String },
    BackgroundTask { id: String, state: String, description: String },
    Result { outcome: Outcome, text: Option<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Error,
    Denied,
    /// The engine did not say.
    Unknown,
}

/// What a line of an engine's output amounts to.
pub(crate) enum Parsed {
    Event(Event),
    /// A piece of a message that is still being written.
    Fragment(String),
    /// The engine's own verdict, and its answer if it states one.
    Ended {
        ok: bool,
        answer: Option<String>,
    },
}

/// How one start of an engine ended.
#[derive(Debug, PartialEq)]
pub struct Ending {
    pub outcome: Outcome,
    pub answer: Option<String>,
    /// The error that the engine did not get past.
    pub error: Option<String>,
    /// Trying again may help.
    pub transient: bool,
}

/// Follows the output of one start of an engine.
#[derive(Default)]
pub struct Transcript {
    adapter: Option<&'static dyn Adapter>,
    plain: String,
    fragments: String,
    open_calls: BTreeSet<String>,
    answer: Option<String>,
    error: Option<(Option<u16>, String)>,
    verdict: Option<bool>,
}

impl Transcript {
    pub fn new(definition: &Definition) -> Self {
        Self { adapter: adapter::of(definition), ..Self::default() }
    }

    pub fn read(&mut self, line: &str) -> Vec<Event> {
        let parsed = serde_json::from_str::<Value>(line).ok().filter(|value| value["type"].is_string());
        let Some((adapter, value)) = self.adapter.zip(parsed) else {
            self.plain.extend([line, "\n"]);
            if self.plain.len() > 2 * MAX_PLAIN_OUTPUT {
                self.plain.drain(..self.plain.ceil_char_boundary(MAX_PLAIN_OUTPUT));
            }
            return Vec::new();
        };
        let mut events = Vec::new();
        for heard in adapter.read(&value) {
            match heard {
                Parsed::Fragment(text) if self.fragments.len() < MAX_PLAIN_OUTPUT => self.fragments.push_str(&text),
                Parsed::Fragment(_) => {}
                Parsed::Event(event) => {
                    self.end_message(&mut events);
                    self.note(event, &mut events);
                }
                Parsed::Ended { ok, answer } => {
                    self.end_message(&mut events);
                    self.verdict = Some(ok);
                    self.answer = answer.or(self.answer.take());
                }
            }
        }
        events
    }

    /// The engine has given its verdict, and has done nothing since.
    pub fn has_ended(&self) -> bool {
        self.verdict.is_some()
    }

    /// `status` is the engine's exit status, unless it was stopped.
    pub fn finish(mut self, status: Option<u8>) -> (Vec<Event>, Ending) {
        let mut events = Vec::new();
        self.end_message(&mut events);
        if self.answer.is_none() && !self.plain.trim().is_empty() {
            let text = self.plain.trim_end().to_owned();
            self.answer = Some(text.clone());
            events.push(Event::Message { role: "assistant".into(), text });
        }
        let unanswered = |id| Event::ToolResult { id, outcome: Outcome::Unknown, output: String::new() };
        events.extend(self.open_calls.into_iter().map(unanswered));
        let outcome = match (status, self.verdict) {
            (Some(1..), _) | (_, Some(false)) => Outcome::Error,
            (_, Some(true)) => Outcome::Ok,
            (Some(0), None) if self.error.is_some() => Outcome::Error,
            (Some(0), None) => Outcome::Ok,
            (None, None) => Outcome::Unknown,
        };
        let error = self.error.filter(|_| outcome != Outcome::Ok);
        let by_exit = self.adapter.zip(status).and_then(|(adapter, status)| adapter.provider_status(status));
        let transient = error.as_ref().is_some_and(|(stated, message)| is_transient(stated.or(by_exit), message));
        (events, Ending { outcome, answer: self.answer, error: error.map(|(_, message)| message), transient })
    }

    fn end_message(&mut self, events: &mut Vec<Event>) {
        let text = std::mem::take(&mut self.fragments);
        self.note(Event::Message { role: "assistant".into(), text }, events);
    }

    fn note(&mut self, event: Event, events: &mut Vec<Event>) {
        match &event {
            Event::Message { text, .. } if text.trim().is_empty() => return,
            Event::Message { role, text } if role == "assistant" => {
                (self.answer, self.error, self.verdict) = (Some(text.clone()), None, None);
            }
            Event::ToolCall { id, .. } => {
                (self.error, self.verdict) = (None, None);
                // Some engines name a call both when it starts and when it ends.
                if !self.open_calls.insert(id.clone()) {
                    return;
                }
            }
            Event::ToolResult { id, outcome, output } => {
                self.open_calls.remove(id);
                if *outcome == Outcome::Denied {
                    events.push(Event::PermissionDenied { id: id.clone(), message: output.clone() });
                }
            }
            Event::ProviderError { status, message } => {
                let error = Some((*status, message.clone()));
                if std::mem::replace(&mut self.error, error.clone()) == error {
                    return;
                }
            }
            _ => {}
        }
        events.push(event);
    }
}

fn is_transient(status: Option<u16>, message: &str) -> bool {
    const SIGNS: [&str; 7] =
        ["overloaded", "high demand", "connection", "disconnected", "timed out", "terminated", "fetch failed"];
    match status {
        Some(status) => matches!(status, 408 | 429 | 500..=599),
        None => SIGNS.iter().any(|sign| message.to_lowercase().contains(sign)),
    }
}

/// Engines that have no field for the status put it in the message.
pub(crate) fn provider_error(status: &Value, message: &str) -> Parsed {
    let words = message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let named = || words.filter_map(|word| word.parse().ok()).find(|number| (400..600).contains(number));
    let status = status.as_u64().and_then(|status| status.try_into().ok()).or_else(named);
    Parsed::Event(Event::ProviderError { status, message: message.to_owned() })
}
