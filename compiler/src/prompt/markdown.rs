//! The little of Markdown's structure that a template depends on.

use std::ops::Range;

use tollgate_diagnostics::frontmatter::lines;

use crate::plan::Piece;

/// Each line, and whether it is part of a fenced block.
fn fenced_lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str, bool)> {
    let mut open: Option<&str> = None;
    lines(text).map(move |(range, line)| {
        let trimmed = line.trim();
        let mark = if trimmed.starts_with('~') { '~' } else { '`' };
        let (fence, after) = trimmed.split_at(trimmed.len() - trimmed.trim_start_matches(mark).len());
        let was_open = open.is_some();
        match open {
            Some(opening) if fence.starts_with(opening) && after.is_empty() => open = None,
            None if fence.len() >= 3 && !after.contains('`') => open = Some(fence),
            _ => {}
        }
        (range, line, was_open || open.is_some())
    })
}

/// The fenced blocks and the code spans, in order.
pub(super) fn code(text: &str) -> Vec<Range<usize>> {
    let mut code = Vec::new();
    for (range, line, is_fenced) in fenced_lines(text) {
        if is_fenced {
            code.push(range);
        } else {
            let ticks = Vec::from_iter(line.match_indices('`').map(|(index, _)| range.start + index));
            code.extend(ticks.chunks_exact(2).map(|pair| pair[0]..pair[1]));
        }
    }
    code
}

/// Where each subagent's definition starts, with its heading, and where it ends: at the next `##` or the end of `text`.
pub(super) fn subagents(text: &str) -> Vec<(Range<usize>, Piece)> {
    let (mut marks, mut is_open) = (Vec::new(), false);
    let is_name = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
    };
    let headings = fenced_lines(if text.contains("## agent:") { text } else { "" });
    for (range, line, _) in headings.filter(|(_, line, is_fenced)| !is_fenced && line.starts_with("## ")) {
        let name = line.strip_prefix("## agent:").and_then(|rest| rest.trim().strip_prefix('`')?.strip_suffix('`'));
        let name = name.filter(is_name);
        marks.extend(is_open.then_some((range.start..range.start, Piece::SubagentEnd)));
        marks.extend(name.map(|name| (range, Piece::Subagent(name.into()))));
        is_open = name.is_some();
    }
    marks.extend(is_open.then_some((text.len()..text.len(), Piece::SubagentEnd)));
    marks
}

/// From the heading `title` to the next one that is as high.
pub(crate) fn section(text: &str, title: &str) -> Option<Range<usize>> {
    let mut headings = fenced_lines(text).filter(|(.., is_fenced)| !is_fenced).filter_map(|(range, line, _)| {
        let (marks, name) = line.split_once(' ')?;
        (!marks.is_empty() && marks.bytes().all(|byte| byte == b'#')).then(|| (range.start, marks.len(), name.trim()))
    });
    let (start, level, _) = headings.find(|(.., name)| *name == title)?;
    Some(start..headings.find(|(_, next, _)| *next <= level).map_or(text.len(), |(end, ..)| end))
}
