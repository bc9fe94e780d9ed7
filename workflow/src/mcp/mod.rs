//! MCP servers that run outside the agent's sandbox, behind a relay that holds each to its allowed tools.

mod client;
pub mod command;
mod scripts;
pub mod server;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value, json};
use tollgate_github::Pending;

pub use self::client::Client;
pub use self::scripts::{Invocation, Runner, Scripts};
use crate::text;

pub type Arguments = Map<String, Value>;

/// Why a call has no result. The model reads the text.
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("this workflow does not allow the tool {tool:?} of `{server}`")]
    NotAllowed { tool: String, server: String },
    #[error("this workflow allows only {most} calls of {tool}")]
    TooManyCalls { tool: String, most: u64 },
    /// The text says how to correct the call.
    #[error("{0}")]
    BadCall(String),
    #[error("the server did not answer in {} s", .0.as_secs())]
    TimedOut(std::time::Duration),
    #[error(transparent)]
    Failed(Box<dyn std::error::Error + Send + Sync>),
}

impl ToolError {
    pub fn failed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Failed(cause.into())
    }
}

/// Tools and results are in MCP's own JSON.
pub trait Toolbox: Send + Sync {
    fn tools(&self) -> &[Value];
    fn call<'a>(&'a self, tool: &'a str, arguments: Arguments) -> Pending<'a, Result<Value, ToolError>>;
}

pub(crate) fn text_result(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

#[derive(Default)]
pub struct Limits {
    /// `None`: every tool. `*` is any run of characters.
    pub allowed: Option<Vec<String>>,
    pub max_calls: BTreeMap<String, u64>,
    /// Masked in every reply.
    pub secrets: Vec<SecretString>,
}

/// The values, among a server's variables or headers, whose names say that they are secret.
pub fn secrets_among(values: &BTreeMap<String, String>) -> Vec<SecretString> {
    const MARKS: [&str; 7] = ["token", "key", "secret", "pass", "auth", "credential", "cookie"];
    const SHORTEST: usize = 8;
    let secret = values.iter().filter(|(name, _)| MARKS.iter().any(|mark| name.to_lowercase().contains(mark)));
    // The last word, so that `Bearer X` hides a bare `X` too.
    let words = secret.filter_map(|(_, value)| value.split_whitespace().last());
    words.filter(|word| word.len() >= SHORTEST).map(Into::into).collect()
}

/// The only way from the agent to a toolbox. It passes on tools alone: no resources, prompts or sampling.
#[derive(Clone)]
pub struct Relay(Arc<Shared>);

struct Shared {
    name: String,
    toolbox: Arc<dyn Toolbox>,
    limits: Limits,
    calls: Mutex<BTreeMap<String, u64>>,
}

impl Relay {
    pub fn new(name: &str, toolbox: Arc<dyn Toolbox>, limits: Limits) -> Self {
        Self(Arc::new(Shared { name: name.into(), toolbox, limits, calls: Mutex::default() }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn tools(&self) -> impl Iterator<Item = &Value> {
        let allowed = self.0.limits.allowed.as_ref().map(|names| Vec::from_iter(names.iter().map(String::as_str)));
        let is_allowed =
            move |name: &str| allowed.as_ref().is_none_or(|allowed| tollgate_outputs::glob::any_name(allowed, name));
        self.0.toolbox.tools().iter().filter(move |tool| is_allowed(text(&tool["name"])))
    }

    /// Counts one call, if the tool may be called.
    pub(crate) fn admit(&self, tool: &str) -> Result<(), ToolError> {
        if !self.tools().any(|offered| offered["name"] == tool) {
            return Err(ToolError::NotAllowed { tool: tool.into(), server: self.name().into() });
        }
        let mut calls = self.0.calls.lock();
        let made = calls.entry(tool.into()).or_default();
        if let Some(most) = self.0.limits.max_calls.get(tool).filter(|most| *made >= **most) {
            return Err(ToolError::TooManyCalls { tool: tool.into(), most: *most });
        }
        *made += 1;
        Ok(())
    }

    pub async fn call(&self, tool: &str, arguments: Arguments) -> Value {
        let result = async {
            self.admit(tool)?;
            self.0.toolbox.call(tool, arguments).await
        };
        let refusal = |why: ToolError| json!({"content": [{"type": "text", "text": why.to_string()}], "isError": true});
        self.masked(result.await.unwrap_or_else(refusal))
    }

    fn masked(&self, value: Value) -> Value {
        let mask = |text: String| {
            self.0.limits.secrets.iter().fold(text, |text, secret| text.replace(secret.expose_secret(), "***"))
        };
        match value {
            Value::String(text) => mask(text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.masked(item)).collect(),
            Value::Object(fields) => fields.into_iter().map(|(key, value)| (mask(key), self.masked(value))).collect(),
            other => other,
        }
    }
}

impl ServerHandler for Relay {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(self.name(), env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        serde_json::from_value(self.masked(self.tools().cloned().collect()))
            .map(ListToolsResult::with_all_items)
            .map_err(malformed)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = self.call(&request.name, request.arguments.unwrap_or_default()).await;
        let given: CallToolResult = serde_json::from_value(result).map_err(malformed)?;
        // Made anew, so that it has what the agent's version of the protocol requires.
        let mut result = CallToolResult::success(given.content);
        (result.is_error, result.structured_content) = (given.is_error, given.structured_content);
        Ok(result.into())
    }
}

fn malformed(error: serde_json::Error) -> ErrorData {
    ErrorData::internal_error(format!("the server's reply is not valid MCP: {error}"), None)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Echo(Vec<Value>);

    impl Toolbox for Echo {
        fn tools(&self) -> &[Value] {
            &self.0
        }

        fn call<'a>(&'a self, tool: &'a str, _: Arguments) -> Pending<'a, Result<Value, ToolError>> {
            Box::pin(async move { Ok(text_result(&format!("{tool} with hunter2"))) })
        }
    }

    #[tokio::test]
    async fn the_relay_holds_to_the_list_and_the_count_and_masks_secrets() {
        let limits = Limits {
            allowed: Some(vec!["read".into()]),
            max_calls: [("read".into(), 1)].into(),
            secrets: vec!["hunter2".into()],
        };
        let relay =
            Relay::new("notes", Arc::new(Echo(vec![json!({"name": "read"}), json!({"name": "erase"})])), limits);
        assert_eq!(relay.tools().count(), 1);
        assert_eq!(relay.call("erase", Arguments::new()).await["isError"], true);
        assert_eq!(relay.call("read", Arguments::new()).await, text_result("read with ***"));
        assert_eq!(relay.call("read", Arguments::new()).await["isError"], true);
    }
}
