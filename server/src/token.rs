//! Run tokens: how they are made, and where clients put them.

use std::borrow::Cow;

use http::header::{AUTHORIZATION, PROXY_AUTHORIZATION};
use http::{HeaderName, HeaderValue, Request};
use ring::digest::{SHA256, digest};
use tollgate_ledger::TokenHash;
use tollgate_proxy::host::basic_login;
use tollgate_proxy::random_text;

pub(crate) const RUN: &str = "tgr_";
pub(crate) const KEY: &str = "tgk_";
/// Five bits each.
const RANDOM_SYMBOLS: usize = 48;
static WITH_SCHEME: [HeaderName; 2] = [AUTHORIZATION, PROXY_AUTHORIZATION];
static BARE: [HeaderName; 3] = [
    HeaderName::from_static("x-api-key"),
    HeaderName::from_static("x-goog-api-key"),
    HeaderName::from_static("api-key"),
];

pub(crate) fn generate(prefix: &str) -> String {
    format!("{prefix}{}", random_text(RANDOM_SYMBOLS))
}

/// Anything else is turned away without asking the store.
pub(crate) fn could_be_ours(token: &str) -> bool {
    token.strip_prefix(RUN).or_else(|| token.strip_prefix(KEY)).is_some_and(|rest| rest.len() == RANDOM_SYMBOLS)
}

pub(crate) fn hash(token: &str) -> TokenHash {
    digest(&SHA256, token.as_bytes()).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// Every key that a request to the server itself carries. Some clients send two, of which only one is ours.
pub(crate) fn presented<B>(request: &Request<B>) -> Vec<Cow<'_, str>> {
    let (headers, mut tokens) = (request.headers(), Vec::new());
    for name in &WITH_SCHEME {
        tokens.extend(headers.get(name).and_then(in_authorization));
    }
    for name in &BARE {
        tokens.extend(headers.get(name).and_then(|value| value.to_str().ok()).map(Cow::from));
    }
    if let Some(query) = request.uri().query() {
        tokens.extend(url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "key").map(|pair| pair.1));
    }
    tokens
}

/// A bearer token, or the password of a Basic login.
pub(crate) fn in_authorization(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let value = value.to_str().ok()?;
    match basic_login(value) {
        Some(login) => Some(login.split_once(':')?.1.to_owned().into()),
        None => Some(value.split_once(' ')?.1.trim().into()),
    }
}
