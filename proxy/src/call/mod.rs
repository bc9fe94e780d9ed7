//! One model call, from its head to its response: decide, reserve, send, relay while metering, settle.

mod admit;
mod billing;
mod choice;
mod intake;
mod reflect;
mod relay;
mod reserve;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::header::UPGRADE;
use http::request::Parts;
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::json;
use tollgate_dialects::Dialect;
use tollgate_dialects::meter::Meter;
use tollgate_dialects::request::{Edits, Request};
use tollgate_dialects::route::{self, FreeTarget, Kind, Route, RouteRefusal};
use tollgate_policy::Code;

use self::billing::Bill;
pub use self::reflect::{health, reflect};
use self::reserve::Admitted;
use crate::journal::Access;
use crate::net::body::Body;
use crate::net::headers;
use crate::provider::{Outgoing, Upstream, path_of};
use crate::refusal::{Refusal, Side};
use crate::run::Caller;
use crate::upstream::relay::Relay;

/// `target` is the request's path and query, less any prefix that chose the provider.
pub async fn answer(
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
        let (journal, refusal) = (&caller.run.journal, caller.run.gate.deployment.advise(refusal));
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

impl Call<'_> {
    async fn run(&self, target: &str, mut head: Parts, body: Incoming) -> Result<Response<Body>, Refusal> {
        let (run, provider) = (&self.caller.run, &self.upstream.config);
        if headers::has_token(&head.headers, &UPGRADE, "websocket") {
            // This code has the status on which clients fall back to HTTP at once.
            return Err(Refusal::new(
                Code::WebsocketNotMetered,
                "model calls over WebSocket cannot be metered. Use HTTP.",
            ));
        }
        let route = route::classify(self.upstream.vendor, &provider.base_url.path, head.method.as_str(), target)
            .map_err(|refusal| Refusal::new(refusal.code(), refusal))?;
        let (Kind::Inference(dialect) | Kind::CountTokens(dialect)) = route.kind else {
            admit::check_rate(run)?;
            self.clean(&mut head.headers);
            return Box::pin(self.forward_free(route.free_target(None), head, Vec::new())).await;
        };
        let bytes = intake::read(self.caller, &head.headers, body).await?;
        admit::check_rate(run)?;
        // What is large is boxed, since a future copies what it holds at each step.
        let mut request = Request::parse(self.upstream.vendor, &route, bytes, provider.hosted_tools)
            .map(Box::new)
            .map_err(|refusal| Refusal::new(refusal.code(), refusal))?;
        run.soft_landing.restore(&mut request);
        let named = route.model.as_deref().or(request.model()).unwrap_or_default();
        let model = admit::choose_model(&run.gate, self.upstream, dialect, named).await?;
        let is_renamed = model != named;
        self.check_contents(&request).await?;
        self.clean(&mut head.headers);

        if matches!(route.kind, Kind::Inference(_)) {
            return self.forward_paid(&route, dialect, head, request, model, is_renamed).await;
        }
        let renamed = is_renamed.then_some(model.as_str());
        let body = request.rewrite(&Edits { model: renamed, ..Edits::default() });
        Box::pin(self.forward_free(route.free_target(renamed), head, body)).await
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
        let ready = self.upstream.prepare(Outgoing::free(target, head.headers, body)).await?;
        access.peer = Some(ready.leased.peer);
        let response = ready.send().await?.1?;
        self.caller.run.journal.access(&Access { status: response.status().as_u16(), ..access }, None);
        Ok(response.map(|reply| Relay::new(reply, ()).boxed_unsync()))
    }

    async fn forward_paid(
        &self,
        route: &Route,
        dialect: Dialect,
        head: Parts,
        request: Box<Request>,
        model: String,
        is_renamed: bool,
    ) -> Result<Response<Body>, Refusal> {
        let (run, upstream) = (&self.caller.run, self.upstream);
        let renamed = is_renamed.then_some(model.as_str());
        let admitted = Admitted {
            run,
            upstream,
            route,
            dialect,
            headers: &head.headers,
            request: &request,
            model: &model,
            renamed,
        };
        let (reservation, terms) = admitted.reserve().await?;

        let output_cap = reservation.grant.output_cap;
        let lowered_cap = output_cap.filter(|cap| request.output_cap() != Some(*cap));
        let notice = terms.notice.as_ref().map(|notice| notice.text);
        let body = request.rewrite(&Edits { model: renamed, output_cap, standard_tier: terms.standard_tier, notice });
        let (streaming, hide_usage) = (request.streams(), request.forces_usage());
        // From here only the outgoing pieces hold the body, so it is freed as it is sent.
        drop(request);
        let outgoing = Outgoing::paid(&reservation, route.upstream_target(renamed), head.headers, body);
        let ready = upstream.prepare(outgoing).await?;

        let access = Access {
            peer: Some(ready.leased.peer),
            status: 0,
            ..upstream.access(self.caller.client, head.method, self.path)
        };
        let bill = Bill {
            run: run.clone(),
            open: Some((reservation, Meter::new(dialect))),
            api: upstream.vendor,
            sent_at: Instant::now(),
            first_byte: None,
            response_bytes: 0,
            terms,
            model,
            access,
            streaming,
            lowered_cap,
        };
        relay::send(ready, Box::new(bill), hide_usage).await
    }
}
