//! Bounding a request by the tokens that were reported for an earlier one, where the provider has no counter.

use std::hash::{BuildHasher, Hasher, RandomState};
use std::sync::LazyLock;

use super::count::WEIGHTLESS;
use super::{InputBound, Request};
use crate::Dialect;
use crate::json::Span;
use crate::json::splice::{self, Splice};

/// Secret, so that an agent cannot search for two texts with one hash.
static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// Holds no text, and means something only within one process.
#[derive(Clone, Debug)]
pub struct Fingerprint {
    /// One for each item of the conversation.
    links: Vec<Link>,
    reasoning_bytes: u64,
    /// Of restored notices, which the items do not hold.
    notice_tokens: u64,
}

#[derive(Clone, Copy, Debug)]
struct Link {
    /// Of the other fields and of all items up to this one.
    hash: u64,
    weight: u64,
    plain: bool,
}

impl Request {
    /// `None` where the body is not all of the input, or the provider may bill only a part of it.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        if !self.route.takes_turn() || self.found.truncates || !matches!(self.input_bound(), InputBound::Tokens(_)) {
            return None;
        }
        let found = self.scan_with_items()?;
        let (conversation, items) = (found.conversation?, found.items?);
        // A server may read bare strings in the list, and those are no items.
        let starts = items.iter().map(|item| item.span.start).chain([conversation.end]);
        let ends = [conversation.start].into_iter().chain(items.iter().map(|item| item.span.end));
        if ends.zip(starts).any(|(end, start)| self.body[end..start].trim_ascii().len() > 1) {
            return None;
        }

        let mut hasher = KEY.build_hasher();
        let mut absorb = |within: Span, splices: Vec<Splice>| {
            // Joined, because the hash may depend on where the bytes are split.
            let bytes = splice::apply(&self.body, within, splices).concat();
            hasher.write_usize(bytes.len());
            hasher.write(&bytes);
            hasher.write_u64(KEY.hash_one((self.api, self.dialect, self.model())));
            hasher.finish()
        };
        let markers_in = |span: &Span| {
            let markers = &found.markers[found.markers.partition_point(|marker| marker.start < span.start)..];
            let end = span.end;
            markers.iter().take_while(move |marker| marker.end <= end).cloned().map(Splice::Remove)
        };

        let weightless = self.top_level()?.into_iter().filter(|member| WEIGHTLESS.contains(&&*member.name));
        let ignored = weightless.map(|member| member.span).chain(found.caps.iter().map(|cap| cap.member.clone()));
        let mut head: Vec<Splice> = ignored.map(Splice::Remove).chain(markers_in(&found.root)).collect();
        head.push(Splice::Replace(conversation, "[]".to_owned()));
        absorb(found.root.clone(), head);

        let links = items.iter().map(|item| {
            let mut splices: Vec<Splice> = markers_in(&item.span).collect();
            if let Some(content) = item.content.as_ref().filter(|_| self.dialect == Dialect::Messages) {
                let unmarked = splice::apply(&self.body, content.clone(), markers_in(content).collect()).concat();
                splices.extend(lone_text(&unmarked).map(|text| Splice::Replace(content.clone(), text.to_owned())));
            }
            Link { hash: absorb(item.span.clone(), splices), weight: item.weight, plain: item.plain }
        });
        Some(Fingerprint {
            links: links.collect(),
            reasoning_bytes: found.tally.reasoning_bytes,
            notice_tokens: self.restored_tokens,
        })
    }
}

/// The string that this content is the long form of. Claude Code uses the long form to mark a string for the cache.
fn lone_text(content: &[u8]) -> Option<&str> {
    let members = str::from_utf8(content).ok()?.strip_prefix("[{")?.strip_suffix("}]")?;
    let text = members.strip_prefix(r#""type":"text","#).or(members.strip_suffix(r#","type":"text""#))?;
    let text = text.strip_prefix(r#""text":"#)?;
    serde_json::from_str::<String>(text).is_ok().then_some(text)
}

impl Fingerprint {
    /// The most input tokens that this request can be billed beyond `earlier`, if it only appends to that one.
    /// Both must go to the same provider and model. A new notice in this request is not included.
    pub fn growth_since(&self, earlier: &Fingerprint) -> Option<u64> {
        let (common, appended) = self.links.split_at_checked(earlier.links.len())?;
        if common.last()?.hash != earlier.links.last()?.hash || appended.iter().any(|link| !link.plain) {
            return None;
        }
        // Reasoning that the provider left out last time may count now.
        Some(earlier.reasoning_bytes + self.notice_tokens + appended.iter().map(|link| link.weight).sum::<u64>())
    }
}
