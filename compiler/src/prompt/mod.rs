//! The prompt: its sources become a template, and a template and an event become text.
//!
//! Syntax is read once, from the author's files. A value is only ever copied to the output.

mod allowed;
mod assemble;
mod context;
mod freshness;
mod markdown;

use std::collections::BTreeMap;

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

/// By name, the text that defines each.
pub type Subagents = BTreeMap<String, String>;

impl Context {
    /// The author's text alone, without the instructions that the run time puts first.
    pub fn render(&self, template: &Template) -> String {
        self.render_apart(template, None)
    }

    /// The same, but with `subagents` their definitions go there and not into the text.
    pub fn render_apart(&self, template: &Template, mut subagents: Option<&mut Subagents>) -> String {
        let parts =
            template.parts.iter().map(|part| self.render_part(part, subagents.as_deref_mut()).trim().to_owned());
        Vec::from_iter(parts.filter(|text| !text.is_empty())).join("\n\n") + "\n"
    }

    fn render_part(&self, part: &Part, mut subagents: Option<&mut Subagents>) -> String {
        let value = |source: &str| self.text_of(source, part.inputs_of.as_deref());
        let decide = |source: &str| if is_falsy(&value(source)) { Branch::Waiting } else { Branch::Taken };
        let (mut text, mut open, mut defining) = (String::new(), Vec::new(), None);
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
                (Piece::Subagent(name), _) if is_shown && subagents.is_some() => defining = Some((name, text.len())),
                (Piece::Subagent(name), _) if is_shown => text += &format!("## agent: `{name}`\n"),
                (Piece::SubagentEnd, _) => {
                    if let Some(((name, start), all)) = defining.take().zip(subagents.as_deref_mut()) {
                        all.insert(name.clone(), text.split_off(start).trim().into());
                    }
                }
                _ => {}
            }
        }
        text
    }
}

fn is_falsy(text: &str) -> bool {
    ["", "false", "no", "0", "null", "undefined"].iter().any(|falsy| falsy.eq_ignore_ascii_case(text.trim()))
}
