//! Request paths as servers read them. The original bytes are forwarded, so a path passes only when it does under
//! every reading that a server may give it.

use percent_encoding::percent_decode_str;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Readings {
    /// Only `/` separates segments; an encoded slash is part of its segment.
    pub strict: String,
    /// `%2f` and `\` separate too, `;parameters` are dropped, and escapes are decoded twice.
    pub loose: String,
}

impl Readings {
    /// `None` for a path whose `..` climbs differently from server to server, or that is not a path.
    pub(super) fn of(target: &str) -> Option<Self> {
        let path = target.split('?').next()?.strip_prefix('/').filter(|path| !path.contains('#'))?;
        let strict: Vec<String> = path.split('/').map(decode).collect();
        let twice = decode(&strict.join("/"));
        if twice.contains(|c: char| c.is_ascii_control()) {
            return None;
        }
        let loose: Vec<&str> = twice.split(['/', '\\']).map(|part| part.split(';').next().unwrap_or(part)).collect();
        if twice.split(['/', '\\', ';']).any(|part| part.trim() == "..") && strict != loose {
            return None;
        }
        let escaped = strict.iter().map(|segment| segment.replace('%', "%25").replace('/', "%2f"));
        Some(Self { strict: resolve(escaped)?, loose: resolve(loose)? })
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Applies dot segments and merges doubled slashes.
fn resolve<S: AsRef<str>>(segments: impl IntoIterator<Item = S>) -> Option<String> {
    let mut kept: Vec<S> = Vec::new();
    let mut ends_in_slash = false;
    for segment in segments {
        ends_in_slash = matches!(segment.as_ref(), "" | "." | "..");
        match segment.as_ref() {
            "." => {}
            // `/a//..` is `/a/` or `/`, depending on whether slashes are merged first.
            ".." if kept.last().is_some_and(|last| last.as_ref().is_empty()) => return None,
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    let named = kept.iter().map(S::as_ref).filter(|segment| !segment.is_empty());
    let mut path: String = named.flat_map(|segment| ["/", segment]).collect();
    if ends_in_slash {
        path.push('/');
    }
    Some(path)
}
