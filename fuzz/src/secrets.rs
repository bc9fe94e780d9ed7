//! Secrets in a file that the command reads, and in a log that it wrote. The first line is the file's name, or `log`.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use tollgate_outputs::KnownSecrets;

use crate::{first_line, random_for};

pub(crate) fn hidden(input: &[u8]) {
    match first_line(input) {
        Some(("log", text)) => log(&String::from_utf8_lossy(text)),
        #[cfg(target_os = "linux")]
        Some((name, text)) => file(name, text),
        _ => {}
    }
}

#[cfg(target_os = "linux")]
fn file(name: &str, text: &[u8]) {
    use tollgate_sandbox::{Secret, parsers};

    use crate::{KEY, holds, with_key};

    let redacted = |text: &[u8]| {
        let secret = Secret { name: "KEY".into(), value: KEY.into(), placeholder: Some("stand-in".into()) };
        parsers::redacted(vec![secret], name, text)
    };
    // Pictures and the like are never read.
    if redacted(KEY.as_bytes()).is_none() {
        return;
    }
    let wide = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let text = with_key(text);
    let is_rewritten = name == ".git/config" || text.starts_with(b"\xff\xfe");
    let (shown, keys) = redacted(&text).unwrap_or((text.clone(), Vec::new()));
    assert!(!holds(&shown, KEY.as_bytes()), "{}", shown.escape_ascii());
    if !is_rewritten {
        assert_eq!(keys == ["KEY"], holds(&text, KEY.as_bytes()));
        assert!(!text.contains(&0) || shown.is_empty() || shown.len() == text.len());
    }
    let text = wide(&format!("\u{feff}{}", String::from_utf8_lossy(&text)));
    assert!(!holds(&redacted(&text).map_or(text, |(shown, _)| shown), &wide(KEY)));
}

/// Its letters are rare, so that any that stay can be told from the rest of the log.
const LOGGED: &str = "αβγδεζηθικλμνξοπ";
static KNOWN: LazyLock<KnownSecrets> = LazyLock::new(|| KnownSecrets::new(&[LOGGED.into()]));

/// The secret is cut up and put in place of the first empty line, as plain lines or as the fields of a stream.
fn log(text: &str) {
    let is_part = |letter| LOGGED.contains(letter);
    KNOWN.mask_across_lines(&text.replace('$', LOGGED));
    if text.contains(is_part) || text.contains("\\u03") {
        return;
    }
    let mut random = random_for(text.as_bytes());
    let (letters, is_streamed) = (Vec::from_iter(LOGGED.chars()), random.bool());
    let pieces = letters.chunks(random.usize(1..=letters.len())).map(String::from_iter);
    let line = |piece| if is_streamed { json!({"delta": {"text": piece}}).to_string() } else { format!("+ {piece}") };
    let (before, after) = text.split_once("\n\n").unwrap_or((text, ""));
    let log = format!("{before}\n{}\n{after}", Vec::from_iter(pieces.map(line)).join("\n"));

    let masked = KNOWN.mask_across_lines(&log).unwrap();
    assert!(!masked.contains(is_part), "{masked:?}");
    assert_eq!(KNOWN.mask_across_lines(&masked), None);
    assert_eq!(masked.split('\n').count(), log.split('\n').count());
    let is_object = |line| serde_json::from_str::<Map<String, Value>>(line).is_ok();
    for (old, new) in log.split('\n').zip(masked.split('\n')).filter(|(old, new)| old != new) {
        assert!(new.contains("***") && (is_object(new) || !is_object(old)), "{old:?} {new:?}");
    }
}
