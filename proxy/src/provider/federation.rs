//! Keyless identity: an OIDC token is traded for a provider's, and again before that expires. AWS's usual
//! credentials are kept fresh in the same way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Request;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use jiff::Timestamp;
use parking_lot::Mutex;
use reqsign_aws_v4::Credential;
use serde_json::{Value, json};
use tollgate_policy::{Code, Endpoint, Oidc, SecretSource};

use super::aws::{self, UsualCredentials};
use crate::error::SetupError;
use crate::refusal::Refusal;
use crate::secret::{Environment, Secret, StoredSecret};
use crate::upstream::identity::{ExchangeError, JobIdentity, secret_field};
use crate::upstream::{Dialer, HttpClient};

const USUAL_LIFETIME: Duration = Duration::from_secs(3600);
/// For AWS credentials that do not say when they expire. Their file may be replaced.
const UNDATED_LIFETIME: Duration = Duration::from_secs(120);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// Keeps a busy agent from hammering a token service that is down.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Federation {
    origin: Origin,
    client: Arc<HttpClient>,
    token: Mutex<Option<Token>>,
    /// Held for the length of an exchange. Holds the last failure.
    exchanging: Arc<tokio::sync::Mutex<Option<(Instant, ExchangeError)>>>,
}

enum Origin {
    Job(Oidc, JobIdentity),
    Pod(Oidc, StoredSecret),
    Aws(UsualCredentials),
}

#[derive(Clone)]
pub(super) struct Token {
    /// Beside AWS credentials, it only serves to mask them.
    pub(super) secret: Arc<Secret>,
    pub(super) aws: Option<Arc<Credential>>,
    renew_at: Instant,
    /// A little before it expires, so that it is still good on arrival.
    use_until: Instant,
}

impl Federation {
    /// Without `oidc`, it finds the usual AWS credentials.
    pub(super) fn new(
        oidc: Option<&Oidc>,
        pods_token: Option<&SecretSource>,
        dialer: &Arc<Dialer>,
        environment: Environment<'_>,
    ) -> Result<Arc<Self>, SetupError> {
        let origin = match (oidc.cloned(), pods_token) {
            (Some(oidc), Some(file)) => Origin::Pod(oidc, StoredSecret::load(file, environment)?),
            (Some(oidc), None) => Origin::Job(oidc, JobIdentity::from_environment(dialer, environment)?),
            (None, _) => Origin::Aws(UsualCredentials::new(environment)),
        };
        let client = Arc::new(HttpClient::sharing(dialer.clone(), environment));
        Ok(Arc::new(Self { origin, client, token: Mutex::default(), exchanging: Arc::default() }))
    }

    /// Waits only when there is no usable token. An ageing one is renewed in the background.
    pub(super) async fn token(self: &Arc<Self>) -> Result<Token, Refusal> {
        let Some(token) = self.usable() else {
            let mut last_failure = self.exchanging.lock().await;
            let token = match self.usable() {
                Some(token) => Ok(token),
                None => self.renew(&mut last_failure).await,
            };
            let what = match self.origin {
                Origin::Aws(_) => "there are no AWS credentials to use",
                Origin::Job(..) | Origin::Pod(..) => "the OIDC exchange failed",
            };
            return token.map_err(|cause| Refusal::new(Code::KeyUnavailable, format_args!("{what}: {cause}")));
        };
        if Instant::now() >= token.renew_at
            && let Ok(mut last_failure) = self.exchanging.clone().try_lock_owned()
        {
            let federation = self.clone();
            tokio::spawn(async move { federation.renew(&mut last_failure).await.is_ok() });
        }
        Ok(token)
    }

    pub(super) fn renew_soon(&self) {
        if let Some(token) = self.token.lock().as_mut() {
            token.renew_at = Instant::now();
        }
    }

    /// The provider says that the token has expired.
    pub(super) fn renew_now(&self) {
        if let Some(token) = self.token.lock().as_mut() {
            token.use_until = Instant::now();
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
        let (secret, aws, lifetime) = exchanged?;
        let lifetime = lifetime.unwrap_or(USUAL_LIFETIME).min(LONGEST_LIFETIME);
        let token = Token {
            secret: Arc::new(secret),
            aws: aws.map(Arc::new),
            renew_at: asked + lifetime / 2,
            use_until: asked + lifetime * 9 / 10,
        };
        *self.token.lock() = Some(token.clone());
        Ok(token)
    }

    async fn exchange(&self, replaced: Option<&Secret>) -> Result<Issued, ExchangeError> {
        let (oidc, jwt) = match &self.origin {
            Origin::Aws(usual) => return issued_by_aws(usual.find(&self.client).await?, replaced),
            Origin::Job(oidc, identity) => (oidc, Arc::new(identity.token(oidc.audience()).await?)),
            Origin::Pod(oidc, file) => (oidc, file.current().map_err(|it| ExchangeError::TokenFile(it.to_string()))?),
        };
        let token_url = oidc.token_url();
        let (request, body) = match oidc {
            Oidc::Aws { role_arn, session_name, .. } => {
                let assumed = aws::assume_role(&self.client, token_url, [role_arn, session_name], &jwt).await?;
                return issued_by_aws(assumed, replaced);
            }
            Oidc::Anthropic { federation_rule_id, organization_id, service_account_id, workspace_id, .. } => {
                let mut body = json!({
                    "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
                    "assertion": jwt.expose(),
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
                    ("client_assertion", jwt.expose()),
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
                    "subject_token": jwt.expose(),
                });
                (post_json(token_url), body.to_string())
            }
        };
        let reply = self.client.exchange(token_url, request, body, &jwt).await?;
        let token = secret_field(&reply, "access_token", replaced)?;

        let Oidc::Google { impersonation_url: Some(url), scope, .. } = oidc else {
            let seconds = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
            return Ok((token, None, seconds.map(Duration::from_secs)));
        };
        let request = post_json(url).header(AUTHORIZATION, token.header_value("Bearer "));
        let body = json!({ "scope": [scope], "lifetime": "3600s" }).to_string();
        let reply = self.client.exchange(url, request, body, &token).await?;
        let expiry = reply["expireTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        let lifetime = expiry.map(|expiry| expiry.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        Ok((secret_field(&reply, "accessToken", replaced)?, None, lifetime))
    }
}

type Issued = (Secret, Option<Credential>, Option<Duration>);

fn issued_by_aws(credential: Credential, replaced: Option<&Secret>) -> Result<Issued, ExchangeError> {
    let unusable = |fault| ExchangeError::BadToken { field: "SecretAccessKey", fault };
    let mut secret = Secret::new(&credential.secret_access_key, replaced).map_err(unusable)?;
    if let Some(token) = credential.session_token.as_ref().filter(|token| !token.is_empty()) {
        Arc::make_mut(&mut secret.needles).add(token);
    }
    let lifetime = aws::lifetime(&credential).unwrap_or(UNDATED_LIFETIME);
    Ok((secret, Some(credential), Some(lifetime)))
}

fn post_json(endpoint: &Endpoint) -> http::request::Builder {
    Request::post(&endpoint.target).header(CONTENT_TYPE, "application/json")
}
