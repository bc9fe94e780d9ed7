//! The registries that the user's package managers are set to use. Their addresses go into the sandbox, and their
//! logins to the proxy, which adds them to downloads.
//!
//! Only known keys are taken. They are put where a project's own settings still win, and the home stays empty.

mod cargo;
mod npm;
mod python;

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use serde_json::Value;
use tollgate_diagnostics::tokens::{RANDOM_RUN, has_random_run};
use tollgate_github::Places;
use tollgate_policy::upload::RegistryLogin;
use tollgate_policy::{Destination, Policy};
use url::Url;

use crate::options::{read_bounded, variable};

const FOLDER: &str = "/run/tollgate/registries";
/// Stands for an address that holds a secret. To leave the setting out would lead to a public registry instead.
const NOWHERE: &str = "https://tollgate-hidden.invalid/";

pub(crate) fn bring_along(policy: &mut Policy, writable: Places) {
    let Some(home) = std::env::home_dir() else { return };
    let config = variable("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    let mut registries = Registries { policy, writable, home, config };
    registries.npm();
    registries.pip();
    registries.uv();
    registries.cargo();
}

struct Registries<'a> {
    policy: &'a mut Policy,
    writable: Places,
    home: PathBuf,
    config: PathBuf,
}

#[derive(Clone)]
struct Login {
    header: SecretString,
    secrets: Vec<SecretString>,
}

impl Login {
    /// `header` ends in the token.
    fn of(header: String) -> Self {
        Self { secrets: vec![header.rsplit(' ').next().unwrap_or_default().into()], header: header.into() }
    }

    fn basic(user: &str, password: &str) -> Self {
        let mut login = Self::of(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))));
        // To mask a plain word would damage the packages that have it.
        let token = if password.is_empty() { user } else { password };
        login.secrets.extend((token.len() >= RANDOM_RUN).then(|| token.into()));
        login
    }
}

impl Registries<'_> {
    /// A file that an agent can write could have any variable sent to any host.
    fn read(&self, file: &Path) -> Option<String> {
        let bytes = (file.is_file() && !self.writable.hold(file)).then(|| read_bounded(file, "settings").ok())??;
        Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    /// Later files win.
    fn read_toml(&mut self, files: impl IntoIterator<Item = PathBuf>) -> Value {
        let mut all = Value::Null;
        for file in files {
            match self.read(&file).map(|text| toml::from_str(&text)) {
                Some(Ok(table)) => tollgate_engines::tree::merge(&mut all, table),
                Some(Err(_)) => {
                    self.note(format!("{} is not valid TOML, so its settings stay outside", file.display()))
                }
                None => {}
            }
        }
        all
    }

    fn note(&mut self, text: String) {
        self.policy.notices.push(text);
    }

    /// The user's own `--env` comes later, and so wins.
    fn set(&mut self, name: &str, value: &str) {
        self.policy.sandbox.env.insert(0, format!("{name}={value}"));
    }

    fn add_file(&mut self, path: &str, text: String) {
        self.policy.sandbox.files.push((path.into(), text.into()));
    }

    /// The address as the sandbox may see it. Its own login, or else `other`, is held for it.
    fn address(&mut self, text: &str, other: impl FnOnce(&Self, &Url) -> Option<Login>) -> String {
        let (kind, rest) = text.split_at(if text.starts_with("sparse+") { "sparse+".len() } else { 0 });
        let is_plain = |url: &Url| {
            let is_secret = |part: &str| has_random_run(part.as_bytes()) || part.find('@').is_some_and(|at| at > 0);
            url.query().is_none() && url.fragment().is_none() && !url.path().split('/').any(is_secret)
        };
        let Some(mut url) = Url::parse(rest).ok().filter(is_plain) else {
            self.note("a registry's address stays outside, since it is no URL or may have a token in its path".into());
            return format!("{kind}{NOWHERE}");
        };
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy();
        let own = || Login::basic(&decoded(url.username()), &decoded(url.password().unwrap_or_default()));
        let login = url.password().map(|_| own()).or_else(|| other(self, &url));
        if let Some(login) = login.or_else(|| (!url.username().is_empty()).then(own)) {
            self.hold(&url, login);
        }
        let _ = url.set_password(None);
        if url.scheme() != "ssh" {
            let _ = url.set_username("");
        }
        format!("{kind}{url}")
    }

    /// No login is ever sent over plain HTTP.
    fn hold(&mut self, url: &Url, Login { header, secrets }: Login) {
        let authority = &url[url::Position::BeforeHost..url::Position::AfterPort];
        let destination = Destination::parse(authority, Some(443)).ok().filter(|_| url.scheme() == "https");
        let login = destination.map(|destination| RegistryLogin::new(destination, url.path(), header, secrets));
        self.policy.network.registry_logins.extend(login);
    }
}

/// How the name of an index or a registry is spelled in a variable's.
fn in_variable(name: &str) -> String {
    name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
