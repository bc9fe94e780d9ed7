//! What is measured.

use std::{
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use tollgate_standin::provider::KEY;

use super::{
    conversation,
    machine::Cores,
    peers::{Measurement, NGINX, Peer, SERVE_ON_SQLITE, SERVE_ON_VALKEY, SQUID, TOLLGATE_RUN},
    scene::{Recording, Scene},
    support::Tollgate,
};

type Workload = fn(Cores) -> Vec<Figure>;

pub(super) const WORKLOADS: [(&str, Workload); 6] =
    [("small", small), ("turn", turn), ("paced", paced), ("memory", memory), ("tunnel", tunnel), ("startup", startup)];

/// The last of each list is the yardstick.
const API_PROXIES: &[Peer] = &[TOLLGATE_RUN, SERVE_ON_SQLITE, SERVE_ON_VALKEY, NGINX];
const FORWARD_PROXIES: &[Peer] = &[TOLLGATE_RUN, SERVE_ON_SQLITE, SQUID];

const ROUNDS: usize = 3;
const STARTS: usize = 41;
const OPEN_STREAMS: usize = 1000;
const DOWNLOAD_MIB: usize = 128;
/// With the five events around them, 500 events.
const TURN_WORDS: usize = 495;

pub(super) struct Figure {
    pub(super) name: &'static str,
    pub(super) unit: &'static str,
    pub(super) samples: Vec<(&'static str, Vec<f64>)>,
}

struct Rounds(Vec<(&'static str, Vec<Measurement>)>);

impl Rounds {
    /// The peers take turns, so that a slow spell of the machine falls on all of them.
    fn run(peers: &[Peer], scene: impl Fn() -> Scene) -> Self {
        let mut rounds: Vec<_> = peers.iter().map(|peer| (peer.name, Vec::new())).collect();
        for _ in 0..ROUNDS {
            for (peer, (_, measurements)) in peers.iter().zip(&mut rounds) {
                measurements.push(peer.measure(&scene()));
            }
        }
        Self(rounds)
    }

    fn figure(&self, name: &'static str, unit: &'static str, value: impl Fn(&Measurement) -> f64) -> Figure {
        let samples = self.0.iter().map(|(peer, measurements)| (*peer, measurements.iter().map(&value).collect()));
        Figure { name, unit, samples: samples.collect() }
    }
}

fn micros_each(measurement: &Measurement) -> f64 {
    measurement.cpu.as_secs_f64() * 1e6 / measurement.tally.exchanges as f64
}

fn calls(name: &'static str, cores: Cores, recording: &Recording, pace: Duration) -> Vec<Figure> {
    vec![Rounds::run(API_PROXIES, || Scene::calls(cores, recording, pace)).figure(name, "CPU µs per call", micros_each)]
}

fn small(cores: Cores) -> Vec<Figure> {
    calls("small", cores, &Recording::new(&conversation::small(false), 105), Duration::ZERO)
}

fn turn(cores: Cores) -> Vec<Figure> {
    calls("turn", cores, &Recording::new(&conversation::turn(), TURN_WORDS), Duration::ZERO)
}

fn paced(cores: Cores) -> Vec<Figure> {
    // tokio rounds a sleep up to the next millisecond, so this makes two.
    calls("paced", cores, &Recording::new(&conversation::turn(), TURN_WORDS), Duration::from_millis(1))
}

fn memory(cores: Cores) -> Vec<Figure> {
    let recording = Recording::new(&conversation::turn(), 1);
    let rounds = Rounds::run(API_PROXIES, || Scene::open_streams(cores, &recording, OPEN_STREAMS));
    let peak = |measurement: &Measurement| {
        assert_eq!(measurement.tally.most_open_replies, OPEN_STREAMS, "the streams were not all open at once");
        measurement.peak_mib
    };
    vec![
        rounds.figure("memory, idle", "MiB", |measurement| measurement.idle_mib),
        rounds.figure("memory, 1,000 streams", "MiB", peak),
    ]
}

fn tunnel(cores: Cores) -> Vec<Figure> {
    let bulk = Rounds::run(FORWARD_PROXIES, || Scene::tunnels(cores, 4, DOWNLOAD_MIB << 20));
    let short = Rounds::run(FORWARD_PROXIES, || Scene::tunnels(cores, 32, 1024));
    let millis_per_gib = |measurement: &Measurement| micros_each(measurement) / 1e3 * (1024 / DOWNLOAD_MIB) as f64;
    vec![
        bulk.figure("tunnel, bulk", "CPU ms per GiB", millis_per_gib),
        short.figure("tunnel, short", "CPU µs per connection", micros_each),
    ]
}

fn startup(_: Cores) -> Vec<Figure> {
    let project = Tollgate::new().env("ANTHROPIC_API_KEY", KEY);
    let (mut tollgate, mut bwrap) = (project.command(), project.outside("bwrap"));
    tollgate.args(["run", "--", "true"]);
    bwrap.args(["--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "true"]);
    let (ours, theirs) = (0..STARTS).map(|_| (millis_to_run(&mut tollgate), millis_to_run(&mut bwrap))).unzip();
    vec![Figure { name: "startup", unit: "wall ms", samples: vec![("tollgate run", ours), ("bwrap", theirs)] }]
}

fn millis_to_run(command: &mut Command) -> f64 {
    let started = Instant::now();
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    started.elapsed().as_secs_f64() * 1e3
}
