//! Hidden comments by which our own items are found again. The sanitiser keeps the agent from writing any.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tollgate_github::{Error, GitHub};

use super::Run;
use crate::catalog::{Kind, keys};
use crate::config::Output;
use crate::folder::sha256;
use crate::item::Item;
use crate::{Context, check};

const STAMP: &str = "tollgate-item: ";
const EXPIRY: &str = "- [x] expires <!-- gh-aw-expires: ";

pub(super) fn mark(name: &str, value: &str) -> String {
    format!("<!-- {name}: {} -->", value.replace(['>', '\n', '\r'], "_"))
}

pub(super) fn workflow(id: &str) -> String {
    mark("gh-aw-workflow-id", id)
}

/// Around a workflow's own section of a body. Unlike the other marks, these have no space after the colon.
pub(super) fn island(id: &str) -> [String; 2] {
    ["gh-aw-island-start", "gh-aw-island-end"].map(|name| mark(name, id).replacen(": ", ":", 1))
}

/// What the items that replace one another have in common.
pub(super) fn series(output: &Output<'_>, context: &Context) -> String {
    output
        .text(&keys::CLOSE_OLDER_KEY)
        .map_or_else(|| workflow(&context.workflow_id), |key| mark("gh-aw-close-key", key))
}

/// A person keeps the item by clearing the box.
pub(super) fn expiry(now: Timestamp, hours: u32) -> Option<String> {
    let end = now.checked_add(SignedDuration::from_hours(hours.into())).ok()?;
    Some(format!("> {EXPIRY}{end:.3} --> on {}", end.strftime("%Y-%m-%d %H:%M UTC")))
}

pub(super) fn has_expired(body: &str, now: Timestamp) -> bool {
    let end = body.rsplit_once(EXPIRY).and_then(|(_, rest)| rest.split_once(" -->")?.0.parse::<Timestamp>().ok());
    end.is_some_and(|end| end <= now)
}

/// The lines of a body that have to outlive its replacement.
pub(super) fn lasting(body: &str) -> Vec<&str> {
    let lasts = |line: &&str| {
        (line.contains("<!-- gh-aw-") && !line.contains("gh-aw-island")) || line.starts_with("<!-- tollgate-")
    };
    body.lines().filter(lasts).rev().take(20).collect::<Vec<_>>().into_iter().rev().collect()
}

/// Names one write of one run.
#[derive(Clone, Debug)]
pub(super) struct Stamp {
    run: String,
    attempt: u64,
    /// Which write of the run it is: the nth of this tool to this place.
    slot: String,
    pub(super) ordinal: u64,
    content: String,
}

impl Stamp {
    pub(super) fn new(context: &Context, place: &str, ordinal: u64, content: &str) -> Self {
        let short = |text: &str| sha256(text.as_bytes())[..10].to_owned();
        let slot = short(&format!("{}\n{}\n{place}\n{ordinal}", context.workflow_id, context.run_id));
        let run = context.run_id.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Self { run, attempt: context.run_attempt, content: short(&format!("{slot}{content}")), slot, ordinal }
    }

    /// The stamp as a trailer of a commit message.
    pub(super) fn line(&self) -> String {
        format!("{STAMP}{} {} {} {}", self.run, self.slot, self.attempt, self.content)
    }

    pub(super) fn comment(&self) -> String {
        format!("<!-- {} -->", self.line())
    }

    /// The same each time this write is tried, and unlike any other's.
    pub(super) fn suffix(&self) -> &str {
        &self.content
    }

    /// When all jobs are re-run the agent words things anew, so an earlier attempt's write counts whatever it said.
    /// Within one attempt the words must match, since a matrix runs one workflow several times.
    pub(super) fn is_in(&self, text: &str) -> bool {
        text.split(&format!("{STAMP}{} {} ", self.run, self.slot)).skip(1).any(|rest| {
            let mut words = rest.split_whitespace();
            let attempt = words.next().and_then(|attempt| attempt.parse::<u64>().ok());
            attempt.is_some_and(|attempt| attempt < self.attempt) || words.next() == Some(&self.content)
        })
    }

    pub(super) fn shares_run_with(&self, text: &str) -> bool {
        text.contains(&format!("{STAMP}{} ", self.run))
    }
}

impl Run<'_> {
    pub(super) fn stamp(&mut self, output: &Output<'_>, items: &[&Item]) -> Stamp {
        let target = items.first().and_then(|item| check::target(output, item, self.context).ok());
        let (repository, item) =
            target.map(|target| (target.repository.to_lowercase(), target.item)).unwrap_or_default();
        let workflow = items
            .first()
            .and_then(|item| item.text("workflow_name"))
            .filter(|_| output.r#type.kind == Kind::DispatchWorkflow);
        let within = item.map(|item| item.to_string()).or(workflow.map(String::from)).unwrap_or_default();
        let place = format!("{} {repository} {within}", output.r#type.name);
        let ordinal = self.ordinals.entry(place.clone()).or_default();
        *ordinal += 1;
        Stamp::new(self.context, &place, *ordinal, &json!(items).to_string())
    }
}

pub(super) fn body(item: &Value) -> &str {
    item["body"].as_str().unwrap_or_default()
}

/// Those of `items` whose body is `wanted` and that this token wrote. Anyone can type a marker.
pub(super) async fn ours(
    github: &GitHub,
    mut items: Vec<Value>,
    wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Value>, Error> {
    items.retain(|item| wanted(body(item)));
    if items.iter().any(|item| item["viewerDidAuthor"].is_null()) {
        let viewer = github.viewer().await?;
        items.retain(|item| item["user"]["login"] == viewer);
    } else {
        items.retain(|item| item["viewerDidAuthor"] == true);
    }
    Ok(items)
}
