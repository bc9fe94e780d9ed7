//! Room for a body that is read whole.
//!
//! The allocator keeps a large block that another thread has freed, so bodies would take several times their limit. A
//! large one therefore gets pages of its own, which go back to the kernel when it is dropped.

use std::io;

use bytes::{BufMut, Bytes};
use memmap2::MmapMut;
use tokio::io::{AsyncRead, AsyncReadExt};

const MAX_ON_HEAP: usize = 2 << 20;

pub struct Buffer {
    store: Store,
    most: usize,
}

enum Store {
    Heap(Vec<u8>),
    /// With the bytes that are in use. Pages that were never written take no memory.
    Mapped(MmapMut, usize),
}

impl Buffer {
    pub fn new(most: usize) -> Self {
        Self { store: Store::Heap(Vec::new()), most }
    }

    /// Fails with `FileTooLarge` past the most that it may hold.
    pub fn extend(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.reserve(bytes.len())?;
        match &mut self.store {
            Store::Heap(heap) => heap.extend_from_slice(bytes),
            Store::Mapped(pages, used) => {
                pages[*used..][..bytes.len()].copy_from_slice(bytes);
                *used += bytes.len();
            }
        }
        Ok(())
    }

    /// Makes room for `count` more bytes, or fails like [`Self::extend`].
    pub fn reserve(&mut self, count: usize) -> io::Result<()> {
        let length = self.as_ref().len() + count;
        match &mut self.store {
            _ if length > self.most => return Err(io::ErrorKind::FileTooLarge.into()),
            Store::Heap(heap) if length <= MAX_ON_HEAP => heap.reserve(count),
            Store::Heap(heap) => {
                let mut pages = MmapMut::map_anon(self.most)?;
                // A fault for each small page would double the cost of the call. A kernel may lack large ones.
                #[cfg(target_os = "linux")]
                let _ = pages.advise(memmap2::Advice::HugePage);
                pages[..heap.len()].copy_from_slice(heap);
                self.store = Store::Mapped(pages, heap.len());
            }
            Store::Mapped(..) => {}
        }
        Ok(())
    }

    /// Reads into room that was reserved, until `count` bytes have come or `source` has ended. Returns how many came.
    pub async fn fill(&mut self, source: &mut (dyn AsyncRead + Send + Unpin), count: usize) -> io::Result<usize> {
        let mut left = count;
        while left > 0 {
            let read = match &mut self.store {
                Store::Heap(heap) => source.read_buf(&mut heap.limit(left)).await?,
                Store::Mapped(pages, used) => {
                    source.read(&mut pages[*used..][..left]).await.inspect(|read| *used += read)?
                }
            };
            if read == 0 {
                break;
            }
            left -= read;
        }
        Ok(count - left)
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

    #[tokio::test]
    async fn it_holds_what_it_was_given_up_to_its_limit() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut all = vec![0; 3 * MAX_ON_HEAP];
        random.fill(&mut all);
        for length in [0, 1, MAX_ON_HEAP, MAX_ON_HEAP + 1, all.len()] {
            for is_read in [false, true] {
                let mut buffer = Buffer::new(length);
                for piece in all[..length].chunks(random.usize(1..MAX_ON_HEAP * 2)) {
                    if is_read {
                        buffer.reserve(piece.len()).unwrap();
                        let mut longer = AsyncReadExt::chain(piece, &b"more"[..]);
                        assert_eq!(buffer.fill(&mut longer, piece.len()).await.unwrap(), piece.len());
                    } else {
                        buffer.extend(piece).unwrap();
                    }
                }
                assert_eq!(buffer.extend(b"x").unwrap_err().kind(), io::ErrorKind::FileTooLarge);
                assert!(Bytes::from(buffer) == all[..length]);
            }
        }
    }
}
