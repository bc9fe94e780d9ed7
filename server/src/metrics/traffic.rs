//! Requests, refusals and events. Every label here is a constant, a status or a provider that the operator named.

use std::collections::HashMap;

use http::StatusCode;
use parking_lot::Mutex;
use tollgate_proxy::journal::AccessRecord;

use super::families::{Counters, Families};

/// From this many failed calls in a row, a provider counts as failing.
const FAILING_FROM: u64 = 3;

/// A provider's failed calls. A call that succeeds never comes here, so its counter tells whether there was one.
#[derive(Default)]
struct Streak {
    successes_before: u64,
    in_a_row: u64,
    in_all: u64,
}

pub(super) struct Traffic {
    streaks: Mutex<HashMap<String, Streak>>,
    egress: Counters<1>,
    refusals: Counters<1>,
    pub(super) responses: Counters<2>,
    pub(super) failures: Counters<2>,
    events: Counters<1>,
}

impl Traffic {
    pub(super) fn new(families: &Families) -> Self {
        let counter = |name, help, label| families.counter(name, help, [label]);
        let by_provider = |name, help, label| families.counter(name, help, ["provider", label]);
        let egress = counter("egress_total", "Requests and tunnels to hosts other than providers.", "decision");
        for decision in ["allowed", "unlisted", "refused", "failed"] {
            egress.with([decision]);
        }
        Self {
            egress,
            streaks: Mutex::default(),
            refusals: counter("refusals_total", "What Tollgate refused, by its x-tollgate-refusal code.", "code"),
            responses: by_provider("upstream_responses_total", "Answers from providers.", "status"),
            failures: by_provider("upstream_failures_total", "Calls to providers that got no usable answer.", "code"),
            events: counter("events_total", "Events of runs, as in the event log.", "type"),
        }
    }

    pub(super) fn answered(&self, provider: &str, status: u16) {
        if let Ok(status) = StatusCode::from_u16(status) {
            self.responses.with([provider, status.as_str()]).inc();
        }
        if status >= 400 {
            self.note_failure(provider);
        }
    }

    fn successes(&self, provider: &str) -> u64 {
        self.responses.with([provider, "200"]).get()
    }

    #[cold]
    fn note_failure(&self, provider: &str) {
        let (successes, mut streaks) = (self.successes(provider), self.streaks.lock());
        let streak = streaks.entry(provider.to_owned()).or_default();
        let in_a_row = if streak.successes_before == successes { streak.in_a_row + 1 } else { 1 };
        *streak = Streak { successes_before: successes, in_a_row, in_all: streak.in_all + 1 };
    }

    /// The providers whose latest calls have all failed, each with its failures since the start.
    pub(super) fn each_failing(&self, mut visit: impl FnMut(&str, u64)) {
        for (provider, streak) in self.streaks.lock().iter() {
            if streak.in_a_row >= FAILING_FROM && streak.successes_before == self.successes(provider) {
                visit(provider, streak.in_all);
            }
        }
    }

    pub(super) fn access(&self, record: &AccessRecord<'_>) {
        let decision = match (record.provider.as_deref(), record.code.as_deref()) {
            (Some(provider), None) => return self.answered(provider, record.status),
            (Some(_), Some(code)) if record.is_denied() => return self.refusal(code),
            (Some(provider), Some(code)) => {
                self.note_failure(provider);
                return self.failures.with([provider, code]).inc();
            }
            (None, Some(code)) if record.is_denied() => {
                self.refusal(code);
                "refused"
            }
            (None, Some(_)) => "failed",
            (None, None) if record.unlisted => "unlisted",
            (None, None) => "allowed",
        };
        self.egress.with([decision]).inc();
    }

    pub(super) fn refusal(&self, code: &str) {
        self.refusals.with([code]).inc();
    }

    pub(super) fn event(&self, kind: &str) {
        self.events.with([kind]).inc();
    }
}
