//! A notice goes at the very end of the conversation, behind every cache breakpoint.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use super::Request;
use super::findings::{Item, Role};

use crate::Dialect;
use crate::json::Span;
use crate::json::splice::{Splice, quote};

const BLOCK_TOKENS: u64 = 16;
/// Comparing builds a tree, which can be many times the size of its text.
const MAX_COMPARED_BYTES: usize = 4 << 20;

/// A notice that a model has answered, and where it stood.
///
/// Claude signs a thinking block over the messages before it, and rejects it if those change. The client never saw the
/// notice, so we must put it back into each later request of the conversation.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct SentNotice {
    text: String,
    /// The number of messages at the time.
    messages: usize,
    ending: u64,
}

impl Request {
    /// What to keep after sending this request with `notice`. `None` where nothing needs keeping.
    pub fn sent_notice(&self, notice: &str) -> Option<SentNotice> {
        if self.dialect != Dialect::Messages || !self.takes_notice() {
            return None;
        }
        let items = self.scan_with_items()?.items?;
        Some(SentNotice { text: notice.to_owned(), messages: items.len(), ending: self.ending(&items)? })
    }

    /// Has `rewrite` put back those of `sent` that belong to this conversation. Call it before `input_bound`.
    pub fn restore_notices(&mut self, sent: &[SentNotice]) {
        (self.restored, self.restored_tokens) = (Vec::new(), 0);
        if self.dialect != Dialect::Messages || sent.iter().all(|notice| notice.messages >= self.found.item_count) {
            return;
        }
        let Some(items) = self.scan_with_items().and_then(|found| found.items) else { return };
        let mut done = Vec::new();
        // Where a call was retried, the answer belongs to the newest notice.
        for notice in sent.iter().rev().filter(|notice| notice.messages < items.len()) {
            let before = &items[..notice.messages];
            if !done.contains(&notice.messages)
                && self.ending(before) == Some(notice.ending)
                && let Some(splices) = before.last().and_then(|last| self.add_text_block(last, &notice.text))
            {
                done.push(notice.messages);
                self.restored.extend(splices);
                self.restored_tokens += notice.text.len() as u64 + BLOCK_TOKENS;
            }
        }
    }

    /// A hash of the last two messages. Claude Code turns a string into a block to mark it for the cache, and back.
    fn ending(&self, items: &[Item]) -> Option<u64> {
        let mut contents = Vec::new();
        for item in items.iter().rev().take(2) {
            let content = item.content.clone().filter(|content| content.len() <= MAX_COMPARED_BYTES)?;
            match serde_json::from_slice(&self.body[content]).ok()? {
                Value::Array(blocks) => contents.extend(blocks.into_iter().map(|mut block| {
                    block.as_object_mut().and_then(|block| block.remove("cache_control"));
                    if block["type"] == "text" { block["text"].take() } else { block }
                })),
                text => contents.push(text),
            }
        }
        // It has no secret key, since other replicas must come to the same hash.
        Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(contents))
    }

    /// Text may follow tool results in one message, and a system message must stay the last.
    fn add_text_block(&self, message: &Item, text: &str) -> Option<Vec<Splice>> {
        let opening = r#"{"type":"text","text":"#;
        self.extend(message.content.as_ref()?, opening, format!("{opening}{}}}", quote(text)))
    }

    /// Whether `rewrite` can add a notice. It cannot after a prefilled answer, or in a request to compact.
    pub fn takes_notice(&self) -> bool {
        self.notice_splices("").is_some()
    }

    pub(super) fn notice_splices(&self, notice: &str) -> Option<Vec<Splice>> {
        let conversation = self.found.conversation.as_ref().filter(|_| self.route.takes_notice())?;
        let last = self.found.last_item.as_ref();
        if last.is_some_and(|last| matches!(last.role, Role::Model | Role::Final)) {
            return None;
        }
        let text = quote(notice);
        match self.dialect {
            Dialect::Messages => self.add_text_block(last?, notice),
            // A user's message would start a new turn, which drops the reasoning so far.
            Dialect::Responses => {
                let item = format!(r#"{{"role":"developer","content":{text}}}"#);
                self.extend(conversation, r#"{"role":"user","content":"#, item)
            }
            _ if self.body[conversation.start] != b'[' => None,
            Dialect::Chat => Some(vec![Splice::append(conversation, format!(r#"{{"role":"user","content":{text}}}"#))]),
            _ => Some(vec![Splice::append(conversation, format!(r#"{{"role":"user","parts":[{{"text":{text}}}]}}"#))]),
        }
    }

    /// Adds to a list. A string in its place becomes the first entry, as the last value of `opening`.
    fn extend(&self, list: &Span, opening: &str, entry: String) -> Option<Vec<Splice>> {
        match self.body[list.start] {
            b'[' => Some(vec![Splice::append(list, entry)]),
            b'"' if list.len() > 2 => Some(vec![
                Splice::insert(list.start, format!("[{opening}")),
                Splice::insert(list.end, format!("}},{entry}]")),
            ]),
            _ => None,
        }
    }
}
