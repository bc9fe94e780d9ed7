//! What every store must do for teams, login rules, history and backups.

use jiff::civil::date;
use tollgate_policy::usage::Tokens;

use super::*;

fn in_team(repository: &str) -> NewRun {
    NewRun { team: Some("payments".into()), team_caps: caps(10, 15), ..new_run(repository, 99) }
}

fn by_rule(rule: &str, daily: u64) -> NewRun {
    NewRun { login: Some(rule.into()), scope_caps: caps(daily, 999), ..new_run("web", 999) }
}

pub(super) async fn a_teams_cap_freeze_and_top_up_hold_for_all_its_repositories(site: Site) {
    let ((_, [web, _]), (_, [_, api])) = (site.start(in_team("web")).await, site.start(in_team("api")).await);
    spend(&web, 6).await;
    site.sync().await;
    assert_eq!(refusal(&api, 5).await, Exhausted::TeamDaily);
    spend(&site.start(new_run("api", 99)).await.1[0], 50).await;
    site.set_time("2030-01-31T00:00:00Z");
    assert_eq!(refusal(&api, 10).await, Exhausted::TeamMonthly);
    site.replicas[0].top_up(TopUp::Scope("payments"), credits(1)).await.unwrap();
    spend(&api, 10).await;
    site.replicas[0].freeze("payments", true).await.unwrap();
    assert_eq!(refusal(&web, 0).await, Exhausted::Frozen);
    assert_eq!(site.scope("team:payments").await.this_month.left(), Some(Nanos(0)));
}

async fn apply_rules(ledger: &Ledger, first: &str) {
    let rules = [(first.into(), caps(100, 999)), ("pulls".into(), caps(5, 999))].into();
    ledger.apply_policy(PolicyCaps { rules, overall: caps(777, 999), ..PolicyCaps::default() }).await.unwrap();
}

pub(super) async fn a_login_under_another_rule_ends_the_runs_earlier_tokens(site: Site) {
    let keyed = |rule, token| NewRun { key: Some("pod".into()), token_hash: [token; 32], ..by_rule(rule, 50) };
    let (run, [narrow, _]) = site.start(keyed("narrow", 1)).await;
    spend(&narrow, 3).await;
    let wide = site.replicas[0].start_run(keyed("wide", 2)).await.unwrap();
    assert!(narrow.is_revoked() && !wide.revoked && (&wide.id, wide.balance.spent) == (&run.id, credits(3)));
    let works = async |token| site.replicas[1].find_token(&[token; 32]).await.unwrap().is_some();
    assert_eq!([works(1).await, works(2).await], [false, true]);
}

pub(super) async fn a_rules_cap_counts_its_own_runs_and_those_of_a_rule_that_is_gone(site: Site) {
    apply_rules(&site.replicas[0], "main").await;
    let ((_, [main, _]), (_, [_, pulls])) =
        (site.start(by_rule("main", 100)).await, site.start(by_rule("pulls", 5)).await);
    spend(&main, 90).await;
    site.sync().await;
    spend(&pulls, 4).await;
    assert_eq!(refusal(&pulls, 2).await, Exhausted::Daily);
    let scope = site.scope("id:web").await;
    let left = Vec::from_iter(scope.allowances().map(|(rule, [today, _])| (rule, today.left())));
    assert_eq!(
        (scope.today.spent, left),
        (credits(94), vec![("main", Some(credits(10))), ("pulls", Some(credits(1)))])
    );

    apply_rules(&site.replicas[0], "trunk").await;
    assert_eq!(site.scope(OVERALL).await.today.cap, Some(credits(777)));
    let (_, [renamed, _]) = site.start(by_rule("trunk", 100)).await;
    // A replica that still has the old policy brings back neither the old rule nor its money.
    site.start(by_rule("main", 100)).await;
    assert_eq!(refusal(&renamed, 11).await, Exhausted::Daily);
    spend(&renamed, 10).await;
    assert_eq!(refusal(&main, 1).await, Exhausted::Daily);
}

pub(super) async fn a_run_that_changes_its_team_leaves_no_hold_behind(site: Site) {
    let (run, [account, _]) = site.start(in_team("web")).await;
    spend(&account, 2).await;
    let in_flight = hold(&account, 3).await;
    let placement = Placement { team: Some("search".into()), team_caps: caps(50, 99), ..Placement::default() };
    site.replicas[0]
        .place(&run, placement, RunLimits { max_turns: None, max_credits: Some(credits(30)) })
        .await
        .unwrap();
    drop(in_flight);
    spend(&account, 20).await;
    assert_eq!(refusal(&account, 9).await, Exhausted::Credits);
    let left = async |team| site.scope(team).await.today.left();
    assert_eq!([left("team:payments").await, left("team:search").await], [8, 30].map(credits).map(Some));
}

pub(super) async fn a_top_up_adds_turns_can_be_taken_back_and_never_passes_for_nothing(site: Site) {
    let (run, [_, account]) =
        site.start(NewRun { max_turns: Some(0), scope_caps: caps(9, 99), ..new_run("web", 5) }).await;
    let (uncapped, _) = site.start(NewRun { max_credits: None, ..new_run("api", 0) }).await;
    let top_up = async |target, amount: i64, turns| {
        let raise = Raise { nanos: amount * credits(1).0.cast_signed(), turns };
        site.replicas[0]
            .top_up(target, raise)
            .await
            .inspect_err(|error| assert!(matches!(error, Error::Invalid(_))))
            .is_ok()
    };
    assert!(top_up(TopUp::Run(&run.id), 10, 2).await && top_up(TopUp::Scope("acme/web"), 10, 0).await);
    spend(&account, 1).await;
    assert!(top_up(TopUp::Run(&run.id), -10, -1).await && top_up(TopUp::Scope("acme/web"), -10, 0).await);
    assert_eq!(refusal(&account, 1).await, Exhausted::Turns);
    assert_eq!(
        (account.balance().max_credits, site.scope("id:web").await.today.cap),
        (Some(credits(5)), Some(credits(9)))
    );
    for (target, amount, turns) in [
        (TopUp::Run(&run.id), -1, 0),
        (TopUp::Scope("acme/web"), -1, 0),
        (TopUp::Scope("acme/web"), 0, 1),
        (TopUp::Run(&uncapped.id), 1, 0),
        (TopUp::Run(&uncapped.id), 0, 1),
        (TopUp::Scope("acme/api"), 1, 0),
    ] {
        assert!(!top_up(target, amount, turns).await, "{target:?} {amount} {turns}");
    }
    site.replicas[0].revoke(&run.id).await.unwrap();
    assert!(!top_up(TopUp::Run(&run.id), 1, 0).await);
}

async fn call(account: &Arc<Account>, model: &str, estimated: bool) {
    let tokens = Tokens { input: 100, cache_read: 20, cache_write: 3, output: 7, ..Tokens::default() };
    hold(account, 2).await.settle(Charge { credits: credits(1), provider: "anthropic", model, tokens, estimated });
}

pub(super) async fn history_and_details_add_up_over_replicas(site: Site) {
    let (run, accounts) = site.start(in_team("web")).await;
    call(&accounts[0], "a/\"é", false).await;
    call(&accounts[1], "a/\"é", true).await;
    drop(hold(&accounts[0], 1).await);
    site.set_time("2030-01-31T00:00:00Z");
    call(&accounts[0], "b", false).await;
    site.sync().await;
    let [team, scope, workflow, provider, model] =
        ["payments", "id:web", "triage", "anthropic", "a/\"é"].map(String::from);
    let usage = Usage::from_numbers([2, 200, 40, 6, 14, credits(2).0, credits(1).0]);
    assert_eq!(
        site.replicas[1].history(date(2030, 1, 30)).await,
        Ok(vec![(HistoryKey { team, scope, workflow, provider, model }, usage)])
    );
    assert_eq!(site.replicas[1].history(date(2030, 1, 31)).await.unwrap()[0].0.model, "b");

    let many = Details {
        counts: (0..Details::MAX_NAMES + 9).map(|host| (format!("hosts/{host:05}"), 1)).collect(),
        ..Details::default()
    };
    for ledger in &site.replicas {
        ledger.add_details(&run.id, Details { texts: [("why".into(), "turns".into())].into(), ..many.clone() }).await;
    }
    let details = site.replicas[0].details(&run.id).await.unwrap();
    let hosts = details.counts.keys().filter(|name| name.starts_with("hosts/")).count();
    assert_eq!((hosts, details.counts["hosts/00000"], &*details.texts["why"]), (Details::MAX_NAMES, 2, "turns"));
}

/// Everything that a ledger answers about the scene below.
async fn contents(ledger: &Ledger, run: &RunRecord) -> String {
    let (runs, day) = (ledger.list_runs(&RunFilter::default(), Page::default()).await, date(2030, 1, 30));
    let live = ledger.list_runs(&RunFilter { scope: Some("acme/web".into()), live: true }, Page::default()).await;
    let tokens = (ledger.find_token(&[1; 32]).await, ledger.find_token(&[2; 32]).await);
    format!(
        "{:#?}",
        (
            runs,
            live,
            tokens,
            ledger.scopes().await,
            ledger.spend_in(day).await,
            ledger.history(day).await,
            ledger.details(&run.id).await,
            ledger.tallies("hosts", day).await
        )
    )
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_backup_goes_from_sqlite_to_valkey_and_back_with_nothing_lost() {
    let site = Site::new(Kind::Sqlite).await;
    let (ledger, expires_at) = (&site.replicas[0], time("9000-01-01T00:00:00Z"));
    let new = NewRun {
        key: Some("job".into()),
        actor: Some("ann".into()),
        claims: Some("{}".into()),
        token_hash: [1; 32],
        expires_at,
        ..by_rule("main", 50)
    };
    let (run, [account, _]) =
        site.start(NewRun { team: Some("payments".into()), max_turns: Some(9), ..new.clone() }).await;
    let (revoked, _) = site.start(NewRun { token_hash: [2; 32], ..by_rule("pulls", 5) }).await;
    call(&account, "a/b", false).await;
    ledger.add_activity(super::activity::refused_and_stopped(&run.id)).await.unwrap();
    apply_rules(ledger, "main").await;
    ledger.revoke(&revoked.id).await.unwrap();
    ledger.top_up(TopUp::Run(&run.id), Raise { nanos: 5, turns: 1 }).await.unwrap();
    ledger.top_up(TopUp::Scope("acme/web"), credits(3)).await.unwrap();
    ledger.freeze("payments", true).await.unwrap();
    ledger
        .add_details(&run.id, Details { counts: [("a/b".into(), 2)].into(), texts: [("c".into(), "d".into())].into() })
        .await;
    let (expected, store) = (contents(ledger, &run).await, Valkey::start(site.folder.path(), &[]).unwrap());

    let mut source = site.url.clone();
    for target in [store.url(), format!("sqlite:{}", site.folder.path().join("copy.db").display())] {
        let mut taken = Snapshot::take(&source, None).await.unwrap();
        assert!(taken.was_in_use);
        let snapshot = Snapshot::from_bytes(&taken.to_bytes().unwrap()).unwrap();
        snapshot.restore(&target, None).await.unwrap();
        assert_eq!(snapshot.restore(&target, None).await, Err(Error::not_empty()));
        let copy = site.open(&target).await.unwrap();
        assert_eq!(contents(&copy, &run).await, expected, "{target}");
        assert!(snapshot.restore(&target, None).await.unwrap_err().to_string().contains(" us"));
        if !copy.is_shared() {
            assert_eq!(copy.start_run(new.clone()).await.unwrap().id, run.id);
        }
        source = target;
    }
}

#[tokio::test]
async fn a_backup_counts_calls_in_flight_and_is_refused_if_damaged_or_newer() {
    let site = Site::new(Kind::Sqlite).await;
    let (run, [account, _]) = site.start(new_run("web", 99)).await;
    let _in_flight = hold(&account, 7).await;
    let bytes = Snapshot::take(&site.url, None).await.unwrap().to_bytes().unwrap();
    let target = format!("sqlite:{}", site.folder.path().join("copy.db").display());
    Snapshot::from_bytes(&bytes).unwrap().restore(&target, None).await.unwrap();
    assert_eq!(used(&site.open(&target).await.unwrap(), &run).await, (1, 7.0, 0.0));

    let changed = |at: usize, byte| [&bytes[..at], &[byte], &bytes[at + 1..]].concat();
    let version = "tollgate-ledger-backup ".len();
    for (bytes, cause) in [
        (bytes[..9000].to_vec(), "damaged"),
        (changed(9000, 0xAA), "damaged"),
        (changed(version, b'3'), "newer"),
        (Vec::new(), "not a file"),
    ] {
        assert!(Snapshot::from_bytes(&bytes).err().unwrap().to_string().contains(cause), "{cause}");
    }
}
