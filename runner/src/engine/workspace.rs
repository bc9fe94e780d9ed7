//! The launcher's dealings with the workspace, which an agent may have written.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::read_text;
use super::shell::quote;
use crate::Failure;
use crate::session::Session;

pub(super) struct Workspace {
    pub(super) root: PathBuf,
}

impl Workspace {
    pub(super) fn current() -> Result<Self, Failure> {
        let root = Path::new(".").canonicalize();
        Ok(Self { root: root.map_err(|error| Failure::usage(format!("the working directory is gone: {error}")))? })
    }

    /// An existing path that the user named. One that starts in the workspace must not be led out of it by a link.
    pub(super) fn locate(&self, what: &str, path: &str) -> Result<String, Failure> {
        let refuse = |why: &dyn std::fmt::Display| Failure::usage(format!("the {what} {path} cannot be used: {why}"));
        let (named, found) = (self.root.join(path), Path::new(path).canonicalize().map_err(|error| refuse(&error))?);
        let is_ours = named.starts_with(&self.root) && !named.iter().any(|part| part == "..");
        if is_ours && !found.starts_with(&self.root) {
            return Err(refuse(&format_args!(
                "it leads out of the workspace; name {} if you mean it",
                found.display()
            )));
        }
        Ok(found.to_string_lossy().into_owned())
    }

    /// A plain file in the workspace or in one of `folders`.
    pub(super) fn read(&self, path: &str, folders: &[String]) -> Option<String> {
        let found = Path::new(path).canonicalize().ok().filter(|found| found.is_file())?;
        let is_inside = found.starts_with(&self.root) || folders.iter().any(|folder| found.starts_with(folder));
        is_inside.then(|| File::open(found).and_then(read_text).ok())?
    }

    /// Notes how `paths` are now, before a definition's files are put there.
    pub(super) fn remember(&self, paths: &[String]) -> Result<Undo, Failure> {
        let mut undo = Undo { paths: paths.iter().map(PathBuf::from).collect(), ..Undo::default() };
        for path in paths {
            let missing: Vec<_> =
                Path::new(path).ancestors().take_while(|path| path.symlink_metadata().is_err()).collect();
            if let Some((_, parents)) = missing.split_first() {
                undo.script += &format!("rm -rf {}\n", quote(path));
                undo.script
                    .extend(parents.iter().map(|parent| format!("rmdir {} 2>&-\n", quote(&parent.to_string_lossy()))));
            } else if !Path::new(path).is_dir() {
                let content = self.read(path, &[]).and_then(|_| std::fs::read(path).ok());
                let content =
                    content.ok_or_else(|| Failure::usage(format!("the engine must replace {path}; move it away")))?;
                let copy = format!("/run/tollgate/original-{}", undo.originals.len());
                undo.script += &format!("cat {copy} >{}\n", quote(path));
                undo.originals.push((copy.into(), content));
            }
        }
        Ok(undo)
    }
}

#[derive(Default)]
pub(super) struct Undo {
    script: String,
    paths: Vec<PathBuf>,
    originals: Vec<(PathBuf, Vec<u8>)>,
}

impl Undo {
    /// Runs in a sandbox, since the agent may have put links where the files were.
    pub(super) fn apply(self, session: &Session) -> Result<(), Failure> {
        if self.script.is_empty() {
            return Ok(());
        }
        let mut spec = session.spec(["/bin/sh", "-c", &self.script].map(Into::into).into())?;
        spec.files.extend(self.originals);
        spec.rewritten = self.paths;
        spec.stdin = File::open("/dev/null").ok().map(Into::into);
        session.execute(spec).map(drop)
    }
}
