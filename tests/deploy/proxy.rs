//! A running `serve`, and curl as its client.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Running, Tollgate, wait_until};

pub(crate) const ADMIN_TOKEN: &str = "admin-token-of-the-deployment-tests";
pub(crate) const MODEL: &str = "claude-haiku-4-5";

pub(crate) struct Proxy {
    pub(crate) url: String,
    pub(crate) admin_url: String,
    pub(crate) process: Running,
}

impl Proxy {
    pub(crate) fn start(project: &Tollgate) -> Self {
        let mut command = project.command();
        command.args(["serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--policy"]);
        command.arg(project.policy_file()).env("TOLLGATE_ADMIN_TOKEN", ADMIN_TOKEN);
        Self::of(project.start(command))
    }

    /// Waits for the addresses in its log.
    pub(crate) fn of(mut process: Running) -> Self {
        wait_until("the proxy listens", || process.has_ended() || process.stderr().contains("listening on"));
        let log = process.stderr();
        let after = |words| {
            let url = log.split_once(words).unwrap_or_else(|| panic!("{log}")).1.split_whitespace().next().unwrap();
            url.replace("0.0.0.0", "127.0.0.1")
        };
        Self { url: after("listening on"), admin_url: after("admin listener on"), process }
    }

    /// Returns the run's token.
    pub(crate) fn start_run(&self, wish: &Value) -> String {
        self.api(ADMIN_TOKEN, "runs", &["-d", &wish.to_string()])["token"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn api(&self, token: &str, path: &str, more: &[&str]) -> Value {
        let (status, body) = curl(&format!("{}/v1/{path}", self.url), &[&["--oauth2-bearer", token], more].concat());
        assert!((200..300).contains(&status), "{status} {body}\n{}", self.process.stderr());
        serde_json::from_str(&body).unwrap()
    }

    pub(crate) fn ask(&self, token: &str, model: &str, prompt: &str) -> u16 {
        let url = format!("{}/anthropic/v1/messages", self.url);
        let (status, body) = curl(&url, &["--oauth2-bearer", token, "-d", &message(model, prompt)]);
        eprintln!("{model}: {status} {body:.300}");
        status
    }

    pub(crate) fn fetch(&self, token: &str, url: &str) -> u16 {
        curl(url, &["--proxy", &self.url, "--proxy-user", &format!("run:{token}")]).0
    }

    /// The values of the series whose text starts so.
    pub(crate) fn metric(&self, start: &str) -> Vec<f64> {
        let text = self.page("metrics");
        let lines = text.lines().filter(|line| line.starts_with(start));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    }

    pub(crate) fn page(&self, path: &str) -> String {
        let (status, text) = curl(&format!("{}/{path}", self.admin_url), &[]);
        assert_eq!(status, 200, "{text}");
        text
    }
}

pub(crate) fn message(model: &str, prompt: &str) -> String {
    let messages = [json!({ "role": "user", "content": prompt })];
    json!({ "model": model, "max_tokens": 1000, "stream": true, "messages": messages }).to_string()
}

/// The status is 0 when nothing answered.
pub(crate) fn curl(url: &str, arguments: &[&str]) -> (u16, String) {
    let mut command = Command::new("curl");
    command.env_clear().args(["-qs", "--max-time", "60", "--write-out", "%{http_code}", url]).args(arguments);
    let mut body = String::from_utf8(command.output().unwrap().stdout).unwrap();
    let status = body.split_off(body.len() - 3);
    (status.parse().unwrap(), body)
}
