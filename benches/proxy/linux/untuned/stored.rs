//! A server whose ledger holds many runs.

use std::io;

use futures_util::future::try_join_all;
use serde_json::json;
use tollgate_standin::valkey::Valkey;

use super::grid::{
    Against::{Sibling, Smaller},
    Grid,
};
use crate::{
    common::{
        api::Api,
        http::{Connection, block_on},
        machine::{on_cores, resident_mib},
    },
    linux::{
        proxies::{project, serve},
        scene::{CONNECTIONS, Recording, Scene},
        timing::{Plan, Samples, millis, run_to_end},
    },
    scene::{ADMIN, Server},
    support::{Tollgate, wait_until},
};

/// Each adds to the ledger: its name, how many runs, and how long their tokens work.
const STAGES: [(&str, usize, &str); 3] =
    [("100 live", 100, "24h"), ("and 100,000 ended", 100_000, "1s"), ("and 10,000 live", 10_000, "24h")];
const COLUMNS: [&str; 6] =
    ["Start-up, ms", "Memory, MiB", "Small call, CPU µs", "runs list, ms", "Metrics, ms", "Console, ms"];
/// These columns and the later ones read every live run.
const FIRST_PAGE: usize = 4;
const REPOSITORIES: usize = 50;
const REPEATS: usize = 5;

pub(super) fn runs(plan: &Plan) {
    let (folder, call) = (tempfile::tempdir().unwrap(), Recording::small(Api::Anthropic));
    let valkey = on_cores(&plan.load_cores, || Valkey::start(folder.path(), &[])).unwrap();
    let sqlite = format!("sqlite:{}", folder.path().join("ledger.db").display());
    let mut grid = Grid::new("Stored runs", COLUMNS);
    for (store, ledger) in [("SQLite", sqlite), ("Valkey", valkey.url())] {
        let scene = Scene { policy: format!("server.ledger = {ledger:?}"), ..Scene::calls(plan, &call, CONNECTIONS) };
        for (stage, count, lifetime) in STAGES {
            let server = Server::start(project(&scene).policy(&format!("server.token-lifetime = '{lifetime}'")));
            let seconds = millis(|| add_runs(&server, count)) / 1e3;
            eprintln!("{store}: {count} runs were started in {seconds:.1} s");
            if lifetime == "1s" {
                let last = server.run().id;
                wait_until("the runs have ended", || server.status_of(&last)["state"] == "expired");
            }
            server.stop();
            grid.row(format!("{store}, {stage}"), measure(&scene));
        }
    }
    grid.print(|row, column| {
        let (stage, first) = (row % STAGES.len(), row - row % STAGES.len());
        let fewer =
            if stage == 2 && column >= FIRST_PAGE { Smaller(first, column, 100.0) } else { Sibling(first, column) };
        [fewer, Sibling(stage, column)]
    });
}

fn add_runs(server: &Server, count: usize) {
    let lane = async |lane: usize| {
        let mut connection = Connection::open(server.address.port()).await?;
        for number in (lane..count).step_by(2 * CONNECTIONS) {
            let labels = json!({ "repository": format!("acme/app-{}", number % REPOSITORIES), "workflow": "triage" });
            let body = json!({ "labels": labels }).to_string();
            let head = format!("host: localhost\r\nauthorization: Bearer {ADMIN}\r\ncontent-length: {}", body.len());
            let (status, reply) = connection.ask(&format!("POST /v1/runs HTTP/1.1\r\n{head}\r\n\r\n{body}")).await?;
            assert_eq!(status, 201, "{reply}");
        }
        io::Result::Ok(())
    };
    block_on(try_join_all((0..2 * CONNECTIONS).map(lane))).unwrap();
}

fn measure(scene: &Scene) -> [f64; COLUMNS.len()] {
    let start = |project: Tollgate| {
        let server = Server::start(project);
        wait_until("it is ready", || server.probe("/readyz").status == 200);
        server
    };
    let startup = Samples::take(REPEATS, || {
        let project = project(scene);
        millis(|| start(project))
    });

    let server = start(project(scene));
    let time = |ask: &dyn Fn()| Samples::take(REPEATS, || millis(ask)).median();
    let list = time(&|| drop(run_to_end(server.project.command().args(["runs", "--url", &server.url(), "list"]))));
    // A page that gave up on the ledger has no repositories.
    let page = |path| time(&|| assert!(server.probe(path).body.contains("acme/app-"), "{path} lacks the ledger"));
    let (metrics, status, memory) = (page("/metrics"), page("/status"), resident_mib(server.process.pid(), "VmHWM"));
    server.stop();

    let session = || on_cores(&scene.plan.proxy_cores, || serve(project(scene), scene));
    [startup.median(), memory, scene.plan.median(|| session().measure(scene).micros), list, metrics, status]
}
