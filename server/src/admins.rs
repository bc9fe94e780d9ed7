//! Who may operate the server, and the record of what they do.

use std::net::IpAddr;

use http::Method;
use serde_json::{Value, json};
use tollgate_ledger::TokenHash;
use tollgate_policy::Policy;
use tollgate_policy::server::{AdminProof, Role};
use tollgate_proxy::Environment;
use tollgate_proxy::host::{Journal, Refusal, StoredSecret};

use crate::login::{Logins, Rejection};
use crate::rules::warn_if_short;
use crate::{Error, Server, token};

/// The name under which `server.admin-token` acts.
const DEFAULT_NAME: &str = "admin";
const MAX_QUOTED: usize = 2048;

#[derive(Clone)]
pub(crate) struct Admin {
    /// For one who showed an OIDC token, the entry's name and then the person, as in `platform:ann@example.com`.
    pub(crate) name: String,
    pub(crate) role: Role,
}

pub(crate) struct Admins {
    by_token: Vec<(Admin, StoredSecret)>,
    /// Each rule has its admin's name.
    pub(crate) by_oidc: Logins,
    oidc_roles: Vec<Admin>,
}

impl Admins {
    pub(crate) fn new(policy: &Policy, earlier: Option<&Self>, environment: Environment<'_>) -> Result<Self, Error> {
        let (mut by_token, mut rules, mut oidc_roles) = (Vec::new(), Vec::new(), Vec::new());
        let mut add_token = |admin: Admin, source, setting: String| {
            let stored = StoredSecret::load(source, environment).map_err(Error::in_setting(&setting))?;
            if by_token
                .iter()
                .any(|(_, other): &(_, StoredSecret)| other.last_read().expose() == stored.last_read().expose())
            {
                return Err(Error::Setting(setting, "another admin has the same token".into()));
            }
            stored.keep_last_good();
            warn_if_short(&format!("the {} token", admin.name), stored.last_read().expose());
            by_token.push((admin, stored));
            Ok(())
        };
        if let Some(source) = &policy.server.admin_token {
            add_token(Admin { name: DEFAULT_NAME.into(), role: Role::Operator }, source, "server.admin-token".into())?;
        }
        for entry in &policy.admins {
            let admin = Admin { name: entry.name.clone(), role: entry.role };
            match &entry.proof {
                AdminProof::Token(source) => {
                    add_token(admin, source, format!("the token of the admin {}", entry.name))?
                }
                AdminProof::Oidc(rule) => {
                    rules.push((**rule).clone());
                    oidc_roles.push(admin);
                }
            }
        }
        let by_oidc = Logins::new(&rules, &policy.network, earlier.map(|earlier| &earlier.by_oidc), environment)?;
        Ok(Self { by_token, by_oidc, oidc_roles })
    }

    /// Hashes are compared, so the time taken tells nothing about a token.
    pub(crate) fn with_token(&self, hash: &TokenHash) -> Option<Admin> {
        let has_it = |stored: &StoredSecret| stored.current().is_ok_and(|secret| token::hash(secret.expose()) == *hash);
        self.by_token.iter().find(|(_, stored)| has_it(stored)).map(|(admin, _)| admin.clone())
    }

    pub(crate) async fn with_oidc(&self, token: &str) -> Result<Admin, Rejection> {
        let (rule, claims) = self.by_oidc.admit(token).await?;
        let role =
            self.oidc_roles.iter().find(|admin| admin.name == rule.name).map_or(Role::Viewer, |admin| admin.role);
        let person = rule.subject.as_deref().and_then(|claim| claims.one(claim)).unwrap_or_default();
        Ok(Admin { name: format!("{}:{person:.200}", rule.name), role })
    }
}

/// A request to an admin's route.
pub(crate) struct Attempt<'a> {
    pub(crate) client: IpAddr,
    pub(crate) method: &'a Method,
    pub(crate) path: &'a str,
}

impl Attempt<'_> {
    fn fields(&self, outcome: &str) -> Value {
        json!({ "client": self.client, "method": self.method.as_str(), "path": quote(self.path), "outcome": outcome })
    }
}

/// The start of a text that a caller wrote, who may have put a token where a name belongs.
fn quote(text: &str) -> String {
    let mut text = format!("{text:.MAX_QUOTED$}");
    while let Some(start) = [token::RUN, token::KEY].iter().find_map(|prefix| text.find(prefix)) {
        let length = text[start..].find(|symbol: char| !symbol.is_ascii_alphanumeric() && symbol != '_');
        text.replace_range(start..length.map_or(text.len(), |length| start + length), "…");
    }
    text
}

/// An admin's action, which is recorded when this is dropped: a client that hangs up does not stop it from taking effect.
pub(crate) struct Action<'a> {
    server: &'a Server,
    fields: Value,
    is_refused: bool,
}

impl Action<'_> {
    pub(crate) fn end(mut self, refusal: Option<&Refusal>) {
        (self.fields["outcome"], self.is_refused) =
            (json!(refusal.map_or("done", |refusal| refusal.code.name())), refusal.is_some());
    }
}

impl Drop for Action<'_> {
    fn drop(&mut self) {
        let fields = self.fields.take();
        if self.is_refused {
            self.server.warn_limited(format_args!("admin action: {fields}"));
            self.server.journal.event("admin_action", fields);
        } else {
            tracing::info!("admin action: {fields}");
            // A journal of its own has no flood of others' lines to be lost in.
            Journal::new("", Some(self.server.logs.clone())).event("admin_action", fields);
        }
    }
}

impl Server {
    /// `asked` is the request's body.
    pub(crate) fn begin_action(&self, admin: &Admin, attempt: &Attempt<'_>, asked: &Value) -> Action<'_> {
        let (mut fields, asked) = (attempt.fields("interrupted"), quote(&asked.to_string()));
        (fields["admin"], fields["role"]) = (json!(admin.name), json!(admin.role));
        fields["request"] = asked.parse().unwrap_or(Value::String(asked));
        Action { server: self, fields, is_refused: false }
    }

    /// `run` is the caller, if it showed a run's token.
    pub(crate) fn record_failed_attempt(&self, run: Option<&str>, attempt: &Attempt<'_>, refusal: &Refusal) {
        let mut fields = attempt.fields(refusal.code.name());
        fields["by_run"] = json!(run);
        self.warn_limited(format_args!("an admin request is refused: {fields}"));
        self.journal.event("admin_refused", fields);
    }
}
