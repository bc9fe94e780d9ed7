//! What may upload in one run, besides the policy's credentials.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use http::Uri;
use parking_lot::{Mutex, RwLock};
use tollgate_policy::{Destination, Scheme};

use crate::secret::Secret;
use crate::secret::scrub::SHORTEST_SECRET;

/// As long as the URLs that GitHub gives for LFS objects last.
const URL_LIFETIME: Duration = Duration::from_secs(15 * 60);
/// Beyond this, the oldest half is forgotten.
const MAX_URLS: usize = 2048;
const TOKEN_WORDS: [&str; 8] = ["TOKEN", "KEY", "SECRET", "PASS", "AUTH", "CREDENTIAL", "_PAT", "JWT"];

/// A URL as it is compared: its path and query byte for byte.
type Url = (Scheme, Destination, String);

#[derive(Default)]
pub(crate) struct Grants {
    tokens: RwLock<Vec<Secret>>,
    /// With the time at which each was given out.
    urls: Mutex<HashMap<Url, Instant>>,
}

impl Grants {
    /// Any other value would be a login that the server ignores, on a request that it takes from anybody.
    pub(super) fn note_variable(&self, name: &str, value: &str) {
        let is_token = TOKEN_WORDS.iter().any(|word| name.to_ascii_uppercase().contains(word))
            || tollgate_diagnostics::tokens::is_token(value.as_bytes());
        let token = Secret::new(value, None).ok().filter(|token| is_token && token.expose().len() >= SHORTEST_SECRET);
        self.tokens.write().extend(token);
    }

    pub(crate) fn any_token(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.tokens.read().iter().any(|token| is_wanted(token.expose()))
    }

    pub(crate) fn note_url(&self, url: &str, now: Instant) {
        let Some(url) = parse(url) else { return };
        let mut urls = self.urls.lock();
        if urls.len() >= MAX_URLS {
            let mut times = Vec::from_iter(urls.values().copied());
            let middle = *times.select_nth_unstable(MAX_URLS / 2).1;
            urls.retain(|_, given| *given > middle);
        }
        urls.insert(url, now);
    }

    pub(crate) fn has_url(&self, url: &Url, now: Instant) -> bool {
        self.urls.lock().get(url).is_some_and(|given| now - *given < URL_LIFETIME)
    }
}

fn parse(url: &str) -> Option<Url> {
    let uri: Uri = url.parse().ok().filter(|_| url.len() <= tollgate_policy::upload::MAX_URL)?;
    let scheme: Scheme = uri.scheme_str()?.parse().ok()?;
    let destination = Destination::parse(uri.authority()?.as_str(), Some(scheme.default_port())).ok()?;
    Some((scheme, destination, tollgate_net::headers::target(&uri).to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_granted_exactly_and_for_a_short_time() {
        let (grants, now) = (Grants::default(), Instant::now());
        grants.note_url("https://Store.example/a?sig=1", now);
        let has = |url, later| grants.has_url(&parse(url).unwrap(), now + later);
        assert!(has("https://store.example:443/a?sig=1", URL_LIFETIME / 2));
        assert!(!has("https://store.example/a?sig=1", URL_LIFETIME));
        for other in ["https://store.example/a?sig=2", "https://store.example/a", "http://store.example:443/a?sig=1"] {
            assert!(!has(other, Duration::ZERO), "{other}");
        }
    }
}
