//! The policy that the proxy enforces.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use crate::api::Api;
use crate::host::{Destination, Host};
use crate::models::ModelRules;
use crate::money::Nanos;
use crate::network::{Denial, Network, ParentCredentials, Scheme};
use crate::prices::CustomPrice;
use crate::provider::{KeySource, Provider, SecretSource};
use crate::sandbox::SandboxSettings;
use crate::server::{Login, Server};
use crate::upload::Scope;

/// The default allows no host and has no provider.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub network: Network,
    pub budget: Budget,
    pub models: Models,
    /// The built-in ones first, in port order.
    pub providers: Vec<Provider>,
    /// There is a `[providers]` table, so the environment turned none on.
    pub lists_providers: bool,
    pub credentials: Vec<Credential>,
    pub sandbox: SandboxSettings,
    pub server: Server,
    pub logins: Vec<Login>,
    pub admins: Vec<crate::server::Admin>,
    /// What the user should hear once: settings that were read but have no effect.
    pub notices: Vec<String>,
}

impl Policy {
    /// Where its secrets are kept. None of these may be visible in a sandbox.
    pub fn secret_sources(&self) -> impl Iterator<Item = &SecretSource> {
        let keys = self.providers.iter().flat_map(|provider| match &provider.key {
            KeySource::Secret(source) => std::slice::from_ref(source),
            KeySource::Aws(sources) => sources,
            KeySource::Oidc(_) | KeySource::None => provider.identity_token.as_slice(),
        });
        let parent = self.network.parent_proxy.as_ref().and_then(|parent| match &parent.credentials {
            Some(ParentCredentials::Source(source)) => Some(source),
            _ => None,
        });
        let server = self.server.admin_token.iter().chain(&self.server.ledger_password);
        let issuers = self.logins.iter().filter_map(|login| login.issuer.token.as_ref());
        keys.chain(self.credentials.iter().map(|credential| &credential.value))
            .chain(parent)
            .chain(server)
            .chain(issuers)
    }

    /// The provider that an agent reaches by its own host. That takes no allow entry, but a block still wins.
    pub fn provider_at(&self, destination: &Destination) -> Option<&Provider> {
        let provider = self.providers.iter().find(|provider| provider.base_url.destination == *destination)?;
        let decision = self.network.decide(destination, Scheme::of(provider.base_url.tls));
        (!matches!(decision, Err(Denial::Blocked { .. }))).then_some(provider)
    }

    /// The credential, if any, without which nothing may be stored on `host`.
    pub fn credential_on(&self, host: &Host) -> Option<&Credential> {
        self.credentials.iter().find(|credential| credential.hosts.iter().any(|bound| bound.host == *host))
    }

    /// A configured or well-known provider's host, which must never be a blind tunnel. A provider on loopback does
    /// not claim the whole of loopback: ask [`Self::provider_at`] for its port.
    pub fn is_provider_host(&self, host: &Host) -> bool {
        let configured = self.providers.iter().any(|provider| provider.base_url.destination.host == *host);
        (configured && !host.is_loopback()) || host.name().and_then(Api::at_host).is_some()
    }
}

/// A limit of `None` is off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub max_turns: Option<u64>,
    pub max_credits: Option<Nanos>,
    pub max_cache_misses: Option<NonZeroU32>,
    pub requests_per_minute: Option<NonZeroU32>,
    /// `None` leaves it to the command.
    pub soft_landing: Option<bool>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            max_turns: Some(500),
            max_credits: Some(Nanos::whole_credits(1000)),
            max_cache_misses: None,
            requests_per_minute: None,
            soft_landing: None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Models {
    pub rules: ModelRules,
    pub catalog: Option<PathBuf>,
    /// Where `tollgate prices update` keeps its list, which may not exist.
    pub updated_catalog: Option<PathBuf>,
    pub prices: BTreeMap<String, CustomPrice>,
    pub unpriced: Option<CustomPrice>,
}

/// A secret other than a provider's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credential {
    /// The sandbox variable that holds the placeholder.
    pub name: String,
    pub value: SecretSource,
    pub hosts: Vec<Destination>,
    /// In lower case.
    pub header: String,
    pub scope: Scope,
}
