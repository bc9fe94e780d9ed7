//! Ledgers that release 0.1.0 wrote, backups, and the move from SQLite to Valkey.

use std::fs;
use std::path::Path;

use tollgate_standin::valkey::Valkey;

use super::site::{Replica, Site, burst, nanos};

/// Each of its ledgers has two repositories with one run each. One was topped up, and the other frozen and revoked. Then
/// the server was killed. `spend.csv` and `runs.json` are what it had answered.
const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ledger/release-0.1.0");

fn unpack(site: &Site, store: &str, files: &[&str]) {
    for name in files {
        fs::copy(Path::new(RELEASED).join(store).join(name), site.tollgate.root().join(name)).unwrap();
    }
}

fn assert_holds_what_the_release_wrote(replica: &Replica, store: &str) {
    let answered = |name| fs::read_to_string(Path::new(RELEASED).join(store).join(name)).unwrap();
    assert_eq!(replica.get("/v1/spend?month=2027-01").body.replace('\r', ""), answered("spend.csv"));
    let (before, now): (serde_json::Value, _) =
        (answered("runs.json").parse().unwrap(), replica.get("/v1/runs").json());
    for (index, run) in before["runs"].as_array().unwrap().iter().enumerate() {
        let mut fields = run.as_object().unwrap().iter().filter(|(name, _)| *name != "state");
        assert!(fields.all(|(name, value)| now["runs"][index][name] == *value), "{run} became {now}");
    }
    let scopes = replica.get("/v1/scopes").json();
    assert_eq!([1, 2].map(|index| scopes["scopes"][index]["frozen"].clone()), [true, false]);
    let history = replica.get("/v1/spend?from=2027-01-01&to=2027-01-31&by=repository&format=json").json();
    assert_eq!(
        [0, 1].map(|index| nanos(&history["rows"][index]["ai_credits"])),
        [0, 1].map(|index| nanos(&before["runs"][index]["ai_credits"]))
    );
}

#[test]
fn a_sqlite_file_of_the_last_release_is_migrated_at_the_start() {
    let site = Site::on_sqlite();
    unpack(&site, "sqlite", &["ledger.db", "ledger.db-wal"]);
    let site = site.with_ledger("sqlite:ledger.db");
    assert_holds_what_the_release_wrote(&site.replica(), "sqlite");
}

#[test]
#[ignore = "needs valkey-server"]
fn a_store_of_the_last_release_is_backed_up_as_it_is_and_migrated_at_the_start() {
    let site = Site::on_sqlite();
    unpack(&site, "valkey", &["dump.rdb"]);
    let store = Valkey::start(site.tollgate.root(), &["--appendonly", "no"]).unwrap();
    let site = site.with_ledger(&store.url());
    site.ledger(&["backup", "old.backup"]).succeeded();
    assert_eq!(store.text(&["HGET", "tollgate:meta", "version"]).unwrap(), "1");
    assert_holds_what_the_release_wrote(&site.replica(), "valkey");
    // Replicas of that release refuse any higher number.
    assert_eq!(store.text(&["HGET", "tollgate:meta", "version"]).unwrap(), "2");

    let site = site.with_ledger("sqlite:restored.db");
    site.ledger(&["restore", "--keep-tokens", "old.backup"]).succeeded();
    assert_holds_what_the_release_wrote(&site.replica(), "valkey");
}

#[test]
fn a_backup_is_taken_under_load_and_restored_only_into_an_empty_store_that_nobody_uses() {
    let site = Site::on_sqlite();
    let (replicas, backup) = (site.replicas(), site.tollgate.root().join("backup"));
    let (runs, file) = ([replicas[0].start_run(900.0)], backup.to_str().unwrap());
    burst(&replicas, &runs, 10);
    let (_, before) = replicas[0].settled(&runs[0]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..10).for_each(|_| assert!(burst(&replicas, &runs, 10).iter().all(|answer| answer.status == 200)))
        });
        site.ledger(&["backup", file]).succeeded();
    });
    assert!(site.ledger(&["restore", file]).exited(2).stderr.contains("in use"));
    assert!(
        site.ledger(&["backup", replicas[0].policy.to_str().unwrap()])
            .exited(2)
            .stderr
            .contains("not an earlier backup")
    );
    drop(replicas);
    assert!(site.ledger(&["restore", file]).exited(2).stderr.contains("already holds"));

    let (site, whole) = (site.with_ledger("sqlite:new.db"), fs::read(file).unwrap());
    fs::write(file, &whole[..whole.len() - 1]).unwrap();
    assert!(site.ledger(&["restore", file]).exited(2).stderr.contains("damaged"));
    assert!(!site.tollgate.root().join("new.db").exists());
    fs::write(file, whole).unwrap();
    site.ledger(&["restore", "--keep-tokens", file]).succeeded();
    let restored = site.replica();
    assert!(restored.used(&runs[0]).1 >= before);
    assert_eq!(restored.call(&runs[0], "hello").status, 200);
}

#[test]
fn a_restore_does_not_revive_a_token_that_was_revoked_after_the_backup() {
    let site = Site::on_sqlite();
    let old = site.replica();
    let run = old.start_run(9.0);
    assert_eq!(old.call(&run, "hello").status, 200);
    let spent = old.settled(&run);
    site.ledger(&["backup", "backup"]).succeeded();
    site.runs(&old, &["revoke", &run.id]);
    drop(old);

    let site = site.with_ledger("sqlite:new.db");
    let outcome = site.ledger(&["restore", "backup"]).succeeded();
    let new = site.replica();
    assert_eq!((new.call(&run, "hello").status, new.settled(&run)), (401, spent));
    assert!(outcome.stdout.contains("--keep-tokens"), "{outcome}");
    assert_eq!(new.call(&new.start_run(9.0), "hello").status, 200);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_server_does_not_start_afresh_on_valkey_while_its_spend_lies_in_sqlite() {
    let site = Site::on_sqlite().with_ledger("sqlite:tollgate.db");
    let old = site.replica();
    let run = old.start_run(9.0);
    assert_eq!(old.call(&run, "hello").status, 200);
    let spent = old.settled(&run);
    site.runs(&old, &["freeze", "acme/widgets"]);
    let file = format!("sqlite:{}", old.policy.with_file_name("tollgate.db").display());
    drop(old);

    let store = Valkey::start(site.tollgate.root(), &[]).unwrap();
    let site = site.with_ledger(&store.url());
    let refused = site.tollgate.cli(["serve", "--policy", site.tollgate.policy_file().to_str().unwrap()]).exited(2);
    assert!(refused.stderr.contains(&format!("tollgate ledger copy --ledger {file} --to")), "{refused}");
    site.tollgate.cli(["ledger", "copy", "--ledger", &file, "--to", &store.url()]).succeeded();
    let new = site.replica();
    assert_eq!((new.settled(&run), new.call(&run, "hello").verdict()), (spent, (402, "frozen")));
}
