//! What is kept of a session: the trace, the engine's own output, and the progress that a person sees.

use std::fs::File;
use std::io::{self, IsTerminal, Write};

use serde_json::Value;
use tollgate_engines::trace::{Event, Outcome, TRACE_FILE};
use tollgate_outputs::KnownSecrets;
use tollgate_proxy::journal::Logs;

use crate::inert;

const OUTPUT_FILE: &str = "agent-stdio.log";
const MAX_FILE_BYTES: usize = 128 << 20;
/// For each text in the trace. The engine's own output has the rest.
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_PROGRESS_CHARS: usize = 110;
const TAIL_BYTES: usize = 2000;

pub(super) struct Record {
    trace: Log,
    output: Log,
    shows_progress: bool,
    /// The end of what the engine wrote to stderr.
    pub(super) stderr: String,
    /// A workflow uploads these files, and GitHub masks nothing in an artifact.
    secrets: KnownSecrets,
}

impl Record {
    pub(super) fn open(logs: Option<&Logs>, secrets: KnownSecrets) -> io::Result<Self> {
        let open =
            |name| logs.map(|logs| logs.replace_file(name)).transpose().map(|file| Log { file, ..Log::default() });
        let shows_progress = io::stderr().is_terminal() || crate::is_in_actions();
        Ok(Self {
            trace: open(TRACE_FILE)?,
            output: open(OUTPUT_FILE)?,
            shows_progress,
            stderr: String::new(),
            secrets,
        })
    }

    pub(super) fn event(&mut self, event: &Event) {
        let mut line = serde_json::json!(event);
        self.tidy(&mut line);
        line["timestamp"] = jiff::Timestamp::now().to_string().into();
        // The result is written even when the agent has filled the file.
        self.trace.append(&line.to_string(), matches!(event, Event::Result { .. }));
        if let Some((label, text)) = progress(event).filter(|_| self.shows_progress) {
            let text = self.mask(&text);
            eprintln!("  {label:<8} {}", inert(&text.trim().chars().take(MAX_PROGRESS_CHARS).collect::<String>()));
        }
    }

    pub(super) fn stdout(&mut self, line: &str) {
        self.output.append(&self.mask(line), false);
    }

    pub(super) fn stderr(&mut self, line: &str) {
        let line = &*self.mask(line);
        self.output.append(line, false);
        self.stderr.extend([line, "\n"]);
        self.stderr.drain(..self.stderr.ceil_char_boundary(self.stderr.len().saturating_sub(2 * TAIL_BYTES)));
    }

    pub(super) fn mask(&self, text: &str) -> String {
        self.secrets.mask(text)
    }

    /// Texts are masked before they are cut, since a cut could leave most of a secret.
    fn tidy(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                *text = self.mask(text);
                if text.len() > MAX_TEXT_BYTES {
                    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
                    text.push('…');
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.tidy(item)),
            Value::Object(fields) => {
                *fields = std::mem::take(fields).into_iter().map(|(name, field)| (self.mask(&name), field)).collect();
                fields.values_mut().for_each(|field| self.tidy(field));
            }
            _ => {}
        }
    }

    pub(super) fn close(self) -> io::Result<()> {
        self.trace.error.or(self.output.error).map_or(Ok(()), Err)
    }
}

/// The last lines of an engine's text, each marked so that none can pass for ours or the runner's.
pub(super) fn tail(text: &str) -> String {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..];
    end.lines().filter(|line| !line.trim().is_empty()).map(|line| format!("\n  | {}", inert(line))).collect()
}

#[derive(Default)]
struct Log {
    file: Option<File>,
    written: usize,
    error: Option<io::Error>,
}

impl Log {
    fn append(&mut self, line: &str, always: bool) {
        let Some(file) = self.file.as_mut().filter(|_| always || self.written < MAX_FILE_BYTES) else { return };
        self.written += line.len() + 1;
        self.error = self.error.take().or(file.write_all(format!("{line}\n").as_bytes()).err());
    }
}

fn progress(event: &Event) -> Option<(&'static str, String)> {
    Some(match event {
        Event::Start { engine, version, model, .. } => (
            "engine",
            [Some(engine), version.as_ref(), model.as_ref()]
                .into_iter()
                .flatten()
                .cloned()
                .collect::<Vec<_>>()
                .join(" "),
        ),
        Event::Message { text, .. } => ("says", text.clone()),
        Event::ToolCall { name, input, .. } => ("tool", format!("{name} {input}")),
        Event::ToolResult { outcome: Outcome::Error, output, .. } => ("failed", output.clone()),
        Event::PermissionDenied { message, .. } => ("denied", message.clone()),
        Event::ProviderError { message, .. } => ("provider", message.clone()),
        Event::BackgroundTask { state, description, .. } => ("task", format!("{state}: {description}")),
        Event::Resume { .. } | Event::ToolResult { .. } | Event::Result { .. } => return None,
    })
}
