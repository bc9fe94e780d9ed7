//! What a job's token may do.

use std::collections::BTreeMap;

use tollgate_outputs::Access;

use super::{Checker, Workflow};
use crate::report::Report;
use crate::yaml::{Entry, Field, Node};

pub(crate) type Permissions = BTreeMap<&'static str, Access>;

/// What `read-all` stands for.
const READABLE: [&str; 14] = [
    "actions",
    "attestations",
    "checks",
    "contents",
    "deployments",
    "discussions",
    "issues",
    "models",
    "packages",
    "pages",
    "pull-requests",
    "repository-projects",
    "security-events",
    "statuses",
];
const OTHERS: [&str; 5] = ["artifact-metadata", "code-quality", "copilot-requests", "id-token", "vulnerability-alerts"];

/// These two give no power over the repository.
const WRITABLE_BY_AGENT: [&str; 2] = ["copilot-requests", "id-token"];

pub(crate) fn read(field: &Field<'_>) -> Permissions {
    let table = field.table_or_shorthand();
    let whole = if field.is_map() {
        table.get("all").choice(&["read"])
    } else {
        field.choice(&["read-all", "read", "write-all", "none"])
    };
    let mut permissions = match whole {
        Some("write-all") => {
            READABLE.map(|scope| (scope, if scope == "models" { Access::Read } else { Access::Write })).into()
        }
        Some("read" | "read-all") => READABLE.map(|scope| (scope, Access::Read)).into(),
        _ => Permissions::new(),
    };
    // Every token has it.
    table.get("metadata").choice(&["read"]);
    for scope in READABLE.into_iter().chain(OTHERS) {
        let levels: &[_] =
            if WRITABLE_BY_AGENT.contains(&scope) { &["write", "none"] } else { &["read", "write", "none"] };
        match table.get(scope).choice(levels) {
            Some("read") => permissions.insert(scope, Access::Read),
            Some("write") => permissions.insert(scope, Access::Write),
            Some(_) => permissions.remove(scope),
            None => None,
        };
    }
    permissions
}

/// For a job that runs a model.
pub(super) fn read_without_writes(field: &Field<'_>) -> Permissions {
    let permissions = read(field);
    for (scope, _) in
        permissions.iter().filter(|(it, access)| **access == Access::Write && !WRITABLE_BY_AGENT.contains(it))
    {
        let what = if field.is_map() { format!("`{scope}: write`") } else { "`write-all`".into() };
        let hint = "give it `read`, and list what it may ask for under `safe-outputs`";
        field.nearest([*scope]).error(format!("the agent's job cannot have {what}"), hint);
    }
    permissions
}

pub(crate) fn grant(permissions: &mut Permissions, more: impl IntoIterator<Item = (&'static str, Access)>) {
    for (scope, access) in more {
        permissions.entry(scope).and_modify(|known| *known = access.max(*known)).or_insert(access);
    }
}

pub(crate) fn to_node(permissions: &Permissions) -> Node {
    permissions.iter().map(|(scope, access)| (*scope, access.as_str())).collect()
}

/// An import never widens the token: the workflow must grant what it asks for.
pub(crate) fn check_granted(main: &Node, imported: &Entry, report: &Report) {
    let granted = agents_own(&Field::root(main, &Report::default()).child("permissions"), read);
    let wanted = Field::root(&imported.value, report);
    for (scope, access) in read(&wanted).into_iter().filter(|(scope, access)| granted.get(scope) < Some(access)) {
        let message = format!("this import needs `{scope}: {}`", access.as_str());
        wanted.nearest([scope]).error(message, "add it to the workflow's `permissions`");
    }
}

/// The checkout needs to read the repository, unless the author says `contents: none`.
fn agents_own(field: &Field<'_>, read: fn(&Field<'_>) -> Permissions) -> Permissions {
    let mut permissions = read(field);
    if !field.child("contents").is_set() {
        grant(&mut permissions, [("contents", Access::Read)]);
    }
    permissions
}

impl Checker<'_> {
    pub(super) fn permissions(&self, workflow: &mut Workflow) {
        workflow.agent.permissions = agents_own(&self.top.get("permissions"), read_without_writes);
    }
}
