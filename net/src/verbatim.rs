//! Passes a compressed stream on as it is, once a decoded copy has shown nothing that a mask would hide.
//!
//! The copy lacks what a format carries beside the content, such as gzip's file name. So the caller also masks the
//! bytes that come out.

use std::collections::VecDeque;
use std::io::{self, Read};

use async_compression::codecs::zstd::params::DParameter;
use async_compression::codecs::{BrotliDecoder, DecodeV2, GzipDecoder, ZlibDecoder, ZstdDecoder};
use async_compression::core::util::{PartialBuffer, WriteBuffer};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};

use crate::body::{self, Body, Encoding};
use crate::mask::Mask;
use crate::memory::{BodyMemory, MAX_BODY};

/// So many of the latest bytes wait. A decoder shows nothing of a zstd block until it has all 128 KiB of it, and a
/// secret can lie across two blocks.
const HELD: usize = 320 * 1024;
/// So much is decoded at a time, however well it was compressed.
const STEP: usize = 64 * 1024;
/// HTTP allows zstd a window of 8 MiB (RFC 9659).
const ZSTD_WINDOW_LOG: u32 = 23;
/// An upload may decode to `MAX_BODY` and this many times its size. It is about twice the most that gzip can reach.
const MAX_RATIO: u64 = 2000;

/// Whether a reply may be text that is still being written, whose reader cannot wait for what is held.
pub fn may_be_live(headers: &HeaderMap) -> bool {
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    !headers.contains_key(CONTENT_LENGTH) && (kind.starts_with("text/") || kind.contains("json"))
}

/// A request's body, searched as far as it can be decoded. A client may label a part of a file as it would the whole.
pub fn upload(body: Body, encoding: Encoding, mask: Mask, mut memory: BodyMemory) -> Body {
    let length = body.size_hint().exact();
    let stream = stream::once(async move {
        let window = if encoding == Encoding::Zstd { 1 << ZSTD_WINDOW_LOG } else { 0 };
        memory.grow(window + encoding.decodes_ahead() + HELD).await;
        let mut upload = Verbatim::new(body.into_data_stream(), encoding, mask);
        (upload.passes_undecodable, upload.search.allowance, upload._memory) = (true, MAX_BODY as u64, Some(memory));
        if encoding == Encoding::Zstd {
            let limit = DParameter::window_log_max(ZSTD_WINDOW_LOG);
            upload.search.decoder = Some(Box::new(ZstdDecoder::new_with_params(&[limit])));
        }
        upload.searched()
    });
    body::with_length(StreamBody::new(stream.flatten().map_ok(Frame::data)).boxed_unsync(), length)
}

pub enum Fault {
    Secret,
    Undecodable,
    TooCostly,
    Source(io::Error),
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Secret => Self::other("its compressed content holds a secret"),
            Fault::Undecodable => Self::other("it is not whole, or not compressed as its Content-Encoding says"),
            Fault::TooCostly => Self::other("its compressed content takes too much memory or time to search"),
            Fault::Source(error) => error,
        }
    }
}

pub struct Verbatim {
    /// `None` once it has ended.
    source: Option<BoxStream<'static, io::Result<Bytes>>>,
    held: VecDeque<u8>,
    search: Search,
    passes_undecodable: bool,
    _memory: Option<BodyMemory>,
}

impl Verbatim {
    pub fn new(source: impl Stream<Item = io::Result<Bytes>> + Send + 'static, encoding: Encoding, mask: Mask) -> Self {
        let decoder: Box<dyn DecodeV2 + Send> = match encoding {
            Encoding::Gzip => Box::new(GzipDecoder::new()),
            Encoding::Deflate => Box::new(ZlibDecoder::new()),
            Encoding::Brotli => Box::new(BrotliDecoder::new()),
            Encoding::Zstd => Box::new(ZstdDecoder::new()),
        };
        let search = Search {
            encoding,
            decoder: Some(decoder),
            is_between: true,
            mask,
            unreturned: Vec::new(),
            allowance: u64::MAX,
        };
        Self { source: Some(Box::pin(source)), held: VecDeque::new(), search, passes_undecodable: false, _memory: None }
    }

    /// Reads until some bytes may go on, or all have been searched.
    pub async fn read_ahead(&mut self) -> Result<(), Fault> {
        while self.held.len() <= HELD
            && let Some(source) = &mut self.source
        {
            let searched = match source.next().await.transpose().map_err(Fault::Source)? {
                Some(bytes) => {
                    self.held.extend(&bytes[..]);
                    self.search.take(&bytes).await
                }
                None => {
                    self.source = None;
                    if self.search.is_between { Ok(()) } else { Err(Fault::Undecodable) }
                }
            };
            match searched {
                Err(Fault::Undecodable) if self.passes_undecodable => self.search.decoder = None,
                searched => searched?,
            }
        }
        Ok(())
    }

    /// The stream, which breaks off well before any secret.
    pub fn searched(self) -> impl Stream<Item = io::Result<Bytes>> + Send {
        stream::try_unfold(self, |mut this| async move {
            this.read_ahead().await?;
            let mut piece = vec![0; this.held.len() - if this.source.is_some() { HELD } else { 0 }];
            this.held.read_exact(&mut piece)?;
            Ok((!piece.is_empty()).then(|| (piece.into(), this)))
        })
    }

    /// The stream with no search, for a caller that will decode and mask it instead.
    pub fn unsearched(self) -> impl Stream<Item = io::Result<Bytes>> + Send {
        stream::iter([Ok(Vec::from(self.held).into())]).chain(stream::iter(self.source).flatten())
    }
}

struct Search {
    encoding: Encoding,
    /// `None` once the search has been given up.
    decoder: Option<Box<dyn DecodeV2 + Send>>,
    /// No member has begun since the last one ended. Whatever follows must be another, or it could hide anything.
    is_between: bool,
    mask: Mask,
    /// What `mask` has been given and is still holding back.
    unreturned: Vec<u8>,
    /// How many more bytes may be decoded. Each byte that arrives adds to it.
    allowance: u64,
}

impl Search {
    async fn take(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let (mut input, mut room) = (PartialBuffer::new(bytes), vec![0; STEP]);
        self.allowance = self.allowance.saturating_add(bytes.len() as u64 * MAX_RATIO);
        while let Some(decoder) = &mut self.decoder {
            if self.is_between && self.encoding == Encoding::Gzip {
                // Some archivers pad their output with zeros.
                input.advance(input.unwritten().iter().take_while(|byte| **byte == 0).count());
            }
            let left = input.unwritten().len();
            if self.is_between && left == 0 {
                break;
            }
            let mut output = WriteBuffer::new_initialized(&mut room);
            let decoded = decoder.decode(&mut input, &mut output);
            let (mut piece, is_full) = (output.written().to_vec(), output.has_no_spare_space());
            let has_moved = !piece.is_empty() || input.unwritten().len() < left;
            self.allowance = self.allowance.checked_sub(piece.len() as u64).ok_or(Fault::TooCostly)?;
            self.unreturned.extend_from_slice(&piece);
            (self.mask)(&mut piece, false);
            if !self.unreturned.starts_with(&piece) {
                return Err(Fault::Secret);
            }
            self.unreturned.drain(..piece.len());
            self.is_between = matches!(decoded, Ok(true));
            match decoded {
                Ok(true) => decoder.reinit().map_err(|_| Fault::Undecodable)?,
                Ok(false) if !is_full && input.unwritten().is_empty() => break,
                Ok(false) if has_moved => {}
                // Only its text tells zstd's refusal of a window from damage, which an upload may have.
                Err(error) if error.to_string().contains("too much memory") => return Err(Fault::TooCostly),
                // With no input, zlib takes it for an error that it has nothing more to give.
                Err(_) if left == 0 => break,
                _ => return Err(Fault::Undecodable),
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use async_compression::Level::Fastest;
    use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder};
    use futures_util::FutureExt;
    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::memory::MemoryLimit;

    const ALL: [Encoding; 4] = [Encoding::Gzip, Encoding::Deflate, Encoding::Brotli, Encoding::Zstd];

    async fn compress(encoding: Encoding, plain: &[u8]) -> Vec<u8> {
        let mut all = Vec::new();
        let read = match encoding {
            Encoding::Gzip => GzipEncoder::with_quality(plain, Fastest).read_to_end(&mut all).await,
            Encoding::Deflate => ZlibEncoder::with_quality(plain, Fastest).read_to_end(&mut all).await,
            Encoding::Brotli => BrotliEncoder::with_quality(plain, Fastest).read_to_end(&mut all).await,
            Encoding::Zstd => ZstdEncoder::with_quality(plain, Fastest).read_to_end(&mut all).await,
        };
        read.map(|_| all).unwrap()
    }

    /// What comes out when `bytes` arrive in pieces of `size` and `!` is the secret, and whether it ends well.
    async fn relay(encoding: Encoding, bytes: &[u8], size: usize) -> (Vec<u8>, bool) {
        let source = stream::iter(Vec::from_iter(bytes.chunks(size).map(|piece| Ok(Bytes::copy_from_slice(piece)))));
        let mask =
            |piece: &mut Vec<u8>, _| piece.iter_mut().filter(|byte| **byte == b'!').for_each(|byte| *byte = b'*');
        let pieces: Vec<_> = Verbatim::new(source, encoding, Box::new(mask)).searched().collect().await;
        (pieces.iter().flatten().flatten().copied().collect(), pieces.iter().all(Result::is_ok))
    }

    #[tokio::test]
    async fn a_clean_stream_passes_as_it_is_and_a_cut_one_does_not() {
        for encoding in ALL {
            // This fills the decoder's room exactly, several times.
            let bytes = compress(encoding, &vec![b'a'; 3 * STEP]).await;
            for size in [1, 7, STEP] {
                assert_eq!(relay(encoding, &bytes, size).await, (bytes.clone(), true), "{encoding:?} {size}");
            }
            assert_eq!(relay(encoding, &bytes[..bytes.len() - 1], STEP).await, (Vec::new(), false), "{encoding:?}");
        }
    }

    /// A zstd frame with a window of 2 to the `window_log` bytes. Each block takes 4 bytes for 128 KiB.
    fn zstd_run(window_log: u8, blocks: usize) -> Vec<u8> {
        [&[0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3][..], &[2, 0, 0x10, b'a'].repeat(blocks), &[1, 0, 0]]
            .concat()
    }

    #[tokio::test]
    async fn an_upload_that_is_too_costly_to_search_breaks_off() {
        for (bytes, passes) in [(zstd_run(23, 256), true), (zstd_run(24, 1), false), (zstd_run(23, 1024), false)] {
            let memory = BodyMemory::new(&MemoryLimit::new(MAX_BODY), None);
            let sent = upload(body::full(bytes.clone()), Encoding::Zstd, Box::new(|_, _| ()), memory).collect().await;
            assert_eq!(sent.ok().map(|sent| sent.to_bytes().to_vec()), passes.then_some(bytes));
        }
    }

    #[test]
    fn an_upload_waits_for_the_memory_of_its_window() {
        for encoding in [Encoding::Zstd, Encoding::Brotli] {
            // Less than a window is shared, so only the spare has room for one.
            let limit = MemoryLimit::new(16 << 20);
            let start = |body| upload(body, encoding, Box::new(|_, _| ()), BodyMemory::new(&limit, None));
            let (mut stalled, mut next) =
                (start(StreamBody::new(stream::pending()).boxed_unsync()), start(Body::default()));
            assert!(stalled.frame().now_or_never().is_none() && next.frame().now_or_never().is_none());
            drop(stalled);
            assert!(next.frame().now_or_never().is_some());
        }
    }

    #[tokio::test]
    async fn nothing_near_a_secret_passes_nor_one_that_follows_the_end() {
        let mut random = fastrand::Rng::with_seed(1);
        let noise = Vec::from_iter((0..2 * HELD).map(|_| random.u8(b'"'..)));
        for encoding in ALL {
            let clean = compress(encoding, &noise).await;
            let inside = compress(encoding, &[&noise[..], b"!", &noise[..STEP]].concat()).await;
            for bytes in [inside, [clean.clone(), compress(encoding, b"!").await].concat()] {
                let (passed, is_whole) = relay(encoding, &bytes, 10_000).await;
                assert!(!is_whole && bytes.starts_with(&passed), "{encoding:?}");
                assert!((1..clean.len() - (128 << 10)).contains(&passed.len()), "{encoding:?} {}", passed.len());
            }
        }
    }
}
