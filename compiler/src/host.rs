//! The files and the network, as the compiler sees them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tollgate_policy::Catalogue;

use crate::{Diagnostic, Severity};

/// Where tags and branches are tied to commits. gh-aw uses the same file.
pub const PINS_FILE: &str = ".github/aw/actions-lock.json";

pub trait Files {
    /// `path` starts at the repository's root and has no `..`. `None`: there is no such file.
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic>;

    fn get(&self, https_url: &str) -> Result<Vec<u8>, Diagnostic>;
}

pub trait Host: Files {
    /// `owner/name`, so that repositories do not all pick the same minute. It may be empty.
    fn slug(&self) -> &str {
        ""
    }

    /// Whether the user has accepted that nothing is looked up.
    fn is_offline(&self) -> bool {
        false
    }

    /// The paths of the files in a folder.
    fn list(&self, _folder: &str) -> Vec<String> {
        Vec::new()
    }

    /// Where a file is in the repository, once links are followed.
    fn follow_links(&self, _path: &str) -> Option<String> {
        None
    }

    /// A catalogue with the `wanted` ecosystems, none of which is built in.
    fn catalogue(&self, wanted: &BTreeSet<String>) -> Result<Catalogue, Diagnostic>;

    /// The commit that a tag or branch of `owner/name` is at.
    fn commit(&self, repository: &str, reference: &str) -> Result<String, Diagnostic>;

    fn download(&self, repository: &str, commit: &str, path: &str) -> Result<Option<Vec<u8>>, Diagnostic>;
}

/// The repository, with the files that this compile would add to it.
pub(crate) struct Workspace<'a> {
    pub host: &'a dyn Host,
    added: RefCell<BTreeMap<String, Vec<u8>>>,
}

impl<'a> Workspace<'a> {
    /// How bad it is that a tag cannot be tied to a commit. Whoever can move the tag could run code in the job.
    pub(crate) fn unpinned(&self) -> (Severity, String) {
        let is_offline = self.host.is_offline();
        let way_out = if is_offline { "" } else { ". To leave it unpinned, pass --offline" };
        let hint = format!("write its commit, or compile once with access to GitHub to record it in {PINS_FILE}");
        (Severity::error_if(!is_offline), hint + way_out)
    }

    pub(crate) fn new(host: &'a dyn Host) -> Self {
        Self { host, added: RefCell::default() }
    }

    pub(crate) fn add(&self, path: &str, content: Vec<u8>) {
        self.added.borrow_mut().insert(path.into(), content);
    }

    pub(crate) fn into_added(self) -> BTreeMap<String, Vec<u8>> {
        self.added.into_inner()
    }

    /// An empty object if there is no such file.
    pub(crate) fn read_json(&self, path: &str) -> Result<Value, Diagnostic> {
        let Some(bytes) = self.read(path)? else { return Ok(json!({})) };
        let parsed = serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes));
        parsed.map(Value::Object).map_err(|error| format!("{path} is damaged ({error}); repair or delete it").into())
    }

    pub(crate) fn add_json(&self, path: &str, value: &Value) {
        self.add(path, format!("{value:#}\n").into());
    }

    /// The commit on record for `name@reference`. A name is a repository, perhaps with an action's folder.
    pub(crate) fn pinned(&self, name: &str, reference: &str) -> Result<Option<String>, Diagnostic> {
        let pins = self.read_json(PINS_FILE)?;
        Ok(pins["entries"][format!("{name}@{reference}")]["sha"].as_str().filter(|it| is_commit(it)).map(String::from))
    }

    /// The commit that `reference` is, is on record for, or is at now.
    pub(crate) fn commit(&self, name: &str, reference: &str) -> Result<String, Diagnostic> {
        let known = if is_commit(reference) { Some(reference.into()) } else { self.pinned(name, reference)? };
        known.map_or_else(|| self.pin(name, reference), Ok)
    }

    /// Asks GitHub and records the answer, so that later compiles agree and need no network.
    pub(crate) fn pin(&self, name: &str, reference: &str) -> Result<String, Diagnostic> {
        let commit = self.host.commit(&Vec::from_iter(name.split('/').take(2)).join("/"), reference)?;
        if !is_commit(&commit) {
            return Err("the answer is not a commit".into());
        }
        let mut pins = self.read_json(PINS_FILE)?;
        let mut entries = pins["entries"].as_object().cloned().unwrap_or_default();
        entries.insert(format!("{name}@{reference}"), json!({"repo": name, "version": reference, "sha": commit}));
        pins["entries"] = entries.into();
        self.add_json(PINS_FILE, &pins);
        Ok(commit)
    }
}

impl Files for Workspace<'_> {
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        self.added.borrow().get(path).map_or_else(|| self.host.read(path), |content| Ok(Some(content.clone())))
    }

    fn get(&self, https_url: &str) -> Result<Vec<u8>, Diagnostic> {
        self.host.get(https_url)
    }
}

/// `owner/name/path@ref`. The path may be empty.
pub(crate) struct Remote {
    pub repository: String,
    pub path: String,
    pub reference: String,
}

impl Remote {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (location, reference) = text.trim().split_once('@')?;
        let parts = Vec::from_iter(location.split('/'));
        let (repository, path) = parts.split_at_checked(2)?;
        let is_plain = |part: &str| is_made_of(part, "-_.+") && !matches!(part, "." | "..");
        let remote = Self { repository: repository.join("/"), path: path.join("/"), reference: reference.into() };
        location.split('/').chain(reference.split('/')).all(is_plain).then_some(remote)
    }
}

pub(crate) fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Letters, digits and the given marks.
pub(crate) fn is_made_of(text: &str, marks: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}
