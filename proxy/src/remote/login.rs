//! Gets a run on the remote, and keeps its token alive.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request, StatusCode};
use serde_json::{Value, json};
use tollgate_net::body;
use tollgate_policy::server::Purpose;
use tollgate_policy::{BaseUrl, Code, Operator};

use super::offer::Offer;
use super::{RemoteError, RemoteOptions};
use crate::error::SetupError;
use crate::secret::{Environment, Secret, StoredSecret};
use crate::upstream::identity::{ExchangeError, JobIdentity, secret_field};
use crate::upstream::{Dialer, FetchError, Pool, Remote};

/// A sidecar starts beside the job, and may not be listening yet.
const START_PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_RENEWAL_PAUSE: Duration = Duration::from_secs(60);

/// The remote's runs API.
#[derive(Clone)]
struct Api {
    url: BaseUrl,
    pool: Arc<Pool>,
}

/// What this process has to show for itself.
struct Login {
    proof: Proof,
    purpose: Purpose,
}

enum Proof {
    Job { identity: JobIdentity, audience: String },
    Given(StoredSecret),
}

struct Granted {
    token: Secret,
    lifetime: Duration,
    /// Logging in again finds the same run.
    is_keyed: bool,
}

pub(crate) async fn connect(
    options: &RemoteOptions,
    dialer: &Arc<Dialer>,
    environment: Environment<'_>,
) -> Result<(Arc<Remote>, Offer), RemoteError> {
    let proof = match &options.token {
        Some(source) => StoredSecret::load(source, environment).map(Proof::Given).map_err(|cause| (cause.into(), "")),
        None => JobIdentity::from_environment(dialer, environment)
            .map(|identity| Proof::Job { identity, audience: options.audience.clone() })
            .map_err(|cause| {
                (
                    cause,
                    " Elsewhere, set TOLLGATE_RUN_TOKEN or pass --remote-token-file, or sign in with `tollgate login`.",
                )
            }),
    };
    let proof = proof.map_err(|(cause, advice)| RemoteError::NoLogin { cause, advice })?;
    let permit = Operator::of(environment).permit(&options.url.destination);
    let api = Api { url: options.url.clone(), pool: Pool::new(dialer.clone(), permit, options.url.tls) };
    let remote = |token, is_own_run, is_given| {
        Arc::new(Remote { url: api.url.clone(), pool: api.pool.clone(), token, is_own_run, is_given })
    };
    if let Proof::Given(given) = &proof
        && let Some(offer) = api.offer(&given.last_read()).await?
    {
        return Ok((remote(given.last_read().into(), false, true), offer));
    }
    let login = Login { proof, purpose: options.purpose };
    let Granted { token, lifetime, is_keyed } = login.ask(&api, None).await?;
    let offer = api.offer(&token).await.and_then(|offer| offer.ok_or_else(|| api.not_tollgate()));
    let remote = remote(Arc::new(token).into(), !is_keyed, false);
    if is_keyed {
        tokio::spawn(login.renew(api, Arc::downgrade(&remote), lifetime));
    }
    Ok((remote, offer?))
}

impl Login {
    async fn ask(&self, api: &Api, replaced: Option<&Secret>) -> Result<Granted, RemoteError> {
        let (proof, advice) = match &self.proof {
            Proof::Job { identity, audience } => (
                Arc::new(identity.token(audience).await?),
                format!(
                    "this job's OIDC token. It needs a [[login]] rule for this repository, with the audience {audience:?}"
                ),
            ),
            Proof::Given(given) => (
                given.current().map_err(SetupError::from)?,
                format!("the token in {}. It is wrong, revoked or expired", given.source),
            ),
        };
        match api.call(Method::POST, "runs", &proof, json!({ "purpose": self.purpose }).to_string()).await? {
            (StatusCode::CREATED, reply) => Ok(Granted {
                token: secret_field(&reply, "token", replaced)?,
                lifetime: Duration::from_secs(reply["expires_in"].as_u64().ok_or_else(|| api.not_tollgate())?.max(1)),
                is_keyed: !reply["login"].is_null(),
            }),
            (StatusCode::UNAUTHORIZED, _) => Err(RemoteError::NotAccepted { url: api.url.to_string(), proof: advice }),
            (status, reply) => Err(api.describe(status, &reply)),
        }
    }

    /// Logs in again at half a token's life, with a fresh proof: an OIDC token lasts only minutes.
    async fn renew(self, api: Api, remote: Weak<Remote>, mut lifetime: Duration) {
        let mut pause = lifetime / 2;
        loop {
            tokio::time::sleep(pause).await;
            let Some(remote) = remote.upgrade() else { return };
            pause = (lifetime / 16).min(LONGEST_RENEWAL_PAUSE);
            let token = remote.token();
            match api.call(Method::GET, "runs/current", &token, String::new()).await {
                // Logging in again would undo the operator's decision.
                Ok((StatusCode::UNAUTHORIZED, _)) => return,
                Ok((StatusCode::OK, _)) => {}
                _ => continue,
            }
            if let Ok(granted) = self.ask(&api, Some(&token)).await {
                *remote.token.lock() = Arc::new(granted.token);
                (lifetime, pause) = (granted.lifetime, granted.lifetime / 2);
            }
        }
    }
}

impl Remote {
    /// Ends a run that is this process's alone. A job's run may be in use by another of its steps.
    pub(crate) async fn leave(&self) {
        if self.is_own_run {
            let (api, token) = (Api { url: self.url.clone(), pool: self.pool.clone() }, self.token());
            // The token ends with this process in any case.
            let _ = tokio::time::timeout(
                Duration::from_secs(2),
                api.call(Method::DELETE, "runs/current", &token, String::new()),
            )
            .await;
        }
    }
}

impl Api {
    /// `None` if `token` is not a run's.
    async fn offer(&self, token: &Secret) -> Result<Option<Offer>, RemoteError> {
        match self.call(Method::GET, "offer", token, String::new()).await? {
            (StatusCode::OK, reply) => serde_json::from_value(reply).map(Some).map_err(|_| self.not_tollgate()),
            (StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND, _) => Ok(None),
            (status, reply) => Err(self.describe(status, &reply)),
        }
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        token: &Secret,
        json: String,
    ) -> Result<(StatusCode, Value), RemoteError> {
        let deadline = Instant::now() + START_PATIENCE;
        loop {
            let request = Request::builder().method(&method).uri(format!("{}/v1/{path}", self.url.path));
            let request =
                request.header(AUTHORIZATION, token.header_value("Bearer ")).header(CONTENT_TYPE, "application/json");
            let request = request
                .body(body::full(json.clone()))
                .map_err(|error| ExchangeError::from(FetchError::bad_url(error)))?;
            let answer = self.pool.ask(request, token.needles.clone()).await;
            let may_pass = match &answer {
                Ok((status, _)) => matches!(status.as_u16(), 502..=504),
                Err(refusal) => refusal.is_failure() && refusal.code != Code::BadCertificate,
            };
            if !may_pass || Instant::now() >= deadline {
                let (status, reply) = answer
                    .map_err(|cause| RemoteError::OutOfReach { url: self.url.to_string(), cause: cause.into() })?;
                return Ok((status, serde_json::from_slice(&reply).unwrap_or_default()));
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    fn describe(&self, status: StatusCode, reply: &Value) -> RemoteError {
        let url = self.url.to_string();
        match reply["error"]["message"].as_str() {
            Some(message) => RemoteError::NoRun { url, message: message.replace(char::is_control, " ") },
            None => RemoteError::NotTollgate { url, status: Some(status) },
        }
    }

    fn not_tollgate(&self) -> RemoteError {
        RemoteError::NotTollgate { url: self.url.to_string(), status: None }
    }
}
