//! `network`, and the finished policy.

use std::collections::BTreeSet;
use std::path::Path;

use tollgate_policy::ecosystem::{is_built_in, name_in};
use tollgate_policy::network::{Hosts, Pattern};
use tollgate_policy::{Catalogue, Context, Destination, Document, Host, Mode, Network, Policy, Scheme, Source};

use super::{Checker, Workflow};
use crate::expression;
use crate::yaml::Field;

impl Checker<'_> {
    /// `implied` is what the engine and the runtimes need.
    pub(super) fn network(&self, workflow: &mut Workflow, mut implied: Vec<String>) {
        let field = self.top.get("network");
        let table = field.table_or_shorthand();
        if !field.is_map() {
            field.choice(&["defaults"]);
        }
        let (allowed, blocked, firewall) = (table.get("allowed"), table.get("blocked"), table.get("firewall"));
        // `network: {}` allows nothing, while a map that only blocks starts from the defaults.
        if !field.is_map() || (!allowed.is_set() && (blocked.is_set() || firewall.is_set())) {
            implied.push("defaults".into());
        }
        implied.extend(workflow.plan.tools.playwright.as_ref().map(|_| "playwright".into()));
        if firewall.is(false) || firewall.value().is_some_and(|node| node.text() == Some("disable")) {
            self.stay_confined(&firewall);
        } else if firewall.child("allow-urls").is_set() {
            firewall.child("allow-urls").refuse("allow whole hosts");
        } else if !firewall.is(true) {
            firewall.ignore("the firewall is always on, and is Tollgate's own");
        }
        table.get("allowed-input").ignore("a caller cannot add hosts");
        let hosted = table.get("hosted-web");
        if workflow.plan.engine.tools.web_search {
            hosted.refuse("a provider's own search cannot be limited; remove this, or `tools.web-search`");
        } else if !hosted.is(false) {
            hosted.ignore("without `tools.web-search`, the provider neither searches nor fetches");
        }

        let is_everything = |item: &Field<'_>| item.text().as_deref() == Some("*");
        let entries = allowed.items().into_iter().chain(self.browser_hosts());
        // Any port of the sandbox's own loopback is open as it is.
        let entries = entries.filter(|item| !matches!(item.text().as_deref(), Some("localhost:*" | "127.0.0.1:*")));
        let (everything, listed): (Vec<_>, Vec<_>) = entries.partition(is_everything);
        for item in everything {
            item.add(self.strict, "`*` lets the agent reach every public host", "list the hosts that it needs");
            workflow.policy.network.mode = Some(Mode::Audit);
        }
        let (blocked, links) = (blocked.items(), self.top.get("safe-outputs").child("allowed-domains").items());
        let written = listed.iter().chain(&blocked).chain(&links).filter_map(Field::text);
        let entries = written.chain(implied.clone()).chain(workflow.policy.network.download.clone());
        let wanted = entries.filter_map(|entry| name_in(&entry)).filter(|name| !is_built_in(name));
        let catalogue = match self.workspace.host.catalogue(&wanted.collect()) {
            Ok(catalogue) => catalogue,
            Err(why) => return field.error(why, ""),
        };
        // The lock has no catalogue, so it keeps an ecosystem's hosts apart, under `download`.
        let (ecosystems, named): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|item| item.text().is_some_and(|entry| name_in(&entry).is_some()));
        let (mut allow, mut download) = (hosts(&named, &catalogue), hosts(&ecosystems, &catalogue));
        download.extend(field.check(catalogue.expand(&workflow.policy.network.download)).into_iter().flatten());
        for entry in implied {
            let list = if name_in(&entry).is_some() { &mut download } else { &mut allow };
            list.extend(field.check(catalogue.expand(&[entry])).into_iter().flatten());
        }
        workflow.policy.network.download = not_opened(download, &allow);
        workflow.policy.network.allow = Vec::from_iter(allow);
        workflow.policy.network.block = Vec::from_iter(hosts(&blocked, &catalogue));
        workflow.plan.link_hosts = Vec::from_iter(hosts(&links, &catalogue));
        if !field.report.failed() {
            self.check_policy(&workflow.policy);
        }
    }

    /// The browser once had a list of its own. Now it shares the agent's, as it does in gh-aw.
    fn browser_hosts(&self) -> Vec<Field<'_>> {
        let field = self.top.get("tools").child("playwright").child("allowed_domains");
        if field.is_set() {
            let message = "`allowed_domains` is an old name, so the agent and the browser share one list of hosts";
            field.add(self.newly_strict, message, "move these to `network.allowed`");
        }
        field.items()
    }

    /// By the proxy's own rules, but for what only the run will know.
    fn check_policy(&self, policy: &Document) {
        let mut known = policy.clone();
        known.network.allow.retain(|host| !expression::is_in(host));
        known.network.block.retain(|host| !expression::is_in(host));
        known.providers =
            known.providers.filter(|providers| !expression::is_in(&serde_json::json!(providers).to_string()));
        let sources = [Source::from_document(self.path, known, Path::new(""))];
        let context = Context { env: &|_| None, catalogue: &Catalogue::default(), all_providers: false };
        if let Err(error) = Policy::resolve(&sources, context) {
            let text = error.to_string();
            let hint = text.split_once("help: ").map_or("", |(_, hint)| hint);
            let message = format!("the workflow's policy is not valid: {}", text.lines().next().unwrap_or_default());
            self.top.field.error(message, hint);
        }
    }
}

/// The entries of `download` that `allow` does not cover. Left in, the more specific would close what the author opened.
fn not_opened(download: BTreeSet<String>, allow: &BTreeSet<String>) -> Vec<String> {
    let mut open = Network::default();
    for pattern in allow.iter().filter_map(|entry| entry.parse::<Pattern>().ok()) {
        // An exact name leaves its subdomains to the ecosystem, and wins on its own anyway.
        if !matches!(pattern.hosts, Hosts::Exact(_)) {
            let _ = open.allow.add(pattern, "".into());
        }
    }
    let is_open = |entry: &String| {
        let host = Host::parse(entry.trim_start_matches("*."));
        host.is_ok_and(|host| {
            [Scheme::Http, Scheme::Https].into_iter().all(|scheme| {
                open.allowing_rule(&Destination { host: host.clone(), port: scheme.default_port() }, scheme).is_some()
            })
        })
    };
    download.into_iter().filter(|entry| !allow.contains(entry) && !is_open(entry)).collect()
}

fn hosts(entries: &[Field<'_>], catalogue: &Catalogue) -> BTreeSet<String> {
    let expand = |item: &Field<'_>| {
        let entry = item.text()?;
        if name_in(&entry).is_none() && !expression::is_in(&entry) {
            item.check(entry.parse::<Pattern>())?;
        }
        item.check(catalogue.expand(&[entry]))
    };
    entries.iter().filter_map(expand).flatten().collect()
}
