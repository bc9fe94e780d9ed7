//! What a server needs of the data plane in order to host many runs behind one listener.

pub use crate::call::{answer as call_provider, health, reflect};
pub use crate::egress::Forwarder;
pub use crate::ingress::head::{Opening, linger, read as read_head, refuse};
pub use crate::ingress::{accept_each, http1_builder, open_connect, proxy_request, too_many_connections};
pub use crate::inside::environment::wire_provider;
pub use crate::inside::trust::pem;
pub use crate::journal::{Access, Charge, Journal, Observer};
pub use crate::net::body::{Body, full as full_body, json as json_response, response};
pub use crate::net::headers::{basic_login, target};
pub use crate::net::wire::Wire;
pub use crate::provider::{CALLER_KEY, Upstream};
pub use crate::refusal::Refusal;
pub use crate::remote::offer::{Offer, OfferedProvider};
pub use crate::run::ports::ProviderPort;
pub use crate::run::{Authority, Caller, MAX_BODY, MemoryLimit, RunLimits, read_catalog};
pub use crate::secret::{FileVersion, Secret, SecretError, StoredSecret};
pub use crate::upstream::{crypto, keep_alive};
