//! Each model call as a span, by OpenTelemetry's conventions for generative AI. No span holds a prompt or a reply.

use std::time::Duration;

use jiff::Timestamp;
use ring::rand::{self, SystemRandom};
use serde_json::{Value, json};

use super::{AccessRecord, Charge};

const KIND_CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;

/// A span in OTLP's JSON form, less its trace.
pub(super) fn of_charge(charge: &Charge<'_>, run: &str, attribution: &[(&'static str, String)]) -> Value {
    let tokens = &charge.tokens;
    let attributes = [
        ("gen_ai.request.model", json!(charge.requested_model)),
        ("gen_ai.response.model", json!(format!("{:.256}", charge.model))),
        ("gen_ai.usage.input_tokens", json!(tokens.all_input())),
        ("gen_ai.usage.output_tokens", json!(tokens.output)),
        ("gen_ai.usage.cache_read.input_tokens", json!(tokens.cache_read)),
        ("gen_ai.usage.cache_creation.input_tokens", json!(tokens.cache_write)),
        ("error.type", json!((charge.status == 0).then_some("no_answer"))),
        ("tollgate.ai_credits", json!(charge.cost.credits())),
        ("tollgate.estimated", json!(charge.estimated)),
        ("tollgate.provider_request_id", json!(charge.provider_request_id)),
    ];
    let call = Call { provider: charge.provider, path: charge.path, status: charge.status, duration: charge.duration };
    call.span(charge.requested_model, attributes, run, attribution)
}

/// A call that Tollgate or the provider refused, and that cost nothing.
pub(super) fn of_failure(record: &AccessRecord<'_>, attribution: &[(&'static str, String)]) -> Option<Value> {
    let provider = record
        .provider
        .as_deref()
        .filter(|_| record.method == "POST" && (record.code.is_some() || record.status >= 400))?;
    let cause = record.code.as_deref().map_or_else(|| record.status.to_string(), str::to_owned);
    let attributes =
        [("error.type", json!(cause)), ("tollgate.provider_request_id", json!(record.provider_request_id))];
    let call = Call { provider, path: &record.url, status: record.status, duration: Duration::ZERO };
    Some(call.span("", attributes, &record.run, attribution))
}

struct Call<'a> {
    provider: &'a str,
    path: &'a str,
    status: u16,
    duration: Duration,
}

impl Call<'_> {
    fn span(
        &self,
        model: &str,
        own: impl IntoIterator<Item = (&'static str, Value)>,
        run: &str,
        attribution: &[(&'static str, String)],
    ) -> Value {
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
            ("gen_ai.operation.name", json!(operation)),
            ("gen_ai.provider.name", json!(provider)),
            ("http.response.status_code", json!(Some(self.status).filter(|status| *status > 0))),
            ("tollgate.run", json!(run)),
        ];
        let mut attributes =
            Vec::from_iter(common.into_iter().chain(own).filter_map(|(name, value)| attribute(name, &value)));
        attributes.extend(
            attribution.iter().filter_map(|(name, value)| attribute(&format!("tollgate.{name}"), &json!(value))),
        );
        let has_failed = attributes.iter().any(|attribute| attribute["key"] == "error.type");
        let id = rand::generate(&SystemRandom::new()).expect("the system has a random source");
        let end = Timestamp::now().as_nanosecond();
        json!({
            "spanId": hex::encode::<[u8; 8]>(id.expose()),
            "name": format!("{operation} {model}").trim_end(),
            "kind": KIND_CLIENT,
            "startTimeUnixNano": (end - self.duration.as_nanos().cast_signed()).to_string(),
            "endTimeUnixNano": end.to_string(),
            "attributes": attributes,
            "status": { "code": if has_failed { STATUS_ERROR } else { 0 } },
        })
    }
}

pub(super) fn attribute(name: &str, value: &Value) -> Option<Value> {
    let value = match value {
        Value::String(_) => json!({ "stringValue": value }),
        Value::Bool(_) => json!({ "boolValue": value }),
        Value::Number(number) if number.is_f64() => json!({ "doubleValue": value }),
        Value::Number(number) => json!({ "intValue": number.as_i64().unwrap_or(i64::MAX).to_string() }),
        _ => return None,
    };
    Some(json!({ "key": name, "value": value }))
}
