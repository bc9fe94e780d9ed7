//! Requests, refusals and events. Every label here is a constant, a status or a provider that the operator named.

use http::StatusCode;
use tollgate_proxy::journal::AccessRecord;

use super::families::{Counters, Families};

pub(super) struct Traffic {
    egress: Counters<1>,
    refusals: Counters<1>,
    responses: Counters<2>,
    failures: Counters<2>,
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
    }

    pub(super) fn access(&self, record: &AccessRecord<'_>) {
        let decision = match (record.provider.as_deref(), record.code.as_deref()) {
            (Some(provider), None) => return self.answered(provider, record.status),
            (Some(_), Some(code)) if record.is_denied() => return self.refusal(code),
            (Some(provider), Some(code)) => return self.failures.with([provider, code]).inc(),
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
