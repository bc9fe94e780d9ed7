//! The body that goes upstream.

use bytes::Bytes;

use super::{MIN_THINKING_BUDGET, Request, model_name};
use crate::Dialect;
use crate::json::Span;
use crate::json::splice::{self, Splice, quote};
use crate::route::Server;

#[derive(Clone, Copy, Debug, Default)]
pub struct Edits<'a> {
    pub model: Option<&'a str>,
    /// Lowers the cap or adds one. It never raises one.
    pub output_cap: Option<u64>,
    /// Pins the standard tier where [`Request::exposure`] gives none.
    pub standard_tier: bool,
    /// Text for the model, added at the end of the conversation if [`Request::takes_notice`].
    pub notice: Option<&'a str>,
}

impl Request {
    /// The pieces of the body to send. Apart from the edits, hosted tools go and a stream's usage is switched on.
    pub fn rewrite(&self, edits: &Edits) -> Vec<Bytes> {
        let mut splices = self.input_splices(edits);
        let model = edits.model.or(self.model()).unwrap_or_default();
        if self.can_cap_output() {
            self.cap_output(edits.output_cap, model, &mut splices);
        }
        if self.forces_usage() {
            self.force_usage(&mut splices);
        }
        if edits.standard_tier && self.exposure().tier.is_none() {
            match &self.found.automatic_tier {
                Some(span) => splices.push(Splice::Replace(span.clone(), quote("default"))),
                None => self.add(&self.found.root, "service_tier", &quote("default"), &mut splices),
            }
        }
        // A prediction only saves time, and its rejected tokens are billed as output beyond the cap.
        splices.extend(self.found.prediction.clone().map(Splice::Remove));
        if splices.is_empty() {
            return vec![self.body.clone()];
        }
        splice::apply(&self.body, 0..self.body.len(), splices)
    }

    /// The edits that change what the model reads, and so apply to the counter too.
    pub(super) fn input_splices(&self, edits: &Edits) -> Vec<Splice> {
        let removes = !self.removed_tools().is_empty();
        let mut splices = if removes { self.found.without_hosted.clone() } else { Vec::new() };
        // Where the URL names the model, the body must not name another for a gateway to prefer.
        if let Some(model) = edits.model.or(self.model()) {
            for named in &self.found.models {
                let resource = if self.api.is_google() { named.value.rfind("models/") } else { None };
                let (path, name) = named.value.split_at(resource.map_or(0, |at| at + "models/".len()));
                if name != model && named.value != model {
                    let path = if model.contains('/') { "" } else { path };
                    splices.push(Splice::Replace(named.span.clone(), quote(&[path, model].concat())));
                }
            }
        }
        splices.extend_from_slice(&self.restored);
        if let Some(notice) = edits.notice {
            splices.extend(self.notice_splices(notice).into_iter().flatten());
        }
        splices
    }

    fn cap_output(&self, limit: Option<u64>, model: &str, splices: &mut Vec<Splice>) {
        // To some servers a cap of zero is no cap.
        let limit = limit.map(|limit| limit.max(1));
        let Some(cap) = self.client_cap().into_iter().chain(limit).min() else { return };
        for higher in self.found.caps.iter().filter(|given| given.value > cap) {
            splices.push(Splice::Replace(higher.span.clone(), cap.to_string()));
        }
        if let (Some(budget), Some(limit)) = (&self.found.thinking_budget, limit)
            && budget.value >= limit
            && self.output_cap().is_none_or(|own| own > limit)
        {
            splices.push(Splice::Replace(budget.span.clone(), (limit - 1).max(MIN_THINKING_BUDGET).to_string()));
        }

        let binding = self.binding_caps(model);
        if self.found.caps.iter().any(|given| binding.contains(&given.name)) {
            // A -1 beside it could win.
            if matches!(self.dialect, Dialect::Chat | Dialect::Completions) && self.found.has_endless_cap {
                ["max_tokens", "max_completion_tokens"].iter().for_each(|name| self.remove_null(name, splices));
            }
            return;
        }
        // Many servers refuse a request that has both of Chat's fields.
        if matches!(self.dialect, Dialect::Chat | Dialect::Completions) {
            splices.extend(self.found.caps.iter().map(|other| Splice::Remove(other.member.clone())));
            let others = ["max_tokens", "max_completion_tokens"].into_iter().filter(|other| *other != binding[0]);
            others.for_each(|other| self.remove_null(other, splices));
        }
        match (self.dialect, &self.found.generation_config) {
            (Dialect::Gemini, Some(config)) => {
                self.remove_null("max_output_tokens", splices);
                self.add(config, "maxOutputTokens", &cap.to_string(), splices);
            }
            (Dialect::Gemini, None) => {
                self.remove_null("generation_config", splices);
                self.add(&self.found.root, "generationConfig", &format!(r#"{{"maxOutputTokens":{cap}}}"#), splices);
            }
            (Dialect::Converse, Some(config)) => self.add(config, binding[0], &cap.to_string(), splices),
            (Dialect::Converse, None) => {
                self.add(&self.found.root, "inferenceConfig", &format!(r#"{{"maxTokens":{cap}}}"#), splices);
            }
            _ => self.add(&self.found.root, binding[0], &cap.to_string(), splices),
        }
    }

    /// The fields that this server either obeys or rejects, but does not ignore. The first is the one to add.
    fn binding_caps(&self, model: &str) -> &'static [&'static str] {
        let server = self.route.server;
        match self.dialect {
            Dialect::Messages | Dialect::Completions => &["max_tokens"],
            Dialect::Converse if self.route.is_invoke() => &["maxTokens", "max_new_tokens"],
            Dialect::Converse => &["maxTokens"],
            Dialect::Chat if server == Server::AzureEarly => &["max_tokens"],
            Dialect::Chat if !self.api.quirks.cap_fields.is_empty() => self.api.quirks.cap_fields,
            // Copilot's models from before reasoning take the older field, as other makers' do.
            Dialect::Chat
                if server == Server::Copilot && (model.starts_with("gpt-4") || model.starts_with("gpt-3")) =>
            {
                &["max_tokens"]
            }
            Dialect::Chat if model_name::is_openai(model) || matches!(server, Server::Azure | Server::AzureDated) => {
                &["max_completion_tokens", "max_tokens"]
            }
            Dialect::Chat => &["max_tokens"],
            _ => &["max_output_tokens"],
        }
    }

    fn force_usage(&self, splices: &mut Vec<Splice>) {
        match (&self.found.stream_options, &self.found.include_usage) {
            (_, Some(off)) => splices.push(Splice::Replace(off.span.clone(), "true".to_owned())),
            (Some(options), None) => self.add(options, "include_usage", "true", splices),
            (None, None) => self.add(&self.found.root, "stream_options", r#"{"include_usage":true}"#, splices),
        }
    }

    fn add(&self, object: &Span, name: &str, value: &str, splices: &mut Vec<Splice>) {
        self.remove_null(name, splices);
        splices.push(Splice::append(object, format!(r#""{name}":{value}"#)));
    }

    fn remove_null(&self, name: &str, splices: &mut Vec<Splice>) {
        let nulls = self.found.nulls.iter().filter(|(null, _)| *null == name);
        splices.extend(nulls.map(|(_, member)| Splice::Remove(member.clone())));
    }
}
