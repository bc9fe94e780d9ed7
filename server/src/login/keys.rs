//! An issuer's public keys, fetched when first needed and kept.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{ACCEPT, AUTHORIZATION};
use http::{Request, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tollgate_policy::server::{Issuer, KeysAt};
use tollgate_policy::{Endpoint, Network};
use tollgate_proxy::host::{self, StoredSecret};
use tollgate_proxy::{Environment, HttpClient};

use super::jwt::{Jwt, Key};
use crate::{Cause, Error};

/// After this, a key that the issuer has withdrawn stops working.
const FRESH_FOR: Duration = Duration::from_secs(15 * 60);
/// How long known keys outlast an outage of the issuer.
const USABLE_FOR: Duration = Duration::from_secs(24 * 3600);
/// However many tokens name an unknown key, the issuer is asked no more often than this.
const FETCH_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
enum FetchError {
    #[error("it calls itself {0}; set `issuer` to exactly that")]
    OtherIssuer(Value),
    #[error("its jwks_uri cannot be used: {0}")]
    BadUrl(Cause),
    #[error("{0} lists no RS256 or ES256 key")]
    NoKeys(String),
    #[error("{0} is not JSON")]
    NotJson(String),
    #[error("{0} answered {1}; give the login rule a `jwks-token` that may read it")]
    Forbidden(String, StatusCode),
    #[error("{0}: {1}")]
    Status(String, tollgate_proxy::FetchError),
    #[error(transparent)]
    Unreachable(#[from] host::Refusal),
}

pub(crate) struct KeySet {
    pub(super) issuer: Issuer,
    client: HttpClient,
    token: Option<StoredSecret>,
    known: Mutex<Option<(Instant, Arc<[Key]>)>>,
    /// When the next fetch may start. Locked during one.
    next_fetch: tokio::sync::Mutex<Instant>,
}

impl KeySet {
    pub(super) fn new(issuer: &Issuer, network: &Network, environment: Environment<'_>) -> Result<Self, Cause> {
        let mut network = network.clone();
        network.ca_files.extend(issuer.ca_file.clone());
        let token = issuer.token.as_ref().map(|source| StoredSecret::load(source, environment));
        Ok(Self {
            issuer: issuer.clone(),
            client: HttpClient::new(network, environment).map_err(Error::policy)?,
            token: token.transpose().map_err(Error::in_setting("jwks-token"))?,
            known: Mutex::default(),
            next_fetch: Instant::now().into(),
        })
    }

    /// Keeps what was fetched before a reload.
    pub(super) fn inherit(&self, earlier: &Self) {
        self.known.lock().clone_from(&earlier.known.lock());
    }

    /// `None` when the issuer's keys cannot be had.
    pub(super) async fn has_signed(&self, jwt: &Jwt<'_>) -> Option<bool> {
        let is_known = || self.younger_than(FRESH_FOR).is_some_and(|keys| keys.iter().any(|key| jwt.names(key)));
        if !is_known() {
            let mut next_fetch = self.next_fetch.lock().await;
            if !is_known() && Instant::now() >= *next_fetch {
                // Set first, so that a client cannot force more fetches by hanging up during one.
                *next_fetch = Instant::now() + FETCH_INTERVAL;
                match self.fetch().await {
                    Ok(keys) => {
                        // The very first fetch is free, so that a key which is rotated right after it is found at once.
                        if self.known.lock().replace((Instant::now(), keys.into())).is_none() {
                            *next_fetch = Instant::now();
                        }
                    }
                    Err(cause) => {
                        *next_fetch = Instant::now() + FETCH_INTERVAL;
                        tracing::warn!("the keys of {} cannot be fetched: {cause}", self.issuer.name);
                    }
                }
            }
        }
        Some(self.younger_than(USABLE_FOR)?.iter().any(|key| jwt.names(key) && jwt.is_signed_by(key)))
    }

    fn younger_than(&self, age: Duration) -> Option<Arc<[Key]>> {
        self.known.lock().as_ref().filter(|(fetched, _)| fetched.elapsed() < age).map(|(_, keys)| keys.clone())
    }

    async fn fetch(&self) -> Result<Vec<Key>, FetchError> {
        let endpoint = match &self.issuer.keys {
            KeysAt::Jwks(endpoint) => endpoint.clone(),
            KeysAt::Discovery(endpoint) => {
                let found = self.get(endpoint).await?;
                if found["issuer"] != self.issuer.name.as_str() {
                    return Err(FetchError::OtherIssuer(found["issuer"].clone()));
                }
                let url = found["jwks_uri"].as_str().unwrap_or_default();
                url.parse::<Endpoint>().map_err(|problem| FetchError::BadUrl(problem.to_string().into()))?
            }
        };
        let set = self.get(&endpoint).await?;
        let keys: Vec<Key> = set["keys"].as_array().into_iter().flatten().filter_map(Key::from_jwk).collect();
        if keys.is_empty() { Err(FetchError::NoKeys(endpoint.to_string())) } else { Ok(keys) }
    }

    async fn get(&self, endpoint: &Endpoint) -> Result<Value, FetchError> {
        let token = self.token.as_ref().map(StoredSecret::current).transpose()?;
        let mut request = Request::get(&endpoint.target).header(ACCEPT, "application/json, application/jwk-set+json");
        if let Some(token) = &token {
            request = request.header(AUTHORIZATION, token.header_value("Bearer "));
        }
        let request = request.body(host::full_body("")).map_err(|error| FetchError::BadUrl(error.into()))?;
        let needles = token.map(|token| token.needles.clone()).unwrap_or_default();
        match self.client.ask(endpoint, request, needles).await? {
            (StatusCode::OK, json) => {
                serde_json::from_slice(&json).map_err(|_| FetchError::NotJson(endpoint.to_string()))
            }
            (status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), _) => {
                Err(FetchError::Forbidden(endpoint.to_string(), status))
            }
            (status, text) => {
                Err(FetchError::Status(endpoint.to_string(), tollgate_proxy::FetchError::status(status, &text)))
            }
        }
    }
}
