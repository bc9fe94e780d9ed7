//! GitHub's REST replies in the shape of its GraphQL objects.
//!
//! A name that starts with a dot is for the resolver. No query can ask for it.

use serde_json::{Value, json};

use crate::{items, text};

/// `fields` lists GraphQL names, each with the REST path after `=` if that is not the same name in snake case.
/// A `^` at the end puts the value in capitals.
fn object(typename: &str, fields: &str, rest: &Value) -> Value {
    let field = |entry: &str| {
        let (entry, is_upper) = entry.strip_suffix('^').map_or((entry, false), |entry| (entry, true));
        let (name, path) = entry.split_once('=').unwrap_or((entry, entry));
        let path = String::from_iter(
            path.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase())),
        );
        let value = path.split('.').fold(rest, |value, key| &value[key]);
        (name.to_owned(), if is_upper { value.as_str().map(str::to_uppercase).into() } else { value.clone() })
    };
    let all = fields.split_whitespace().map(field).chain([("__typename".into(), typename.into())]);
    if rest.is_object() { all.collect() } else { Value::Null }
}

pub(super) fn with(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more);
    }
    object
}

pub(super) fn connection(nodes: impl IntoIterator<Item = Value>) -> Value {
    let nodes = Vec::from_iter(nodes);
    json!({"totalCount": nodes.len(), "nodes": nodes, "pageInfo": {"hasNextPage": false, "endCursor": null}})
}

fn actor(rest: &Value) -> Value {
    let actor = object(rest["type"].as_str().unwrap_or("User"), "id=node_id databaseId=id name url=html_url", rest);
    with(actor, json!({"login": text(&rest["login"]).trim_end_matches("[bot]")}))
}

pub(super) fn label(rest: &Value) -> Value {
    object("Label", "id=node_id name description color isDefault=default", rest)
}

fn reactions(rest: &Value) -> Value {
    let names = [("+1", "THUMBS_UP"), ("-1", "THUMBS_DOWN")].map(|(key, name)| (key, name.to_owned())).into_iter();
    let names =
        names.chain(["laugh", "hooray", "confused", "heart", "rocket", "eyes"].map(|it| (it, it.to_uppercase())));
    names.map(|(key, name)| json!({"content": name, "users": {"totalCount": rest["reactions"][key].as_u64().unwrap_or(0)}})).collect()
}

pub(super) fn repository(rest: &Value) -> Value {
    let fields = "id=node_id databaseId=id name nameWithOwner=full_name description url=html_url sshUrl homepageUrl=homepage \
        createdAt updatedAt pushedAt isPrivate=private isFork=fork isArchived=archived isTemplate visibility^ \
        stargazerCount=stargazers_count forkCount=forks_count diskUsage=size hasWikiEnabled=has_wiki \
        hasDiscussionsEnabled=has_discussions";
    let topics = items(&rest["topics"]).iter().map(|name| json!({"topic": {"name": name}}));
    let more = json!({
        "owner": actor(&rest["owner"]), "defaultBranchRef": {"name": rest["default_branch"]},
        "primaryLanguage": rest["language"].as_str().map(|name| json!({"name": name})),
        "licenseInfo": object("License", "key name nickname", &rest["license"]), "repositoryTopics": connection(topics),
    });
    with(object("Repository", fields, rest), more)
}

/// An issue, or what a pull request shares with one.
pub(super) fn issue(rest: &Value, repository: &str) -> Value {
    let is_pull = rest["pull_request"].is_object() || rest["head"].is_object();
    let fields = "id=node_id number title url=html_url state^ stateReason^ createdAt updatedAt closedAt locked authorAssociation";
    let sub_issues = &rest["sub_issues_summary"];
    let merged_at = rest.get("merged_at").unwrap_or(&rest["pull_request"]["merged_at"]);
    let issue = with(
        object(if is_pull { "PullRequest" } else { "Issue" }, fields, rest),
        json!({
            ".repository": repository, "repository": {"nameWithOwner": repository}, "body": text(&rest["body"]),
            "closed": rest["state"] == "closed", "mergedAt": merged_at, "isDraft": rest["draft"] == true,
            "author": actor(&rest["user"]), "reactionGroups": reactions(rest),
            "assignees": connection(items(&rest["assignees"]).iter().map(actor)),
            "labels": connection(items(&rest["labels"]).iter().map(label)),
            "milestone": object("Milestone", "number title description dueOn", &rest["milestone"]),
            "issueType": object("IssueType", "id=node_id name description color^", &rest["type"]),
            "subIssuesSummary": object("SubIssuesSummary", "total completed percentCompleted", sub_issues),
            ".dependencies": rest["issue_dependencies_summary"], ".parent": rest["parent_issue_url"],
            // These were the cards of classic projects, which GitHub has removed.
            "projectCards": connection([]),
        }),
    );
    if merged_at.is_string() { with(issue, json!({"state": "MERGED"})) } else { issue }
}

/// An issue that a search or another issue leads to, and that may be in any repository.
pub(super) fn issue_anywhere(rest: &Value) -> Value {
    issue(rest, text(&rest["repository_url"]).split_once("/repos/").unwrap_or_default().1)
}

/// What a list of pull requests has of each.
pub(super) fn listed_pull_request(rest: &Value, repository: &str) -> Value {
    let fields = "headRefName=head.ref headRefOid=head.sha baseRefName=base.ref baseRefOid=base.sha";
    let teams = items(&rest["requested_teams"]).iter().map(|team| {
        with(object("Team", "name slug", team), json!({"organization": {"login": repository.split('/').next()}}))
    });
    let reviewers = items(&rest["requested_reviewers"]).iter().map(actor).chain(teams);
    let (head, auto_merge) = (&rest["head"]["repo"], &rest["auto_merge"]);
    let request = "commitHeadline=commit_title commitBody=commit_message mergeMethod^ authorEmail enabledAt";
    with(
        with(issue(rest, repository), object("PullRequest", fields, rest)),
        json!({
            "headRepository": object("Repository", "id=node_id name nameWithOwner=full_name", head),
            "headRepositoryOwner": actor(&head["owner"]),
            "isCrossRepository": head["full_name"] != rest["base"]["repo"]["full_name"],
            "reviewRequests": connection(reviewers.map(|it| json!({"requestedReviewer": it}))),
            "autoMergeRequest": with(object("AutoMergeRequest", request, auto_merge), json!({"enabledBy": actor(&auto_merge["enabled_by"])})),
            "mergeCommit": rest["merged_at"].is_string().then(|| json!({"oid": rest["merge_commit_sha"]})),
        }),
    )
}

pub(super) fn pull_request(rest: &Value, repository: &str) -> Value {
    let fields =
        "additions deletions changedFiles maintainerCanModify mergeStateStatus=mergeable_state^ .commits=commits";
    let mergeable = rest["mergeable"].as_bool().map_or("UNKNOWN", |can| if can { "MERGEABLE" } else { "CONFLICTING" });
    let pull = with(listed_pull_request(rest, repository), object("PullRequest", fields, rest));
    with(pull, json!({"mergeable": mergeable, "mergedBy": actor(&rest["merged_by"])}))
}

pub(super) fn comment(rest: &Value) -> Value {
    let fields = "id=node_id databaseId=id body url=html_url createdAt updatedAt authorAssociation";
    with(
        object("IssueComment", fields, rest),
        json!({
            "author": actor(&rest["user"]), "reactionGroups": reactions(rest), "viewerDidAuthor": false,
            "includesCreatedEdit": rest["updated_at"] != rest["created_at"],
            "isMinimized": rest["minimized"].is_object(), "minimizedReason": rest["minimized"]["reason"],
        }),
    )
}

pub(super) fn review(rest: &Value) -> Value {
    let more = json!({"author": actor(&rest["user"]), "commit": {"oid": rest["commit_id"]}, "reactionGroups": []});
    with(object("PullRequestReview", "id=node_id body state submittedAt authorAssociation url=html_url", rest), more)
}

pub(super) fn file(rest: &Value) -> Value {
    let change = text(&rest["status"]).to_uppercase().replace("REMOVED", "DELETED");
    with(object("PullRequestChangedFile", "path=filename additions deletions", rest), json!({"changeType": change}))
}

pub(super) fn commit(rest: &Value) -> Value {
    let (message, author) =
        (text(&rest["commit"]["message"]), object("GitActor", "name email", &rest["commit"]["author"]));
    let (headline, body) = message.split_once('\n').unwrap_or((message, ""));
    let commit = object("Commit", "oid=sha authoredDate=commit.author.date committedDate=commit.committer.date", rest);
    let authors = connection([with(author, json!({"user": actor(&rest["author"])}))]);
    json!({"commit": with(commit, json!({"messageHeadline": headline, "messageBody": body.trim(), "authors": authors}))})
}

pub(super) fn check_run(rest: &Value) -> Value {
    let run = object("CheckRun", "name status^ conclusion^ startedAt completedAt detailsUrl", rest);
    with(run, json!({"checkSuite": null, "isRequired": null}))
}

pub(super) fn status(rest: &Value) -> Value {
    with(object("StatusContext", "context state^ targetUrl createdAt description", rest), json!({"isRequired": null}))
}

pub(super) fn release(rest: &Value) -> Value {
    let fields = "databaseId=id name tagName isDraft=draft isPrerelease=prerelease createdAt publishedAt url=html_url";
    object("Release", fields, rest)
}
