//! Compressed streams, which pass as they are or not at all.

use std::io::Cursor;

use async_compression::Level::Fastest;
use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::io::{AsyncRead, AsyncReadExt};
use tollgate_net::body::Encoding;
use tollgate_net::verbatim::Verbatim;
use tollgate_proxy::parsers;

use crate::{KEY, first_line, holds, random_for, split, with_key};

/// A few bytes can decode to gigabytes, which would stall the search for inputs.
const MOST_DECODED: usize = 200_000;

/// The first line names the encoding. If it ends in ` plain`, the rest is compressed here, and so has right checksums.
pub(crate) fn stream(input: &[u8]) {
    let Some((line, rest)) = first_line(input) else { return };
    let encoding = match line.trim_end_matches(" plain") {
        "gzip" => Encoding::Gzip,
        "deflate" => Encoding::Deflate,
        "br" => Encoding::Brotli,
        "zstd" => Encoding::Zstd,
        _ => return,
    };
    if line.ends_with(" plain") {
        let plain = with_key(rest);
        let (first, second) = plain.split_at(random_for(input).usize(..=plain.len()));
        let members = [first, second].into_iter().filter(|member| !member.is_empty());
        let bytes = Vec::from_iter(members.flat_map(|member| compressed(encoding, member)));
        let is_clean = parsers::scrubbed(KEY, &[&plain]) == plain;
        assert_eq!(passes(encoding, &split(&bytes)), is_clean);
    } else {
        let whole = passes(encoding, &[rest]);
        assert_eq!(passes(encoding, &split(rest)), whole);
        assert!(!whole || !holds(&read(encoding.decoder(Cursor::new(rest.to_vec()))), KEY.as_bytes()));
    }
}

/// Inputs are shorter than what is held back, so a stream that breaks off gives nothing.
fn passes(encoding: Encoding, reads: &[&[u8]]) -> bool {
    let (mut scrub, mut decoded) = (parsers::mask(KEY), 0);
    let mask = move |piece: &mut Vec<u8>, last| {
        decoded += piece.len();
        // A piece that the mask changes ends the stream.
        if decoded > MOST_DECODED { piece.resize(MOST_DECODED, 0) } else { scrub(piece, last) }
    };
    let source = stream::iter(Vec::from_iter(reads.iter().map(|read| Ok(Bytes::copy_from_slice(read)))));
    let pieces: Vec<_> = finish(Verbatim::new(source, encoding, Box::new(mask)).searched().collect());
    let passed = Vec::from_iter(pieces.iter().flatten().flatten().copied());
    let is_whole = pieces.iter().all(Result::is_ok);
    assert_eq!(passed, if is_whole { reads.concat() } else { Vec::new() });
    is_whole
}

fn compressed(encoding: Encoding, plain: &[u8]) -> Vec<u8> {
    match encoding {
        Encoding::Gzip => read(GzipEncoder::with_quality(plain, Fastest)),
        Encoding::Deflate => read(ZlibEncoder::with_quality(plain, Fastest)),
        Encoding::Brotli => read(BrotliEncoder::with_quality(plain, Fastest)),
        Encoding::Zstd => read(ZstdEncoder::with_quality(plain, Fastest)),
    }
}

/// All that comes before the end or an error.
fn read(mut reader: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = finish(reader.read_to_end(&mut bytes));
    bytes
}

/// Nothing here waits for more than its next turn.
fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = Box::pin(future);
    std::iter::repeat_with(|| future.as_mut().now_or_never()).flatten().next().unwrap()
}
