//! A connection to an MCP server, through rmcp's client.

use std::time::Duration;

use rmcp::model::{CallToolRequestParams, ClientConfig, Implementation};
use rmcp::service::RunningService;
use rmcp::transport::IntoTransport;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};
use tollgate_github::Pending;

use super::{Arguments, ToolError, Toolbox};

const MAX_PAGES: usize = 100;

pub struct Client {
    server: RunningService<RoleClient, ClientConfig>,
    tools: Vec<Value>,
    per_call: Duration,
}

impl Client {
    /// Greets the server and reads its tools within `startup`. Each later call may take `per_call`.
    pub async fn connect<E: std::error::Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        startup: Duration,
        per_call: Duration,
    ) -> Result<Self, ToolError> {
        let mut about = ClientConfig::default();
        about.client_info = Implementation::new("tollgate", env!("CARGO_PKG_VERSION"));
        let start = async {
            let server = about.serve(transport).await.map_err(ToolError::failed)?;
            let tools = server.list_all_tools_with_max_pages(MAX_PAGES).await.map_err(ToolError::failed)?;
            Ok(Self { server, tools: tools.items.iter().map(|tool| json!(tool)).collect(), per_call })
        };
        tokio::time::timeout(startup, start).await.unwrap_or(Err(ToolError::TimedOut(startup)))
    }
}

impl Toolbox for Client {
    fn tools(&self) -> &[Value] {
        &self.tools
    }

    fn call<'a>(&'a self, tool: &'a str, arguments: Arguments) -> Pending<'a, Result<Value, ToolError>> {
        Box::pin(async move {
            let call = self.server.call_tool(CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments));
            let result =
                tokio::time::timeout(self.per_call, call).await.map_err(|_| ToolError::TimedOut(self.per_call))?;
            Ok(json!(result.map_err(ToolError::failed)?))
        })
    }
}
