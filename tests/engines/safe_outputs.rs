//! Each real CLI against the real `safeoutputs` server.

use std::net::TcpListener;
use std::sync::Arc;

use serde_json::json;
use tollgate_outputs::{Config, Context, Recorder, Workspace};
use tollgate_standin::provider::Reply;
use tollgate_workflow::mcp::server as mcp;

use super::scene::{Cli, model, story};
use crate::support::isolated;

struct NoFiles;

impl Workspace for NoFiles {
    fn run(&self, _: &[&str], _: usize) -> std::io::Result<Vec<u8>> {
        Err(std::io::Error::other("there is no workspace"))
    }
}

#[test]
#[ignore = "needs the agent CLIs"]
fn every_cli_calls_a_tool_and_hears_a_refusal() {
    isolated(|| {
        [Cli::Copilot, Cli::Claude, Cli::Codex, Cli::Gemini, Cli::Pi, Cli::OpenCode].into_iter().for_each(check)
    });
}

fn check(cli: Cli) {
    // Between them, these have every form of argument.
    let settings = json!({"add-comment": {"target": "*"}, "add-labels": null, "dispatch-workflow": ["a"], "create-code-scanning-alert": null});
    let (config, context) = (Config::from_frontmatter(&settings).0, Context::new("test", json!({}), &|_| None));
    let folder = tempfile::tempdir().unwrap();
    let recorder = Arc::new(Recorder::open(&config, &context, folder.path(), Arc::new(NoFiles), None).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.spawn(mcp::serve(mcp::Listener { socket: listener, check: None }, recorder.clone()));

    let comment = json!({"body": "Hello", "item_number": 7});
    let provider = model(move |seen, step| {
        Reply::mcp_call(seen, mcp::SERVER_NAME, "add_comment", comment.clone()).filter(|_| step < 2)
    });
    let servers = json!({"mcpServers": {mcp::SERVER_NAME: {"url": format!("http://127.0.0.1:{port}/mcp")}}});
    let project = cli.on(&provider).flags(["--host-port", &port.to_string(), "--mcp-config", &servers.to_string()]);
    let run = project.agent(["--prompt", "Comment twice."]).wait();

    let heard = ["success", "limit of 1 is reached"].iter().all(|words| run.stdout.contains(words));
    assert!(run.status == 0 && heard, "{cli:?}: {}", story(&run));
    assert_eq!(
        json!(recorder.collect(b"").unwrap().items),
        json!([{"type": "add_comment", "body": "Hello", "item_number": 7}])
    );
}
