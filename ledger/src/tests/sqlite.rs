//! The file: crashes, restarts, its lock and its format.

use std::fs;
use std::path::PathBuf;

use tollgate_policy::usage::Tokens;

use super::*;

impl Site {
    fn file(&self, name: &str) -> (PathBuf, String) {
        let path = self.folder.path().join(name);
        (path.clone(), format!("sqlite:{}", path.display()))
    }

    /// Opens a copy of the files as they are now, which is what `kill -9` would leave.
    async fn after_crash(&self) -> Ledger {
        let name = random_text(8);
        let read = || {
            let ends = ["", "-wal", "-calls0", "-calls1"];
            ends.map(|end| (end, fs::read(self.file(&format!("ledger.db{end}")).0).unwrap_or_default()))
        };
        // Two equal readings were not torn by a write.
        let files = std::iter::repeat_with(read).find(|files| *files == read()).unwrap();
        for (end, bytes) in files {
            fs::write(self.file(&format!("{name}{end}")).0, bytes).unwrap();
        }
        self.open(&self.file(&name).1).await.unwrap()
    }

    async fn complaint(&self, url: &str) -> String {
        let Err(Error::Unusable(message)) = self.open(url).await else { panic!("{url} was opened") };
        message
    }
}

#[tokio::test]
async fn a_call_that_ends_while_its_run_changes_teams_counts_for_the_team_that_is_billed() {
    let site = Site::new(Kind::Sqlite).await;
    let (run, [account, _]) = site.start(NewRun { max_credits: None, ..new_run("web", 0) }).await;
    let moving = async {
        for team in ["payments", "search"].repeat(20) {
            let team_caps = caps(1_000_000, 9_000_000);
            let placement = Placement { team: Some(team.into()), team_caps, ..Placement::default() };
            site.replicas[0].place(&run, placement, RunLimits { max_turns: None, max_credits: None }).await.unwrap();
        }
    };
    tokio::select! {
        () = moving => {}
        () = async { loop { spend(&account, 1).await } } => {}
    }
    let left = site.scope("team:search").await.today.left().unwrap();
    spend(&account, left.0 / credits(1).0).await;
    assert_eq!(refusal(&account, 1).await, Exhausted::TeamDaily);
}

#[tokio::test]
async fn a_restart_finds_half_of_the_budget_spent() {
    let site = Site::new(Kind::Sqlite).await;
    let (run, [account, _]) = site.start(NewRun { scope_caps: caps(12, 99), ..new_run("web", 10) }).await;
    spend(&account, 5).await;
    site.replicas[0].close().await.unwrap();
    assert!(matches!(reserve(&account, costing(1)).await, Outcome::Unavailable(_)));

    let ledger = site.open(&site.url).await.unwrap();
    // The record is from before the spend.
    let account = ledger.account(&run);
    assert_eq!(refusal(&account, 6).await, Exhausted::Credits);
    ledger.top_up(TopUp::Run(&run.id), credits(50)).await.unwrap();
    assert_eq!(refusal(&account, 8).await, Exhausted::Daily);
}

#[tokio::test]
async fn a_crash_charges_exactly_the_calls_in_flight_each_in_its_own_day() {
    let site = Site::new(Kind::Sqlite).await;
    let (run, [account, _]) = site.start(new_run("web", 99)).await;
    hold(&account, 9).await.settle(credits(1));
    drop(hold(&account, 9).await);
    let _yesterday = hold(&account, 5).await;
    site.set_time("2030-01-31T00:00:00Z");
    let _today = hold(&account, 7).await;
    let ledger = site.after_crash().await;
    assert_eq!(used(&ledger, &run).await, (3, 13.0, 0.0));
    let overall = &ledger.scopes().await.unwrap()[0];
    assert_eq!((overall.today.spent, overall.this_month.spent), (credits(7), credits(13)));
}

#[tokio::test]
async fn a_crash_at_any_moment_costs_a_busy_run_no_more_than_its_open_call() {
    let site = Site::new(Kind::Sqlite).await;
    let (run, [account, _]) = site.start(new_run("web", 100_000)).await;
    let mut random = fastrand::Rng::with_seed(1);
    for calls in 1..=1500 {
        let reservation = hold(&account, 3).await;
        // A question starts a new generation, which may be shorter than the one that it overwrites.
        if random.u8(..60) == 0 {
            site.replicas[0].spend_in(jiff::civil::date(2030, 1, 1)).await.unwrap();
        }
        if calls % 100 == 0 {
            assert_eq!(used(&site.after_crash().await, &run).await, (calls, (calls + 2) as f64, 0.0));
        }
        reservation.settle(credits(1));
    }
    eventually("the last charge is written", async || {
        used(&site.after_crash().await, &run).await == (1500, 1500.0, 0.0)
    })
    .await;
}

async fn call(account: &Arc<Account>, model: &str) {
    let tokens = Tokens { output: 7, ..Tokens::default() };
    hold(account, 3).await.settle(Charge { credits: credits(1), provider: "acme", model, tokens, estimated: false });
}

#[tokio::test]
async fn a_crash_counts_each_models_tokens_once() {
    let site = Site::new(Kind::Sqlite).await;
    let (run, [account, _]) = site.start(new_run("web", 100_000)).await;
    let (models, mut random) = (["", "a", &"é".repeat(64)].map(String::from), fastrand::Rng::with_seed(1));
    for rounds in 1..=300 {
        for model in &models {
            call(&account, model).await;
            if random.u8(..40) == 0 {
                site.replicas[0].details(&run.id).await.unwrap();
            }
        }
        if rounds % 30 == 0 {
            let _open = hold(&account, 3).await;
            let ledger = site.after_crash().await;
            let history = ledger.history(jiff::civil::date(2030, 1, 30)).await.unwrap();
            let details = ledger.details(&run.id).await.unwrap();
            let in_flight = Usage { turns: 1, spent: credits(3), estimated: credits(3), ..Usage::default() };
            let each = Usage { turns: rounds, output_tokens: 7 * rounds, spent: credits(rounds), ..Usage::default() };
            assert_eq!(Vec::from_iter(history.iter().map(|(_, usage)| *usage)), [in_flight, each, each, each]);
            assert!(models.iter().all(|model| details.counts[&format!("models/calls/{model}")] == rounds));
        }
    }
}

#[tokio::test]
async fn a_runs_models_are_bounded_and_lose_no_call() {
    let site = Site::new(Kind::Sqlite).await;
    let (run, [account, _]) = site.start(new_run("web", 100_000)).await;
    for model in 0..510 {
        call(&account, &model.to_string()).await;
    }
    let counts = site.replicas[0].details(&run.id).await.unwrap().counts;
    let rows = counts.keys().filter(|name| name.starts_with("models/calls/")).count();
    assert_eq!((rows, counts["models/calls/(others)"]), (501, 10));
}

#[tokio::test]
async fn a_second_server_on_the_file_is_refused() {
    let site = Site::new(Kind::Sqlite).await;
    assert!(site.complaint(&site.url).await.contains("in use by another process"));
}

#[tokio::test]
async fn calls_are_refused_while_the_file_is_away_and_nothing_is_lost() {
    let site = Site::new(Kind::Sqlite).await;
    let (run, [account, _]) = site.start(new_run("web", 99)).await;
    let in_flight = hold(&account, 5).await;
    fs::rename(site.file("ledger.db").0, site.file("away").0).unwrap();
    eventually("it has noticed", async || site.replicas[0].health().is_err()).await;
    assert!(matches!(reserve(&account, costing(1)).await, Outcome::Unavailable(Error::Down(_))));
    assert!(site.replicas[0].health().unwrap_err().to_string().contains("removed or replaced"));
    in_flight.settle(credits(2));

    fs::rename(site.file("away").0, site.file("ledger.db").0).unwrap();
    eventually("it has recovered", async || site.replicas[0].health().is_ok()).await;
    let _open = hold(&account, 1).await;
    assert_eq!(used(&site.after_crash().await, &run).await, (2, 3.0, 0.0));
}

#[tokio::test]
async fn files_that_are_not_this_versions_ledger_are_refused_and_left_alone() {
    let site = Site::new(Kind::Sqlite).await;
    site.replicas[0].close().await.unwrap();
    let change = |name, sql| rusqlite::Connection::open(site.file(name).0).unwrap().execute_batch(sql).unwrap();
    change("ledger.db", "PRAGMA user_version = 3");
    change("other.db", "CREATE TABLE notes (text)");
    fs::write(site.file("notes.txt").0, "some notes, which are no database at all").unwrap();
    for (name, cause) in
        [("ledger.db", "version 3"), ("other.db", "another program's"), ("notes.txt", "not a database")]
    {
        let (path, url) = site.file(name);
        let before = fs::read(&path).unwrap();
        let message = site.complaint(&url).await;
        assert!(message.contains(cause), "{message}");
        assert!(fs::read(&path).unwrap() == before, "{name} was changed");
    }
}

#[tokio::test]
async fn a_file_of_version_1_opens_whole() {
    let site = Site::new(Kind::Memory).await;
    let (path, url) = site.file("old.db");
    rusqlite::Connection::open(path).unwrap().execute_batch(include_str!("version-1.sql")).unwrap();
    assert_holds_the_fixture(&site.open(&url).await.unwrap()).await;
}
