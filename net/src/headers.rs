//! Header rules that every forwarded message shares.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use http::header::{CONNECTION, EXPECT, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName};

pub const MAX_HEAD: usize = 64 * 1024;
pub const MAX_HEADERS: usize = 100;

/// The elements of a comma-separated header, over all its lines.
pub fn tokens<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    let lines = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim).filter(|token| !token.is_empty())
}

pub fn has_token(headers: &HeaderMap, name: &HeaderName, wanted: &str) -> bool {
    tokens(headers, name).any(|token| token.eq_ignore_ascii_case(wanted))
}

/// The bytes in all names and values.
pub fn size(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum()
}

/// The `user:password` of a Basic authorization.
pub fn basic_login(value: &str) -> Option<String> {
    let (_, encoded) = value.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    String::from_utf8(STANDARD_PAD_INDIFFERENT.decode(encoded.trim()).ok()?).ok()
}

/// Removes the headers that describe one connection, and those that `also` picks.
pub fn strip(headers: &mut HeaderMap, also: impl Fn(&HeaderName) -> bool) {
    let names_others =
        headers.get_all(CONNECTION).iter().any(|line| !line.as_bytes().eq_ignore_ascii_case(b"keep-alive"));
    let goes = |name: &&HeaderName| {
        matches!(
            **name,
            CONNECTION | EXPECT | PROXY_AUTHENTICATE | PROXY_AUTHORIZATION | TE | TRANSFER_ENCODING | UPGRADE
        ) || matches!(name.as_str(), "keep-alive" | "proxy-connection" | "http2-settings")
            || also(name)
            || (names_others && has_token(headers, &CONNECTION, name.as_str()))
    };
    let unwanted: Vec<HeaderName> = headers.keys().filter(goes).cloned().collect();
    for name in unwanted {
        headers.remove(name);
    }
}

/// The path and query.
pub fn target(uri: &http::Uri) -> &str {
    uri.path_and_query().map_or("/", |target| target.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connection_headers_and_those_they_name_are_removed() {
        let pairs =
            [("connection", "close, X-Hop"), ("x-hop", "1"), ("keep-alive", "5"), ("cookie", "a"), ("accept", "*/*")];
        let mut headers: HeaderMap =
            pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        strip(&mut headers, |name| name == "cookie");
        assert_eq!(headers.keys().collect::<Vec<_>>(), ["accept"]);
    }
}
