//! What a server needs of the data plane in order to host many runs behind one listener.

pub use crate::body::{Body, full as full_body, json as json_response, response};
pub use crate::eager::eagerly;
pub use crate::egress::{Authority, Forwarder, open_connect};
pub use crate::gate::read_catalog;
pub use crate::head::{Opening, linger, read as read_head, refuse};
pub use crate::headers::basic_login;
pub use crate::ingress::{accept_each, http1_builder, target, too_many_connections};
pub use crate::inside::environment::wire_provider;
pub use crate::inside::trust::pem;
pub use crate::journal::{Access, Charge, Journal, Observer};
pub use crate::offer::{Offer, OfferedProvider};
pub use crate::provider::{CALLER_KEY, MAX_BODY, Upstream, answer as call_provider, health, reflect};
pub use crate::refusal::Refusal;
pub use crate::run::{Room, Visitor};
pub use crate::secret::{Secret, StoredSecret};
pub use crate::slot::Slot;
pub use crate::upstream::{Client, Dialer, crypto, describe_status, keep_alive};
pub use crate::wire::Wire;
