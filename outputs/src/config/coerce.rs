//! One value, brought into the form that its key takes. An expression's result arrives as text, so text is read too.

use serde_json::Value;

use crate::catalog::keys::Shape;
use crate::error::ValueError;

pub(super) fn is_expression(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.contains("${{"))
}

/// `Ok(None)` leaves the key at its default.
pub(super) fn coerce(shape: Shape, value: &Value) -> Result<Option<Value>, ValueError> {
    let is_list = matches!(shape, Shape::List | Shape::Choices(_));
    match value {
        Value::Null => return Ok(matches!(shape, Shape::Flag(_)).then_some(true.into())),
        _ if is_expression(value) => return Ok(Some(value.clone())),
        Value::String(text) if text.is_empty() && !is_list => return Ok(None),
        _ => {}
    }
    let text = scalar(value);
    let word = text.as_deref().map(str::trim);
    let flag = || word?.to_ascii_lowercase().parse::<bool>().ok().map(Value::from);
    let integer = |least: i64| word?.parse::<i64>().ok().filter(|number| *number >= least).map(Value::from);
    let (coerced, expected) = match shape {
        Shape::Flag(_) => (flag(), "true or false".into()),
        Shape::Count => (integer(-1), "a whole number".into()),
        Shape::Text => (text.clone().map(Value::from), "text".into()),
        Shape::List => (list(value).map(Value::from), "a list of names".into()),
        Shape::Choice(words) => (word.and_then(|word| choose(words, word)).map(Value::from), one_of(words).into()),
        Shape::Choices(words) => {
            let pick = |entry: &String| {
                choose(words, entry).map(Value::from).or(Some(entry.as_str().into()).filter(is_expression))
            };
            (list(value).and_then(|entries| entries.iter().map(pick).collect()), one_of(words).into())
        }
        Shape::Target => {
            let named = word.filter(|word| matches!(*word, "triggering" | "*")).map(Value::from);
            (named.or_else(|| integer(1)), "`triggering`, `*` or a number".into())
        }
        Shape::Repository => {
            (word.filter(|word| *word == "*" || is_repository(word)).map(Value::from), "`owner/name`".into())
        }
        Shape::Duration => {
            let never = word.filter(|word| matches!(*word, "false" | "0")).map(|_| false.into());
            let period = word.filter(|word| hours(word).is_some()).map(Value::from);
            (never.or(period), "a number of days, a period such as `2h`, `7d`, `2w`, `1m` or `1y`, or false".into())
        }
        Shape::Distance => (flag().or_else(|| integer(0)), "true, false or a whole number".into()),
        Shape::Filter => (flag().or_else(|| list(value).map(Value::from)), "true, false or a list".into()),
        Shape::Token | Shape::App | Shape::Table(_) => (None, "a map".into()),
    };
    coerced.map(Some).ok_or(ValueError::Expected(expected))
}

pub(crate) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A list, its JSON text, or names with commas between them.
pub(crate) fn list(value: &Value) -> Option<Vec<String>> {
    let entries: Vec<String> = match value {
        Value::Array(entries) => entries.iter().map(scalar).collect::<Option<_>>()?,
        _ => {
            let text = scalar(value)?;
            serde_json::from_str(&text).unwrap_or_else(|_| text.split([',', '\n']).map(String::from).collect())
        }
    };
    Some(entries.iter().map(|entry| entry.trim().to_owned()).filter(|entry| !entry.is_empty()).collect())
}

/// The listed word that `given` means, whatever its case, hyphens and underscores.
pub(crate) fn choose<'a>(words: &[&'a str], given: &str) -> Option<&'a str> {
    let fold = |word: &str| word.to_ascii_lowercase().replace(['-', ' '], "_");
    let given = match fold(given).as_str() {
        "true" => "always".to_owned(),
        "false" => "none".to_owned(),
        other => other.to_owned(),
    };
    words.iter().copied().find(|word| fold(word) == given)
}

pub(crate) fn one_of(words: &[&str]) -> String {
    format!("one of `{}`", words.join("`, `"))
}

pub(crate) fn is_repository(text: &str) -> bool {
    let is_part = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
    };
    text.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

pub(super) fn hours(period: &str) -> Option<u32> {
    let (number, unit) = period.split_at(period.find(|c: char| !c.is_ascii_digit()).unwrap_or(period.len()));
    let unit = match unit.to_ascii_lowercase().as_str() {
        "h" => 1,
        "" | "d" => 24,
        "w" => 7 * 24,
        "m" => 30 * 24,
        "y" => 365 * 24,
        _ => return None,
    };
    number.parse::<u32>().ok()?.checked_mul(unit).filter(|hours| (1..=100 * 365 * 24).contains(hours))
}
