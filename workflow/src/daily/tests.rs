use serde_json::json;

use super::artifact::tests::archive;
use super::*;
use crate::testing::{Canned, context};

fn now() -> jiff::Timestamp {
    context("", Value::Null).now
}

fn ago(hours: i64) -> Value {
    json!(now() - SignedDuration::from_hours(hours))
}

fn run(id: u64, status: &str, created: i64, updated: i64) -> Value {
    json!({"id": id, "workflow_id": 1, "status": status, "created_at": ago(created), "updated_at": ago(updated)})
}

fn record(run: u64, hours: i64) -> Value {
    json!({"id": run, "name": "spend-7.000-1-agent", "workflow_run": {"id": run}, "created_at": ago(hours)})
}

const RUNS: &str = "/repos/acme/shop/actions/workflows/a/runs";
const ARTIFACTS: &str = "/repos/acme/shop/actions/artifacts";

/// What is spent and held, and the number of requests.
async fn tally(replies: impl IntoIterator<Item = (&'static str, Value)>) -> (f64, f64, usize) {
    let ((canned, github), context) = (Canned::json(replies).client(), context("issues", json!({})));
    let occasion = Occasion { github: &github, context: &context, actor: "asker", lock_name: "a".into() };
    let limits = Limits { day: 50_000.0, agent: 1000.0, detection: 0.0, is_default: false };
    let Spend { spent, held, .. } = wait_for_room(&occasion, limits).await.unwrap();
    (spent, held, canned.seen.lock().len())
}

#[tokio::test]
async fn an_old_run_counts_while_it_works_and_for_a_day_after_but_not_while_it_is_forgotten() {
    let runs = [run(49, "completed", 40, 23), run(48, "in_progress", 600, 30), run(47, "waiting", 700, 700)];
    let replies = [(RUNS, json!({"workflow_runs": runs})), (ARTIFACTS, json!({"artifacts": [record(49, 23)]}))];
    assert_eq!(tally(replies).await, (7.0, 1000.0, 2));
}

#[tokio::test]
async fn late_runs_that_await_approval_hold_nothing_and_cost_no_request() {
    for own in [run(50, "in_progress", 14, 0), run(50, "in_progress", 0, 0)] {
        let late = [41, 42, 43, 44, 51].map(|id| run(id, "waiting", 13, 13));
        let runs = Value::from_iter(late.into_iter().chain([run(49, "waiting", 11, 11), own]));
        let replies = [(RUNS, json!({"workflow_runs": runs})), (ARTIFACTS, json!({"artifacts": []}))];
        assert_eq!(tally(replies).await, (0.0, 1000.0, 2));
    }
}

#[tokio::test]
async fn a_late_run_holds_its_share_if_one_job_works_while_another_waits() {
    for (status, held) in [("in_progress", 1000.0), ("completed", 0.0)] {
        let activation = json!({"id": 1, "name": "activation", "workflow_run": {"id": 49}, "created_at": ago(1)});
        let replies = [
            (RUNS, json!({"workflow_runs": [run(49, "waiting", 13, 1)]})),
            (ARTIFACTS, json!({"artifacts": [activation]})),
            ("/repos/acme/shop/actions/runs/49/jobs", json!({"jobs": [{"status": "waiting"}, {"status": status}]})),
        ];
        assert_eq!(tally(replies).await, (0.0, held, 3));
    }
}

#[tokio::test]
async fn a_run_that_goes_on_late_makes_room_for_newer_ones_and_for_its_own_spend() {
    let runs = [run(51, "in_progress", 1, 1), run(50, "in_progress", 13, 0)];
    let replies = [(RUNS, json!({"workflow_runs": runs})), (ARTIFACTS, json!({"artifacts": [record(50, 2)]}))];
    assert_eq!(tally(replies).await, (7.0, 1000.0, 2));
}

#[tokio::test]
async fn a_busy_workflow_s_older_runs_are_found_by_their_status_and_their_artifacts() {
    let page = Vec::from_iter((100..200).rev().map(|id| run(id, "completed", 48, 48)));
    let mut foreign = run(8, "completed", 99, 1);
    foreign["workflow_id"] = 2.into();
    let replies = [
        (
            "/repos/acme/shop/actions/workflows/a/runs?status=in_progress",
            json!({"workflow_runs": [run(9, "in_progress", 99, 0)]}),
        ),
        (RUNS, json!({"workflow_runs": page})),
        (ARTIFACTS, json!({"artifacts": [record(300, 1), record(8, 1), record(7, 1), record(6, 25)]})),
        ("/repos/acme/shop/actions/runs/7", run(7, "completed", 99, 1)),
        ("/repos/acme/shop/actions/runs/8", foreign),
    ];
    assert_eq!(tally(replies).await, (7.0, 1000.0, 5));
}

#[tokio::test]
async fn a_run_whose_artifacts_were_deleted_counts_in_full_but_not_one_whose_artifacts_expired() {
    let jobs = |ended| {
        let step =
            json!({"name": "Run exec tollgate workflow agent", "started_at": ago(30), "completed_at": ago(ended)});
        json!({"jobs": [{"steps": [step]}]})
    };
    let mut expired = record(3, 23);
    expired["expired"] = true.into();
    // Runs 10 to 39 were stopped by a gate.
    let runs = (10..40).map(|id| run(id, "completed", 1, 1)).chain((1..=3).map(|id| run(id, "completed", 30, 23)));
    let replies = [
        (RUNS, json!({"workflow_runs": Value::from_iter(runs)})),
        (ARTIFACTS, json!({"artifacts": [expired]})),
        ("/repos/acme/shop/actions/runs/1/jobs", jobs(23)),
        ("/repos/acme/shop/actions/runs/2/jobs", jobs(24)),
        ("/repos/acme/shop/actions/runs/3/jobs", jobs(23)),
    ];
    assert_eq!(tally(replies).await, (1007.0, 0.0, 3 + MAX_IDLE_RUNS));
}

/// This run is 50. Run 49 has recorded 124.5 credits, and 48 only some that are a day old.
async fn spend(runs: Value, day: f64) -> (Spend, usize) {
    let artifact = |id: u64, run: u64, time: &str| json!({"id": id, "name": if id == 2 { "detection" } else { "agent" }, "workflow_run": {"id": run}, "created_at": time});
    let (recent, old) = ("2030-01-02T01:00:00Z", "2030-01-01T11:59:00Z");
    let mut canned = Canned::json([
        ("/repos/acme/shop/actions/workflows/triage.lock.yml/runs", json!({"workflow_runs": runs})),
        (
            "/repos/acme/shop/actions/artifacts",
            json!({"artifacts": [artifact(1, 49, recent), artifact(3, 7, recent), artifact(2, 49, recent), artifact(4, 48, old)]}),
        ),
    ]);
    canned.replies.push(("/repos/acme/shop/actions/artifacts/1/zip", archive(120.5)));
    canned.replies.push(("/repos/acme/shop/actions/artifacts/2/zip", archive(4.0)));
    let ((canned, github), context) = (canned.client(), context("schedule", json!({})));
    let occasion = Occasion { github: &github, context: &context, actor: "asker", lock_name: "triage.lock.yml".into() };
    let spend =
        wait_for_room(&occasion, Limits { day, agent: 1000.0, detection: 0.0, is_default: false }).await.unwrap();
    (spend, *canned.pauses.lock())
}

#[tokio::test]
async fn this_workflow_s_last_day_is_added_up_and_a_run_that_awaits_approval_holds_its_share() {
    let runs = json!([run(48, "waiting", 1, 1), {"id": 49, "status": "completed"}]);
    assert_eq!(spend(runs, 5000.0).await, (Spend { spent: 124.5, held: 1000.0, share: 1000.0, began: now() }, 0));
}

#[tokio::test]
async fn earlier_runs_that_are_still_going_count_at_their_budget_and_are_waited_for() {
    let runs =
        || Value::from_iter([48, 49, 50, 51].map(|id| json!({"id": id, "status": "in_progress", "created_at": now()})));
    let both = || Spend { spent: 124.5, held: 2000.0, share: 1000.0, began: now() };
    assert_eq!(spend(runs(), 3125.0).await, (both(), 0));
    assert_eq!(spend(runs(), 3124.0).await, (both(), MAX_WAITS));
}

/// Runs 31 to 40 have spent `each`, and 41 to 49 are going.
async fn burst(each: f64) -> (Spend, usize, usize) {
    let context = context("issues", json!({}));
    let run = |id| match id {
        ..=40 => {
            json!({"id": id, "status": "completed", "conclusion": "success", "created_at": "2030-01-02T00:30:00Z"})
        }
        _ => json!({"id": id, "status": "in_progress", "created_at": "2030-01-02T11:59:00Z"}),
    };
    let record = record_name(&json!({"ai_credits": each}), "agent", false, &context);
    let both = |run: u64| {
        [(run, "agent"), (run + 100, &record)].map(|(id, name)| {
            json!({"id": id, "name": name, "workflow_run": {"id": run}, "created_at": "2030-01-02T01:00:00Z"})
        })
    };
    let (canned, github) = Canned::json([
        ("/repos/acme/shop/actions/workflows/a/runs", json!({"workflow_runs": Value::from_iter((31..=49).map(run))})),
        ("/repos/acme/shop/actions/artifacts", json!({"artifacts": Value::from_iter((31..=40).flat_map(both))})),
    ])
    .client();
    let occasion = Occasion { github: &github, context: &context, actor: "asker", lock_name: "a".into() };
    let spend = wait_for_room(&occasion, Limits { day: 5000.0, agent: 1000.0, detection: 400.0, is_default: true })
        .await
        .unwrap();
    (spend, canned.seen.lock().len(), *canned.pauses.lock())
}

#[tokio::test]
async fn the_default_limit_lets_a_burst_through_in_two_requests_unless_runs_are_dear() {
    let (spend, requests, waits) = burst(12.5).await;
    assert_eq!((spend.spent, spend.held.round(), spend.share, requests, waits), (125.0, 3686.0, 125.0, 2, 0));
    let (spend, _, waits) = burst(400.0).await;
    assert_eq!((spend, waits), (Spend { spent: 4000.0, held: 7800.0, share: 800.0, began: now() }, MAX_WAITS));
}

#[tokio::test]
async fn among_many_artifacts_of_other_workflows_the_run_is_asked_for_its_own() {
    let artifact = |run: u64| json!({"id": run, "name": "spend-7.000-1-agent", "workflow_run": {"id": run}, "created_at": "2030-01-02T11:00:00Z"});
    let (canned, github) = Canned::json([
        ("/repos/acme/shop/actions/workflows/a/runs", json!({"workflow_runs": [{"id": 49, "status": "completed"}]})),
        ("/repos/acme/shop/actions/artifacts", json!({"artifacts": Value::from_iter((100..200).map(artifact))})),
        ("/repos/acme/shop/actions/runs/49/artifacts", json!({"artifacts": [artifact(49)]})),
    ])
    .client();
    let context = context("issues", json!({}));
    let occasion = Occasion { github: &github, context: &context, actor: "asker", lock_name: "a".into() };
    let spend =
        wait_for_room(&occasion, Limits { day: 10.0, agent: 1.0, detection: 0.0, is_default: false }).await.unwrap();
    assert_eq!((spend.spent, canned.seen.lock().len()), (7.0, 3));
}

#[tokio::test]
async fn a_fork_s_run_counts_only_where_it_has_the_keys() {
    for (event, spent) in [("pull_request", 0.0), ("pull_request_target", 124.5)] {
        let run = json!({"id": 49, "status": "completed", "event": event, "repository": {"id": 1}, "head_repository": {"id": 2}});
        assert_eq!(spend(json!([run]), 5000.0).await.0.spent, spent);
    }
}

#[tokio::test]
async fn a_run_that_uploaded_nothing_counts_in_full_if_its_model_started() {
    for (conclusion, spent) in [("failure", 1000.0), ("skipped", 0.0)] {
        let step = json!({"name": "Run exec tollgate workflow agent", "started_at": "", "conclusion": conclusion});
        let artifact =
            json!({"id": 1, "name": "activation", "workflow_run": {"id": 49}, "created_at": "2030-01-02T11:00:00Z"});
        let replies = [
            (
                "/repos/acme/shop/actions/workflows/a/runs",
                json!({"workflow_runs": [{"id": 49, "status": "completed"}]}),
            ),
            ("/repos/acme/shop/actions/artifacts", json!({"artifacts": [artifact]})),
            ("/repos/acme/shop/actions/runs/49/jobs", json!({"jobs": [{"steps": [step]}]})),
        ];
        let (github, context) = (Canned::json(replies).client().1, context("issues", json!({})));
        let occasion = Occasion { github: &github, context: &context, actor: "asker", lock_name: "a".into() };
        let limits = Limits { day: 5000.0, agent: 1000.0, detection: 400.0, is_default: false };
        assert_eq!(wait_for_room(&occasion, limits).await.unwrap().spent, spent);
    }
}

#[tokio::test]
async fn a_lost_job_still_counts_during_and_after_its_re_run() {
    let job = |(attempt, command, hour): (u64, &str, &str)| {
        let [start, end] = ["00", "30"].map(|minute| format!("2030-01-{hour}:{minute}:00Z"));
        let step = json!({"name": format!("Run exec tollgate workflow {command}"), "started_at": start});
        json!({"name": command, "run_attempt": attempt, "completed_at": end, "steps": [step]})
    };
    // The first attempt is over a day old, the second was lost, and the third left only a summary. The fifth lists
    // the fourth's agent again, and its own detection was lost.
    let agents = [(1, "01T09"), (2, "02T07"), (3, "02T08"), (4, "02T09"), (5, "02T09")];
    let jobs = agents.map(|(attempt, hour)| (attempt, "agent", hour)).into_iter().chain([(5, "detect", "02T10")]);
    let jobs = json!({"jobs": Value::from_iter(jobs.map(job))});
    for (id, status, spent) in [(49, "completed", 1409.0), (49, "in_progress", 1009.0), (50, "in_progress", 1009.0)] {
        let artifacts =
            [(1, "agent", "08"), (2, "agent", "09"), (3, "spend-7.000-4-agent", "09")].map(|(number, name, hour)| {
                let time = format!("2030-01-02T{hour}:29:00Z");
                json!({"id": number, "name": name, "workflow_run": {"id": id}, "created_at": time})
            });
        let run = json!({"id": id, "status": status, "conclusion": "success", "run_attempt": 5});
        let mut canned = Canned::json([
            ("/repos/acme/shop/actions/workflows/a/runs", json!({"workflow_runs": [run]})),
            ("/repos/acme/shop/actions/artifacts", json!({"artifacts": artifacts})),
            ("/repos/acme/shop/actions/runs/49/jobs?filter=all", jobs.clone()),
            ("/repos/acme/shop/actions/runs/50/jobs?filter=all", jobs.clone()),
        ]);
        canned.replies.push(("/repos/acme/shop/actions/artifacts/1/zip", archive(2.0)));
        let (github, mut context) = (canned.client().1, context("issues", json!({})));
        context.run_attempt = if id == 50 { 5 } else { 1 };
        let occasion = Occasion { github: &github, context: &context, actor: "asker", lock_name: "a".into() };
        let limits = Limits { day: 5000.0, agent: 1000.0, detection: 400.0, is_default: false };
        assert_eq!(wait_for_room(&occasion, limits).await.unwrap().spent, spent, "{id} {status}");
    }
}

#[tokio::test]
async fn an_attempt_whose_artifacts_a_re_run_dropped_counts_as_its_step_s_name_says() {
    for (name, conclusion, spent) in [
        ("Record spend-0.000-1.final-agent", "success", 7.0),
        ("Record spend-2.500-1-agent", "success", 9.5),
        ("Record spend-2.500-1-agent", "skipped", 1007.0),
        ("Record ${{ steps.agent.outputs.spend_record }}", "success", 1007.0),
        ("Record spend-***.500-1-agent", "success", 1007.0),
    ] {
        let job = |attempt: i64, name| {
            let model = json!({"name": "Run exec tollgate workflow agent", "started_at": ago(6 - 2 * attempt)});
            let steps = json!([model, {"name": name, "conclusion": conclusion}]);
            json!({"run_attempt": attempt, "completed_at": ago(5 - 2 * attempt), "steps": steps})
        };
        let mut again = run(49, "completed", 5, 1);
        again["run_attempt"] = 2.into();
        let jobs = json!({"jobs": [job(1, name), job(2, "Record spend-7.000-2-agent")]});
        let replies = [
            (RUNS, json!({"workflow_runs": [again]})),
            (ARTIFACTS, json!({"artifacts": [record(49, 1)]})),
            ("/repos/acme/shop/actions/runs/49/jobs", jobs),
        ];
        assert_eq!(tally(replies).await, (spent, 0.0, 3), "{name} {conclusion}");
    }
}

#[tokio::test]
async fn a_detection_job_that_uploaded_nothing_counts_in_full_and_only_then_costs_a_request() {
    let context = context("issues", json!({}));
    for (skips_detection, last, conclusion, expected) in [
        (false, "other", "failure", (407.0, 3)),
        (false, "other", "skipped", (7.0, 3)),
        (false, "spend-2.000-1-detection", "failure", (9.0, 2)),
        (true, "other", "skipped", (7.0, 2)),
    ] {
        let step = json!({"name": "Run exec tollgate workflow detect", "started_at": "", "conclusion": conclusion});
        let record = record_name(&json!({"ai_credits": 7}), "agent", skips_detection, &context);
        let artifacts = ["activation", "agent", &record, last].into_iter().zip(1..).map(|(name, id)| {
            json!({"id": id, "name": name, "workflow_run": {"id": 49}, "created_at": "2030-01-02T11:00:00Z"})
        });
        let run = json!({"id": 49, "status": "completed", "conclusion": "failure"});
        let (canned, github) = Canned::json([
            ("/repos/acme/shop/actions/workflows/a/runs", json!({"workflow_runs": [run]})),
            ("/repos/acme/shop/actions/artifacts", json!({"artifacts": Value::from_iter(artifacts)})),
            ("/repos/acme/shop/actions/runs/49/jobs", json!({"jobs": [{"steps": [step]}]})),
        ])
        .client();
        let occasion = Occasion { github: &github, context: &context, actor: "asker", lock_name: "a".into() };
        let limits = Limits { day: 5000.0, agent: 1000.0, detection: 400.0, is_default: false };
        let spent = wait_for_room(&occasion, limits).await.unwrap().spent;
        assert_eq!((spent, canned.seen.lock().len()), expected, "{record} {last} {conclusion}");
    }
}
