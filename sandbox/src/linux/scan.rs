//! Looks for keys in a stream of any length. There is no I/O here.

use memchr::memmem::Finder;

/// Small pieces are gathered up to this size, since each search reads the overlap again.
const WINDOW_BYTES: usize = 64 << 10;

pub(super) struct Scan<'a> {
    keys: Vec<Finder<'a>>,
    window: Vec<u8>,
    found: Option<usize>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(keys: impl Iterator<Item = &'a [u8]>) -> Self {
        Self { keys: keys.map(Finder::new).collect(), window: Vec::new(), found: None }
    }

    pub(super) fn push(&mut self, piece: &[u8]) {
        self.window.extend_from_slice(piece);
        if self.window.len() >= WINDOW_BYTES {
            self.search();
            let overlap = self.keys.iter().map(|key| key.needle().len()).max().unwrap_or_default();
            self.window.drain(..self.window.len().saturating_sub(overlap));
        }
    }

    pub(super) fn has_found(&self) -> bool {
        self.found.is_some()
    }

    /// Which key the stream held. The next stream starts afresh.
    pub(super) fn finish(&mut self) -> Option<usize> {
        self.search();
        self.window.clear();
        self.found.take()
    }

    fn search(&mut self) {
        self.found = self.found.or_else(|| self.keys.iter().position(|key| key.find(&self.window).is_some()));
    }
}

#[test]
fn a_key_is_found_wherever_the_window_ends() {
    let mut scan = Scan::new([&b"other"[..], b"the-key"].into_iter());
    for cut in 0..=7 {
        let (start, end) = b"the-key".split_at(cut);
        [&[&[0; WINDOW_BYTES], start].concat(), end, &[0; WINDOW_BYTES]].iter().for_each(|piece| scan.push(piece));
        assert_eq!((scan.finish(), scan.finish()), (Some(1), None));
    }
}
