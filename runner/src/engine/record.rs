//! What is kept of a session: the trace, the engine's own output, and the progress that a person sees.

use std::fs::File;
use std::io::{self, IsTerminal, Write};

use serde_json::Value;
use tollgate_engines::trace::{Event, TRACE_FILE};
use tollgate_outputs::KnownSecrets;
use tollgate_proxy::journal::Logs;

use super::progress::Progress;
use crate::inert;

const OUTPUT_FILE: &str = "agent-stdio.log";
const MAX_FILE_BYTES: usize = 128 << 20;
/// For each text in the trace. The engine's own output has the rest.
const MAX_TEXT_BYTES: usize = 16 << 10;
const TAIL_BYTES: usize = 2000;

/// What [`KnownSecrets::follow`] returns.
pub(super) type Follower = Box<dyn FnMut(&str) -> (usize, String, usize) + Send>;

pub(super) struct Record {
    trace: Log,
    output: Log,
    progress: Option<Progress>,
    /// The end of what the engine wrote to stderr.
    stderr: String,
    /// A workflow uploads these files, and GitHub masks nothing in an artifact.
    secrets: KnownSecrets,
}

impl Record {
    pub(super) fn open(logs: Option<&Logs>, secrets: KnownSecrets) -> io::Result<Self> {
        let log = |file| Log { file, written: 0, follow: Box::new(secrets.follow(usize::MAX)), error: None };
        let open = |name| logs.map(|logs| logs.replace_file(name)).transpose().map(log);
        let shows_progress = io::stderr().is_terminal() || crate::is_in_actions();
        Ok(Self {
            trace: open(TRACE_FILE)?,
            output: open(OUTPUT_FILE)?,
            progress: shows_progress.then(|| Progress::new(&secrets)),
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
        if let Some(progress) = &mut self.progress {
            eprint!("{}", progress.event(event, &self.secrets));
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
        self.progress.take().into_iter().for_each(|progress| eprint!("{}", progress.rest()));
        self.trace.error.take().or(self.output.error.take()).map_or(Ok(()), Err)
    }
}

/// A run that fails shows its last lines too.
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

/// Each line is written at once, so a kill loses none. The pieces of a secret are taken back before its last is written.
struct Log {
    /// It is open for appending.
    file: Option<File>,
    written: usize,
    follow: Follower,
    error: Option<io::Error>,
}

impl Log {
    fn append(&mut self, line: &str, always: bool) {
        let Some(file) = self.file.as_mut().filter(|_| always || self.written < MAX_FILE_BYTES) else { return };
        let (taken_back, text, _) = (self.follow)(line);
        let kept = self.written - taken_back;
        let cut = if taken_back > 0 { file.set_len(kept as u64) } else { Ok(()) };
        self.written = kept + text.len();
        self.error = self.error.take().or(cut.and_then(|()| file.write_all(text.as_bytes())).err());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Both files, still open, and the end of stderr, once an engine has said these `texts` in every way.
    fn published(texts: [&str; 2]) -> String {
        let mut record = Record::open(None, KnownSecrets::new(&["notes-secret5c1d9e7a3b".into()])).unwrap();
        let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        [record.trace.file, record.output.file] =
            files.each_ref().map(|file| File::options().append(true).open(file).ok());
        for text in texts {
            record.stdout(&json!({"type": "delta", "data": {"text": text}}).to_string());
            record.stderr(text);
            record.event(&Event::Message { role: "assistant".into(), text: text.into() });
        }
        files.map(|file| std::fs::read_to_string(file).unwrap()).concat() + &record.stderr_tail()
    }

    #[test]
    fn a_split_secret_is_masked_and_a_guess_at_a_part_is_not() {
        let whole = published(["It is notes-secret", "5c1d9e7a3b, I think"]);
        assert_eq!(["It is ***", "***, I think"].map(|masked| whole.matches(masked).count()), [4, 4], "{whole}");
        let guesses = published(["notes-secret4", "notes-secret5"]);
        assert_eq!(["secret4", "secret5"].map(|guess| guesses.matches(guess).count()), [4, 4], "{guesses}");
    }
}
