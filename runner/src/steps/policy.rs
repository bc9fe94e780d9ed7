//! The policy that a workflow's model runs under.

use tollgate_engines::Settings;
use tollgate_policy::document::RuleTable;
use tollgate_policy::{Destination, Document, Policy, Scheme};

use super::actions;
use crate::Failure;
use crate::engine::{adapt_policy, missing_key};
use crate::options::RunOptions;

/// They serve anyone's issues and pull requests with no token.
const UNFILTERED_HOSTS: [&str; 2] = ["api.github.com", "patch-diff.githubusercontent.com"];
/// What builds need of github.com.
const DOWNLOADS: [&str; 5] = [
    "/*/info/refs",
    "/*/git-upload-pack",
    "/*/*/releases/download/*",
    "/*/*/releases/latest/download/*",
    "/*/*/archive/*",
];

/// With `filters_github`, the ways to GitHub that would go round the filter are closed.
pub(super) fn resolve(
    mut document: Document,
    options: &RunOptions,
    settings: &Settings,
    filters_github: bool,
) -> Result<Policy, Failure> {
    let load = |document: &Document| options.policy.load_over(document.clone(), options.needs_no_keys());
    let mut policy = load(&document)?;
    let is_open = |host: &&str| {
        let network = &policy.network;
        Destination::parse(host, Some(443))
            .is_ok_and(|to| network.decide(&to, Scheme::Https).is_ok() && !network.has_rules(&to.host))
    };
    let (hosts, site) =
        (Vec::from_iter(UNFILTERED_HOSTS.into_iter().filter(is_open)), Some("github.com").filter(is_open));
    if filters_github && (site.is_some() || !hosts.is_empty()) {
        actions::note(
            "GitHub's API and pages are closed to the agent, but for downloads, since its reading is filtered; see `min-integrity`",
        );
        document.network.block.extend(hosts.into_iter().map(String::from));
        let paths = Some(DOWNLOADS.map(String::from).into());
        document.network.rules.extend(site.map(|host| RuleTable { host: host.into(), methods: None, paths }));
        policy = load(&document)?;
    }
    let definition = settings.definition().map_err(Failure::usage)?;
    if let Some(why) = missing_key(&policy, &definition, settings).filter(|_| !options.needs_no_keys()) {
        return Err(Failure::usage(why));
    }
    adapt_policy(&mut policy, settings);
    Ok(policy)
}
