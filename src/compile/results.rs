//! What `compile` says: text on stderr, or gh-aw's JSON on stdout.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tollgate_compiler::{CompileResult, Compiled, Diagnostic, SETUP_FILE};
use tollgate_runner::Failure;
use tollgate_runner::print;

use super::has_failed;

#[derive(Default)]
pub(super) struct Results {
    as_json: bool,
    entries: Vec<Value>,
    /// With the workflows that each applies to.
    differences: BTreeMap<&'static str, Vec<String>>,
    needs_source_variable: bool,
}

impl Results {
    pub(super) fn new(as_json: bool) -> Self {
        Self { as_json, ..Self::default() }
    }

    pub(super) fn add(&mut self, path: &str, compiled: &Compiled, is_written: bool) {
        let issues =
            |errors: bool| Vec::from_iter(compiled.diagnostics.iter().filter(|it| it.is_error() == errors).map(issue));
        let name = path.rsplit('/').next().unwrap_or(path);
        let mut entry = json!({"workflow": name, "valid": !has_failed(compiled), "errors": issues(true), "warnings": issues(false)});
        let mut line = matches!(compiled.outcome, CompileResult::Component)
            .then(|| format!("{path} has no `on`, so it is only for importing"));
        if let CompileResult::Lock(lock) = &compiled.outcome {
            entry["compiled_file"] = is_written.then_some(lock.path.as_str()).into();
            entry["labels"] = json!(lock.labels);
            entry["differences"] = json!(lock.differences);
            lock.differences
                .iter()
                .for_each(|it| self.differences.entry(it).or_default().push(tollgate_runner::inert(name)));
            self.needs_source_variable |= lock.needs_source_variable && is_written;
            let verb = if is_written { "compiled" } else { "checked" };
            line =
                (!has_failed(compiled)).then(|| format!("{verb} {} ({} lines)", lock.path, lock.text.lines().count()));
        }
        self.entries.push(entry);
        if !self.as_json {
            compiled.diagnostics.iter().for_each(|diagnostic| eprintln!("{}\n", diagnostic.render()));
            line.iter().for_each(|line| eprintln!("{}", line.replace(char::is_control, "\u{fffd}")));
        }
    }

    /// Whether every workflow is valid.
    pub(super) fn finish(self) -> Result<bool, Failure> {
        let failed = self.entries.iter().filter(|entry| entry["valid"] == false).count();
        if !self.differences.is_empty() {
            eprintln!("\nnote: this replaces a lock of gh-aw's. What will behave differently:");
            self.differences
                .iter()
                .for_each(|(difference, names)| eprintln!("  - {difference}\n    In {}.", names.join(", ")));
        }
        if self.as_json {
            print(&format!("{:#}\n", Value::from(self.entries)))?;
        } else if failed > 0 {
            eprintln!("{failed} of {} workflows failed. Their locks are unchanged.", self.entries.len());
        } else if self.entries.is_empty() {
            eprintln!("There are no workflows here. `tollgate init` writes an example.");
        } else if self.needs_source_variable {
            eprintln!(
                "note: {SETUP_FILE} names no source, so runs take Tollgate from the repository variable TOLLGATE_SOURCE"
            );
        }
        Ok(failed == 0)
    }
}

fn issue(diagnostic: &Diagnostic) -> Value {
    json!({
        "type": if diagnostic.is_error() { "compilation_error" } else { "compilation_warning" },
        "message": diagnostic.message,
        "hint": diagnostic.hint,
        "file": diagnostic.position().0,
        "line": diagnostic.position().1,
    })
}
