//! Server-sent events: finding their edges, and handing the data of those that matter to the scanner.

use memchr::{memchr2, memchr2_iter, memrchr2};

use super::scan::Scanner;
use super::shape::{MAX_NEEDLES, needles};
use super::tally::Tally;
use crate::Dialect;

pub(crate) const DATA: &[u8] = b"data:";

/// Whether the second byte begins the line end of a blank line. Lines end in LF, CRLF or CR.
fn ends_event(pair: &[u8]) -> bool {
    matches!(pair, b"\n\n" | b"\n\r" | b"\r\r")
}

/// The offset after the line end that begins at `at`.
fn after_line_end(bytes: &[u8], at: usize) -> usize {
    at + if bytes[at..].starts_with(b"\r\n") { 2 } else { 1 }
}

/// The offset after the first blank line.
pub(crate) fn first_event_end(bytes: &[u8]) -> Option<usize> {
    let at = memchr2_iter(b'\n', b'\r', bytes).find(|&at| at > 0 && ends_event(&bytes[at - 1..=at]))?;
    Some(after_line_end(bytes, at))
}

/// The offset after the last blank line.
pub(crate) fn last_event_end(bytes: &[u8]) -> Option<usize> {
    if bytes.ends_with(b"\n\n") {
        return Some(bytes.len());
    }
    let mut at = bytes.len();
    loop {
        at = memrchr2(b'\n', b'\r', &bytes[..at]).filter(|&at| at > 0)?;
        if ends_event(&bytes[at - 1..=at]) {
            return Some(after_line_end(bytes, at));
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    BetweenEvents,
    /// This many bytes into a line, all of which fit `data:`.
    LineStart(usize),
    Data,
    OtherLine,
}

#[derive(Default)]
pub(super) struct Events {
    state: State,
    after_cr: bool,
}

impl Events {
    /// Nothing is buffered: an event that the slice cuts short is scanned, in case it turns out to matter.
    pub(super) fn feed(&mut self, bytes: &[u8], scanner: &mut Scanner, tally: &mut Tally) {
        let mut hits = [None; MAX_NEEDLES];
        let mut at = 0;
        while at < bytes.len() {
            if self.state == State::BetweenEvents && !tally.needs_every_event() {
                at = next_event_that_matters(tally.dialect, bytes, at, &mut hits);
            }
            at += self.read_event(&bytes[at..], scanner, tally);
        }
    }

    /// Reads to the end of the event or of the slice, and returns how far that was.
    fn read_event(&mut self, bytes: &[u8], scanner: &mut Scanner, tally: &mut Tally) -> usize {
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            let after_cr = std::mem::replace(&mut self.after_cr, byte == b'\r');
            match (self.state, byte) {
                (_, b'\n') if after_cr => {}
                (State::BetweenEvents | State::LineStart(0), b'\n' | b'\r') => {
                    scanner.reset();
                    self.state = State::BetweenEvents;
                    return at + 1;
                }
                (state, b'\n' | b'\r') => {
                    if state == State::Data {
                        scanner.feed(b"\n", tally);
                    }
                    self.state = State::LineStart(0);
                }
                (State::BetweenEvents, _) => {
                    self.state = State::LineStart(0);
                    continue;
                }
                (State::LineStart(fitted), _) if byte != DATA[fitted] => self.state = State::OtherLine,
                (State::LineStart(fitted), _) => {
                    self.state = if fitted + 1 == DATA.len() { State::Data } else { State::LineStart(fitted + 1) };
                }
                (state, _) => {
                    let end = memchr2(b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |length| at + length);
                    if state == State::Data {
                        scanner.feed(&bytes[at..end], tally);
                    }
                    at = end;
                    continue;
                }
            }
            at += 1;
        }
        at
    }
}

/// The start of the next event that holds a needle or is unfinished. `hits` keeps each needle's next place.
fn next_event_that_matters(dialect: Dialect, bytes: &[u8], from: usize, hits: &mut [Option<usize>]) -> usize {
    let mut nearest = bytes.len();
    for (needle, hit) in needles(dialect).iter().zip(hits) {
        let search = || needle.find(&bytes[from..]).map_or(bytes.len(), |at| from + at);
        nearest = nearest.min(*hit.insert(hit.filter(|&hit| hit >= from).unwrap_or_else(search)));
    }
    let passed = &bytes[from..nearest];
    let mut start = last_event_end(passed).unwrap_or(0);
    // Every Gemini event has running counts, of which only the latest matter.
    if dialect == Dialect::Gemini {
        start = last_event_end(passed[..start].trim_ascii_end()).unwrap_or(0);
    }
    from + start
}
