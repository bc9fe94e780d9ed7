//! Tollgate's side of a sandbox: it decides everything, and the init process carries it out.

mod backlog;
mod binder;
mod brought;
mod channel;
mod diagnosis;
mod files;
mod filler;
mod git;
mod guards;
mod host;
mod id_map;
mod identity;
mod init;
mod inside;
mod layout;
mod limits;
mod message;
pub mod parsers;
mod patrol;
mod remembered;
mod scan;
mod seccomp;
mod secrets;
mod streams;
mod survey;
mod sweep;
mod sys;
mod terminal;
mod tool_settings;
mod toolchains;
mod view;
mod watch;
mod workspace;

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;
use rustix::process::{self, DumpableBehavior, Pid, Signal};

use self::{
    backlog::Searching,
    channel::Channel,
    identity::{Identity, Mode},
    inside::Inside,
    layout::Layout,
    limits::MemoryGroup,
    message::{Event, Failure, Outcome, Plan, Request, Step},
    patrol::Patrolling,
    streams::Loan,
    sweep::Sweep,
    terminal::Terminal,
    watch::Watch,
};
pub use self::{binder::Binder, diagnosis::diagnose, identity::invoking_user, init::enter_if_init};
use crate::{ENDED_BY_GUARD, Ending, Error, Misses, OutboundCheck, OutboundHold, Spec};

/// Makes this process non-dumpable, so that other processes of the same user cannot read its memory or environment.
pub fn guard_own_memory() {
    // This fails only on an invalid argument.
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
}

type Spawned = io::Result<(Init, Channel)>;

static SPARE_INIT: Mutex<Option<JoinHandle<Spawned>>> = Mutex::new(None);

/// Starts the first process of the next sandbox now, so that it loads while the caller is still working out the
/// [`Spec`]. A failure is left for [`prepare`] to meet and report.
pub fn warm_up() {
    *SPARE_INIT.lock() = thread::Builder::new().spawn(Init::spawn).ok();
}

/// A sandbox that is ready to start its command, or running it. Dropping it ends every process inside.
pub struct Sandbox {
    // Dropped first: the fields below tidy up after processes that must be gone by then.
    init: Init,
    events: Channel,
    handle: Handle,
    binder: Binder,
    terminal: Option<Terminal>,
    streams: Loan,
    watch: Option<Watch>,
    /// Set once the sandbox is built.
    inside: Option<Arc<Inside>>,
    sweep: Arc<Sweep>,
    patrol: Option<Patrolling>,
    searching: Option<Searching>,
    /// What was set aside while the job was suspended.
    disarmed: Vec<String>,
    memory: Option<MemoryGroup>,
    notices: Vec<String>,
    misses: Misses,
    hidden: Option<String>,
    /// The command was started, and what it left has not been tidied up yet.
    started: bool,
}

/// Makes the namespaces and has the mounts built, which [`Sandbox::start`] waits for.
pub fn prepare(mut spec: Spec) -> Result<Sandbox, Error> {
    if spec.command.is_empty() {
        return Err(Error::usage("there is no command to run", "Name one after `--`."));
    }
    let failed = |error| Step::Namespaces.failed(error);
    // Declared before `init` and `streams`, so that on an error it is dropped after them.
    let (loan, memory);
    // Init loads and makes its network while we plan. A bad path is still reported ahead of a bad machine.
    let spare = SPARE_INIT.lock().take();
    let init = spare.and_then(|spawning| spawning.join().ok()).unwrap_or_else(Init::spawn);
    // Init has started, and so keeps the limit that the command is to have.
    crate::raise_descriptor_limit();
    let mut streams = streams::take(&mut spec).map_err(failed)?;
    if streams::has_folder(&streams) {
        return Err(Error::usage(
            "a standard stream is a folder, which would lead out of the sandbox",
            "Redirect a file instead.",
        ));
    }
    let terminal = Terminal::among(&streams);
    let mut identity = Identity::choose();
    let layout = Layout::plan(&mut spec, &mut identity, terminal.as_ref().and_then(Terminal::path))?;
    let (init, events) = init.map_err(failed)?;

    let mapped = match (identity.mode, init.0) {
        (Mode::Sudo | Mode::StandIn, Some(pid)) => id_map::map_all_ids(pid),
        _ => Ok(()),
    };
    loan = Loan::to((identity.mode != Mode::Same).then_some(identity.uid), &mut streams).map_err(failed)?;
    memory = spec.memory.zip(init.0).map(|(bytes, pid)| MemoryGroup::around(pid, bytes)).transpose()?;
    let handle = Handle(Arc::new(Mutex::new(events.try_clone().map_err(failed)?)));
    let reports_links = !layout.guards.hidden.is_empty();
    let values = layout.env.iter().map(|(_, value)| value.as_encoded_bytes()).collect::<Vec<_>>().join(&0);
    let watch = Watch::over(layout.guards, &values, handle.clone()).map_err(|error| Step::Watch.failed(error))?;
    let plan = Plan {
        command: spec.command,
        env: layout.env,
        workdir: layout.workdir.into(),
        mounts: layout.mounts,
        addresses: spec.addresses,
        uid: identity.uid,
        gid: identity.gid,
        switch_user: identity.groups(),
        writes_as_root: identity.mode == Mode::StandIn || identity.owns_system(),
        has_terminal: terminal.is_some(),
        is_watched: watch.is_some(),
        reports_links,
        memory_folder_bytes: limits::memory_folder_bytes(spec.memory),
        max_processes: spec.processes.unwrap_or(limits::DEFAULT_PROCESSES),
        sweep: layout.sweep,
    };
    let (binder, binder_inside) = Channel::pair().map_err(failed)?;
    let mut attached = vec![binder_inside.as_fd()];
    attached.extend(streams.iter().map(AsFd::as_fd));
    attached.extend(terminal.as_ref().map(|terminal| terminal.device.as_fd()));
    attached.extend(layout.attached.iter().map(AsFd::as_fd));
    attached.extend(watch.as_ref().map(|watch| watch.queue.as_fd()));
    let sent = mapped
        .map_err(|error| Step::IdMap.failed(error))
        .and_then(|()| events.send(&plan, &attached).map_err(|error| Step::Mounts.failed(error)));
    drop(streams);
    let spare_sockets = next_step(&events);
    if let Err(failure) = sent {
        // If init failed before it read the plan, its error came first and is the one to report.
        return Err(spare_sockets.err().filter(|own| own.errno.is_some()).unwrap_or(failure).into());
    }
    Ok(Sandbox {
        handle,
        binder: Binder::new(binder, spare_sockets?),
        init,
        events,
        terminal,
        streams: loan,
        watch,
        inside: None,
        sweep: Arc::new(plan.sweep),
        patrol: None,
        searching: Searching::of(layout.backlog),
        disarmed: Vec::new(),
        memory,
        notices: layout.notices,
        misses: Misses::default(),
        hidden: layout.hidden,
        started: false,
    })
}

/// Waits for init to complete a step, and returns what it attached.
fn next_step(events: &Channel) -> Result<Vec<OwnedFd>, Failure> {
    match events.receive() {
        Ok((Event::Failed(failure), _)) => Err(failure),
        Ok((_, attached)) => Ok(attached),
        Err(_) => Err(Step::Namespaces.failed(io::Error::other("its first process ended unexpectedly"))),
    }
}

impl Sandbox {
    pub fn binder(&self) -> Binder {
        self.binder.clone()
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Names the files in which secrets were found and hidden.
    pub fn hidden_files(&self) -> Option<&str> {
        self.hidden.as_deref()
    }

    /// `None` if no secret can come to light during the run.
    pub fn outbound_check(&self) -> Option<OutboundCheck> {
        let shared = self.watch.as_ref().filter(|watch| watch.guards_secrets)?.shared.clone();
        Some(Arc::new(move || shared.may_send()))
    }

    /// `None` if every file was searched before the start.
    pub fn outbound_hold(&self) -> Option<OutboundHold> {
        self.searching.as_ref().map(Searching::hold)
    }

    /// Waits until the sandbox is built. If that fails the binder may too, and this gives the cause.
    pub fn await_ready(&mut self) -> Result<(), Error> {
        if self.inside.is_none() {
            let mut attached = next_step(&self.events)?.into_iter();
            let top = attached.next().ok_or_else(|| Step::Mounts.failed(rustix::io::Errno::MFILE))?.into();
            let inside = self.inside.insert(Arc::new(Inside { top, init: self.binder.clone() }));
            if let Some(watch) = &mut self.watch {
                watch.start(inside.clone(), attached.next()).map_err(|error| Step::Watch.failed(error))?;
            }
        }
        Ok(())
    }

    /// Starts the command. If it cannot be executed, [`wait`](Self::wait) reports 126 or 127 and a notice.
    pub fn start(&mut self) -> Result<(), Error> {
        if !self.started {
            self.await_ready()?;
            let patrol = self.inside.clone().map(|inside| Patrolling::start(self.sweep.clone(), inside, self.handle()));
            self.patrol = patrol.transpose().map_err(|error| Step::Watch.failed(error))?;
            let searching = self.searching.as_mut().map_or(Ok(()), |searching| searching.start(self.handle.clone()));
            searching.map_err(|error| Step::Watch.failed(error))?;
            self.started = true;
            self.handle.send(&Request::Start { foreground: self.terminal.as_mut().is_some_and(Terminal::lend) });
        }
        Ok(())
    }

    /// Blocks until the command and all that it started are gone, then disarms what it left for git to run.
    pub fn wait(mut self) -> Result<Ending, Error> {
        self.start()?;
        let outcome = self.follow_command();
        if let Some(terminal) = &mut self.terminal {
            terminal.take_back(outcome.status > 128);
        }
        Ok(self.conclude(outcome))
    }

    /// Init must still be there, since its mounts tell what the command could not write.
    fn conclude(&mut self, outcome: Outcome) -> Ending {
        let (planting, disarmed) = self.patrol.take().map(Patrolling::finish).unwrap_or_default();
        let mut findings = self.watch.take().map(Watch::finish).unwrap_or_default();
        let exposure = self.searching.take().and_then(Searching::finish);
        findings.breach = findings.breach.or(exposure).or(planting);
        let mut status = if findings.breach.is_some() { ENDED_BY_GUARD } else { outcome.status };
        let mut notices = std::mem::take(&mut self.notices);
        if let Err(error) = self.streams.end() {
            notices.push(format!("The command's input or output is incomplete: {error}."));
            status = status.max(1);
        }
        notices.extend(findings.breach.or(outcome.notice).into_iter().chain(findings.notices));
        if self.memory.as_ref().is_some_and(MemoryGroup::has_killed) {
            notices.push("A process was killed, since the sandbox had reached its limit on memory.".into());
        }
        if let Some(inside) = self.inside.take().filter(|_| std::mem::take(&mut self.started)) {
            let has_mounts = inside.has_mounts();
            let is_guarded =
                |path: &Path| if has_mounts { inside.is_guarded(path) } else { findings.roles.contains_key(path) };
            notices.extend(git::ssh_hint(&inside));
            notices.extend(self.sweep.run([disarmed, std::mem::take(&mut self.disarmed)].concat(), &is_guarded));
            notices.extend(findings.settings.iter().filter_map(|settings| settings.dropped_hooks(&inside)));
            notices.extend(findings.settings.into_iter().filter_map(|settings| settings.conclude(&inside)));
        }
        // A control group can be removed only once it is empty.
        if self.memory.is_some() {
            self.init.kill()
        } else {
            self.init.dismiss()
        }
        Ending { status, notices, misses: std::mem::take(&mut self.misses) }
    }

    fn resume(&mut self) {
        self.handle.send(&Request::Resume { foreground: self.terminal.as_mut().is_some_and(Terminal::lend) });
    }

    fn follow_command(&mut self) -> Outcome {
        let mut stop = None;
        loop {
            match self.events.receive() {
                Ok((Event::Stopped(signal), _)) => {
                    stop = self.terminal.as_mut().and_then(|terminal| terminal.follow_stop(signal));
                    if stop.is_some() { self.handle.send(&Request::Freeze) } else { self.resume() }
                }
                Ok((Event::Frozen, _)) => {
                    // The watch is about to stop with us, and may miss much.
                    self.watch.iter().for_each(Watch::rest);
                    stop.take().into_iter().for_each(sys::suspend_job);
                    self.watch.iter().for_each(Watch::rest);
                    self.resume();
                }
                Ok((Event::Disarmed(notice), _)) => self.disarmed.push(notice),
                Ok((Event::Ended(outcome, misses), _)) => {
                    self.misses = misses;
                    return outcome;
                }
                _ => {
                    self.init.kill();
                    let notice = Some("The sandbox was killed from outside, or for lack of memory.".into());
                    return Outcome { status: 128 + libc::SIGKILL as u8, notice };
                }
            }
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if self.started {
            self.handle.kill();
            let outcome = self.follow_command();
            self.conclude(outcome);
        }
        self.init.kill();
        self.watch.take().map(Watch::finish);
    }
}

/// The sandbox's first process. When it goes, the kernel kills all the others.
struct Init(Option<Pid>);

impl Init {
    fn spawn() -> Spawned {
        let (events, theirs) = Channel::pair()?;
        Ok((Self(Some(sys::spawn_init(theirs.as_fd())?)), events))
    }

    fn kill(&mut self) {
        if let Some(pid) = self.0.take() {
            let _ = process::kill_process(pid, Signal::KILL);
            sys::reap(pid);
        }
    }

    /// Init is alone by now. Taking its namespaces apart is slow, and nobody needs to wait for that.
    fn dismiss(&mut self) {
        if let Some(pid) = self.0.take() {
            let _ = process::kill_process(pid, Signal::KILL);
            let _ = thread::Builder::new().spawn(move || sys::reap(pid));
        }
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Signals the command from any thread. Once the command has ended it does nothing.
#[derive(Clone)]
pub struct Handle(Arc<Mutex<Channel>>);

impl Handle {
    /// Sends `signal` to the command's process group. Before the start, it ends the run as that signal would.
    pub fn signal(&self, signal: i32) {
        self.send(&Request::Signal(signal));
    }

    /// Kills every process in the sandbox.
    pub fn kill(&self) {
        self.signal(libc::SIGKILL);
    }

    fn send(&self, request: &Request) {
        // If init is gone, `wait` says so.
        let _ = self.0.lock().send(request, &[]);
    }
}
