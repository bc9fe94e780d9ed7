//! Applies a mask to a body as it streams.

use std::io;

use bytes::Bytes;
use futures_util::stream;
use http::HeaderValue;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};

use crate::body::{self, Body};

/// So much is copied at a time. The rest of a larger frame stays where its memory is counted.
const STEP: usize = 64 * 1024;

/// Turns the next piece of a stream into the bytes that may go on now, and is told whether that piece is the last.
/// The stream keeps its length.
pub type Mask = Box<dyn FnMut(&mut Vec<u8>, bool) + Send>;

/// `body` with its content and its trailers masked.
pub fn masked(body: Body, mask: Mask) -> Body {
    let length = body.size_hint().exact();
    let frames =
        stream::try_unfold(Masking { body: Some(body), rest: Bytes::new(), trailers: None, mask }, Masking::next);
    body::with_length(StreamBody::new(frames).boxed_unsync(), length)
}

struct Masking {
    /// `None` once its content has ended.
    body: Option<Body>,
    rest: Bytes,
    trailers: Option<http::HeaderMap>,
    mask: Mask,
}

impl Masking {
    async fn next(mut self) -> io::Result<Option<(Frame<Bytes>, Self)>> {
        while let Some(body) = &mut self.body {
            if self.rest.is_empty() {
                match body.frame().await.transpose()?.map(Frame::into_data) {
                    Some(Ok(data)) => self.rest = data,
                    Some(Err(frame)) => (self.body, self.trailers) = (None, frame.into_trailers().ok()),
                    None => self.body = None,
                }
            }
            let mut piece = self.rest.split_to(self.rest.len().min(STEP)).to_vec();
            (self.mask)(&mut piece, self.body.is_none());
            if !piece.is_empty() {
                return Ok(Some((Frame::data(piece.into()), self)));
            }
        }
        let Some(mut trailers) = self.trailers.take() else { return Ok(None) };
        for value in trailers.values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            (self.mask)(&mut bytes, true);
            *value = HeaderValue::from_bytes(&bytes).map_err(io::Error::other)?;
        }
        Ok(Some((Frame::trailers(trailers), self)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_a_mask_holds_back_comes_before_the_trailers_which_are_masked_too() {
        let mut held = Vec::new();
        let shout_at_the_end = move |piece: &mut Vec<u8>, last| {
            held.append(piece);
            if last {
                *piece = std::mem::take(&mut held).to_ascii_uppercase();
            }
        };
        let trailers = http::HeaderMap::from_iter([(http::header::ETAG, HeaderValue::from_static("c"))]);
        let frames = [Frame::data("a".into()), Frame::data("b".into()), Frame::trailers(trailers)];
        let body = StreamBody::new(stream::iter(frames.map(Ok))).boxed_unsync();
        let all = masked(body, Box::new(shout_at_the_end)).collect().await.unwrap();
        assert_eq!(all.trailers().unwrap()["etag"], "C");
        assert_eq!(all.to_bytes(), "AB");
    }
}
