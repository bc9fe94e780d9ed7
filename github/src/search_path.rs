//! Where Tollgate may look for a program that it runs outside the sandbox.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The places that an agent can write, or could in an earlier run.
pub struct Places(Vec<PathBuf>);

impl Places {
    /// The repository around the working directory, and the `named` paths.
    pub fn here(named: impl IntoIterator<Item = PathBuf>) -> Self {
        // No sandbox works in a folder that holds the home. An agent can make a `.git`, so the outermost one counts.
        let (here, home) = (env::current_dir().unwrap_or_default(), env::home_dir().unwrap_or_default());
        let possible = here.ancestors().take_while(|folder| folder.parent().is_some() && !home.starts_with(folder));
        let workspace =
            possible.clone().filter(|folder| folder.join(".git").exists()).last().or(possible.clone().next());
        Self(named.into_iter().chain(workspace.map(PathBuf::from)).flat_map(|area| area.canonicalize()).collect())
    }

    /// Whether an agent could have written `path`, or a link on the way to it.
    pub fn hold(&self, path: &Path) -> bool {
        let mut on_the_way = path.ancestors().flat_map(Path::canonicalize);
        path.is_relative() || on_the_way.any(|place| self.0.iter().any(|area| place.starts_with(area)))
    }

    /// `PATH` without them. `npm run` and virtual environments put folders of the workspace there.
    pub fn search_path(&self) -> OsString {
        let path = env::var_os("PATH").unwrap_or_default();
        let safe = env::join_paths(env::split_paths(&path).filter(|folder| !self.hold(folder))).ok();
        // An empty one would stand for the working directory.
        safe.filter(|path| !path.is_empty()).unwrap_or_else(|| "/usr/bin:/bin".into())
    }
}
