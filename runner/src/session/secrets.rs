//! Everything that must stay out of a sandbox.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::{env, fs};

use secrecy::{ExposeSecret, SecretString};
use tollgate_diagnostics::tokens::{has_random_run, is_dummy};
use tollgate_policy::{Policy, SecretSource};
use tollgate_proxy::{SHORTEST_SECRET, bare_secret};
use tollgate_sandbox::{Secret, Spec};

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
    /// Each with the name by which the user knows it.
    pub(super) values: Vec<(String, SecretString)>,
}

impl Secrets {
    /// The policy's secrets, and the usual key variables even where it does not use them.
    pub(super) fn named_by(policy: &Policy) -> Self {
        let usual = tollgate_policy::api::key_variables().chain(OTHER_KEY_VARIABLES);
        let mut secrets = Self { variables: usual.map(str::to_owned).collect(), files: Vec::new(), values: Vec::new() };
        for source in policy.secret_sources() {
            if let SecretSource::Env(name) = source {
                secrets.variables.push(name.clone());
            }
            secrets.files.extend(source.file().map(PathBuf::from));
        }
        // A credential goes by its own name, since that variable has its placeholder.
        let named = policy.credentials.iter().map(|credential| (credential.name.clone(), credential.value.clone()));
        let variables = secrets.variables.iter().map(|name| (name.clone(), SecretSource::Env(name.clone())));
        let files = policy.secret_sources().map(|source| (format!("the key in {source}"), source.clone()));
        for (name, source) in named.chain(variables).chain(files).collect::<Vec<_>>() {
            let text = match source {
                SecretSource::Env(variable) => env::var(variable).ok(),
                // A mock run's proxy never reads it. A pipe can be read only once, so that is left to the proxy.
                SecretSource::File(path) => path.is_file().then(|| fs::read_to_string(path).ok()).flatten(),
                // The proxy reads these, and its values are added then.
                SecretSource::Command(..) | SecretSource::Login(..) => None,
            };
            text.iter().for_each(|text| secrets.add(&name, bare_secret(text)));
        }
        secrets
    }

    pub(super) fn add(&mut self, name: &str, value: &str) {
        let is_known = self.values.iter().any(|(_, known)| known.expose_secret() == value);
        if value.len() >= SHORTEST_SECRET && !is_known && !is_dummy(value.as_bytes()) {
            self.values.push((name.to_owned(), value.into()));
        }
    }

    /// Each gets what its variable holds inside, so that a program which reads it from a file works too.
    pub(super) fn with_placeholders(&self, inside: &[(String, String)]) -> Vec<Secret> {
        let secret = |(name, value): &(String, SecretString)| {
            let placeholder = inside.iter().find(|(variable, _)| variable == name).map(|(_, placeholder)| placeholder);
            Secret { name: name.clone(), value: value.clone(), placeholder: placeholder.cloned() }
        };
        self.values.iter().map(secret).collect()
    }

    pub(super) fn occur_in(&self, text: &OsStr) -> bool {
        let text = text.to_string_lossy();
        self.values.iter().any(|(_, value)| text.contains(value.expose_secret()))
    }
}

/// A copy of one in a file is hidden too, unless the user has passed it in.
pub(super) fn hide_registry_logins(policy: &Policy, spec: &mut Spec) {
    for value in policy.network.registry_logins.iter().flat_map(|login| &login.secrets) {
        let is_passed = spec.env.iter().any(|(_, given)| given.to_string_lossy().contains(value.expose_secret()));
        if !is_passed && has_random_run(value.expose_secret().as_bytes()) {
            spec.secrets.push(Secret { name: "a registry's token".into(), value: value.clone(), placeholder: None });
        }
    }
}
