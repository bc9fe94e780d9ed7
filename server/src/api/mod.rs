//! The runs API, under `/v1`.

mod keys;
mod operate;
mod sign_in;
mod spend;
mod start;
mod view;

use std::time::Duration;

use http::header::CACHE_CONTROL;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tollgate_ledger::{Details, RunRecord};
use tollgate_policy::Code;
use tollgate_policy::server::Role;
use tollgate_proxy::host::{self, Body, Incoming, Refusal, pem};

pub(crate) use self::keys::KEY_PREFIX;
pub(crate) use self::spend::FIRST_DAY;
pub(crate) use self::start::ready_run;
use super::connection::Connection;
use super::front::{base_url, no_token, not_found};
use super::tenants::Session;
use super::{Server, token};
use crate::admins::{Admin, Attempt};
use crate::login::Rejection;

const MAX_BODY: usize = 64 * 1024;
/// Other replicas learn of a revocation within this.
const REVOCATION_SPREAD: Duration = Duration::from_secs(1);
/// The name, among a run's details, of who revoked it.
pub(crate) const REVOKED_BY: &str = "revoked_by";
/// Stands there for a run that ended itself.
const ITSELF: &str = "itself";

type Reply = Result<Response<Body>, Refusal>;

/// A request whose body has been read.
struct Call<'a> {
    server: &'a Server,
    method: &'a Method,
    /// The segments after `/v1/`.
    path: &'a [&'a str],
    query: &'a str,
    body: &'a Value,
    /// Where this client finds the server.
    url: &'a str,
}

pub(crate) async fn answer(connection: &Connection, request: Request<Incoming>) -> Reply {
    let (server, url, uri, method) =
        (&connection.server, base_url(connection, &request), request.uri().clone(), request.method().clone());
    let path: Vec<&str> = uri.path().trim_end_matches('/').split('/').skip(2).collect();
    let (rules, attempt) = (server.rules(), Attempt { client: connection.client, method: &method, path: uri.path() });
    let call = Call {
        server,
        method: &method,
        path: &path,
        query: uri.query().unwrap_or_default(),
        body: &Value::Null,
        url: &url,
    };
    let tokens = token::presented(&request);
    let admin = match (rules.admin_among(&tokens), &method, &path[..]) {
        (_, &Method::GET, ["login"]) => return Ok(ok(&sign_in::answer(connection, &rules, tokens.first()).await)),
        (Some(admin), ..) => admin,
        (None, &Method::POST, ["runs"]) => return start::by_oidc(connection, &attempt, call, request).await,
        (None, ..) => {
            if let Some(session) = server.identify(&tokens).await? {
                connection.release();
                let reply = for_run(&call, &session).await;
                if let Some(refusal) = reply.as_ref().err().filter(|refusal| refusal.code == Code::AdminOnly) {
                    server.record_failed_attempt(Some(&session.tenant.id), &attempt, refusal);
                }
                return reply;
            }
            rules.admins.with_oidc(tokens.first().map_or("", AsRef::as_ref)).await.map_err(|rejection| {
                let refusal =
                    if matches!(rejection, Rejection::IssuerUnreachable) { issuer_unavailable() } else { no_token() };
                // A run whose token has ended asks these too.
                if !matches!(path[..], ["offer" | "ca.pem"] | ["runs", "current"]) {
                    server.record_failed_attempt(None, &attempt, &refusal);
                }
                connection.refuse_anonymous(refusal)
            })?
        }
    };
    connection.release();
    let body = read_json(request.into_body())
        .await
        .inspect_err(|refusal| server.begin_action(&admin, &attempt, &Value::Null).end(Some(refusal)))?;
    for_admin(&Call { body: &body, ..call }, &admin, &attempt).await
}

/// Checks the admin's role, and records all but a successful read.
async fn for_admin(call: &Call<'_>, admin: &Admin, attempt: &Attempt<'_>) -> Reply {
    if call.method == Method::GET {
        return operate::read(call).await;
    }
    let action = call.server.begin_action(admin, attempt, call.body);
    let reply = match admin.role {
        Role::Operator => operate::change(call, admin).await,
        Role::Viewer => Err(Refusal::new(Code::AdminOnly, "this needs the role `operator`. A viewer can only read.")),
    };
    action.end(reply.as_ref().err());
    reply
}

async fn for_run(call: &Call<'_>, session: &Session) -> Reply {
    let server = call.server;
    // Another's run looks like none at all.
    let own = async |id: &str| match id == "current" || id == session.tenant.id {
        true => find_run(server, &session.tenant.id).await,
        false => Err(no_run()),
    };
    match (call.method, call.path) {
        (&Method::GET, ["runs", id]) => Ok(ok(&view::with_summary(server, &own(id).await?).await?)),
        (&Method::DELETE, ["runs", id]) => Ok(ok(&view::run(server, &revoke(server, &own(id).await?, ITSELF).await?))),
        (&Method::GET, ["ca.pem"]) => Ok(authority(server)),
        (&Method::GET, ["offer"]) => Ok(ok(&json!(view::offer(&server.rules(), session).ok_or_else(no_token)?))),
        (_, ["runs" | "scopes" | "spend" | "ledger" | "keys", ..]) => {
            Err(Refusal::new(Code::AdminOnly, "this needs the admin token. A run can only read or end itself."))
        }
        _ => Err(no_route()),
    }
}

fn ok(json: &Value) -> Response<Body> {
    host::json_response(StatusCode::OK, json)
}

/// For an answer that holds a new token.
fn created(json: &Value) -> Response<Body> {
    let mut response = host::json_response(StatusCode::CREATED, json);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn authority(server: &Server) -> Response<Body> {
    host::response(StatusCode::OK, "application/x-pem-file", pem(server.rules().authority.certificate()))
}

fn no_route() -> Refusal {
    not_found("the runs API has no such route. A provider's base URL ends in its name, as in /anthropic or /openai/v1.")
}

fn no_run() -> Refusal {
    not_found("no run has that id.")
}

fn issuer_unavailable() -> Refusal {
    Refusal::new(Code::IssuerUnavailable, "this proxy cannot fetch the keys of the token's issuer. Try again shortly.")
}

fn invalid(message: impl std::fmt::Display) -> Refusal {
    Refusal::new(Code::BadRequest, message)
}

async fn find_run(server: &Server, id: &str) -> Result<RunRecord, Refusal> {
    server.ledger.run(id).await?.ok_or_else(no_run)
}

async fn revoke(server: &Server, record: &RunRecord, by: &str) -> Result<RunRecord, Refusal> {
    let revoked =
        if by == ITSELF { server.ledger.finish(&record.id).await? } else { server.ledger.revoke(&record.id).await? };
    if let Some(tenant) = server.tenants.get(record) {
        tenant.close();
    }
    server.journal_of(record).event("run_revoked", json!({ "by": by }));
    tracing::info!("run {} is revoked", record.id);
    server
        .ledger
        .add_details(&record.id, Details { texts: [(REVOKED_BY.into(), by.into())].into(), ..Details::default() })
        .await;
    if server.ledger.is_shared() {
        // Once this answer has gone, no replica takes the token.
        tokio::time::sleep(REVOCATION_SPREAD).await;
    }
    Ok(revoked)
}

/// An empty body counts as `{}`.
async fn read_json(body: Incoming) -> Result<Value, Refusal> {
    let bytes = Limited::new(body, MAX_BODY).collect().await.map_err(|_| {
        Refusal::new(Code::BodyTooLarge, format_args!("the body broke off, or is larger than {} KiB.", MAX_BODY / 1024))
    })?;
    let bytes = bytes.to_bytes();
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
    serde_json::from_slice(if json.is_empty() { b"{}" } else { json }).map_err(wrong_json)
}

fn wrong_json(error: serde_json::Error) -> Refusal {
    invalid(format_args!("the body is not the JSON that this route takes: {error}."))
}

impl Call<'_> {
    fn parse<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        T::deserialize(self.body).map_err(wrong_json)
    }

    fn parameter(&self, name: &str) -> Option<String> {
        url::form_urlencoded::parse(self.query.as_bytes())
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    }
}
