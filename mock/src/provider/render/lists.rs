//! Model lists.

use serde_json::{Value, json};

use super::{CREATED, turn::COPILOT_BATCH};
use crate::{
    origin::Response,
    provider::{
        Seen, Vendor,
        models::{self, MODELS, Model},
    },
};

pub(super) fn all(seen: &Seen) -> Response {
    let maker = if seen.vendor == Vendor::Vertex { Vendor::Gemini } else { seen.vendor };
    let offered = MODELS.iter().filter(|model| maker == Vendor::Copilot || model.maker == maker);
    let entries: Vec<_> = offered.map(|model| entry(seen.vendor, &listed_id(seen.vendor, model), model)).collect();
    Response::json(&match seen.vendor {
        Vendor::Anthropic => {
            let (first, last) = (entries.first().map(|e| &e["id"]), entries.last().map(|e| &e["id"]));
            json!({ "data": entries, "has_more": false, "first_id": first, "last_id": last })
        }
        Vendor::OpenAi | Vendor::Copilot | Vendor::Bedrock => json!({ "object": "list", "data": entries }),
        Vendor::Gemini => json!({ "models": entries }),
        Vendor::Vertex => json!({ "publisherModels": entries }),
    })
}

pub(super) fn one(seen: &Seen) -> Response {
    Response::json(&entry(seen.vendor, &seen.model, models::priced_as(&seen.model)))
}

/// Copilot writes Claude's versions with a dot.
fn listed_id(vendor: Vendor, model: &Model) -> String {
    match model.id.rsplit_once('-') {
        Some((name, minor)) if (vendor, model.maker) == (Vendor::Copilot, Vendor::Anthropic) => {
            format!("{name}.{minor}")
        }
        _ => model.id.into(),
    }
}

fn entry(vendor: Vendor, id: &str, model: &Model) -> Value {
    match vendor {
        Vendor::Anthropic => json!({
            "type": "model",
            "id": id,
            "display_name": id,
            "created_at": "2027-01-01T00:00:00Z",
            "max_input_tokens": model.context_window,
            "max_tokens": model.max_output,
        }),
        Vendor::OpenAi | Vendor::Bedrock => {
            json!({ "object": "model", "id": id, "created": CREATED, "owned_by": "system" })
        }
        Vendor::Gemini => json!({
            "name": format!("models/{id}"),
            "displayName": id,
            "inputTokenLimit": model.context_window,
            "outputTokenLimit": model.max_output.max(1),
            "supportedGenerationMethods":
                [if model.max_output == 0 { "embedContent" } else { "generateContent" }, "countTokens"],
        }),
        Vendor::Vertex => json!({ "name": format!("publishers/google/models/{id}") }),
        Vendor::Copilot => copilot_entry(id, model),
    }
}

fn copilot_entry(id: &str, model: &Model) -> Value {
    let (maker, endpoints): (_, &[&str]) = match model.maker {
        _ if model.max_output == 0 => ("Azure OpenAI", &["/embeddings"]),
        Vendor::Anthropic => ("Anthropic", &["/v1/messages", "/chat/completions"]),
        Vendor::OpenAi if models::reasons(id) => ("OpenAI", &["/responses", "/chat/completions"]),
        Vendor::OpenAi | Vendor::Bedrock => ("OpenAI", &["/chat/completions"]),
        _ => ("Google", &["/chat/completions"]),
    };
    let standard_up_to = model.long_context_above.unwrap_or(model.context_window);
    let mut prices = json!({ "batch_size": COPILOT_BATCH, "default": copilot_tier(model, standard_up_to) });
    if model.long_context_above.is_some() {
        prices["long_context"] = copilot_tier(model, model.context_window);
    }
    json!({
        "object": "model",
        "id": id,
        "name": id,
        "version": id,
        "vendor": maker,
        "preview": false,
        "model_picker_enabled": model.max_output > 0,
        "policy": { "state": "enabled" },
        "supported_endpoints": endpoints,
        "billing": { "token_prices": prices },
        "capabilities": {
            "object": "model_capabilities",
            "type": if model.max_output == 0 { "embeddings" } else { "chat" },
            "family": id,
            "tokenizer": "o200k_base",
            "supports": { "streaming": true, "tool_calls": true, "parallel_tool_calls": true },
            "limits": {
                "max_context_window_tokens": model.context_window + model.max_output,
                "max_prompt_tokens": model.context_window,
                "max_output_tokens": model.max_output,
            },
        },
    })
}

/// Prices are in credits per batch.
fn copilot_tier(model: &Model, max_prompt_tokens: u64) -> Value {
    let rates = model.rates(max_prompt_tokens);
    let credits = |rate: u64| (rate * COPILOT_BATCH) as f64 / 1e7;
    json!({
        "input_price": credits(rates.input),
        "cache_read_price": credits(rates.cache_read),
        "cache_write_price": credits(rates.cache_write),
        "output_price": credits(rates.output),
        "max_prompt_tokens": max_prompt_tokens,
    })
}
