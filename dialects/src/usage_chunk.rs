//! Hides Chat's usage-only event from a client that did not ask for it, and might index its empty `choices`.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::meter::sse::{DATA, first_event_end, last_event_end};

/// An unfinished event that grows past this is no usage event, and is passed on as it comes.
const MAX_HELD: usize = 16 * 1024;

static COUNTS: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("_tokens\""));

/// Holds back nothing but an unfinished event.
#[derive(Debug, Default)]
pub struct UsageChunkFilter {
    held: Vec<u8>,
    /// The start of the current event has been passed on.
    passing: bool,
    /// The last event ended in CR, so an LF that follows belongs to it.
    after_cr: bool,
    dropped_last: bool,
}

impl UsageChunkFilter {
    pub fn push(&mut self, mut bytes: &[u8], out: &mut Vec<u8>) {
        if !bytes.is_empty()
            && std::mem::take(&mut self.after_cr)
            && let Some(rest) = bytes.strip_prefix(b"\n")
        {
            out.extend((!self.dropped_last).then_some(b'\n'));
            bytes = rest;
        }
        if self.held.is_empty() {
            let end = last_event_end(bytes).unwrap_or(0);
            self.pass_events(&bytes[..end], out);
            self.after_cr |= end == bytes.len() && bytes.ends_with(b"\r");
            self.held.extend_from_slice(&bytes[end..]);
        } else {
            let mut held = std::mem::take(&mut self.held);
            let searched = held.len() - 1;
            held.extend_from_slice(bytes);
            let end = last_event_end(&held[searched..]).map_or(0, |end| searched + end);
            self.pass_events(&held[..end], out);
            self.after_cr = end == held.len() && held.ends_with(b"\r");
            held.drain(..end);
            self.held = held;
        }
        if self.held.len() > MAX_HELD || (self.passing && !self.held.is_empty()) {
            // The last byte stays, since it may be half of the blank line.
            out.extend(self.held.drain(..self.held.len() - 1));
            self.held.shrink_to(MAX_HELD);
            self.passing = true;
        }
    }

    pub fn finish(mut self, out: &mut Vec<u8>) {
        let held = std::mem::take(&mut self.held);
        self.pass_events(&held, out);
    }

    fn pass_events(&mut self, mut events: &[u8], out: &mut Vec<u8>) {
        while !events.is_empty() {
            let hit = if self.passing { Some(0) } else { COUNTS.find(events) };
            let Some(hit) = hit else {
                self.dropped_last = false;
                return out.extend_from_slice(events);
            };
            let start = last_event_end(&events[..hit]).unwrap_or(0);
            let end = first_event_end(&events[hit..]).map_or(events.len(), |end| hit + end);
            self.dropped_last = !std::mem::take(&mut self.passing) && is_only_usage(&events[start..end]);
            out.extend_from_slice(&events[..if self.dropped_last { start } else { end }]);
            events = &events[end..];
        }
    }
}

fn is_only_usage(event: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Chunk {
        choices: Option<Vec<IgnoredAny>>,
        usage: Option<IgnoredAny>,
        error: Option<IgnoredAny>,
    }
    if event.len() > MAX_HELD {
        return false;
    }
    let lines = event.split(|byte| matches!(byte, b'\n' | b'\r')).filter_map(|line| line.strip_prefix(DATA));
    serde_json::from_slice(&lines.collect::<Vec<_>>().join(&b'\n')).is_ok_and(|chunk: Chunk| {
        chunk.usage.is_some() && chunk.error.is_none() && chunk.choices.is_none_or(|choices| choices.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const USAGE: &str = "data: {\"choices\": [],\ndata: \"usage\":{\"prompt_tokens\":1}}\n\n";

    fn filtered(stream: &str, length: usize) -> String {
        let (mut filter, mut out) = (UsageChunkFilter::default(), Vec::new());
        for slice in stream.as_bytes().chunks(length) {
            filter.push(slice, &mut out);
            assert!(filter.held.len() <= MAX_HELD);
        }
        filter.finish(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn only_the_usage_event_is_dropped_however_it_is_split() {
        let kept = [
            ": note\n\n",
            "data: {\"choices\":[{}],\"usage\":{\"prompt_tokens\":1}}\n\n",
            "data: {\"choices\":[],\"usage\":null,\"max_tokens\":1}\n\n",
            "data: {\"error\":{},\"usage\":{\"prompt_tokens\":1}}\n\n",
        ]
        .concat();
        for line_end in ["\n", "\r\n", "\r"] {
            let stream = format!("{kept}{USAGE}data: [DONE]\n\n").replace('\n', line_end);
            for length in 1..=stream.len() {
                assert_eq!(filtered(&stream, length), format!("{kept}data: [DONE]\n\n").replace('\n', line_end));
            }
        }
    }

    #[test]
    fn a_finished_event_is_passed_on_at_once() {
        let (mut filter, mut out) = (UsageChunkFilter::default(), Vec::new());
        filter.push(b"data: {}\n\ndata: {", &mut out);
        assert_eq!(out, b"data: {}\n\n");
    }

    #[test]
    fn a_long_event_and_a_plain_reply_pass_unchanged() {
        let long = format!(": {}\n{USAGE}", "x".repeat(3 * MAX_HELD));
        let plain = r#"{"choices":[],"usage":{"prompt_tokens":1}}"#;
        for length in [1, 1000, usize::MAX] {
            assert_eq!(filtered(&format!("{long}{USAGE}"), length), long);
            assert_eq!(filtered(plain, length), plain);
        }
    }
}
