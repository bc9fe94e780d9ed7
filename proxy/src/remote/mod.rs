//! Logging in to a shared proxy, for `run --remote`.

pub(crate) mod login;
pub(crate) mod offer;

use tollgate_policy::server::Purpose;
use tollgate_policy::{BaseUrl, SecretSource};

#[derive(Debug)]
pub enum RemoteError {
    /// A flag or the policy must change.
    Setting(String),
    /// The remote is out of reach, or gives no run.
    Remote(String),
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
