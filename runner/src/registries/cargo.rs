//! Cargo's registries, and the sources that replace them.

use std::path::PathBuf;

use serde_json::{Value, json};
use tollgate_engines::tree::pick;

use super::{Login, Registries, in_variable};
use crate::options::variable;

const KEPT: &str = "registries.*.index registry.default source.*.registry source.*.replace-with source.*.directory \
    source.*.local-registry";

impl Registries<'_> {
    pub(super) fn cargo(&mut self) {
        let folder = variable("CARGO_HOME").map_or_else(|| self.home.join(".cargo"), PathBuf::from);
        let names = ["config.toml", "config", "credentials.toml", "credentials"];
        let all = self.read_toml(names.map(|name| folder.join(name)));
        let Some(mut kept) = pick(&all, KEPT) else { return };
        for (table, key) in [("registries", "index"), ("source", "registry")] {
            for (name, entry) in kept.get_mut(table).and_then(Value::as_object_mut).into_iter().flatten() {
                let Some(url) = entry[key].as_str() else { continue };
                let saved = all[table][name]["token"].as_str().map(String::from);
                let token = variable(&format!("CARGO_REGISTRIES_{}_TOKEN", in_variable(name))).or(saved);
                // An index in git takes git's login, and not this one.
                let token = token.filter(|_| table == "registries" && url.starts_with("sparse+"));
                entry[key] = self.address(url, |_, _| token.clone().map(Login::of)).into();
                // Cargo asks a private registry nothing unless it has some token.
                if token.is_some() {
                    entry["token"] = "tollgate-hidden".into();
                    entry["credential-provider"] = json!("cargo:token");
                }
            }
        }
        // Cargo looks in each folder above the project, and the nearest wins.
        self.add_file("/.cargo/config.toml", toml::to_string(&kept).unwrap_or_default());
    }
}
