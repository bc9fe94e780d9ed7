//! Reads a provider request's body into memory, within the limits.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::Body as _;
use tokio::io::AsyncRead;
use tokio::time::{Instant, timeout_at};
use tollgate_net::body::{Encoding, attach};
use tollgate_net::buffer::Buffer;
use tollgate_net::incoming::Incoming;
use tollgate_net::memory::{BodyMemory, MAX_BODY};
use tollgate_policy::Code;

use crate::refusal::Refusal;
use crate::run::Caller;

/// Time that is spent waiting for memory does not count.
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(120);
const MIN_STEP: usize = 16 << 10;
/// Enough for the usual conversation, which is then never moved.
const MAX_STEP: usize = 256 << 10;

pub(super) async fn read(caller: &Caller, headers: &HeaderMap, mut body: Incoming) -> Result<Bytes, Refusal> {
    let encoding = Encoding::of(headers).map_err(|_| {
        let message = "the request is compressed in a way that cannot be metered. Use gzip, deflate, br, zstd or none.";
        Refusal::new(Code::UnknownEncoding, message)
    })?;
    let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    if declared > Some(MAX_BODY) {
        return Err(no_room(io::ErrorKind::FileTooLarge.into()));
    }
    let mut memory = caller.run.body_memory();
    let mut bytes = match body.take_whole() {
        Some(whole) => {
            memory.grow(whole.len()).await;
            whole
        }
        None => {
            let broken = |error| Refusal::new(Code::BadRequest, format_args!("the request's body broke off: {error}."));
            Box::pin(gather(&mut body, declared, &mut memory, broken)).await?
        }
    };
    if body.is_abandoned() {
        return Err(Refusal::new(Code::BadRequest, "the client left before its call was sent."));
    }
    if let Some(encoding) = encoding {
        let broken = |error| {
            Refusal::new(Code::BadEncoding, format_args!("the request's body cannot be decompressed: {error}."))
        };
        memory.grow(encoding.decodes_ahead()).await;
        bytes = Box::pin(gather(&mut encoding.decoder(io::Cursor::new(bytes)), None, &mut memory, broken)).await?;
    }
    Ok(attach(caller.conceal_body(bytes).map_err(no_room)?, memory))
}

/// A declared length is believed only one step ahead, so that a claim alone takes little memory.
async fn gather(
    source: &mut (dyn AsyncRead + Send + Unpin),
    declared: Option<usize>,
    memory: &mut BodyMemory,
    broken: fn(io::Error) -> Refusal,
) -> Result<Bytes, Refusal> {
    let too_slow = |_| Refusal::too_slow("request's body", MAX_UPLOAD_TIME);
    // One more byte shows that a body of unknown length is too long.
    let (mut all, mut patience) = (Buffer::new(MAX_BODY + 1), MAX_UPLOAD_TIME);
    loop {
        let length = all.as_ref().len();
        let step = match declared {
            _ if length > MAX_BODY => return Err(no_room(io::ErrorKind::FileTooLarge.into())),
            Some(declared) => (declared - length).min(MAX_STEP),
            None => length.clamp(MIN_STEP, MAX_STEP).min(MAX_BODY + 1 - length),
        };
        memory.grow(step).await;
        all.reserve(step).map_err(no_room)?;
        let began = Instant::now();
        let count = timeout_at(began + patience, all.fill(source, step)).await.map_err(too_slow)?.map_err(broken)?;
        if count < step || declared == Some(length + count) {
            return Ok(all.into());
        }
        patience = patience.saturating_sub(began.elapsed());
        // A few bytes can stand for many megabytes, and other calls must not wait for all of them.
        tokio::task::coop::consume_budget().await;
    }
}

fn no_room(error: io::Error) -> Refusal {
    if error.kind() != io::ErrorKind::FileTooLarge {
        return Refusal::new(Code::ServerBusy, "Tollgate has no memory for this request. Try again shortly.");
    }
    let message = format_args!("the request is larger than {} MiB. Send less, or fewer attachments.", MAX_BODY >> 20);
    Refusal::new(Code::BodyTooLarge, message)
}
