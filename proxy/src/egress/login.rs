//! Whose login a request carries.

use http::HeaderMap;
use tollgate_diagnostics::tokens::prefix_of;
use tollgate_net::headers::basic_login;
use tollgate_policy::upload::{LOGIN_HEADERS, UploadDenial};
use tollgate_policy::{Credential, Scheme};

use super::decide::Site;
use crate::run::Caller;

/// What goes in the password's place where a token is the user name.
const FILLERS: [&str; 5] = ["", "x", "X", "x-oauth-basic", "api_token"];

/// The user's logins in a request. `None` stands for a token that was passed with `--env`.
///
/// A server that gets two logins may take either, so one that is not the user's spoils all the others.
pub(super) fn users_logins<'a>(
    caller: &'a Caller,
    site: &'a Site,
    headers: &HeaderMap,
) -> Result<Vec<Option<&'a Credential>>, UploadDenial> {
    let bound =
        Vec::from_iter(caller.run.gate.credentials_for(&site.destination).filter(|_| site.scheme == Scheme::Https));
    let (mut logins, mut foreign) = (Vec::new(), None);
    for (name, value) in headers {
        let value = value.to_str().unwrap_or_default();
        let mut own = bound.iter().filter(|(index, credential, _)| {
            *name == *credential.header && holds_only(value, caller.placeholder(*index))
        });
        let usual = LOGIN_HEADERS.into_iter().find(|usual| name == usual);
        match own.next() {
            // On a shared proxy, credentials have one placeholder, and the first for a header is the one that is sent.
            Some((_, credential, _)) => logins.push(Some(*credential)),
            None if usual.is_some() && caller.run.grants.any_token(|token| holds_only(value, token)) => {
                logins.push(None)
            }
            None => {
                let is_bound = bound.iter().any(|(_, credential, _)| *name == *credential.header);
                foreign = foreign.or(usual).or(is_bound.then_some("second login"));
            }
        }
    }
    foreign.filter(|_| !logins.is_empty()).map_or(Ok(logins), |name| Err(UploadDenial::OtherLogin(name)))
}

/// Whether a header's value is `token` in one of the usual forms, with no room for another beside it.
fn holds_only(value: &str, token: &str) -> bool {
    // A server ignores a scheme that it does not know, and may then take a login from the body.
    const SCHEMES: [&str; 9] = ["", "bearer", "token", "bot", "apikey", "api-key", "key", "oauth", "ssws"];
    if let Some((before, after)) = value.split_once(token) {
        // As in `Bearer TOKEN` and `Token token="TOKEN"`.
        let (scheme, rest) = before.split_once(' ').unwrap_or(("", before));
        let is_named = scheme.eq_ignore_ascii_case("token") && rest.trim_end_matches('"') == "token=";
        return SCHEMES.iter().any(|known| scheme.eq_ignore_ascii_case(known))
            && (rest.is_empty() || is_named)
            && matches!(after, "" | "\"");
    }
    let login = basic_login(value).unwrap_or_default();
    let is_name = |user: &str| {
        (user.len() < 40 || user.contains('@')) && !user.contains(token) && prefix_of(user.as_bytes()).is_none()
    };
    login.split_once(':').is_some_and(|(user, password)| {
        (password == token && is_name(user)) || (user == token && FILLERS.contains(&password))
    })
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    #[test]
    fn a_token_counts_only_where_no_other_can_stand_beside_it() {
        let holds = |value: &str| holds_only(value, "ours-123");
        let basic = |login: &str| holds(&format!("Basic {}", STANDARD.encode(login)));
        assert_eq!(["ours-123", "Bearer ours-123", "token ours-123", "Token token=\"ours-123\""].map(holds), [true; 4]);
        assert_eq!(
            ["x-access-token:ours-123", "me@example.com:ours-123", "ours-123:", "ours-123:x-oauth-basic"].map(basic),
            [true; 4]
        );
        assert_eq!(
            ["", "Bearer theirs ours-123", "Bearer ours-123, Bearer theirs", "Bearer theirsours-123"].map(holds),
            [false; 4]
        );
        assert_eq!(["Junk ours-123", "Bearer a=ours-123"].map(holds), [false; 2]);
        assert_eq!(
            ["ours-123:theirs", "ghp_theirs:ours-123", "ours-123:ours-123", "me:ours-1234"].map(basic),
            [false; 4]
        );
    }
}
