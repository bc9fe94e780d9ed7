//! Hands an answer on, as text that cannot steer a terminal or the Actions runner.

use std::env;
use std::fs::OpenOptions;
use std::io::{self, IsTerminal, Write};

use tollgate_proxy::random_text;

use super::Answer;
use super::record::tail;
use crate::Failure;

/// Stdout gets an answer only from a run that succeeded.
pub fn answer(answer: &Answer) -> Result<(), Failure> {
    if let Some(error) = &answer.error {
        let last = answer.text.as_deref().map(|text| format!("\nIts last message:{}", tail(text))).unwrap_or_default();
        eprintln!("error: {error}{last}");
        return Ok(());
    }
    // In JSON the runner's marker can be spelled away with no loss.
    let json = answer.json.as_ref().map(|json| json.to_string().replace("##[", "#\\u0023["));
    let Some(text) = json.or(answer.text.clone()) else {
        eprintln!("tollgate: the engine ended without a message");
        return step_outputs(&[("answer", "")]);
    };
    let shown = if io::stdout().is_terminal() {
        text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
    } else if crate::is_in_actions() {
        without_commands(&text)
    } else {
        text.clone()
    };
    crate::print(&format!("{}\n", shown.trim_end_matches('\n')))?;
    step_outputs(&[("answer", &text)])
}

/// The runner acts on a line that starts with `::`, whatever blanks come first, and on `##[` anywhere.
fn without_commands(text: &str) -> String {
    let defuse = |line: &str| {
        let mut visible = line.char_indices().filter(|(_, c)| c.is_ascii_graphic());
        match (visible.next(), visible.next()) {
            (Some((at, ':')), Some((_, ':'))) => format!("{}: {}", &line[..at], &line[at + 1..]),
            _ => line.to_owned(),
        }
    };
    text.split_inclusive(['\n', '\r']).map(defuse).collect::<String>().replace("##[", "# #[")
}

/// Outside Actions this does nothing.
pub fn step_outputs(outputs: &[(&str, &str)]) -> Result<(), Failure> {
    runner_values("GITHUB_OUTPUT", outputs)
}

/// `file` is the variable that names one of the runner's files.
pub(crate) fn runner_values(file: &str, values: &[(&str, &str)]) -> Result<(), Failure> {
    let end = format!("tollgate-{}", random_text(32));
    let text: String = values.iter().map(|(name, value)| format!("{name}<<{end}\n{value}\n{end}\n")).collect();
    append_to_runner_file(file, &text)
}

pub(crate) fn append_to_runner_file(file: &str, text: &str) -> Result<(), Failure> {
    let Some(path) = env::var_os(file).filter(|path| !path.is_empty()) else { return Ok(()) };
    let written =
        OpenOptions::new().append(true).create(true).open(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|error| Failure::internal(format!("{file} cannot be written: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_is_left_that_the_runner_would_act_on() {
        let text = "::error::a\n \t::warning::b\rx ##[group]c\n\u{200b}:\u{200b}:add-mask::d\nstd::fs stays";
        let safe = ": :error::a\n \t: :warning::b\rx # #[group]c\n\u{200b}: \u{200b}:add-mask::d\nstd::fs stays";
        assert_eq!(without_commands(text), safe);
    }
}
