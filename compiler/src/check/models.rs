//! `models`: which may be used, and what they cost.

use serde_json::json;
use tollgate_policy::prices::CustomPrice;

use super::{Checker, Workflow};
use crate::yaml::Field;

const TOKENS_PER_MILLION: f64 = 1e6;

impl Checker<'_> {
    pub(super) fn models(&self, workflow: &mut Workflow) {
        let models = &mut workflow.policy.models;
        for (key, field) in self.top.get("models").entries() {
            match key {
                "allowed" => models.allow = Some(field.texts()),
                "blocked" => models.block = field.texts(),
                "providers" => {
                    for (_, provider) in field.entries() {
                        for (model, entry) in provider.table().get("models").entries() {
                            models.prices.extend(price(&entry.table().get("cost")).map(|price| (model.into(), price)));
                        }
                    }
                }
                "default-ai-credits-pricing" => {
                    field.ignore("a model without a price is refused; price it under `models.providers`");
                }
                _ if field.is_list() => drop(models.aliases.insert(key.into(), field.texts())),
                _ => drop(field.expected::<()>("a list of models, as an alias")),
            }
        }
    }
}

fn price(cost: &Field<'_>) -> Option<CustomPrice> {
    let table = cost.table();
    let per_million = |field: Field<'_>| {
        let per_token = field.text()?.parse::<f64>().ok().filter(|usd| usd.is_finite() && *usd >= 0.0);
        per_token.map(|usd| usd * TOKENS_PER_MILLION).or_else(|| field.expected("US dollars per token"))
    };
    let [input, output] = ["input", "output"].map(|key| per_million(table.get(key).required()));
    let cached =
        [("cache-read", per_million(table.get("cache_read"))), ("cache-write", per_million(table.get("cache_write")))];
    table.get("reasoning").ignore("reasoning is priced as output");
    let mut price = json!({"input": input?, "output": output?});
    cached.into_iter().filter(|(_, usd)| usd.is_some()).for_each(|(key, usd)| price[key] = usd.into());
    serde_json::from_value(price).map_err(|error| cost.error(error.to_string(), "")).ok()
}
