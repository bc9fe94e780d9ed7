//! GitHub's API as the `gh` command expects it. `gh` speaks plain HTTP to the host `github.localhost`.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, LINK};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use serde_json::{Value, json};
use tollgate_github::Error;

use super::Reader;
use super::call::Call;
use crate::mcp::Relay;
use crate::text;

pub const HOST: &str = "github.localhost";
const MAX_QUERY_BYTES: usize = 1 << 20;

/// `relay` is the MCP server's, so that both ways in count against the same `max-calls`.
pub async fn serve(listener: std::net::TcpListener, reader: Arc<Reader>, relay: Relay) -> std::io::Result<Infallible> {
    crate::mcp::server::listen(listener, move |request| {
        let (reader, relay) = (reader.clone(), relay.clone());
        async move {
            answer(&reader, &relay, request).await.unwrap_or_else(|error| {
                let mut response = reply(&json!({"message": format!("Tollgate: {error}")}));
                *response.status_mut() =
                    error.status().and_then(|status| status.try_into().ok()).unwrap_or(StatusCode::FORBIDDEN);
                response
            })
        }
    })
    .await
}

async fn answer(reader: &Reader, relay: &Relay, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Error> {
    let (head, body) = request.into_parts();
    let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
    if head.method == Method::POST && path == "/graphql" {
        let body = Limited::new(body, MAX_QUERY_BYTES).collect().await.map_err(|error| error.to_string())?;
        let body: Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
        reader.check_graphql(text(&body["query"]))?;
        return Ok(reply(
            &json!({"data": reader.github.graphql(text(&body["query"]), body["variables"].clone()).await?}),
        ));
    } else if head.method != Method::GET {
        return Err("GitHub is read-only here. Use `gh api -X GET` to read, and the safe outputs to write".into());
    }
    let mut call = Call::of_url(&reader.routes, path, query)?;
    relay.admit(call.route.tool).map_err(|refusal| refusal.to_string())?;
    let page = reader.read(&mut call).await?;
    let mut response = reply(&page.value);
    if let Some(next) = call.next_page(page.length) {
        let others: String = query
            .split('&')
            .filter(|pair| !pair.is_empty() && !pair.starts_with("page="))
            .map(|pair| format!("{pair}&"))
            .collect();
        let link = format!("<http://api.{HOST}{path}?{others}page={next}>; rel=\"next\"");
        response.headers_mut().extend(link.try_into().ok().map(|link| (LINK, link)));
    }
    Ok(response)
}

fn reply(value: &Value) -> Response<Full<Bytes>> {
    let (kind, body) =
        value.as_str().map_or_else(|| ("application/json", value.to_string()), |log| ("text/plain", log.into()));
    let mut response = Response::new(Full::from(body));
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static(kind));
    response
}

impl Reader {
    /// A query can reach anything and rename any field, so it passes only where nothing has to be withheld.
    fn check_graphql(&self, query: &str) -> Result<(), Error> {
        let settings = &self.settings;
        let is_limited =
            settings.allowed.is_some() || !settings.max_calls.is_empty() || !settings.allowed_repos.is_empty();
        if self.filter.is_on() || is_limited || !settings.toolsets.iter().any(|name| name == "all") {
            Err("GraphQL is closed, since the workflow's limits cannot be applied to it. Use `gh api` with a REST path, such as repos/OWNER/REPO/issues".into())
        } else if query.contains("mutation") {
            Err("GitHub is read-only here. Use the safe outputs to write".into())
        } else {
            Ok(())
        }
    }
}
