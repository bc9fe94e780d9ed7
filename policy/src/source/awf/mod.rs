//! The config of GitHub's Agentic Workflow Firewall (AWF).

mod providers;
mod settings;

use serde_json::Value;
use tollgate_diagnostics::Diagnostic;

use self::settings::{Handling, SETTINGS};
use super::Parsed;
use super::yaml::Setting;
use crate::ecosystem::is_docker_plumbing;
use crate::network::Pattern;

pub(super) fn read(file_name: &str, root: &Setting<'_>) -> Result<Parsed, Diagnostic> {
    let mut ignored = Vec::new();
    survey(root, &mut ignored)?;
    // Unlike the other lists, this one asks for the most when it is empty.
    let writable = root.child("filesystem").child("allowWrite");
    if !writable.value.is_null() {
        return Err(unsupported(&writable, "remove it; the working directory and `--write` paths are writable"));
    }
    let mut reading = Parsed { keeps_usual_providers: true, ..Parsed::default() };
    let api_proxy = root.child("apiProxy");
    read_network(&root.child("network"), &mut reading, &mut ignored)?;
    read_host_ports(&root.child("security"), &mut reading)?;
    read_budget(&api_proxy, &root.child("rateLimiting"), &mut reading)?;
    providers::read_models(&api_proxy, &mut reading)?;
    providers::read_targets(&api_proxy, &mut reading)?;
    providers::read_auth(&api_proxy.child("auth"), &mut reading)?;
    reading.document.network.ca_files.extend(api_proxy.child("caCert").get()?);
    if !ignored.is_empty() {
        reading.notices.push(format!("{file_name}: these AWF settings have no effect here: {}", ignored.join(", ")));
    }
    Ok(reading)
}

/// Refuses unknown and unsupported settings under `section`, and collects the ones that need nothing done.
fn survey(section: &Setting<'_>, ignored: &mut Vec<String>) -> Result<(), Diagnostic> {
    let known = SETTINGS.iter().filter(|(parent, ..)| *parent == section.name);
    let known: Vec<_> = known.flat_map(|(_, keys, handling)| keys.iter().map(move |key| (*key, handling))).collect();
    section.expect_keys(&known.iter().map(|(key, _)| *key).collect::<Vec<_>>())?;
    for (key, handling) in known {
        let setting = section.child(key);
        match handling {
            Handling::Section => survey(&setting, ignored)?,
            Handling::Read => {}
            _ if is_off(setting.value) => {}
            Handling::Ignored => ignored.push(setting.name),
            Handling::Unsupported(hint) => return Err(unsupported(&setting, hint)),
        }
    }
    Ok(())
}

fn is_off(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => value["enabled"] == false || map.values().all(is_off),
        _ => false,
    }
}

fn unsupported(setting: &Setting<'_>, hint: &str) -> Diagnostic {
    setting.at.error(Diagnostic::new(format!("Tollgate cannot honour `{}`", setting.name)).hint(hint))
}

fn read_network(section: &Setting<'_>, reading: &mut Parsed, ignored: &mut Vec<String>) -> Result<(), Diagnostic> {
    let network = &mut reading.document.network;
    for (entry, spot) in section.child("allowDomains").texts()? {
        let entry = entry.trim();
        if is_docker_plumbing(entry) || entry == "localhost" {
            ignored.push(format!("the host {entry}"));
            continue;
        }
        reading.spots.set(&["network", "allow", &network.allow.len().to_string()], spot);
        // In AWF `*.example.com` leaves out the bare name, as a wildcard inside a name does here.
        let is_subdomains = without_scheme(entry).starts_with("*.") && entry.parse::<Pattern>().is_ok();
        network.allow.push(if is_subdomains { entry.replacen('*', "**", 1) } else { as_host(entry) });
    }
    for (entry, spot) in section.child("blockDomains").texts()? {
        reading.spots.set(&["network", "block", &network.block.len().to_string()], spot);
        network.block.push(as_host(without_scheme(entry.trim())));
    }
    let proxy = section.child("upstreamProxy");
    network.parent_proxy = proxy.get::<String>()?.map(|url| {
        let url = url.trim().trim_end_matches('/');
        let has_port = url.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        if has_port { url.to_owned() } else { format!("{url}:3128") }
    });
    reading.spots.set(&["network", "parent-proxy"], proxy.at.spot());
    Ok(())
}

fn without_scheme(entry: &str) -> &str {
    entry.split_once("://").map_or(entry, |(_, rest)| rest)
}

/// AWF has no ecosystems, so a word is a host.
fn as_host(entry: &str) -> String {
    if entry.contains(['.', ':', '*']) { entry.to_owned() } else { format!("={entry}") }
}

/// Ports come as a number, as text such as `3000,8000-8010`, or as a list of either.
fn read_host_ports(security: &Setting<'_>, reading: &mut Parsed) -> Result<(), Diagnostic> {
    let ports = &mut reading.document.network.host_ports;
    for setting in ["allowHostPorts", "allowHostServicePorts"].map(|key| security.child(key)) {
        let items = setting.value.as_array().map_or(std::slice::from_ref(setting.value), Vec::as_slice);
        let texts = items.iter().filter(|item| !item.is_null());
        let texts: Vec<String> =
            texts.map(|item| item.as_str().map_or_else(|| item.to_string(), String::from)).collect();
        for range in texts.iter().flat_map(|text| text.split(',')) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let range = first.trim().parse::<u16>().and_then(|first| Ok(first..=last.trim().parse()?)).ok();
            let Some(range) = range.filter(|range| !range.is_empty() && ports.len() <= usize::from(u16::MAX)) else {
                return Err(setting.at.error(Diagnostic::new("expected ports, such as \"3000,8000-8010\"")));
            };
            reading.spots.set(&["network", "host-ports"], setting.at.spot());
            ports.extend(range);
        }
    }
    Ok(())
}

fn read_budget(api_proxy: &Setting<'_>, rates: &Setting<'_>, reading: &mut Parsed) -> Result<(), Diagnostic> {
    let budget = &mut reading.document.budget;
    let turns = api_proxy.child(if api_proxy.value["maxTurns"].is_null() { "maxRuns" } else { "maxTurns" });
    let (credits, per_minute) = (api_proxy.child("maxAiCredits"), rates.child("requestsPerMinute"));
    budget.max_turns = turns.get()?;
    budget.max_ai_credits = credits.get()?;
    let misses = api_proxy.child("maxCacheMisses");
    budget.max_turn_cache_misses = misses.get()?;
    budget.soft_landing = api_proxy.child("enableTokenSteering").get()?;
    if rates.child("enabled").get()? != Some(false) {
        budget.requests_per_minute = per_minute.get()?;
        let others = ["requestsPerHour", "bytesPerMinute"].map(|key| rates.child(key));
        if let Some(setting) = others.iter().find(|setting| !setting.value.is_null()) {
            return Err(unsupported(setting, "remove it; `requestsPerMinute` and `maxAiCredits` bound a run"));
        }
    }
    for (key, setting) in [
        ("max-turns", turns),
        ("max-ai-credits", credits),
        ("max-turn-cache-misses", misses),
        ("requests-per-minute", per_minute),
    ] {
        reading.spots.set(&["budget", key], setting.at.spot());
    }
    Ok(())
}
