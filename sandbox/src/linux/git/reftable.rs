//! Reads the refs in one table of git's reftable format. There is no I/O here.
//!
//! The command can write a table by hand. Git finds a ref by the table's index and restart points, while this reads from
//! the start. So a table counts as read only if both ways lead to the same records.

const REFS: u8 = b'r';
const INDEX: u8 = b'i';
const MAX_NAME_BYTES: usize = 4096;

/// A ref's name, and its value as a loose ref would hold it. No value means that the ref is deleted.
pub(super) type Record = (Vec<u8>, Option<Vec<u8>>);

/// Hands each record to `take`. `None` if the table is not as git writes them, or if `take` says so.
pub(super) fn read(table: &[u8], mut take: impl FnMut(Record) -> Option<()>) -> Option<()> {
    let (header_bytes, hash_bytes) = match table.strip_prefix(b"REFT")?.first()? {
        1 => (24, 20),
        2 => (28, if table.get(24..28)? == b"s256" { 32 } else { 20 }),
        _ => return None,
    };
    let (body, footer) = table.split_at_checked(table.len().checked_sub(header_bytes + 44)?)?;
    let footer = footer.strip_prefix(body.get(..header_bytes)?)?;
    let (block_size, index_start) = (number(&body[5..8]), number(&footer[..8]));

    // Each has the last name in a block, and where that block starts.
    let (mut blocks, mut indexed, mut blocks_of_refs) = (Vec::new(), 0, 0);
    let (mut start, mut name) = (0, Vec::new());
    loop {
        let skipped = if start == 0 { header_bytes } else { 0 };
        let Some([kind @ (REFS | INDEX), length @ ..]) = body.get(start + skipped..start + skipped + 4) else { break };
        let (length, is_index) = (number(length), *kind == INDEX);
        let (block, count) = body.get(start..start + length)?.split_last_chunk::<2>()?;
        let (records, restarts) = block.split_at_checked(block.len().checked_sub(3 * number(count))?)?;
        let mut restarts = restarts.chunks(3).map(number).peekable();
        let mut rest = records.get(skipped + 4..).filter(|rest| !rest.is_empty())?;
        check(is_index || (indexed == 0 && (block_size == 0 || length <= block_size)))?;
        let mut is_first = true;
        while !rest.is_empty() {
            let is_restart = restarts.next_if_eq(&(records.len() - rest.len())).is_some();
            let (shared, suffix) = (varint(&mut rest)?, varint(&mut rest)?);
            check(shared == 0 || !(is_restart || is_first))?;
            let next = [name.get(..shared)?, rest.split_off(..suffix >> 3)?].concat();
            check(next.len() <= MAX_NAME_BYTES && (is_index || next > name))?;
            (name, is_first) = (next, false);
            // In a ref's record, this is only the number of its update.
            let position = varint(&mut rest)?;
            if is_index {
                check(blocks.get(indexed) == Some(&(name.clone(), position)))?;
                indexed += 1;
            } else {
                take((name.clone(), value(&mut rest, suffix & 7, hash_bytes)?))?;
            }
        }
        check(restarts.next().is_none())?;
        blocks.push((name.clone(), start));
        blocks_of_refs += usize::from(!is_index);
        let is_padded = body.get(start + length) == Some(&0);
        start += if is_padded { block_size.max(length) } else { length };
    }
    check(indexed == 0 || indexed >= blocks_of_refs)?;
    // The top of the index is the first block to which no other leads.
    check(index_start == if indexed == 0 { 0 } else { blocks.get(indexed)?.1 })
}

fn value(rest: &mut &[u8], kind: usize, hash_bytes: usize) -> Option<Option<Vec<u8>>> {
    match kind {
        0 => Some(None),
        // The second hash is that of what a tag leads to.
        1 | 2 => {
            let hash = &rest.split_off(..kind * hash_bytes)?[..hash_bytes];
            Some(Some(hash.iter().flat_map(|byte| format!("{byte:02x}").into_bytes()).collect()))
        }
        3 => {
            let length = varint(rest)?;
            Some(Some([b"ref: ", rest.split_off(..length)?].concat()))
        }
        _ => None,
    }
}

fn check(holds: bool) -> Option<()> {
    holds.then_some(())
}

fn number(big_endian: &[u8]) -> usize {
    big_endian.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let byte = *rest.split_off_first()?;
        number |= usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(0x80)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One block, which deletes the refs with these names of one letter, and has one restart point.
    fn table(names: &[u8], restart: u8) -> Vec<u8> {
        let header = [&b"REFT\x01\0\x10\0"[..], &[0; 16]].concat();
        let records = Vec::from_iter(names.iter().flat_map(|name| [0, 1 << 3, *name, 0]));
        let start = [REFS, 0, 0, 33 + records.len() as u8];
        [&header[..], &start, &records, &[0, 0, restart, 0, 1], &header, &[0; 44]].concat()
    }

    fn names(table: &[u8]) -> Option<Vec<u8>> {
        let mut names = Vec::new();
        let take = |(name, _): Record| {
            names.extend(name);
            Some(())
        };
        read(table, take).map(|()| names)
    }

    #[test]
    fn a_table_that_git_could_read_in_another_way_is_not_trusted() {
        let mut sound = table(b"ab", 28);
        assert_eq!(names(&sound).as_deref(), Some(&b"ab"[..]));
        assert_eq!([table(b"ba", 28), table(b"ab", 30)].map(|table| names(&table)), [None, None]);
        assert!((0..sound.len()).all(|length| names(&sound[..length]).is_none()));
        let index_start = sound.len() - 37;
        sound[index_start] = 30;
        assert_eq!(names(&sound), None);
    }
}
