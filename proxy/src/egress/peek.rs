//! Reads the start of a request's body, so that it can be judged before any of it is forwarded.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Request;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;
use tollgate_net::body::{self, Body, Encoding};
use tollgate_net::memory::BodyMemory;
use tollgate_policy::Code;
use tollgate_policy::upload::Sample;

use crate::refusal::Refusal;
use crate::run::Run;

const MAX_TIME: Duration = Duration::from_secs(120);

/// Reads until the body has ended or is over `limit`, and leaves the request with all of its body.
pub(super) async fn peek(run: &Run, request: &mut Request<Body>, limit: usize) -> Result<Sample<Bytes>, Refusal> {
    let (mut rest, mut memory) = (std::mem::take(request.body_mut()), run.body_memory());
    let length = rest.size_hint().exact();
    let late = |_| Refusal::too_slow("request's body", MAX_TIME);
    let start = timeout(MAX_TIME, read(&mut rest, limit, &mut memory)).await.map_err(late)??;
    let start = body::attach(start.into(), memory);
    let encoding = Encoding::of(request.headers());
    if start.len() > limit {
        let all = stream::iter([Ok(Frame::data(start.clone()))]).chain(BodyStream::new(rest));
        *request.body_mut() = body::with_length(StreamBody::new(all).boxed_unsync(), length);
        return Ok(if matches!(encoding, Ok(None)) { Sample::Start(start) } else { Sample::Unreadable });
    }
    *request.body_mut() = body::full(start.clone());
    Ok(match encoding {
        Ok(None) => Sample::Whole(start),
        Ok(Some(encoding)) => decode(encoding, start, limit).await.map_or(Sample::Unreadable, Sample::Decoded),
        Err(_) => Sample::Unreadable,
    })
}

async fn read(body: &mut Body, limit: usize, memory: &mut BodyMemory) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    while bytes.len() <= limit
        && let Some(frame) = body.frame().await
    {
        let frame = frame
            .map_err(|error| Refusal::new(Code::BadRequest, format_args!("the request's body broke off: {error}.")))?;
        let data = frame.into_data().unwrap_or_default();
        memory.grow(data.len()).await;
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

/// It never waits, so only one decoded body for each thread is in memory at once.
async fn decode(encoding: Encoding, compressed: Bytes, limit: usize) -> Option<Bytes> {
    let mut plain = Vec::new();
    let length =
        encoding.decoder(std::io::Cursor::new(compressed)).take(limit as u64 + 1).read_to_end(&mut plain).await;
    length.is_ok_and(|length| length <= limit).then(|| plain.into())
}

/// Reads what is left of a refused body.
pub(super) async fn discard(mut body: Body) {
    let _ = timeout(MAX_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await;
}
