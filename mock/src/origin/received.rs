//! A request, read whole.

use std::{borrow::Cow, io, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, Method, Version};
use http_body_util::{BodyExt, Limited};

use super::Request;

const MAX_BODY_BYTES: usize = 128 << 20;

#[derive(Clone)]
pub(super) struct ServerName(pub(super) Option<Arc<str>>);

#[derive(Clone, Debug)]
pub struct Received {
    pub method: Method,
    /// Path and query, as sent.
    pub target: String,
    /// `Host`, or HTTP/2's authority, without the port.
    pub host: String,
    /// The name in the TLS handshake.
    pub server_name: Option<String>,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
}

impl Received {
    pub async fn read(request: Request) -> io::Result<Self> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(io::Error::other)?;
        let authority = head.uri.authority().cloned().or_else(|| head.headers.get("host")?.as_bytes().try_into().ok());
        Ok(Self {
            method: head.method,
            target: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            host: authority.map(|authority| authority.host().into()).unwrap_or_default(),
            server_name: head.extensions.get::<ServerName>().and_then(|name| name.0.as_deref()).map(String::from),
            version: head.version,
            headers: head.headers,
            trailers: body.trailers().cloned().unwrap_or_default(),
            body: body.to_bytes(),
        })
    }

    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    /// The decoded value of a query parameter.
    pub fn query(&self, name: &str) -> Option<String> {
        let (_, query) = self.target.split_once('?')?;
        url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The token in `Authorization: Bearer …`.
    pub fn bearer(&self) -> Option<&str> {
        self.header("authorization")?.strip_prefix("Bearer ")
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }
}
