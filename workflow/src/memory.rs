//! Files that outlive a run: in the Actions cache, or on a branch.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tollgate_github::{Git, GitError, Remote};
use tollgate_outputs::{Change, Context, file_has_token_shape, glob, holds_known_secret};
use tollgate_plan::{CacheMemory, Memory, RepoMemory};

use crate::Error;
use crate::files::{self, escape, failed, unescape};

const MAX_FILES: u64 = 100_000;
const MAX_BYTES: u64 = 1 << 30;
const PUSH_ATTEMPTS: usize = 3;

fn stored(artifact: &Path, kind: &str, id: &str) -> PathBuf {
    artifact.join("memory").join(kind).join(id)
}

/// Present once the folder has been collected, even an empty one, which an artifact would lose.
fn receipt(artifact: &Path, kind: &str, id: &str) -> PathBuf {
    stored(artifact, kind, &format!("{id}.collected"))
}

/// Holds the commit that the agent's copy came from.
fn base_file(artifact: &Path, id: &str) -> PathBuf {
    stored(artifact, "repo", &format!("{id}.base"))
}

pub fn make_folders(memory: &Memory) -> Result<(), Error> {
    let folders = memory.cache.iter().map(CacheMemory::folder).chain(memory.repo.iter().map(RepoMemory::folder));
    for folder in folders.map(PathBuf::from) {
        fs::create_dir_all(&folder).map_err(failed(&folder))?;
        // We save only plain files, but a cache may have come from elsewhere.
        let others = files::walk(&folder)?.into_iter().filter(|(_, about)| !about.is_file());
        others.map(|(path, _)| folder.join(path)).try_for_each(|path| fs::remove_file(&path).map_err(failed(&path)))?;
    }
    Ok(())
}

/// Copies what the agent left into the artifact. Call it after the scratch folder has been swept.
pub fn collect(memory: &Memory, artifact: &Path, context: &Context) -> Result<(), Error> {
    let caches =
        memory.cache.iter().filter(|cache| !cache.restore_only).map(|cache| ("cache", &cache.id, cache.folder()));
    for (kind, id, folder) in caches.chain(memory.repo.iter().map(|repo| ("repo", &repo.id, repo.folder()))) {
        copy(folder.as_ref(), &stored(artifact, kind, id), escape, Some(context))?;
        files::write(&receipt(artifact, kind, id), b"\n")?;
    }
    Ok(())
}

/// Every collected file, each after its name, for threat detection to read.
pub(crate) fn as_text(artifact: &Path) -> Result<Vec<u8>, Error> {
    let (root, mut text) = (artifact.join("memory"), Vec::new());
    // KIND/ID/FILE: the notes beside the folders are our own.
    for (path, _) in files::walk(&root)?.into_iter().filter(|(path, _)| path.iter().count() > 2) {
        text.extend(
            [format!("\n==> {} <==\n", unescape(&path).display()).into(), files::read(&root.join(path))?].concat(),
        );
    }
    Ok(text)
}

/// Plain files only, and nothing that git would take for a repository. With `job`, no secret or token either.
pub(crate) fn copy(from: &Path, to: &Path, rename: fn(&Path) -> PathBuf, job: Option<&Context>) -> Result<(), Error> {
    let is_git = |path: &Path| path.iter().any(|part| part.eq_ignore_ascii_case(".git"));
    let mut found = files::walk(from)?;
    found.retain(|(path, about)| about.is_file() && !is_git(path));
    within(found.len() as u64, "files", MAX_FILES, "the limit")?;
    within(found.iter().fold(0, |sum, (_, about)| sum.saturating_add(about.len())), "bytes", MAX_BYTES, "the limit")?;
    files::renew(to)?;
    let holds_secret = |bytes: &[u8]| {
        job.is_some_and(|job| holds_known_secret(&String::from_utf8_lossy(bytes), job) || file_has_token_shape(bytes))
    };
    for (path, _) in found {
        let bytes = files::read(&from.join(&path))?;
        if holds_secret(path.as_os_str().as_encoded_bytes()) {
            return Err(Error::Secret("a file's name".into()));
        } else if holds_secret(&bytes) {
            return Err(Error::Secret(format!("{:?}", path.as_os_str())));
        }
        files::write(&to.join(rename(&path)), &bytes)?;
    }
    Ok(())
}

fn check_extension(path: &str, allowed: &[String]) -> Result<(), Error> {
    let fits = |extension: &String| {
        path.to_lowercase().ends_with(&format!(".{}", extension.trim_start_matches('.').to_lowercase()))
    };
    if allowed.is_empty() || allowed.iter().any(fits) {
        return Ok(());
    }
    Err(Error::NotAllowed(path.into(), format!("does not end in one of `allowed-extensions`: {}", allowed.join(", "))))
}

fn require_collected(artifact: &Path, kind: &str, id: &str) -> Result<PathBuf, Error> {
    files::read(&receipt(artifact, kind, id)).map_err(|_| Error::NotCollected)?;
    Ok(stored(artifact, kind, id))
}

/// Puts a checked cache where `actions/cache/save` finds it.
pub fn stage_cache(cache: &CacheMemory, artifact: &Path) -> Result<(), Error> {
    let source = require_collected(artifact, "cache", &cache.id)?;
    files::walk(&source)?
        .iter()
        .try_for_each(|(path, _)| check_extension(&path.to_string_lossy(), &cache.allowed_extensions))?;
    copy(&source, cache.folder().as_ref(), unescape, None)
}

/// A memory's branch, in a bare repository of our own.
pub struct Branch<'a> {
    memory: &'a RepoMemory,
    url: String,
    git: Git,
    folder: TempDir,
}

impl<'a> Branch<'a> {
    pub fn open(memory: &'a RepoMemory, remote: &Remote, context: &Context) -> Result<Self, Error> {
        let repository = memory.repository.as_deref().unwrap_or(&context.repository);
        let url = remote.url(&format!("{repository}{}", if memory.wiki { ".wiki" } else { "" }));
        let folder = tempfile::tempdir()?;
        let git =
            Git::bare(folder.path()).signed_in(remote).set("core.symlinks", "false").set("core.fileMode", "false");
        git.run(&["init", "--quiet", "--bare"])?;
        // The agent's `.gitattributes` must not start a filter or change a byte.
        let attributes = "* -filter -text -ident -working-tree-encoding diff merge\n";
        // Where two runs add lines at the same place in a log or in notes, both are right.
        let by_line =
            String::from_iter(["jsonl", "ndjson", "md", "txt", "csv", "log"].map(|it| format!("*.{it} merge=union\n")));
        files::write(&folder.path().join("info/attributes"), (attributes.to_owned() + &by_line).as_bytes())?;
        Ok(Self { memory, url, git, folder })
    }

    /// `None`: the branch is yet to be made.
    fn fetch(&self) -> Result<Option<String>, GitError> {
        let name = format!("refs/heads/{}", self.memory.branch);
        if self.git.run(&["ls-remote", "--", &self.url, &name])?.is_empty() {
            return Ok(None);
        }
        self.git.run(&["fetch", "--quiet", "--no-tags", "--", &self.url, &name])?;
        self.git.run(&["rev-parse", "FETCH_HEAD"]).map(Some)
    }

    /// Fills `target` with the branch's files, and notes their commit in the artifact.
    pub fn restore(&self, target: &Path, artifact: &Path) -> Result<(), Error> {
        files::renew(target)?;
        let tip = self.fetch()?;
        if let Some(tip) = &tip {
            self.git.with("GIT_WORK_TREE", target).run(&["read-tree", "--reset", "-u", tip])?;
        }
        Ok(files::write(&base_file(artifact, &self.memory.id), tip.unwrap_or_default().as_bytes())?)
    }

    /// Merges the agent's changes into the branch as it is now. Gives the number of files that it changed.
    pub fn save(&self, artifact: &Path, message: &str) -> Result<usize, Error> {
        let mut tip = self.fetch()?;
        let (own, changes) = self.changes(artifact)?;
        let git = &self.git;
        for attempt in (1..=PUSH_ATTEMPTS).filter(|_| !changes.is_empty()) {
            let merge =
                ["merge-tree", "--write-tree", "--allow-unrelated-histories", tip.as_ref().unwrap_or(&own), &own];
            let tree = git.run(&merge).map_err(Error::Conflict)?;
            if tip.as_ref().is_some_and(|tip| git.run(&["diff-tree", "--quiet", tip, &tree]).is_ok()) {
                return Ok(0);
            }
            let parent = tip.iter().flat_map(|tip| ["-p", tip]);
            let commit = git.run(&Vec::from_iter(["commit-tree", &tree, "-m", message].into_iter().chain(parent)))?;
            match git.run(&["push", "--quiet", "--", &self.url, &format!("{commit}:refs/heads/{}", self.memory.branch)])
            {
                Ok(_) => break,
                Err(error) if attempt == PUSH_ATTEMPTS => return Err(error.into()),
                Err(_) => tip = self.fetch()?,
            }
        }
        Ok(changes.len())
    }

    /// Also gives a commit that has them, on top of the one that the agent started from.
    fn changes(&self, artifact: &Path) -> Result<(String, Vec<Change>), Error> {
        let (memory, work) = (self.memory, self.folder.path().join("work"));
        copy(&require_collected(artifact, "repo", &memory.id)?, &work, unescape, None)?;
        let base = match String::from_utf8_lossy(&files::read(&base_file(artifact, &memory.id))?).into_owned() {
            none if none.is_empty() => self.git.run(&["commit-tree", &self.git.run(&["mktree"])?, "-m", "Empty"])?,
            commit if commit.bytes().all(|byte| byte.is_ascii_hexdigit()) => commit,
            _ => return Err(Error::NotCollected),
        };
        self.git.run(&["read-tree", &base])?;
        self.git.with("GIT_WORK_TREE", &work).run(&["add", "--all", "--force"])?;
        let tree = self.git.run(&["write-tree"])?;
        let raw = self.git.feed(&["diff-tree", "-r", "-z", "--no-renames", &base, &tree], &[])?;
        let unreadable = |_| Error::NotAllowed(memory.id.clone(), "has a file whose name is not UTF-8".into());
        let (changes, _) = Change::parse_list(&raw).map_err(unreadable)?;
        let patch = self.git.feed(&["diff-tree", "-r", "--patch", "--unified=0", "--no-renames", &base, &tree], &[])?;
        let sizes: Vec<_> = files::walk(&work)?.into_iter().map(|(path, about)| (path, about.len())).collect();
        check_limits(memory, &changes, &sizes, added_bytes(&patch))?;
        Ok((self.git.run(&["commit-tree", &tree, "-p", &base, "-m", "Changed"])?, changes))
    }
}

fn added_bytes(patch: &[u8]) -> u64 {
    let mut in_hunk = false;
    let added = patch.split(|byte| *byte == b'\n').filter(|line| {
        in_hunk = line.starts_with(b"@@") || (in_hunk && !line.starts_with(b"diff "));
        in_hunk && line.starts_with(b"+")
    });
    added.map(|line| line.len() as u64).sum()
}

fn check_limits(memory: &RepoMemory, changes: &[Change], sizes: &[(PathBuf, u64)], added: u64) -> Result<(), Error> {
    // A pattern with no folder in it fits a file in any folder.
    let widen = |glob: &String| if glob.contains('/') { glob.clone() } else { format!("**/{glob}") };
    let globs: Vec<_> = memory.file_globs.iter().map(widen).collect();
    let globs: Vec<_> = globs.iter().map(String::as_str).collect();
    for Change { path, .. } in changes {
        let refuse = |why: String| Err(Error::NotAllowed(path.clone(), why));
        // Pushed with a person's token, a workflow on this branch would start.
        if path.to_lowercase().starts_with(".github/") {
            return refuse("is in `.github`, where GitHub would act on it".into());
        }
        check_extension(path, &memory.allowed_extensions)?;
        if !globs.is_empty()
            && !glob::any_path(&globs, path)
            && !glob::any_path(&globs, &format!("{}/{path}", memory.branch))
        {
            return refuse(format!("does not fit `file-glob`: {}", memory.file_globs.join(", ")));
        }
        if sizes.iter().any(|(file, size)| file == Path::new(path) && *size > memory.max_file_size) {
            return refuse(format!("is larger than `max-file-size`, {} bytes", memory.max_file_size));
        }
    }
    within(changes.len() as u64, "changed files", memory.max_file_count, "`max-file-count`")?;
    within(added, "new bytes", memory.max_patch_size, "`max-patch-size`")
}

fn within(found: u64, what: &'static str, most: u64, limit: &'static str) -> Result<(), Error> {
    if found > most { Err(Error::OverLimit { what, found, limit, most }) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::context;

    struct Scene {
        root: TempDir,
        memory: RepoMemory,
    }

    impl Scene {
        fn new() -> Self {
            let root = tempfile::tempdir().unwrap();
            Git::at(root.path()).run(&["init", "-q", "--bare", "acme/shop.git"]).unwrap();
            let limits =
                RepoMemory { max_file_size: 100, max_file_count: 3, max_patch_size: 120, ..RepoMemory::default() };
            Self {
                root,
                memory: RepoMemory {
                    id: "default".into(),
                    branch: "memory/triage".into(),
                    file_globs: vec!["*.md".into()],
                    ..limits
                },
            }
        }

        fn branch(&self) -> Branch<'_> {
            let remote = Remote { server_url: self.root.path().display().to_string(), token: "".into() };
            Branch::open(&self.memory, &remote, &context("schedule", serde_json::json!({}))).unwrap()
        }

        /// Starts a run whose agent writes `files`, and gives its artifact.
        fn run(&self, name: &str, files: &[(&str, &str)]) -> PathBuf {
            let (folder, artifact) = (self.root.path().join(name), self.root.path().join(format!("{name}-artifact")));
            self.branch().restore(&folder, &artifact).unwrap();
            files.iter().for_each(|(path, text)| files::write(&folder.join(path), text.as_bytes()).unwrap());
            std::os::unix::fs::symlink(self.root.path().join("acme/shop.git/HEAD"), folder.join("link.md")).unwrap();
            copy(&folder, &stored(&artifact, "repo", "default"), escape, None).unwrap();
            files::write(&receipt(&artifact, "repo", "default"), b"").unwrap();
            artifact
        }
    }

    #[test]
    fn runs_side_by_side_keep_each_other_s_files_and_no_links() {
        let scene = Scene::new();
        let (first, second) = (scene.run("first", &[("a.md", "a")]), scene.run("second", &[("deep/b.md", "b")]));
        assert_eq!([&first, &second, &second].map(|artifact| scene.branch().save(artifact, "m").unwrap()), [1, 1, 0]);
        let kept = files::walk(&stored(&scene.run("third", &[]), "repo", "default")).unwrap();
        assert_eq!(kept.iter().map(|(path, _)| path.to_str().unwrap()).collect::<Vec<_>>(), ["a.md", "deep/b.md"]);
    }

    #[test]
    fn a_change_past_a_limit_is_refused_by_its_name() {
        let (scene, long) = (Scene::new(), "x".repeat(101));
        let cases: [(&str, &[(&str, &str)]); 5] = [
            ("GitHub would act", &[(".github/workflows/a.md", "x")]),
            ("file-glob", &[("run.sh", "x")]),
            ("max-file-size", &[("a.md", &long)]),
            ("max-file-count", &[("a.md", "x"), ("b.md", "x"), ("c.md", "x"), ("d.md", "x")]),
            ("max-patch-size", &[("a.md", &long[..70]), ("b.md", &long[..70])]),
        ];
        for (limit, files) in cases {
            assert!(
                scene.branch().save(&scene.run(limit, files), "m").unwrap_err().to_string().contains(limit),
                "{limit}"
            );
        }
    }

    #[test]
    fn two_runs_changes_to_one_file_are_both_kept_or_the_later_fails() {
        let mut scene = Scene::new();
        scene.memory.file_globs.clear();
        let save = |artifact: &PathBuf| scene.branch().save(artifact, "m");
        save(&scene.run("start", &[("a.md", "old\n"), ("b.json", "0")])).unwrap();
        let first = scene.run("first", &[("a.md", "old\none\n"), ("b.json", "1")]);
        let (second, third) = (scene.run("second", &[("a.md", "old\ntwo\n")]), scene.run("third", &[("b.json", "3")]));
        assert!(save(&first).is_ok() && save(&second).is_ok() && matches!(save(&third), Err(Error::Conflict(_))));
        let kept = stored(&scene.run("last", &[]), "repo", "default");
        assert_eq!(
            ["a.md", "b.json"].map(|name| fs::read_to_string(kept.join(name)).unwrap()),
            ["old\none\ntwo\n", "1"]
        );
    }

    #[test]
    fn a_secret_of_the_job_does_not_reach_the_artifact() {
        let (folder, mut job) = (tempfile::tempdir().unwrap(), context("schedule", serde_json::json!({})));
        job.secrets.push("made-up-secret".into());
        let (from, to) = (folder.path().join("from"), folder.path().join("to"));
        files::write(&from.join("notes"), b"\0it is made-up-secret").unwrap();
        assert!(matches!(copy(&from, &to, escape, Some(&job)), Err(Error::Secret(_))) && !to.join("notes").exists());
    }

    #[test]
    fn nor_does_a_token_in_a_file_or_in_its_name() {
        let (token, job) = (concat!("ghp", "_R7kQ2mZx9LpW4vTn8YcB3hJd6FsG1aUe5NoX"), context("schedule", ().into()));
        for (name, text, place) in [("notes", token, "\"notes\""), (token, token, "a file's name")] {
            let folder = tempfile::tempdir().unwrap();
            let (from, to) = (folder.path().join("from"), folder.path().join("to"));
            files::write(&from.join(name), text.as_bytes()).unwrap();
            let refusal = copy(&from, &to, escape, Some(&job)).unwrap_err().to_string();
            assert!(refusal.starts_with(place) && !refusal.contains(token) && !to.join(name).exists(), "{refusal}");
        }
    }
}
