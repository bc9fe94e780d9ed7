//! Masks secrets that are split across the lines of a finished log.
//!
//! The agent writes these lines and may see the result. So only a whole secret in texts that follow each other is masked.
//! If a part were enough, or texts could be skipped, the mask would tell which guess at the next character is right.

use std::collections::HashMap;

use serde_json::Value;

use super::KnownSecrets;

/// These fields hold the words by which a log is read.
const LABELS: [&str; 4] = ["type", "role", "outcome", "timestamp"];
/// Stands for a byte of a secret. It does not count, so a joined text has no other.
const FOUND: &str = " ";

/// Encoders break and indent their lines, and a patch starts each with a `+`.
fn counts(character: char) -> bool {
    !character.is_whitespace() && character != '+'
}

impl KnownSecrets {
    /// Plain lines are searched as one text. So are the fields of one name in lines of JSON, as engines stream a message
    /// that way. `None` if there is no secret.
    pub fn mask_across_lines(&self, log: &str) -> Option<String> {
        let mut joined = HashMap::<String, String>::new();
        for line in log.split('\n') {
            each_text("", &mut parse(line), &mut |name, text| {
                joined.entry(name.into()).or_default().extend(text.chars().filter(|it| counts(*it)));
            });
        }
        for form in self.0.iter().map(|form| form.replace(|it| !counts(it), "")) {
            for text in joined.values_mut().filter(|text| text.contains(&form)) {
                *text = text.replace(&form, &FOUND.repeat(form.len()));
            }
        }
        joined.retain(|_, text| text.contains(FOUND));
        if joined.is_empty() {
            return None;
        }
        let mut rests: HashMap<_, _> = joined.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
        let lines = log.split('\n').map(|line| {
            let (mut value, mut has_changed) = (parse(line), false);
            each_text("", &mut value, &mut |name, text| {
                let masked = rests.get_mut(name).map(|rest| mask_found(text, rest));
                has_changed |= masked.is_some_and(|masked| std::mem::replace(text, masked) != *text);
            });
            match value {
                Value::String(text) => text,
                object if has_changed => object.to_string(),
                _ => line.into(),
            }
        });
        Some(Vec::from_iter(lines).join("\n"))
    }
}

fn parse(line: &str) -> Value {
    serde_json::from_str(line).map_or_else(|_| line.into(), Value::Object)
}

fn each_text(name: &str, value: &mut Value, visit: &mut impl FnMut(&str, &mut String)) {
    match value {
        Value::String(text) if !LABELS.contains(&name) => visit(name, text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(name, item, visit)),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| each_text(name, field, visit)),
        _ => {}
    }
}

/// `rest` is the joined text from where `text` begins in it, and moves on to where `text` ends.
fn mask_found(text: &str, rest: &mut &str) -> String {
    let (mut masked, mut was_found) = (String::new(), false);
    for character in text.chars() {
        let is_found = counts(character) && rest.starts_with(FOUND);
        if counts(character) {
            *rest = rest.get(character.len_utf8()..).unwrap_or_default();
        }
        if !is_found {
            masked.push(character);
        } else if !was_found {
            masked.push_str("***");
        }
        was_found = is_found;
    }
    masked
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SECRET: &str = "Zq8Lm3Vb7Nç1Xr5Tk9Wd2Hy6Pj4Gs0Fa";

    fn masked(secret: &str, log: &str) -> Option<String> {
        KnownSecrets::new(&[secret.into()]).mask_across_lines(log)
    }

    #[test]
    fn however_a_secret_is_split_none_of_it_stays() {
        let characters = Vec::from_iter(SECRET.chars());
        let streamed = |text: &str| format!("{}\nother\n", json!({"id": "é", "data": {"text": text}}));
        for size in 1..characters.len() {
            let log = String::from_iter(characters.chunks(size).map(|piece| streamed(&String::from_iter(piece))));
            assert_eq!(masked(SECRET, &log), Some(streamed("***").repeat(characters.len().div_ceil(size))), "{size}");
        }
    }

    #[test]
    fn a_secret_of_several_lines_is_masked_in_a_patch() {
        let patch = "+clé: first-line\n+  second+line\n+last # done";
        assert_eq!(masked("first-line\nsecond+line\nlast", patch).unwrap(), "+clé: ***\n+  ***+***\n+*** # done");
    }

    #[test]
    fn a_right_guess_at_a_part_looks_like_a_wrong_one() {
        for (at, next) in SECRET.char_indices().take(SECRET.chars().count() - 1) {
            let (known, rest) = SECRET.split_at(at);
            for log in [format!("{known}{next}\n"), format!("{known}\n{next}\n")] {
                assert_eq!(masked(SECRET, &log), None, "{log}");
            }
            assert!(at == 0 || masked(SECRET, &format!("{known}\n?\n{rest}")).is_none(), "{at}");
        }
    }
}
