//! What a fleet's small calls cost with more switched on, and with more processes.

use tollgate_standin::origin::{Origin, Response};

use super::grid::{Against::Sibling, Grid};
use crate::{
    common::{api::Api, machine::on_cores},
    linux::{
        proxies::Proxy,
        scene::{CONNECTIONS, RUNS, Recording, Scene},
        timing::{Plan, thousands},
    },
};

const TEAMS: usize = 20;

pub(super) fn features(plan: &Plan) {
    let (call, paths) = (Recording::small(Api::Anthropic), [Proxy::Sqlite, Proxy::Valkey]);
    let collector = on_cores(&plan.load_cores, || Origin::plain(|_| Response::text(""))).unwrap();
    let caps = "budget = { daily-ai-credits = 100000000, monthly-ai-credits = 100000000 }";
    let policy: String = (0..TEAMS).map(|team| format!("teams.team-{team} = {{ {caps} }}\n")).collect();
    let mut grid = Grid::new("Small call, CPU µs", paths.map(Proxy::name));
    for (name, teams, collector) in
        [("Defaults", 0, None), ("In 20 teams with caps", TEAMS, None), ("Sent to OTLP", 0, Some(&collector))]
    {
        let scene =
            || Scene { teams, collector, policy: policy.clone(), ..Scene::calls(plan, &call, CONNECTIONS).fleet() };
        grid.row(name, paths.map(|path| plan.median(|| path.measure(&scene()).micros)));
    }
    assert!(!collector.seen().is_empty(), "no spans arrived");
    grid.print(|_, column| [Sibling(0, column)]);
}

/// Calls that come together share a round trip to the store, so one at a time is the dearest case.
pub(super) fn replicas(plan: &Plan) {
    let call = Recording::small(Api::Anthropic);
    let columns = ["Calls a second", "Replicas, CPU µs", "Valkey, CPU µs", "One replica, MiB", "Valkey, MiB"];
    let mut grid = Grid::new("Replicas, runs, calls at a time", columns);
    let cases = [
        (1, RUNS, CONNECTIONS),
        (2, RUNS, CONNECTIONS),
        (4, RUNS, CONNECTIONS),
        (1, RUNS, 1),
        (1, 20 * RUNS, CONNECTIONS),
    ];
    for (replicas, runs, connections) in cases {
        let run = Proxy::Valkey.measure(&Scene { replicas, ..Scene::calls(plan, &call, connections).fleet_of(runs) });
        let cells = [run.tally.per_second, run.micros, run.store_micros, run.peak_mib, run.store_mib];
        grid.row(format!("{replicas}, {}, {connections}", thousands(runs)), cells);
    }
    grid.print(|_, column| (column == 1 || column == 2).then_some(Sibling(0, column)));
}
