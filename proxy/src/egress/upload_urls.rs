//! Learns, from the reply to a write that was allowed, the URLs to which its data is to be sent.

use std::time::Instant;

use http::Response;
use tollgate_net::body::{self, Body};
use tollgate_policy::Code;
use tollgate_policy::upload::{MAX_READ, lfs};

use crate::refusal::Refusal;
use crate::run::Run;
use crate::upstream::Reply;

/// Where a reply may name such URLs. The default is nowhere.
#[derive(Default)]
pub(super) struct UploadUrls {
    pub(super) in_headers: &'static [&'static str],
    /// It answers an LFS batch, and must be opened so that it is decoded.
    pub(super) in_body: bool,
}

impl UploadUrls {
    pub(super) async fn relay(self, run: &Run, response: Response<Reply>) -> Result<Response<Body>, Refusal> {
        let (note, succeeded) = (|url: &str| run.grants.note_url(url, Instant::now()), response.status().is_success());
        let named = self.in_headers.iter().filter_map(|name| response.headers().get(*name)?.to_str().ok());
        named.filter(|_| succeeded).for_each(note);
        if !(self.in_body && succeeded) {
            return Ok(response.map(Reply::relayed));
        }
        let (head, reply) = response.into_parts();
        let broken =
            |error| Refusal::new(Code::UpstreamReset, format_args!("the LFS server's reply cannot be read: {error}."));
        let json = Box::pin(reply.collect(MAX_READ)).await.map_err(broken)?;
        lfs::upload_urls(&json).iter().for_each(|url| note(url));
        Ok(Response::from_parts(head, body::full(json)))
    }
}
