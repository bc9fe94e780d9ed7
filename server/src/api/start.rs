//! `POST /v1/runs`.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::Request;
use http::header::AUTHORIZATION;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_ledger::{NewRun, RunRecord, TokenHash};
use tollgate_policy::money::Nanos;
use tollgate_policy::server::{Identity, Purpose};
use tollgate_policy::{Budget, Code};
use tollgate_proxy::host::{Incoming, Refusal};

use super::{Call, Reply, created, for_admin, invalid, issuer_unavailable, read_json, view};
use crate::admins::{Admin, Attempt};
use crate::connection::Connection;
use crate::front::no_token;
use crate::login::Rejection;
use crate::rules::Rules;
use crate::tenants::{Admission, Origin, Proof};
use crate::{Server, token};

const MAX_LABELS: usize = 16;
const MAX_LABEL_NAME: usize = 64;
const MAX_LABEL_VALUE: usize = 256;
/// Only the token's claims can set these on a run that logs in.
const SIGNED_LABELS: [&str; 7] = ["subject", "repository", "workflow", "namespace", "pod", "run_id", "run_attempt"];
/// Nobody can hand a sidecar's job a new token, so its one lasts. Each start of the server renews it.
const READY_RUN_LIFETIME: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct RunRequest {
    max_turns: Option<i64>,
    max_ai_credits: Option<f64>,
    labels: Option<BTreeMap<String, String>>,
    purpose: Option<Purpose>,
    team: Option<String>,
}

pub(super) async fn by_admin(call: &Call<'_>, admin: &Admin) -> Reply {
    let (rules, asked) = (call.server.rules(), call.parse::<RunRequest>()?);
    let admission = rules.admission(&Origin::Admin { team: asked.team.clone() }).ok_or_else(|| unknown_team(&rules))?;
    let mut run = asked.into_run(rules.general.gate.policy.budget)?;
    run.scope = run.labels.get("repository").map(|name| format!("label:{}", name.to_lowercase()));
    run.actor = Some(admin.name.clone());
    Ok(created(&issue(call, admission, run, token::generate(token::RUN), rules.settings.token_lifetime).await?.1))
}

/// A token that fits both a login rule and an admin logs in, unless it asks for a team as only an admin may.
pub(super) async fn by_oidc(
    connection: &Connection,
    attempt: &Attempt<'_>,
    call: Call<'_>,
    request: Request<Incoming>,
) -> Reply {
    let (rules, (head, body)) = (call.server.rules(), request.into_parts());
    let token = head
        .headers
        .get(AUTHORIZATION)
        .and_then(token::in_authorization)
        .ok_or_else(|| connection.refuse_anonymous(no_token()))?;
    let (login, admin) = (rules.logins.admit(&token).await, rules.admins.with_oidc(&token).await.ok());
    let login = match login {
        Ok(login) => Some(login),
        Err(Rejection::Refused(_)) if admin.is_some() => None,
        Err(Rejection::Refused(cause)) => return Err(refuse_login(connection, &cause)),
        Err(Rejection::IssuerUnreachable) => return Err(connection.refuse_anonymous(issuer_unavailable())),
    };
    connection.release();
    let body = read_json(body).await?;
    let call = Call { body: &body, ..call };
    let asked: RunRequest = call.parse()?;
    let (login, claims) = match (login.filter(|(login, _)| asked.team.is_none() || asked.team == login.team), admin) {
        (Some(login), _) => login,
        (None, Some(admin)) => return for_admin(&call, &admin, attempt).await,
        (None, None) => {
            return Err(Refusal::new(
                Code::AdminOnly,
                "only an admin chooses a run's team. A login has the team of its rule.",
            ));
        }
    };
    let identity = Identity::of(login, &claims, asked.purpose.unwrap_or_default())
        .map_err(|cause| refuse_login(connection, &cause.to_string()))?;
    // A person gets a new run with each token, so the limit is on the person.
    let limited = if login.subject.is_some() { &identity.scope } else { &identity.key };
    call.server.logins.check_key(limited).map_err(|_| connection.refuse_anonymous(too_many_logins()))?;
    let mut run = asked.into_run(login.budget)?;
    run.labels.retain(|name, _| !SIGNED_LABELS.contains(&name.as_str()));
    run.labels.extend(identity.labels);
    (run.key, run.scope, run.actor) = (Some(identity.key), Some(identity.scope), identity.actor);
    let proof = Proof::new(login, claims);
    run.claims = Some(json!(proof).to_string());
    // The policy may have been reloaded while the body was arriving.
    let rules = call.server.rules();
    let admission =
        rules.admission(&Origin::Login { rule: login.name.clone(), proof: Some(proof) }).ok_or_else(no_token)?;
    Ok(created(&issue(&call, admission, run, token::generate(token::RUN), rules.settings.token_lifetime).await?.1))
}

/// Stores the run with `token`, and returns it with the answer that hands the token over.
pub(super) async fn issue(
    call: &Call<'_>,
    admission: Admission<'_>,
    run: NewRun,
    token: String,
    lifetime: Duration,
) -> Result<(RunRecord, Value), Refusal> {
    let (server, expires_at) = (call.server, call.server.ledger.now() + lifetime);
    let record = server
        .ledger
        .start_run(NewRun { token_hash: token::hash(&token), expires_at, ..run.placed(admission.placement) })
        .await?;
    server.journal_of(&record).event("run_started", json!({ "labels": record.labels, "login": record.login }));
    tracing::info!("run {} has a new token: {}", record.id, json!(record.labels));

    let mut reply = view::run(server, &record);
    reply["env"] = json!(view::environment(&admission.policy.gate, call.url, &token));
    reply["expires_at"] = json!(view::whole_seconds(expires_at));
    reply["expires_in"] = json!(lifetime.as_secs());
    reply["token"] = json!(token);
    Ok((record, reply))
}

pub(crate) fn ready_run(server: &Server, token_hash: TokenHash) -> NewRun {
    let rules = server.rules();
    let Budget { max_turns, max_credits, .. } = rules.general.gate.policy.budget;
    NewRun {
        key: Some(format!("ready:{}", URL_SAFE_NO_PAD.encode(token_hash))),
        replace_limits: true,
        overall_caps: rules.settings.caps.into(),
        expires_at: server.ledger.now() + READY_RUN_LIFETIME,
        max_turns,
        max_credits,
        token_hash,
        ..NewRun::default()
    }
}

pub(super) fn unknown_team(rules: &Rules) -> Refusal {
    let teams = Vec::from_iter(rules.settings.teams.keys().map(String::as_str)).join(", ");
    invalid(format_args!(
        "the policy has no team of that name. Its teams are: {}.",
        if teams.is_empty() { "none" } else { &teams }
    ))
}

/// The operator learns the cause, and the caller nothing.
pub(super) fn refuse_login(connection: &Connection, cause: &str) -> Refusal {
    let (server, cause) = (&connection.server, format!("{cause:.600}"));
    server.warn_limited(format_args!("a login from {} is refused: {cause}", connection.client));
    server.journal.event("login_refused", json!({ "client": connection.client, "cause": cause }));
    let message = "this proxy does not accept the token. Its operator finds the cause in the proxy's log.";
    connection.refuse_anonymous(Refusal::new(Code::Unauthenticated, message))
}

fn too_many_logins() -> Refusal {
    let message = "this job has logged in hundreds of times in a row. Wait a second, or use a token that it has again.";
    Refusal::new(Code::TooManyLogins, message).with_retry_after(Duration::ZERO)
}

impl RunRequest {
    /// The request can only tighten `budget`. -1 asks for no limit, which leaves the operator's.
    fn into_run(self, budget: Budget) -> Result<NewRun, Refusal> {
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
        let mut labels = check_labels(self.labels.unwrap_or_default())?;
        labels.insert("purpose".into(), self.purpose.unwrap_or_default().name().into());
        Ok(NewRun {
            max_turns: budget.max_turns.into_iter().chain(turns.transpose()?).min(),
            max_credits: budget.max_credits.into_iter().chain(credits.transpose()?).min(),
            labels,
            ..NewRun::default()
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
