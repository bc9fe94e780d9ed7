//! Installs an agent CLI, and runs it in a session.

mod driver;
mod endpoint;
pub mod install;
mod launch;
mod open;
mod print;
mod progress;
mod record;
mod shell;
mod workspace;

use std::io::{self, Read};

use tollgate_engines::launch::MAX_PROMPT_BYTES;
use tollgate_engines::{Definition, Settings, check};
use tollgate_policy::Policy;

pub use endpoint::{missing_key, wanted_provider};
pub use launch::{Answer, launch};
pub use open::{choose_by_key, fit_for_opening, open};
pub use print::{answer as print_answer, step_outputs};
pub(crate) use print::{append_to_runner_file, runner_values};
pub use shell::quote;

use crate::Failure;

/// What an engine needs of its policy: a soft landing unless that is turned off, and hosted tools for a web search.
/// Returns whether it turned hosted tools on.
pub fn adapt_policy(policy: &mut Policy, settings: &Settings) -> bool {
    policy.budget.soft_landing.get_or_insert(true);
    let searches = |definition: &Definition| settings.tools.searches() && definition.capabilities().web_search;
    let Some(definition) = settings.definition().ok().filter(searches) else { return false };
    let name = endpoint::provider(policy, &definition, settings).map(|provider| provider.name.clone());
    let provider = policy.providers.iter_mut().find(|provider| Some(&provider.name) == name.as_ref());
    provider.is_some_and(|provider| !std::mem::replace(&mut provider.hosted_tools, true))
}

/// Refuses settings that the engine cannot honour, and returns the warnings about the rest.
pub fn accept(policy: &Policy, definition: &Definition, settings: &Settings) -> Result<Vec<String>, Failure> {
    let findings = check(definition, &endpoint::follow_named_provider(policy, definition, settings).0);
    let lines = |errors: bool| -> Vec<_> {
        let chosen = findings.iter().filter(|finding| finding.is_error() == errors);
        chosen.map(|finding| format!("{}: {}", finding.key(), finding.message)).collect()
    };
    match lines(true) {
        errors if errors.is_empty() => Ok(lines(false)),
        errors => Err(Failure::usage(errors.join("\nerror: "))),
    }
}

/// Reads a prompt or a file of settings.
pub fn read_text(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(MAX_PROMPT_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_PROMPT_BYTES {
        return Err(io::Error::other("it is larger than 8 MiB"));
    }
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8; save it in that encoding"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
