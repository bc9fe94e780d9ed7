//! The files of a repository that the command can write. The first line says which one the input is.

use std::io::{BufReader, Write};
use std::os::unix::ffi::OsStrExt;

use flate2::{Compression, write::ZlibEncoder};
use tollgate_sandbox::parsers;

use crate::{KEY, first_line, holds, is_taken_from, random_for, with_key};

pub(crate) fn file(input: &[u8]) {
    match first_line(input) {
        Some(("config", text)) => config(text),
        Some(("ignore", text)) => ignore(text),
        Some(("index", bytes)) => index(bytes),
        Some(("objects", bytes)) => objects(bytes),
        Some(("content", bytes)) => stored(&with_key(bytes)),
        _ => {}
    }
}

fn config(text: &[u8]) {
    let (settings, is_whole) = parsers::settings(text);
    assert_eq!(parsers::settings(&parsers::rendered(text)).0, settings);

    let harmless = parsers::harmless_part(text);
    assert!(parsers::settings(&harmless).1, "{}", harmless.escape_ascii());
    assert_eq!(parsers::harmless_part(&harmless), harmless);

    let clean = parsers::without_credentials(text).unwrap_or(text.into());
    assert_eq!(parsers::without_credentials(&clean), None, "{}", clean.escape_ascii());
    let (left, is_still_whole) = parsers::settings(&clean);
    assert!(is_still_whole || !is_whole);
    for (name, value) in left {
        assert!(!name.ends_with(b".extraheader") && name != b"credential.helper");
        let host =
            value.strip_prefix(b"https://").and_then(|rest| rest.split(|byte| b"/ \t\n\r\x0c".contains(byte)).next());
        assert!(!host.is_some_and(|host| host.contains(&b'@')), "{}", value.escape_ascii());
    }

    if is_whole && let Some((gone, _)) = random_for(text).choice(&settings) {
        let shorter = parsers::without_setting(text, gone);
        assert!(is_taken_from(&shorter, text));
        let others = Vec::from_iter(settings.iter().filter(|(name, _)| name != gone).cloned());
        assert_eq!(parsers::settings(&shorter), (others, true));
    }
}

/// The first line is a path, and each other line is a rule.
fn ignore(text: &[u8]) {
    let mut lines = text.split(|byte| *byte == b'\n');
    let names = Vec::from_iter(lines.next().unwrap().split(|byte| *byte == b'/').filter(|name| !name.is_empty()));
    if names.is_empty() {
        return;
    }
    let escaped = |name: &&[u8]| Vec::from_iter(name.iter().flat_map(|byte| [b'\\', *byte]));
    let literal = Vec::from_iter(names.iter().map(escaped)).join(&b'/');
    let literal = [&literal[..], b"\r"].concat();
    assert_eq!(parsers::ignores(&literal, &names, false), Some(true), "{}", literal.escape_ascii());
    for rule in lines {
        let [file, folder] = [false, true].map(|is_folder| parsers::ignores(rule, &names, is_folder));
        assert!(file.is_none() || file == folder);
        if !matches!(rule, [b'!' | b'#', ..]) {
            assert_eq!(parsers::ignores(&[b"!", rule].concat(), &names, true), folder.map(|_| false));
        }
    }
}

fn index(bytes: &[u8]) {
    for is_sha256 in [false, true] {
        let entries = parsers::tracked(bytes, is_sha256);
        let paths = Vec::from_iter(entries.iter().map(|(path, _)| path.as_os_str().as_bytes()));
        assert!(paths.is_empty() || bytes[8..12] == (paths.len() as u32).to_be_bytes());
        assert!(paths.iter().all(|path| !path.contains(&0) && is_taken_from(path, bytes)));
        assert!(!paths.is_sorted() || entries.iter().all(|(_, is_found)| *is_found));
    }
}

fn search(file: &[u8], buffer: usize) -> Option<usize> {
    parsers::key_in_objects(BufReader::with_capacity(buffer, file), &[KEY.as_bytes()], 20)
}

/// A damaged stream may give up more of its content in small reads, so only the lack of a panic is checked.
fn objects(file: &[u8]) {
    search(file, random_for(file).usize(4..200));
}

/// The content is stored loose, whole in a pack, and as a delta that inserts it.
fn stored(content: &[u8]) {
    let mut random = random_for(content);
    let (level, buffer, step) = (random.u32(..2), random.usize(4..200), random.usize(1..128));
    let deflated = |bytes: &[u8]| {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(level));
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    let inserts = content.chunks(step).flat_map(|piece| [&[piece.len() as u8], piece].concat());
    let delta = Vec::from_iter([0x80, 1, 5, 0x91, 0, 1].into_iter().chain(inserts));
    let whole = deflated(content);
    let entry = match random.u8(..3) {
        0 => [&[0xb0, 1][..], &whole].concat(),
        1 => [&[0x60, 0x80, 1][..], &deflated(&delta)].concat(),
        _ => [&[0x70][..], &[0x80; 20], &deflated(&delta)].concat(),
    };
    // The first object is an empty blob.
    let pack = [&b"PACK\0\0\0\x02\0\0\0\x02\x30\x78\x9c\x03\0\0\0\0\x01"[..], &entry].concat();
    let expected = holds(content, KEY.as_bytes()).then_some(0);
    assert_eq!([search(&whole, buffer), search(&pack, buffer)], [expected; 2]);
}
