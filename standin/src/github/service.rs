//! What every request goes through: injected failures, the token, its permissions, and paging.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{
    BOT, Item, Kind, Repository, State, actions, git, graphql, issues, permissions, pulls, repositories, state::user,
};
use crate::origin::{Received, Response};

const MAX_TEXT: usize = 65_536;
const MAX_RELEASE_NOTES: usize = 125_000;

/// Strikes the next `times` requests whose method, path and body, as `POST /repos/…/comments {…}`, contain every word
/// of `matching`.
#[derive(Clone, Debug)]
pub struct Failure {
    pub matching: String,
    pub times: usize,
    pub fault: Fault,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Status(u16),
    /// The request takes effect, and the reply is 502.
    LostReply,
    /// The hourly limit, which resets after this many seconds.
    RateLimit(u64),
    /// A limit on bursts, with `retry-after` if given.
    SecondaryLimit(Option<u64>),
}

impl Failure {
    pub fn new(matching: &str, times: usize, fault: Fault) -> Self {
        Self { matching: matching.into(), times, fault }
    }
}

/// A status and a body, or a status and a message.
pub(super) type Reply = Result<(u16, Value), (u16, String)>;

pub(super) fn not_found() -> (u16, String) {
    (404, "Not Found".into())
}

pub(super) fn invalid(message: &str) -> (u16, String) {
    (422, message.into())
}

pub(super) struct Call<'a> {
    pub(super) request: &'a Received,
    pub(super) method: &'a str,
    pub(super) body: Value,
    pub(super) login: &'a str,
    permissions: Option<&'a BTreeMap<String, String>>,
    pub(super) page_size: usize,
}

impl Call<'_> {
    pub(super) fn text(&self, name: &str) -> Result<&str, (u16, String)> {
        self.body[name].as_str().ok_or_else(|| invalid(&format!("\"{name}\" wasn't supplied.")))
    }

    pub(super) fn may_write(&self, scope: &str) -> Result<(), (u16, String)> {
        self.require(&[scope], true)
    }

    pub(super) fn may_read(&self, scope: &str) -> Result<(), (u16, String)> {
        self.require(&[scope], false)
    }

    fn require(&self, any_of: &[&str], to_write: bool) -> Result<(), (u16, String)> {
        let Some(permissions) = self.permissions else { return Ok(()) };
        let is_enough = |access: &String| access == "write" || (access == "read" && !to_write);
        match any_of.iter().any(|scope| permissions.get(*scope).is_some_and(is_enough)) {
            true => Ok(()),
            false => Err((403, "Resource not accessible by integration".into())),
        }
    }
}

impl Kind {
    pub(super) fn scope(&self) -> &'static str {
        match self {
            Self::Issue => "issues",
            Self::PullRequest { .. } => "pull-requests",
            Self::Discussion { .. } => "discussions",
        }
    }
}

pub(super) fn is_write(request: &Received) -> bool {
    let is_query = request.path().ends_with("/graphql") && !request.text().contains("\"mutation");
    request.method != Method::GET && !is_query && !request.path().ends_with("/git-upload-pack")
}

pub(super) fn answer(state: &mut State, request: &Received) -> Response {
    let summary = format!("{} {} {}", request.method, request.target, request.text());
    let failure = state
        .failures
        .iter_mut()
        .find(|failure| failure.times > 0 && failure.matching.split(' ').all(|word| summary.contains(word)));
    let fault = failure.map(|failure| {
        failure.times -= 1;
        failure.fault
    });
    match fault {
        None => serve(state, request),
        Some(Fault::Status(status)) => error(status, "The stand-in was told to fail"),
        Some(Fault::LostReply) => {
            serve(state, request);
            Response::text("Bad Gateway").status(502)
        }
        Some(Fault::RateLimit(seconds)) => rate_limited(request, seconds),
        Some(Fault::SecondaryLimit(wait)) => {
            let message = "You have exceeded a secondary rate limit";
            let response = match request.path().ends_with("/graphql") {
                true => Response::json(&json!({"errors": [{"message": message}]})),
                false => error(403, message),
            };
            wait.into_iter().fold(response, |response, wait| response.header("retry-after", &wait.to_string()))
        }
    }
}

fn rate_limited(request: &Received, seconds: u64) -> Response {
    let reset = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() + seconds;
    let response = match request.path().ends_with("/graphql") {
        true => Response::json(&json!({"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]})),
        false => error(403, "API rate limit exceeded"),
    };
    response.header("x-ratelimit-remaining", "0").header("x-ratelimit-reset", &reset.to_string())
}

fn error(status: u16, message: &str) -> Response {
    Response::json(&json!({"message": message})).status(status)
}

fn token(request: &Received) -> Option<String> {
    let (scheme, credential) = request.header("authorization")?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return Some(credential.into());
    }
    Some(String::from_utf8(BASE64_STANDARD.decode(credential).ok()?).ok()?.split_once(':')?.1.into())
}

fn serve(state: &mut State, request: &Received) -> Response {
    if let Some(response) = state.extensions.clone().iter().find_map(|extension| extension(state, request)) {
        return response;
    }
    let login = token(request).and_then(|token| state.tokens.get(&token).cloned());
    let permissions = token(request).and_then(|token| state.permissions.get(&token).cloned());
    let call = Call {
        request,
        method: request.method.as_str(),
        body: serde_json::from_slice(&request.body).unwrap_or_default(),
        login: login.as_deref().unwrap_or_default(),
        permissions: permissions.as_ref(),
        page_size: state.page_size,
    };
    if let Some((name, rest)) =
        request.path()[1..].split_once(".git/").filter(|(name, _)| name.matches('/').count() == 1)
    {
        return state.find(name).map_or_else(Response::not_found, |repository| git::serve(repository, &call, rest));
    }
    if login.is_none() {
        return error(401, "Bad credentials");
    }

    if call.login == BOT && !request.path().ends_with("/graphql") {
        let Some(left) = state.requests_left.checked_sub(1) else { return rate_limited(request, 3000) };
        state.requests_left = left;
    }

    let path = request.path().trim_start_matches("/api/v3").trim_start_matches("/api");
    let (status, reply) =
        route(state, &call, path).unwrap_or_else(|(status, message)| (status, json!({"message": message})));
    let query = request.target.split_once('?').map(|(_, query)| query);
    state.exchanges.push(json!({"method": call.method, "path": path, "query": query, "body": call.body, "status": status, "reply": reply}));
    match reply {
        Value::String(text) => Response::text(text),
        Value::Null => Response::bytes("").status(status),
        reply if call.method == "GET" && (reply.is_array() || reply["total_count"].is_u64()) => {
            page(state, &call, reply)
        }
        reply => Response::json(&reply).status(status),
    }
}

fn route(state: &mut State, call: &Call<'_>, path: &str) -> Reply {
    let most = if path.contains("/releases/") { MAX_RELEASE_NOTES } else { MAX_TEXT };
    if call.body["body"].as_str().is_some_and(|body| body.chars().count() > most) {
        return Err(invalid(&format!("Body is too long (maximum is {most} characters)")));
    }
    let decoded: Vec<_> =
        path.split('/').skip(1).map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
    match decoded.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..] {
        ["graphql"] => Ok((200, graphql::answer(state, call))),
        ["orgs", organisation, "teams", team, "members"] => {
            let members = state.teams.get(&format!("{organisation}/{team}")).ok_or_else(not_found)?;
            Ok((200, members.iter().map(|login| user(login)).collect()))
        }
        ["search", "issues"] => {
            // Only a word of the title, and the kind of item.
            let query = call.request.query("q").unwrap_or_default();
            let words = Vec::from_iter(query.split([' ', '(', ')']).filter(|word| !word.contains(':')));
            let scope = if query.contains(":pr") { "pull-requests" } else { "issues" };
            call.may_read(scope)?;
            let fits = |item: &&Item| {
                item.kind.scope() == scope && words.iter().all(|it| item.data["title"].to_string().contains(it))
            };
            let found = Vec::from_iter(state.repositories[0].items.values().rev().filter(fits).map(|item| &item.data));
            Ok((200, json!({"total_count": found.len(), "incomplete_results": false, "items": found})))
        }
        ["agents", ..] if call.login == BOT => Err((403, "Installation tokens are not supported".into())),
        ["agents", "repos", owner, name, "tasks"] if call.method == "POST" => {
            let repository = state.find(&format!("{owner}/{name}")).ok_or_else(not_found)?;
            repository.agent_tasks.push(call.body.clone());
            let id = format!("task-{}", repository.agent_tasks.len());
            Ok((201, json!({"html_url": format!("{}/tasks/{id}", repository.url), "id": id})))
        }
        ["repos", owner, name, ref rest @ ..] => {
            within(state.find(&format!("{owner}/{name}")).ok_or_else(not_found)?, call, rest)
        }
        _ => Err(not_found()),
    }
}

fn within(repository: &mut Repository, call: &Call<'_>, path: &[&str]) -> Reply {
    let scopes = permissions::scopes_for(call.method, path);
    call.require(&scopes, call.method != "GET")?;
    match path {
        ["issues", rest @ ..] => issues::route(repository, call, rest),
        ["pulls", rest @ ..] => pulls::route(repository, call, rest),
        ["actions", rest @ ..] => actions::route(repository, call, rest),
        ["git" | "branches" | "compare", ..] => git::route(repository, call, path),
        _ => repositories::route(repository, call, path),
    }
}

/// `reply` is a list, or an object that holds one beside its `total_count`.
fn page(state: &State, call: &Call<'_>, mut reply: Value) -> Response {
    let number =
        |name, default: usize| call.request.query(name).and_then(|value| value.parse().ok()).unwrap_or(default).max(1);
    let (size, page) = (number("per_page", 30).min(state.page_size), number("page", 1));
    let list = match &mut reply {
        Value::Object(fields) => fields.values_mut().find_map(Value::as_array_mut),
        list => list.as_array_mut(),
    };
    let has_more = list.is_some_and(|entries| {
        let has_more = entries.len() > page * size;
        *entries = entries.drain(..).skip((page - 1) * size).take(size).collect();
        has_more
    });
    let response = Response::json(&reply);
    if !has_more {
        return response;
    }
    let query = call.request.target.split_once('?').map_or("", |(_, query)| query);
    let kept: String = query
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.starts_with("page="))
        .map(|pair| format!("{pair}&"))
        .collect();
    let link = |page: usize| format!("<{}{}?{kept}page={page}>", state.server_url, call.request.path());
    response.header("link", &format!("{}; rel=\"first\", {}; rel=\"next\"", link(1), link(page + 1)))
}
