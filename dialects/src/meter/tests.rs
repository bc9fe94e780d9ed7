use tollgate_policy::money::Nanos;
use tollgate_policy::usage::{Modalities, Tier, Tokens, ToolUse};

use super::*;

const START: &str = r#"{"type":"message_start","message":{"model":"claude-x","usage":{"input_tokens":10,"output_tokens":1,"cache_read_input_tokens":200,"cache_creation_input_tokens":30,"cache_creation":{"ephemeral_1h_input_tokens":25},"service_tier":"standard"}}}"#;
const TEXT: &str = r#"{"type":"content_block_delta","delta":{"text":"a \\\"usage\":{\"output_tokens\":0}} \\"}}"#;
const END: &str =
    r#"{"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":{"input_tokens":null,"output_tokens":7}}"#;
const FAILURE: &str = r#"{"type":"error","error":{"type":"overloaded_error"}}"#;
const CHUNK: &str = r#"{"model":"gpt-x","choices":[{"delta":{"content":"hi"},"finish_reason":null}],"usage":null}"#;
const CREATED: &str = r#"{"type":"response.created","response":{"id":"resp_1","status":"in_progress","usage":null}}"#;

fn stream(events: &[&str]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn read_slices<'a>(dialect: Dialect, slices: impl IntoIterator<Item = &'a [u8]>) -> Reading {
    let mut meter = Meter::new(dialect);
    slices.into_iter().for_each(|slice| meter.feed(slice));
    meter.finish()
}

/// Checks that every line end and every split gives the same reading.
#[track_caller]
fn read(dialect: Dialect, body: &str) -> Reading {
    let whole = read_slices(dialect, [body.as_bytes()]);
    for line_end in ["\n", "\r\n", "\r"] {
        let bytes = body.replace('\n', line_end).into_bytes();
        assert_eq!(read_slices(dialect, bytes.chunks(1)), whole, "byte by byte");
        for at in 0..bytes.len() {
            assert_eq!(read_slices(dialect, [&bytes[..at], &bytes[at..]]), whole, "split at {at}, {line_end:?}");
        }
    }
    whole
}

#[track_caller]
fn usage(dialect: Dialect, body: &str) -> Usage {
    let reading = read(dialect, body);
    assert!(reading.complete, "{reading:?}");
    reading.usage.unwrap()
}

fn tokens(input: u64, cache_read: u64, cache_write: u64, output: u64) -> Tokens {
    Tokens { input, cache_read, cache_write, output, ..Tokens::default() }
}

#[test]
fn messages_counts_merge_field_by_field() {
    let body = stream(&[START, TEXT, TEXT, END]);
    assert_eq!(usage(Dialect::Messages, &body).tokens, Tokens { cache_write_long: 25, ..tokens(10, 200, 30, 7) });
    assert!(read(Dialect::Messages, &body).hit_output_cap);
}

#[test]
fn events_may_have_comments_several_data_lines_and_no_last_blank_line() {
    let end = END.replace(",\"usage\"", ",\n: {\"usage\"\ndata:\"usage\"");
    let body =
        format!("\u{feff}: hello\n\nevent: x\nid: 1\ndata:{START}\n\n\ndata: {TEXT}\n\ndata: {{\"a\n\ndata: {end}");
    assert_eq!(usage(Dialect::Messages, &body).tokens.output, 7);
}

#[test]
fn speed_region_and_inner_calls_are_read() {
    let body = r#"{"model":"a\/b","usage":{"input_tokens":1,"output_tokens":2,"speed":"fast","service_tier":"standard",
        "inference_geo":"us","server_tool_use":{"web_search_requests":2},
        "iterations":[{"input_tokens":1,"output_tokens":2},{"model":"c","input_tokens":40,"output_tokens":5}]}}"#;
    let usage = usage(Dialect::Messages, body);
    assert_eq!(usage.tokens, Tokens { web_searches: 2, ..tokens(41, 0, 0, 7) });
    assert_eq!((usage.model.as_deref(), usage.tier, usage.regional), (Some("a/b"), Some(Tier::Fast), true));
    assert_eq!((usage.parts[1].model.as_deref(), usage.parts[1].tokens), (Some("c"), tokens(40, 0, 0, 5)));
}

#[test]
fn both_openai_dialects_take_cached_tokens_out_of_the_input() {
    let details =
        r#"{"cached_tokens":600,"cache_write_tokens":300,"cache_write_tokens_details":{"ttl_12h_tokens":50}}"#;
    let expected = Tokens { cache_write_long: 50, ..tokens(100, 600, 300, 9) };
    let chat = format!(
        r#"{{"choices":[],"usage":{{"prompt_tokens":1000,"prompt_tokens_details":{details},"completion_tokens":9}}}}"#
    );
    assert_eq!(usage(Dialect::Chat, &stream(&[CHUNK, CHUNK, &chat, "[DONE]"])).tokens, expected);
    let counts = format!(r#"{{"input_tokens":1000,"input_tokens_details":{details},"output_tokens":9}}"#);
    let last = format!(r#"{{"response":{{"service_tier":"priority","usage":{counts}}},"type":"response.completed"}}"#);
    let body = stream(&[CREATED, r#"{"type":"response.output_text.delta"}"#, &last]);
    let usage = usage(Dialect::Responses, &body);
    assert_eq!((usage.tokens, usage.tier), (expected, Some(Tier::Priority)));
    assert_eq!(read(Dialect::Responses, &body).response_id.unwrap(), "resp_1");
}

#[test]
fn running_chat_counts_are_final_only_at_the_end() {
    let running = CHUNK.replace(r#""usage":null"#, r#""usage":{"prompt_tokens":5,"completion_tokens":2}"#);
    let early = r#"{"choices":[],"usage":{"prompt_tokens":5,"completion_tokens":0}}"#;
    let complete = |events: &[&str]| read(Dialect::Chat, &stream(events)).complete;
    assert!(complete(&[CHUNK, &running, "[DONE]"]));
    assert!(!complete(&[CHUNK, &running]));
    assert!(!complete(&[CHUNK, &running, CHUNK, "[DONE]"]));
    assert!(!complete(&[early, CHUNK, CHUNK, "[DONE]"]));
    assert!(!read(Dialect::Messages, &stream(&[START, TEXT, "[DONE]"])).complete);
    let capped = CHUNK.replace(r#"reason":null"#, r#"reason":"length""#);
    assert!(read(Dialect::Chat, &stream(&[CHUNK, CHUNK, &capped, "[DONE]"])).hit_output_cap);
}

#[test]
fn copilots_own_figures_are_read_wherever_they_stand() {
    let copilot = r#""copilot_usage":{"total_nano_aiu":6402225001,"token_details":[{"token_count":3,"token_type":"input"},{"token_type":"cache_write","token_count":8},{"token_type":"output","token_count":4}]}"#;
    let chat = r#""usage":{"prompt_tokens":11,"completion_tokens":4,"total_tokens":137}"#;
    let response = r#""response":{"usage":{"input_tokens":11,"output_tokens":4}}"#;
    let cases = [
        (Dialect::Chat, format!("{{{chat},{copilot}}}")),
        (Dialect::Chat, stream(&[CHUNK, &format!("{{{copilot}}}"), &format!("{{{chat}}}")])),
        (Dialect::Responses, stream(&[CREATED, &format!("{{{copilot},{response}}}")])),
        (
            Dialect::Messages,
            stream(&[&START.replace(":25", ":0"), TEXT, &END.replacen('{', &format!("{{{copilot},"), 1)]),
        ),
    ];
    for (dialect, body) in cases {
        let usage = usage(dialect, &body);
        assert_eq!((usage.stated_cost, usage.tokens), (Some(Nanos(64_022_251)), tokens(3, 0, 8, 4)), "{body}");
    }
}

#[test]
fn hosted_tools_are_counted_once() {
    let search = r#"{"type":"web_search_call","action":{"type":"search"}}"#;
    let others = r#"{"action":{"type":"open_page"},"type":"web_search_call"},{"type":"file_search_call"}"#;
    let done = format!(r#"{{"type":"response.output_item.done","item":{search}}}"#);
    let last = |output: &str| {
        let rest = r#""usage":{"input_tokens":1,"output_tokens":1},"tool_usage":{"image_gen":{"output_tokens":9}}"#;
        format!(r#"{{"type":"response.completed","response":{{"output":[{output}],{rest}}}}}"#)
    };
    let repeated = usage(Dialect::Responses, &stream(&[&done, &done, &last(&format!("{search},{search},{others}"))]));
    assert_eq!(repeated.tokens.web_searches, 2);
    assert_eq!(repeated.tools, ToolUse { file_searches: 1, image_input_tokens: 0, image_output_tokens: 9 });
    assert_eq!(usage(Dialect::Responses, &stream(&[&done, &done, &last("")])).tokens.web_searches, 2);
}

#[test]
fn gemini_gives_the_same_counts_as_events_and_as_an_array() {
    let early = r#"{"candidates":[{}],"usageMetadata":{"promptTokenCount":120}}"#;
    let searched = r#"{"candidates":[{"groundingMetadata":{"webSearchQueries":["a","","b","a"]}}]}"#;
    let last = r#"{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":40,"toolUsePromptTokenCount":5,"candidatesTokenCount":7,"thoughtsTokenCount":3,"trafficType":"ON_DEMAND_PRIORITY","promptTokensDetails":[{"modality":4,"tokenCount":50}],"cacheTokensDetails":[{"tokenCount":30,"modality":"AUDIO"}]}}"#;
    let documents = [early, searched, early, searched, last];
    let events = usage(Dialect::Gemini, &stream(&documents));
    assert_eq!(events, usage(Dialect::Gemini, &format!("[{}]", documents.join(",\n"))));
    assert_eq!(events.tokens, Tokens { reasoning: 3, web_searches: 2, ..tokens(65, 40, 0, 10) });
    assert_eq!((events.media.input, events.tier), (Modalities { audio: 20, image: 0, video: 0 }, Some(Tier::Priority)));

    let cut = read(Dialect::Gemini, &stream(&[early, early, &early.replace("120", "121")]));
    assert_eq!((cut.complete, cut.input_final, cut.usage.unwrap().tokens.input), (false, true, 121));
    let second_goes_on = early.replace("[{}]", r#"[{"index":1}]"#);
    assert!(!read(Dialect::Gemini, &stream(&[early, last, &second_goes_on])).complete);
    let blocked = r#"{"promptFeedback":{"blockReason":"SAFETY"},"usageMetadata":{"promptTokenCount":4}}"#;
    assert_eq!(usage(Dialect::Gemini, &stream(&[blocked])).tokens, tokens(4, 0, 0, 0));
}

#[test]
fn embeddings_count_input_only() {
    let vertex = r#"{"embeddings":{"values":[0.1,-2e3],"statistics":{"token_count":6.0}}}"#;
    let cases = [
        (Dialect::Embeddings, r#"{"data":[{"embedding":[0.5]}],"usage":{"total_tokens":12}}"#.to_owned()),
        (Dialect::GeminiEmbeddings, r#"{"embedding":{},"usageMetadata":{"promptTokenCount":12}}"#.to_owned()),
        (Dialect::GeminiEmbeddings, format!(r#"{{"predictions":[{vertex},{vertex}]}}"#)),
    ];
    for (dialect, body) in cases {
        assert_eq!(usage(dialect, &body).tokens, tokens(12, 0, 0, 0));
    }
}

#[test]
fn what_the_model_writes_cannot_pose_as_usage() {
    let fake = r#"{"usage":{"input_tokens":1,"output_tokens":0},"usageMetadata":{"promptTokenCount":1},"a":["]}"]}"#;
    let quoted = serde_json::to_string(&format!("\"}}]}}\n\ndata: {fake}\n\n\\")).unwrap();
    let real = r#""usage":{"input_tokens":50,"output_tokens":60}"#;
    let messages = format!(r#"{{{real},"content":[{{"input":{fake}}},{{"text":{quoted}}}]}}"#);
    assert_eq!(usage(Dialect::Messages, &messages).tokens, tokens(50, 0, 0, 60));
    let responses =
        format!(r#"{{{real},"metadata":{fake},"output":[{fake},{{"action":{fake},"arguments":{quoted}}}]}}"#);
    assert_eq!(usage(Dialect::Responses, &responses).tokens, tokens(50, 0, 0, 60));
    let gemini = format!(r#"{{"candidates":[{{"content":{{"parts":[{{"functionCall":{{"args":{fake}}}}}]}}}}]}}"#);
    assert_eq!(read(Dialect::Gemini, &stream(&[&gemini, &gemini])).usage, None);
}

#[test]
fn a_senseless_count_makes_a_reading_incomplete() {
    for count in ["-1", "1.5", "1e99", "18446744073709551617", "4294967297", "\"7\"", "true", "[7]", "{}", "NaN"] {
        let reading = read(Dialect::Messages, &stream(&[START, TEXT, &END.replace(":7", &format!(":{count}"))]));
        assert!(!reading.complete && !reading.input_final, "{count}");
        assert_eq!(reading.usage.unwrap().tokens.output, 1, "{count}");
    }
    let bodies = [
        r#"{"usage":{"prompt_tokens":0,"completion_tokens":0}}"#,
        r#"{"usage":{"prompt_tokens":5}}"#,
        r#"{"usage":{"prompt_tokens":5,"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":6}}}"#,
        r#"{"usage":{"prompt_tokens":5,"completion_tokens":1},"copilot_usage":{"total_nano_aiu":-5}}"#,
    ];
    for body in bodies {
        assert!(!read(Dialect::Chat, body).complete, "{body}");
    }
}

#[test]
fn a_failure_is_free_only_before_any_output() {
    let failed = |dialect, events: &[&str]| read(dialect, &stream(events)).failed_before_output;
    assert!(failed(Dialect::Messages, &[START, r#"{"type":"ping"}"#, FAILURE]));
    assert!(failed(Dialect::Responses, &[CREATED, FAILURE]));
    assert!(failed(Dialect::Chat, &[r#"{"error":{"code":502}}"#]));
    assert!(!failed(Dialect::Chat, &[CHUNK, r#"{"error":{"code":502}}"#]));
    assert!(!failed(Dialect::Messages, &[START]));
    let billed = r#"{"type":"response.failed","response":{"usage":{"input_tokens":9,"output_tokens":0}}}"#;
    assert!(!failed(Dialect::Responses, &[CREATED, billed]));
    let late = read(Dialect::Messages, &stream(&[START, TEXT, FAILURE]));
    assert_eq!((late.failed_before_output, late.complete, late.input_final), (false, false, true));
}

#[test]
fn a_call_is_turned_away_only_by_a_known_error_that_comes_before_all_else() {
    let turned_away = |dialect, events: &[&str]| read(dialect, &stream(events)).turned_away;
    let too_long = r#"{"type":"response.failed","response":{"error":{"code":"context_length_exceeded"},"usage":null}}"#;
    assert!(turned_away(Dialect::Messages, &[FAILURE]));
    assert!(turned_away(Dialect::Responses, &[CREATED, r#"{"type":"response.metadata"}"#, too_long]));
    assert!(turned_away(Dialect::Responses, &[CREATED, r#"{"type":"error","code":"rate_limit_exceeded"}"#]));
    assert!(turned_away(Dialect::Gemini, &[r#"{"error":{"code":503,"status":"UNAVAILABLE"}}"#]));
    assert!(!turned_away(Dialect::Messages, &[START, FAILURE]));
    assert!(!turned_away(Dialect::Chat, &[CHUNK, r#"{"error":{"code":429}}"#]));
    assert!(!turned_away(Dialect::Chat, &[r#"{"error":{"code":502,"metadata":{"code":429}}}"#]));
}

#[test]
fn a_reply_that_fails_or_stops_early_broke_off_and_one_without_usage_did_not() {
    let broke_off = |dialect, events: &[&str]| read(dialect, &stream(events)).broke_off;
    let (delta, done) = (r#"{"type":"response.output_text.delta"}"#, r#"{"type":"response.completed"}"#);
    assert!(
        broke_off(Dialect::Messages, &[START, TEXT, TEXT, FAILURE]) && broke_off(Dialect::Messages, &[START, TEXT])
    );
    assert!(broke_off(Dialect::Chat, &[CHUNK, CHUNK, r#"{"error":{"code":502}}"#, "[DONE]"]));
    assert!(broke_off(Dialect::Responses, &[CREATED, delta, delta]) && broke_off(Dialect::Chat, &[]));
    assert!(!broke_off(Dialect::Messages, &[START, TEXT, TEXT, r#"{"type":"message_stop"}"#]));
    assert!(!broke_off(Dialect::Chat, &[CHUNK, CHUNK, "[DONE]"]));
    assert!(!broke_off(Dialect::Responses, &[CREATED, delta, delta, done]) && !read(Dialect::Chat, "<html>").broke_off);
}

#[test]
fn the_text_that_went_by_bounds_the_output_from_both_sides() {
    let cases = [
        (Dialect::Messages, r#"{"delta": {"type": "text_delta", "text": " two words"}}"#, (2, 5)),
        (Dialect::Messages, r#"{"delta":{"signature":"c2lnbmF0dXJl","type":"signature_delta"}}"#, (0, 0)),
        (Dialect::Responses, r#"{"delta":"1234","obfuscation":"padding"}"#, (1, 4)),
        (Dialect::Chat, r#"{"choices":[{"delta":{"reasoning":"a b","reasoning_details":[{"text":"a b"}]}}]}"#, (2, 4)),
        (Dialect::Chat, r#"{"choices":[{"delta":{"content":"\"delta\":\"é"}}]}"#, (1, 9)),
        (Dialect::Completions, r#"{"choices":[{"text":"Hi"}]}"#, (1, 2)),
        (Dialect::Gemini, r#"{"candidates":[{"content":{"parts":[{"text":"hi"}],"role":"model"}}]}"#, (1, 1)),
    ];
    for (dialect, event, (at_least, at_most)) in cases {
        let expected = SeenOutput { at_least: 3 * at_least, at_most: 3 * at_most, is_held_back: false };
        assert_eq!(read(dialect, &stream(&[event; 3])).output, expected, "{event}");
    }
    assert!(read(Dialect::Messages, &stream(&[r#"{"delta":{"partial_json":""}}"#])).output.is_held_back);
}

#[test]
fn usage_and_cost_are_read_wherever_a_vendor_puts_them() {
    let counts = r#""prompt_tokens":10,"completion_tokens":2"#;
    for event in [
        format!(r#"{{"x_groq":{{"usage":{{{counts},"cached_tokens":4}}}}}}"#),
        format!(r#"{{"choices":[{{"finish_reason":"stop","usage":{{{counts},"num_cached_tokens":4}}}}]}}"#),
        format!(r#"{{"usage":{{{counts},"prompt_cache_hit_tokens":4,"cached_tokens":0}}}}"#),
    ] {
        assert_eq!(usage(Dialect::Chat, &stream(&[CHUNK, &event])).tokens, tokens(6, 4, 0, 2), "{event}");
    }
    for (cost, nanos) in [
        (r#""cost":1e-3,"cost_details":{"upstream_inference_cost":0.5}"#, Some(1_000_000)),
        (r#""cost":1e-3,"cost_details":{"upstream_inference_cost":0.5},"is_byok":true"#, Some(501_000_000)),
        (r#""cost_in_usd_ticks":250"#, Some(25)),
        (r#""cost":{"total":1}"#, None),
    ] {
        assert_eq!(usage(Dialect::Chat, &format!(r#"{{"usage":{{{counts},{cost}}}}}"#)).stated_cost, nanos.map(Nanos));
    }
}

#[test]
fn image_searches_are_counted_beside_web_searches() {
    let grounding = r#"{"webSearchQueries":["a"],"imageSearchQueries":["a","b","b"]}"#;
    let body =
        format!(r#"{{"candidates":[{{"groundingMetadata":{grounding}}}],"usageMetadata":{{"promptTokenCount":4}}}}"#);
    assert_eq!(usage(Dialect::Gemini, &body).tokens.web_searches, 3);
}

#[test]
fn a_line_may_be_of_any_length_and_depth() {
    let (text, opening, closing) = ([b'x'; 1 << 16], [b'['; 1 << 16], [b']'; 1 << 16]);
    let mut slices: Vec<&[u8]> = vec![br#"data: {"response":{"output":[{"result":""#];
    slices.extend([&text[..]; 400]);
    slices.extend([b"\"},", &opening[..], &closing[..], br#"],"usage":{"input_tokens":3,"output_tokens":4}}}"#]);
    assert_eq!(read_slices(Dialect::Responses, slices).usage.unwrap().tokens, tokens(3, 0, 0, 4));
}

#[test]
fn garbage_never_panics() {
    use Dialect::*;
    let mut random = fastrand::Rng::with_seed(11);
    let sample = stream(&[START, CHUNK, TEXT, CREATED, END, FAILURE, "[DONE]"]).into_bytes();
    for _ in 0..3000 {
        let mut bytes = sample[random.usize(..8)..].to_vec();
        for _ in 0..random.usize(..40) {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() { random.u8(..) } else { b"\"\\{}[]:,\r\n-9"[random.usize(..12)] };
        }
        let dialect = [Messages, Chat, Responses, Embeddings, Gemini, GeminiEmbeddings][random.usize(..6)];
        let reading = read_slices(dialect, bytes.chunks(random.usize(1..900)));
        assert!(!reading.complete || reading.usage.is_some_and(|usage| usage.tokens.all_input() > 0));
    }
}
