//! Logging in to a shared proxy, for `run --remote`.

pub(crate) mod login;
pub(crate) mod offer;

use tollgate_policy::server::Purpose;
use tollgate_policy::{BaseUrl, SecretSource};

use crate::error::SetupError;
use crate::refusal::Refusal;
use crate::upstream::identity::ExchangeError;

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("--remote has no way to log in: {cause}{advice}")]
    NoLogin { cause: SetupError, advice: &'static str },
    #[error(transparent)]
    Token(#[from] ExchangeError),
    #[error("the remote proxy at {url} is out of reach: {cause}")]
    OutOfReach { url: String, cause: Box<Refusal> },
    #[error("the remote proxy at {url} does not accept {proof}.")]
    NotAccepted { url: String, proof: String },
    #[error("the remote proxy at {url} gives no run: {message:.500}")]
    NoRun { url: String, message: String },
    #[error("{url} does not answer as `tollgate serve` does{}", status.map(|status| format!(", but with {status}")).unwrap_or_default())]
    NotTollgate { url: String, status: Option<http::StatusCode> },
}

pub struct RemoteOptions {
    pub url: BaseUrl,
    /// A run's token, an OIDC token or the admin token. `None` asks GitHub Actions for the job's identity.
    pub token: Option<SecretSource>,
    pub audience: String,
    pub purpose: Purpose,
    /// Sends all traffic through the remote, not only model calls.
    pub egress: bool,
}
