//! `.github/egress-firewall.yaml`, the policy of GitHub's firewall runner.

use serde::Deserialize;
use tollgate_diagnostics::Diagnostic;

use super::Parsed;
use super::yaml::Setting;
use crate::network::Mode;

const KEYS: [&str; 3] = ["mode", "allow", "no-default-urls"];

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum GitHubMode {
    Enforce,
    Log,
}

pub(super) fn recognises(file_name: &str, root: &Setting<'_>) -> bool {
    file_name.contains("egress-firewall.") || KEYS.iter().any(|key| root.value.get(key).is_some())
}

pub(super) fn read(root: &Setting<'_>) -> Result<Parsed, Diagnostic> {
    root.expect_keys(&KEYS)?;
    let mut reading = Parsed::default();
    let network = &mut reading.document.network;
    network.mode = root.child("mode").get()?.map(|mode| match mode {
        GitHubMode::Enforce => Mode::Enforce,
        GitHubMode::Log => Mode::Audit,
    });
    for (index, (host, spot)) in root.child("allow").texts()?.into_iter().enumerate() {
        // These files name each host in full, so an entry does not bring its subdomains.
        network.allow.push(if host.contains('*') { host } else { format!("={host}") });
        reading.spots.set(&["network", "allow", &index.to_string()], spot);
    }
    if root.child("no-default-urls").get()? != Some(true) {
        network
            .allow
            .extend(["=github.com", "=codeload.github.com", "actions.githubusercontent.com"].map(String::from));
        // Where Actions keeps logs, caches and artifacts.
        network.allow.extend((0..20).map(|account| format!("=productionresultssa{account}.blob.core.windows.net")));
    }
    Ok(reading)
}
