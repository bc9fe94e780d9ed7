//! A company's forward proxy: CONNECT and absolute-form requests, to the loopback addresses that it was given.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{Method, StatusCode};
use http_body_util::{Either, Empty};
use hyper::{body::Incoming, client, server, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use crate::{
    journal::Journal,
    listener::{ANY_LOOPBACK_PORT, Listener},
    origin::Request,
};

type Response = http::Response<Either<Incoming, Empty<Bytes>>>;

#[derive(Clone, Default)]
pub struct Config {
    /// Where each `host:port` is. Any other gets 502: nothing is ever resolved.
    pub routes: BTreeMap<String, SocketAddr>,
    /// The `user:password` to demand, by Basic authentication.
    pub login: Option<String>,
}

impl Config {
    pub fn route(mut self, destination: &str, address: SocketAddr) -> Self {
        self.routes.insert(destination.into(), address);
        self
    }

    pub fn login(self, user: &str, password: &str) -> Self {
        Self { login: Some(format!("{user}:{password}")), ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    /// As in the request line.
    pub target: String,
    /// `host:port`.
    pub destination: String,
    pub headers: http::HeaderMap,
    /// False if the answer was 407.
    pub authenticated: bool,
}

pub struct ParentProxy {
    listener: Listener,
    state: Arc<State>,
}

struct State {
    config: Config,
    journal: Journal<Seen>,
}

impl ParentProxy {
    pub fn start(config: Config) -> io::Result<Self> {
        let state = Arc::new(State { config, journal: Journal::new(true) });
        let shared = state.clone();
        let listener = Listener::start(ANY_LOOPBACK_PORT, move |stream| {
            let state = shared.clone();
            let service = service_fn(move |request| state.clone().handle(request));
            server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades()
        })?;
        Ok(Self { listener, state })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Without the login.
    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.journal.entries()
    }
}

impl State {
    async fn handle(self: Arc<Self>, request: Request) -> http::Result<Response> {
        let answer = |status| http::Response::builder().status(status);
        let nothing = Either::Right(Empty::new());
        let Some(host) = request.uri().host() else { return answer(400).body(nothing) };
        let demanded = self.config.login.as_ref().map(|login| format!("Basic {}", STANDARD.encode(login)));
        let given = request.headers().get("proxy-authorization");
        let seen = Seen {
            method: request.method().clone(),
            target: request.uri().to_string(),
            destination: format!("{host}:{}", request.uri().port_u16().unwrap_or(80)),
            headers: request.headers().clone(),
            authenticated: demanded.is_none_or(|demanded| given.is_some_and(|given| *given == demanded)),
        };
        self.journal.record(&seen, 0);
        if !seen.authenticated {
            return answer(407).header("proxy-authenticate", "Basic realm=\"stand-in\"").body(nothing);
        }
        let Some(address) = self.config.routes.get(&seen.destination) else { return answer(502).body(nothing) };
        forward(request, *address).await.or_else(|_| answer(502).body(nothing))
    }
}

async fn forward(mut request: Request, address: SocketAddr) -> Result<Response, Box<dyn std::error::Error>> {
    let upstream = TcpStream::connect(address).await?;
    upstream.set_nodelay(true)?;
    let downstream = hyper::upgrade::on(&mut request);
    if request.method() == Method::CONNECT {
        tokio::spawn(relay(downstream, upstream));
        return Ok(Response::new(Either::Right(Empty::new())));
    }

    *request.uri_mut() = request.uri().path_and_query().map_or("/", |target| target.as_str()).parse()?;
    request.headers_mut().remove("proxy-authorization");
    let (mut sender, connection) = client::conn::http1::handshake(TokioIo::new(upstream)).await?;
    tokio::spawn(connection.with_upgrades());
    let mut response = sender.send_request(request).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let upstream = hyper::upgrade::on(&mut response).await?;
        tokio::spawn(relay(downstream, TokioIo::new(upstream)));
    }
    Ok(response.map(Either::Left))
}

async fn relay(downstream: OnUpgrade, mut upstream: impl AsyncRead + AsyncWrite + Unpin) {
    if let Ok(downstream) = downstream.await {
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(downstream), &mut upstream).await;
    }
}
