//! Whether a lock still matches the frontmatter that it was made from.

use ring::digest::{Context, SHA256};

use crate::report::Report;
use crate::source::Source;
use crate::{Diagnostic, Files, Plan};

/// Enough to tell an edit, which is all that it is for.
const HASH_BYTES: usize = 12;

pub fn check_fresh(plan: &Plan, files: &dyn Files) -> Result<(), Diagnostic> {
    let Some(compiled) = &plan.prompt.hash else { return Ok(()) };
    let report = Report::default();
    let present = hash(plan, files, &report)?;
    match report.into_result(present)? {
        present if present != *compiled => Err(format!(
            "the lock is stale: {} or one of its imports has changed. Run `tollgate compile` and commit {}.",
            plan.workflow.file,
            plan.workflow.lock_file()
        )
        .into()),
        _ => Ok(()),
    }
}

/// Of the settings and not their text, so comments and line ends do not count.
pub(crate) fn hash(plan: &Plan, files: &dyn Files, report: &Report) -> Result<String, Diagnostic> {
    let mut digest = Context::new(&SHA256);
    let imports = plan.prompt.imports.iter().map(|import| &import.file);
    for path in [&plan.workflow.file].into_iter().chain(imports).chain(&plan.prompt.also_from) {
        if let Some(source) = Source::read(path, files, report)? {
            let settings = source.frontmatter(report).unwrap_or_default().to_json();
            digest.update(&serde_json::to_vec(&settings).map_err(Diagnostic::new)?);
            if plan.prompt.hash_bodies || !path.ends_with(".md") {
                digest.update(source.text[source.body()].trim().as_bytes());
            }
        }
        digest.update(b"\0");
    }
    Ok(digest.finish().as_ref()[..HASH_BYTES].iter().map(|byte| format!("{byte:02x}")).collect())
}
