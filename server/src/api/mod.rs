//! The runs API, under `/v1`.

mod operate;
mod start;
mod view;

use std::time::Duration;

use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde::de::DeserializeOwned;
use serde_json::json;
use tollgate_ledger::RunRecord;
use tollgate_policy::Code;
use tollgate_proxy::host::{self, Body, Journal, Refusal, pem};

pub(crate) use self::start::{caps, ready_run};
use super::connection::Connection;
use super::front::{no_token, not_found};
use super::tenants::Session;
use super::{Server, token};

const MAX_BODY: usize = 64 * 1024;
/// Other replicas learn of a revocation within this.
const REVOCATION_SPREAD: Duration = Duration::from_secs(1);

enum Caller {
    Admin,
    Run(Session),
}

pub(crate) async fn answer(connection: &Connection, request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
    let (server, uri, method) = (&connection.server, request.uri().clone(), request.method().clone());
    let path: Vec<&str> = uri.path().trim_end_matches('/').split('/').skip(2).collect();
    let tokens = token::presented(&request);
    let is_admin = tokens.iter().any(|token| server.rules().is_admin(&token::hash(token)));
    if method == Method::POST && path == ["runs"] {
        return start::answer(connection, is_admin, request).await;
    }
    let caller = if is_admin {
        Caller::Admin
    } else {
        Caller::Run(server.identify(&tokens).await?.ok_or_else(|| connection.refuse_anonymous(no_token()))?)
    };
    connection.release();
    match (&method, &path[..], &caller) {
        (&Method::GET, ["runs", id], _) => Ok(host::json_response(
            StatusCode::OK,
            &view::with_summary(server, &visible_run(server, &caller, id).await?),
        )),
        (&Method::DELETE, ["runs", id], _) => revoke(server, &visible_run(server, &caller, id).await?).await,
        (&Method::GET, ["ca.pem"], _) => {
            Ok(host::response(StatusCode::OK, "application/x-pem-file", pem(server.rules().authority.certificate())))
        }
        (&Method::GET, ["offer"], Caller::Run(session)) => {
            Ok(host::json_response(StatusCode::OK, &json!(view::offer(&server.rules(), session).ok_or_else(no_token)?)))
        }
        (_, _, Caller::Admin) => operate::answer(server, &path, request).await,
        (_, ["runs" | "scopes" | "spend" | "ledger", ..], Caller::Run(_)) => {
            Err(Refusal::new(Code::AdminOnly, "this needs the admin token. A run can only read or end itself."))
        }
        (_, _, Caller::Run(_)) => Err(no_route()),
    }
}

fn no_route() -> Refusal {
    not_found("the runs API has no such route. A provider's base URL ends in its name, as in /anthropic or /openai/v1.")
}

/// Another's run looks like none at all.
async fn visible_run(server: &Server, caller: &Caller, id: &str) -> Result<RunRecord, Refusal> {
    let record = match caller {
        Caller::Admin => server.ledger.run(id).await?,
        Caller::Run(session) if id == "current" || id == session.tenant.id => {
            server.ledger.run(&session.tenant.id).await?
        }
        Caller::Run(_) => None,
    };
    record.ok_or_else(|| not_found("no run has that id."))
}

async fn revoke(server: &Server, record: &RunRecord) -> Result<Response<Body>, Refusal> {
    let revoked = server.ledger.revoke(&record.id).await?;
    if let Some(tenant) = server.tenants.get(record) {
        tenant.close();
    }
    Journal::new(&record.id, server.logs.clone()).event("run_revoked", json!({}));
    tracing::info!("run {} is revoked", record.id);
    if server.ledger.is_shared() {
        // Once this answer has gone, no replica takes the token.
        tokio::time::sleep(REVOCATION_SPREAD).await;
    }
    Ok(host::json_response(StatusCode::OK, &view::run(server, &revoked)))
}

/// An empty body counts as `{}`.
async fn read_json<T: DeserializeOwned>(body: Incoming) -> Result<T, Refusal> {
    let bytes = Limited::new(body, MAX_BODY).collect().await.map_err(|_| {
        let message = format_args!("the body broke off, or is larger than {} KiB.", MAX_BODY / 1024);
        Refusal::new(Code::BodyTooLarge, message)
    })?;
    let bytes = bytes.to_bytes();
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
    serde_json::from_slice(if json.is_empty() { b"{}" } else { json })
        .map_err(|error| invalid(format_args!("the body is not the JSON that this route takes: {error}.")))
}

fn invalid(message: impl std::fmt::Display) -> Refusal {
    Refusal::new(Code::BadRequest, message)
}
