//! Guesses at what a person meant.

/// The word that `typed` is most likely a slip for. Case and the choice of `-`, `_` or camel case do not count.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |word: &str| word.chars().filter(char::is_ascii_alphanumeric).take(64).collect::<String>();
    let typed = letters(typed).to_ascii_lowercase();
    let distance = |word: &'a str| {
        let plain = letters(word).to_ascii_lowercase();
        let distance = strsim::damerau_levenshtein(&typed, &plain);
        let overlaps = typed.len().min(plain.len()) >= 4 && (plain.contains(&typed) || typed.contains(&plain));
        (distance <= plain.len() / 3 || overlaps).then_some((distance, word))
    };
    known.into_iter().filter_map(distance).min().map(|(_, word)| word)
}

/// What pasting from a page or a chat leaves in a line. Parsers do not name these, and some cannot be seen.
pub fn paste_hint(line: &str) -> Option<&'static str> {
    if line.contains(['“', '”', '‘', '’', '„']) {
        Some("there are curly quotes; replace them with straight ones (\")")
    } else if line.contains(|c: char| !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'))) {
        Some("there is a non-breaking or zero-width space; retype the spaces")
    } else if line.contains(['−', '–', '—']) {
        Some("there is a typographic dash; replace it with `-`")
    } else if line.starts_with("```") {
        Some("remove the Markdown code fence")
    } else {
        None
    }
}
