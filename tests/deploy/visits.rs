//! What these tests ask of a server, and of the programs around it.

use std::process::Command;

use serde_json::{Value, json};

use crate::serve::client::MESSAGES;
use crate::serve::scene::{ADMIN, Server};
use crate::support::Tollgate;

pub(crate) const MODEL: &str = "claude-haiku-4-5";

impl Server {
    /// One of any number in the same project.
    pub(crate) fn beside(project: &Tollgate) -> Self {
        Self::start(project.clone().env("TOLLGATE_ADMIN_TOKEN", ADMIN))
    }

    /// The status of a streamed call.
    pub(crate) fn ask(&self, token: &str, model: &str, prompt: &str) -> u16 {
        self.api(MESSAGES, token, &message(model, prompt)).status
    }

    /// The values of the series whose text starts so.
    pub(crate) fn metric(&self, start: &str) -> Vec<f64> {
        let text = self.page("/metrics");
        let lines = text.lines().filter(|line| line.starts_with(start));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    }

    #[track_caller]
    pub(crate) fn page(&self, path: &str) -> String {
        self.probe(path).with_status(200).body
    }
}

pub(crate) fn message(model: &str, prompt: &str) -> Value {
    let messages = [json!({ "role": "user", "content": prompt })];
    json!({ "model": model, "max_tokens": 1000, "stream": true, "messages": messages })
}

/// The status is 0 when nothing answered.
pub(crate) fn curl(url: &str, arguments: &[&str]) -> (u16, String) {
    let mut command = Command::new("curl");
    command.env_clear().args(["-qs", "--max-time", "60", "--write-out", "%{http_code}", url]).args(arguments);
    let mut body = String::from_utf8(command.output().unwrap().stdout).unwrap();
    let status = body.split_off(body.len() - 3);
    (status.parse().unwrap(), body)
}
