//! Which of the variables that a workflow's steps export may reach the agent.

use std::collections::BTreeMap;

use tollgate_outputs::has_token_shape;

/// These describe the step or the runner, or would lead the engine past the proxy.
const NOT_THE_AUTHORS: [&str; 9] =
    ["ACTIONS_", "GH_AW_", "GITHUB_", "INPUT_", "RUNNER_", "STATE_", "TOLLGATE_", "GIT_CONFIG_", "SSH_"];
const OF_THE_SHELL: [&str; 7] = ["_", "HOME", "OLDPWD", "PATH", "PWD", "SHLVL", "TMPDIR"];
const SECRET_PARTS: [&str; 10] = [
    "TOKEN",
    "SECRET",
    "PASSW",
    "PASSPHRASE",
    "CREDENTIAL",
    "APIKEY",
    "COOKIE",
    "CONNECTION_STRING",
    "WEBHOOK",
    "KUBECONFIG",
];
/// These name the files and folders in which tools keep their logins.
const LOGIN_STORES: &str = "AWS_CONFIG_FILE AZURE_CONFIG_DIR CLOUDSDK_CONFIG DOCKER_CONFIG GH_CONFIG_DIR GNUPGHOME \
    HELM_REGISTRY_CONFIG NETRC NPM_CONFIG_USERCONFIG PGPASSFILE PGSERVICEFILE PIP_CONFIG_FILE TF_CLI_CONFIG_FILE";
const SECRET_WORDS: [&str; 12] =
    ["KEY", "KEYS", "AUTH", "AUTHORIZATION", "BEARER", "CREDS", "DSN", "JWT", "PASS", "PAT", "PWD", "SAS"];

#[derive(Debug, Default, PartialEq)]
pub struct Exported<'a> {
    pub passed: Vec<(&'a str, &'a str)>,
    /// Logins to a cloud export their credentials in the same way.
    pub withheld: Vec<(&'a str, &'a str)>,
}

impl<'a> Exported<'a> {
    /// `at_start` is what `env -0` printed in the job's first step. `is_secret` knows the run's own secrets.
    pub fn since(at_start: &[u8], now: &'a BTreeMap<String, String>, is_secret: impl Fn(&str) -> bool) -> Self {
        let at_start = Vec::from_iter(at_start.split(|byte| *byte == 0));
        let is_exported = |(name, value): &(&str, &str)| {
            !at_start.contains(&format!("{name}={value}").as_bytes())
                && !OF_THE_SHELL.contains(name)
                && !NOT_THE_AUTHORS.iter().any(|start| name.starts_with(start))
        };
        let exported = now.iter().map(|(name, value)| (name.as_str(), value.as_str())).filter(is_exported);
        let (withheld, passed) =
            exported.partition(|(name, value)| has_secret_name(name) || has_secret_shape(value) || is_secret(value));
        Self { passed, withheld }
    }
}

fn has_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SECRET_PARTS.iter().any(|part| name.contains(part))
        || name.split('_').any(|word| SECRET_WORDS.contains(&word))
        || LOGIN_STORES.split_whitespace().any(|store| store == name)
}

fn has_secret_shape(value: &str) -> bool {
    let has_login = |rest: &str| rest.split('/').next().is_some_and(|authority| authority.contains('@'));
    let is_jwt = |word: &str| word.starts_with("eyJ") && word.matches('.').count() == 2;
    let lower = value.to_ascii_lowercase();
    has_token_shape(value)
        || value.split("://").skip(1).any(has_login)
        || value.split([' ', '"', '=']).any(is_jwt)
        || ["password=", "accountkey=", "token=", "&sig=", "signature=", "secret\":"]
            .iter()
            .any(|mark| lower.contains(mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_login_exports_is_withheld() {
        let now = [
            ("AWS_ACCESS_KEY_ID", "a"),
            ("AWS_REGION", "eu-west-1"),
            ("DATABASE", "postgres://app:hunter2@db/shop"),
            ("GITHUB_ENV", "/x"),
            ("KEYWORDS", "a b"),
            ("KNOWN", "the-key"),
            ("MODE", "new"),
            ("OF_THE_RUNNER", "x"),
            ("WHO", "Bearer eyJhbGciOi.eyJzdWIi.c2ln"),
        ];
        let now = now.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let exported = Exported::since(b"MODE=old\0OF_THE_RUNNER=x\0", &now, |value| value == "the-key");
        assert_eq!(exported.passed, [("AWS_REGION", "eu-west-1"), ("KEYWORDS", "a b"), ("MODE", "new")]);
        let withheld = Vec::from_iter(exported.withheld.iter().map(|(name, _)| *name));
        assert_eq!(withheld, ["AWS_ACCESS_KEY_ID", "DATABASE", "KNOWN", "WHO"]);
    }
}
