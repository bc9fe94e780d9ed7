//! The npm or Python package that holds an engine, or one of its extensions.

use serde_json::{Value, json};
use tollgate_diagnostics::Diagnostic;

use crate::check::is_version;
use crate::{Definition, shipped};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Package {
    pub name: String,
    /// A release, or a tag such as `latest`.
    pub version: String,
    /// It does not work until its install scripts have run.
    pub needs_scripts: bool,
    /// Releases of the last few days are passed over.
    pub cooldown: bool,
    /// For a Python package, its extras. It goes into a virtual environment of its own.
    pub python_extras: Option<Vec<String>>,
}

impl Package {
    /// `name` or `name@version`.
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        let (name, version) = text.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((text, "latest"));
        let is_part = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        let is_name = match name.strip_prefix('@') {
            Some(scoped) => scoped.split_once('/').is_some_and(|(scope, name)| is_part(scope) && is_part(name)),
            None => is_part(name),
        };
        if !is_name || !is_version(version) {
            return Err(Diagnostic::new(format!("{text:?} is not an npm package")).hint("write it as name@1.2.3"));
        }
        Ok(Self { name: name.into(), version: version.into(), ..Self::default() })
    }

    /// `None`: the definition expects its command to be installed already.
    pub fn of(definition: &Definition, version: Option<&str>) -> Result<Option<Self>, Diagnostic> {
        let Some(installation) =
            definition.behaviors.installation.as_ref().filter(|it| ["npm", "venv"].contains(&&*it.package_manager))
        else {
            return Ok(None);
        };
        let version = version.or(definition.pinned_version()).unwrap_or("latest");
        let version = version.strip_prefix('v').filter(|rest| is_release(rest)).unwrap_or(version);
        let package = Self::parse(&format!("{}@{version}", installation.package_name))?;
        let needs_scripts = installation.post_install_scripts && definition.runtime().is_none();
        let python_extras = (installation.package_manager == "venv").then(|| installation.extras.clone());
        Ok(Some(Self { needs_scripts, python_extras, cooldown: installation.cooldown, ..package }))
    }

    pub fn is_release(&self) -> bool {
        is_release(&self.version)
    }

    /// The committed lock file, if this is a release that Tollgate pins.
    pub fn lock(&self) -> Option<&'static str> {
        shipped::lock(&self.name, &self.version)
    }

    /// Its `package.json`, or its list of requirements. A lock may also name peers that npm cannot resolve by itself.
    pub fn manifest(&self) -> String {
        if let Some(extras) = &self.python_extras {
            let loose = || format!("{}[{}]=={}\n", self.name, extras.join(","), self.version);
            return self.lock().map_or_else(loose, String::from);
        }
        let locked = self.lock().and_then(|lock| serde_json::from_str::<Value>(lock).ok());
        let wanted =
            locked.map_or(json!({ &self.name: self.version }), |lock| lock["packages"][""]["dependencies"].clone());
        json!({ "name": "tollgate-engine", "private": true, "dependencies": wanted }).to_string()
    }
}

impl std::fmt::Display for Package {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

fn is_release(version: &str) -> bool {
    let numbers: Vec<_> = version.split(['-', '+']).next().unwrap_or_default().split('.').collect();
    numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u64>().is_ok())
}

impl Definition {
    /// Where the program may be, under `node_modules`, best first.
    pub fn programs(&self) -> Vec<String> {
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        let native = self.wiring().installation.as_ref().and_then(|it| it.native_binary.as_ref());
        let named = self.behaviors.installation.as_ref().and_then(|it| it.binary_name.as_ref());
        let linked = format!(".bin/{}", named.unwrap_or(&self.behaviors.execution.command_name));
        native.map(|path| path.replace("{arch}", arch)).into_iter().chain([linked]).collect()
    }

    /// Refuses a Node.js that is too old. `found` is what `node --version` prints.
    pub fn check_node(&self, found: &str) -> Result<(), Diagnostic> {
        let numbers = |text: &str| -> Vec<u64> {
            text.trim().trim_start_matches('v').split('.').map_while(|number| number.parse().ok()).collect()
        };
        match self.wiring().installation.as_ref().and_then(|it| it.minimum_node.as_ref()) {
            Some(minimum) if numbers(found) < numbers(minimum) => {
                let cause = format!("{} needs Node.js {minimum} or later, and this is {}", self.name(), found.trim());
                Err(Diagnostic::new(cause).hint("put a newer `node` first on PATH"))
            }
            _ => Ok(()),
        }
    }
}
