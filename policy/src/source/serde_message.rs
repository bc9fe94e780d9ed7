//! Serde's messages in a policy's terms. They never repeat a value, which may be a secret.

use tollgate_diagnostics::{Diagnostic, nearest};

pub(super) fn explain(message: &str) -> Diagnostic {
    let (found, expected) = message.rsplit_once(", expected ").unwrap_or((message, ""));
    let names: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
    let quoted_after = |prefix: &str| found.strip_prefix(prefix).map(|rest| rest.trim_matches('`'));
    if let Some(key) = quoted_after("unknown field ") {
        unknown_key(key, &names)
    } else if let Some(key) = quoted_after("missing field ") {
        Diagnostic::new(format!("the key `{key}` is missing"))
    } else if let Some(value) = quoted_after("unknown variant ") {
        unknown_choice(value, expected, &names)
    } else if found.starts_with("invalid type: ") || found.starts_with("invalid value: ") {
        wrong_type(found, expected)
    } else if message.starts_with("wanted ") {
        Diagnostic::new("expected one choice here")
            .hint("a secret is written `{ env = \"NAME\" }` or `{ file = \"PATH\" }`")
    } else {
        Diagnostic::new(message)
    }
}

pub(super) fn unknown_key(key: &str, known: &[&str]) -> Diagnostic {
    let hint = match nearest(key, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("the keys here are {}", known.join(", ")),
    };
    Diagnostic::new(format!("unknown key `{key}`")).hint(hint)
}

fn unknown_choice(value: &str, expected: &str, choices: &[&str]) -> Diagnostic {
    match nearest(value, choices.iter().copied()) {
        Some(nearest) => Diagnostic::new(format!("expected {expected}")).hint(format!("did you mean `{nearest}`?")),
        None if choices.contains(&"env") => Diagnostic::new("a secret cannot be written in the policy")
            .hint("say where it is kept: `{ env = \"NAME\" }` or `{ file = \"PATH\" }`"),
        None => Diagnostic::new(format!("expected {expected}")),
    }
}

fn wrong_type(found: &str, expected: &str) -> Diagnostic {
    let found_text = found.starts_with("invalid type: string");
    let (wanted, hint) = match expected {
        "a sequence" if found.ends_with("map") => ("a list", Some("a list of tables is headed `[[name]]`")),
        "a sequence" => ("a list", Some("put it in brackets, as in [\"one\", \"two\"]")),
        "a string" => ("text in quotes", None),
        "a map" => ("a table", None),
        "a boolean" => ("`true` or `false`", found_text.then_some("write it without quotes")),
        "i64" | "u64" => ("a whole number", found_text.then_some("write digits alone, without quotes")),
        "f64" => ("a number", found_text.then_some("write digits alone, without quotes or a unit")),
        "u16" => ("a port from 1 to 65535", found_text.then_some("write digits alone, without quotes")),
        other => (other, None),
    };
    Diagnostic::new(format!("expected {wanted}")).hint(hint.unwrap_or_default())
}
