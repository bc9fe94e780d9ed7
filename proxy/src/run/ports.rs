//! Where each provider answers inside a sandbox.

use std::net::Ipv4Addr;
use std::sync::Arc;

use tollgate_policy::api::{Api, FIRST_NAMED_PORT};
use tollgate_policy::{Code, Destination, Host};

use super::Gate;
use crate::provider::Upstream;
use crate::refusal::Refusal;

/// The name and address that existing engine definitions hard-code.
pub(crate) const AWF_NAME: &str = "api-proxy";
pub(crate) const AWF_ADDRESS: Ipv4Addr = Ipv4Addr::new(172, 30, 0, 30);

/// A port, and the provider behind it if one is configured.
#[derive(Clone)]
pub struct ProviderPort {
    pub name: String,
    pub(crate) api: Api,
    pub number: u16,
    pub upstream: Option<Arc<Upstream>>,
}

impl ProviderPort {
    /// The ports of the built-in providers, then one for each provider with a name of its own. Such a provider also
    /// takes its API's usual port where that is free, so that clients find it with no set-up.
    pub fn all(gate: &Gate) -> Vec<Self> {
        let usual = Api::ALL.map(|api| {
            let upstream = gate.providers.iter().find(|provider| provider.config.api == api).cloned();
            Self { name: api.name.to_owned(), api, number: api.port, upstream }
        });
        let named = gate.providers.iter().filter(|provider| !provider.config.is_built_in());
        let named = named.zip(FIRST_NAMED_PORT..).map(|(provider, number)| Self {
            name: provider.config.name.clone(),
            api: provider.config.api,
            number,
            upstream: Some(provider.clone()),
        });
        usual.into_iter().filter(|port| port.api.is_core() || port.upstream.is_some()).chain(named).collect()
    }

    /// The port that a client means when it sends even its loopback calls to the forward proxy.
    pub(crate) fn at(gate: &Gate, destination: &Destination) -> Option<Self> {
        let is_ours = match &destination.host {
            Host::Name(name) if name.as_str() == AWF_NAME => true,
            host => host.is_loopback() || *host == Host::Ip(AWF_ADDRESS.into()),
        };
        (is_ours && !gate.deployment.is_shared())
            .then(|| Self::all(gate))?
            .into_iter()
            .find(|port| port.number == destination.port)
    }

    pub(crate) fn missing(&self, gate: &Gate) -> Refusal {
        if gate.deployment.remote().is_some() {
            let message = format_args!(
                "the remote proxy does not offer {0} to this run, or the local policy's [providers] leaves it out. If it \
                 takes the job's own key for {0}, set that outside the sandbox.",
                self.name
            );
            return gate.advise(Refusal::new(Code::ProviderNotConfigured, message));
        }
        let variable = self.api.key_variable();
        let message = format_args!(
            "the provider {0} is not configured. Set {variable} outside the sandbox, or add [providers.{0}] to the policy.",
            self.name
        );
        Refusal::new(Code::ProviderNotConfigured, message)
    }
}
