//! Characters that hide text, steer a terminal, or pass for others.

use unicode_normalization::UnicodeNormalization;

const LOOK_ALIKES: &str = "АВЕКМНОРСТХУЅІЈаеорсухѕіјԁԛԝһӏΑΒΕΖΗΙΚΜΝΟΡΤΥΧοі";
const LATIN: &[u8] = b"ABEKMHOPCTXYSIJaeopcyxsijdqwhlABEZHIKMNOPTYXoi";

pub(crate) fn clean(text: &str) -> String {
    let mut visible = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            '\x1b' if characters.next_if_eq(&'[').is_some() => {
                while characters.next_if(|c| matches!(c, ' '..='?')).is_some() {}
                characters.next_if(|c| matches!(c, '@'..='~'));
            }
            '\x1b' if characters.next_if_eq(&']').is_some() => {
                while characters.next_if(|c| !c.is_control()).is_some() {}
            }
            '\x1b' => drop(characters.next_if_eq(&'\\')),
            '\r' if characters.peek() == Some(&'\n') => {}
            '\r' | '\n' | '\u{2028}' | '\u{2029}' => visible.push('\n'),
            '\t' => visible.push(c),
            _ if is_hidden(c) => {}
            _ => visible.push(c),
        }
    }
    if visible.is_ascii() { visible } else { unmask(&visible.nfkc().collect::<String>()) }
}

/// Control characters, and those that take no space or reorder others.
pub(crate) fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0d}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

/// Only in a word that is otherwise Latin, so that Greek and Russian stay as they are.
fn unmask(text: &str) -> String {
    let latin = |c: char| {
        let twin = || LOOK_ALIKES.chars().zip(LATIN).find(|(alike, _)| *alike == c).map(|(_, twin)| char::from(*twin));
        if c.is_ascii() || !c.is_alphabetic() { Some(c) } else { twin() }
    };
    let mut unmasked = String::with_capacity(text.len());
    for word in text.split_inclusive(|c: char| !c.is_alphabetic()) {
        let is_mixed = !word.is_ascii() && word.contains(|c: char| c.is_ascii_alphabetic());
        match is_mixed.then(|| word.chars().map(latin).collect::<Option<String>>()).flatten() {
            Some(word) => unmasked += &word,
            None => unmasked += word,
        }
    }
    unmasked
}
