//! Takes the agent's requests while it runs, and keeps them where it cannot reach.

mod capture;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use self::capture::Capture;
use crate::catalog::Kind;
use crate::check::{Checker, Source};
use crate::folder::Folder;
use crate::item::{Item, MAX_OUTPUT_BYTES, Outputs};
use crate::{Config, Context, FileError, Heads, Refusal, Tool};

const MAX_APPENDED_LINES: usize = 10_000;

/// Runs programs on the agent's tree. The agent may have set up git to run anything, so the binary implements this
/// with a sandbox that sees what the agent's does, and has no network.
pub trait Workspace: Send + Sync {
    /// Runs `command` in the workspace, and blocks until it ends. It needs `sh`, `git` and a writable temporary folder.
    ///
    /// Gives its standard output. Once that is longer than `limit`, the command is stopped and what was read is given.
    /// Any other failure is an error with the end of its standard error.
    fn run(&self, command: &[&str], limit: usize) -> io::Result<Vec<u8>>;
}

/// Its methods block, as they write files and may call the [`Workspace`].
pub struct Recorder {
    tools: Vec<Tool>,
    folder: PathBuf,
    state: Mutex<State>,
}

struct State {
    checker: Checker,
    capture: Capture,
    heads: Option<Arc<Heads>>,
    outputs: Outputs,
    bytes: usize,
}

impl Recorder {
    /// Starts an empty record in `folder`. Call it before the agent starts: it notes the commit that is checked out.
    pub fn open(
        config: &Config,
        context: &Context,
        folder: &Path,
        workspace: Arc<dyn Workspace>,
        heads: Option<Arc<Heads>>,
    ) -> Result<Self, FileError> {
        Outputs::default().write(folder)?;
        let state = State {
            capture: Capture::new(workspace, Folder(folder.into()), config, context),
            heads,
            checker: Checker::new(config.clone(), context.clone()),
            outputs: Outputs::default(),
            bytes: 0,
        };
        Ok(Self { tools: config.tools(), folder: folder.into(), state: Mutex::new(state) })
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// For whatever shows the agent a pull request.
    pub fn heads(&self) -> Option<Arc<Heads>> {
        self.state.lock().heads.clone()
    }

    /// One call by the agent. Either text is the reply for the model.
    pub fn call(&self, tool: &str, arguments: Map<String, Value>) -> Result<String, Refusal> {
        self.state.lock().take(&Item { tool: tool.into(), arguments }, "")
    }

    /// Adds the NDJSON lines that steps wrote to `GH_AW_SAFE_OUTPUTS`, under the same checks, and writes
    /// `agent_output.json`.
    pub fn collect(&self, appended: &[u8]) -> Result<Outputs, FileError> {
        let mut state = self.state.lock();
        let text = String::from_utf8_lossy(appended);
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        for (index, (line, number)) in lines.filter(|(line, _)| !line.is_empty()).enumerate() {
            let place = format!("Line {number}: ");
            if index == MAX_APPENDED_LINES {
                state.outputs.add_error(&format!("{place}only {MAX_APPENDED_LINES} lines are read"));
                break;
            }
            match serde_json::from_str(line) {
                Ok(item) => drop(state.take(&item, &place)),
                Err(_) => state.outputs.add_error(&format!("{place}expected a JSON object with a `type`, on one line")),
            }
        }
        let Checker { silenced, context, .. } = &state.checker;
        let outputs = Outputs {
            silenced_mentions: silenced.clone(),
            pull_request_head: context.pull_request_head.clone(),
            ..state.outputs.clone()
        };
        outputs.write(&self.folder).map(|()| outputs)
    }
}

impl State {
    fn take(&mut self, raw: &Item, place: &str) -> Result<String, Refusal> {
        let mut problems = Vec::new();
        let reply = self.accept(raw, &mut problems);
        for problem in problems.iter().cloned().chain(reply.as_ref().err().map(Refusal::to_string)) {
            self.outputs.add_error(&format!("{place}{problem}"));
        }
        let mut reply = reply?;
        if !problems.is_empty() {
            reply["left_out"] = problems.into();
        }
        Ok(reply.to_string())
    }

    fn accept(&mut self, raw: &Item, problems: &mut Vec<String>) -> Result<Value, Refusal> {
        let mut item = self.checker.check(raw, Source::Caller, problems)?;
        let Checker { config, context, .. } = &self.checker;
        let mut reply = json!({"result": "success"});
        if let Some(text) = config.jobs.iter().find(|job| job.tool == item.tool).and_then(|job| job.reply.as_deref()) {
            reply["message"] = text.into();
        }
        if let Some(output) = config.output_for(&item.tool) {
            self.outputs.heads.extend(self.heads.as_ref().and_then(|heads| heads.for_item(&output, &item, context)));
            let failed = |problem: Refusal| Refusal::InTool(output.r#type.tool(), problem.into());
            if output.r#type.kind == Kind::UploadAsset {
                self.capture.asset(&output, &mut item, context).map_err(failed)?;
                reply["url"] = crate::apply::asset_url(&output, &item, context).into();
            } else if output.r#type.kind == Kind::UploadArtifact {
                self.capture.artifact(&output, &mut item, context).map_err(failed)?;
                item = self.checker.check(&item, Source::Record, &mut Vec::new())?;
                reply["files"] = item.names("files").into();
            } else if output.r#type.changes_code() {
                if let Some(remark) = self.capture.code(&output, &mut item, context).map_err(failed)? {
                    reply["message"] = remark.into();
                }
                // What git printed is the agent's text too.
                item = self.checker.check(&item, Source::Record, &mut Vec::new())?;
            }
        }
        self.keep(item).map(|()| reply)
    }

    fn keep(&mut self, item: Item) -> Result<(), Refusal> {
        let line = json!(item).to_string();
        // Half, since the output file is indented.
        if self.bytes + line.len() > MAX_OUTPUT_BYTES / 2 {
            return Err("this run's outputs have reached their size limit".into());
        }
        self.bytes += line.len();
        self.checker.admit(&item);
        self.outputs.items.push(item);
        Ok(())
    }
}
