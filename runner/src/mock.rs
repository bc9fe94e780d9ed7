//! `--mock-provider`: the built-in stand-in takes the providers' place, and everything else runs as usual.

use tollgate_mock::provider::{Config, Provider};
use tollgate_policy::{KeySource, Policy, SecretSource};
use tollgate_proxy::random_text;

use crate::Failure;

/// Stands for the stand-in's key in the policy. It is not a real variable.
const KEY_VARIABLE: &str = "TOLLGATE_MOCK_KEY";

pub struct Mock {
    server: Provider,
    key: String,
}

impl Mock {
    /// Points every provider in `policy` at a stand-in, so that no real key is used.
    pub fn start(policy: &mut Policy) -> Result<Self, Failure> {
        let key = format!("mock-{}", random_text(32));
        let names = policy.providers.iter().map(|provider| provider.base_url.destination.host.to_string()).collect();
        let server = Provider::start(Config { key: key.clone(), names, record: false, ..Config::default() })
            .map_err(|error| Failure::internal(format!("the stand-in provider did not start: {error}")))?;
        let mock = Self { server, key };
        mock.take_over(policy);
        eprintln!("tollgate: mock provider is on: a built-in stand-in answers every model call, and nothing is billed");
        Ok(mock)
    }

    pub fn take_over(&self, policy: &mut Policy) {
        for provider in &mut policy.providers {
            provider.key = KeySource::Secret(SecretSource::Env(KEY_VARIABLE.to_owned()));
            (provider.key_header, provider.base_url.tls) = (None, true);
            policy.network.pins.insert(provider.base_url.destination.clone(), self.server.address());
        }
    }

    pub fn ca_pem(&self) -> &str {
        self.server.ca_pem()
    }

    pub fn has_key(&self, value: &str) -> bool {
        self.key == value
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        (name == KEY_VARIABLE).then(|| self.key.clone())
    }
}
