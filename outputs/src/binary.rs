//! Git packs the change to a file that has a NUL in it. Packed, it would hide a secret or a program from every check.

use std::io::Read;

use flate2::read::ZlibDecoder;

use crate::FileError;

const MAX_UNPACKED_BYTES: usize = 100 << 20;
const DIGITS: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// The patch with what is printable of each binary file's new bytes, as added lines, in place of the packed ones.
pub fn readable_patch(patch: &[u8]) -> Result<String, FileError> {
    unpacked(patch, "")
}

/// The same, with `gap` in place of whatever is not printable.
pub(crate) fn unpacked(patch: &[u8], gap: &str) -> Result<String, FileError> {
    let (mut text, mut room) = (String::new(), MAX_UNPACKED_BYTES);
    let mut lines = patch.split(|byte| *byte == b'\n').peekable();
    while let Some(line) = lines.next() {
        text.extend([&String::from_utf8_lossy(line), "\n"]);
        if line != b"GIT binary patch" {
            continue;
        }
        let added = unpack(&mut lines, &mut room);
        let added =
            added.ok_or(FileError::Tampered("the patch".into(), "has a binary part that is damaged or too large"))?;
        let is_unprintable = |c: char| c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace());
        let added = String::from_utf8_lossy(&added).replace(is_unprintable, gap);
        text.extend(added.lines().flat_map(|line| ["+", line, "\n"]));
        // A second part leads back to the old file.
        if lines.next_if(|line| line.starts_with(b"literal ") || line.starts_with(b"delta ")).is_some() {
            while lines.next_if(|line| decode(line).is_some()).is_some() {}
        }
    }
    Ok(text)
}

fn unpack<'a>(lines: &mut impl Iterator<Item = &'a [u8]>, room: &mut usize) -> Option<Vec<u8>> {
    let is_delta = lines.next()?.starts_with(b"delta ");
    let packed = lines.take_while(|line| !line.is_empty()).map(decode).collect::<Option<Vec<_>>>()?.concat();
    let mut bytes = Vec::new();
    ZlibDecoder::new(&packed[..]).take(*room as u64 + 1).read_to_end(&mut bytes).ok()?;
    *room = room.checked_sub(bytes.len())?;
    if is_delta { inserted(&bytes) } else { Some(bytes) }
}

/// A letter gives the line's number of bytes, and each five digits after it give four of them.
fn decode(line: &[u8]) -> Option<Vec<u8>> {
    let value = |digit: &u8| DIGITS.iter().position(|known| known == digit);
    let (letter, digits) =
        line.split_first().filter(|(letter, digits)| letter.is_ascii_alphabetic() && digits.len() % 5 == 0)?;
    let mut bytes = Vec::new();
    for group in digits.chunks(5) {
        let number = group.iter().try_fold(0_u32, |sum, digit| sum.checked_mul(85)?.checked_add(value(digit)? as u32));
        bytes.extend(number?.to_be_bytes());
    }
    bytes.get(..value(letter)? - 9).map(Vec::from)
}

/// A delta has two sizes, and then orders to insert bytes or to copy them from the old file.
fn inserted(mut delta: &[u8]) -> Option<Vec<u8>> {
    for _ in 0..2 {
        delta = &delta[delta.iter().position(|byte| byte & 0x80 == 0)? + 1..];
    }
    let mut bytes = Vec::new();
    while let Some((order, rest)) = delta.split_first() {
        let is_copy = order & 0x80 != 0;
        let (taken, rest) =
            rest.split_at_checked(if is_copy { order.count_ones() as usize - 1 } else { (*order).into() })?;
        bytes.extend(if is_copy { b"\n" } else { taken });
        delta = rest;
    }
    Some(bytes)
}
