//! Model providers, and where their keys come from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::api::Api;
use crate::endpoint::{BaseUrl, Endpoint};
use crate::network::Permit;
use crate::saved_login::SavedLogin;

/// A reasoning model can think for over ten minutes before a reply that is not streamed.
pub(crate) const USUAL_TIMEOUT: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    pub name: String,
    pub api: Api,
    pub base_url: BaseUrl,
    pub key: KeySource,
    /// A pod's token, which stands in for the job's in an OIDC exchange.
    pub identity_token: Option<SecretSource>,
    /// The AWS region. Every provider that signs has one.
    pub region: Option<String>,
    /// In lower case. Carries the key in place of the API's usual header.
    pub key_header: Option<String>,
    pub hosted_tools: bool,
    /// The longest silence, before a reply or within it.
    pub timeout: Duration,
    /// Added to each request. Names are in lower case, and none carries a credential.
    pub headers: Vec<(String, String)>,
    /// The names of the providers to try, in order, when this one fails.
    pub fallback: Vec<String>,
}

impl Provider {
    /// With the usual value of every other setting.
    pub fn new(name: &str, api: Api, base_url: BaseUrl, key: KeySource, region: Option<String>) -> Self {
        Self {
            name: name.to_owned(),
            api,
            base_url,
            key,
            identity_token: None,
            region,
            key_header: None,
            hosted_tools: false,
            timeout: USUAL_TIMEOUT,
            headers: Vec::new(),
            fallback: Vec::new(),
        }
    }

    pub fn permit(&self) -> Permit {
        Permit::for_operator(self.base_url.destination.clone())
    }

    /// It does not have a name of its own.
    pub fn is_built_in(&self) -> bool {
        self.name == self.api.name
    }

    /// Whose quirks and prices apply. A policy may reach a known vendor as just another server of OpenAI's API.
    pub fn vendor(&self) -> Api {
        let known = self.base_url.destination.host.name().and_then(Api::at_host);
        known.filter(|vendor| vendor.routes == self.api.routes && !vendor.is_core()).unwrap_or(self.api)
    }
}

/// Where a secret is kept. The policy never holds one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
    /// A program that prints it, and that program's arguments.
    Command(PathBuf, Vec<String>),
    Login(SavedLogin, PathBuf),
}

impl SecretSource {
    pub fn file(&self) -> Option<&Path> {
        if let Self::File(path) | Self::Login(_, path) = self { Some(path) } else { None }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "${name}"),
            Self::File(path) | Self::Login(_, path) => path.display().fmt(f),
            Self::Command(program, _) => write!(f, "the command `{}`", program.display()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    Secret(SecretSource),
    Oidc(Oidc),
    /// The usual AWS credentials, with the places where their secrets may be.
    Aws(Vec<SecretSource>),
    /// A server that asks for no key.
    None,
}

/// How to trade a job's or a pod's OIDC token for a provider's token.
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
    Aws {
        audience: String,
        token_url: Endpoint,
        role_arn: String,
        session_name: String,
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

impl Oidc {
    pub fn audience(&self) -> &str {
        let (Self::Anthropic { audience, .. }
        | Self::Aws { audience, .. }
        | Self::Azure { audience, .. }
        | Self::Google { audience, .. }) = self;
        audience
    }

    pub fn token_url(&self) -> &Endpoint {
        let (Self::Anthropic { token_url, .. }
        | Self::Aws { token_url, .. }
        | Self::Azure { token_url, .. }
        | Self::Google { token_url, .. }) = self;
        token_url
    }
}
