//! The permissions and tokens that the applying job needs.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Config, Output};
use crate::catalog::keys::{self, Key};
use crate::catalog::{Kind, Reach, Type};

/// The variable that holds the token for every output that has none of its own.
pub const DEFAULT_TOKEN: &str = "TOLLGATE_OUTPUTS_TOKEN";

/// Only a person's token can assign the coding agent.
pub(crate) const AGENT_TOKEN: &str = "TOLLGATE_OUTPUTS_AGENT_TOKEN";

/// For the empty commit that starts CI, where a type names no token for it.
pub(crate) const CI_TOKEN: &str = "TOLLGATE_OUTPUTS_CI_TOKEN";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

/// By scope, as `permissions:` spells it.
pub type Permissions = BTreeMap<&'static str, Access>;

/// A variable to set on the step that applies the outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub variable: String,
    /// With its `${{ }}`. Empty when `app` is set.
    pub expression: String,
    /// A `github-app` map as written. The variable's value is then a token minted for that App.
    pub app: Option<Value>,
}

/// The variable for the token that `key` names, in a type or at the top level.
pub(super) fn variable(owner: Option<&Type>, key: &Key) -> String {
    let purpose = if key.name == keys::CI_TOKEN.name { "_CI" } else { "" };
    match owner {
        Some(owner) => format!("{DEFAULT_TOKEN}_{}{purpose}", owner.tool().to_ascii_uppercase()),
        None => DEFAULT_TOKEN.into(),
    }
}

impl Config {
    /// For the job that applies the outputs. A staged type needs nothing.
    pub fn permissions(&self) -> Permissions {
        let live = || self.outputs().filter(|output| !output.is_staged());
        let reads = live().filter_map(|output| output.reads()).map(|scope| (scope, Access::Read));
        reads.chain(live().flat_map(|output| output.writes()).map(|scope| (scope, Access::Write))).collect()
    }

    /// [`permissions`](Self::permissions), and what only an App's token can have.
    pub fn app_permissions(&self) -> Permissions {
        let mut permissions = self.permissions();
        if self.outputs().any(|output| output.may_be_on(&keys::ALLOW_WORKFLOWS)) {
            permissions.insert("workflows", Access::Write);
        }
        permissions
    }

    /// The tokens for the applying step, [`DEFAULT_TOKEN`] first. Ask a configuration that came from
    /// [`from_frontmatter`](Self::from_frontmatter), since the serialised form does not keep the expressions.
    pub fn secrets(&self) -> Vec<Token> {
        let usual = |variable: &str, secrets: &str| Token {
            variable: variable.into(),
            expression: format!("${{{{ {secrets} }}}}"),
            app: None,
        };
        let mut tokens = vec![usual(DEFAULT_TOKEN, "secrets.GH_AW_GITHUB_TOKEN || secrets.GITHUB_TOKEN")];
        if self.outputs().any(|output| output.assigns_agent()) {
            tokens.push(usual(AGENT_TOKEN, "secrets.GH_AW_AGENT_TOKEN"));
        }
        if self.outputs().any(|output| output.r#type.changes_code() && output.ci_token().is_none()) {
            tokens.push(usual(CI_TOKEN, "secrets.GH_AW_CI_TRIGGER_TOKEN"));
        }
        for token in &self.tokens {
            match tokens.iter_mut().find(|known| known.variable == token.variable) {
                // An App wins over a token beside it.
                Some(known) if known.app.is_none() => known.clone_from(token),
                Some(_) => {}
                None => tokens.push(token.clone()),
            }
        }
        tokens
    }
}

impl Output<'_> {
    /// The variable with this type's own token, if it has one.
    pub(crate) fn own_token(&self) -> Option<String> {
        self.own(&keys::GITHUB_TOKEN)
            .or(self.own(&keys::GITHUB_APP))
            .map(|_| variable(Some(self.r#type), &keys::GITHUB_TOKEN))
    }

    pub(crate) fn ci_token(&self) -> Option<String> {
        self.own(&keys::CI_TOKEN).map(|_| variable(Some(self.r#type), &keys::CI_TOKEN))
    }

    fn assigns_agent(&self) -> bool {
        matches!(self.r#type.kind, Kind::AssignToAgent | Kind::CreateAgentSession)
            || self.list(&keys::ASSIGNEES).iter().any(|name| name.eq_ignore_ascii_case("copilot"))
    }

    /// What its look-ups need in a private repository, besides what it writes.
    fn reads(&self) -> Option<&'static str> {
        match (self.r#type.kind, self.r#type.reach) {
            (Kind::CreateCheckRun, _) => Some("pull-requests"),
            (Kind::CreateAgentSession, _) => Some("actions"),
            (Kind::CloseDiscussion, _) => None,
            // Labels belong to issues, and a pull request is looked up and listed as an issue.
            (Kind::CreateDiscussion | Kind::CreatePullRequest | Kind::HideComment | Kind::ResolveThread, _)
            | (_, Reach::Item(..)) => Some("issues"),
            _ => None,
        }
    }

    fn writes(&self) -> Vec<&'static str> {
        let by_key = [
            (keys::ISSUES, "issues"),
            (keys::PULL_REQUESTS, "pull-requests"),
            (keys::DISCUSSIONS, "discussions"),
            (keys::FALLBACK_TO_ISSUE, "issues"),
            (keys::FALLBACK_AS_ISSUE, "issues"),
            (keys::REPORT_AS_ISSUE, "issues"),
            (keys::UPDATE_BRANCH, "contents"),
        ];
        let mut scopes = self.r#type.writes.to_vec();
        scopes.extend(
            by_key.iter().filter(|(key, _)| self.r#type.takes(key) && self.may_be_on(key)).map(|(_, scope)| scope),
        );
        let policy = self.section(&keys::PROTECTED_FILES).text(&keys::POLICY);
        if policy.is_some_and(|policy| policy == "fallback-to-issue" || policy.contains("${{")) {
            scopes.push("issues");
        }
        scopes
    }
}
