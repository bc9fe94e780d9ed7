//! Job control. The command has a process group of its own, so it cannot signal ours, and we lend it the terminal
//! as a shell would. Ctrl-C and window changes then reach it straight from the kernel, once.

use std::{fs, os::fd::OwnedFd};

use rustix::{
    fs::FileType,
    process::{self, Signal},
    termios::{self, OptionalActions, Termios},
};

use super::sys;

pub(super) struct Terminal {
    pub device: OwnedFd,
    /// Otherwise the command gets the terminal only when it first needs it, since a pager after us may want it.
    lend_at_once: bool,
    /// The terminal's settings at the time we lent it.
    lent: Option<Termios>,
}

impl Terminal {
    /// Our controlling terminal, if it is one of the command's streams.
    pub(super) fn among(streams: &[OwnedFd; 3]) -> Option<Self> {
        let is_ours = |stream: &OwnedFd| termios::tcgetpgrp(stream).is_ok();
        let is_pipe = |stream| {
            rustix::fs::fstat(stream).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo)
        };
        let device = streams.iter().find(|stream| is_ours(stream))?.try_clone().ok()?;
        Some(Self { device, lend_at_once: is_ours(&streams[0]) && !streams.iter().any(is_pipe), lent: None })
    }

    pub(super) fn path(&self) -> Option<std::path::PathBuf> {
        let name = termios::ttyname(&self.device, Vec::new()).ok()?;
        fs::canonicalize(name.to_str().ok()?).ok()
    }

    fn in_foreground(&self) -> bool {
        termios::tcgetpgrp(&self.device) == Ok(process::getpgrp())
    }

    /// Whether the command is to take the terminal now.
    pub(super) fn lend(&mut self) -> bool {
        if self.lend_at_once && self.in_foreground() {
            self.lent = termios::tcgetattr(&self.device).ok();
        }
        self.lent.is_some()
    }

    /// The command has stopped. Gives the signal with which our own job is to stop in turn, if it is to.
    pub(super) fn follow_stop(&mut self, signal: i32) -> Option<Signal> {
        let wants_terminal = matches!(signal, libc::SIGTTIN | libc::SIGTTOU);
        self.lend_at_once |= wants_terminal;
        self.take_back(false);
        (!(wants_terminal && self.in_foreground())).then_some(if wants_terminal { Signal::TTIN } else { Signal::TSTP })
    }

    /// With `reset`, also undoes the raw mode that a killed program leaves behind.
    pub(super) fn take_back(&mut self, reset: bool) {
        let Some(settings) = self.lent.take() else { return };
        // With SIGTTOU blocked, a background job may do this.
        sys::with_signals_blocked(|| {
            let _ = termios::tcsetpgrp(&self.device, process::getpgrp());
            if reset {
                let _ = termios::tcsetattr(&self.device, OptionalActions::Now, &settings);
            }
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.take_back(true);
    }
}
