//! Copies a workflow and its imports from another repository, and brings the copy up to date.
//!
//! The copy's `source` key names the commit that it was taken from, which is the base when local edits are merged.

use std::collections::BTreeMap;
use std::fs;

use tollgate_compiler::{Files, Host};
use tollgate_github::{Git, GitError};

use super::bare_name;
use crate::Failure;
use crate::repository::{Checkout, WORKFLOWS};

const MAX_FILES: usize = 100;

#[derive(Clone, PartialEq)]
struct Source {
    repository: String,
    path: String,
    reference: String,
}

pub enum Update {
    /// It has no `source`.
    Local,
    Current,
    /// With the new commit, and the files that now hold conflict markers.
    Moved(String, Vec<String>),
}

impl Source {
    fn parse(text: &str) -> Result<Self, Failure> {
        let (location, reference) = text.split_once('@').unwrap_or((text, "HEAD"));
        let parts = Vec::from_iter(location.split('/'));
        if parts.len() < 3 || !is_plain(location) || !is_plain(reference) {
            return Err(Failure::usage(format!("{text:?} must be written OWNER/REPOSITORY/NAME, perhaps with @REF")));
        }
        Ok(Self { repository: parts[..2].join("/"), path: parts[2..].join("/"), reference: reference.into() })
    }

    fn at(&self, reference: &str, checkout: &Checkout) -> Result<Self, Failure> {
        let unknown = |why| Failure::usage(format!("{}@{reference} cannot be looked up: {why}", self.repository));
        Ok(Self { reference: checkout.commit(&self.repository, reference).map_err(unknown)?, ..self.clone() })
    }

    fn read(&self, path: &str, checkout: &Checkout) -> Result<Option<String>, Failure> {
        let bytes = checkout.download(&self.repository, &self.reference, path).map_err(Failure::usage)?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The workflow and all that it imports from its own repository, each by its path in ours.
    fn files(&self, own_path: &str, checkout: &Checkout) -> Result<BTreeMap<String, String>, Failure> {
        let missing = || Failure::usage(format!("{} has no {}", self.repository, self.path));
        let main = self.read(&self.path, checkout)?.ok_or_else(missing)?;
        let folder = self.path.rsplit_once('/').map_or(String::new(), |(folder, _)| format!("{folder}/"));
        let mut waiting = Vec::from_iter(imports(&main).into_iter().map(|name| (String::new(), name)));
        let mut files = BTreeMap::from([(own_path.to_owned(), main)]);
        while let Some((beside, name)) = waiting.pop().filter(|_| files.len() < MAX_FILES) {
            // As the compiler does, try beside the importing file and then beside the workflow.
            for relative in [format!("{beside}{name}"), name.clone()] {
                let is_rooted = relative.starts_with(".github/") || relative.starts_with(".agents/");
                let (theirs, ours) = if is_rooted {
                    (relative.clone(), relative.clone())
                } else {
                    (format!("{folder}{relative}"), format!("{WORKFLOWS}/{relative}"))
                };
                if files.contains_key(&ours) {
                    break;
                }
                let Some(text) = self.read(&theirs, checkout)? else { continue };
                let beside = relative.rsplit_once('/').map_or(String::new(), |(folder, _)| format!("{folder}/"));
                waiting.extend(imports(&text).into_iter().map(|name| (beside.clone(), name)));
                files.insert(ours, text);
                break;
            }
        }
        Ok(files)
    }

    /// `text` with this as its `source`, last in the frontmatter.
    fn stamp(&self, text: &str) -> String {
        let (text, line) =
            (without_source(text).0, format!("source: {}/{}@{}\n", self.repository, self.path, self.reference));
        let end = frontmatter_end(&text);
        if end == 0 { text } else { [&text[..end], &line, &text[end..]].concat() }
    }
}

fn is_plain(path: &str) -> bool {
    let is_name = |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c));
    path.split('/').all(|part| !matches!(part, "" | "." | "..") && is_name(part))
}

fn frontmatter_end(text: &str) -> usize {
    let has_frontmatter = text.trim_start_matches('\u{feff}').starts_with("---");
    text.find("\n---").filter(|_| has_frontmatter).map_or(0, |end| end + 1)
}

/// The text less its `source` line, and that key's value.
fn without_source(text: &str) -> (String, Option<String>) {
    let (head, body) = text.split_at(frontmatter_end(text));
    let (source, rest): (Vec<_>, Vec<_>) = head.split_inclusive('\n').partition(|line| line.starts_with("source:"));
    let value = source.first().map(|line| line["source:".len()..].trim().trim_matches(['"', '\'']).to_owned());
    (rest.concat() + body, value)
}

/// The Markdown files that are named under `imports` or by a directive. A remote one has an `@`, and is left out.
fn imports(text: &str) -> Vec<String> {
    let mut is_listing = false;
    let lines = text.lines().filter(|line| {
        is_listing =
            line.starts_with("imports:") || (is_listing && *line != "---" && line.starts_with([' ', '-', '#']));
        is_listing || (line.contains("{{#") && line.contains("import")) || line.starts_with("@include")
    });
    let words = lines.flat_map(|line| line.split([' ', '"', '\'', '[', ']', ',', '#', '}']));
    let names = words.map(|word| word.trim_start_matches("./").trim_start_matches('/'));
    names.filter(|name| name.ends_with(".md") && is_plain(name)).map(String::from).collect()
}

fn read_own(checkout: &Checkout, path: &str) -> Result<Option<String>, Failure> {
    Ok(checkout.read(path).map_err(Failure::usage)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// Gives the path of the new workflow. No file that is there already is replaced.
pub fn add(checkout: &Checkout, named: &str, name: Option<&str>) -> Result<String, Failure> {
    let asked = Source::parse(named)?;
    let mut source = asked.at(&asked.reference, checkout)?;
    if !source.path.ends_with(".md") {
        let usual = format!("workflows/{}.md", source.path);
        source.path = if source.read(&usual, checkout)?.is_some() { usual } else { format!(".github/{usual}") };
    }
    let path = format!("{WORKFLOWS}/{}.md", bare_name(name.unwrap_or(&source.path)));
    if read_own(checkout, &path)?.is_some() {
        return Err(Failure::usage(format!("{path} is already there. Use `tollgate update`, or give another --name.")));
    }
    for (file, text) in source.files(&path, checkout)? {
        match read_own(checkout, &file)? {
            Some(own) if own != text => eprintln!("warning: {file} is kept, though {} has another", source.repository),
            Some(_) => {}
            None => {
                checkout.write(&file, if file == path { source.stamp(&text) } else { text }.as_bytes())?;
                eprintln!("wrote {file}");
            }
        }
    }
    Ok(path)
}

/// Moves the workflow at `path` to the commit that `reference` is at now.
pub fn update(checkout: &Checkout, path: &str, reference: &str) -> Result<Update, Failure> {
    let text = read_own(checkout, path)?.ok_or_else(|| Failure::usage(format!("there is no {path}")))?;
    let Some(old) = without_source(&text).1.map(|source| Source::parse(&source)).transpose()? else {
        return Ok(Update::Local);
    };
    let new = old.at(reference, checkout)?;
    if new == old {
        return Ok(Update::Current);
    }
    let (bases, mut merged, mut conflicts) = (old.files(path, checkout)?, Vec::new(), Vec::new());
    for (file, theirs) in new.files(path, checkout)? {
        let ours = read_own(checkout, &file)?.unwrap_or_else(|| theirs.clone());
        let versions = [&ours, bases.get(&file).unwrap_or(&String::new()), &theirs].map(|text| without_source(text).0);
        let (text, is_clean) =
            merge(&versions).map_err(|error| Failure::internal(format!("{file} cannot be merged: {error}")))?;
        conflicts.extend((!is_clean).then(|| file.clone()));
        merged.push((if file == path { new.stamp(&text) } else { text }, file));
    }
    merged.iter().try_for_each(|(text, file)| checkout.write(file, text.as_bytes()))?;
    Ok(Update::Moved(new.reference, conflicts))
}

/// Merges ours, the base and theirs, and says whether that went without a conflict.
fn merge(versions: &[String; 3]) -> Result<(String, bool), GitError> {
    let folder = tempfile::tempdir()?;
    for (name, text) in ["yours", "base", "upstream"].into_iter().zip(versions) {
        fs::write(folder.path().join(name), text.replace("\r\n", "\n"))?;
    }
    let is_clean = match Git::at(folder.path()).run(&["merge-file", "yours", "base", "upstream"]) {
        // Git says nothing of a conflict, and explains any other failure.
        Err(GitError::Failed { stderr, .. }) if stderr.is_empty() => false,
        result => result.map(|_| true)?,
    };
    let ending = if versions[0].contains("\r\n") { "\r\n" } else { "\n" };
    Ok((fs::read_to_string(folder.path().join("yours"))?.replace('\n', ending), is_clean))
}
