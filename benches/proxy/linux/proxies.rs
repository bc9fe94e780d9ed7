//! What can be measured, and how each of Tollgate's paths is started.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::json;
use tollgate_standin::{provider::KEY, valkey::Valkey};

use super::{
    peers,
    scene::{FILES_HOST, Scene, TUNNEL_HOST, Work},
    session::{Entrance, Measurement, Session},
};
use crate::{
    common::{api::Api, machine::on_cores},
    scene::{ADMIN, Server},
    support::Tollgate,
};

/// Tollgate's, in the sandbox.
const FORWARD_PORT: u16 = 3128;
/// That the runs on `serve` belong to.
const REPOSITORIES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(super) enum Proxy {
    Run,
    Sqlite,
    Valkey,
    #[value(skip)]
    Remote,
    #[value(skip)]
    Intercepted,
    Envoy,
    Litellm,
    SandboxRuntime,
    // The yardsticks cannot be left out.
    #[value(skip)]
    Nginx,
    #[value(skip)]
    Haproxy,
    #[value(skip)]
    Squid,
    #[value(skip)]
    Bubblewrap,
}

impl Proxy {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Sqlite => "serve, SQLite",
            Self::Valkey => "serve, Valkey",
            Self::Remote => "run --remote",
            Self::Intercepted => "run, intercepted",
            Self::Haproxy => "HAProxy",
            Self::Envoy => "Envoy",
            Self::SandboxRuntime => "sandbox-runtime",
            Self::Litellm => "LiteLLM",
            Self::Nginx => "nginx",
            Self::Squid => "Squid",
            Self::Bubblewrap => "bubblewrap",
        }
    }

    pub(super) fn is_tollgate(self) -> bool {
        self <= Self::Intercepted
    }

    pub(super) fn is_yardstick(self) -> bool {
        self >= Self::Nginx
    }

    pub(super) fn measure(self, scene: &Scene) -> Measurement {
        let start = || match self {
            Self::Run | Self::Intercepted => run(project(scene), scene, self == Self::Intercepted),
            Self::Sqlite => serve(project(scene), scene),
            Self::Valkey => serve_on_valkey(scene),
            Self::Remote => run_remote(scene),
            Self::Haproxy => peers::haproxy(scene),
            Self::Envoy => peers::envoy(scene),
            Self::Litellm => peers::litellm(scene),
            Self::Nginx if matches!(scene.work, Work::Files { .. }) => peers::nginx_with_tls(scene),
            Self::Nginx => peers::nginx(scene),
            Self::Squid => peers::squid(scene),
            Self::Bubblewrap | Self::SandboxRuntime => unreachable!("it carries no traffic"),
        };
        let measured = catch_unwind(AssertUnwindSafe(|| on_cores(&scene.plan.proxy_cores, start).measure(scene)));
        measured.unwrap_or_else(|_| panic!("that happened while measuring {}", self.name()))
    }
}

/// Default settings, but for limits that the load does not reach.
fn keyless_project(scene: &Scene) -> Tollgate {
    let budget = "budget = { max-turns = 100000000, max-ai-credits = 100000000 }";
    Tollgate::new()
        .policy(&scene.policy)
        .policy(&format!("{budget}\nnetwork.allow = ['{TUNNEL_HOST}']\nnetwork.download = ['{FILES_HOST}']"))
}

pub(super) fn project(scene: &Scene) -> Tollgate {
    let project = keyless_project(scene).origin(&scene.upstream).env("TOLLGATE_ADMIN_TOKEN", ADMIN);
    let project = scene.collector.iter().fold(project, |project, collector| {
        project.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.address()))
    });
    let Work::Calls(call) = scene.work else { return project };
    let variable = match call.api {
        Api::Bedrock => {
            let project = project.policy("providers.bedrock = { region = 'us-east-1', key = 'aws' }");
            let project = project.env("AWS_ACCESS_KEY_ID", "ASIABENCH").env("AWS_SESSION_TOKEN", "t0K/".repeat(250));
            return project.env("AWS_SECRET_ACCESS_KEY", KEY);
        }
        Api::Anthropic => "ANTHROPIC_API_KEY",
        Api::Chat | Api::Responses => "OPENAI_API_KEY",
        Api::Copilot => "COPILOT_GITHUB_TOKEN",
        Api::Gemini => "GEMINI_API_KEY",
        Api::Vertex => "GOOGLE_API_KEY",
    };
    project.env(variable, KEY)
}

fn run(project: Tollgate, scene: &Scene, intercepted: bool) -> Session {
    let port = match scene.work {
        Work::Calls(call) if !intercepted => call.api.provider().port,
        _ => FORWARD_PORT,
    };
    let command = Entrance { intercepted, ..Entrance::at(port) }.prepare_load(&project, scene);
    let project = project.flags(["--read".as_ref(), command[0].as_os_str()]);
    let load = project.spawn(command);
    Session { logs: Some(load.log_dir()), ..Session::new(project, load) }
}

/// Only the local half is measured. The other is `serve`.
fn run_remote(scene: &Scene) -> Session {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let remote = project(scene).file("cert", identity.cert.pem()).file("key", identity.signing_key.serialize_pem());
    let remote = remote.policy("server.tls = { cert = 'work/cert', key = 'work/key' }");
    let remote = on_cores(&scene.plan.load_cores, || Server::start(remote));
    let local = keyless_project(scene).trust(&identity.cert.pem()).env("TOLLGATE_ADMIN_TOKEN", ADMIN);
    let local = local.flags(["--remote", &format!("https://{}", remote.address)]);
    Session { _remote: Some(remote), ..run(local, scene, false) }
}

pub(super) fn serve(project: Tollgate, scene: &Scene) -> Session {
    let server = Server::start(project.policy("server.log-dir = 'logs'").file("ca.pem", scene.upstream.ca_pem()));
    let replicas = Vec::from_iter((1..scene.replicas).map(|_| Server::start(server.project.clone())));
    let prefix = match scene.work {
        Work::Calls(call) => format!("/{}", call.api.provider().name),
        Work::Downloads(_) | Work::Files { .. } => String::new(),
    };
    if matches!(scene.work, Work::Files { .. }) {
        let root = server.api("GET /v1/ca.pem", ADMIN, &serde_json::Value::Null).with_status(200).body;
        std::fs::write(server.project.workspace().join("ca.pem"), root).unwrap();
    }
    let labels = |run| json!({ "repository": format!("acme/app-{}", run % REPOSITORIES), "workflow": "triage" });
    let team = |run: usize| run.checked_rem(scene.teams).map(|team| format!("team-{team}"));
    let start = |run| server.run_as(ADMIN, &json!({ "labels": labels(run), "team": team(run) })).token;
    let ports = replicas.iter().chain([&server]).map(|server| server.address.port()).collect();
    let entrance = Entrance { prefix, tokens: (0..scene.runs).map(start).collect(), ports, ..Entrance::at(0) };
    let replicas = replicas.into_iter().map(|replica| replica.process).collect();
    let logs = Some(server.project.root().join("logs"));
    Session { logs, replicas, ..Session::beside(server.process, server.project, &entrance, scene) }
}

fn serve_on_valkey(scene: &Scene) -> Session {
    let project = project(scene);
    let store = on_cores(&scene.plan.load_cores, || Valkey::start(project.root(), &[])).unwrap();
    let session = serve(project.policy(&format!("server.ledger = '{}'", store.url())), scene);
    Session { store: Some(store), ..session }
}
