//! Reads the prompt's files into a template, with runtime imports in place.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;

use super::allowed::{self, Use};
use super::{Part, Piece, Template, markdown};
use crate::expression::Expression;
use crate::report::{Report, Severity, Span};
use crate::source::{Source, folder_of, is_in_trusted_folder, join};
use crate::{Diagnostic, Files, Plan, expression};
use tollgate_diagnostics::frontmatter::lines;

const MAX_RUNTIME_IMPORTS: usize = 200;
const MAX_PROMPT_BYTES: usize = 8 << 20;
/// Each costs a search for its end.
const MAX_UNCLOSED: usize = 100;
const MAX_TAG_BYTES: usize = 2_000;

pub fn assemble(plan: &Plan, files: &dyn Files) -> Result<Template, Diagnostic> {
    let report = Report::default();
    let template = plan.prompt.inlined.clone().unwrap_or_else(|| read(plan, files, &report, true));
    report.into_result(template)
}

/// Unless it `is_final`, URLs are not fetched, and a missing file may still turn up.
pub(crate) fn read(plan: &Plan, files: &dyn Files, report: &Report, is_final: bool) -> Template {
    let mut reader = Reader {
        files,
        report,
        is_final,
        pieces: Vec::new(),
        within: Vec::new(),
        allowed: BTreeSet::new(),
        imports: 0,
        unclosed: 0,
        bytes: 0,
    };
    let imports = plan.prompt.imports.iter().map(|import| (&import.file, import.section.as_deref()));
    let mut parts = Vec::new();
    for (path, title) in imports.chain([(&plan.workflow.file, None)]) {
        let Some(source) = Source::open(path, files, report) else { continue };
        match part_of(&source, title) {
            Some(range) => reader.file(path, &source, range),
            None => report.error(source.span(0..0), format!("there is no section `{}`", title.unwrap_or("")), ""),
        }
        let inputs_of = plan.prompt.inputs.contains_key(path).then(|| path.clone());
        parts.push(Part { inputs_of, pieces: std::mem::take(&mut reader.pieces) });
    }
    Template { parts }
}

pub(crate) fn is_blank(template: &Template) -> bool {
    let mut pieces = template.parts.iter().flat_map(|part| &part.pieces);
    pieces.all(|piece| matches!(piece, Piece::Text(text) if text.trim().is_empty()))
}

struct Reader<'a> {
    files: &'a dyn Files,
    report: &'a Report,
    is_final: bool,
    pieces: Vec<Piece>,
    /// The files being read, outermost first.
    within: Vec<String>,
    /// The expressions that have already passed.
    allowed: BTreeSet<String>,
    imports: usize,
    unclosed: usize,
    bytes: usize,
}

/// Where a piece of syntax starts.
struct Spot<'a> {
    source: &'a Source,
    start: usize,
    rest: &'a str,
}

impl Spot<'_> {
    fn span(&self, length: usize) -> Span {
        self.source.span(self.start..self.start + length)
    }
}

impl Reader<'_> {
    fn file(&mut self, path: &str, source: &Source, range: Range<usize>) {
        self.within.push(path.into());
        self.bytes += range.len();
        let text = &source.text[range.clone()];
        let (code, last_comment_end) = (OnceCell::new(), OnceCell::new());
        let (mut copied, mut open) = (0, Vec::new());
        let mut headings = markdown::subagents(text).into_iter().peekable();
        for found in memchr::memchr3_iter(b'{', b'<', b'@', text.as_bytes()).chain([text.len()]) {
            let start = found - usize::from(text[found..].starts_with('{') && text[..found].ends_with('$'));
            while let Some((heading, piece)) = headings.next_if(|(heading, _)| heading.start <= start) {
                if heading.start >= copied {
                    self.pieces.extend([Piece::Text(text[copied..heading.start].into()), piece]);
                    copied = heading.end;
                }
            }
            if start < copied {
                continue;
            }
            // In code, what is not valid syntax is an example of some other template language.
            let in_code = || {
                let code: &Vec<_> = code.get_or_init(|| markdown::code(text));
                code.get(code.partition_point(|it| it.end <= start)).is_some_and(|it| it.start <= start)
            };
            let is_closed = || Some(start) < *last_comment_end.get_or_init(|| text.rfind("-->"));
            let is_first = || start == 0 || text[..start].ends_with('\n');
            let spot = Spot { source, start: range.start + start, rest: &text[start..] };
            let before = self.pieces.len();
            let length = match spot.rest.as_bytes() {
                [b'$', b'{', b'{', ..] => self.value(&spot),
                [b'{', b'{', b'#' | b'/' | b'e', ..] => self.tag(&spot, in_code(), &mut open),
                [b'<', b'!', b'-', b'-', ..] if !in_code() && is_closed() => spot.rest.find("-->").map(|end| end + 3),
                [b'@', b'i', ..] if is_first() && !in_code() => self.include(&spot),
                _ => None,
            };
            if let Some(length) = length {
                self.pieces.insert(before, Piece::Text(text[copied..start].into()));
                copied = start + length;
            }
        }
        self.pieces.push(Piece::Text(text[copied..].into()));
        for span in open.into_iter().flatten() {
            self.report.error(span, "this `{{#if}}` is not closed", "end it with `{{/if}}`");
        }
        self.within.pop();
    }

    fn value(&mut self, spot: &Spot<'_>) -> Option<usize> {
        // Prose may mention `${{`, and a later expression's end is not this one's.
        let is_own = |source: &str| !source.contains('\n') || Expression::parse(source).is_ok();
        let Some((length, source)) = expression::leading(spot.rest).filter(|(_, source)| is_own(source)) else {
            self.unclosed += 1;
            let is_too_many = self.unclosed > MAX_UNCLOSED;
            let message = format!("this expression is not closed{}", if is_too_many { "" } else { ", so it is text" });
            self.report.add(Severity::error_if(is_too_many), spot.span(3), message, "end it with `}}`");
            return is_too_many.then_some(spot.rest.len());
        };
        if !self.allowed.contains(source) {
            match allowed::check(source, Use::Value) {
                Ok(()) => drop(self.allowed.insert(source.into())),
                Err((message, hint)) => self.report.error(spot.span(length), message, hint),
            }
        }
        self.pieces.push(Piece::Value(source.into()));
        Some(length)
    }

    /// The format's first spelling of an import: a line such as `@include shared/tone.md`.
    fn include(&mut self, spot: &Spot<'_>) -> Option<usize> {
        let line = spot.rest.lines().next()?;
        let (name, argument) = line.split_once(' ')?;
        let is_import = matches!(name.trim_end_matches('?'), "@include" | "@import")
            && (name.ends_with('?') || argument.contains(".md"));
        (is_import && self.import(argument.trim(), name.ends_with('?'), spot.span(line.len()), false))
            .then_some(line.len())
    }

    /// `open` holds the `{{#if}}` tags that await their end. One that is only an example has no span.
    fn tag(&mut self, spot: &Spot<'_>, in_code: bool, open: &mut Vec<Option<Span>>) -> Option<usize> {
        let (length, name, argument) = split_tag(spot.rest)?;
        let span = spot.span(length);
        let argument = expression::whole(argument).unwrap_or(argument);
        let (piece, condition) = match name {
            "#runtime-import" | "#runtime-import?" | "#import" | "#import?" if !argument.is_empty() => {
                return self.import(argument, name.ends_with('?'), span, in_code).then_some(length);
            }
            "#if" => (Piece::If(argument.into()), Some(argument)),
            "#elseif" | "#else-if" | "#else_if" | "elseif" => (Piece::ElseIf(argument.into()), Some(argument)),
            "#else" | "else" if argument.is_empty() => (Piece::Else, None),
            "/if" | "#endif" => (Piece::End, None),
            _ => return None,
        };
        if name != "#if" && in_code && matches!(open.last(), Some(None)) {
            open.pop_if(|_| piece == Piece::End);
            return None;
        }
        if !in_code {
            while open.pop_if(|innermost| innermost.is_none()).is_some() {}
        }
        let is_stray = name != "#if" && open.is_empty();
        let fault = condition.and_then(|source| allowed::check(source, Use::Condition).err());
        match fault.or(is_stray.then(|| (format!("`{{{{{name}}}}}` has no `{{{{#if}}}}` before it"), ""))) {
            Some(_) if in_code => {
                open.extend((name == "#if").then_some(None));
                return None;
            }
            Some((message, hint)) => self.report.error(span, message, hint),
            None => {}
        }
        match piece {
            Piece::If(_) => open.push(Some(span)),
            Piece::End => drop(open.pop()),
            _ => {}
        }
        self.pieces.push(piece);
        Some(length)
    }

    /// Whether the tag is used up. In code, one that names no file is only an example.
    fn import(&mut self, argument: &str, is_optional: bool, span: Span, in_code: bool) -> bool {
        let (argument, title) = argument.split_once('#').map_or((argument, None), |(file, title)| (file, Some(title)));
        let (target, line_range) = split_line_range(argument);
        self.imports += 1;
        if self.imports > MAX_RUNTIME_IMPORTS || self.bytes > MAX_PROMPT_BYTES {
            let message = format!("a prompt can have {MAX_RUNTIME_IMPORTS} runtime imports and 8 MiB of text");
            self.report.error(Span::default(), message, "");
            return true;
        }
        match self.find(target, is_optional) {
            Ok(Some((path, _))) if self.within.contains(&path) => {
                let cycle = self.within.join(" → ");
                self.report.error(span, format!("runtime imports form a cycle: {cycle} → {path}"), "");
            }
            Ok(Some((path, source))) => {
                match line_range.map_or_else(|| part_of(&source, title), |range| select(&source, range)) {
                    Some(range) => {
                        if line_range.is_none() && source.has_frontmatter() {
                            let hint = "list the file under `imports` to use its settings";
                            self.report.warn(span, format!("the frontmatter of {path} is left out"), hint);
                        }
                        self.file(&path, &source, range);
                    }
                    None => self.report.error(span, format!("{path} does not have this part"), ""),
                }
            }
            Ok(None) if is_optional || target.starts_with("https://") => {}
            Ok(None) | Err(_) if in_code => return false,
            Ok(None) => {
                let (message, hint) =
                    (format!("there is no file {target}"), "write `{{#runtime-import?` if it is optional");
                if self.is_final {
                    self.report.error(span, message, hint)
                } else {
                    self.report.warn(span, message, hint)
                }
            }
            Err(why) => self.report.error(span, why, ""),
        }
        true
    }

    fn find(&self, target: &str, is_optional: bool) -> Result<Option<(String, Source)>, Diagnostic> {
        if target.starts_with("https://") {
            return match self.is_final.then(|| self.files.get(target)) {
                Some(Ok(bytes)) => Ok(Some((target.into(), Source::new(target, &bytes, self.report)?))),
                Some(Err(why)) if !is_optional => Err(format!("{target} cannot be fetched: {why}").into()),
                _ => Ok(None),
            };
        }
        let beside = self.within.first().map_or("", |outermost| folder_of(outermost));
        let folders: &[&str] = if is_in_trusted_folder(target) { &[""] } else { &[".github", beside] };
        let paths = folders.iter().filter_map(|folder| join(folder, target)).filter(|path| is_in_trusted_folder(path));
        let paths = Vec::from_iter(paths);
        if paths.is_empty() || target.contains("://") {
            return Err("a runtime import is an https:// URL, or a file in `.github` or `.agents`".into());
        }
        for path in paths {
            if let Some(source) = Source::read(&path, self.files, self.report)? {
                return Ok(Some((path, source)));
            }
        }
        Ok(None)
    }
}

/// The length, name and argument of the `{{…}}` that `text` starts with. The argument may be in `${{ }}`.
fn split_tag(text: &str) -> Option<(usize, &str, &str)> {
    let line = text[..text.floor_char_boundary(MAX_TAG_BYTES)].lines().next()?;
    let first_end = line.find("}}")?;
    let from =
        expression::find(line).next().filter(|(inner, _)| inner.start < first_end).map_or(0, |(inner, _)| inner.end);
    let end = from + line[from..].find("}}")?;
    let (name, argument) = line[2..end].split_once([' ', '\t', ':']).unwrap_or((&line[2..end], ""));
    Some((end + 2, name, argument.trim()))
}

fn split_line_range(argument: &str) -> (&str, Option<(usize, usize)>) {
    let split = || {
        let (target, range) = argument.rsplit_once(':')?;
        let (first, last) = range.split_once('-')?;
        Some((target, Some((first.parse().ok()?, last.parse().ok()?))))
    };
    split().unwrap_or((argument, None))
}

/// The body, or its section `title`.
fn part_of(source: &Source, title: Option<&str>) -> Option<Range<usize>> {
    let body = source.body();
    let within = title.map_or(Some(0..body.len()), |title| markdown::section(&source.text[body.clone()], title))?;
    Some(body.start + within.start..body.start + within.end)
}

fn select(source: &Source, (first, last): (usize, usize)) -> Option<Range<usize>> {
    let line = |number: usize| Some(lines(&source.text).nth(number.checked_sub(1)?)?.0);
    Some(line(first)?.start..line(last).filter(|_| first <= last)?.end)
}
