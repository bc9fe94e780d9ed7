//! The shared store: dead replicas, outages, lost data and its format.

use std::sync::atomic::AtomicU8;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};

use super::*;

const WHOLE: u8 = 0;
pub(super) const CUT: u8 = 1;
/// The next request that changes a hold or a count arrives, but the cable is cut before its answer.
const LOSING_ANSWER: u8 = 2;

/// A replica with a short lease, whose connection to the store the test can break.
pub(super) struct Cabled {
    pub(super) ledger: Ledger,
    cable: Arc<AtomicU8>,
}

impl Cabled {
    pub(super) async fn new(site: &Site) -> Self {
        Self::with_lease(site, Duration::from_millis(400)).await
    }

    pub(super) async fn with_lease(site: &Site, lease: Duration) -> Self {
        let (store, cable) = (site.store().address(), Arc::new(AtomicU8::new(WHOLE)));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, state) = (format!("redis://{}", listener.local_addr().unwrap()), cable.clone());
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let (Ok(mut far), state) = (TcpStream::connect(store).await, state.clone()) else { continue };
                tokio::spawn(async move {
                    let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
                    tokio::try_join!(carry(from_near, to_far, &state), carry(from_far, to_near, &state)).ok();
                });
            }
        });
        let options = Options { lease, ..site.options.clone() };
        Self { ledger: Ledger::open_with(&url, None, options).await.unwrap(), cable }
    }

    pub(super) fn set(&self, state: u8) {
        self.cable.store(state, Ordering::SeqCst);
    }

    pub(super) async fn mend(&self) {
        eventually("the break is noticed", async || self.ledger.health().is_err()).await;
        self.set(WHOLE);
        eventually("it has recovered", async || self.ledger.run("").await.is_ok()).await;
    }
}

async fn carry(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, cable: &AtomicU8) -> std::io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer).await?;
        if length == 0 || cable.load(Ordering::SeqCst) == CUT {
            return Err(std::io::ErrorKind::BrokenPipe.into());
        }
        let text = String::from_utf8_lossy(&buffer[..length]);
        if ["[\"hold\"", "[\"settle\"", "[\"add_"].iter().any(|op| text.contains(op)) {
            let _ = cable.compare_exchange(LOSING_ANSWER, CUT, Ordering::SeqCst, Ordering::SeqCst);
        }
        to.write_all(&buffer[..length]).await?;
    }
}

impl Site {
    pub(super) fn store(&self) -> &Valkey {
        self.valkey.as_ref().unwrap()
    }

    pub(super) async fn until_health_is(&self, expected: impl Fn(&Result<(), Error>) -> bool) {
        eventually("the health changes", async || self.replicas.iter().all(|ledger| expected(&ledger.health()))).await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_silent_replicas_holds_count_as_spent_and_its_late_settlements_correct_them() {
    let site = Site::new(Kind::Valkey).await;
    let (run, [survivor, _]) = site.start(new_run("web", 30)).await;
    let silent = Cabled::new(&site).await;
    let account = silent.ledger.account(&run);
    let Outcome::Reserved(billed) = reserve(&account, Demand { unbounded: true, ..costing(10) }).await else {
        panic!()
    };
    let (free, _alive) = (hold(&account, 6).await, hold(&survivor, 1).await);
    silent.set(CUT);
    // This call waits for the silent replica's hosted-tool call.
    assert!(matches!(reserve(&survivor, Demand { unbounded: true, ..costing(1) }).await, Outcome::Reserved(_)));
    assert_eq!(site.used(&run).await, (2, 16.0, 1.0));

    billed.settle(credits(3));
    drop(free);
    silent.mend().await;
    assert_eq!(site.used(&run).await, (1, 3.0, 1.0));
    assert_eq!(site.scope("id:web").await.today.spent, credits(3));
    spend(&account, 26).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_lost_answer_leaves_no_hold_behind_and_charges_no_settlement_twice() {
    let site = Site::new(Kind::Valkey).await;
    let (run, _) = site.start(new_run("web", 30)).await;
    let replica = Cabled::new(&site).await;
    let account = replica.ledger.account(&run);
    replica.set(LOSING_ANSWER);
    assert!(matches!(reserve(&account, costing(10)).await, Outcome::Unavailable(Error::Down(_))));
    assert_ne!(site.used(&run).await, (0, 0.0, 0.0));
    replica.mend().await;
    assert_eq!(site.used(&run).await, (0, 0.0, 0.0));

    let reservation = hold(&account, 10).await;
    replica.set(LOSING_ANSWER);
    reservation.settle(credits(4));
    replica.mend().await;
    assert_eq!(site.used(&run).await, (1, 4.0, 0.0));
    assert_eq!((account.balance().spent, account.balance().reserved), (credits(4), Nanos(0)));
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_lost_answer_counts_no_detail_or_tally_twice() {
    let site = Site::new(Kind::Valkey).await;
    let ((run, _), replica) = (site.start(new_run("web", 30)).await, Cabled::new(&site).await);
    let details = Details { counts: [("hosts/count/a".into(), 2)].into(), ..Details::default() };
    replica.set(LOSING_ANSWER);
    replica.ledger.add_details(&run.id, details.clone()).await;
    replica.mend().await;
    replica.set(LOSING_ANSWER);
    replica.ledger.add_activity(super::activity::refused_and_stopped(&run.id)).await.unwrap();
    replica.mend().await;
    assert_eq!(replica.ledger.details(&run.id).await, Ok(details));
    assert_eq!(replica.ledger.tallies("hosts", utc_date(replica.ledger.now())).await.unwrap()[0].1.count, 3);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn an_outage_refuses_calls_and_its_settlements_arrive_afterwards() {
    let mut site = Site::new(Kind::Valkey).await;
    let (run, accounts) = site.start(new_run("web", 1000)).await;
    let in_flight = futures_util::future::join_all((0..600).map(|call| hold(&accounts[call % 2], 1))).await;
    site.valkey.as_mut().unwrap().kill();
    assert!(matches!(reserve(&accounts[0], costing(1)).await, Outcome::Unavailable(Error::Down(_))));
    for reservation in in_flight {
        reservation.settle(Nanos(credits(1).0 / 2));
    }
    site.until_health_is(Result::is_err).await;
    assert!(matches!(site.replicas[1].run(&run.id).await, Err(Error::Down(_))));

    site.valkey.as_mut().unwrap().restart().unwrap();
    site.until_health_is(Result::is_ok).await;
    assert_eq!(site.used(&run).await, (600, 300.0, 0.0));
    assert!(!accounts[0].is_revoked());
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn half_of_the_budget_remains_on_a_replica_that_starts_later() {
    let site = Site::new(Kind::Valkey).await;
    let (run, accounts) = site.start(new_run("web", 10)).await;
    spend(&accounts[0], 3).await;
    let _still_open = hold(&accounts[1], 2).await;
    for ledger in &site.replicas {
        ledger.close().await.unwrap();
    }
    let account = site.open(&site.url).await.unwrap().account(&run);
    assert_eq!(refusal(&account, 6).await, Exhausted::Credits);
    spend(&account, 5).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn an_emptied_store_is_refused_by_old_and_new_replicas_until_acknowledged() {
    let site = Site::new(Kind::Valkey).await;
    assert_eq!(site.replicas[0].acknowledge_reset().await, Ok(false));
    for _ in 0..2 {
        let (_, accounts) = site.start(new_run("web", 10)).await;
        let in_flight = hold(&accounts[0], 1).await;
        site.store().command(&["FLUSHALL"]).unwrap();
        assert!(matches!(reserve(&accounts[1], costing(1)).await, Outcome::Unavailable(Error::Emptied)));
        assert_eq!(site.replicas[0].start_run(new_run("web", 10)).await, Err(Error::Emptied));
        in_flight.settle(credits(1));
        let newcomer = site.open(&site.url).await.unwrap();
        assert_eq!(newcomer.health(), Err(Error::Emptied));

        assert_eq!(newcomer.acknowledge_reset().await, Ok(true));
        newcomer.close().await.unwrap();
        site.until_health_is(Result::is_ok).await;
        accounts[1].revoked().await;
    }
    spend(&site.start(new_run("web", 10)).await.1[1], 10).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_full_store_refuses_calls_until_it_has_room() {
    let site = Site::new(Kind::Valkey).await;
    let (run, [account, _]) = site.start(new_run("web", 10)).await;
    let in_flight = hold(&account, 5).await;
    site.store().command(&["CONFIG", "SET", "maxmemory", "1"]).unwrap();
    in_flight.settle(credits(2));
    assert!(matches!(reserve(&account, costing(1)).await, Outcome::Unavailable(Error::Down(_))));
    site.store().command(&["CONFIG", "SET", "maxmemory", "0"]).unwrap();
    eventually("it has recovered", async || site.replicas[0].run("").await.is_ok()).await;
    assert_eq!(used(&site.replicas[0], &run).await, (1, 2.0, 0.0));
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_store_that_evicts_or_is_newer_or_wants_a_password_says_so() {
    let site = Site::new(Kind::Valkey).await;
    let complaint = async |password| Ledger::open(&site.url, password).await.err().unwrap().to_string();
    site.store().command(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]).unwrap();
    assert!(complaint(None).await.contains("noeviction"));
    site.store().command(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]).unwrap();
    site.store().command(&["HSET", "tollgate:meta", "version", "3"]).unwrap();
    assert!(complaint(None).await.contains("version 3"));
    site.until_health_is(|health| matches!(health, Err(Error::Unusable(_)))).await;

    site.store().command(&["HSET", "tollgate:meta", "version", "2"]).unwrap();
    site.store().command(&["CONFIG", "SET", "requirepass", "hunter2"]).unwrap();
    let (missing, wrong) = (complaint(None).await, complaint(Some("hunter3")).await);
    assert!(missing.contains("Authentication required") && wrong.contains("WRONGPASS"), "{missing} {wrong}");
    assert!(!wrong.contains("hunter"));
    Ledger::open(&site.url, Some("hunter2")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_store_of_version_1_opens_whole() {
    let site = Site::new(Kind::Memory).await;
    let store = Valkey::start(site.folder.path(), &[]).unwrap();
    for line in include_str!("version-1.jsonl").lines() {
        store.command(&serde_json::from_str::<Vec<String>>(line).unwrap()).unwrap();
    }
    assert_holds_the_fixture(&site.open(&store.url()).await.unwrap()).await;
}
