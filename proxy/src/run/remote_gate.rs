//! A gate that holds a run to the local policy, and has the remote make its model calls.

use std::sync::Arc;

use tollgate_policy::api::Api;
use tollgate_policy::{BaseUrl, KeySource, Policy, Provider, SecretSource};

use super::Deployment;
use super::gate::{Gate, dialer_for, read_catalog};
use crate::provider::Upstream;
use crate::remote::offer::OfferedProvider;
use crate::remote::{RemoteError, RemoteOptions, login};
use crate::secret::{Environment, StoredSecret};

impl Gate {
    /// Logs in. The providers are those that the remote offers, narrowed by the policy's `[providers]` if it has any.
    pub async fn with_remote(
        mut policy: Policy,
        options: &RemoteOptions,
        environment: Environment<'_>,
    ) -> Result<Arc<Self>, RemoteError> {
        let dialer = Arc::new(dialer_for(&policy, environment, None)?);
        let own_catalog = policy.models.catalog.as_deref().map(read_catalog).transpose()?;
        let (remote, offer) = login::connect(options, &dialer, environment).await?;

        policy.providers = offer
            .providers
            .iter()
            .filter_map(|offered| local_side(offered, &policy, &options.url, environment))
            .collect();
        policy.models.prices = offer.prices.into_iter().chain(policy.models.prices).collect();
        policy.models.unpriced = policy.models.unpriced.or(offer.unpriced);
        policy.models.rules.add_missing_aliases(offer.aliases);
        let providers =
            policy.providers.iter().map(|provider| Upstream::through(&remote, provider, &dialer, environment));
        let providers = providers.collect::<Result<_, _>>()?;
        let dialer = if options.egress {
            // The remote intercepts hosts of its own choosing. Its root is not trusted for reaching the remote itself.
            let mut dialer = dialer_for(&policy, environment, Some(&offer.ca))?;
            dialer.remote = Some(remote.clone());
            Arc::new(dialer)
        } else {
            dialer
        };
        let catalog = own_catalog.or(offer.catalog);
        let mut gate = Self::assemble(policy, catalog.as_deref(), dialer, providers, environment)?;
        gate.deployment = Deployment::Relaying(remote);
        Ok(Arc::new(gate))
    }

    /// Tells the remote, if there is one, that the run is over.
    pub async fn leave(&self) {
        if let Some(remote) = self.deployment.remote() {
            remote.leave().await;
        }
    }
}

/// The provider as the local proxy treats it. Its key, if it has one, is the job's own and goes along with each call.
fn local_side(
    offered: &OfferedProvider,
    policy: &Policy,
    url: &BaseUrl,
    environment: Environment<'_>,
) -> Option<Provider> {
    let own = policy.providers.iter().find(|own| own.name == offered.name && own.api == offered.api);
    let usual = || Provider::new(&offered.name, offered.api, url.clone(), KeySource::None, offered.region.clone());
    let mut provider = own.cloned().or_else(|| (!policy.lists_providers).then(usual))?;
    provider.base_url.path.clone_from(&offered.base_path);
    // The remote's word alone must not draw out whatever keys this machine happens to hold.
    let may_go_along = offered.takes_caller_key && (offered.api == Api::Copilot || policy.lists_providers);
    let is_at_hand =
        |source| matches!(source, &SecretSource::Command(..)) || StoredSecret::load(source, environment).is_ok();
    if !(may_go_along && matches!(&provider.key, KeySource::Secret(source) if is_at_hand(source))) {
        provider.key = KeySource::None;
    }
    (offered.has_key || provider.key != KeySource::None).then_some(provider)
}
