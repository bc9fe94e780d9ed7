//! Where a credential may write.

use tollgate_diagnostics::Diagnostic;

use super::git::{BadPush, is_ref};
use super::rest::Change;
use super::{UploadDenial, Write, repository_at};
use crate::glob;

/// A list that is `None` narrows nothing. In both, `*` stands for anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// In lower case.
    pub repositories: Option<Vec<String>>,
    /// Whole names, such as `refs/heads/agent/*`.
    pub refs: Option<Vec<String>>,
}

impl Scope {
    /// Takes a repository as people copy it: by name or by URL, with or without `.git`.
    pub(crate) fn repository(text: &str) -> Result<String, Diagnostic> {
        let text = text.trim();
        let name = repository_at(
            text.split_once("://").map_or(text, |(_, rest)| rest.split_once('/').map_or("", |(_, path)| path)),
        );
        let is_part =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-*".contains(c));
        if name.contains('/') && name.split('/').all(is_part) {
            return Ok(name);
        }
        Err(Diagnostic::new("this is not a repository").hint("write it like `acme/web`, or `acme/*`"))
    }

    pub(crate) fn branch(text: &str) -> Result<String, Diagnostic> {
        let name = if text.trim().starts_with("refs/") {
            text.trim().to_owned()
        } else {
            format!("refs/heads/{}", text.trim())
        };
        if is_ref(&name.replace('*', "x")) {
            return Ok(name);
        }
        Err(Diagnostic::new("this is not a branch").hint("write it like `agent/*`, or `refs/tags/*` for tags"))
    }

    /// `credential` is this scope's owner, for the message.
    pub fn check(&self, credential: &str, write: &Write) -> Result<(), UploadDenial> {
        let is_narrow = self.repositories.is_some() || self.refs.is_some();
        // Where every ref is granted, a request need not say which one it changes.
        let holds_refs = self.refs.as_ref().is_some_and(|refs| refs.iter().all(|pattern| pattern != "refs/*"));
        let outside =
            |what: String, remedy: String| UploadDenial::OutOfScope { credential: credential.to_owned(), what, remedy };
        let lacks = |patterns: &Option<Vec<String>>, name: &str| {
            patterns.as_ref().is_some_and(|patterns| !patterns.iter().any(|pattern| glob::matches(pattern, name)))
        };
        let (repository, refs) = match write {
            Write::Push { push: Err(bad), .. } if is_narrow || *bad != BadPush::Signed => {
                return Err(UploadDenial::UnreadablePush(*bad));
            }
            _ if !is_narrow => return Ok(()),
            Write::Push { push: Ok(push), .. } if push.has_options && holds_refs => {
                return Err(outside(
                    "send push options, which can merge into another branch".into(),
                    "push without -o".into(),
                ));
            }
            Write::Push { repository, push: Ok(push) } => (repository, &push.refs[..]),
            Write::Rest { repository, change: Change::Ref(name) } => (repository, std::slice::from_ref(name)),
            Write::Rest { change: Change::UnnamedRef, .. } if holds_refs => {
                let remedy = "name the branch in the request's JSON, or push with git";
                return Err(outside("change a ref that the request does not name".into(), remedy.into()));
            }
            Write::PushStart { repository }
            | Write::Lfs { repository }
            | Write::Rest { repository, change: Change::NoRef | Change::UnnamedRef } => (repository, &[][..]),
            Write::Mutation { rest_call } => {
                let remedy = format!("use the REST call ({rest_call}), as with `gh api`");
                return Err(outside("send a GraphQL mutation, whose ids hide the repository".into(), remedy));
            }
            Write::Rest { change: Change::Administration, .. } | Write::Push { .. } | Write::Other => {
                let remedy = "it is held to the code, issues and pull requests of its `repositories` and `branches`";
                return Err(outside(
                    "make this change".into(),
                    format!("{remedy}, and needs both keys removed for more"),
                ));
            }
        };
        if lacks(&self.repositories, repository) {
            return Err(outside(
                format!("write to {repository:.200}"),
                "add that to its `repositories` to allow it".into(),
            ));
        }
        let Some(name) = refs.iter().find(|name| lacks(&self.refs, name) || !is_ref(name)) else { return Ok(()) };
        let allowed = Vec::from_iter(self.refs.iter().flatten().map(|pattern| short(pattern))).join(", ");
        Err(outside(
            format!("change {:.200}", short(name)),
            format!("use one of its `branches` ({allowed}), or add to them"),
        ))
    }
}

/// A branch by its own name, and any other ref whole.
fn short(name: &str) -> &str {
    name.strip_prefix("refs/heads/").unwrap_or(name)
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.repositories.as_ref().map_or("any repository".to_owned(), |names| names.join(", ")))?;
        self.refs
            .iter()
            .try_for_each(|refs| write!(f, " on {}", Vec::from_iter(refs.iter().map(|name| short(name))).join(", ")))
    }
}
