//! HTML: the tags that may stay, and character references.

use pulldown_cmark::{Event, Parser};

use super::urls::Hosts;

const KEPT_TAGS: &str = "a abbr b blockquote br caption code dd del details div dl dt em h1 h2 h3 h4 h5 h6 hr i img ins \
    kbd li mark ol p pre q rp rt ruby s samp span strong sub summary sup table tbody td tfoot th thead tr tt ul var";
const KEPT_ATTRIBUTES: &str = "align alt colspan dir height href open rowspan src start width";

/// Writes out afresh the tag whose inside is `inner`, so that it can be read in only one way. `None` if it may not stay.
pub(super) fn rebuild(inner: &str, hosts: &Hosts) -> Option<String> {
    let (slash, inner) = inner.strip_prefix('/').map_or(("", inner), |name| ("/", name));
    let (name, mut rest) = inner.split_at(inner.find(|c: char| c.is_whitespace() || c == '/').unwrap_or(inner.len()));
    let mut tag = format!("<{slash}{}", KEPT_TAGS.split(' ').find(|kept| kept.eq_ignore_ascii_case(name))?);
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '/');
        if rest.is_empty() {
            return Some(tag + ">");
        }
        let (name, value, after) = attribute(rest)?;
        rest = after;
        let Some(name) = KEPT_ATTRIBUTES.split(' ').find(|kept| slash.is_empty() && kept.eq_ignore_ascii_case(name))
        else {
            continue;
        };
        // Before a URL's query, a character reference could spell another host.
        let has_reference = value.split('?').next().is_some_and(|start| start.contains('&'));
        if value.contains(['"', '`', '|', '@', '\\', '\n', '\t'])
            || (matches!(name, "src" | "href") && (has_reference || !hosts.allows_target(value)))
        {
            continue;
        }
        tag += &if value.is_empty() { format!(" {name}") } else { format!(" {name}=\"{value}\"") };
    }
}

/// A name, its value, and what follows.
fn attribute(text: &str) -> Option<(&str, &str, &str)> {
    let (name, rest) =
        text.split_at(text.find(|c: char| c.is_whitespace() || c == '=' || c == '/').unwrap_or(text.len()));
    let Some(rest) = rest.trim_start().strip_prefix('=').map(str::trim_start) else { return Some((name, "", rest)) };
    let (value, rest) = match rest.chars().next() {
        Some(quote @ ('"' | '\'')) => rest[1..].split_once(quote)?,
        _ => rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len())),
    };
    Some((name, value, rest))
}

/// What the character reference at the start of `text` stands for, and its length.
pub(super) fn reference(text: &str) -> Option<(String, usize)> {
    let rest = text.strip_prefix('&')?;
    if let Some(number) = rest.strip_prefix('#') {
        // A browser takes any number of digits, and needs no semicolon.
        let (radix, digits) = number.strip_prefix(['x', 'X']).map_or((10, number), |digits| (16, digits));
        let (digits, after) = digits.split_at(digits.find(|c: char| !c.is_digit(radix)).unwrap_or(digits.len()));
        let decoded =
            u32::from_str_radix(digits, radix).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        let length = text.len() - after.strip_prefix(';').unwrap_or(after).len();
        return (!digits.is_empty()).then(|| (decoded.into(), length));
    }
    if rest.starts_with("amp;") {
        return Some(("&".into(), text.len() - rest.trim_start_matches("amp;").len()));
    }
    let name = rest.bytes().take(32).take_while(u8::is_ascii_alphanumeric).count();
    let spelled = text.get(..name + 2).filter(|spelled| spelled.ends_with(';'))?;
    // The parser has the table of names.
    Parser::new(spelled).find_map(|event| match event {
        Event::Text(decoded) if !decoded.starts_with('&') => Some((decoded.to_string(), spelled.len())),
        _ => None,
    })
}

/// Whether a reference spells what the other rules look for: a mention, a link, an issue or a hidden character. Any
/// other is how Markdown writes a character that would be markup, and stays.
pub(super) fn is_disguise(text: &str) -> bool {
    let (mut rest, mut is_nested) = (text.to_owned(), false);
    // Some readers decode twice, so `&amp;#64;` counts as `@`.
    while let Some((decoded, length)) = reference(&rest) {
        if decoded != "&" {
            let is_telling = |c: char| c.is_ascii_alphanumeric() || "@#:/.- ".contains(c) || super::is_hidden(c);
            return decoded.contains(is_telling) || (!is_nested && !rest[..length].ends_with(';'));
        }
        (rest, is_nested) = (format!("&{}", &rest[length..]), true);
    }
    false
}
