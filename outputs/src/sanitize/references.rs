//! The ways in which a text refers to an issue, and closes it.

use crate::config::coerce::is_repository;

const CLOSING_KEYWORDS: &[&str] =
    &["close", "closes", "closed", "fix", "fixes", "fixed", "resolve", "resolves", "resolved"];

/// If `text` starts with the address of an issue or the like: its repository, and the length up to its number's end.
pub(super) fn item_url<'a>(text: &'a str, server: &str) -> Option<(&'a str, usize)> {
    let after = |start: &str| text.get(..start.len())?.eq_ignore_ascii_case(start).then(|| &text[start.len()..]);
    let path =
        [server, "https://github.com", "https://www.github.com"].into_iter().find_map(after)?.strip_prefix('/')?;
    let [owner, name, section, rest] = path[..path.floor_char_boundary(200)].splitn(4, '/').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (repository, digits) =
        (&path[..owner.len() + 1 + name.len()], rest.bytes().take_while(u8::is_ascii_digit).count());
    let is_item = ["issues", "pull", "discussions"].iter().any(|known| known.eq_ignore_ascii_case(section));
    let length = text.len() - path.len() + repository.len() + section.len() + 2 + digits;
    (is_item && digits > 0 && is_repository(repository)).then_some((repository, length))
}

pub(super) fn repository_at_end(text: &str) -> &str {
    let length =
        text.bytes().rev().take(140).take_while(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(byte)).count();
    let name = text[text.len() - length..].trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
    if is_repository(name) { name } else { "" }
}

/// How many bytes at the end of `text` are a closing keyword and the gap after it.
pub(super) fn keyword_at_end(text: &str) -> Option<usize> {
    let gap = text.len() - text.trim_end_matches([' ', ':', '\t', '\u{a0}', '\u{3000}']).len();
    let letters = text.bytes().rev().skip(gap).take(16).take_while(u8::is_ascii_alphanumeric).count();
    let word = &text[text.len() - gap - letters..text.len() - gap];
    CLOSING_KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(word)).then_some(gap + letters)
}

/// Whether all of `text` is like `Fixes #1`.
pub(crate) fn is_closing_phrase(text: &str) -> bool {
    text.rsplit_once('#').is_some_and(|(start, number)| {
        let keyword = &start[..start.len() - repository_at_end(start).len()];
        number.parse::<u64>().is_ok() && keyword_at_end(keyword) == Some(keyword.len())
    })
}
