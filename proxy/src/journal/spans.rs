//! Each model call as a span, by OpenTelemetry's conventions for generative AI. No span holds a prompt or a reply.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;
use ring::rand::{self, SystemRandom};

use self::Scalar::{Count, Flag, Fraction, Text};
use super::{AccessRecord, Charge};

const MAX_MODEL_NAME: usize = 256;
const ERROR_TYPE: &str = "error.type";

pub(super) struct Span<'a> {
    pub(super) id: [u8; 8],
    pub(super) name: String,
    /// In nanoseconds of Unix time.
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) attributes: Vec<Attribute<'a>>,
    pub(super) has_failed: bool,
}

pub(super) type Attribute<'a> = (Cow<'a, str>, Scalar<'a>);

pub(super) enum Scalar<'a> {
    Text(Cow<'a, str>),
    Flag(bool),
    Count(u64),
    Fraction(f64),
}

pub(super) fn text(text: &str) -> Scalar<'_> {
    Text(text.into())
}

pub(super) fn of_charge<'a>(charge: &Charge<'a>, run: &'a str, attribution: &'a [(&str, String)]) -> Span<'a> {
    let (tokens, model) = (&charge.tokens, charge.model);
    let attributes = [
        ("gen_ai.request.model", Some(text(charge.requested_model))),
        ("gen_ai.response.model", Some(text(&model[..model.floor_char_boundary(MAX_MODEL_NAME)]))),
        ("gen_ai.usage.input_tokens", Some(Count(tokens.all_input()))),
        ("gen_ai.usage.output_tokens", Some(Count(tokens.output))),
        ("gen_ai.usage.cache_read.input_tokens", Some(Count(tokens.cache_read))),
        ("gen_ai.usage.cache_creation.input_tokens", Some(Count(tokens.cache_write))),
        (ERROR_TYPE, (charge.status == 0).then_some(text("no_answer"))),
        ("tollgate.ai_credits", Some(Fraction(charge.cost.credits()))),
        ("tollgate.estimated", Some(Flag(charge.estimated))),
        ("tollgate.provider_request_id", charge.provider_request_id.map(text)),
    ];
    let call = Call { provider: charge.provider, path: charge.path, status: charge.status, duration: charge.duration };
    call.span(charge.requested_model, attributes, run, attribution)
}

/// A call that Tollgate or the provider refused, and that cost nothing.
pub(super) fn of_failure<'a>(record: &'a AccessRecord<'_>, attribution: &'a [(&str, String)]) -> Option<Span<'a>> {
    let provider = record
        .provider
        .as_deref()
        .filter(|_| record.method == "POST" && (record.code.is_some() || record.status >= 400))?;
    let attributes = [
        (ERROR_TYPE, Some(Text(record.code.as_deref().map_or_else(|| record.status.to_string().into(), Cow::from)))),
        ("tollgate.provider_request_id", record.provider_request_id.as_deref().map(text)),
    ];
    let call = Call { provider, path: &record.url, status: record.status, duration: Duration::ZERO };
    Some(call.span("", attributes, &record.run, attribution))
}

struct Call<'a> {
    provider: &'a str,
    path: &'a str,
    status: u16,
    duration: Duration,
}

impl<'a> Call<'a> {
    fn span(
        &self,
        model: &str,
        own: impl IntoIterator<Item = (&'static str, Option<Scalar<'a>>)>,
        run: &'a str,
        attribution: &'a [(&str, String)],
    ) -> Span<'a> {
        let operation = match self.path.rsplit(['/', ':']).next().unwrap_or_default().to_lowercase() {
            verb if verb.contains("embed") => "embeddings",
            verb if verb.ends_with("generatecontent") => "generate_content",
            _ => "chat",
        };
        let provider = match self.provider {
            "gemini" => "gcp.gemini",
            "vertex" => "gcp.vertex_ai",
            "bedrock" => "aws.bedrock",
            "azure" => "azure.ai.openai",
            other => other,
        };
        let common = [
            ("gen_ai.operation.name", Some(text(operation))),
            ("gen_ai.provider.name", Some(text(provider))),
            ("http.response.status_code", (self.status > 0).then_some(Count(self.status.into()))),
            ("tollgate.run", Some(text(run))),
        ];
        let known = common.into_iter().chain(own).filter_map(|(name, value)| Some((name.into(), value?)));
        let owners = attribution.iter().map(|(name, value)| (["tollgate.", name].concat().into(), text(value)));
        let attributes: Vec<Attribute<'a>> = known.chain(owners).collect();
        let end = Timestamp::now().as_nanosecond() as u64;
        Span {
            id: rand::generate(&SystemRandom::new()).expect("the system has a random source").expose(),
            name: [operation, " ", model].concat().trim_end().to_owned(),
            start: end.saturating_sub(self.duration.as_nanos() as u64),
            end,
            has_failed: attributes.iter().any(|(name, _)| name == ERROR_TYPE),
            attributes,
        }
    }
}
