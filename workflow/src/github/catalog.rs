//! All that the agent can read of GitHub. The tools have the names of GitHub's own MCP server, which prompts use.

use serde_json::{Map, Value, json};

const DEFAULT_TOOLSETS: [&str; 4] = ["context", "repos", "issues", "pull_requests"];

/// What must be checked besides the items in the reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Guard {
    Items,
    /// The issue that it belongs to.
    Issue,
    PullRequest,
    /// The commit that the argument `ref` or `sha` names.
    Commit,
    /// The run of the job, or the run itself.
    Run,
    /// Anyone's text with no author to judge it by. It is closed while anything is filtered.
    Unfilterable,
}

#[derive(Debug)]
pub(super) struct Route {
    pub(super) toolset: &'static str,
    pub(super) tool: &'static str,
    /// The value of the argument `method`, for a tool with several routes.
    pub(super) method: &'static str,
    /// A REST path with its optional parameters after `?`, or a GraphQL query. `paged` stands for two.
    pub(super) target: &'static str,
    pub(super) guard: Guard,
}

macro_rules! routes {
    ($($toolset:ident { $($tool:ident $(. $method:ident)? $guard:ident $target:expr;)* })*) => {
        &[$($(Route { toolset: stringify!($toolset), tool: stringify!($tool), method: concat!("" $(, stringify!($method))?), target: $target, guard: Guard::$guard },)*)*]
    };
}

macro_rules! repo {
    ($rest:literal) => {
        concat!("/repos/{owner}/{repo}", $rest)
    };
}

macro_rules! query {
    ($variables:literal, $($selection:expr),*) => {
        concat!("query Read($owner: String!, $repo: String!", $variables, ") { repository(owner: $owner, name: $repo) { ", $($selection,)* " } }")
    };
}

macro_rules! authored {
    () => {
        " id url createdAt author { __typename login } authorAssociation "
    };
}

macro_rules! more {
    () => {
        " pageInfo { hasNextPage endCursor } "
    };
}

pub(super) const ROUTES: &[Route] = routes! {
    context {
        get_me Items "/user";
        get_team_members Items "/orgs/{org}/teams/{team_slug}/members?paged";
    }
    repos {
        get_repository Items repo!("");
        get_file_contents Commit repo!("/contents/{path}?ref");
        get_file_contents.for_gh Commit repo!("/readme?ref");
        list_commits Commit repo!("/commits?sha&author&path&since&until&paged");
        get_commit Commit repo!("/commits/{sha}?paged");
        list_branches Items repo!("/branches?paged");
        list_tags Items repo!("/tags?paged");
        get_tag Items repo!("/git/ref/tags/{tag}");
        list_releases Items repo!("/releases?paged");
        get_latest_release Items repo!("/releases/latest");
        get_release_by_tag Items repo!("/releases/tags/{tag}");
        search_code Items "/search/code?q&sort&order&paged";
        search_repositories Items "/search/repositories?q&sort&order&paged";
    }
    git {
        get_repository_tree Commit repo!("/git/trees/{sha}?recursive");
    }
    issues {
        issue_read.get Items repo!("/issues/{issue_number}");
        issue_read.get_comments Items repo!("/issues/{issue_number}/comments?since&paged");
        issue_read.get_sub_issues Items repo!("/issues/{issue_number}/sub_issues?paged");
        issue_read.get_parent Items repo!("/issues/{issue_number}/parent");
        issue_read.get_blocked_by Items repo!("/issues/{issue_number}/dependencies/blocked_by?paged");
        issue_read.get_blocking Items repo!("/issues/{issue_number}/dependencies/blocking?paged");
        issue_read.get_labels Issue repo!("/issues/{issue_number}/labels?paged");
        list_issues Items repo!("/issues?state&labels&sort&direction&since&assignee&creator&mentioned&milestone&paged");
        list_issue_types Items "/orgs/{owner}/issue-types";
        list_milestones Items repo!("/milestones?state&paged");
        search_issues Items "/search/issues?q&sort&order&paged";
        get_label Items repo!("/labels/{name}");
        get_label.for_gh Items repo!("/labels?paged");
    }
    labels {
        get_label Items repo!("/labels/{name}");
        list_label Items repo!("/labels?paged");
    }
    pull_requests {
        pull_request_read.get Items repo!("/pulls/{pullNumber}");
        pull_request_read.get_files PullRequest repo!("/pulls/{pullNumber}/files?paged");
        pull_request_read.get_diff PullRequest repo!("/pulls/{pullNumber}/files?paged");
        pull_request_read.get_commits PullRequest repo!("/pulls/{pullNumber}/commits?paged");
        pull_request_read.get_status PullRequest repo!("/commits/{head_sha}/status?paged");
        pull_request_read.get_check_runs PullRequest repo!("/commits/{head_sha}/check-runs?paged");
        pull_request_read.get_reviews PullRequest repo!("/pulls/{pullNumber}/reviews?paged");
        pull_request_read.get_review_comments PullRequest repo!("/pulls/{pullNumber}/comments?since&paged");
        pull_request_read.get_review_threads PullRequest query!(", $pullNumber: Int!, $after: String",
            "pullRequest(number: $pullNumber) { reviewThreads(first: 50, after: $after) {", more!(),
            "nodes { id isResolved isOutdated path line comments(first: 50) { nodes { fullDatabaseId body", authored!(), "} } } } }");
        pull_request_read.get_comments Items repo!("/issues/{pullNumber}/comments?since&paged");
        list_pull_requests Items repo!("/pulls?state&head&base&sort&direction&paged");
        search_pull_requests Items "/search/issues?q&sort&order&paged";
    }
    actions {
        actions_list.list_workflows Items repo!("/actions/workflows?paged");
        actions_list.list_workflow_runs Items repo!("/actions/workflows/{resource_id}/runs?actor&branch&event&status&created&head_sha&exclude_pull_requests&paged");
        actions_list.list_workflow_runs Items repo!("/actions/runs?actor&branch&event&status&created&head_sha&exclude_pull_requests&paged");
        actions_list.list_workflow_jobs Run repo!("/actions/runs/{resource_id}/jobs?filter&paged");
        actions_list.list_workflow_run_artifacts Run repo!("/actions/runs/{resource_id}/artifacts?name&paged");
        actions_get.get_workflow Items repo!("/actions/workflows/{resource_id}");
        actions_get.get_workflow_run Items repo!("/actions/runs/{resource_id}?exclude_pull_requests");
        actions_get.get_workflow_run_usage Items repo!("/actions/runs/{resource_id}/timing");
        actions_get.get_workflow_job Run repo!("/actions/jobs/{job_id}");
        get_job_logs Run repo!("/actions/jobs/{job_id}/logs?tail_lines&failed_only&return_content");
        get_job_logs Run repo!("/actions/runs/{run_id}/jobs?tail_lines&failed_only&return_content&per_page");
        get_job_logs.for_gh Run repo!("/actions/runs/{resource_id}/logs");
    }
    discussions {
        list_discussions Items query!(", $category: ID, $after: String",
            "discussions(first: 30, after: $after, categoryId: $category, orderBy: {field: UPDATED_AT, direction: DESC}) {", more!(),
            "nodes { number title closed updatedAt category { name } labels(first: 20) { nodes { name } }", authored!(), "} }");
        get_discussion Items query!(", $discussionNumber: Int!",
            "discussion(number: $discussionNumber) { number title body closed category { name } labels(first: 20) { nodes { name } }", authored!(), "}");
        get_discussion_comments Items query!(", $discussionNumber: Int!, $after: String",
            "discussion(number: $discussionNumber) { comments(first: 30, after: $after) {", more!(),
            "nodes { body", authored!(), "replies(first: 30) { nodes { body", authored!(), "} } } } }");
        list_discussion_categories Items query!("", "discussionCategories(first: 100) { nodes { id name } }");
    }
    code_security {
        list_code_scanning_alerts Commit repo!("/code-scanning/alerts?state&tool_name&ref&paged");
        get_code_scanning_alert Items repo!("/code-scanning/alerts/{alertNumber}");
    }
    dependabot {
        list_dependabot_alerts Items repo!("/dependabot/alerts?state&severity&after&per_page");
        get_dependabot_alert Items repo!("/dependabot/alerts/{alertNumber}");
    }
    secret_protection {
        list_secret_scanning_alerts Items repo!("/secret-scanning/alerts?state&secret_type&resolution&paged");
        get_secret_scanning_alert Items repo!("/secret-scanning/alerts/{alertNumber}");
    }
    security_advisories {
        list_global_security_advisories Items "/advisories?ghsa_id&cve_id&ecosystem&severity&affects&after&per_page";
        get_global_security_advisory Items "/advisories/{ghsaId}";
        list_repository_security_advisories Unfilterable repo!("/security-advisories?after&per_page");
    }
    notifications {
        list_notifications Unfilterable "/notifications?all&since&before&paged";
    }
    gists {
        list_gists Unfilterable "/users/{username}/gists?since&paged";
        get_gist Unfilterable "/gists/{gist_id}";
    }
    projects {
        list_projects Unfilterable "/orgs/{owner}/projectsV2?q&after&per_page";
        list_project_items Unfilterable "/orgs/{owner}/projectsV2/{project_number}/items?q&after&per_page";
    }
    stargazers {
        list_starred_repositories Items "/users/{username}/starred?sort&direction&paged";
    }
    users {
        search_users Unfilterable "/search/users?q&sort&order&paged";
    }
    orgs {
        search_orgs Unfilterable "/search/users?q&sort&order&paged";
    }
};

/// Names from before GitHub's server merged its tools.
pub(super) fn current_name(name: &str) -> &str {
    let merged = ROUTES.iter().find(|route| route.toolset == "actions" && route.method == name);
    match name {
        "get_issue" | "get_issue_comments" | "list_sub_issues" => "issue_read",
        "list_labels" => "list_label",
        _ if name.starts_with("get_pull_request") => "pull_request_read",
        _ => merged.map_or(name, |route| route.tool),
    }
}

/// The routes that `toolsets` turns on, and the toolsets that have none.
pub(super) fn select(toolsets: &[String]) -> (Vec<&'static Route>, Vec<&str>) {
    let covers = |name: &str, route: &Route| match name {
        "all" => true,
        "default" | "action-friendly" => DEFAULT_TOOLSETS.contains(&route.toolset),
        "search" => route.tool.starts_with("search_"),
        _ => name == route.toolset,
    };
    let names = if toolsets.is_empty() { vec!["default"] } else { toolsets.iter().map(String::as_str).collect() };
    let routes = ROUTES.iter().filter(|route| names.iter().any(|name| covers(name, route))).collect();
    (routes, names.into_iter().filter(|name| !ROUTES.iter().any(|route| covers(name, route))).collect())
}

impl Route {
    /// A route with the method `for_gh` is for the `gh` command alone, and counts as a call of its tool.
    pub(super) fn is_tool(&self) -> bool {
        self.method != "for_gh"
    }

    pub(super) fn is_graphql(&self) -> bool {
        self.target.starts_with("query")
    }

    pub(super) fn path(&self) -> &'static str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// The names in the path, or a query's variables with whether each is needed.
    pub(super) fn variables(&self) -> Vec<(&'static str, bool)> {
        if self.is_graphql() {
            let declared = self.target.split(['(', ')']).nth(1).unwrap_or_default().split(", ");
            let typed = declared.filter_map(|variable| variable[1..].split_once(": "));
            return typed.map(|(name, kind)| (name, kind.ends_with('!'))).collect();
        }
        let names = self.path().split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        // The head is looked up, so that it is that of a pull request which may be read.
        names.map(|name| (if name == "head_sha" { "pullNumber" } else { name }, name != "path")).collect()
    }

    pub(super) fn parameters(&self) -> Vec<&'static str> {
        let Some((_, names)) = self.target.split_once('?') else { return Vec::new() };
        names.split('&').flat_map(|name| if name == "paged" { vec!["page", "per_page"] } else { vec![name] }).collect()
    }
}

/// One MCP tool for each name.
pub(super) fn describe(routes: &[&Route]) -> Vec<Value> {
    let mut names: Vec<_> = routes.iter().map(|route| route.tool).collect();
    names.sort_unstable();
    names.dedup();
    let routes_of = |name| routes.iter().copied().filter(move |route| route.tool == name && route.is_tool());
    names.into_iter().map(|name| tool(name, &Vec::from_iter(routes_of(name)))).collect()
}

fn tool(name: &str, routes: &[&Route]) -> Value {
    let (mut properties, mut lines) = (Map::new(), vec![name.replace('_', " ") + "."]);
    for route in routes {
        for argument in route.variables().into_iter().map(|(name, _)| name).chain(route.parameters()) {
            let is_number = argument.to_lowercase().ends_with("number")
                || ["page", "per_page", "job_id", "run_id", "tail_lines"].contains(&argument);
            let is_flag = ["failed_only", "return_content", "exclude_pull_requests"].contains(&argument);
            let argument = if argument == "q" { "query" } else { argument };
            properties.insert(
                argument.into(),
                json!({"type": if is_number { "integer" } else if is_flag { "boolean" } else { "string" }}),
            );
        }
        let label = if route.method.is_empty() { String::new() } else { format!("{}: ", route.method) };
        lines.extend((!route.is_graphql()).then(|| format!("{label}GET {}", route.path())));
    }
    lines.dedup();
    let mut methods: Vec<_> = routes.iter().map(|route| route.method).filter(|method| !method.is_empty()).collect();
    methods.dedup();
    if !methods.is_empty() {
        properties.insert("method".into(), json!({"type": "string", "enum": methods}));
    }
    if properties.contains_key("repo") {
        lines.push("`owner` and `repo` default to this repository.".into());
    }
    let is_required = |name: &&String| match name.as_str() {
        "owner" | "repo" => false,
        "method" => true,
        "query" => routes[0].target.starts_with("/search/"),
        _ => routes.iter().all(|route| route.variables().contains(&(name.as_str(), true))),
    };
    let required: Vec<_> = properties.keys().filter(is_required).collect();
    json!({
        "name": name, "description": lines.join("\n"), "annotations": {"readOnlyHint": true},
        "inputSchema": {"type": "object", "properties": properties, "required": required},
    })
}
