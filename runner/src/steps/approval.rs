//! A local workflow is its run's policy, and lies where agents write. So its settings are compared with the last run's.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use tollgate_compiler::Local;

use super::job;
use crate::Failure;

const READS: &str = "reads the variable ";
const MAX_SHOWN: usize = 40;

/// Refuses settings that the user may not have seen, unless they are `approved`, and records the rest.
pub(super) fn check(workflow: &Path, local: &Local, approved: bool) -> Result<(), Failure> {
    let reads = local.variables_read.iter().map(|name| format!("{READS}{name}"));
    let now = BTreeSet::from_iter(local.settings.iter().cloned().chain(reads));
    let record = job::users_state("workflows")?.join(crate::name_for(workflow));
    let last: Option<BTreeSet<String>> = match std::fs::read(&record) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        read => Some(serde_json::from_slice(&read.map_err(Failure::internal)?).unwrap_or_default()),
    };
    let news = news(last.as_ref(), &now);
    if approved || news.is_empty() {
        return job::write(&record, serde_json::json!(now).to_string());
    }
    let shown = news.iter().take(MAX_SHOWN).map(|line| format!("\n  {}", crate::inert(line)));
    let more = (news.len() > MAX_SHOWN).then(|| format!("\n  and {} more", news.len() - MAX_SHOWN));
    let what = if last.is_some() { "has changed since you last ran it" } else { "reaches outside its sandbox" };
    Err(Failure::usage(format!(
        "this workflow {what}, and an agent could have written that. If you want these settings, add --approve:{}",
        String::from_iter(shown.chain(more))
    )))
}

/// With no earlier run to go by, only what hands over this machine's variables, files or keys is news.
fn news(last: Option<&BTreeSet<String>>, now: &BTreeSet<String>) -> Vec<String> {
    let added = |line| format!("+ {line}");
    let Some(last) = last else {
        let reaches_out = |line: &&String| {
            let key = line.split(": ").next().unwrap_or_default();
            line.starts_with(READS)
                || ["agent.read", "agent.write", "policy.credentials"].contains(&key)
                || [".base-url", ".mounts"].iter().any(|end| key.ends_with(end))
        };
        return now.iter().filter(reaches_out).filter(|line| !line.ends_with(": []")).map(added).collect();
    };
    // To take a limit away widens a workflow too.
    let removed = last.difference(now).filter(|line| !line.starts_with(READS)).map(|line| format!("- {line}"));
    now.difference(last).map(added).chain(removed).collect()
}
