//! Reading GitHub for the agent, who holds no token. The MCP tools and `gh` share one list of routes and one filter.

mod call;
mod catalog;
#[cfg(test)]
mod contract;
pub mod gh;
mod graphql;
mod integrity;
mod present;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tollgate_github::{Error, GitHub, Pending, encode};
use tollgate_outputs::{Heads, glob};
use tollgate_plan::{GitHubTool, Integrity};

use self::call::Call;
use self::catalog::{Guard, Route};
pub use self::graphql::parse::{Field, SyntaxError, parse as parse_query};
pub use self::integrity::Filter;
use self::integrity::RepositoryAccess;
use crate::mcp::{Arguments, Limits, Relay, ToolError, Toolbox, text_result};
use crate::{gates, items, text};

pub const SERVER_NAME: &str = "github";
const MAX_LOGS: usize = 10;
const WITHHELD: &str = "this is withheld by the workflow's `min-integrity`, `lockdown` or `blocked-users`";

pub struct Reader {
    github: GitHub,
    own: String,
    settings: GitHubTool,
    filter: Filter,
    heads: Option<Arc<Heads>>,
    routes: Vec<&'static Route>,
    tools: Vec<Value>,
    /// By repository.
    privacy: Mutex<BTreeMap<String, bool>>,
    /// By repository and login.
    pushers: Mutex<BTreeMap<(String, String), bool>>,
}

/// A public repository's logs and outputs are public. So a person's token, which may read anything, is kept to what is
/// public too, unless the workflow says otherwise. The job's own token, and an App's, reach only what they were made for.
pub fn with_default_repos(settings: &GitHubTool, is_private: bool, token: &str) -> GitHubTool {
    let mut settings = settings.clone();
    if settings.allowed_repos.iter().any(|name| name == "all") {
        settings.allowed_repos.clear();
    } else if settings.allowed_repos.is_empty() && !is_private && !token.is_empty() && !token.starts_with("ghs_") {
        settings.allowed_repos = vec!["current".into(), "public".into()];
    }
    settings
}

struct Page {
    value: Value,
    withheld: usize,
    /// Before any was withheld.
    length: usize,
    /// Where the next page starts, if GitHub's `Link` header gives a cursor.
    after: Option<String>,
}

impl Reader {
    /// `own` is the workflow's repository.
    pub fn new(
        github: GitHub,
        own: &str,
        settings: &GitHubTool,
        filter: Filter,
        heads: Option<Arc<Heads>>,
    ) -> Arc<Self> {
        let mut routes = catalog::select(&settings.toolsets).0;
        routes.retain(|route| {
            route.guard != Guard::Unfilterable || (!filter.is_on() && settings.allowed_repos.is_empty())
        });
        let (tools, settings) = (catalog::describe(&routes), settings.clone());
        Arc::new(Self {
            github,
            own: own.into(),
            settings,
            filter,
            heads,
            routes,
            tools,
            privacy: Mutex::default(),
            pushers: Mutex::default(),
        })
    }

    pub fn relay(self: &Arc<Self>) -> Relay {
        let allowed = self.settings.allowed.as_ref();
        let allowed = allowed.map(|names| names.iter().map(|name| catalog::current_name(name).into()).collect());
        let max_calls =
            self.settings.max_calls.iter().map(|(name, most)| (catalog::current_name(name).into(), *most)).collect();
        Relay::new(SERVER_NAME, self.clone(), Limits { allowed, max_calls, secrets: Vec::new() })
    }

    /// The toolsets and allowed tools that the workflow names and that are not on offer.
    pub fn missing(&self) -> Vec<&str> {
        let is_offered =
            |name: &&str| self.routes.iter().any(|route| glob::any_name(&[catalog::current_name(name)], route.tool));
        let tools = self.settings.allowed.iter().flatten().map(String::as_str).filter(|name| !is_offered(name));
        catalog::select(&self.settings.toolsets).1.into_iter().chain(tools).collect()
    }

    /// Refuses a call whose repository, or whatever else its reply belongs to, may not be read.
    async fn check(&self, call: &mut Call) -> Result<(), Error> {
        let Some(repository) = call.repository() else { return Ok(()) };
        if !self.may_read(&repository).await? {
            return Err(format!("{repository} is not in the workflow's `allowed-repos`").into());
        }
        // Before the read, so that the agent is shown nothing older than what is noted.
        if let Some((heads, number)) = self.heads.as_ref().zip(call.get("pullNumber")) {
            heads.note(&repository, number.parse().map_err(|_| "`pullNumber` must be a number")?).await;
        }
        self.guard(call, &repository).await
    }

    async fn read(&self, call: &mut Call) -> Result<Page, Error> {
        self.check(call).await?;
        let repository = call.repository();
        let mut after = None;
        let mut value = if call.route.is_graphql() {
            self.github.graphql(call.route.target, call.graphql_variables()).await?["repository"].take()
        } else if call.route.path().ends_with("/logs") {
            String::from_utf8_lossy(&self.github.download(&call.target()).await?).into()
        } else {
            let (value, next) = self.github.get_page(&call.target()).await?;
            after = next.and_then(|next| {
                Some(url::Url::parse(&next).ok()?.query_pairs().find(|(name, _)| name == "after")?.1.into_owned())
            });
            value
        };
        let is_search = call.route.target.starts_with("/search/");
        let list = if is_search { value.get_mut("items") } else { Some(&mut value) };
        let (mut withheld, mut length);
        match list {
            Some(Value::Array(entries)) => {
                (withheld, length) = (0, entries.len());
                for entry in entries.iter_mut() {
                    withheld += self.screen(entry, repository.as_deref()).await?;
                }
                entries.retain(|entry| !entry.is_null());
            }
            Some(whole) => {
                length =
                    whole.as_object().and_then(|fields| fields.values().find_map(Value::as_array)).map_or(0, Vec::len);
                withheld = self.screen(whole, repository.as_deref()).await?;
            }
            None => return Err("GitHub's search gave no list".into()),
        }
        if value.is_null() {
            return Err(WITHHELD.into());
        }
        // A count would let the agent search a closed repository by yes and no.
        if let Some(fields) = value.as_object_mut().filter(|_| is_search && !self.settings.allowed_repos.is_empty()) {
            fields.remove("total_count");
            (withheld, length) = (0, items(&fields["items"]).len());
        }
        Ok(Page { value, withheld, length, after })
    }

    /// The end of the log of each of a run's jobs, or of those that failed.
    async fn logs_of_run(&self, mut call: Call) -> Result<String, Error> {
        call.values.insert("per_page".into(), "100".into());
        let listed = self.read(&mut call).await?.value;
        let is_wanted = |job: &&Value| match call.get("failed_only") {
            Some("true") => matches!(text(&job["conclusion"]), "failure" | "timed_out"),
            _ => !matches!(text(&job["conclusion"]), "" | "skipped"),
        };
        let jobs = Vec::from_iter(items(&listed["jobs"]).iter().filter(is_wanted));
        let mut logs = format!("{} such jobs; at most {MAX_LOGS} are shown.", jobs.len());
        for job in jobs.into_iter().take(MAX_LOGS) {
            let path = format!("/repos/{}/actions/jobs/{}/logs", call.repository().unwrap_or_default(), job["id"]);
            let value = String::from_utf8_lossy(&self.github.download(&path).await?).into();
            let log = present::for_model(&call, Page { value, withheld: 0, length: 0, after: None });
            logs += &format!("\n\n==> job {}: {} <==\n{log}", job["id"], text(&job["name"]));
        }
        Ok(logs)
    }

    /// Nulls what may not be read. An entry says itself where it is from: a search or a redirect can lead anywhere.
    async fn screen(&self, entry: &mut Value, asked: Option<&str>) -> Result<usize, Error> {
        let in_url = |key: &str| {
            let (owner, rest) = text(&entry[key]).split_once("/repos/")?.1.split_once('/')?;
            Some(format!("{owner}/{}", rest.split(['/', '?']).next()?))
        };
        let repository = in_url("repository_url")
            .or_else(|| in_url("url"))
            .or_else(|| entry["repository"]["full_name"].as_str().or(asked).map(String::from));
        let mut access = RepositoryAccess::default();
        if let Some(repository) = &repository {
            if !self.may_read(repository).await? {
                *entry = Value::Null;
                return Ok(1);
            }
            access.is_foreign = self.is_foreign(repository);
            let authors = integrity::authors(entry);
            access.is_private = self.filter.is_on() && !authors.is_empty() && self.is_private(repository).await?;
            for login in authors.into_iter().filter(|_| self.filter.lockdown && !access.is_private) {
                if self.can_push(repository, &login).await? {
                    access.pushers.insert(login);
                }
            }
        }
        Ok(if self.filter.is_on() { self.filter.apply(entry, &access) } else { 0 })
    }

    /// Checks what the reply belongs to, where the reply itself has no author.
    async fn guard(&self, call: &mut Call, repository: &str) -> Result<(), Error> {
        let (base, part) = (format!("/repos/{repository}"), |name: &str| encode(call.get(name).unwrap_or_default()));
        let needs_head = call.route.target.contains("{head_sha}");
        if !self.filter.is_on() && !needs_head {
            return Ok(());
        }
        let parent = match call.route.guard {
            Guard::Items | Guard::Unfilterable => return Ok(()),
            Guard::Commit => return self.guard_commit(repository, call.get("ref").or(call.get("sha"))).await,
            Guard::Issue => format!("{base}/issues/{}", part("issue_number")),
            Guard::PullRequest => format!("{base}/pulls/{}", part("pullNumber")),
            Guard::Run if call.get("run_id").is_some() => format!("{base}/actions/runs/{}", part("run_id")),
            Guard::Run if call.get("job_id").is_none() => format!("{base}/actions/runs/{}", part("resource_id")),
            Guard::Run => format!(
                "{base}/actions/runs/{}",
                self.github.get(&format!("{base}/actions/jobs/{}", part("job_id"))).await?["run_id"]
            ),
        };
        let parent = self.admitted(&parent, repository).await?;
        call.values.extend(needs_head.then(|| ("head_sha".into(), text(&parent["head"]["sha"]).into())));
        Ok(())
    }

    async fn admitted(&self, path: &str, repository: &str) -> Result<Value, Error> {
        let mut item = self.github.get(path).await?;
        self.screen(&mut item, Some(repository)).await?;
        if item.is_null() || item.as_array().is_some_and(Vec::is_empty) { Err(WITHHELD.into()) } else { Ok(item) }
    }

    /// GitHub serves a fork's commits under the repository's own name.
    async fn guard_commit(&self, repository: &str, name: Option<&str>) -> Result<(), Error> {
        let (base, Some(name)) = (format!("/repos/{repository}"), name.filter(|name| *name != "HEAD")) else {
            return Ok(());
        };
        if name.split('/').any(|part| matches!(part, "." | "..")) {
            return Err("this is not the name of a commit".into());
        }
        if let Some((number, _)) =
            name.trim_start_matches("refs/").strip_prefix("pull/").and_then(|rest| rest.split_once('/'))
        {
            return self.admitted(&format!("{base}/pulls/{}", encode(number)), repository).await.map(drop);
        }
        for kind in ["heads", "tags"].into_iter().filter(|_| self.filter.minimum < Integrity::Merged) {
            let short = name.strip_prefix(&format!("refs/{kind}/")).unwrap_or(name);
            let path = format!("{base}/git/ref/{kind}/{}", encode(short).replace("%2F", "/"));
            if self.github.find(&path).await?.is_some() {
                return Ok(());
            }
        }
        let compared = self.github.find(&format!("{base}/compare/HEAD...{}?per_page=1", encode(name))).await?;
        if compared.is_some_and(|compared| matches!(text(&compared["status"]), "behind" | "identical")) {
            return Ok(());
        }
        self.admitted(&format!("{base}/commits/{}/pulls", encode(name)), repository).await.map(drop)
    }

    /// Whether it is neither of the workflow's owner, nor named in `allowed-repos`.
    fn is_foreign(&self, repository: &str) -> bool {
        let of_owner = format!("{}/*", self.own.split('/').next().unwrap_or_default());
        let named = self.settings.allowed_repos.iter().map(String::as_str).filter(|name| !name.starts_with('*'));
        !glob::any_name(&Vec::from_iter(named.chain([of_owner.as_str()])), repository)
    }

    async fn may_read(&self, repository: &str) -> Result<bool, Error> {
        let named = |entry| match entry {
            "current" => self.own.as_str(),
            "all" => "*",
            pattern => pattern,
        };
        let allowed: Vec<_> = self.settings.allowed_repos.iter().map(String::as_str).map(named).collect();
        Ok(allowed.is_empty()
            || glob::any_name(&allowed, repository)
            || (allowed.contains(&"public") && !self.is_private(repository).await?))
    }

    async fn is_private(&self, repository: &str) -> Result<bool, Error> {
        if let Some(known) = self.privacy.lock().get(repository) {
            return Ok(*known);
        }
        let is_private = self.github.get(&format!("/repos/{repository}")).await?["private"] == true;
        self.privacy.lock().insert(repository.into(), is_private);
        Ok(is_private)
    }

    async fn can_push(&self, repository: &str, login: &str) -> Result<bool, Error> {
        let key = (repository.to_owned(), login.to_owned());
        if let Some(known) = self.pushers.lock().get(&key) {
            return Ok(*known);
        }
        let can_push = match gates::role_of(&self.github, repository, login).await {
            // Another repository's collaborators are not ours to see.
            Err(Error::Status { status: 401 | 403, .. }) => false,
            role => matches!(role?.as_str(), "admin" | "maintain" | "write"),
        };
        self.pushers.lock().insert(key, can_push);
        Ok(can_push)
    }
}

impl Toolbox for Reader {
    fn tools(&self) -> &[Value] {
        &self.tools
    }

    fn call<'a>(&'a self, tool: &'a str, arguments: Arguments) -> Pending<'a, Result<Value, ToolError>> {
        Box::pin(async move {
            let mut call = Call::of_tool(&self.routes, tool, arguments, &self.own).map_err(ToolError::failed)?;
            if call.get("run_id").is_some() {
                return Ok(text_result(&self.logs_of_run(call).await.map_err(ToolError::failed)?));
            }
            let mut page = self.read(&mut call).await.map_err(ToolError::failed)?;
            // REST lists pull requests among the issues, and the tool of GitHub's own server does not.
            if let Some(issues) = page.value.as_array_mut().filter(|_| tool == "list_issues") {
                issues.retain(|issue| issue["pull_request"].is_null());
            }
            Ok(text_result(&present::for_model(&call, page)))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::Canned;

    async fn ask(settings: GitHubTool, tool: &str, arguments: Value) -> String {
        let by = |association: &str, repository: &str| json!({"title": format!("by-{association}"), "user": {"login": "a"}, "author_association": association, "url": format!("https://api.github.com/repos/{repository}/issues/1")});
        let replies = [
            ("/repos/acme/shop", json!({"private": false})),
            ("/repos/acme/vault", json!({"private": true})),
            ("/repos/acme/shop/issues", json!([by("NONE", "acme/shop"), by("MEMBER", "acme/shop")])),
            (
                "/search/issues",
                json!({"total_count": 2, "items": [by("OWNER", "acme/vault"), by("MEMBER", "acme/shop")]}),
            ),
            ("/repos/other/own", json!({"private": false})),
            ("/repos/other/own/issues", json!([by("OWNER", "other/own")])),
            ("/repos/acme/shop/pulls/2", by("NONE", "acme/shop")),
            ("/repos/acme/shop/pulls/2/files", json!([{"filename": "a", "patch": "+fork-text"}])),
            ("/repos/acme/shop/contents/a", json!({"type": "file", "encoding": "base64", "content": "Zm9yay10\nZXh0"})),
            ("/repos/acme/shop/compare/HEAD...abc123", json!({"status": "ahead"})),
            ("/repos/acme/shop/commits/abc123/pulls", json!([by("NONE", "acme/shop")])),
        ];
        let reader =
            Reader::new(Canned::json(replies).client().1, "acme/shop", &settings, Filter::new(&settings, false), None);
        reader.relay().call(tool, serde_json::from_value(arguments).unwrap()).await["content"][0]["text"].to_string()
    }

    #[tokio::test]
    async fn a_stranger_s_text_is_withheld_on_every_route_to_it() {
        let listed = ask(GitHubTool::default(), "list_issues", json!({})).await;
        assert!(
            listed.contains("by-MEMBER") && !listed.contains("by-NONE") && listed.contains("1 withheld"),
            "{listed}"
        );
        for (tool, arguments) in [
            ("pull_request_read", json!({"method": "get_diff", "pullNumber": 2})),
            ("get_file_contents", json!({"path": "a", "ref": "refs/pull/2/head"})),
            ("get_file_contents", json!({"path": "a", "sha": "abc123"})),
        ] {
            assert!(ask(GitHubTool::default(), tool, arguments.clone()).await.contains(WITHHELD), "{arguments}");
            let open = GitHubTool { min_integrity: Some(Integrity::None), ..GitHubTool::default() };
            assert!(ask(open, tool, arguments).await.contains("fork-text"));
        }
    }

    #[tokio::test]
    async fn allowed_repos_hold_for_a_search_too() {
        for entry in ["current", "public", "acme/sh*"] {
            let settings = GitHubTool { allowed_repos: vec![entry.into()], ..GitHubTool::default() };
            let found = ask(settings.clone(), "search_issues", json!({"query": "x"})).await;
            assert!(
                found.contains("by-MEMBER") && !found.contains("by-OWNER") && !found.contains("total_count"),
                "{found}"
            );
            assert!(ask(settings, "list_issues", json!({"repo": "vault"})).await.contains("allowed-repos"));
        }
    }

    #[tokio::test]
    async fn a_query_is_held_to_the_same_limits_whatever_it_calls_things() {
        let issue = |by: &str| json!({"title": by, "body": "x".repeat(60_000), "user": {}, "author_association": by});
        let replies =
            [("/repos/acme/shop", json!({})), ("/repos/acme/shop/issues", json!([issue("NONE"), issue("OWNER")]))];
        let settings = GitHubTool { allowed_repos: vec!["current".into()], ..GitHubTool::default() };
        let reader =
            Reader::new(Canned::json(replies).client().1, "acme/shop", &settings, Filter::new(&settings, false), None);
        let ask = async |name: &str, fields: &str| {
            let request =
                json!({"query": format!("{{r: repository(owner: \"acme\", name: \"{name}\") {{{fields}}}}}")});
            let answer = graphql::answer(&reader, &reader.relay(), &Default::default(), &request).await;
            answer.map_or_else(|error| error.to_string(), |data| data.to_string())
        };
        let titles = "issues(first: 9) {nodes {user: title}}";
        assert_eq!(ask("shop", titles).await, r#"{"r":{"issues":{"nodes":[{"user":"OWNER"}]}}}"#);
        let bodies = format!("issues {{nodes {{{}}}}}", String::from_iter((0..999).map(|n| format!("a{n}: body "))));
        for (name, fields, refusal) in [
            ("vault", titles, "allowed-repos"),
            ("shop/../vault", titles, "cannot hold"),
            ("shop", "discussions {totalCount}", "GraphQL is closed for `discussions`"),
            ("shop", "issues(labels: [a]) {totalCount}", "GraphQL is closed for `labels`"),
            ("shop", &"issues {totalCount} ".repeat(121), "more than 120 requests"),
            ("shop", &bodies, "larger than 32 MiB"),
        ] {
            let answer = ask(name, fields).await;
            assert!(answer.contains(refusal), "{answer}");
        }
    }

    #[tokio::test]
    async fn toolsets_and_the_allowed_list_close_the_rest() {
        let by_toolset = GitHubTool { toolsets: vec!["repos".into()], ..GitHubTool::default() };
        for settings in [by_toolset, GitHubTool { allowed: Some(vec!["get_issue".into()]), ..GitHubTool::default() }] {
            assert!(ask(settings, "list_issues", json!({})).await.contains("does not allow"));
        }
    }

    #[tokio::test]
    async fn a_stranger_is_a_stranger_in_a_repository_of_their_own() {
        for (allowed, is_shown) in [(vec![], false), (vec!["public".into()], false), (vec!["other/*".into()], true)] {
            let settings = GitHubTool { allowed_repos: allowed, ..GitHubTool::default() };
            let listed = ask(settings, "list_issues", json!({"owner": "other", "repo": "own"})).await;
            assert_eq!(listed.contains("by-OWNER"), is_shown, "{listed}");
        }
    }

    #[tokio::test]
    async fn a_person_s_token_reads_nothing_private_for_a_public_repository() {
        for (is_private, token, is_shown) in [(false, "ghp_x", false), (true, "ghp_x", true), (false, "ghs_x", true)] {
            let settings = with_default_repos(&GitHubTool::default(), is_private, token);
            let found = ask(settings, "search_issues", json!({"query": "x"})).await;
            assert!(found.contains("by-MEMBER") && found.contains("by-OWNER") == is_shown, "{found}");
        }
    }

    #[tokio::test]
    async fn a_list_with_cursors_can_be_read_to_its_end() {
        let canned = Canned::json([
            ("/repos/acme/shop/dependabot/alerts?after=Y3Vy%2B%3D", json!([{"number": 2}])),
            ("/repos/acme/shop/dependabot/alerts", json!([{"number": 1}])),
        ]);
        let link = "<https://api.github.com/repositories/1/dependabot/alerts?after=Y3Vy%2B%3D>; rel=\"next\"";
        let github = Canned { links: vec![("/repos/acme/shop/dependabot/alerts", link)], ..canned }.client().1;
        let settings = GitHubTool { toolsets: vec!["dependabot".into()], ..GitHubTool::default() };
        let relay = Reader::new(github, "acme/shop", &settings, Filter::new(&settings, true), None).relay();
        for (after, shown) in [
            ("", "[{\"number\":1}]\n(there may be more; call again with `after`: Y3Vy+=)"),
            ("Y3Vy+=", "[{\"number\":2}]"),
        ] {
            let arguments = serde_json::from_value(json!({"after": after})).unwrap();
            assert_eq!(relay.call("list_dependabot_alerts", arguments).await["content"][0]["text"], shown);
        }
    }
}
