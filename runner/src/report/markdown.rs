//! Reports for a job summary.

use super::read::Report;
use super::view::{self, Table};
use crate::inert;

pub fn full(report: &Report) -> String {
    let opening = ["### Tollgate".to_owned(), format!("**{}**", view::headline(&report.summary))];
    let remarks = view::trends(report).into_iter().chain(view::remarks(&report.summary));
    let tables = view::tables(report);
    opening.into_iter().chain(remarks).chain(tables.iter().map(table)).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn table(table: &Table) -> String {
    let is_text = |column| column < table.text_columns;
    let rule = (0..table.heading.len()).map(|column| if is_text(column) { "---" } else { "--:" }.to_owned()).collect();
    let cells = |row: &Vec<String>| {
        row.iter().enumerate().map(|(column, cell)| if is_text(column) { code(cell) } else { cell.clone() }).collect()
    };
    let heading = table.heading.iter().map(|title| (*title).to_owned()).collect();
    let rows = [heading, rule].into_iter().chain(table.rows.iter().map(cells));
    rows.map(|row: Vec<String>| format!("| {} |", row.join(" | "))).collect::<Vec<_>>().join("\n")
}

/// Inside a code span, an agent's text makes no link, image, mention or HTML.
fn code(text: &str) -> String {
    format!("`{}`", inert(text).replace('`', "'").replace('|', "¦"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_cell() {
        assert_eq!(code("a` | ![x](https://a.example)\n<b>"), "`a' ¦ ![x](https://a.example) <b>`");
    }
}
