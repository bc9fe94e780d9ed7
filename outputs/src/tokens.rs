//! What looks like a token or a private key in a file, which unlike a post may hold binary data or a project's examples.

use std::collections::BTreeSet;

use crate::{FileError, binary, has_token_shape};

const KEY_MARK: &str = "PRIVATE KEY-----";
/// Encoders write lines of at least this length. In a megabyte of them, a stretch can start with `AKIA` by chance.
const ENCODED_LINE: usize = 60;
/// Longer than names in code are.
const KEY_LINE: usize = 40;

pub fn file_has_token_shape(bytes: &[u8]) -> bool {
    !shapes(&String::from_utf8_lossy(bytes)).is_empty()
}

/// Each token, and each line of a private key, that the patch brings in and does not show in the old files.
pub(crate) fn added_by(patch: &[u8]) -> Result<Vec<String>, FileError> {
    // Were the printable bytes of binary data joined, they would spell a token by chance.
    let patch = binary::unpacked(patch, " ")?;
    // With the unchanged lines, since a key can be replaced below its old heading.
    let side = |sign| Vec::from_iter(patch.lines().filter_map(|line| line.strip_prefix([sign, ' ']))).join("\n");
    Ok(shapes(&side('+')).difference(&shapes(&side('-'))).map(|shape| (*shape).into()).collect())
}

fn shapes(text: &str) -> BTreeSet<&str> {
    let is_encoded = |run: &&str| {
        // A lock file's checksums are encoded too.
        let checksum = ["sha1-", "sha256-", "sha384-", "sha512-"].iter().find_map(|name| run.strip_prefix(name));
        (checksum.is_some() || run.len() >= ENCODED_LINE) && !checksum.unwrap_or(run).contains(['-', '_'])
    };
    let words = runs(text, "+/-_").filter(|run| !is_encoded(run)).flat_map(|run| run.split(['+', '/']));
    let tokens = words.map(|word| word.trim_start_matches(['-', '_'])).filter(|word| has_token_shape(word));
    let bodies = text.split(KEY_MARK).skip(1).filter_map(|rest| rest.split("-----").next());
    let keys = bodies.filter(|body| has_token_shape(&format!("{KEY_MARK}{body}")));
    tokens.chain(keys.flat_map(|key| runs(key, "+/")).filter(|line| line.len() >= KEY_LINE)).collect()
}

fn runs<'a>(text: &'a str, signs: &'static str) -> impl Iterator<Item = &'a str> {
    text.split(move |c: char| !c.is_ascii_alphanumeric() && !signs.contains(c)).filter(|run| !run.is_empty())
}

#[test]
fn a_checksum_does_not_spell_a_token_by_chance() {
    let token = ["AKIA", "Q3EGRZ7MW2XK5PLN"].concat();
    assert!(file_has_token_shape(format!("a/{token}+b").as_bytes()));
    assert!(!file_has_token_shape(format!("\"integrity\": \"sha512-a/{token}+b==\"").as_bytes()));
}
