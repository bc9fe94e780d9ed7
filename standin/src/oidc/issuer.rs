//! The issuer's state, and its own endpoints.

use std::{
    collections::HashMap,
    io,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use http::Method;
use serde_json::{Value, json};

use super::{Config, Endpoint, HOSTS, REQUEST_TOKEN, signing_key::SigningKey};
use crate::{
    origin::{Received, Response},
    provider::{Seen, Vendor},
};

pub(super) struct Issuer {
    pub(super) config: Config,
    pub(super) url: String,
    pub(super) key: SigningKey,
    pub(super) id_tokens: HashMap<String, IdToken>,
    pub(super) access_tokens: HashMap<String, Grant>,
    pub(super) failures: HashMap<Endpoint, (u16, usize)>,
    pub(super) requests: HashMap<Endpoint, usize>,
}

pub(super) struct IdToken {
    pub(super) audience: String,
    pub(super) expires: SystemTime,
    pub(super) exchanged: bool,
}

pub(super) struct Grant {
    pub(super) from: Endpoint,
    pub(super) expires: SystemTime,
}

impl Issuer {
    pub(super) fn new(config: Config) -> io::Result<Self> {
        Ok(Self {
            config,
            url: format!("https://{}", HOSTS[0]),
            key: SigningKey::generate()?,
            id_tokens: HashMap::new(),
            access_tokens: HashMap::new(),
            failures: HashMap::new(),
            requests: HashMap::new(),
        })
    }

    pub(super) fn answer(&mut self, request: &Received) -> Response {
        let path = request.path().replace("%40", "@");
        let Some(endpoint) = Endpoint::ALL.into_iter().find(|endpoint| endpoint.path() == path) else {
            return Response::not_found();
        };
        *self.requests.entry(endpoint).or_default() += 1;
        if let Some((status, times @ 1..)) = self.failures.get_mut(&endpoint) {
            *times -= 1;
            return error(*status, "temporarily_unavailable", "The stand-in was told to fail.");
        }
        let reads = matches!(endpoint, Endpoint::IdToken | Endpoint::Discovery | Endpoint::Keys);
        if request.method != if reads { Method::GET } else { Method::POST } {
            return error(405, "invalid_request", "Wrong method.");
        }
        let body = match endpoint {
            Endpoint::IdToken if request.bearer() != Some(REQUEST_TOKEN) => {
                return error(401, "invalid_token", "The request token is missing or wrong.");
            }
            Endpoint::IdToken => {
                let audience = request.query("audience").unwrap_or_else(|| "https://github.com/acme".into());
                Ok(json!({ "value": self.id_token(&audience, &Value::Null) }))
            }
            Endpoint::Discovery => Ok(json!({
                "issuer": self.url,
                "jwks_uri": self.url.clone() + &Endpoint::Keys.path(),
                "response_types_supported": ["id_token"],
                "subject_types_supported": ["public", "pairwise"],
                "id_token_signing_alg_values_supported": ["RS256"],
            })),
            Endpoint::Keys => Ok(json!({ "keys": [self.key.jwk()] })),
            Endpoint::Anthropic => self.anthropic(request),
            Endpoint::Azure => self.azure(request),
            Endpoint::Google => self.google(request),
            Endpoint::GoogleImpersonation => self.google_impersonation(request),
        };
        body.map_or_else(|fault| error(400, "invalid_grant", &fault), |body| Response::json(&body))
    }

    pub(super) fn id_token(&mut self, audience: &str, overrides: &Value) -> String {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let standard = json!({
            "iss": self.url,
            "aud": audience,
            "jti": format!("{:032x}", fastrand::u128(..)),
            "iat": now,
            "nbf": now.saturating_sub(600),
            "exp": now + self.config.id_token_lifetime.as_secs(),
        });
        let layers = [&standard, &self.config.claims, overrides];
        let mut claims: serde_json::Map<_, _> = layers
            .into_iter()
            .filter_map(Value::as_object)
            .flatten()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        claims.retain(|_, value| !value.is_null());
        let claims = Value::Object(claims);
        let expires = UNIX_EPOCH + Duration::from_secs(claims["exp"].as_u64().unwrap_or(0));
        let token = self.key.sign(&claims);
        self.id_tokens.insert(token.clone(), IdToken { audience: audience.into(), expires, exchanged: false });
        token
    }

    /// The exchange that gave this token, if the token is still good.
    pub(super) fn live_grant(&self, token: Option<&str>) -> Option<Endpoint> {
        self.access_tokens.get(token?).filter(|grant| grant.expires > SystemTime::now()).map(|grant| grant.from)
    }

    pub(super) fn accepts(&self, seen: &Seen) -> bool {
        matches!(
            (self.live_grant(seen.bearer()), seen.vendor),
            (Some(Endpoint::Anthropic), Vendor::Anthropic)
                | (Some(Endpoint::Azure), Vendor::OpenAi)
                | (Some(Endpoint::Google | Endpoint::GoogleImpersonation), Vendor::Vertex | Vendor::Gemini)
        )
    }
}

fn error(status: u16, code: &str, description: &str) -> Response {
    Response::json(&json!({ "error": code, "error_description": description })).status(status)
}
