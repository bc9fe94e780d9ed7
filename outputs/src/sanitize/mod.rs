//! Makes untrusted Markdown safe to post, or to show to a model.
//!
//! Text with no threat in it renders as it did: threats are looked for in a folded copy, and the original is posted.
//!
//! One rewrite can uncover the need for another: taking out a comment may join the halves of a URL. So the steps run
//! until the text stops changing, which also means that sanitising twice changes nothing. Each round takes linear
//! time and their number is fixed. Text that has not settled by then is refused, or cut down to plain words
//! where there is nobody to tell.

mod characters;
mod layout;
mod markup;
mod references;
mod seams;
mod secrets;
mod tags;
mod urls;

use std::collections::BTreeSet;

pub(crate) use self::characters::{fold, is_hidden, visible};
use self::layout::Layout;
pub(crate) use self::references::is_closing_phrase;
pub(crate) use self::secrets::check_for_secrets;
pub use self::secrets::{KnownSecrets, has_token_shape, holds_known_secret};
use self::urls::Hosts;
use crate::catalog::keys;
use crate::{Config, Context};

pub(crate) const MAX_CHARACTERS: usize = 524_288;
const MAX_LINES: usize = 65_000;
const MAX_ROUNDS: usize = 12;
const CUT_NOTICE: &str = "\n\n(Cut short: the text was too long.)";

pub struct Sanitizer {
    hosts: Hosts,
    server: String,
    /// In an event, what a page hides from people must not reach the model. The agent's words are never dropped.
    is_for_event: bool,
    spare_urls_in_code: bool,
    commands: Vec<String>,
    /// The logins that may be notified, in lower case.
    mentions: BTreeSet<String>,
    max_mentions: u64,
    references: Option<Vec<String>>,
    own_repository: String,
    max_keywords: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Markdown,
    /// Plain text on one line.
    Title,
    /// Plain text.
    CommitMessage,
}

/// What a text has to fit into.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) limit: usize,
    pub(crate) format: Format,
    /// Where it will be posted, which is what `#1` refers to.
    pub(crate) repository: &'a str,
}

impl Sanitizer {
    /// For the agent's text.
    pub fn new(config: &Config, context: &Context) -> Self {
        let mut sanitizer = Self { is_for_event: false, ..Self::for_event(config, context) };
        let mentions = config.global().section(&keys::MENTIONS);
        if mentions.flag(&keys::ENABLED) {
            sanitizer.allow_mentions(mentions.list(&keys::ALLOWED));
            sanitizer.allow_mentions(context.participants().filter(|_| mentions.flag(&keys::ALLOW_CONTEXT)));
        }
        sanitizer
    }

    /// For the title and body of an event, on their way into a prompt. No mention stays live.
    pub fn for_event(config: &Config, context: &Context) -> Self {
        let global = config.global();
        Self {
            hosts: Hosts::new(config, context),
            server: context.urls.server.clone(),
            is_for_event: true,
            spare_urls_in_code: global.choice(&keys::URLS) == "allowed-or-code-region",
            commands: context.commands.clone(),
            mentions: BTreeSet::new(),
            max_mentions: global.section(&keys::MENTIONS).count(&keys::MAX).unwrap_or(50),
            references: global
                .restriction(&keys::ALLOWED_REFERENCES)
                .map(|list| list.into_iter().map(String::from).collect()),
            own_repository: context.repository.clone(),
            max_keywords: global.count(&keys::MAX_BOT_MENTIONS).unwrap_or(10),
        }
    }

    pub fn sanitize(&self, text: &str) -> String {
        let field = Field { limit: MAX_CHARACTERS, format: Format::Markdown, repository: &self.own_repository };
        self.fit(text, field, &mut BTreeSet::new())
    }

    pub(crate) fn allow_mentions<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        self.mentions.extend(names.into_iter().map(|name| name.trim_start_matches('@').to_ascii_lowercase()));
    }

    /// Adds the names that it put in backticks to `silenced`.
    pub(crate) fn fit(&self, text: &str, field: Field<'_>, silenced: &mut BTreeSet<String>) -> String {
        self.settle(text, field, silenced).unwrap_or_else(|Unsettled(text)| plain_words(&text, field.limit))
    }

    pub(crate) fn settle(
        &self,
        text: &str,
        field: Field<'_>,
        silenced: &mut BTreeSet<String>,
    ) -> Result<String, Unsettled> {
        let mut text = cut(text.into(), Field { limit: MAX_CHARACTERS, ..field });
        for _ in 0..MAX_ROUNDS {
            let next = self.round(&text, field, silenced);
            if next == text {
                return Ok(next);
            }
            text = next;
        }
        Err(Unsettled(text))
    }

    fn round(&self, text: &str, field: Field<'_>, silenced: &mut BTreeSet<String>) -> String {
        let is_markdown = field.format == Format::Markdown;
        let lay_out = |text: &str| if is_markdown { Layout::of(text, &self.hosts) } else { Layout::plain(text) };
        let mut text = visible(text);
        if field.format == Format::Title {
            text = text.replace(['\n', '\t'], " ");
        } else if is_markdown && !self.is_for_event {
            text = layout::escape_stray_comments(&text, &self.hosts);
        }
        let mut text = cut(trim(&text, is_markdown).into(), field);
        let mut layout = lay_out(&text);
        let unmasked = (!text.is_ascii()).then(|| characters::unmask(&text, |at| layout.is_code(at)));
        if let Some(unmasked) = unmasked.filter(|unmasked| *unmasked != text) {
            (layout, text) = (lay_out(&unmasked), unmasked);
        }
        if let Some(redacted) = urls::redact(&text, &layout, &self.hosts, self.spare_urls_in_code && is_markdown) {
            (layout, text) = (lay_out(&redacted), redacted);
        }
        // Even in code, since a marker is found by searching a body's source.
        markup::rewrite(&text, &layout, self, field, silenced)
            .replace("<!-- gh-aw-", "<!-- gh_aw-")
            .replace("<!-- tollgate-", "<!-- tollgate_")
    }

    /// A line of the first code in the agent's Markdown that is not the same once sanitised. Code that was altered
    /// could still be committed or run, so such a text is refused.
    pub(crate) fn altered_code(&self, original: &str, sanitised: &str) -> Option<String> {
        let original = original.replace("\r\n", "\n");
        let mut kept = layout::code_in(sanitised).into_iter();
        let written = layout::code_in(&layout::escape_stray_comments(&original, &self.hosts));
        let altered = written.into_iter().find(|code| !kept.any(|other| other == *code))?;
        let lines = BTreeSet::from_iter(sanitised.lines().map(str::trim));
        Some(altered.lines().map(str::trim).skip(1).find(|line| !lines.contains(line)).unwrap_or(&altered).into())
    }

    /// Takes the backticks off each code span whose content is `wanted`. The result must be sanitised again.
    pub(crate) fn unwrap_spans(&self, text: &str, mut wanted: impl FnMut(&str) -> bool) -> String {
        let mut unwrapped = String::with_capacity(text.len());
        let mut done = 0;
        for span in Layout::of(text, &self.hosts).spans {
            if let Some(inner) = text.get(span.start + 1..span.end - 1).filter(|inner| wanted(inner)) {
                unwrapped.extend([&text[done..span.start], inner]);
                done = span.end;
            }
        }
        unwrapped + &text[done..]
    }
}

/// A text that was still changing in the last round.
pub(crate) struct Unsettled(String);

/// Markdown keeps the indent of its first line, which can make it code or nest what follows. A command never does.
fn trim(text: &str, is_markdown: bool) -> &str {
    let (text, words) = (text.trim_ascii_end(), text.trim_ascii());
    let line = &text[text[..text.len() - words.len()].rfind('\n').map_or(0, |newline| newline + 1)..];
    match words.trim_start() {
        command if command.starts_with('/') => command,
        _ if is_markdown && (words.contains('\n') || line.starts_with("    ") || line.starts_with('\t')) => line,
        _ => words,
    }
}

/// Leaves room for the notice, and for the next round to close a code block.
fn cut(text: String, field: Field<'_>) -> String {
    let end_of_line = |n| text.match_indices('\n').nth(n).map(|(at, _)| at);
    let end_of_character = |n| text.char_indices().nth(n).map(|(at, _)| at);
    if end_of_character(field.limit).is_none() && end_of_line(MAX_LINES - 1).is_none() {
        return text;
    }
    let notice = if field.format == Format::Title { "..." } else { CUT_NOTICE };
    let kept = field.limit.saturating_sub(notice.len() + field.limit / 50 + 4);
    let end = [end_of_character(kept), end_of_line(MAX_LINES - 100)].into_iter().flatten().min().unwrap_or(0);
    format!("{}{notice}", text[..end].trim_end())
}

fn plain_words(text: &str, limit: usize) -> String {
    let words: Vec<&str> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut plain = words.join(" ");
    plain.truncate(limit);
    plain.trim_end().into()
}
