//! Moves bytes both ways between two connections.

use std::io;

use tokio::io::AsyncWriteExt;
use tokio_util::io::InspectReader;

use crate::wire::Wire;

const COPY_BUFFER: usize = 32 * 1024;

/// Ends when both directions have, or either side fails. There is nobody to report a failure to but the peers, who
/// see the close. `count` is told of the bytes that go from the client `a` to `b`.
pub async fn join(mut a: Wire, mut b: Wire, mut count: impl FnMut(usize)) {
    let _: io::Result<()> = async {
        let early = a.take_unread();
        count(early.len());
        b.write_all(&early).await?;
        a.write_all(&b.take_unread()).await?;
        #[cfg(target_os = "linux")]
        if let (Some(from_a), Some(from_b)) = (a.bare(), b.bare()) {
            let check = a.checker();
            let outward = splice::pump(from_a, from_b, |bytes| check().map(|()| count(bytes)));
            return tokio::try_join!(outward, splice::pump(from_b, from_a, |_| Ok(()))).map(drop);
        }
        tokio::try_join!(a.flush(), b.flush())?;
        let mut a = InspectReader::new(a, |bytes| count(bytes.len()));
        tokio::io::copy_bidirectional_with_sizes(&mut a, &mut b, COPY_BUFFER, COPY_BUFFER).await.map(drop)
    }
    .await;
}

/// Between two bare sockets the bytes need never enter this process.
#[cfg(target_os = "linux")]
mod splice {
    use std::io;
    use std::os::fd::{AsFd, OwnedFd};

    use parking_lot::Mutex;
    use rustix::net::{Shutdown, shutdown};
    use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
    use tokio::io::Interest;
    use tokio::net::TcpStream;

    const PIPE_SIZE: usize = 1 << 20;
    const MAX_SPARE_PIPES: usize = 8;

    /// Empty pipes. A tunnel holds one only while bytes are in it, so idle tunnels cost no more than their sockets.
    static SPARE_PIPES: Mutex<Vec<(OwnedFd, OwnedFd)>> = Mutex::new(Vec::new());

    /// `admit` is asked about each piece, after it has been read and before it is written.
    pub(super) async fn pump(
        from: &TcpStream,
        to: &TcpStream,
        mut admit: impl FnMut(usize) -> io::Result<()>,
    ) -> io::Result<()> {
        loop {
            from.readable().await?;
            let spare = SPARE_PIPES.lock().pop();
            let (outlet, inlet) = spare.map_or_else(new_pipe, Ok)?;
            let filled = from.try_io(Interest::READABLE, || transfer(from, &inlet, PIPE_SIZE));
            let mut left = *filled.as_ref().unwrap_or(&0);
            if left > 0 {
                admit(left)?;
            }
            while left > 0 {
                left -= to.async_io(Interest::WRITABLE, || transfer(&outlet, to, left)).await?;
            }
            let mut spares = SPARE_PIPES.lock();
            if spares.len() < MAX_SPARE_PIPES {
                spares.push((outlet, inlet));
            }
            match filled {
                Ok(0) => return Ok(shutdown(to, Shutdown::Write)?),
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                _ => {}
            }
        }
    }

    fn transfer(from: impl AsFd, to: impl AsFd, most: usize) -> io::Result<usize> {
        Ok(splice(from, None, to, None, most, SpliceFlags::MOVE | SpliceFlags::NONBLOCK)?)
    }

    fn new_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
        let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        // Past the user's quota the pipe stays small, which is only slower.
        let _ = fcntl_setpipe_size(&inlet, PIPE_SIZE);
        Ok((outlet, inlet))
    }
}
