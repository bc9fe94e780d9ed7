//! One walk over everything but code: comments, tags, mentions, references and template syntax.

use std::collections::BTreeSet;

use super::layout::{Layout, Role};
use super::references::{item_url, keyword_at_end, repository_at_end};
use super::{Field, Format, Sanitizer, tags};
use crate::glob;

const TEMPLATE_OPENERS: &[[char; 2]] = &[['{', '{'], ['$', '{'], ['{', '%'], ['{', '#'], ['<', '%']];

/// How many silenced names are worth remembering.
const MAX_SILENCED: usize = 100;

pub(super) fn rewrite(
    text: &str,
    layout: &Layout,
    rules: &Sanitizer,
    field: Field<'_>,
    silenced: &mut BTreeSet<String>,
) -> String {
    let mut walk = Walk {
        text,
        layout,
        rules,
        repository: field.repository,
        silenced,
        out: String::with_capacity(text.len()),
        at: 0,
        last_comment_end: text.rfind("-->"),
        is_markdown: field.format == Format::Markdown,
        at_line_start: true,
        in_url: false,
        open_details: 0,
        mentions: 0,
        keywords: 0,
    };
    walk.command();
    while let Some(c) = text[walk.at..].chars().next() {
        if walk.is_markdown { walk.step(c) } else { walk.plain_step(c) }
    }
    match &layout.closer {
        _ if !walk.is_markdown => walk.out,
        Some(closer) => walk.out + closer,
        // One left open would fold away the footer that says who wrote this.
        None => walk.out + &"\n\n</details>".repeat(walk.open_details),
    }
}

struct Walk<'a> {
    text: &'a str,
    layout: &'a Layout,
    rules: &'a Sanitizer,
    repository: &'a str,
    silenced: &'a mut BTreeSet<String>,
    out: String,
    at: usize,
    last_comment_end: Option<usize>,
    is_markdown: bool,
    /// Only the markers of lists and quotes have come on this line.
    at_line_start: bool,
    /// GitHub may be reading this word as a bare link, which takes in backticks.
    in_url: bool,
    open_details: usize,
    mentions: u64,
    keywords: u64,
}

impl<'a> Walk<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn role(&self) -> Role {
        self.layout.roles[self.at]
    }

    fn put(&mut self, replacement: &str, consumed: usize) {
        self.out += replacement;
        self.at += consumed;
    }

    fn copy(&mut self, length: usize) {
        self.put(&self.rest()[..length], length);
    }

    fn step(&mut self, c: char) {
        let (at_line_start, layout) = (self.at_line_start, self.layout);
        self.at_line_start = c == '\n' || (at_line_start && (c.is_ascii_digit() || " \t>-+*.)".contains(c)));
        if let Some((end, replacement)) = self.layout.edits.get(&self.at) {
            return self.put(replacement, end - self.at);
        }
        match self.role() {
            Role::CodeStart if self.in_url => {
                self.in_url = false;
                self.out.push(' ');
            }
            Role::Opener if layout.targets.get(&self.at).is_some_and(|url| !self.may_link(url)) => {
                self.put(&format!("\\{c}"), 1)
            }
            Role::Code | Role::CodeStart | Role::Opener => self.copy(c.len_utf8()),
            role => {
                self.in_url = !c.is_ascii_whitespace()
                    && (self.in_url || self.rest().starts_with("://") || self.rest().starts_with("www."));
                match (c, role) {
                    ('\\', Role::Text | Role::Syntax) => self.escape(),
                    ('[', Role::Syntax) if at_line_start => self.put("\\[", 1),
                    // Left bare, it could pair with one that we add.
                    ('`', Role::Text) => self.put("\\`", 1),
                    ('`', Role::Syntax) => self.put("%60", 1),
                    ('&', _) => self.character_reference(),
                    ('@', _) => self.mention(),
                    (_, Role::Html) if self.is_template_syntax(c) => self.put(&format!("&#{};", c as u32), 1),
                    _ if self.is_template_syntax(c) => self.put(&format!("\\{c}"), 1),
                    ('<', _) => self.angle_bracket(),
                    ('#' | '-', Role::Text | Role::Html) => self.issue_reference(),
                    ('h' | 'H', Role::Text | Role::Html) => self.issue_url(),
                    _ => self.copy(c.len_utf8()),
                }
            }
        }
    }

    /// A title or a commit message has no markup to escape. A closing keyword acts there even between backticks.
    fn plain_step(&mut self, c: char) {
        self.in_url = !c.is_ascii_whitespace() && (self.in_url || self.rest().starts_with("://"));
        match c {
            '@' if self.role() == Role::Text && !self.in_url && !self.out.ends_with(']') => self.mention(),
            '#' | '-' => self.issue_reference(),
            'h' | 'H' => self.issue_url(),
            _ => self.copy(c.len_utf8()),
        }
    }

    /// Puts the next `ahead` bytes, and the last `behind` already written, in code.
    fn wrap(&mut self, behind: usize, ahead: usize) {
        let words = self.out.split_off(self.out.len() - behind) + &self.rest()[..ahead];
        if self.role() == Role::Html {
            return self.put(&format!("<code>{words}</code>"), ahead);
        }
        let gap = |needed: bool| if needed { " " } else { "" };
        let (before, after) = (gap(self.out.ends_with(['`', '\\'])), gap(self.rest()[ahead..].starts_with('`')));
        self.put(&format!("{before}`{words}`{after}"), ahead);
    }

    fn command(&mut self) {
        let Some(rest) = self.text.strip_prefix('/').filter(|_| self.is_markdown) else { return };
        let name = rest.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_')).next().unwrap_or_default();
        if !name.is_empty() && glob::any_name(&self.rules.commands.iter().map(String::as_str).collect::<Vec<_>>(), name)
        {
            self.wrap(0, name.len() + 1);
        }
    }

    fn escape(&mut self) {
        match self.rest().as_bytes() {
            // GitHub looks for these after it has dropped the backslash.
            [_, b'@', ..] | [_, b'#', b'0'..=b'9', ..] => self.put("", 1),
            [_, next, ..] if next.is_ascii_punctuation() && !self.layout.is_code(self.at + 1) => self.copy(2),
            _ => self.copy(1),
        }
    }

    fn character_reference(&mut self) {
        let start = &self.rest()[..self.rest().floor_char_boundary(128)];
        match tags::reference(self.rest()) {
            Some((decoded, length)) if length > 64 || tags::is_disguise(start) => self.put(&decoded, length),
            Some((_, length)) => self.copy(length),
            None => self.copy(1),
        }
    }

    fn is_template_syntax(&self, c: char) -> bool {
        if !matches!(c, '{' | '$' | '%' | '#' | '<') {
            return false;
        }
        let (before, after) =
            (self.out.chars().next_back().unwrap_or(' '), self.rest()[1..].chars().next().unwrap_or(' '));
        // `{#1` is an issue's number, and a backslash there would not last.
        let is_number =
            |rest: &str| rest.strip_prefix('#').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        (TEMPLATE_OPENERS.contains(&[before, c]) && !is_number(self.rest())) || TEMPLATE_OPENERS.contains(&[c, after])
    }

    fn angle_bracket(&mut self) {
        let rest = self.rest();
        // A comment within a paragraph is among the layout's edits.
        let opens_comment = rest.starts_with("<!--") && self.role() == Role::Html;
        if opens_comment && self.last_comment_end.is_some_and(|end| end >= self.at + 2) {
            return self.put("", rest[2..].find("-->").map_or(1, |end| end + 5));
        }
        if !rest[1..].starts_with(|c: char| c.is_ascii_alphabetic() || matches!(c, '/' | '!' | '?')) {
            return self.copy(1);
        }
        if let Some(length) = wrapped_length(rest).filter(|_| self.role() == Role::Html) {
            return self.copy(length);
        }
        let inner = rest[1..].split_inclusive(['<', '>']).next().and_then(|inner| inner.strip_suffix('>'));
        let inner = inner.filter(|inner| !inner.contains("\n\n"));
        let tag = inner.and_then(|inner| Some((tags::rebuild(inner, &self.rules.hosts)?, inner.len() + 2)));
        match tag.filter(|(tag, _)| tag.split_once(" href=\"").is_none_or(|(_, url)| self.may_link(url))) {
            Some((tag, length)) => {
                self.open_details += usize::from(tag.starts_with("<details"));
                self.open_details = self.open_details.saturating_sub(usize::from(tag == "</details>"));
                self.put(&tag, length);
            }
            None => match self.role() {
                Role::Html => self.put("&lt;", 1),
                // A bare link would take in the backslash.
                Role::Text => self.put(if self.in_url { " \\<" } else { "\\<" }, 1),
                _ => self.put("(", 1),
            },
        }
    }

    fn mention(&mut self) {
        let rest = &self.rest()[1..];
        if self.out.ends_with(|c: char| c.is_ascii_alphanumeric())
            || !rest.starts_with(|c: char| c.is_ascii_alphanumeric())
        {
            return self.copy(1);
        }
        if self.role() == Role::Syntax || (self.in_url && self.out.ends_with(['/', '='])) {
            return self.put("%40", 1);
        }
        let word =
            |text: &str| text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count();
        let user = word(rest);
        let team = rest[user..].strip_prefix('/').map(word).filter(|length| *length > 0).map_or(0, |length| length + 1);
        let name = rest[..user + team].trim_end_matches('_');
        let lower = name.to_ascii_lowercase();
        // After a backslash or a character reference the name may go on.
        let goes_on = rest[name.len()..].trim_start_matches(['_', '/']).starts_with(['\\', '&']);
        if self.rules.mentions.contains(&lower) && !goes_on && self.mentions < self.rules.max_mentions {
            self.mentions += 1;
            return self.copy(name.len() + 1);
        }
        if self.silenced.len() < MAX_SILENCED {
            self.silenced.insert(lower);
        }
        self.wrap(0, name.len() + 1);
    }

    /// At the `#` of `#1` or `owner/name#1`, or the `-` of `GH-1`.
    fn issue_reference(&mut self) {
        let length = 1 + self.rest()[1..].bytes().take_while(u8::is_ascii_digit).count();
        let is_hash = self.rest().starts_with('#');
        let has_gh = self.out.get(self.out.len().saturating_sub(2)..).is_some_and(|end| end.eq_ignore_ascii_case("gh"));
        if length == 1 || !(is_hash || has_gh) || self.in_url {
            return self.copy(1);
        }
        let named = if is_hash { repository_at_end(&self.out).to_owned() } else { String::new() };
        let prefix = if is_hash { named.len() } else { 2 };
        let before = &self.out[..self.out.len() - prefix];
        let keyword = keyword_at_end(before);
        let is_in_word = keyword.is_none() && before.ends_with(|c: char| c.is_ascii_alphanumeric());
        if is_in_word || self.rest()[length..].starts_with(|c: char| c.is_ascii_alphabetic()) {
            return self.copy(1);
        }
        match self.silenced_prefix(if named.is_empty() { self.repository } else { &named }, keyword) {
            Some(words) if self.is_markdown => self.wrap(words + prefix, length),
            Some(_) => self.put(&format!("{} ", &self.rest()[..1]), 1),
            None => self.copy(length),
        }
    }

    /// At what may be the address of an issue or a pull request, which GitHub reads as it reads `#1`.
    fn issue_url(&mut self) {
        let Some((repository, length)) = item_url(self.rest(), &self.rules.server) else { return self.copy(1) };
        match self.silenced_prefix(repository, keyword_at_end(&self.out)) {
            Some(words) if self.is_markdown => self.wrap(words, length),
            Some(_) => self.put("", "https://".len()),
            None => self.copy(1),
        }
    }

    fn may_link(&mut self, url: &str) -> bool {
        let keyword = keyword_at_end(&self.out);
        item_url(url, &self.rules.server)
            .is_none_or(|(repository, _)| self.silenced_prefix(repository, keyword).is_none())
    }

    /// `None` if a reference to `repository` may stay live. Otherwise, how much of what precedes it goes with it.
    fn silenced_prefix(&mut self, repository: &str, keyword: Option<usize>) -> Option<usize> {
        let lists =
            |entry: &String| repository.eq_ignore_ascii_case(if entry == "repo" { self.repository } else { entry });
        if self.rules.references.as_ref().is_some_and(|allowed| !allowed.iter().any(lists)) {
            return Some(0);
        }
        self.keywords += u64::from(keyword.is_some());
        keyword.filter(|_| self.keywords > self.rules.max_keywords)
    }
}

/// The length of what [`Walk::wrap`] writes in an HTML block, if `text` starts with that.
fn wrapped_length(text: &str) -> Option<usize> {
    let rest = text
        .strip_prefix("<code>")?
        .trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "@#/_.-: \t\u{a0}\u{3000}".contains(c));
    Some(text.len() - rest.strip_prefix("</code>")?.len())
}
