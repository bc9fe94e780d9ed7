//! The prompt: its sources become a template, and a template and an event become text.
//!
//! Syntax is read once, from the author's files. A value is only ever copied to the output.

mod allowed;
mod assemble;
mod context;
mod freshness;
mod markdown;

pub use self::assemble::assemble;
pub(crate) use self::assemble::{is_blank, read};
pub use self::context::Context;
pub use self::freshness::check_fresh;
pub(crate) use self::freshness::hash;
pub(crate) use self::markdown::section;
use crate::plan::{Part, Piece, Template};

#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    Waiting,
    Passed,
}

impl Context {
    /// The author's text alone, without the instructions that the run time puts first.
    pub fn render(&self, template: &Template) -> String {
        let parts = template.parts.iter().map(|part| self.render_part(part).trim().to_owned());
        Vec::from_iter(parts.filter(|text| !text.is_empty())).join("\n\n") + "\n"
    }

    fn render_part(&self, part: &Part) -> String {
        let value = |source: &str| self.text_of(source, part.inputs_of.as_deref());
        let decide = |source: &str| if is_falsy(&value(source)) { Branch::Waiting } else { Branch::Taken };
        let (mut text, mut open) = (String::new(), Vec::new());
        for piece in &part.pieces {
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
