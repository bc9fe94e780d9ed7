//! Tollgate's own format.

use std::ops::Range;

use serde::Deserialize;
use tollgate_diagnostics::{Diagnostic, paste_hint};
use toml::de::{DeTable, DeValue, Deserializer};

use super::spots::{Spot, Spots, Text};
use super::{Parsed, serde_message};
use crate::document::Document;

pub(super) fn read(text: &Text) -> Result<Parsed, Diagnostic> {
    let table = DeTable::parse(&text.content).map_err(|error| {
        let line = error.span().map_or("", |span| text.line(span.start));
        let looks_like_yaml = !line.contains(['=', '"']) && line.contains(':');
        let yaml_hint = "this looks like YAML; TOML has `key = value`, and a YAML file's name must end in .yaml";
        let hint = paste_hint(line).or(looks_like_yaml.then_some(yaml_hint)).unwrap_or_default();
        text.error(error.span(), Diagnostic::new(format!("this is not valid TOML: {}", error.message())).hint(hint))
    })?;
    let spots = table_spots(table.get_ref(), Spot::Unknown);
    let document = Document::deserialize(Deserializer::from(table)).map_err(|error| {
        let problem = serde_message::explain(error.message());
        text.error(error.span(), with_home_of_key(problem))
    })?;
    Ok(Parsed { document, spots, ..Parsed::default() })
}

/// A key that is right but under the wrong heading gets the right heading as its hint.
fn with_home_of_key(problem: Diagnostic) -> Diagnostic {
    let Some(key) = problem.message.strip_prefix("unknown key `").and_then(|rest| rest.strip_suffix('`')) else {
        return problem;
    };
    let schema = schemars::schema_for!(Document);
    let homes = [("NetworkTable", "[network]"), ("BudgetTable", "[budget]"), ("ProviderTable", "[providers.NAME]")];
    match homes.iter().find(|(table, _)| schema.as_value()["$defs"][table]["properties"].get(key).is_some()) {
        Some((_, heading)) => {
            let hint = format!("`{key}` belongs under {heading}");
            problem.hint(hint)
        }
        None => problem,
    }
}

fn table_spots(table: &DeTable<'_>, spot: Spot) -> Spots {
    let children = table.iter().map(|(key, value)| {
        let range = if value.get_ref().is_table() { key.span() } else { value.span() };
        (key.get_ref().to_string(), value_spots(value.get_ref(), range))
    });
    Spots { spot, children: children.collect() }
}

fn value_spots(value: &DeValue<'_>, range: Range<usize>) -> Spots {
    let spot = Spot::Bytes(range);
    match value {
        DeValue::Table(table) => table_spots(table, spot),
        DeValue::Array(items) => {
            let items = items.iter().map(|item| value_spots(item.get_ref(), item.span()));
            Spots { spot, children: items.enumerate().map(|(index, item)| (index.to_string(), item)).collect() }
        }
        _ => Spots { spot, ..Spots::default() },
    }
}
