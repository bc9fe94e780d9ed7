//! One call by the agent, as a request to GitHub. Its text is only ever a segment of a path or a parameter's value.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use tollgate_github::{Error, encode};

use super::catalog::Route;
use crate::mcp::Arguments;

/// These may hold slashes.
const LONG_NAMES: [&str; 3] = ["path", "tag", "sha"];

/// These shape the reply here, and are not sent.
const OWN_PARAMETERS: [&str; 3] = ["tail_lines", "failed_only", "return_content"];

pub(super) struct Call {
    pub(super) route: &'static Route,
    pub(super) values: BTreeMap<String, String>,
}

impl Call {
    /// `own` is the workflow's repository, which stands in for a missing `owner` and `repo`.
    pub(super) fn of_tool(
        routes: &[&'static Route],
        tool: &str,
        arguments: Arguments,
        own: &str,
    ) -> Result<Self, Error> {
        let mut values = BTreeMap::new();
        for (name, value) in arguments.into_iter().filter(|(_, value)| !value.is_null() && value != "") {
            let name = match name.as_str() {
                "query" => "q",
                "perPage" => "per_page",
                "pull_number" => "pullNumber",
                "sha" if tool == "get_file_contents" => "ref",
                other => other,
            };
            values.insert(name.to_owned(), plain(&value));
        }
        let method = values.remove("method").unwrap_or_default();
        let candidates: Vec<_> =
            routes.iter().filter(|route| route.tool == tool && route.method == method && route.is_tool()).collect();
        let is_served = |route: &&&&Route| {
            let is_given = |name: &str| matches!(name, "owner" | "repo") || values.contains_key(name);
            route.variables().iter().all(|(name, needed)| !needed || is_given(name))
        };
        let route = candidates.iter().find(is_served).or(candidates.last());
        let route = **route.ok_or("`method` must be one of those in the tool's schema")?;
        if route.target.starts_with("/search/") {
            let scope =
                values.remove("owner").zip(values.remove("repo")).map(|(owner, repo)| format!(" repo:{owner}/{repo}"));
            values.get_mut("q").ok_or("`query` is required")?.push_str(&scope.unwrap_or_default());
        }
        let (owner, repo) = own.split_once('/').unwrap_or_default();
        for (name, default) in
            [("owner", owner), ("repo", repo)].into_iter().filter(|(name, _)| route.variables().contains(&(name, true)))
        {
            values.entry(name.into()).or_insert_with(|| default.into());
        }
        if let Some(state) = values.get_mut("state") {
            state.make_ascii_lowercase();
        }
        Self::checked(route, values)
    }

    pub(super) fn of_url(routes: &[&'static Route], path: &str, query: &str) -> Result<Self, Error> {
        let asks_for_pulls = query.contains("is%3Apr") || query.contains("is:pr") || query.contains("type%3Apr");
        let fits =
            |route: &&&Route| route.tool != if asks_for_pulls { "search_issues" } else { "search_pull_requests" };
        let found = routes.iter().filter(fits).filter_map(|route| Some((*route, bind(route.path(), path)?)));
        let found = found.min_by_key(|(route, _)| !route.is_tool());
        let (route, values) = found.ok_or("this path is not among those that the workflow's `toolsets` offer")?;
        Self::checked(route, url::form_urlencoded::parse(query.as_bytes()).into_owned().chain(values).collect())
    }

    fn checked(route: &'static Route, values: BTreeMap<String, String>) -> Result<Self, Error> {
        let (variables, parameters) = (route.variables(), route.parameters());
        let known: Vec<_> = variables.iter().map(|(name, _)| *name).chain(parameters).collect();
        if let Some(name) = values.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(format!("there is no argument {name:?} here; use {}", known.join(", ")).into());
        }
        for (name, needed) in variables {
            let value = values.get(name).map_or("", String::as_str);
            if needed && value.is_empty() {
                return Err(format!("`{name}` is required").into());
            } else if value.split('/').any(|segment| matches!(segment, "." | "..")) && value != "."
                || (needed && value == ".")
            {
                return Err(format!("`{name}` cannot hold `.` or `..` as a segment").into());
            } else if matches!(name, "owner" | "repo") && encode(value) != value {
                return Err(format!("`{name}` is not a name on GitHub").into());
            }
        }
        Ok(Self { route, values })
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub(super) fn repository(&self) -> Option<String> {
        Some(format!("{}/{}", self.get("owner")?, self.get("repo")?))
    }

    pub(super) fn target(&self) -> String {
        let segment = |segment: &str| match segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(name) if LONG_NAMES.contains(&name) => {
                let parts = self.get(name).unwrap_or_default().split('/').filter(|part| !matches!(*part, "" | "."));
                Vec::from_iter(parts.map(encode)).join("/")
            }
            Some(name) => encode(self.get(name).unwrap_or_default()),
            None => segment.to_owned(),
        };
        let path = Vec::from_iter(self.route.path().split('/').map(segment)).join("/");
        let kind = match self.route.tool {
            "search_issues" => " is:issue",
            "search_pull_requests" => " is:pr",
            "search_orgs" => " type:org",
            _ => "",
        };
        let pair = |name: &str| {
            Some(format!("{name}={}", encode(&format!("{}{}", self.get(name)?, if name == "q" { kind } else { "" }))))
        };
        let mut query = Vec::from_iter(
            self.route.parameters().into_iter().filter(|name| !OWN_PARAMETERS.contains(name)).filter_map(pair),
        );
        query.extend((self.route.toolset == "secret_protection").then(|| "hide_secret=true".into()));
        if query.is_empty() { path } else { format!("{path}?{}", query.join("&")) }
    }

    pub(super) fn graphql_variables(&self) -> Value {
        let typed = |name: &str, value: &str| {
            value.parse::<u32>().ok().filter(|_| name.ends_with("Number")).map_or_else(|| value.into(), Value::from)
        };
        self.values.iter().map(|(name, value)| (name, typed(name, value))).collect()
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join(","),
        other => other.to_string(),
    }
}

/// The values that make `template` equal `path`.
fn bind(template: &str, path: &str) -> Option<BTreeMap<String, String>> {
    let (mut values, mut given) = (BTreeMap::new(), path.trim_end_matches('/').split('/'));
    for segment in template.split('/') {
        let value = match segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some("head_sha") => return None,
            Some(name @ ("path" | "tag")) => (name, given.by_ref().collect::<Vec<_>>().join("/")),
            Some(name) => (name, given.next()?.to_owned()),
            None if given.next()? == segment => continue,
            None => return None,
        };
        values.insert(value.0.to_owned(), percent_decode_str(&value.1).decode_utf8().ok()?.into_owned());
    }
    given.next().is_none().then_some(values)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::catalog::select;
    use super::*;

    fn target(tool: &str, arguments: Value) -> Result<String, Error> {
        Call::of_tool(&select(&["all".into()]).0, tool, serde_json::from_value(arguments).unwrap(), "acme/shop")
            .map(|call| call.target())
    }

    #[test]
    fn arguments_become_a_path_and_a_query() {
        assert_eq!(
            target("list_issues", json!({"state": "OPEN", "labels": ["a b", "c"]})).unwrap(),
            "/repos/acme/shop/issues?state=open&labels=a%20b%2Cc"
        );
        assert_eq!(
            target("get_file_contents", json!({"path": "/src/a#.rs"})).unwrap(),
            "/repos/acme/shop/contents/src/a%23.rs"
        );
        assert_eq!(
            target("actions_list", json!({"method": "list_workflow_runs"})).unwrap(),
            "/repos/acme/shop/actions/runs"
        );
        assert_eq!(
            target("search_issues", json!({"query": "x", "owner": "a", "repo": "b"})).unwrap(),
            "/search/issues?q=x%20repo%3Aa%2Fb%20is%3Aissue"
        );
    }

    #[test]
    fn no_argument_leads_to_another_route() {
        for (tool, arguments) in [
            ("get_file_contents", json!({"path": "../issues"})),
            ("list_issues", json!({"repo": ".."})),
            ("list_issues", json!({"repo": "shop/pulls"})),
            ("get_label", json!({"name": "."})),
            ("pull_request_read", json!({"method": "get_status", "pullNumber": 1, "head_sha": "x"})),
        ] {
            assert!(target(tool, arguments.clone()).is_err(), "{arguments}");
        }
        let routes = select(&[]).0;
        assert!(Call::of_url(&routes, "/repos/acme/shop/contents/%2e%2e/issues", "").is_err());
        assert!(Call::of_url(&routes, "/repos/acme/shop/actions/runs", "").is_err());
        assert_eq!(
            Call::of_url(&routes, "/repos/acme/shop/issues/7", "repo=other").unwrap().target(),
            "/repos/acme/shop/issues/7"
        );
    }
}
