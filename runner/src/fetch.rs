//! Tollgate's own downloads.

use std::io;
use std::path::PathBuf;

use tollgate_github::{Pending, Transport, TransportError};
use tollgate_policy::{Catalogue, Context, Policy};
use tollgate_proxy::HttpClient;

/// A client that leaves this machine as its other programs do: through the proxy that the environment names.
pub fn client() -> io::Result<HttpClient> {
    client_trusting(None)
}

pub fn client_trusting(ca_file: Option<PathBuf>) -> io::Result<HttpClient> {
    let env = |name: &str| std::env::var(name).ok();
    let defaults = Policy::resolve(&[], Context { env: &env, catalogue: &Catalogue::default(), all_providers: true });
    let mut network = defaults.map_err(io::Error::other)?.network;
    network.ca_files.extend(ca_file);
    HttpClient::new(network, &env).map_err(io::Error::other)
}

/// Must not be called from inside a runtime.
pub fn fetch(client: &HttpClient, url: &str) -> io::Result<Vec<u8>> {
    crate::runtime::wait_for(client.get(url))?.map_err(io::Error::other)
}

/// The proxy's HTTP client, as the GitHub client's transport.
pub(crate) struct Web(pub(crate) HttpClient);

impl Transport for Web {
    fn send(&self, request: http::Request<Vec<u8>>) -> Pending<'_, Result<http::Response<Vec<u8>>, TransportError>> {
        Box::pin(async { Ok(self.0.send(request).await?) })
    }
}
