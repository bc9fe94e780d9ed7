//! `/repos/{owner}/{repo}/pulls`

use serde_json::{Value, json};

use super::{
    Kind, Repository,
    service::{Call, Reply, invalid, not_found},
    state::{field_of_each, user},
};

pub(super) fn route(repository: &mut Repository, call: &Call<'_>, path: &[&str]) -> Reply {
    let Some((number, path)) = path.split_first() else {
        let open = repository.items.iter().filter(|(_, item)| item.is_open());
        return match call.method {
            "GET" => Ok((200, open.filter_map(|(number, _)| repository.pull_request(*number)).collect())),
            _ => create(repository, call),
        };
    };
    let number = number.parse().map_err(|_| not_found())?;
    let pull = repository.pull_request(number).ok_or_else(not_found)?;
    let sha = |side: &str| pull[side]["sha"].as_str().unwrap_or_default();
    let item = repository.issue(number)?;
    match (call.method, path) {
        ("GET", []) if call.request.header("accept").is_some_and(|wanted| wanted.ends_with(".diff")) => {
            let diff = repository.git(&["diff", &format!("{}...{}", sha("base"), sha("head"))]);
            Ok((200, (diff.unwrap_or_default() + "\n").into()))
        }
        ("GET", []) => Ok((200, pull)),
        ("PATCH", []) => {
            for (name, value) in call.body.as_object().into_iter().flatten() {
                item.data[name] = value.clone();
            }
            Ok((200, repository.pull_request(number).into()))
        }
        ("PUT", ["merge"]) if call.body["sha"] != sha("head") => Err((409, "Head branch was modified.".into())),
        ("PUT", ["merge"]) => {
            (item.data["state"], item.data["state_reason"]) = ("closed".into(), "merged".into());
            let branch = pull["base"]["ref"].as_str().unwrap_or_default();
            repository.merge(sha("head"), branch).map_err(|error| (405, error.to_string()))?;
            Ok((200, json!({"merged": true})))
        }
        ("PUT", ["update-branch"]) => {
            call.may_write("contents")?;
            let branch = pull["head"]["ref"].as_str().unwrap_or_default();
            repository.merge(sha("base"), branch).map_err(|error| invalid(&error.to_string()))?;
            Ok((202, json!({"message": "Updating pull request branch."})))
        }
        ("GET", ["commits"]) => {
            let commits = repository
                .git(&["rev-list", "--reverse", &format!("{}..{}", sha("base"), sha("head"))])
                .unwrap_or_default();
            Ok((200, commits.lines().filter_map(|commit| repository.describe(commit)).collect()))
        }
        ("GET", ["files"]) => Ok((200, files(repository, sha("base"), sha("head")).into())),
        ("GET", ["comments"]) => Ok((200, item.review_comments.clone().into())),
        ("GET", ["reviews"]) => Ok((200, item.reviews.clone().into())),
        ("POST", ["reviews"]) => review(repository, call, number, &pull),
        ("PUT", ["reviews", id, "dismissals"]) => {
            let review = item
                .reviews
                .iter_mut()
                .find(|review| review["id"].as_u64() == id.parse().ok())
                .ok_or_else(not_found)?;
            review["state"] = "DISMISSED".into();
            Ok((200, review.clone()))
        }
        ("POST", ["comments", id, "replies"]) => {
            let is_first =
                |comment: &&Value| comment["id"].as_u64() == id.parse().ok() && comment["in_reply_to_id"].is_null();
            let first = item.review_comments.iter().find(is_first).ok_or_else(not_found)?["id"].clone();
            Ok((
                201,
                repository.add_review_comment(
                    number,
                    call.login,
                    &json!({"body": call.text("body")?, "in_reply_to_id": first}),
                ),
            ))
        }
        ("POST", ["requested_reviewers"]) => {
            if call.body["reviewers"].as_array().is_some_and(|people| people.contains(&pull["user"]["login"])) {
                return Err(invalid("Review cannot be requested from pull request author."));
            }
            item.reviewers.extend(
                ["reviewers", "team_reviewers"].iter().flat_map(|list| field_of_each(&call.body[list], "login")),
            );
            Ok((201, pull))
        }
        _ => Err(not_found()),
    }
}

impl Repository {
    /// As the API and a `pull_request` event give it.
    pub fn pull_request(&self, number: u64) -> Option<Value> {
        let item = self.items.get(&number)?;
        let Kind::PullRequest { head, base, head_repository } = &item.kind else { return None };
        let side = |branch: &str, home: &str| json!({"ref": branch, "sha": self.tip(branch).unwrap_or_default(), "repo": {"full_name": home}});
        let mut pull = json!({"head": side(head, head_repository), "base": side(base, &self.name)});
        for field in
            ["id", "node_id", "number", "html_url", "title", "body", "state", "draft", "user", "labels", "assignees"]
        {
            pull[field] = item.data[field].clone();
        }
        let shown = |login: &String| user(&login.replace("copilot-pull-request-reviewer[bot]", "Copilot"));
        pull["requested_reviewers"] = item.reviewers.iter().map(shown).collect();
        Some(pull)
    }

    /// `fields` has `body`, and `path`, `line` and so on.
    pub fn add_review_comment(&mut self, number: u64, author: &str, fields: &Value) -> Value {
        let mut comment = self.new_text(number, "PRRC", "discussion_r", author, "");
        for (name, value) in fields.as_object().into_iter().flatten() {
            comment[name] = value.clone();
        }
        self.items.entry(number).and_modify(|item| item.review_comments.push(comment.clone()));
        comment
    }
}

fn create(repository: &mut Repository, call: &Call<'_>) -> Reply {
    let (head, base) = (call.text("head")?, call.text("base")?);
    let ahead = repository
        .git(&["rev-list", &format!("refs/heads/{base}..refs/heads/{head}")])
        .map_err(|_| invalid("Validation Failed"))?;
    if ahead.is_empty() {
        return Err(invalid(&format!("No commits between {base} and {head}")));
    }
    let kind = Kind::PullRequest { head: head.into(), base: base.into(), head_repository: repository.name.clone() };
    if repository.items.values().any(|item| item.kind == kind && item.is_open()) {
        return Err(invalid("A pull request already exists"));
    }
    let number = repository.add(kind, call.login, call.text("title")?, call.text("body").unwrap_or_default());
    repository.issue(number)?.data["draft"] = (call.body["draft"] == true).into();
    Ok((201, repository.pull_request(number).into()))
}

fn files(repository: &Repository, base: &str, head: &str) -> Vec<Value> {
    let range = format!("{base}...{head}");
    let file = |path: &str| {
        let diff = repository.git(&["diff", &range, "--", path]).unwrap_or_default();
        json!({"filename": path, "patch": &diff[diff.find("@@ ").unwrap_or(diff.len())..]})
    };
    repository.git(&["diff", "--name-only", &range]).unwrap_or_default().lines().map(file).collect()
}

fn review(repository: &mut Repository, call: &Call<'_>, number: u64, pull: &Value) -> Reply {
    let state = match call.text("event")? {
        "COMMENT" => "COMMENTED",
        _ if pull["user"]["login"] == call.login => {
            return Err(invalid("Can not approve or request changes on your own pull request"));
        }
        "APPROVE" => "APPROVED",
        _ => "CHANGES_REQUESTED",
    };
    let comments = call.body["comments"].as_array().cloned().unwrap_or_default();
    let changed = files(
        repository,
        pull["base"]["sha"].as_str().unwrap_or_default(),
        pull["head"]["sha"].as_str().unwrap_or_default(),
    );
    if comments.iter().any(|comment| !changed.iter().any(|file| file["filename"] == comment["path"])) {
        return Err(invalid("Path could not be resolved"));
    }
    let mut review = repository.new_text(number, "PRR", "pullrequestreview-", call.login, call.text("body")?);
    (review["state"], review["commit_id"]) = (state.into(), call.body["commit_id"].clone());
    for comment in &comments {
        repository.add_review_comment(number, call.login, comment);
    }
    repository.issue(number)?.reviews.push(review.clone());
    Ok((200, review))
}
