//! Tells a GraphQL query from a mutation. It reads only as much of the grammar as finds each operation's type.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::object;

/// The mutations that `gh` sends most, and the REST calls that do the same.
const REST_CALLS: [(&str, &str); 10] = [
    ("createPullRequest", "POST /repos/OWNER/NAME/pulls"),
    ("updatePullRequest", "PATCH /repos/OWNER/NAME/pulls/NUMBER"),
    ("closePullRequest", "PATCH /repos/OWNER/NAME/pulls/NUMBER"),
    ("mergePullRequest", "PUT /repos/OWNER/NAME/pulls/NUMBER/merge"),
    ("addPullRequestReview", "POST /repos/OWNER/NAME/pulls/NUMBER/reviews"),
    ("createIssue", "POST /repos/OWNER/NAME/issues"),
    ("updateIssue", "PATCH /repos/OWNER/NAME/issues/NUMBER"),
    ("closeIssue", "PATCH /repos/OWNER/NAME/issues/NUMBER"),
    ("addComment", "POST /repos/OWNER/NAME/issues/NUMBER/comments"),
    ("addLabelsToLabelable", "POST /repos/OWNER/NAME/issues/NUMBER/labels"),
];

pub(super) fn rest_call(request: &str) -> &'static str {
    let known = REST_CALLS.iter().find(|(mutation, _)| request.contains(mutation));
    known.map_or("one under /repos/OWNER/NAME", |(_, call)| call)
}

/// Any other field could name a stored operation, which may be a mutation.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Operation {
    query: String,
    #[serde(default, rename = "variables")]
    _variables: IgnoredAny,
    #[serde(default, rename = "operationName")]
    _name: IgnoredAny,
}

/// Whether the JSON body of a request, or of a batch of them, holds only queries.
pub fn is_read(body: &[u8]) -> bool {
    let is_query = |json: &[u8]| object::<Operation>(json).is_some_and(|operation| only_queries(&operation.query));
    match serde_json::from_slice::<Vec<&RawValue>>(body) {
        Ok(batch) => batch.iter().all(|one| is_query(one.get().as_bytes())),
        Err(_) => is_query(body),
    }
}

/// Whether each definition in a document is a query or a fragment.
pub fn only_queries(document: &str) -> bool {
    // Servers differ on where some comments and strings end, which matters only if there is something to hide.
    let lower = document.to_ascii_lowercase();
    let could_hide = lower.contains("mutation") || lower.contains("subscription");
    let (mut rest, mut open, mut in_definition) = (document.as_bytes(), Vec::new(), false);
    while let Some(first) = rest.first() {
        let (length, is_doubtful) = match first {
            b'#' => comment(rest),
            b'"' => match string(rest) {
                Some(found) if !open.is_empty() => found,
                _ => return false,
            },
            b'_' | b'a'..=b'z' | b'A'..=b'Z' => {
                let length = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
                if !std::mem::replace(&mut in_definition, true) && !matches!(&rest[..length], b"query" | b"fragment") {
                    return false;
                }
                (length, false)
            }
            b'{' | b'(' | b'[' if in_definition || *first == b'{' => {
                in_definition = true;
                open.push(*first);
                (1, false)
            }
            b'}' | b')' | b']' => {
                if !matches!((open.pop(), first), (Some(b'{'), b'}') | (Some(b'('), b')') | (Some(b'['), b']')) {
                    return false;
                }
                in_definition = !open.is_empty() || *first != b'}';
                (1, false)
            }
            b' ' | b'\t' | b'\r' | b'\n' | b',' => (1, false),
            b'0'..=b'9' | b'!' | b'$' | b'&' | b'.' | b':' | b'=' | b'@' | b'|' | b'+' | b'-' if in_definition => {
                (1, false)
            }
            _ => return false,
        };
        if is_doubtful && could_hide {
            return false;
        }
        rest = &rest[length..];
    }
    !in_definition
}

/// The length of the comment that `text` starts with, and whether some server may end it elsewhere.
fn comment(text: &[u8]) -> (usize, bool) {
    let length = text.iter().take_while(|byte| !matches!(byte, b'\r' | b'\n')).count();
    let ends_oddly = matches!(text[length..], [b'\r', next, ..] if next != b'\n');
    (length, ends_oddly || text[..length].iter().any(|byte| !matches!(byte, b'\t' | b' '..=b'~')))
}

/// The same for a string. `None` if it has no end.
fn string(text: &[u8]) -> Option<(usize, bool)> {
    let is_block = text.starts_with(b"\"\"\"");
    let (mut at, mut is_doubtful) = (if is_block { 3 } else { 1 }, false);
    loop {
        at += match (is_block, text.get(at..)?) {
            (true, [b'"', b'"', b'"', ..]) => return Some((at + 3, is_doubtful || text.get(at + 3) == Some(&b'"'))),
            (false, [b'"', ..]) => return Some((at + 1, false)),
            (false, [b'\r' | b'\n', ..] | [b'\\', b'\r' | b'\n', ..]) | (_, []) => return None,
            (false, [b'\\', ..]) => 2,
            (true, rest @ [b'"' | b'\\', ..]) => {
                is_doubtful = true;
                if rest.starts_with(b"\\\"\"\"") { 4 } else { 1 }
            }
            _ => 1,
        };
    }
}
