//! Joins the two halves of an upgraded connection.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::io::InspectReader;
use tollgate_net::pump;
use tollgate_net::wire::Wire;

use crate::secret::scrub::{Needles, Scrubber};

/// A server's frames are not masked, and compression was not offered, so an echo shows in the bytes as they are.
pub(crate) async fn join(
    client: Wire,
    server: Wire,
    needles: Option<Arc<Needles>>,
    mut count: impl FnMut(usize),
) -> io::Result<()> {
    let Some(needles) = needles else {
        // A bare socket would be spliced, and lose its time limit for writes.
        pump::join(Wire::layered(client), server, count).await;
        return Ok(());
    };
    let ((from_client, mut to_client), (mut from_server, mut to_server)) =
        (tokio::io::split(client), tokio::io::split(server));
    let outward = async {
        tokio::io::copy(&mut InspectReader::new(from_client, |bytes| count(bytes.len())), &mut to_server).await?;
        to_server.shutdown().await
    };
    let inward = async {
        let (mut scrubber, mut chunk) = (Scrubber::new(needles), Vec::with_capacity(16 * 1024));
        loop {
            chunk.clear();
            let last = from_server.read_buf(&mut chunk).await? == 0;
            scrubber.scrub(&mut chunk, last);
            to_client.write_all(&chunk).await?;
            if last {
                return to_client.shutdown().await;
            }
            to_client.flush().await?;
        }
    };
    tokio::try_join!(outward, inward).map(drop)
}
