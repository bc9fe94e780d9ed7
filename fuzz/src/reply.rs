//! A provider's reply. The first byte picks the dialect.

use serde_json::Value;
use tollgate_dialects::Dialect;
use tollgate_dialects::meter::{Meter, Reading};
use tollgate_dialects::usage_chunk::UsageChunkFilter;

use crate::{is_taken_from, split};

pub(crate) fn usage(input: &[u8]) {
    let (dialect, body) = match input {
        [b'm', body @ ..] => (Dialect::Messages, body),
        [b'c', body @ ..] => (Dialect::Chat, body),
        [b'l', body @ ..] => (Dialect::Completions, body),
        [b'r', body @ ..] => (Dialect::Responses, body),
        [b'e', body @ ..] => (Dialect::Embeddings, body),
        [b'g', body @ ..] => (Dialect::Gemini, body),
        [b'v', body @ ..] => (Dialect::GeminiEmbeddings, body),
        [b'b', body @ ..] => (Dialect::Converse, body),
        // Changes to a frame rarely get past its checksums, so these are framed here.
        [b'f', lines @ ..] => return usage(&[b"b", &framed(lines)[..]].concat()),
        [b'i', lines @ ..] => return usage(&[b"m", &framed(lines)[..]].concat()),
        _ => return,
    };
    let (whole, pieces) = (read(dialect, &[body]), split(body));
    assert_eq!(billed(dialect, read(dialect, &pieces)), billed(dialect, whole.clone()));
    assert!(!whole.complete || whole.usage.as_ref().is_some_and(|usage| usage.tokens.all_input() > 0));
    assert!(!(whole.complete && whole.failed_before_output));
    if let Ok(document) = serde_json::from_slice(body) {
        covers_the_stated_counts(dialect, &document);
    }
    if dialect == Dialect::Chat {
        let shown = filtered(&[body]);
        assert_eq!(filtered(&pieces).escape_ascii().to_string(), shown.escape_ascii().to_string());
        assert!(is_taken_from(&shown, body));
    }
}

/// One frame for each line. A tab ends its headers.
fn framed(lines: &[u8]) -> Vec<u8> {
    let frame = |line: &[u8]| {
        let (headers, payload) = line.split_at(line.iter().position(|byte| *byte == b'\t').map_or(0, |at| at + 1));
        let headers = headers.strip_suffix(b"\t").unwrap_or(headers);
        let lengths = [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes());
        let sealed = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat();
        sealed([&sealed(lengths.concat())[..], headers, payload].concat())
    };
    lines.split(|byte| *byte == b'\n').flat_map(frame).collect()
}

fn read(dialect: Dialect, pieces: &[&[u8]]) -> Reading {
    let mut meter = Meter::new(dialect);
    pieces.iter().for_each(|piece| meter.feed(piece));
    meter.finish()
}

/// The middle of a stream is skimmed when it comes in one piece. That may pass over a misplaced reason for stopping or
/// a misshapen error, over a usage object with no counts, and over Gemini's running counts.
fn billed(dialect: Dialect, reading: Reading) -> Reading {
    if matches!(dialect, Dialect::Gemini | Dialect::GeminiEmbeddings) && !reading.complete {
        return Reading { failed_before_output: reading.failed_before_output, ..Reading::default() };
    }
    let usage = reading.usage.filter(|usage| usage.tokens != Default::default());
    Reading { hit_output_cap: false, broke_off: false, usage, ..reading }
}

fn filtered(pieces: &[&[u8]]) -> Vec<u8> {
    let (mut filter, mut shown) = (UsageChunkFilter::default(), Vec::new());
    pieces.iter().for_each(|piece| filter.push(piece, &mut shown));
    filter.finish(&mut shown);
    shown
}

/// A complete reading is never below what `serde_json` finds, unless another part of the reply outranks that.
fn covers_the_stated_counts(dialect: Dialect, document: &Value) {
    let (usage, input, output) = match dialect {
        Dialect::Messages | Dialect::Responses => ("usage", "input_tokens", "output_tokens"),
        Dialect::Chat | Dialect::Completions => ("usage", "prompt_tokens", "completion_tokens"),
        Dialect::Gemini => ("usageMetadata", "promptTokenCount", "candidatesTokenCount"),
        Dialect::Converse => ("usage", "inputTokens", "outputTokens"),
        Dialect::Embeddings | Dialect::GeminiEmbeddings => return,
    };
    let stated = |name: &str| document[usage][name].as_u64().unwrap_or(0);
    let outranked =
        ["copilot_usage", "message", "response", "metadata"].iter().any(|name| document.get(name).is_some());
    let reading = read(dialect, &[document.to_string().as_bytes()]);
    if let Some(usage) = reading.usage.filter(|usage| reading.complete && !outranked && usage.parts.is_empty()) {
        assert!(usage.tokens.all_input() >= stated(input) && usage.tokens.output >= stated(output), "{usage:?}");
    }
}
