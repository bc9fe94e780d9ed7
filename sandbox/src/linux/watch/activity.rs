//! Decides, from a file's events alone, whether anybody but its writers may have read it.

use rustix::fs::inotify::ReadFlags;

/// What has happened to a file since it was last known to hold no secret.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Activity {
    opens: i64,
    /// Reads, and closes by somebody who could only read.
    reads: i64,
    idle_closes: i64,
    /// Closes by somebody who wrote.
    saves: i64,
    writes: i64,
    open_now: u32,
    /// Two have had it open at once.
    pub was_shared: bool,
    /// Somebody has made or changed the file, and not closed it since.
    pub is_being_written: bool,
}

impl Activity {
    pub(super) fn note(&mut self, event: ReadFlags) {
        let is = |kinds| event.intersects(kinds);
        self.opens += i64::from(is(ReadFlags::OPEN));
        self.reads += i64::from(is(ReadFlags::ACCESS | ReadFlags::CLOSE_NOWRITE));
        self.idle_closes += i64::from(is(ReadFlags::CLOSE_NOWRITE));
        if is(ReadFlags::OPEN) {
            (self.open_now, self.was_shared) = (self.open_now.saturating_add(1), self.was_shared || self.is_open());
        } else if is(ReadFlags::CLOSE_WRITE | ReadFlags::CLOSE_NOWRITE) {
            self.open_now = self.open_now.saturating_sub(1);
        }
        if is(ReadFlags::CREATE | ReadFlags::MODIFY) {
            (self.writes, self.is_being_written) = (self.writes + 1, true);
        } else if is(ReadFlags::CLOSE_WRITE) && self.is_being_written {
            (self.saves, self.is_being_written) = (self.saves + 1, false);
        }
    }

    /// Tollgate itself opened the file, and caused this many `reads`.
    pub(super) fn excuse(&mut self, reads: u8) {
        self.opens -= 1;
        self.reads -= i64::from(reads);
    }

    /// What came up to `earlier` no longer counts.
    pub(super) fn forget(&mut self, earlier: &Self) {
        // A writer who is still at work still needs its open, or it would explain another's.
        self.opens -= earlier.opens - earlier.opens.clamp(0, i64::from(earlier.is_being_written));
        self.reads -= earlier.reads;
        self.saves -= earlier.saves;
        self.writes -= earlier.writes;
    }

    pub(super) fn is_explained(&self) -> bool {
        self.reads <= 0 && self.opens <= self.writers()
    }

    fn writers(&self) -> i64 {
        self.saves + i64::from(self.is_being_written)
    }

    /// Whether anybody but the one who saved the file may have written to it.
    pub(super) fn has_other_writer(&self) -> bool {
        self.writers() > 1 || self.opens - self.idle_closes > 1
    }

    pub(super) fn has_writes(&self) -> bool {
        self.writes > 0
    }

    pub(super) fn is_open(&self) -> bool {
        self.open_now > 0 || self.is_being_written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter for each event: Create, Open, Access, Modify, close after Writing or Not, and Tollgate's excuse.
    fn is_explained(events: &str) -> bool {
        let mut activity = Activity::default();
        for letter in events.chars() {
            let kinds = [
                ReadFlags::CREATE,
                ReadFlags::OPEN,
                ReadFlags::ACCESS,
                ReadFlags::MODIFY,
                ReadFlags::CLOSE_WRITE,
                ReadFlags::CLOSE_NOWRITE,
            ];
            match "COAMWN".find(letter) {
                Some(index) => activity.note(kinds[index]),
                None => activity.excuse(2),
            }
        }
        activity.is_explained()
    }

    #[test]
    fn writers_and_tollgate_explain_their_own_opens() {
        for events in ["CO", "COMW", "COMMOANTMW", "COMWOMW", "COMWOANTOANT", "MW"] {
            assert!(is_explained(events), "{events}");
        }
    }

    #[test]
    fn any_other_open_or_read_is_unexplained() {
        // The kernel merges like events, so in the last two a second open has left no event of its own.
        for events in ["COMWO", "COMWOW", "COMWON", "COMWOANTO", "COMOANTOMW", "COMAW", "COMWN"] {
            assert!(!is_explained(events), "{events}");
        }
    }
}
