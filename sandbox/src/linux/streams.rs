//! The command's standard streams. Writing to `/dev/stderr` opens the stream anew, which the kernel allows only to
//! its owner, so a command that runs as another user than we do needs some help.

use std::{
    fs::{File, Metadata, Permissions},
    io::{self, IsTerminal},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, fchown},
    },
    thread::{self, JoinHandle},
};

use crate::Spec;

pub(super) fn take(spec: &mut Spec) -> io::Result<[OwnedFd; 3]> {
    let or_ours = |given: Option<OwnedFd>, ours: BorrowedFd<'_>| given.map_or_else(|| ours.try_clone_to_owned(), Ok);
    Ok([
        or_ours(spec.stdin.take(), io::stdin().as_fd())?,
        or_ours(spec.stdout.take(), io::stdout().as_fd())?,
        or_ours(spec.stderr.take(), io::stderr().as_fd())?,
    ])
}

/// Streams opened up to another user. Drop it after the command has ended.
#[derive(Default)]
pub(super) struct Loan {
    terminals: Vec<(File, u32)>,
    relays: Vec<JoinHandle<()>>,
}

impl Loan {
    pub(super) fn to(uid: u32, streams: &mut [OwnedFd; 3]) -> io::Result<Self> {
        let mut loan = Self::default();
        let mut relayed: Option<(Metadata, OwnedFd)> = None;
        for (number, stream) in streams.iter_mut().enumerate() {
            let mut file = File::from(stream.try_clone()?);
            let metadata = file.metadata()?;
            if metadata.uid() == uid {
                continue;
            }
            if metadata.file_type().is_fifo() && is_nameless(&file) {
                // Nobody can reach a pipe but through a process that holds it.
                let _ = file.set_permissions(Permissions::from_mode(0o666));
            } else if file.is_terminal() && fchown(&file, Some(uid), None).is_ok() {
                loan.terminals.push((file, metadata.uid()));
            } else if metadata.is_file() && number > 0 {
                *stream = match &relayed {
                    Some((first, pipe)) if (first.dev(), first.ino()) == (metadata.dev(), metadata.ino()) => {
                        pipe.try_clone()?
                    }
                    _ => {
                        let (mut reader, writer) = io::pipe()?;
                        fchown(&writer, Some(uid), None)?;
                        // As `dyn`, it is read and not spliced: a splice that waits undoes other writers' progress.
                        let relay = move || drop(io::copy(&mut reader as &mut dyn io::Read, &mut file));
                        loan.relays.push(thread::Builder::new().spawn(relay)?);
                        writer.into()
                    }
                };
                relayed = Some((metadata, stream.try_clone()?));
            }
        }
        Ok(loan)
    }
}

fn is_nameless(pipe: &File) -> bool {
    const PIPEFS_MAGIC: u32 = 0x5049_5045;
    rustix::fs::fstatfs(pipe).is_ok_and(|file_system| file_system.f_type as u32 == PIPEFS_MAGIC)
}

impl Drop for Loan {
    fn drop(&mut self) {
        for (terminal, owner) in &self.terminals {
            let _ = fchown(terminal, Some(*owner), None);
        }
        for relay in self.relays.drain(..) {
            let _ = relay.join();
        }
    }
}
