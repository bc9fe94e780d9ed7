//! What the documents of one reply add up to, and whether that is the last word.

use tollgate_policy::usage::{Tier, Tokens, ToolUse, Usage};

use super::counts::{Count, Counts};
use super::document::{Document, Kind, MAX_ENTRIES};
use super::scan::Value;
use super::shape::Field;
use super::{Reading, SeenOutput};
use crate::Dialect;

/// How far the latest counts can be relied on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    /// There are none, or output has followed them.
    Behind,
    /// They cover all output so far.
    Current,
    Final,
}

pub(super) struct Tally {
    pub dialect: Dialect,
    pub streamed: bool,
    /// The document being read.
    document: Document,
    in_document: bool,
    /// All but the token counts, which are worked out at the end.
    usage: Usage,
    counts: Counts,
    copilot_counts: Counts,
    progress: Progress,
    response_id: Option<String>,
    has_output: bool,
    /// The reply has begun to end.
    closing: bool,
    /// It has reached the end that its dialect gives it.
    ended: bool,
    pub has_documents: bool,
    failed: bool,
    turned_away: bool,
    hit_cap: bool,
    open_choices: u64,
    stopped_choices: u64,
    web_search_calls: u64,
    query_hashes: Vec<u64>,
}

impl Tally {
    pub(super) fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            streamed: false,
            document: Document::default(),
            in_document: false,
            usage: Usage::default(),
            counts: Counts::default(),
            copilot_counts: Counts::default(),
            progress: Progress::Behind,
            response_id: None,
            has_output: false,
            closing: false,
            ended: false,
            has_documents: false,
            failed: false,
            turned_away: false,
            hit_cap: false,
            open_choices: 0,
            stopped_choices: 0,
            web_search_calls: 0,
            query_hashes: Vec::new(),
        }
    }

    /// Only the middle of a stream may be skimmed.
    pub(super) fn needs_every_event(&self) -> bool {
        !self.has_output || self.closing
    }

    pub(super) fn begin_document(&mut self) {
        self.document = Document::default();
        (self.in_document, self.has_documents) = (true, true);
    }

    pub(super) fn value(&mut self, field: Field, value: Value) {
        // Chat's `[DONE]` reads as an array that holds one bare word. Gateways add it to other dialects too, whose
        // early counts it does not make final.
        if let (Field::Document, Value::Bare(b"DONE"), Dialect::Chat) = (field, value, self.dialect) {
            self.ended = true;
            if self.progress == Progress::Current {
                self.progress = Progress::Final;
            }
        }
        self.document.value(field, value);
    }

    pub(super) fn end_object(&mut self, field: Field) {
        match field {
            Field::Document => self.end_document(),
            Field::Error => self.document.failed = true,
            Field::Entry(list) => self.document.end_entry(list),
            _ => {}
        }
    }

    fn end_document(&mut self) {
        self.in_document = false;
        let document = &mut self.document;
        let reports = document.counts.is_report();
        if reports || !self.has_output {
            self.usage.model = document.model.take().or(self.usage.model.take());
            self.response_id = document.id.take().or(self.response_id.take());
            // Anthropic reports its speed beside a service tier, and the speed sets the price.
            let fast = document.fast || (self.dialect == Dialect::Messages && self.usage.tier == Some(Tier::Fast));
            self.usage.tier = if fast { Some(Tier::Fast) } else { document.tier.or(self.usage.tier) };
            self.usage.regional |= document.regional;
        }
        // A cost that came with earlier counts does not cover more output.
        let grew = self.counts.is_report() && document.counts.get(Count::Output) > self.counts.get(Count::Output);
        if grew || document.stated_cost.is_some() {
            self.usage.stated_cost = document.stated_cost();
            self.copilot_counts = document.copilot_counts;
        }
        if reports {
            match self.dialect {
                Dialect::Messages => self.counts.update(&document.counts),
                _ => self.counts = document.counts,
            }
            self.usage.parts = std::mem::take(&mut document.parts);
        }

        self.failed |= document.failed || document.kind == Kind::Failure;
        self.turned_away |= document.turned_away;
        self.hit_cap |= document.hit_cap;
        self.has_output |= document.has_output
            || matches!(document.kind, Kind::ItemDone | Kind::MessageEnd | Kind::ResponseEnd | Kind::Other);
        self.count_searches(reports);
        self.advance(reports);
    }

    fn count_searches(&mut self, reports: bool) {
        let document = &self.document;
        let counters = [
            (&mut self.web_search_calls, document.web_search_calls),
            (&mut self.usage.tools.file_searches, document.file_search_calls),
        ];
        for (total, calls) in counters {
            // The last event repeats the items, but some backends leave them out of it.
            if document.kind == Kind::ItemDone {
                *total += calls;
            } else if reports {
                *total = calls.max(*total);
            }
        }
        for hash in &document.query_hashes {
            if self.query_hashes.len() <= MAX_ENTRIES && !self.query_hashes.contains(hash) {
                self.query_hashes.push(*hash);
            }
        }
    }

    fn advance(&mut self, reports: bool) {
        let document = &self.document;
        let is_last = match self.dialect {
            Dialect::Responses => document.kind != Kind::Preamble && !document.running,
            _ if !self.streamed => true,
            Dialect::Messages => document.kind == Kind::MessageEnd,
            Dialect::Converse => reports,
            Dialect::Gemini => {
                self.closing |= document.stopped || document.stopped_choices != 0;
                if self.closing {
                    self.open_choices |= document.open_choices;
                    self.stopped_choices |= document.stopped_choices;
                }
                self.closing && self.open_choices & !self.stopped_choices == 0
            }
            _ => document.open_choices == 0,
        };
        self.ended |= match self.dialect {
            _ if !self.streamed => true,
            Dialect::Responses => document.kind == Kind::ResponseEnd,
            Dialect::Chat => false,
            _ => is_last,
        };
        if reports {
            let counts_output =
                matches!(self.dialect, Dialect::Messages | Dialect::Chat | Dialect::Responses | Dialect::Converse);
            let whole = !counts_output || document.counts.has(Count::Output) || document.counts.has(Count::All);
            self.progress = if is_last && whole { Progress::Final } else { Progress::Current };
            self.closing |= matches!(self.dialect, Dialect::Chat | Dialect::Embeddings);
        } else if document.open_choices != 0
            && (self.progress != Progress::Final || self.counts.get(Count::Output) == 0)
        {
            // Filter results can follow the final counts, but counts without output came too early to be final.
            self.progress = Progress::Behind;
        }
    }

    pub(super) fn model(&self) -> Option<&str> {
        self.usage.model.as_deref()
    }

    pub(super) fn tokens(&self) -> Tokens {
        let mut tokens = self.counts.tokens(self.dialect);
        if !self.usage.parts.is_empty() {
            let mut sum =
                Tokens { reasoning: tokens.reasoning, web_searches: tokens.web_searches, ..Tokens::default() };
            self.usage.parts.iter().for_each(|part| sum += part.tokens);
            tokens = sum;
        }
        // Copilot's breakdown has the cache writes that its Chat usage lacks, and only the output that it charges.
        if self.copilot_counts.has(Count::Input) && self.copilot_counts.has(Count::Output) {
            let billed = self.copilot_counts.tokens(Dialect::Messages);
            tokens = Tokens {
                cache_write_long: tokens.cache_write_long.min(billed.cache_write),
                reasoning: self.counts.get(Count::Reasoning).min(billed.output),
                web_searches: tokens.web_searches,
                ..billed
            };
        }
        if !self.counts.has(Count::WebSearches) {
            tokens.web_searches = self.web_search_calls + self.query_hashes.len() as u64;
        }
        tokens
    }

    pub(super) fn finish(&mut self, output: SeenOutput) -> Reading {
        let tokens = self.tokens();
        let counts = &self.counts;
        // No real call has no input: zeros come from a server that does not count.
        let input_final = counts.makes_sense(self.dialect)
            && !self.copilot_counts.senseless
            && self.query_hashes.len() <= MAX_ENTRIES
            && tokens.all_input() > 0;
        // Any Gemini event can revise the counts, so one that was cut short leaves them open.
        let cut_short = self.in_document && self.dialect == Dialect::Gemini;
        let tools = ToolUse {
            image_input_tokens: counts.get(Count::ImageToolInput),
            image_output_tokens: counts.get(Count::ImageToolOutput),
            ..self.usage.tools
        };
        let complete = input_final && self.progress == Progress::Final && !cut_short;
        let failed_before_output = self.failed && !self.has_output && !complete;
        Reading {
            complete,
            input_final,
            failed_before_output,
            turned_away: failed_before_output && self.turned_away && !counts.is_report(),
            broke_off: !complete && (self.failed || (self.has_documents && !self.ended)),
            // One whole document is either counted exactly, or not read at all.
            output: if self.streamed || !self.ended { output } else { SeenOutput::default() },
            tier: self.usage.tier,
            hit_output_cap: self.hit_cap,
            response_id: self.response_id.take(),
            usage: counts.is_report().then(|| Usage {
                tokens,
                media: counts.media(),
                tools,
                ..std::mem::take(&mut self.usage)
            }),
        }
    }
}
