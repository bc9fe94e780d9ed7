//! A bounded record of what a stand-in saw.

use std::collections::VecDeque;

use parking_lot::Mutex;

const MAX_ENTRIES: usize = 4096;
const MAX_BYTES: usize = 128 << 20;

/// Past either limit the oldest entries are forgotten.
pub struct Journal<T> {
    enabled: bool,
    kept: Mutex<(VecDeque<(T, usize)>, usize)>,
}

impl<T: Clone> Journal<T> {
    pub fn new(enabled: bool) -> Self {
        Self { enabled, kept: Mutex::default() }
    }

    pub fn record(&self, entry: &T, size: usize) {
        if !self.enabled {
            return;
        }
        let (entries, bytes) = &mut *self.kept.lock();
        while (entries.len() >= MAX_ENTRIES || *bytes + size > MAX_BYTES)
            && let Some((_, oldest)) = entries.pop_front()
        {
            *bytes -= oldest;
        }
        entries.push_back((entry.clone(), size));
        *bytes += size;
    }

    pub fn entries(&self) -> Vec<T> {
        self.kept.lock().0.iter().map(|(entry, _)| entry.clone()).collect()
    }
}
