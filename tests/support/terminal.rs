//! A tmux server of a project's own, for programs that draw on a terminal.

use std::time::Instant;

use super::{PATIENCE, Tollgate};

/// Commands go to its newest session.
pub(crate) struct Terminal(pub(crate) Tollgate);

impl Terminal {
    pub(crate) fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = self.0.outside("tmux");
        let output = tmux.arg("-S").arg(self.0.root().join("tmux")).args(arguments).output().expect("tmux is missing");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Waits for `text`, pressing `keys` now and then, since an interface may drop what comes too early.
    #[track_caller]
    pub(crate) fn see(&self, text: &str, keys: &[&str]) {
        let started = Instant::now();
        loop {
            let screen = self.tmux(&["capture-pane", "-p", "-S", "-"]);
            if screen.contains(text) {
                return;
            }
            assert!(started.elapsed() < PATIENCE, "{text:?} never showed:\n{screen}");
            if !keys.is_empty() {
                self.tmux(&[&["send-keys"], keys].concat());
            }
            std::thread::sleep(std::time::Duration::from_millis(if keys.is_empty() { 200 } else { 1000 }));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}
