//! Code scanning alerts. They go in one SARIF file, since each upload replaces the tool's last.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tollgate_github::{Error, encode};

use super::Status;
use super::step::Step;
use crate::catalog::keys;
use crate::item::Item;

impl Step<'_> {
    pub(super) async fn upload_alerts(&mut self) -> Result<Status, Error> {
        let context = self.run.context;
        if context.sha.is_empty() || context.git_ref.is_empty() {
            return Err("alerts belong to a commit; set GITHUB_SHA and GITHUB_REF".into());
        }
        let results: Vec<Value> = self.batch.iter().map(|item| result(&context.workflow_id, item)).collect();
        let sarif = json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {"name": self.output.text(&keys::DRIVER).unwrap_or(&context.workflow_name)}},
                "automationDetails": {"id": format!("{}/", context.workflow_id)},
                "results": results,
            }],
        });
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        let packed = gzip.write_all(sarif.to_string().as_bytes()).and_then(|()| gzip.finish());
        let packed = packed.map_err(|error| error.to_string())?;
        let upload =
            json!({"commit_sha": context.sha, "ref": context.git_ref, "sarif": BASE64_STANDARD.encode(packed)});
        self.post("/code-scanning/sarifs", upload).await?;
        self.note("sent to code scanning");
        Ok(Status::Applied)
    }
}

fn result(workflow_id: &str, item: &Item) -> Value {
    let uri: Vec<String> = item.text("file").unwrap_or_default().split('/').map(encode).collect();
    json!({
        "ruleId": format!("{workflow_id}-{}", item.text("ruleIdSuffix").unwrap_or("finding")),
        "level": item.text("severity").filter(|level| *level != "info").unwrap_or("note"),
        "message": {"text": item.text("message")},
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": uri.join("/")},
            "region": {"startLine": item.number("line"), "startColumn": item.number("column").unwrap_or(1)},
        }}],
    })
}
