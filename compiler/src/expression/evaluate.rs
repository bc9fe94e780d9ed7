//! The value of an expression, by Actions' rules.

use std::cmp::Ordering;

use serde_json::Value;

use super::Expression;

pub(crate) type Lookup<'a> = &'a dyn Fn(&[String]) -> Value;

impl Expression {
    /// What cannot be known outside Actions, such as `hashFiles`, is null.
    pub(crate) fn evaluate(&self, lookup: Lookup<'_>) -> Value {
        match self {
            Self::Literal(value) => value.clone(),
            Self::Path(path) => lookup(path),
            Self::Index(base, index) => descend(&base.evaluate(lookup), &[to_text(&index.evaluate(lookup))]),
            Self::Not(inner) => (!is_truthy(&inner.evaluate(lookup))).into(),
            Self::Binary(operator, left, right) => binary(operator, left.evaluate(lookup), right.evaluate(lookup)),
            Self::Call(name, arguments) => call(name, &Vec::from_iter(arguments.iter().map(|it| it.evaluate(lookup)))),
        }
    }
}

/// Names match in any case, and `*` takes each element.
pub(crate) fn descend(value: &Value, path: &[String]) -> Value {
    let Some((key, rest)) = path.split_first() else { return value.clone() };
    let child = match value {
        Value::Array(items) if key == "*" => return items.iter().map(|item| descend(item, rest)).collect(),
        Value::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
        Value::Object(entries) => entries.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, it)| it),
        _ => None,
    };
    child.map_or(Value::Null, |child| descend(child, rest))
}

pub(crate) fn to_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => to_number(value).to_string(),
        other => other.to_string(),
    }
}

fn to_number(value: &Value) -> f64 {
    match value {
        Value::Null => 0.0,
        Value::Bool(flag) => f64::from(*flag),
        Value::String(text) if text.trim().is_empty() => 0.0,
        Value::String(text) => text.trim().parse().unwrap_or(f64::NAN),
        other => other.as_f64().unwrap_or(f64::NAN),
    }
}

fn is_truthy(value: &Value) -> bool {
    value.as_str().map_or_else(|| to_number(value) != 0.0, |text| !text.is_empty())
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.to_lowercase().cmp(&right.to_lowercase())),
        // Authors compare a boolean input with "true", which Actions' own rule would never match.
        (Value::Bool(_), Value::String(text)) if matches!(text.as_str(), "true" | "false") => {
            Some(to_text(left).cmp(text))
        }
        _ => to_number(left).partial_cmp(&to_number(right)),
    }
}

fn binary(operator: &str, left: Value, right: Value) -> Value {
    let holds = |test: fn(Ordering) -> bool| compare(&left, &right).is_some_and(test);
    match operator {
        "||" | "&&" if is_truthy(&left) == (operator == "||") => left,
        "||" | "&&" => right,
        "==" => holds(Ordering::is_eq).into(),
        "!=" => (!holds(Ordering::is_eq)).into(),
        "<" => holds(Ordering::is_lt).into(),
        "<=" => holds(Ordering::is_le).into(),
        ">" => holds(Ordering::is_gt).into(),
        _ => holds(Ordering::is_ge).into(),
    }
}

fn call(name: &str, arguments: &[Value]) -> Value {
    let lower = |value| to_text(value).to_lowercase();
    match (name, arguments) {
        ("contains", [Value::Array(items), wanted]) => {
            items.iter().any(|item| compare(item, wanted) == Some(Ordering::Equal)).into()
        }
        ("contains", [text, part]) => lower(text).contains(&lower(part)).into(),
        ("startswith", [text, part]) => lower(text).starts_with(&lower(part)).into(),
        ("endswith", [text, part]) => lower(text).ends_with(&lower(part)).into(),
        ("join", [Value::Array(items), separator @ ..]) => {
            Vec::from_iter(items.iter().map(to_text)).join(&separator.first().map_or(",".into(), to_text)).into()
        }
        ("tojson", [value]) => format!("{value:#}").into(),
        ("fromjson", [text]) => serde_json::from_str(&to_text(text)).unwrap_or_default(),
        ("format", [pattern, values @ ..]) => format(&to_text(pattern), values).into(),
        _ => Value::Null,
    }
}

fn format(pattern: &str, values: &[Value]) -> String {
    let (mut text, mut rest) = (String::new(), pattern);
    while let Some(brace) = rest.find(['{', '}']) {
        text += &rest[..brace];
        let (mark, after) = rest[brace..].split_at(1);
        let value =
            after.split_once('}').and_then(|(index, after)| Some((values.get(index.parse::<usize>().ok()?)?, after)));
        let (piece, after) = match value.filter(|_| mark == "{") {
            Some((value, after)) => (to_text(value), after),
            None => (mark.into(), after.strip_prefix(mark).unwrap_or(after)),
        };
        text += &piece;
        rest = after;
    }
    text + rest
}
