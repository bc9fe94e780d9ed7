//! What reads a client's or a server's bytes, on slices in place of sockets, for the fuzzer.

use std::io::{self, Cursor};
use std::sync::Arc;

use tokio::io::AsyncReadExt;
use tollgate_net::mask::Mask;
use tollgate_net::wire::Wire;
use tollgate_policy::Destination;

pub use crate::ingress::dns::reply_to as dns_reply;
use crate::ingress::head::{self, Opening};
use crate::ingress::hello;
use crate::secret::scrub::{Needles, Scrubber};

/// The authority, if it is a CONNECT, and the bytes that are passed on. An error is a refusal's code.
pub async fn request_head(reads: &[&[u8]]) -> Result<(Option<String>, Vec<u8>), &'static str> {
    let mut client = wire(reads);
    let authority = match head::read(&mut client).await.map_err(|refusal| refusal.code.name())? {
        Opening::Connect { authority, .. } => Some(authority),
        Opening::Request | Opening::Nothing => None,
    };
    Ok((authority, rest(client).await))
}

/// The bytes that a tunnel for TLS passes on. An error is a refusal's code.
pub async fn tunnelled(reads: &[&[u8]], destination: &Destination) -> Result<Vec<u8>, &'static str> {
    let mut client = wire(reads);
    hello::check(&mut client, &mut wire(&[]), destination, true).await.map_err(|refusal| refusal.code.name())?;
    Ok(rest(client).await)
}

pub fn mask(secret: &str) -> Mask {
    let mut needles = Needles::default();
    needles.add(secret);
    let mut scrubber = Scrubber::new(Arc::new(needles));
    Box::new(move |chunk, last| scrubber.scrub(chunk, last))
}

pub fn scrubbed(secret: &str, reads: &[&[u8]]) -> Vec<u8> {
    let mut scrub = mask(secret);
    let chunks = reads.iter().map(|read| (read.to_vec(), false)).chain([(Vec::new(), true)]);
    let passed = chunks.flat_map(|(mut chunk, last)| {
        scrub(&mut chunk, last);
        chunk
    });
    passed.collect()
}

pub fn wire(reads: &[&[u8]]) -> Wire {
    let pieces = Vec::from_iter(reads.iter().map(|read| io::Result::Ok(Cursor::new(read.to_vec()))));
    let reader = tokio_util::io::StreamReader::new(futures_util::stream::iter(pieces));
    Wire::layered(tokio::io::join(reader, tokio::io::sink()))
}

async fn rest(mut wire: Wire) -> Vec<u8> {
    let mut bytes = Vec::new();
    wire.read_to_end(&mut bytes).await.expect("memory does not fail");
    bytes
}
