//! The loop and the terminal of `tollgate runs watch`.

use std::io::{self, IsTerminal, Read, Write};
use std::thread;
use std::time::Duration;

use rustix::termios::{self, OptionalActions, Termios};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::screen::{Order, Screen};
use super::{ask, list};
use crate::{Failure, runtime};

const REFRESH: Duration = Duration::from_millis(500);

/// Shows this user's runs until they quit.
pub fn watch() -> Result<(), Failure> {
    let watching = async {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            return print_changes().await;
        }
        let mut terminated = signal(SignalKind::terminate())?;
        let _terminal = FullScreen::enter()?;
        tokio::select! {
            ended = take_keys() => ended,
            _ = terminated.recv() => Ok(()),
        }
    };
    match runtime::wait_for(watching).flatten() {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::internal(error)),
        _ => Ok(()),
    }
}

async fn print_changes() -> io::Result<()> {
    let (mut screen, mut last) = (Screen::default(), String::new());
    loop {
        screen.show(list().await.map_err(io::Error::other)?);
        if std::mem::replace(&mut last, screen.plain()) != last {
            write(&format!("{last}\n"))?;
        }
        sleep(REFRESH).await;
    }
}

async fn take_keys() -> io::Result<()> {
    let (mut screen, mut keys) = (Screen::default(), keys());
    let mut is_stale = true;
    loop {
        if is_stale {
            screen.show(list().await.map_err(io::Error::other)?);
        }
        let size = termios::tcgetwinsize(io::stdout())?;
        let or_usual = |told: u16, usual| if told == 0 { usual } else { told.into() };
        write(&screen.drawn(or_usual(size.ws_col, 80), or_usual(size.ws_row, 24)))?;
        let order = match timeout(REFRESH, keys.recv()).await.as_ref().map(Option::as_deref) {
            Ok(None | Some(b"q" | b"\x03" | b"\x04")) => return Ok(()),
            Ok(Some(key)) => screen.press(key),
            Err(_) => {
                is_stale = true;
                continue;
            }
        };
        is_stale = order.is_some();
        if let Some(Order { run, request, done }) = order {
            screen.message = ask(&run, &request).await.map_or_else(|error| error.to_string(), |_| done);
        }
    }
}

/// Each read counts as one key, so text that is pasted by mistake does nothing.
fn keys() -> mpsc::Receiver<Vec<u8>> {
    let (pressed, keys) = mpsc::channel(1);
    thread::spawn(move || {
        let mut key = [0; 4096];
        while let Ok(length @ 1..) = io::stdin().read(&mut key)
            && pressed.blocking_send(key[..length].to_vec()).is_ok()
        {}
    });
    keys
}

fn write(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
}

/// Holds the settings that the terminal gets back.
struct FullScreen(Termios);

impl FullScreen {
    fn enter() -> io::Result<Self> {
        let entered = Self(termios::tcgetattr(io::stdin())?);
        let mut raw = entered.0.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Flush, &raw)?;
        write("\x1b[?1049h\x1b[?25l").map(|()| entered)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        // The terminal may be gone.
        let _ = write("\x1b[?25h\x1b[?1049l");
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
