//! Just enough HTTP/1.1 to choose what goes on which connection.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::PATIENCE;

pub(crate) const MESSAGES: &str = "POST /anthropic/v1/messages";
pub(crate) const SONNET: &str = "claude-sonnet-4-6";

pub(crate) fn question(model: &str) -> Value {
    json!({ "model": model, "max_tokens": 100, "messages": [{ "role": "user", "content": "Hello" }] })
}

/// For Chat Completions, where no cap is needed.
pub(crate) fn chat() -> Value {
    json!({ "model": "gpt-5.4", "messages": [{ "role": "user", "content": "Hello" }] })
}

pub(crate) fn bearer(token: &str) -> String {
    format!("authorization: Bearer {token}")
}

pub(crate) fn proxy_login(token: &str) -> String {
    format!("proxy-authorization: Basic {}", STANDARD.encode(format!("anybody:{token}")))
}

pub(crate) struct Client(BufReader<TcpStream>);

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: String,
}

impl Client {
    pub(crate) fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    /// `line` is the method and the target.
    pub(crate) fn ask(&mut self, line: &str, headers: &[&str], body: &Value) -> Answer {
        self.send(line, headers, body);
        self.answer()
    }

    pub(crate) fn send(&mut self, line: &str, headers: &[&str], body: &Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let named = line.split_once("http://").map(|(_, rest)| rest.split('/').next().unwrap().to_owned());
        let host = format!("host: {}", named.unwrap_or_else(|| self.0.get_ref().peer_addr().unwrap().to_string()));
        let own_host = headers.iter().any(|header| header.starts_with("host:"));
        let headers: String =
            headers.iter().chain((!own_host).then_some(&&*host)).map(|line| format!("{line}\r\n")).collect();
        self.write(&format!("{line} HTTP/1.1\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()));
    }

    pub(crate) fn write(&mut self, text: &str) {
        self.write_bytes(text.as_bytes());
    }

    pub(crate) fn write_bytes(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    pub(crate) fn answer(&mut self) -> Answer {
        let mut answer = self.head();
        let mut body = Vec::new();
        let read = |client: &mut Self, body: &mut Vec<u8>, count| {
            assert_eq!((&mut client.0).take(count).read_to_end(body).unwrap() as u64, count)
        };
        if let Some(length) = answer.headers.get("content-length") {
            read(self, &mut body, length.parse().unwrap());
        } else if answer.headers.contains_key("transfer-encoding") {
            while let size @ 1.. = u64::from_str_radix(&self.line(), 16).unwrap() {
                read(self, &mut body, size);
                self.line();
            }
            self.line();
        }
        answer.body = String::from_utf8(body).unwrap();
        answer
    }

    pub(crate) fn head(&mut self) -> Answer {
        let status = self.line().split(' ').nth(1).expect("the connection was closed").parse().unwrap();
        let lines = std::iter::from_fn(|| {
            self.line().split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        });
        Answer { status, headers: lines.collect(), body: String::new() }
    }

    /// Waits for the server to close, and returns what it sent until then.
    #[track_caller]
    pub(crate) fn until_closed(mut self) -> String {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "the connection stayed open");
        }
        String::from_utf8_lossy(&rest).into_owned()
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }
}

impl Answer {
    #[track_caller]
    pub(crate) fn with_status(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn refused(self, code: &str) -> Self {
        assert_eq!(self.headers.get("x-tollgate-refusal").map(String::as_str), Some(code), "{self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}
