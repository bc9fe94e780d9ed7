//! Starts the command, passes signals on, reaps orphans, and takes everything down at the end.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    process::Command,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
    process::{self, Pid, WaitOptions},
    stdio, termios,
};

use super::{misses::Lookout, mounts::Root, network};
use crate::linux::{
    channel::Channel,
    files,
    message::{Event, Outcome, Plan, Request, Service},
    sys,
};

/// Init stays in Tollgate's process group, so it hears of these when that group has the terminal.
const JOB_SIGNALS: [i32; 3] = [libc::SIGTSTP, libc::SIGCONT, libc::SIGWINCH];

/// For the command to save its work once its terminal has closed. Some agents would spin for ever.
const AFTER_HANG_UP: Duration = Duration::from_secs(3);

pub(super) struct Supervisor {
    plan: Plan,
    root: Root,
    /// The top of the sandbox's file system.
    top: File,
    binder: Option<Channel>,
    streams: Option<[OwnedFd; 3]>,
    terminal: Option<OwnedFd>,
    signals: File,
    /// The filter's listener, until Tollgate has it.
    listener: Option<OwnedFd>,
    lookout: Lookout,
    command: Option<Pid>,
    /// Tollgate is stopping or stopped, so it need not be told that the command is.
    suspended: bool,
    /// Tollgate was told of a stop, and will ask for the command to go on.
    awaiting_resume: bool,
    /// A job that was only ever in the background may outlive its terminal, as it would outside.
    had_foreground: bool,
    hung_up: Option<Instant>,
}

impl Supervisor {
    pub(super) fn new(
        plan: Plan,
        root: Root,
        binder: Channel,
        streams: [OwnedFd; 3],
        terminal: Option<OwnedFd>,
        listener: Option<OwnedFd>,
        lookout: Lookout,
    ) -> io::Result<Self> {
        // This is only a trial. The command changes folder itself, and init stays where the mounts' paths begin.
        process::chdir(&plan.workdir).and(process::chdir("/"))?;
        // Whoever reads Tollgate's output must not wait for us.
        let null = File::options().read(true).write(true).open("/dev/null")?;
        stdio::dup2_stdin(&null).and(stdio::dup2_stdout(&null)).and(stdio::dup2_stderr(&null))?;
        Ok(Self {
            plan,
            root,
            top: files::open_exact("/".as_ref())?.into(),
            binder: Some(binder),
            streams: Some(streams),
            terminal,
            signals: sys::signal_reader(&[&JOB_SIGNALS[..], &[libc::SIGCHLD]].concat())?.into(),
            listener,
            lookout,
            command: None,
            suspended: false,
            awaiting_resume: false,
            had_foreground: false,
            hung_up: None,
        })
    }

    /// The control socket closes however Tollgate dies, which a parent-death signal, tied to one thread, cannot match.
    pub(super) fn run(mut self, control: &Channel) {
        let attached: Vec<_> = [self.top.as_fd()].into_iter().chain(self.listener.as_ref().map(AsFd::as_fd)).collect();
        let ready = control.send(&Event::Ready, &attached);
        self.listener = None;
        let ended = ready.and_then(|()| self.serve(control));
        let _ = sys::kill(-1, libc::SIGKILL);
        while retry_on_intr(|| process::wait(WaitOptions::empty())).is_ok() {}
        (self.streams, self.terminal, self.hung_up) = (None, None, None);
        let _ = ended.and_then(|outcome| control.send(&Event::Ended(outcome, self.lookout.misses()), &[]));
        // Tollgate kills us once it has tidied up, so we get past this only if it has died.
        while self.serve(control).is_ok() {}
        if self.command.is_some() {
            self.plan.sweep.run(&|path| files::is_mount_point(&self.top, path));
        }
    }

    fn serve(&mut self, control: &Channel) -> io::Result<Outcome> {
        loop {
            let terminal = self.terminal.as_ref().filter(|_| self.had_foreground && self.hung_up.is_none());
            let sources = [
                (Some(control.as_fd()), PollFlags::IN),
                (Some(self.signals.as_fd()), PollFlags::IN),
                (self.binder.as_ref().map(AsFd::as_fd), PollFlags::IN),
                (self.lookout.resets.as_ref().map(AsFd::as_fd), PollFlags::IN),
                (terminal.map(AsFd::as_fd), PollFlags::HUP),
            ];
            let left = self.hung_up.map(|since| AFTER_HANG_UP.saturating_sub(since.elapsed()));
            if left.is_some_and(|left| left.is_zero()) {
                return Ok(killed_by(libc::SIGHUP));
            }
            let [request, signal, service, reset, hang_up] = wait_for(sources, left)?;
            if reset {
                self.lookout.read();
            }
            if hang_up {
                self.hung_up = Some(Instant::now());
                self.signal(libc::SIGHUP);
            }
            if service {
                self.binder.take_if(|binder| provide(binder, &mut self.root).is_err());
            }
            if signal && let Some(outcome) = self.on_signal(control)? {
                return Ok(outcome);
            }
            if request && let Some(outcome) = self.on_request(control.receive()?.0) {
                return Ok(outcome);
            }
        }
    }

    fn on_request(&mut self, request: Request) -> Option<Outcome> {
        self.had_foreground |=
            matches!(request, Request::Start { foreground: true } | Request::Resume { foreground: true });
        match request {
            Request::Start { foreground } => return self.start(foreground).err().map(|error| self.not_started(&error)),
            Request::Resume { foreground } => {
                if let (true, Some(terminal), Some(command)) = (foreground, &self.terminal, self.command) {
                    let _ = termios::tcsetpgrp(terminal, command);
                }
                (self.awaiting_resume, self.suspended) = (false, false);
                self.signal(libc::SIGCONT);
            }
            // These arrive through the process group already.
            Request::Signal(libc::SIGWINCH) => {}
            Request::Signal(signal) if signal == libc::SIGKILL || self.command.is_none() => {
                return Some(killed_by(signal));
            }
            Request::Signal(signal) => self.signal(signal),
        }
        None
    }

    fn on_signal(&mut self, control: &Channel) -> io::Result<Option<Outcome>> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        self.signals.read_exact(&mut record)?;
        match i32::from_ne_bytes([record[0], record[1], record[2], record[3]]) {
            libc::SIGCHLD => return self.reap(control),
            _ if self.awaiting_resume => {}
            libc::SIGWINCH => self.signal(libc::SIGWINCH),
            signal => {
                self.suspended = signal == libc::SIGTSTP;
                // The kernel ignores SIGTSTP in a session that has no terminal.
                self.signal(if self.suspended && self.terminal.is_none() { libc::SIGSTOP } else { signal });
            }
        }
        Ok(None)
    }

    fn reap(&mut self, control: &Channel) -> io::Result<Option<Outcome>> {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            if Some(pid) != self.command {
                continue;
            }
            if let Some(code) = status.exit_status() {
                return Ok(Some(ended_with(code as u8)));
            } else if let Some(signal) = status.terminating_signal() {
                return Ok(Some(killed_by(signal)));
            } else if let Some(signal) = status.stopping_signal()
                && self.terminal.is_some()
                && !(self.suspended || self.awaiting_resume)
            {
                self.awaiting_resume = true;
                control.send(&Event::Stopped(signal), &[])?;
            }
        }
        Ok(None)
    }

    fn signal(&self, signal: i32) {
        if let Some(command) = self.command {
            let group = process::getpgid(Some(command)).unwrap_or(command);
            let _ = sys::kill(-group.as_raw_pid(), signal);
        }
    }

    fn start(&mut self, foreground: bool) -> io::Result<()> {
        let ([stdin, stdout, stderr], (program, arguments)) =
            self.streams.take().zip(self.plan.command.split_first()).ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command.args(arguments).envs(self.plan.env.iter().cloned()).current_dir(&self.plan.workdir);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        let terminal = self.terminal.as_ref().map(OwnedFd::try_clone).transpose()?;
        sys::before_exec(&mut command, move || {
            match &terminal {
                None => drop(process::setsid()?),
                Some(terminal) => {
                    process::setpgid(None, None)?;
                    if foreground {
                        termios::tcsetpgrp(terminal, process::getpid())?;
                    }
                }
            }
            Ok(())
        });
        self.command = Some(Pid::from_child(&command.spawn()?));
        Ok(())
    }

    fn not_started(&self, error: &io::Error) -> Outcome {
        let program = self.plan.command.first().cloned().unwrap_or_default();
        let (status, reason) = match error.kind() {
            io::ErrorKind::NotFound => {
                (127, "command not found. If it or its interpreter lies outside the sandbox, add --read PATH.".into())
            }
            _ => (126, error.to_string()),
        };
        Outcome { notice: Some(format!("{program:?}: {reason}")), ..ended_with(status) }
    }
}

/// Says which of the sources that exist have something to tell.
fn wait_for<const N: usize>(
    sources: [(Option<BorrowedFd<'_>>, PollFlags); N],
    most: Option<Duration>,
) -> io::Result<[bool; N]> {
    let present = sources.iter().filter_map(|(source, wanted)| Some(PollFd::new(source.as_ref()?, *wanted)));
    let (mut polled, most) = (Vec::from_iter(present), most.and_then(|most| Timespec::try_from(most).ok()));
    retry_on_intr(|| poll(&mut polled, most.as_ref()))?;
    let mut ready = polled.iter().map(|source| !source.revents().is_empty());
    Ok(sources.map(|(source, _)| source.is_some() && ready.next() == Some(true)))
}

fn ended_with(status: u8) -> Outcome {
    Outcome { status, notice: None }
}

/// Answers one request for a socket or for mounts.
fn provide(binder: &Channel, root: &mut Root) -> io::Result<()> {
    let result = match binder.receive()?.0 {
        Service::Socket(kind) => network::socket(kind).map(Some).map_err(io::Error::from),
        Service::Mount(mounts) => root.extend(&mounts).map(|()| None),
    };
    match result {
        Ok(socket) => binder.send(&Ok::<(), i32>(()), socket.as_ref().map(AsFd::as_fd).as_slice()),
        Err(error) => binder.send(&Err::<(), i32>(error.raw_os_error().unwrap_or(libc::EIO)), &[]),
    }
}

fn killed_by(signal: i32) -> Outcome {
    ended_with(128 | signal as u8)
}
