//! The `safeoutputs` MCP server: streamable HTTP with no sessions, so a single POST of `tools/call` works too.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::task::JoinSet;
use tollgate_net::wire::{Check, Wire};
use tollgate_outputs::Recorder;

/// Workflows' prompts name it.
pub const SERVER_NAME: &str = "safeoutputs";

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 4 << 20;

/// A loopback socket of the sandbox.
pub struct Listener {
    pub socket: std::net::TcpListener,
    /// What is sent to a tool leaves the sandbox, so it passes the same check as all else that does.
    pub check: Option<Check>,
}

/// Answers on any path of `listener` until the future is dropped.
pub async fn serve(listener: Listener, recorder: Arc<Recorder>) -> io::Result<Infallible> {
    serve_handler(listener, Server(recorder)).await
}

/// The same for any MCP server.
pub async fn serve_handler(listener: Listener, handler: impl ServerHandler + Clone) -> io::Result<Infallible> {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_REQUEST_BYTES)
        // A page in the agent's browser must not be able to call the tools.
        .enforce_origin_validation();
    let service =
        StreamableHttpService::new(move || Ok(handler.clone()), Arc::new(NeverSessionManager::default()), config);
    listen(listener, move |request| {
        let service = service.clone();
        async move { service.handle(request).await }
    })
    .await
}

/// Plain HTTP for a sandbox, with a bound on its connections.
pub async fn listen<Reply, Content>(
    listener: Listener,
    answer: impl Fn(Request<Incoming>) -> Reply + Clone + Send + 'static,
) -> io::Result<Infallible>
where
    Reply: Future<Output = Response<Content>> + Send + 'static,
    Content: Body<Data: Send, Error = Infallible> + Send + 'static,
{
    let Listener { socket, check } = listener;
    socket.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(socket)?;
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        let answer = answer.clone();
        let answer = service_fn(move |request| {
            let reply = answer(request);
            async move { Ok::<_, Infallible>(reply.await) }
        });
        let wire = Wire::tcp(stream).with_check(check.clone());
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(wire), answer));
    }
}

#[derive(Clone)]
struct Server(Arc<Recorder>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(SERVER_NAME, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools =
            self.0.tools().iter().cloned().map(|tool| Tool::new(tool.name, tool.description, tool.input_schema));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    /// A refusal is a tool result, not a protocol error, since only that reaches the model in every client.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let recorder = self.0.clone();
        let call =
            tokio::task::spawn_blocking(move || recorder.call(&request.name, request.arguments.unwrap_or_default()));
        let result = match call.await.map_err(|error| ErrorData::internal_error(error.to_string(), None))? {
            Ok(reply) => CallToolResult::success(vec![ContentBlock::text(reply)]),
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(refusal.to_string())]),
        };
        Ok(result.into())
    }
}
