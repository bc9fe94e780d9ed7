//! Room for a body that is read whole.
//!
//! The allocator keeps a large block that another thread has freed, so bodies would take several times their limit. A
//! large one therefore gets pages of its own, which go back to the kernel when it is dropped.

use std::io::{self, Write};

use bytes::Bytes;
use memmap2::MmapMut;

/// Enough for the usual conversation, which is then never moved.
const MIN_ALLOCATION: usize = 256 << 10;
const MAX_ON_HEAP: usize = 2 << 20;

pub struct Buffer {
    store: Store,
    declared: Option<usize>,
    most: usize,
}

enum Store {
    Heap(Vec<u8>),
    /// With the bytes that are in use. Pages that were never written take no memory.
    Mapped(MmapMut, usize),
}

impl Buffer {
    /// A declared length is believed only in step with what arrives, so that a claim alone allocates little.
    pub fn new(declared: Option<usize>, most: usize) -> Self {
        Self { store: Store::Heap(Vec::new()), declared, most }
    }

    /// Fails with `FileTooLarge` past the most that it may hold.
    pub fn extend(&mut self, bytes: &[u8]) -> io::Result<()> {
        let length = self.as_ref().len() + bytes.len();
        match &mut self.store {
            _ if length > self.most => return Err(io::ErrorKind::FileTooLarge.into()),
            Store::Heap(heap) if length <= MAX_ON_HEAP => {
                if heap.capacity() < length {
                    let wanted = self.declared.unwrap_or(0).min(MIN_ALLOCATION.max(2 * heap.len()));
                    heap.reserve(wanted.saturating_sub(heap.len()));
                }
                heap.extend_from_slice(bytes);
            }
            Store::Heap(heap) => {
                let mut pages = MmapMut::map_anon(self.most)?;
                // A fault for each small page would double the cost of the call. A kernel may lack large ones.
                #[cfg(target_os = "linux")]
                let _ = pages.advise(memmap2::Advice::HugePage);
                let mut room = &mut pages[..];
                room.write_all(heap).and_then(|()| room.write_all(bytes))?;
                self.store = Store::Mapped(pages, length);
            }
            Store::Mapped(pages, used) => pages[std::mem::replace(used, length)..length].copy_from_slice(bytes),
        }
        Ok(())
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        match &self.store {
            Store::Heap(heap) => heap,
            Store::Mapped(pages, used) => &pages[..*used],
        }
    }
}

impl From<Buffer> for Bytes {
    fn from(buffer: Buffer) -> Self {
        Self::from_owner(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_it_was_given_up_to_its_limit() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut all = vec![0; 3 * MAX_ON_HEAP];
        random.fill(&mut all);
        for length in [0, 1, MAX_ON_HEAP, MAX_ON_HEAP + 1, all.len()] {
            for declared in [None, Some(length)] {
                let mut buffer = Buffer::new(declared, length);
                all[..length].chunks(random.usize(1..MAX_ON_HEAP * 2)).for_each(|piece| buffer.extend(piece).unwrap());
                assert_eq!(buffer.extend(b"x").unwrap_err().kind(), io::ErrorKind::FileTooLarge);
                assert!(Bytes::from(buffer) == all[..length]);
            }
        }
    }
}
