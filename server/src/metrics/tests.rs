use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;
use tollgate_ledger::{NewRun, PeriodCaps};
use tollgate_policy::money::Nanos;
use tollgate_policy::usage::Tokens;

use super::spend::{MAX_MODELS, MAX_WORKFLOWS, USUAL_LINES};
use super::*;

const REPOSITORIES: usize = 100;

fn run_of(metrics: &Arc<Metrics>, repository: &str, workflow: &str) -> RunMetrics {
    let owner = metrics.spend.owner(["", families::label(repository), families::label(workflow)], REPOSITORIES);
    RunMetrics { owner, metrics: metrics.clone(), has_news: Arc::default() }
}

fn labels(repository: &str, workflow: &str) -> BTreeMap<String, String> {
    [("repository".into(), repository.into()), ("workflow".into(), workflow.into())].into()
}

fn charge(model: &str, cost: Nanos) -> Charge<'_> {
    Charge {
        number: 1,
        provider: "anthropic",
        model,
        provider_request_id: None,
        requested_model: model,
        path: "/v1/messages",
        status: 200,
        streaming: true,
        tokens: Tokens { input: 10, output: 5, ..Tokens::default() },
        duration: Duration::from_secs(3),
        first_byte: Some(Duration::from_secs(1)),
        response_bytes: 100,
        cost,
        run_total: cost,
        price_source: "test",
        estimated: false,
        turn: true,
    }
}

fn snapshot(reading: Result<Arc<LedgerReading>, ledger::Error>) -> Snapshot {
    Snapshot {
        now: Timestamp::now(),
        store: "memory",
        reading,
        connections: 0,
        runs_in_memory: 0,
        max_repositories: REPOSITORIES,
        teams_by_login: HashMap::new(),
        reload_failed: false,
    }
}

fn scrape(metrics: &Metrics) -> String {
    metrics.text(&snapshot(Err(ledger::Error::Down("gone".into())))).unwrap()
}

fn values(text: &str, start: &str) -> Vec<f64> {
    let lines = text.lines().filter(|line| line.starts_with(start));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn small_charges_add_up_without_rounding() {
    let metrics = Metrics::new(Timestamp::now());
    let run = run_of(&metrics, "acme/app", "triage");
    (0..1000).for_each(|_| run.charge(&charge("claude-haiku-4-5", Nanos::from_credits(0.1).unwrap())));
    let names = r#"{model="claude-haiku-4-5",provider="anthropic",repository="acme/app",workflow="triage"}"#;
    assert_eq!(values(&scrape(&metrics), &format!("tollgate_ai_credits_total{names}")), [100.0]);
}

#[test]
fn endless_names_make_a_bounded_number_of_series_and_lose_no_spend() {
    let metrics = Metrics::new(Timestamp::now());
    for repository in 0..1000 {
        let run = run_of(&metrics, &format!("acme/{repository}"), "triage");
        (0..20).for_each(|model| run.charge(&charge(&format!("m-{repository}-{model}"), Nanos::whole_credits(1))));
    }
    let series = values(&scrape(&metrics), "tollgate_ai_credits_total");
    assert!(series.len() <= REPOSITORIES * (USUAL_LINES + 1) + 1, "{}", series.len());
    assert_eq!(series.iter().sum::<f64>(), 20_000.0);
}

#[test]
fn one_repository_cannot_take_the_names_of_the_others() {
    let metrics = Metrics::new(Timestamp::now());
    for workflow in 0..600 {
        let run = run_of(&metrics, "acme/noisy", &workflow.to_string());
        (0..30).for_each(|model| run.charge(&charge(&model.to_string(), Nanos(1))));
    }
    run_of(&metrics, "acme/quiet", "triage").charge(&charge("claude-haiku-4-5", Nanos(1)));
    let text = scrape(&metrics);
    assert_eq!(values(&text, "tollgate_ai_credits_total").len(), (MAX_WORKFLOWS + 1) * (MAX_MODELS + 1) + 1);
    assert!(text.contains(r#"model="claude-haiku-4-5",provider="anthropic",repository="acme/quiet""#));
}

#[test]
fn a_label_cannot_start_a_line_of_its_own() {
    let metrics = Metrics::new(Timestamp::now());
    run_of(&metrics, "a\"} 9\\", "").charge(&charge("m\r\ntollgate_ai_credits_total 9", Nanos(0)));
    let names = r#"{model="m",provider="anthropic",repository="a\"} 9\\",workflow="(none)"}"#;
    let text = scrape(&metrics);
    assert_eq!(values(&text, "tollgate_ai_credits_total"), [0.0]);
    assert!(text.contains(names), "{text}");
}

#[tokio::test]
async fn budgets_are_left_out_while_the_ledger_cannot_say() {
    let (ledger, metrics) = (Ledger::open("memory", None).await.unwrap(), Metrics::new(Timestamp::now()));
    let run = NewRun {
        scope: Some("repository:1".into()),
        labels: labels("acme/app", "triage"),
        scope_caps: PeriodCaps { daily: Some(Nanos::whole_credits(50)), monthly: None },
        expires_at: Timestamp::now() + SignedDuration::from_hours(1),
        ..NewRun::default()
    };
    ledger.start_run(run).await.unwrap();
    let text = metrics.text(&snapshot(metrics.read_ledger(&ledger).await)).unwrap();
    assert_eq!(values(&text, "tollgate_budget_left_ai_credits"), [50.0]);
    assert_eq!(values(&text, "tollgate_ledger_up"), [1.0]);

    let text = scrape(&metrics);
    assert!(!text.contains("tollgate_budget_") && !text.contains("tollgate_runs_"), "{text}");
    assert_eq!(values(&text, "tollgate_ledger_up"), [0.0]);
}
