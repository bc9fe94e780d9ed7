//! `/repos/{owner}/{repo}/issues`

use serde_json::{Value, json};

use super::{
    BOT, Item, Kind, Repository,
    service::{Call, Reply, invalid, not_found},
    state::{field_of_each, user},
};

impl Repository {
    /// An issue or pull request.
    pub(super) fn issue(&mut self, number: u64) -> Result<&mut Item, (u16, String)> {
        self.items.get_mut(&number).filter(|item| !matches!(item.kind, Kind::Discussion { .. })).ok_or_else(not_found)
    }

    fn shown(&self, number: u64) -> Value {
        let Some(item) = self.items.get(&number) else { return Value::Null };
        let completed =
            item.sub_issues.iter().filter(|child| self.items.get(child).is_some_and(|child| !child.is_open())).count();
        let mut data = item.data.clone();
        data["sub_issues_summary"] = json!({"total": item.sub_issues.len(), "completed": completed});
        if let Some((parent, _)) = self.items.iter().find(|(_, other)| other.sub_issues.contains(&number)) {
            data["parent_issue_url"] = format!("{}/issues/{parent}", self.api_url).into();
        }
        data
    }
}

pub(super) fn route(repository: &mut Repository, call: &Call<'_>, path: &[&str]) -> Reply {
    match (call.method, path) {
        ("GET", []) => {
            let (state, creator) =
                (call.request.query("state").unwrap_or_else(|| "open".into()), call.request.query("creator"));
            let is_listed = |item: &Item| {
                !matches!(item.kind, Kind::Discussion { .. })
                    // With one of the two scopes, the list has only that kind.
                    && call.may_read(item.kind.scope()).is_ok()
                    && (state == "all" || item.data["state"] == state)
                    && creator.as_ref().is_none_or(|creator| item.data["user"]["login"] == *creator)
            };
            Ok((
                200,
                repository
                    .items
                    .iter()
                    .rev()
                    .filter(|(_, item)| is_listed(item))
                    .map(|(number, _)| repository.shown(*number))
                    .collect(),
            ))
        }
        ("POST", []) => {
            let number = repository.add_issue(call.login, call.text("title")?, call.text("body").unwrap_or_default());
            repository.add_labels(number, &field_of_each(&call.body["labels"], "name"));
            Ok((201, repository.shown(number)))
        }
        ("POST", ["comments", _, "reactions"]) => Ok((201, json!({"content": call.text("content")?}))),
        ("PATCH", ["comments", id]) => {
            for item in repository.items.values_mut() {
                if let Some(comment) =
                    item.comments.iter_mut().find(|comment| comment["id"].as_u64() == id.parse().ok())
                {
                    call.may_write(item.kind.scope())?;
                    comment["body"] = call.text("body")?.into();
                    return Ok((200, comment.clone()));
                }
            }
            Err(not_found())
        }
        (_, [number, rest @ ..]) => one(repository, call, number.parse().map_err(|_| not_found())?, rest),
        _ => Err(not_found()),
    }
}

fn one(repository: &mut Repository, call: &Call<'_>, number: u64, path: &[&str]) -> Reply {
    let item = repository.issue(number)?;
    // Where the table offers either scope for a write, the item's own kind decides.
    if call.method != "GET" {
        call.may_write(item.kind.scope())?;
    }
    match (call.method, path) {
        ("GET", []) => Ok((200, repository.shown(number))),
        ("PATCH", []) => update(repository, call, number),
        ("GET", ["comments"]) => Ok((200, item.comments.clone().into())),
        ("POST", ["comments"]) if item.data["locked"] == true && call.login == BOT => {
            Err((403, "Unable to create comment because issue is locked.".into()))
        }
        ("PUT" | "DELETE", ["lock"]) => {
            item.data["locked"] = (call.method == "PUT").into();
            Ok((204, Value::Null))
        }
        ("POST", ["reactions"]) => Ok((201, json!({"content": call.text("content")?}))),
        ("POST", ["comments"]) => Ok((201, repository.add_comment(number, call.login, call.text("body")?))),
        ("POST", ["labels"]) => {
            repository.add_labels(number, &field_of_each(&call.body["labels"], "name"));
            Ok((200, repository.shown(number)["labels"].take()))
        }
        ("DELETE", ["labels", name]) => {
            let labels = item.data["labels"].as_array_mut().ok_or_else(not_found)?;
            labels.remove(
                labels.iter().position(|label| label["name"] == *name).ok_or((404, "Label does not exist".into()))?,
            );
            Ok((200, labels.clone().into()))
        }
        ("POST" | "DELETE", ["assignees"]) => {
            let (mut assignees, named) = (item.assignees(), field_of_each(&call.body["assignees"], "login"));
            assignees.retain(|login| !named.contains(login));
            // Anyone without access is passed over in silence.
            assignees.extend(
                named.into_iter().filter(|login| call.method == "POST" && repository.collaborators.contains_key(login)),
            );
            repository.issue(number)?.data["assignees"] = assignees.iter().map(|login| user(login)).collect();
            let shown = json!({"number": number, "assignees": repository.shown(number)["assignees"]});
            Ok((if call.method == "POST" { 201 } else { 200 }, shown))
        }
        ("GET", ["sub_issues"]) => {
            Ok((200, item.sub_issues.clone().into_iter().map(|child| repository.shown(child)).collect()))
        }
        ("GET", ["parent"]) => {
            let parent = repository.items.iter().find(|(_, item)| item.sub_issues.contains(&number));
            Ok((200, repository.shown(*parent.ok_or_else(not_found)?.0)))
        }
        ("GET", ["dependencies", "blocked_by" | "blocking"]) => Ok((200, json!([]))),
        ("POST", ["sub_issues"]) => {
            let (&child, _) = repository
                .items
                .iter()
                .find(|(_, item)| item.data["id"] == call.body["sub_issue_id"])
                .ok_or_else(not_found)?;
            if repository.items.values().any(|item| item.sub_issues.contains(&child)) {
                return Err(invalid("Sub issue may only have one parent"));
            }
            repository.issue(number)?.sub_issues.push(child);
            Ok((201, repository.shown(number)))
        }
        _ => Err(not_found()),
    }
}

fn update(repository: &mut Repository, call: &Call<'_>, number: u64) -> Reply {
    for (name, value) in call.body.as_object().into_iter().flatten() {
        let value = match name.as_str() {
            "title" | "body" | "state" | "state_reason" => value.clone(),
            "labels" => {
                repository.issue(number)?.data["labels"] = json!([]);
                repository.add_labels(number, &field_of_each(value, "name"));
                continue;
            }
            "type" => {
                repository.issue_types.iter().find(|known| value == *known).map(|known| json!({"name": known})).into()
            }
            "milestone" => {
                let title =
                    value.as_u64().and_then(|number| repository.milestones.get((number as usize).checked_sub(1)?));
                json!({"number": value, "title": title.ok_or_else(|| invalid("Validation Failed"))?})
            }
            _ => continue,
        };
        repository.issue(number)?.data[name] = value;
    }
    Ok((200, repository.shown(number)))
}
