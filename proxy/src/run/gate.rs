//! A policy made ready to enforce: its secrets read, and its providers connected on demand.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use secrecy::SecretString;
use tollgate_policy::network::HostList;
use tollgate_policy::prices::Catalog;
use tollgate_policy::{Credential, Destination, Policy};

use super::{Authority, Deployment};
use crate::error::SetupError;
use crate::journal::Collector;
use crate::provider::Upstream;
use crate::secret::{Environment, Secret, StoredSecret};
use crate::upstream::{Dialer, Remote};

/// What all runs under one policy share.
#[derive(Clone)]
pub struct Gate {
    pub policy: Policy,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) dialer: Arc<Dialer>,
    /// Those of `policy.providers` that may be called.
    pub providers: Vec<Arc<Upstream>>,
    pub(crate) deployment: Deployment,
    pub(crate) collector: Option<Arc<Collector>>,
    /// In the order of `policy.credentials`.
    credentials: Vec<Arc<StoredSecret>>,
    authority: OnceLock<Arc<Authority>>,
    /// What `tollgate runs` calls the run, if a person sits at it.
    pub attended_as: OnceLock<String>,
}

impl Gate {
    /// `extra_root` is a PEM certificate to trust upstream besides the policy's.
    pub fn new(
        policy: Policy,
        environment: Environment<'_>,
        extra_root: Option<&str>,
    ) -> Result<Arc<Self>, SetupError> {
        let newer_prices = policy.models.catalog.as_deref().map(read_catalog).transpose()?;
        let dialer = Arc::new(dialer_for(&policy, environment, extra_root)?);
        let providers =
            policy.providers.iter().map(|provider| Upstream::new(provider, &dialer, environment).map(Arc::new));
        let providers = providers.collect::<Result<_, _>>()?;
        Self::assemble(policy, newer_prices.as_deref(), dialer, providers, environment).map(Arc::new)
    }

    pub(crate) fn assemble(
        policy: Policy,
        newer_prices: Option<&str>,
        dialer: Arc<Dialer>,
        providers: Vec<Arc<Upstream>>,
        environment: Environment<'_>,
    ) -> Result<Self, SetupError> {
        let catalog =
            Catalog::new(&policy.models.prices, newer_prices).map_err(|error| SetupError::Catalog(error.into()))?;
        let download = policy.models.updated_catalog.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
        let catalog = catalog.with_download(download.unwrap_or_default());
        let credentials = policy.credentials.iter().map(|credential| {
            StoredSecret::load(&credential.value, environment)
                .map(Arc::new)
                .map_err(|cause| SetupError::Credential { name: credential.name.clone(), cause })
        });
        let credentials = credentials.collect::<Result<_, _>>()?;
        let (catalog, authority) = (Arc::new(catalog), OnceLock::new());
        let collector = Collector::from_environment(&dialer, environment);
        Ok(Self {
            collector,
            policy,
            catalog,
            dialer,
            providers,
            credentials,
            authority,
            deployment: Deployment::Local,
            attended_as: OnceLock::new(),
        })
    }

    /// A gate of a shared proxy at `url`. It holds runs to `policy`, which narrows this gate's, and shares this gate's
    /// keys and connections.
    pub fn serving(
        &self,
        policy: Policy,
        offers: impl Fn(&String) -> bool,
        url: &str,
        authority: &Arc<Authority>,
        environment: Environment<'_>,
    ) -> Result<Arc<Self>, SetupError> {
        let stored = self.policy.credentials.iter().zip(&self.credentials);
        let credentials = stored.filter(|(credential, _)| policy.credentials.contains(credential));
        Ok(Arc::new(Self {
            catalog: self.catalog.clone(),
            collector: self.collector.clone(),
            dialer: Arc::new(dialer_for(&policy, environment, None)?),
            providers: self.providers.iter().filter(|provider| offers(&provider.config.name)).cloned().collect(),
            deployment: Deployment::Shared { url: url.to_owned() },
            credentials: credentials.map(|(_, stored)| stored.clone()).collect(),
            authority: authority.clone().into(),
            attended_as: OnceLock::new(),
            policy,
        }))
    }

    /// This gate with another allow list, and the same secrets and authority.
    pub fn allowing(&self, allow: HostList) -> Self {
        let mut gate = self.clone();
        gate.policy.network.allow = allow;
        gate.dialer = Arc::new(self.dialer.under(gate.policy.network.clone()));
        gate
    }

    /// Whether its sandboxes were given its root, without which no host can be intercepted.
    pub fn is_trusted_inside(&self) -> bool {
        self.authority.get().is_some()
    }

    /// From now on a key file that has become unusable leaves the last good key in force.
    pub fn keep_last_good_keys(&self) {
        let keys = self.providers.iter().filter_map(|provider| provider.key_store());
        keys.chain(self.credentials.iter().map(Arc::as_ref)).for_each(StoredSecret::keep_last_good);
    }

    /// The configured secrets, so that they can be kept out of a sandbox.
    pub fn secret_values(&self) -> Vec<SecretString> {
        let keys = self.providers.iter().filter_map(|provider| provider.key_store()).map(StoredSecret::last_read);
        let login = self.dialer.parent.as_ref().and_then(|parent| parent.login().ok().flatten());
        // A token that was granted just now cannot be in any file or variable.
        let token = self.deployment.remote().filter(|remote| remote.is_given).map(Remote::token);
        let secrets =
            keys.chain(self.credential_values()).chain(login).chain(token).map(|secret| secret.expose().into());
        secrets
            .chain(self.collector.iter().flat_map(|collector| collector.header_values()).map(SecretString::from))
            .collect()
    }

    /// Each credential that is bound to `destination`, with its index in the policy.
    pub(crate) fn credentials_for<'a>(
        &'a self,
        destination: &'a Destination,
    ) -> impl Iterator<Item = (usize, &'a Credential, &'a StoredSecret)> {
        let all = self.policy.credentials.iter().zip(&self.credentials).enumerate();
        all.filter(|(_, (credential, _))| credential.hosts.contains(destination))
            .map(|(index, (credential, stored))| (index, credential, stored.as_ref()))
    }

    pub(crate) fn credential_values(&self) -> impl Iterator<Item = Arc<Secret>> {
        self.credentials.iter().map(|stored| stored.last_read())
    }

    pub(crate) fn authority(&self) -> &Authority {
        self.authority.get_or_init(|| Arc::new(Authority::generate().expect("the system has a random source")))
    }
}

pub(crate) fn dialer_for(
    policy: &Policy,
    environment: Environment<'_>,
    extra_root: Option<&str>,
) -> Result<Dialer, SetupError> {
    let mut dialer = Dialer::new(Arc::new(policy.network.clone()), environment)?;
    extra_root.map(|pem| dialer.roots.add_pem(pem)).transpose().map_err(SetupError::AddedRoot)?;
    Ok(dialer)
}

pub fn read_catalog(path: &Path) -> Result<String, SetupError> {
    std::fs::read_to_string(path).map_err(|cause| SetupError::CatalogFile { path: path.to_owned(), cause })
}
