//! Characters that hide text, steer a terminal, or pass for others.

use unicode_normalization::UnicodeNormalization;

const LOOK_ALIKES: &str = "АВЕКМНОРСТХУЅІЈаеорсухѕіјԁԛԝһӏΑΒΕΖΗΙΚΜΝΟΡΤΥΧοі";
const LATIN: &[u8] = b"ABEKMHOPCTXYSIJaeopcyxsijdqwhlABEZHIKMNOPTYXoi";

/// The only flags that are spelled with tag characters, which could otherwise carry any text unseen.
const FLAGS: [&str; 3] = [
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

/// The text without terminal escapes, and without the invisible characters that shape none of its letters.
pub(crate) fn visible(text: &str) -> String {
    let has_right_to_left = text.contains(|c| matches!(c, '\u{590}'..='\u{8ff}') && !is_hidden(c));
    let mut visible = String::with_capacity(text.len());
    let mut characters = text.char_indices().peekable();
    while let Some((at, c)) = characters.next() {
        let mut next_if = |wanted: fn(char) -> bool| characters.next_if(|(_, c)| wanted(*c)).is_some();
        let (before, after) = (visible.chars().next_back(), text[at + c.len_utf8()..].chars().next());
        match c {
            '\x1b' if next_if(|c| c == '[') => {
                while next_if(|c| matches!(c, ' '..='?')) {}
                next_if(|c| matches!(c, '@'..='~'));
            }
            '\x1b' if next_if(|c| c == ']') => while next_if(|c| !c.is_control()) {},
            '\x1b' => drop(next_if(|c| c == '\\')),
            '\u{1f3f4}' => visible += FLAGS.iter().find(|flag| text[at..].starts_with(*flag)).unwrap_or(&"\u{1f3f4}"),
            '\r' if after == Some('\n') => {}
            '\r' | '\n' | '\u{2028}' | '\u{2029}' => visible.push('\n'),
            '\t' => visible.push(c),
            _ if is_hidden(c) && !has_a_use(c, [before, after], has_right_to_left) => {}
            _ => visible.push(c),
        }
    }
    visible
}

/// Whether a script or an emoji needs this invisible character between its neighbours. None is kept where it could
/// split an ASCII word, a mention or a URL, or straight after another.
fn has_a_use(c: char, neighbours: [Option<char>; 2], has_right_to_left: bool) -> bool {
    let [before, after] = neighbours.map(|c| c.is_some_and(|c| !c.is_ascii() && !c.is_whitespace() && !is_hidden(c)));
    let is_in_ascii_word = neighbours.iter().all(|c| c.is_some_and(|c| c.is_ascii_graphic() || is_hidden(c)));
    match c {
        _ if neighbours[0].is_some_and(|c| is_hidden(c) && !c.is_ascii_whitespace()) => false,
        // Joiners and separators, for emoji and for the Arabic, Indic and Mongolian scripts.
        '\u{34f}' | '\u{180e}' | '\u{200c}' | '\u{200d}' => before || after,
        // Thai, Lao, Burmese and Khmer end a word with it.
        '\u{200b}' => {
            after && neighbours[0].is_some_and(|c| matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'))
        }
        // These choose the form of an ideograph or a symbol.
        '\u{fe00}'..='\u{fe02}' | '\u{e0100}'..='\u{e011f}' => before,
        // These marks settle where punctuation goes. Unlike an override, they cannot reverse a word.
        '\u{61c}' | '\u{200e}' | '\u{200f}' => has_right_to_left && !is_in_ascii_word,
        _ => false,
    }
}

/// A copy to compare and search, in which characters that pass for one another are the same. It is never posted.
pub(crate) fn fold(text: &str) -> String {
    let plain: String = visible(text).chars().filter(|c| !is_hidden(*c) || c.is_ascii_whitespace()).nfkc().collect();
    let mut folded = String::with_capacity(plain.len());
    for word in plain.split_inclusive(|c: char| !c.is_alphabetic()) {
        // Only in a word that is otherwise Latin, so that Greek and Russian stay as they are.
        let is_mixed = word.contains(|c: char| c.is_ascii_alphabetic());
        folded.extend(word.chars().map(|c| latin_twin(c).filter(|_| is_mixed).unwrap_or(c)));
    }
    folded
}

fn latin_twin(c: char) -> Option<char> {
    let twins = || LOOK_ALIKES.chars().zip(LATIN);
    (!c.is_ascii()).then(twins)?.find(|(alike, _)| *alike == c).map(|(_, twin)| char::from(*twin))
}

/// Spells out what is in disguise, outside code: a mention or link in full-width letters, and a foreign look-alike
/// inside a Latin word. All else keeps its characters.
pub(super) fn unmask(text: &str, is_code: impl Fn(usize) -> bool) -> String {
    let passes_for_ascii = |c: char| [c].into_iter().nfkc().all(|c| c.is_ascii_graphic());
    let (mut unmasked, mut at) = (String::with_capacity(text.len()), 0);
    while let Some(c) = text[at..].chars().next() {
        let ends_run = |(offset, c): &(usize, char)| is_code(at + offset) || !passes_for_ascii(*c);
        let run = &text[at..text[at..].char_indices().find(ends_run).map_or(text.len(), |(end, _)| at + end)];
        if run.is_empty() {
            let is_letter = |c: char| c.is_ascii_alphabetic();
            let is_inside = unmasked.ends_with(is_letter) && text[at + c.len_utf8()..].starts_with(is_letter);
            unmasked.push(latin_twin(c).filter(|_| is_inside && !is_code(at)).unwrap_or(c));
        } else {
            let folded: String = run.nfkc().collect();
            unmasked += if count_links(&folded) > count_links(run) { &folded } else { run };
        }
        at += run.len().max(c.len_utf8());
    }
    unmasked
}

/// How many mentions and URLs start in `text`.
fn count_links(text: &str) -> usize {
    let goes_on = |(at, start): &(usize, &str)| text[at + start.len()..].starts_with(|c: char| c.is_alphanumeric());
    ["@", "://", "www."].iter().flat_map(|start| text.match_indices(start)).filter(goes_on).count()
}

/// Control characters, and those that take no space or reorder others.
pub(crate) fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0d}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}
