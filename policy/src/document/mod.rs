//! The policy file as it is written. The comments here are also the descriptions in its JSON Schema.

mod server;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::server::{
    AdminTable, ClaimValue, KeyPairTable, ListsTable, LoginBudgetTable, LoginTable, PeriodTable, ServerTable, TeamTable,
};
use crate::api::Api;
use crate::network::Mode;
use crate::prices::CustomPrice;
use crate::sandbox::SandboxTable;

/// What an agent may reach, use and spend. Every key is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
#[schemars(title = "Tollgate policy")]
pub struct Document {
    #[serde(skip_serializing_if = "is_default")]
    pub network: NetworkTable,
    #[serde(skip_serializing_if = "is_default")]
    pub budget: BudgetTable,
    #[serde(skip_serializing_if = "is_default")]
    pub models: ModelsTable,
    /// By name: openai, anthropic, copilot, gemini, vertex, or your own with `api`. Without this table, each provider
    /// whose usual key variable is set is on.
    #[serde(skip_serializing_if = "is_default")]
    pub providers: Option<BTreeMap<String, ProviderTable>>,
    #[serde(skip_serializing_if = "is_default")]
    pub credentials: Vec<CredentialTable>,
    #[serde(skip_serializing_if = "is_default")]
    pub sandbox: SandboxTable,
    #[serde(skip_serializing_if = "is_default")]
    pub server: ServerTable,
    #[serde(skip_serializing_if = "is_default")]
    pub login: Vec<LoginTable>,
    /// By name. A login rule, a key or an admin puts a run in a team.
    #[serde(skip_serializing_if = "is_default")]
    pub teams: BTreeMap<String, TeamTable>,
    #[serde(skip_serializing_if = "is_default")]
    pub admins: Vec<AdminTable>,
}

impl Document {
    pub fn to_toml(&self) -> String {
        toml::to_string_pretty(self).expect("a document holds only tables, lists and scalars")
    }

    pub fn schema() -> String {
        format!("{:#}\n", schemars::schema_for!(Self).as_value())
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Where the agent may connect to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct NetworkTable {
    /// Hosts and ecosystems. `example.com` covers its subdomains on ports 80 and 443; `=example.com` is that name alone.
    /// A host that is named here is an open tunnel, while an ecosystem's hosts are download-only.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<String>,
    /// Hosts, ecosystems and address ranges that are refused whatever else is listed.
    #[serde(skip_serializing_if = "is_default")]
    pub block: Vec<String>,
    /// Hosts that may be read from. A request that could store data there needs a credential that the user gave.
    #[serde(skip_serializing_if = "is_default")]
    pub download: Vec<String>,
    pub mode: Option<Mode>,
    /// Non-public ranges that allowed names may resolve to, such as `10.20.0.0/16`.
    #[serde(skip_serializing_if = "is_default")]
    pub private: Vec<String>,
    /// Ports of the host's loopback that are forwarded into the sandbox.
    #[serde(skip_serializing_if = "is_default")]
    pub host_ports: Vec<u16>,
    /// PEM files of roots that are trusted upstream, besides the system's.
    #[serde(skip_serializing_if = "is_default")]
    pub ca_files: Vec<String>,
    /// The `http://` proxy that traffic leaves through, or `none`. The default is `HTTPS_PROXY`.
    pub parent_proxy: Option<String>,
    /// The parent proxy's `user:password`.
    pub parent_proxy_auth: Option<Secret>,
    /// Hosts that are dialled without the parent proxy.
    #[serde(skip_serializing_if = "is_default")]
    pub no_proxy: Vec<String>,
    /// Fixed addresses, as `"host:port" = "address:port"`. They skip DNS and the address check.
    #[serde(skip_serializing_if = "is_default")]
    pub resolve: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Vec<RuleTable>,
}

/// A host with rules is intercepted, and only requests that match one of them pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct RuleTable {
    /// One exact name, or `*.example.com` for a name and its subdomains.
    pub host: String,
    /// The default is any method.
    pub methods: Option<Vec<String>>,
    /// `*` stands for anything, slashes included. The default is any path.
    pub paths: Option<Vec<String>>,
}

/// Limits on one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct BudgetTable {
    /// Model calls. The default is 500, and -1 turns the limit off.
    #[schemars(range(min = -1))]
    pub max_turns: Option<i64>,
    /// One credit is one US cent. The default is 1000, and -1 turns the limit off.
    #[schemars(range(min = -1))]
    pub max_ai_credits: Option<f64>,
    /// Turns in a row that read nothing from the provider's prompt cache. Off unless set.
    #[schemars(range(min = -1))]
    pub max_turn_cache_misses: Option<i64>,
    /// Calls to providers. Off unless set.
    #[schemars(range(min = -1))]
    pub requests_per_minute: Option<i64>,
    /// Tell the model when the budget is nearly spent, so that it can finish.
    pub soft_landing: Option<bool>,
}

/// Which models may be used, and what they cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ModelsTable {
    /// Names, with `*` as a wildcard. The default is every model.
    pub allow: Option<Vec<String>>,
    /// Names that are refused even when allowed.
    #[serde(skip_serializing_if = "is_default")]
    pub block: Vec<String>,
    /// A file of prices newer than the built-in ones.
    pub catalog: Option<String>,
    /// The price of a model that has none. Without it, such a model is refused.
    pub unpriced: Option<CustomPrice>,
    /// Names that stand for the first of their patterns that a provider offers.
    #[serde(skip_serializing_if = "is_default")]
    pub aliases: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub prices: BTreeMap<String, CustomPrice>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct ProviderTable {
    /// For a provider with a name of your own: the built-in one whose API it speaks, such as `openai` or `anthropic`.
    #[schemars(with = "Option<String>")]
    pub api: Option<Api>,
    /// Plain `http://` works only to loopback.
    pub base_url: Option<String>,
    /// For Bedrock. The default is the one in `base-url`, or else `AWS_REGION` or `AWS_DEFAULT_REGION`.
    pub region: Option<String>,
    /// The header that carries the key, in place of the API's usual one.
    pub header: Option<String>,
    /// Let the provider search, fetch and call remote tools. These get round the host list, and one call can pass the
    /// budget.
    #[serde(skip_serializing_if = "is_default")]
    pub hosted_tools: bool,
    /// How long the provider may stay silent, such as `"90s"`. The default is 15 minutes.
    pub timeout: Option<String>,
    pub key: Option<Key>,
    /// Providers of the same API to try in order, for the same model, after a 429, a 5xx or no connection.
    #[serde(skip_serializing_if = "is_default")]
    pub fallback: Vec<String>,
    /// Added to each request. They cannot carry credentials.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
}

/// Where a secret is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Secret {
    /// The name of a variable in Tollgate's own environment.
    Env(String),
    /// A path, from the policy file's folder.
    File(String),
    /// A program that prints it, with its arguments. Only in your own policy or a server's.
    Command(Vec<String>),
}

/// Where a provider's key comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Key {
    /// The name of a variable in Tollgate's own environment.
    Env(String),
    /// A path, from the policy file's folder.
    File(String),
    /// A program that prints it, with its arguments. Only in your own policy or a server's.
    Command(Vec<String>),
    Oidc(Box<OidcTable>),
    /// Requests are signed with the usual AWS credentials.
    Aws,
    /// The server asks for no key.
    None,
}

/// Trades the OIDC token of a GitHub Actions job, or of a pod, for a short-lived token of the provider's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct OidcTable {
    /// The default follows from the other keys.
    pub provider: Option<OidcProvider>,
    pub audience: Option<String>,
    pub token_url: Option<String>,
    /// A file with a pod's token, to trade in place of the job's. Azure's default is `AZURE_FEDERATED_TOKEN_FILE`.
    pub token_file: Option<String>,
    /// AWS, required.
    pub role_arn: Option<String>,
    /// AWS.
    pub session_name: Option<String>,
    /// Azure and Google.
    pub scope: Option<String>,
    /// Anthropic, required.
    pub federation_rule_id: Option<String>,
    /// Anthropic, required.
    pub organization_id: Option<String>,
    /// Anthropic, required.
    pub service_account_id: Option<String>,
    /// Anthropic.
    pub workspace_id: Option<String>,
    /// Azure, required unless `token-url` is given. In a pod, the default is `AZURE_TENANT_ID`.
    pub tenant_id: Option<String>,
    /// Azure, required. In a pod, the default is `AZURE_CLIENT_ID`.
    pub client_id: Option<String>,
    pub cloud: Option<AzureCloud>,
    /// Google, required: `projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME`.
    pub workload_identity_provider: Option<String>,
    /// Google: the e-mail address of a service account to act as.
    pub service_account: Option<String>,
    /// Google: replaces the URL that `service-account` implies.
    pub impersonation_url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OidcProvider {
    Anthropic,
    Aws,
    Azure,
    #[serde(alias = "gcp")]
    Google,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AzureCloud {
    Public,
    UsGovernment,
    China,
}

/// A secret other than a provider's key. The agent holds a placeholder, which is swapped on the way out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct CredentialTable {
    /// The sandbox variable that holds the placeholder.
    pub name: String,
    /// Exact names, HTTPS only. Each must be allowed.
    pub hosts: Vec<String>,
    /// The one header in which it is swapped. The default is `authorization`.
    pub header: Option<String>,
    /// Where it may write, such as `acme/web` or `acme/*`. Reading is not narrowed. The default is anywhere.
    pub repositories: Option<Vec<String>>,
    /// The branches that it may create, move or delete, such as `agent/*`. `repositories` needs them.
    pub branches: Option<Vec<String>>,
    /// The default is Tollgate's own variable of the same name.
    pub value: Option<Secret>,
}
