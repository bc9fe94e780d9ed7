//! Where a request may land.

use serde_json::Value;

use crate::catalog::{Reach, Subject, keys};
use crate::config::Output;
use crate::config::coerce::is_repository;
use crate::error::{Refusal, refuse};
use crate::item::{Item, quoted};
use crate::{Context, ItemKind, glob};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reference {
    Number(u64),
    Temporary(String),
}

impl Reference {
    pub(crate) fn of(item: &Item, argument: &str) -> Option<Self> {
        match item.arguments.get(argument)? {
            Value::String(id) => Some(Self::Temporary(id.clone())),
            number => number.as_u64().map(Self::Number),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target {
    pub(crate) repository: String,
    /// `None` in a local run without an event. That can be previewed, but not applied.
    pub(crate) item: Option<Reference>,
}

pub(crate) fn repository(output: &Output<'_>, item: &Item, context: &Context) -> Result<String, Refusal> {
    let configured = output.text(&keys::TARGET_REPO);
    let usual = configured.filter(|name| *name != "*").unwrap_or(&context.repository);
    let Some(named) = item.text("repo").map(str::trim).filter(|named| !named.is_empty()) else {
        return Ok(usual.into());
    };
    let owner = usual.split('/').next().unwrap_or_default();
    let named = if named.contains('/') { named.to_owned() } else { format!("{owner}/{named}") };
    if named.eq_ignore_ascii_case(usual) {
        Ok(usual.into())
    } else if is_repository(&named)
        && (configured == Some("*") || glob::any_name(&output.list(&keys::ALLOWED_REPOS), &named))
    {
        Ok(named)
    } else {
        refuse!("the repository {} is not allowed; leave `repo` out to use {usual}", quoted(&named))
    }
}

pub(crate) fn target(output: &Output<'_>, item: &Item, context: &Context) -> Result<Target, Refusal> {
    let repository = repository(output, item, context)?;
    let Reach::Item(argument, _) = output.r#type.reach else { return Ok(Target { repository, item: None }) };
    let given = Reference::of(item, argument);
    let trigger = context.trigger.filter(|_| context.is_own(&repository));
    let is_free = output.text(&keys::TARGET) == Some("*");
    let fixed = output.count(&keys::TARGET);
    let number = match (given, fixed.or(trigger.map(|trigger| trigger.number))) {
        // What this run made is its own to add to.
        (Some(id @ Reference::Temporary(_)), _) if fixed.is_none() => return Ok(Target { repository, item: Some(id) }),
        (Some(Reference::Number(number)), _) if is_free => number,
        (Some(given), Some(only)) if given != Reference::Number(only) => {
            return refuse!("the target can only be #{only}; leave `{argument}` out");
        }
        (_, Some(number)) => number,
        (_, None) if is_free => return Err(Refusal::Required(argument.into())),
        (_, None) if context.local && context.trigger.is_none() => return Ok(Target { repository, item: None }),
        (_, None) => {
            return refuse!("nothing in {repository} started this run, and the workflow does not set `target: \"*\"`");
        }
    };
    if let Some(kind) = trigger.filter(|trigger| trigger.number == number).and_then(|trigger| trigger.kind) {
        check_kind(output, kind, number)?;
    }
    Ok(Target { repository, item: Some(Reference::Number(number)) })
}

pub(crate) fn check_kind(output: &Output<'_>, kind: ItemKind, number: u64) -> Result<(), Refusal> {
    let (subject, key) = match kind {
        ItemKind::Issue => (Subject::Issue, keys::ISSUES),
        ItemKind::PullRequest => (Subject::PullRequest, keys::PULL_REQUESTS),
        ItemKind::Discussion => (Subject::Discussion, keys::DISCUSSIONS),
    };
    match output.r#type.reach {
        Reach::Item(_, wanted) if wanted == subject => Ok(()),
        Reach::Item(_, Subject::Any) | Reach::Repository if output.flag(&key) => Ok(()),
        _ if output.r#type.takes(&key) => {
            refuse!("{} #{number} needs `{}: true` in the workflow", kind.noun(), key.name)
        }
        _ => refuse!("this output cannot be used on {} #{number}", kind.noun()),
    }
}

impl std::fmt::Display for Reference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => write!(f, "#{number}"),
            Self::Temporary(id) => write!(f, "#{id}"),
        }
    }
}
