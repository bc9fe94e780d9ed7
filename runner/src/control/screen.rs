//! What `tollgate runs watch` shows, and what each key means. Nothing here does I/O.

use tollgate_policy::money::show_credits;
use tollgate_policy::network::{Hosts, Pattern};
use tollgate_policy::reservation::Exhausted;

use super::{Entry, RefusedHost, Request, Standing, State, Status, short_id};
use crate::inert;

/// The credits or turns that one key adds.
const STEP: u8 = 100;
const BAR_WIDTH: usize = 20;
const KEYS: &str = "↑↓ choose  a allow  d downloads only  + credits  t turns  x revoke  q quit";

const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";

/// A run, or one of its refused hosts. The cursor holds this and no line number, so that an agent cannot push another
/// host under it just before a key is pressed.
#[derive(Clone, PartialEq)]
struct Place {
    run: String,
    host: Option<String>,
}

struct Line {
    place: Option<Place>,
    colour: &'static str,
    text: String,
}

#[derive(Default)]
pub(super) struct Screen {
    runs: Vec<Status>,
    cursor: Option<Place>,
    /// Until then, the cursor goes from a run to its first host that can be allowed.
    has_moved: bool,
    is_confirming: bool,
    pub(super) message: String,
}

pub(super) struct Order {
    pub(super) run: String,
    pub(super) request: Request,
    /// What to say once it is carried out.
    pub(super) done: String,
}

impl Screen {
    pub(super) fn show(&mut self, runs: Vec<Status>) {
        self.runs = runs;
        let places = self.places();
        if !self.cursor.as_ref().is_some_and(|cursor| places.contains(cursor)) {
            // A key that was meant for a run that has just ended must not allow another's host.
            self.has_moved = self.cursor.is_some() && !places.is_empty();
            (self.cursor, self.is_confirming) = (places.into_iter().next(), false);
        }
        if let Some(Place { run, host: host @ None }) = self.cursor.as_mut().filter(|_| !self.has_moved) {
            let mut refusals = self.runs.iter().filter(|it| it.summary.id == *run).flat_map(|run| &run.refusals);
            *host = refusals.find(|refused| refused.now == Standing::Unlisted).map(|refused| refused.host.clone());
        }
    }

    pub(super) fn press(&mut self, key: &[u8]) -> Option<Order> {
        let (Place { run, host }, is_confirming) = (self.cursor.clone()?, std::mem::take(&mut self.is_confirming));
        self.message.clear();
        let (request, done) = match (key, host) {
            (b"y", _) if is_confirming => (Request::Revoke, "is revoked".to_owned()),
            (b"+" | b"=", _) => {
                (Request::TopUp { ai_credits: STEP.into(), turns: 0 }, format!("has {STEP} more AI credits"))
            }
            (b"t", _) => (Request::TopUp { ai_credits: 0.0, turns: STEP.into() }, format!("has {STEP} more turns")),
            (b"a", Some(host)) => (allowing_only(&host, false)?, format!("may reach {host}")),
            (b"d", Some(host)) => (allowing_only(&host, true)?, format!("may download from {host}")),
            _ => {
                match key {
                    b"j" | b"\x1b[B" | b"\x1bOB" => self.step(1),
                    b"k" | b"\x1b[A" | b"\x1bOA" => self.step(-1),
                    b"x" => self.is_confirming = true,
                    b"a" | b"d" => self.message = "Choose a refused host first.".to_owned(),
                    _ => {}
                }
                return None;
            }
        };
        Some(Order { done: format!("Run {} {done}.", short_id(&run)), run, request })
    }

    fn step(&mut self, by: isize) {
        let places = self.places();
        let now = places.iter().position(|place| Some(place) == self.cursor.as_ref()).unwrap_or(0);
        self.cursor = places.get(now.saturating_add_signed(by)).cloned().or(self.cursor.take());
        self.has_moved = true;
    }

    fn places(&self) -> Vec<Place> {
        let mut places: Vec<_> = self.lines().into_iter().filter_map(|line| line.place).collect();
        places.dedup();
        places
    }

    fn lines(&self) -> Vec<Line> {
        let waiting = || Line { place: None, colour: DIM, text: "You have no run on this machine yet.".to_owned() };
        self.runs.iter().flat_map(lines_of).chain(self.runs.is_empty().then(waiting)).collect()
    }

    /// For a pipe or a file.
    pub(super) fn plain(&self) -> String {
        self.lines().iter().map(|line| inert(&line.text) + "\n").collect()
    }

    /// Draws over what the terminal has, from its top.
    pub(super) fn drawn(&self, width: usize, height: usize) -> String {
        let (lines, width) = (self.lines(), width.max(20));
        let is_chosen = |line: &Line| line.place.is_some() && line.place == self.cursor;
        let chosen = lines.iter().position(is_chosen).unwrap_or(0);
        let note = match &self.cursor {
            Some(Place { run, .. }) if self.is_confirming => format!("Press y to end run {}.", short_id(run)),
            // The end of a name says whose it is, so it must be read before it is allowed.
            Some(Place { host: Some(host), .. }) if self.message.is_empty() && host.len() + 4 >= width => host.clone(),
            _ => self.message.clone(),
        };
        let room = height.saturating_sub(note.chars().count() / width + 2).max(1);
        let paint = |colour: &str, text: &str| format!("\x1b[{colour}m{}\x1b[0m\x1b[K", clipped(&inert(text), width));
        let shown = lines.iter().skip((chosen + 1).saturating_sub(room)).take(room);
        let shown =
            shown.map(|line| paint(line.colour, &format!("{} {}", if is_chosen(line) { '>' } else { ' ' }, line.text)));
        let body: String = shown.map(|line| line + "\r\n").collect();
        format!("\x1b[H{body}{}\x1b[K\r\n{}\x1b[J", inert(&note), paint(DIM, KEYS))
    }
}

/// The agent chose this name, so the names under it stay closed.
fn allowing_only(host: &str, download_only: bool) -> Option<Request> {
    let mut pattern: Pattern = host.parse().ok()?;
    if let Hosts::Domain(name) = pattern.hosts {
        pattern.hosts = Hosts::Exact(name);
    }
    Some(Request::Allow(vec![Entry { pattern: pattern.to_string(), ecosystem: None, download_only }]))
}

fn lines_of(run: &Status) -> Vec<Line> {
    let (summary, id) = (&run.summary, short_id(&run.summary.id));
    let place = |host: Option<&String>| Some(Place { run: summary.id.clone(), host: host.cloned() });
    let title = match run.state {
        State::Live => format!("{id}  {}  {}", run.program, run.folder),
        State::Suspended => format!("{id}  suspended"),
        State::Revoked => format!("{id}  revoked"),
    };
    let mut lines = vec![Line { place: place(None), colour: BOLD, text: title }];
    if run.state == State::Live {
        let is_out = |limit| summary.budget_exhausted == Some(limit);
        lines.push(gauge("AI credits", summary.ai_credits, summary.max_ai_credits, is_out(Exhausted::Credits)));
        lines.push(gauge(
            "turns",
            summary.turns as f64,
            summary.max_turns.map(|cap| cap as f64),
            is_out(Exhausted::Turns),
        ));
    }
    for RefusedHost { host, count, now } in &run.refusals {
        let (place, colour, remark) = match now {
            Standing::Unlisted => (place(Some(host)), RED, "refused"),
            Standing::DownloadOnly => (place(Some(host)), YELLOW, "downloads only"),
            Standing::Open => (place(Some(host)), GREEN, "now allowed"),
            Standing::Closed(why) => (None, DIM, why.as_str()),
        };
        lines.push(Line { place, colour, text: format!("  {host} ×{count}: {remark}") });
    }
    lines
}

fn gauge(unit: &str, used: f64, cap: Option<f64>, is_out: bool) -> Line {
    let filled = cap.map_or(0, |cap| ((used / cap * BAR_WIDTH as f64).ceil() as usize).min(BAR_WIDTH));
    let (bar, used) = ("█".repeat(filled) + &"░".repeat(BAR_WIDTH - filled), show_credits(used));
    let cap = cap.map(|cap| format!(" of {}", show_credits(cap))).unwrap_or_default();
    let (colour, remark) = if is_out { (RED, ": out of budget") } else { ("", "") };
    Line { place: None, colour, text: format!("  {bar} {used}{cap} {unit}{remark}") }
}

fn clipped(text: &str, width: usize) -> String {
    if text.chars().count() < width { text.to_owned() } else { text.chars().take(width - 2).chain(['…']).collect() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn run_refused(hosts: &[&str]) -> Vec<Status> {
        let refusals = Vec::from_iter(hosts.iter().map(|host| json!({ "host": host, "count": 1, "now": "unlisted" })));
        vec![serde_json::from_value(json!({ "id": "abcdefgh", "refusals": refusals })).unwrap()]
    }

    #[test]
    fn a_key_allows_the_very_host_that_was_chosen_whatever_has_come_since() {
        let mut screen = Screen::default();
        screen.show(run_refused(&["good.example"]));
        screen.show(run_refused(&["evil.example", "good.example"]));
        let order = screen.press(b"a").unwrap();
        assert_eq!(json!(order.request)["allow"][0]["pattern"], "=good.example");
    }

    #[test]
    fn a_long_name_is_shown_whole_while_it_is_chosen() {
        let (mut screen, host) = (Screen::default(), format!("good.example.{}.evil.example", "a".repeat(60)));
        screen.show(run_refused(&[&host]));
        assert!(screen.drawn(40, 10).contains(&host));
    }

    #[test]
    fn revoking_takes_two_keys_in_a_row() {
        let mut screen = Screen::default();
        screen.show(run_refused(&[]));
        assert!([b"y", b"x", b"j", b"y", b"x"].iter().all(|key| screen.press(*key).is_none()));
        assert!(matches!(screen.press(b"y").unwrap().request, Request::Revoke));
    }
}
