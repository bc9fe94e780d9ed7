//! Model providers, and where their keys come from.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::api::Api;
use crate::endpoint::{BaseUrl, Endpoint};
use crate::host::HostName;
use crate::network::Permit;

/// A reasoning model can think for over ten minutes before a reply that is not streamed.
pub const USUAL_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// Every variable that Tollgate looks in for a provider's key, in order of preference.
pub const USUAL_KEY_VARIABLES: [(Api, &str); 8] = [
    (Api::OpenAi, "OPENAI_API_KEY"),
    (Api::OpenAi, "CODEX_API_KEY"),
    (Api::Anthropic, "ANTHROPIC_API_KEY"),
    (Api::Anthropic, "ANTHROPIC_AUTH_TOKEN"),
    (Api::Anthropic, "CLAUDE_CODE_OAUTH_TOKEN"),
    (Api::Copilot, "COPILOT_GITHUB_TOKEN"),
    (Api::Gemini, "GEMINI_API_KEY"),
    (Api::Vertex, "GOOGLE_API_KEY"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    pub name: String,
    pub api: Api,
    pub base_url: BaseUrl,
    pub key: KeySource,
    /// In lower case. Carries the key in place of the API's usual header.
    pub key_header: Option<String>,
    pub hosted_tools: bool,
    /// The longest silence, before a reply or within it.
    pub timeout: Duration,
    /// Added to each request. Names are in lower case, and none carries a credential.
    pub headers: Vec<(String, String)>,
}

impl Provider {
    pub fn permit(&self) -> Permit {
        self.base_url.permit()
    }
}

/// Where a secret is kept. The policy never holds one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "${name}"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    Secret(SecretSource),
    Oidc(Oidc),
    /// A server that asks for no key.
    None,
}

/// How to trade a GitHub Actions OIDC token for a provider's token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Oidc {
    Anthropic {
        audience: String,
        token_url: Endpoint,
        federation_rule_id: String,
        organization_id: String,
        service_account_id: String,
        workspace_id: Option<String>,
    },
    Azure {
        audience: String,
        token_url: Endpoint,
        client_id: String,
        scope: String,
    },
    Google {
        audience: String,
        token_url: Endpoint,
        /// `projects/…/providers/…`, with no `//iam.googleapis.com/` before it.
        workload_identity_provider: String,
        scope: String,
        impersonation_url: Option<Endpoint>,
    },
}

pub fn usual_host(api: Api) -> &'static str {
    match api {
        Api::OpenAi => "api.openai.com",
        Api::Anthropic => "api.anthropic.com",
        Api::Copilot => "api.githubcopilot.com",
        Api::Gemini => "generativelanguage.googleapis.com",
        Api::Vertex => "aiplatform.googleapis.com",
    }
}

/// The API that a provider's own host serves, whether or not the policy has a key for it.
pub fn well_known_api(name: &HostName) -> Option<Api> {
    let labels: Vec<&str> = name.as_str().split('.').collect();
    match labels[..] {
        ["api", "openai", "com"] | [_, "api", "openai", "com"] => Some(Api::OpenAi),
        ["api", "anthropic", "com"] => Some(Api::Anthropic),
        ["api", "githubcopilot", "com"] | ["api", _, "githubcopilot", "com"] => Some(Api::Copilot),
        ["copilot-api", _, "ghe", "com"] => Some(Api::Copilot),
        ["generativelanguage", .., "googleapis", "com"] => Some(Api::Gemini),
        [service, .., "googleapis", "com"] if service == "aiplatform" || service.ends_with("-aiplatform") => {
            Some(Api::Vertex)
        }
        _ => None,
    }
}
