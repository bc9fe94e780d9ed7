//! A price list in the JSON format of genai-prices.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use jiff::civil::Date;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::matching::{Clause, Name, Spelling};
use super::rates::Sheet;
use crate::usage::Tier;

/// The lists that price a model behind any gateway. Makers come before resellers.
pub(super) const MAKERS: [&str; 4] = ["anthropic", "openai", "google", "github-copilot"];

/// Each provider's models are parsed when they are first wanted, since most runs use one provider of some fifty.
#[derive(Debug, Default)]
pub(super) struct Table(Vec<Provider>);

#[derive(Debug)]
struct Provider {
    id: String,
    json: Cow<'static, str>,
    models: OnceLock<Vec<Entry>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a provider with an id and models")]
struct Unparsed<'a> {
    id: String,
    #[serde(borrow)]
    models: &'a RawValue,
}

#[derive(Debug, Deserialize)]
pub(super) struct Entry {
    pub id: String,
    #[serde(rename = "match")]
    clause: Clause,
    pub context_window: Option<u64>,
    prices: Schedule,
    price_variants: Option<Vec<ConditionalPrice>>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "prices must be numbers of zero or more, or a dated list of such prices")]
enum Schedule {
    Fixed(Sheet),
    Dated(Vec<ConditionalPrice>),
}

#[derive(Debug, Deserialize)]
struct ConditionalPrice {
    #[serde(default)]
    when: BTreeMap<String, String>,
    constraint: Option<Constraint>,
    prices: Sheet,
}

/// Without a date, it is a time of day.
#[derive(Debug, Deserialize)]
struct Constraint {
    start_date: Option<Date>,
}

impl Table {
    pub(super) fn built_in(json: &'static str) -> Self {
        Self::split(json, Cow::Borrowed).expect("a test parses the built-in prices")
    }

    pub(super) fn parse(json: &str) -> serde_json::Result<Self> {
        Self::split(json, |models| models.to_owned().into())
    }

    fn split<'a>(json: &'a str, keep: impl Fn(&'a str) -> Cow<'static, str>) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Wrapped<'a> {
            #[serde(borrow)]
            providers: Vec<Unparsed<'a>>,
        }
        // The third version of the format puts the list in an object.
        let providers = match json.trim_start_matches('\u{feff}').trim_start() {
            json if json.starts_with('{') => serde_json::from_str::<Wrapped<'a>>(json)?.providers,
            json => serde_json::from_str(json)?,
        };
        let provider = |it: Unparsed<'a>| Provider { id: it.id, json: keep(it.models.get()), models: OnceLock::new() };
        Ok(Self(providers.into_iter().map(provider).collect()))
    }

    /// Parses every provider's models now, and counts them.
    pub(super) fn check(&self) -> serde_json::Result<usize> {
        let count = |provider: &Provider| {
            let models = serde_json::from_str(&provider.json)?;
            Ok(provider.models.get_or_init(|| models).len())
        };
        self.0.iter().map(count).sum()
    }

    pub(super) fn find(&self, vendor: &str, name: &Name) -> Option<&Entry> {
        self.0.iter().find(|provider| provider.id == vendor)?.find(name)
    }

    /// The model's entry at every provider that is not one of the `MAKERS`.
    pub(super) fn find_elsewhere(&self, name: &Name) -> impl Iterator<Item = &Entry> {
        let others = self.0.iter().filter(|provider| !MAKERS.contains(&provider.id.as_str()));
        others.filter_map(move |provider| provider.find(name))
    }
}

impl Provider {
    fn find(&self, name: &Name) -> Option<&Entry> {
        let models = self.models.get_or_init(|| serde_json::from_str(&self.json).unwrap_or_default());
        let by_rule = |spelling| models.iter().find(|entry| entry.clause.matches(spelling));
        // Our reading of the rules is stricter than the list's own, and may leave out an entry's very name.
        let by_id = |spelling: &Spelling| models.iter().find(|entry| entry.id.eq_ignore_ascii_case(&spelling.lower));
        name.spellings.iter().find_map(|spelling| by_rule(spelling).or_else(|| by_id(spelling)))
    }
}

impl Entry {
    /// The last price that has begun. Where prices vary with the time of day, the dearest.
    pub(super) fn standard(&self, day: Date) -> Option<&Sheet> {
        let offers = match &self.prices {
            Schedule::Fixed(sheet) => return Some(sheet),
            Schedule::Dated(offers) => offers,
        };
        let current = offers.iter().rfind(|offer| offer.has_begun(day)).or(offers.first());
        // A later price replaces the hours of an earlier one too.
        let since = offers.iter().rposition(|offer| offer.has_begun(day)).unwrap_or(0);
        let hourly =
            offers[since..].iter().filter(|offer| offer.constraint.as_ref().is_some_and(|c| c.start_date.is_none()));
        current.into_iter().chain(hourly).map(|offer| &offer.prices).max_by_key(|sheet| sheet.rate("output_mtok", 0))
    }

    /// The prices that a tier replaces.
    pub(super) fn variant(&self, tier: Tier, day: Date) -> Option<&Sheet> {
        let name = match tier {
            Tier::Standard => return None,
            Tier::Flex => "flex",
            Tier::Priority => "priority",
            Tier::Fast => "fast",
            Tier::Ultrafast => "ultrafast",
        };
        let names_tier = |(key, value): (&String, &String)| matches!(&**key, "service_tier" | "speed") && value == name;
        let fits = |offer: &&ConditionalPrice| {
            offer.when.len() == 1 && offer.when.iter().all(names_tier) && offer.has_begun(day)
        };
        self.price_variants.iter().flatten().find(fits).map(|offer| &offer.prices)
    }
}

impl ConditionalPrice {
    fn has_begun(&self, day: Date) -> bool {
        self.constraint.as_ref().is_none_or(|constraint| constraint.start_date.is_some_and(|start| start <= day))
    }
}
