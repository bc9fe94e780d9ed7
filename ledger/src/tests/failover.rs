//! A store that goes back in time, as a promoted replica or a restart under `appendfsync everysec` does.

use super::valkey::{CUT, Cabled};
use super::*;

impl Site {
    fn remember(&self) {
        self.store().command(&["SAVE"]).unwrap();
    }

    fn go_back(&self) {
        self.store().command(&["DEBUG", "RELOAD", "NOSAVE"]).unwrap();
    }

    async fn until_served(&self) {
        let both = async || self.replicas[0].run("").await.is_ok() && self.replicas[1].run("").await.is_ok();
        eventually("both replicas are served", both).await;
    }

    /// Returns once each replica has had a heartbeat's answer, and so knows how far the others have written.
    async fn after_heartbeats(&self) {
        tokio::time::sleep(Duration::from_millis(600)).await;
        self.sync().await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn replicas_put_back_all_that_they_wrote_in_its_order_as_often_as_it_is_lost() {
    let site = Site::new(Kind::Valkey).await;
    let [one, other] = &site.replicas;
    let (old, old_accounts) = site.start(new_run("api", 10)).await;
    let begun_before = hold(&old_accounts[0], 5).await;
    site.remember();

    let new = NewRun { scope_caps: caps(5000, 9999), ..new_run("web", 4000) };
    let (run, accounts) = site.start(new.clone()).await;
    for _ in 0..15 {
        futures_util::future::join_all((0..200).map(|call| spend(&accounts[call % 2], 1))).await;
    }
    begun_before.settle(credits(2));
    let in_flight = hold(&accounts[1], 900).await;
    other.revoke(&old.id).await.unwrap();
    for (ledger, name, frozen) in
        [(other, "acme/web", true), (one, "acme/web", false), (other, "acme/api", false), (one, "acme/api", true)]
    {
        ledger.freeze(name, frozen).await.unwrap();
    }
    one.top_up(TopUp::Run(&run.id), credits(1)).await.unwrap();
    let before = (
        site.used(&run).await,
        site.used(&old).await,
        one.scopes().await,
        one.history(jiff::civil::date(2030, 1, 30)).await,
    );
    assert_eq!(before.0, (3000, 3000.0, 900.0));

    for _ in 0..2 {
        site.go_back();
        site.until_served().await;
        assert_eq!(
            (
                site.used(&run).await,
                site.used(&old).await,
                one.scopes().await,
                one.history(jiff::civil::date(2030, 1, 30)).await
            ),
            before
        );
        assert!(
            one.run(&old.id).await.unwrap().unwrap().revoked
                && other.find_token(&new.token_hash).await.unwrap().is_some()
        );
    }
    in_flight.settle(credits(900));
    site.sync().await;
    assert_eq!(refusal(&accounts[0], 102).await, Exhausted::Credits);
    spend(&accounts[0], 101).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_replica_that_lost_nothing_admits_nothing_until_the_others_are_back() {
    let mut site = Site::new(Kind::Valkey).await;
    let (run, [idle, _]) = site.start(new_run("web", 10)).await;
    let busy = Cabled::with_lease(&site, site.options.lease).await;
    site.after_heartbeats().await;
    site.remember();
    spend(&busy.ledger.account(&run), 9).await;
    busy.ledger.run("").await.unwrap();
    busy.set(CUT);
    site.valkey.as_mut().unwrap().restart_from_snapshot().unwrap();
    site.until_health_is(|health| *health == Err(Error::Recovering)).await;
    assert!(matches!(reserve(&idle, costing(5)).await, Outcome::Unavailable(_)));
    busy.mend().await;
    site.until_served().await;
    assert_eq!(refusal(&idle, 5).await, Exhausted::Credits);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn only_the_writes_of_a_replica_that_stays_away_need_an_operator() {
    for returns in [true, false] {
        let mut site = Site::new(Kind::Valkey).await;
        let (run, accounts) = site.start(new_run("web", 100)).await;
        let absent = Cabled::new(&site).await;
        site.remember();
        spend(&absent.ledger.account(&run), 7).await;
        spend(&accounts[0], 2).await;
        site.after_heartbeats().await;
        absent.set(CUT);
        site.go_back();
        site.until_health_is(|health| matches!(health, Err(Error::Lost { replicas: 1, .. }))).await;
        site.replicas[1] = site.open(&site.url).await.unwrap();
        assert!(site.replicas[1].health().unwrap_err().to_string().contains("acknowledge-reset"));
        if returns {
            absent.mend().await;
        } else {
            assert_eq!(site.replicas[1].acknowledge_reset().await, Ok(true));
        }
        site.until_served().await;
        assert_eq!(site.used(&run).await, if returns { (2, 9.0, 0.0) } else { (1, 2.0, 0.0) });
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn after_an_accepted_loss_a_team_keeps_its_spend_and_a_late_replica_undoes_nothing() {
    let site = Site::new(Kind::Valkey).await;
    let (ledger, absent) = (&site.replicas[0], Cabled::new(&site).await);
    let (old, _) = site.start(new_run("api", 10)).await;
    ledger.freeze("acme/api", true).await.unwrap();
    site.remember();
    let lost = absent.ledger.start_run(NewRun { team: Some("payments".into()), ..new_run("web", 10) }).await.unwrap();
    spend(&ledger.account(&lost), 4).await;
    absent.ledger.freeze("acme/api", false).await.unwrap();
    absent.ledger.top_up(TopUp::Run(&old.id), credits(5)).await.unwrap();
    spend(&absent.ledger.account(&old), 2).await;
    site.after_heartbeats().await;
    absent.set(CUT);
    site.go_back();
    site.until_health_is(|health| matches!(health, Err(Error::Lost { .. }))).await;
    ledger.acknowledge_reset().await.unwrap();
    site.until_served().await;
    site.start(NewRun { team: Some("payments".into()), ..new_run("web", 10) }).await;
    assert_eq!(site.scope("team:payments").await.today.spent, credits(4));

    absent.mend().await;
    site.until_served().await;
    let old = ledger.run(&old.id).await.unwrap().unwrap();
    assert_eq!((old.frozen, old.balance.max_credits, old.balance.spent), (true, Some(credits(10)), credits(2)));
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_new_replica_does_not_serve_from_a_promoted_store_whose_replicas_are_all_gone() {
    let site = Site::new(Kind::Valkey).await;
    let folder = TempDir::new().unwrap();
    let standby = Valkey::start(folder.path(), &[]).unwrap();
    site.store().command(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]).unwrap();
    standby.command(&["REPLICAOF", "127.0.0.1", &site.store().address().port().to_string()]).unwrap();
    eventually("it follows", async || standby.text(&["INFO"]).unwrap().contains("master_link_status:up")).await;
    standby.command(&["REPLICAOF", "NO", "ONE"]).unwrap();
    let options = Options { lease: Duration::from_millis(200), ..site.options.clone() };
    let newcomer = Ledger::open_with(&standby.url(), None, options).await.unwrap();
    assert!(matches!(newcomer.health(), Err(Error::Lost { .. })));
}
