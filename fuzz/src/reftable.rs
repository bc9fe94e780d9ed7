//! Tables of refs, which the command can write by hand.

use tollgate_sandbox::parsers;

pub(crate) fn table(input: &[u8]) {
    parsers::refs(input);
    // The footer must repeat the header, which a mutation would seldom keep up.
    let header = if input.get(4) == Some(&2) { 28 } else { 24 };
    let Some(footer) = input.len().checked_sub(header + 44).filter(|footer| *footer >= header) else { return };
    let mut bytes = input.to_vec();
    bytes.copy_within(..header, footer);
    let Some(records) = parsers::refs(&bytes) else { return };

    assert!(records.is_sorted_by(|a, b| a.0 < b.0));
    let hash = if bytes[24..header] == *b"s256" { 32 } else { 20 };
    let table = Table { body: &bytes[..footer], header, hash };
    let index = number(&bytes[footer + header..][..8]);
    for (name, value) in records {
        assert_eq!(table.seek(index, &name), Some(value), "{}", name.escape_ascii());
    }
}

/// A second reader, which goes by the index and the restart points as git does.
struct Table<'a> {
    body: &'a [u8],
    header: usize,
    hash: usize,
}

impl Table<'_> {
    fn seek(&self, mut start: usize, wanted: &[u8]) -> Option<Option<Vec<u8>>> {
        let mut expected = Some(if start == 0 { b'r' } else { b'i' });
        'blocks: loop {
            let skipped = if start == 0 { self.header } else { 0 };
            let head = self.body.get(start + skipped..)?.first_chunk::<4>()?;
            let kind = Some(head[0]).filter(|kind| expected.is_none_or(|expected| expected == *kind))?;
            let block = self.body.get(start..start + number(&head[1..]))?;
            let (rest, count) = block.split_last_chunk::<2>()?;
            let (records, restarts) = rest.split_at(rest.len() - 3 * number(count));
            let restarts = Vec::from_iter(restarts.chunks(3).map(number));
            let passed = restarts.partition_point(|at| *key(&mut &records[*at..], &[]).0 <= *wanted);
            let mut rest = &records[restarts[..passed].last().map_or(skipped + 4, |at| *at)..];
            let mut before = Vec::new();
            while !rest.is_empty() {
                let ((name, form), position) = (key(&mut rest, &before), varint(&mut rest));
                let value = self.value(&mut rest, if kind == b'r' { form } else { 0 });
                if *name >= *wanted && kind == b'r' {
                    return (name == wanted).then_some(value);
                } else if *name >= *wanted {
                    (start, expected) = (position, None);
                    continue 'blocks;
                }
                before = name;
            }
            let is_padded = self.body.get(start + block.len()) == Some(&0);
            start += block.len().max(if is_padded { number(&self.body[5..8]) } else { 0 });
            expected = Some(kind);
        }
    }

    fn value(&self, rest: &mut &[u8], form: usize) -> Option<Vec<u8>> {
        let length = if form == 3 { varint(rest) } else { form * self.hash };
        let bytes = rest.split_off(..length).unwrap();
        match form {
            0 => None,
            3 => Some([b"ref: ", bytes].concat()),
            _ => Some(String::from_iter(bytes[..self.hash].iter().map(|byte| format!("{byte:02x}"))).into()),
        }
    }
}

/// A record's name, and the form of its value.
fn key(rest: &mut &[u8], before: &[u8]) -> (Vec<u8>, usize) {
    let (shared, suffix) = (varint(rest), varint(rest));
    ([&before[..shared], rest.split_off(..suffix / 8).unwrap()].concat(), suffix % 8)
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |sum, byte| sum * 256 + usize::from(*byte))
}

fn varint(rest: &mut &[u8]) -> usize {
    let bytes = rest.split_off(..=rest.iter().position(|byte| *byte < 0x80).unwrap()).unwrap();
    bytes.iter().map(|byte| usize::from(byte & 0x7f)).reduce(|sum, low| (sum + 1) * 128 + low).unwrap()
}
