//! Sanitised text, as GitHub's own Markdown renderer reads it.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::sanitising::{awkward_texts, sanitizer};

const TAGS: &str = "a b blockquote br code del details div em h1 h2 h3 h4 h5 h6 hr img input li ol p pre section strong sup table tbody td th thead tr ul";

pub(crate) fn render(markdown: &str) -> String {
    let extensions =
        ["table", "autolink", "strikethrough", "tasklist", "footnotes"].into_iter().flat_map(|name| ["-e", name]);
    let mut child = Command::new("cmark-gfm")
        .arg("--unsafe")
        .args(extensions)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(markdown.as_bytes()).unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
}

/// Something in the page that the sanitiser should have prevented.
fn harm(html: &str) -> Option<String> {
    let page = url::Url::parse("https://github.com/acme/widgets/issues/1").unwrap();
    let mut quiet = 0usize;
    for part in html.split('<').skip(1) {
        if !part.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c)) {
            continue;
        }
        let (tag, text) = part.split_once('>').unwrap_or((part, ""));
        let name = tag.trim_start_matches('/').split(' ').next().unwrap();
        if !TAGS.split(' ').any(|known| known == name) {
            return Some(format!("the tag {tag}"));
        }
        for target in ["href=\"", "src=\""].iter().filter_map(|start| tag.split_once(start)?.1.split('"').next()) {
            let is_safe = |url: url::Url| {
                url.scheme() == "mailto" || url.host_str().is_some_and(|host| !host.ends_with("evil.test"))
            };
            if page.join(target).is_ok_and(|url| !is_safe(url)) {
                return Some(format!("a link to {target}"));
            }
        }
        if ["code", "a"].contains(&name) {
            quiet = if tag.starts_with('/') { quiet.saturating_sub(1) } else { quiet + 1 };
        }
        if quiet == 0
            && text.match_indices("@entrant").any(|(at, _)| !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric()))
        {
            return Some("a mention".into());
        }
    }
    (!html.contains("<strong>footer</strong>")).then(|| "a swallowed footer".into())
}

#[test]
#[ignore = "needs cmark-gfm"]
fn nothing_harmful_survives_rendering() {
    let sanitizer = sanitizer("noop:");
    let count = std::env::var("TEXTS").map_or(3000, |count| count.parse().unwrap());
    let page = |text: &str| render(&format!("{text}\n\n**footer**"));
    assert!(
        awkward_texts(2, 100).filter(|text| harm(&page(text)).is_some()).count() > 20,
        "the check must be able to fail"
    );
    let check = |text: String| {
        let clean = sanitizer.sanitize(&text);
        harm(&page(&clean)).map(|harm| format!("{harm}: {text:?} became {clean:?}"))
    };
    let found: Vec<String> = awkward_texts(2, count).filter_map(check).take(20).collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
#[ignore = "needs ../shared"]
fn real_documents_keep_their_shape() {
    let sanitizer = sanitizer("noop:");
    for (path, text) in crate::configuration::public_workflows() {
        let clean = sanitizer.sanitize(&text);
        assert!(clean.lines().count() * 10 >= text.trim().lines().count() * 7, "{}", path.display());
        assert_eq!(sanitizer.sanitize(&clean), clean, "{}", path.display());
    }
}
