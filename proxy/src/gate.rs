//! A policy made ready to enforce: its secrets read, and its providers connected on demand.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use secrecy::SecretString;
use tollgate_policy::prices::Catalog;
use tollgate_policy::{Credential, Destination, Policy};

use crate::egress::Authority;
use crate::provider::Upstream;
use crate::secret::{Environment, Secret, StoredSecret};
use crate::upstream::Dialer;

/// What all runs under one policy share.
pub struct Gate {
    pub(crate) policy: Policy,
    pub(crate) catalog: Catalog,
    pub(crate) dialer: Arc<Dialer>,
    pub(crate) providers: Vec<Arc<Upstream>>,
    /// In the order of `policy.credentials`.
    credentials: Vec<StoredSecret>,
    authority: OnceLock<Authority>,
}

impl Gate {
    /// `extra_root` is a PEM certificate to trust upstream besides the policy's. An error says what to change.
    pub fn new(policy: Policy, environment: Environment<'_>, extra_root: Option<&str>) -> Result<Arc<Self>, String> {
        let newer_prices = policy.models.catalog.as_deref().map(read_catalog).transpose()?;
        let catalog = Catalog::new(&policy.models.prices, newer_prices.as_deref())
            .map_err(|error| format!("models.catalog cannot be used: {error}"))?;
        let mut dialer = Dialer::new(Arc::new(policy.network.clone()), environment)?;
        extra_root.map(|pem| dialer.roots.add_pem(pem)).transpose()?;
        let dialer = Arc::new(dialer);
        let providers =
            policy.providers.iter().map(|provider| Upstream::new(provider, &dialer, environment).map(Arc::new));
        let credentials = policy.credentials.iter().map(|credential| {
            StoredSecret::load(&credential.value, environment)
                .map_err(|fault| format!("the credential {} has no value: {fault}", credential.name))
        });
        let (providers, credentials) = (providers.collect::<Result<_, _>>()?, credentials.collect::<Result<_, _>>()?);
        Ok(Arc::new(Self { policy, catalog, dialer, providers, credentials, authority: OnceLock::new() }))
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The configured secrets, so that they can be kept out of a sandbox.
    pub fn secret_values(&self) -> Vec<SecretString> {
        let keys = self.providers.iter().filter_map(|provider| provider.stored_key());
        let login = self.dialer.parent().and_then(|parent| parent.login().ok().flatten());
        keys.chain(self.credential_values()).chain(login).map(|secret| secret.expose().into()).collect()
    }

    /// Each credential that is bound to `destination`, with its index in the policy.
    pub(crate) fn credentials_for<'a>(
        &'a self,
        destination: &'a Destination,
    ) -> impl Iterator<Item = (usize, &'a Credential, &'a StoredSecret)> {
        let all = self.policy.credentials.iter().zip(&self.credentials).enumerate();
        all.filter(|(_, (credential, _))| credential.hosts.contains(destination))
            .map(|(index, (credential, stored))| (index, credential, stored))
    }

    pub(crate) fn credential_values(&self) -> impl Iterator<Item = Arc<Secret>> {
        self.credentials.iter().map(StoredSecret::last_read)
    }

    pub(crate) fn authority(&self) -> &Authority {
        self.authority.get_or_init(|| Authority::generate().expect("the system has a random source"))
    }
}

fn read_catalog(path: &Path) -> Result<String, String> {
    std::fs::read_to_string(path).map_err(|error| format!("models.catalog: {} cannot be read: {error}", path.display()))
}
