//! The settings files of other programs, as trees of values.

use serde_json::{Map, Value};

/// TOML, or JSON in which people may have left comments and last commas.
pub fn parse(path: &str, text: &str) -> Option<Value> {
    if path.ends_with(".toml") {
        return toml::from_str(text).ok();
    }
    let (mut json, mut rest) = (String::new(), text);
    while let Some(next) = rest.chars().next() {
        let length = if rest.starts_with("//") {
            rest = rest.trim_start_matches(|c| c != '\n');
            0
        } else if let Some(comment) = rest.strip_prefix("/*") {
            rest = comment.split_once("*/")?.1;
            0
        } else if next == '"' {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            strings.next()?.ok().map(|_| strings.byte_offset())?
        } else {
            if matches!(next, '}' | ']') {
                json.truncate(json.trim_end().trim_end_matches(',').len());
            }
            next.len_utf8()
        };
        json += &rest[..length];
        rest = &rest[length..];
    }
    serde_json::from_str(if json.trim().is_empty() { "{}" } else { &json }).ok()
}

/// What `settings` has under these dotted keys, in which `*` is any name. A key goes through a list to its tables.
pub fn pick(settings: &Value, keys: &str) -> Option<Value> {
    pick_in(settings, keys.split_whitespace().collect())
}

fn pick_in(settings: &Value, keys: Vec<&str>) -> Option<Value> {
    match settings {
        _ if keys.is_empty() || settings.is_null() => None,
        _ if keys.contains(&"") => Some(settings.clone()),
        Value::Array(items) => Some(items.iter().filter_map(|item| pick_in(item, keys.clone())).collect()),
        Value::Object(table) => {
            let entry = |(name, value): (&String, &Value)| {
                let split = keys.iter().map(|key| key.split_once('.').unwrap_or((key, "")));
                let below = split.filter_map(|(first, rest)| (first == name || first == "*").then_some(rest));
                Some((name.clone(), pick_in(value, below.collect())?))
            };
            Some(Map::from_iter(table.iter().filter_map(entry))).filter(|table| !table.is_empty()).map(Value::Object)
        }
        _ => None,
    }
}

/// `settings` without each text, and each entry with a name, that is `unwanted`.
pub(crate) fn without(settings: Value, unwanted: &dyn Fn(&str) -> bool) -> Option<Value> {
    Some(match settings {
        Value::String(text) if unwanted(&text) => return None,
        Value::Array(items) => items.into_iter().filter_map(|item| without(item, unwanted)).collect(),
        Value::Object(table) => {
            let named = table.into_iter().filter(|(name, _)| !unwanted(name));
            named.filter_map(|(name, value)| Some((name, without(value, unwanted)?))).collect()
        }
        other => other,
    })
}

/// Objects are merged. Anything else in `over` replaces what `base` has.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn settings_are_read_as_people_write_them() {
        let text = "// mine\n{\"a\": \"x,] // \\\" /*\", /* \" */ \"b\": [1, 2, // two\r\n],}";
        assert_eq!(parse("a.json", text), Some(json!({ "a": "x,] // \" /*", "b": [1, 2] })));
        assert_eq!(parse("a.json", "{\"a\": /* 1}"), None);
    }
}
