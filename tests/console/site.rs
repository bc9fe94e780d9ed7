//! One server on SQLite or two replicas on Valkey, with jobs that log in by OIDC, on a day that the test chooses.

use jiff::Timestamp;
use serde_json::{Value, json};
use tollgate_standin::oidc::Oidc;
use tollgate_standin::provider::{Provider, Reply};
use tollgate_standin::valkey::Valkey;

use super::browser::Browser;
use crate::serve::client::{Answer, MESSAGES};
use crate::serve::scene::{Run, Server, issuer, login_rule, project};
use crate::support::Tollgate;

pub(super) const NOON: &str = "2027-03-20T12:00:00Z";
/// A hundred tokens of either model cost one credit.
pub(super) const HAIKU: &str = "claude-haiku-4-5";
pub(super) const SONNET: &str = "claude-sonnet-4-5";
/// Its prompt alone costs more than any budget here.
pub(super) const OPUS: &str = "claude-opus-4-5";
const PRICES: &str = "[models.prices]
    claude-haiku-4-5 = { input = 0, output = 100 }
    claude-sonnet-4-5 = { input = 0, output = 100 }
    claude-opus-4-5 = { input = 900000, output = 100 }";

#[derive(Clone, Copy)]
pub(super) enum Store {
    Sqlite,
    Valkey,
}

pub(super) struct Site {
    pub(super) servers: Vec<Server>,
    pub(super) project: Tollgate,
    pub(super) provider: Provider,
    issuer: Oidc,
    valkey: Option<Valkey>,
    /// How many seconds the servers' clocks are ahead.
    shift: i64,
}

impl Site {
    /// `rule` has more keys for the login rule.
    pub(super) fn new(store: Store, policy: &str, rule: &str) -> Self {
        let provider = Provider::replying(|seen| match seen.json["messages"][0]["content"].as_str() {
            Some("reject") => Reply::error(401, "invalid x-api-key"),
            _ => Reply::text("hello").output_tokens(seen.json["max_tokens"].as_u64().unwrap()),
        });
        let (provider, issuer) = (provider.unwrap(), issuer());
        let project = project(&provider).policy(PRICES).policy(policy).policy(&(login_rule(&issuer) + rule));
        let valkey = matches!(store, Store::Valkey).then(|| Valkey::start(project.root(), &[]).unwrap());
        let ledger = valkey.as_ref().map_or("sqlite:ledger.db".into(), Valkey::url);
        let project = project.policy(&format!("server.ledger = '{ledger}'"));
        Self { servers: Vec::new(), project, provider, issuer, valkey, shift: 0 }
    }

    /// Stops the servers, and starts them with libfaketime setting their clocks.
    pub(super) fn start_at(&mut self, time: &str) {
        self.shift = time.parse::<Timestamp>().unwrap().as_second() - Timestamp::now().as_second();
        let project = self.project.clone().env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
        self.start(&project.env("FAKETIME", format!("{:+}", self.shift)).env("FAKETIME_DONT_FAKE_MONOTONIC", "1"));
    }

    pub(super) fn start(&mut self, project: &Tollgate) {
        self.servers.drain(..).for_each(|server| drop(server.stop()));
        self.servers = (0..1 + usize::from(self.valkey.is_some())).map(|_| Server::start(project.clone())).collect();
    }

    /// Requests take turns at the replicas.
    pub(super) fn server(&self, turn: usize) -> &Server {
        &self.servers[turn % self.servers.len()]
    }

    pub(super) fn id_token(&self, mut claims: Value) -> String {
        let now = Timestamp::now().as_second() + self.shift;
        (claims["iat"], claims["nbf"], claims["exp"]) = (json!(now - 9), json!(now - 9), json!(now + 300));
        self.issuer.id_token("tollgate", &claims)
    }

    pub(super) fn issuer(&self) -> String {
        self.issuer.issuer()
    }

    pub(super) fn job(&self, repository: &str, number: usize) -> Run {
        let claims = json!({ "repository": repository, "repository_id": repository, "run_id": (70_000 + number).to_string(), "actor": "ann-lee" });
        self.server(number).run_as(&self.id_token(claims), &json!({}))
    }

    pub(super) fn ask(&self, turn: usize, run: &Run, model: &str, credits: f64, prompt: &str) -> Answer {
        let (messages, tokens) = (json!([{ "role": "user", "content": prompt }]), (credits * 100.0).round() as u64);
        self.server(turn).api(
            MESSAGES,
            &run.token,
            &json!({ "model": model, "max_tokens": tokens, "messages": messages }),
        )
    }

    #[track_caller]
    pub(super) fn spend(&self, turn: usize, run: &Run, model: &str, credits: f64) {
        self.ask(turn, run, model, credits, "hello").with_status(200);
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.server(1).admin_address)
    }

    pub(super) fn browse(&self, path: &str) -> Browser {
        let browser = Browser::start(&self.project);
        browser.open(&self.url(path));
        browser
    }

    /// Runs a command that a page offers, as a shell would.
    #[track_caller]
    pub(super) fn paste(&self, command: &str) {
        let script = format!("tollgate() {{ \"$0\" \"$@\"; }}; {command}");
        self.project.finish("sh", &["-c", &script, crate::support::binary()]).succeeded();
    }
}
