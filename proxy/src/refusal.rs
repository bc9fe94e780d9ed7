//! Why a request did not go through, and how that is put on the wire.

use std::fmt::{self, Display};
use std::time::Duration;

use http::header::{PROXY_AUTHENTICATE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use tollgate_dialects::errors::{self, ErrorKind};
use tollgate_ledger::Error as LedgerError;
use tollgate_net::body::{self, Body};
use tollgate_policy::api::Api;
use tollgate_policy::upload::UploadDenial;
use tollgate_policy::{Advice, BadAuthority, Code, Denial};

pub(crate) const REFUSAL_HEADER: HeaderName = HeaderName::from_static("x-tollgate-refusal");
const REFUSED_BY: HeaderName = HeaderName::from_static("x-tollgate-refused-by");
const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");
/// Messages quote the agent's text, which can be of any length.
const MAX_MESSAGE: usize = 1000;

/// A stable code for programs, and a message that says what to change. Neither ever holds a secret.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub code: Code,
    pub(crate) advice: Option<Advice>,
    /// The model that it is about, if another would have got through.
    pub(crate) model: Option<Box<str>>,
    /// Set where two proxies could have made it.
    pub(crate) side: Option<Side>,
    /// The connection broke before all of the request was written, so no server can have acted on it.
    pub(crate) was_cut_off_in_sending: bool,
    reason: Box<str>,
    /// The code's own, unless a remote proxy chose another.
    kind: ErrorKind,
    /// The code as a remote proxy spelled it, which may be newer than this one.
    remote_name: Option<Box<str>>,
    /// Replaces the status that `kind` implies.
    status: Option<StatusCode>,
    retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Local,
    Remote,
}

impl Side {
    fn name(self) -> &'static str {
        if self == Self::Local { "local" } else { "remote" }
    }
}

impl Refusal {
    #[cold]
    pub fn new(code: Code, reason: impl Display) -> Self {
        let status = code.status().and_then(|status| StatusCode::from_u16(status).ok());
        let (reason, kind) = (printable(reason), code.kind());
        Self {
            code,
            reason,
            kind,
            status,
            advice: None,
            model: None,
            side: None,
            was_cut_off_in_sending: false,
            remote_name: None,
            retry_after: None,
        }
    }

    /// A remote proxy's refusal, to be passed on under its own code.
    pub(crate) fn remote(name: &str, kind: ErrorKind, reason: &str) -> Self {
        Self { kind, remote_name: Some(name.into()), side: Some(Side::Remote), ..Self::new(Code::named(name), reason) }
    }

    pub(crate) fn too_slow(what: &str, limit: Duration) -> Self {
        Self::new(Code::RequestTimeout, format_args!("the {what} did not arrive within {} seconds.", limit.as_secs()))
    }

    /// Says what was being done when this happened. The advice still holds.
    pub(crate) fn within(self, context: &str) -> Self {
        Self { reason: printable(format_args!("{context} {}", self.reason)), ..self }
    }

    /// The code, as headers and logs spell it.
    pub fn name(&self) -> &str {
        self.remote_name.as_deref().unwrap_or(self.code.name())
    }

    pub(crate) fn about_model(self, model: &str) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status: Some(status), ..self }
    }

    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// Whether the other side failed, as opposed to Tollgate saying no.
    pub(crate) fn is_failure(&self) -> bool {
        matches!(self.kind, ErrorKind::Upstream | ErrorKind::UpstreamTimeout)
    }

    /// The status for a client that is not talking to a provider.
    pub(crate) fn status(&self) -> StatusCode {
        self.status.unwrap_or(match self.kind {
            ErrorKind::OutOfBudget => StatusCode::PAYMENT_REQUIRED,
            ErrorKind::BadRequest => StatusCode::BAD_REQUEST,
            ErrorKind::NotAllowed => StatusCode::FORBIDDEN,
            ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Upstream => StatusCode::BAD_GATEWAY,
            ErrorKind::UpstreamTimeout => StatusCode::GATEWAY_TIMEOUT,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        })
    }

    pub(crate) fn text(&self) -> String {
        format!("Tollgate: {self}\n")
    }

    pub fn plain_response(&self) -> Response<Body> {
        self.marked(body::response(self.status(), "text/plain; charset=utf-8", self.text()))
    }

    /// In the provider's own error shape, so that the agent shows the message and stops.
    pub fn provider_response(&self, api: Api, path: &str) -> Response<Body> {
        let (status, json) = errors::render(api, path, self.kind, self.name(), self.text().trim_end());
        let status = self.status.or(StatusCode::from_u16(status).ok()).unwrap_or(StatusCode::BAD_REQUEST);
        self.marked(body::response(status, "application/json", json))
    }

    /// For the runs API.
    pub fn json_response(&self) -> Response<Body> {
        let json = serde_json::json!({ "error": { "code": self.name(), "message": self.to_string() } });
        self.marked(body::json(self.status(), &json))
    }

    pub(crate) fn marked(&self, mut response: Response<Body>) -> Response<Body> {
        let headers = response.headers_mut();
        headers.extend(HeaderValue::from_str(self.name()).ok().map(|name| (REFUSAL_HEADER, name)));
        headers.extend(self.side.map(|side| (REFUSED_BY, HeaderValue::from_static(side.name()))));
        if self.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            headers.insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"tollgate\""));
        } else if self.status() == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"tollgate\""));
        }
        if let Some(wait) = self.retry_after {
            headers.insert(RETRY_AFTER, (wait.as_secs() + 1).into());
        } else if !self.is_failure() && !matches!(self.kind, ErrorKind::Unavailable) {
            headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
        }
        response
    }
}

fn printable(text: impl Display) -> Box<str> {
    let mut text = text.to_string().replace(char::is_control, " ");
    text.truncate(text.floor_char_boundary(MAX_MESSAGE));
    text.into()
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        Self { advice: denial.advice(), ..Self::new(denial.code(), denial.reason()) }
    }
}

impl From<UploadDenial> for Refusal {
    fn from(denial: UploadDenial) -> Self {
        Self { advice: denial.advice(), ..Self::new(denial.code(), &denial) }
    }
}

impl From<BadAuthority> for Refusal {
    fn from(fault: BadAuthority) -> Self {
        Self::new(Code::BadAuthority, fault)
    }
}

impl From<LedgerError> for Refusal {
    fn from(error: LedgerError) -> Self {
        match error {
            // The cause names the operator's files and addresses.
            LedgerError::Down(_) | LedgerError::Unusable(_) | LedgerError::Recovering => Self::new(
                Code::LedgerUnavailable,
                "the ledger is unavailable, so nothing can be paid for. Try again shortly.",
            ),
            LedgerError::Emptied | LedgerError::Lost { .. } => Self::new(Code::LedgerEmptied, error),
            LedgerError::NotFound(_) => Self::new(Code::NotFound, error),
            LedgerError::Invalid(_) => Self::new(Code::BadRequest, error),
        }
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(side) = self.side {
            write!(f, "{} by the {} proxy: ", if self.is_failure() { "reported" } else { "refused" }, side.name())?;
        }
        match &self.advice {
            Some(advice) => write!(f, "{}; {advice}", self.reason.trim_end_matches('.')),
            None => f.write_str(&self.reason),
        }
    }
}

impl std::error::Error for Refusal {}
