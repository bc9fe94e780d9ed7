//! What is kept of a session: the trace, the engine's own output, and the progress that a person sees.

use std::fs::File;
use std::io::{self, IsTerminal, Seek, Write};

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
    stderr: String,
    /// A workflow uploads these files, and GitHub masks nothing in an artifact.
    secrets: KnownSecrets,
}

impl Record {
    pub(super) fn open(logs: Option<&Logs>, secrets: KnownSecrets) -> io::Result<Self> {
        let log = |file| Log { file, copy: (!secrets.is_empty()).then(String::new), ..Log::default() };
        let open = |name| logs.map(|logs| logs.replace_file(name)).transpose().map(log);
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
        // These three hold words of ours, by which the trace is read.
        let is_said = |name: &str| !["type", "role", "outcome"].contains(&name);
        for (_, field) in line.as_object_mut().into_iter().flatten().filter(|(name, _)| is_said(name)) {
            self.tidy(field);
        }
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

    pub(super) fn stderr_tail(&self) -> String {
        tail(self.secrets.mask_across_lines(&self.stderr).as_ref().unwrap_or(&self.stderr))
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

    pub(super) fn close(&mut self) -> io::Result<()> {
        self.trace.close(&self.secrets).and(self.output.close(&self.secrets))
    }
}

/// The files of a run that fails are uploaded too.
impl Drop for Record {
    fn drop(&mut self) {
        let _ = self.close();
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
    /// What has been written, if there are secrets to search it for at the end.
    copy: Option<String>,
    error: Option<io::Error>,
}

impl Log {
    fn append(&mut self, line: &str, always: bool) {
        let Some(file) = self.file.as_mut().filter(|_| always || self.written < MAX_FILE_BYTES) else { return };
        self.written += line.len() + 1;
        self.error = self.error.take().or(file.write_all(format!("{line}\n").as_bytes()).err());
        self.copy.iter_mut().for_each(|copy| copy.extend([line, "\n"]));
    }

    fn close(&mut self, secrets: &KnownSecrets) -> io::Result<()> {
        let masked = self.copy.take().and_then(|copy| secrets.mask_across_lines(&copy));
        if let Some((mut file, masked)) = self.file.take().zip(masked) {
            file.set_len(0)?;
            file.rewind()?;
            file.write_all(masked.as_bytes())?;
        }
        self.error.take().map_or(Ok(()), Err)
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
    use serde_json::json;

    use super::*;

    /// Both files and the end of stderr, once an engine has said these `texts` in every way.
    fn published(texts: [&str; 2]) -> String {
        let mut record = Record::open(None, KnownSecrets::new(&["notes-secret5c1d9e7a3b".into()])).unwrap();
        let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        (record.trace.file, record.output.file) = (files[0].reopen().ok(), files[1].reopen().ok());
        for text in texts {
            record.stdout(&json!({"type": "delta", "data": {"text": text}}).to_string());
            record.stderr(text);
            record.event(&Event::Message { role: "assistant".into(), text: text.into() });
        }
        let tail = record.stderr_tail();
        drop(record);
        files.map(|file| std::fs::read_to_string(file).unwrap()).concat() + &tail
    }

    #[test]
    fn a_split_secret_is_masked_and_a_guess_at_a_part_is_not() {
        let whole = published(["It is notes-secret", "5c1d9e7a3b, I think"]);
        assert_eq!(["It is ***", "***, I think"].map(|masked| whole.matches(masked).count()), [4, 4], "{whole}");
        let guesses = published(["notes-secret4", "notes-secret5"]);
        assert_eq!(["secret4", "secret5"].map(|guess| guesses.matches(guess).count()), [4, 4], "{guesses}");
    }
}
