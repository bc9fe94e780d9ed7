//! The tries of one paid call. Each reserves for itself, and together they take one turn.

use std::sync::Arc;

use http::{HeaderMap, Method, Response, StatusCode};
use serde_json::json;
use tollgate_dialects::request::Edits;
use tollgate_net::body::Body;
use tollgate_net::scheduler::give_way;
use tollgate_policy::Code;

use super::billing::{Bill, Ending};
use super::relay::{self, Sent};
use super::reserve::Admitted;
use super::{Call, Checked};
use crate::journal::Access;
use crate::provider::{Connection, Outgoing, Upstream};
use crate::refusal::Refusal;

type Outcome = Result<Response<Body>, Refusal>;

/// How a try differs from a call's first.
#[derive(Clone, Copy, Default)]
pub(super) struct Retry {
    /// An earlier failure can still be passed on, so a budget that is too small for this try does not end the run.
    pub(super) is_optional: bool,
    /// An earlier try was charged, and took the turn.
    pub(super) has_turn: bool,
    pub(super) without_notice: bool,
    pub(super) without_added_cap: bool,
}

impl<'a> Call<'a> {
    pub(super) async fn forward_paid(&self, target: &str, checked: Checked, headers: HeaderMap) -> Outcome {
        give_way().await;
        let mut retry = Retry::default();
        if self.upstream.config.fallback.is_empty() {
            return self.try_provider(checked, &headers, &mut retry).await;
        }
        Box::pin(async move {
            let body = checked.request.body();
            let mut outcome = self.try_provider(checked, &headers, &mut retry).await;
            let mut failed = self.upstream;
            for upstream in self.fallbacks() {
                if !calls_for_fallback(&outcome) {
                    break;
                }
                let (call, mut headers) = (Call { upstream, ..*self }, headers.clone());
                call.clean(&mut headers);
                retry = Retry { is_optional: true, has_turn: retry.has_turn, ..Retry::default() };
                let next = async {
                    // A client that calls the provider's own host starts with that provider's base path.
                    let unbased = target.strip_prefix(&self.upstream.config.base_url.path).unwrap_or(target);
                    let route =
                        call.classify(&Method::POST, unbased).or_else(|_| call.classify(&Method::POST, target))?;
                    call.try_provider(call.check(route, &headers, body.clone()).await?, &headers, &mut retry).await
                };
                let mut next = next.await;
                let fields = json!({ "provider": failed.config.name, "fallback": upstream.config.name });
                // The provider's own failure says more than our reason not to try another.
                let passed_over = if next.as_ref().is_err_and(|refusal| !refusal.is_failure()) {
                    upstream
                } else {
                    self.caller.run.journal.event("fallback", fields);
                    std::mem::swap(&mut outcome, &mut next);
                    std::mem::replace(&mut failed, upstream)
                };
                Call { upstream: passed_over, ..*self }.log_superseded(&next);
            }
            outcome
        })
        .await
    }

    /// A shared proxy leaves out those that it does not offer to this run.
    fn fallbacks(&self) -> impl Iterator<Item = &'a Arc<Upstream>> + use<'a> {
        let providers = &self.caller.run.gate.providers;
        self.upstream.config.fallback.iter().filter_map(|name| providers.iter().find(|it| it.config.name == *name))
    }

    /// Sends the request again after a kept connection has closed, and without an edit that the provider refuses.
    async fn try_provider(&self, checked: Checked, headers: &HeaderMap, retry: &mut Retry) -> Outcome {
        let Checked { route, request, model, is_renamed, mut connection } = checked;
        let (run, upstream, route, model) = (&self.caller.run, self.upstream, &route, model.as_str());
        let renamed = is_renamed.then_some(model);
        let (mut kept, mut earlier, mut refused_notice) = (Some(request), None, None);
        while let Some(request) = &kept {
            let admitted = |request, retry| Admitted { run, upstream, route, headers, request, model, renamed, retry };
            let (reservation, terms) = match admitted(request, *retry).reserve().await {
                Ok(reserved) => reserved,
                Err(refusal) => return earlier.unwrap_or(Err(refusal)),
            };
            if let Some(earlier) = earlier.take() {
                self.log_superseded(&earlier);
            }
            let (notice, cap_is_guessed) =
                (terms.notice.as_ref().map(|it| (it.percent, it.text)), terms.cap_is_guessed);
            let body = request.rewrite(&Edits {
                model: renamed,
                output_cap: terms.output_cap,
                standard_tier: terms.standard_tier,
                notice: notice.map(|(_, text)| text),
            });
            let outgoing = Outgoing::paid(&reservation, route.upstream_target(renamed), headers.clone(), body);
            let ready = upstream.prepare(outgoing, std::mem::take(&mut connection)).await?;
            let access = upstream.access(self.caller.client, Method::POST, self.path);
            let access = Access { peer: Some(ready.leased.peer), status: 0, ..access };
            give_way().await;
            let bill = Bill::open(&admitted(request, *retry), reservation, terms, access);
            let (hide_usage, was_kept_open) = (request.forces_usage(), ready.leased.idle_since.is_some());
            if !(was_kept_open || notice.is_some() || cap_is_guessed || run.token_history.has_seen_a_break()) {
                // Now only the outgoing pieces hold the body, so it is freed as it is sent.
                kept = None;
            }
            match relay::send(ready, bill, hide_usage).await {
                Sent::Answered(Ok(response))
                    if is_invalid(response.status()) && (notice.is_some() || cap_is_guessed) =>
                {
                    (retry.without_added_cap, retry.without_notice) = (notice.is_none(), true);
                    refused_notice = refused_notice.or(notice);
                    earlier = Some(Ok(response));
                }
                Sent::Answered(outcome) => {
                    if let Some((percent, _)) = refused_notice.filter(|_| is_success(&outcome)) {
                        run.soft_landing.give_up(percent);
                        run.journal.event("notice_given_up", json!({ "percent": percent }));
                    }
                    return outcome;
                }
                Sent::Unanswered(refusal, mut bill) => {
                    if bill.reservation.is_some() {
                        retry.has_turn = true;
                        if let (Some(request), Ending::Broken(_)) = (&kept, bill.ending) {
                            let admitted =
                                Admitted { run, upstream, route, headers, request, model, renamed, retry: *retry };
                            bill.terms.input_tokens = Box::pin(admitted.tighter_input(&bill.terms)).await;
                        }
                    }
                    if !(was_kept_open && refusal.code == Code::UpstreamReset && refusal.side.is_none()) {
                        return Err(refusal);
                    }
                    connection = Connection::New;
                    earlier = Some(Err(refusal));
                }
            }
            retry.is_optional = true;
        }
        earlier.unwrap_or_else(|| Err(Refusal::new(Code::UpstreamReset, "the call cannot be sent again.")))
    }

    /// A provider's error status has its line already.
    fn log_superseded(&self, outcome: &Outcome) {
        if let Err(refusal) = outcome {
            let access = self.upstream.access(self.caller.client, Method::POST, self.path);
            self.caller.run.journal.access(&access, Some(refusal));
        }
    }
}

fn is_invalid(status: StatusCode) -> bool {
    matches!(status, StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY)
}

fn is_success(outcome: &Outcome) -> bool {
    outcome.as_ref().is_ok_and(|response| response.status().is_success())
}

fn calls_for_fallback(outcome: &Outcome) -> bool {
    match outcome {
        Ok(response) => response.status() == StatusCode::TOO_MANY_REQUESTS || response.status().is_server_error(),
        Err(refusal) => refusal.is_failure() || refusal.code == Code::KeyUnavailable,
    }
}
