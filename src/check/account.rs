//! A policy in a few lines.

use std::collections::BTreeMap;

use tollgate_policy::network::HostRule;
use tollgate_policy::upload::Scope;
use tollgate_policy::{Budget, Credential, KeySource, Mode, Policy, Provider};

const MOST_SHOWN: usize = 12;

pub(super) fn of(policy: &Policy) -> String {
    let network = &policy.network;
    let audit = (network.mode == Mode::Audit).then_some("audit: unlisted public hosts are let through and recorded");
    let providers = policy.providers.iter().map(provider).collect();
    let (download, open): (Vec<_>, Vec<_>) = network.allow.rules().iter().partition(|rule| rule.origin.download_only);
    let rows = [
        ("mode", Vec::from_iter(audit.map(String::from))),
        ("allow", or_else(hosts(open), if download.is_empty() { "no host" } else { "no host is open" })),
        ("download only", hosts(download)),
        ("block", hosts(network.block.rules())),
        ("private", one_line(&network.private)),
        ("host ports", one_line(&network.host_ports)),
        ("rules", network.rules.iter().map(ToString::to_string).collect()),
        ("pins", network.pins.iter().map(|(name, address)| format!("{name} at {address}")).collect()),
        ("parent proxy", one_line(network.parent_proxy.iter().map(|parent| &parent.destination))),
        ("budget", vec![budget(&policy.budget)]),
        ("providers", or_else(providers, "none: none is listed, or no key variable is set")),
        ("credentials", policy.credentials.iter().map(credential).collect()),
        ("logins", policy.logins.iter().map(|login| format!("{} for {}", login.name, login.issuer.name)).collect()),
        ("teams", one_line(policy.server.teams.keys())),
        ("admins", one_line(policy.admins.iter().map(|admin| &admin.name))),
    ];
    let filled = rows.into_iter().filter(|(_, lines)| !lines.is_empty());
    filled.map(|(label, lines)| format!("  {label:<14}{}\n", shortened(lines).join(&format!("\n{:16}", "")))).collect()
}

fn or_else(lines: Vec<String>, fallback: &str) -> Vec<String> {
    if lines.is_empty() { vec![fallback.to_owned()] } else { lines }
}

fn one_line(items: impl IntoIterator<Item: ToString>) -> Vec<String> {
    let items = shortened(items.into_iter().map(|item| item.to_string()).collect());
    Vec::from_iter((!items.is_empty()).then(|| items.join(", ")))
}

fn shortened(mut items: Vec<String>) -> Vec<String> {
    if items.len() > MOST_SHOWN {
        let rest = items.drain(MOST_SHOWN - 1..).count();
        items.push(format!("and {rest} more"));
    }
    items
}

fn hosts<'a>(rules: impl IntoIterator<Item = &'a HostRule>) -> Vec<String> {
    let (mut ecosystems, mut entries) = (BTreeMap::<&str, usize>::new(), Vec::new());
    for rule in rules {
        match &rule.origin.ecosystem {
            Some(name) => *ecosystems.entry(name).or_default() += 1,
            None => entries.push(rule.pattern.to_string()),
        }
    }
    one_line(
        ecosystems
            .iter()
            .map(|(name, count)| format!("{name} ({count} host{})", if *count == 1 { "" } else { "s" }))
            .chain(entries),
    )
}

fn budget(budget: &Budget) -> String {
    let turns = budget.max_turns.map_or("unlimited".to_owned(), |turns| turns.to_string());
    let credits = budget.max_credits.map_or("unlimited".to_owned(), |credits| credits.to_string());
    let rate = budget.requests_per_minute.map(|rate| format!(", {rate} requests a minute"));
    let misses = budget.max_cache_misses.map(|misses| format!(", {misses} cache misses in a row"));
    format!("{turns} turns, {credits} AI credits{}{}", misses.unwrap_or_default(), rate.unwrap_or_default())
}

fn provider(provider: &Provider) -> String {
    let key = match &provider.key {
        KeySource::Secret(source) => format!("key from {source}"),
        KeySource::Oidc(_) => "key by OIDC".to_owned(),
        KeySource::Aws(_) => "signed with AWS credentials".to_owned(),
        KeySource::None => "no key".to_owned(),
    };
    let hosted_tools = if provider.hosted_tools { ", hosted tools on" } else { "" };
    format!("{} at {}, {key}{hosted_tools}", provider.name, provider.base_url)
}

fn credential(credential: &Credential) -> String {
    let hosts = one_line(credential.hosts.iter().map(|host| host.authority(443))).concat();
    let writes =
        if credential.scope == Scope::default() { String::new() } else { format!(", writes to {}", credential.scope) };
    format!("{} from {}, sent to {hosts}{writes}", credential.name, credential.value)
}
