//! What a run may do and what it costs. Nothing here does I/O.

pub mod api;
pub mod document;
pub mod ecosystem;
pub mod endpoint;
mod explain;
mod glob;
pub mod host;
pub mod models;
pub mod money;
pub mod network;
mod policy;
pub mod prices;
pub mod provider;
pub mod refusal;
pub mod reservation;
mod resolve;
mod sandbox;
pub mod server;
mod source;
mod suggest;
pub mod upload;
pub mod usage;

pub use document::Document;
pub use ecosystem::Catalogue;
pub use endpoint::{BaseUrl, Endpoint};
pub use explain::Explanation;
pub use host::{BadAuthority, Destination, Host, HostName};
pub use network::{Denial, Mode, Network, Operator, ParentCredentials, ParentProxy, Permit, Scheme};
pub use policy::{Budget, Credential, Models, Policy};
pub use provider::{KeySource, Oidc, Provider, SecretSource};
pub use refusal::{Advice, Code};
pub use resolve::{Context, ecosystems_wanted, updated_catalog};
pub use sandbox::ByteSize;
pub use source::{MAX_POLICY_BYTES, Source};
pub use suggest::{Use, suggest};
pub use tollgate_diagnostics::Diagnostic;
