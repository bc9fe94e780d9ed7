//! Holds a download-only host, and any host with a credential, to reads and to the user's own writes.

use std::sync::Arc;
use std::time::Instant;

use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, UPGRADE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body::Body as _;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tollgate_net::body::{self, Body};
use tollgate_net::headers;
use tollgate_policy::upload::{
    Head, LOGIN_HEADERS, MAX_HEADERS, MAX_URL, OVERRIDE_HEADERS, Sample, Scope, UploadDenial, Write,
};
use tollgate_policy::{Code, Permit, Scheme};

use super::decide::{Site, is_judged};
use super::login::users_logins;
use super::peek::{discard, peek};
use super::upload_urls::UploadUrls;
use crate::journal::Entry;
use crate::refusal::Refusal;
use crate::run::Caller;
use crate::secret::scrub::Needles;
use crate::secret::sensitive;

pub(super) enum Verdict {
    Pass(UploadUrls),
    /// A download from a registry, which now carries the user's login. This finds that in the reply.
    Lent(Arc<Needles>),
    /// Nothing is forwarded, and git gets this in its own protocol.
    Answer(Box<Response<Body>>),
}

pub(super) async fn judge(
    caller: &Caller,
    site: &Site,
    permit: &Permit,
    request: &mut Request<Body>,
    entry: &Mutex<Entry>,
) -> Result<Verdict, Refusal> {
    let gate = &caller.run.gate;
    let is_guarded = permit.download_only() || gate.policy.credential_on(&site.destination.host).is_some();
    if !is_guarded && !is_judged(gate, permit) && !gate.policy.network.has_registry_login(&site.destination) {
        return Ok(Verdict::Pass(UploadUrls::default()));
    }
    if permit.download_only() {
        check_size(site, request)?;
    }
    if request.body().size_hint().exact() == Some(0) {
        // HTTP/2 could still bring trailers.
        *request.body_mut() = Body::default();
    }
    let peeked = match head_of(request).bytes_to_read() {
        0 => Sample::Unreadable,
        limit => Box::pin(peek(&caller.run, request, limit)).await?,
    };
    let head = head_of(request);
    let write = head.write(peeked);
    entry.lock().access.writes = Some(write.is_some());
    let overriding = request.headers().keys().find_map(|name| OVERRIDE_HEADERS.into_iter().find(|known| name == known));
    let overriding = overriding.or_else(|| head.override_parameter());
    if is_guarded && let Some(name) = overriding {
        return Err(UploadDenial::Override(name).into());
    }
    if write.is_none()
        && overriding.is_none()
        && site.scheme == Scheme::Https
        && let Some(login) = gate.policy.network.registry_login(&site.destination, &head)
        && users_logins(caller, site, request.headers()).is_ok_and(|given| given.is_empty())
    {
        request.headers_mut().insert(AUTHORIZATION, sensitive(login.header.expose_secret().into()));
        let mut needles = Needles::default();
        login.secrets.iter().for_each(|secret| needles.add(secret.expose_secret()));
        return Ok(Verdict::Lent(needles.into()));
    }
    let Some(write) = write.filter(|_| is_guarded) else { return Ok(Verdict::Pass(UploadUrls::default())) };

    let url = (site.scheme, site.destination.clone(), head.target.to_owned());
    if !head.upgrades && caller.run.grants.has_url(&url, Instant::now()) {
        return Ok(Verdict::Pass(UploadUrls::default()));
    }
    let Err(denial) = authorise(caller, site, &head, request.headers(), &write) else {
        let in_body = matches!(write, Write::Lfs { .. }) && head.target.ends_with("/objects/batch");
        let upload_urls = UploadUrls { in_headers: head.upload_url_headers(), in_body };
        // A session cookie could be anybody's.
        request.headers_mut().remove(COOKIE);
        return Ok(Verdict::Pass(upload_urls));
    };
    let is_anonymous = LOGIN_HEADERS.iter().all(|name| !request.headers().contains_key(*name));
    let has_login_to_send = matches!(denial, UploadDenial::NeedsCredential { .. })
        || (matches!(denial, UploadDenial::DownloadOnly(_)) && caller.run.grants.any_token(|_| true));
    let refusal = gate.advise(denial.into());
    let response = if write.awaits_challenge() && is_anonymous && has_login_to_send {
        // Every push begins so, and it is no refusal to report.
        let mut entry = entry.lock();
        (entry.access.status, entry.access.writes) = (StatusCode::UNAUTHORIZED.as_u16(), None);
        challenge(&refusal, &write)
    } else if let Some(response) = in_gits_words(&refusal, &write) {
        entry.lock().refusal = Some(refusal);
        response
    } else {
        return Err(refusal);
    };
    // Git looks at the answer only after it has sent all.
    Box::pin(discard(std::mem::take(request.body_mut()))).await;
    Ok(Verdict::Answer(Box::new(response)))
}

fn head_of(request: &Request<Body>) -> Head<'_> {
    let headers = request.headers();
    let content_type = match Vec::from_iter(headers.get_all(CONTENT_TYPE))[..] {
        [] => "",
        [only] => only.to_str().unwrap_or("unreadable"),
        _ => "several",
    };
    let has_body = !request.body().is_end_stream();
    Head {
        method: request.method().as_str(),
        target: headers::target(request.uri()),
        has_login: has_body && headers.keys().any(|name| name == COOKIE || LOGIN_HEADERS.contains(&name.as_str())),
        upgrades: headers.contains_key(UPGRADE),
        content_type,
        has_body,
    }
}

/// A read can carry data out in its head, so that is kept small.
fn check_size(site: &Site, request: &Request<Body>) -> Result<(), Refusal> {
    let (part, limit, status) = if headers::target(request.uri()).len() > MAX_URL {
        ("URL", MAX_URL, StatusCode::URI_TOO_LONG)
    } else if headers::size(request.headers()) > MAX_HEADERS {
        ("headers", MAX_HEADERS, StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE)
    } else {
        return Ok(());
    };
    let message = format_args!(
        "{} is download-only, so a request's {part} may be at most {} KiB.",
        site.destination.host,
        limit >> 10
    );
    Err(Refusal::new(Code::HeadTooLarge, message).with_status(status))
}

fn authorise(
    caller: &Caller,
    site: &Site,
    head: &Head<'_>,
    headers: &HeaderMap,
    write: &Write,
) -> Result<(), UploadDenial> {
    let (logins, destination) = (users_logins(caller, site, headers)?, site.destination.clone());
    if logins.is_empty() {
        return Err(match caller.run.gate.policy.credential_on(&destination.host) {
            Some(bound) => UploadDenial::NeedsCredential {
                destination,
                credential: bound.name.clone(),
                header: bound.header.clone(),
            },
            None => UploadDenial::DownloadOnly(destination),
        });
    }
    if let Some(name) = head.login_parameter() {
        return Err(UploadDenial::OtherLogin(name));
    }
    logins.into_iter().try_for_each(|login| match login {
        Some(credential) => credential.scope.check(&credential.name, write),
        None => Scope::default().check("", write),
    })
}

/// Git and LFS send their login only once they are asked for it.
fn challenge(refusal: &Refusal, write: &Write) -> Response<Body> {
    let mut response = in_gits_words(refusal, write).unwrap_or_else(|| refusal.plain_response());
    *response.status_mut() = StatusCode::UNAUTHORIZED;
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"git\""));
    response
}

/// For a client that would not show a plain refusal. After a push, git shows only the report of a reply that succeeds.
fn in_gits_words(refusal: &Refusal, write: &Write) -> Option<Response<Body>> {
    let response = match write {
        Write::Push { push: Ok(push), .. } => body::response(
            StatusCode::OK,
            "application/x-git-receive-pack-result",
            push.rejection(&refusal.text(), refusal.name())?,
        ),
        Write::Lfs { .. } => {
            let json = serde_json::json!({ "message": refusal.text().trim_end() }).to_string();
            body::response(refusal.status(), "application/vnd.git-lfs+json", json)
        }
        _ => return None,
    };
    Some(refusal.marked(response))
}
