//! The audit trail: records on stdout, rotation, and spans.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Provider, Reply};

use super::client::{SONNET, question};
use super::scene::{ADMIN, FREE_PORTS, Server, project, provider};
use crate::support::{Tollgate, tool, wait_until};

fn team_run(server: &Server) -> String {
    server.run_as(ADMIN, &json!({ "team": "payments", "labels": { "repository": "acme/\"web\"" } })).token
}

fn without_log_folder(provider: &Provider) -> Tollgate {
    Tollgate::new().provider(provider).env("TOLLGATE_ADMIN_TOKEN", ADMIN)
}

fn with_request_ids() -> Provider {
    Provider::replying(|_| Reply::text("a secret reply").header("request-id", "req_0123")).unwrap()
}

#[test]
fn without_a_log_folder_every_record_goes_to_stdout_and_says_whose_it_is() {
    let provider = with_request_ids();
    let server = Server::start(without_log_folder(&provider).policy("teams.payments = {}"));
    let token = team_run(&server);
    server.call(&token).with_status(200);
    server.fetch("http://unlisted.example/", &token).with_status(403);
    let stdout = server.stop().1.stdout;
    let records = Vec::from_iter(stdout.lines().map(|line| line.parse::<Value>().unwrap()));
    let find = |field: &str, value: &str| {
        records.iter().find(|record| record[field] == value).unwrap_or_else(|| panic!("{stdout}"))
    };
    for record in
        [find("event", "run_started"), find("provider_request_id", "req_0123"), find("decision", "TCP_DENIED")]
    {
        assert_eq!([&record["repository"], &record["team"], &record["actor"]], ["acme/\"web\"", "payments", "admin"]);
    }
    assert!(!stdout.contains(&token) && !stdout.contains("secret reply"));
}

#[test]
fn a_hangup_starts_new_log_files() {
    let provider = provider();
    let server = Server::start(project(&provider));
    let (run, usage) = (server.run(), server.policy_file.with_file_name("logs/api-proxy-logs/token-usage.jsonl"));
    let lines = |file| fs::read_to_string(file).unwrap().lines().count();
    let rotated = usage.with_extension("1");
    server.call(&run.token).with_status(200);
    wait_until("the call is logged", || lines(&usage) == 1);
    fs::rename(&usage, &rotated).unwrap();
    server.process.signal(Signal::HUP);
    server.wait_for_log("the policy is reloaded", 1);
    server.call(&run.token).with_status(200);
    wait_until("the next is in the new file", || lines(&usage) == 1);
    assert_eq!(lines(&rotated), 1);
}

#[test]
fn readers_that_stall_hold_up_no_call_and_what_they_miss_is_counted() {
    let (provider, silent) = (provider(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let project = without_log_folder(&provider)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", silent.local_addr().unwrap()));
    let mut command = project.command();
    command
        .arg("serve")
        .arg("--policy")
        .arg(project.policy_file())
        .args(FREE_PORTS)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut process = KillOnDrop(command.spawn().unwrap());
    let mut log = BufReader::new(process.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let [admin, agents] = ["admin listener on", "listening on"]
        .map(|text| log.find(|line| line.contains(text)).unwrap().rsplit("//").next().unwrap().parse().unwrap());
    let ask = |address, line: &str, token: &str, body: &Value| {
        super::client::Client::connect(address).ask(line, &[&super::client::bearer(token)], body)
    };
    // Each start writes its labels to both pipes, which hold 64 KiB.
    let labels = Value::from_iter((0..16).map(|name| (name.to_string(), "x".repeat(256))));
    let runs = Vec::from_iter(
        (0..40).map(|_| ask(agents, "POST /v1/runs", ADMIN, &json!({ "labels": labels })).with_status(201).json()),
    );
    ask(agents, super::client::MESSAGES, runs[0]["token"].as_str().unwrap(), &question(SONNET)).with_status(200);
    drop((silent, process.0.stdout.take()));
    wait_until("the losses are counted", || {
        let metrics = ask(admin, "GET /metrics", "", &Value::Null).body;
        metrics.contains("records_lost_total{kind=\"span\"} 1\n")
            && !metrics.contains("records_lost_total{kind=\"line\"} 0\n")
    });
}

struct KillOnDrop(std::process::Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn with_collector(project: Tollgate) -> (Tollgate, Origin) {
    let collector = Origin::plain(|_| Response::text("")).unwrap();
    let project = project.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}/", collector.address()));
    (
        project
            .env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20collector-key")
            .env("OTEL_SERVICE_NAME", "gate"),
        collector,
    )
}

fn attribute(of: &Value, name: &str) -> Value {
    let found = of["attributes"].as_array().unwrap().iter().find(|attribute| attribute["key"] == name);
    found.map_or(Value::Null, |found| found["value"].as_object().unwrap().values().next().unwrap().clone())
}

#[test]
#[ignore = "needs opentelemetry-proto"]
fn each_model_call_is_a_span_that_opentelemetrys_own_definitions_read() {
    let provider = with_request_ids();
    let (project, collector) = with_collector(project(&provider).policy("teams.payments = {}\nbudget.max-turns = 1"));
    let server = Server::start(project);
    let token = team_run(&server);
    assert_eq!([(); 2].map(|()| server.call(&token).status), [200, 402]);
    let (project, mut spans) = (server.stop().0, Vec::new());
    for request in collector.seen() {
        assert_eq!((request.path(), request.bearer()), ("/v1/traces", Some("collector-key")));
        assert!(!request.text().contains("Hello") && !request.text().contains("secret reply"));
        let file = project.root().join("spans.pb");
        fs::write(&file, &request.body).unwrap();
        let decoded =
            project.finish(tool("otlp/bin/python"), &["-c", include_str!("otlp/decode.py"), file.to_str().unwrap()]);
        let sent = decoded.succeeded().stdout.parse::<Value>().unwrap()["resourceSpans"][0].take();
        assert_eq!(attribute(&sent["resource"], "service.name"), "gate");
        spans.extend(sent["scopeSpans"][0]["spans"].as_array().unwrap().clone());
    }
    spans.sort_by_key(|span| attribute(span, "error.type").is_string());
    let [paid, refused] = &spans[..] else { panic!("{spans:?}") };
    assert_eq!([&paid["name"], &paid["kind"]], [&format!("chat {SONNET}"), "SPAN_KIND_CLIENT"]);
    assert!(
        paid["startTimeUnixNano"].as_str() < paid["endTimeUnixNano"].as_str() && paid["traceId"] == refused["traceId"]
    );
    let names = [
        "gen_ai.provider.name",
        "gen_ai.usage.output_tokens",
        "tollgate.ai_credits",
        "tollgate.team",
        "tollgate.provider_request_id",
    ];
    let bill = provider.bill();
    assert_eq!(
        json!(names.map(|name| attribute(paid, name))),
        json!(["anthropic", bill.output_tokens.to_string(), bill.credits(), "payments", "req_0123"])
    );
    assert_eq!([&attribute(refused, "error.type"), &refused["status"]["code"]], ["out_of_turns", "STATUS_CODE_ERROR"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_local_run_sends_its_spans_before_it_ends_and_keeps_the_collectors_key_outside() {
    let (provider, trace) = (provider(), "0af7651916cd43dd8448eb211c80319c");
    let (project, collector) = with_collector(Tollgate::new().provider(&provider).flags(["--env-all"]));
    let project = project
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
        .env("TRACEPARENT", format!("00-{trace}-b7ad6b7169203331-01"));
    let call = format!(
        "curl -fsS $ANTHROPIC_BASE_URL/v1/messages -H 'anthropic-version: 2023-06-01' -d '{}'; env",
        question(SONNET)
    );
    assert!(!project.sh(&call).succeeded().stdout.contains("collector-key"));
    let span =
        collector.seen()[0].text().parse::<Value>().unwrap()["resourceSpans"][0]["scopeSpans"][0]["spans"][0].take();
    assert_eq!(
        [&span["traceId"], &span["parentSpanId"], &attribute(&span, "gen_ai.request.model")],
        [trace, "b7ad6b7169203331", SONNET]
    );
}
