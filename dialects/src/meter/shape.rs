//! Where each dialect keeps the fields that metering needs.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::counts::Count::{self, *};
use crate::Dialect;

/// What a value means. Objects are reported when they end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Document,
    /// Matters only for what it holds.
    Group,
    Type,
    Model,
    Id,
    Status,
    Error,
    ErrorCode,
    StopReason,
    /// Only an event with output has it.
    OutputMark,
    ServiceTier,
    Speed,
    Region,
    Total(Count),
    /// A total that is given in instalments.
    Instalment(Count),
    /// Copilot's, in billionths of a credit.
    StatedCost,
    CostInDollars,
    /// xAI's, in ten-billionths of a dollar.
    CostInTicks,
    MakersCost,
    OwnKey,
    SearchQuery,
    ImageSearchQuery,
    /// An entry of a list. The fields below it describe the entry.
    Entry(List),
    EntryCount(Count),
    EntryModel,
    EntryKind,
    EntryAmount,
    EntryAction,
    EntryIndex,
    EntryStop,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum List {
    Iterations,
    Choices,
    Output,
    CopilotDetails,
    InputModalities,
    CachedModalities,
    OutputModalities,
    CacheDetails,
}

/// A value, or each item of an array.
pub(super) struct Shape {
    pub field: Field,
    members: Members,
    /// Keys shared with another shape.
    more: Members,
}

type Members = &'static [(&'static str, Shape)];

impl Shape {
    /// Whether an object or array is expected here.
    pub(super) fn is_container(&self) -> bool {
        !self.members.is_empty() || matches!(self.field, Field::SearchQuery | Field::ImageSearchQuery)
    }

    #[inline]
    pub(super) fn member(&self, key: &[u8]) -> Option<&'static Self> {
        // Many names are as long as each other, and a look at one letter spares their comparison.
        let is_key = |name: &[u8]| name.len() == key.len() && name.first() == key.first() && name == key;
        let find = |members: Members| members.iter().find(|(name, _)| is_key(name.as_bytes()));
        find(self.members).or_else(|| find(self.more)).map(|(_, shape)| shape)
    }
}

const fn object(field: Field, members: Members, more: Members) -> Shape {
    Shape { field, members, more }
}

const fn leaf(field: Field) -> Shape {
    object(field, &[], &[])
}

const fn total(count: Count) -> Shape {
    leaf(Field::Total(count))
}

const fn group(members: Members) -> Shape {
    object(Field::Group, members, &[])
}

const fn list(list: List, members: Members) -> Shape {
    object(Field::Entry(list), members, &[])
}

pub(super) fn of(dialect: Dialect) -> &'static Shape {
    match dialect {
        Dialect::Messages => &MESSAGES,
        Dialect::Chat | Dialect::Completions | Dialect::Embeddings => &CHAT,
        Dialect::Responses => &RESPONSES,
        Dialect::Gemini | Dialect::GeminiEmbeddings => &GEMINI,
        Dialect::Converse => &CONVERSE,
    }
}

/// Between the first output and the first closing counts, only events that hold one of these can matter.
pub(super) fn needles(dialect: Dialect) -> &'static [Finder<'static>] {
    static FINDERS: LazyLock<[Vec<Finder<'static>>; 5]> = LazyLock::new(|| {
        let needles: [&[&'static str]; 5] = [
            &["usage\"", "message_stop"],
            &["_tokens\"", "\"length\"", "_aiu\"", "\"error\"", "[DONE]", "TokenCount\""],
            &["_tokens\"", "h_call\"", "response.completed"],
            &["Reason\"", "Queries\""],
            &["usage\"", "stopReason"],
        ];
        needles.map(|needles| needles.iter().map(|needle| Finder::new(*needle)).collect())
    });
    let [messages, chat, responses, gemini, converse] = &*FINDERS;
    match dialect {
        Dialect::Messages => messages,
        Dialect::Chat | Dialect::Completions | Dialect::Embeddings => chat,
        Dialect::Responses => responses,
        Dialect::Gemini | Dialect::GeminiEmbeddings => gemini,
        Dialect::Converse => converse,
    }
}

pub(super) const MAX_NEEDLES: usize = 6;

const ERROR: Shape = object(Field::Error, &[("type", leaf(Field::ErrorCode)), ("code", leaf(Field::ErrorCode))], &[]);

const COPILOT_USAGE: Shape = group(&[
    ("total_nano_aiu", leaf(Field::StatedCost)),
    (
        "token_details",
        list(
            List::CopilotDetails,
            &[("token_type", leaf(Field::EntryKind)), ("token_count", leaf(Field::EntryAmount))],
        ),
    ),
]);

static MESSAGES: Shape = object(
    Field::Document,
    &[
        ("type", leaf(Field::Type)),
        ("message", group(MESSAGE)),
        ("delta", group(&[("stop_reason", leaf(Field::StopReason))])),
        ("error", ERROR),
    ],
    MESSAGE,
);

const MESSAGE: Members = &[
    ("model", leaf(Field::Model)),
    ("stop_reason", leaf(Field::StopReason)),
    ("usage", object(Field::Group, MESSAGES_USAGE, COST)),
    ("copilot_usage", COPILOT_USAGE),
];

const MESSAGES_USAGE: Members = &[
    ("input_tokens", total(Input)),
    ("cache_read_input_tokens", total(CacheRead)),
    ("cache_creation_input_tokens", total(CacheWrite)),
    (
        "cache_creation",
        group(&[
            ("ephemeral_5m_input_tokens", total(CacheWriteShort)),
            ("ephemeral_1h_input_tokens", total(CacheWriteLong)),
        ]),
    ),
    ("output_tokens", total(Output)),
    ("output_tokens_details", group(&[("thinking_tokens", total(Reasoning))])),
    ("server_tool_use", group(&[("web_search_requests", total(WebSearches))])),
    ("service_tier", leaf(Field::ServiceTier)),
    ("speed", leaf(Field::Speed)),
    ("inference_geo", leaf(Field::Region)),
    ("iterations", list(List::Iterations, ITERATION)),
];

const ITERATION: Members = &[
    ("model", leaf(Field::EntryModel)),
    ("input_tokens", leaf(Field::EntryCount(Input))),
    ("cache_read_input_tokens", leaf(Field::EntryCount(CacheRead))),
    ("cache_creation_input_tokens", leaf(Field::EntryCount(CacheWrite))),
    ("cache_creation", group(&[("ephemeral_1h_input_tokens", leaf(Field::EntryCount(CacheWriteLong)))])),
    ("output_tokens", leaf(Field::EntryCount(Output))),
];

static CHAT: Shape = object(
    Field::Document,
    &[
        ("model", leaf(Field::Model)),
        ("choices", list(List::Choices, &[("finish_reason", leaf(Field::EntryStop)), ("usage", CHAT_USAGE)])),
        ("usage", CHAT_USAGE),
        // What Bedrock's `invoke` has in place of `usage`: in a stream, and for Titan's embeddings.
        (
            "amazon-bedrock-invocationMetrics",
            group(&[("inputTokenCount", total(Input)), ("outputTokenCount", total(Output))]),
        ),
        ("inputTextTokenCount", total(Input)),
        ("x_groq", group(&[("usage", CHAT_USAGE)])),
        ("service_tier", leaf(Field::ServiceTier)),
        ("copilot_usage", COPILOT_USAGE),
        ("error", ERROR),
    ],
    &[],
);

const CHAT_USAGE: Shape = object(Field::Group, CHAT_COUNTS, COST);

const CHAT_COUNTS: Members = &[
    ("prompt_tokens", total(Input)),
    ("prompt_tokens_details", INPUT_DETAILS),
    ("completion_tokens", total(Output)),
    ("completion_tokens_details", OUTPUT_DETAILS),
    ("total_tokens", total(All)),
    // Gateways to Claude add this.
    ("cache_creation_input_tokens", total(CacheWrite)),
    // DeepSeek, Together and Moonshot, and Mistral.
    ("prompt_cache_hit_tokens", total(CacheRead)),
    ("cached_tokens", total(CacheRead)),
    ("num_cached_tokens", total(CacheRead)),
];

/// What OpenRouter and xAI add to the usage of each dialect.
const COST: Members = &[
    ("cost", leaf(Field::CostInDollars)),
    ("is_byok", leaf(Field::OwnKey)),
    ("cost_details", group(&[("upstream_inference_cost", leaf(Field::MakersCost))])),
    ("cost_in_usd_ticks", leaf(Field::CostInTicks)),
];

const INPUT_DETAILS: Shape = group(&[
    ("cached_tokens", total(CacheRead)),
    ("cache_write_tokens", total(CacheWrite)),
    ("cache_write_tokens_details", group(&[("ttl_12h_tokens", total(CacheWriteLong))])),
    ("audio_tokens", total(AudioInput)),
    ("image_tokens", total(ImageInput)),
]);

const OUTPUT_DETAILS: Shape = group(&[
    ("reasoning_tokens", total(Reasoning)),
    ("audio_tokens", total(AudioOutput)),
    ("image_tokens", total(ImageOutput)),
]);

static RESPONSES: Shape = object(
    Field::Document,
    &[
        ("type", leaf(Field::Type)),
        ("response", group(RESPONSE)),
        ("item", OUTPUT_ITEM),
        ("code", leaf(Field::ErrorCode)),
    ],
    RESPONSE,
);

const RESPONSE: Members = &[
    ("id", leaf(Field::Id)),
    ("model", leaf(Field::Model)),
    ("status", leaf(Field::Status)),
    ("error", ERROR),
    ("incomplete_details", group(&[("reason", leaf(Field::StopReason))])),
    ("service_tier", leaf(Field::ServiceTier)),
    ("output", OUTPUT_ITEM),
    ("usage", object(Field::Group, RESPONSES_USAGE, COST)),
    ("tool_usage", group(TOOL_USAGE)),
    ("copilot_usage", COPILOT_USAGE),
];

const OUTPUT_ITEM: Shape =
    list(List::Output, &[("type", leaf(Field::EntryKind)), ("action", group(&[("type", leaf(Field::EntryAction))]))]);

const RESPONSES_USAGE: Members = &[
    ("input_tokens", total(Input)),
    ("input_tokens_details", INPUT_DETAILS),
    ("output_tokens", total(Output)),
    ("output_tokens_details", OUTPUT_DETAILS),
];

const TOOL_USAGE: Members = &[
    ("web_search", group(&[("num_requests", total(WebSearches))])),
    ("image_gen", group(&[("input_tokens", total(ImageToolInput)), ("output_tokens", total(ImageToolOutput))])),
];

static GEMINI: Shape = object(
    Field::Document,
    &[
        ("candidates", list(List::Choices, CANDIDATE)),
        ("usageMetadata", group(GEMINI_USAGE)),
        ("modelVersion", leaf(Field::Model)),
        ("promptFeedback", group(&[("blockReason", leaf(Field::StopReason))])),
        ("predictions", group(&[("embeddings", group(&[("statistics", VERTEX_STATISTICS)]))])),
        ("error", ERROR),
    ],
    &[],
);

const CANDIDATE: Members = &[
    ("index", leaf(Field::EntryIndex)),
    ("finishReason", leaf(Field::EntryStop)),
    ("groundingMetadata", group(GROUNDING)),
];

const GROUNDING: Members =
    &[("webSearchQueries", leaf(Field::SearchQuery)), ("imageSearchQueries", leaf(Field::ImageSearchQuery))];

const GEMINI_USAGE: Members = &[
    ("promptTokenCount", total(Input)),
    ("cachedContentTokenCount", total(CacheRead)),
    ("toolUsePromptTokenCount", total(ToolInput)),
    ("candidatesTokenCount", total(Output)),
    ("thoughtsTokenCount", total(Reasoning)),
    ("promptTokensDetails", list(List::InputModalities, MODALITY)),
    // The embedding routes spell it this way.
    ("promptTokenDetails", list(List::InputModalities, MODALITY)),
    ("cacheTokensDetails", list(List::CachedModalities, MODALITY)),
    ("candidatesTokensDetails", list(List::OutputModalities, MODALITY)),
    ("serviceTier", leaf(Field::ServiceTier)),
    ("trafficType", leaf(Field::ServiceTier)),
];

const MODALITY: Members = &[("modality", leaf(Field::EntryKind)), ("tokenCount", leaf(Field::EntryAmount))];

const VERTEX_STATISTICS: Shape = group(&[("token_count", leaf(Field::Instalment(Input)))]);

/// The events of Nova's own stream have their kind as their one key.
static CONVERSE: Shape = object(
    Field::Document,
    &[
        ("contentBlockDelta", group(CONVERSE_EVENT)),
        ("messageStop", group(CONVERSE_EVENT)),
        ("metadata", group(CONVERSE_EVENT)),
        ("error", ERROR),
    ],
    CONVERSE_EVENT,
);

const CONVERSE_EVENT: Members = &[
    ("contentBlockIndex", leaf(Field::OutputMark)),
    ("stopReason", leaf(Field::StopReason)),
    ("usage", group(CONVERSE_USAGE)),
    ("serviceTier", group(&[("type", leaf(Field::ServiceTier))])),
    ("trace", group(&[("promptRouter", group(&[("invokedModelId", leaf(Field::Model))]))])),
];

const CONVERSE_USAGE: Members = &[
    ("inputTokens", total(Input)),
    ("outputTokens", total(Output)),
    ("cacheReadInputTokens", total(CacheRead)),
    ("cacheReadInputTokenCount", total(CacheRead)),
    ("cacheWriteInputTokens", total(CacheWrite)),
    ("cacheWriteInputTokenCount", total(CacheWrite)),
    (
        "cacheDetails",
        list(List::CacheDetails, &[("ttl", leaf(Field::EntryKind)), ("inputTokens", leaf(Field::EntryAmount))]),
    ),
];
