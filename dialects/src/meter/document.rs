//! The fields of one JSON document. They count only once it ends, and their order does not matter.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::str;

use tollgate_policy::money::Nanos;
use tollgate_policy::usage::{Part, Tier};

use super::counts::{Count, Counts, count, number};
use super::scan::{MAX_TOKEN, Value};
use super::shape::{Field, List};
use crate::Dialect;

/// The most model calls or search queries that one reply may list.
pub(super) const MAX_ENTRIES: usize = 1024;
/// 100,000 credits.
const MAX_NANO_AIU: u64 = 100_000_000_000_000;
const NANO_AIU_PER_NANO_DOLLAR: f64 = 100.0;

/// A document's `type`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Kind {
    #[default]
    Untyped,
    /// Comes before any output, or keeps the connection open.
    Preamble,
    ItemDone,
    MessageEnd,
    ResponseEnd,
    Failure,
    Other,
}

#[derive(Default)]
pub(super) struct Document {
    pub kind: Kind,
    pub model: Option<String>,
    pub id: Option<String>,
    pub tier: Option<Tier>,
    pub fast: bool,
    pub regional: bool,
    pub counts: Counts,
    pub parts: Vec<Part>,
    pub copilot_counts: Counts,
    pub stated_cost: Option<Nanos>,
    /// With the customer's own key for a model's maker, OpenRouter's cost is only its fee, and the maker bills the rest.
    has_own_key: bool,
    makers_cost: Nanos,
    pub failed: bool,
    pub turned_away: bool,
    /// A Responses status that says that the work goes on.
    pub running: bool,
    pub stopped: bool,
    pub hit_cap: bool,
    pub has_output: bool,
    /// One bit for each index of a choice that goes on, or ends, in this document.
    pub open_choices: u64,
    pub stopped_choices: u64,
    pub web_search_calls: u64,
    pub file_search_calls: u64,
    pub query_hashes: Vec<u64>,
    entry: Entry,
}

/// The list entry that is being read.
#[derive(Default)]
struct Entry {
    label: Label,
    amount: u64,
    index: u64,
    stopped: bool,
    failed: bool,
    only_reads_page: bool,
    model: Option<String>,
    counts: Counts,
}

#[derive(Clone, Copy, Default)]
enum Label {
    #[default]
    Other,
    WebSearch,
    FileSearch,
    Billed(Count),
    /// Its count as input, as cached input and as output.
    Modality([Count; 3]),
}

impl Document {
    pub(super) fn value(&mut self, field: Field, value: Value) {
        let word = match value {
            Value::Text(word) | Value::Bare(word) => word,
            Value::Nested => b"",
        };
        match field {
            Field::Document | Field::Group | Field::Entry(_) => {}
            Field::Type => self.kind = kind(word),
            Field::Model => self.model = name(value),
            Field::Id => self.id = name(value),
            Field::Status => {
                self.running = matches!(word, b"queued" | b"in_progress");
                self.failed |= word == b"failed";
            }
            Field::Error => self.failed |= matches!(value, Value::Text([_, ..])),
            Field::ErrorCode => self.turned_away |= turns_away(word),
            Field::StopReason => {
                self.stopped = true;
                self.hit_cap |= matches!(word, b"max_tokens" | b"max_output_tokens");
            }
            Field::OutputMark => self.has_output = true,
            Field::ServiceTier => self.tier = tier(word).or(self.tier),
            Field::Speed => self.fast = word == b"fast",
            Field::Region => self.regional = !matches!(word, b"" | b"global" | b"not_available"),
            // Vendors give it in up to two places, and may leave one at zero.
            Field::Total(Count::CacheRead) => {
                let earlier = self.counts.get(Count::CacheRead);
                self.counts.set(Count::CacheRead, count(value).map(|tokens| tokens.max(earlier)));
            }
            Field::Total(total) => self.counts.set(total, count(value)),
            Field::Instalment(total) => self.counts.add(total, count(value)),
            Field::StatedCost => {
                let nano_aiu = number(value, MAX_NANO_AIU);
                self.stated_cost = nano_aiu.map(|amount| Nanos((amount / NANO_AIU_PER_NANO_DOLLAR).ceil() as u64));
                self.counts.senseless |= nano_aiu.is_none();
            }
            Field::CostInDollars => self.stated_cost = money(value, 1e9),
            Field::CostInTicks => self.stated_cost = money(value, 0.1),
            Field::MakersCost => self.makers_cost = money(value, 1e9).unwrap_or_default(),
            Field::OwnKey => self.has_own_key = word == b"true",
            Field::SearchQuery | Field::ImageSearchQuery
                if word.is_empty() || self.query_hashes.len() > MAX_ENTRIES => {}
            Field::SearchQuery | Field::ImageSearchQuery => {
                let mut hasher = DefaultHasher::new();
                (word, field == Field::SearchQuery).hash(&mut hasher);
                self.query_hashes.push(hasher.finish());
            }
            Field::EntryCount(part) => self.entry.counts.set(part, count(value)),
            Field::EntryModel => self.entry.model = name(value),
            Field::EntryKind => self.entry.label = label(word),
            Field::EntryAmount => match count(value) {
                Some(amount) => self.entry.amount = amount,
                None => self.counts.senseless = true,
            },
            Field::EntryAction => self.entry.only_reads_page = matches!(word, b"open_page" | b"find" | b"find_in_page"),
            Field::EntryIndex => self.entry.index = count(value).unwrap_or(0),
            Field::EntryStop => {
                self.entry.stopped = !word.is_empty();
                self.entry.failed = word == b"error";
                // Vertex can send enums as numbers.
                self.hit_cap |= matches!(word, b"length" | b"MAX_TOKENS" | b"2");
            }
        }
    }

    pub(super) fn stated_cost(&self) -> Option<Nanos> {
        self.stated_cost.map(|cost| if self.has_own_key { cost + self.makers_cost } else { cost })
    }

    pub(super) fn end_entry(&mut self, list: List) {
        let entry = std::mem::take(&mut self.entry);
        let amount = Some(entry.amount);
        match (list, entry.label) {
            (List::Iterations, _) if self.parts.len() == MAX_ENTRIES => self.counts.senseless = true,
            (List::Iterations, _) => {
                self.counts.senseless |= entry.counts.senseless;
                self.parts.push(Part { model: entry.model, tokens: entry.counts.tokens(Dialect::Messages) });
            }
            (List::Choices, _) => {
                let choices = if entry.stopped { &mut self.stopped_choices } else { &mut self.open_choices };
                *choices |= 1 << entry.index.min(63);
                self.has_output |= !entry.failed;
                self.failed |= entry.failed;
            }
            (List::Output, label) => {
                self.has_output = true;
                self.web_search_calls += u64::from(matches!(label, Label::WebSearch) && !entry.only_reads_page);
                self.file_search_calls += u64::from(matches!(label, Label::FileSearch));
            }
            (List::CopilotDetails, Label::Billed(count)) => self.copilot_counts.add(count, amount),
            (List::CacheDetails, Label::Billed(count)) => self.counts.add(count, amount),
            (List::InputModalities, Label::Modality([count, _, _]))
            | (List::CachedModalities, Label::Modality([_, count, _]))
            | (List::OutputModalities, Label::Modality([_, _, count])) => self.counts.add(count, amount),
            _ => {}
        }
    }
}

/// `None` for what is not an amount, which leaves the call to the price list.
fn money(value: Value, nanos_per_unit: f64) -> Option<Nanos> {
    number(value, MAX_NANO_AIU).map(|amount| Nanos((amount * nanos_per_unit).round() as u64))
}

fn name(value: Value) -> Option<String> {
    let Value::Text(escaped @ [_, ..]) = value else { return None };
    let escaped = str::from_utf8(escaped).ok().filter(|text| text.len() < MAX_TOKEN)?;
    if escaped.contains('\\') { serde_json::from_str(&format!("\"{escaped}\"")).ok() } else { Some(escaped.to_owned()) }
}

fn kind(word: &[u8]) -> Kind {
    match word {
        b"message_start" | b"ping" | b"keepalive" => Kind::Preamble,
        b"response.created" | b"response.queued" | b"response.in_progress" => Kind::Preamble,
        b"response.metadata" | b"codex.response.metadata" => Kind::Preamble,
        b"response.output_item.done" => Kind::ItemDone,
        b"message_delta" | b"message_stop" => Kind::MessageEnd,
        b"response.completed" | b"response.incomplete" => Kind::ResponseEnd,
        b"error" | b"response.failed" => Kind::Failure,
        _ => Kind::Other,
    }
}

/// Whether an error's type or code says that the model never took the request on. Google's codes are statuses.
fn turns_away(word: &[u8]) -> bool {
    matches!(
        word,
        b"overloaded_error"
            | b"rate_limit_error"
            | b"server_is_overloaded"
            | b"slow_down"
            | b"rate_limit_exceeded"
            | b"insufficient_quota"
            | b"context_length_exceeded"
            | b"throttlingException"
            | b"serviceUnavailableException"
            | b"validationException"
            | b"429"
            | b"503"
            | b"529"
    )
}

/// `None` for `auto` and for words that are new, so that the request's tier applies.
fn tier(word: &[u8]) -> Option<Tier> {
    match word {
        b"default" | b"standard" | b"ON_DEMAND" | b"1" | b"PROVISIONED_THROUGHPUT" | b"2" => Some(Tier::Standard),
        b"flex" | b"ON_DEMAND_FLEX" | b"4" => Some(Tier::Flex),
        b"priority" | b"ON_DEMAND_PRIORITY" | b"3" => Some(Tier::Priority),
        b"fast" => Some(Tier::Fast),
        b"ultrafast" => Some(Tier::Ultrafast),
        _ => None,
    }
}

fn label(word: &[u8]) -> Label {
    use Count::*;
    match word {
        b"web_search_call" => Label::WebSearch,
        b"file_search_call" => Label::FileSearch,
        b"input" => Label::Billed(Input),
        b"cache_read" => Label::Billed(CacheRead),
        b"cache_write" => Label::Billed(CacheWrite),
        b"1h" => Label::Billed(CacheWriteLong),
        b"output" => Label::Billed(Output),
        b"IMAGE" | b"2" => Label::Modality([ImageInput, ImageCached, ImageOutput]),
        b"VIDEO" | b"3" => Label::Modality([VideoInput, VideoCached, VideoOutput]),
        b"AUDIO" | b"4" => Label::Modality([AudioInput, AudioCached, AudioOutput]),
        _ => Label::Other,
    }
}
