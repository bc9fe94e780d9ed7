//! The providers' lists of models, with Copilot's live prices.

use std::sync::Arc;

use serde_json::{Value, json};
use tollgate_policy::api::Api;
use tollgate_policy::money::Rate;
use tollgate_policy::prices::{CustomPrice, ModelPrice};

use crate::Dialect;

#[derive(Clone, Debug)]
pub struct ListedModel {
    pub id: String,
    /// Only Copilot lists prices. A model that it includes for nothing has none, and is reserved at list price.
    pub price: Option<Arc<ModelPrice>>,
    /// The dialects in which it answers, where the list says.
    pub dialects: Vec<Dialect>,
    /// An item of `model_metadata` in `/reflect`, less `source` and `observed_at`.
    pub metadata: Value,
}

/// Sorted by id. `None` when the body is not a list of models.
pub fn parse(api: Api, body: &[u8]) -> Option<Vec<ListedModel>> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let items =
        [&body["data"], &body["models"], &body["publisherModels"], &body].into_iter().find_map(Value::as_array)?;
    let mut models: Vec<_> = items.iter().filter_map(|item| listed(api, item)).collect();
    models.sort_by(|a, b| a.id.cmp(&b.id));
    models.dedup_by(|a, b| a.id == b.id);
    Some(models)
}

fn listed(api: Api, item: &Value) -> Option<ListedModel> {
    let id = match item["id"].as_str() {
        Some(id) => id.strip_prefix("models/").unwrap_or(id),
        None => item["name"].as_str()?.rsplit("models/").next()?,
    };
    // An organisation's policy can switch off a model that Copilot still lists.
    if id.is_empty() || item["policy"]["state"] == "disabled" {
        return None;
    }
    let mut metadata = json!({ "id": id });
    let price = if api.quirks.lists_prices { copilot_price(id, item, &mut metadata) } else { None };
    let dialect = |path: &Value| match path.as_str()?.trim_start_matches("/v1") {
        "/messages" => Some(Dialect::Messages),
        "/responses" => Some(Dialect::Responses),
        "/chat/completions" => Some(Dialect::Chat),
        _ => None,
    };
    let dialects = item["supported_endpoints"].as_array().into_iter().flatten().filter_map(dialect).collect();
    Some(ListedModel { id: id.to_owned(), dialects, price: price.map(Arc::new), metadata })
}

fn copilot_price(id: &str, item: &Value, metadata: &mut Value) -> Option<ModelPrice> {
    let promo = &item["billing"]["promo"];
    if promo["discount_percent"].is_number() {
        let given = ["discount_percent", "id", "ends_at"].into_iter().filter(|key| !promo[key].is_null());
        metadata["promotion"] = given.map(|key| (key, promo[key].clone())).collect();
    }

    let prices = &item["billing"]["token_prices"];
    let batch = prices["batch_size"].as_f64().filter(|&size| size > 0.0)?;
    // The tiered form is in credits for each batch, and the older, flat form in nano-credits.
    let (default, usd_per_unit) =
        if prices["default"].is_object() { (&prices["default"], 1e-2) } else { (prices, 1e-11) };
    let usd_per_million = usd_per_unit * 1e6 / batch;
    let mut base = tier_price(default, usd_per_million)?;
    let long = tier_price(&prices["long_context"], usd_per_million);
    let threshold = base.max_input_tokens;

    metadata["pricing"] = json!({ "default": reflected(&base, threshold) });
    if let Some(long) = &long {
        metadata["pricing"]["long_context"] = reflected(long, None);
    }
    let limits = &item["capabilities"]["limits"];
    let windows = [&limits["max_context_window_tokens"], &limits["max_prompt_tokens"]].map(Value::as_u64);
    // The threshold of a price is no limit on input.
    let long_limit = long.as_ref().and_then(|long| long.max_input_tokens);
    base.max_input_tokens =
        windows.into_iter().chain([long_limit]).flatten().max().map(|n| n.max(threshold.unwrap_or(0)));
    base.max_output_tokens = limits["max_output_tokens"].as_u64();
    // Without a threshold, any call may be a long one.
    ModelPrice::from_copilot(id, &base, long.as_ref().map(|long| (threshold.unwrap_or(0), long)))
}

fn tier_price(tier: &Value, usd_per_million: f64) -> Option<CustomPrice> {
    let rate = |key: &str| Rate::from_usd_per_million(tier[key].as_f64()? * usd_per_million);
    Some(CustomPrice {
        input: rate("input_price")?,
        output: rate("output_price")?,
        cache_read: rate("cache_read_price").or_else(|| rate("cache_price")),
        // Zero means that writes have no price of their own.
        cache_write: rate("cache_write_price").filter(|&rate| rate > Rate(0)),
        max_input_tokens: tier["max_prompt_tokens"].as_u64().or(tier["context_max"].as_u64()),
        max_output_tokens: None,
    })
}

fn reflected(price: &CustomPrice, threshold: Option<u64>) -> Value {
    let rates = [
        ("input", Some(price.input)),
        ("output", Some(price.output)),
        ("cachedInput", price.cache_read),
        ("cacheWrite", price.cache_write),
    ];
    let rates = rates.into_iter().filter_map(|(key, rate)| Some((key, json!(rate?.usd_per_million()))));
    rates.chain(threshold.map(|tokens| ("threshold", json!(tokens)))).collect()
}

#[cfg(test)]
mod tests {
    use tollgate_policy::money::Nanos;
    use tollgate_policy::usage::Exposure;

    use super::*;

    fn copilot(token_prices: Value) -> ListedModel {
        let limits = json!({"max_context_window_tokens": 400_000, "max_output_tokens": 64_000});
        let billing = json!({"token_prices": token_prices});
        let list = json!({"data": [{"id": "gpt-5.4", "capabilities": {"limits": limits}, "billing": billing}]});
        parse(Api::Copilot, list.to_string().as_bytes()).unwrap().remove(0)
    }

    #[test]
    fn every_api_gives_sorted_bare_ids() {
        let lists = [
            (Api::OpenAi, r#"{"data":[{"id":"b"},{"id":"a"},{"id":"b"},7,{"id":1}]}"#),
            (Api::Anthropic, r#"{"data":[{"id":"b"},{"id":"a"}],"has_more":false}"#),
            (Api::Copilot, r#"{"data":[{"id":"a","name":"A"},{"id":"b"},{"id":"c","policy":{"state":"disabled"}}]}"#),
            (Api::Gemini, r#"{"models":[{"name":"models/b"},{"name":"models/a"}]}"#),
            (Api::Vertex, r#"{"publisherModels":[{"name":"publishers/google/models/a"},{"name":"b"}]}"#),
        ];
        for (api, list) in lists {
            let ids: Vec<_> = parse(api, list.as_bytes()).unwrap().into_iter().map(|model| model.id).collect();
            assert_eq!(ids, ["a", "b"], "{api:?}");
        }
        assert!(parse(Api::OpenAi, br#"{"error":{}}"#).is_none() && parse(Api::OpenAi, b"<html>").is_none());
    }

    #[test]
    fn copilots_tiered_prices_are_in_credits() {
        let model = copilot(json!({
            "batch_size": 1_000_000,
            "default": {"input_price": 250, "output_price": 1500, "cache_price": 25, "context_max": 200_000},
            "long_context": {"input_price": 500, "output_price": 2000},
        }));
        let default = json!({"input": 2.5, "output": 15.0, "cachedInput": 0.25, "threshold": 200_000});
        let pricing = json!({"default": default, "long_context": {"input": 5.0, "output": 20.0}});
        assert_eq!(model.metadata, json!({"id": "gpt-5.4", "pricing": pricing}));
        let price = model.price.unwrap();
        assert_eq!((price.max_input_tokens, price.max_output_tokens), (Some(400_000), Some(64_000)));
        assert_eq!(price.quote(200_000, &Exposure::default()).input, Nanos::whole_credits(50));
        assert_eq!(price.quote(300_000, &Exposure::default()).input, Nanos::whole_credits(150));
    }

    #[test]
    fn copilots_flat_prices_are_in_nano_credits() {
        let model = copilot(json!({"batch_size": 1000, "input_price": 500_000_000, "output_price": 2_500_000_000_u64}));
        let base = model.price.unwrap().base();
        assert_eq!((base.input.usd_per_million(), base.output.usd_per_million()), (5.0, 25.0));
    }

    #[test]
    fn a_zero_or_senseless_price_is_no_price() {
        for (batch, price) in [(1000, json!(0)), (0, json!(5)), (1000, json!(-5)), (1000, json!("5"))] {
            assert!(copilot(json!({"batch_size": batch, "input_price": price, "output_price": price})).price.is_none());
        }
    }
}
