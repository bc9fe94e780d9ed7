//! A store, the replicas on it and the provider behind them.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use serde_json::{Value, json};
use tollgate_standin::Gate;
use tollgate_standin::provider::{Provider, Reply};
use tollgate_standin::valkey::Valkey;

use crate::support::{Outcome, PATIENCE, Running, Tollgate, wait_until};

pub(crate) const ADMIN: &str = "admin-token-of-the-ledger-tests";
/// In credits. Each call costs a little over half a credit.
pub(crate) const THREE_CALLS: f64 = 1.9;

pub(crate) struct Site {
    pub(crate) tollgate: Tollgate,
    pub(crate) provider: Provider,
    /// Holds the rest of each stream that was asked to `stall`.
    pub(crate) gate: Gate,
    pub(crate) valkey: Option<Valkey>,
}

impl Site {
    pub(crate) fn on_sqlite() -> Self {
        let gate = Gate::closed();
        let held = gate.clone();
        let provider = Provider::replying(move |seen| match seen.json["messages"][0]["content"].as_str() {
            Some("stall") => Reply::text("one word after another").up_to_cap().held_after(3, &held),
            Some("fail") => Reply::error(500, "broken"),
            Some("cut") => Reply::text("one word after another").output_tokens(1).cut_after(3),
            Some("cached") => Reply::text("hello").input_tokens(20).cache_read(10),
            _ => Reply::text("hello").up_to_cap(),
        });
        let provider = provider.unwrap();
        let tollgate = Tollgate::new()
            .provider(&provider)
            .env("TOLLGATE_ADMIN_TOKEN", ADMIN)
            .policy("server = { listen = '127.0.0.1:0', admin-listen = '127.0.0.1:0', ledger = 'sqlite:ledger.db' }");
        Self { tollgate, provider, gate, valkey: None }
    }

    pub(crate) fn on_valkey() -> Self {
        let site = Self::on_sqlite();
        let valkey = Valkey::start(site.tollgate.root(), &[]).unwrap();
        let site = site.policy(&format!("server.ledger = '{}'", valkey.url()));
        Self { valkey: Some(valkey), ..site }
    }

    pub(crate) fn policy(self, toml: &str) -> Self {
        Self { tollgate: self.tollgate.policy(toml), ..self }
    }

    pub(crate) fn with_ledger(self, url: &str) -> Self {
        self.policy(&format!("server.ledger = '{url}'"))
    }

    /// `tollgate ledger ARGUMENTS`, on the policy's ledger.
    pub(crate) fn ledger(&self, arguments: &[&str]) -> Outcome {
        self.tollgate.cli(["ledger", "--policy", self.tollgate.policy_file().to_str().unwrap()].iter().chain(arguments))
    }

    /// Two replicas on Valkey, or the one server that SQLite allows.
    pub(crate) fn replicas(&self) -> Vec<Replica> {
        (0..1 + usize::from(self.valkey.is_some())).map(|_| self.replica()).collect()
    }

    pub(crate) fn replica(&self) -> Replica {
        let policy = self.tollgate.policy_file();
        let (logs, mut command) = (policy.with_extension("logs"), self.tollgate.command());
        command.arg("serve").arg("--policy").arg(&policy).arg("--log-dir").arg(&logs);
        let mut process = self.tollgate.start(command);
        let [agents, admin] = process.wait_until_listening();
        Replica { process, agents, admin, policy, logs }
    }

    /// `tollgate runs ARGUMENTS`.
    pub(crate) fn runs(&self, replica: &Replica, arguments: &[&str]) -> Outcome {
        let url = format!("http://{}", replica.agents);
        self.tollgate.cli(["runs", "--url", &url].iter().chain(arguments)).succeeded()
    }
}

/// Dropping it is `kill -9`.
pub(crate) struct Replica {
    pub(crate) process: Running,
    pub(crate) agents: SocketAddr,
    pub(crate) admin: SocketAddr,
    pub(crate) policy: PathBuf,
    logs: PathBuf,
}

pub(crate) struct Run {
    pub(crate) id: String,
    pub(crate) token: String,
}

impl Replica {
    pub(crate) fn start_run(&self, max_ai_credits: f64) -> Run {
        let labels = json!({ "repository": "acme/widgets", "workflow": "triage" });
        self.log_in(ADMIN, &json!({ "max_ai_credits": max_ai_credits, "labels": labels }))
    }

    pub(crate) fn log_in(&self, bearer: &str, wish: &Value) -> Run {
        let run = Answer::read(send(self.agents, "POST /v1/runs", bearer, wish)).json();
        Run { id: run["id"].as_str().unwrap().into(), token: run["token"].as_str().unwrap().into() }
    }

    pub(crate) fn get(&self, path: &str) -> Answer {
        Answer::read(send(self.agents, &format!("GET {path}"), ADMIN, &Value::Null))
    }

    pub(crate) fn get_from_admin(&self, path: &str) -> Answer {
        Answer::read(send(self.admin, &format!("GET {path}"), "", &Value::Null))
    }

    /// A run's turns, and its spent and reserved nano-dollars.
    pub(crate) fn used(&self, run: &Run) -> (u64, u64, u64) {
        let run = self.get(&format!("/v1/runs/{}", run.id)).json();
        (run["turns"].as_u64().unwrap(), nanos(&run["ai_credits"]), nanos(&run["reserved_ai_credits"]))
    }

    pub(crate) fn settled(&self, run: &Run) -> (u64, u64) {
        wait_until("nothing is reserved", || self.used(run).2 == 0);
        let (turns, spent, _) = self.used(run);
        (turns, spent)
    }

    /// Sends a streamed call. The prompt steers the provider.
    pub(crate) fn begin(&self, run: &Run, prompt: &str) -> TcpStream {
        let messages = json!([{ "role": "user", "content": prompt }]);
        let body = json!({ "model": "claude-haiku-4-5", "max_tokens": 1000, "stream": true, "messages": messages });
        send(self.agents, "POST /anthropic/v1/messages", &run.token, &body)
    }

    pub(crate) fn call(&self, run: &Run, prompt: &str) -> Answer {
        Answer::read(self.begin(run, prompt))
    }

    /// A call whose reply has begun, and goes on when the site's gate opens.
    pub(crate) fn stalled(&self, run: &Run) -> TcpStream {
        let (stream, mut start) = (self.begin(run, "stall"), [0; 12]);
        wait_until("the reply begins", || stream.peek(&mut start).unwrap() == start.len());
        assert_eq!(&start, b"HTTP/1.1 200");
        stream
    }

    /// The nano-dollars of each usage record so far.
    pub(crate) fn logged(&self) -> Vec<u64> {
        let text = fs::read_to_string(self.logs.join("api-proxy-logs/token-usage.jsonl")).unwrap();
        let records = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        records.map(|line| nanos(&serde_json::from_str::<Value>(line).unwrap()["ai_credits_this_response"])).collect()
    }
}

pub(crate) fn nanos(credits: &Value) -> u64 {
    (credits.as_f64().unwrap() * 1e7).round() as u64
}

/// Sends all the calls, spread over the replicas and the runs, before reading any answer.
pub(crate) fn burst(replicas: &[Replica], runs: &[Run], calls: usize) -> Vec<Answer> {
    let begin = |call: usize| replicas[call % replicas.len()].begin(&runs[call / 2 % runs.len()], "hello");
    let streams: Vec<_> = (0..calls).map(begin).collect();
    let readers: Vec<JoinHandle<_>> =
        streams.into_iter().map(|stream| thread::spawn(|| Answer::read(stream))).collect();
    readers.into_iter().map(|reader| reader.join().unwrap()).collect()
}

fn send(address: SocketAddr, line: &str, bearer: &str, body: &Value) -> TcpStream {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let request = format!(
        "{line} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\nauthorization: Bearer {bearer}\r\n\
         anthropic-version: 2023-06-01\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    /// Empty unless it is a refusal.
    pub(crate) code: String,
    pub(crate) body: String,
}

impl Answer {
    pub(crate) fn read(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        // A stream that is cut may end in a reset.
        let _ = stream.read_to_end(&mut bytes);
        let text = String::from_utf8(bytes).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        let code = head.lines().find_map(|line| line.strip_prefix("x-tollgate-refusal: ")).unwrap_or_default();
        Self { status: head[9..12].parse().unwrap(), code: code.into(), body: body.into() }
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        assert!(self.status < 300, "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    pub(crate) fn verdict(&self) -> (u16, &str) {
        (self.status, &self.code)
    }

    /// A refusal on which agents stop.
    #[track_caller]
    pub(crate) fn assert_out_of_budget(&self, code: &str, reason: &str) {
        assert_eq!(self.verdict(), (402, code), "{self:?}");
        let body: Value = serde_json::from_str(&self.body).unwrap();
        let message = body["error"]["message"].as_str().unwrap();
        assert!(message.contains("out of budget") && message.contains(reason), "{message}");
        assert!(!message.contains(|character: char| character.is_ascii_digit()), "{message}");
    }
}
