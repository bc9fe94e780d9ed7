//! Expected amounts are worked out from the published rates, in millionths of a dollar: tokens times rate.

use jiff::civil::date;
use serde_json::Value;

use super::*;
use crate::money::Rate;
use crate::usage::{CacheWrite, Modalities, Tier, Tokens, ToolUse};

const TODAY: Date = date(2027, 1, 2);

fn micros(amount: u64) -> Nanos {
    Nanos(amount * 1000)
}

fn usd(per_million: f64) -> Rate {
    Rate::from_usd_per_million(per_million).unwrap()
}

fn used(input: u64, cache_read: u64, cache_write: u64, output: u64) -> Usage {
    Usage { tokens: Tokens { input, cache_read, cache_write, output, ..Tokens::default() }, ..Usage::default() }
}

fn cost_in(catalog: &Catalog, api: Api, model: &str, usage: &Usage, exposure: Exposure) -> Nanos {
    catalog.cost(api, &catalog.find(api, model, TODAY).expect(model), usage, &exposure, TODAY)
}

fn cost(api: Api, model: &str, usage: &Usage) -> Nanos {
    cost_in(&Catalog::default(), api, model, usage, Exposure::default())
}

fn input_rate(catalog: &Catalog, api: Api, model: &str) -> Option<f64> {
    catalog.find(api, model, TODAY).map(|price| price.base().input.usd_per_million())
}

fn with_own_prices(text: &str) -> Catalog {
    Catalog::new(&toml::from_str(text).unwrap(), None).unwrap()
}

#[test]
fn cached_input_is_charged_once_at_its_own_rate() {
    assert_eq!(cost(Api::Anthropic, "claude-sonnet-4-6", &used(1000, 20_000, 2000, 500)), micros(24_000));
    assert_eq!(cost(Api::OpenAi, "gpt-5.4", &used(1000, 20_000, 0, 500)), micros(15_000));
}

#[test]
fn each_cache_lifetime_has_its_own_rate() {
    let mut usage = used(0, 0, 3000, 0);
    usage.tokens.cache_write_long = 1000;
    assert_eq!(cost(Api::Anthropic, "claude-sonnet-4-6", &usage), micros(7500 + 6000));
    assert_eq!(cost(Api::Copilot, "claude-sonnet-4.6", &usage), micros(7500 + 6000));
    assert_eq!(cost(Api::OpenAi, "gpt-6.2-sol", &usage), micros(5000 + 5000));
}

#[test]
fn long_input_reprices_the_whole_call() {
    assert_eq!(cost(Api::Anthropic, "claude-haiku-5-5", &used(10_000, 90_000, 0, 1000)), micros(1000 + 900 + 500));
    assert_eq!(cost(Api::Anthropic, "claude-haiku-5-5", &used(10_002, 90_000, 0, 1000)), micros(5001 + 4500 + 2500));
}

#[test]
fn the_tier_that_served_a_call_prices_it() {
    let cases = [
        (Api::OpenAi, "gpt-5", Tier::Flex, 625 + 5000),
        (Api::OpenAi, "gpt-5.5", Tier::Priority, 12_500 + 75_000),
        (Api::OpenAi, "gpt-6.2-sol", Tier::Ultrafast, 6000 + 30_000),
        (Api::OpenAi, "gpt-6-sol", Tier::Ultrafast, 12_000 + 60_000),
        (Api::Anthropic, "claude-opus-5", Tier::Fast, 10_000 + 50_000),
        (Api::Anthropic, "claude-opus-4-6", Tier::Fast, 30_000 + 150_000),
        (Api::Anthropic, "claude-opus-5", Tier::Priority, 5000 + 25_000),
        (Api::Gemini, "gemini-3.5-flash", Tier::Priority, 2700 + 16_200),
        (Api::Gemini, "gemini-3.5-flash", Tier::Flex, 750 + 4500),
    ];
    for (api, model, tier, expected) in cases {
        let usage = Usage { tier: Some(tier), ..used(1000, 0, 0, 1000) };
        assert_eq!(cost(api, model, &usage), micros(expected), "{model} {tier:?}");
    }
    let asked = |tier| Exposure { tier: Some(tier), ..Exposure::default() };
    let silent = |tier| cost_in(&Catalog::default(), Api::OpenAi, "gpt-5", &used(0, 0, 0, 100), asked(tier));
    assert_eq!((silent(Tier::Priority), silent(Tier::Flex)), (micros(2000), micros(1000)));
}

#[test]
fn prices_change_on_their_date() {
    let catalog = Catalog::default();
    let on = |api, model, day| catalog.find(api, model, day).unwrap().base().output;
    assert_eq!(on(Api::Gemini, "gemini-3.8-flash", date(2026, 12, 31)), usd(3.75));
    assert_eq!(on(Api::Gemini, "gemini-3.8-flash", date(2027, 1, 1)), usd(7.5));
    assert_eq!(on(Api::Gemini, "gemini-2.5-pro", TODAY), usd(7.5));
    assert_eq!(on(Api::Vertex, "gemini-2.5-pro", TODAY), usd(10.0));
}

#[test]
fn the_regional_surcharge_applies_only_where_it_exists() {
    let plain = used(1000, 0, 0, 0);
    let echoed = Usage { regional: true, ..plain.clone() };
    assert_eq!(cost(Api::Anthropic, "claude-sonnet-4-6", &echoed), micros(3300));
    assert_eq!(cost(Api::Anthropic, "claude-sonnet-4-5", &echoed), micros(3000));
    let regional = Exposure { regional: true, ..Exposure::default() };
    let unechoed = |api, model| cost_in(&Catalog::default(), api, model, &plain, regional);
    assert_eq!(unechoed(Api::Anthropic, "claude-sonnet-4-6"), micros(3000));
    assert_eq!(unechoed(Api::OpenAi, "gpt-5.4"), micros(2750));
    assert_eq!(unechoed(Api::Vertex, "gemini-3.5-flash"), micros(1650));
    assert_eq!(unechoed(Api::Copilot, "gpt-5.4"), micros(2500));
}

#[test]
fn media_has_its_own_rates() {
    let audio = Modalities { audio: 400, ..Modalities::default() };
    let usage = Usage { media: Media { input: audio, cache_read: audio, output: audio }, ..used(1000, 1000, 0, 1000) };
    assert_eq!(cost(Api::Gemini, "gemini-3-flash-preview", &usage), micros(300 + 400 + 30 + 40 + 3000));
    assert_eq!(cost(Api::OpenAi, "gpt-4o-audio-preview", &usage), micros(2 * (1500 + 16_000) + 6000 + 32_000));
    let mut drawn = used(0, 0, 0, 1300);
    drawn.media.output.image = 1290;
    assert_eq!(cost(Api::Gemini, "gemini-2.5-flash-image", &drawn), micros(25 + 38_700));
}

#[test]
fn searches_and_hosted_tools_have_fees() {
    let mut usage = Usage::default();
    assert_eq!(cost(Api::OpenAi, "gpt-4o-search-preview-2025-03-11", &usage), micros(25_000));
    assert_eq!(cost(Api::OpenAi, "gpt-5-search-api-2025-10-14", &usage), micros(10_000));
    usage.tokens.web_searches = 3;
    assert_eq!(cost(Api::Anthropic, "claude-sonnet-5", &usage), micros(30_000));
    assert_eq!(cost(Api::OpenAi, "gpt-5.3-codex", &usage), micros(30_000));
    assert_eq!(cost(Api::Gemini, "gemini-3.5-flash", &usage), micros(42_000));
    assert_eq!(cost(Api::Gemini, "gemini-2.5-flash", &usage), micros(35_000));
    let tools = ToolUse { file_searches: 2, image_input_tokens: 10, image_output_tokens: 100 };
    assert_eq!(cost(Api::OpenAi, "gpt-5", &Usage { tools, ..Usage::default() }), micros(5000 + 100 + 4000));
}

#[test]
fn each_inner_call_is_charged_at_its_own_models_price() {
    let part = |model: Option<&str>| Part { model: model.map(String::from), tokens: used(1000, 0, 0, 100).tokens };
    let with = |advisor| Usage { parts: vec![part(None), part(Some(advisor))], ..used(2000, 0, 0, 200) };
    assert_eq!(cost(Api::Anthropic, "claude-sonnet-5", &with("claude-opus-4-8")), micros(3000 + 7500));
    assert_eq!(cost(Api::Anthropic, "claude-sonnet-5", &with("claude-unheard-of")), micros(3000 + 22_500));
}

#[test]
fn a_lower_stated_cost_wins_only_where_the_provider_is_known_to_state_it() {
    let usage = Usage { stated_cost: Some(Nanos::ZERO), ..used(1000, 0, 0, 0) };
    assert_eq!(cost(Api::Copilot, "gpt-5.4", &usage), Nanos::ZERO);
    assert_eq!(cost(Api::OpenAi, "gpt-5.4", &usage), micros(2500));
    assert_eq!(cost(Api::OpenAi, "gpt-5.4", &Usage { stated_cost: Some(micros(9000)), ..usage }), micros(9000));
}

#[test]
fn a_bedrock_names_region_sets_the_price_although_the_reply_leaves_it_out() {
    let usage = Usage { model: Some("claude-sonnet-4-6".into()), ..used(1000, 0, 0, 0) };
    assert_eq!(cost(Api::Anthropic, "eu.anthropic.claude-sonnet-4-6", &usage), micros(3300));
}

#[test]
fn each_vendors_models_that_are_billed_by_the_token_have_a_price_there() {
    let json = include_str!("../../data/vendor-prices.json");
    assert!(Catalog::count(json).unwrap() > 2000);
    let (vendors, catalog): (Vec<Value>, _) = (serde_json::from_str(json).unwrap(), Catalog::default());
    let mut unpriced = Vec::new();
    for api in Api::ALL {
        let models = vendors
            .iter()
            .filter(|vendor| vendor["id"] == api.price_list)
            .flat_map(|it| it["models"].as_array().unwrap());
        // OpenRouter's list is long, and looking through it is slow in a debug build.
        for model in models.step_by(if api.quirks.states_cost { 7 } else { 1 }) {
            let (id, prices) = (model["id"].as_str().unwrap(), model["prices"].to_string());
            let is_by_token = prices.contains("input_mtok")
                && !["hours", "pages", "chars", "messages", "citation", "reasoning"]
                    .iter()
                    .any(|unit| prices.contains(unit));
            if is_by_token && !id.contains("image") && catalog.find(api, id, TODAY).is_none() {
                unpriced.push(id);
            }
        }
    }
    assert_eq!(unpriced, [""; 0]);
}

#[test]
fn the_model_that_answered_sets_the_price_unless_the_operator_did() {
    let from = |model: &str| Usage { model: Some(model.into()), ..used(1000, 0, 0, 0) };
    assert_eq!(cost(Api::OpenAi, "gpt-4o", &from("gpt-4o-2024-05-13")), micros(5000));
    assert_eq!(cost(Api::OpenAi, "gpt-4o", &from("deployment-7")), micros(2500));
    let own = with_own_prices("mine = { input = 1, output = 2 }");
    assert_eq!(cost_in(&own, Api::OpenAi, "mine", &from("gpt-4o"), Exposure::default()), micros(1000));
}

#[test]
fn the_operators_exact_name_beats_a_glob_and_a_glob_beats_the_lists() {
    let catalog = with_own_prices(
        r#""gpt-*" = { input = 1, output = 1 }
           "gpt-4*" = { input = 2, output = 1 }
           "gpt-4.1" = { input = 0, output = 0, max-input-tokens = 9 }"#,
    );
    for (model, rate) in [("gpt-5", 1.0), ("openai/GPT-4o", 2.0), ("gpt-4-1-2025-04-14", 0.0), ("gpt-x/o3", 2.0)] {
        assert_eq!(input_rate(&catalog, Api::OpenAi, model), Some(rate), "{model}");
    }
    assert!(catalog.is_custom("gpt-9") && !catalog.is_custom("gpt-x/o3"));
    let price = catalog.find(Api::OpenAi, "gpt-4.1", TODAY).unwrap();
    assert_eq!((price.source, price.max_input_tokens, price.max_output_tokens), ("operator", Some(9), Some(32_768)));
}

#[test]
fn an_operators_price_is_written_as_it_was_read() {
    let price: CustomPrice = toml::from_str("input = 3\noutput = 15\ncache-read = 0.3").unwrap();
    assert_eq!(toml::to_string(&price).unwrap(), "input = 3.0\noutput = 15.0\ncache-read = 0.3\n");
    for bad in ["input = -1\noutput = 1", "input = nan\noutput = 1", "input = 1"] {
        assert!(toml::from_str::<CustomPrice>(bad).is_err(), "{bad}");
    }
}

#[test]
fn names_are_priced_in_any_spelling_and_through_any_gateway() {
    let cases = [
        (Api::OpenAi, "anthropic/claude-sonnet-4.6", 3.0),
        (Api::OpenAi, "models/gemini-2.5-flash", 0.3),
        (Api::OpenAi, "ft:gpt-4o-2024-08-06:acme::a1b2", 3.75),
        (Api::Copilot, "Claude-Haiku-4-5-20251001", 1.0),
        (Api::Copilot, "gpt-4.1", 2.0),
        (Api::Vertex, "claude-sonnet-4-5@20250929", 3.0),
        (Api::Anthropic, "us.anthropic.claude-opus-4-5-20251101-v1:0", 5.5),
        (Api::Anthropic, "ca.anthropic.claude-sonnet-4-6", 3.3),
        (Api::Anthropic, "global.anthropic.claude-sonnet-4-6", 3.0),
        (Api::Groq, "openai/gpt-oss-120b", 0.33),
        (Api::Cerebras, "gpt-oss-120b", 0.35),
        (Api::OpenRouter, "agentica-org/deepcoder-14b-preview:free", 0.0),
        (Api::Gemini, "gemini-2.0-flash-001", 0.1),
        (Api::Gemini, "gemini-2.5-flash-lite-preview-09-2025", 0.1),
        (Api::Gemini, "gemini-2.5-pro-preview-tts", 1.0),
        (Api::Gemini, "gemini-3.1-pro-preview-customtools", 2.0),
    ];
    let catalog = Catalog::default();
    for (api, model, rate) in cases {
        assert_eq!(input_rate(&catalog, api, model), Some(rate), "{model}");
    }
}

#[test]
fn unknown_models_and_other_units_are_unpriced() {
    let catalog = Catalog::default();
    let names = "gpt-5-nano-pro gemini-3.8-flash-ultra gemini-4-argon-2 gemini-4-argon-25 claude-opus-4-10 \
        claude-haiku-4-5-1 claude-opus-4-5-max claude-sonnet-4-9 claude-opus-9 gpt-5.2-codex-pro whisper-1 tts-1 \
        mistral-ocr-2505 gpt-5-image omni-moderation-latest claude-3-haiku/other auto é /";
    for (api, model) in Api::ALL.into_iter().flat_map(|api| names.split_whitespace().map(move |name| (api, name))) {
        assert_eq!(input_rate(&catalog, api, model), None, "{model} on {api:?}");
    }
}

#[test]
fn a_newer_catalogue_is_tried_first() {
    let newer = r#"[
      {"id": "openai", "name": "OpenAI", "models": [
        {"id": "odd", "match": {"regex": "(?<=x)y"}, "prices": {"input_mtok": 9, "output_mtok": 9}},
        {"id": "gpt-5", "match": {"equals": "gpt-5"}, "prices": {"input_mtok": 7, "output_mtok": 8}}]},
      {"id": "a", "models": [{"id": "m", "match": {"equals": "m"}, "prices": {"input_mtok": 1, "output_mtok": 1}}]},
      {"id": "b", "models": [{"id": "m", "match": {"equals": "m"}, "prices": [
        {"prices": {"input_mtok": 2, "output_mtok": 2}},
        {"constraint": {"start_time": "00:30:00Z", "end_time": "16:30:00Z"},
         "prices": {"input_mtok": 4, "output_mtok": 4}}]}]}]"#;
    let catalog = Catalog::new(&BTreeMap::new(), Some(&format!("\u{feff}{newer}"))).unwrap();
    for (model, rate) in [("gpt-5", 7.0), ("gpt-4o", 2.5), ("m", 4.0)] {
        assert_eq!(input_rate(&catalog, Api::OpenAi, model), Some(rate), "{model}");
    }
    for bad in ["{}", "[1]", &newer.replace("\"input_mtok\": 7", "\"input_mtok\": -7")] {
        assert!(Catalog::new(&BTreeMap::new(), Some(bad)).unwrap_err().to_string().contains("models.catalog"));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn a_catalogue_in_the_full_upstream_format_is_read() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/data/usage/prices.json");
    let full = Catalog::new(&BTreeMap::new(), Some(&std::fs::read_to_string(path).unwrap())).unwrap();
    let price = full.find(Api::Gemini, "gemini-4-argon", TODAY).unwrap();
    assert_eq!((price.source, price.base().output), ("catalog", usd(20.0)));
    let priority = Usage { tier: Some(Tier::Priority), ..used(1000, 0, 0, 1000) };
    assert_eq!(full.cost(Api::Gemini, &price, &priority, &Exposure::default(), TODAY), micros(7200 + 36_000));
}

#[test]
fn the_input_limit_is_the_largest_that_any_source_gives() {
    let limits = |api, model| Catalog::default().find(api, model, TODAY).map(|price| price.limits()).unwrap();
    assert_eq!(limits(Api::OpenAi, "gpt-5").max_input_tokens, Some(400_000));
    assert_eq!(limits(Api::OpenAi, "gpt-4.1").max_input_tokens, Some(1_047_576));
    assert_eq!(limits(Api::Anthropic, "claude-sonnet-4-5").max_input_tokens, Some(1_000_000));
    assert_eq!(limits(Api::Copilot, "claude-haiku-4.5").max_output_tokens, Some(16_000));
    assert_eq!(limits(Api::Anthropic, "claude-sonnet-5-6").max_output_tokens, None);
}

#[test]
fn a_quote_holds_only_what_the_request_can_trigger() {
    let plain = Exposure::default();
    let standard = Exposure { tier: Some(Tier::Standard), ..plain };
    let cases = [
        (Api::Anthropic, "claude-sonnet-4-6", 1000, plain, 3000, 15.0),
        (Api::Anthropic, "claude-sonnet-4-6", 1000, Exposure { cache_write: CacheWrite::Short, ..plain }, 3750, 15.0),
        (Api::Anthropic, "claude-sonnet-4-6", 1000, Exposure { regional: true, ..plain }, 3300, 16.5),
        (Api::Anthropic, "claude-sonnet-4-5", 200_000, Exposure { regional: true, ..plain }, 600_000, 15.0),
        (Api::Anthropic, "claude-sonnet-4-5", 200_001, plain, 1_200_006, 22.5),
        (Api::OpenAi, "gpt-5.4", 1000, standard, 2500, 15.0),
        (Api::OpenAi, "gpt-5.4", 1000, plain, 5000, 30.0),
        (Api::OpenAi, "gpt-6-sol", 1000, standard, 2500, 10.0),
        (Api::OpenAi, "text-embedding-3-small", 1000, plain, 20, 0.0),
        (Api::Copilot, "gpt-5.4", 1000, plain, 2500, 15.0),
        (Api::Copilot, "gemini-4-argon", 1000, plain, 4000, 20.0),
        (Api::Gemini, "gemini-3-flash-preview", 1000, plain, 500, 3.0),
        (Api::Gemini, "gemini-2.5-flash-image", 1000, plain, 300, 30.0),
    ];
    let catalog = Catalog::default();
    for (api, model, tokens, exposure, input, output) in cases {
        let quote = catalog.find(api, model, TODAY).unwrap().quote(tokens, &exposure);
        assert_eq!(quote, Quote { input: micros(input), output: usd(output) }, "{model} {exposure:?}");
    }
}

fn every_listed_model() -> Vec<(Api, String)> {
    let vendors: Vec<Value> = serde_json::from_str(include_str!("../../data/prices.json")).unwrap();
    let models = vendors.iter().flat_map(|vendor| vendor["models"].as_array().unwrap());
    models.flat_map(|model| Api::CORE.map(|api| (api, model["id"].as_str().unwrap().to_owned()))).collect()
}

/// Any usage that a request with this exposure and input bound can lead to.
fn usage_within(random: &mut fastrand::Rng, price: &ModelPrice, bound: u64, exposure: &Exposure) -> Usage {
    let output = random.u64(..200_000);
    let mut part = |possible: bool, of: u64| u64::from(possible) * [0, of, random.u64(..=of)][random.usize(..3)];
    let cache_write = part(price.writes_cache_unasked || exposure.cache_write != CacheWrite::None, bound);
    let cache_read = part(true, bound - cache_write);
    let mut usage = used(part(true, bound - cache_write - cache_read), cache_read, cache_write, output);
    usage.tokens.cache_write_long = part(exposure.cache_write == CacheWrite::Long, cache_write);
    let mut media =
        |audio, seen, of| Modalities { audio: part(audio, of), image: part(seen, of), video: part(seen, of) };
    let sent = exposure.media_input;
    usage.media = Media {
        input: media(sent, sent, bound),
        cache_read: media(sent, sent, bound),
        output: media(exposure.media_output, true, output),
    };
    let dearest = exposure.tier.or(price.may_default_to_priority.then_some(Tier::Priority));
    usage.tier = [None, Some(Tier::Standard), dearest][random.usize(..3)];
    usage.regional = exposure.regional && random.bool();
    usage
}

#[test]
fn no_usage_within_its_bounds_costs_more_than_a_quote() {
    let mut random = fastrand::Rng::with_seed(3);
    let catalog = with_own_prices("mine = { input = 0.0000001, output = 7, cache-read = 9, cache-write = 1 }");
    let mut priced = 0;
    for (api, model) in every_listed_model().into_iter().chain(Api::ALL.map(|api| (api, "mine".into()))) {
        let Some(price) = catalog.find(api, &model, TODAY) else { continue };
        priced += 1;
        for _ in 0..60 {
            let exposure = Exposure {
                cache_write: [CacheWrite::None, CacheWrite::Short, CacheWrite::Long][random.usize(..3)],
                tier: Tier::ALL.get(random.usize(..7)).copied(),
                regional: random.bool(),
                media_input: random.bool(),
                media_output: random.bool(),
            };
            let bound = [1, 100_001, 200_001, 272_000, 272_001, random.u64(..2_000_000)][random.usize(..6)];
            let usage = usage_within(&mut random, &price, bound, &exposure);
            let quote = price.quote(bound, &exposure);
            let cost = catalog.cost(api, &price, &usage, &exposure, TODAY);
            assert!(cost <= quote.input + quote.output.cost(usage.tokens.output), "{model} {exposure:?} {usage:?}");
            assert!(cost > Nanos::ZERO || usage.tokens.input == 0, "{model} is free");
        }
    }
    assert!(priced > 1300, "{priced}");
}

#[test]
fn absurd_amounts_saturate() {
    let catalog = with_own_prices("dear = { input = 1e30, output = 1e30 }");
    let usage = used(u64::MAX, u64::MAX, u64::MAX, u64::MAX);
    for model in ["dear", "gpt-5.4"] {
        assert_eq!(cost_in(&catalog, Api::OpenAi, model, &usage, Exposure::default()), Nanos::MAX);
    }
}
