//! Where each pull request was when the agent first turned to it. A verdict must not cover what was pushed later.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tollgate_github::GitHub;

use crate::catalog::{Kind, keys};
use crate::check::{self, Reference};
use crate::config::Output;
use crate::item::Item;
use crate::{Config, Context, ItemKind};

/// The agent's call waits for the answer.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub struct Heads {
    github: GitHub,
    runtime: Handle,
    noted: Mutex<BTreeMap<String, Option<String>>>,
}

impl Heads {
    /// `None` if no output is about a commit. Call it before the agent starts: it notes the triggering pull request.
    pub fn open(config: &Config, context: &Context, github: &GitHub, runtime: &Handle) -> Option<Arc<Self>> {
        config.outputs().find(is_about_a_commit)?;
        let github = github.clone().waiting_at_most(LONGEST_WAIT);
        let heads = Self { github, runtime: runtime.clone(), noted: Mutex::default() };
        if let Some(number) = triggering(context) {
            runtime.block_on(heads.note(&context.repository, number));
        }
        Some(Arc::new(heads))
    }

    /// The first answer stands, since the agent may read on after a failure too. With none, the
    /// applying job refuses a verdict, and says why.
    pub async fn note(&self, repository: &str, number: u64) -> Option<String> {
        let key = key(repository, number);
        if let Some(head) = self.noted.lock().get(&key) {
            return head.clone();
        }
        let pull = self.github.get(&format!("/repos/{repository}/pulls/{number}")).await.unwrap_or_default();
        self.noted.lock().entry(key).or_insert_with(|| pull["head"]["sha"].as_str().map(Into::into)).clone()
    }

    /// The entry for the record, if `item` is about a pull request's commit. It blocks.
    pub(crate) fn for_item(&self, output: &Output<'_>, item: &Item, context: &Context) -> Option<(String, String)> {
        let target = check::target(output, item, context).ok().filter(|_| is_about_a_commit(output))?;
        let number = match target.item {
            Some(Reference::Number(number)) => number,
            _ if output.r#type.kind == Kind::CreateCheckRun => checked_pull_request(output, item, context)?,
            _ => return None,
        };
        Some((key(&target.repository, number), self.runtime.block_on(self.note(&target.repository, number))?))
    }
}

pub(crate) fn key(repository: &str, number: u64) -> String {
    format!("{}#{number}", repository.to_lowercase())
}

/// The pull request that a check run is for, if it is for one.
pub(crate) fn checked_pull_request(output: &Output<'_>, item: &Item, context: &Context) -> Option<u64> {
    match output.text(&keys::TARGET) {
        Some("*") => item.number("pull_request_number"),
        _ => output.count(&keys::TARGET).or(triggering(context)),
    }
}

fn triggering(context: &Context) -> Option<u64> {
    context.trigger.filter(|trigger| trigger.kind == Some(ItemKind::PullRequest)).map(|trigger| trigger.number)
}

fn is_about_a_commit(output: &Output<'_>) -> bool {
    let kinds = [Kind::ReviewComment, Kind::SubmitReview, Kind::MergePullRequest, Kind::CreateCheckRun];
    kinds.contains(&output.r#type.kind) && !output.is_staged()
}
