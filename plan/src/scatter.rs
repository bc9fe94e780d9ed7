//! Numbers that look random and depend on a seed alone.

use ring::digest::{SHA256, digest};

/// Below `range`. A seed gives four that are independent, chosen by `slot`.
pub fn scatter(seed: &str, slot: usize, range: u64) -> u64 {
    let hash = digest(&SHA256, seed.as_bytes());
    u64::from_be_bytes(hash.as_ref().as_chunks().0[slot]) % range.max(1)
}
