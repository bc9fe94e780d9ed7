//! A price list in the JSON format of genai-prices.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Deserialize;

use super::matching::{Clause, Name};
use super::rates::Sheet;
use crate::usage::Tier;

/// The lists that price a model behind any gateway. Makers come before resellers.
pub(super) const MAKERS: [&str; 4] = ["anthropic", "openai", "google", "github-copilot"];

#[derive(Debug, Default, Deserialize)]
pub(super) struct Table(Vec<Provider>);

#[derive(Debug, Deserialize)]
#[serde(expecting = "a provider with an id and models")]
struct Provider {
    id: String,
    models: Vec<Entry>,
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
    pub(super) fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json.trim_start_matches('\u{feff}'))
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
        name.spellings().iter().find_map(|spelling| self.models.iter().find(|entry| entry.clause.matches(spelling)))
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
        let hourly = offers.iter().filter(|offer| offer.constraint.as_ref().is_some_and(|c| c.start_date.is_none()));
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
