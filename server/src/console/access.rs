//! Who may see the console, and who may see people's names in it.

use std::net::IpAddr;

use http::header::{AUTHORIZATION, LOCATION, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode};
use tollgate_proxy::host::{self, Body};

use crate::admins::Attempt;
use crate::front::no_token;
use crate::{Server, token};

/// Whether the reader is an admin, or `None` if the console is closed to them.
pub(super) async fn admit(server: &Server, request: &Parts, client: IpAddr) -> Option<bool> {
    let is_admin = is_admin(server, request, client).await;
    (is_admin || server.rules().is_console_open).then_some(is_admin)
}

/// Makes a browser ask for a token, which it then sends with every page.
pub(super) async fn sign_in(server: &Server, request: &Parts, client: IpAddr) -> Response<Body> {
    if !is_admin(server, request, client).await {
        return challenge();
    }
    let mut response = host::response(StatusCode::SEE_OTHER, "text/plain", "");
    response.headers_mut().insert(LOCATION, HeaderValue::from_static("./"));
    response
}

pub(super) fn challenge() -> Response<Body> {
    let advice = "This needs a viewer's or an operator's token. Give it as the password, or as a bearer token.\n";
    let mut response = host::response(StatusCode::UNAUTHORIZED, "text/plain; charset=utf-8", advice);
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"Tollgate\""));
    response
}

async fn is_admin(server: &Server, request: &Parts, client: IpAddr) -> bool {
    let token = request.headers.get(AUTHORIZATION).and_then(token::in_authorization);
    let (Some(token), rules) = (token.filter(|token| !token.is_empty()), server.rules()) else { return false };
    if rules.admins.with_token(&token::hash(&token)).is_some() || rules.admins.with_oidc(&token).await.is_ok() {
        return true;
    }
    let attempt = Attempt { client, method: &request.method, path: request.uri.path() };
    server.record_failed_attempt(None, &attempt, &no_token());
    false
}
