//! A running proxy with the load behind it, and measuring it.

use std::{env, fs, path::PathBuf, time::Duration};

use rustix::process::Signal;
use tollgate_standin::valkey::Valkey;

use super::{
    load::{self, Expected, Job, Tally},
    scene::{FILES_HOST, OUTPUT_TOKENS, Scene, TUNNEL_HOST, Work},
};
use crate::{
    common::machine::{self, on_cores},
    scene::Server,
    support::{Running, Tollgate},
};

/// For a proxy that checks no token.
pub(super) const PLACEHOLDER: &str = "sk-placeholder-for-the-real-key";

/// How the load reaches a proxy.
pub(super) struct Entrance {
    /// One for each replica.
    pub(super) ports: Vec<u16>,
    /// Before the path of a call.
    pub(super) prefix: String,
    /// The requests take turns.
    pub(super) tokens: Vec<String>,
    /// Calls go to the provider's own host, through the forward proxy.
    pub(super) intercepted: bool,
    /// That a tunnel asks for.
    pub(super) site_port: u16,
    pub(super) rewrites_replies: bool,
    /// It speaks TLS as the site itself, with no CONNECT.
    pub(super) is_reverse_proxy: bool,
}

impl Entrance {
    pub(super) fn at(port: u16) -> Self {
        let (prefix, tokens) = (String::new(), vec![PLACEHOLDER.into()]);
        Self {
            ports: vec![port],
            prefix,
            tokens,
            intercepted: false,
            site_port: 443,
            rewrites_replies: false,
            is_reverse_proxy: false,
        }
    }

    /// Leaves the job in the project, and returns the command that does it.
    pub(super) fn prepare_load(&self, project: &Tollgate, scene: &Scene) -> [PathBuf; 2] {
        let (host, body, expected) = match scene.work {
            Work::Calls(call) if self.rewrites_replies => {
                (call.api.provider().host, &*call.body, Expected::Words(call.reply.matches(load::WORD).count()))
            }
            Work::Calls(call) => (call.api.provider().host, &*call.body, Expected::Reply(call.events().concat())),
            Work::Downloads(bytes) => (TUNNEL_HOST, "", Expected::Download(bytes)),
            Work::Files { bytes, .. } => (FILES_HOST, "", Expected::File(bytes)),
        };
        let is_tunnelled = self.intercepted || !matches!(scene.work, Work::Calls(_));
        let named = if is_tunnelled { host.to_owned() } else { format!("127.0.0.1:{}", self.ports[0]) };
        let head = |token: &String| match scene.work {
            Work::Calls(call) => {
                call.api.provider().head(&format!("POST {}{}", self.prefix, call.target), &named, token, body.len())
            }
            Work::Downloads(_) | Work::Files { .. } => format!("GET / HTTP/1.1\r\nhost: {named}\r\n\r\n"),
        };
        let job = Job {
            cores: scene.plan.load_cores.clone(),
            ports: self.ports.clone(),
            tunnel: is_tunnelled.then(|| (host.into(), self.site_port, self.tokens[0].clone())),
            connections: scene.connections,
            heads: self.tokens.iter().map(head).collect(),
            is_reverse_proxy: self.is_reverse_proxy,
            least: if let Work::Files { per_connection, .. } = scene.work { per_connection } else { 1 },
            warm: scene.warm,
            duration: scene.plan.duration,
            expected,
        };
        for (name, contents) in [(load::JOB, &*serde_json::to_string(&job).unwrap()), (load::BODY, body)] {
            fs::write(project.workspace().join(name), contents).unwrap();
        }
        [env::current_exe().unwrap(), load::ARGUMENT.into()]
    }
}

pub(super) struct Session {
    pub(super) project: Tollgate,
    pub(super) load: Running,
    /// None when the process that runs the load is the proxy.
    pub(super) proxy: Option<Running>,
    /// More processes on the same store, whose time counts as the proxy's.
    pub(super) replicas: Vec<Running>,
    /// Tollgate's.
    pub(super) logs: Option<PathBuf>,
    pub(super) store: Option<Valkey>,
    /// Kept running.
    pub(super) _remote: Option<Server>,
}

pub(super) struct Measurement {
    pub(super) tally: Tally,
    /// CPU µs for each exchange.
    pub(super) micros: f64,
    /// The same for Valkey.
    pub(super) store_micros: f64,
    pub(super) store_mib: f64,
    /// The proxy's CPU time since its start, by thread.
    pub(super) threads: Vec<Duration>,
    /// Right after the warm-up, and after the pause that follows it.
    pub(super) warm_mib: f64,
    pub(super) peak_mib: f64,
}

impl Session {
    pub(super) fn new(project: Tollgate, load: Running) -> Self {
        Self { project, load, proxy: None, replicas: Vec::new(), logs: None, store: None, _remote: None }
    }

    /// Starts the load for a proxy that already listens. The stand-in's root must be in `ca.pem`.
    pub(super) fn beside(proxy: Running, project: Tollgate, entrance: &Entrance, scene: &Scene) -> Self {
        let [program, argument] = entrance.prepare_load(&project, scene);
        let mut command = project.outside(program);
        command.arg(argument).env(load::ROOTS, "ca.pem");
        let load = project.start(command);
        Self { proxy: Some(proxy), ..Self::new(project, load) }
    }

    pub(super) fn measure(mut self, scene: &Scene) -> Measurement {
        let (pid, store) = (self.proxy.as_ref().unwrap_or(&self.load).pid(), self.store.as_ref().map(Valkey::pid));
        let proxies = Vec::from_iter(self.replicas.iter().map(Running::pid).chain([pid]));
        let seconds = |pids: &[u32]| pids.iter().map(|pid| machine::cpu_time(*pid).as_secs_f64()).sum::<f64>();
        let cpu = || [seconds(&proxies), seconds(store.as_slice())];
        let tell = |file| fs::write(self.project.workspace().join(file), "").unwrap();
        self.load.wait_for_output(load::READY);
        let warm_mib = machine::resident_mib(pid, "VmRSS");
        let before = cpu();
        tell(load::GO);
        on_cores(&scene.plan.load_cores, || self.load.wait_for_output("}\n"));
        let (after, peak_mib, threads) = (cpu(), machine::resident_mib(pid, "VmHWM"), machine::thread_times(pid));
        let store_mib = store.map_or(0.0, |pid| machine::resident_mib(pid, "VmRSS"));
        tell(load::STOP);

        let printed = self.load.wait().succeeded().stdout;
        let tally: Tally = serde_json::from_str(printed.strip_prefix(load::READY).unwrap()).unwrap();
        for server in self.proxy.into_iter().chain(self.replicas) {
            server.signal(Signal::TERM);
            server.wait();
        }
        if let Some(logs) = self.logs {
            let (log, mark) = match scene.work {
                Work::Calls(_) => ("api-proxy-logs/token-usage.jsonl", format!(r#""output_tokens":{OUTPUT_TOKENS},"#)),
                Work::Downloads(_) => ("audit.jsonl", "TCP_TUNNEL".into()),
                Work::Files { .. } => ("audit.jsonl", r#""reads":true"#.into()),
            };
            let logged = fs::read_to_string(logs.join(log)).unwrap().matches(&mark).count();
            assert_eq!(
                logged,
                scene.warm.0 * scene.warm.1 + tally.exchanges,
                "Tollgate's logs do not have every exchange"
            );
        }
        let [micros, store_micros] = [0, 1].map(|index| (after[index] - before[index]) * 1e6 / tally.exchanges as f64);
        Measurement { tally, micros, store_micros, store_mib, threads, warm_mib, peak_mib }
    }
}
