//! Text on its way to GitHub.

use std::sync::LazyLock;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag};
use serde_json::json;
use tollgate_outputs::{Config, Context, Sanitizer};
use url::Url;

use crate::assert_fit_for_a_terminal;

static SANITIZER: LazyLock<Sanitizer> = LazyLock::new(|| {
    let (config, _) = Config::from_frontmatter(&json!({"allowed-github-references": [], "max-bot-mentions": 1}));
    let mut context = Context::new("triage", json!({}), &|_| None);
    (context.link_hosts, context.commands) = (vec!["a.example".into()], vec!["triage".into()]);
    Sanitizer::new(&config, &context)
});

pub(crate) fn sanitiser(input: &[u8]) {
    let once = SANITIZER.sanitize(&String::from_utf8_lossy(input));
    assert_eq!(SANITIZER.sanitize(&once), once);
    assert_fit_for_a_terminal(&once);
    assert!(!once.contains("<!-- gh-aw-") && !once.contains(['\u{2066}', '\u{202e}']), "{once:?}");

    let page = Url::parse("https://github.com/acme/widgets/issues/1").unwrap();
    let posted = format!("{once}\n\n**footer**");
    let events = Vec::from_iter(Parser::new_ext(&posted, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES));
    assert_eq!(events[events.len().saturating_sub(3)], Event::Text("footer".into()), "{once:?}");
    for event in events {
        if let Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) = event
            && link_type != LinkType::Email
            && let Ok(url) = page.join(&dest_url)
        {
            let host = url.host_str().unwrap_or_default();
            let is_listed = host.contains("a.example") || host.contains("github");
            assert!(url.scheme() == "mailto" || (url.scheme() == "https" && is_listed), "{url} in {once:?}");
        }
    }
}
