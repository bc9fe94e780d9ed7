//! A process that the test started, with its output in files.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Outcome, wait_until};

/// Killed when dropped.
pub(crate) struct Running {
    child: Child,
    folder: PathBuf,
    root: Arc<TempDir>,
    started: Instant,
    time_limit: Duration,
}

impl Running {
    pub(super) fn start(mut command: Command, folder: PathBuf, root: Arc<TempDir>, time_limit: Duration) -> Self {
        fs::create_dir_all(&folder).unwrap();
        let capture = |name| File::create(folder.join(name)).unwrap();
        let child = command.stdin(Stdio::null()).stdout(capture("stdout")).stderr(capture("stderr")).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Self { child, folder, root, started: Instant::now(), time_limit }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// In bytes, without the program's own pages, which are most of a debug build's.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(crate) fn peak_memory(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kib = |name| {
            status.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB")?.parse::<usize>().ok())
        };
        1024 * (kib("VmHWM:").unwrap() - kib("RssFile:").unwrap())
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn log_dir(&self) -> PathBuf {
        self.folder.join("logs")
    }

    /// What it has printed so far.
    pub(crate) fn stdout(&self) -> String {
        read_text(&self.folder.join("stdout"))
    }

    pub(crate) fn stderr(&self) -> String {
        read_text(&self.folder.join("stderr"))
    }

    /// Waits until stdout holds `text`. Fails the test if the process ends without printing it.
    #[track_caller]
    pub(crate) fn wait_for_output(&mut self, text: &str) {
        wait_until(text, || self.has_ended() || self.stdout().contains(text));
        assert!(self.stdout().contains(text), "ended without printing {text:?}\n{}{}", self.stdout(), self.stderr());
    }

    /// Waits until `tollgate serve` has logged its two addresses: the agents' and the admin listener's.
    #[track_caller]
    pub(crate) fn wait_until_listening(&mut self) -> [SocketAddr; 2] {
        let address_after = |log: &str, words: &str| {
            let address: SocketAddr = log.split_once(words)?.1.split_once("://")?.1.split_once('\n')?.0.parse().ok()?;
            Some(if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address })
        };
        let both = |log: &str| Some([address_after(log, "listening on")?, address_after(log, "admin listener on")?]);
        wait_until("it listens", || self.has_ended() || both(&self.stderr()).is_some());
        assert!(!self.has_ended(), "{}", self.stderr());
        both(&self.stderr()).unwrap()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub(crate) fn wait(mut self) -> Outcome {
        while !self.has_ended() {
            let in_time = self.started.elapsed() < self.time_limit;
            assert!(in_time, "still running after {:?}\n{}{}", self.time_limit, self.stdout(), self.stderr());
            thread::sleep(Duration::from_millis(2));
        }
        let ending = self.child.wait().unwrap();
        Outcome {
            status: ending.code().or(ending.signal().map(|signal| 128 + signal)).unwrap(),
            stdout: self.stdout(),
            stderr: self.stderr(),
            log_dir: self.log_dir(),
            _root: self.root.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub(super) fn read_text(path: &Path) -> String {
    let bytes = fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    String::from_utf8_lossy(&bytes).into_owned()
}
