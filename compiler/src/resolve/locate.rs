//! Which file an import's name stands for.

use std::fmt;

use crate::host::{PINS_FILE, Remote, Workspace};
use crate::source::{folder_of, is_in_trusted_folder, join};
use crate::{Diagnostic, Files};

const CACHE: &str = ".github/aw/imports";

#[derive(Clone)]
pub(super) enum Origin {
    Local(String),
    Remote { repository: String, commit: String, path: String },
}

/// Where it is from, its path in this repository, and its content if it exists.
type Found = (Origin, String, Option<Vec<u8>>);

impl Origin {
    /// A relative name is tried beside this file, and then beside the workflow.
    pub(super) fn locate(&self, name: &str, workflow: &str, workspace: &Workspace<'_>) -> Result<Found, Diagnostic> {
        if name.split_once('@').is_some_and(|(location, _)| location.matches('/').count() > 1) {
            return Self::remote(name, workspace)?.fetch(workspace);
        }
        let (own, workflows) = match self {
            Self::Local(path) => (folder_of(path), folder_of(workflow)),
            Self::Remote { path, .. } => (folder_of(path), path.find("/shared/").map_or("", |end| &path[..end])),
        };
        let from_root = name.starts_with('/') || name.starts_with(".github/") || name.starts_with(".agents/");
        let folders = if from_root { vec![""] } else { vec![own, workflows] };
        let is_permitted = |path: &String| {
            is_in_trusted_folder(path)
                || (!from_root && path.starts_with(workflows))
                || matches!(self, Self::Remote { .. })
        };
        let mut first = None;
        for path in folders.iter().filter_map(|folder| join(folder, name)).filter(is_permitted) {
            let found = self.beside(path).fetch(workspace);
            if matches!(found, Ok((.., Some(_)))) {
                return found;
            }
            first.get_or_insert(found);
        }
        first.unwrap_or_else(|| Err(format!("{name} is outside `.github` and `.agents`, where imports must be").into()))
    }

    fn beside(&self, path: String) -> Self {
        match self.clone() {
            Self::Local(_) => Self::Local(path),
            Self::Remote { repository, commit, .. } => Self::Remote { repository, commit, path },
        }
    }

    fn remote(name: &str, workspace: &Workspace<'_>) -> Result<Self, Diagnostic> {
        let Remote { repository, path, reference } =
            Remote::parse(name).ok_or("a remote import is written `owner/repository/path.md@ref`")?;
        let commit = workspace.commit(&repository, &reference).map_err(|why| {
            format!("the commit of {repository}@{reference} is not in {PINS_FILE}, and cannot be looked up: {why}")
        })?;
        Ok(Self::Remote { repository, commit, path })
    }

    fn fetch(self, workspace: &Workspace<'_>) -> Result<Found, Diagnostic> {
        let (repository, commit, path) = match &self {
            Self::Local(path) => return Ok((self.clone(), path.clone(), workspace.read(path)?)),
            Self::Remote { repository, commit, path } => (repository, commit, path),
        };
        // An underscore stands for a slash, as in gh-aw's cache. A real one is escaped, so no two paths share a file.
        let name = path.replace('%', "%25").replace('_', "%5F").replace('/', "_");
        let cached = format!("{CACHE}/{repository}/{commit}/{name}");
        let mut content = workspace.read(&cached)?;
        if content.is_none() {
            let download = workspace.host.download(repository, commit, path);
            content = download.map_err(|why| format!("{self} is not in {CACHE}, and cannot be downloaded: {why}"))?;
            content.iter().for_each(|content| workspace.add(&cached, content.clone()));
        }
        Ok((self, cached, content))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => f.write_str(path),
            Self::Remote { repository, commit, path } => write!(f, "{repository}/{path}@{commit}"),
        }
    }
}
