//! Replays real replies from `../shared/data/usage/cases`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tollgate_dialects::Dialect;
use tollgate_dialects::meter::{Meter, Reading};
use tollgate_dialects::request::Request;
use tollgate_dialects::route::classify;
use tollgate_dialects::usage_chunk::UsageChunkFilter;
use tollgate_policy::api::Api;
use tollgate_policy::money::Nanos;
use tollgate_policy::prices::Catalog;
use tollgate_policy::usage::{Tier, Tokens, Usage};

struct Case {
    name: String,
    dialect: Dialect,
    api: Api,
    body: Vec<u8>,
    expected: Value,
}

fn folders(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).unwrap_or_else(|error| panic!("{}: {error}", parent.display()));
    entries.map(|entry| entry.expect("a readable folder").path()).collect()
}

fn case(folder: &Path) -> Option<Case> {
    let read = |file| fs::read(folder.join(file)).expect("a whole case");
    let read_json = |file| serde_json::from_slice::<Value>(&read(file)).expect("JSON");
    let request = read_json("request.json");
    let api = match request["host"].as_str().expect("a host") {
        "api.anthropic.com" => Api::Anthropic,
        "api.githubcopilot.com" => Api::Copilot,
        host if host.contains("aiplatform") => Api::Vertex,
        host if host.contains("googleapis") => Api::Gemini,
        _ => Api::OpenAi,
    };
    let dialect = match folder.parent().and_then(Path::file_name).and_then(|name| name.to_str()).expect("a name") {
        "anthropic-messages" => Dialect::Messages,
        "openai-chat" => Dialect::Chat,
        "openai-responses" => Dialect::Responses,
        "gemini" => Dialect::Gemini,
        "embeddings" if matches!(api, Api::Gemini | Api::Vertex) => Dialect::GeminiEmbeddings,
        "embeddings" => Dialect::Embeddings,
        // Token counting is free and never metered. The interactions route is refused.
        "count-tokens" | "gemini-interactions" => return None,
        other => panic!("no dialect for {other}"),
    };
    let name = folder.display().to_string();
    Some(Case { name, dialect, api, body: read("response.body"), expected: read_json("expected.json") })
}

fn cases() -> Vec<Case> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/usage/cases");
    let cases: Vec<_> = folders(&root).iter().flat_map(|dialect| folders(dialect)).filter_map(|f| case(&f)).collect();
    assert!(cases.len() >= 186, "only {} cases", cases.len());
    cases
}

/// Those of other vendors, which name their dialect.
fn vendor_cases() -> Vec<(Case, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/usage/vendors");
    let case = |folder: PathBuf| {
        let read = |file| fs::read(folder.join(file)).expect("a whole case");
        let [request, expected] =
            ["request.json", "expected.json"].map(|file| serde_json::from_slice::<Value>(&read(file)).expect("JSON"));
        let vendor = folder.parent()?.file_name()?.to_str()?;
        let (name, api) = (folder.display().to_string(), Api::named(vendor).unwrap_or(Api::OpenAi));
        let (dialect, model) = if api == Api::Bedrock {
            let route = classify(api, "", "POST", request["path"].as_str()?).expect("a route");
            let parsed = Request::parse(api, &route, request["body"].to_string().into(), true).expect("a request");
            (parsed.dialect(), route.model?)
        } else {
            (Dialect::Chat, request["body"]["model"].as_str()?.to_owned())
        };
        Some((Case { name, dialect, api, body: read("response.body"), expected }, model))
    };
    let cases: Vec<_> = folders(&root).iter().flat_map(|vendor| folders(vendor)).filter_map(case).collect();
    assert_eq!(cases.len(), 78);
    cases
}

#[test]
#[ignore = "needs ../shared"]
fn other_vendors_recordings_give_their_counts_however_they_are_split() {
    let mut random = fastrand::Rng::with_seed(9);
    for (case, _) in vendor_cases() {
        let whole = read(&case, || usize::MAX);
        assert!(whole.complete, "{}", case.name);
        let found = counts(&whole.usage.as_ref().expect("usage").tokens);
        for key in ["input", "cache_read", "cache_write", "output"] {
            assert_eq!(found[key], case.expected[key], "{}: {key}", case.name);
        }
        for longest in [1, 3, 17, 100, 400, 1500, 9000] {
            assert_eq!(read(&case, || random.usize(1..=longest)), whole, "{} in slices up to {longest}", case.name);
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn other_vendors_recorded_models_have_a_price_if_a_catalogue_lists_them() {
    let (catalog, today) = (Catalog::default(), "2027-01-02".parse().expect("a date"));
    let unpriced = vendor_cases().into_iter().filter(|(case, model)| catalog.find(case.api, model, today).is_none());
    let unpriced = std::collections::BTreeSet::from_iter(unpriced.map(|(_, model)| model));
    assert_eq!(
        Vec::from_iter(unpriced),
        [
            "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/mi1dadi0g15f",
            "compound-beta",
            "gpt-oss:20b",
            "minimax/minimax-m2:free"
        ],
        "only these are in no catalogue"
    );
}

#[test]
#[ignore = "needs ../shared"]
fn the_text_of_a_stream_bounds_its_output() {
    let (mut checked, mut counted, mut bound) = (0, 0, 0);
    for case in cases().into_iter().chain(vendor_cases().into_iter().map(|(case, _)| case)) {
        let reading = read(&case, || usize::MAX);
        let Some(usage) = reading.usage.filter(|_| reading.output.at_least > 0) else { continue };
        let (seen, tokens) = (reading.output, usage.tokens);
        // A summary of reasoning, or of a conversation, is shown but is not what is counted.
        let text = String::from_utf8_lossy(&case.body);
        let is_plain = tokens.reasoning == 0
            && ![
                "thinking",
                "reasoning_summary",
                "encrypted",
                "tool",
                "functionCall",
                "compaction",
                "redacted",
                "gpt-5",
            ]
            .iter()
            .any(|word| text.contains(word));
        // What a hosted tool returns is shown too.
        let is_within = seen.at_least <= tokens.output + 8
            || ["builtin-tools", "web-search"].iter().any(|it| case.name.contains(it));
        assert!(is_within, "{}: {seen:?} for {}", case.name, tokens.output);
        if is_plain {
            // The token that ends a reply is counted and not shown.
            assert!(seen.at_most + 5 >= tokens.output, "{}: {seen:?} for {}", case.name, tokens.output);
            (checked, counted, bound) = (checked + 1, counted + tokens.output, bound + seen.at_most);
        }
    }
    println!("{checked} streams: {bound} for {counted} tokens");
    assert!(checked > 15 && bound < 3 * counted);
}

fn read(case: &Case, mut next_length: impl FnMut() -> usize) -> Reading {
    let mut meter = Meter::new(case.dialect);
    let mut rest = case.body.as_slice();
    while !rest.is_empty() {
        let (slice, later) = rest.split_at(next_length().min(rest.len()));
        meter.feed(slice);
        rest = later;
    }
    meter.finish()
}

fn counts(tokens: &Tokens) -> Value {
    json!({
        "input": tokens.input, "cache_read": tokens.cache_read, "cache_write": tokens.cache_write,
        "cache_write_1h": tokens.cache_write_long, "output": tokens.output,
        "reasoning": tokens.reasoning, "web_searches": tokens.web_searches,
    })
}

fn check_usage(Case { name, expected, .. }: &Case, usage: &Usage) {
    for (key, count) in counts(&usage.tokens).as_object().expect("an object") {
        assert_eq!(count, &expected[key], "{name}: {key}");
    }
    assert_eq!(usage.model.as_deref(), expected["model"].as_str(), "{name}");
    let stated = expected["copilot_nano_aiu"].as_u64().map(|nano_aiu| Nanos(nano_aiu.div_ceil(100)));
    assert_eq!(usage.stated_cost, stated, "{name}");
    match expected["service_tier"].as_str() {
        None | Some("auto") => assert!(matches!(usage.tier, None | Some(Tier::Standard)), "{name}"),
        Some("default" | "standard" | "ON_DEMAND") => assert_eq!(usage.tier, Some(Tier::Standard), "{name}"),
        Some(tier) => assert_eq!(usage.tier.map(|t| format!("{t:?}").to_lowercase()).as_deref(), Some(tier), "{name}"),
    }
    for (model, expected) in expected["by_model"].as_object().into_iter().flatten() {
        let mut sum = Tokens::default();
        for part in usage.parts.iter().filter(|part| part.model.as_ref().or(usage.model.as_ref()) == Some(model)) {
            sum += part.tokens;
        }
        for (key, count) in expected.as_object().expect("an object") {
            assert_eq!(&counts(&sum)[key], count, "{name}: {model} {key}");
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn every_recording_gives_its_expected_counts() {
    for case in cases() {
        let reading = read(&case, || usize::MAX);
        assert_eq!(reading.complete, case.expected["usage_reported"], "{}", case.name);
        assert_eq!(reading.usage.is_some(), reading.complete, "{}", case.name);
        if let Some(usage) = &reading.usage {
            check_usage(&case, usage);
        }
        if let Some(status) = case.expected["response_status"].as_str() {
            assert!(reading.response_id.is_some(), "{}", case.name);
            assert_eq!(reading.hit_output_cap, status == "incomplete", "{}", case.name);
            assert_eq!(reading.failed_before_output, status == "failed", "{}", case.name);
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn no_split_changes_a_reading() {
    let mut random = fastrand::Rng::with_seed(7);
    for case in cases() {
        let whole = read(&case, || usize::MAX);
        for longest in [1, 3, 17, 100, 400, 1500, 9000] {
            assert_eq!(read(&case, || random.usize(1..=longest)), whole, "{} in slices up to {longest}", case.name);
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn a_recording_cut_short_is_incomplete_or_exact() {
    let mut random = fastrand::Rng::with_seed(8);
    for mut case in cases() {
        let whole = read(&case, || usize::MAX).usage.map(|usage| usage.tokens);
        while !case.body.is_empty() {
            case.body.truncate(case.body.len() - random.usize(1..=case.body.len().div_ceil(8)));
            let cut = read(&case, || usize::MAX);
            let tokens = cut.usage.map(|usage| usage.tokens);
            assert!(!cut.complete || tokens == whole, "{} cut at {}", case.name, case.body.len());
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn every_recorded_model_has_a_price() {
    let catalog = Catalog::default();
    let today = "2027-01-02".parse().expect("a date");
    for case in cases() {
        if let Some(model) = case.expected["model"].as_str() {
            assert!(catalog.find(case.api, model, today).is_some(), "{model} in {}", case.name);
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_chunk_filter_drops_only_usage_events_without_choices() {
    let is_usage_only = |event: &str| {
        let chunk = event.strip_prefix("data:").and_then(|data| serde_json::from_str::<Value>(data).ok());
        chunk.is_some_and(|chunk| chunk["usage"].is_object() && chunk["choices"] == json!([]))
    };
    let mut dropped = 0;
    for case in cases().iter().filter(|case| case.dialect == Dialect::Chat) {
        let text = String::from_utf8_lossy(&case.body);
        let expected: String = text.split_inclusive("\n\n").filter(|event| !is_usage_only(event)).collect();
        dropped += usize::from(expected != text);
        for length in [1, 50, usize::MAX] {
            let (mut filter, mut out) = (UsageChunkFilter::default(), Vec::new());
            case.body.chunks(length).for_each(|slice| filter.push(slice, &mut out));
            filter.finish(&mut out);
            assert_eq!(String::from_utf8_lossy(&out), expected, "{}", case.name);
        }
    }
    assert!(dropped > 0);
}
