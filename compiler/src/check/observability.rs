//! `observability`: the collector to which the agent's proxy sends its spans.

use super::{Checker, Workflow};
use crate::yaml::{Field, Node};

impl Checker<'_> {
    pub(super) fn observability(&self, workflow: &mut Workflow) {
        let table = self.top.get("observability").table();
        let otlp = table.get("otlp").table();
        table.ignore_others(|_| true, "only `otlp` is read");
        // A secret that is not set turns tracing off, which is what every choice here comes to.
        let _ = otlp.get("if-missing").text();
        let (mut endpoint, mut headers) = (otlp.get("endpoint"), otlp.get("headers"));
        otlp.ignore_others(|_| true, "only `endpoint` and `headers` are read");
        if endpoint.is_list() || endpoint.is_map() {
            let mut collectors = endpoint.items().into_iter();
            let Some(first) = collectors.next() else { return };
            collectors.for_each(|other| other.ignore("spans go to the first collector alone"));
            let first = first.table();
            (endpoint, headers) = (first.get("url").required(), first.get("headers"));
        }
        let Some(url) = endpoint.text() else { return };
        workflow.agent.tracing = Node::empty_map();
        workflow.agent.tracing.set("OTEL_EXPORTER_OTLP_ENDPOINT", url);
        workflow.agent.tracing.set_some("OTEL_EXPORTER_OTLP_HEADERS", as_list(&headers));
    }
}

/// Headers as `name=value,name=value`, from a table or from text in that form.
fn as_list(headers: &Field<'_>) -> Option<String> {
    if !headers.is_map() {
        return headers.text();
    }
    headers.text_map().iter().map(|(name, value)| format!("{name}={value}")).reduce(|all, next| format!("{all},{next}"))
}
