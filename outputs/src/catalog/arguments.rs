//! The arguments of a tool, and the JSON Schema that a model sees for them.

use serde_json::{Value, json};

/// GitHub takes 65,536 characters in a body; the rest is for our footer.
pub(crate) const BODY_LIMIT: usize = 65_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Argument {
    pub(crate) name: &'static str,
    pub(crate) form: Form,
    pub(crate) about: &'static str,
    pub(crate) required: bool,
    /// Filled in by the server, and not offered to the model.
    pub(crate) internal: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Form {
    /// Sanitised, with its least and greatest length.
    Markdown(usize, usize),
    /// Plain text on one line, with its greatest length.
    Line(usize),
    /// Plain text, with its least length.
    CommitMessage(usize),
    /// Names something that exists, so it is refused rather than altered.
    Name(usize),
    Names(usize),
    Number,
    Flag,
    /// A number, or the temporary id of something made earlier in the run.
    Reference,
    TemporaryId,
    Choice(&'static [&'static str]),
    /// Names, each with a text, a number or a boolean.
    Inputs,
}

pub(crate) const fn optional(name: &'static str, form: Form, about: &'static str) -> Argument {
    Argument { name, form, about, required: false, internal: false }
}

pub(crate) const fn required(name: &'static str, form: Form, about: &'static str) -> Argument {
    Argument { required: true, ..optional(name, form, about) }
}

pub(crate) const fn internal(name: &'static str, form: Form) -> Argument {
    Argument { internal: true, ..optional(name, form, "") }
}

impl Argument {
    /// Some clients check a call against this, and the model then never hears our own reason. So it has no lengths.
    pub(crate) fn schema(&self) -> Value {
        let mut schema = match self.form {
            Form::Markdown(..) | Form::Line(_) | Form::CommitMessage(_) | Form::Name(_) | Form::TemporaryId => {
                json!({"type": "string"})
            }
            Form::Names(_) => json!({"type": "array", "items": {"type": "string"}}),
            Form::Flag => json!({"type": "boolean"}),
            Form::Number => json!({"type": "integer"}),
            Form::Reference => json!({"type": ["integer", "string"]}),
            Form::Choice(words) => json!({"type": "string", "enum": words}),
            Form::Inputs => json!({"type": "object"}),
        };
        schema["description"] = self.about.into();
        schema
    }
}
