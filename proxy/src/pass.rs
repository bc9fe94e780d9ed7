//! Keeps a run's token from travelling on. On a shared proxy it is a real credential, wherever the client puts it.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Request};

use crate::run::Visitor;
use crate::scrub::SHORTEST_SECRET;

const MASK: &str = "redacted";

impl Visitor {
    fn token(&self) -> Option<&str> {
        self.pass.as_ref().map(|pass| pass.expose()).filter(|token| token.len() >= SHORTEST_SECRET)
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
        let Some(pass) = &self.pass else { return };
        let carriers = headers.iter().filter(|(_, value)| pass.needles.occur_in(value.as_bytes()));
        for name in carriers.map(|(name, _)| name.clone()).collect::<Vec<HeaderName>>() {
            headers.remove(name);
        }
    }

    /// An agent that prints its environment puts the token in its next prompt.
    pub(crate) fn conceal_body(&self, body: Bytes) -> Bytes {
        let finder = self.pass.as_ref().and_then(|pass| pass.needles.plain());
        let Some(token) = finder.filter(|token| token.find(&body).is_some()) else { return body };
        let mut masked = body.to_vec();
        token.find_iter(&body).for_each(|start| masked[start..start + token.needle().len()].fill(b'*'));
        masked.into()
    }
}
