//! Which entry of a price list a model name belongs to.

use regex_lite::Regex;
use serde::{Deserialize, Deserializer};

use crate::models::name::{bare, fold, undated, version_part};

/// Words that can follow a model's name without making it another model.
const HARMLESS: &[&str] = &["latest", "preview", "exp", "thinking", "customtools", "default", "v1", "v2"];

/// A requested model's name, in the spellings that a list might use, most exact first.
pub(super) struct Name {
    pub spellings: Vec<Spelling>,
    /// Folded, and without any path.
    pub short: String,
    /// Where the name is in Bedrock's form, `[region.]maker.model`: the part from the maker on, folded.
    pub on_bedrock: Option<String>,
}

pub(super) struct Spelling {
    pub lower: String,
    folded: String,
}

impl Name {
    pub(super) fn new(model: &str) -> Self {
        let lower = model.to_ascii_lowercase();
        // A fine-tuned model is `ft:BASE:OWNER:SUFFIX:ID`, and only the base decides its price.
        let end = lower.strip_prefix("ft:").and_then(|rest| rest.find(':')).map_or(lower.len(), |at| at + "ft:".len());
        let whole = &lower[..end];
        let mut names = vec![whole, bare(whole), undated(bare(whole))];
        let on_bedrock = bedrock_model(bare(whole));
        // The list names only some regions, and they all have the price of the plain name.
        names.extend(on_bedrock.filter(|_| !bare(whole).starts_with("global.")));
        names.dedup();
        let spellings = names.into_iter().map(|name| Spelling { lower: name.to_owned(), folded: fold(name) }).collect();
        Self { spellings, short: fold(bare(whole)), on_bedrock: on_bedrock.map(fold) }
    }

    pub(super) fn has_word(&self, word: &str) -> bool {
        self.short.split('-').any(|own| own == word)
    }
}

fn bedrock_model(name: &str) -> Option<&str> {
    const MAKERS: &str = "ai21 amazon anthropic cohere deepseek google meta minimax mistral moonshot moonshotai nvidia openai qwen writer xai zai";
    let is_model = |name: &&str| name.split_once('.').is_some_and(|(maker, _)| MAKERS.split(' ').any(|it| it == maker));
    Some(name).filter(is_model).or_else(|| name.split_once('.').map(|(_, rest)| rest).filter(is_model))
}

/// An entry's `match`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Clause {
    Equals(#[serde(deserialize_with = "folded")] String),
    StartsWith(#[serde(deserialize_with = "folded")] String),
    EndsWith(#[serde(deserialize_with = "folded")] String),
    Contains(#[serde(deserialize_with = "folded")] String),
    Regex(Expression),
    Or(Vec<Clause>),
    And(Vec<Clause>),
}

fn folded<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    String::deserialize(deserializer).map(|text| fold(&text))
}

#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub(super) enum Expression {
    Matches(Regex),
    /// `^(?!…)`, the one use that the lists make of look-ahead.
    Excludes(Regex),
    /// Leaves its models unpriced, and the rest of the list usable.
    Unsupported,
}

impl From<String> for Expression {
    fn from(text: String) -> Self {
        match text.strip_prefix("^(?!").and_then(|rest| rest.strip_suffix(')')) {
            Some(excluded) => Regex::new(&format!("^(?:{excluded})")).map_or(Self::Unsupported, Self::Excludes),
            None => Regex::new(&text).map_or(Self::Unsupported, Self::Matches),
        }
    }
}

impl Clause {
    /// Stricter than the list's own rules, which would give `x-pro` or `x.5` the price of `x`.
    pub(super) fn matches(&self, name: &Spelling) -> bool {
        let folded = name.folded.as_str();
        match self {
            Self::Equals(text) => folded == text,
            Self::StartsWith(text) => folded.starts_with(text) && is_same_model(folded, text.len()),
            Self::EndsWith(text) => folded.ends_with(text),
            Self::Contains(text) => folded.find(text).is_some_and(|at| is_same_model(folded, at + text.len())),
            Self::Regex(Expression::Matches(regex)) => regex.find(&name.lower).is_some_and(|found| {
                // `x-\d` is meant for builds, and must not take in the next version.
                let open_ended = regex.as_str().ends_with(r"\d") && found.as_str().ends_with(char::is_numeric);
                is_same_model(folded, found.end() - usize::from(open_ended))
            }),
            Self::Regex(Expression::Excludes(regex)) => !regex.is_match(&name.lower),
            Self::Regex(Expression::Unsupported) => false,
            Self::Or(clauses) => clauses.iter().any(|clause| clause.matches(name)),
            Self::And(clauses) => !clauses.is_empty() && clauses.iter().all(|clause| clause.matches(name)),
        }
    }
}

/// Whether all that follows the first `matched` bytes only names a snapshot or release stage.
fn is_same_model(folded: &str, matched: usize) -> bool {
    let Some((head, tail)) = folded.split_at_checked(matched) else { return false };
    // A word that the match ends inside is judged whole.
    let start = if tail.is_empty() || tail.starts_with(['-', ':']) { matched } else { head.rfind('-').unwrap_or(0) };
    let words: Vec<&str> = folded[start..].split(['-', ':']).filter(|word| !word.is_empty()).collect();
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let is_dated = words.iter().filter(|word| word.len() > 1 && is_number(word)).count() > 1;
    words.iter().all(|&word| match version_part(word) {
        Some(number) => number == 0 || (number > 9 && is_dated),
        None => is_number(word) || HARMLESS.contains(&word),
    })
}
