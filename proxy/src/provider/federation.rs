//! Keyless identity: a job's OIDC token is traded for a provider's, and again before that expires.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Request;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tollgate_policy::{Code, Endpoint, Oidc};

use crate::error::SetupError;
use crate::refusal::Refusal;
use crate::secret::{Environment, Secret};
use crate::upstream::Dialer;
use crate::upstream::identity::{ExchangeError, JobIdentity, secret_field};

const USUAL_LIFETIME: Duration = Duration::from_secs(3600);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// Keeps a busy agent from hammering a token service that is down.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Federation {
    oidc: Oidc,
    identity: JobIdentity,
    token: Mutex<Option<Token>>,
    /// Held for the length of an exchange. Holds the last failure.
    exchanging: Arc<tokio::sync::Mutex<Option<(Instant, ExchangeError)>>>,
}

#[derive(Clone)]
struct Token {
    secret: Arc<Secret>,
    renew_at: Instant,
    /// A little before it expires, so that it is still good on arrival.
    use_until: Instant,
}

impl Federation {
    pub(super) fn new(oidc: &Oidc, dialer: &Arc<Dialer>, environment: Environment<'_>) -> Result<Self, SetupError> {
        let identity = JobIdentity::from_environment(dialer, environment)?;
        Ok(Self { oidc: oidc.clone(), identity, token: Mutex::default(), exchanging: Arc::default() })
    }

    /// Waits only when there is no usable token. An ageing one is renewed in the background.
    pub(super) async fn token(self: &Arc<Self>) -> Result<Arc<Secret>, Refusal> {
        let Some(token) = self.usable() else {
            let mut last_failure = self.exchanging.lock().await;
            let token = match self.usable() {
                Some(token) => Ok(token),
                None => self.renew(&mut last_failure).await,
            };
            let failed = |cause| Refusal::new(Code::KeyUnavailable, format_args!("the OIDC exchange failed: {cause}"));
            return token.map(|token| token.secret).map_err(failed);
        };
        if Instant::now() >= token.renew_at
            && let Ok(mut last_failure) = self.exchanging.clone().try_lock_owned()
        {
            let federation = self.clone();
            tokio::spawn(async move { federation.renew(&mut last_failure).await.is_ok() });
        }
        Ok(token.secret)
    }

    pub(super) fn renew_soon(&self) {
        if let Some(token) = self.token.lock().as_mut() {
            token.renew_at = Instant::now();
        }
    }

    fn usable(&self) -> Option<Token> {
        self.token.lock().clone().filter(|token| Instant::now() < token.use_until)
    }

    async fn renew(&self, last_failure: &mut Option<(Instant, ExchangeError)>) -> Result<Token, ExchangeError> {
        if let Some((_, cause)) = last_failure.as_ref().filter(|(when, _)| when.elapsed() < RETRY_PAUSE) {
            return Err(cause.clone());
        }
        let asked = Instant::now();
        let replaced = self.token.lock().as_ref().map(|token| token.secret.clone());
        let exchanged = self.exchange(replaced.as_deref()).await;
        *last_failure = exchanged.as_ref().err().map(|cause| (Instant::now(), cause.clone()));
        let (secret, lifetime) = exchanged?;
        let lifetime = lifetime.unwrap_or(USUAL_LIFETIME).min(LONGEST_LIFETIME);
        let token =
            Token { secret: Arc::new(secret), renew_at: asked + lifetime / 2, use_until: asked + lifetime * 9 / 10 };
        *self.token.lock() = Some(token.clone());
        Ok(token)
    }

    async fn exchange(&self, replaced: Option<&Secret>) -> Result<(Secret, Option<Duration>), ExchangeError> {
        let (Oidc::Anthropic { audience, token_url, .. }
        | Oidc::Azure { audience, token_url, .. }
        | Oidc::Google { audience, token_url, .. }) = &self.oidc;
        let jwt = self.identity.token(audience).await?;
        let (request, body) = exchange_request(&self.oidc, token_url, jwt.expose());
        let reply = self.identity.exchange(token_url, request, body, &jwt).await?;
        let token = secret_field(&reply, "access_token", replaced)?;

        let Oidc::Google { impersonation_url: Some(url), scope, .. } = &self.oidc else {
            let seconds = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
            return Ok((token, seconds.map(Duration::from_secs)));
        };
        let request = post_json(url).header(AUTHORIZATION, token.header_value("Bearer "));
        let body = json!({ "scope": [scope], "lifetime": "3600s" }).to_string();
        let reply = self.identity.exchange(url, request, body, &token).await?;
        let expiry = reply["expireTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        let lifetime = expiry.map(|expiry| expiry.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        Ok((secret_field(&reply, "accessToken", replaced)?, lifetime))
    }
}

fn post_json(endpoint: &Endpoint) -> http::request::Builder {
    Request::post(&endpoint.target).header(CONTENT_TYPE, "application/json")
}

fn exchange_request(oidc: &Oidc, token_url: &Endpoint, jwt: &str) -> (http::request::Builder, String) {
    match oidc {
        Oidc::Anthropic { federation_rule_id, organization_id, service_account_id, workspace_id, .. } => {
            let mut body = json!({
                "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
                "assertion": jwt,
                "federation_rule_id": federation_rule_id,
                "organization_id": organization_id,
                "service_account_id": service_account_id,
            });
            if let Some(workspace) = workspace_id {
                body["workspace_id"] = Value::from(workspace.as_str());
            }
            (
                post_json(token_url).header("anthropic-beta", "oauth-2025-04-20,oidc-federation-2026-04-01"),
                body.to_string(),
            )
        }
        Oidc::Azure { client_id, scope, .. } => {
            let fields = [
                ("grant_type", "client_credentials"),
                ("client_id", client_id),
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", jwt),
                ("scope", scope),
            ];
            let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            (Request::post(&token_url.target).header(CONTENT_TYPE, "application/x-www-form-urlencoded"), body)
        }
        Oidc::Google { workload_identity_provider, .. } => {
            let body = json!({
                "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
                "audience": format!("//iam.googleapis.com/{workload_identity_provider}"),
                "scope": "https://www.googleapis.com/auth/cloud-platform",
                "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
                "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
                "subject_token": jwt,
            });
            (post_json(token_url), body.to_string())
        }
    }
}
