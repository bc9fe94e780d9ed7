//! Moves bytes between two bare sockets, so that they never enter this process.
//!
//! Each socket is watched only for what the tunnel waits for. Otherwise every packet from a fast sender would wake the
//! process while a slow receiver has no room.

use std::future::poll_fn;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::coop::poll_proceed;

const PIPE_SIZE: usize = 1 << 20;
const MAX_SPARE_PIPES: usize = 8;

/// Empty pipes. A tunnel holds one only while bytes are in it, so idle tunnels cost no more than their sockets.
static SPARE_PIPES: Mutex<Vec<Pipe>> = Mutex::new(Vec::new());

struct Pipe {
    outlet: OwnedFd,
    inlet: OwnedFd,
}

/// One direction.
enum Flow {
    Reading,
    /// With the bytes that are in the pipe.
    Writing(Pipe, usize),
    Ended,
}

/// `admit` is asked about each piece from the first socket, after it has been read and before it is written.
pub(crate) async fn join(sockets: &[TcpStream; 2], mut admit: impl FnMut(usize) -> io::Result<()>) -> io::Result<()> {
    // Each flow has the index of the socket that it reads from.
    let (mut flows, mut are_due) = ([Flow::Reading, Flow::Reading], [false; 2]);
    let mut watches: [Option<(Interest, AsyncFd<BorrowedFd<'_>>)>; 2] = [None, None];
    poll_fn(|cx| {
        loop {
            for (this, other) in [(0, 1), (1, 0)] {
                let reads = matches!(flows[this], Flow::Reading).then_some(Interest::READABLE);
                let writes = matches!(flows[other], Flow::Writing(..)).then_some(Interest::WRITABLE);
                let wanted = reads.into_iter().chain(writes).reduce(Interest::add);
                if watches[this].as_ref().map(|(interest, _)| *interest) != wanted {
                    // A socket can be watched only once at a time.
                    watches[this] = None;
                    #[expect(
                        deprecated,
                        reason = "that is for a descriptor which could close first, and this one is borrowed"
                    )]
                    let watch =
                        |interest| AsyncFd::with_interest(sockets[this].as_fd(), interest).map(|fd| (interest, fd));
                    watches[this] = wanted.map(watch).transpose()?;
                }
                let Some((_, socket)) = &watches[this] else { continue };
                if reads.is_some() && socket.poll_read_ready(cx)?.map(|mut ready| ready.clear_ready()).is_ready() {
                    are_due[this] = true;
                }
                if writes.is_some() && socket.poll_write_ready(cx)?.map(|mut ready| ready.clear_ready()).is_ready() {
                    are_due[other] = true;
                }
            }
            if are_due == [false; 2] {
                return if matches!(flows, [Flow::Ended, Flow::Ended]) { Poll::Ready(Ok(())) } else { Poll::Pending };
            }
            while are_due != [false; 2] {
                ready!(take_turn(cx));
                are_due[0] = are_due[0] && flows[0].step(&sockets[0], &sockets[1], &mut admit)?;
                are_due[1] = are_due[1] && flows[1].step(&sockets[1], &sockets[0], &mut |_| Ok(()))?;
            }
        }
    })
    .await
}

/// Other tasks must get theirs, however fast both peers are.
fn take_turn(cx: &mut Context<'_>) -> Poll<()> {
    poll_proceed(cx).map(|turn| turn.made_progress())
}

impl Flow {
    /// Moves one piece, and says whether it can go on without waiting.
    fn step(
        &mut self,
        from: &TcpStream,
        to: &TcpStream,
        admit: &mut dyn FnMut(usize) -> io::Result<()>,
    ) -> io::Result<bool> {
        let (pipe, left, moved) = match std::mem::replace(self, Self::Reading) {
            Self::Reading => {
                let spare = SPARE_PIPES.lock().pop();
                let pipe = spare.map_or_else(Pipe::new, Ok)?;
                let moved = transfer(from, &pipe.inlet, PIPE_SIZE)?;
                match moved {
                    Some(0) => *self = to.shutdown(Shutdown::Write).map(|()| Self::Ended)?,
                    Some(count) => admit(count)?,
                    None => {}
                }
                (pipe, moved.unwrap_or(0), moved)
            }
            Self::Writing(pipe, left) => {
                let moved = transfer(&pipe.outlet, to, left)?;
                (pipe, left - moved.unwrap_or(0), moved)
            }
            Self::Ended => {
                *self = Self::Ended;
                return Ok(false);
            }
        };
        if left > 0 {
            *self = Self::Writing(pipe, left);
        } else {
            let mut spares = SPARE_PIPES.lock();
            if spares.len() < MAX_SPARE_PIPES {
                spares.push(pipe);
            }
        }
        Ok(moved > Some(0))
    }
}

/// `None` if it would have to wait.
fn transfer(from: impl AsFd, to: impl AsFd, most: usize) -> io::Result<Option<usize>> {
    match splice(from, None, to, None, most, SpliceFlags::MOVE | SpliceFlags::NONBLOCK) {
        Err(rustix::io::Errno::AGAIN) => Ok(None),
        moved => Ok(Some(moved?)),
    }
}

impl Pipe {
    fn new() -> io::Result<Self> {
        let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        // Past the user's quota the pipe stays small, which is only slower.
        let _ = fcntl_setpipe_size(&inlet, PIPE_SIZE);
        Ok(Self { outlet, inlet })
    }
}
