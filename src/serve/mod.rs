//! `tollgate serve`: the long-lived proxy, shared or as a sidecar.

mod tour;

use std::path::{Path, PathBuf};

use tollgate_policy::{Document, Policy, SecretSource};
use tollgate_proxy::random_text;
use tollgate_runner::mock::Mock;
use tollgate_runner::options::{PolicyArgs, variable};
use tollgate_runner::{Failure, print, runtime};
use tollgate_server::{Cause, PolicySource, QueuedStderr};

const ADMIN_TOKEN: &str = "TOLLGATE_ADMIN_TOKEN";
const DEFAULT_LEDGER_FILE: &str = "tollgate.db";

#[derive(clap::Args)]
#[command(
    after_help = "Variables: TOLLGATE_POLICY_TOML is the policy as text, TOLLGATE_ADMIN_TOKEN the admin token, and\n\
                        TOLLGATE_RUN_TOKEN the token of one ready-made run."
)]
pub(crate) struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
    /// Where agents connect [default: 127.0.0.1:3128]
    #[arg(long, value_name = "ADDRESS", env = "TOLLGATE_LISTEN")]
    listen: Option<String>,
    /// Where metrics, probes and the console are served [default: 127.0.0.1:9090]
    #[arg(long, value_name = "ADDRESS", env = "TOLLGATE_ADMIN_LISTEN")]
    admin_listen: Option<String>,
    /// The URL by which agents reach this proxy
    #[arg(long, value_name = "URL", env = "TOLLGATE_PUBLIC_URL")]
    public_url: Option<String>,
    /// sqlite:FILE, redis://HOST, rediss://HOST, redis+sentinel://HOSTS/NAME or memory [default: sqlite:tollgate.db]
    #[arg(long, value_name = "URL", env = "TOLLGATE_LEDGER", hide_env_values = true)]
    ledger: Option<String>,
    /// Write the audit, usage and event logs here [default: stdout]
    #[arg(long, value_name = "DIR", env = "TOLLGATE_LOG_DIR")]
    log_dir: Option<String>,
    /// Answer model calls with the built-in stand-in, and print a tour
    #[arg(long)]
    mock_provider: bool,
}

impl Args {
    fn overrides(&self) -> Document {
        // An empty variable is how Actions and Compose pass one that is not set.
        let given = |value: &Option<String>| value.clone().filter(|value| !value.trim().is_empty());
        let mut document = Document::default();
        let server = &mut document.server;
        (server.listen, server.admin_listen) = (given(&self.listen), given(&self.admin_listen));
        (server.public_url, server.ledger, server.log_dir) =
            (given(&self.public_url), given(&self.ledger), given(&self.log_dir));
        document
    }
}

pub(crate) fn default_ledger_file(policy: Option<&Path>) -> PathBuf {
    policy.map_or(DEFAULT_LEDGER_FILE.into(), |policy| policy.with_file_name(DEFAULT_LEDGER_FILE))
}

pub(crate) fn failure(error: tollgate_server::Error) -> Failure {
    if error.is_usage() { Failure::usage(error) } else { Failure::internal(error) }
}

pub(crate) fn run(args: Args) -> Result<u8, Failure> {
    tracing_subscriber::fmt().with_writer(|| QueuedStderr).with_target(false).init();
    tollgate_sandbox::guard_own_memory();
    tollgate_sandbox::raise_descriptor_limit();
    let (source, runtime) = (Source { args, mock: None, made_admin_token: None }, runtime::for_proxy()?);
    let outcome = tollgate_server::serve(source, &runtime, |source, scheme, address| {
        if source.mock.is_some() {
            // The server is of use without its tour.
            let _ = print(&tour::text(scheme, address, source.made_admin_token.as_deref()));
        }
    });
    runtime.shutdown_background();
    QueuedStderr::drain();
    outcome.map(|()| 0).map_err(failure)
}

struct Source {
    args: Args,
    mock: Option<Mock>,
    /// Lets the tour work without any set-up.
    made_admin_token: Option<String>,
}

impl PolicySource for Source {
    fn files(&self) -> Vec<PathBuf> {
        self.args.policy.policy.iter().cloned().chain(self.args.policy.ecosystems_file()).collect()
    }

    fn policy(&mut self) -> Result<Policy, Cause> {
        let mut policy = self.args.policy.load_with(self.args.mock_provider, self.args.overrides())?;
        if self.args.mock_provider {
            // Mock spend must not pass for real spend in a later start.
            policy.server.ledger.get_or_insert_with(|| "memory".into());
            match &self.mock {
                Some(mock) => mock.take_over(&mut policy),
                None => self.mock = Some(Mock::start(&mut policy)?),
            }
            if policy.server.admin_token.is_none() {
                self.made_admin_token.get_or_insert_with(|| random_text(32));
                policy.server.admin_token = Some(SecretSource::Env(ADMIN_TOKEN.into()));
            }
        }
        Ok(policy)
    }

    fn default_ledger(&self) -> PathBuf {
        default_ledger_file(self.args.policy.policy.as_deref())
    }

    fn variable(&self, name: &str) -> Option<String> {
        let made = self.made_admin_token.clone().filter(|_| name == ADMIN_TOKEN);
        made.or_else(|| self.mock.as_ref()?.variable(name)).or_else(|| variable(name))
    }

    fn extra_root(&self) -> Option<&str> {
        self.mock.as_ref().map(Mock::ca_pem)
    }

    fn has_mock_provider(&self) -> bool {
        self.mock.is_some()
    }
}
