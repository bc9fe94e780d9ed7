//! Walks `safe-outputs`. Every key is stored, left to the compiler, or reported.

use serde_json::{Map, Value};
use tollgate_diagnostics::{Diagnostic, Location, Severity, nearest};

use super::coerce::{coerce, is_expression};
use super::grants::{self, Token};
use super::{COMPILER_KEYS, Config, unsupported};
use crate::artifacts::MAX_UPLOADS;
use crate::catalog::keys::{self, Key, Shape};
use crate::catalog::{Kind, Reach, Subject, Type, types};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Frontmatter,
    /// Our own serialised form, in which `true` stands for a token.
    Stored,
}

pub(super) struct Reader {
    origin: Origin,
    pub(super) path: Vec<String>,
    findings: Vec<Diagnostic>,
    pub(super) config: Config,
}

impl Reader {
    pub(super) fn read(value: &Value, origin: Origin) -> (Config, Vec<Diagnostic>) {
        let mut reader = Self { origin, path: Vec::new(), findings: Vec::new(), config: Config::default() };
        reader.config.values = reader.entries(value, Self::top_level_entry);
        reader.check_job_names();
        (reader.config, reader.findings)
    }

    /// Reads each entry of a map with `read`, which gives the name and value to store.
    pub(super) fn entries(
        &mut self,
        value: &Value,
        mut read: impl FnMut(&mut Self, &str, &Value) -> Option<(String, Value)>,
    ) -> Map<String, Value> {
        if !value.is_null() && !value.is_object() {
            self.error("expected a map of keys", None);
        }
        let mut stored = Map::new();
        for (name, value) in value.as_object().into_iter().flatten() {
            self.path.push(name.clone());
            if let Some((name, value)) = read(self, name, value)
                && stored.insert(name.clone(), value).is_some()
            {
                self.error(format!("`{name}` is given twice, under two spellings"), Some("keep one".into()));
            }
            self.path.pop();
        }
        stored
    }

    fn top_level_entry(&mut self, name: &str, value: &Value) -> Option<(String, Value)> {
        if let Some(r#type) = Type::named(name) {
            Some((r#type.name.into(), self.output(r#type, value)?))
        } else if name == "jobs" {
            Some((name.into(), self.entries(value, Self::custom_job).into()))
        } else if COMPILER_KEYS.contains(&name) {
            None
        } else if unsupported::is_type(name) {
            let hint = "an entry of `safe-outputs.jobs` can do the same with steps of your own";
            self.error(format!("Tollgate does not have the safe output `{name}`"), Some(hint.into()));
            None
        } else if name == keys::MENTIONS.name && value == true {
            let hint = "list people or teams under `allowed` or `allowed-teams`";
            let message = "`mentions: true` does not let the agent notify everyone";
            self.report(Severity::Warning, message.into(), Some(hint.into()));
            None
        } else {
            let others: Vec<&str> =
                types().map(|r#type| r#type.name).chain(COMPILER_KEYS.iter().copied()).chain(["jobs"]).collect();
            self.setting(keys::GLOBAL, &others, name, value)
        }
    }

    fn output(&mut self, r#type: &'static Type, value: &Value) -> Option<Value> {
        let takes_workflows = r#type.takes(&keys::WORKFLOWS);
        let settings = match value {
            Value::Bool(false) => return r#type.is_report().then_some(false.into()),
            Value::Bool(true) => Map::new(),
            Value::Array(_) if takes_workflows => self.table(&[keys::WORKFLOWS], value),
            _ => {
                let keys = r#type.keys();
                self.entries(value, |reader, name, value| reader.setting(&keys, &[], name, value))
            }
        };
        if takes_workflows && !settings.contains_key(keys::WORKFLOWS.name) {
            let hint = "list the workflows that the agent may start";
            self.error(format!("`{}` needs `workflows`", r#type.name), Some(hint.into()));
        }
        let most = settings.get(keys::MAX_UPLOADS.name).or(settings.get(keys::MAX.name));
        if r#type.kind == Kind::UploadArtifact
            && most.is_some_and(|most| !most.as_u64().is_some_and(|most| (1..=MAX_UPLOADS).contains(&most)))
        {
            let hint = "each upload is a step of the lock; a folder can go in one";
            self.error(format!("`max-uploads` must be a number from 1 to {MAX_UPLOADS}"), Some(hint.into()));
        }
        let is = |key: Key, state: bool| settings.get(key.name).is_some_and(|value| *value == state);
        if matches!(r#type.reach, Reach::Item(_, Subject::Any))
            && is(keys::ISSUES, false)
            && is(keys::PULL_REQUESTS, false)
            && !is(keys::DISCUSSIONS, true)
        {
            self.error("nothing is left to be the target", Some("turn on `issues` or `pull-requests`".into()));
        }
        Some(settings.into())
    }

    fn table(&mut self, keys: &[Key], value: &Value) -> Map<String, Value> {
        match keys.first() {
            Some(first) if !value.is_object() => {
                self.value(first, value).map(|value| (first.name.into(), value)).into_iter().collect()
            }
            _ => self.entries(value, |reader, name, value| reader.setting(keys, &[], name, value)),
        }
    }

    /// `others` are names that the caller reads itself, for suggestions.
    pub(super) fn setting(
        &mut self,
        keys: &[Key],
        others: &[&str],
        name: &str,
        value: &Value,
    ) -> Option<(String, Value)> {
        if let Some(key) = keys.iter().find(|key| key.name == name).or(keys.iter().find(|key| key.alias == Some(name)))
        {
            return Some((key.name.into(), self.value(key, value)?));
        }
        match unsupported::key(name) {
            // Turning off what we do not have is honoured.
            Some(_) if value == false => {}
            Some((Severity::Error, advice)) => {
                self.error(format!("Tollgate does not support `{name}`"), Some(advice.into()))
            }
            Some((Severity::Warning, advice)) => {
                self.report(Severity::Warning, format!("`{name}` has no effect in Tollgate"), Some(advice.into()));
            }
            None => {
                let known: Vec<&str> = keys.iter().map(|key| key.name).chain(others.iter().copied()).collect();
                self.error(format!("unknown key `{name}`"), Some(suggest(name, &known)));
            }
        }
        None
    }

    fn value(&mut self, key: &Key, value: &Value) -> Option<Value> {
        match key.shape {
            Shape::Table(keys) => Some(self.table(keys, value).into()),
            Shape::Token | Shape::App => self.token(key, value),
            shape => coerce(shape, value).unwrap_or_else(|why| {
                self.error(format!("`{}` {why}", key.name), None);
                None
            }),
        }
    }

    fn token(&mut self, key: &Key, value: &Value) -> Option<Value> {
        if self.origin == Origin::Stored {
            return Some(true.into());
        }
        // What an App writes starts CI by itself, so these leave the usual behaviour.
        if key.name == keys::CI_TOKEN.name && (value == "app" || value == "default") {
            return None;
        }
        let owner = self.path.first().and_then(|name| Type::named(name));
        let variable = grants::variable(owner, key);
        let token = match (key.shape, value) {
            (Shape::App, Value::Object(_)) => Token { variable, expression: String::new(), app: Some(value.clone()) },
            (Shape::Token, Value::String(text)) if is_expression(value) => {
                Token { variable, expression: text.clone(), app: None }
            }
            (Shape::App, _) => {
                self.error("`github-app` must be a map with `client-id` and `private-key`", None);
                return None;
            }
            // The value is not quoted back, since it may be a real token.
            _ => {
                let hint = "store the token as a secret and write `${{ secrets.NAME }}`";
                self.error(format!("`{}` must be an expression", key.name), Some(hint.into()));
                return None;
            }
        };
        self.config.tokens.push(token);
        Some(true.into())
    }

    pub(super) fn error(&mut self, message: impl Into<String>, hint: Option<String>) {
        self.report(Severity::Error, message.into(), hint);
    }

    fn report(&mut self, severity: Severity, message: String, hint: Option<String>) {
        self.findings.push(Diagnostic { location: Location::Key(self.path.clone()), severity, message, hint });
    }
}

fn suggest(name: &str, known: &[&str]) -> String {
    match nearest(name, known.iter().copied()) {
        Some(candidate) => format!("did you mean `{candidate}`?"),
        None => format!("the keys here are {}", known.join(", ")),
    }
}
