//! Ties each action to a commit.

use crate::host::{Remote, Workspace, is_commit};
use crate::report::Report;
use crate::yaml::{Kind, Node};

/// The actions that generated steps use, and a few that authors often do.
const KNOWN: [(&str, &str, &str); 19] = [
    ("actions/cache", "v6.1.0", "55cc8345863c7cc4c66a329aec7e433d2d1c52a9"),
    ("actions/cache/restore", "v6.1.0", "55cc8345863c7cc4c66a329aec7e433d2d1c52a9"),
    ("actions/cache/save", "v6.1.0", "55cc8345863c7cc4c66a329aec7e433d2d1c52a9"),
    ("actions/checkout", "v7.0.1", "3d3c42e5aac5ba805825da76410c181273ba90b1"),
    ("actions/create-github-app-token", "v3.3.0", "64ab729a6294000f5aa4a4bc0b73d1f32bc45510"),
    ("actions/download-artifact", "v8.0.1", "3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c"),
    ("actions/github-script", "v9.0.0", "3a2844b7e9c422d3c10d287c895573f7108da1b3"),
    ("actions/setup-dotnet", "v6.1.0", "0f4a354dd5547a28c70b7853dbd95d5b67886e73"),
    ("actions/setup-go", "v7.0.0", "b7ad1dad31e06c5925ef5d2fc7ad053ef454303e"),
    ("actions/setup-java", "v6.2.0", "77dd5b2ce225ea11469928ac317850245a74ae78"),
    ("actions/setup-node", "v7.0.0", "820762786026740c76f36085b0efc47a31fe5020"),
    ("actions/setup-python", "v7.0.0", "5fda3b95a4ea91299a34e894583c3862153e4b97"),
    ("actions/upload-artifact", "v7.0.1", "043fb46d1a93c77aae656e7c1c64a875d1fc6a0a"),
    ("astral-sh/setup-uv", "v10.3.3", "68559e99cc807c1eb7e9238fd43a15bba460eec2"),
    ("denoland/setup-deno", "v2.0.5", "22d081ff2d3a40755e97629de92e3bcbfa7cf2ed"),
    ("erlef/setup-beam", "v1.24.1", "54075bcc5e249e4758d363f27d099f55d843f124"),
    ("haskell-actions/setup", "v2.12.1", "0f8e8c99d88aeb3fbfd523f1ef2c6f762d10d64d"),
    ("oven-sh/setup-bun", "v2.2.0", "0c5077e51419868618aeaa5fe8019c62421857d6"),
    ("ruby/setup-ruby", "v1.338.0", "b3aaceaef7e0ee231b499e7b5f49c03fc1d32199"),
];

pub(crate) fn known_pin(name: &str) -> Option<(&'static str, &'static str)> {
    KNOWN.iter().find(|(known, ..)| *known == name).map(|(_, version, commit)| (*version, *commit))
}

/// A known action's bare name gets its version.
pub(crate) fn versioned(uses: &str) -> String {
    known_pin(uses).map_or_else(|| uses.into(), |(version, _)| format!("{uses}@{version}"))
}

pub(super) fn pin_all(jobs: &mut Node, workspace: &Workspace<'_>, refresh: bool, report: &Report) {
    for job in jobs.entries_mut() {
        job.value.get_mut("uses").into_iter().for_each(|uses| pin(uses, workspace, refresh, report));
        if let Some(Node { kind: Kind::List(steps), .. }) = job.value.get_mut("steps") {
            let actions = steps.iter_mut().filter_map(|step| step.get_mut("uses"));
            actions.for_each(|uses| pin(uses, workspace, refresh, report));
        }
    }
}

fn pin(node: &mut Node, workspace: &Workspace<'_>, refresh: bool, report: &Report) {
    let uses = versioned(node.text().unwrap_or_default().trim());
    if ["./", "$/", "docker://"].iter().any(|start| uses.starts_with(start)) {
        return;
    }
    let Some((name, reference)) = uses.split_once('@').filter(|_| Remote::parse(&uses).is_some()) else {
        return report.error(node.span, format!("`{uses}` is not an action"), "write `owner/repository@version`");
    };
    let built_in = known_pin(name);
    let found = match built_in {
        Some((version, commit)) if reference == version || reference == commit => Ok((version, commit.into())),
        _ if is_commit(reference) => return,
        _ if refresh => workspace.pin(name, reference).map(|commit| (reference, commit)),
        _ => workspace.pinned(name, reference).and_then(|recorded| match (recorded, built_in) {
            (Some(commit), _) => Ok((reference, commit)),
            (None, Some((version, commit))) if version.starts_with(&format!("{reference}.")) => {
                Ok((version, commit.into()))
            }
            _ => workspace.pin(name, reference).map(|commit| (reference, commit)),
        }),
    };
    match found {
        Ok((version, commit)) => node.kind = Kind::Noted(format!("{name}@{commit}"), version.into()),
        Err(why) => {
            let (severity, hint) = workspace.unpinned();
            report.add(
                severity,
                node.span,
                format!("`{uses}` is not pinned, since it cannot be looked up: {why}"),
                &hint,
            );
        }
    }
}
