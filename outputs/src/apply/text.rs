//! The titles, labels and bodies that are posted.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tollgate_github::Error;

use super::step::{Step, has_name};
use super::{Entry, Run, Status, marks, order};
use crate::catalog::{Kind, keys};
use crate::config::Output;
use crate::item::Item;
use crate::sanitize::{Field, Format, is_closing_phrase};
use crate::template;

/// GitHub's limit on a body.
pub(super) const MAX_BODY: usize = 65_536;
const FOOTER: &str = "> Written by an AI agent in [{workflow_name}]({run_url})";
const DISCLOSURE: &str = "> An AI agent wrote this.";

pub(crate) fn title(output: &Output<'_>, item: &Item) -> String {
    let (prefix, title) =
        (output.text(&keys::TITLE_PREFIX).unwrap_or_default(), item.text("title").unwrap_or_default());
    let title = title
        .strip_prefix(prefix.trim_end())
        .filter(|rest| rest.starts_with(' ') || !prefix.ends_with(' '))
        .map_or(title, str::trim_start);
    // `[docs]` would otherwise run into the first word.
    let gap = if prefix.ends_with([']', ':']) { " " } else { "" };
    format!("{prefix}{gap}{title}").chars().take(256).collect()
}

pub(crate) fn labels<'a>(output: &Output<'a>, item: &'a Item) -> Vec<&'a str> {
    let mut labels = output.list(&keys::LABELS);
    for label in item.names("labels") {
        if !has_name(&labels, label) {
            labels.push(label);
        }
    }
    labels
}

/// The text that Tollgate puts around the agent's.
#[derive(Default)]
pub(super) struct Frame<'a> {
    pub(super) before: &'a str,
    pub(super) after: &'a str,
    /// Characters that the text has to share the body with.
    pub(super) taken: usize,
    /// The text goes into someone else's item, which must not come to look like one of this workflow's.
    pub(super) is_in_other_item: bool,
}

impl Step<'_> {
    /// The agent's text as it is posted, in at most `limit` characters.
    pub(super) fn agent_text(&self, text: &str, limit: usize) -> String {
        self.agent_text_as(Format::Markdown, text, limit)
    }

    /// The agent's message, with this step's stamp among its trailers.
    pub(super) fn commit_message(&self, message: &str) -> String {
        with_trailer(&self.agent_text_as(Format::CommitMessage, message, MAX_BODY), &self.stamp.line())
    }

    fn agent_text_as(&self, format: Format, text: &str, limit: usize) -> String {
        let Run { sanitizer, released, .. } = self.run;
        let restores_keywords = self.output.flag(&keys::NORMALIZE_KEYWORDS);
        let text = sanitizer.unwrap_spans(&self.run.with_numbers(text, &self.repository), |inner| {
            (restores_keywords && is_closing_phrase(inner))
                || inner.strip_prefix('@').is_some_and(|name| released.contains(&name.to_lowercase()))
        });
        sanitizer.fit(&text, Field { limit, format, repository: &self.repository }, &mut BTreeSet::new())
    }

    pub(super) fn body(&self) -> String {
        self.framed(self.item.text("body").unwrap_or_default(), &Frame::default())
    }

    pub(super) fn framed(&self, text: &str, frame: &Frame<'_>) -> String {
        let Run { config, context, .. } = self.run;
        let message = |name| config.message(name, context, &[]).unwrap_or_default();
        let disclosure = match message("disclosure-header") {
            flag if flag == "true" => DISCLOSURE.into(),
            flag if flag == "false" => String::new(),
            own => own,
        };
        let footer = match self.output.choice(&keys::FOOTER) {
            "none" => String::new(),
            "if-body" if text.is_empty() => String::new(),
            _ => config.message("footer", context, &[]).unwrap_or_else(|| template::fill(FOOTER, context, &[])),
        };
        let expiry =
            self.output.hours(&keys::EXPIRES).and_then(|hours| marks::expiry(context.now, hours)).unwrap_or_default();
        let mut hidden = Vec::new();
        if !frame.is_in_other_item {
            hidden.push(marks::workflow(&context.workflow_id));
            hidden.extend(context.tracker_id.as_ref().map(|id| marks::mark("gh-aw-tracker-id", id)));
            hidden.extend(self.output.text(&keys::CLOSE_OLDER_KEY).map(|_| marks::series(&self.output, context)));
        }
        hidden.push(self.stamp.comment());

        let head = paragraphs(&[&disclosure, &message("body-header"), frame.before]);
        let closing = [self.output.own(&keys::BODY_FOOTER), config.global().own(&keys::BODY_FOOTER)]
            .map(|own| template::fill(own.and_then(Value::as_str).unwrap_or_default(), context, &[]));
        let warning = if context.agent_failed {
            "> The agent's run failed after this, so its work may be incomplete."
        } else {
            ""
        };
        let tail = paragraphs(&[frame.after, warning, &closing[0], &closing[1], &footer, &expiry, &hidden.join("\n")]);
        let room = MAX_BODY.saturating_sub(head.chars().count() + tail.chars().count() + frame.taken + 16);
        paragraphs(&[&head, &self.agent_text(text, room.max(200)), &tail])
    }
}

/// Git reads trailers only in a message's last paragraph. The messages of several commits arrive as one, so the
/// credits of the earlier ones move there too.
fn with_trailer(message: &str, trailer: &str) -> String {
    let key = |line: &str| {
        let (key, _) = line.split_once(": ")?;
        key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-').then(|| key.to_ascii_lowercase())
    };
    let (mut body, mut trailers) = (Vec::new(), Vec::new());
    let parts = Vec::from_iter(message.split("\n\n"));
    for (index, part) in parts.iter().enumerate() {
        let is_last = index + 1 == parts.len();
        let is_trailer = |line: &str| {
            key(line).is_some_and(|key| is_last || key.ends_with("-by"))
                || (is_last && line.starts_with(' ') && !part.starts_with(' '))
        };
        if index > 0 && part.trim_matches('\n').lines().all(is_trailer) {
            part.lines().filter(|line| !line.is_empty()).for_each(|line| {
                trailers.extend((!trailers.contains(&line)).then_some(line));
            });
        } else {
            body.push(*part);
        }
    }
    trailers.push(trailer);
    paragraphs(&[&body.join("\n\n"), &trailers.join("\n")])
}

pub(super) fn paragraphs(parts: &[&str]) -> String {
    parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

impl Run<'_> {
    /// Puts numbers, and artifacts' URLs, in place of the temporary ids that have them.
    fn with_numbers(&self, text: &str, repository: &str) -> String {
        let meaning = |id: &str| {
            let artifact = self.uploaded.iter().find(|(item, _)| item.text("temporary_id") == Some(id));
            artifact.map(|(_, url)| (*url).to_owned()).or_else(|| Some(self.made.get(id)?.seen_from(repository)))
        };
        let mut parts = text.split('#');
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match order::leading_id(part).and_then(|id| Some((meaning(&id)?, id.len()))) {
                Some((meaning, length)) => filled.extend([&meaning, &part[length..]]),
                None => filled.extend(["#", part]),
            }
        }
        filled
    }

    /// When two items name each other, the first is posted before the second has a number.
    pub(super) async fn fill_in_numbers(&self) -> Vec<Entry> {
        let mut failures = Vec::new();
        for (kind, place) in self.unfinished.iter().filter(|(kind, _)| *kind != Kind::CreateDiscussion) {
            let Some(output) = self.config.output(*kind) else { continue };
            let fill = async {
                let github = self.clients.for_output(&output)?;
                let issue = github.get(&place.issue_path("")).await?;
                let filled = self.with_numbers(marks::body(&issue), &place.repository);
                if filled != marks::body(&issue) {
                    github.patch(&place.issue_path(""), json!({"body": filled})).await?;
                }
                Ok::<_, Error>(())
            };
            if let Err(error) = fill.await {
                let detail = format!("could not fill in the numbers in #{}: {error}", place.number);
                failures.push(Entry::new(&output.r#type.tool(), Status::Failed, &detail));
            }
        }
        failures
    }
}
