//! The output types, and the parts that several of them share.

mod issues;
mod pulls;
mod reports;
mod repository;

use super::arguments::Form::{
    Choice, CommitMessage, Flag, Inputs, Line, Markdown, Name, Names, Number, Reference, TemporaryId,
};
use super::arguments::{Argument, BODY_LIMIT, internal, optional, required};
use super::keys::*;
use super::{Kind, Reach, Subject, Type};

const TEXT: Argument = required("body", Markdown(1, BODY_LIMIT), "The text, in Markdown");
const CLOSING_TEXT: Argument = optional("body", Markdown(0, BODY_LIMIT), "A closing comment, in Markdown");
const HEADLINE: Argument = required("title", Line(128), "The title, at most 128 characters");
const EXTRA_LABELS: Argument = optional("labels", Names(128), "Labels, besides those that are always added");
const TEMPORARY_ID: Argument = optional(
    "temporary_id",
    TemporaryId,
    "`aw_` and 3 to 12 letters or digits. Later calls can use it as a number, and as #aw_… in text",
);
const NEW_ITEM: &[Key] = &[TITLE_PREFIX, LABELS, ALLOWED_LABELS, EXPIRES, CLOSE_OLDER_KEY];
const NEW_TITLE: Argument = optional("title", Line(128), "The new title");
const NEW_TEXT: Argument = optional("body", Markdown(0, BODY_LIMIT), "New text, in Markdown");
const PLACING: Argument = optional(
    "operation",
    Choice(&["append", "prepend", "replace", "replace-island"]),
    "Where the text goes. `replace-island` rewrites this workflow's own section",
);

pub(crate) fn types() -> impl Iterator<Item = &'static Type> {
    [issues::TYPES, pulls::TYPES, repository::TYPES, reports::TYPES].into_iter().flatten()
}
