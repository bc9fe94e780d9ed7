//! What each model costs.

mod custom;
mod limits;
mod matching;
mod model_price;
mod rates;
mod table;
mod terms;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, OnceLock};

use jiff::civil::Date;
use parking_lot::RwLock;

pub use self::custom::CustomPrice;
use self::matching::Name;
pub use self::model_price::{ModelPrice, Quote};
use self::rates::{Charge, Rates, Sheet};
use self::table::{Entry, MAKERS, Table};
use self::terms::Terms;
use crate::api::Api;
use crate::models::MAX_NAME_BYTES;
use crate::models::name::{bare, glob_matches, same, undated};
use crate::money::{Nanos, Rate};
use crate::usage::{Exposure, Media, Part, Usage};

/// Values of `ModelPrice::source`.
const OPERATOR: &str = "operator";
const PROVIDER: &str = "provider";
const CATALOG: &str = "catalog";
const BUILT_IN: &str = "built-in";
const UNPRICED: &str = "unpriced";

/// Names remembered for each API. An agent can invent any number.
const MAX_REMEMBERED: usize = 512;

/// The price list that Bedrock's names are looked up in, whichever provider a request goes to.
const AWS: &str = "aws";

static MAKERS_TABLE: LazyLock<Table> = LazyLock::new(|| Table::built_in(include_str!("../../data/prices.json")));
static VENDORS_TABLE: LazyLock<Table> =
    LazyLock::new(|| Table::built_in(include_str!("../../data/vendor-prices.json")));

/// Every price that Tollgate knows without asking a provider.
#[derive(Debug, Default)]
pub struct Catalog {
    custom: BTreeMap<String, CustomPrice>,
    newer: Table,
    downloaded_json: String,
    downloaded: OnceLock<Table>,
    memo: RwLock<Memo>,
}

/// One day's answers, for each API.
#[derive(Debug, Default)]
struct Memo {
    day: Option<Date>,
    found: [HashMap<String, Option<Arc<ModelPrice>>>; Api::ALL.len()],
}

#[derive(Debug, thiserror::Error)]
#[error("models.catalog is not a price list in the JSON format of genai-prices: {0}")]
pub struct CatalogError(serde_json::Error);

impl Catalog {
    /// The built-in data is read on first use.
    pub fn new(custom: &BTreeMap<String, CustomPrice>, newer_json: Option<&str>) -> Result<Self, CatalogError> {
        let newer = newer_json.map(Table::parse).transpose().map_err(CatalogError)?.unwrap_or_default();
        newer.check().map_err(CatalogError)?;
        Ok(Self { custom: custom.clone(), newer, ..Self::default() })
    }

    /// Adds a list that [`Self::count`] accepted when it was downloaded. It too is read on first use.
    pub fn with_download(self, json: String) -> Self {
        Self { downloaded_json: json, ..self }
    }

    /// How many models a price list has.
    pub fn count(json: &str) -> serde_json::Result<usize> {
        Table::parse(json)?.check()
    }

    /// `None` for a model that has no price per token.
    pub fn find(&self, api: Api, model: &str, today: Date) -> Option<Arc<ModelPrice>> {
        if model.len() > MAX_NAME_BYTES {
            return None;
        }
        {
            let memo = self.memo.read();
            if let Some(price) = memo.found[api as usize].get(model).filter(|_| memo.day == Some(today)) {
                return price.clone();
            }
        }
        let price = self.look_up(api, model, today).map(Arc::new);
        let mut memo = self.memo.write();
        if memo.day != Some(today) || memo.found[api as usize].len() >= MAX_REMEMBERED {
            *memo = Memo { day: Some(today), ..Memo::default() };
        }
        memo.found[api as usize].insert(model.to_owned(), price.clone());
        price
    }

    /// Whether the operator prices this model.
    pub fn is_custom(&self, model: &str) -> bool {
        self.custom_price(model).is_some()
    }

    /// What a call cost. `requested` is the price of the model that the request named.
    pub fn cost(&self, api: Api, requested: &ModelPrice, usage: &Usage, exposure: &Exposure, today: Date) -> Nanos {
        if let Some(stated) = usage.stated_cost.filter(|_| api.quirks.states_cost) {
            return stated;
        }
        let served = usage.model.as_deref().and_then(|model| self.served(api, requested, model, today));
        let served = served.as_deref().unwrap_or(requested);
        let tier = served.tier_of(usage, exposure);
        let regional = usage.regional || (exposure.regional && !api.quirks.reports_region);

        let charge_part = |Part { model, tokens }: &Part| {
            let charge = |price: &ModelPrice| price.charge(tokens, &Media::default(), tier, regional);
            match model.as_deref().filter(|&model| Some(model) != usage.model.as_deref()) {
                None => charge(served),
                Some(model) => match self.find(api, model, today) {
                    Some(price) => charge(&price),
                    None => charge(served).max(Rates::UNKNOWN_MODEL.charge(tokens, &Media::default())),
                },
            }
        };
        let tokens: Charge = match usage.parts.as_slice() {
            [] => served.charge(&usage.tokens, &usage.media, tier, regional),
            parts => parts.iter().map(charge_part).fold(0, Charge::saturating_add),
        };
        let listed = Nanos(u64::try_from(tokens.div_ceil(1_000_000)).unwrap_or(u64::MAX)) + served.fees(usage);
        // A gateway that is not known to state its cost is believed only when it asks for more.
        listed.max(usage.stated_cost.filter(|_| requested.source != OPERATOR).unwrap_or_default())
    }

    /// The price of the model that a reply names, where that replaces the price of the one that was asked for.
    pub fn served(&self, api: Api, requested: &ModelPrice, model: &str, today: Date) -> Option<Arc<ModelPrice>> {
        if requested.stands_for(model) { None } else { self.find(api, model, today) }
    }

    /// An exact name first, then the glob that spells out the most.
    fn custom_price(&self, model: &str) -> Option<&CustomPrice> {
        let names = [model, bare(model), undated(model), undated(bare(model))];
        let exact = |name: &&str| self.custom.iter().find(|(key, _)| same(key, name));
        let glob = || {
            // A wildcard is not tried on a path, where `local/gpt-5-pro` would pass for `local*`.
            let fits = |key: &str, name: &str| key.contains('/') == name.contains('/') && glob_matches(key, name);
            let fitting = self.custom.iter().filter(|(key, _)| names.iter().any(|name| fits(key, name)));
            fitting.max_by_key(|(key, price)| (key.bytes().filter(|&byte| byte != b'*').count(), price.output))
        };
        self.custom.get(model).or_else(|| names.iter().find_map(exact).or_else(glob).map(|(_, price)| price))
    }

    fn look_up(&self, api: Api, model: &str, today: Date) -> Option<ModelPrice> {
        let name = Name::new(model);
        let Some(custom) = self.custom_price(model) else { return self.listed(api, &name, today) };
        // The limits of a free model do not matter, and looking for them may read every list.
        let listed = (custom.output > Rate(0)).then(|| self.listed(api, &name, today)).flatten();
        let mut price = Terms::new(api, None, &name).price(OPERATOR, &Sheet::from(custom), |_| None)?;
        let known = listed.map_or_else(|| limits::find(api, &name, None), |listed| listed.limits());
        price.max_input_tokens = custom.max_input_tokens.or(known.max_input_tokens);
        price.max_output_tokens = custom.max_output_tokens.or(known.max_output_tokens);
        Some(price)
    }

    fn listed(&self, api: Api, name: &Name, today: Date) -> Option<ModelPrice> {
        let downloaded = self.downloaded.get_or_init(|| Table::parse(&self.downloaded_json).unwrap_or_default());
        let tables = |built_in| [(CATALOG, &self.newer), (CATALOG, downloaded), (BUILT_IN, built_in)].into_iter();
        let from = |vendor: &'static str| {
            tables(if MAKERS.contains(&vendor) { &*MAKERS_TABLE } else { &*VENDORS_TABLE })
                .find_map(|(source, table)| priced(api, Some(vendor), source, table.find(vendor, name)?, name, today))
        };
        let own = if name.on_bedrock.is_some() { AWS } else { api.price_list };
        let makers = || MAKERS.into_iter().filter(|&vendor| vendor != own).find_map(from);
        if let Some(mut price) = from(own) {
            // Copilot passes on its makers' price rises sooner than the lists record it.
            if let Some(makers) = api.quirks.lists_prices.then(makers).flatten() {
                price.never_quote_below(makers);
            }
            return Some(price);
        }
        // Which of the remaining providers is behind a gateway is unknown, so assume the dearest.
        makers().or_else(|| {
            tables(&VENDORS_TABLE).find_map(|(source, table)| {
                let offers = table.find_elsewhere(name).filter_map(|e| priced(api, None, source, e, name, today));
                offers.max_by_key(|price| (price.base().output, price.base().input))
            })
        })
    }
}

fn priced(
    api: Api,
    vendor: Option<&'static str>,
    source: &'static str,
    entry: &Entry,
    name: &Name,
    today: Date,
) -> Option<ModelPrice> {
    let terms = Terms::new(api, vendor, name);
    let day = terms.price_day(today);
    let mut price = terms.price(source, entry.standard(day)?, |tier| entry.variant(tier, day))?;
    let limits = limits::find(api, name, Some(entry));
    (price.max_input_tokens, price.max_output_tokens) = (limits.max_input_tokens, limits.max_output_tokens);
    Some(price)
}
