//! Carries out the agent's requests. It trusts nothing from the agent's job, and every handler can be run twice.

mod assets;
mod assign;
mod checks;
mod clients;
mod code;
mod comments;
mod discussions;
mod edits;
mod expiry;
mod fields;
mod issues;
mod labels;
mod marks;
mod mentions;
mod merge;
mod once;
mod order;
mod pulls;
mod report;
mod reports;
mod reviews;
mod scanning;
mod step;
mod target;
mod text;
mod workflows;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use tollgate_github::Error;

pub(crate) use self::assets::asset_url;
pub use self::clients::Clients;
pub use self::expiry::close_expired;
use self::marks::Stamp;
pub use self::report::{Entry, Report, Status};
pub use self::reports::report_failure;
use self::step::{ItemRef, Step};
pub(crate) use self::text::{labels, title};
use crate::catalog::{Kind, keys};
use crate::config::Output;
use crate::folder::Folder;
use crate::item::{Item, Outputs};
use crate::{Config, Context, FileError, Sanitizer, artifacts, preview};

const ATTEMPTS: u64 = 3;

type Log<'a> = &'a (dyn Fn(&str) + Sync);

/// Applies the folder's `agent_output.json`, and closes this workflow's expired items. One item's failure does not
/// stop the others. It is an error only if the file cannot be read.
///
/// `log` must write its line to the job's log at once, since a later attempt reads it there.
pub async fn apply(
    config: &Config,
    context: &Context,
    folder: &Path,
    clients: &Clients,
    log: Log<'_>,
) -> Result<Report, FileError> {
    let given = Outputs::read(folder)?;
    let (asked, outputs) = (given.items.len(), given.recheck(config, context));
    let mut run = Run::new(config, context, folder, clients, log);
    run.items = &outputs.items;
    run.pull_request_head.clone_from(&outputs.pull_request_head);
    run.heads.clone_from(&outputs.heads);
    let uploads = artifacts::requests(config, &outputs).zip(&context.artifact_urls);
    run.uploaded = uploads.filter(|(_, url)| !url.is_empty()).map(|(item, url)| (item, url.as_str())).collect();
    let is_staged = |item: &Item| config.output_for(&item.tool).map_or(config.is_staged(), |output| output.is_staged());
    let mut report = Report { refused: outputs.errors.clone(), lost: asked - outputs.items.len(), ..Report::default() };
    let mut entries = BTreeMap::new();

    let (staged, live): (Vec<_>, Vec<_>) = outputs.items.iter().enumerate().partition(|(_, item)| is_staged(item));
    if !staged.is_empty() {
        let items = staged.iter().map(|(_, item)| (*item).clone()).collect();
        let message = |name| config.message(name, context, &[("operation", "outputs")]);
        let heading = message("staged-title").unwrap_or_else(|| "## Staged: none of this was written".into());
        let description = message("staged-description").map(|text| text + "\n\n").unwrap_or_default();
        report.preview =
            format!("{heading}\n\n{description}{}", preview(config, context, &Outputs { items, ..Outputs::default() }));
        entries.extend(staged.iter().map(|(index, item)| (*index, Entry::new(&item.tool, Status::Staged, ""))));
    }
    if !live.is_empty() {
        run.release_mentions(&outputs.silenced_mentions).await;
    }
    let batches = order::batches(config, context, live);
    run.stamps = batches.iter().map(|batch| run.stamp(batch)).collect();
    for (batch, stamp) in batches.iter().zip(run.stamps.clone()) {
        entries.extend(run.carry_out(batch, stamp, &mut report).await);
    }
    report.entries = entries.into_values().collect();
    report.entries.extend(run.fill_in_numbers().await);
    report.entries.extend(run.close_own_expired().await);
    Ok(report)
}

/// What the steps of one run share.
struct Run<'a> {
    config: &'a Config,
    context: &'a Context,
    folder: Folder,
    clients: &'a Clients,
    log: Log<'a>,
    sanitizer: Sanitizer,
    /// Collaborators whose mentions the agent's job had to put in backticks.
    released: Vec<String>,
    /// The items that this run has made, by temporary id.
    made: BTreeMap<String, ItemRef>,
    /// Those ids that stand for someone else's issue, which had the same title.
    borrowed: BTreeSet<String>,
    /// The pull request's commit that the agent saw, as its job reported it.
    pull_request_head: Option<String>,
    /// The same for any pull request that was not checked out.
    heads: BTreeMap<String, String>,
    /// The requests for artifacts that earlier steps carried out, with their URLs.
    uploaded: Vec<(&'a Item, &'a str)>,
    /// Items that were posted with a temporary id in their text, before it had a number.
    unfinished: Vec<(Kind, ItemRef)>,
    items: &'a [Item],
    /// How many steps there have been, by tool and target, and also by content.
    counts: BTreeMap<String, u64>,
    /// Of each batch. `None` for one that a custom job carries out.
    stamps: Vec<Option<Stamp>>,
}

impl<'a> Run<'a> {
    fn new(config: &'a Config, context: &'a Context, folder: &Path, clients: &'a Clients, log: Log<'a>) -> Self {
        Self {
            config,
            context,
            folder: Folder(folder.into()),
            clients,
            log,
            sanitizer: Sanitizer::new(config, context),
            released: Vec::new(),
            made: BTreeMap::new(),
            borrowed: BTreeSet::new(),
            pull_request_head: None,
            heads: BTreeMap::new(),
            uploaded: Vec::new(),
            unfinished: Vec::new(),
            items: &[],
            counts: BTreeMap::new(),
            stamps: Vec::new(),
        }
    }

    /// A batch is one item, or several that reach GitHub in one request. The first leads.
    async fn carry_out(
        &mut self,
        batch: &[(usize, &Item)],
        stamp: Option<Stamp>,
        report: &mut Report,
    ) -> Vec<(usize, Entry)> {
        let all = |entry: Entry| {
            batch.iter().map(|(index, item)| (*index, Entry { tool: item.tool.clone(), ..entry.clone() })).collect()
        };
        let items: Vec<&Item> = batch.iter().map(|(_, item)| *item).collect();
        let Some((item, output, stamp)) =
            items.first().and_then(|item| Some((*item, self.config.output_for(&item.tool)?, stamp?)))
        else {
            return all(Entry::new("", Status::Skipped, "left to its own job"));
        };
        let failed = if output.flag(&keys::IGNORE_IF_ERROR) { Status::Skipped } else { Status::Failed };

        let mut step = match Step::new(self, output, &items, stamp) {
            Ok(step) => step,
            Err(error) => return all(Entry::new("", failed, &error.to_string())),
        };
        let status = step.attempt().await.unwrap_or_else(|error| {
            step.note(error.to_string());
            failed
        });
        let progress = step.progress;
        for (name, value) in progress.outputs {
            report.outputs.entry(name).or_insert(value);
        }
        if let Some(place) = progress.made {
            let has_pending_id = order::ids_in_text(item).iter().any(|id| !self.made.contains_key(id));
            if progress.is_borrowed {
                self.borrowed.extend(item.text("temporary_id").map(String::from));
            } else if has_pending_id {
                self.unfinished.push((output.r#type.kind, place.clone()));
            }
            self.made.extend(item.text("temporary_id").map(|id| (id.to_owned(), place)));
        }
        let mut entries: Vec<(usize, Entry)> =
            all(Entry { url: progress.url, ..Entry::new("", status, &progress.notes.join("; ")) });
        for (position, reason) in progress.left_out {
            if let Some((_, entry)) = entries.get_mut(position) {
                *entry = Entry::new(&entry.tool, Status::Failed, &reason);
            }
        }
        entries
    }
}

impl Step<'_> {
    /// A handler first looks for its own earlier work, so it is safe to repeat when an answer was lost.
    async fn attempt(&mut self) -> Result<Status, Error> {
        let leaves_no_mark = matches!(self.output.r#type.kind, Kind::DispatchWorkflow | Kind::CreateAgentSession);
        let attempts = if leaves_no_mark { 1 } else { ATTEMPTS };
        let mut attempt = 1;
        loop {
            match self.handle().await {
                Err(error) if error.is_transient() && attempt < attempts => {
                    self.github.pause(Duration::from_secs(2 * attempt)).await
                }
                Ok(Status::Already) if attempt > 1 => return Ok(Status::Applied),
                result => return result,
            }
            attempt += 1;
        }
    }

    async fn handle(&mut self) -> Result<Status, Error> {
        match self.output.r#type.kind {
            Kind::AddComment => self.add_comment().await,
            Kind::CreateIssue => self.create_issue().await,
            Kind::CreatePullRequest => self.create_pull_request().await,
            Kind::AddLabels => self.add_labels().await,
            Kind::RemoveLabels => self.remove_labels().await,
            Kind::ReplaceLabel => self.replace_label().await,
            Kind::UpdateDiscussion => self.update_discussion().await,
            Kind::CreateDiscussion => self.create_discussion().await,
            Kind::CloseDiscussion => self.close_discussion().await,
            Kind::Push => self.push().await,
            Kind::UpdatePullRequest => self.update_pull_request().await,
            Kind::ClosePullRequest => self.close_pull_request().await,
            Kind::MergePullRequest => self.merge().await,
            Kind::MarkReady => self.mark_ready().await,
            Kind::AddReviewer => self.add_reviewers().await,
            Kind::UpdateIssue => self.update_issue().await,
            Kind::CloseIssue => self.close_issue().await,
            Kind::ReviewComment | Kind::SubmitReview => self.review().await,
            Kind::ReplyToReviewComment => self.reply_to_review_comment().await,
            Kind::DismissReview => self.dismiss_reviews().await,
            Kind::ResolveThread => self.resolve_thread().await,
            Kind::HideComment => self.hide_comment().await,
            Kind::SetIssueType => self.set_issue_type().await,
            Kind::SetIssueField => self.set_issue_field().await,
            Kind::CreateAgentSession => self.create_agent_session().await,
            Kind::AssignToUser => self.assign_to_user().await,
            Kind::UnassignFromUser => self.unassign_from_user().await,
            Kind::AssignToAgent => self.assign_to_agent().await,
            Kind::AssignMilestone => self.assign_milestone().await,
            Kind::LinkSubIssue => self.link_sub_issue().await,
            Kind::UploadAsset => self.upload_asset().await,
            Kind::UploadArtifact => self.report_artifact(),
            Kind::CreateCheckRun => self.create_check_run().await,
            Kind::CodeScanningAlert => self.upload_alerts().await,
            Kind::UpdateRelease => self.update_release().await,
            Kind::DispatchWorkflow => self.dispatch_workflow().await,
            Kind::CallWorkflow => Ok(self.call_workflow()),
            Kind::Noop | Kind::MissingTool | Kind::MissingData | Kind::ReportIncomplete => self.report().await,
        }
    }
}

impl Output<'_> {
    /// Whether applying it calls GitHub at all.
    fn needs_token(&self) -> bool {
        !matches!(self.r#type.kind, Kind::CallWorkflow | Kind::UploadArtifact)
            && (!self.r#type.is_report() || self.flag(&keys::REPORT_AS_ISSUE))
    }
}
