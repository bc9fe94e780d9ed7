//! Starts the command, passes signals on, reaps orphans, and takes everything down at the end.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
    process::{self, Pid, WaitOptions},
    stdio, termios,
};

use super::{
    freeze::{self, Freeze},
    misses::Lookout,
    mounts::Root,
    network,
};
use crate::linux::{
    ENDED_BY_GUARD,
    channel::Channel,
    files,
    message::{Event, Outcome, Plan, Request, Service},
    patrol::Patrol,
    sweep, sys,
};

/// Init stays in Tollgate's process group, so it hears of these when that group has the terminal.
const JOB_SIGNALS: [i32; 5] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT, libc::SIGWINCH];

/// For programs to put the terminal in order after Ctrl-Z, before they are stopped by force.
const TIME_TO_STOP: Duration = Duration::from_millis(50);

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
    freeze: Option<Freeze>,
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
            freeze: None,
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
        if self.freeze.take().is_some() {
            // Tollgate cannot sweep before the user resumes it.
            self.disarm(control);
        }
        (self.streams, self.terminal, self.hung_up) = (None, None, None);
        let _ = ended.and_then(|outcome| control.send(&Event::Ended(outcome, self.lookout.misses()), &[]));
        // Tollgate kills us once it has tidied up, so we get past this only if it has died.
        while self.serve(control).is_ok() {}
        if self.command.is_some() {
            self.plan.sweep.run(Vec::new(), &|path| files::is_mount_point(&self.top, path));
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
            let [request, signal, service, reset, hang_up] =
                wait_for(sources, self.freeze.as_ref().map(|_| freeze::CHECK_INTERVAL).or(left))?;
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
            if request && let Some(outcome) = self.on_request(control.receive()?.0, control) {
                return Ok(outcome);
            }
            if let Some(freeze) = &mut self.freeze {
                let is_settling = freeze.is_settling();
                if !(freeze.has_held() || (is_settling && self.stop_all(control))) {
                    return Ok(not_suspended());
                }
            }
        }
    }

    /// Says whether all could be stopped.
    fn stop_all(&mut self, control: &Channel) -> bool {
        let has_stopped = self.freeze.get_or_insert_with(Freeze::new).stop_all();
        self.disarm(control);
        has_stopped
    }

    fn disarm(&self, control: &Channel) {
        let mut patrol = Patrol::default();
        patrol.round(&self.plan.sweep, &|path| files::is_mount_point(&self.top, path));
        // More could fill the socket of a Tollgate that is stopped.
        for notice in patrol.notices.into_iter().take(sweep::MAX_NOTICES + 1) {
            let _ = control.send(&Event::Disarmed(notice), &[]);
        }
    }

    fn resume(&mut self) {
        (self.awaiting_resume, self.suspended) = (false, false);
        self.freeze.take().into_iter().for_each(Freeze::thaw);
        self.signal(libc::SIGCONT);
    }

    fn on_request(&mut self, request: Request, control: &Channel) -> Option<Outcome> {
        self.had_foreground |=
            matches!(request, Request::Start { foreground: true } | Request::Resume { foreground: true });
        match request {
            Request::Start { foreground } => return self.start(foreground).err().map(|error| self.not_started(&error)),
            Request::Freeze if self.stop_all(control) => drop(control.send(&Event::Frozen, &[])),
            Request::Freeze => return Some(not_suspended()),
            Request::Resume { foreground } => {
                if let (true, Some(terminal), Some(command)) = (foreground, &self.terminal, self.command) {
                    let _ = termios::tcsetpgrp(terminal, command);
                }
                self.resume();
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
        let [signal, _, code, sender] = std::array::from_fn(|field| i32::from_ne_bytes(record.as_chunks().0[field]));
        let is_from_outside = matches!(code, libc::SI_USER | libc::SI_KERNEL) && sender == 0;
        match signal {
            libc::SIGCHLD => return self.reap(control),
            _ if self.awaiting_resume || !is_from_outside => {}
            libc::SIGWINCH => self.signal(libc::SIGWINCH),
            libc::SIGCONT => self.resume(),
            _ => {
                self.suspended = true;
                // The kernel ignores SIGTSTP in a session that has no terminal.
                self.signal(if self.terminal.is_none() { libc::SIGSTOP } else { libc::SIGTSTP });
                thread::sleep(TIME_TO_STOP);
                return Ok((!self.stop_all(control)).then(not_suspended));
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
                if signal == libc::SIGTSTP {
                    thread::sleep(TIME_TO_STOP);
                }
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

fn not_suspended() -> Outcome {
    let notice = "The run was ended: a process went on although the job was suspended, and could read your terminal.";
    Outcome { notice: Some(notice.into()), ..ended_with(ENDED_BY_GUARD) }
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
