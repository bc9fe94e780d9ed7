//! Reads a provider request's body into memory, within the limits.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, timeout_at};
use tollgate_net::body::{Encoding, attach};
use tollgate_net::buffer::Buffer;
use tollgate_net::memory::{BodyMemory, MAX_BODY};
use tollgate_policy::Code;

use crate::refusal::Refusal;
use crate::run::Caller;

/// Time that is spent waiting for memory does not count.
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(120);
const DECOMPRESSION_STEP: usize = 64 << 10;

pub(super) async fn read(caller: &Caller, headers: &HeaderMap, body: Incoming) -> Result<Bytes, Refusal> {
    let encoding = Encoding::of(headers).map_err(|_| {
        let message = "the request is compressed in a way that cannot be metered. Use gzip, deflate, br, zstd or none.";
        Refusal::new(Code::UnknownEncoding, message)
    })?;
    let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    if declared > Some(MAX_BODY) {
        return Err(no_room(io::ErrorKind::FileTooLarge.into()));
    }
    let mut memory = caller.run.body_memory();
    let mut bytes = receive(body, declared, &mut memory).await?;
    if let Some(encoding) = encoding {
        bytes = Box::pin(decompress(encoding, bytes, &mut memory)).await?;
    }
    Ok(attach(caller.conceal_body(bytes).map_err(no_room)?, memory))
}

async fn receive(mut body: Incoming, declared: Option<usize>, memory: &mut BodyMemory) -> Result<Bytes, Refusal> {
    let too_slow = |_| Refusal::too_slow("request's body", MAX_UPLOAD_TIME);
    let (mut all, mut deadline) = (Buffer::new(declared, MAX_BODY), Instant::now() + MAX_UPLOAD_TIME);
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(too_slow)? {
        let frame = frame
            .map_err(|error| Refusal::new(Code::BadRequest, format_args!("the request's body broke off: {error}.")))?;
        let Ok(data) = frame.into_data() else { continue };
        if declared == Some(data.len()) {
            memory.grow(data.len()).await;
            return Ok(data);
        }
        let asked = Instant::now();
        memory.grow(data.len()).await;
        deadline += asked.elapsed();
        all.extend(&data).map_err(no_room)?;
    }
    Ok(all.into())
}

async fn decompress(encoding: Encoding, compressed: Bytes, memory: &mut BodyMemory) -> Result<Bytes, Refusal> {
    let broken =
        |error| Refusal::new(Code::BadEncoding, format_args!("the request's body cannot be decompressed: {error}."));
    let (mut plain, mut step) = (Buffer::new(None, MAX_BODY), vec![0; DECOMPRESSION_STEP]);
    memory.grow(encoding.decodes_ahead()).await;
    let mut decoder = encoding.decoder(io::Cursor::new(compressed));
    while let count @ 1.. = decoder.read(&mut step).await.map_err(broken)? {
        memory.grow(count).await;
        plain.extend(&step[..count]).map_err(no_room)?;
        // A few bytes can stand for many megabytes, and other calls must not wait for all of them.
        tokio::task::coop::consume_budget().await;
    }
    Ok(plain.into())
}

fn no_room(error: io::Error) -> Refusal {
    if error.kind() != io::ErrorKind::FileTooLarge {
        return Refusal::new(Code::ServerBusy, "Tollgate has no memory for this request. Try again shortly.");
    }
    let message = format_args!("the request is larger than {} MiB. Send less, or fewer attachments.", MAX_BODY >> 20);
    Refusal::new(Code::BodyTooLarge, message)
}
