//! The flags that send a run's model calls to a shared proxy.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tollgate_policy::SecretSource;
use tollgate_policy::server::{DEFAULT_AUDIENCE, Purpose};
use tollgate_proxy::{RemoteError, RemoteOptions};

use crate::options::variable;
use crate::{Failure, sign_in};

#[derive(Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct RemoteArgs {
    /// Send model calls to this shared proxy, which holds the keys. Logs in with TOLLGATE_RUN_TOKEN, by OIDC, or as `tollgate login` did
    #[arg(long, value_name = "URL", conflicts_with = "mock_provider")]
    pub remote: Option<String>,
    /// Send all other traffic through it too
    #[arg(long, requires = "remote")]
    pub remote_egress: bool,
    /// Log in with the token in this file: a run's, a Kubernetes service account's or the admin's
    #[arg(long, value_name = "FILE", requires = "remote")]
    pub remote_token_file: Option<PathBuf>,
    /// The audience to ask for in the job's OIDC token [default: tollgate]
    #[arg(long, value_name = "TEXT", requires = "remote")]
    pub remote_audience: Option<String>,
    /// Which of the job's two budgets on the shared proxy to use
    #[arg(long, default_value = "agent", value_parser = purposes())]
    pub purpose: Purpose,
}

fn purposes() -> impl TypedValueParser<Value = Purpose> {
    let parser = PossibleValuesParser::new([Purpose::Agent, Purpose::Detection].map(Purpose::name));
    parser.map(|name| if name == Purpose::Detection.name() { Purpose::Detection } else { Purpose::Agent })
}

impl RemoteArgs {
    pub fn options(&self) -> Result<Option<RemoteOptions>, Failure> {
        let Some(url) = &self.remote else { return Ok(None) };
        let if_set = |name: &str| variable(name).map(|_| SecretSource::Env(name.to_owned()));
        let url = url.parse().map_err(|problem| Failure::usage(format!("--remote: {problem}")))?;
        let mut token = self.remote_token_file.clone().map(SecretSource::File).or_else(|| if_set("TOLLGATE_RUN_TOKEN"));
        if token.is_none() && variable("ACTIONS_ID_TOKEN_REQUEST_URL").is_none() {
            token = match if_set("TOLLGATE_ADMIN_TOKEN") {
                None => sign_in::token_file(&url).map_err(Failure::internal)?.map(SecretSource::File),
                admin => admin,
            };
        }
        Ok(Some(RemoteOptions {
            url,
            token,
            audience: self.remote_audience.as_deref().unwrap_or(DEFAULT_AUDIENCE).to_owned(),
            purpose: self.purpose,
            egress: self.remote_egress,
        }))
    }
}

impl From<RemoteError> for Failure {
    fn from(error: RemoteError) -> Self {
        match error {
            RemoteError::Setup(_) | RemoteError::NoLogin { .. } => Self::usage(error),
            _ => Self::internal(error),
        }
    }
}
