//! `GET /v1/login`, which `tollgate login` asks before and after a person signs in at an issuer.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::connection::Connection;
use crate::login::Rejection;
use crate::rules::Rules;

/// The issuers that may have people, and the `name` under which `token` would be let in. An ID token's audience is the
/// id of its client.
pub(super) async fn answer(connection: &Connection, rules: &Rules, token: Option<&Cow<'_, str>>) -> Value {
    let for_people = rules.logins.rules().chain(rules.admins.by_oidc.rules()).filter(|rule| rule.subject.is_some());
    let mut seen = BTreeSet::new();
    let clients = for_people.map(|rule| (&rule.issuer.name, &rule.audience)).filter(|client| seen.insert(*client));
    let issuers = Vec::from_iter(clients.map(|(issuer, audience)| json!({ "issuer": issuer, "client_id": audience })));
    let Some(token) = token else { return json!({ "issuers": issuers }) };
    let name = match (rules.logins.admit(token).await, rules.admins.with_oidc(token).await) {
        (Ok((rule, claims)), _) => claims.one(rule.subject.as_deref().unwrap_or("sub")).map(str::to_owned),
        (_, Ok(admin)) => Some(admin.name),
        (Err(Rejection::Refused(cause)), _) => {
            super::start::refuse_login(connection, &cause);
            None
        }
        (Err(Rejection::IssuerUnreachable), _) => None,
    };
    json!({ "issuers": issuers, "name": name })
}
