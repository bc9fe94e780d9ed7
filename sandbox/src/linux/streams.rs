//! The command's standard streams. Through `/proc/self/fd` it can open each anew, with any access that the file's mode
//! allows, so it gets a pipe in place of a file. The kernel allows that open only to the stream's owner, so a command
//! that runs as another user than we do needs some help to write to `/dev/stderr`.

use std::{
    fs::{File, Metadata, Permissions},
    io::{self, IsTerminal, PipeReader, Seek, SeekFrom, Write},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::{FileExt, FileTypeExt, MetadataExt, PermissionsExt, fchown},
    },
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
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

/// A folder's descriptor would lead to every file of the host.
pub(super) fn has_folder(streams: &[OwnedFd; 3]) -> bool {
    streams.iter().flat_map(rustix::fs::fstat).any(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode).is_dir())
}

/// Streams as the command gets them. End it after the command has ended.
#[derive(Default)]
pub(super) struct Loan {
    terminals: Vec<(File, u32)>,
    input: Option<Input>,
    outputs: Vec<JoinHandle<io::Result<()>>>,
}

impl Loan {
    /// `other_user` is the command's, if that is not ours.
    pub(super) fn to(other_user: Option<u32>, streams: &mut [OwnedFd; 3]) -> io::Result<Self> {
        let mut loan = Self::default();
        let mut relayed: Option<(Metadata, OwnedFd)> = None;
        for (number, stream) in streams.iter_mut().enumerate() {
            let mut file = File::from(stream.try_clone()?);
            let metadata = file.metadata()?;
            if metadata.is_file() || metadata.file_type().is_block_device() {
                let is_same =
                    |(first, _): &&(Metadata, _)| (first.dev(), first.ino()) == (metadata.dev(), metadata.ino());
                if let Some((_, pipe)) = relayed.as_ref().filter(is_same) {
                    *stream = pipe.try_clone()?;
                    continue;
                }
                let (mut reader, writer) = io::pipe()?;
                other_user.map_or(Ok(()), |uid| fchown(&writer, Some(uid), None))?;
                if number == 0 {
                    *stream = reader.try_clone()?.into();
                    loan.input = Some(Input::feed(file, reader, writer)?);
                } else {
                    // As `dyn`, it is read and not spliced: a splice that waits undoes other writers' progress.
                    let relay = move || io::copy(&mut reader as &mut dyn io::Read, &mut file).map(drop);
                    loan.outputs.push(thread::Builder::new().spawn(relay)?);
                    *stream = writer.into();
                    relayed = Some((metadata, stream.try_clone()?));
                }
            } else if let Some(uid) = other_user.filter(|uid| *uid != metadata.uid()) {
                if metadata.file_type().is_fifo() && is_nameless(&file) {
                    // Nobody can reach a pipe but through a process that holds it.
                    let _ = file.set_permissions(Permissions::from_mode(0o666));
                } else if file.is_terminal() && fchown(&file, Some(uid), None).is_ok() {
                    loan.terminals.push((file, metadata.uid()));
                }
            }
        }
        Ok(loan)
    }

    /// Fails if a file could not be read or written in full.
    pub(super) fn end(&mut self) -> io::Result<()> {
        for (terminal, owner) in self.terminals.drain(..) {
            let _ = fchown(terminal, Some(owner), None);
        }
        let read = self.input.take().map_or(Ok(()), Input::end);
        self.outputs.drain(..).flat_map(JoinHandle::join).fold(read, Result::and)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// A file that is fed to the command. Its position moves only by what the command reads, as `while read` relies on.
struct Input {
    pipe: PipeReader,
    is_over: Arc<AtomicBool>,
    /// Gives the file, and the position up to which it was fed.
    thread: JoinHandle<io::Result<(File, u64)>>,
}

impl Input {
    fn feed(mut file: File, pipe: PipeReader, mut writer: io::PipeWriter) -> io::Result<Self> {
        let (mut position, is_over) = (file.stream_position()?, Arc::new(AtomicBool::new(false)));
        let must_stop = is_over.clone();
        let thread = thread::Builder::new().spawn(move || {
            let mut piece = vec![0; 64 << 10];
            while !must_stop.load(Ordering::Relaxed)
                && let length @ 1.. = file.read_at(&mut piece, position)?
            {
                writer.write_all(&piece[..length])?;
                position += length as u64;
            }
            Ok((file, position))
        })?;
        Ok(Self { pipe, is_over, thread })
    }

    fn end(self) -> io::Result<()> {
        let Self { mut pipe, is_over, thread } = self;
        is_over.store(true, Ordering::Relaxed);
        // The command shares this setting, and Node turns it on.
        rustix::io::ioctl_fionbio(&pipe, false)?;
        let unread = io::copy(&mut pipe, &mut io::sink())?;
        let (mut file, fed) = thread.join().map_err(|_| io::ErrorKind::Other)??;
        file.seek(SeekFrom::Start(fed.saturating_sub(unread))).map(drop)
    }
}

fn is_nameless(pipe: &File) -> bool {
    const PIPEFS_MAGIC: u32 = 0x5049_5045;
    rustix::fs::fstatfs(pipe).is_ok_and(|file_system| file_system.f_type as u32 == PIPEFS_MAGIC)
}
