//! Checks that a rule's claims say who gets in. Many issuers give a token to anybody who signs up.

use std::collections::BTreeMap;

use tollgate_diagnostics::Diagnostic;

use crate::server::{ANCHOR_CLAIMS, GITHUB};

/// Claims that describe the token, the job or the person's own choices, so that anybody can have any value of them.
const ANYBODYS: &str = "iss aud azp client_id cid appid typ ver exp iat nbf jti nonce sid scope scp acr amr auth_time \
    email_verified phone_number_verified name nickname given_name middle_name family_name picture profile website \
    gender birthdate locale zoneinfo ref ref_type ref_path ref_protected sha environment environment_protected \
    environment_action deployment_tier pipeline_source project_visibility runner_environment runner_id \
    user_access_level ci_config_sha event_name workflow repository_visibility job_source ci_config_ref_uri \
    token_use preferred_username username display_name idp provider";
/// Anybody can have a project on GitLab.com, so there only these count.
const GITLAB: (&str, &str) = (
    "https://gitlab.com",
    "sub email groups groups_direct namespace_id namespace_path project_id project_path user_id user_login",
);

/// A rule with a `subject` is for any issuer, and may pin whichever claim that issuer vouches for.
pub(super) fn check(issuer: &str, has_subject: bool, claims: &BTreeMap<String, Vec<String>>) -> Result<(), Diagnostic> {
    let too_open = || Diagnostic::new("the rule would let in anybody who can get a token from this issuer");
    let mut anchors = ANCHOR_CLAIMS.iter().filter_map(|name| claims.get(*name)).flatten().peekable();
    let has_anchor = anchors.peek().is_some();
    if anchors.any(|value| value.contains('*') || value.is_empty()) {
        Err(Diagnostic::new("an id or a namespace cannot be empty or hold a wildcard").hint("list each one"))
    } else if has_anchor {
        Ok(())
    } else if !has_subject || issuer.starts_with(GITHUB) {
        Err(too_open().hint(
            "add `repository_owner_id` or `repository_id` for GitHub, or `namespace` for Kubernetes; for another \
             issuer, set `subject` and name a group or the like",
        ))
    } else if claims.iter().any(|(name, values)| pins(issuer, name, values)) {
        Ok(())
    } else {
        Err(too_open().hint("add a claim that only your own people have, such as `groups = \"payments\"` or `email = \"*@example.com\"`"))
    }
}

/// Whether nothing but an address says who gets in, so that the issuer must have verified it.
pub(super) fn rests_on_email(issuer: &str, claims: &BTreeMap<String, Vec<String>>) -> bool {
    claims.iter().filter(|(name, values)| pins(issuer, name, values)).all(|(name, _)| name == "email")
        && claims.contains_key("email")
}

fn pins(issuer: &str, name: &str, values: &[String]) -> bool {
    let is_in = |list: &str| list.split_whitespace().any(|listed| listed == name);
    (if issuer == GITLAB.0 { is_in(GITLAB.1) } else { !is_in(ANYBODYS) })
        && values.iter().all(|value| is_narrow(name, value))
}

/// A wildcard may stand only for the people of one domain, or for what lies under one group, as in `acme/*`.
fn is_narrow(name: &str, value: &str) -> bool {
    let Some((before, after)) = value.split_once('*') else { return !matches!(value, "" | "true" | "false") };
    let domain =
        after.strip_prefix('@').filter(|domain| name == "email" && domain.contains('.') && !domain.contains('*'));
    let group = before.split_once('/').filter(|(group, rest)| !group.is_empty() && !rest.starts_with('/'));
    domain.is_some() || (group.is_some() && (matches!(name, "sub" | "groups") || name.ends_with("_path")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_for_any_issuer_must_name_something_that_a_stranger_cannot_have() {
        let passes =
            |issuer, name: &str, value: &str| check(issuer, true, &[(name.into(), vec![value.into()])].into()).is_ok();
        for (name, value) in
            [("groups", "payments"), ("email", "*@example.com"), ("sub", "project_path:acme/*"), ("namespace_id", "7")]
        {
            assert!(passes("https://gitlab.com", name, value), "{name} = {value}");
        }
        for (name, value) in [
            ("iss", "https://gitlab.com"),
            ("email_verified", "true"),
            ("ref", "main"),
            ("sub", "*"),
            ("groups", ""),
            ("email", "*@*"),
            ("email", "*example.com"),
            ("email", "ann@*"),
            ("project_path", "acme*"),
            ("project_path", "*/web"),
            ("sub", "https://*"),
        ] {
            assert!(!passes("https://gitlab.com", name, value), "{name} = {value}");
        }
        for (name, value) in
            [("token_use", "id"), ("is_active", "true"), ("job_source", "push"), ("source", "id.example.com/*")]
        {
            assert!(!passes("https://id.example.com", name, value), "{name} = {value}");
        }
        assert!(
            passes("https://id.example.com", "department", "payments")
                && !passes("https://gitlab.com", "department", "payments")
        );
        assert!(!passes(GITHUB, "repository", "acme/web"));
        assert!(check("https://gitlab.com", true, &BTreeMap::new()).is_err());
    }
}
