//! Masks secrets in a series of texts, also where one text ends in mid-secret and a later one goes on with it.
//!
//! No text waits for the next, since progress is shown live and a job may be killed. So a secret's first few characters
//! stay, if a text ends after them.

use std::collections::BTreeSet;

use super::KnownSecrets;

/// A text may well end in less of a secret by chance. For a short secret it is half.
const TELLING: usize = 8;

pub struct Seams {
    secrets: KnownSecrets,
    forms: Vec<Form>,
}

/// Encoders break and indent their lines, and a patch starts each with a `+`.
fn counts(character: char) -> bool {
    !character.is_whitespace() && character != '+'
}

impl Seams {
    pub fn new(secrets: KnownSecrets) -> Self {
        let texts = BTreeSet::from_iter(secrets.0.iter().map(|form| form.replace(|it| !counts(it), "")));
        Self { forms: texts.into_iter().map(|text| Form { text, reached: BTreeSet::new() }).collect(), secrets }
    }

    pub fn is_empty(&self) -> bool {
        self.forms.is_empty()
    }

    pub fn mask(&mut self, text: &str) -> String {
        let mut masked = self.secrets.mask(text);
        if masked != text {
            // A text that is left out whole may still end in the start of another secret.
            self.follow(text);
        }
        let (head, tail) = self.follow(&masked);
        let counted = || masked.char_indices().filter(|(_, character)| counts(*character));
        let start = head.checked_sub(1).and_then(|last| counted().nth(last)).map_or(0, |(at, it)| at + it.len_utf8());
        let end = tail.checked_sub(1).and_then(|first| counted().nth_back(first)).map(|(at, _)| at);
        match end {
            Some(end) if end <= start => return "***".into(),
            Some(end) => masked.replace_range(end.., "***"),
            None => {}
        }
        masked.replace_range(..start, if start > 0 { "***" } else { "" });
        masked
    }

    /// How many characters at the start and at the end of `text` belong to a secret.
    fn follow(&mut self, text: &str) -> (usize, usize) {
        let piece = if self.is_empty() { String::new() } else { text.replace(|it| !counts(it), "") };
        let parts = self.forms.iter_mut().map(|form| form.follow(&piece));
        parts.fold((0, 0), |most, (head, tail)| (most.0.max(head.chars().count()), most.1.max(tail.chars().count())))
    }
}

struct Form {
    text: String,
    /// How far earlier texts have spelled it. None is forgotten, since any number of other texts may come in between.
    reached: BTreeSet<usize>,
}

impl Form {
    /// The start and the end of `piece` that are telling parts of this form.
    fn follow<'a>(&mut self, piece: &'a str) -> (&'a str, &'a str) {
        let (form, telling) = (&self.text, TELLING.min(self.text.len().div_ceil(2)));
        let (mut head, mut tail, mut reached) = (0, 0, Vec::new());
        for &from in &self.reached {
            if piece.starts_with(&form[from..]) {
                head = head.max(form.len() - from);
            } else if form[from..].starts_with(piece) {
                reached.push(from + piece.len());
                head = head.max(if from + piece.len() >= telling { piece.len() } else { 0 });
            }
        }
        for length in 1..form.len().min(piece.len() + 1) {
            if piece.get(piece.len() - length..).is_some_and(|end| form.starts_with(end)) {
                reached.push(length);
                tail = if length >= telling { length } else { 0 };
            }
        }
        self.reached.extend(reached);
        (&piece[..head], &piece[piece.len() - tail..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "Zq8Lm3Vb7Nç1Xr5Tk9Wd2Hy6Pj4Gs0Fa";

    fn masked<'a>(secret: &str, texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut seams = Seams::new(KnownSecrets::new(&[secret.into()]));
        texts.into_iter().map(|text| seams.mask(text)).collect()
    }

    #[test]
    fn however_a_secret_is_split_only_its_first_characters_stay() {
        let characters = Vec::from_iter(SECRET.chars());
        for size in 1..characters.len() {
            let mut pieces = Vec::from_iter(characters.chunks(size).map(String::from_iter));
            pieces[0].insert(0, '<');
            pieces.last_mut().unwrap().push('>');
            let texts = pieces.iter().flat_map(|piece| [piece, "other"]);
            let left = masked(SECRET, texts).concat().replace("other", "").replace('*', "");
            let left = left.strip_prefix('<').and_then(|left| left.strip_suffix('>')).unwrap();
            assert!(left.len() < TELLING && SECRET.starts_with(left), "{size}: {left}");
        }
    }

    #[test]
    fn a_secret_of_several_lines_is_masked_in_a_patch() {
        let lines = ["+key: first-line", "+  second+line", "+last # done"];
        assert_eq!(masked("first-line\nsecond+line\nlast", lines), ["+key: ***", "***", "*** # done"]);
    }

    #[test]
    fn other_text_stays() {
        let texts = ["ends in Zq8", "Lm", "", "a", "Fa is its end", "ç"];
        assert_eq!(masked(SECRET, texts), texts);
    }
}
