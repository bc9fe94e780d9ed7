//! Which links may stay, and taking out the others.

use tollgate_policy::network::HostList;
use tollgate_policy::{Catalogue, Host};
use unicode_normalization::UnicodeNormalization;
use url::Url;

use super::layout::Layout;
use crate::catalog::keys;
use crate::{Config, Context};

const OTHER_SCHEMES: &[&str] = &["ftps", "file", "ssh", "git", "ws", "wss"];
const HOSTLESS_SCHEMES: &[&str] = &["data", "javascript", "vbscript", "about", "mailto", "tel"];

/// Stands for the page that a relative link is on.
const OWN_PAGE: &str = "https://page.invalid/";

pub(super) struct Hosts {
    allowed: HostList,
    blocked: HostList,
}

impl Hosts {
    pub(super) fn new(config: &Config, context: &Context) -> Self {
        let server = Url::parse(&context.urls.server).ok().and_then(|url| url.host_str().map(String::from));
        let listed = context
            .link_hosts
            .iter()
            .chain(&server)
            .map(String::as_str)
            .chain(config.global().list(&keys::ALLOWED_DOMAINS));
        Self {
            allowed: host_list(listed.chain(["github"])),
            blocked: host_list(context.blocked_hosts.iter().map(String::as_str)),
        }
    }

    fn allows(&self, host: &str) -> bool {
        Host::parse(&host.to_ascii_lowercase()).is_ok_and(|host| {
            self.allowed.covering(&host).next().is_some() && self.blocked.covering(&host).next().is_none()
        })
    }

    /// Reads a link's target as a browser would.
    pub(super) fn allows_target(&self, target: &str) -> bool {
        Url::parse(OWN_PAGE).and_then(|page| page.join(target)).is_ok_and(|url| {
            let is_relative = url.as_str().starts_with(OWN_PAGE) && Url::parse(target).is_err();
            let has_login = !url.username().is_empty() || url.password().is_some();
            is_relative
                || (url.scheme() == "https" && !has_login && url.host_str().is_some_and(|host| self.allows(host)))
        })
    }

    /// Whether a mermaid diagram, which GitHub draws with live links and images, has one that may not stay.
    pub(super) fn is_left_by_diagram(&self, diagram: &str) -> bool {
        let diagram = diagram.to_ascii_lowercase();
        let leads_away = |text: &str| {
            let is_web = |url: Url| url.has_host() || HOSTLESS_SCHEMES.contains(&url.scheme());
            // Mermaid reads both `#58;` and `&#58;` as a character.
            let has_reference = text.split(['#', '&']).skip(1).any(|rest| {
                let name = rest.split_once(';').map_or("", |(name, _)| name);
                ["colon", "sol", "bsol"].contains(&name) || name.starts_with(|c: char| c.is_ascii_digit() || c == 'x')
            });
            has_reference
                || (!self.allows_target(text)
                    && Url::parse(OWN_PAGE).and_then(|page| page.join(text)).is_ok_and(is_web))
        };
        // A browser drops the line ends in a URL. Quotes may not pair up, so each also starts a text of one line.
        let paired = diagram.split('"').skip(1).step_by(2);
        let quoted = ['"', '\''].into_iter().flat_map(|quote| diagram.split(quote).skip(1));
        let bare = diagram.split(|c: char| c.is_whitespace() || "\"'=@()".contains(c)).filter(|it| !it.contains('#'));
        let mut words = diagram.split(|c: char| !c.is_ascii_alphabetic());
        words.any(|word| ["click", "link", "links", "href", "img", "src", "url"].contains(&word))
            && quoted.map(|text| text.lines().next().unwrap_or_default()).chain(paired).chain(bare).any(leads_away)
    }
}

/// An entry that is not valid allows nothing. The compiler has reported it.
fn host_list<'a>(entries: impl Iterator<Item = &'a str>) -> HostList {
    let catalogue = Catalogue::default();
    let mut list = HostList::default();
    for entry in entries.flat_map(|entry| catalogue.expand(&[entry.into()]).unwrap_or_default()) {
        let _ = entry.parse().and_then(|pattern| list.add(pattern, "links".into()));
    }
    list
}

struct UrlMatch {
    start: usize,
    /// Where the host begins, if it has one.
    authority: Option<usize>,
    may_stay: bool,
}

/// `None` if there was nothing to take out.
pub(super) fn redact(text: &str, layout: &Layout, hosts: &Hosts, spare_code: bool) -> Option<String> {
    let mut redacted = String::new();
    let (mut copied, mut at) = (0, 0);
    while at < text.len() {
        let in_code = layout.is_code(at);
        let Some(found) = find(text, at, in_code).filter(|found| found.start >= copied && !(in_code && spare_code))
        else {
            at += 1;
            continue;
        };
        let body = found.authority.unwrap_or(at);
        if found.may_stay && plain_host(&text[body..], in_code).is_some_and(|host| hosts.allows(host)) {
            at = body + 1;
            continue;
        }
        let end = body + length(&text[body..]);
        redacted += &text[copied..found.start];
        redacted += &match found.authority.map(|_| shown_host(&text[body..end])).filter(|host| !host.is_empty()) {
            Some(host) => format!("({host}/redacted)"),
            None => "(redacted)".into(),
        };
        (copied, at) = (end, end.max(at + 1));
    }
    (copied > 0).then(|| redacted + &text[copied..])
}

/// The URL, if any, that has its colon at `at`, or that starts there without a scheme.
fn find(text: &str, at: usize, in_code: bool) -> Option<UrlMatch> {
    let (before, rest) = text.as_bytes().split_at(at);
    let starts =
        |prefix: &str| rest.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()));
    let goes_on = |n: usize| rest.get(n).is_some_and(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
    let Some(colon) = [":", "%3a", "%253a"].into_iter().find(|colon| starts(colon)) else {
        let is_www = starts("www.")
            && rest.get(4).is_some_and(|next| !next.is_ascii_whitespace())
            && before.last().is_none_or(|last| !last.is_ascii_alphanumeric() && !b"./-".contains(last));
        let lacks_scheme = starts("//") && goes_on(2) && (before.ends_with(b"](") || before.ends_with(b"=\""));
        let authority = Some(at + if lacks_scheme { 2 } else { 0 });
        return (!in_code && (is_www || lacks_scheme)).then_some(UrlMatch { start: at, authority, may_stay: true });
    };
    let letters = before.iter().rev().take(16).take_while(|byte| byte.is_ascii_alphabetic()).count();
    let word = text[at - letters..at].to_ascii_lowercase();
    let after = &text[at + colon.len()..];
    if after.starts_with("//") {
        let linked = ["https", "http", "ftp"].into_iter().find(|scheme| word.ends_with(scheme));
        let scheme = linked.or(OTHER_SCHEMES.iter().copied().find(|scheme| *scheme == word));
        // "https://" alone is a word, not a link.
        if let Some(scheme) = scheme.filter(|_| after[2..].starts_with(|c: char| !c.is_whitespace() && c != '`')) {
            let authority = Some(at + colon.len() + 2);
            return Some(UrlMatch { start: at - scheme.len(), authority, may_stay: scheme == "https" && colon == ":" });
        }
    }
    let has_content = after.starts_with(|c: char| c.is_alphanumeric() || matches!(c, '/' | '+' | ',' | ';' | '%'));
    (!in_code && has_content && HOSTLESS_SCHEMES.contains(&word.as_str())).then_some(UrlMatch {
        start: at - letters,
        authority: None,
        may_stay: false,
    })
}

fn is_host_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '-')
}

/// The host at the start of `rest`, unless what follows it could make a browser see another.
fn plain_host(rest: &str, in_code: bool) -> Option<&str> {
    const LONGEST: usize = 1024;
    let ends = |c: char| c.is_whitespace() || matches!(c, '/' | '?' | '#' | '<') || (in_code && c == '`');
    let (end, _) = rest.char_indices().chain([(rest.len(), ' ')]).take(LONGEST).find(|(_, c)| ends(*c))?;
    let authority = &rest[..end];
    let host = authority[..authority.find(|c| !is_host_character(c)).unwrap_or(end)].trim_end_matches('.');
    // A browser folds a host's characters, so a full-width letter would continue it.
    let tail: String = authority[host.len()..].chars().filter(|c| !super::is_hidden(*c)).nfkc().collect();
    let goes_on = tail.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '-');
    let has_more_labels = tail.split_once(['.', '。']).is_some_and(|(_, after)| after.contains(char::is_alphanumeric));
    (!goes_on && !tail.contains(['@', '%', '&']) && (!has_more_labels || tail.starts_with(']'))).then_some(host)
}

/// How far a URL goes: not past a bracket that it did not open, and without the punctuation of its sentence.
fn length(rest: &str) -> usize {
    let mut depth = 0;
    let end = rest.find(|c: char| {
        match c {
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ => {}
        }
        depth < 0 || c.is_whitespace() || matches!(c, '<' | '>' | '"' | '`' | '|')
    });
    rest[..end.unwrap_or(rest.len())].trim_end_matches(['.', ',', ';', ':', '!', '?', '*', '_', '~', '\'', '\\']).len()
}

/// Without `www.`, which GitHub would turn into a link again.
fn shown_host(url: &str) -> String {
    let authority = url.split(['/', '?', '#']).next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default().chars().take_while(|c| is_host_character(*c));
    host.take(100).collect::<String>().to_ascii_lowercase().trim_start_matches("www.").into()
}
