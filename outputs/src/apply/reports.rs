//! What the agent says about its own run, and issues about failed runs.

use serde_json::{Value, json};
use tollgate_github::{Error, GitHub};

use super::marks::{self, Stamp};
use super::step::{MAX_LISTED, Step, own_issues};
use super::text::{Frame, paragraphs};
use super::{Clients, Status};
use crate::catalog::keys;
use crate::{Config, Context, Sanitizer};

const TOPIC: &str = "tollgate-topic";

impl Step<'_> {
    pub(super) async fn report(&mut self) -> Result<Status, Error> {
        let arguments = self.output.r#type.arguments();
        let parts = self.batch.iter().flat_map(|item| arguments.iter().filter_map(|argument| item.text(argument.name)));
        let text = paragraphs(&parts.collect::<Vec<_>>());
        self.note(text.as_str());
        if !self.output.flag(&keys::REPORT_AS_ISSUE) {
            return Ok(Status::Skipped);
        }
        let (context, name) = (self.run.context, self.output.r#type.name);
        let chosen = self.output.text(&keys::TITLE_PREFIX);
        let prefix = chosen.map_or_else(|| format!("[{name}]"), |prefix| prefix.trim_end().into());
        let issue = json!({
            "title": format!("{prefix} {}", context.workflow_name),
            "body": self.framed(&text, &Frame { is_in_other_item: true, ..Frame::default() }),
            "labels": self.output.list(&keys::LABELS),
        });
        let (status, written) =
            add_to_topic(self.github, &self.repository, &format!("{} {name}", context.workflow_id), &self.stamp, issue)
                .await?;
        self.link(&written);
        Ok(status)
    }
}

/// Opens an issue about a failed run, or comments on the one that is open, and gives the address. Ask
/// [`Config::reports_failure`] first. `text` is Markdown, and is sanitised.
pub async fn report_failure(
    config: &Config,
    context: &Context,
    clients: &Clients,
    text: &str,
) -> Result<String, Error> {
    let repository = config.global().text(&keys::FAILURE_REPO).unwrap_or(&context.repository);
    let topic = format!("{} failure", context.workflow_id);
    let stamp = Stamp::new(context, &format!("{topic} {}", context.run_attempt), None, "");
    let text = Sanitizer::for_event(config, context).sanitize(&text.chars().take(30_000).collect::<String>());
    let body = paragraphs(&[&format!("[This run]({}) failed.", context.run_url()), &text, &stamp.comment()]);
    let issue = json!({"title": format!("{} failed", context.workflow_name), "body": body});
    let (_, written) = add_to_topic(clients.general()?, repository, &topic, &stamp, issue).await?;
    Ok(written["html_url"].as_str().unwrap_or_default().into())
}

/// One open issue for each topic. Later reports are comments on it.
async fn add_to_topic(
    github: &GitHub,
    repository: &str,
    topic: &str,
    stamp: &Stamp,
    mut issue: Value,
) -> Result<(Status, Value), Error> {
    let mark = marks::mark(TOPIC, topic);
    let open = own_issues(github, repository, "open", MAX_LISTED).await?;
    let Some(existing) = open.into_iter().find(|other| marks::body(other).contains(&mark)) else {
        issue["body"] = format!("{}\n{mark}", marks::body(&issue)).into();
        return Ok((Status::Applied, github.post(&format!("/repos/{repository}/issues"), issue).await?));
    };
    let path = format!("/repos/{repository}/issues/{}/comments", existing["number"]);
    let mut said = github.list(&path, MAX_LISTED).await?;
    said.push(existing);
    match marks::ours(github, said, |body| stamp.is_in(body)).await?.pop() {
        Some(earlier) => Ok((Status::Already, earlier)),
        None => Ok((Status::Applied, github.post(&path, json!({"body": issue["body"]})).await?)),
    }
}
