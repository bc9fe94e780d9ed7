//! The files that are searched while the command runs, and which of them it may have read already.
//!
//! The kernel queues the event of an open before that open returns, so whoever asks after reading the command's bytes
//! knows in time.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    path::PathBuf,
};

use parking_lot::Mutex;
use rustix::fs::inotify::{ReadFlags, WatchFlags};

use super::queue::Queue;
use crate::linux::{backlog::Form, files};

/// Each takes a descriptor and a watch. The smallest of any further files count as opened from the start.
const MAX_WATCHED: usize = 1024;

pub(in crate::linux) struct Item {
    pub path: PathBuf,
    pub form: Form,
    /// Open since before the start, so that the command cannot move it out of reach, and our own open is not heard.
    pub file: Mutex<Option<File>>,
}

pub(in crate::linux) struct Unsearched {
    /// Smallest first. The sets below have positions in this.
    items: Vec<Item>,
    queue: Option<Queue>,
    left: Mutex<Left>,
}

#[derive(Default)]
struct Left {
    opened: BTreeSet<usize>,
    /// Each with its watch.
    unopened: BTreeMap<usize, i32>,
}

impl Unsearched {
    pub(in crate::linux) fn watch(smallest_first: Vec<(PathBuf, Form)>) -> Self {
        let unwatched = smallest_first.len().saturating_sub(MAX_WATCHED);
        let items = Vec::from_iter(smallest_first.into_iter().enumerate().map(|(index, (path, form))| {
            let opened = (index >= unwatched).then(|| files::open_regular(&path).ok()).flatten();
            Item { path, form, file: opened.map(|(file, _)| file).into() }
        }));
        let (queue, mut left) = (Queue::new().ok(), Left::default());
        for (index, item) in items.iter().enumerate() {
            let watch = |(queue, file): (&Queue, &File)| queue.watch(&files::handle_of(file), WatchFlags::OPEN).ok();
            match queue.as_ref().zip(item.file.lock().as_ref()).and_then(watch) {
                Some(watch) => _ = left.unopened.insert(index, watch),
                None => _ = left.opened.insert(index),
            }
        }
        Self { items, queue, left: left.into() }
    }

    /// A file that may have been opened up to now, and has not been searched to its end.
    pub(in crate::linux) fn awaited(&self) -> Option<&Item> {
        self.first_opened().map(|index| &self.items[index])
    }

    /// The file to search now, with its position. Those that are awaited come first.
    pub(in crate::linux) fn next(&self) -> Option<(usize, &Item)> {
        let index = self.first_opened().or_else(|| self.left.lock().unopened.keys().next().copied())?;
        Some((index, &self.items[index]))
    }

    pub(in crate::linux) fn clear(&self, index: usize) {
        let left = &mut *self.left.lock();
        left.opened.remove(&index);
        left.unopened.remove(&index);
    }

    pub(in crate::linux) fn paths(&self) -> Vec<PathBuf> {
        let left = self.left.lock();
        left.opened.iter().chain(left.unopened.keys()).map(|index| self.items[*index].path.clone()).collect()
    }

    fn first_opened(&self) -> Option<usize> {
        let Left { opened, unopened } = &mut *self.left.lock();
        if let Some(queue) = self.queue.as_ref().filter(|_| !unopened.is_empty()) {
            let events =
                queue.take().ok().filter(|all| !all.iter().any(|it| it.kind.contains(ReadFlags::QUEUE_OVERFLOW)));
            let heard = events.map(|events| BTreeSet::from_iter(events.iter().map(|event| event.watch)));
            // If events were lost, any file may have been opened.
            let is_opened = |_: &usize, watch: &mut i32| heard.as_ref().is_none_or(|heard| heard.contains(watch));
            opened.extend(unopened.extract_if(.., is_opened).map(|(index, _)| index));
        }
        opened.first().copied()
    }
}
