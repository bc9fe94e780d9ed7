//! The client of one connection. On a shared proxy its token is a real credential, so it is kept from travelling on,
//! wherever the client puts it.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Request};
use http_body::Body as _;
use tollgate_net::body::{Body, Encoding};
use tollgate_net::buffer::Buffer;
use tollgate_net::mask::masked;
use tollgate_net::verbatim;

use super::Run;
use crate::secret::scrub::SHORTEST_SECRET;
use crate::secret::{Secret, mask_of};

const MASK: &str = "redacted";

/// A run, as seen from one of its connections.
#[derive(Clone)]
pub struct Caller {
    pub run: Arc<Run>,
    pub client: IpAddr,
    /// The run's token, on a shared proxy.
    pub token: Option<Arc<Secret>>,
}

impl Caller {
    pub(crate) fn after_reloads(&self) -> Cow<'_, Self> {
        let latest = self.run.successor.get().map(Run::latest);
        latest.map_or(Cow::Borrowed(self), |run| Cow::Owned(Self { run: run.clone(), ..self.clone() }))
    }

    /// What the agent holds in place of the policy's credential at `index`.
    pub(crate) fn placeholder(&self, index: usize) -> &str {
        self.token.as_ref().map_or(&self.run.placeholders[index], |token| token.expose())
    }

    fn token(&self) -> Option<&str> {
        self.token.as_ref().map(|token| token.expose()).filter(|token| token.len() >= SHORTEST_SECRET)
    }

    pub fn conceal(&self, text: &str) -> String {
        self.token().map_or_else(|| text.to_owned(), |token| text.replace(token, MASK))
    }

    pub fn conceal_target<B>(&self, request: &mut Request<B>) {
        let (Some(token), uri) = (self.token(), request.uri()) else { return };
        if [uri.path(), uri.query().unwrap_or_default(), uri.host().unwrap_or_default()]
            .iter()
            .any(|part| part.contains(token))
        {
            *request.uri_mut() = self.conceal(&uri.to_string()).parse().unwrap_or_default();
        }
    }

    pub(crate) fn conceal_headers(&self, headers: &mut HeaderMap) {
        let Some(token) = &self.token else { return };
        let carriers = headers.iter().filter(|(_, value)| token.needles.occur_in(value.as_bytes()));
        for name in carriers.map(|(name, _)| name.clone()).collect::<Vec<HeaderName>>() {
            headers.remove(name);
        }
    }

    /// A compressed body cannot be masked, so it is broken off before the token.
    pub(crate) fn conceal_upload(&self, request: Request<Body>) -> Request<Body> {
        let Some(token) = self.token.as_ref().filter(|_| !request.body().is_end_stream()) else { return request };
        let (encoding, mask) = (Encoding::of(request.headers()).ok().flatten(), || mask_of(token.needles.clone()));
        request.map(|body| match encoding {
            Some(encoding) => masked(verbatim::upload(body, encoding, mask(), self.run.body_memory()), mask()),
            None => masked(body, mask()),
        })
    }

    /// An agent that prints its environment puts the token in its next prompt.
    pub(crate) fn conceal_body(&self, body: Bytes) -> std::io::Result<Bytes> {
        let finder = self.token.as_ref().and_then(|token| token.needles.plain());
        let Some(token) = finder.filter(|token| token.find(&body).is_some()) else { return Ok(body) };
        let (mut masked, stars) = (Buffer::new(body.len()), vec![b'*'; token.needle().len()]);
        for start in token.find_iter(&body) {
            masked.extend(&body[masked.as_ref().len()..start]).and_then(|()| masked.extend(&stars))?;
        }
        masked.extend(&body[masked.as_ref().len()..]).map(|()| masked.into())
    }
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Caller {
    fn execute(&self, work: F) {
        self.run.spawn_for_client(work);
    }
}
