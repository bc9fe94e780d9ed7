//! Everything that must stay out of a sandbox.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::{env, fs};

use secrecy::{ExposeSecret, SecretString};
use tollgate_policy::{Policy, SecretSource};
use tollgate_proxy::SHORTEST_SECRET;

/// With these an agent could use or mint keys of its own, whatever the policy says.
const OTHER_KEY_VARIABLES: [&str; 8] = [
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "TOLLGATE_ADMIN_TOKEN",
    "TOLLGATE_RUN_TOKEN",
    "OPENAI_KEY",
    "CLAUDE_API_KEY",
    "COPILOT_PROVIDER_API_KEY",
    "COPILOT_PROVIDER_BEARER_TOKEN",
];

pub(super) struct Secrets {
    pub(super) variables: Vec<String>,
    pub(super) files: Vec<PathBuf>,
    pub(super) values: Vec<SecretString>,
}

impl Secrets {
    /// The policy's secrets, and the usual key variables even where it does not use them.
    pub(super) fn named_by(policy: &Policy) -> Self {
        let usual = tollgate_policy::api::key_variables().chain(OTHER_KEY_VARIABLES);
        let mut secrets = Self { variables: usual.map(str::to_owned).collect(), files: Vec::new(), values: Vec::new() };
        for source in policy.secret_sources() {
            match source {
                SecretSource::Env(name) => secrets.variables.push(name.clone()),
                SecretSource::File(path) => secrets.files.push(path.clone()),
            }
        }
        secrets.add(secrets.variables.iter().filter_map(|name| Some(env::var(name).ok()?.trim().into())).collect());
        // A mock run's proxy never reads them. A pipe can be read only once, so that is left to the proxy.
        let stored = secrets.files.iter().filter(|path| path.is_file());
        secrets.add(stored.filter_map(|path| Some(fs::read_to_string(path).ok()?.trim().into())).collect());
        secrets
    }

    pub(super) fn add(&mut self, values: Vec<SecretString>) {
        self.values.extend(values.into_iter().filter(|value| value.expose_secret().len() >= SHORTEST_SECRET));
    }

    pub(super) fn occur_in(&self, text: &OsStr) -> bool {
        let text = text.to_string_lossy();
        self.values.iter().any(|value| text.contains(value.expose_secret()))
    }
}
