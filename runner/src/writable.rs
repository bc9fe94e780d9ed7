//! The places that an agent can write, from which nothing may be run or believed outside.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tollgate_policy::{Policy, SecretSource};

use crate::Failure;
use crate::options::RunOptions;

pub(crate) struct Writable(Vec<PathBuf>);

impl Writable {
    pub(crate) fn of(options: &RunOptions, policy: &Policy) -> Self {
        // No sandbox works in a folder that holds the home. An earlier run may have had the whole repository.
        let (here, home) = (env::current_dir().unwrap_or_default(), env::home_dir().unwrap_or_default());
        let possible = here.ancestors().take_while(|folder| folder.parent().is_some() && !home.starts_with(folder));
        let workspace = possible.clone().find(|folder| folder.join(".git").exists()).or(possible.clone().next());
        let named = options.write.iter().chain(&policy.sandbox.write).cloned().chain(crate::state_folder());
        Self(named.chain(workspace.map(PathBuf::from)).flat_map(|area| area.canonicalize()).collect())
    }

    /// Whether an agent could have written `path`, or a link on the way to it.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        let mut on_the_way = path.ancestors().flat_map(Path::canonicalize);
        path.is_relative() || on_the_way.any(|place| self.0.iter().any(|area| place.starts_with(area)))
    }

    /// `PATH` without them. `npm run` and virtual environments put folders of the workspace there.
    pub(crate) fn search_path(&self) -> OsString {
        let path = env::var_os("PATH").unwrap_or_default();
        env::join_paths(env::split_paths(&path).filter(|folder| !self.holds(folder))).unwrap_or_default()
    }

    /// Refuses a key's command whose program, or a file that it is given, an agent could have written.
    pub(crate) fn check(&self, source: &SecretSource) -> Result<(), Failure> {
        let SecretSource::Command(program, arguments) = source else { return Ok(()) };
        let search_path = self.search_path();
        let candidates = env::split_paths(&search_path).map(|folder| Path::new("/").join(folder).join(program));
        let mut files = candidates.chain(arguments.iter().map(|argument| Path::new("/").join(argument)));
        files.find(|file| file.is_file() && self.holds(file)).map_or(Ok(()), |file| {
            Err(Failure::usage(format!(
                "{source} is not run, since an agent can write {}. Keep it outside the project and the paths of --write.",
                file.display()
            )))
        })
    }
}
