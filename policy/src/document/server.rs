//! `[server]`, `[[login]]`, `[teams]` and `[[admins]]` as they are written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Secret, is_default};
use crate::server::Role;

/// Settings of `tollgate serve`. Other commands ignore them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct ServerTable {
    /// Where agents connect. The default is `127.0.0.1:3128`.
    pub listen: Option<String>,
    /// Where metrics, probes and the console are served. The default is `127.0.0.1:9090`.
    pub admin_listen: Option<String>,
    /// Shows the console without a token, and then names no person. The default is true unless there are `[[admins]]`.
    pub open_console: Option<bool>,
    /// How many repositories have Prometheus series of their own. The default is 2000.
    #[schemars(range(min = 1))]
    pub max_metric_repositories: Option<u32>,
    /// The URL by which agents reach `listen`. The default is the one that each request used.
    pub public_url: Option<String>,
    /// Starts runs and operates the proxy. The default is the variable `TOLLGATE_ADMIN_TOKEN`, if it is set.
    pub admin_token: Option<Secret>,
    /// `sqlite:FILE`, `redis://HOST`, `rediss://HOST` or `redis+sentinel://HOSTS/NAME`. The default is `sqlite:tollgate.db`.
    pub ledger: Option<String>,
    /// The password of Valkey or Redis. The default is the variable `TOLLGATE_LEDGER_PASSWORD`, if it is set.
    pub ledger_password: Option<Secret>,
    /// The folder for the audit, usage and event logs. Without it their records go to stdout.
    pub log_dir: Option<String>,
    /// How long a run's token works. The default is `24h`.
    pub token_lifetime: Option<String>,
    /// How long a client may keep the server waiting, for a token or to read a reply. The default is `60s`.
    pub client_timeout: Option<String>,
    /// How long to go on accepting after SIGTERM, while `/readyz` fails. The default is `0s`.
    pub drain_delay: Option<String>,
    /// How long calls in flight may then take. The default is `60s`.
    pub drain_timeout: Option<String>,
    /// Open connections of all runs. The default follows from the limit on open files, up to 65536.
    pub max_connections: Option<u32>,
    /// Open connections of one run. The default is a quarter of `max-connections`.
    pub max_run_connections: Option<u32>,
    /// Request bodies in memory, in MiB. One run may use a quarter, or 64 if that is more. The default is 512.
    #[schemars(range(min = 128))]
    pub max_buffered_mib: Option<u32>,
    /// Serves `listen` over TLS.
    pub tls: Option<KeyPairTable>,
    /// The authority that signs for intercepted hosts. Replicas must share one. The default is made at each start.
    pub ca: Option<KeyPairTable>,
    /// Caps on all runs together.
    #[serde(skip_serializing_if = "is_default")]
    pub budget: PeriodTable,
}

/// PEM files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct KeyPairTable {
    pub cert: String,
    pub key: String,
}

/// Both are off unless set, and turn over at midnight UTC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct PeriodTable {
    pub daily_ai_credits: Option<f64>,
    pub monthly_ai_credits: Option<f64>,
}

/// Who may start a run on a shared proxy, and what that run gets. The first rule that matches wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct LoginTable {
    /// With a name, the rule keeps its own count of spend when its issuer, audience or claims are edited.
    pub name: Option<String>,
    /// The token's `iss`.
    pub issuer: String,
    /// The token's `aud`. The default is `tollgate`.
    pub audience: Option<String>,
    /// Where the issuer's keys are. The default is found by OIDC discovery.
    pub jwks_url: Option<String>,
    /// A bearer token for fetching them, such as the pod's own service-account token.
    pub jwks_token: Option<Secret>,
    /// A PEM root to trust when fetching them.
    pub ca_file: Option<String>,
    /// The providers that the run may call. The default is all.
    pub providers: Option<Vec<String>>,
    /// The names of the credentials that the run may use. The default is all.
    pub credentials: Option<Vec<String>>,
    /// Providers for which the job may bring its own token.
    #[serde(default, skip_serializing_if = "is_default")]
    pub caller_keys: Vec<String>,
    /// The claim that says whose spend it is, such as `email`. It is needed for any issuer but GitHub and Kubernetes.
    pub subject: Option<String>,
    /// The team whose caps the run spends under.
    pub team: Option<String>,
    /// All must match. One must pin who gets in, as `repository_owner_id`, `repository_id` or `namespace` do.
    pub claims: BTreeMap<String, ClaimValue>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: ListsTable,
    #[serde(default, skip_serializing_if = "is_default")]
    pub models: ListsTable,
    #[serde(default, skip_serializing_if = "is_default")]
    pub budget: LoginBudgetTable,
}

/// A value, or a list of which one must match. `*` stands for anything, except in ids and namespaces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a claim must be a string, a list of strings, or a table of nested claims")]
pub enum ClaimValue {
    Text(String),
    Number(i64),
    Flag(bool),
    AnyOf(Vec<Self>),
    Nested(BTreeMap<String, Self>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ListsTable {
    /// With `download`, replaces both of the policy's lists.
    pub allow: Option<Vec<String>>,
    /// With `allow`, replaces both of the policy's lists.
    pub download: Option<Vec<String>>,
    /// Adds to the policy's list.
    #[serde(skip_serializing_if = "is_default")]
    pub block: Vec<String>,
}

/// Each key replaces the one under `[budget]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct LoginBudgetTable {
    pub max_turns: Option<i64>,
    pub max_ai_credits: Option<f64>,
    pub requests_per_minute: Option<i64>,
    pub soft_landing: Option<bool>,
    /// For each repository or namespace. Off unless set.
    pub daily_ai_credits: Option<f64>,
    /// For each repository or namespace. Off unless set.
    pub monthly_ai_credits: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct TeamTable {
    /// Caps on all of the team's runs together.
    #[serde(skip_serializing_if = "is_default")]
    pub budget: PeriodTable,
}

/// Somebody who may use the admin's routes, with a token or by OIDC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct AdminTable {
    /// Each action is recorded under it.
    pub name: String,
    /// The default is `viewer`.
    #[serde(default)]
    pub role: Role,
    pub token: Option<Secret>,
    /// This and the keys below are as in a login rule.
    pub issuer: Option<String>,
    pub audience: Option<String>,
    /// The claim that names the person in the record. The default is `sub`.
    pub subject: Option<String>,
    pub jwks_url: Option<String>,
    pub jwks_token: Option<Secret>,
    pub ca_file: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims: BTreeMap<String, ClaimValue>,
}
