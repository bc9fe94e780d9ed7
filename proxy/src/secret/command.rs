//! A secret that a program prints, such as a password manager's.

use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::MAX_SECRET_BYTES;

/// Long enough for a person to unlock a vault.
const PATIENCE: Duration = Duration::from_secs(120);

/// `search_path` also serves the programs that it starts in turn. What it prints is never part of an error.
pub(super) fn output(program: &Path, arguments: &[String], search_path: &str) -> io::Result<String> {
    // It may ask a person, but must not use up a prompt that is piped in.
    let stdin = if io::stdin().is_terminal() { Stdio::inherit() } else { Stdio::null() };
    let mut command = Command::new(program);
    command.args(arguments).current_dir("/").env("PWD", "/").env("PATH", search_path);
    let mut child = command.stdin(stdin).stdout(Stdio::piped()).spawn()?;
    let (stdout, (sender, printed)) = (child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?, mpsc::channel());
    std::thread::spawn(move || sender.send(io::read_to_string(stdout.take(MAX_SECRET_BYTES + 1))));
    let deadline = Instant::now() + PATIENCE;
    let text = printed.recv_timeout(PATIENCE).unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
    while child.try_wait()?.is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
    match child.kill().and_then(|()| child.wait())? {
        _ if Instant::now() >= deadline => Err(io::Error::other("it did not end within two minutes")),
        _ if text.as_ref().is_ok_and(|text| text.len() as u64 > MAX_SECRET_BYTES) => {
            Err(io::Error::other("it printed more than 64 KiB"))
        }
        status if !status.success() => Err(io::Error::other(status.to_string())),
        _ => text,
    }
}
