//! `/tmp/gh-aw`, which a workflow's steps share with the agent.

mod tenancy;

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tollgate_outputs::Context;

pub use self::tenancy::Tenancy;
use crate::files::{self, failed};

pub const FOLDER: &str = "/tmp/gh-aw";
pub const PROMPT_COPY: &str = "aw-prompts/prompt.txt";

pub struct Scratch {
    root: PathBuf,
    unswept: PathBuf,
    /// What the workflow's own steps made, such as the links of a virtual environment.
    known: BTreeSet<SpecialFile>,
}

/// A link with its target, or a pipe or socket.
type SpecialFile = (PathBuf, Option<PathBuf>);

impl Scratch {
    /// Makes the folder, or takes over one that belongs to `user`. The file `unswept` is there from the start of an
    /// agent until its links have been removed. If an earlier run was killed between the two, all links go.
    pub fn create(root: &Path, user: u32, unswept: &Path) -> io::Result<()> {
        fs::create_dir_all(root).map_err(failed(root))?;
        let about = root.symlink_metadata().map_err(failed(root))?;
        if !about.is_dir() || about.uid() != user {
            return Err(failed(root)(io::Error::other(
                "it is a link or belongs to another user; have its owner or root remove it",
            )));
        }
        if unswept.exists() {
            Self { root: root.into(), unswept: unswept.into(), known: BTreeSet::new() }.sweep()?;
        }
        fs::create_dir_all(root.join("agent")).map_err(failed(root))
    }

    /// Call it just before the agent starts.
    pub fn hand_over(root: &Path, unswept: &Path, prompt: &str) -> io::Result<Self> {
        let copy = root.join(PROMPT_COPY);
        files::renew(copy.parent().unwrap_or(root))?;
        files::write(&copy, prompt.as_bytes())?;
        files::write(unswept, b"")?;
        Ok(Self { root: root.into(), unswept: unswept.into(), known: special_files(root)? })
    }

    /// Removes the agent's links, pipes and sockets, since a later step would follow them with the job's rights.
    /// Gives their number.
    pub fn sweep(self) -> io::Result<usize> {
        let remove = |found: BTreeSet<SpecialFile>| {
            let paths: Vec<_> = found.difference(&self.known).map(|(path, _)| self.root.join(path)).collect();
            paths.iter().try_for_each(|path| fs::remove_file(path).map_err(failed(path))).map(|()| paths.len())
        };
        // No link may be left, whatever else is lost.
        let count = special_files(&self.root).and_then(remove).inspect_err(|_| drop(files::renew(&self.root)))?;
        // Another run on this machine may have removed it.
        drop(fs::remove_file(&self.unswept));
        Ok(count)
    }
}

/// Puts what the agent's job has made where gh-aw leaves it, which is where later steps and jobs look.
pub fn publish(root: &Path, artifact: &Path, names: impl IntoIterator<Item: AsRef<Path>>) -> io::Result<()> {
    for name in names {
        let (original, link) = (artifact.join(&name), root.join(&name));
        drop(fs::remove_file(&link).or_else(|_| fs::remove_dir_all(&link)));
        // A step that edits the file, to take a secret out, edits what is uploaded.
        let linked = fs::hard_link(&original, &link).or_else(|_| std::os::unix::fs::symlink(&original, &link));
        linked.map_err(failed(&link))?;
    }
    Ok(())
}

/// Copies the agent's own files into the artifact. Call it after the folder has been swept.
pub fn keep_files(root: &Path, artifact: &Path, context: &Context) -> Result<(), crate::Error> {
    crate::memory::copy(&root.join("agent"), &artifact.join("agent"), files::escape, Some(context))
}

fn special_files(root: &Path) -> io::Result<BTreeSet<SpecialFile>> {
    let special = files::walk(root)?.into_iter().filter(|(_, about)| !about.is_file());
    Ok(special.map(|(path, _)| (path.clone(), fs::read_link(root.join(path)).ok())).collect())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn only_the_links_that_the_steps_made_outlive_the_agent() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        symlink("kept", at("by-step")).unwrap();
        symlink("kept", at("repointed")).unwrap();
        let (unswept, user) = (at("unswept"), folder.path().metadata().unwrap().uid());
        Scratch::create(folder.path(), user, &unswept).unwrap();
        let scratch = Scratch::hand_over(folder.path(), &unswept, "prompt").unwrap();

        fs::remove_file(at("repointed")).unwrap();
        symlink("elsewhere", at("repointed")).unwrap();
        fs::create_dir(at("closed")).unwrap();
        symlink("elsewhere", at("closed/by-agent")).unwrap();
        fs::set_permissions(at("closed"), fs::Permissions::from_mode(0o000)).unwrap();

        assert_eq!(scratch.sweep().unwrap(), 2);
        assert!(at("by-step").is_symlink() && !at("repointed").is_symlink() && !at("closed/by-agent").is_symlink());

        let _killed_run = Scratch::hand_over(folder.path(), &unswept, "prompt").unwrap();
        Scratch::create(folder.path(), user, &unswept).unwrap();
        assert!(!at("by-step").is_symlink());
    }

    #[test]
    fn a_folder_too_deep_to_name_hides_no_link() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        let scratch = Scratch::hand_over(folder.path(), &at("unswept"), "prompt").unwrap();
        fs::create_dir(at("inner")).unwrap();
        ["link", "inner/link"].iter().for_each(|name| symlink("elsewhere", at(name)).unwrap());
        for _ in 0..40 {
            fs::create_dir(at("outer")).unwrap();
            fs::rename(at("inner"), at("outer").join("x".repeat(200))).unwrap();
            fs::rename(at("outer"), at("inner")).unwrap();
        }
        assert_eq!(scratch.sweep().unwrap(), 2);
        assert!(at(PROMPT_COPY).exists());
    }
}
