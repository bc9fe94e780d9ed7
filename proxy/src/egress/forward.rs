//! Forwards one HTTP request that we can read: plain, or inside intercepted TLS.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONNECTION, COOKIE, SEC_WEBSOCKET_EXTENSIONS, TE, UPGRADE};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, Version};
use http_body::{Body as _, Frame};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tollgate_net::body::{self, Body};
use tollgate_net::incoming::Incoming;
use tollgate_net::{headers, http1};
use tollgate_policy::{Code, Permit, Scheme};

use super::decide::{Site, decide, withdrawal};
use super::peek::discard;
use super::swap::swap;
use super::uploads::{self, Verdict};
use super::websocket;
use crate::journal::Entry;
use crate::refusal::Refusal;
use crate::run::{Caller, Run};
use crate::upstream::{Leased, Pool, Protocol, Reply, ResponseBody, remote_refusal};

/// Long enough for a slow upload and for long polling.
const MAX_SILENCE: Duration = Duration::from_secs(3600);

/// Serves one client connection, and keeps the way to its last destination open.
#[derive(Default)]
pub struct Forwarder {
    pool: Mutex<Option<Arc<Pool>>>,
}

impl Forwarder {
    pub(crate) async fn forward(
        &self,
        caller: &Caller,
        site: &Site,
        request: Request<Incoming>,
        entry: &Arc<Mutex<Entry>>,
    ) -> Result<Response<Body>, Refusal> {
        let run = &caller.run;
        let is_websocket = headers::has_token(request.headers(), &UPGRADE, "websocket");
        let withdrawn = is_websocket.then(|| withdrawal(run, site, &request, entry));
        let protocol = match request.version() {
            _ if is_websocket => Protocol::Upgrade,
            Version::HTTP_2 => Protocol::Http2,
            _ => Protocol::Http1,
        };
        let mut request = outgoing(request, is_websocket);
        // It is judged as it would leave, since `Connection` can name headers to be dropped.
        let judged = async {
            let permit = decide(&run.gate, site, &request)?;
            entry.lock().access.unlisted = permit.unlisted();
            Ok((uploads::judge(caller, site, &permit, &mut request, entry).await?, permit))
        };
        let (upload_urls, lent, permit) = match judged.await {
            Ok((Verdict::Pass(upload_urls), permit)) => (upload_urls, None, permit),
            Ok((Verdict::Lent(needles), permit)) => (Default::default(), Some(needles), permit),
            Ok((Verdict::Answer(response), _)) => return Ok(*response),
            Err(refusal) => {
                // Dropping the body would reset the stream, and curl would report that in place of the reason.
                if protocol == Protocol::Http2 {
                    run.spawn_for_client(discard(request.into_body()));
                }
                return Err(refusal);
            }
        };
        // A registry's metadata is large, so it stays compressed as far as the proxy.
        let may_compress = lent.is_some();
        let needles = if site.scheme == Scheme::Https {
            swap(caller, &site.destination, request.headers_mut(), lent)?
        } else {
            None
        };
        caller.conceal_headers(request.headers_mut());
        if needles.is_some() && !may_compress {
            // An echo must be readable to be masked.
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            request.headers_mut().remove(SEC_WEBSOCKET_EXTENSIONS);
        }
        let pool = self.pool_for(run, permit, site);
        let leased = pool.lease(protocol).await?;
        entry.lock().access.peer = Some(leased.peer);
        let request = counted(caller.conceal_upload(request), entry);
        let needles = needles.or_else(|| leased.parent_login()).or_else(|| upload_urls.in_body.then(Arc::default));
        let response = tokio::time::timeout(MAX_SILENCE, send(&pool, leased, request, protocol))
            .await
            .map_err(|_| Refusal::new(Code::UpstreamTimeout, format_args!("{} sent no answer.", site.destination)))??;
        if run.gate.dialer.remote.is_some() && remote_refusal::is_refusal(&response) {
            return Err(Box::pin(remote_refusal::read_refusal(response, needles.unwrap_or_default())).await);
        }
        entry.lock().access.status = response.status().as_u16();

        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let unasked = || Refusal::new(Code::UpstreamReset, "the server switched protocols unasked.");
            let (head, reply) = Reply::open(response, needles.clone(), MAX_SILENCE)?.into_parts();
            let (withdrawn, server) = withdrawn.zip(reply.into_wire()).ok_or_else(unasked)?;
            let mut response = Response::from_parts(head, body::full(""));
            announce_websocket(response.headers_mut());
            let (client, entry) = (http1::take_over(&mut response), entry.clone());
            run.spawn_for_client(async move {
                let Ok(client) = client.await else { return };
                tokio::select! {
                    _ = websocket::join(client, server, needles, |bytes| entry.lock().access.bytes_sent += bytes as u64) => {}
                    () = withdrawn => {}
                }
            });
            return Ok(response);
        }
        let reply = if upload_urls.in_body {
            Reply::open(response, needles, MAX_SILENCE)
        } else {
            Box::pin(Reply::open_verbatim(response, needles, MAX_SILENCE)).await
        };
        upload_urls.relay(run, reply?).await
    }

    fn pool_for(&self, run: &Run, permit: Permit, site: &Site) -> Arc<Pool> {
        let (gate, tls) = (&run.gate, site.scheme == Scheme::Https);
        let mut last = self.pool.lock();
        last.take_if(|pool| !pool.leads_to(&site.destination, tls, &gate.dialer));
        last.get_or_insert_with(|| Pool::with_windows(gate.dialer.clone(), permit, tls, Some(run.wide_windows.clone())))
            .clone()
    }
}

/// A server may retire a kept connection at any time. A client would then ask again, but takes our 502 for an answer.
async fn send(
    pool: &Arc<Pool>,
    leased: Leased,
    request: Request<Body>,
    protocol: Protocol,
) -> Result<Response<ResponseBody>, Refusal> {
    let (head, body) = request.into_parts();
    let again = (leased.idle_since.is_some() && head.method.is_safe() && body.is_end_stream()).then(|| head.clone());
    match (leased.send(Request::from_parts(head, body)).await, again) {
        (Err(refusal), Some(head)) if refusal.code == Code::UpstreamReset => {
            Box::pin(async { pool.lease_new(protocol).await?.send(Request::from_parts(head, body::full(""))).await })
                .await
        }
        (answer, _) => answer,
    }
}

/// The request as it goes upstream: its target's own bytes, and no header that belongs to the client's connection.
fn outgoing(request: Request<Incoming>, is_websocket: bool) -> Request<Body> {
    let (mut head, body) = request.into_parts();
    let takes_trailers = headers::has_token(&head.headers, &TE, "trailers");
    headers::strip(&mut head.headers, |_| false);
    if takes_trailers {
        head.headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if is_websocket {
        announce_websocket(&mut head.headers);
    }
    // HTTP/2 clients split cookies over several lines, which an HTTP/1.1 server would misread.
    let cookies: Vec<&[u8]> = head.headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))
    {
        head.headers.insert(COOKIE, joined);
    }
    head.uri = head.uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
    head.extensions.clear();
    Request::from_parts(head, body.boxed_unsync())
}

/// Adds the request's bytes to its log entry as they are sent. Its head counts too, since data can hide there.
fn counted(request: Request<Body>, entry: &Arc<Mutex<Entry>>) -> Request<Body> {
    entry.lock().access.bytes_sent = (headers::target(request.uri()).len() + headers::size(request.headers())) as u64;
    if request.body().is_end_stream() {
        return request;
    }
    let entry = entry.clone();
    let count = move |frame: &Frame<Bytes>| {
        let bytes = frame.data_ref().map_or(0, Bytes::len) + frame.trailers_ref().map_or(0, headers::size);
        entry.lock().access.bytes_sent += bytes as u64;
    };
    request.map(|body| body.inspect_frame(count).boxed_unsync())
}

fn announce_websocket(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}
