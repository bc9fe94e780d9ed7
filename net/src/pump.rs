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
        if a.bare().is_some() && b.bare().is_some() {
            let (sockets, check) = ([a.take_socket()?, b.take_socket()?], a.checker());
            return crate::splice::join(&sockets, |bytes| check().map(|()| count(bytes))).await;
        }
        tokio::try_join!(a.flush(), b.flush())?;
        let mut a = InspectReader::new(a, |bytes| count(bytes.len()));
        tokio::io::copy_bidirectional_with_sizes(&mut a, &mut b, COPY_BUFFER, COPY_BUFFER).await.map(drop)
    }
    .await;
}
