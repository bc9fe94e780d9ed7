//! What a server needs of the data plane in order to host many runs behind one listener.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::{Request, Response};
pub use tollgate_net::body::{Body, attach, full as full_body, json as json_response, response};
pub use tollgate_net::headers::{basic_login, target};
pub use tollgate_net::http1::serve as serve_http1;
pub use tollgate_net::incoming::Incoming;
pub use tollgate_net::memory::{MAX_BODY, MemoryLimit};
pub use tollgate_net::wire::Wire;

pub use crate::call::{health, reflect};
pub use crate::egress::Forwarder;
pub use crate::ingress::head::{Opening, read as read_head, refuse};
pub use crate::ingress::{accept_each, open_connect, too_many_connections};
pub use crate::inside::environment::wire_provider;
pub use crate::inside::trust::pem;
pub use crate::journal::{Access, Charge, Journal, Observer};
pub use crate::provider::{CALLER_KEY, Upstream};
pub use crate::refusal::Refusal;
pub use crate::remote::offer::{Offer, OfferedProvider};
pub use crate::run::ports::ProviderPort;
pub use crate::run::{Authority, Caller, RunLimits, read_catalog};
pub use crate::secret::{FileVersion, Secret, SecretError, StoredSecret};
pub use crate::upstream::{crypto, keep_alive};

// A future is compiled in each crate that polls it. Boxed, the data plane is compiled only here.

/// `target` is the request's path and query, less any prefix that chose the provider.
pub fn call_provider<'a>(
    caller: &'a Caller,
    upstream: &'a Arc<Upstream>,
    target: &'a str,
    request: Request<Incoming>,
) -> BoxFuture<'a, Response<Body>> {
    Box::pin(crate::call::answer(caller, upstream, target, request))
}

pub fn proxy_request<'a>(
    caller: &'a Caller,
    forwarder: &'a Forwarder,
    request: Request<Incoming>,
) -> BoxFuture<'a, Response<Body>> {
    Box::pin(crate::ingress::proxy_request(caller, forwarder, None, request))
}
