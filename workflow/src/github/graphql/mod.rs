//! Answers the GraphQL of `gh`'s reading commands from the REST routes.
//!
//! A query can reach anything and rename any field, so it is never passed on. Each part of the answer is read through
//! the same routes, limits and filter as a tool call, and a field that no route gives is an error.

mod lists;
pub(super) mod parse;
mod shapes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tollgate_github::{Error, Pending, encode};

use self::lists::PAGE;
use self::parse::Field;
use self::shapes::{connection, with};
use super::call::Call;
use super::{Page, Reader, WITHHELD};
use crate::mcp::Relay;
use crate::{items, text};

/// All the workflows of a repository share 1,000 requests an hour.
const MAX_READS: usize = 120;
/// Aliases can repeat a long text thousands of times.
const MAX_ANSWER_BYTES: usize = 32 << 20;

/// The issues and pull requests that were looked up, by node id, since `gh` goes on to ask for more of them by that.
pub(super) type Known = Mutex<BTreeMap<String, Value>>;

pub(super) async fn answer(reader: &Reader, relay: &Relay, known: &Known, request: &Value) -> Result<Value, Error> {
    let selection = parse::parse(text(&request["query"]), &request["variables"]).map_err(|error| error.to_string())?;
    let query = text(&request["query"]);
    let resolver = Resolver { reader, relay, known, query, reads: AtomicUsize::new(0), bytes: AtomicUsize::new(0) };
    resolver.select(json!({"__typename": "Query"}), &selection).await
}

struct Resolver<'a> {
    reader: &'a Reader,
    relay: &'a Relay,
    known: &'a Known,
    query: &'a str,
    reads: AtomicUsize,
    bytes: AtomicUsize,
}

impl Resolver<'_> {
    /// Whether the query has one of these names.
    fn is_among(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.query.contains(&format!("query {name}(")))
    }

    async fn read(&self, target: &str) -> Result<Page, Error> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        self.call(Call::of_url(&self.reader.routes, path, query)?).await
    }

    async fn call(&self, mut call: Call) -> Result<Page, Error> {
        if self.reads.fetch_add(1, Ordering::Relaxed) >= MAX_READS {
            return Err(format!(
                "this query takes more than {MAX_READS} requests; ask for fewer items or fields. To count a long list, \
                 read `total_count` from `gh api -X GET search/issues -f q=QUERY`"
            )
            .into());
        }
        self.relay.admit(call.route.tool).map_err(|refusal| refusal.to_string())?;
        self.reader.read(&mut call).await
    }

    /// The fields of `selection`, from an object or from each of a list.
    fn select<'a>(&'a self, mut value: Value, selection: &'a [Field]) -> Pending<'a, Result<Value, Error>> {
        Box::pin(async move {
            if let Value::Array(entries) = &mut value {
                for entry in entries {
                    *entry = self.select(entry.take(), selection).await?;
                }
            }
            if !value.is_object() {
                return Ok(value);
            }
            let (typename, mut selected) = (text(&value["__typename"]).to_owned(), Map::new());
            let applies = |it: &String| *it == typename || ["Node", "Actor", "Comment"].contains(&it.as_str());
            for field in selection.iter().filter(|field| field.conditions.iter().all(applies)) {
                let found = self.field(&mut value, field).await?;
                if self.bytes.fetch_add(64 + field.key.len() + text(&found).len(), Ordering::Relaxed) > MAX_ANSWER_BYTES
                {
                    return Err("the answer would be larger than 32 MiB; ask for fewer items or fields".into());
                }
                selected.insert(field.key.clone(), self.select(found, &field.selection).await?);
            }
            Ok(selected.into())
        })
    }

    async fn field(&self, object: &mut Value, field: &Field) -> Result<Value, Error> {
        if let Some(found) = object.get(&field.name) {
            return Ok(found.clone());
        } else if let Some(found) = self.look_up(object, field).await? {
            return Ok(found);
        } else if let Some(list) = self.list(object, field).await? {
            return Ok(list);
        }
        self.complete(object).await?;
        object.get(&field.name).cloned().ok_or_else(|| {
            let (typename, name) = (text(&object["__typename"]), &field.name);
            format!("GraphQL is closed for `{name}` of {typename}, since the workflow's limits cannot be applied to it. Use `gh api` with a REST path, such as repos/OWNER/REPO/issues").into()
        })
    }

    /// A repository starts as a name alone, and a pull request in a list lacks its counts.
    async fn complete(&self, object: &mut Value) -> Result<(), Error> {
        let name = text(&object[".repository"]).to_owned();
        let more = match text(&object["__typename"]) {
            "Repository" if object.get("id").is_none() => {
                shapes::repository(&self.read(&format!("/repos/{name}")).await?.value)
            }
            "PullRequest" if object.get("mergeable").is_none() => shapes::pull_request(
                &self.read(&format!("/repos/{name}/pulls/{}", object["number"])).await?.value,
                &name,
            ),
            _ => return Ok(()),
        };
        *object = with(object.take(), more);
        Ok(())
    }

    /// The fields that lead to one other object.
    async fn look_up(&self, object: &mut Value, field: &Field) -> Result<Option<Value>, Error> {
        let (arguments, name) = (&field.arguments, text(&object[".repository"]).to_owned());
        let number = arguments["number"].as_u64().unwrap_or_default();
        let item = match (text(&object["__typename"]), field.name.as_str()) {
            ("Query", "repository") => {
                let name = ["owner", "name"].map(|part| encode(text(&arguments[part]))).join("/");
                return Ok(Some(json!({"__typename": "Repository", ".repository": name, "hasIssuesEnabled": true})));
            }
            ("Query", "node") => return Ok(self.known.lock().get(text(&arguments["id"])).cloned()),
            // `gh` asks what the server has, and does without whatever is not listed.
            ("Query", "__type") => return Ok(Some(json!({"fields": [], "enumValues": []}))),
            ("Repository", "issue" | "issueOrPullRequest") => {
                shapes::issue(&self.read(&format!("/repos/{name}/issues/{number}")).await?.value, &name)
            }
            ("Repository", "pullRequest") => {
                shapes::pull_request(&self.read(&format!("/repos/{name}/pulls/{number}")).await?.value, &name)
            }
            ("PullRequest", "commits")
                if arguments["last"] == 1 || field.selection.iter().all(|it| it.name == "totalCount") =>
            {
                self.complete(object).await?;
                let head = json!({"__typename": "Commit", "oid": object["headRefOid"], ".repository": name, ".pull": object["number"]});
                let count = json!({"totalCount": object[".commits"]});
                return Ok(Some(with(connection([json!({"commit": head})]), count)));
            }
            ("Issue", "parent") => return self.parent(&name, object).await.map(Some),
            // These are GitHub's words, after which `gh` shows an item without its projects.
            (kind @ ("Issue" | "PullRequest"), "projectItems") => {
                let advice =
                    "Tollgate cannot tell which projects an item is in. Use `list_project_items`, if you have it";
                return Err(format!("Field 'projectItems' doesn't exist on type '{kind}' here. {advice}").into());
            }
            ("Commit", "statusCheckRollup") => return self.checks(&name, &object[".pull"]).await.map(Some),
            _ => return Ok(None),
        };
        self.known.lock().insert(text(&item["id"]).into(), item.clone());
        Ok(Some(item))
    }

    async fn parent(&self, repository: &str, issue: &Value) -> Result<Value, Error> {
        match self.read(&format!("/repos/{repository}/issues/{}/parent", issue["number"])).await {
            Err(Error::Status { status: 404, .. }) => Ok(Value::Null),
            // `gh issue view` always asks, and an error would hide the issue itself.
            Err(Error::Refused(why)) if why == WITHHELD && self.is_among(&["IssueByNumber"]) => {
                let (home, number) = text(&issue[".parent"]).rsplit_once("/issues/").unwrap_or_default();
                let stub = json!({"repository_url": home, "number": number.parse::<u64>().ok(), "title": why});
                Ok(shapes::issue_anywhere(&stub))
            }
            parent => Ok(shapes::issue_anywhere(&parent?.value)),
        }
    }

    /// `gh pr view` always asks for these, and the token may have no permission for one kind or the other.
    async fn checks(&self, repository: &str, pull: &Value) -> Result<Value, Error> {
        let mut contexts = Vec::new();
        let kinds = [
            ("get_check_runs", "check_runs", shapes::check_run as fn(&Value) -> Value),
            ("get_status", "statuses", shapes::status),
        ];
        for (method, list, shape) in kinds {
            let (owner, name) = repository.split_once('/').unwrap_or_default();
            for page in 1.. {
                let arguments = json!({
                    "method": method, "owner": owner, "repo": name, "pullNumber": pull, "per_page": PAGE, "page": page,
                });
                let arguments = arguments.as_object().cloned().unwrap_or_default();
                let call = Call::of_tool(&self.reader.routes, "pull_request_read", arguments, repository)?;
                let read = match self.call(call).await {
                    Err(Error::Status { status: 403, .. }) => break,
                    read => read?.value,
                };
                contexts.extend(items(&read[list]).iter().map(shape));
                if items(&read[list]).len() < PAGE {
                    break;
                }
            }
        }
        Ok(if contexts.is_empty() { Value::Null } else { json!({"contexts": connection(contexts)}) })
    }
}
