//! The providers that Tollgate knows. All that differs between them is in each one's [`Descriptor`].

mod built_in;

use std::ops::Deref;

pub use self::built_in::Api;
use crate::document::OidcProvider;
use crate::glob;
use crate::host::HostName;

/// Providers with names of their own get ports from here up, so no built-in one may.
pub const FIRST_NAMED_PORT: u16 = 10005;

pub struct Descriptor {
    /// As in `[providers.NAME]` and `--model NAME/…`.
    pub name: &'static str,
    /// Other prefixes of a model that stand for it.
    pub other_names: &'static [&'static str],
    /// Where it answers inside the sandbox.
    pub port: u16,
    /// Empty where each customer has a host of their own, and a URL for a server on this machine.
    /// `{region}` stands for an AWS region.
    pub host: &'static str,
    /// Where its routes start, unless a base URL has a path.
    pub base_path: &'static str,
    /// Patterns for its other hosts. None of its hosts is ever a blind tunnel.
    pub other_hosts: &'static [&'static str],
    /// The variables that may hold its key, in order of preference. Setting one turns it on.
    pub key_variables: &'static [&'static str],
    /// The variable that gives it another base URL.
    pub url_variable: Option<&'static str>,
    /// The same in a workflow's `engine.env`, where the workflow format has another name for it.
    pub workflow_url_variable: Option<&'static str>,
    pub clients: Clients,
    pub routes: Routes,
    /// The path of its model list, with the query that gets all of it in one page.
    pub model_list: Option<&'static str>,
    pub auth: Auth,
    /// Whose token it takes, unless the policy says.
    pub sign_in: OidcProvider,
    /// Its id in the price list.
    pub price_list: &'static str,
    pub quirks: Quirks,
}

/// How its clients in the sandbox are pointed at Tollgate.
pub struct Clients {
    pub url_variables: &'static [&'static str],
    pub url_path: &'static str,
    /// These get a placeholder.
    pub key_variables: &'static [&'static str],
    /// Some clients check how a key begins.
    pub key_prefix: &'static str,
}

/// A family of paths. `tollgate_dialects::route` recognises each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routes {
    OpenAi,
    Anthropic,
    /// OpenAI's paths without `/v1`, and Anthropic's.
    Copilot,
    Gemini,
    Vertex,
    Bedrock,
}

/// Where the key goes. The proxy's `provider::key` carries out each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Auth {
    Bearer,
    /// The bare key, in this header.
    Header(&'static str),
    /// `x-api-key`, but a subscription's token is a bearer token with a beta flag.
    Anthropic,
    /// A GitHub token, with the headers that name the integration.
    Copilot,
    /// `x-goog-api-key`, but an access token is a bearer token.
    Google,
}

pub struct Quirks {
    /// The Chat fields that cap the output of every model here. The first is the one that Tollgate adds.
    /// Where this is empty, the model's name decides.
    pub cap_fields: &'static [&'static str],
    /// Azure's paths, which name a deployment, are served too.
    pub has_deployments: bool,
    /// It serves Anthropic's Messages too, under this path in place of the `/v1` of its base URL.
    pub messages_path: Option<&'static str>,
    /// Its moderation route costs nothing.
    pub moderates_free: bool,
    /// A Chat stream always ends in its usage, and `stream_options` may be refused.
    pub streams_usage_unasked: bool,
    /// The fastest that any of its models writes. It bounds the output that a broken call did not show.
    pub tokens_per_second: u64,
    /// Its replies state their cost, which then wins over any price list.
    pub states_cost: bool,
    /// It resells other makers' models, and its model list has their prices of the day.
    pub lists_prices: bool,
    /// An account can make a dearer service tier its default.
    pub has_default_tier: bool,
    /// The prompt cache is written to only when a request asks.
    pub caches_on_request: bool,
    /// An account can have a default region, and replies say where they were processed.
    pub reports_region: bool,
    /// The first version of each family of models that costs a tenth more in one region.
    pub regional_since: &'static [(&'static str, &'static [u8])],
    /// The mark that it does not use in the versions of Claude's names, where others do.
    pub foreign_version_mark: Option<u8>,
}

impl Api {
    /// The providers of GitHub's firewall, in port order. Their ports are always open, as its clients expect.
    pub const CORE: [Self; 5] = [Self::OpenAi, Self::Anthropic, Self::Copilot, Self::Gemini, Self::Vertex];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|api| api.name == name)
    }

    /// The provider that a host belongs to, whether or not the policy has a key for it.
    pub fn at_host(host: &HostName) -> Option<Self> {
        let host = host.as_str();
        Self::ALL.into_iter().find(|api| api.host == host || api.other_hosts.iter().any(|it| glob::matches(it, host)))
    }

    pub fn is_core(self) -> bool {
        Self::CORE.contains(&self)
    }

    pub fn is_google(self) -> bool {
        matches!(self.routes, Routes::Gemini | Routes::Vertex)
    }

    pub fn is_on_aws(self) -> bool {
        self.sign_in == OidcProvider::Aws
    }

    /// It runs on this machine, or takes the usual AWS credentials.
    pub fn needs_no_key_variable(self) -> bool {
        self.host.starts_with("http://") || self.is_on_aws()
    }

    /// The variable to name when its key is missing.
    pub fn key_variable(self) -> &'static str {
        self.key_variables[0]
    }
}

impl Deref for Api {
    type Target = Descriptor;

    fn deref(&self) -> &Descriptor {
        &built_in::DESCRIPTORS[*self as usize]
    }
}

/// Every variable in which Tollgate looks for a provider's key.
pub fn key_variables() -> impl Iterator<Item = &'static str> {
    Api::ALL.into_iter().flat_map(|api| api.key_variables).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_providers_share_a_name_a_port_or_a_variable() {
        for api in Api::ALL {
            let clashes = |other: &&Api| {
                other.name == api.name || other.port == api.port || other.key_variables.contains(&api.key_variable())
            };
            assert_eq!(Vec::from_iter(Api::ALL.iter().filter(clashes)), [&api]);
            assert_eq!(serde_json::json!(api), api.name);
            assert!(api.port < FIRST_NAMED_PORT);
        }
    }
}
