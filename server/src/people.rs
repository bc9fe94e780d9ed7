//! What is shown in place of a person's name, wherever no token is asked for.

use tollgate_policy::server::PERSON_PREFIX;

use crate::api::KEY_PREFIX;

/// The group that a scope is counted under, if its name may be a person's. A key is often named after its holder.
pub(crate) fn group_of(scope: &str) -> Option<&'static str> {
    let is_address = scope.strip_prefix("label:").is_some_and(|label| label.contains('@'));
    match scope {
        _ if scope.starts_with(KEY_PREFIX) => Some("(keys)"),
        _ if scope.starts_with(PERSON_PREFIX) || is_address => Some("(people)"),
        _ => None,
    }
}
