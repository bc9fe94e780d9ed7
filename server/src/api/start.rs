//! `POST /v1/runs`.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::{AUTHORIZATION, CACHE_CONTROL};
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::json;
use tollgate_ledger::{NewRun, PeriodCaps, TokenHash};
use tollgate_policy::money::Nanos;
use tollgate_policy::server::{Claims, Identity, Login, Periods, Purpose};
use tollgate_policy::{Budget, Code};
use tollgate_proxy::host::{self, Body, Journal, Refusal};

use super::{invalid, read_json, view};
use crate::connection::Connection;
use crate::front::{base_url, no_token};
use crate::login::Rejection;
use crate::rules::Rules;
use crate::{Server, token};

const MAX_LABELS: usize = 16;
const MAX_LABEL_NAME: usize = 64;
const MAX_LABEL_VALUE: usize = 256;
/// Only the token's claims can set these on a run that logs in.
const SIGNED_LABELS: [&str; 6] = ["repository", "workflow", "namespace", "pod", "run_id", "run_attempt"];
/// Nobody can hand a sidecar's job a new token, so its one lasts. Each start of the server renews it.
const READY_RUN_LIFETIME: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct RunRequest {
    max_turns: Option<i64>,
    max_ai_credits: Option<f64>,
    labels: Option<BTreeMap<String, String>>,
    purpose: Option<Purpose>,
}

pub(super) async fn answer(
    connection: &Connection,
    is_admin: bool,
    request: Request<Incoming>,
) -> Result<Response<Body>, Refusal> {
    let (server, url) = (&connection.server, base_url(connection, &request));
    let (rules, (head, body)) = (server.rules(), request.into_parts());
    let login = if is_admin { None } else { Some(log_in(connection, &rules, head.headers.get(AUTHORIZATION)).await?) };
    connection.release();
    let asked: RunRequest = read_json(body).await?;
    let (token, purpose) = (token::generate(), asked.purpose.unwrap_or_default());
    let budget = asked.tighten(login.as_ref().map_or(rules.general().gate.policy.budget, |(login, _)| login.budget))?;
    let mut run = new_run(server, &budget, token::hash(&token), rules.settings.token_lifetime);
    run.labels = check_labels(asked.labels.unwrap_or_default())?;
    run.labels.insert("purpose".into(), purpose.name().into());
    if let Some((login, claims)) = &login {
        let identity = Identity::of(claims, purpose).map_err(|cause| refuse_login(connection, &cause))?;
        connection
            .server
            .logins
            .check_key(&identity.key)
            .map_err(|_| connection.refuse_anonymous(too_many_logins()))?;
        run.labels.retain(|name, _| !SIGNED_LABELS.contains(&name.as_str()));
        run.labels.extend(identity.labels);
        (run.key, run.scope) = (Some(identity.key), Some(identity.scope));
        (run.login, run.scope_caps) = (Some(login.name.clone()), caps(login.caps));
    } else {
        run.scope = run.labels.get("repository").map(|name| format!("label:{}", name.to_lowercase()));
    }
    let (expires_at, run_policy) = (run.expires_at, rules.run_policy(run.login.as_deref()).ok_or_else(no_token)?);
    let record = server.ledger.start_run(run).await?;
    Journal::new(&record.id, server.logs.clone())
        .event("run_started", json!({ "labels": record.labels, "login": record.login }));
    tracing::info!("run {} has a new token: {}", record.id, json!(record.labels));

    let mut reply = view::run(server, &record);
    reply["env"] = json!(view::environment(&run_policy.gate, &url, &token));
    reply["expires_at"] = json!(view::whole_seconds(expires_at));
    reply["expires_in"] = json!(rules.settings.token_lifetime.as_secs());
    reply["token"] = json!(token);
    let mut response = host::json_response(StatusCode::CREATED, &reply);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

pub(crate) fn ready_run(server: &Server, hash: TokenHash) -> NewRun {
    NewRun {
        key: Some(format!("ready:{}", URL_SAFE_NO_PAD.encode(hash))),
        replace_limits: true,
        ..new_run(server, &server.rules().general().gate.policy.budget, hash, READY_RUN_LIFETIME)
    }
}

fn new_run(server: &Server, budget: &Budget, token_hash: TokenHash, lifetime: Duration) -> NewRun {
    NewRun {
        max_turns: budget.max_turns,
        max_credits: budget.max_credits,
        overall_caps: caps(server.rules().settings.caps),
        expires_at: server.ledger.now() + lifetime,
        token_hash,
        ..NewRun::default()
    }
}

pub(crate) fn caps(Periods { daily, monthly }: Periods) -> PeriodCaps {
    PeriodCaps { daily, monthly }
}

async fn log_in<'a>(
    connection: &Connection,
    rules: &'a Rules,
    authorization: Option<&HeaderValue>,
) -> Result<(&'a Login, Claims), Refusal> {
    let token =
        authorization.and_then(token::in_authorization).ok_or_else(|| connection.refuse_anonymous(no_token()))?;
    rules.logins.admit(&token).await.map_err(|rejection| match rejection {
        Rejection::Refused(cause) => refuse_login(connection, &cause),
        Rejection::IssuerUnreachable => connection.refuse_anonymous(Refusal::new(
            Code::IssuerUnavailable,
            "this proxy cannot fetch the keys of the token's issuer. Try again shortly.",
        )),
    })
}

/// The operator learns the cause, and the caller nothing.
fn refuse_login(connection: &Connection, cause: &str) -> Refusal {
    connection.server.warn_limited(format_args!("a login from {} is refused: {cause:.600}", connection.client));
    let message = "this proxy does not accept the token. Its operator finds the cause in the proxy's log.";
    connection.refuse_anonymous(Refusal::new(Code::Unauthenticated, message))
}

fn too_many_logins() -> Refusal {
    let message = "this job has logged in hundreds of times in a row. Wait a second, or use a token that it has again.";
    Refusal::new(Code::TooManyLogins, message).with_retry_after(Duration::ZERO)
}

impl RunRequest {
    /// -1 asks for no limit, which leaves the operator's.
    fn tighten(&self, budget: Budget) -> Result<Budget, Refusal> {
        let negative = |name| invalid(format_args!("{name} must be 0 or more."));
        let turns = self
            .max_turns
            .filter(|turns| *turns != -1)
            .map(|turns| u64::try_from(turns).map_err(|_| negative("max_turns")));
        let credits = self.max_ai_credits.filter(|credits| *credits != -1.0).map(|credits| {
            Nanos::from_credits(credits)
                .or((credits > 0.0).then_some(Nanos::MAX))
                .ok_or_else(|| negative("max_ai_credits"))
        });
        Ok(Budget {
            max_turns: budget.max_turns.into_iter().chain(turns.transpose()?).min(),
            max_credits: budget.max_credits.into_iter().chain(credits.transpose()?).min(),
            ..budget
        })
    }
}

fn check_labels(labels: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, Refusal> {
    let fits = |text: &str, most| text.len() <= most && !text.contains(char::is_control);
    let is_valid = |(name, value): (&String, &String)| {
        !name.is_empty() && fits(name, MAX_LABEL_NAME) && fits(value, MAX_LABEL_VALUE)
    };
    if labels.len() > MAX_LABELS || !labels.iter().all(is_valid) {
        return Err(invalid(format_args!(
            "a run takes at most {MAX_LABELS} labels, with names of 1 to {MAX_LABEL_NAME} bytes, values of at most \
             {MAX_LABEL_VALUE}, and no control characters."
        )));
    }
    Ok(labels)
}
