//! A web server on loopback that answers with a closure.
//!
//! ```text
//! let site = Origin::tls(&["example.com"], |request| Response::text(format!("you asked for {}", request.target)))?;
//! ```

mod received;
mod response;
mod wire;

use std::{io, net::SocketAddr, sync::Arc};

use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
pub use received::Received;
use received::ServerName;
pub use response::{Content, Response, Upgrade};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use wire::{Controls, Wire};

use crate::{
    Ca,
    journal::Journal,
    listener::{ANY_LOOPBACK_PORT, Listener},
};

/// A request whose body has not been read yet.
pub type Request = http::Request<Incoming>;

#[derive(Clone)]
pub struct Config {
    pub tls: bool,
    /// Host names and addresses on the certificate.
    pub names: Vec<String>,
    /// Signs the certificate. A new one is made if there is none.
    pub ca: Option<Ca>,
    /// Offers HTTP/2 beside HTTP/1.1 in the TLS handshake.
    pub http2: bool,
    pub listen: SocketAddr,
}

impl Config {
    pub fn plain() -> Self {
        Self { tls: false, ..Self::tls(&[]) }
    }

    pub fn tls(names: &[&str]) -> Self {
        let names = names.iter().map(ToString::to_string).collect();
        Self { tls: true, names, ca: None, http2: true, listen: ANY_LOOPBACK_PORT }
    }
}

pub struct Origin {
    listener: Listener,
    names: Vec<String>,
    ca: Option<Ca>,
    journal: Arc<Journal<Received>>,
}

impl Origin {
    pub fn plain(handler: impl Fn(&Received) -> Response + Send + Sync + 'static) -> io::Result<Self> {
        Self::start(Config::plain(), handler)
    }

    pub fn tls(names: &[&str], handler: impl Fn(&Received) -> Response + Send + Sync + 'static) -> io::Result<Self> {
        Self::start(Config::tls(names), handler)
    }

    /// Reads and records each request whole, then asks `handler`, which may block.
    pub fn start(config: Config, handler: impl Fn(&Received) -> Response + Send + Sync + 'static) -> io::Result<Self> {
        let journal = Arc::new(Journal::new(true));
        let shared = Arc::new((handler, journal.clone()));
        let origin = Self::start_streaming(config, move |request| {
            let shared = shared.clone();
            async move {
                let received = match Received::read(request).await {
                    Ok(received) => received,
                    Err(error) => return Response::text(error.to_string()).status(400),
                };
                shared.1.record(&received, received.body.len());
                tokio::task::spawn_blocking(move || shared.0(&received))
                    .await
                    .unwrap_or_else(|panic| Response::text(panic.to_string()).status(500))
            }
        })?;
        Ok(Self { journal, ..origin })
    }

    /// Hands each request over as soon as its head is there, for bodies too large to keep. Records nothing.
    pub fn start_streaming<F>(
        config: Config,
        handler: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> io::Result<Self>
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let ca = config.tls.then(|| config.ca.map_or_else(Ca::new, Ok)).transpose()?;
        let acceptor = ca.as_ref().map(|ca| acceptor(ca, &config.names, config.http2)).transpose()?;
        let handler = Arc::new(handler);
        let listener = Listener::start(config.listen, move |stream| {
            let (acceptor, handler) = (acceptor.clone(), handler.clone());
            async move {
                let (wire, controls) = Wire::new(stream);
                let mut connection = Connection { controls, server_name: ServerName(None), http2: false };
                let Some(acceptor) = acceptor else { return connection.serve(wire, handler).await };
                let Ok(stream) = acceptor.accept(wire).await else { return };
                let handshake = stream.get_ref().1;
                connection.server_name = ServerName(handshake.server_name().map(Arc::from));
                connection.http2 = handshake.alpn_protocol() == Some(b"h2");
                connection.serve(stream, handler).await;
            }
        })?;
        Ok(Self { listener, names: config.names, ca, journal: Arc::new(Journal::new(false)) })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    pub fn port(&self) -> u16 {
        self.address().port()
    }

    /// The names on the certificate.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The root that a client must trust. Empty for a plain server.
    pub fn ca_pem(&self) -> &str {
        self.ca.as_ref().map_or("", Ca::pem)
    }

    /// The requests so far, oldest first.
    pub fn seen(&self) -> Vec<Received> {
        self.journal.entries()
    }

    /// How many TCP connections have been accepted.
    pub fn connections(&self) -> usize {
        self.listener.accepted()
    }
}

fn acceptor(ca: &Ca, names: &[String], http2: bool) -> io::Result<TlsAcceptor> {
    let mut config = ca.server_config(names)?;
    config.alpn_protocols = http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]).collect();
    Ok(Arc::new(config).into())
}

struct Connection {
    controls: Arc<Controls>,
    server_name: ServerName,
    http2: bool,
}

impl Connection {
    async fn serve<F>(
        self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        handler: Arc<impl Fn(Request) -> F + Send + Sync + 'static>,
    ) where
        F: Future<Output = Response> + Send + 'static,
    {
        let Self { controls, server_name, http2 } = self;
        let service = service_fn(move |mut request: Request| {
            request.extensions_mut().insert(server_name.clone());
            let upgrade = Upgrade {
                headers: request.headers().contains_key("upgrade").then(|| request.headers().clone()),
                stream: hyper::upgrade::on(&mut request),
            };
            // HTTP/2 shares the connection among requests, so one reply may not hold back or reset it.
            let controls = if http2 { Arc::default() } else { controls.clone() };
            let response = handler(request);
            async move { response.await.send(controls, upgrade).await }
        });
        let stream = TokioIo::new(stream);
        let _ = if http2 {
            http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
        } else {
            http1::Builder::new().serve_connection(stream, service).with_upgrades().await
        };
    }
}
