//! From nodes to text. The serialiser does all quoting; this only chooses what goes on one line.

use serde::{Serialize, Serializer};
use serde_saphyr::{Commented, FlowMap, FlowSeq, LitStr};

use super::{Kind, Node};
use crate::Diagnostic;

const LINE_WIDTH: usize = 120;

/// `margin` is how far the text will itself be indented.
pub(crate) fn write(node: &Node, margin: usize) -> Result<String, Diagnostic> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: false };
    let root = Laid { node, layout: Layout::Block { indent: margin } };
    serde_saphyr::to_string_with_options(&root, options).map_err(Diagnostic::new)
}

#[derive(Clone, Copy)]
enum Layout {
    Block {
        indent: usize,
    },
    /// A collection that goes on one line.
    StartFlow,
    InFlow,
}

struct Laid<'a> {
    node: &'a Node,
    layout: Layout,
}

impl Laid<'_> {
    /// `key` is `None` for an item of a list.
    fn child<'a>(&self, key: Option<&str>, node: &'a Node) -> Laid<'a> {
        let Layout::Block { indent } = self.layout else { return Laid { node, layout: Layout::InFlow } };
        let is_spread = |key: &&str| matches!(*key, "on" | "steps" | "jobs");
        let room = key.filter(|key| !is_spread(key)).map(|key| LINE_WIDTH.saturating_sub(indent + key.len() + 2));
        let is_flow = (node.is_list() || node.is_map()) && room.is_some_and(|room| flow_width(node) <= room);
        Laid { node, layout: if is_flow { Layout::StartFlow } else { Layout::Block { indent: indent + 2 } } }
    }
}

/// About how wide the node is on one line. More than a line if it cannot go on one.
fn flow_width(node: &Node) -> usize {
    match &node.kind {
        Kind::Noted(..) => LINE_WIDTH,
        Kind::Text(text) if text.contains('\n') && text.len() > 32 => LINE_WIDTH,
        Kind::List(items) => items.iter().map(|item| flow_width(item) + 2).sum(),
        Kind::Map(entries) => entries.iter().map(|entry| entry.key.len() + flow_width(&entry.value) + 4).sum(),
        _ => node.text().map_or(4, |text| text.len() + 2 * usize::from(text.contains(['{', ',', ':']))),
    }
}

impl Serialize for Laid<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let inside = Laid { node: self.node, layout: Layout::InFlow };
        match (&self.node.kind, self.layout) {
            (Kind::List(_), Layout::StartFlow) => FlowSeq(inside).serialize(serializer),
            (Kind::Map(_), Layout::StartFlow) => FlowMap(inside).serialize(serializer),
            (Kind::List(items), _) => serializer.collect_seq(items.iter().map(|item| self.child(None, item))),
            (Kind::Map(entries), _) => {
                serializer.collect_map(entries.iter().map(|it| (&it.key, self.child(Some(&it.key), &it.value))))
            }
            (Kind::Text(text), Layout::Block { .. }) if text.contains('\n') => LitStr(text).serialize(serializer),
            (Kind::Text(text), _) => serializer.serialize_str(text),
            (Kind::Noted(text, note), _) => Commented(text, note.clone()).serialize(serializer),
            (Kind::Number(number, _), _) => number.serialize(serializer),
            (Kind::Bool(flag), _) => serializer.serialize_bool(*flag),
            (Kind::Null, _) => serializer.serialize_unit(),
        }
    }
}

/// So that a fault in quoting can never become a different workflow.
pub(crate) fn check_round_trip(text: &str, node: &Node) -> Result<(), Diagnostic> {
    match serde_saphyr::from_str_with_options::<serde_json::Value>(text, super::options()) {
        Ok(read) if read == node.to_json() => Ok(()),
        Ok(_) => {
            Err("the lock does not read back as it was written; look for unusual characters in the frontmatter".into())
        }
        Err(error) => Err(format!("the lock does not read back: {error}").into()),
    }
}
