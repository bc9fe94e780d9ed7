//! Finds a key in one file, as it is and as it unpacks.

use std::{
    cell::Cell,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::Path,
};

use super::{Allowance, Form, Spent};
use crate::linux::{files, git, scan::Scan, secrets::is_among};

/// These formats keep their text at the two ends, with only samples or weights between.
const SAMPLES: &str = "avi flac gguf m4a mkv mov mp3 mp4 npy ogg safetensors wav webm";
const END_BYTES: u64 = 16 << 20;
/// Unpacking a byte takes about as long as searching this many.
const COST_OF_UNPACKING: u64 = 16;
const MAX_XZ_MEMORY_KIB: u32 = 256 << 10;

#[derive(Clone, Copy)]
enum Packing {
    Brotli,
    Gzip,
    Objects { hash_bytes: usize },
    Xz,
    Zip,
    Zstd,
}

impl Packing {
    fn of(path: &Path, start: &[u8]) -> Option<Self> {
        Some(match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            [0xfd, b'7', b'z', b'X', ..] => Self::Xz,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            // A loose object is a zlib stream.
            [b'P', b'A', b'C', b'K', 0, ..] | [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Self::Objects { hash_bytes: 20 },
            _ if path.extension()? == "br" => Self::Brotli,
            _ => return None,
        })
    }
}

/// Whether a file with this `start` has more in it than its bytes show.
pub(in crate::linux) fn is_packed(path: &Path, start: &[u8]) -> bool {
    Packing::of(path, start).is_some()
}

/// Why a file was not searched to its end.
pub(super) enum Stop {
    Spent,
    Failed(io::Error),
}

impl From<Spent> for Stop {
    fn from(Spent: Spent) -> Self {
        Self::Spent
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

/// Which of the `keys` the file holds.
pub(super) fn key_in(path: &Path, form: Form, keys: &[&[u8]], allowance: &Allowance) -> Result<Option<usize>, Stop> {
    let mut file = files::open_to_read(path)?;
    let (length, mut start) = (file.metadata()?.len(), [0; 5]);
    let is_sampled = length > 2 * END_BYTES && is_among(SAMPLES, path.extension().unwrap_or_default().as_bytes());
    allowance.check(if is_sampled { 2 * END_BYTES } else { length })?;
    let search =
        Search { keys, allowance, buffer_bytes: length.clamp(8 << 10, 256 << 10) as usize, errno: Cell::new(None) };
    let key = if let Form::Objects { hash_bytes } = form {
        search.packed(&file, Packing::Objects { hash_bytes })
    } else if is_sampled {
        let first = search.plain((&file).take(END_BYTES), 1);
        file.seek(SeekFrom::Start(length - END_BYTES))?;
        first.or_else(|| search.plain(file.take(END_BYTES), 1))
    } else {
        let packing = file.read_at(&mut start, 0).map(|read| Packing::of(path, &start[..read]))?;
        // The length is fixed, since a file may grow as fast as it is read.
        search.plain((&file).take(length), 1).or_else(|| search.packed(&file, packing?))
    };
    if key.is_none() {
        allowance.check(0)?;
        search.errno.get().map_or(Ok(()), |errno| Err(io::Error::from_raw_os_error(errno)))?;
    }
    Ok(key)
}

/// A stream that is damaged is searched as far as it goes, which is as far as the command could read it.
struct Search<'a> {
    keys: &'a [&'a [u8]],
    allowance: &'a Allowance,
    buffer_bytes: usize,
    /// A read has failed, which a decoder would take for damage.
    errno: Cell<Option<i32>>,
}

impl Search<'_> {
    fn packed(&self, mut file: &File, packing: Packing) -> Option<usize> {
        file.rewind().ok()?;
        // Input that unpacks to nothing must use the allowance up too.
        let source = self.charged(file, COST_OF_UNPACKING);
        let unpacked = |stream: &mut dyn Read| self.plain(stream, COST_OF_UNPACKING);
        match packing {
            Packing::Brotli => unpacked(&mut brotli::Decompressor::new(source, 8 << 10)),
            Packing::Gzip => unpacked(&mut flate2::bufread::MultiGzDecoder::new(source)),
            Packing::Objects { hash_bytes } => git::key_in_objects(source, self.keys, hash_bytes),
            Packing::Xz => unpacked(&mut lzma_rust2::XzReader::new_mem_limit(source, true, MAX_XZ_MEMORY_KIB)),
            Packing::Zstd => unpacked(&mut zstd::Decoder::with_buffer(source).ok()?),
            Packing::Zip => {
                let mut zip = zip::ZipArchive::new(BufReader::new(file)).ok()?;
                let mut members = (0..zip.len()).take_while(|_| self.allowance.spend(1 << 10).is_ok());
                members.find_map(|member| unpacked(&mut zip.by_index(member).ok()?))
            }
        }
    }

    fn plain(&self, stream: impl Read, cost: u64) -> Option<usize> {
        let (mut stream, mut scan) = (self.charged(stream, cost), Scan::new(self.keys.iter().copied()));
        while let Some(piece) = stream.fill_buf().ok().filter(|piece| !piece.is_empty() && !scan.has_found()) {
            let length = piece.len();
            scan.push(piece);
            stream.consume(length);
        }
        scan.finish()
    }

    fn charged<R: Read>(&self, stream: R, cost: u64) -> BufReader<Charged<'_, R>> {
        BufReader::with_capacity(self.buffer_bytes, Charged { stream, cost, search: self })
    }
}

/// Fails once the allowance is spent.
struct Charged<'a, R> {
    stream: R,
    /// Of each byte.
    cost: u64,
    search: &'a Search<'a>,
}

impl<R: Read> Read for Charged<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Search { allowance, errno, .. } = self.search;
        let length = self.stream.read(buffer).inspect_err(|error| errno.set(errno.get().or(error.raw_os_error())))?;
        allowance.spend(length as u64 * self.cost).map(|()| length).map_err(|Spent| io::ErrorKind::QuotaExceeded.into())
    }
}
