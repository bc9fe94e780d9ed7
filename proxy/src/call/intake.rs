//! Reads a provider request's body into memory, within the limits.

use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, timeout_at};
use tollgate_net::body::Encoding;
use tollgate_policy::Code;

use crate::refusal::Refusal;
use crate::run::{BodyMemory, Caller, MAX_BODY};

/// Time that is spent waiting for memory does not count.
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(120);
/// Enough for the usual conversation, which is then never moved.
const MIN_ALLOCATION: usize = 1 << 20;
const DECOMPRESSION_STEP: u64 = 64 << 10;

pub(super) async fn read(caller: &Caller, headers: &HeaderMap, body: Incoming) -> Result<Bytes, Refusal> {
    let encoding = Encoding::of(headers).map_err(|_| {
        let message = "the request is compressed in a way that cannot be metered. Use gzip, deflate, br, zstd or none.";
        Refusal::new(Code::UnknownEncoding, message)
    })?;
    let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    if declared > Some(MAX_BODY) {
        return Err(too_large());
    }
    let mut memory = caller.run.body_memory();
    let mut bytes = receive(body, declared.unwrap_or(0), &mut memory).await?;
    if let Some(encoding) = encoding {
        bytes = Box::pin(decompress(encoding, bytes, &mut memory)).await?;
    }
    Ok(memory.attach(caller.conceal_body(bytes)))
}

async fn receive(mut body: Incoming, expected: usize, memory: &mut BodyMemory) -> Result<Bytes, Refusal> {
    let too_slow = |_| Refusal::too_slow("request's body", MAX_UPLOAD_TIME);
    let (mut all, mut deadline) = (Vec::new(), Instant::now() + MAX_UPLOAD_TIME);
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(too_slow)? {
        let frame = frame
            .map_err(|error| Refusal::new(Code::BadRequest, format_args!("the request's body broke off: {error}.")))?;
        let Ok(data) = frame.into_data() else { continue };
        if all.is_empty() && data.len() == expected {
            memory.grow(data.len()).await;
            return Ok(data);
        }
        if all.len() + data.len() > MAX_BODY {
            return Err(too_large());
        }
        let asked = Instant::now();
        memory.grow(data.len()).await;
        deadline += asked.elapsed();
        // A declared length is believed only in step with what arrives, so that a claim alone allocates little.
        if all.capacity() - all.len() < data.len() {
            all.reserve(expected.min(MIN_ALLOCATION.max(2 * all.len())).saturating_sub(all.len()));
        }
        all.extend_from_slice(&data);
    }
    Ok(all.into())
}

async fn decompress(encoding: Encoding, compressed: Bytes, memory: &mut BodyMemory) -> Result<Bytes, Refusal> {
    let broken =
        |error| Refusal::new(Code::BadEncoding, format_args!("the request's body cannot be decompressed: {error}."));
    let (mut plain, mut decoder) = (Vec::new(), encoding.decoder(std::io::Cursor::new(compressed)));
    while plain.len() <= MAX_BODY {
        match (&mut decoder).take(DECOMPRESSION_STEP).read_to_end(&mut plain).await.map_err(broken)? {
            0 => return Ok(plain.into()),
            count => memory.grow(count).await,
        }
    }
    Err(too_large())
}

fn too_large() -> Refusal {
    let message = format_args!("the request is larger than {} MiB. Send less, or fewer attachments.", MAX_BODY >> 20);
    Refusal::new(Code::BodyTooLarge, message)
}
