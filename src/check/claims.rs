//! `check --claims`: tries the login rules on claims that nobody signed.

use std::path::Path;

use serde_json::{Map, Value};
use tollgate_policy::Policy;
use tollgate_policy::money::Nanos;
use tollgate_policy::server::{Claims, Identity, Login, Purpose};
use tollgate_runner::Failure;
use tollgate_runner::options::read_bounded;

use super::account;

/// The verdict, and the policy that the run would be held to.
pub(super) fn try_on(policy: &Policy, file: &Path) -> Result<(String, Option<Policy>), Failure> {
    let bytes = read_bounded(file, "claims")?;
    let object: Map<String, Value> =
        serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).map_err(|error| {
            // The parser's own message could quote a token.
            let place = format!("{}:{}:{}", file.display(), error.line(), error.column());
            Failure::usage(format!(
                "{place}: this is not a JSON object; give the token's decoded claims, not the token"
            ))
        })?;
    let (claims, mut misses) = (Claims::new(&object), String::new());
    for (login, number) in policy.logins.iter().zip(1..) {
        let rule = format!("rule {number} ({})", login.name);
        match (login.mismatch(&claims), Identity::of(login, &claims, Purpose::Agent)) {
            (Some(cause), _) => misses += &format!("  {rule}: {cause}\n"),
            (None, Err(cause)) => return Ok((format!("refused\n  {rule} matches, but {cause}\n"), None)),
            (None, Ok(identity)) => {
                let narrowed = policy.for_login(login);
                let mut shown = narrowed.clone();
                shown.providers.retain(|provider| login.providers.contains(&provider.name));
                return Ok((
                    format!("allowed by {rule}\n{}{}", account::of(&shown), details(login, &identity)),
                    Some(narrowed),
                ));
            }
        }
    }
    let misses = if misses.is_empty() { "  the policy has no [[login]] rule\n" } else { &misses };
    Ok((format!("refused\n{misses}"), None))
}

fn details(login: &Login, identity: &Identity) -> String {
    let cap = |cap: Option<Nanos>| cap.map_or("unlimited".to_owned(), |cap| cap.to_string());
    let (daily, monthly) = (cap(login.caps.daily), cap(login.caps.monthly));
    let rows = [
        ("team", login.team.clone().unwrap_or_default()),
        ("caller keys", login.caller_keys.join(", ")),
        ("scope", format!("{}: {daily} AI credits a day, {monthly} a month", identity.scope.escape_debug())),
    ];
    rows.iter().filter(|(_, text)| !text.is_empty()).map(|(label, text)| format!("  {label:<14}{text}\n")).collect()
}
