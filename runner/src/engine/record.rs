//! What is kept of a session: the trace, the engine's own output, and the progress that a person sees.

use std::fs::File;
use std::io::{self, IsTerminal, Write};

use serde_json::Value;
use tollgate_engines::trace::{Event, Outcome, TRACE_FILE};
use tollgate_outputs::{KnownSecrets, Seams};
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
    trace_seams: Seams,
    output_seams: Seams,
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
            trace_seams: Seams::new(secrets.clone()),
            output_seams: Seams::new(secrets.clone()),
            secrets,
        })
    }

    pub(super) fn event(&mut self, event: &Event) {
        let mut line = serde_json::json!(event);
        // These three hold words of ours, by which the trace is read.
        let is_said = |name: &str| !["type", "role", "outcome"].contains(&name);
        for (_, field) in line.as_object_mut().into_iter().flatten().filter(|(name, _)| is_said(name)) {
            self.tidy(field);
        }
        line["timestamp"] = jiff::Timestamp::now().to_string().into();
        // The result is written even when the agent has filled the file.
        self.trace.append(&line.to_string(), matches!(event, Event::Result { .. }));
        let shown = self.shows_progress.then(|| serde_json::from_value(line).ok()).flatten();
        if let Some((label, text)) = shown.as_ref().and_then(progress) {
            let text = self.mask(&text);
            eprintln!("  {label:<8} {}", inert(&text.trim().chars().take(MAX_PROGRESS_CHARS).collect::<String>()));
        }
    }

    pub(super) fn stdout(&mut self, line: &str) {
        let line = self.mask_line(line);
        self.output.append(&line, false);
    }

    pub(super) fn stderr(&mut self, line: &str) {
        let line = &*self.mask_line(line);
        self.output.append(line, false);
        self.stderr.extend([line, "\n"]);
        self.stderr.drain(..self.stderr.ceil_char_boundary(self.stderr.len().saturating_sub(2 * TAIL_BYTES)));
    }

    pub(super) fn mask(&self, text: &str) -> String {
        self.secrets.mask(text)
    }

    /// An engine that streams puts each few characters of a message into a line of JSON.
    fn mask_line(&mut self, line: &str) -> String {
        if self.output_seams.is_empty() {
            return line.to_owned();
        }
        let masked = self.mask(line);
        let Ok(mut object @ Value::Object(_)) = serde_json::from_str(&masked) else {
            return self.output_seams.mask(line);
        };
        if mask_texts(&mut object, &mut self.output_seams) { object.to_string() } else { masked }
    }

    /// Texts are masked before they are cut, since a cut could leave most of a secret.
    fn tidy(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => {
                *text = self.trace_seams.mask(text);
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

/// Says whether any text in `value` has changed.
fn mask_texts(value: &mut Value, seams: &mut Seams) -> bool {
    match value {
        Value::String(text) => {
            let masked = seams.mask(text);
            std::mem::replace(text, masked) != *text
        }
        Value::Array(items) => items.iter_mut().fold(false, |changed, item| mask_texts(item, seams) | changed),
        Value::Object(fields) => fields.values_mut().fold(false, |changed, field| mask_texts(field, seams) | changed),
        _ => false,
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

#[cfg(test)]
mod tests {
    use std::io::Read;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_that_is_split_across_lines_or_events_is_in_neither_file() {
        let (start, end) = ("notes-secret", "5c1d9e7a3b");
        let mut record = Record::open(None, KnownSecrets::new(&[format!("{start}{end}").into()])).unwrap();
        let (mut written, file) = io::pipe().unwrap();
        let file = File::from(std::os::fd::OwnedFd::from(file));
        (record.trace.file, record.output.file) = (file.try_clone().ok(), Some(file));
        for text in [format!("It is {start}"), format!("{end}, I think")] {
            record.stdout(&json!({"type": "delta", "data": {"text": text}}).to_string());
            record.stderr(&text);
            record.event(&Event::Message { role: "assistant".into(), text });
        }
        assert_eq!(record.stderr, "It is ***\n***, I think\n");
        record.close().unwrap();
        let mut text = String::new();
        written.read_to_string(&mut text).unwrap();
        assert_eq!(["It is ***", "***, I think"].map(|masked| text.matches(masked).count()), [3, 3], "{text}");
    }
}
