//! Edits to a valid document that leave it valid, and share its bytes.

use bytes::Bytes;

use super::Span;

#[derive(Clone, Debug)]
pub(crate) enum Splice {
    /// An empty span inserts.
    Replace(Span, String),
    /// Takes out a member or an element, and its comma.
    Remove(Span),
    /// Adds a member or an element to the container that ends here, with a comma if it needs one.
    Append { container_end: usize, text: String },
}

impl Splice {
    pub(crate) fn insert(at: usize, text: impl Into<String>) -> Self {
        Self::Replace(at..at, text.into())
    }

    pub(crate) fn append(container: &Span, text: String) -> Self {
        Self::Append { container_end: container.end, text }
    }

    fn span(&self) -> Span {
        match self {
            Self::Replace(span, _) | Self::Remove(span) => span.clone(),
            Self::Append { container_end, .. } => container_end - 1..container_end - 1,
        }
    }
}

/// The pieces of `within` after the splices. One that lies inside an earlier one has no effect.
pub(crate) fn apply(document: &Bytes, within: Span, mut splices: Vec<Splice>) -> Vec<Bytes> {
    splices.sort_by_key(|splice| {
        let span = splice.span();
        (span.start, !span.is_empty(), std::cmp::Reverse(span.end))
    });
    let mut pieces = Vec::with_capacity(2 * splices.len() + 1);
    let mut at = within.start;
    for splice in splices {
        let span = splice.span();
        if span.start < at {
            continue;
        }
        let mut kept = at..span.start;
        at = span.end;
        if matches!(splice, Splice::Remove(_)) {
            if let Some(before_comma) = document[kept.clone()].trim_ascii_end().strip_suffix(b",") {
                kept.end = kept.start + before_comma.len();
            } else if let Some(after_comma) = document[at..].trim_ascii_start().strip_prefix(b",") {
                at = document.len() - after_comma.len();
            }
        }
        if !kept.is_empty() {
            pieces.push(document.slice(kept));
        }
        match splice {
            Splice::Remove(_) => {}
            Splice::Replace(_, text) => pieces.push(text.into()),
            Splice::Append { mut text, .. } => {
                let last = pieces.iter().rev().find_map(|piece| piece.trim_ascii_end().last());
                if !matches!(last, Some(b'{' | b'[')) {
                    text.insert(0, ',');
                }
                pieces.push(text.into());
            }
        }
    }
    pieces.push(document.slice(at..within.end));
    pieces
}

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
