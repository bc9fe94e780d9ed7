//! A provider's key, and the header in which that provider wants it.

use std::sync::Arc;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use tollgate_net::headers;
use tollgate_policy::api::Auth;
use tollgate_policy::{Code, KeySource, Provider, SecretSource};

use super::aws::{self, Signer};
use super::federation::{Federation, Token};
use crate::error::SetupError;
use crate::refusal::Refusal;
use crate::secret::scrub::Needles;
use crate::secret::{Environment, Secret, StoredSecret};
use crate::upstream::{Dialer, Remote};

/// Carries a caller's own key to a shared proxy.
pub const CALLER_KEY: HeaderName = HeaderName::from_static("x-tollgate-provider-key");
const ANTHROPIC_BETA: HeaderName = HeaderName::from_static("anthropic-beta");
const OAUTH_BETA: &str = "oauth-2025-04-20";

pub(super) struct Key {
    source: Source,
    auth: Auth,
    /// The operator's choice of header.
    header: Option<HeaderName>,
    /// Copilot's hosts for companies take `token` in place of `Bearer`, but for the kinds of token that begin so.
    token_scheme_unless: Option<&'static [&'static str]>,
    signer: Option<Signer>,
}

enum Source {
    Stored(StoredSecret),
    Federated(Arc<Federation>),
    /// A caller's own, on a shared proxy.
    Brought(Arc<Secret>),
    None,
}

impl Key {
    pub(super) fn load(
        provider: &Provider,
        dialer: &Arc<Dialer>,
        environment: Environment<'_>,
    ) -> Result<Self, SetupError> {
        let federation = |oidc| Federation::new(oidc, provider.identity_token.as_ref(), dialer, environment);
        let source = match &provider.key {
            KeySource::Secret(source) => Source::Stored(StoredSecret::load(source, environment)?),
            KeySource::Oidc(oidc) => Source::Federated(federation(Some(oidc))?),
            KeySource::Aws(_) => Source::Federated(federation(None)?),
            KeySource::None => Source::None,
        };
        let header = provider
            .key_header
            .as_ref()
            .map(|name| name.parse().map_err(|_| SetupError::Header(name.clone())))
            .transpose()?;
        let host = provider.base_url.destination.host.to_string();
        // Fine-grained tokens need `Bearer` everywhere, and so does a job's own token (`ghs_`) under data residency.
        let token_scheme_unless: Option<&[&str]> = match host.as_str() {
            "api.business.githubcopilot.com" | "api.enterprise.githubcopilot.com" => Some(&["github_pat_"]),
            tenant if tenant.ends_with(".ghe.com") => Some(&["github_pat_", "ghs_"]),
            _ => None,
        };
        let key =
            Self { source, auth: provider.vendor().auth, header, token_scheme_unless, signer: Signer::new(provider) };
        key.store().map(|stored| key.check(&stored.last_read())).transpose()?;
        Ok(key)
    }

    pub(super) fn replaced_by(&self, secret: Arc<Secret>) -> Self {
        Self { source: Source::Brought(secret), header: self.header.clone(), signer: None, ..*self }
    }

    pub(super) fn store(&self) -> Option<&StoredSecret> {
        if let Source::Stored(stored) = &self.source { Some(stored) } else { None }
    }

    pub(super) fn is_carried_by(&self, name: &HeaderName) -> bool {
        self.header.as_ref() == Some(name) || name == CALLER_KEY
    }

    /// Takes note of a reply. Returns what to answer in its place, if it rejects a signature for a known reason.
    pub(super) fn answered(&self, status: StatusCode, headers: &HeaderMap) -> Option<Refusal> {
        let Source::Federated(federation) = &self.source else { return None };
        if status == StatusCode::UNAUTHORIZED {
            federation.renew_soon();
        }
        self.signer.as_ref().filter(|_| status == StatusCode::FORBIDDEN)?;
        aws::explain_rejection(headers).inspect(|_| federation.renew_now())
    }

    /// Returns what finds the secrets that the request now carries.
    pub(super) async fn present(&self, request: &mut Request<&[Bytes]>) -> Result<Arc<Needles>, Refusal> {
        let secret = match &self.source {
            Source::Stored(stored) => stored.current()?,
            Source::Federated(federation) => match (Box::pin(federation.token()).await?, &self.signer) {
                (Token { aws: Some(credential), secret, .. }, Some(signer)) => {
                    let failed =
                        |error| Refusal::new(Code::KeyUnusable, format_args!("signing for AWS failed: {error}."));
                    Box::pin(signer.sign(&credential, request)).await.map_err(failed)?;
                    return Ok(secret.needles.clone());
                }
                (Token { aws: Some(_), .. }, None) => {
                    return Err(Refusal::new(Code::KeyUnusable, "signing for AWS needs a region. Set AWS_REGION."));
                }
                (token, _) => token.secret,
            },
            Source::Brought(secret) => secret.clone(),
            Source::None => return Ok(Arc::default()),
        };
        self.check(&secret)?;
        let (name, scheme) = self.placement(&secret, request.uri().path());
        let headers = request.headers_mut();
        if self.is_anthropic_oauth(&secret) && !headers::has_token(headers, &ANTHROPIC_BETA, OAUTH_BETA) {
            let betas: Vec<&str> = headers::tokens(headers, &ANTHROPIC_BETA).chain([OAUTH_BETA]).collect();
            let betas = HeaderValue::try_from(betas.join(",")).unwrap_or(HeaderValue::from_static(OAUTH_BETA));
            headers.insert(ANTHROPIC_BETA, betas);
        }
        if let Some(account) = &secret.account {
            headers.insert("chatgpt-account-id", account.clone());
        }
        headers.insert(name, secret.header_value(scheme));
        Ok(secret.needles.clone())
    }

    /// A shared proxy gets the run's token, and beside it the job's own key if there is one.
    pub(super) fn present_to(&self, remote: &Remote, headers: &mut HeaderMap) -> Result<Arc<Needles>, Refusal> {
        let token = remote.token();
        headers.insert(AUTHORIZATION, token.header_value("Bearer "));
        let mut needles = token.needles.clone();
        if let Some(own) = self.store().map(StoredSecret::current).transpose()? {
            headers.insert(CALLER_KEY, own.header_value(""));
            Arc::make_mut(&mut needles).extend(&own.needles);
        }
        Ok(needles)
    }

    fn check(&self, secret: &Secret) -> Result<(), Refusal> {
        if self.auth == Auth::Copilot && secret.expose().starts_with("gho_") {
            return Err(Refusal::new(
                Code::KeyUnusable,
                "its key is an OAuth token (gho_), which carries all of a user's GitHub access and is not meant for \
                        automation. Use a fine-grained token with the Copilot Requests permission, or github.token in a \
                        job with `copilot-requests: write`.",
            ));
        }
        Ok(())
    }

    /// A subscription token or a federated one.
    fn is_anthropic_oauth(&self, secret: &Secret) -> bool {
        self.auth == Auth::Anthropic
            && (matches!(self.source, Source::Federated(_))
                || secret.expose().starts_with("sk-ant-oat")
                || self.comes_from("CLAUDE_CODE_OAUTH_TOKEN"))
    }

    fn comes_from(&self, variable: &str) -> bool {
        matches!(&self.source, Source::Stored(stored) if matches!(&stored.source, SecretSource::Env(name) if name == variable))
    }

    /// The header, and what goes before the key in it.
    fn placement(&self, secret: &Secret, path: &str) -> (HeaderName, &'static str) {
        const BEARER: (HeaderName, &str) = (AUTHORIZATION, "Bearer ");
        match (&self.header, self.auth) {
            (Some(name), _) if name == AUTHORIZATION => BEARER,
            (Some(name), _) => (name.clone(), ""),
            _ if matches!(self.source, Source::Federated(_)) => BEARER,
            (None, Auth::Copilot)
                if self
                    .token_scheme_unless
                    .is_some_and(|kinds| !kinds.iter().any(|kind| secret.expose().starts_with(kind))) =>
            {
                (AUTHORIZATION, "token ")
            }
            (None, Auth::Bearer | Auth::Copilot) => BEARER,
            (None, Auth::Anthropic) if self.is_anthropic_oauth(secret) || self.comes_from("ANTHROPIC_AUTH_TOKEN") => {
                BEARER
            }
            (None, Auth::Header(name)) => (HeaderName::from_static(name), ""),
            (None, Auth::Anthropic) => (HeaderName::from_static("x-api-key"), ""),
            // Google's access tokens, and its OpenAI-compatible routes.
            (None, Auth::Google) if secret.expose().starts_with("ya29.") || path.contains("/openai/") => BEARER,
            (None, Auth::Google) => (HeaderName::from_static("x-goog-api-key"), ""),
        }
    }
}
