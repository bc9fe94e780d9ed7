//! Keeps the guards in place while the user works beside the command.
//!
//! A guard is a mount on a name, and the kernel drops it when the user's editor renames a new file over that name. So
//! Tollgate watches the folders, and lays the guard again. In between, the command could open the bare file. The kernel
//! queues the event of an open before that open returns, so whoever empties the queue before passing on the command's
//! bytes knows in time.

mod activity;
mod breach;
mod folder;
mod names;
mod queue;
mod saves;
mod state;

use std::{
    collections::BTreeMap,
    io::{self, PipeReader, PipeWriter},
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
    sync::Arc,
    thread::{self, JoinHandle},
    time::Instant,
};

use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
};

use self::{breach::Breach, state::State};
use super::{
    Handle,
    filler::Fillers,
    git::PrivateSettings,
    guards::{Guards, Role},
    inside::Inside,
    sys,
};

/// Shared with whoever passes on the command's bytes.
pub(super) struct Shared {
    /// The state until the run is over, and the message of a breach, which holds back the command's last bytes too.
    state: Mutex<(Option<State>, Option<String>)>,
    sandbox: Handle,
}

impl Shared {
    /// Whether bytes that the command has sent up to now may leave. Once it is not, the sandbox is killed.
    pub(super) fn may_send(&self) -> bool {
        self.work(State::catch_up)
    }

    fn work(&self, work: fn(&mut State) -> Result<(), Breach>) -> bool {
        let (state, breach) = &mut *self.state.lock();
        if let (Some(state), None) = (state, &breach)
            && let Err(found) = work(state)
        {
            *breach = Some(format!("The run was ended: {found}"));
            self.sandbox.kill();
        }
        breach.is_none()
    }

    fn with_state<T>(&self, action: impl FnOnce(&mut State) -> T) -> Option<T> {
        self.state.lock().0.as_mut().map(action)
    }

    fn keep_watch(&self, queue: &OwnedFd, listener: Option<&OwnedFd>, stop: &PipeReader) {
        loop {
            let sources = [Some(stop.as_fd()), Some(queue.as_fd()), listener.map(AsFd::as_fd)].into_iter().flatten();
            let mut sources: Vec<_> = sources.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
            let patience = self.with_state(|state| state.patience().try_into().ok()).flatten();
            if retry_on_intr(|| poll(&mut sources, patience.as_ref())) == Ok(0) {
                self.work(State::rest);
            }
            let call = sources.get(2).map_or(PollFlags::empty(), PollFd::revents);
            if !self.may_send() || !sources[0].revents().is_empty() || call.contains(PollFlags::HUP) {
                return;
            }
            if let Some(listener) = listener.filter(|_| call.contains(PollFlags::IN)) {
                // No event may be read between the note and the call. The caller may have been killed meanwhile.
                self.with_state(|state| sys::let_call_go_on(listener.as_fd(), |call| state.note_call(call)));
            }
        }
    }
}

pub(super) struct Watch {
    pub shared: Arc<Shared>,
    /// A secret could come to light, so the command's bytes must wait for [`Shared::may_send`].
    pub guards_secrets: bool,
    pub queue: Arc<OwnedFd>,
    /// Closing the pipe stops the thread.
    thread: Option<(PipeWriter, JoinHandle<()>)>,
}

/// What the watch leaves for the end of the run.
#[derive(Default)]
pub(super) struct Findings {
    /// Why the run was ended.
    pub breach: Option<String>,
    pub notices: Vec<String>,
    pub settings: Vec<PrivateSettings>,
    pub roles: BTreeMap<PathBuf, Role>,
    /// They stay until the sweep is done.
    _fillers: Fillers,
}

impl Watch {
    /// Must be called before the mounts are made, so that no change falls between the two.
    pub(super) fn over(guards: Guards, env: &[u8], sandbox: Handle) -> io::Result<Option<Self>> {
        let is_in_sight = |path: &PathBuf| path.parent().is_some_and(|folder| guards.view.is_visible(folder));
        if guards.hidden.is_empty() && !guards.roles.keys().any(is_in_sight) {
            return Ok(None);
        }
        let has_token = guards.settings.iter().any(|settings| settings.has_token);
        let guards_secrets = guards.has_sealed_secret || !guards.hidden.is_empty() || has_token;
        let state = State::new(guards, env)?;
        let queue = Arc::new(state.queue.0.try_clone()?);
        let shared = Arc::new(Shared { state: Mutex::new((Some(state), None)), sandbox });
        Ok(Some(Self { shared, guards_secrets, queue, thread: None }))
    }

    /// Without a `listener`, nobody hears of the command's mount namespaces, so it is taken to have one.
    pub(super) fn start(&mut self, inside: Arc<Inside>, listener: Option<OwnedFd>) -> io::Result<()> {
        self.shared.with_state(|state| state.inside = Some(inside));
        self.shared.may_send();
        self.shared.with_state(|state| {
            (state.has_started, state.hears_calls) = (true, listener.is_some());
            (state.has_nested, state.nested_since) = (listener.is_none(), listener.is_none().then(Instant::now));
        });
        let ((stop, stopper), shared, queue) = (io::pipe()?, self.shared.clone(), self.queue.clone());
        let thread = thread::Builder::new().spawn(move || shared.keep_watch(&queue, listener.as_ref(), &stop))?;
        self.thread = Some((stopper, thread));
        Ok(())
    }

    pub(super) fn rest(&self) {
        self.shared.work(State::rest);
    }

    /// Call it once the command's processes are gone.
    pub(super) fn finish(mut self) -> Findings {
        if let Some((stopper, thread)) = self.thread.take() {
            drop(stopper);
            let _ = thread.join();
        }
        let (state, breach) = &mut *self.shared.state.lock();
        if let Some(state) = state.as_mut().filter(|_| breach.is_some()) {
            state.guard_all_again();
        }
        let Some(State { notices, settings, roles, fillers, .. }) = state.take() else { return Findings::default() };
        Findings { breach: breach.clone(), notices: notices.into_iter().collect(), settings, roles, _fillers: fillers }
    }
}
