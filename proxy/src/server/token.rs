//! Run tokens: how they are made, and where clients put them.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use http::header::{AUTHORIZATION, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request};
use ring::digest::{SHA256, digest};

use crate::ledger::TokenHash;
use crate::secret::random_text;

const PREFIX: &str = "tgr_";
/// Five bits each.
const RANDOM_SYMBOLS: usize = 48;

pub(super) fn generate() -> String {
    format!("{PREFIX}{}", random_text(RANDOM_SYMBOLS))
}

/// Anything else is turned away without asking the store.
pub(super) fn could_be_ours(token: &str) -> bool {
    token.strip_prefix(PREFIX).is_some_and(|rest| rest.len() == RANDOM_SYMBOLS)
}

pub(super) fn hash(token: &str) -> TokenHash {
    digest(&SHA256, token.as_bytes()).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// Every key that a request to the server itself carries. Some clients send two, of which only one is ours.
pub(super) fn presented<B>(request: &Request<B>) -> Vec<Cow<'_, str>> {
    let headers = request.headers();
    let bare =
        ["x-api-key", "x-goog-api-key", "api-key"].into_iter().filter_map(|name| headers.get(name)?.to_str().ok());
    let with_scheme =
        [AUTHORIZATION, PROXY_AUTHORIZATION].into_iter().filter_map(|name| in_authorization(headers.get(name)?));
    let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let in_query = query.filter(|(name, _)| name == "key").map(|(_, value)| value).take(1);
    with_scheme.chain(bare.map(Cow::from)).chain(in_query).collect()
}

/// A bearer token, or the password of a Basic login.
pub(super) fn in_authorization(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let (scheme, rest) = value.to_str().ok()?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return Some(rest.trim().into());
    }
    let login = String::from_utf8(STANDARD_PAD_INDIFFERENT.decode(rest.trim()).ok()?).ok()?;
    Some(login.split_once(':')?.1.to_owned().into())
}
