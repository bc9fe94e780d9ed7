//! An agent's trace, added up.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use tollgate_engines::trace::{Event, Outcome, TRACE_FILE};

use super::read::each_record;
use super::view::Table;

/// The agent chooses the names and the messages.
const MAX_ROWS: usize = 100;
const MAX_CELL_CHARS: usize = 160;

#[derive(Default, Serialize)]
pub(super) struct AgentSession {
    #[serde(skip)]
    pub(super) run: String,
    engine: String,
    version: Option<String>,
    model: Option<String>,
    /// `None`: the trace ends without a result.
    outcome: Option<Outcome>,
    messages: u64,
    resumptions: u64,
    background_tasks: u64,
    tools: BTreeMap<String, ToolUse>,
    provider_errors: BTreeMap<String, u64>,
}

#[derive(Default, Serialize)]
struct ToolUse {
    calls: u64,
    ok: u64,
    failed: u64,
    denied: u64,
}

impl AgentSession {
    pub(super) fn read(folder: &Path) -> Option<Self> {
        let (mut session, mut open_calls) = (Self::default(), BTreeMap::new());
        each_record(&folder.join(TRACE_FILE), |event| session.count(event, &mut open_calls)).ok()?;
        Some(session)
    }

    fn count(&mut self, event: Event, open_calls: &mut BTreeMap<String, String>) {
        match event {
            Event::Start { run, engine, version, model } => {
                *self = Self { run, engine, version, model, ..Self::default() }
            }
            Event::Resume { .. } => self.resumptions += 1,
            Event::Message { .. } => self.messages += 1,
            Event::ToolCall { id, name, .. } => {
                row(&mut self.tools, &name).calls += 1;
                open_calls.insert(id, name);
            }
            Event::ToolResult { id, outcome, .. } => match (open_calls.remove(&id), outcome) {
                (Some(name), Outcome::Ok) => row(&mut self.tools, &name).ok += 1,
                (Some(name), Outcome::Error) => row(&mut self.tools, &name).failed += 1,
                (Some(name), Outcome::Denied) => row(&mut self.tools, &name).denied += 1,
                _ => {}
            },
            Event::PermissionDenied { .. } => {}
            Event::ProviderError { message, .. } => *row(&mut self.provider_errors, &message) += 1,
            Event::BackgroundTask { state, .. } => self.background_tasks += u64::from(state == "started"),
            Event::Result { outcome, .. } => self.outcome = Some(outcome),
        }
    }

    pub(super) fn tables(&self) -> [Table; 3] {
        let line = |texts: &[&str], counts: &[u64]| {
            texts.iter().map(|text| (*text).to_owned()).chain(counts.iter().map(u64::to_string)).collect()
        };
        let result = match self.outcome {
            Some(Outcome::Ok) => "answered",
            Some(Outcome::Error | Outcome::Denied) => "failed",
            Some(Outcome::Unknown) | None => "unknown",
        };
        let engine = format!("{} {}", self.engine, self.version.as_deref().unwrap_or_default());
        let tools = self.tools.iter().map(|(name, tool)| {
            let unknown = tool.calls.saturating_sub(tool.ok + tool.failed + tool.denied);
            line(&[name], &[tool.calls, tool.ok, tool.failed, tool.denied, unknown])
        });
        let errors = self.provider_errors.iter().map(|(message, count)| line(&[message], &[*count]));
        [
            Table {
                heading: &["Engine", "Result", "Messages", "Background tasks", "Resumed"],
                rows: vec![line(
                    &[engine.trim_end(), result],
                    &[self.messages, self.background_tasks, self.resumptions],
                )],
                text_columns: 2,
            },
            Table {
                heading: &["Tool", "Calls", "Ok", "Failed", "Denied", "Unknown"],
                rows: tools.collect(),
                text_columns: 1,
            },
            Table { heading: &["Error that the engine met", "Times"], rows: errors.collect(), text_columns: 1 },
        ]
    }
}

fn row<'a, Row: Default>(table: &'a mut BTreeMap<String, Row>, name: &str) -> &'a mut Row {
    let name: String = name.chars().take(MAX_CELL_CHARS).collect();
    let has_room = table.len() < MAX_ROWS || table.contains_key(&name);
    table.entry(if has_room { name } else { "(others)".to_owned() }).or_default()
}
