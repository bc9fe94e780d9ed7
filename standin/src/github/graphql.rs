//! GraphQL. Queries are not parsed: each is known by its operation's name, and answered from its variables.

use serde_json::{Value, json};

use super::{
    BOT, Item, Kind, Repository, State,
    service::{Call, invalid, not_found},
    state::{field_of_each, user},
};

type Data = Result<Value, (u16, String)>;

pub(super) fn answer(state: &mut State, call: &Call<'_>) -> Value {
    let query = call.body["query"].as_str().unwrap_or_default();
    let name = query.split([' ', '(']).nth(1).unwrap_or_default();
    let variables = &call.body["variables"];
    let data = if query.starts_with("mutation") {
        mutate(state, call, name, variables)
    } else {
        read(state, call, name, variables)
    };
    data.map_or_else(
        |(status, message)| {
            let kind = match status {
                403 => "FORBIDDEN",
                404 => "NOT_FOUND",
                _ => "UNPROCESSABLE",
            };
            json!({"data": null, "errors": [{"type": kind, "message": message}]})
        },
        |data| json!({"data": data}),
    )
}

fn read(state: &mut State, call: &Call<'_>, name: &str, variables: &Value) -> Data {
    let text = |name: &str| variables[name].as_str().unwrap_or_default();
    match name {
        "Viewer" => return Ok(json!({"viewer": {"login": call.login}})),
        "Comment" => {
            let (scope, comment) = comment(state, &variables["id"])?;
            return call.may_read(scope).map(|()| json!({"node": {"url": comment["html_url"]}}));
        }
        "Thread" => {
            call.may_read("pull-requests")?;
            let pull = pull_of_thread(state, text("id"))?;
            let is_resolved = pull.resolved_threads.iter().any(|id| id == text("id"));
            let node = json!({"__typename": "PullRequestReviewThread", "isResolved": is_resolved, "pullRequest": {"url": pull.data["html_url"]}});
            return Ok(json!({"node": node}));
        }
        _ => {}
    }
    // GitHub works out whether a pull request can be merged only once it is asked.
    let is_first = state.exchanges.iter().all(|earlier| earlier["body"] != call.body);
    let repository = state.find(&format!("{}/{}", text("owner"), text("name"))).ok_or_else(not_found)?;
    let is_discussion = |item: &&Item| matches!(item.kind, Kind::Discussion { .. });
    let numbered =
        || repository.items.get(&variables["number"].as_u64().unwrap_or(0)).filter(is_discussion).ok_or_else(not_found);
    match name {
        "Mergeable" => call.may_read("pull-requests").and(call.may_read("contents")),
        "IssueFields" => call.may_read("issues"),
        _ => call.may_read("discussions"),
    }?;
    let fields = match name {
        "Categories" => json!({
            "id": repository.name,
            "hasDiscussionsEnabled": !repository.categories.is_empty(),
            "discussionCategories": {"nodes": repository.categories.iter().map(|name| category(name)).collect::<Value>()},
        }),
        "Discussions" => {
            let states = field_of_each(&variables["states"], "");
            let is_listed = |item: &&Item| states.iter().any(|state| item.data["state"] == state.to_lowercase());
            let listed = repository.items.values().rev().filter(is_discussion).filter(is_listed);
            json!({"discussions": connection(call, listed.map(|item| discussion(item, call.login)).collect())})
        }
        "Mergeable" => {
            let number = variables["number"].as_u64().unwrap_or(0);
            let (pull, item) =
                repository.pull_request(number).zip(repository.items.get(&number)).ok_or_else(not_found)?;
            let is_resolved =
                |first: &Value| json!({"isResolved": item.resolved_threads.contains(&format!("PRRT_{}", first["id"]))});
            json!({"defaultBranchRef": {"name": "main"}, "pullRequest": {
                "state": if item.data["state_reason"] == "merged" { "MERGED" } else if item.is_open() { "OPEN" } else { "CLOSED" },
                "isDraft": pull["draft"], "mergeStateStatus": if is_first { "UNKNOWN" } else { "CLEAN" }, "baseRefName": pull["base"]["ref"],
                "headRefName": pull["head"]["ref"], "headRefOid": pull["head"]["sha"],
                "reviewDecision": item.reviews.iter().find(|it| it["state"] == "CHANGES_REQUESTED").map(|it| &it["state"]),
                "reviewThreads": connection(call, item.review_comments.iter().map(is_resolved).collect()),
            }})
        }
        "IssueFields" => {
            let field = |kind: &str| {
                let options = ["High", "Low"].map(|name| json!({"id": format!("IFO_{name}"), "name": name}));
                json!({"__typename": format!("IssueField{kind}"), "id": format!("IF_{kind}"), "name": kind, "options": options})
            };
            json!({"issueFields": {"nodes": (["Text", "Number", "Date", "SingleSelect", "MultiSelect"].map(field))}})
        }
        "Discussion" => json!({"discussion": discussion(numbered()?, call.login)}),
        "DiscussionComments" => {
            let comments = &numbered()?.comments;
            let shown = |comment: &Value| json!({"id": comment["node_id"], "url": comment["html_url"], "body": comment["body"], "viewerDidAuthor": comment["user"]["login"] == call.login});
            let thread = |first: &Value| {
                let mut thread = shown(first);
                thread["replies"] = json!({"nodes": comments.iter().filter(|reply| reply["parent_id"] == first["node_id"]).map(shown).collect::<Value>()});
                thread
            };
            json!({"discussion": {"comments": connection(call, comments.iter().filter(|first| first["parent_id"].is_null()).map(thread).collect())}})
        }
        _ => return Err(invalid("The stand-in does not know this query")),
    };
    Ok(json!({"repository": fields}))
}

fn mutate(state: &mut State, call: &Call<'_>, name: &str, variables: &Value) -> Data {
    let text = |name: &str| variables[name].as_str().unwrap_or_default();
    if name == "Hide" {
        let (scope, comment) = comment(state, &variables["id"])?;
        call.may_write(scope)?;
        comment["minimized"] = json!({"reason": text("reason").to_lowercase().replace('_', "-")});
        return Ok(json!({"minimizeComment": {"minimizedComment": {"isMinimized": true}}}));
    }
    if name == "EditComment" {
        call.may_write("discussions")?;
        comment(state, &variables["id"])?.1["body"] = text("body").into();
        return Ok(json!({"updateDiscussionComment": {"clientMutationId": null}}));
    }
    // GitHub wants this scope for both, although neither changes a file.
    if matches!(name, "ResolveThread" | "MarkReady") {
        call.may_write("contents")?;
    }
    if name == "ResolveThread" {
        call.may_write("pull-requests")?;
        pull_of_thread(state, text("id"))?.resolved_threads.push(text("id").into());
        return Ok(json!({"resolveReviewThread": {"clientMutationId": null}}));
    }
    if name == "CreateDiscussion" {
        call.may_write("discussions")?;
        let repository = state.find(text("repository")).ok_or_else(not_found)?;
        let category = repository
            .categories
            .iter()
            .find(|name| category(name)["id"] == text("category"))
            .ok_or_else(not_found)?
            .clone();
        let number = repository.add(Kind::Discussion { category }, call.login, text("title"), text("body"));
        return Ok(
            json!({"createDiscussion": {"discussion": repository.items.get(&number).map(|item| discussion(item, call.login))}}),
        );
    }
    let (repository, number) = owner_of(state, &variables["id"]).ok_or_else(not_found)?;
    let item = repository.items.get_mut(&number).ok_or_else(not_found)?;
    call.may_write(item.kind.scope())?;
    let done = json!({"clientMutationId": null});
    match name {
        "AddDiscussionComment" => {
            let added = repository.add_comment(number, call.login, text("body"));
            comment(state, &added["node_id"])?.1["parent_id"] = variables["replyTo"].clone();
            Ok(json!({"addDiscussionComment": {"comment": {"id": added["node_id"], "url": added["html_url"]}}}))
        }
        "CloseDiscussion" => {
            (item.data["state"], item.data["state_reason"]) = ("closed".into(), text("reason").to_lowercase().into());
            Ok(json!({"closeDiscussion": {"discussion": {"id": variables["id"]}}}))
        }
        "UpdateDiscussion" => {
            for field in ["title", "body"].into_iter().filter(|field| variables[field].is_string()) {
                item.data[field] = text(field).into();
            }
            Ok(json!({"updateDiscussion": done}))
        }
        "SetIssueField" => {
            let setting = variables["field"].clone();
            repository.field_values.push((number, setting));
            Ok(json!({"setIssueFieldValue": done}))
        }
        "MarkReady" => {
            item.data["draft"] = false.into();
            Ok(json!({"markPullRequestReadyForReview": done}))
        }
        "AddLabels" => {
            let ids = field_of_each(&variables["labels"], "");
            repository.add_labels(number, &ids.iter().filter_map(|id| id.strip_prefix("LA_")).collect::<Vec<_>>());
            Ok(json!({"addLabelsToLabelable": done}))
        }
        "AutoMerge" if item.data["draft"] == true => Err(invalid("Pull request is in draft state")),
        "AutoMerge" => {
            item.auto_merge = true;
            Ok(json!({"enablePullRequestAutoMerge": done}))
        }
        "AssignAgent" if call.login == BOT => {
            Err((403, "Assigning agents is not supported with installation tokens".into()))
        }
        "AssignAgent" => {
            let logins = field_of_each(&variables["logins"], "");
            item.data["assignees"] =
                logins.iter().map(|login| user(&login.replace("copilot-swe-agent[bot]", "Copilot"))).collect();
            Ok(json!({"replaceActorsForAssignable": done}))
        }
        _ => Err(invalid("The stand-in does not know this mutation")),
    }
}

fn owner_of<'a>(state: &'a mut State, id: &Value) -> Option<(&'a mut Repository, u64)> {
    state.repositories.iter_mut().find_map(|repository| {
        let number = *repository.items.iter().find(|(_, item)| item.data["node_id"] == *id)?.0;
        Some((repository, number))
    })
}

fn pull_of_thread<'a>(state: &'a mut State, id: &str) -> Result<&'a mut Item, (u16, String)> {
    let mut items = state.repositories.iter_mut().flat_map(|repository| repository.items.values_mut());
    items
        .find(|item| item.review_comments.iter().any(|first| id == format!("PRRT_{}", first["id"])))
        .ok_or_else(not_found)
}

/// With the scope that it takes to change it.
fn comment<'a>(state: &'a mut State, id: &Value) -> Result<(&'static str, &'a mut Value), (u16, String)> {
    let mut items = state.repositories.iter_mut().flat_map(|repository| repository.items.values_mut());
    let within = |item: &'a mut Item| {
        let mut comments = item.comments.iter_mut().chain(&mut item.review_comments);
        Some((item.kind.scope(), comments.find(|comment| comment["node_id"] == *id)?))
    };
    items.find_map(within).ok_or_else(not_found)
}

fn category(name: &str) -> Value {
    let slug = name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "-");
    json!({"id": format!("DIC_{slug}"), "name": name, "slug": slug})
}

fn discussion(item: &Item, viewer: &str) -> Value {
    let data = &item.data;
    json!({
        "id": data["node_id"], "number": data["number"], "url": data["html_url"], "title": data["title"], "body": data["body"],
        "closed": !item.is_open(), "viewerDidAuthor": data["user"]["login"] == viewer,
        "category": if let Kind::Discussion { category: name } = &item.kind { category(name) } else { Value::Null },
        "labels": {"nodes": item.labels().iter().map(|name| json!({"name": name})).collect::<Value>()},
    })
}

fn connection(call: &Call<'_>, nodes: Vec<Value>) -> Value {
    let start: usize = call.body["variables"]["after"].as_str().and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
    let end = start + call.page_size.min(50);
    let page_info = json!({"hasNextPage": nodes.len() > end, "endCursor": end.to_string()});
    json!({"nodes": nodes.into_iter().take(end).skip(start).collect::<Value>(), "pageInfo": page_info})
}
