//! Masks secrets that are split across the lines of a log, as the log grows.
//!
//! The agent writes these lines and may see the result. So only a whole secret in texts that follow each other is masked.
//! If a part were enough, or texts could be skipped, the mask would tell which guess at the next character is right.
//! For the same reason, how long a line stays open depends on the lengths of texts, and never on a likeness to a secret.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use serde_json::Value;

use super::KnownSecrets;

/// These fields hold the words by which a log is read.
const LABELS: [&str; 4] = ["type", "role", "outcome", "timestamp"];
/// A line is settled once this much has followed it, which bounds the memory.
const MAX_OPEN_BYTES: usize = 4 << 20;
const MAX_OPEN_LINES: usize = 10_000;

/// Encoders break and indent their lines, and a patch starts each with a `+`.
fn counts(character: char) -> bool {
    !character.is_whitespace() && character != '+'
}

impl KnownSecrets {
    /// Masks a log that is given line by line. Plain lines are searched as one text. So are the fields of one name in
    /// lines of JSON, as engines stream a message that way. Up to `max_gap` other lines may lie between two pieces.
    ///
    /// Each line is answered with how many bytes to take off the log's end, what to append then, and how many bytes at
    /// the new end are open. Only open bytes are ever taken off, and all three are whole lines.
    pub fn follow(&self, max_gap: usize) -> impl FnMut(&str) -> (usize, String, usize) + Send + use<> {
        let forms = self.0.iter().map(|form| form.replace(|it| !counts(it), "")).filter(|form| !form.is_empty());
        let forms = Vec::from_iter(forms);
        let reach = forms.iter().map(|form| form.len() - 1).max().unwrap_or(0);
        let mut seams = Seams { forms, reach, max_gap, ..Seams::default() };
        move |line| {
            let (taken_back, text) = seams.push(line);
            seams.settle();
            (taken_back, text, seams.open_bytes)
        }
    }

    /// Follows a finished log. `None` if there is no secret.
    pub fn mask_across_lines(&self, log: &str) -> Option<String> {
        let (mut follow, mut masked) = (self.follow(usize::MAX), String::new());
        for (taken_back, text, _) in log.split('\n').map(&mut follow) {
            masked.replace_range(masked.len() - taken_back.., &text);
        }
        masked.pop();
        (masked != log).then_some(masked)
    }
}

#[derive(Default)]
struct Seams {
    forms: Vec<String>,
    /// How far a secret can run on past the end of a text.
    reach: usize,
    max_gap: usize,
    joined: HashMap<String, Joined>,
    /// The lines in which a secret may yet turn out to begin, and all after them.
    open: VecDeque<Line>,
    open_bytes: usize,
    lines_seen: usize,
}

/// What counts of the texts of one name.
#[derive(Default)]
struct Joined {
    end: String,
    length: usize,
    last_line: usize,
}

struct Line {
    original: String,
    /// In the log, with its masks and its line feed.
    length: usize,
    pieces: HashMap<String, Piece>,
}

/// A line's share of a joined text.
struct Piece {
    start: usize,
    /// One for each byte.
    is_secret: Vec<bool>,
}

impl Seams {
    fn push(&mut self, line: &str) -> (usize, String) {
        let mut texts = HashMap::<String, String>::new();
        if !self.forms.is_empty() {
            each_text("", &mut parse(line), &mut |name, text| {
                texts.entry(name.into()).or_default().extend(text.chars().filter(|it| counts(*it)));
            });
        }
        self.lines_seen += 1;
        let (mut pieces, mut found) = (HashMap::new(), Vec::new());
        for (name, text) in texts.iter().filter(|(_, text)| !text.is_empty()) {
            let joined = self.joined.entry(name.clone()).or_default();
            pieces.insert(name.clone(), Piece { start: joined.length, is_secret: vec![false; text.len()] });
            found.extend(joined.extend(text, &self.forms, self.reach).into_iter().map(|secret| (name, secret)));
            joined.last_line = self.lines_seen;
        }
        let mut first_changed = self.open.len();
        self.open.push_back(Line { original: line.into(), length: 0, pieces });
        for (name, secret) in found {
            let lines = self.open.iter_mut().enumerate().rev();
            let pieces = lines.filter_map(|(index, line)| Some((index, line.pieces.get_mut(name)?)));
            for (index, piece) in pieces.take_while(|(_, piece)| piece.end() > secret.start) {
                let [start, end] = [secret.start, secret.end.min(piece.end())].map(|at| at.saturating_sub(piece.start));
                piece.is_secret[start..end].fill(true);
                first_changed = first_changed.min(index);
            }
        }
        let (mut taken_back, mut text) = (0, String::new());
        for line in self.open.range_mut(first_changed..) {
            let masked = line.masked();
            taken_back += std::mem::replace(&mut line.length, masked.len() + 1);
            text.extend([&masked, "\n"]);
        }
        self.open_bytes = self.open_bytes - taken_back + text.len();
        (taken_back, text)
    }

    fn settle(&mut self) {
        while let Some(line) = self.open.front() {
            let may_go_on = |(name, piece): (&String, &Piece)| {
                let joined = &self.joined[name];
                joined.length - piece.end() < self.reach && self.lines_seen - joined.last_line <= self.max_gap
            };
            let has_room = self.open.len() <= MAX_OPEN_LINES && self.open_bytes - line.length <= MAX_OPEN_BYTES;
            if has_room && line.pieces.iter().any(may_go_on) {
                return;
            }
            for (name, piece) in &line.pieces {
                if self.joined[name].length == piece.end() {
                    self.joined.remove(name);
                }
            }
            self.open_bytes -= line.length;
            self.open.pop_front();
        }
    }
}

impl Joined {
    /// Returns where the secrets are that end in `text`.
    fn extend(&mut self, text: &str, forms: &[String], reach: usize) -> Vec<Range<usize>> {
        let (both, mut found) = ([&self.end, text].concat(), Vec::new());
        for form in forms {
            let from = both.ceil_char_boundary(self.end.len().saturating_sub(form.len() - 1));
            let starts = both[from..].match_indices(form).map(|(at, _)| self.length - self.end.len() + from + at);
            found.extend(starts.map(|start| start..start + form.len()));
        }
        self.end = both[both.ceil_char_boundary(both.len().saturating_sub(reach))..].into();
        self.length += text.len();
        found
    }
}

impl Piece {
    fn end(&self) -> usize {
        self.start + self.is_secret.len()
    }
}

impl Line {
    fn masked(&self) -> String {
        let found = self.pieces.iter().filter(|(_, piece)| piece.is_secret.contains(&true));
        let mut rests: HashMap<_, _> = found.map(|(name, piece)| (name.as_str(), &piece.is_secret[..])).collect();
        if rests.is_empty() {
            return self.original.clone();
        }
        let mut value = parse(&self.original);
        each_text("", &mut value, &mut |name, text| {
            rests.get_mut(name).into_iter().for_each(|rest| *text = mask_found(text, rest));
        });
        value.as_str().map_or_else(|| value.to_string(), String::from)
    }
}

fn parse(line: &str) -> Value {
    serde_json::from_str(line).map_or_else(|_| line.into(), Value::Object)
}

fn each_text(name: &str, value: &mut Value, visit: &mut impl FnMut(&str, &mut String)) {
    match value {
        Value::String(text) if !LABELS.contains(&name) => visit(name, text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(name, item, visit)),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| each_text(name, field, visit)),
        _ => {}
    }
}

/// `rest` has a piece's marks from where `text` begins in it, and moves on to where `text` ends.
fn mask_found(text: &str, rest: &mut &[bool]) -> String {
    let (mut masked, mut was_found) = (String::new(), false);
    for character in text.chars() {
        let is_found = counts(character) && rest.starts_with(&[true]);
        if counts(character) {
            *rest = rest.get(character.len_utf8()..).unwrap_or_default();
        }
        if !is_found {
            masked.push(character);
        } else if !was_found {
            masked.push_str("***");
        }
        was_found = is_found;
    }
    masked
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SECRET: &str = "Zq8Lm3Vb7Nç1Xr5Tk9Wd2Hy6Pj4Gs0Fa";

    fn masked(secret: &str, log: &str) -> Option<String> {
        KnownSecrets::new(&[secret.into()]).mask_across_lines(log)
    }

    #[test]
    fn however_a_secret_is_split_none_of_it_stays() {
        let characters = Vec::from_iter(SECRET.chars());
        let streamed = |text: &str| format!("{}\nother\n", json!({"id": "é", "data": {"text": text}}));
        for size in 1..characters.len() {
            let log = String::from_iter(characters.chunks(size).map(|piece| streamed(&String::from_iter(piece))));
            assert_eq!(masked(SECRET, &log), Some(streamed("***").repeat(characters.len().div_ceil(size))), "{size}");
        }
    }

    #[test]
    fn a_secret_of_several_lines_is_masked_in_a_patch() {
        let patch = "+clé: first-line\n+  second+line\n+last # done";
        assert_eq!(masked("first-line\nsecond+line\nlast", patch).unwrap(), "+clé: ***\n+  ***+***\n+*** # done");
    }

    #[test]
    fn a_right_guess_at_a_part_looks_like_a_wrong_one() {
        for (at, next) in SECRET.char_indices().take(SECRET.chars().count() - 1) {
            let (known, rest) = SECRET.split_at(at);
            for log in [format!("{known}{next}\n"), format!("{known}\n{next}\n")] {
                assert_eq!(masked(SECRET, &log), None, "{log}");
            }
            assert!(at == 0 || masked(SECRET, &format!("{known}\n?\n{rest}")).is_none(), "{at}");
        }
    }

    #[test]
    fn a_right_guess_at_a_part_stays_open_as_long_as_a_wrong_one() {
        let open = |guess: &str| {
            let mut follow = KnownSecrets::new(&[SECRET.into()]).follow(4);
            Vec::from_iter([guess].into_iter().chain(["more"; 30]).map(|line| follow(line).2))
        };
        for (at, _) in SECRET.char_indices().skip(1) {
            assert_eq!(open(&SECRET[..at]), open(&"?".repeat(at)), "{at}");
        }
    }

    #[test]
    fn a_secret_that_begins_with_another_is_masked_to_its_end() {
        let secrets = KnownSecrets::new(&["notes-secret".into(), "notes-secret-5c1d".into()]);
        assert_eq!(secrets.mask_across_lines("a notes-\nsecret\n-5c1d z").unwrap(), "a ***\n***\n*** z");
    }

    #[test]
    fn a_field_that_never_comes_again_keeps_only_so_much_open() {
        for (size, count) in [(0, 2 * MAX_OPEN_LINES), (MAX_OPEN_BYTES / 8, 12)] {
            let mut follow = KnownSecrets::new(&[SECRET.into()]).follow(usize::MAX);
            assert_ne!(follow(r#"{"once": "a"}"#).2, 0);
            let line = json!({"type": "x".repeat(size)}).to_string();
            assert_eq!((0..count).fold(1, |_, _| follow(&line).2), 0, "{size}");
        }
    }
}
