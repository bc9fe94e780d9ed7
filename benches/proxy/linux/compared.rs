//! The workloads on which Tollgate is set against other programs.

use super::{
    conversation,
    figure::Figure,
    proxies::Proxy::{self, Bubblewrap, Envoy, Haproxy, Litellm, Nginx, Run, SandboxRuntime, Sqlite, Squid, Valkey},
    sandbox,
    scene::{CONNECTIONS, Recording, Scene},
    session::Measurement,
    timing::Plan,
};
use crate::common::api::Api;

pub(super) const WORKLOADS: [(&str, Workload); 8] = [
    ("small", Workload { proxies: API_PROXIES, measure: small }),
    ("latency", Workload { proxies: API_PROXIES, measure: latency }),
    ("turn", Workload { proxies: API_PROXIES, measure: turn }),
    ("paced", Workload { proxies: API_PROXIES, measure: paced }),
    ("memory", Workload { proxies: API_PROXIES, measure: memory }),
    ("tunnel", Workload { proxies: &[Run, Sqlite, Squid], measure: tunnel }),
    ("download", Workload { proxies: &[Run, Sqlite, Nginx], measure: download }),
    ("startup", Workload { proxies: &[Run, Bubblewrap, SandboxRuntime], measure: sandbox::startup }),
];
const API_PROXIES: &[Proxy] = &[Run, Sqlite, Valkey, Nginx, Haproxy, Envoy, Litellm];

const OPEN_STREAMS: usize = 1000;
const DOWNLOAD_MIB: usize = 128;
const PER_CALL: &str = "CPU µs per call";

pub(super) struct Workload {
    proxies: &'static [Proxy],
    pub(super) measure: fn(&Plan, &[Proxy]) -> Vec<Figure>,
}

impl Workload {
    pub(super) fn proxies(&self, without: &[Proxy]) -> Vec<Proxy> {
        self.proxies.iter().copied().filter(|proxy| !without.contains(proxy)).collect()
    }
}

pub(super) struct Rounds<T>(Vec<(Proxy, Vec<T>)>);

impl<T> Rounds<T> {
    /// The proxies take turns, so that a slow spell of the machine falls on all of them.
    pub(super) fn take(rounds: usize, proxies: &[Proxy], mut measure: impl FnMut(Proxy) -> T) -> Self {
        let mut results = Vec::from_iter(proxies.iter().map(|proxy| (*proxy, Vec::new())));
        for round in 0..rounds {
            // LiteLLM is slow to start, and too far off for noise to matter.
            for (proxy, measurements) in results.iter_mut().filter(|(proxy, _)| round == 0 || *proxy != Litellm) {
                measurements.push(measure(*proxy));
            }
        }
        Self(results)
    }

    pub(super) fn figure(
        &self,
        name: &'static str,
        unit: &'static str,
        target: impl Into<Option<f64>>,
        value: impl Fn(&T) -> f64,
    ) -> Figure {
        let samples = self.0.iter().map(|(proxy, measurements)| (*proxy, measurements.iter().map(&value).collect()));
        Figure { name, unit, target: target.into(), more_is_better: false, samples: samples.collect() }
    }
}

fn under_load<'a>(plan: &Plan, proxies: &[Proxy], scene: impl Fn() -> Scene<'a>) -> Rounds<Measurement> {
    Rounds::take(plan.rounds, proxies, |proxy| proxy.measure(&scene()))
}

fn small(plan: &Plan, proxies: &[Proxy]) -> Vec<Figure> {
    let call = Recording::small(Api::Anthropic);
    let rounds = under_load(plan, proxies, || Scene::calls(plan, &call, CONNECTIONS).fleet());
    vec![
        rounds.figure("Small call", PER_CALL, 1.3, |run| run.micros),
        Figure {
            more_is_better: true,
            ..rounds.figure("Small calls, 32 at a time", "a second", 0.75, |run| run.tally.per_second)
        },
        rounds.figure("Small calls, 32 at a time", "99th percentile, µs", None, |run| run.tally.latency[1]),
    ]
}

fn latency(plan: &Plan, proxies: &[Proxy]) -> Vec<Figure> {
    let call = Recording::small(Api::Anthropic);
    let rounds = under_load(plan, proxies, || Scene::calls(plan, &call, 1).fleet());
    vec![
        rounds.figure("Small calls, one at a time", "median, µs", 2.0, |run| run.tally.latency[0]),
        rounds.figure("Small calls, one at a time", "99th percentile, µs", None, |run| run.tally.latency[1]),
    ]
}

fn turn(plan: &Plan, proxies: &[Proxy]) -> Vec<Figure> {
    let call = Recording::turn(Api::Anthropic);
    let rounds = under_load(plan, proxies, || Scene::calls(plan, &call, CONNECTIONS).fleet());
    vec![rounds.figure("Agent turn", PER_CALL, 0.5, |run| run.micros)]
}

fn paced(plan: &Plan, proxies: &[Proxy]) -> Vec<Figure> {
    let call = Recording::turn(Api::Anthropic);
    vec![
        under_load(plan, proxies, || Scene::paced(plan, &call)).figure("Paced stream", PER_CALL, 1.0, |run| run.micros),
    ]
}

fn memory(plan: &Plan, proxies: &[Proxy]) -> Vec<Figure> {
    let call = Recording::new(Api::Anthropic, &conversation::turn(Api::Anthropic), true, 1);
    let rounds = under_load(plan, proxies, || Scene::open_streams(plan, &call, OPEN_STREAMS));
    let peak = |run: &Measurement| {
        assert_eq!(run.tally.most_open_replies, OPEN_STREAMS, "the streams were not all open at once");
        run.peak_mib
    };
    vec![
        rounds.figure("Memory, just after a call", "MiB", None, |run| run.warm_mib),
        rounds.figure("Memory, 1,000 streams", "MiB", 1.25, peak),
    ]
}

fn tunnel(plan: &Plan, proxies: &[Proxy]) -> Vec<Figure> {
    let bulk = under_load(plan, proxies, || Scene::downloads(plan, 4, DOWNLOAD_MIB << 20));
    let short = under_load(plan, proxies, || Scene::downloads(plan, CONNECTIONS, 1024));
    vec![
        bulk.figure("Tunnel, bulk", "CPU ms per GiB", 0.35, |run| run.micros / 1e3 * (1024 / DOWNLOAD_MIB) as f64),
        short.figure("Tunnel, short", "CPU µs per connection", 1.0, |run| run.micros),
    ]
}

fn download(plan: &Plan, proxies: &[Proxy]) -> Vec<Figure> {
    let large = under_load(plan, proxies, || Scene::files(plan, 1, 1, 1 << 30));
    let small = under_load(plan, proxies, || Scene::files(plan, 16, 2000, 16 << 10));
    vec![
        large.figure("Download, 1 GiB", "CPU ms", 1.0, |run| run.micros / 1e3),
        small.figure("Download, 2,000 files", "CPU ms", 1.0, |run| run.micros * run.tally.exchanges as f64 / 1e3),
        large.figure("Memory, 1 GiB download", "MiB", 2.0, |run| run.peak_mib),
    ]
}
