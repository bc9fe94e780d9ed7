//! The fields that are lists, and how GraphQL's cursors lead through REST's pages.

use serde_json::{Value, json};
use tollgate_github::{Error, encode};

use super::Resolver;
use super::parse::Field;
use super::shapes::{self, connection, with};
use crate::{items, text};

pub(super) const PAGE: usize = 100;

/// The arguments that REST narrows a list by, with its names for them.
const FILTERS: [(&str, &str); 4] = [
    ("/filterBy/assignee", "assignee"),
    ("/filterBy/createdBy", "creator"),
    ("/filterBy/mentioned", "mentioned"),
    ("/baseRefName", "base"),
];
/// These queries of `gh` always ask for a count, which only heads a table on a terminal. They get `null` where it would
/// take more requests.
const LISTS_OF_GH: [&str; 5] = ["IssueList", "IssueSearch", "PullRequestList", "PullRequestSearch", "LabelList"];
/// A list with any other argument is refused.
const ARGUMENTS: &str = "first last after states filterBy orderBy baseRefName headRefName query type";

impl Resolver<'_> {
    pub(super) async fn list(&self, object: &Value, field: &Field) -> Result<Option<Value>, Error> {
        let (arguments, name, number) = (&field.arguments, text(&object[".repository"]), &object["number"]);
        let states =
            arguments["states"].as_array().cloned().unwrap_or_else(|| Vec::from_iter(arguments.get("states").cloned()));
        let is_wanted = |node: &Value| {
            (states.iter().all(Value::is_null) || states.contains(&node["state"]))
                && (arguments["headRefName"].is_null() || arguments["headRefName"] == node["headRefName"])
        };
        let narrowed = |kind: &str| format!("/repos/{name}/{kind}?{}", query(arguments, &states));
        let of_item = |kind: &str, part: &str| format!("/repos/{name}/{kind}/{number}/{part}?");
        let all = |shape: fn(&Value) -> Value| move |rest: &Value| Some(shape(rest));
        match (text(&object["__typename"]), field.name.as_str()) {
            ("Repository", "issues") => {
                let is_issue = |rest: &Value| rest["pull_request"].is_null();
                self.pages(field, narrowed("issues"), &|rest| {
                    is_issue(rest).then(|| shapes::issue(rest, name)).filter(is_wanted)
                })
                .await
            }
            ("Repository", "pullRequests") => {
                self.pages(field, narrowed("pulls"), &|rest| {
                    Some(shapes::listed_pull_request(rest, name)).filter(is_wanted)
                })
                .await
            }
            ("Repository", "labels") => {
                let wanted = text(&arguments["query"]).to_lowercase();
                let fits = |label: &Value| {
                    ["name", "description"].iter().any(|it| text(&label[it]).to_lowercase().contains(&wanted))
                };
                self.pages(field, format!("/repos/{name}/labels?"), &|rest| Some(shapes::label(rest)).filter(fits))
                    .await
            }
            ("Repository", "releases") => {
                let latest = match self.read(&format!("/repos/{name}/releases/latest")).await {
                    Err(Error::Status { status: 404, .. }) => Value::Null,
                    latest => latest?.value,
                };
                let shape =
                    |rest: &Value| Some(with(shapes::release(rest), json!({"isLatest": rest["id"] == latest["id"]})));
                self.pages(field, format!("/repos/{name}/releases?"), &shape).await
            }
            ("Query", "search") if text(&arguments["type"]).starts_with("ISSUE") => {
                let target = format!("/search/issues?q={}&", encode(text(&arguments["query"])));
                self.pages(field, target, &all(shapes::issue_anywhere)).await
            }
            ("Issue" | "PullRequest", "comments") => {
                self.pages(field, of_item("issues", "comments"), &all(shapes::comment)).await
            }
            ("Issue", "subIssues" | "blockedBy" | "blocking") => {
                let (count, part) = match field.name.as_str() {
                    "subIssues" => (&object["subIssuesSummary"]["total"], "sub_issues"),
                    "blockedBy" => (&object[".dependencies"]["total_blocked_by"], "dependencies/blocked_by"),
                    _ => (&object[".dependencies"]["total_blocking"], "dependencies/blocking"),
                };
                if count == 0 {
                    return Ok(Some(connection([])));
                }
                self.pages(field, of_item("issues", part), &all(shapes::issue_anywhere)).await
            }
            ("PullRequest", "reviews") => {
                self.pages(field, of_item("pulls", "reviews"), &|rest| Some(shapes::review(rest)).filter(is_wanted))
                    .await
            }
            ("PullRequest", "files") => self.pages(field, of_item("pulls", "files"), &all(shapes::file)).await,
            ("PullRequest", "commits") => self.pages(field, of_item("pulls", "commits"), &all(shapes::commit)).await,
            _ => Ok(None),
        }
    }

    /// A cursor is a page of REST's list, and a place among the entries of it that are shown.
    async fn pages(
        &self,
        field: &Field,
        target: String,
        shape: &(dyn Fn(&Value) -> Option<Value> + Sync),
    ) -> Result<Option<Value>, Error> {
        let arguments = &field.arguments;
        if let Some(unknown) = unknown_argument(arguments) {
            let name = &field.name;
            return Err(format!("GraphQL is closed for `{unknown}` of `{name}`. Use `gh api` with a REST path").into());
        }
        // A search takes either word for its size. Elsewhere the last entries, or a count, take the whole list.
        let last = arguments["last"].as_u64().map(|count| count as usize);
        let first = arguments["first"].as_u64().map(|count| count as usize).or(last.filter(|_| field.name == "search"));
        let cursor = text(&arguments["after"]).split_once(':');
        let start: (u16, usize) = cursor.and_then(|(a, b)| a.parse().ok().zip(b.parse().ok())).unwrap_or((1, 0));
        let asks_for_count = field.selection.iter().any(|it| matches!(it.name.as_str(), "totalCount" | "issueCount"));
        let needs_count = asks_for_count && !self.is_among(&LISTS_OF_GH);
        let reads_all = needs_count && field.name != "search";
        let first_page = if reads_all { 1 } else { start.0 };
        let (mut page, mut count, mut nodes, mut stated) = (first_page, 0, Vec::new(), None);
        let has_ended = loop {
            let read = self.read(&format!("{target}per_page={PAGE}&page={page}")).await?;
            stated = stated.or(read.value["total_count"].as_u64());
            let entries = items(read.value.get("items").unwrap_or(&read.value));
            let placed = entries.iter().filter_map(shape).enumerate().map(|(index, node)| ((page, index), node));
            nodes.extend(placed.inspect(|_| count += 1).filter(|(place, _)| *place >= start));
            page = page.saturating_add(1);
            if read.length < PAGE || (!reads_all && first.is_some_and(|first| nodes.len() >= first)) {
                break read.length < PAGE;
            }
        };
        let is_whole = has_ended && first_page == 1 && count < longest_in_rest(&field.name);
        let total = stated.or(is_whole.then_some(count));
        if needs_count && total.is_none() {
            return Err(
                format!("`{}` cannot be counted here. Leave the count out, and read the pages", field.name).into()
            );
        }
        let next = first.and_then(|first| nodes.get(first)).map(|(place, _)| *place);
        let next = next.or((!has_ended).then_some((page, 0)));
        let from = last.filter(|_| first.is_none()).map_or(0, |last| nodes.len().saturating_sub(last));
        let nodes = nodes.into_iter().map(|(_, node)| node).skip(from).take(first.unwrap_or(usize::MAX));
        let page_info =
            json!({"hasNextPage": next.is_some(), "endCursor": next.map(|(page, skip)| format!("{page}:{skip}"))});
        Ok(Some(with(connection(nodes), json!({"pageInfo": page_info, "totalCount": total, "issueCount": total}))))
    }
}

/// A list of this length may have been cut. Under `allowed-repos`, a search does not say where it ends.
fn longest_in_rest(list: &str) -> u64 {
    match list {
        "search" => 0,
        "commits" => 250,
        "files" => 3000,
        _ => u64::MAX,
    }
}

fn unknown_argument(arguments: &Value) -> Option<&String> {
    fn given(arguments: &Value) -> impl Iterator<Item = &String> {
        arguments.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()).map(|(name, _)| name)
    }
    let is_filter = |name: &&String| FILTERS.iter().any(|(path, _)| path.strip_prefix("/filterBy/") == Some(name));
    let unknown = given(arguments).find(|name| !ARGUMENTS.split(' ').any(|known| known == *name));
    unknown.or(given(&arguments["filterBy"]).find(|name| !is_filter(name)))
}

/// The start of REST's query for a list of issues or pull requests.
fn query(arguments: &Value, states: &[Value]) -> String {
    let state = match (states.contains(&"OPEN".into()), states.len()) {
        (true, 1) => "open",
        (false, 1..) if states.iter().all(Value::is_string) => "closed",
        _ => "all",
    };
    let order = |part: &str, usual| encode(&arguments["orderBy"][part].as_str().unwrap_or(usual).to_lowercase());
    let (sort, direction) = (order("field", "created").replace("_at", ""), order("direction", "asc"));
    let filter = |(path, name)| Some(format!("{name}={}&", encode(arguments.pointer(path)?.as_str()?)));
    let filters = String::from_iter(FILTERS.into_iter().filter_map(filter));
    format!("state={state}&sort={sort}&direction={direction}&{filters}")
}
