//! What the real providers refuse.

use serde_json::Value;

use super::{Call, Config, Dialect, Seen, Vendor, bedrock, models};

const OAUTH_TOKEN_PREFIX: &str = "sk-ant-oat";
const MIN_THINKING_BUDGET: u64 = 1024;
const MIN_RESPONSES_CAP: u64 = 16;
const MAX_CHOICES: u64 = 128;

const MESSAGES_COUNTER_FIELDS: &str = "model messages system tools tool_choice thinking mcp_servers context_management output_config output_format \
     cache_control speed";
const RESPONSES_COUNTER_FIELDS: &str = "model input instructions tools tool_choice parallel_tool_calls previous_response_id conversation reasoning text \
     truncation personality";
const GEMINI_COUNTER_FIELDS: &str = "contents generateContentRequest generate_content_request";
const VERTEX_COUNTER_FIELDS: &str =
    "model contents instances tools systemInstruction system_instruction generationConfig generation_config";

pub(super) struct Rejection {
    pub(super) status: u16,
    pub(super) message: String,
}

fn refuse_if(fault: bool, status: u16, message: &str) -> Result<(), Rejection> {
    if fault { Err(Rejection { status, message: message.into() }) } else { Ok(()) }
}

fn invalid_if(fault: bool, message: &str) -> Result<(), Rejection> {
    refuse_if(fault, 400, message)
}

pub(super) fn check(seen: &Seen, key: &str, config: &Config) -> Result<(), Rejection> {
    refuse_if(seen.call == Call::Unknown, 404, "The stand-in has no such route.")?;
    if !key.is_empty() && !is_authenticated(seen, key, config) {
        // Google alone takes a bad API key for a bad argument.
        let status = match seen.vendor {
            Vendor::Gemini => 400,
            Vendor::Bedrock => 403,
            _ => 401,
        };
        return refuse_if(true, status, "API key not valid: it is missing, wrong or in the wrong header.");
    }
    let versioned = seen.vendor != Vendor::Anthropic || seen.header("anthropic-version").is_some();
    invalid_if(!versioned, "anthropic-version: header is required")?;
    if matches!(seen.call, Call::ListModels | Call::GetModel) {
        return Ok(());
    }
    invalid_if(!seen.json.is_object(), "The request body is not a JSON object.")?;
    invalid_if(seen.model.is_empty(), "model: Field required")?;
    match seen.call {
        Call::CountTokens => check_counter(seen),
        Call::Inference => check_inference(seen),
        _ => Ok(()),
    }
}

fn is_authenticated(seen: &Seen, key: &str, config: &Config) -> bool {
    let exchanged = config.accept_token.as_ref().is_some_and(|accept| accept(seen));
    let bearer = seen.bearer() == Some(key);
    if let Some(header) = &config.key_header {
        return exchanged || seen.header(header) == Some(key);
    }
    // A second credential is checked too, so a placeholder that was left in fails the call.
    let credentials = ["authorization", "x-api-key", "x-goog-api-key"].into_iter().filter_map(|name| seen.header(name));
    if credentials.count() + usize::from(seen.query("key").is_some()) > 1 {
        return false;
    }
    let google_key = seen.header("x-goog-api-key") == Some(key) || seen.query("key").as_deref() == Some(key);
    match seen.vendor {
        Vendor::Anthropic if exchanged || key.starts_with(OAUTH_TOKEN_PREFIX) => {
            (exchanged || bearer) && seen.has_beta("oauth-")
        }
        // Anthropic's own SDK sends an API key as a bearer token.
        Vendor::Anthropic => seen.header("x-api-key") == Some(key) || bearer,
        Vendor::OpenAi => bearer || exchanged,
        Vendor::Bedrock => bearer || bedrock::is_signed(seen, key),
        Vendor::Copilot => bearer || seen.header("authorization").and_then(|v| v.strip_prefix("token ")) == Some(key),
        Vendor::Gemini if seen.path().contains("/openai/") => bearer || google_key,
        Vendor::Gemini => google_key || exchanged,
        Vendor::Vertex => google_key || bearer || exchanged,
    }
}

fn check_counter(seen: &Seen) -> Result<(), Rejection> {
    let known = match (seen.dialect, seen.vendor) {
        (Dialect::Converse, _) => "input",
        (Dialect::Messages, _) => MESSAGES_COUNTER_FIELDS,
        (Dialect::Gemini, Vendor::Vertex) => VERTEX_COUNTER_FIELDS,
        (Dialect::Gemini, _) => GEMINI_COUNTER_FIELDS,
        _ => RESPONSES_COUNTER_FIELDS,
    };
    for field in seen.json.as_object().into_iter().flat_map(|fields| fields.keys()) {
        let is_known = known.split_whitespace().any(|name| name == field);
        invalid_if(!is_known, &format!("{field}: Extra inputs are not permitted"))?;
    }
    let unnamed = seen.json.get("generateContentRequest").is_some_and(|inner| !inner["model"].is_string());
    invalid_if(unnamed, "CountTokensRequest.generate_content_request.model: model is not specified")
}

fn check_inference(seen: &Seen) -> Result<(), Rejection> {
    invalid_if(!(1..=MAX_CHOICES).contains(&seen.choices), "The number of choices is out of range.")?;
    if let Some(model) = models::find(&seen.model) {
        invalid_if(seen.input_tokens > model.context_window, "prompt is too long")?;
        let checks_cap = seen.vendor != Vendor::Copilot && matches!(seen.dialect, Dialect::Messages | Dialect::Chat);
        let too_high = checks_cap && seen.output_cap > Some(model.max_output);
        invalid_if(too_high, &format!("max_tokens is too large: this model gives at most {}", model.max_output))?;
    }
    match seen.dialect {
        Dialect::Messages => check_messages(seen),
        Dialect::Responses if seen.host == super::route::CHATGPT => check_chatgpt(seen),
        Dialect::Chat => check_chat(seen),
        Dialect::Converse => invalid_if(!seen.json["messages"].is_array(), "messages: Field required"),
        Dialect::Responses => {
            invalid_if(seen.json.get("max_tokens").is_some(), "Unknown parameter: 'max_tokens'.")?;
            let usage_option = seen.json["stream_options"].get("include_usage").is_some();
            invalid_if(usage_option, "Unknown parameter: 'stream_options.include_usage'.")?;
            let too_low = seen.output_cap.is_some_and(|cap| cap < MIN_RESPONSES_CAP);
            invalid_if(too_low, "Invalid 'max_output_tokens': integer below minimum value.")
        }
        Dialect::Gemini => invalid_if(seen.json["contents"].is_null(), "contents is not specified"),
    }
}

fn check_messages(seen: &Seen) -> Result<(), Rejection> {
    invalid_if(!seen.json["messages"].is_array(), "messages: Field required")?;
    if seen.vendor == Vendor::Bedrock {
        invalid_if(seen.json["anthropic_version"].is_null(), "anthropic_version: Field required")?;
        let is_extra = ["model", "stream"].iter().any(|field| seen.json.get(field).is_some());
        invalid_if(is_extra, "Extra inputs are not permitted")?;
    }
    invalid_if(seen.output_cap.is_none(), "max_tokens: Field required")?;
    let Some(budget) = seen.json["thinking"]["budget_tokens"].as_u64() else { return Ok(()) };
    invalid_if(budget < MIN_THINKING_BUDGET, "thinking.budget_tokens: Input should be at least 1024")?;
    let exceeds = Some(budget) >= seen.output_cap && !seen.has_beta("interleaved-thinking");
    invalid_if(exceeds, "`max_tokens` must be greater than `thinking.budget_tokens`")
}

fn check_chatgpt(seen: &Seen) -> Result<(), Rejection> {
    refuse_if(seen.header("chatgpt-account-id").is_none(), 401, "No account is named.")?;
    // In the lite form, the instructions are part of the input.
    let is_lite = seen.header("x-openai-internal-codex-responses-lite").is_some();
    invalid_if(!is_lite && !seen.json["instructions"].is_string(), "Instructions are required")?;
    invalid_if(!seen.json["input"].is_array(), "Input must be a list")?;
    invalid_if(seen.json["store"] != false, "Store must be set to false")?;
    invalid_if(!seen.streams, "Stream must be set to true")?;
    invalid_if(seen.output_cap.is_some(), "Unsupported parameter: max_output_tokens")
}

fn check_chat(seen: &Seen) -> Result<(), Rejection> {
    let given = |field: &str| seen.json[field] != Value::Null;
    invalid_if(!seen.json["messages"].is_array(), "Missing required parameter: 'messages'.")?;
    invalid_if(given("stream_options") && !seen.streams, "'stream_options' is only allowed when 'stream' is enabled.")?;
    invalid_if(
        given("max_tokens") && given("max_completion_tokens"),
        "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported.",
    )?;
    invalid_if(
        given("max_tokens") && models::reasons(&seen.model),
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
    )
}
