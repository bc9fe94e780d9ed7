//! The places that an agent can write, from which nothing may be run or believed outside.

use std::env;
use std::path::Path;

use tollgate_github::Places;
use tollgate_policy::{Policy, SecretSource};

use crate::Failure;
use crate::options::RunOptions;

pub(crate) fn places(options: &RunOptions, policy: &Policy) -> Places {
    Places::here(options.write.iter().chain(&policy.sandbox.write).cloned().chain(crate::state_folder()))
}

/// Refuses a key's command whose program, or a file that it is given, an agent could have written.
pub(crate) fn check(writable: &Places, source: &SecretSource) -> Result<(), Failure> {
    let SecretSource::Command(program, arguments) = source else { return Ok(()) };
    let search_path = writable.search_path();
    let candidates = env::split_paths(&search_path).map(|folder| Path::new("/").join(folder).join(program));
    let mut files = candidates.chain(arguments.iter().map(|argument| Path::new("/").join(argument)));
    files.find(|file| file.is_file() && writable.hold(file)).map_or(Ok(()), |file| {
        Err(Failure::usage(format!(
            "{source} is not run, since an agent can write {}. Keep it outside the project and the paths of --write.",
            file.display()
        )))
    })
}
