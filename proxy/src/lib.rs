//! The data plane: everything between an agent's connection and the outside.
//!
//! A [`Gate`] is a policy with its secrets. A [`Run`] is one budget under a gate, and serves a sandbox's listeners.

mod body;
mod cancel;
mod eager;
mod egress;
mod gate;
mod head;
mod headers;
pub mod host;
mod identity;
mod ingress;
pub mod inside;
pub mod journal;
mod offer;
#[doc(hidden)]
pub mod parsers;
mod pass;
mod provider;
mod refusal;
mod relay;
mod remote;
mod run;
mod scrub;
mod secret;
mod slot;
mod upstream;
mod wire;

pub use gate::Gate;
pub use remote::{RemoteError, RemoteOptions};
pub use run::Run;
pub use scrub::SHORTEST_SECRET;
pub use secret::Environment;
pub use tollgate_ledger::random_text;
pub use upstream::HttpClient;
