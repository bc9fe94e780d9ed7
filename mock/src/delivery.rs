//! How a reply goes out, whatever it says: timing, compression and faults.

use std::{io, time::Duration};

use async_compression::{
    Level,
    tokio::write::{BrotliEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder},
};
use bytes::Bytes;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::Gate;

/// The methods that [`origin::Response`](crate::origin::Response) and [`provider::Reply`](crate::provider::Reply)
/// have in common.
pub struct Delivered<T> {
    pub(crate) content: T,
    pub(crate) delivery: Delivery,
}

#[derive(Default)]
pub(crate) struct Delivery {
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) delay: Duration,
    pub(crate) gate: Option<Gate>,
    pub(crate) reset: bool,
    pub(crate) pace: Duration,
    pub(crate) gate_after: Option<(usize, Gate)>,
    pub(crate) cut_after: Option<usize>,
    pub(crate) encoding: Option<Encoding>,
    /// Dropped when the reply ends or its client leaves.
    pub(crate) guard: Option<Box<dyn Send + Sync>>,
}

impl<T> Delivered<T> {
    pub(crate) fn of(content: T) -> Self {
        Self { content, delivery: Delivery::default() }
    }

    /// Adds a header. A `content-type` given here replaces the default one.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.delivery.headers.push((name.into(), value.into()));
        self
    }

    /// Waits before sending the head.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delivery.delay = delay;
        self
    }

    /// Sends nothing until the gate opens.
    pub fn held(mut self, gate: &Gate) -> Self {
        self.delivery.gate = Some(gate.clone());
        self
    }

    /// Sends the head and this many chunks (one event is one chunk), and the rest when the gate opens.
    pub fn held_after(mut self, chunks: usize, gate: &Gate) -> Self {
        self.delivery.gate_after = Some((chunks, gate.clone()));
        self
    }

    /// Waits between chunks.
    pub fn pace(mut self, gap: Duration) -> Self {
        self.delivery.pace = gap;
        self
    }

    /// Sends the head and this many chunks, then drops the connection without ending the body.
    pub fn cut_after(mut self, chunks: usize) -> Self {
        self.delivery.cut_after = Some(chunks);
        self
    }

    /// Reads the request, then resets the connection without a word.
    pub fn reset_before_head(mut self) -> Self {
        self.delivery.reset = true;
        self
    }

    /// Compresses the body, whatever the client accepts. Each chunk is flushed, so it can be decoded on arrival.
    pub fn encoded(mut self, encoding: Encoding) -> Self {
        self.delivery.encoding = Some(encoding);
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

impl Encoding {
    pub const ALL: [Self; 4] = [Self::Gzip, Self::Deflate, Self::Brotli, Self::Zstd];

    /// As in `content-encoding`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Deflate => "deflate",
            Self::Brotli => "br",
            Self::Zstd => "zstd",
        }
    }

    pub(crate) async fn compress(self, chunks: Vec<Bytes>) -> io::Result<Vec<Bytes>> {
        let sink = Vec::new();
        match self {
            Self::Gzip => compress(GzipEncoder::new(sink), GzipEncoder::get_mut, chunks).await,
            Self::Deflate => compress(ZlibEncoder::new(sink), ZlibEncoder::get_mut, chunks).await,
            Self::Brotli => {
                compress(BrotliEncoder::with_quality(sink, Level::Precise(4)), BrotliEncoder::get_mut, chunks).await
            }
            Self::Zstd => compress(ZstdEncoder::new(sink), ZstdEncoder::get_mut, chunks).await,
        }
    }
}

async fn compress<E: AsyncWrite + Unpin>(
    mut encoder: E,
    output: fn(&mut E) -> &mut Vec<u8>,
    chunks: Vec<Bytes>,
) -> io::Result<Vec<Bytes>> {
    let mut compressed = Vec::with_capacity(chunks.len());
    for (index, chunk) in chunks.iter().enumerate() {
        encoder.write_all(chunk).await?;
        if index + 1 < chunks.len() { encoder.flush().await } else { encoder.shutdown().await }?;
        compressed.push(std::mem::take(output(&mut encoder)).into());
    }
    Ok(compressed)
}
