//! Servers and stores that die, hang or forget.

use std::fs;
use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::json;
use tollgate_standin::valkey::Valkey;

use super::site::{Answer, Replica, Run, Site, THREE_CALLS, burst, nanos};
use crate::support::wait_until;

/// One call is settled and one is in mid-stream when `victim` is killed, so one more is funded.
fn kill_in_mid_stream(site: &Site, victim: Replica, successor: impl FnOnce() -> Replica) {
    let run = victim.start_run(THREE_CALLS);
    assert_eq!(victim.call(&run, "hello").status, 200);
    let (_, first) = victim.settled(&run);
    let _stream = victim.stalled(&run);
    let (.., held) = victim.used(&run);
    drop(victim);

    let (replicas, runs) = ([successor()], [run]);
    assert_eq!(replicas[0].settled(&runs[0]), (2, first + held));
    assert_eq!(burst(&replicas, &runs, 50).iter().filter(|answer| answer.status == 200).count(), 1);
    let ((turns, spent), bill) = (replicas[0].settled(&runs[0]), site.provider.bill());
    assert!(
        turns == bill.calls && spent >= bill.nanos && spent as f64 <= THREE_CALLS * 1e7,
        "{turns} {spent} {bill:?}"
    );
}

#[test]
fn a_call_in_flight_when_the_server_is_killed_counts_as_spent() {
    let site = Site::on_sqlite();
    kill_in_mid_stream(&site, site.replica(), || site.replica());
}

#[test]
fn finished_calls_keep_their_model_and_tokens_through_any_number_of_kills() {
    let site = Site::on_sqlite();
    let mut server = site.replica();
    let run = server.start_run(100.0);
    let books = |server: &Replica| {
        let history = server.get("/v1/spend?from=2026-01-01&by=provider,model&format=json").json();
        let rows = history["rows"].as_array().unwrap();
        let (unknown, known): (Vec<_>, Vec<_>) = rows.iter().cloned().partition(|row| row["model"] == "");
        (known, server.get(&format!("/v1/runs/{}", run.id)).json()["models"].clone(), unknown)
    };
    let calls = |server: &Replica| {
        ["cached", "cut", "hello"].iter().for_each(|prompt| assert_eq!(server.call(&run, prompt).status, 200));
    };
    calls(&server);
    server.settled(&run);
    // Reading puts the first round into the database, so a replay must leave that round out.
    let (history, models, _) = books(&server);
    let (row, model) = (&history[0], &models["claude-haiku-4-5"]);
    assert_eq!(json!([row["turns"], model["calls"], model["estimated_calls"]]), json!([3, 3, 1]));

    for rounds in 2..=4 {
        calls(&server);
        // This call's reservation is written after the settlements, so the log has them all.
        let _in_flight = server.stalled(&run);
        drop(server);
        drop(site.replica());
        server = site.replica();

        let (history, models, unknown) = books(&server);
        assert_eq!((history.len(), unknown.len()), (1, 1));
        for (once, now) in [(row, &history[0]), (model, &models["claude-haiku-4-5"])] {
            for (column, once) in once.as_object().unwrap().iter().filter(|(_, cell)| cell.is_number()) {
                assert_eq!(nanos(&now[column]), nanos(once) * rounds, "{column} of {now}");
            }
        }
        assert_eq!(unknown[0]["turns"], rounds - 1);
        assert_eq!(unknown[0]["ai_credits"], unknown[0]["estimated_ai_credits"]);
        assert_eq!(server.settled(&run).1, nanos(&history[0]["ai_credits"]) + nanos(&unknown[0]["ai_credits"]));
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn a_killed_replicas_call_in_flight_is_charged_by_the_survivor() {
    let site = Site::on_valkey();
    let survivor = site.replica();
    kill_in_mid_stream(&site, site.replica(), || survivor);
}

#[test]
fn a_second_server_on_one_file_is_refused() {
    let site = Site::on_sqlite();
    let first = site.replica();
    let second = site.tollgate.cli(["serve", "--policy", first.policy.to_str().unwrap()]).exited(2);
    assert!(second.stderr.contains("in use by another process"), "{second}");
    assert_eq!(first.call(&first.start_run(1.0), "hello").status, 200);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_replica_that_hung_past_its_lease_is_not_charged_twice() {
    let site = Site::on_valkey();
    let (hung, other) = (site.replica(), site.replica());
    let run = hung.start_run(100.0);
    let stream = hung.stalled(&run);
    let (.., held) = other.used(&run);
    hung.process.signal(Signal::STOP);
    assert_eq!(other.settled(&run), (1, held));
    hung.process.signal(Signal::CONT);
    site.gate.open();
    assert!(Answer::read(stream).body.contains("message_stop"));
    assert!(site.provider.bill().nanos < held);
    wait_until("the charge is corrected", || other.used(&run) == (1, site.provider.bill().nanos, 0));
}

fn wait_until_served(replicas: &[Replica]) {
    wait_until("every replica serves", || replicas.iter().all(|replica| replica.get("/v1/runs").status == 200));
}

fn assert_all_refuse(replicas: &[Replica], run: &Run, code: &str) {
    for replica in replicas {
        assert_eq!(replica.call(run, "hello").verdict(), (503, code));
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn an_outage_gives_503_and_the_cap_holds_across_it() {
    let mut site = Site::on_valkey();
    let replicas = site.replicas();
    let runs = [replicas[0].start_run(THREE_CALLS)];
    let streams: Vec<_> = replicas.iter().map(|replica| replica.stalled(&runs[0])).collect();
    site.valkey.as_mut().unwrap().kill();
    assert_all_refuse(&replicas, &runs[0], "ledger_unavailable");
    assert_eq!(["/healthz", "/readyz"].map(|path| replicas[0].get_from_admin(path).status), [200, 503]);
    site.gate.open();
    for stream in streams {
        assert!(Answer::read(stream).body.contains("message_stop"));
    }
    assert_eq!(site.provider.bill().calls, 2);

    site.valkey.as_mut().unwrap().restart().unwrap();
    wait_until_served(&replicas);
    assert_eq!(replicas[0].settled(&runs[0]), (2, site.provider.bill().nanos));
    assert_eq!(burst(&replicas, &runs, 50).iter().filter(|answer| answer.status == 200).count(), 1);
    assert_eq!(replicas[1].settled(&runs[0]), (3, site.provider.bill().nanos));
}

#[test]
#[ignore = "needs valkey-server"]
fn an_emptied_store_is_refused_until_an_operator_acknowledges_it() {
    let site = Site::on_valkey();
    let mut replicas = site.replicas();
    let run = replicas[0].start_run(THREE_CALLS);
    assert_eq!(replicas[1].call(&run, "hello").status, 200);
    site.valkey.as_ref().unwrap().command(&["FLUSHALL"]).unwrap();
    assert_all_refuse(&replicas, &run, "ledger_emptied");
    replicas.push(site.replica());
    assert_all_refuse(&replicas, &run, "ledger_emptied");
    assert!(replicas[0].get("/v1/runs").body.contains("tollgate runs acknowledge-reset"));

    site.runs(&replicas[2], &["acknowledge-reset"]);
    wait_until_served(&replicas);
    let fresh = replicas[0].start_run(100.0);
    for replica in &replicas {
        assert_eq!([&run, &fresh].map(|run| replica.call(run, "hello").status), [401, 200]);
    }
    assert_eq!(site.provider.bill().calls, 4);
}

#[test]
#[ignore = "needs valkey-server"]
fn the_ready_made_run_outlives_a_reset_but_not_its_revocation() {
    let site = Site::on_valkey();
    let run = Run { id: String::new(), token: "the-token-of-the-ready-made-run".into() };
    let site = Site { tollgate: site.tollgate.env("TOLLGATE_RUN_TOKEN", &run.token), ..site };
    let mut replicas = site.replicas();
    assert_eq!(replicas[0].call(&run, "hello").status, 200);
    site.valkey.as_ref().unwrap().command(&["FLUSHALL"]).unwrap();
    assert_all_refuse(&replicas[..1], &run, "ledger_emptied");
    replicas.push(site.replica());

    site.runs(&replicas[2], &["acknowledge-reset"]);
    wait_until_served(&replicas);
    assert!(replicas.iter().all(|replica| replica.call(&run, "hello").status == 200));
    let runs = replicas[0].get("/v1/runs").json()["runs"].clone();
    assert_eq!(runs.as_array().unwrap().len(), 1);
    site.runs(&replicas[0], &["revoke", runs[0]["id"].as_str().unwrap()]);
    assert!(replicas.iter().all(|replica| replica.call(&run, "hello").status == 401));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_store_behind_tls_needs_a_trusted_certificate_and_its_password() {
    let site = Site::on_sqlite();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let [cert, key] =
        [("cert.pem", made.cert.pem()), ("key.pem", made.signing_key.serialize_pem())].map(|(name, pem)| {
            fs::write(site.tollgate.root().join(name), pem).unwrap();
            site.tollgate.root().join(name).display().to_string()
        });
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let flags = ["--tls-port", &port, "--tls-cert-file", &cert, "--tls-key-file", &key, "--tls-auth-clients", "no"];
    let _store =
        Valkey::start(site.tollgate.root(), &[&flags[..], &["--requirepass", "open-sesame"]].concat()).unwrap();
    let site =
        site.policy(&format!("[server]\nledger = 'rediss://127.0.0.1:{port}'\nledger-password.env = 'PASSWORD'"));
    let site = Site { tollgate: site.tollgate.env("PASSWORD", "open-sesame"), ..site };
    let untrusted = site.tollgate.cli(["serve", "--policy", site.tollgate.policy_file().to_str().unwrap()]).exited(125);
    assert!(untrusted.stderr.contains("certificate") && !untrusted.stderr.contains("sesame"), "{untrusted}");

    let site = Site { tollgate: site.tollgate.env("SSL_CERT_FILE", cert), ..site };
    let server = site.replica();
    assert_eq!(server.call(&server.start_run(1.0), "hello").status, 200);
}
