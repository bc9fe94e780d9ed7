//! Reports as plain text.

use tollgate_policy::Code;
use tollgate_proxy::journal::Summary;

use super::read::Report;
use super::view::{self, Table};
use crate::inert;

/// Of each kind, in the summary at the end of a run.
const MAX_BRIEF_ROWS: usize = 8;

/// A few lines for the end of a run.
pub(crate) fn brief(summary: &Summary) -> String {
    let mut lines = Vec::new();
    let mut list = |label: &str, rows: Vec<String>| {
        let more =
            rows.len().checked_sub(MAX_BRIEF_ROWS).filter(|more| *more > 0).map(|more| format!("and {more} more"));
        lines.extend(rows.into_iter().take(MAX_BRIEF_ROWS).chain(more).map(|row| format!("{label:<8} {row}")));
    };
    let models = summary.models.iter();
    list(
        "model",
        models
            .map(|(name, spend)| format!("{name} ×{}: {} credits", spend.calls, view::credits(spend.ai_credits)))
            .collect(),
    );
    list(
        "allowed",
        view::allowed(summary)
            .into_iter()
            .map(|(host, count)| format!("{host} ×{count}, {} sent", view::sent(summary, host)))
            .collect(),
    );
    for (label, rejections) in
        [("refused", &summary.hosts_refused), ("failed", &summary.hosts_failed), ("refused", &summary.calls_refused)]
    {
        // The end of the budget has a remark of its own.
        let rows =
            rejections.iter().filter(|(_, rejection)| !matches!(Code::named(&rejection.code), Code::OutOfBudget(_)));
        list(
            label,
            rows.map(|(name, rejection)| format!("{name} ×{}: {}", rejection.count, view::advice(rejection))).collect(),
        );
    }
    lines.extend(view::remarks(summary));
    let details: String = lines.iter().map(|line| format!("  {}\n", inert(line))).collect();
    format!("tollgate: {}\n{details}", view::headline(summary))
}

pub fn full(report: &Report) -> String {
    let opening =
        [vec![view::headline(&report.summary)], view::trends(report), view::remarks(&report.summary)].concat();
    let tables = view::tables(report);
    [opening.join("\n")].into_iter().chain(tables.iter().map(aligned)).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn aligned(table: &Table) -> String {
    let lines = columns(table.heading, &table.rows, table.text_columns);
    Vec::from_iter(lines.lines().map(|line| format!("  {line}"))).join("\n")
}

/// Lines up the rows under their titles. All but the first `text_columns` hold figures, which go to the right.
pub fn columns(titles: &[&str], rows: impl IntoIterator<Item: AsRef<[String]>>, text_columns: usize) -> String {
    let rows = rows.into_iter().map(|row| row.as_ref().iter().map(|cell| inert(cell)).collect());
    let rows: Vec<Vec<String>> = [titles.iter().map(|title| inert(title)).collect()].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..titles.len()).map(width));
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            if column < text_columns { format!("{cell:<width$}  ") } else { format!("{cell:>width$}  ") }
        });
        format!("{}\n", String::from_iter(cells).trim_end())
    };
    rows.iter().map(line).collect()
}
