//! Finds tokens that nobody told Tollgate of, by their shape or by the name that they are stored under.

use std::ops::Range;

use memchr::memmem;
use tollgate_diagnostics::tokens::{RANDOM_RUN, has_random_run, is_dummy, is_token, looks_random};

use super::{Kind, is_among};

/// A name that ends in one of these, whatever its case and punctuation, holds a secret.
const SECRET_NAMES: &str = "token secret password passwd passphrase apikey accesskey secretkey privatekey masterkey \
    encryptionkey accountkey licensekey signingkey authkey keydata keybase authorization secretstring connectionstring";
/// These do so only in a file of credentials.
const VAGUE_NAMES: &str = "key auth pass pwd pat salt credentials webhook";

pub(super) fn find(kind: Kind, text: &[u8]) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    if kind >= Kind::Text {
        spans.extend(words(text).filter(|word| is_token(&text[word.clone()])));
        spans.extend(private_keys(text));
        // In code and prose, such URLs are mostly examples.
        let is_secret =
            |value: &[u8]| if kind >= Kind::Credentials { is_literal(value) } else { looks_random(value, 12) };
        spans.extend(url_passwords(text).filter(|span| is_secret(&text[span.clone()])));
    }
    if kind >= Kind::Settings {
        spans.extend(words(text).filter_map(|name| value_of(kind, text, name)));
    }
    if kind == Kind::Credentials {
        spans.extend(database_passwords(text));
    }
    spans
}

fn words(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.');
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].iter().position(is_part)?;
        at = start + text[start..].iter().take_while(|byte| is_part(byte)).count();
        Some(start..at)
    })
}

/// The body of each PEM block that holds a private key, also where JSON has escaped its line ends.
fn private_keys(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(text, b"-----BEGIN ").filter_map(|begin| {
        let label = &text[begin + 11..text.len().min(begin + 64)];
        let label = &label[..memmem::find(label, b"-----")?];
        let start = begin + 11 + label.len() + 5;
        let body = &text[start..text.len().min(start + (32 << 10))];
        let body = &body[..memmem::find(label, b"PRIVATE KEY").and_then(|_| memmem::find(body, b"-----END"))?];
        let start = start + body.len() - body.trim_ascii_start().len();
        has_random_run(body).then(|| start..start + body.trim_ascii().len())
    })
}

/// The password of each `scheme://user:password@host`, or a token that stands in the user's place.
fn url_passwords(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(text, b"://").filter_map(|scheme| {
        let start = scheme + 3;
        let authority = text[start..].split(|byte| b"/\"'<>\\".contains(byte) || byte.is_ascii_whitespace()).next()?;
        let login = &authority[..memchr::memrchr(b'@', authority)?];
        let colon = memchr::memchr(b':', login).map(|colon| colon + 1).or(looks_random(login, 20).then_some(0))?;
        Some(start + colon..start + login.len())
    })
}

/// The last field of each `host:port:database:user:password` line, as in `.pgpass`.
fn database_passwords(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    text.split_inclusive(|byte| *byte == b'\n').filter_map(move |line| {
        let end = next + line.trim_ascii_end().len();
        next += line.len();
        let [host, port, _, _, password] =
            line.trim_ascii_end().splitn(5, |byte| *byte == b':').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let is_port = port == b"*" || (!port.is_empty() && port.iter().all(u8::is_ascii_digit));
        (is_port && !host.iter().any(|byte| b" =".contains(byte)) && is_literal(password))
            .then(|| end - password.len()..end)
    })
}

/// The value that follows `name`, if that is a secret's name: `A=b`, `"a": "b"`, `<a>b<` or netrc's `password b`.
fn value_of(kind: Kind, text: &[u8], name: Range<usize>) -> Option<Range<usize>> {
    let past = |at: usize, bytes: &[u8]| at + text[at..].iter().take_while(|byte| bytes.contains(byte)).count();
    let word = &text[name.clone()];
    let sign = past(past(name.end, b"\"'"), b" \t");
    let mut start = match text.get(sign)? {
        b'=' | b':' | b'>' => past(sign + 1, b" \t"),
        _ if kind >= Kind::Credentials && word == b"password" && is_netrc_entry(&text[..name.start]) => sign,
        _ => return None,
    };
    let plain: Vec<_> = word.iter().filter(|byte| byte.is_ascii_alphabetic()).map(u8::to_ascii_lowercase).collect();
    let last_word = word.rsplit(|byte| !byte.is_ascii_alphabetic()).next()?;
    let is_sure = SECRET_NAMES.split(' ').any(|ending| plain.ends_with(ending.as_bytes()));
    let is_vague = is_among(VAGUE_NAMES, last_word);
    let is_public = ["public", "publishable"].iter().any(|word| memmem::find(&plain, word.as_bytes()).is_some());
    if is_public || !(is_sure || (is_vague && kind >= Kind::Credentials)) {
        return None;
    }
    let quote = text.get(start).copied().filter(|byte| b"\"'".contains(byte));
    start += usize::from(quote.is_some());
    start += ["Bearer ", "Basic "]
        .iter()
        .find(|scheme| text[start..].starts_with(scheme.as_bytes()))
        .map_or(0, |it| it.len());
    let mut end = start;
    while let Some(&byte) = text.get(end) {
        match quote {
            Some(_) if byte == b'\\' && text.get(end + 1).is_some_and(|next| *next != b'\n') => end += 1,
            Some(quote) if byte == quote || byte == b'\n' => break,
            None if byte.is_ascii_whitespace() || (byte == b'<' && text[sign] == b'>') => break,
            _ => {}
        }
        end += 1;
    }
    let value = &text[start..end];
    let is_secret = if is_sure && kind >= Kind::Credentials { true } else { looks_random(value, RANDOM_RUN) };
    (is_secret && is_literal(value)).then_some(start..end)
}

/// Whether the word `password` that follows `before` is netrc's, and not one of a comment.
fn is_netrc_entry(before: &[u8]) -> bool {
    let line = before.rsplit(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii();
    line.is_empty() || [&b"machine "[..], b"login ", b"default"].iter().any(|start| line.starts_with(start))
}

/// Not a dummy, a small number, a path, a reference to a variable, or the start of a list.
fn is_literal(value: &[u8]) -> bool {
    let plain = value.strip_suffix(b",").unwrap_or(value);
    let is_number = plain.len() < 6 && plain.iter().all(u8::is_ascii_digit);
    let is_reference = ["$", "%", "{", "[", "<", "|", "#", "./", "../", "~/", "/run/", "/etc/", "op://", "-----"]
        .iter()
        .any(|start| value.starts_with(start.as_bytes()));
    !(is_number || is_reference || is_dummy(value))
}
