//! What the item that started a run shows of it: a reaction, a status comment, a lock.

use http::Method;
use serde_json::{Value, json};
use tollgate_github::{Error, GitHub, encode};
use tollgate_outputs::{Context, ItemKind};
use tollgate_plan::StatusComment;

use crate::text;

const REACT: &str = "mutation React($id: ID!, $content: ReactionContent!) { addReaction(input: {subjectId: $id, content: $content}) { clientMutationId } }";
const COMMENT: &str = "mutation Comment($id: ID!, $body: String!) { addDiscussionComment(input: {discussionId: $id, body: $body}) { comment { id url } } }";
const EDIT: &str = "mutation Edit($id: ID!, $body: String!) { updateDiscussionComment(input: {commentId: $id, body: $body}) { clientMutationId } }";
const UNLABEL: &str = "mutation Unlabel($id: ID!, $label: ID!) { removeLabelsFromLabelable(input: {labelableId: $id, labelIds: [$label]}) { clientMutationId } }";

pub struct Comment {
    /// A number, or in a discussion a node's id.
    pub id: String,
    pub url: String,
}

/// Every method does nothing when the event has no item.
pub struct Subject<'a> {
    pub github: &'a GitHub,
    pub context: &'a Context,
}

impl Subject<'_> {
    pub fn is_among(&self, places: &StatusComment) -> bool {
        self.context.trigger.is_some_and(|trigger| match trigger.kind {
            Some(ItemKind::Issue) | None => places.issues,
            Some(ItemKind::PullRequest) => places.pull_requests,
            Some(ItemKind::Discussion) => places.discussions,
        })
    }

    pub async fn react(&self, content: &str) -> Result<(), Error> {
        let (comment, repository) = (&self.context.event["comment"], &self.context.repository);
        if let Some(discussion) = self.discussion() {
            let content = content.replace("+1", "thumbs_up").replace("-1", "thumbs_down").to_uppercase();
            let id = comment["node_id"].as_str().unwrap_or(discussion);
            return self.github.graphql(REACT, json!({"id": id, "content": content})).await.map(drop);
        }
        let path = match (self.context.event_name.as_str(), self.issue()) {
            ("issue_comment", _) => format!("/repos/{repository}/issues/comments/{}", comment["id"]),
            ("pull_request_review_comment", _) => format!("/repos/{repository}/pulls/comments/{}", comment["id"]),
            (_, Some(issue)) => issue,
            (_, None) => return Ok(()),
        };
        self.github.post(&format!("{path}/reactions"), json!({"content": content})).await.map(drop)
    }

    pub async fn comment(&self, body: &str) -> Result<Option<Comment>, Error> {
        if let Some(id) = self.discussion() {
            let reply = self.github.graphql(COMMENT, json!({"id": id, "body": body})).await?;
            let comment = &reply["addDiscussionComment"]["comment"];
            return Ok(Some(Comment { id: text(&comment["id"]).into(), url: text(&comment["url"]).into() }));
        }
        let Some(issue) = self.issue() else { return Ok(None) };
        let comment = self.github.post(&format!("{issue}/comments"), json!({"body": body})).await?;
        Ok(Some(Comment { id: comment["id"].to_string(), url: text(&comment["html_url"]).into() }))
    }

    pub async fn edit_comment(&self, id: &str, body: &str) -> Result<(), Error> {
        if self.discussion().is_some() {
            return self.github.graphql(EDIT, json!({"id": id, "body": body})).await.map(drop);
        }
        let path = format!("/repos/{}/issues/comments/{}", self.context.repository, encode(id));
        self.github.patch(&path, json!({"body": body})).await.map(drop)
    }

    /// Removes the label of a `labeled` event. One that is gone already is no error.
    pub async fn remove_label(&self) -> Result<(), Error> {
        let label = &self.context.event["label"];
        let removed = match (self.discussion(), self.issue()) {
            (Some(id), _) => self.github.graphql(UNLABEL, json!({"id": id, "label": label["node_id"]})).await,
            (_, Some(issue)) => {
                self.github
                    .write(Method::DELETE, &format!("{issue}/labels/{}", encode(text(&label["name"]))), Value::Null)
                    .await
            }
            _ => return Ok(()),
        };
        removed.map(drop).or_else(|error| if error.status() == Some(404) { Ok(()) } else { Err(error) })
    }

    /// Gives whether this locked it. One that a person has locked is left alone, so that it stays locked.
    pub async fn lock(&self) -> Result<bool, Error> {
        let Some(path) = self.issue() else { return Ok(false) };
        let issue = self.github.get(&path).await?;
        if issue["locked"] == true || issue["pull_request"].is_object() {
            return Ok(false);
        }
        self.github.write(Method::PUT, &format!("{path}/lock"), json!({})).await.map(|_| true)
    }

    pub async fn unlock(&self) -> Result<(), Error> {
        let Some(path) = self.issue() else { return Ok(()) };
        self.github.write(Method::DELETE, &format!("{path}/lock"), Value::Null).await.map(drop)
    }

    fn discussion(&self) -> Option<&str> {
        self.context.event["discussion"]["node_id"].as_str()
    }

    fn issue(&self) -> Option<String> {
        Some(format!("/repos/{}/issues/{}", self.context.repository, self.context.trigger?.number))
    }
}
