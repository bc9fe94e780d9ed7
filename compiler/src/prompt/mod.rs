//! The prompt: its sources become a template, and a template and an event become text.
//!
//! Syntax is read once, from the author's files. A value is only ever copied to the output.

mod allowed;
mod assemble;
mod context;
mod freshness;
mod markdown;

use serde::{Deserialize, Serialize};

pub use self::context::{Context, EventText, event_text};
pub use self::freshness::check_fresh;
pub(crate) use self::freshness::hash;
pub(crate) use self::markdown::section;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Template {
    parts: Vec<Part>,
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
}

#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    Waiting,
    Passed,
}

impl Template {
    /// The author's text alone, without the instructions that the run time puts first.
    pub fn render(&self, context: &Context) -> String {
        let parts = self.parts.iter().map(|part| part.render(context).trim().to_owned());
        Vec::from_iter(parts.filter(|text| !text.is_empty())).join("\n\n") + "\n"
    }
}

impl Part {
    fn render(&self, context: &Context) -> String {
        let value = |source: &str| context.text_of(source, self.inputs_of.as_deref());
        let decide = |source: &str| if is_falsy(&value(source)) { Branch::Waiting } else { Branch::Taken };
        let (mut text, mut open) = (String::new(), Vec::new());
        for piece in &self.pieces {
            let is_shown = open.last().is_none_or(|branch| *branch == Branch::Taken);
            match (piece, open.last_mut()) {
                (Piece::Text(own), _) if is_shown => text += own,
                (Piece::Value(source), _) if is_shown => text += &value(source),
                (Piece::If(source), _) => open.push(if is_shown { decide(source) } else { Branch::Passed }),
                (Piece::ElseIf(source), Some(branch @ Branch::Waiting)) => *branch = decide(source),
                (Piece::Else, Some(branch @ Branch::Waiting)) => *branch = Branch::Taken,
                (Piece::ElseIf(_) | Piece::Else, Some(branch)) => *branch = Branch::Passed,
                (Piece::End, _) => drop(open.pop()),
                _ => {}
            }
        }
        text
    }
}

fn is_falsy(text: &str) -> bool {
    ["", "false", "no", "0", "null", "undefined"].iter().any(|falsy| falsy.eq_ignore_ascii_case(text.trim()))
}
