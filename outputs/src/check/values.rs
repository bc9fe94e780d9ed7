//! Brings each argument into its form. Models and shells send numbers and lists as text, so text is read too.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::Source;
use crate::catalog::Reach;
use crate::catalog::arguments::{Argument, BODY_LIMIT, Form};
use crate::config::coerce::{choose, list, one_of, scalar};
use crate::config::{CustomJob, Output};
use crate::error::{Refusal, ValueError, refuse};
use crate::item::{Item, quoted};
use crate::sanitize::{Field, Format, MAX_CHARACTERS, Sanitizer, is_hidden};

const MAX_NAMES: usize = 10_000;
/// GitHub's limit on all of a dispatch's inputs together.
const MAX_WORKFLOW_INPUTS: usize = 65_535;

/// Models mix these up, and only one can be meant.
const NUMBER_NAMES: &[&str] =
    &["item_number", "issue_number", "pull_request_number", "discussion_number", "pull_number", "pr_number", "pr"];

pub(super) struct Values<'a> {
    pub(super) sanitizer: &'a Sanitizer,
    pub(super) repository: &'a str,
    pub(super) silenced: &'a mut BTreeSet<String>,
    pub(super) dropped: &'a mut Vec<String>,
}

impl Values<'_> {
    pub(super) fn built_in(&mut self, output: &Output<'_>, raw: &Item, source: Source) -> Result<Item, Refusal> {
        let mut arguments = output.r#type.arguments();
        arguments.retain(|argument| !argument.internal || source == Source::Record);
        let mut item = Item::default();
        for (given, value) in raw.arguments.iter().filter(|(_, value)| !value.is_null()) {
            let name = given.replace('-', "_");
            let name = match output.r#type.reach {
                Reach::Item(number, _) if NUMBER_NAMES.contains(&name.as_str()) => number,
                _ if name == "assignee" => "assignees",
                _ => &name,
            };
            match arguments.iter().find(|argument| argument.name == name) {
                // Some models fill every optional argument with an empty value.
                Some(argument) if !argument.required && (value == "" || value == 0) => {}
                Some(argument) => {
                    let value = self.value(argument, value).map_err(|why| Refusal::Argument(name.into(), why))?;
                    if item.arguments.insert(name.into(), value.clone()).is_some_and(|other| other != value) {
                        return refuse!("`{name}` is given twice");
                    }
                }
                None => self.unknown(given),
            }
        }
        match arguments.iter().find(|argument| argument.required && !item.has(argument.name)) {
            Some(missing) => Err(Refusal::Required(missing.name.into())),
            None => Ok(item),
        }
    }

    pub(super) fn custom(&mut self, job: Option<&CustomJob>, raw: &Item) -> Result<Item, Refusal> {
        let inputs = &job.ok_or("there is no such job")?.inputs;
        raw.arguments.keys().filter(|name| !inputs.contains_key(*name)).for_each(|name| self.unknown(name));
        let mut item = Item::default();
        for (name, input) in inputs {
            let given = raw.arguments.get(name).filter(|value| !value.is_null());
            let text = given.map(|value| scalar(value).unwrap_or_else(|| value.to_string()));
            let Some(text) = text.or_else(|| input.default.clone()) else {
                if input.required {
                    return Err(Refusal::Required(name.clone()));
                }
                continue;
            };
            let options: Vec<&str> = input.options.iter().map(String::as_str).collect();
            let value = match input.r#type.as_str() {
                "number" => text.parse().map(Value::Number).map_err(|_| expected("a number")),
                "boolean" => text.parse().map(Value::Bool).map_err(|_| expected("true or false")),
                _ if options.is_empty() => self.input_text(&text).map(Value::from),
                _ if options.contains(&text.as_str()) => Ok(text.into()),
                _ => Err(expected(one_of(&options))),
            };
            item.set(name, value.map_err(|why| Refusal::Argument(name.into(), why))?);
        }
        Ok(item)
    }

    fn unknown(&mut self, name: &str) {
        if self.dropped.len() < 10 {
            self.dropped.push(format!("{} was left out, as there is no such argument", quoted(name)));
        }
    }

    fn value(&mut self, argument: &Argument, value: &Value) -> Result<Value, ValueError> {
        let text = || scalar(value).ok_or(expected("text"));
        let number = || {
            text().ok()?.trim().trim_start_matches('#').trim_end_matches(".0").parse::<u64>().ok().filter(|n| *n > 0)
        };
        Ok(match argument.form {
            Form::Markdown(least, most) => self.text(&text()?, least, most, Format::Markdown)?.into(),
            Form::Line(most) => self.text(&text()?, 1, most, Format::Title)?.into(),
            Form::CommitMessage(least) => self.text(&text()?, least, BODY_LIMIT, Format::CommitMessage)?.into(),
            Form::Name(most) => name(&text()?, most)?.into(),
            Form::Names(most) => {
                // A label may also come as `{"name": …}`.
                let unwrap = |entry: &Value| entry.get("name").unwrap_or(entry).clone();
                let value =
                    value.as_array().map_or_else(|| value.clone(), |entries| entries.iter().map(unwrap).collect());
                let names = list(&value).filter(|names| names.len() <= MAX_NAMES).ok_or(expected("a list of names"))?;
                names.iter().map(|entry| name(entry, most)).collect::<Result<Vec<_>, _>>()?.into()
            }
            Form::Flag => text()?.trim().parse::<bool>().map_err(|_| expected("true or false"))?.into(),
            Form::Number => number().ok_or(expected("a whole number from 1"))?.into(),
            Form::Reference => number()
                .map(Value::from)
                .or_else(|| temporary_id(&text().ok()?))
                .ok_or(expected("a number or a temporary id"))?,
            Form::TemporaryId => temporary_id(&text()?).ok_or(expected("`aw_` and 3 to 12 letters, digits or `_`"))?,
            Form::Choice(words) => choose(words, &text()?).ok_or_else(|| expected(one_of(words)))?.into(),
            Form::Inputs => self.inputs(value)?.into(),
        })
    }

    fn text(&mut self, text: &str, least: usize, limit: usize, format: Format) -> Result<String, ValueError> {
        let length = text.chars().count();
        if length > limit {
            return Err(ValueError::TooLong { length, limit });
        }
        let field = Field { limit: MAX_CHARACTERS, format, repository: self.repository };
        let clean = self.sanitizer.settle(text, field, self.silenced);
        let clean =
            clean.map_err(|_| ValueError::Unusable("has markup that is nested too deeply; write it more plainly"))?;
        if let Some(code) = (format == Format::Markdown).then(|| self.sanitizer.altered_code(text, &clean)).flatten() {
            return Err(ValueError::AlteredCode(quoted(&code)));
        }
        match clean.chars().count() {
            length if length > limit => Err(ValueError::TooLong { length, limit }),
            0 if least > 0 => Err(ValueError::Unusable("is empty")),
            length if length < least => Err(ValueError::TooShort(least)),
            _ => Ok(clean),
        }
    }

    fn inputs(&mut self, value: &Value) -> Result<Map<String, Value>, ValueError> {
        let parsed = value.as_str().and_then(|json| serde_json::from_str::<Value>(json).ok());
        let inputs = parsed.as_ref().unwrap_or(value).as_object().filter(|inputs| inputs.len() <= 25);
        let mut checked = Map::new();
        for (key, value) in inputs.ok_or(expected("an object of at most 25 names"))? {
            let value = match value {
                Value::Null => continue,
                Value::Number(_) | Value::Bool(_) => value.clone(),
                _ => self.input_text(&scalar(value).unwrap_or_else(|| value.to_string()))?.into(),
            };
            // It names the item that another workflow will treat as its trigger.
            if key.trim().eq_ignore_ascii_case("aw_context") {
                return Err(ValueError::Unusable("cannot set `aw_context`"));
            }
            checked.insert(name(key, 100)?, value);
        }
        if json!(checked).to_string().chars().count() > MAX_WORKFLOW_INPUTS {
            return Err(ValueError::Unusable("may have 65535 characters in all; shorten them"));
        }
        Ok(checked)
    }

    /// JSON stays JSON: the strings in it are sanitised one by one.
    fn input_text(&mut self, text: &str) -> Result<String, ValueError> {
        match serde_json::from_str(text) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) if text.len() <= MAX_CHARACTERS => {
                Ok(self.json(json)?.to_string())
            }
            _ => self.text(text, 0, MAX_CHARACTERS, Format::Markdown),
        }
    }

    fn json(&mut self, value: Value) -> Result<Value, ValueError> {
        Ok(match value {
            Value::String(text) => self.text(&text, 0, MAX_CHARACTERS, Format::Markdown)?.into(),
            Value::Array(entries) => entries.into_iter().map(|entry| self.json(entry)).collect::<Result<_, _>>()?,
            Value::Object(entries) => {
                let entry =
                    |(key, value): (String, Value)| Ok((self.text(&key, 0, 4096, Format::Title)?, self.json(value)?));
                entries.into_iter().map(entry).collect::<Result<_, ValueError>>()?
            }
            other => other,
        })
    }
}

fn expected(form: impl Into<Cow<'static, str>>) -> ValueError {
    ValueError::Expected(form.into())
}

fn name(text: &str, limit: usize) -> Result<String, ValueError> {
    // Labels have emoji and Persian words, which need the joiners.
    if text.chars().any(|c| is_hidden(c) && !matches!(c, '\u{200c}' | '\u{200d}')) {
        Err(ValueError::Unusable("has a control or invisible character"))
    } else if text.chars().count() > limit {
        Err(ValueError::TooLong { length: text.chars().count(), limit })
    } else {
        Ok(text.trim().into())
    }
}

fn temporary_id(text: &str) -> Option<Value> {
    let id = text.trim().trim_start_matches('#').to_ascii_lowercase();
    let tail = id.strip_prefix("aw_")?;
    ((3..=12).contains(&tail.len()) && tail.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
        .then(|| id.as_str().into())
}
