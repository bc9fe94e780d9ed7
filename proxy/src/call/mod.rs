//! One model call, from its head to its response: decide, reserve, send, relay while metering, settle.

mod admit;
mod attempt;
mod billing;
mod ceiling;
mod choice;
mod estimate;
mod intake;
mod reflect;
mod relay;
mod reserve;

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use http::header::UPGRADE;
use http::request::Parts;
use http::{HeaderMap, Method, Response, StatusCode};
use http_body::Body as _;
use serde_json::json;
use tollgate_dialects::request::{Edits, Request};
use tollgate_dialects::route::{self, FreeTarget, Kind, Route, RouteRefusal};
use tollgate_net::body::{self, Body};
use tollgate_net::headers;
use tollgate_net::incoming::Incoming;
use tollgate_net::scheduler::hurried_if;
use tollgate_policy::Code;

pub use self::reflect::{health, reflect};
use crate::journal::Access;
use crate::provider::{Connection, Outgoing, Upstream, path_of};
use crate::refusal::{Refusal, Side};
use crate::run::Caller;
use crate::upstream::Reply;

/// A body of this size is read along with its head anyway.
const SMALL_BODY: u64 = 16 << 10;

/// `target` is the request's path and query, less any prefix that chose the provider.
pub(crate) async fn answer(
    caller: &Caller,
    upstream: &Arc<Upstream>,
    target: &str,
    request: http::Request<Incoming>,
) -> Response<Body> {
    let path = path_of(target);
    let (head, body) = request.into_parts();
    let method = head.method.clone();
    let call = Call { caller, upstream, path };
    call.run(target, head, body).await.unwrap_or_else(|refusal| {
        let (journal, refusal) = (&caller.run.journal, caller.run.gate.advise(refusal));
        if let (Code::OutOfBudget(limit), Some(Side::Remote)) = (refusal.code, refusal.side) {
            journal.exhausted(limit, &caller.run.account.balance());
        }
        journal.access(&upstream.access(caller.client, method, path), Some(&refusal));
        journal.event(
            "refusal",
            json!({ "provider": upstream.config.name, "code": refusal.name(), "message": refusal.to_string() }),
        );
        refusal.provider_response(upstream.config.api, path)
    })
}

struct Call<'a> {
    caller: &'a Caller,
    upstream: &'a Arc<Upstream>,
    path: &'a str,
}

/// A request that the policy lets go to one provider.
struct Checked {
    route: Route,
    /// Boxed, since a future copies what it holds at each step.
    request: Box<Request>,
    model: String,
    /// The model is not the name that the client wrote.
    is_renamed: bool,
    connection: Connection,
}

impl Call<'_> {
    async fn run(&self, target: &str, mut head: Parts, body: Incoming) -> Result<Response<Body>, Refusal> {
        let run = &self.caller.run;
        if headers::has_token(&head.headers, &UPGRADE, "websocket") {
            // This code has the status on which clients fall back to HTTP at once.
            return Err(Refusal::new(
                Code::WebsocketNotMetered,
                "model calls over WebSocket cannot be metered. Use HTTP.",
            ));
        }
        let route = self.classify(&head.method, target)?;
        if route.kind == Kind::ListModels {
            admit::check_rate(run).await?;
            self.clean(&mut head.headers);
            return Box::pin(self.forward_free(route.free_target(None), head, Vec::new())).await;
        }
        // A large body waits in the kernel until there is a connection to send it on, or a burst of calls would all be in
        // memory at once. A failure to connect is told only if the call would have been sent.
        let is_large = body.size_hint().exact().is_none_or(|length| length > SMALL_BODY);
        let connection = match route.kind {
            Kind::Inference(_) if is_large => Connection::Early(Box::new(Box::pin(self.upstream.lease_early()).await)),
            _ => Connection::Any,
        };
        let bytes = intake::read(self.caller, &head.headers, body).await?;
        if let Kind::Answered(status, json) = route.kind {
            return Ok(body::response(StatusCode::from_u16(status).unwrap_or_default(), "application/json", json));
        }
        admit::check_rate(run).await?;
        let checked = self.check(route, &head.headers, bytes).await?;
        self.clean(&mut head.headers);
        if matches!(checked.route.kind, Kind::Inference(_)) {
            let paid = pin!(self.forward_paid(target, Checked { connection, ..checked }, head.headers));
            // Large bodies that waited for each other would all be in memory at once.
            return hurried_if(is_large, paid).await;
        }
        let renamed = checked.is_renamed.then_some(checked.model.as_str());
        let body = checked.request.rewrite(&Edits { model: renamed, ..Edits::default() });
        Box::pin(self.forward_free(checked.route.free_target(renamed), head, body)).await
    }

    fn classify(&self, method: &Method, target: &str) -> Result<Route, Refusal> {
        route::classify(self.upstream.vendor, &self.upstream.config.base_url.path, method.as_str(), target)
            .map_err(|refusal| Refusal::new(refusal.code(), refusal))
    }

    async fn check(&self, route: Route, headers: &HeaderMap, body: Bytes) -> Result<Checked, Refusal> {
        self.upstream.check_guardrail(headers)?;
        let run = &self.caller.run;
        let mut request = Request::parse(self.upstream.vendor, &route, body, self.upstream.config.hosted_tools)
            .map(Box::new)
            .map_err(|refusal| Refusal::new(refusal.code(), refusal))?;
        run.soft_landing.restore(&mut request);
        let (named, dialect) = (request.model().or(route.default_model()).unwrap_or_default(), request.dialect());
        let model = admit::choose_model(&run.gate, self.upstream, dialect, named).await?;
        let is_renamed = model != named;
        self.check_contents(&request).await?;
        Ok(Checked { route, request, model, is_renamed, connection: Connection::Any })
    }

    fn clean(&self, headers: &mut HeaderMap) {
        self.upstream.clean(headers);
        self.caller.conceal_headers(headers);
    }

    async fn check_contents(&self, request: &Request) -> Result<(), Refusal> {
        let run = &self.caller.run;
        for model in request.other_models() {
            admit::check_model(&run.gate, self.upstream, model)?;
            Box::pin(admit::price(&run.gate, self.upstream, model, false)).await?;
        }
        request.fetched_urls().iter().try_for_each(|url| admit::check_fetched_url(self.caller, url))?;
        if !request.removed_tools().is_empty() {
            run.journal.event(
                "hosted_tools_removed",
                json!({ "provider": self.upstream.config.name, "tools": request.removed_tools() }),
            );
        }
        Ok(())
    }

    async fn forward_free(
        &self,
        target: Option<FreeTarget>,
        head: Parts,
        body: Vec<Bytes>,
    ) -> Result<Response<Body>, Refusal> {
        let target = target.ok_or_else(|| Refusal::new(Code::RouteNotAllowed, RouteRefusal::NotServed))?;
        let mut access = self.upstream.access(self.caller.client, head.method, self.path);
        let ready = self.upstream.prepare(Outgoing::free(target, head.headers, body), Connection::Any).await?;
        access.peer = Some(ready.leased.peer);
        let response = ready.send().await?.1?;
        self.caller.run.journal.access(&Access { status: response.status().as_u16(), ..access }, None);
        Ok(response.map(Reply::relayed))
    }
}
