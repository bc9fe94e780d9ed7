//! GitHub's API as the `gh` command expects it. `gh` speaks plain HTTP to the host `github.localhost`.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, LINK};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use serde_json::{Value, json};
use tollgate_github::{Error, encode};

use super::Reader;
use super::call::Call;
use super::graphql::{self, Known};
use crate::mcp::Relay;
use crate::mcp::server::{Listener, listen};
use crate::text;

pub const HOST: &str = "github.localhost";
const MAX_QUERY_BYTES: usize = 1 << 20;

/// `relay` is the MCP server's, so that both ways in count against the same `max-calls`.
pub async fn serve(listener: Listener, reader: Arc<Reader>, relay: Relay) -> std::io::Result<Infallible> {
    let known = Arc::new(Known::default());
    listen(listener, move |request| {
        let (reader, relay, known) = (reader.clone(), relay.clone(), known.clone());
        async move {
            answer(&reader, &relay, &known, request).await.unwrap_or_else(|error| {
                let mut response = reply(&json!({"message": format!("Tollgate: {error}")}));
                *response.status_mut() =
                    error.status().and_then(|status| status.try_into().ok()).unwrap_or(StatusCode::FORBIDDEN);
                response
            })
        }
    })
    .await
}

async fn answer(
    reader: &Reader,
    relay: &Relay,
    known: &Known,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Error> {
    let (head, body) = request.into_parts();
    let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
    if head.method == Method::POST && path == "/graphql" {
        let body = Limited::new(body, MAX_QUERY_BYTES).collect().await.map_err(|error| error.to_string())?;
        let body: Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
        let query = text(&body["query"]);
        let data = match query.contains("mutation") {
            true => return Err("GitHub is read-only here. Use the safe outputs to write".into()),
            false if reader.withholds_nothing() => {
                let variables = &body["variables"];
                // These are the names in `gh`'s own queries.
                let number = variables["pr_number"].as_u64().or(variables["number"].as_u64());
                if let Some((heads, number)) = reader.heads.as_ref().zip(number) {
                    let repository = ["owner", "repo"].map(|name| encode(text(&variables[name]))).join("/");
                    heads.note(&repository, number).await;
                }
                reader.github.graphql(query, variables.clone()).await?
            }
            false => graphql::answer(reader, relay, known, &body).await?,
        };
        return Ok(reply(&json!({"data": data})));
    } else if head.method != Method::GET {
        return Err("GitHub is read-only here. Use `gh api -X GET` to read, and the safe outputs to write".into());
    }
    if path.contains("/check-runs/") && path.ends_with("/annotations") {
        // `gh run view` goes on without them only after this status.
        return Err(Error::Status { status: 404, request: path.into(), message: "annotations are not offered".into() });
    }
    let mut call = Call::of_url(&reader.routes, path, query)?;
    relay.admit(call.route.tool).map_err(|refusal| refusal.to_string())?;
    if path.ends_with("/logs") && call.route.tool == "get_job_logs" {
        reader.check(&mut call).await?;
        return Ok(Response::new(reader.github.download(&call.target()).await?.into()));
    }
    let mut page = reader.read(&mut call).await?;
    // These forms have no author to filter by, so the same thing has first been read as JSON.
    let wanted = head.headers.get(ACCEPT).and_then(|wanted| wanted.to_str().ok()).unwrap_or_default();
    let forms = match (call.route.tool, call.route.method) {
        ("pull_request_read", "get") | ("get_commit", _) => ["diff", "patch"].as_slice(),
        ("get_file_contents", _) => &["raw"],
        _ => &[],
    };
    if let Some(form) = forms.iter().find(|form| wanted.split(['.', '+', ',']).any(|part| part == **form)) {
        let github = reader.github.with_header(ACCEPT, &format!("application/vnd.github.{form}"));
        return Ok(Response::new(github.download(&call.target()).await?.into()));
    }
    point_here(&mut page.value);
    let mut response = reply(&page.value);
    if let Some((name, next)) = call.next_page(&page) {
        let others = query.split('&').filter(|pair| !pair.is_empty() && pair.split('=').next() != Some(name));
        let others: String = others.map(|pair| format!("{pair}&")).collect();
        let link = format!("<http://api.{HOST}{path}?{others}{name}={}>; rel=\"next\"", encode(&next));
        response.headers_mut().extend(link.try_into().ok().map(|link| (LINK, link)));
    }
    Ok(response)
}

/// `gh run view` follows these links, which must not lead round this server.
fn point_here(value: &mut Value) {
    let runs = value.get_mut("workflow_runs").and_then(Value::as_array_mut);
    runs.into_iter().flatten().for_each(point_here);
    for name in ["jobs_url", "logs_url"] {
        if let Some(link) = value.get_mut(name)
            && let Some((_, path)) = text(link).split_once("/repos/")
        {
            *link = format!("http://api.{HOST}/repos/{path}").into();
        }
    }
}

fn reply(value: &Value) -> Response<Full<Bytes>> {
    let (kind, body) =
        value.as_str().map_or_else(|| ("application/json", value.to_string()), |log| ("text/plain", log.into()));
    let mut response = Response::new(Full::from(body));
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static(kind));
    response
}

impl Reader {
    /// Only then can a query be passed on to GitHub as it is.
    fn withholds_nothing(&self) -> bool {
        let settings = &self.settings;
        let is_limited =
            settings.allowed.is_some() || !settings.max_calls.is_empty() || !settings.allowed_repos.is_empty();
        !self.filter.is_on() && !is_limited && settings.toolsets.iter().any(|name| name == "all")
    }
}
