//! Reads a provider request's body into memory, within the limits.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::io::AsyncReadExt;
use tokio::sync::OwnedSemaphorePermit;
use tollgate_dialects::errors::ErrorKind;

use crate::net::body::Encoding;
use crate::refusal::Refusal;
use crate::run::Caller;

/// The limit on a request's body, before and after decompression. It is twice what Anthropic accepts.
pub const MAX_BODY: usize = 64 << 20;
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(120);

/// A body that counts against its run's memory until the last piece of it is dropped.
struct Counted {
    bytes: Bytes,
    _room: Vec<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) async fn read(caller: &Caller, headers: &HeaderMap, body: Incoming) -> Result<Bytes, Refusal> {
    let encoding = Encoding::of(headers).map_err(|_| {
        let message = "the request is compressed in a way that cannot be metered. Use gzip, deflate, br, zstd or none.";
        Refusal::bad_request("unknown_encoding", message)
    })?;
    let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    if declared > Some(MAX_BODY) {
        return Err(too_large());
    }
    // RunLimits for the most it can be is taken first, so that uploads cannot each hold half of what they need.
    let most = declared.filter(|_| encoding.is_none()).unwrap_or(MAX_BODY);
    let mut room = Vec::with_capacity(caller.run.buffered.len());
    for limit in &caller.run.buffered {
        let taken = limit.clone().acquire_many_owned(most as u32).await;
        room.push(taken.map_err(|_| Refusal::unavailable("run_ended", "this run has ended."))?);
    }

    let received = tokio::time::timeout(MAX_UPLOAD_TIME, receive(body, declared.unwrap_or(0))).await;
    let mut bytes = received.map_err(|_| {
        let message = format_args!("the request's body did not arrive within {} seconds.", MAX_UPLOAD_TIME.as_secs());
        Refusal::bad_request("request_timeout", message).with_status(StatusCode::REQUEST_TIMEOUT)
    })??;
    if let Some(encoding) = encoding {
        bytes = Box::pin(decompress(encoding, bytes)).await?;
    }
    room.iter_mut().for_each(|taken| drop(taken.split(most.saturating_sub(bytes.len()))));
    Ok(Bytes::from_owner(Counted { bytes: caller.conceal_body(bytes), _room: room }))
}

async fn receive(mut body: Incoming, expected: usize) -> Result<Bytes, Refusal> {
    let mut all = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            Refusal::bad_request("bad_request", format_args!("the request's body broke off: {error}."))
        })?;
        let Ok(data) = frame.into_data() else { continue };
        if all.is_empty() && data.len() == expected {
            return Ok(data);
        }
        if all.len() + data.len() > MAX_BODY {
            return Err(too_large());
        }
        all.reserve(expected.saturating_sub(all.len()));
        all.extend_from_slice(&data);
    }
    Ok(all.into())
}

async fn decompress(encoding: Encoding, compressed: Bytes) -> Result<Bytes, Refusal> {
    let mut plain = Vec::new();
    let mut decoder = encoding.decoder(std::io::Cursor::new(compressed)).take(MAX_BODY as u64 + 1);
    match decoder.read_to_end(&mut plain).await {
        Ok(length) if length > MAX_BODY => Err(too_large()),
        Ok(_) => Ok(plain.into()),
        Err(error) => Err(Refusal::bad_request(
            "bad_encoding",
            format_args!("the request's body cannot be decompressed: {error}."),
        )),
    }
}

fn too_large() -> Refusal {
    let message = format_args!("the request is larger than {} MiB. Send less, or fewer attachments.", MAX_BODY >> 20);
    Refusal::new(ErrorKind::TooLarge, "body_too_large", message)
}
