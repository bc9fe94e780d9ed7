//! `call`: what the program of an MCP server's name runs inside the sandbox.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tollgate_workflow::mcp::{Client, ToolError, command};

use super::{FAILED, mcp_http};
use crate::Failure;
use crate::fetch::Web;

/// The relay keeps the real time limits.
const TIME_LIMIT: Duration = Duration::from_secs(3600);

pub fn run(url: &str, words: &[String]) -> Result<u8, Failure> {
    let called = crate::runtime::wait_for(async {
        let http = Arc::new(Web(crate::fetch::client().map_err(ToolError::failed)?));
        let transport = mcp_http::transport(&http, url, &BTreeMap::new(), None)?;
        let server = Client::connect(transport, TIME_LIMIT, TIME_LIMIT).await?;
        command::run(&server, words, || std::io::read_to_string(std::io::stdin()).unwrap_or_default()).await
    });
    match called.map_err(Failure::internal)? {
        Ok(text) => crate::print(&text).map(|()| 0),
        Err(why) => {
            eprintln!("error: {}", why.to_string().trim_end());
            Ok(FAILED)
        }
    }
}
