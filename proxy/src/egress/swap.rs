//! Swaps a credential's placeholder for its value, in its one header.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderMap;
use http::header::Entry;
use tollgate_net::headers::basic_login;
use tollgate_policy::Destination;

use crate::refusal::Refusal;
use crate::run::Caller;
use crate::secret::scrub::Needles;
use crate::secret::sensitive;

/// For a request that goes to `destination` over TLS. Returns the secrets that the reply could echo: `needles`, and all
/// those bound to the host, since it may have stored one from an earlier request.
pub(crate) fn swap(
    caller: &Caller,
    destination: &Destination,
    headers: &mut HeaderMap,
    mut needles: Option<Arc<Needles>>,
) -> Result<Option<Arc<Needles>>, Refusal> {
    let run = &caller.run;
    for (index, credential, stored) in run.gate.credentials_for(destination) {
        let secret = stored.current()?;
        let placeholder = caller.placeholder(index);
        if let Ok(Entry::Occupied(mut values)) = headers.try_entry(credential.header.as_str()) {
            for value in values.iter_mut() {
                let swapped = value.to_str().ok().and_then(|text| swapped(text, placeholder, secret.expose()));
                if let Some(swapped) = swapped {
                    *value = sensitive(swapped.into_bytes());
                }
            }
        }
        match &mut needles {
            Some(needles) => Arc::make_mut(needles).extend(&secret.needles),
            None => needles = Some(secret.needles.clone()),
        }
    }
    Ok(needles)
}

fn swapped(value: &str, placeholder: &str, secret: &str) -> Option<String> {
    if value.contains(placeholder) {
        return Some(value.replacen(placeholder, secret, 1));
    }
    let login = basic_login(value).filter(|login| login.contains(placeholder))?;
    Some(format!("Basic {}", STANDARD.encode(login.replacen(placeholder, secret, 1))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_placeholder_is_swapped_bare_and_inside_basic_auth() {
        let swap = |value: &str| swapped(value, "stand-in", "real");
        assert_eq!(swap("token stand-in").as_deref(), Some("token real"));
        let basic = |login: &str| format!("Basic {}", STANDARD.encode(login));
        assert_eq!(swap(&basic("x-access-token:stand-in")), Some(basic("x-access-token:real")));
        assert_eq!(swap(&basic("someone:else")), None);
        assert_eq!(swap("Bearer other"), None);
    }
}
