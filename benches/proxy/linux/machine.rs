//! Cores, limits and what `/proc` says about a process.

use std::{fs, time::Duration};

use rustix::{
    process::{Resource, Rlimit, getrlimit, setrlimit},
    thread::{CpuSet, sched_getaffinity, sched_setaffinity},
};

/// `USER_HZ`, which is 100 on every architecture that Linux still runs on.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub(super) struct Cores {
    pub(super) proxy: usize,
    /// For the load and the stand-in.
    pub(super) load: usize,
}

impl Cores {
    pub(super) fn choose() -> Self {
        let allowed = sched_getaffinity(None).unwrap();
        let mut cores = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core));
        let (load, proxy) = cores.next().zip(cores.next_back()).expect("the benchmark needs two cores");
        Self { proxy, load }
    }
}

/// Every thread and process that `start` makes stays on `core`.
pub(super) fn on_core<T>(core: usize, start: impl FnOnce() -> T) -> T {
    let before = sched_getaffinity(None).unwrap();
    let mut only = CpuSet::new();
    only.set(core);
    sched_setaffinity(None, &only).unwrap();
    let started = start();
    sched_setaffinity(None, &before).unwrap();
    started
}

pub(super) fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum.map(|maximum| maximum.min(16_384));
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}

/// User and system time of all its threads, and of no child.
pub(super) fn cpu_time(pid: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let after_name = stat.rsplit_once(')').unwrap().1;
    TICK * after_name.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<u32>().unwrap()).sum()
}

/// `field` is `VmRSS` for now, or `VmHWM` for the peak.
pub(super) fn resident_mib(pid: u32, field: &str) -> f64 {
    value_in(&format!("/proc/{pid}/status"), field).unwrap().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

pub(super) fn description() -> String {
    let processor = value_in("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into());
    let load = fs::read_to_string("/proc/loadavg").unwrap();
    let kernel = rustix::system::uname();
    let (kernel, load) = (kernel.release().to_string_lossy(), load.split(' ').next().unwrap());
    format!("{processor}, Linux {kernel}, load average {load} at the start")
}

fn value_in(file: &str, field: &str) -> Option<String> {
    let text = fs::read_to_string(file).unwrap();
    text.lines().find_map(|line| Some(line.strip_prefix(field)?.split_once(':')?.1.trim().to_owned()))
}
