//! CSV, as the API and the console export it.

pub(crate) const CONTENT_TYPE: &str = "text/csv; charset=utf-8";

/// Users name repositories and workflows, and a spreadsheet must not take a name for a formula.
pub(crate) fn cell(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    if text.contains([',', ';', '"', '\r', '\n', '\t']) {
        return format!("\"{guard}{}\"", text.replace('"', "\"\""));
    }
    format!("{guard}{text}")
}
