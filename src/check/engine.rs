//! `tollgate check --engine`: the hosts that a policy lacks for an engine.

use std::path::Path;

use tollgate_engines::{Definition, Settings, route};
use tollgate_policy::{Destination, Policy, Scheme};
use tollgate_runner::Failure;
use tollgate_runner::print;

pub(super) fn run(policy: &Policy, file: Option<&Path>, definition: &Definition) -> Result<u8, Failure> {
    let name = definition.name();
    let mut needed = definition.hosts();
    let api = route(definition, &Settings::default()).api;
    // Tollgate reaches a provider with no entry, but the runner's own firewall reads this file too.
    let is_runners = file.and_then(Path::file_stem).is_some_and(|stem| stem == "egress-firewall");
    needed.extend(api.filter(|_| is_runners).map(|api| api.host.to_owned()));
    needed.retain(|host| {
        let destination = Destination::parse(host.trim_start_matches("*."), Some(443));
        !destination.is_ok_and(|destination| {
            policy.network.decide(&destination, Scheme::Https).is_ok_and(|permit| !permit.unlisted())
        })
    });

    let mut text = match needed.as_slice() {
        [] => format!("The policy lacks no host for {name}.\n"),
        hosts => format!("For {name}, add these to the policy's allow list:\n  - {}\n", hosts.join("\n  - ")),
    };
    if is_runners && definition.behaviors.installation.is_some() {
        text += "The runner must also reach your npm registry, to install the engine.\n";
    }
    print(&text).map(|()| u8::from(!needed.is_empty()))
}
