//! On a person's machine, the scratch folder holds one project's files at a time.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::Command;

use super::Scratch;
use crate::files::{self, failed};

/// Keeps other projects out until it is dropped.
pub struct Tenancy {
    /// It names the project, and was last written when a run ended.
    record: File,
    project: String,
}

impl Tenancy {
    /// Moves the last project's files into `store`, and this one's back from there. Files that the user has added since
    /// the last run stay. `project` is a file name, of the same length for all. The rest is as in [`Scratch::create`].
    pub fn take(root: &Path, user: u32, unswept: &Path, store: &Path, project: &str) -> io::Result<Self> {
        let path = store.join("project");
        let record = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let record = record.map_err(failed(&path))?;
        let is_alone = record.try_lock().is_ok();
        let last = io::read_to_string(&record)?;
        if !is_alone && last != project {
            return Err(failed(root)(io::Error::other("another project's workflow is using it; wait for that to end")));
        }
        if !last.is_empty() && last != project {
            let was_killed = unswept.exists();
            Scratch::create(root, user, unswept)?;
            // A program can set any time on a file but this one.
            let changed = |about: &Metadata| (about.ctime(), about.ctime_nsec());
            let (mut added, ended) = (files::walk(root)?, changed(&record.metadata()?));
            added.retain(|(_, about)| !was_killed && changed(about) > ended);
            let (theirs, ours) = (store.join(last), store.join(project));
            move_all(root, &theirs)?;
            move_all(&ours, root)?;
            added.iter().try_for_each(|(path, _)| move_one(&theirs.join(path), &root.join(path)))?;
        }
        record.write_all_at(project.as_bytes(), 0)?;
        record.lock_shared()?;
        Ok(Self { record, project: project.into() })
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        drop(self.record.write_all_at(self.project.as_bytes(), 0));
    }
}

fn move_all(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(from).map_err(failed(from))?;
    let entries = fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()?;
    entries.iter().try_for_each(|entry| move_one(&entry.path(), &to.join(entry.file_name())))
}

/// The two are often on different file systems.
fn move_one(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed(to))?;
    let moved = Command::new("mv").args(["-fT", "--"]).args([from, to]).output()?;
    moved
        .status
        .success()
        .then_some(())
        .ok_or_else(|| failed(from)(io::Error::other(format!("it cannot be moved to {to:?}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_finds_its_own_files_and_what_the_user_added() {
        let folder = tempfile::tempdir().unwrap();
        let (root, store) = (folder.path().join("scratch"), folder.path());
        let take =
            |project| Tenancy::take(&root, store.metadata().unwrap().uid(), &store.join("unswept"), store, project);
        let names = || Vec::from_iter(files::walk(&root).unwrap().into_iter().map(|(path, _)| path));

        let first = take("a").unwrap();
        files::write(&root.join("memory/of-a"), b"").unwrap();
        assert!(take("a").is_ok() && take("b").is_err());
        drop(first);
        // The file system's clock moves in steps.
        std::thread::sleep(std::time::Duration::from_millis(50));
        files::write(&root.join("agent/for-b"), b"").unwrap();

        for (project, file) in [("b", "agent/for-b"), ("a", "memory/of-a")] {
            // A child that another test is starting can hold the lock for a moment.
            let retry =
                |_| take(project).inspect_err(|_| std::thread::sleep(std::time::Duration::from_millis(50))).ok();
            let _tenancy = (0..100).find_map(retry).unwrap();
            assert_eq!(names(), [Path::new(file)]);
        }
    }
}
