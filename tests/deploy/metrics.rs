//! `/metrics`, read as text.

use std::fs;

use serde_json::{Value, json};
use tollgate_standin::provider::{Provider, Reply};

use super::visits::MODEL;
use super::words;
use crate::serve::scene::{ADMIN, Server};
use crate::support::{Tollgate, isolated, tool, wait_until};

#[test]
fn metrics_agree_with_the_ledger_and_the_bill() {
    let provider = Provider::replying(|_| Reply::text("hello").output_tokens(300)).unwrap();
    let proxy = Server::beside(&Tollgate::new().provider(&provider).policy("server.budget.daily-ai-credits = 100"));
    let token = proxy
        .run_as(ADMIN, &json!({ "max_turns": 3, "labels": { "repository": "acme/app", "workflow": "triage" } }))
        .token;
    assert_eq!(proxy.ask(&token, "no-such-model", "hi"), 402);
    assert_eq!([(); 4].map(|()| proxy.ask(&token, MODEL, "hi")), [200, 200, 200, 402]);
    assert_eq!(proxy.ask("a-forged-token", MODEL, "hi"), 401);
    assert_eq!(proxy.fetch("http://unlisted.example/", &token).status, 403);

    let (bill, run) = (provider.bill().credits(), proxy.api("GET /v1/runs/current", &token, &Value::Null).json());
    assert_eq!(run["ai_credits"], bill);
    for (series, value) in [
        ("ai_credits_total", bill),
        (r#"month_ai_credits{repository="acme/app",workflow="triage"}"#, bill),
        (r#"budget_spent_ai_credits{period="day",repository="acme/app""#, bill),
        (r#"budget_cap_ai_credits{period="day",repository="*""#, 100.0),
        ("turns_total", 3.0),
        (r#"tokens_total{kind="output""#, 900.0),
        (r#"upstream_responses_total{provider="anthropic",status="200"}"#, 3.0),
        ("upstream_first_byte_seconds_count", 3.0),
        ("upstream_duration_seconds_count", 3.0),
        (r#"refusals_total{code="model_unpriced"}"#, 1.0),
        (r#"refusals_total{code="out_of_turns"}"#, 1.0),
        (r#"refusals_total{code="unauthenticated"}"#, 1.0),
        (r#"egress_total{decision="refused"}"#, 1.0),
        ("runs_near_cap", 1.0),
    ] {
        assert_eq!(proxy.metric(&format!("tollgate_{series}")), [value], "{series}");
    }
    let text = proxy.page("/metrics");
    for private in [run["id"].as_str().unwrap(), &token, &provider.key(), "unlisted.example", "no-such-model"] {
        assert!(!text.contains(private), "{private}");
    }
}

#[test]
fn three_hundred_repositories_have_series_of_their_own_unless_the_setting_says_fewer() {
    let provider = Provider::replying(|_| Reply::text("hello")).unwrap();
    for (policy, repositories, series, others) in [("", 300, 600, 0), ("server.max-metric-repositories = 3", 5, 7, 1)] {
        let proxy = Server::beside(&Tollgate::new().provider(&provider).policy(policy));
        for number in 0..repositories * 2 {
            let labels = json!({ "repository": format!("acme/{}", number / 2), "workflow": (number % 2).to_string() });
            assert_eq!(proxy.ask(&proxy.run_as(ADMIN, &json!({ "labels": labels })).token, MODEL, "hi"), 200);
        }
        let start = format!(r#"tollgate_turns_total{{model="{MODEL}",provider="anthropic",repository=""#);
        wait_until("all calls are counted", || proxy.metric(&start).iter().sum::<f64>() == f64::from(repositories * 2));
        assert_eq!([proxy.metric(&start).len(), proxy.metric(&(start.clone() + "(others)")).len()], [series, others]);
    }
}

#[test]
fn a_bad_policy_shows_until_it_is_mended() {
    let proxy = Server::beside(&Tollgate::new().policy("[budget]"));
    for (policy, failed) in [("[budgte]", 1.0), ("[network]", 0.0)] {
        fs::write(&proxy.policy_file, policy).unwrap();
        wait_until("the gauge follows", || proxy.metric("tollgate_policy_reload_failed") == [failed]);
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn replicas_report_the_same_budget_and_none_while_the_store_is_down() {
    isolated(|| {
        let provider = Provider::replying(|_| Reply::text("hello")).unwrap();
        let policy = "server = { ledger = 'redis://127.0.0.1:6379', budget.daily-ai-credits = 100 }";
        let project = Tollgate::new().provider(&provider).policy(policy);
        let mut store = project.launch(tool("valkey/bin/valkey-server"), &words("--bind 127.0.0.1 --appendonly yes"));
        store.wait_for_output("Ready to accept");
        let replicas = [Server::beside(&project), Server::beside(&project)];
        let token = replicas[0].run_as(ADMIN, &json!({})).token;
        assert_eq!([(); 5].map(|()| replicas[0].ask(&token, MODEL, "hi")), [200; 5]);

        let left = 100.0 - provider.bill().credits();
        for replica in &replicas {
            let agrees = || (replica.metric("tollgate_budget_left_ai_credits")[0] - left).abs() < 1e-9;
            wait_until("the replica shows what is left", agrees);
        }
        drop(store);
        for replica in &replicas {
            let text = replica.page("/metrics");
            assert!(text.contains("\ntollgate_ledger_up 0\n") && !text.contains("tollgate_budget_"), "{text}");
            let page = replica.page("/");
            assert!(page.contains("spend is unknown") && !page.contains("Spent today"), "{page}");
            replica.probe("/?csv=runs").with_status(503);
        }
        assert_eq!(replicas[0].metric("tollgate_ai_credits_total"), [provider.bill().credits()]);
    });
}
