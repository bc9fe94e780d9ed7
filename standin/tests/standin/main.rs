//! The stand-ins, checked with curl and plain sockets.

#![allow(clippy::unwrap_used)]

mod oidc;
mod origin;
mod provider;

use std::{net::SocketAddr, process::Command};

use serde_json::Value;

struct Fetched {
    exit: i32,
    status: u16,
    body: String,
}

impl Fetched {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.body))
    }
}

/// Whatever host `url` names, curl connects to `address`.
fn curl(address: SocketAddr, ca_pem: &str, url: &str, arguments: &[&str]) -> Fetched {
    let ca = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca, ca_pem).unwrap();
    let output = Command::new("curl")
        .env_clear()
        .args(["-q", "-s", "--max-time", "30", "-w", "%{http_code}", "--connect-to", &format!("::{address}"), url])
        .arg("--cacert")
        .arg(ca.path())
        .args(arguments)
        .output()
        .unwrap();
    let mut body = String::from_utf8_lossy(&output.stdout).into_owned();
    let status = body.split_off(body.len() - 3).parse().unwrap();
    Fetched { exit: output.status.code().unwrap(), status, body }
}
