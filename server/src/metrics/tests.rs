use std::time::Duration;

use jiff::SignedDuration;
use tollgate_ledger::{NewRun, PeriodCaps};
use tollgate_policy::money::Nanos;
use tollgate_policy::usage::Tokens;

use super::spend::{MAX_LINES, MAX_MODELS, MAX_OWNERS, MAX_WORKFLOWS};
use super::*;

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
        is_draining: false,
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
    let run = metrics.for_run(&labels("acme/app", "triage"));
    (0..1000).for_each(|_| run.charge(&charge("claude-haiku-4-5", Nanos::from_credits(0.1).unwrap())));
    let names = r#"{model="claude-haiku-4-5",provider="anthropic",repository="acme/app",workflow="triage"}"#;
    assert_eq!(values(&scrape(&metrics), &format!("tollgate_ai_credits_total{names}")), [100.0]);
}

#[test]
fn endless_names_make_a_bounded_number_of_series_and_lose_no_spend() {
    let metrics = Metrics::new(Timestamp::now());
    for repository in 0..1000 {
        let run = metrics.for_run(&labels(&format!("acme/{repository}"), "triage"));
        (0..20).for_each(|model| run.charge(&charge(&format!("m-{repository}-{model}"), Nanos::whole_credits(1))));
    }
    let series = values(&scrape(&metrics), "tollgate_ai_credits_total");
    assert!(series.len() <= MAX_LINES + MAX_OWNERS + 1, "{}", series.len());
    assert_eq!(series.iter().sum::<f64>(), 20_000.0);
}

#[test]
fn one_repository_cannot_take_the_names_of_the_others() {
    let metrics = Metrics::new(Timestamp::now());
    for workflow in 0..600 {
        let run = metrics.for_run(&labels("acme/noisy", &workflow.to_string()));
        (0..30).for_each(|model| run.charge(&charge(&model.to_string(), Nanos(1))));
    }
    metrics.for_run(&labels("acme/quiet", "triage")).charge(&charge("claude-haiku-4-5", Nanos(1)));
    let text = scrape(&metrics);
    assert_eq!(values(&text, "tollgate_ai_credits_total").len(), (MAX_WORKFLOWS + 1) * (MAX_MODELS + 1) + 1);
    assert!(text.contains(r#"model="claude-haiku-4-5",provider="anthropic",repository="acme/quiet""#));
}

#[test]
fn a_label_cannot_start_a_line_of_its_own() {
    let metrics = Metrics::new(Timestamp::now());
    metrics.for_run(&labels("a\"} 9\\", "")).charge(&charge("m\r\ntollgate_ai_credits_total 9", Nanos(0)));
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

#[test]
fn refused_hosts_are_kept_to_the_latest_and_are_no_labels() {
    let metrics = Metrics::new(Timestamp::now());
    let run = metrics.for_run(&labels("acme/app", "triage"));
    for host in (0..500).flat_map(|number| [format!("h{number}.example:443"), "often.example:443".into()]) {
        let (decision, code) = ("TCP_DENIED".into(), Some("not_listed".into()));
        run.access(&AccessRecord { host, decision, code, ..AccessRecord::default() });
    }
    let (rows, text) = (metrics.refused_hosts.rows(), scrape(&metrics));
    assert_eq!((rows.len(), rows[0].name.as_str(), rows[0].count), (refused::MAX_ROWS, "often.example", 500));
    assert_eq!(values(&text, r#"tollgate_egress_total{decision="refused"}"#), [1000.0]);
    assert!(!text.contains(".example"));
}

#[test]
fn history_puts_spend_in_its_stretch_and_forgets_it_after_a_day() {
    let (history, at) = (History::default(), |second| Timestamp::from_second(second).unwrap());
    [(600, 1), (659, 3), (720, 7)].into_iter().for_each(|(second, total)| history.note(at(second), Nanos(total)));
    assert_eq!(history.stretches(at(721), 60, 4), [0, 3, 0, 4].map(Nanos));
    history.note(at(90_000), Nanos(8));
    assert_eq!(history.stretches(at(90_000), 100_000, 1), [Nanos(1)]);
}
