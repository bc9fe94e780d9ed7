//! The client's side of MCP, over a program's pipes or over HTTP.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{Mutex, mpsc};
use tollgate_github::{Pending, Transport, encode};

use super::{Arguments, Toolbox};
use crate::{items, text};

const PROTOCOL_VERSION: &str = "2025-06-18";
const MAX_MESSAGE_BYTES: u64 = 32 << 20;
const MAX_PAGES: usize = 100;

pub trait Channel: Send + Sync {
    /// Gives the reply to a request, and null for a notification.
    fn exchange<'a>(&'a self, message: &'a Value) -> Pending<'a, Result<Value, String>>;
}

fn answers(reply: &Value, request: &Value) -> bool {
    reply["id"] == request["id"] && reply["method"].is_null()
}

pub struct Client {
    channel: Box<dyn Channel>,
    tools: Vec<Value>,
    next_id: AtomicU64,
    patience: Duration,
}

impl Client {
    /// Greets the server and reads its tools. Each later call may take `per_call`.
    pub async fn connect(channel: Box<dyn Channel>, startup: Duration, per_call: Duration) -> Result<Self, String> {
        let mut client = Self { channel, tools: Vec::new(), next_id: AtomicU64::new(1), patience: startup };
        let about = json!({"name": "tollgate", "version": env!("CARGO_PKG_VERSION")});
        client
            .request(
                "initialize",
                json!({"protocolVersion": PROTOCOL_VERSION, "capabilities": {}, "clientInfo": about}),
            )
            .await?;
        client.channel.exchange(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await?;
        let mut params = json!({});
        for _ in 0..MAX_PAGES {
            let page = client.request("tools/list", params).await?;
            client.tools.extend_from_slice(items(&page["tools"]));
            let Some(cursor) = page["nextCursor"].as_str() else { return Ok(Self { patience: per_call, ..client }) };
            params = json!({"cursor": cursor});
        }
        Err(format!("its list of tools has more than {MAX_PAGES} pages"))
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value, String> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let reply = tokio::time::timeout(self.patience, self.channel.exchange(&message)).await;
        let mut reply = reply.map_err(|_| format!("the server did not answer in {} s", self.patience.as_secs()))??;
        let refusal = format!("the server refused: {}", text(&reply["error"]["message"]));
        reply.get_mut("result").map(Value::take).ok_or(refusal)
    }
}

impl Toolbox for Client {
    fn tools(&self) -> &[Value] {
        &self.tools
    }

    fn call<'a>(&'a self, tool: &'a str, arguments: Arguments) -> Pending<'a, Result<Value, String>> {
        Box::pin(self.request("tools/call", json!({"name": tool, "arguments": arguments})))
    }
}

/// One call at a time. Tasks own the pipes, so a call that times out leaves no half message behind.
pub struct Stdio {
    outgoing: mpsc::UnboundedSender<Value>,
    incoming: Mutex<mpsc::Receiver<Value>>,
}

impl Stdio {
    /// Must be called inside a runtime.
    pub fn new(to_server: OwnedFd, from_server: OwnedFd) -> std::io::Result<Self> {
        let (mut writer, mut reader) =
            (pipe::Sender::from_owned_fd(to_server)?, BufReader::new(pipe::Receiver::from_owned_fd(from_server)?));
        let ((outgoing, mut to_write), (replies, incoming)) = (mpsc::unbounded_channel::<Value>(), mpsc::channel(16));
        tokio::spawn(async move {
            while let Some(message) = to_write.recv().await
                && writer.write_all(format!("{message}\n").as_bytes()).await.is_ok()
            {}
        });
        let own_replies = outgoing.downgrade();
        tokio::spawn(async move {
            let mut line = Vec::new();
            while (&mut reader)
                .take(MAX_MESSAGE_BYTES)
                .read_until(b'\n', &mut line)
                .await
                .is_ok_and(|length| length > 0)
            {
                let message: Value = serde_json::from_slice(&std::mem::take(&mut line)).unwrap_or_default();
                let reply = match (&message["id"], message["method"].as_str()) {
                    (Value::Null, _) => continue,
                    (id, Some("ping")) => json!({"jsonrpc": "2.0", "id": id, "result": {}}),
                    (id, Some(_)) => {
                        json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "not offered"}})
                    }
                    (_, None) => {
                        drop(replies.send(message).await);
                        continue;
                    }
                };
                drop(own_replies.upgrade().map(|outgoing| outgoing.send(reply)));
            }
        });
        Ok(Self { outgoing, incoming: Mutex::new(incoming) })
    }
}

impl Channel for Stdio {
    fn exchange<'a>(&'a self, message: &'a Value) -> Pending<'a, Result<Value, String>> {
        const GONE: &str = "the server has exited";
        Box::pin(async move {
            let mut incoming = self.incoming.lock().await;
            self.outgoing.send(message.clone()).map_err(|_| GONE)?;
            while !message["id"].is_null() {
                let reply = incoming.recv().await.ok_or(GONE)?;
                if answers(&reply, message) {
                    return Ok(reply);
                }
            }
            Ok(Value::Null)
        })
    }
}

/// Streamable HTTP.
pub struct Http {
    transport: Arc<dyn Transport>,
    url: String,
    /// The author's, and the session's once it has begun.
    headers: parking_lot::Mutex<HeaderMap>,
    /// The URL that gives the job's OIDC token, and the bearer for it.
    identity: Option<(String, HeaderValue)>,
}

fn hidden(text: &str) -> Result<HeaderValue, String> {
    let mut value =
        HeaderValue::try_from(text.trim()).map_err(|_| "a header's value has characters that it cannot hold")?;
    value.set_sensitive(true);
    Ok(value)
}

impl Http {
    pub fn new(transport: Arc<dyn Transport>, url: &str, headers: &BTreeMap<String, String>) -> Result<Self, String> {
        let header = |(name, value): (&String, &String)| {
            Ok((HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header's name"))?, hidden(value)?))
        };
        let mut headers = headers.iter().map(header).collect::<Result<HeaderMap, String>>()?;
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(Self { transport, url: url.into(), headers: headers.into(), identity: None })
    }

    /// Sends a fresh OIDC token of the job's with each request.
    pub fn with_oidc(self, audience: &str, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let variable = |name| env(name).ok_or("it signs in by OIDC, which needs a job with `id-token: write`");
        let url = variable("ACTIONS_ID_TOKEN_REQUEST_URL")?;
        let url = format!("{url}{}audience={}", if url.contains('?') { '&' } else { '?' }, encode(audience));
        Ok(Self {
            identity: Some((url, hidden(&format!("Bearer {}", variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")?))?)),
            ..self
        })
    }

    async fn oidc_token(&self) -> Result<Option<SecretString>, String> {
        let Some((url, bearer)) = &self.identity else { return Ok(None) };
        let asking =
            Request::get(url).header(AUTHORIZATION, bearer).body(Vec::new()).map_err(|error| error.to_string())?;
        let response = self.transport.send(asking).await.map_err(|error| error.to_string())?;
        let reply: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let token = reply["value"].as_str().filter(|token| !token.is_empty());
        Ok(Some(token.ok_or_else(|| format!("the runner gave no OIDC token ({})", response.status()))?.into()))
    }

    async fn post(&self, message: &Value) -> Result<Value, String> {
        let mut request =
            Request::post(&self.url).body(message.to_string().into()).map_err(|_| "its URL is not valid")?;
        *request.headers_mut() = self.headers.lock().clone();
        let token = self.oidc_token().await?;
        if let Some(token) = &token {
            request.headers_mut().insert(AUTHORIZATION, hidden(&format!("Bearer {}", token.expose_secret()))?);
        }
        let response = self.transport.send(request).await.map_err(|error| error.to_string())?;
        if !response.status().is_success() {
            return Err(format!("the server answered {}", response.status()));
        } else if message["id"].is_null() {
            return Ok(Value::Null);
        }
        // The relay masks the secrets that it knows, and this one is new with each request.
        let body = String::from_utf8_lossy(response.body()).into_owned();
        let body = token.iter().fold(body, |body, token| body.replace(token.expose_secret(), "***"));
        let reply = reply_in(&body, message).ok_or("the server's reply is not MCP")?;
        if message["method"] == "initialize" {
            let mut headers = self.headers.lock();
            headers.extend(
                response
                    .headers()
                    .get("mcp-session-id")
                    .map(|id| (HeaderName::from_static("mcp-session-id"), id.clone())),
            );
            headers.insert(
                "mcp-protocol-version",
                hidden(reply["result"]["protocolVersion"].as_str().unwrap_or(PROTOCOL_VERSION))?,
            );
        }
        Ok(reply)
    }
}

impl Channel for Http {
    fn exchange<'a>(&'a self, message: &'a Value) -> Pending<'a, Result<Value, String>> {
        Box::pin(self.post(message))
    }
}

/// The body is one message, or a stream of events.
fn reply_in(body: &str, request: &Value) -> Option<Value> {
    let body = body.replace("\r\n", "\n");
    let events =
        body.split("\n\n").map(|event| event.lines().filter_map(|line| line.strip_prefix("data:")).collect::<String>());
    [body.clone()]
        .into_iter()
        .chain(events)
        .filter_map(|json| serde_json::from_str(&json).ok())
        .find(|reply| answers(reply, request))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reply_is_found_among_other_events() {
        let stream = "data: {\"id\":2,\"method\":\"ping\"}\r\n\r\nevent: message\r\ndata: {\"id\":2,\r\ndata: \"result\":7}\r\n\r\n";
        for body in [stream, r#"{"id": 2, "result": 7}"#] {
            assert_eq!(reply_in(body, &json!({"id": 2})).unwrap()["result"], 7);
        }
        assert_eq!(reply_in(stream, &json!({"id": 3})), None);
    }
}
