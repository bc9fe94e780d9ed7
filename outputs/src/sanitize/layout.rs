//! What each byte of a text is to a Markdown renderer.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag};

use super::urls::Hosts;

pub(super) const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_FOOTNOTES)
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_STRIKETHROUGH);

/// GitHub's renderer reads no longer run of backticks as the start of code.
const MAX_BACKTICKS: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Not shown: markers, link targets, definitions.
    Syntax,
    Text,
    Code,
    /// The first byte of inline code.
    CodeStart,
    /// In an HTML block, backticks and backslashes mean nothing.
    Html,
    /// The `[` or `<` of a link, footnote or checkbox that may stay.
    Opener,
}

#[derive(Default)]
pub(super) struct Layout {
    pub(super) roles: Vec<Role>,
    /// Inline code.
    pub(super) spans: Vec<Range<usize>>,
    /// By where they start: where they end, and what to put there.
    pub(super) edits: BTreeMap<usize, (usize, &'static str)>,
    /// The target of each link that may stay, by where the link starts.
    pub(super) targets: BTreeMap<usize, String>,
    /// Closes a block that would otherwise take in whatever is put after the text.
    pub(super) closer: Option<String>,
}

impl Layout {
    pub(super) fn of(text: &str, hosts: &Hosts) -> Self {
        let source = format!("{text}\n\n.");
        let mut layout = Self { roles: vec![Role::Syntax; source.len()], ..Self::default() };
        let mut events = Parser::new_ext(&source, OPTIONS).into_offset_iter();
        let (mut labels, mut cited, mut footnotes) = (HashSet::new(), HashSet::new(), Vec::new());
        let mut code_until = 0;
        for (event, range) in events.by_ref() {
            let runs_on = range.end == source.len();
            match event {
                Event::Start(Tag::CodeBlock(kind)) => {
                    if runs_on && matches!(kind, CodeBlockKind::Fenced(_)) {
                        let start = source[range.clone()].trim_start();
                        let fence = start.chars().take_while(|c| start.starts_with(*c));
                        layout.closer = Some("\n".chars().chain(fence).collect());
                    }
                    if let CodeBlockKind::Fenced(info) = &kind
                        && info.get(..7).is_some_and(|name| name.eq_ignore_ascii_case("mermaid"))
                        && hosts.is_left_by_diagram(&source[range.clone()])
                    {
                        // Shown as text, it has no links. The name may be spelled with character references.
                        let fence = source[range.clone()].trim_start_matches(['`', '~', ' ', '\t']);
                        let start = range.end - fence.len();
                        layout.edits.insert(start, (start + fence.find('\n').unwrap_or(0), "text"));
                    }
                    code_until = range.end;
                    layout.roles[range].fill(Role::Code);
                }
                Event::Start(Tag::HtmlBlock) => {
                    if runs_on && source[range.clone()].trim_start().starts_with("<pre") {
                        layout.closer = Some("\n</pre>".into());
                    }
                    code_until = range.end;
                    layout.roles[range].fill(Role::Html);
                }
                Event::InlineHtml(html) if html.starts_with("<!--") => {
                    layout.edits.insert(range.start, (range.end, ""));
                    layout.roles[range].fill(Role::Text);
                }
                Event::Text(_) | Event::InlineHtml(_) if range.start >= code_until => {
                    layout.roles[range].fill(Role::Text)
                }
                Event::Code(_) => {
                    layout.roles[range.clone()].fill(Role::Text);
                    layout.spans.push(range);
                }
                Event::Start(
                    Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
                ) => {
                    let allowed = link_type == LinkType::Email || hosts.allows_target(&dest_url);
                    layout.targets.insert(range.start, dest_url.to_string());
                    layout.link(&source, range, allowed, link_type == LinkType::Inline && !title.is_empty());
                    labels.insert(id);
                }
                Event::TaskListMarker(_) => layout.open(&source, range),
                Event::FootnoteReference(label) => {
                    layout.open(&source, range);
                    cited.insert(label.to_lowercase());
                }
                Event::Start(Tag::FootnoteDefinition(label)) => footnotes.push((label.to_lowercase(), range)),
                _ => {}
            }
        }
        // Any other definition is text that no reader sees.
        let definitions = labels.iter().filter_map(|label| events.reference_definitions().get(label));
        let used = definitions.filter(|definition| definition.title.is_none() && hosts.allows_target(&definition.dest));
        let cited = footnotes.into_iter().filter(|(label, _)| cited.remove(label)).map(|(_, range)| range);
        for range in used.map(|definition| definition.span.clone()).chain(cited) {
            layout.open(&source, range);
        }
        layout.mark_spans(&source);
        layout
    }

    /// For a title or a commit message, whose only markup is a pair of backticks on one line.
    pub(super) fn plain(text: &str) -> Self {
        let (mut roles, mut open) = (vec![Role::Text; text.len() + 1], None);
        for (at, mark) in text.match_indices(['`', '\n']) {
            match open.take() {
                _ if mark == "\n" => {}
                Some(start) => roles[start..=at].fill(Role::Code),
                None => open = Some(at),
            }
        }
        Self { roles, ..Self::default() }
    }

    fn open(&mut self, source: &str, range: Range<usize>) {
        if let Some(offset) = source[range.clone()].find(['[', '<']) {
            self.roles[range.start + offset] = Role::Opener;
        }
    }

    fn link(&mut self, source: &str, range: Range<usize>, allowed: bool, titled: bool) {
        let link = &source[range.clone()];
        let start = range.start + usize::from(link.starts_with('!'));
        if !allowed {
            self.edits.insert(start, (start + 1, if link.starts_with('<') { "(" } else { "\\[" }));
            return;
        }
        self.open(source, range.clone());
        if titled && let Some((before, title)) = split_title(link) {
            self.edits.insert(range.start + before, (range.start + title.start, ") ("));
            self.edits.insert(range.start + title.end, (range.end, ")"));
        }
    }

    /// Renderers differ on where a table starts, and a table splits code at `|` and at the end of a line. So beside a
    /// table's rule that our parser did not take for one, such a span counts as text.
    fn mark_spans(&mut self, source: &str) {
        let mut at = 0;
        let doubtful = source.split_inclusive('\n').any(|line| {
            let is_rule =
                line.contains('-') && line.contains(['|', ':']) && line.bytes().all(|b| b"-|:> \t\n".contains(&b));
            at += line.len();
            is_rule && self.roles[at - line.len()..at].contains(&Role::Text)
        });
        self.spans.retain(|span| {
            let code = &source[span.clone()];
            code.bytes().take_while(|byte| *byte == b'`').count() < MAX_BACKTICKS
                && !(doubtful && code.contains(['|', '\n']))
        });
        for span in &self.spans {
            self.roles[span.clone()].fill(Role::Code);
            self.roles[span.start] = Role::CodeStart;
        }
    }

    pub(super) fn is_code(&self, at: usize) -> bool {
        matches!(self.roles[at], Role::Code | Role::CodeStart)
    }
}

/// For `[text](target "title")`: where the target ends, and where the title's words are.
fn split_title(link: &str) -> Option<(usize, Range<usize>)> {
    let quoted = link.strip_suffix(')')?.trim_end();
    let (end, quote) = quoted.char_indices().next_back()?;
    let start = quoted[..end].rfind(if quote == ')' { '(' } else { quote })?;
    Some((quoted[..start].trim_end().len(), start + 1..end))
}

/// Each block of code with its language, and each span of code, in order.
pub(super) fn code_in(text: &str) -> Vec<String> {
    let (mut found, mut block) = (Vec::new(), None);
    for event in Parser::new_ext(text, OPTIONS) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => block = Some(format!("{}\n", info.trim())),
            Event::Start(Tag::CodeBlock(_)) => block = Some(String::new()),
            Event::Text(lines) => block.iter_mut().for_each(|block| *block += &lines),
            Event::Code(span) => found.push(span.to_string()),
            _ => found.extend(block.take().map(|block| block.trim_ascii_end().to_owned())),
        }
    }
    found
}

/// Escapes each `<!--` that is not closed within its paragraph. A renderer would hide all up to some later `-->`.
pub(super) fn escape_stray_comments(text: &str, hosts: &Hosts) -> String {
    if !text.contains("<!--") {
        return text.into();
    }
    // With the comments disarmed, the parser finds the code that they would have swallowed.
    let layout = Layout::of(&text.replace("<!--", "x!--"), hosts);
    let (mut strays, mut open, mut at) = (Vec::new(), Vec::new(), 0);
    for line in text.split_inclusive('\n') {
        if line.trim_matches([' ', '\t', '\n', '>']).is_empty() || layout.is_code(at + line.len() - 1) {
            strays.append(&mut open);
        }
        for (start, _) in line.match_indices(['<', '-']).filter(|(start, _)| !layout.is_code(at + start)) {
            if line[start..].starts_with("<!--") && !line[..start].ends_with('\\') {
                open.push(at + start);
            } else if line[start..].starts_with("-->") {
                open.clear();
            }
        }
        at += line.len();
    }
    let (mut escaped, mut copied) = (String::new(), 0);
    for start in strays.into_iter().chain(open) {
        escaped.extend([&text[copied..start], if layout.roles[start] == Role::Html { "&lt;" } else { "\\<" }]);
        copied = start + 1;
    }
    escaped + &text[copied..]
}
