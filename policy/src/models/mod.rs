//! Which models a run may use, and what an alias stands for.

mod alias;
pub(crate) mod name;
mod pattern;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tollgate_diagnostics::Diagnostic;

use self::name::{bare, same};
use self::pattern::Pattern;
use crate::api::{Api, Routes};
use crate::refusal::Code;

/// The longest model name, in bytes. Cloud resource names, the longest in use, stay under half of it.
pub const MAX_NAME_BYTES: usize = 256;
/// A block list is tried between every pair of punctuation marks in a name.
const MAX_NAME_MARKS: usize = 24;
const MAX_ALIASES: usize = 500;

/// The policy's allow list, block list and aliases.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelRules {
    pub(crate) allow: Vec<String>,
    pub(crate) block: Vec<String>,
    aliases: BTreeMap<String, Vec<String>>,
}

/// Why a model may not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModelDenial {
    #[error("the model {model:?} is blocked by {pattern:?}; use another model, or take that entry out of models.block")]
    Blocked { model: String, pattern: String },
    #[error("the model {model:?} is not allowed; use another model, or add it to models.allow")]
    NotAllowed { model: String },
    #[error("with \"auto\" the provider could choose a blocked model; name a model, or add \"auto\" to models.allow")]
    Unverifiable,
    #[error(
        "the model name is not valid; use at most {MAX_NAME_BYTES} printable ASCII characters, few of them punctuation"
    )]
    BadName,
}

impl ModelDenial {
    pub fn code(&self) -> Code {
        match self {
            Self::Blocked { .. } => Code::ModelBlocked,
            Self::NotAllowed { .. } | Self::Unverifiable => Code::ModelNotAllowed,
            Self::BadName => Code::BadModelName,
        }
    }
}

impl Default for ModelRules {
    fn default() -> Self {
        Self { allow: Vec::new(), block: Vec::new(), aliases: alias::built_in() }
    }
}

impl ModelRules {
    /// An empty `allow` allows every model. An alias replaces the built-in one of the same name.
    pub fn new(
        allow: Vec<String>,
        block: Vec<String>,
        aliases: BTreeMap<String, Vec<String>>,
    ) -> Result<Self, Diagnostic> {
        if aliases.len() > MAX_ALIASES {
            return Err(Diagnostic::new(format!("models.aliases has more than {MAX_ALIASES} entries; remove some")));
        }
        let mut rules =
            Self { allow: globs("models.allow", allow)?, block: globs("models.block", block)?, ..Self::default() };
        for (name, entries) in aliases {
            let name = name.trim().to_ascii_lowercase();
            if name.is_empty() || name.contains(['*', '?']) {
                return Err(Diagnostic::new(format!(
                    "{name:?} cannot be the name of an alias; use a plain word such as \"fast\""
                )));
            }
            if entries.is_empty() || entries.iter().any(|entry| entry.trim().is_empty()) {
                return Err(Diagnostic::new(format!(
                    "the alias {name:?} needs a list of models, such as [\"*haiku*\"]"
                )));
            }
            rules.aliases.retain(|known, _| !same(known, &name));
            rules.aliases.insert(name, entries.iter().map(|entry| entry.trim().to_ascii_lowercase()).collect());
        }
        Ok(rules)
    }

    /// Takes over a shared proxy's aliases, except where this policy has defined the name itself.
    pub fn add_missing_aliases(&mut self, aliases: BTreeMap<String, Vec<String>>) {
        let built_in = alias::built_in();
        for (name, entries) in aliases.into_iter().take(2 * MAX_ALIASES) {
            if self.aliases.get(&name) == built_in.get(&name) {
                self.aliases.insert(name, entries);
            }
        }
    }

    /// `allow` replaces the allow list, and `block` adds to the block list.
    pub(crate) fn narrowed(&self, allow: Option<Vec<String>>, block: Vec<String>) -> Result<Self, Diagnostic> {
        let mut rules = self.clone();
        if let Some(allow) = allow {
            rules.allow = globs("models.allow", allow)?;
        }
        rules.block.extend(globs("models.block", block)?);
        Ok(rules)
    }

    /// Decides on the name that goes to the provider, so resolve an alias first.
    pub fn check(&self, provider: &str, model: &str) -> Result<(), ModelDenial> {
        let printable = model.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let marks = model.bytes().filter(|&byte| !byte.is_ascii_alphanumeric() && byte != b'-').count();
        if model.len() > MAX_NAME_BYTES || marks > MAX_NAME_MARKS || !printable {
            return Err(ModelDenial::BadName);
        }
        let model = model.trim();
        if let Some(pattern) = self.block.iter().find(|text| Pattern::new(text).catches(provider, model)) {
            return Err(ModelDenial::Blocked { model: model.to_owned(), pattern: pattern.clone() });
        }
        let allows = |text: &String| Pattern::new(text).covers(provider, model);
        if !self.allow.is_empty() && !self.allow.iter().any(allows) {
            return Err(ModelDenial::NotAllowed { model: model.to_owned() });
        }
        let allows_by_name = |text: &String| bare(text) == "auto" && allows(text);
        if !self.block.is_empty() && same(bare(model), "auto") && !self.allow.iter().any(allows_by_name) {
            return Err(ModelDenial::Unverifiable);
        }
        Ok(())
    }

    /// Some aliases, such as `gpt-5.4`, are also the exact names of models.
    pub fn is_alias(&self, name: &str) -> bool {
        self.alias(name).is_some()
    }

    /// The offered, allowed model that `name` stands for: itself if it is offered, or else its alias's choice.
    pub fn resolve(&self, provider: &str, api: Api, name: &str, offered: &[String]) -> Option<String> {
        if let Some(exact) = respell(without_parameters(name), offered) {
            return self.check(provider, exact).is_ok().then(|| exact.to_owned());
        }
        let (alias, _) = self.alias(name)?;
        self.search(provider, api, offered).entry(alias).map(String::from)
    }

    /// `resolve` for a Messages request, which only a Claude model can answer: Copilot's own `auto` will not do.
    pub fn resolve_for_messages(&self, provider: &str, api: Api, name: &str, offered: &[String]) -> Option<String> {
        if api.routes != Routes::Copilot || !same(without_parameters(name), "auto") {
            return self.resolve(provider, api, name, offered);
        }
        let mut search = self.search(provider, api, offered);
        ["sonnet", "opus", "haiku"].into_iter().find_map(|family| search.entry(family)).map(String::from)
    }

    /// The built-in aliases and the policy's own.
    pub fn aliases(&self) -> &BTreeMap<String, Vec<String>> {
        &self.aliases
    }

    fn alias(&self, name: &str) -> Option<(&String, &Vec<String>)> {
        let name = without_parameters(name);
        self.aliases.iter().find(|(alias, _)| same(alias, name))
    }

    fn search<'a>(&'a self, provider: &'a str, api: Api, offered: &'a [String]) -> Search<'a> {
        let pool = offered.iter().map(String::as_str).filter(|model| self.check(provider, model).is_ok()).collect();
        Search { rules: self, providers: [provider, api.name], pool, expanded: BTreeSet::new() }
    }
}

/// The same model, dotted or hyphenated, as the list spells it.
pub fn respell<'a>(name: &str, offered: &'a [String]) -> Option<&'a str> {
    let exact = offered.iter().find(|model| *model == name);
    exact.or_else(|| offered.iter().find(|model| same(model, name))).map(String::as_str)
}

/// One walk through the aliases.
struct Search<'a> {
    rules: &'a ModelRules,
    providers: [&'a str; 2],
    pool: Vec<&'a str>,
    /// Each alias is expanded once, which ends loops.
    expanded: BTreeSet<&'a str>,
}

impl<'a> Search<'a> {
    fn entry(&mut self, entry: &str) -> Option<&'a str> {
        if let Some((alias, entries)) = self.rules.alias(entry)
            && self.expanded.insert(alias)
        {
            return entries.iter().find_map(|entry| self.entry(entry));
        }
        let entry = without_parameters(entry);
        let covered = |model: &&str| self.providers.iter().any(|provider| Pattern::new(entry).covers(provider, model));
        alias::newest(entry, self.pool.iter().copied().filter(covered))
    }
}

/// `opus?effort=high` names the model `opus`; the rest is for the engine.
fn without_parameters(name: &str) -> &str {
    name.split_once('?').map_or(name, |(model, _)| model)
}

fn globs(key: &str, entries: Vec<String>) -> Result<Vec<String>, Diagnostic> {
    let tidy = |entry: String| {
        let glob = entry.trim().to_ascii_lowercase();
        if glob.is_empty() || glob.ends_with('/') || !glob.is_ascii() || glob.contains(['?', ',', '|', '{', '^', '$']) {
            return Err(Diagnostic::new(format!(
                "{entry:?} in {key} is not a model pattern; write one name per entry, with * as the only wildcard"
            )));
        }
        Ok(glob)
    };
    entries.into_iter().map(tidy).collect()
}
