//! Takes an engine through its steps: a look at its flags, set-up, the run, and resumptions.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use tollgate_engines::launch::{Launch, PROMPT_FILE};
use tollgate_engines::trace::{Ending, Event, Outcome, Transcript};
use tollgate_engines::{Definition, Harness};
use tollgate_policy::Code;
use tollgate_proxy::Run;
use tollgate_sandbox::Handle;

use super::record::Record;
use super::shell::{Output, Shell};
use crate::Failure;

pub(super) const RESUME_FILE: &str = "/run/tollgate/engine/resume.md";
pub(super) const RESUME_PROMPT: &str = "A provider error interrupted you. Carry on with the task from where you were.";
/// How long an engine may go on after its budget has ended, with no call getting through.
const BUDGET_GRACE: Duration = Duration::from_secs(5);
const MAX_STEP_OUTPUT: usize = 1 << 20;

pub(super) struct Driver<'a> {
    pub(super) definition: &'a Definition,
    pub(super) launch: &'a Launch,
    pub(super) harness: &'a Harness,
    pub(super) folder: &'a str,
    pub(super) check_flags: bool,
    pub(super) run: &'a Run,
    pub(super) sandbox: &'a OnceLock<Handle>,
    pub(super) shell: Shell,
    pub(super) record: &'a mut Record,
}

/// How the last start of the engine ended, and its status unless it was stopped.
pub(super) type Attempt = (Ending, Option<u8>);

impl Driver<'_> {
    /// `None`: the sandbox ended before the engine started.
    pub(super) fn drive(mut self) -> Result<Option<Attempt>, Failure> {
        let attempt = self.prepare().map(|ready| ready.then(|| self.attempts()));
        self.shell.close();
        self.wait();
        attempt
    }

    fn prepare(&mut self) -> Result<bool, Failure> {
        let (launch, name) = (self.launch, self.definition.name());
        if self.check_flags && !launch.help.is_empty() {
            let Some((status, help)) = self.step(&launch.help) else { return Ok(false) };
            let missing = launch.missing_from(&help).join(", ");
            if status != 0 {
                return Err(Failure::usage(format!("{name} does not start: {}", super::record::tail(&help))));
            } else if !missing.is_empty() {
                return Err(Failure::usage(format!(
                    "this version of {name} lacks {missing}, which these settings need. Use the pinned version."
                )));
            }
        }
        for words in &launch.setup {
            let Some((status, output)) = self.step(words) else { return Ok(false) };
            if status != 0 {
                return Err(Failure::usage(format!("{name} could not be set up: {}", super::record::tail(&output))));
            }
        }
        Ok(true)
    }

    fn attempts(&mut self) -> Attempt {
        let launch = self.launch;
        let refusals = |run: &Run| -> u64 {
            let refused = run.summary().calls_refused;
            refused
                .iter()
                .filter(|(code, _)| Code::named(code) != Code::RateLimited)
                .map(|(_, refusal)| refusal.count)
                .sum()
        };
        let mut attempt = self.attempt(&launch.command, if launch.prompt_on_stdin { PROMPT_FILE } else { "/dev/null" });
        for retry in 0.. {
            let may_help = attempt.0.transient && attempt.1.is_some() && refusals(self.run) == 0;
            let Some(delay) = self.harness.delay(retry).filter(|_| may_help && !launch.resume_args.is_empty()) else {
                break;
            };
            eprintln!("tollgate: the provider failed; resuming in {}", humantime::format_duration(delay));
            if self.step(&["sleep".into(), delay.as_secs_f64().to_string()]).is_none() {
                break;
            }
            self.record.event(&Event::Resume { attempt: retry + 2 });
            attempt = self.attempt(&[&*launch.command, &launch.resume_args].concat(), RESUME_FILE);
        }
        attempt
    }

    fn attempt(&mut self, command: &[String], input: &str) -> Attempt {
        let mut transcript = Transcript::new(self.definition);
        let mut watchdog = Watchdog { last_output: Instant::now(), checked: Instant::now(), stalled: None };
        self.shell.start(self.folder, command, &format!("<{input}"));
        let status = loop {
            match self.shell.next() {
                Output::Stdout(line) => {
                    watchdog.last_output = Instant::now();
                    self.record.stdout(&line);
                    transcript.read(&line).iter().for_each(|event| self.record.event(event));
                }
                Output::Stderr(line) => self.record.stderr(&line),
                Output::Done(status) => break Some(status),
                Output::Gone => break None,
                Output::Quiet => {}
            }
            let lingers = transcript.has_ended() && watchdog.last_output.elapsed() > self.harness.patience();
            if let Some(sandbox) = self.sandbox.get().filter(|_| lingers || watchdog.is_past_budget(self.run)) {
                eprintln!("tollgate: {} did not exit by itself, and is being stopped", self.definition.name());
                sandbox.kill();
                self.wait();
                break None;
            }
        };
        let (events, ending) = transcript.finish(status);
        events.iter().for_each(|event| self.record.event(event));
        let stopped_after_success = status.is_none() && ending.outcome == Outcome::Ok;
        (ending, if stopped_after_success { Some(0) } else { status })
    }

    /// Runs a command other than the engine itself, and returns its status and output.
    fn step(&mut self, words: &[String]) -> Option<(u8, String)> {
        self.shell.start(self.folder, words, "</dev/null 2>&1");
        self.wait()
    }

    fn wait(&mut self) -> Option<(u8, String)> {
        let mut output = String::new();
        loop {
            match self.shell.next() {
                Output::Stdout(line) if output.len() < MAX_STEP_OUTPUT => output.extend([&line, "\n"]),
                Output::Stderr(line) => self.record.stderr(&line),
                Output::Done(status) => return Some((status, output)),
                Output::Gone => return None,
                Output::Stdout(_) | Output::Quiet => {}
            }
        }
    }
}

struct Watchdog {
    last_output: Instant,
    checked: Instant,
    /// Since when the budget has been spent, at this count of turns.
    stalled: Option<(Instant, u64)>,
}

impl Watchdog {
    fn is_past_budget(&mut self, run: &Run) -> bool {
        if self.checked.elapsed() < Duration::from_secs(1) {
            return false;
        }
        self.checked = Instant::now();
        let summary = run.summary();
        // A call that was too dear may be followed by cheaper ones.
        let is_stalled = summary.budget_exhausted.is_some() && summary.reserved_ai_credits == 0.0;
        let earlier = self.stalled.filter(|(_, turns)| *turns == summary.turns);
        self.stalled = is_stalled.then(|| earlier.unwrap_or((self.checked, summary.turns)));
        self.stalled.is_some_and(|(since, _)| since.elapsed() >= BUDGET_GRACE)
    }
}
