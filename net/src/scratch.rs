//! Buffers that belong to the thread, so that a connection which is waiting holds none.

use std::cell::RefCell;

pub const SIZE: usize = 64 * 1024;

thread_local! {
    /// One for each layer of a connection that reads at the same time.
    static SPARES: RefCell<Vec<Box<[u8]>>> = const { RefCell::new(Vec::new()) };
}

/// Lends [`SIZE`] bytes, which hold whatever was last read into them.
pub fn with<T>(work: impl FnOnce(&mut [u8]) -> T) -> T {
    let mut buffer = SPARES.with_borrow_mut(Vec::pop).unwrap_or_else(|| vec![0; SIZE].into());
    let result = work(&mut buffer);
    SPARES.with_borrow_mut(|spares| spares.push(buffer));
    result
}
