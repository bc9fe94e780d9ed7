//! `tollgate report`.

use std::fs;

use serde_json::json;
use tollgate_standin::provider::{Provider, Reply};

use super::agent::{Call, Route, in_turn};
use crate::support::{Outcome, Tollgate};

pub(crate) fn a_run() -> (Tollgate, Outcome) {
    let provider =
        Provider::replying(|_| Reply::text("hi").input_tokens(4000).cache_read(3000).output_tokens(100)).unwrap();
    let tollgate = Tollgate::new().provider(&provider).flags(["--max-turns=2"]);
    let (messages, refused) = (Route::Messages.hello(true), Call::get(0, "").url("https://docs.example.com/"));
    let (_, run) = in_turn(&tollgate, [messages.clone(), refused, messages.clone(), messages]);
    (tollgate, run)
}

fn report(tollgate: &Tollgate, run: &Outcome, flags: &[&str]) -> Outcome {
    tollgate.cli([&["report", run.log_dir.to_str().unwrap()], flags].concat()).succeeded()
}

#[test]
fn each_format_shows_spend_cache_hits_and_refusals() {
    let (tollgate, run) = a_run();
    for format in ["terminal", "markdown"] {
        let text = report(&tollgate, &run, &["--format", format]).stdout;
        for shown in [
            "2 of 2 turns, 1.08 of 1000 AI credits",
            "Cache hit rate: 75%",
            "Spend over time: █",
            "claude-sonnet-4-6",
            "--allow docs.example.com",
            "out_of_turns",
        ] {
            assert!(text.contains(shown), "{shown}\n{text}");
        }
    }
    let data = report(&tollgate, &run, &["--format", "json"]).stdout_json();
    assert_eq!(
        json!([data["ai_credits"], data["cache_hit_rate"], data["spend_over_time"]]),
        json!([1.08, 0.75, [0.54, 0.54]])
    );
}

#[test]
fn the_logs_of_a_killed_run_still_add_up() {
    let (tollgate, run) = a_run();
    fs::remove_file(run.log_dir.join("summary.json")).unwrap();
    let audit = run.log_dir.join("audit.jsonl");
    fs::write(&audit, fs::read_to_string(&audit).unwrap() + "{\"_schema\":\"au").unwrap();
    let data = report(&tollgate, &run, &["--format", "json"]).stdout_json();
    assert_eq!(json!([data["turns"], data["ai_credits"], data["unreadable_lines"]]), json!([2, 1.08, 1]));
    assert_eq!(data["hosts_refused"]["docs.example.com"]["count"], 1);
}

#[test]
fn a_folder_without_logs_is_an_error() {
    assert!(Tollgate::new().cli(["report", "."]).exited(2).stderr.contains("--log-dir"));
}
