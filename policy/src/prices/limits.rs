//! How much a model can read and write in one call.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::matching::Name;
use super::table::Entry;
use crate::api::Api;
use crate::models::name::{fold, undated};

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct Limits {
    pub max_input_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
}

static MAKERS: LazyLock<HashMap<String, Limits>> = LazyLock::new(|| parse(include_str!("../../data/limits.json")));
/// Each name begins with the id of a price list.
static VENDORS: LazyLock<HashMap<String, Limits>> =
    LazyLock::new(|| parse(include_str!("../../data/vendor-limits.json")));

fn parse(json: &str) -> HashMap<String, Limits> {
    let table: HashMap<&str, Limits> = serde_json::from_str(json).expect("a test parses the built-in limits");
    table.into_iter().map(|(name, limits)| (fold(name), limits)).collect()
}

/// The input limit is an upper bound: the largest that any source or beta gives.
pub(super) fn find(api: Api, name: &Name, entry: Option<&Entry>) -> Limits {
    let own = match name.on_bedrock.as_deref() {
        Some(model) => VENDORS.get(&format!("{}/{model}", super::AWS)),
        None if api.is_core() => None,
        None => VENDORS.get(&format!("{}/{}", api.price_list, name.short)),
    };
    let name = name.short.as_str();
    // A chat variant shares its family's price but has a far smaller output limit.
    let family = entry.filter(|_| !name.contains("chat")).map(|entry| fold(&entry.id));
    let prefixes: &[&str] = if api.quirks.lists_prices { &["github-copilot/"] } else { &["gemini/", ""] };
    let known = [name, undated(name)]
        .into_iter()
        .chain(family.as_deref())
        .find_map(|name| prefixes.iter().find_map(|prefix| MAKERS.get(&format!("{prefix}{name}"))));
    let mut limits = own.or(known).copied().unwrap_or_default();
    let beta = (name.contains("claude-sonnet-4") || name.contains("claude-4-sonnet")).then_some(1_000_000);
    limits.max_input_tokens = limits.max_input_tokens.max(entry.and_then(|entry| entry.context_window)).max(beta);
    limits
}
