//! A company's proxy, through which everything leaves.

use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Response};
use secrecy::ExposeSecret;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tollgate_net::http1::parse_head;
use tollgate_net::wire::Wire;
use tollgate_policy::{Code, Destination, ParentCredentials, ParentProxy, Permit};

use crate::error::SetupError;
use crate::refusal::Refusal;
use crate::secret::{Environment, Secret, SecretError, StoredSecret, sensitive};

const MAX_HEAD: usize = 16 * 1024;

pub(crate) struct Parent {
    pub(super) permit: Permit,
    /// `user:password`.
    login: Option<Login>,
}

enum Login {
    Given(Arc<Secret>),
    Stored(StoredSecret),
}

impl Parent {
    pub(super) fn load(parent: &ParentProxy, environment: Environment<'_>) -> Result<Self, SetupError> {
        let login = parent.credentials.as_ref().map(|credentials| match credentials {
            ParentCredentials::Source(source) => StoredSecret::load(source, environment).map(Login::Stored),
            ParentCredentials::Inline(login) => Secret::new(login.expose_secret(), None)
                .map(|secret| Login::Given(Arc::new(secret)))
                .map_err(|fault| SecretError::Unusable { origin: "it".into(), fault }),
        });
        let login = login.transpose().map_err(SetupError::ParentLogin)?;
        Ok(Self { permit: parent.permit(), login })
    }

    pub(crate) fn login(&self) -> Result<Option<Arc<Secret>>, Refusal> {
        match &self.login {
            None => Ok(None),
            Some(Login::Given(secret)) => Ok(Some(secret.clone())),
            Some(Login::Stored(stored)) => stored.current().map(Some),
        }
    }

    pub(super) fn authorization(&self) -> Result<Option<HeaderValue>, Refusal> {
        Ok(self.login()?.map(|login| sensitive(format!("Basic {}", STANDARD.encode(login.expose())).into_bytes())))
    }

    /// Turns a connection to the parent into one to `destination`.
    pub(super) async fn tunnel(&self, wire: &mut Wire, destination: &Destination) -> Result<(), Refusal> {
        let refused = |cause: &dyn std::fmt::Display| {
            let message = format_args!(
                "the parent proxy {} opened no tunnel to {destination}: {cause}.",
                self.permit.destination()
            );
            Refusal::new(Code::ParentProxyRefused, message)
        };
        let answer = request_tunnel(wire, destination, self.authorization()?).await;
        match answer.map_err(|cause| refused(&cause))?.status().as_u16() {
            200..300 => Ok(()),
            407 => Err(refused(&"it wants a login (407); check network.parent-proxy-auth")),
            status => Err(refused(&format_args!("it answered {status}"))),
        }
    }
}

/// Sends CONNECT, and reads the head of the answer.
pub(crate) async fn request_tunnel(
    wire: &mut Wire,
    destination: &Destination,
    authorization: Option<HeaderValue>,
) -> io::Result<Response<()>> {
    let mut request = format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n").into_bytes();
    if let Some(value) = authorization {
        request.extend([b"Proxy-Authorization: ", value.as_bytes(), b"\r\n"].concat());
    }
    request.extend(b"\r\n");
    wire.write_all(&request).await?;
    wire.flush().await?;

    let mut head = Vec::with_capacity(1024);
    while head.len() < MAX_HEAD && wire.read_buf(&mut head).await? > 0 {
        if let Some((answer, _, length)) = parse_head(&head).map_err(io::Error::other)? {
            wire.unread(&head[length..]);
            return Ok(answer);
        }
    }
    Err(io::Error::other("it gave no answer"))
}
