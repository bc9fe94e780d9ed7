//! Chooses the variables that enter the sandbox.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::secrets::Secrets;

pub(super) type Variables = BTreeMap<OsString, OsString>;

/// Passed in unasked. A trailing `*` stands for any ending.
const HARMLESS: &[&str] = &[
    "PATH",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "TERM",
    "TERM_PROGRAM",
    "COLORTERM",
    "NO_COLOR",
    "FORCE_COLOR",
    "COLUMNS",
    "LINES",
    "SHELL",
    "EDITOR",
    "CI",
    "JAVA_HOME",
    "GOROOT",
    "VIRTUAL_ENV",
    "GITHUB_ACTIONS",
    "GITHUB_ACTOR",
    "GITHUB_API_URL",
    "GITHUB_BASE_REF",
    "GITHUB_EVENT_NAME",
    "GITHUB_GRAPHQL_URL",
    "GITHUB_HEAD_REF",
    "GITHUB_JOB",
    "GITHUB_REF",
    "GITHUB_REF_NAME",
    "GITHUB_REPOSITORY",
    "GITHUB_REPOSITORY_OWNER",
    "GITHUB_RUN_ATTEMPT",
    "GITHUB_RUN_ID",
    "GITHUB_RUN_NUMBER",
    "GITHUB_SERVER_URL",
    "GITHUB_SHA",
    "GITHUB_WORKFLOW",
    "GITHUB_WORKSPACE",
    "RUNNER_ARCH",
    "RUNNER_OS",
];

/// The runner reads these files after the step, and acts on them outside the sandbox.
pub(super) const RUNNER_FILES: [&str; 5] =
    ["GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"];

/// Left out by `--env-all`: tokens, and what describes the world outside the sandbox. `--env` can still pass one.
const ONLY_BY_NAME: &[&str] = &[
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITHUB_PERSONAL_ACCESS_TOKEN",
    "GITHUB_API_TOKEN",
    "GITHUB_PAT",
    "GH_ACCESS_TOKEN",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "ACTIONS_*",
    "TOLLGATE_*",
    "SUDO_*",
    "XDG_*",
    "GIT_CONFIG_*",
    "ALL_PROXY",
    "all_proxy",
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
    "SSH_AUTH_SOCK",
    "DBUS_SESSION_BUS_ADDRESS",
    "DOCKER_HOST",
];

pub(super) struct Selection<'a> {
    pub(super) outside: &'a Variables,
    /// The values of `--env`.
    pub(super) asked: &'a [OsString],
    pub(super) all: bool,
    pub(super) secrets: &'a Secrets,
}

impl Selection<'_> {
    /// `ours` lead to the proxy. They replace the outside's values, and only `--env NAME=VALUE` replaces them.
    pub(super) fn variables(&self, ours: Vec<(String, String)>) -> Result<Variables, String> {
        let ours: Variables = ours.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let is_wanted = |name: &OsStr| {
            if self.all {
                !is_listed(name, ONLY_BY_NAME) && !is_listed(name, &RUNNER_FILES)
            } else {
                is_listed(name, HARMLESS)
            }
        };
        let passed = self.outside.iter().filter(|(name, value)| is_wanted(name) && !self.is_secret(name, value));
        let mut variables: Variables = passed.chain(&ours).map(|(name, value)| (name.clone(), value.clone())).collect();

        for argument in self.asked {
            let mut parts = argument.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
            let (name, given) = (parts.next().unwrap_or_default(), parts.next());
            if name.is_empty() || self.secrets.occur_in(name) {
                return Err("--env needs a variable's name, as in --env NAME or --env NAME=VALUE".to_owned());
            }
            if name == "HOME" {
                return Err(
                    "--env HOME cannot move the sandbox's home. For one that lasts, pass --home project.".into()
                );
            }
            // A key's own variable already holds its placeholder.
            let inherited = self.outside.get(name).filter(|_| !ours.contains_key(name));
            let Some(value) = given.or(inherited.map(OsString::as_os_str)) else { continue };
            if self.is_secret(name, value) {
                return Err(format!(
                    "--env {} would put a real key in the sandbox. Leave it out: a provider's key, or a secret under \
                     [[credentials]], is replaced by a placeholder that works.",
                    name.display()
                ));
            }
            variables.insert(name.to_owned(), value.to_owned());
        }
        Ok(variables)
    }

    fn is_secret(&self, name: &OsStr, value: &OsStr) -> bool {
        // A secret too short to search for is still known by its variable.
        let is_stored_value = self.outside.get(name).is_some_and(|stored| stored == value);
        self.secrets.occur_in(value)
            || (is_stored_value && self.secrets.variables.iter().any(|secret| name == secret.as_str()))
    }
}

fn is_listed(name: &OsStr, patterns: &[&str]) -> bool {
    let matches = |pattern: &&str| {
        pattern.strip_suffix('*').map_or(name == *pattern, |start| name.as_bytes().starts_with(start.as_bytes()))
    };
    patterns.iter().any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(all: bool, asked: &[&str]) -> Result<Vec<String>, String> {
        let outside = [
            ("PATH", "/bin"),
            ("MODE", "x"),
            ("KEY", "the-real-key"),
            ("COPY", "a the-real-key"),
            ("GH_TOKEN", "t"),
            ("SHORT", "k"),
        ];
        let secrets = Secrets {
            variables: vec!["KEY".into(), "SHORT".into()],
            files: Vec::new(),
            values: vec![("KEY".into(), "the-real-key".into())],
        };
        let selection = Selection {
            outside: &outside.map(|(name, value)| (name.into(), value.into())).into(),
            asked: &asked.iter().map(OsString::from).collect::<Vec<_>>(),
            all,
            secrets: &secrets,
        };
        let variables = selection.variables(vec![("KEY".into(), "placeholder".into())])?;
        Ok(variables.iter().map(|(name, value)| format!("{}={}", name.display(), value.display())).collect())
    }

    #[test]
    fn only_harmless_variables_enter_unasked() {
        assert_eq!(select(false, &[]).unwrap(), ["KEY=placeholder", "PATH=/bin"]);
        assert_eq!(
            select(false, &["MODE", "A=b=c", "UNSET", "KEY"]).unwrap(),
            ["A=b=c", "KEY=placeholder", "MODE=x", "PATH=/bin"]
        );
    }

    #[test]
    fn no_flag_lets_a_key_in() {
        assert_eq!(select(true, &[]).unwrap(), ["KEY=placeholder", "MODE=x", "PATH=/bin"]);
        for asked in ["COPY", "SHORT", "OTHER=the-real-key", "KEY=the-real-key", "the-real-key"] {
            assert!(!select(false, &[asked]).unwrap_err().contains("the-real-key"), "{asked}");
        }
    }
}
