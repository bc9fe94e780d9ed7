//! A prompt with its syntax read, and the text of the event that it is about.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Template {
    pub parts: Vec<Part>,
}

section! {
    /// The body of the workflow or of one import.
    pub struct Part {
        /// The import whose inputs it reads.
        pub inputs_of: Option<String>,
        pub pieces: Vec<Piece>,
    }
}

/// Expressions are kept as their source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Piece {
    Text(String),
    Value(String),
    If(String),
    ElseIf(String),
    Else,
    End,
    /// A heading such as ``## agent: `name` ``. What follows defines a subagent.
    Subagent(String),
    SubagentEnd,
}

impl Template {
    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.parts.iter().flat_map(|part| &part.pieces)
    }

    pub fn subagents(&self) -> impl Iterator<Item = &str> {
        self.pieces().filter_map(|piece| if let Piece::Subagent(name) = piece { Some(name.as_str()) } else { None })
    }

    /// Whether the author's own text, or an expression in it, has `name` as a word.
    pub fn mentions(&self, name: &str) -> bool {
        let has_it = |text: &str| text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
        self.pieces().any(|piece| matches!(piece, Piece::Text(text) | Piece::Value(text) if has_it(text)))
    }

    /// The paths in `/tmp`, but outside `/tmp/gh-aw`, that the author's own text names.
    pub fn temporary_paths(&self) -> impl Iterator<Item = &str> {
        let texts = self.pieces().filter_map(|piece| if let Piece::Text(text) = piece { Some(text) } else { None });
        let words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)));
        let paths = words.map(|word| word.trim_end_matches(['.', '/'])).filter(|word| word.starts_with("/tmp/"));
        paths.filter(|path| !std::path::Path::new(path).starts_with("/tmp/gh-aw"))
    }
}

/// What the event's author wrote, not yet sanitised.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EventText {
    pub text: String,
    pub title: String,
    pub body: String,
}

pub fn event_text(event: &Value) -> EventText {
    let subject =
        ["comment", "review", "issue", "pull_request", "discussion"].into_iter().find_map(|key| event.get(key));
    let [title, body] =
        ["title", "body"].map(|key| subject.and_then(|subject| subject[key].as_str()).unwrap_or_default().to_owned());
    let text = if title.is_empty() { body.clone() } else { format!("{title}\n\n{body}") };
    EventText { text, title, body }
}
