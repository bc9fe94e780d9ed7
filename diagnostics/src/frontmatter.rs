//! The settings at the top of a Markdown file, between two lines of `---`.

use std::ops::Range;

/// Where the opening and the closing line lie. Only blank lines may come before the first.
pub fn fences(text: &str) -> (Option<Range<usize>>, Option<Range<usize>>) {
    let mut lines = lines(text).filter(|(_, line)| !line.trim().is_empty());
    let is_fence = |(_, line): &(_, &str)| line.trim_end() == "---";
    let opening = lines.next().filter(is_fence).map(|(range, _)| range);
    let closing = opening.as_ref().and_then(|_| lines.find(is_fence)).map(|(range, _)| range);
    (opening, closing)
}

/// Each line with its ending, and where it lies.
pub fn lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.split_inclusive('\n').scan(0, |start, line| {
        let range = *start..*start + line.len();
        *start = range.end;
        Some((range, line))
    })
}
