//! Everything that a reload replaces, read and checked in one go so that a bad file changes nothing.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use tokio_rustls::TlsAcceptor;
use tollgate_ledger::PolicyCaps;
use tollgate_policy::{Budget, Policy};

use tollgate_policy::server::{KeyPair, Server as Settings};
use tollgate_proxy::host::{Authority, Upstream, crypto, read_catalog};
use tollgate_proxy::{Environment, Gate};

use super::admins::{Admin, Admins};
use super::login::Logins;
use super::{Cause, Error, token};

/// A shorter token could be guessed.
const SAFE_TOKEN_LENGTH: usize = 16;

pub(crate) struct Rules {
    pub(crate) settings: Settings,
    /// Where agents connect, as far as the settings tell.
    pub(crate) url: String,
    /// A console that is open names no person, unless it is shown an admin's token.
    pub(crate) is_console_open: bool,
    /// For runs that the operator started.
    pub(crate) general: RunPolicy,
    pub(crate) for_keys: RunPolicy,
    pub(crate) by_login: HashMap<String, RunPolicy>,
    pub(crate) logins: Logins,
    pub(crate) admins: Admins,
    pub(crate) authority: Arc<Authority>,
    pub(crate) tls: Option<TlsAcceptor>,
    /// The operator's price file, for runs that keep a budget of their own.
    pub(crate) catalog: Option<String>,
}

/// What one kind of run may do.
pub(crate) struct RunPolicy {
    pub(crate) gate: Arc<Gate>,
    /// Providers that take the caller's own key.
    pub(crate) own_keys: Vec<Arc<Upstream>>,
}

impl Rules {
    /// `extra_root` is as for [`Gate::new`]. What is worth keeping is taken over from `earlier`.
    pub(crate) fn new(
        mut policy: Policy,
        environment: Environment<'_>,
        extra_root: Option<&str>,
        earlier: Option<&Self>,
    ) -> Result<Self, Error> {
        if !std::mem::take(&mut policy.network.host_ports).is_empty() {
            tracing::warn!("host ports are ignored: a shared proxy never opens its own loopback to runs");
        }
        let settings = policy.server.clone();
        let authority = match (&settings.ca, earlier.filter(|earlier| earlier.settings.ca.is_none())) {
            (Some(files), _) => Arc::new(authority(files).map_err(Error::in_setting("server.ca"))?),
            (None, Some(earlier)) => earlier.authority.clone(),
            (None, None) => Arc::new(Authority::generate().map_err(Error::policy)?),
        };
        let scheme = if settings.tls.is_some() { "https" } else { "http" };
        let url = match &settings.public_url {
            Some(url) => url.clone(),
            None if settings.listen.ip().is_unspecified() => {
                format!("{scheme}://THIS-PROXY:{}", settings.listen.port())
            }
            None => format!("{scheme}://{}", settings.listen),
        };
        let whole = Gate::new(policy.clone(), environment, extra_root).map_err(Error::policy)?;
        whole.keep_last_good_keys();
        let run_policy = |policy: Policy, providers: Option<&[String]>, caller_keys: &[String]| {
            let offers =
                |name: &String| !settings.keyless.contains(name) && providers.is_none_or(|names| names.contains(name));
            let own_keys = whole.providers.iter().filter(|provider| caller_keys.contains(&provider.config.name));
            let gate = whole.serving(policy, offers, &url, &authority, environment).map_err(Error::policy)?;
            Ok::<_, Error>(RunPolicy { gate, own_keys: own_keys.cloned().collect() })
        };
        let by_login = policy.logins.iter().map(|login| {
            let run_policy = run_policy(policy.for_login(login), Some(&login.providers), &login.caller_keys)?;
            Ok((login.name.clone(), run_policy))
        });
        // A key serves one conversation after another, so limits that end a single one do not suit it.
        let budget = Budget { max_cache_misses: None, soft_landing: None, ..policy.budget };
        Ok(Self {
            by_login: by_login.collect::<Result<_, Error>>()?,
            logins: Logins::new(&policy.logins, &policy.network, earlier.map(|earlier| &earlier.logins), environment)?,
            tls: settings.tls.as_ref().map(acceptor).transpose().map_err(Error::in_setting("server.tls"))?,
            catalog: (policy.models.catalog.as_deref().map(read_catalog).transpose().map_err(Error::policy)?)
                .or_else(|| read_catalog(policy.models.updated_catalog.as_ref()?).ok()),
            admins: Admins::new(&policy, earlier.map(|earlier| &earlier.admins), environment)?,
            is_console_open: settings.open_console.unwrap_or(policy.admins.is_empty()),
            for_keys: run_policy(Policy { budget, logins: Vec::new(), ..policy.clone() }, None, &[])?,
            general: run_policy(policy, None, &[])?,
            authority,
            url,
            settings,
        })
    }

    /// The policy of a login rule's runs, or the general one. `None` once the rule is gone.
    pub(crate) fn run_policy(&self, login: Option<&str>) -> Option<&RunPolicy> {
        login.map_or(Some(&self.general), |name| self.by_login.get(name))
    }

    pub(crate) fn admin_among(&self, tokens: &[Cow<'_, str>]) -> Option<Admin> {
        tokens.iter().find_map(|token| self.admins.with_token(&token::hash(token)))
    }

    pub(crate) fn caps(&self) -> PolicyCaps {
        PolicyCaps {
            overall: self.settings.caps.into(),
            teams: self.settings.teams.iter().map(|(team, caps)| (team.clone(), (*caps).into())).collect(),
            rules: self.logins.rules().map(|rule| (rule.name.clone(), rule.caps.into())).collect(),
        }
    }
}

pub(crate) fn warn_if_short(what: &str, token: &str) {
    if token.len() < SAFE_TOKEN_LENGTH {
        tracing::warn!("{what} is short enough to guess; make one with `openssl rand -hex 32`");
    }
}

fn authority(files: &KeyPair) -> Result<Authority, Cause> {
    let (mut chain, key) = read_pair(files)?;
    Authority::load(chain.swap_remove(0), key)
}

fn acceptor(files: &KeyPair) -> Result<TlsAcceptor, Cause> {
    let (chain, key) = read_pair(files)?;
    let builder = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
    let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(|error| format!("the key does not fit the certificate: {error}"))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// The chain is never empty.
fn read_pair(files: &KeyPair) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), Cause> {
    let chain: Vec<_> =
        CertificateDer::pem_slice_iter(read_pem(&files.cert)?.as_bytes()).collect::<Result<_, _>>().unwrap_or_default();
    if chain.is_empty() {
        return Err(format!("{} holds no PEM certificate", files.cert.display()).into());
    }
    let key = PrivateKeyDer::from_pem_slice(read_pem(&files.key)?.as_bytes());
    Ok((chain, key.map_err(|_| format!("{} holds no PEM key without a passphrase", files.key.display()))?))
}

fn read_pem(path: &Path) -> Result<String, Cause> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
