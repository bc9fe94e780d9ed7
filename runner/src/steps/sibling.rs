//! Sandboxes beside the agent's. They see its workspace, read-only, and it sees nothing of them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use secrecy::{ExposeSecret, SecretString};
use tollgate_outputs::Workspace;
use tollgate_sandbox::{ENDED_BY_GUARD, Handle, Spec};
use tollgate_workflow::mcp::Invocation;

use super::image::Container;
use super::trusted;
use crate::session::Attach;

const READING_TIME: Duration = Duration::from_secs(120);
const STDERR_TAIL_BYTES: u64 = 2000;

pub(super) struct Siblings {
    /// All but the command and its streams.
    pattern: Spec,
    /// Puts a sandbox on the run's proxy. `None`: it has no network.
    attach: Option<Attach>,
    live: Arc<(Mutex<Live>, Condvar)>,
    pub(super) secrets: Vec<SecretString>,
    /// Where a command that holds one of the secrets starts.
    trusted: Option<PathBuf>,
}

#[derive(Default)]
struct Live {
    handles: BTreeMap<u64, Handle>,
    started: u64,
    is_closed: bool,
}

pub(super) struct Sibling {
    handle: Handle,
    status: Receiver<io::Result<u8>>,
    stderr: File,
}

impl Siblings {
    pub(super) fn new(
        pattern: Spec,
        attach: Option<Attach>,
        secrets: Vec<SecretString>,
        trusted: Option<PathBuf>,
    ) -> Arc<Self> {
        Arc::new(Self { pattern, attach, live: Arc::default(), secrets, trusted })
    }

    /// Gives its standard output too.
    pub(super) fn start(
        &self,
        invocation: &Invocation,
        container: Option<Container>,
        stdin: OwnedFd,
    ) -> io::Result<(Sibling, PipeReader)> {
        let ((stdout, writer), stderr, pattern) = (io::pipe()?, tempfile::tempfile()?, &self.pattern);
        let own = invocation.env.iter().map(|(name, value)| (name.into(), value.into()));
        let files = invocation.files.iter().map(|(path, text)| (path.into(), text.clone().into_bytes()));
        let mut spec = Spec {
            command: invocation.command.iter().map(Into::into).collect(),
            env: pattern.env.iter().cloned().chain(own).collect::<BTreeMap<OsString, OsString>>().into_iter().collect(),
            workdir: pattern.workdir.clone(),
            workdir_read_only: true,
            read: pattern.read.iter().chain(container.iter().flat_map(|it| &it.read)).cloned().collect(),
            image: container.map(|it| it.image),
            write: pattern.write.clone(),
            key_files: pattern.key_files.clone(),
            masked: pattern.masked.clone(),
            protected: pattern.protected.clone(),
            secrets: pattern.secrets.clone(),
            revealed: pattern.revealed.clone(),
            unsearched: pattern.unsearched.clone(),
            processes: pattern.processes,
            files: pattern.files.iter().cloned().chain(files).collect(),
            addresses: pattern.addresses.clone(),
            stdin: Some(stdin),
            stdout: Some(writer.into()),
            stderr: Some(stderr.try_clone()?.into()),
            ..Spec::default()
        };
        let Invocation { command, env, files, .. } = invocation;
        let texts = command.iter().chain(env.values()).chain(files.iter().map(|(_, text)| text));
        if let Some(copy) =
            self.trusted.as_ref().filter(|_| spec.image.is_none() && trusted::holds_any(texts, &self.secrets))
        {
            let [from, to] = [&spec.workdir, copy].map(|folder| format!("{}/", folder.display()));
            let paths = spec.env.iter_mut().filter(|(name, _)| name == "PATH").map(|(_, value)| value);
            for text in spec.command.iter_mut().chain(paths) {
                *text = text.to_string_lossy().replace(&from, &to).into();
            }
            spec.read.push(std::mem::replace(&mut spec.workdir, copy.clone()));
        }
        // Its search of the workspace can be long, and must not keep the run from ending.
        let mut sandbox = tollgate_sandbox::prepare(spec).map_err(io::Error::other)?;
        let mut live = self.live.0.lock();
        if live.is_closed {
            return Err(io::Error::other("the run has ended"));
        }
        self.attach.as_ref().map_or(Ok(()), |attach| attach(&sandbox))?;
        sandbox.start().map_err(io::Error::other)?;
        live.started += 1;
        let (number, handle, shared, (ended, status)) =
            (live.started, sandbox.handle(), self.live.clone(), mpsc::channel());
        live.handles.insert(number, handle.clone());
        thread::spawn(move || {
            let ending = sandbox.wait().map_err(io::Error::other);
            // The agent's own sandbox says the rest, but only this one knows why it was ended.
            let broken = ending.iter().filter(|ending| ending.status == ENDED_BY_GUARD);
            broken.flat_map(|ending| &ending.notices).for_each(super::actions::note);
            drop(ended.send(ending.map(|ending| ending.status)));
            shared.0.lock().handles.remove(&number);
            shared.1.notify_all();
        });
        Ok((Sibling { handle, status, stderr }, stdout))
    }

    /// Runs a command to its end. Past `limit` it is stopped, and one byte more than that is given.
    pub(super) fn output(&self, invocation: &Invocation, limit: usize) -> io::Result<Vec<u8>> {
        let started = File::open("/dev/null").and_then(|nothing| self.start(invocation, None, nothing.into()));
        let (mut sibling, stdout) = started?;
        let handle = sibling.handle.clone();
        let reading = thread::spawn(move || {
            let mut printed = Vec::new();
            let read = stdout.take(limit as u64 + 1).read_to_end(&mut printed);
            if printed.len() > limit {
                handle.kill();
            }
            read.map(|_| printed)
        });
        let Ok(status) = sibling.status.recv_timeout(invocation.timeout) else {
            sibling.handle.kill();
            return Err(io::Error::other(format!("it was stopped after {} s", invocation.timeout.as_secs())));
        };
        let printed = reading.join().map_err(|_| io::Error::other("its output was lost"))??;
        match status? {
            status if status == 0 || printed.len() > limit => Ok(printed),
            status => Err(io::Error::other(format!("{} (status {status})", sibling.stderr_tail(&self.secrets)))),
        }
    }

    /// When this returns, none is running and none will start.
    pub(super) fn stop(&self) {
        let mut live = self.live.0.lock();
        live.is_closed = true;
        live.handles.values().for_each(Handle::kill);
        self.live.1.wait_while(&mut live, |live| !live.handles.is_empty());
    }
}

impl Sibling {
    /// The end of its standard error. The agent can choose where that begins, so it is masked before it is cut.
    pub(super) fn stderr_tail(&mut self, secrets: &[SecretString]) -> String {
        let secrets = Vec::from_iter(secrets.iter().map(|secret| secret.expose_secret().as_bytes()));
        let start = self.stderr.metadata().map_or(0, |about| about.len().saturating_sub(STDERR_TAIL_BYTES));
        let before = start.min(secrets.iter().map(|secret| secret.len() as u64).max().unwrap_or(0));
        let (mut words, sought) = (Vec::new(), self.stderr.seek(SeekFrom::Start(start - before)));
        drop(sought.and_then(|_| (&self.stderr).take(before + STDERR_TAIL_BYTES).read_to_end(&mut words)));
        let mut masked = words.clone();
        for secret in secrets {
            let places = (0..words.len()).filter(|at| words[*at..].starts_with(secret));
            places.for_each(|at| masked[at..at + secret.len()].fill(b'*'));
        }
        String::from_utf8_lossy(masked.get(before as usize..).unwrap_or_default()).trim().to_owned()
    }
}

impl Workspace for Siblings {
    fn run(&self, command: &[&str], limit: usize) -> io::Result<Vec<u8>> {
        let command = command.iter().map(|word| (*word).to_owned()).collect();
        self.output(&Invocation { command, timeout: READING_TIME, ..Invocation::default() }, limit)
    }
}
