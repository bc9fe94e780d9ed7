//! The shipped queries and alerts, on a real Prometheus.

use std::fs;

use serde_json::{Value, json};
use tollgate_standin::provider::{Provider, Reply};

use super::visits::{MODEL, curl};
use super::{in_repository, words};
use crate::serve::scene::{ADMIN, Server};
use crate::support::{Tollgate, isolated, wait_until};

/// Each query with its panel's title, as Grafana would send it.
fn queries(range: &str) -> Vec<(String, String)> {
    let variables = [
        ("$job", ".*"),
        ("$team", "payments"),
        ("$repository", ".*"),
        ("$__rate_interval", "1m"),
        ("$__interval", "1m"),
    ];
    let mut queries = Vec::new();
    for file in fs::read_dir(in_repository("charts/tollgate/dashboards")).unwrap() {
        let text = fs::read_to_string(file.unwrap().path()).unwrap().replace("$__range", range);
        let text = variables.iter().fold(text, |text, (name, value)| text.replace(name, value));
        let dashboard: Value = serde_json::from_str(&text).unwrap();
        for panel in dashboard["panels"].as_array().unwrap() {
            for target in panel["targets"].as_array().unwrap() {
                queries.push((panel["title"].as_str().unwrap().into(), target["expr"].as_str().unwrap().into()));
            }
        }
    }
    queries
}

fn query_of(title: &str, range: &str) -> String {
    queries(range).into_iter().find(|(panel, _)| panel == title).unwrap().1
}

/// The numbers that Prometheus answers with.
fn evaluate(query: &str) -> Vec<f64> {
    let (status, body) = curl("http://127.0.0.1:9099/api/v1/query", &["--data-urlencode", &format!("query={query}")]);
    assert!(matches!(status, 0 | 200 | 503), "{query}: {body}");
    let reply: Value = serde_json::from_str(&body).unwrap_or_default();
    let samples = reply["data"]["result"].as_array().into_iter().flatten();
    let values = samples.map(|sample| sample["value"][1].as_str().unwrap().parse::<f64>().unwrap());
    values.filter(|value| value.is_finite()).collect()
}

#[test]
#[ignore = "needs prometheus"]
fn every_panel_has_data_from_a_loaded_proxy() {
    isolated(|| {
        let provider = Provider::replying(|seen| match seen.model.as_str() {
            "claude-sonnet-4-5" => Reply::text("no usage").without_usage(),
            "claude-opus-4-5" => Reply::text("never seen").reset_before_head(),
            _ => Reply::text("hello"),
        });
        let provider = provider.unwrap();
        let project = Tollgate::new()
            .provider(&provider)
            .policy("server.budget.daily-ai-credits = 10000\nteams.payments.budget.daily-ai-credits = 9000");
        let proxy = Server::beside(&project);
        let load = || {
            let token = proxy
                .run_as(ADMIN, &json!({ "max_turns": 3, "team": "payments", "labels": { "repository": "acme/app" } }))
                .token;
            let models = [MODEL, "claude-sonnet-4-5", "claude-opus-4-5", "no-such-model"];
            assert_eq!(models.map(|model| proxy.ask(&token, model, "hi")), [200, 200, 502, 402]);
            assert_eq!(proxy.fetch("http://unlisted.example/", &token).status, 403);
        };
        // Before the first scrape, so no series is ever seen at zero.
        load();

        let config = json!({
            "global": { "scrape_interval": "250ms", "evaluation_interval": "1s" },
            "rule_files": [in_repository("charts/tollgate/rules/alerts.yaml")],
            "scrape_configs": [
                { "job_name": "tollgate", "static_configs": [{ "targets": [proxy.admin_address] }] },
            ],
        });
        let project = project.file("prometheus.yml", config.to_string());
        let flags = words("--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:9099");
        let _prometheus = project.launch("prometheus", &flags);
        wait_until("the first scrape", || evaluate("up") == [1.0]);
        (0..10).for_each(|_| load());

        let spend = query_of("AI credits in this range", "1h");
        let spent = proxy.metric(r#"tollgate_budget_spent_ai_credits{period="day",repository="*""#)[0];
        wait_until("the dashboard has all spend", || evaluate(&spend).iter().any(|sum| (sum - spent).abs() < 1e-6));
        for (title, query) in queries("1h") {
            assert!(!evaluate(&query).is_empty(), "{title} is empty: {query}");
        }
        wait_until("the alert fires", || {
            evaluate(r#"ALERTS{alertname="TollgateUnpricedModel",team="payments",repository="acme/app"}"#) == [1.0]
        });
        let lint = format!("curl -fsS {}/metrics | promtool check metrics", proxy.admin_address);
        project.finish("sh", &["-c", &lint]).succeeded();
    });
}

#[test]
#[ignore = "needs promtool"]
fn spend_is_exact_over_a_restart_a_single_call_and_a_gap() {
    let series = |model: &str, started: &str, values: &str| {
        let name = format!(
            r#"tollgate_process_ai_credits_total{{job="t",team="payments",model="{model}",started="{started}"}}"#
        );
        json!({ "series": name, "values": values })
    };
    let spent = |model: &str, value: u32| json!({ "labels": format!(r#"{{model="{model}"}}"#), "value": value });
    let test = json!({ "tests": [{
        "interval": "10m",
        "input_series": [
            series("restarted", "first", "10 10 10 12 stale"),
            series("restarted", "second", "_ _ _ _ _ 12 15 15 15"),
            series("once", "second", "_ _ _ _ _ _ 7 7 7"),
            series("gap", "first", "100 stale _ _ 104"),
            series("idle", "first", "50 50 50 50 50"),
        ],
        "promql_expr_test": [{
            "expr": query_of("Models in this range", "55m"),
            "eval_time": "80m",
            "exp_samples": [spent("restarted", 17), spent("once", 7), spent("gap", 4), spent("idle", 0)],
        }],
    }] });
    Tollgate::new().file("test.yml", test.to_string()).finish("promtool", &words("test rules test.yml")).succeeded();
}

#[test]
#[ignore = "needs promtool"]
fn alerts_fire_when_they_should() {
    let tests = in_repository("tests/deploy/alerts.yaml");
    Tollgate::new().finish("promtool", &["test", "rules", tests.to_str().unwrap()]).succeeded();
}
