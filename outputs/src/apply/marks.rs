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

/// Names one write of one run by what it says, so the order of the agent's calls does not matter.
#[derive(Clone, Debug)]
pub(super) struct Stamp {
    run: String,
    attempt: u64,
    /// What stays the same if a later attempt words this write anew.
    slot: String,
    /// Other writes of this attempt have the same slot, so it does not tell which is which.
    shares_slot: bool,
    content: String,
    /// This is the attempt's nth write of this tool to this target.
    pub(super) ordinal: u64,
}

impl Stamp {
    /// With no `subject`, only the same content is the same write.
    pub(super) fn new(context: &Context, target: &str, subject: Option<&str>, content: &str) -> Self {
        let Context { workflow_id, run_id, call_id, .. } = context;
        let hash =
            |text| sha256(format!("{workflow_id}\n{run_id}\n{call_id}\n{target}\n{text}").as_bytes())[..10].to_owned();
        let run = run_id.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let (slot, content) = (hash(subject.unwrap_or(content)), hash(content));
        Self { run, attempt: context.run_attempt, slot, shares_slot: false, content, ordinal: 1 }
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

    /// Whether `text` has this very write, or an earlier attempt's wording of it.
    pub(super) fn is_in(&self, text: &str) -> bool {
        self.is_exactly_in(text) || (!self.shares_slot && self.had_slot_in(text))
    }

    /// Whether an earlier attempt wrote `text` in this slot.
    pub(super) fn had_slot_in(&self, text: &str) -> bool {
        let is_earlier = |attempt: &str| attempt.parse().is_ok_and(|attempt: u64| attempt < self.attempt);
        self.of_this_run(text).any(|[slot, attempt, _]| slot == self.slot && is_earlier(attempt))
    }

    pub(super) fn is_exactly_in(&self, text: &str) -> bool {
        self.of_this_run(text).any(|[.., content]| content == self.content)
    }

    /// The slot, attempt and content of each stamp of this run in `text`.
    fn of_this_run<'t>(&self, text: &'t str) -> impl Iterator<Item = [&'t str; 3]> {
        text.split(STAMP).skip(1).filter_map(|rest| {
            let mut words = rest.split_whitespace();
            words.next().filter(|run| *run == self.run)?;
            Some([words.next()?, words.next()?, words.next()?])
        })
    }

    /// Which of this token's `posts` an earlier try of this write made. If several could be its earlier wording, as
    /// in a matrix, none is taken for it.
    pub(super) fn find(&self, mut posts: Vec<Value>) -> Option<Value> {
        posts.retain(|post| self.is_in(body(post)));
        let exact = posts.iter().position(|post| self.is_exactly_in(body(post)));
        exact.or((posts.len() == 1).then_some(0)).map(|index| posts.swap_remove(index))
    }

    pub(super) fn shares_run_with(&self, text: &str) -> bool {
        text.contains(&format!("{STAMP}{} ", self.run))
    }
}

impl Run<'_> {
    pub(super) fn stamp(&mut self, batch: &[(usize, &Item)]) -> Option<Stamp> {
        let (first, config) = (batch.first()?.1, self.config);
        let output = &config.output_for(&first.tool)?;
        let target = check::target(output, first, self.context).ok();
        let (repository, item) =
            target.map(|target| (target.repository.to_lowercase(), target.item)).unwrap_or_default();
        let workflow = first.text("workflow_name").filter(|_| output.r#type.kind == Kind::DispatchWorkflow);
        let within = item.map(|item| item.to_string()).or(workflow.map(String::from)).unwrap_or_default();
        let place = format!("{} {repository} {within}", output.r#type.name);
        let mut contents = Vec::from_iter(batch.iter().map(|(_, item)| {
            json!(Vec::from_iter(item.arguments.iter().filter(|(name, _)| *name != "temporary_id"))).to_string()
        }));
        contents.sort();
        let content = contents.concat();
        let mut count = |key: String| *self.counts.entry(key).and_modify(|count| *count += 1).or_insert(1);
        let (ordinal, copy) = (count(place.clone()), count(format!("{place} {content}")));
        let shares_slot = output.r#type.kind == Kind::AddComment && output.max() > 1;
        let subject = self.subject(output, first).or(shares_slot.then(String::new));
        let stamp = Stamp::new(self.context, &place, subject.as_deref(), &format!("{copy} {content}"));
        Some(Stamp { ordinal, shares_slot, ..stamp })
    }

    /// What makes a write the same as an earlier attempt's although its words differ.
    fn subject(&self, output: &Output<'_>, item: &Item) -> Option<String> {
        let arguments = match output.r#type.kind {
            // A run has only one of these.
            Kind::AddComment | Kind::CreateIssue | Kind::CreateDiscussion if output.max() == 1 => [].as_slice(),
            Kind::CreateIssue | Kind::CreateDiscussion => &["title"],
            Kind::CreatePullRequest | Kind::Push if !item.names("files").is_empty() => &["patch", "base"],
            _ => return None,
        };
        let subject = |item: &Item| json!(Vec::from_iter(arguments.iter().map(|name| item.text(name)))).to_string();
        let alike = self.items.iter().filter(|other| other.tool == item.tool && subject(other) == subject(item));
        (alike.count() == 1).then(|| subject(item))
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
