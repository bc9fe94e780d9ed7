//! The MCP server, over HTTP.

use std::net::TcpListener;

use serde_json::{Value, json};
use tollgate_proxy::HttpClient;
use tollgate_workflow::mcp::server::{Listener, serve};

use crate::scene::{Agent, block_on, context};

#[test]
fn it_lists_tools_records_calls_and_explains_refusals() {
    let agent = Agent::new("add-comment:", &context(&[]));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    block_on(async {
        tokio::spawn(serve(Listener { socket: listener, check: None }, agent.recorder.clone()));
        let client = HttpClient::new(Default::default(), &|_| None).unwrap();
        let send = async |body: String, header: (&str, &str)| {
            let request =
                http::Request::post(&url).header("content-type", "application/json").header(header.0, header.1);
            client
                .send(request.header("accept", "application/json, text/event-stream").body(body.into()).unwrap())
                .await
                .unwrap()
        };
        let message = |method: &str, params: Value| {
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
        };
        let ask = async |method, params| {
            serde_json::from_slice::<Value>(send(message(method, params), ("x-none", "")).await.body()).unwrap()["result"].take()
        };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        assert_eq!(ask("initialize", hello).await["serverInfo"]["name"], "safeoutputs");
        assert_eq!(ask("tools/list", json!({})).await["tools"][0]["inputSchema"]["required"], json!(["body"]));

        let call = json!({"name": "add_comment", "arguments": {"body": "Hello"}});
        assert_eq!(send(message("tools/call", call.clone()), ("origin", "https://example.com")).await.status(), 403);
        assert!(send("{".into(), ("x-none", "")).await.status().is_client_error());
        assert_eq!(ask("tools/call", call.clone()).await["content"][0]["text"], r#"{"result":"success"}"#);
        let refusal = ask("tools/call", call).await;
        assert!(
            refusal["isError"] == true && refusal["content"][0]["text"].as_str().unwrap().contains("limit of 1"),
            "{refusal}"
        );
    });
    assert_eq!(agent.finish().items.len(), 1);
}

#[test]
fn a_call_that_fails_the_sandboxes_check_gets_no_answer() {
    let (agent, socket) = (Agent::new("add-comment:", &context(&[])), TcpListener::bind("127.0.0.1:0").unwrap());
    let request = http::Request::post(format!("http://{}/mcp", socket.local_addr().unwrap())).body("{}".into());
    block_on(async {
        tokio::spawn(serve(Listener { socket, check: Some(std::sync::Arc::new(|| false)) }, agent.recorder.clone()));
        assert!(HttpClient::new(Default::default(), &|_| None).unwrap().send(request.unwrap()).await.is_err());
    });
}
