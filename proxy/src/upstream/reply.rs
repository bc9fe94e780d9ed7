//! An upstream reply on its way back: decoded, scrubbed, and merged into as few writes as its timing allows.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::header::{ALT_SVC, CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::response::Parts;
use http::{HeaderMap, Response};
use tokio::io::AsyncRead;
use tokio::time::{Instant, Sleep};
use tokio_util::io::{StreamReader, poll_read_buf};
use tollgate_net::body::Encoding;
use tollgate_net::headers;
use tollgate_net::verbatim::{Fault, Verbatim, may_be_live};
use tollgate_net::wire::Wire;
use tollgate_policy::Code;

use super::response_body::{MAX_BATCH, ResponseBody};
use crate::refusal::{REFUSAL_HEADER, Refusal};
use crate::secret::mask_of;
use crate::secret::scrub::{Needles, Scrubber};

pub(crate) struct Reply {
    source: Source,
    scrubber: Option<Scrubber>,
    /// How the body ended, once all before that has been handed out.
    failure: Option<io::Error>,
    max_silence: Duration,
    silence: Option<Pin<Box<Sleep>>>,
}

enum Source {
    Plain(ResponseBody),
    Reader(Pin<Box<dyn AsyncRead + Send>>),
}

/// All that had arrived. Waiting for more is never needed, so merging adds no delay.
pub(crate) struct Batch {
    pub(crate) bytes: Vec<u8>,
    pub(crate) last: bool,
}

impl Reply {
    /// With `needles`, a compressed body is decoded, and one that cannot be is refused: it could hide a secret.
    pub(crate) fn open(
        response: Response<ResponseBody>,
        needles: Option<Arc<Needles>>,
        max_silence: Duration,
    ) -> Result<Response<Self>, Refusal> {
        let (mut head, answer) = response.into_parts();
        let source = match clean_head(&mut head.headers, needles.as_deref())? {
            Some(encoding) if !answer.is_empty() => {
                Source::Reader(encoding.decoder(StreamReader::new(answer.into_stream())))
            }
            _ => Source::Plain(answer),
        };
        Ok(Self::behind(head, source, needles, max_silence))
    }

    /// As [`Self::open`], but a compressed file keeps its bytes, and so its checksum. If a secret shows before any of
    /// it has left, it is decoded and masked after all. A later one breaks it off.
    pub(crate) async fn open_verbatim(
        response: Response<ResponseBody>,
        needles: Option<Arc<Needles>>,
        max_silence: Duration,
    ) -> Result<Response<Self>, Refusal> {
        let is_file = !response.body().is_empty() && !may_be_live(response.headers());
        let encoding = Encoding::of(response.headers()).ok().flatten().filter(|_| is_file);
        let (Some(encoding), Some(secrets)) = (encoding, needles.clone()) else {
            return Self::open(response, needles, max_silence);
        };
        let (mut head, answer) = response.into_parts();
        let label = head.headers.get(CONTENT_ENCODING).cloned();
        // The length goes too, since it would tell how well a guess compresses beside a secret.
        clean_head(&mut head.headers, Some(&secrets))?;
        let mut body = Verbatim::new(answer.into_stream(), encoding, mask_of(secrets));
        let start = tokio::time::timeout(max_silence, body.read_ahead()).await;
        let reader = match start.unwrap_or_else(|late| Err(Fault::Source(late.into()))) {
            Ok(()) => {
                head.headers.extend(label.map(|label| (CONTENT_ENCODING, label)));
                Box::pin(StreamReader::new(body.searched()))
            }
            Err(Fault::Secret) => encoding.decoder(StreamReader::new(body.unsearched())),
            Err(fault) => {
                let code = if matches!(fault, Fault::Source(_)) { Code::UpstreamReset } else { Code::UnreadableReply };
                let cause = io::Error::from(fault);
                return Err(Refusal::new(code, format_args!("the reply cannot be checked for secrets: {cause}.")));
            }
        };
        Ok(Self::behind(head, Source::Reader(reader), needles, max_silence))
    }

    fn behind(head: Parts, source: Source, needles: Option<Arc<Needles>>, max_silence: Duration) -> Response<Self> {
        let scrubber = needles.map(Scrubber::new);
        // A new head, so that the server's reason phrase and version do not travel on.
        let mut response = Response::new(Self { source, scrubber, failure: None, max_silence, silence: None });
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
        response
    }

    /// Must not be called again after the last batch or an error.
    pub(crate) fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Batch>> {
        if let Some(failure) = self.failure.take() {
            return Poll::Ready(Err(failure));
        }
        let mut bytes = Vec::new();
        let last = match self.fill(cx, &mut bytes) {
            Poll::Pending if bytes.is_empty() => return self.poll_silence(cx).map(Err),
            Poll::Pending => false,
            Poll::Ready(Ok(())) => true,
            Poll::Ready(Err(failure)) => {
                self.failure = Some(failure);
                false
            }
        };
        if let Some(scrubber) = &mut self.scrubber {
            scrubber.scrub(&mut bytes, last);
        }
        if let Some(silence) = self.silence.as_mut().filter(|_| !last) {
            silence.as_mut().reset(Instant::now() + self.max_silence);
        }
        Poll::Ready(Ok(Batch { bytes, last }))
    }

    pub(crate) fn is_empty(&self) -> bool {
        matches!(&self.source, Source::Plain(answer) if answer.is_empty())
    }

    pub(crate) fn take_trailers(&mut self) -> Option<HeaderMap> {
        let Source::Plain(answer) = &mut self.source else { return None };
        let mut trailers = answer.take_trailers()?;
        if let Some(scrubber) = &self.scrubber {
            scrubber.needles.mask_headers(&mut trailers);
        }
        Some(trailers)
    }

    /// The connection, after a switch of protocols.
    pub(crate) fn into_wire(self) -> Option<Wire> {
        if let Source::Plain(answer) = self.source { answer.into_wire() } else { None }
    }

    pub(crate) async fn collect(mut self, limit: usize) -> io::Result<Vec<u8>> {
        let mut all = Vec::new();
        loop {
            let batch = std::future::poll_fn(|cx| self.poll_batch(cx)).await?;
            all.extend(batch.bytes);
            if all.len() > limit {
                return Err(io::Error::other(format!("the reply is longer than {limit} bytes")));
            }
            if batch.last {
                return Ok(all);
            }
        }
    }

    /// Ready means that the body has ended.
    fn fill(&mut self, cx: &mut Context<'_>, bytes: &mut Vec<u8>) -> Poll<io::Result<()>> {
        match &mut self.source {
            Source::Plain(answer) => answer.poll_into(cx, bytes),
            Source::Reader(reader) => {
                bytes.reserve(MAX_BATCH);
                match std::task::ready!(poll_read_buf(reader.as_mut(), cx, bytes))? {
                    0 => Poll::Ready(Ok(())),
                    _ => Poll::Pending,
                }
            }
        }
    }

    fn poll_silence(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        let silence = self.silence.get_or_insert_with(|| Box::pin(tokio::time::sleep(self.max_silence)));
        silence.as_mut().poll(cx).map(|()| io::Error::new(io::ErrorKind::TimedOut, "the reply stalled"))
    }
}

/// Leaves the headers of the decoded body. Returns the compression in which `needles` could hide.
fn clean_head(head: &mut HeaderMap, needles: Option<&Needles>) -> Result<Option<Encoding>, Refusal> {
    let mut encoding = None;
    if let Some(needles) = needles {
        let recoded = headers::tokens(head, &TRANSFER_ENCODING).any(|name| !name.eq_ignore_ascii_case("chunked"));
        encoding = Encoding::of(head).ok().filter(|_| !recoded).ok_or_else(|| {
            let message = "the reply is compressed in a way that cannot be checked for secrets. Have the server use \
                           gzip, deflate, br, zstd or no compression.";
            Refusal::new(Code::UnreadableReply, message)
        })?;
        needles.mask_headers(head);
    }
    let reframed = encoding.is_some() || head.contains_key(TRANSFER_ENCODING);
    headers::strip(head, |name| {
        name == ALT_SVC
            || name == REFUSAL_HEADER
            || (reframed && name == CONTENT_LENGTH)
            || (encoding.is_some() && name == CONTENT_ENCODING)
    });
    Ok(encoding)
}
