//! Holds every process still while the job is suspended, since the user is then back at their shell.
//!
//! A timer can wake a stopped process, and only a control group, which few users may make, prevents that. So init looks
//! now and then whether any has run.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use crate::linux::{files, sys};

pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(5);
/// On a busy machine, a thread may show as stopped a while before it leaves the processor.
const SETTLING_TIME: Duration = Duration::from_secs(1);
/// Waiting in the kernel, from where it will go straight into its stop.
const BLOCKED: char = 'D';

/// By process and thread: its state, and how often it has left the processor.
type Threads = BTreeMap<(i32, i32), (char, u64)>;

fn threads() -> Threads {
    let numbered = |folder: &Path| {
        files::entries(folder).filter_map(|it| Some((it.file_name().to_str()?.parse().ok()?, it.path())))
    };
    let state = |thread: &Path| {
        let status = String::from_utf8_lossy(&fs::read(thread.join("status")).ok()?).into_owned();
        let state = status.lines().find_map(|line| line.strip_prefix("State:\t")?.chars().next())?;
        let switches =
            status.lines().filter_map(|line| line.split_once("voluntary_ctxt_switches:\t")?.1.parse::<u64>().ok());
        Some((state, switches.sum()))
    };
    let processes = numbered(Path::new("/proc")).filter(|(process, _)| *process > 1);
    let threads =
        processes.flat_map(|(process, path)| numbered(&path.join("task")).map(move |(id, path)| ((process, id), path)));
    threads.filter_map(|(id, path)| Some((id, state(&path)?))).collect()
}

fn has_run(before: &Threads, now: &Threads) -> bool {
    now.iter().any(|(id, thread)| match before.get(id) {
        _ if matches!(thread.0, 'R' | 'S') => true,
        Some((BLOCKED, _)) => false,
        earlier => earlier != Some(thread),
    })
}

pub(super) struct Freeze {
    /// The jobs of a shell inside that were stopped already, and stay so.
    stopped_before: Vec<i32>,
    threads: Threads,
    first_check: Option<Instant>,
}

impl Freeze {
    pub(super) fn new() -> Self {
        let stopped_before =
            threads().into_iter().filter(|(_, (state, _))| *state == 'T').map(|((process, _), _)| process);
        Self { stopped_before: stopped_before.collect(), threads: Threads::new(), first_check: None }
    }

    /// Says whether all could be stopped.
    pub(super) fn stop_all(&mut self) -> bool {
        let started = Instant::now();
        loop {
            let _ = sys::kill(-1, libc::SIGSTOP);
            thread::sleep(Duration::from_millis(5));
            if self.has_held() {
                return true;
            } else if started.elapsed() > PATIENCE {
                return false;
            }
        }
    }

    /// Whether nothing has run since the last look.
    pub(super) fn has_held(&mut self) -> bool {
        let before = std::mem::replace(&mut self.threads, threads());
        !has_run(&before, &self.threads)
    }

    pub(super) fn is_settling(&mut self) -> bool {
        self.first_check.get_or_insert_with(Instant::now).elapsed() < SETTLING_TIME
    }

    /// Children go first, so that a shell does not see its job stopped.
    pub(super) fn thaw(self) {
        let mut processes: Vec<_> = threads().into_keys().rev().map(|(process, _)| process).collect();
        processes.dedup();
        for process in processes.into_iter().filter(|process| !self.stopped_before.contains(process)) {
            let _ = sys::kill(process, libc::SIGCONT);
        }
    }
}
