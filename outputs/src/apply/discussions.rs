//! Discussions, which have only a GraphQL API.

use serde_json::{Value, json};
use tollgate_github::{Error, GitHub};

use super::issues::MAX_CLOSED;
use super::step::{ItemRef, MAX_LISTED, Step, has_name, text};
use super::target::FetchedItem;
use super::text::{Frame, labels, title};
use super::{Status, marks};
use crate::ItemKind;
use crate::catalog::keys;
use crate::error::refuse;
use crate::item::quoted;

const CATEGORIES: &str = "query Categories($owner: String!, $name: String!) { repository(owner: $owner, name: $name) {
    id hasDiscussionsEnabled discussionCategories(first: 100) { nodes { id name slug } } } }";
const LIST: &str = "query Discussions($owner: String!, $name: String!, $states: [DiscussionState!], $after: String) {
    repository(owner: $owner, name: $name) {
        discussions(first: 50, after: $after, states: $states, orderBy: {field: CREATED_AT, direction: DESC}) {
            nodes { id number url body closed viewerDidAuthor category { id name slug } } pageInfo { hasNextPage endCursor } } } }";
const ONE: &str = "query Discussion($owner: String!, $name: String!, $number: Int!) { repository(owner: $owner, name: $name) {
    discussion(number: $number) { id url title body closed category { id name slug } labels(first: 100) { nodes { name } } } } }";
const COMMENTS: &str = "query DiscussionComments($owner: String!, $name: String!, $number: Int!, $after: String) {
    repository(owner: $owner, name: $name) { discussion(number: $number) { comments(first: 50, after: $after) {
        nodes { id url body viewerDidAuthor replies(last: 50) { nodes { id url body viewerDidAuthor } } }
        pageInfo { hasNextPage endCursor } } } } }";
const CREATE: &str = "mutation CreateDiscussion($repository: ID!, $category: ID!, $title: String!, $body: String!) {
    createDiscussion(input: {repositoryId: $repository, categoryId: $category, title: $title, body: $body}) {
        discussion { id number url } } }";
const COMMENT: &str = "mutation AddDiscussionComment($id: ID!, $body: String!, $replyTo: ID) {
    addDiscussionComment(input: {discussionId: $id, body: $body, replyToId: $replyTo}) { comment { id url } } }";
const CLOSE: &str = "mutation CloseDiscussion($id: ID!, $reason: DiscussionCloseReason) {
    closeDiscussion(input: {discussionId: $id, reason: $reason}) { discussion { id } } }";
const UPDATE: &str = "mutation UpdateDiscussion($id: ID!, $title: String, $body: String) {
    updateDiscussion(input: {discussionId: $id, title: $title, body: $body}) { clientMutationId } }";
const LABEL: &str = "mutation AddLabels($id: ID!, $labels: [ID!]!) {
    addLabelsToLabelable(input: {labelableId: $id, labelIds: $labels}) { clientMutationId } }";

/// The variables that name a repository, with `more`.
pub(super) fn within(repository: &str, mut more: Value) -> Value {
    let (owner, name) = repository.split_once('/').unwrap_or_default();
    (more["owner"], more["name"]) = (owner.into(), name.into());
    more
}

/// The ones that this token started, the newest first.
pub(super) async fn own_discussions(
    github: &GitHub,
    repository: &str,
    states: &[&str],
    limit: usize,
) -> Result<Vec<Value>, Error> {
    let listed = github
        .graphql_list(LIST, within(repository, json!({"states": states})), "/repository/discussions", limit)
        .await?;
    marks::ours(github, listed, |_| true).await
}

pub(super) async fn close_discussion_with_note(github: &GitHub, discussion: &Value, reason: &str) -> Result<(), Error> {
    github.graphql(CLOSE, json!({"id": discussion["id"], "reason": "OUTDATED"})).await?;
    github.graphql(COMMENT, json!({"id": discussion["id"], "body": reason})).await.map(drop)
}

fn is_category(category: &Value, wanted: &str) -> bool {
    has_name(&["id", "name", "slug"].map(|field| category[field].as_str().unwrap_or_default()), wanted)
}

impl Step<'_> {
    pub(super) async fn create_discussion(&mut self) -> Result<Status, Error> {
        let (status, discussion) = match self.start_discussion().await {
            Err(error)
                if matches!(error.status(), Some(403 | 404 | 410)) && self.output.flag(&keys::FALLBACK_TO_ISSUE) =>
            {
                self.note(format!("no discussion was started: {error}"));
                return self.discussion_as_issue().await;
            }
            result => result?,
        };
        let place = self.opened("discussion", &discussion)?;
        let labelled = self.label_discussion(&discussion).await;
        self.optional("label it", labelled)?;
        if self.output.flag(&keys::CLOSE_OLDER_DISCUSSIONS) {
            let closed = self.close_older_discussions(&place).await;
            self.optional("close older discussions", closed)?;
        }
        Ok(status)
    }

    async fn start_discussion(&mut self) -> Result<(Status, Value), Error> {
        let repository = &self.github.graphql(CATEGORIES, within(&self.repository, json!({}))).await?["repository"];
        let categories = repository["discussionCategories"]["nodes"]
            .as_array()
            .filter(|_| repository["hasDiscussionsEnabled"] == true);
        let Some((categories, first)) = categories.and_then(|categories| Some((categories, categories.first()?)))
        else {
            return Err(Error::Status {
                status: 410,
                request: "query Categories".into(),
                message: "discussions are turned off".into(),
            });
        };
        let limit = if self.run.context.run_attempt > 1 { MAX_LISTED } else { 50 };
        let own = own_discussions(self.github, &self.repository, &["OPEN", "CLOSED"], limit).await?;
        if let Some(earlier) = self.stamp.find(own) {
            let (id, data) = (self.opened("discussion", &earlier)?, earlier.clone());
            return Ok((self.add_new_wording(FetchedItem { id, kind: ItemKind::Discussion, data }).await?, earlier));
        }
        let wanted = self.output.text(&keys::CATEGORY).or(self.item.text("category"));
        let category = wanted.and_then(|wanted| categories.iter().find(|category| is_category(category, wanted)));
        if let Some(wanted) = wanted.filter(|_| category.is_none()) {
            self.note(format!("there is no category {}, so it is in {}", quoted(wanted), first["name"]));
        }
        let title = title(&self.output, self.item);
        let variables = json!({"repository": repository["id"], "category": category.unwrap_or(first)["id"], "title": title, "body": self.body()});
        Ok((Status::Applied, self.github.graphql(CREATE, variables).await?["createDiscussion"]["discussion"].clone()))
    }

    async fn discussion_as_issue(&mut self) -> Result<Status, Error> {
        let frame =
            Frame { before: "> This is an issue because a discussion could not be started.", ..Frame::default() };
        let body = self.framed(self.item.text("body").unwrap_or_default(), &frame);
        let (status, issue) = match self.earlier_issue().await? {
            Some(issue) => (Status::Already, issue),
            None => (Status::Applied, self.open_issue(&title(&self.output, self.item), body, None).await?),
        };
        let place = self.opened("issue", &issue)?;
        if self.output.flag(&keys::CLOSE_OLDER_DISCUSSIONS) {
            let closed = self.close_older(&place, false).await;
            self.optional("close older issues", closed)?;
        }
        Ok(status)
    }

    async fn label_discussion(&mut self, discussion: &Value) -> Result<(), Error> {
        let wanted = labels(&self.output, self.item);
        if wanted.is_empty() {
            return Ok(());
        }
        let existing = self.github.list(&self.path("/labels"), MAX_LISTED).await?;
        let mut ids = Vec::new();
        for name in wanted {
            match existing.iter().find(|label| has_name(&[name], label["name"].as_str().unwrap_or_default())) {
                Some(label) => ids.push(&label["node_id"]),
                None => self.note(format!("the repository has no label {}", quoted(name))),
            }
        }
        if !ids.is_empty() {
            self.github.graphql(LABEL, json!({"id": discussion["id"], "labels": ids})).await?;
        }
        Ok(())
    }

    async fn close_older_discussions(&mut self, new: &ItemRef) -> Result<(), Error> {
        let series = marks::series(&self.output, self.run.context);
        let mut older = own_discussions(self.github, &self.repository, &["OPEN"], MAX_LISTED).await?;
        older.retain(|other| {
            let body = marks::body(other);
            body.contains(&series)
                && !self.stamp.shares_run_with(body)
                && other["number"].as_u64() < Some(new.number)
                && self.is_in_category(other)
        });
        for discussion in older.iter().take(MAX_CLOSED) {
            close_discussion_with_note(self.github, discussion, &format!("Replaced by #{}.", new.number)).await?;
            self.note(format!("closed #{}", discussion["number"]));
        }
        Ok(())
    }

    fn is_in_category(&self, discussion: &Value) -> bool {
        self.output.text(&keys::REQUIRED_CATEGORY).is_none_or(|wanted| is_category(&discussion["category"], wanted))
    }

    pub(super) async fn update_discussion(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        if self.stamp.is_in(marks::body(&target.data)) {
            return Ok(Status::Already);
        }
        self.label_discussion(&target.data).await?;
        if self.item.has("title") || self.item.has("body") {
            let mut change = self.new_text(&target)?;
            change["id"] = target.data["id"].clone();
            self.github.graphql(UPDATE, change).await?;
        }
        self.note(format!("updated #{}", target.id.number));
        Ok(Status::Applied)
    }

    pub(super) async fn close_discussion(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        if !self.is_in_category(&target.data) {
            return refuse!("#{} is not in the category that `required-category` asks for", target.id.number);
        }
        if target.data["closed"] == true {
            return Ok(Status::Already);
        }
        self.closing_comment(&target).await?;
        // GitHub has no such reason as ANSWERED.
        let reason = self.item.text("reason").filter(|reason| *reason != "ANSWERED").unwrap_or("RESOLVED");
        self.github.graphql(CLOSE, json!({"id": target.data["id"], "reason": reason})).await?;
        self.note(format!("closed #{}", target.id.number));
        Ok(Status::Applied)
    }

    pub(super) async fn discussion(&self, place: &ItemRef) -> Result<Value, Error> {
        let data = self.github.graphql(ONE, within(&place.repository, json!({"number": place.number}))).await?;
        Ok(data["repository"]["discussion"].clone())
    }

    /// Replies follow their comment, and name it in `thread`.
    pub(super) async fn discussion_comments(&self, place: &ItemRef) -> Result<Vec<Value>, Error> {
        let variables = within(&place.repository, json!({"number": place.number}));
        let mut all = Vec::new();
        let listed = self.github.graphql_list(COMMENTS, variables, "/repository/discussion/comments", MAX_LISTED);
        for comment in listed.await? {
            for entry in [&comment].into_iter().chain(comment["replies"]["nodes"].as_array().into_iter().flatten()) {
                all.push(json!({"id": entry["id"], "url": entry["url"], "body": entry["body"], "viewerDidAuthor": entry["viewerDidAuthor"], "thread": comment["id"]}));
            }
        }
        Ok(all)
    }

    pub(super) async fn comment_on_discussion(
        &self,
        target: &FetchedItem,
        listed: &[Value],
        body: String,
    ) -> Result<(Status, Value), Error> {
        if let Some(earlier) = self.earlier_post(listed).await? {
            return Ok((Status::Already, earlier));
        }
        // Only a top-level comment can be answered.
        let thread = |id: &str| listed.iter().find(|comment| comment["id"] == id).map(|comment| &comment["thread"]);
        let reply_to = match self.item.text("reply_to_id") {
            Some(id) => Some(thread(id).ok_or("`reply_to_id` is not a comment of this discussion")?),
            None => self.run.context.event["comment"]["node_id"].as_str().and_then(thread),
        };
        let comment = json!({"id": text(&target.data["id"])?, "body": body, "replyTo": reply_to});
        let added = self.github.graphql(COMMENT, comment).await?;
        Ok((Status::Applied, added["addDiscussionComment"]["comment"].clone()))
    }
}
