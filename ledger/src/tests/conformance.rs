//! What every store must do.

use futures_util::future::join_all;
use jiff::civil::date;

use super::*;

async fn must_wait(account: &Arc<Account>, demand: Demand) -> tokio::task::JoinHandle<Outcome> {
    assert!(account.try_reserve(&Demand { refined: true, ..demand }).await.is_none());
    let account = account.clone();
    let waiting = tokio::spawn(async move { reserve(&account, demand).await });
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert!(!waiting.is_finished());
    waiting
}

pub(super) async fn a_token_works_until_it_expires_or_its_run_is_revoked(site: Site) {
    let [one, other] = &site.replicas;
    let long = NewRun { key: Some("job".into()), ..new_run("web", 10) };
    let short = NewRun { token_hash: [1; 32], expires_at: time("2030-01-30T13:00:00Z"), ..long.clone() };
    let run = one.start_run(long.clone()).await.unwrap();
    assert_eq!(one.start_run(short.clone()).await.as_ref(), Ok(&run));
    assert_eq!(other.find_token(&long.token_hash).await.unwrap().as_ref(), Some(&run));
    assert_eq!(other.find_token(&short.token_hash).await.unwrap().unwrap().expires_at, short.expires_at);
    assert_eq!(other.find_token(&[9; 32]).await, Ok(None));

    site.set_time("2030-01-30T13:00:00Z");
    assert_eq!(other.find_token(&short.token_hash).await, Ok(None));
    assert!(one.revoke(&run.id).await.unwrap().revoked);
    assert!(matches!(one.revoke("nobody").await, Err(Error::NotFound(_))));
    // Logging in again does not bring the old token back.
    assert!(!one.start_run(NewRun { token_hash: [2; 32], ..long.clone() }).await.unwrap().revoked);
    assert_eq!(other.find_token(&long.token_hash).await, Ok(None));
    assert_eq!(other.find_token(&[2; 32]).await.unwrap().unwrap().id, run.id);
}

pub(super) async fn a_key_finds_the_same_spend_and_only_tightens_limits(site: Site) {
    let keyed = |max_credits| NewRun { key: Some("job".into()), ..new_run("web", max_credits) };
    let (run, accounts) = site.start(keyed(10)).await;
    spend(&accounts[0], 6).await;
    site.replicas[0].revoke(&run.id).await.unwrap();

    let (again, accounts) = site.start(NewRun { max_turns: Some(7), ..keyed(99) }).await;
    assert_eq!((&again.id, again.balance.spent), (&run.id, credits(6)));
    assert_eq!((again.balance.max_turns, again.balance.max_credits), (Some(7), Some(credits(10))));
    assert_eq!(refusal(&accounts[1], 5).await, Exhausted::Credits);

    site.start(NewRun { replace_limits: true, ..keyed(11) }).await;
    spend(&accounts[1], 5).await;
    assert_ne!(site.start(new_run("web", 10)).await.0.id, run.id);
}

pub(super) async fn revocation_reaches_accounts_on_other_replicas(site: Site) {
    let (run, accounts) = site.start(new_run("web", 10)).await;
    let (_, bystanders) = site.start(new_run("web", 10)).await;
    let in_flight = hold(&accounts[1], 3).await;
    site.replicas[0].revoke(&run.id).await.unwrap();
    assert!(accounts[0].is_revoked());
    accounts[1].revoked().await;
    assert!(matches!(reserve(&accounts[1], costing(1)).await, Outcome::Revoked));
    // Nor does a record from before help.
    assert!(matches!(reserve(&site.replicas[1].account(&run), costing(1)).await, Outcome::Revoked));
    in_flight.settle(credits(2));
    assert_eq!(site.used(&run).await, (1, 2.0, 0.0));
    spend(&bystanders[1], 1).await;
}

pub(super) async fn a_first_burst_of_fifty_gets_only_the_calls_that_are_funded(site: Site) {
    let limits = [
        (new_run("a", 35), Exhausted::Credits),
        (NewRun { max_turns: Some(3), ..new_run("b", 999) }, Exhausted::Turns),
        (NewRun { scope_caps: caps(35, 999), ..new_run("c", 999) }, Exhausted::Daily),
        (NewRun { overall_caps: caps(999, 90 + 35), ..new_run("d", 999) }, Exhausted::OverallMonthly),
    ];
    for (run, limit) in limits {
        let (run, accounts) = site.start(run).await;
        let calls = (0..50).map(async |call| match reserve(&accounts[call % 2], costing(10)).await {
            Outcome::Reserved(reservation) => {
                tokio::time::sleep(Duration::from_millis(5)).await;
                reservation.settle(credits(10));
                true
            }
            Outcome::Refused(refused) if refused == limit => false,
            other => panic!("{other:?}"),
        });
        assert_eq!(join_all(calls).await.into_iter().filter(|sent| *sent).count(), 3, "{limit:?}");
        assert_eq!(site.used(&run).await, (3, 30.0, 0.0));
    }
}

pub(super) async fn runs_share_their_scopes_cap_and_the_overall_one(site: Site) {
    let capped = |name| NewRun { scope_caps: caps(10, 99), overall_caps: caps(15, 99), ..new_run(name, 99) };
    spend(&site.start(capped("web")).await.1[0], 8).await;
    site.sync().await;
    assert_eq!(refusal(&site.start(capped("web")).await.1[1], 3).await, Exhausted::Daily);
    spend(&site.start(capped("api")).await.1[1], 6).await;
    site.sync().await;
    assert_eq!(refusal(&site.start(NewRun { scope: None, ..capped("") }).await.1[0], 2).await, Exhausted::OverallDaily);
    let left = async |id| site.scope(id).await.today.left();
    assert_eq!([left("id:web").await, left("id:api").await, left(OVERALL).await], [2, 4, 1].map(credits).map(Some));
}

pub(super) async fn caps_turn_over_at_midnight_and_a_hold_settles_in_its_own_period(site: Site) {
    let (run, [account, _]) = site.start(NewRun { scope_caps: caps(10, 15), ..new_run("web", 99) }).await;
    spend(&account, 10).await;
    site.set_time("2030-01-30T23:59:59.999Z");
    assert_eq!(refusal(&account, 1).await, Exhausted::Daily);
    site.set_time("2030-01-31T00:00:00Z");
    assert_eq!(refusal(&account, 6).await, Exhausted::Monthly);
    let overnight = hold(&account, 5).await;

    site.set_time("2030-02-01T00:00:00Z");
    spend(&account, 10).await;
    overnight.settle(credits(4));
    let scope = site.scope("id:web").await;
    assert_eq!((scope.today.spent, scope.this_month.spent, scope.today.reserved), (credits(10), credits(10), Nanos(0)));
    let month = async |month| site.replicas[1].spend_in(date(2030, month, 9)).await.unwrap();
    let row = |turns, spent| SpendRow {
        scope: "id:web".into(),
        name: "acme/web".into(),
        workflow: "triage".into(),
        turns,
        spent: credits(spent),
    };
    assert_eq!([month(1).await, month(2).await, month(3).await], [vec![row(2, 14)], vec![row(1, 10)], vec![]]);
    assert_eq!(site.used(&run).await, (3, 24.0, 0.0));
}

pub(super) async fn a_cap_set_later_counts_earlier_spend_and_binds_open_accounts(site: Site) {
    let (run, [_, account]) = site.start(new_run("web", 99)).await;
    spend(&account, 8).await;
    let under = |scope_caps, overall_caps| Placement { scope_caps, overall_caps, ..Placement::default() };
    site.replicas[0].place(&run, under(caps(10, 99), caps(99, 99)), RunLimits::default()).await.unwrap();
    assert_eq!(refusal(&account, 3).await, Exhausted::Daily);
    assert_eq!(site.scope("id:web").await.today.left(), Some(credits(2)));
    site.replicas[0].place(&run, under(PeriodCaps::default(), caps(99, 11)), RunLimits::default()).await.unwrap();
    assert_eq!(refusal(&account, 4).await, Exhausted::OverallMonthly);
    spend(&account, 3).await;
}

pub(super) async fn a_call_waits_for_holds_on_another_replica(site: Site) {
    let capped = || NewRun { scope_caps: caps(20, 99), ..new_run("web", 15) };
    let ((_, first), (_, second)) = (site.start(capped()).await, site.start(capped()).await);
    let held = hold(&first[0], 14).await;
    let (same_run, same_scope) = (must_wait(&first[1], costing(9)).await, must_wait(&second[1], costing(9)).await);
    held.settle(credits(2));
    let both = [same_run.await.unwrap(), same_scope.await.unwrap()];
    assert!(matches!(both, [Outcome::Reserved(_), Outcome::Reserved(_)]), "{both:?}");
}

pub(super) async fn hosted_tool_calls_run_one_at_a_time_across_replicas(site: Site) {
    let hosted = Demand { unbounded: true, ..costing(1) };
    let (_, accounts) = site.start(new_run("web", 10)).await;
    let Outcome::Reserved(first) = reserve(&accounts[0], hosted).await else { panic!() };
    let second = must_wait(&accounts[1], hosted).await;
    spend(&accounts[1], 1).await;
    first.settle(credits(2));
    let Outcome::Reserved(second) = second.await.unwrap() else { panic!() };
    second.settle(credits(50));
    site.sync().await;
    assert_eq!(refusal(&accounts[0], 0).await, Exhausted::Credits);
}

pub(super) async fn an_abandoned_reservation_is_released(site: Site) {
    let (run, [account, _]) = site.start(new_run("web", 10)).await;
    drop(hold(&account, 10).await);
    // Given up while the store is being asked.
    drop(futures_util::FutureExt::now_or_never(account.reserve(&costing(10))));
    eventually("it is released", async || site.used(&run).await == (0, 0.0, 0.0)).await;
    account.all_settled().await;
    spend(&account, 10).await;
}

pub(super) async fn a_frozen_scope_is_refused_until_it_thaws(site: Site) {
    let ledger = &site.replicas[0];
    let ((run, [_, web]), (_, [_, api])) = (site.start(new_run("web", 9)).await, site.start(new_run("api", 9)).await);
    spend(&web, 1).await;
    ledger.freeze("Acme/Web", true).await.unwrap();
    assert_eq!(refusal(&web, 1).await, Exhausted::Frozen);
    assert!(ledger.run(&run.id).await.unwrap().unwrap().frozen && site.scope("id:web").await.frozen);
    spend(&api, 1).await;

    let mut renamed = new_run("web", 9);
    renamed.labels.insert("repository".into(), "acme/site".into());
    assert_eq!(refusal(&site.start(renamed).await.1[0], 1).await, Exhausted::Frozen);
    ledger.freeze("id:web", false).await.unwrap();
    spend(&web, 1).await;

    ledger.freeze(OVERALL, true).await.unwrap();
    assert_eq!(refusal(&api, 1).await, Exhausted::Frozen);
    assert!(matches!(ledger.freeze("acme/typo", true).await, Err(Error::NotFound(_))));
}

pub(super) async fn top_ups_raise_a_runs_cap_or_a_scopes_current_periods(site: Site) {
    let ledger = &site.replicas[0];
    let (run, [_, account]) = site.start(NewRun { scope_caps: caps(12, 40), ..new_run("web", 10) }).await;
    assert_eq!(refusal(&account, 11).await, Exhausted::Credits);
    ledger.top_up(TopUp::Run(&run.id), credits(90)).await.unwrap();
    assert_eq!(refusal(&account, 20).await, Exhausted::Daily);
    ledger.top_up(TopUp::Scope("acme/web"), credits(8)).await.unwrap();
    spend(&account, 20).await;

    site.set_time("2030-01-31T12:00:00Z");
    let scope = site.scope("id:web").await;
    assert_eq!((scope.today.cap, scope.this_month.cap), (Some(credits(12)), Some(credits(48))));
    assert!(matches!(ledger.top_up(TopUp::Run("nobody"), credits(1)).await, Err(Error::NotFound(_))));
    assert!(matches!(ledger.top_up(TopUp::Run(&run.id), Nanos::MAX).await, Err(Error::Invalid(_))));
    site.start(NewRun { scope: Some("id:namesake".into()), ..new_run("web", 1) }).await;
    assert!(matches!(ledger.top_up(TopUp::Scope("acme/web"), credits(1)).await, Err(Error::Invalid(_))));
}

pub(super) async fn runs_are_listed_newest_first_by_page_scope_and_liveness(site: Site) {
    let mut ids = Vec::new();
    for (name, day) in [("web", 9), ("api", 9), ("web", 1), ("web", 9), ("api", 9), ("web", 9)] {
        let expires_at = time(&format!("2030-02-0{day}T00:00:00Z"));
        ids.push(site.start(NewRun { expires_at, ..new_run(name, 1) }).await.0.id);
    }
    site.replicas[0].revoke(&ids[3]).await.unwrap();
    site.set_time("2030-02-01T00:00:00Z");
    let pages = async |scope: Option<&str>, live| {
        let (filter, mut page) = (RunFilter { scope: scope.map(Into::into), live }, Page { before: None, limit: 3 });
        let mut pages = Vec::<Vec<_>>::new();
        while pages.is_empty() || page.before.is_some() {
            let found = site.replicas[1].list_runs(&filter, page).await.unwrap();
            pages.push(found.runs.iter().map(|run| ids.iter().position(|id| *id == run.id).unwrap()).collect());
            page.before = found.next;
        }
        pages
    };
    assert_eq!(pages(None, false).await, [[5, 4, 3], [2, 1, 0]]);
    assert_eq!(pages(None, true).await, [vec![5, 4, 1], vec![0]]);
    assert_eq!(pages(Some("acme/web"), true).await, [[5, 0]]);
    assert_eq!(pages(Some("id:api"), false).await, [[4, 1]]);
    assert_eq!(pages(Some("acme/typo"), false).await, [[0; 0]]);
}

pub(super) async fn pruning_removes_old_runs_and_keeps_their_totals(site: Site) {
    let ledger = &site.replicas[0];
    let old = || NewRun { expires_at: time("2030-01-31T00:00:00Z"), ..new_run("web", 10) };
    let (run, accounts) = site.start(NewRun { key: Some("job".into()), ..old() }).await;
    spend(&accounts[0], 4).await;
    drop(accounts);
    join_all((0..PRUNE_STEP).map(|_| ledger.start_run(old()))).await;
    let (busy, accounts) = site.start(old()).await;
    let in_flight = hold(&accounts[0], 1).await;
    let (recent, _) = site.start(new_run("web", 10)).await;
    assert_eq!(ledger.prune().await, Ok(0));

    site.set_time("2030-03-31T00:00:00Z");
    assert_eq!(ledger.prune().await, Ok(PRUNE_STEP + 1));
    let left = ledger.list_runs(&RunFilter::default(), Page::default()).await.unwrap().runs;
    assert_eq!(left.iter().map(|run| &run.id).collect::<Vec<_>>(), [&recent.id, &busy.id]);
    assert!(matches!(reserve(&ledger.account(&run), costing(1)).await, Outcome::Revoked));
    in_flight.settle(credits(1));
    assert_eq!(ledger.spend_in(date(2030, 1, 1)).await.unwrap()[0].spent, credits(5));
    assert_ne!(site.start(NewRun { key: Some("job".into()), ..new_run("web", 1) }).await.0.id, run.id);
}

pub(super) async fn any_text_and_any_limit_can_be_stored(site: Site) {
    let odd = "a\"'\\/:* \n\0é𝄞";
    let new = NewRun {
        key: Some(odd.into()),
        scope: Some(odd.into()),
        labels: [("workflow".into(), odd.into())].into(),
        max_turns: Some(u64::MAX),
        max_credits: None,
        overall_caps: PeriodCaps { daily: Some(Nanos::MAX), monthly: None },
        expires_at: Timestamp::MAX,
        ..NewRun::default()
    };
    let (run, [account, _]) = site.start(new.clone()).await;
    assert_eq!((&run.scope, &run.labels), (&new.scope, &new.labels));
    assert_eq!(site.replicas[1].find_token(&new.token_hash).await.unwrap().unwrap().id, run.id);
    let vast = join_all((0..200).map(|_| hold(&account, u64::MAX))).await;
    hold(&account, 1).await.settle(Nanos(1));
    drop(vast);
    assert_eq!(site.used(&run).await, (1, Nanos(1).credits(), 0.0));
    assert_eq!(site.replicas[1].spend_in(date(2030, 1, 1)).await.unwrap()[0].workflow, odd);
    let overall = NewRun { scope: Some(OVERALL.into()), ..new };
    assert!(matches!(site.replicas[0].start_run(overall).await, Err(Error::Invalid(_))));
}
