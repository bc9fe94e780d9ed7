//! One server that speaks every provider's API, chosen by path and `Host`, and keeps its own bill.
//!
//! ```text
//! let provider = Provider::replying(|seen| match seen.last_tool_result() {
//!     None => Reply::tool_call("Bash", json!({ "command": "date" })),
//!     Some(result) => Reply::text(format!("It is {result}")),
//! })?;
//! ```

pub mod bedrock;
mod checks;
mod conversation;
mod errors;
mod models;
mod render;
mod reply;
mod route;
mod seen;
mod service;

use std::{io, net::SocketAddr, sync::Arc};

pub use reply::{Answer, Failure, Reply};
pub use route::{Call, Dialect, Vendor};
pub use seen::Seen;
use service::Service;

use crate::origin::{self, Origin};

/// The providers' real host names.
pub const HOSTS: [&str; 5] = [
    "api.anthropic.com",
    "api.openai.com",
    "api.githubcopilot.com",
    "generativelanguage.googleapis.com",
    "aiplatform.googleapis.com",
];

/// The key that is demanded unless another is set.
pub const KEY: &str = "standin-real-key-7f3a9c1e5b2d4086";

/// What the stand-in says unless it is steered.
pub const GREETING: &str = "This is Tollgate's stand-in provider. No model was called, and nothing was billed.";

pub type Steer<T> = Arc<dyn Fn(&Seen) -> T + Send + Sync>;

#[derive(Clone)]
pub struct Config {
    /// Demanded by every provider, in that provider's header. One that starts with `sk-ant-oat` is a Claude
    /// subscription token. For Bedrock, it is also the secret that signs. Empty: no key is demanded.
    pub key: String,
    /// The header for the key, in place of the provider's own (Azure has `api-key`).
    pub key_header: Option<String>,
    /// Says whether a request's bearer token is good although it is not the key, as after a token exchange.
    pub accept_token: Option<Steer<bool>>,
    /// Answers the routes that the stand-in does not play, in place of 404. No key is demanded there.
    pub other_routes: Option<Steer<origin::Response>>,
    /// Host names and addresses on the certificate.
    pub names: Vec<String>,
    pub tls: bool,
    /// Bytes of a request's text, and of a reply's, that make one token.
    pub bytes_per_token: f64,
    /// Whether to keep requests for [`Provider::seen`].
    pub record: bool,
    /// Decides the reply to each valid inference or embedding call. It must not block.
    pub reply: Steer<Reply>,
    /// The same for token counts and model lists, where `Reply::default()` is the usual answer.
    pub free_reply: Steer<Reply>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            key: KEY.into(),
            key_header: None,
            accept_token: None,
            other_routes: None,
            names: HOSTS.into_iter().chain(["localhost", "127.0.0.1"]).map(String::from).collect(),
            tls: true,
            bytes_per_token: 4.0,
            record: true,
            reply: Arc::new(|_| Reply::default()),
            free_reply: Arc::new(|_| Reply::default()),
        }
    }
}

impl Config {
    pub fn replying(self, reply: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self { reply: Arc::new(reply), ..self }
    }

    pub fn replying_to_free_calls(self, reply: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self { free_reply: Arc::new(reply), ..self }
    }
}

/// A call is billed in full when it arrives, whatever becomes of the reply, unless that is a [`Failure`]. An
/// error status is free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bill {
    pub calls: u64,
    /// In nano-dollars.
    pub nanos: u64,
    /// Cached ones included.
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Bill {
    pub fn credits(&self) -> f64 {
        self.nanos as f64 / 1e7
    }
}

pub struct Provider {
    origin: Origin,
    service: Arc<Service>,
}

impl Provider {
    pub fn start(config: Config) -> io::Result<Self> {
        let listening =
            origin::Config { tls: config.tls, names: config.names.clone(), http2: false, ..origin::Config::plain() };
        let service = Arc::new(Service::new(config));
        let shared = service.clone();
        let origin = Origin::start_streaming(listening, move |request| shared.clone().handle(request))?;
        Ok(Self { origin, service })
    }

    /// The default settings, steered by `reply`.
    pub fn replying(reply: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> io::Result<Self> {
        Self::start(Config::default().replying(reply))
    }

    pub fn address(&self) -> SocketAddr {
        self.origin.address()
    }

    pub fn ca_pem(&self) -> &str {
        self.origin.ca_pem()
    }

    /// The server underneath, which knows the names and counts connections.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn key(&self) -> String {
        self.service.key.read().clone()
    }

    /// From now on the old key is refused.
    pub fn rotate_key(&self, key: &str) {
        *self.service.key.write() = key.into();
    }

    pub fn bill(&self) -> Bill {
        self.service.tally.lock().bill
    }

    /// Every request so far, oldest first: free and rejected ones too.
    pub fn seen(&self) -> Vec<Seen> {
        self.service.journal.entries()
    }

    /// The inference and embedding calls among [`Provider::seen`].
    pub fn calls(&self) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| seen.call.is_billed()).collect()
    }

    /// Inference and embedding calls whose reply has neither ended nor lost its client.
    pub fn in_flight(&self) -> usize {
        self.service.tally.lock().in_flight
    }

    /// The highest [`Provider::in_flight`] so far.
    pub fn peak_concurrency(&self) -> usize {
        self.service.tally.lock().peak
    }
}
