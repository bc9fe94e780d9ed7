//! Closes what has outlived its `expires`.

use tollgate_github::{Error, GitHub};

use super::discussions::{close_discussion_with_note, own_discussions};
use super::issues::{close_with_note, is_group_of};
use super::step::{ItemRef, MAX_LISTED, is_pull, own_issues};
use super::{Entry, Report, Run, Status, marks};
use crate::catalog::{Kind, keys};
use crate::{Context, Item, check};

const TOOL: &str = "expire";
const REASON: &str = "Closed because it has expired.";

/// For each kind in one sweep, to stay within GitHub's limits on writing.
const MAX_EXPIRED: usize = 30;

/// Closes the expired issues, pull requests and discussions that this token opened in the context's repository,
/// whichever workflow they came from. The token needs to write all three.
pub async fn close_expired(github: &GitHub, context: &Context) -> Report {
    let mut sweep = Sweep { github, context, repository: &context.repository, only_own: false, entries: Vec::new() };
    let results = [sweep.issues().await, sweep.discussions().await];
    let failures =
        results.into_iter().filter_map(Result::err).map(|error| Entry::new(TOOL, Status::Failed, &error.to_string()));
    Report { entries: sweep.entries.into_iter().chain(failures).collect(), ..Report::default() }
}

impl Run<'_> {
    /// A failure here is reported, but is not this run's.
    pub(super) async fn close_own_expired(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for output in
            self.config.outputs().filter(|output| !output.is_staged() && output.hours(&keys::EXPIRES).is_some())
        {
            let close = async {
                let repository = &check::repository(&output, &Item::default(), self.context)?;
                let github = self.clients.for_output(&output)?;
                let mut sweep =
                    Sweep { github, context: self.context, repository, only_own: true, entries: Vec::new() };
                let is_discussion = output.r#type.kind == Kind::CreateDiscussion;
                let discussions = if is_discussion { sweep.discussions().await } else { Ok(()) };
                let issues =
                    if !is_discussion || output.flag(&keys::FALLBACK_TO_ISSUE) { sweep.issues().await } else { Ok(()) };
                entries.append(&mut sweep.entries);
                discussions.and(issues)
            };
            if let Err(error) = close.await {
                entries.push(Entry::new(TOOL, Status::Skipped, &format!("could not close expired items: {error}")));
            }
        }
        entries
    }
}

struct Sweep<'a> {
    github: &'a GitHub,
    context: &'a Context,
    repository: &'a str,
    only_own: bool,
    entries: Vec<Entry>,
}

impl Sweep<'_> {
    fn is_due(&self, item: &serde_json::Value) -> bool {
        let (body, id) = (marks::body(item), &self.context.workflow_id);
        let has_open_children =
            item["sub_issues_summary"]["completed"].as_u64() < item["sub_issues_summary"]["total"].as_u64();
        marks::has_expired(body, self.context.now)
            && (!self.only_own || body.contains(&marks::workflow(id)) || is_group_of(body, id))
            && !has_open_children
    }

    async fn issues(&mut self) -> Result<(), Error> {
        let mut due = own_issues(self.github, self.repository, "open", MAX_LISTED).await?;
        due.retain(|issue| self.is_due(issue));
        for issue in due.iter().rev().take(MAX_EXPIRED) {
            let place =
                ItemRef { repository: self.repository.into(), number: issue["number"].as_u64().unwrap_or_default() };
            close_with_note(self.github, &place, is_pull(issue), REASON).await?;
            self.closed(issue);
        }
        Ok(())
    }

    async fn discussions(&mut self) -> Result<(), Error> {
        let mut due = own_discussions(self.github, self.repository, &["OPEN"], MAX_LISTED).await?;
        due.retain(|discussion| self.is_due(discussion));
        for discussion in due.iter().rev().take(MAX_EXPIRED) {
            close_discussion_with_note(self.github, discussion, REASON).await?;
            self.closed(discussion);
        }
        Ok(())
    }

    fn closed(&mut self, item: &serde_json::Value) {
        self.entries.push(Entry::new(TOOL, Status::Applied, &format!("closed #{}", item["number"])));
    }
}
