//! A running `tollgate serve`, with a stand-in provider behind it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use tollgate_standin::oidc::{self, Oidc};
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Config, Provider};

use super::client::{Answer, Client, MESSAGES, SONNET, bearer, proxy_login, question};
use crate::support::{Outcome, Running, Tollgate, binary, wait_until};

pub(crate) const ADMIN: &str = "admin-token-0f4c9a7d13e85b26";
pub(crate) const FREE_PORTS: [&str; 4] = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"];

pub(crate) struct Server {
    pub(crate) project: Tollgate,
    pub(crate) process: Running,
    pub(crate) address: SocketAddr,
    pub(crate) admin_address: SocketAddr,
    pub(crate) policy_file: PathBuf,
}

pub(crate) struct Run {
    pub(crate) id: String,
    pub(crate) token: String,
    pub(crate) reply: Value,
}

pub(crate) fn provider() -> Provider {
    Provider::start(Config::default()).unwrap()
}

pub(crate) fn project(provider: &Provider) -> Tollgate {
    Tollgate::new().provider(provider).env("TOLLGATE_ADMIN_TOKEN", ADMIN).policy("server.log-dir = 'logs'")
}

/// A plain web server. Pin a name to it.
pub(crate) fn site() -> Origin {
    Origin::plain(|_| Response::text("the page")).unwrap()
}

pub(crate) fn issuer() -> Oidc {
    Oidc::start(oidc::Config { tls: false, ..oidc::Config::default() }).unwrap()
}

/// A rule for the stand-in's organisation. More keys can follow it.
pub(crate) fn login_rule(issuer: &Oidc) -> String {
    format!(
        "[[login]]\nissuer = {:?}\naudience = 'tollgate'\nclaims = {{ repository_owner_id = '4711' }}\n",
        issuer.issuer()
    )
}

impl Server {
    pub(crate) fn start(project: Tollgate) -> Self {
        let policy_file = project.policy_file();
        Self::with_file(project, policy_file)
    }

    pub(crate) fn with_file(project: Tollgate, policy_file: PathBuf) -> Self {
        let file = policy_file.to_str().unwrap().to_owned();
        Self { policy_file, ..Self::with_arguments(project, &[&["--policy", &file], &FREE_PORTS[..]].concat()) }
    }

    pub(crate) fn with_arguments(project: Tollgate, arguments: &[&str]) -> Self {
        let mut command = project.command();
        command.arg("serve").args(arguments);
        Self::of(project, command)
    }

    /// With the limits that the shell commands in `setup` set.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(crate) fn limited(project: Tollgate, setup: &str) -> Self {
        let mut command = project.outside("sh");
        command.args(["-c", &format!(r#"{setup} && exec "$0" serve "$@""#), binary()]);
        command.arg("--policy").arg(project.policy_file()).args(FREE_PORTS);
        Self::of(project, command)
    }

    pub(crate) fn of(project: Tollgate, command: Command) -> Self {
        Self::around(&project, project.start(command))
    }

    /// One that the test has started in a way of its own.
    pub(crate) fn around(project: &Tollgate, mut process: Running) -> Self {
        let [address, admin_address] = process.wait_until_listening();
        Self { project: project.clone(), process, address, admin_address, policy_file: PathBuf::new() }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn connect(&self) -> Client {
        Client::connect(self.address)
    }

    pub(crate) fn api(&self, line: &str, token: &str, body: &Value) -> Answer {
        self.connect().ask(line, &[&bearer(token)], body)
    }

    pub(crate) fn probe(&self, path: &str) -> Answer {
        Client::connect(self.admin_address).ask(&format!("GET {path}"), &[], &Value::Null)
    }

    #[track_caller]
    pub(crate) fn run(&self) -> Run {
        self.run_as(ADMIN, &json!({}))
    }

    #[track_caller]
    pub(crate) fn run_as(&self, token: &str, wish: &Value) -> Run {
        let reply = self.api("POST /v1/runs", token, wish).with_status(201).json();
        let [id, token] = ["id", "token"].map(|name| reply[name].as_str().unwrap().to_owned());
        Run { id, token, reply }
    }

    #[track_caller]
    pub(crate) fn status_of(&self, id: &str) -> Value {
        self.api(&format!("GET /v1/runs/{id}"), ADMIN, &Value::Null).with_status(200).json()
    }

    /// One model call.
    pub(crate) fn call(&self, token: &str) -> Answer {
        self.api(MESSAGES, token, &question(SONNET))
    }

    /// One plain request through the forward proxy.
    pub(crate) fn fetch(&self, url: &str, token: &str) -> Answer {
        self.connect().ask(&format!("GET {url}"), &[&proxy_login(token)], &Value::Null)
    }

    pub(crate) fn tunnel(&self, authority: &str, token: &str) -> (Client, Answer) {
        let mut client = self.connect();
        client.write(&format!("CONNECT {authority} HTTP/1.1\r\n{}\r\n\r\n", proxy_login(token)));
        let answer = client.answer();
        (client, answer)
    }

    #[track_caller]
    pub(crate) fn curl(&self, arguments: &[&str]) -> Outcome {
        let mut curl = self.project.outside("curl");
        curl.arg("-sS").args(arguments);
        self.project.start(curl).wait()
    }

    /// `tollgate runs …`.
    #[track_caller]
    pub(crate) fn operate(&self, arguments: &[&str]) -> Outcome {
        self.project.cli([&["runs", "--url", &self.url()], arguments].concat())
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, text: &str, times: usize) {
        wait_until(text, || self.process.stderr().matches(text).count() >= times);
    }

    /// Drains it. The outcome has its logs.
    #[track_caller]
    pub(crate) fn stop(self) -> (Tollgate, Outcome) {
        self.process.signal(Signal::TERM);
        self.ended()
    }

    #[track_caller]
    pub(crate) fn ended(self) -> (Tollgate, Outcome) {
        let mut outcome = self.process.wait().succeeded();
        outcome.log_dir = self.project.root().join("logs");
        (self.project, outcome)
    }
}
