//! A notice goes at the very end of the conversation, behind every cache breakpoint.

use super::Request;
use super::findings::Role;
use crate::Dialect;
use crate::json::Span;
use crate::json::splice::{Splice, quote};

impl Request {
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
            // Text may follow tool results in one message, and a system message must stay the last.
            Dialect::Messages => {
                let block = format!(r#"{{"type":"text","text":{text}}}"#);
                self.extend(last?.content.as_ref()?, r#"{"type":"text","text":"#, block)
            }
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
