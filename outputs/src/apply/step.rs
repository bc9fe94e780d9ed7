//! One item on its way to GitHub, and the look-ups that handlers share.

use serde_json::Value;
use tollgate_github::{Error, GitHub, encode};

use super::marks::{self, Stamp};
use super::{Run, Status};
use crate::catalog::{Kind, keys};
use crate::check::{self, Reference};
use crate::config::Output;
use crate::error::refuse;
use crate::item::Item;

/// How far back a list is read.
pub(super) const MAX_LISTED: usize = 3000;

/// An issue, pull request or discussion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ItemRef {
    pub(super) repository: String,
    pub(super) number: u64,
}

impl ItemRef {
    pub(super) fn issue_path(&self, rest: &str) -> String {
        format!("/repos/{}/issues/{}{rest}", self.repository, self.number)
    }

    pub(super) fn pull_path(&self, rest: &str) -> String {
        format!("/repos/{}/pulls/{}{rest}", self.repository, self.number)
    }

    /// As text in `repository` refers to it.
    pub(super) fn seen_from(&self, repository: &str) -> String {
        let is_near = self.repository.eq_ignore_ascii_case(repository);
        format!("{}#{}", if is_near { "" } else { &self.repository }, self.number)
    }
}

/// What a step has done so far. It outlasts a failure, so that the report can say how far the step got.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) notes: Vec<String>,
    pub(super) url: Option<String>,
    pub(super) made: Option<ItemRef>,
    /// `made` is an existing item that is not this workflow's.
    pub(super) is_borrowed: bool,
    pub(super) outputs: Vec<(&'static str, String)>,
    /// Members of the batch that could not go with the rest, by position.
    pub(super) left_out: Vec<(usize, String)>,
}

pub(super) struct Step<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) output: Output<'a>,
    pub(super) item: &'a Item,
    pub(super) batch: &'a [&'a Item],
    pub(super) github: &'a GitHub,
    pub(super) repository: String,
    /// The number of the item that is the target, if there is one.
    pub(super) number: Option<u64>,
    pub(super) stamp: Stamp,
    pub(super) progress: Progress,
}

impl<'a> Step<'a> {
    pub(super) fn new(
        run: &'a Run<'a>,
        output: Output<'a>,
        batch: &'a [&'a Item],
        stamp: Stamp,
    ) -> Result<Self, Error> {
        let item = *batch.first().ok_or("there is no item")?;
        let target = check::target(&output, item, run.context)?;
        if target.repository.is_empty() && output.needs_token() {
            return Err("the repository is not known; set GITHUB_REPOSITORY".into());
        }
        let github = match output.r#type.kind {
            // The job's own token has no permission for these types, not even to look an issue up.
            Kind::AssignToAgent | Kind::CreateAgentSession => run.clients.for_coding_agent(&output)?,
            _ => run.clients.for_output(&output)?,
        };
        let mut step = Self {
            run,
            output,
            item,
            batch,
            github,
            repository: target.repository,
            number: None,
            stamp,
            progress: Progress::default(),
        };
        if let Some(reference) = target.item {
            // Otherwise the agent could reach any issue by copying its title.
            if matches!(&reference, Reference::Temporary(id) if run.borrowed.contains(id))
                && output.text(&keys::TARGET) != Some("*")
            {
                return refuse!("{reference} stands for an issue that this workflow did not open");
            }
            step.number = Some(step.resolve(&reference)?.number);
        }
        Ok(step)
    }

    /// A temporary id cannot carry one output into a repository that only another may use.
    pub(super) fn resolve(&self, reference: &Reference) -> Result<ItemRef, Error> {
        match reference {
            Reference::Number(number) => Ok(self.item_ref(*number)),
            Reference::Temporary(id) => match self.run.made.get(id) {
                Some(place) if place.repository.eq_ignore_ascii_case(&self.repository) => Ok(place.clone()),
                Some(place) => {
                    refuse!("{reference} is in {}, not in {}", place.repository, self.repository)
                }
                None => refuse!("nothing was created with the temporary id {reference}"),
            },
        }
    }

    pub(super) fn argument_item(&self, name: &str) -> Result<Option<ItemRef>, Error> {
        Reference::of(self.item, name).map(|reference| self.resolve(&reference)).transpose()
    }

    pub(super) fn item_ref(&self, number: u64) -> ItemRef {
        ItemRef { repository: self.repository.clone(), number }
    }

    pub(super) fn path(&self, rest: &str) -> String {
        format!("/repos/{}{rest}", self.repository)
    }

    pub(super) async fn post(&self, rest: &str, body: Value) -> Result<Value, Error> {
        self.github.post(&self.path(rest), body).await
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.progress.notes.contains(&note) {
            self.progress.notes.push(note);
        }
    }

    /// For a side task: GitHub's refusal is reported, and the item still counts as applied.
    pub(super) fn optional<T>(&mut self, task: &str, result: Result<T, Error>) -> Result<(), Error> {
        match result {
            Err(error) if error.is_transient() || matches!(error, Error::RateLimited(_)) => return Err(error),
            Err(error) => self.note(format!("could not {task}: {error}")),
            Ok(_) => {}
        }
        Ok(())
    }

    pub(super) fn link(&mut self, written: &Value) {
        self.progress.url = written["html_url"].as_str().or(written["url"].as_str()).map(String::from);
    }

    /// Records a new issue, pull request or discussion.
    pub(super) fn opened(&mut self, noun: &str, created: &Value) -> Result<ItemRef, Error> {
        let place = self.item_ref(created["number"].as_u64().ok_or("GitHub's reply has no number")?);
        self.link(created);
        self.note(format!("opened {noun} {}", place.seen_from(&self.run.context.repository)));
        self.progress.made = Some(place.clone());
        Ok(place)
    }

    /// Sets a pair of step outputs: `value`, and the link.
    pub(super) fn publish(&mut self, [name, url_name]: [&'static str; 2], value: impl ToString) {
        self.progress
            .outputs
            .extend([(name, value.to_string()), (url_name, self.progress.url.clone().unwrap_or_default())]);
    }

    /// The issue or pull request that an earlier try of this step opened.
    pub(super) async fn earlier_issue(&self) -> Result<Option<Value>, Error> {
        // A run can be repeated for 30 days, but within one attempt it is among the newest.
        let limit = if self.run.context.run_attempt > 1 { MAX_LISTED } else { 100 };
        let issues = own_issues(self.github, &self.repository, "all", limit).await?;
        let oldest = issues.get(MAX_LISTED - 1).and_then(|issue| issue["created_at"].as_str()?.parse().ok());
        let is_cut = oldest.is_some_and(|oldest| self.run.context.now.duration_since(oldest).as_hours() < 30 * 24);
        unless_cut(self.stamp.find(issues), is_cut)
    }

    pub(super) async fn earlier_post(&self, listed: &[Value]) -> Result<Option<Value>, Error> {
        let ours = marks::ours(self.github, listed.to_vec(), |text| self.stamp.is_in(text)).await?;
        unless_cut(self.stamp.find(ours), listed.len() >= MAX_LISTED)
    }

    /// The entry of the list at `path` that an earlier try of this step wrote, or else a new one.
    pub(super) async fn post_once(&self, listed: &[Value], path: &str, body: Value) -> Result<(Status, Value), Error> {
        match self.earlier_post(listed).await? {
            Some(earlier) => Ok((Status::Already, earlier)),
            None => Ok((Status::Applied, self.github.post(path, body).await?)),
        }
    }

    pub(super) async fn default_branch(&self) -> Result<String, Error> {
        Ok(text(&self.github.get(&self.path("")).await?["default_branch"])?.into())
    }
}

/// What is not in a list that was cut may still be there.
fn unless_cut(found: Option<Value>, is_cut: bool) -> Result<Option<Value>, Error> {
    match found {
        None if is_cut => {
            Err(format!("there are more than {MAX_LISTED} entries, so this might be posted twice").into())
        }
        found => Ok(found),
    }
}

/// The issues and pull requests that this token opened, the newest first.
pub(super) async fn own_issues(
    github: &GitHub,
    repository: &str,
    state: &str,
    limit: usize,
) -> Result<Vec<Value>, Error> {
    let viewer = github.viewer().await?;
    let path =
        format!("/repos/{repository}/issues?creator={}&state={state}&sort=created&direction=desc", encode(viewer));
    let mut issues = github.list(&path, limit).await?;
    issues.retain(|issue| issue["user"]["login"] == viewer);
    Ok(issues)
}

pub(super) fn is_pull(issue: &Value) -> bool {
    issue["pull_request"].is_object()
}

/// A part of GitHub's reply that has to be there.
pub(super) fn text(value: &Value) -> Result<&str, Error> {
    value.as_str().ok_or_else(|| "GitHub's reply lacks a field that it should have".into())
}

/// The `field` of each entry of a REST list or a GraphQL connection.
pub(super) fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let entries = list.as_array().or(list["nodes"].as_array());
    entries.into_iter().flatten().filter_map(|entry| entry[field].as_str()).collect()
}

pub(super) fn has_name(names: &[&str], name: &str) -> bool {
    let name = name.to_lowercase();
    names.iter().any(|other| other.to_lowercase() == name)
}
