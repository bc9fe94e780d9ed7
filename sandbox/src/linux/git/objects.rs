//! Reads a loose object or a pack as a stream, to find a key in it.

use std::io::BufRead;

use flate2::{Decompress, FlushDecompress, Status};

use crate::linux::scan::Scan;

const OFFSET_DELTA: u8 = 6;
const REFERENCE_DELTA: u8 = 7;

/// Which of the `keys` the file holds. What is damaged, git cannot read either.
pub(in crate::linux) fn key_in_objects(mut file: impl BufRead, keys: &[&[u8]], hash_bytes: usize) -> Option<usize> {
    let (mut inflater, mut whole) = (Decompress::new(true), Scan::new(keys.iter().copied()));
    if !file.fill_buf().ok()?.starts_with(b"PACK") {
        inflate(&mut inflater, &mut file, |piece| whole.push(piece));
        return whole.finish();
    }
    // A delta may copy a key's usual beginning and end from an older key.
    let mut middles = Scan::new(keys.iter().map(|key| if key.len() >= 48 { &key[16..key.len() - 4] } else { key }));
    // The format is that of gitformat-pack(5).
    let mut header = [0; 12];
    file.read_exact(&mut header).ok()?;
    for _ in 0..u32::from_be_bytes(*header.last_chunk()?) {
        let kind = (skip_number(&mut file)? >> 4) & 7;
        match kind {
            OFFSET_DELTA => _ = skip_number(&mut file)?,
            REFERENCE_DELTA => file.read_exact([0; 32].get_mut(..hash_bytes)?).ok()?,
            _ => {}
        }
        let (scan, mut delta) = (if kind < OFFSET_DELTA { &mut whole } else { &mut middles }, Delta::default());
        let ended = inflate(&mut inflater, &mut file, |piece| {
            if kind < OFFSET_DELTA { scan.push(piece) } else { delta.push_inserted(piece, scan) }
        });
        if let Some(key) = scan.finish() {
            return Some(key);
        }
        ended?;
    }
    None
}

/// Returns the number's first byte.
fn skip_number(file: &mut impl BufRead) -> Option<u8> {
    let mut next = || {
        let mut byte = [0];
        file.read_exact(&mut byte).ok().map(|()| byte[0])
    };
    let first = next()?;
    while first >= 0x80 && next()? >= 0x80 {}
    Some(first)
}

/// Hands on the content of the stream that is next in `file`. `None` if it breaks off.
fn inflate(inflater: &mut Decompress, file: &mut impl BufRead, mut take: impl FnMut(&[u8])) -> Option<()> {
    inflater.reset(true);
    let mut piece = [0; 8 << 10];
    loop {
        let before = (inflater.total_in(), inflater.total_out());
        let status = inflater.decompress(file.fill_buf().ok()?, &mut piece, FlushDecompress::None).ok()?;
        file.consume((inflater.total_in() - before.0) as usize);
        take(&piece[..(inflater.total_out() - before.1) as usize]);
        if status == Status::StreamEnd {
            return Some(());
        } else if (inflater.total_in(), inflater.total_out()) == before {
            return None;
        }
    }
}

/// How far a delta has been read. It has two sizes, and then instructions that copy from its base or insert text.
#[derive(Default)]
struct Delta {
    sizes: u8,
    is_copy: bool,
    /// The bytes that are left of the last instruction.
    operand: usize,
}

impl Delta {
    fn push_inserted(&mut self, mut piece: &[u8], scan: &mut Scan<'_>) {
        while let [byte, after @ ..] = piece {
            if self.operand > 0 {
                let operand;
                (operand, piece) = piece.split_at(self.operand.min(piece.len()));
                self.operand -= operand.len();
                scan.push(if self.is_copy { b"\n" } else { operand });
                continue;
            }
            piece = after;
            if self.sizes < 2 {
                self.sizes += u8::from(*byte < 0x80);
            } else {
                self.is_copy = *byte >= 0x80;
                self.operand = if self.is_copy { byte.count_ones() as usize - 1 } else { usize::from(*byte) };
            }
        }
    }
}
