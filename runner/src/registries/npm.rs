//! `.npmrc`, which pnpm and Yarn 1 read too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;

use super::{FOLDER, Login, Registries};
use crate::options::variable;

const KEPT: &str = "audit before engine-strict fund ignore-scripts legacy-peer-deps min-release-age minimum-release-age \
    replace-registry-host save-exact save-prefix";

impl Registries<'_> {
    pub(super) fn npm(&mut self) {
        let setting = |name: &str| variable(&name.to_uppercase()).or_else(|| variable(name));
        if let Some(registry) = setting("npm_config_registry") {
            let address = self.address(&registry, |_, _| None);
            self.set("NPM_CONFIG_REGISTRY", &address);
        }
        let file = setting("npm_config_userconfig").map_or_else(|| self.home.join(".npmrc"), PathBuf::from);
        let Some(users) = self.read(&file) else { return };
        // The copy takes the place of the machine's own file.
        let text = self.read(Path::new("/etc/npmrc")).unwrap_or_default() + "\n" + &users;
        let settings: BTreeMap<_, _> = text.lines().filter_map(parse).collect();
        let mut kept = String::new();
        let mut registries = Vec::from_iter(setting("npm_config_registry").and_then(|url| Url::parse(&url).ok()));
        for (key, value) in &settings {
            if key == "registry" || (key.starts_with('@') && key.ends_with(":registry")) {
                let address = self.address(value, |_, _| None);
                kept += &format!("{key}={address}\n");
                registries.extend(Url::parse(&address));
            } else if KEPT.split(' ').any(|known| known == key) {
                kept += &format!("{key}={value}\n");
            }
        }
        for (place, login) in settings.keys().filter_map(|key| login_at(key, &settings)) {
            // A token that is saved for a whole host is for the registries there.
            let is_within = |url: &&Url| format!("{url}/").starts_with(place.as_str());
            let within = Vec::from_iter(registries.iter().filter(is_within));
            for url in if within.is_empty() { vec![&place] } else { within } {
                self.hold(url, login.clone());
            }
        }
        if !kept.is_empty() {
            self.add_file(&format!("{FOLDER}/npmrc"), kept);
            self.set("NPM_CONFIG_GLOBALCONFIG", &format!("{FOLDER}/npmrc"));
        }
    }
}

fn parse(line: &str) -> Option<(String, String)> {
    let (key, value) = line.split_once('=').filter(|_| !line.trim_start().starts_with([';', '#']))?;
    let value = value.trim();
    let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.split(quote).next());
    Some((expanded(key.trim())?, expanded(quoted.or(value.split([';', '#']).next())?.trim())?))
}

/// Fills in each `${NAME}`. `None` if one is not set.
fn expanded(text: &str) -> Option<String> {
    let Some((before, (name, rest))) = text.split_once("${").and_then(|(it, rest)| Some((it, rest.split_once('}')?)))
    else {
        return Some(text.to_owned());
    };
    Some([before, &variable(name.trim_end_matches('?'))?, &expanded(rest)?].concat())
}

/// The login that a key such as `//host/path/:_authToken` gives, and where it is good.
fn login_at(key: &str, settings: &BTreeMap<String, String>) -> Option<(Url, Login)> {
    let (place, name) = key.rsplit_once(':').filter(|_| key.starts_with("//") && !settings[key].is_empty())?;
    let decoded = || String::from_utf8(STANDARD.decode(&settings[key]).ok()?).ok();
    let login = match name {
        "_authToken" => Login::of(format!("Bearer {}", settings[key])),
        "_auth" => decoded()?.split_once(':').map(|(user, password)| Login::basic(user, password))?,
        "_password" => Login::basic(settings.get(&format!("{place}:username"))?, &decoded()?),
        _ => return None,
    };
    Some((Url::parse(&format!("https:{}/", place.trim_end_matches('/'))).ok()?, login))
}
