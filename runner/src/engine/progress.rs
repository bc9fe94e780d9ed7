//! The lines that a person sees while an engine works.
//!
//! They cannot be taken back, so each waits for as long as a secret could begin in it.

use serde_json::{Value, json};
use tollgate_engines::trace::{Event, Outcome};
use tollgate_outputs::KnownSecrets;

use super::record::Follower;
use crate::inert;

const MAX_CHARS: usize = 110;
/// A message waits for the next through two calls that fail. Any longer would leave a watcher too far behind.
const MAX_GAP: usize = 4;

pub(super) struct Progress {
    follow: Follower,
    /// Lines of JSON. `type` is never joined, and holds a finished line or the label under which the text is.
    waiting: String,
}

impl Progress {
    pub(super) fn new(secrets: &KnownSecrets) -> Self {
        Self { follow: Box::new(secrets.follow(MAX_GAP)), waiting: String::new() }
    }

    /// Returns the lines that can be shown now.
    pub(super) fn event(&mut self, event: &Event, secrets: &KnownSecrets) -> String {
        let Some((label, text)) = describe(event) else { return String::new() };
        let text = secrets.mask(&text);
        let line = match event {
            // These end in text of ours, so they have nothing to wait for.
            Event::Start { .. } | Event::ToolCall { .. } => json!({"type": shown(label, &text)}),
            _ => json!({"type": label, label: text}),
        };
        let (taken_back, text, open) = (self.follow)(&line.to_string());
        self.waiting.replace_range(self.waiting.len() - taken_back.., &text);
        all_shown(self.waiting.drain(..self.waiting.len() - open).as_str())
    }

    pub(super) fn rest(self) -> String {
        all_shown(&self.waiting)
    }
}

fn all_shown(lines: &str) -> String {
    let show = |line: Value| {
        let start = line["type"].as_str()?;
        Some(line[start].as_str().map_or_else(|| start.into(), |text| shown(start, text)))
    };
    lines.lines().filter_map(|line| show(serde_json::from_str(line).ok()?)).collect()
}

fn shown(label: &str, text: &str) -> String {
    format!("  {label:<8} {}\n", inert(&String::from_iter(text.trim().chars().take(MAX_CHARS))))
}

fn describe(event: &Event) -> Option<(&'static str, String)> {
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
    use super::*;

    const SECRET: &str = "notes-secret5c1d9e7a3b";

    fn says(text: &str) -> Event {
        Event::Message { role: "assistant".into(), text: text.into() }
    }

    fn call() -> Event {
        Event::ToolCall { id: "1".into(), name: "Bash".into(), input: json!({}) }
    }

    /// What is shown after each event, and at the end.
    fn steps(secrets: &[&str], events: impl IntoIterator<Item = Event>) -> Vec<String> {
        let secrets = KnownSecrets::new(&Vec::from_iter(secrets.iter().map(|secret| (*secret).into())));
        let mut progress = Progress::new(&secrets);
        let mut steps = Vec::from_iter(events.into_iter().map(|event| progress.event(&event, &secrets)));
        steps.push(progress.rest());
        steps
    }

    #[test]
    fn no_piece_of_a_secret_is_shown() {
        let hex = hex::encode(SECRET);
        for (form, size) in [SECRET, &hex].into_iter().flat_map(|form| (1..form.len()).map(move |size| (form, size))) {
            let pieces = form.as_bytes().chunks(size).map(|piece| says(str::from_utf8(piece).unwrap()));
            let shown = steps(&[SECRET], pieces.flat_map(|piece| [piece, call()])).concat();
            assert_eq!(shown, "  says     ***\n  tool     Bash {}\n".repeat(form.len().div_ceil(size)), "{size}");
        }
    }

    #[test]
    fn a_line_waits_no_longer_than_it_must() {
        let counts = |secrets: &[&str], events: &[Event]| {
            Vec::from_iter(steps(secrets, events.to_vec()).iter().map(|step| step.lines().count()))
        };
        assert_eq!(counts(&[], &[says("One."), call()]), [1, 1, 0]);
        assert_eq!(counts(&[SECRET], &[call(), says("One."), call(), says(&"Two.".repeat(11))]), [1, 0, 0, 2, 1]);
        assert_eq!(counts(&[SECRET], &[vec![says("One.")], vec![call(); 6]].concat()), [0, 0, 0, 0, 0, 6, 1, 0]);
    }
}
