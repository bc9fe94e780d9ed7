//! Swaps a credential's placeholder for its value, in its one header.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderMap;
use http::header::Entry;
use tollgate_policy::Destination;

use crate::headers::basic_login;
use crate::random_text;
use crate::refusal::Refusal;
use crate::run::Visitor;
use crate::scrub::Needles;
use crate::secret::{Secret, sensitive};

/// Public markers by which clients tell what kind of token they hold.
const TOKEN_PREFIXES: [&str; 12] =
    ["github_pat_", "ghp_", "ghs_", "gho_", "ghu_", "glpat-", "npm_", "pypi-", "hf_", "xoxb-", "xoxp-", "sk-"];

pub(crate) fn placeholder_for(secret: &Secret) -> String {
    let prefix = TOKEN_PREFIXES.into_iter().find(|prefix| secret.expose().starts_with(prefix)).unwrap_or_default();
    format!("{prefix}tollgate{}", random_text(28))
}

/// For a request that goes to `destination` over TLS. Returns the secrets that the reply could echo: all those bound
/// to the host, since it may have stored one from an earlier request.
pub(super) fn swap(
    visitor: &Visitor,
    destination: &Destination,
    headers: &mut HeaderMap,
) -> Result<Option<Arc<Needles>>, Refusal> {
    let run = &visitor.run;
    let mut needles: Option<Arc<Needles>> = None;
    for (index, credential, stored) in run.gate.credentials_for(destination) {
        let secret = stored.current()?;
        let placeholder = visitor.pass.as_ref().map_or(run.placeholders[index].as_str(), |pass| pass.expose());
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

    #[test]
    fn a_placeholder_shares_only_a_public_prefix_with_its_secret() {
        let placeholder = |secret| placeholder_for(&Secret::new(secret, None).unwrap());
        assert!(placeholder("ghp_abcdef").starts_with("ghp_tollgate"));
        assert!(placeholder("horse-battery").starts_with("tollgate"));
    }
}
