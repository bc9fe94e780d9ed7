//! A shell in the sandbox that runs one step at a time, so that an engine's set-up, its run and each resumption share
//! one home folder and one time limit.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

use tollgate_proxy::random_text;
use tollgate_sandbox::Spec;

/// A longer line arrives in pieces.
const MAX_LINE_BYTES: u64 = 32 << 20;
const LINES_AHEAD: usize = 16;
const TICK: Duration = Duration::from_millis(250);

pub(super) enum Output {
    Stdout(String),
    Stderr(String),
    /// The step ended with this status.
    Done(u8),
    /// Nothing happened for a moment.
    Quiet,
    /// The sandbox has ended.
    Gone,
}

pub(super) struct Shell {
    input: Option<PipeWriter>,
    output: Receiver<Output>,
    marker: String,
}

impl Shell {
    /// Makes a shell the command of `spec`.
    pub(super) fn attach(spec: &mut Spec) -> io::Result<Self> {
        let ((stdin, input), (stdout, its_stdout), (stderr, its_stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        spec.command = vec!["/bin/sh".into()];
        (spec.stdin, spec.stdout, spec.stderr) = (Some(stdin.into()), Some(its_stdout.into()), Some(its_stderr.into()));
        let (sender, output) = mpsc::sync_channel(LINES_AHEAD);
        let marker = format!("tollgate-step-{}:", random_text(24));
        forward(stderr, sender.clone(), |line| vec![Output::Stderr(line)])?;
        let ours = marker.clone();
        forward(stdout, sender, move |line| {
            match line.rsplit_once(&ours).and_then(|(rest, status)| Some((rest, status.parse().ok()?))) {
                Some(("", status)) => vec![Output::Done(status)],
                Some((rest, status)) => vec![Output::Stdout(rest.to_owned()), Output::Done(status)],
                None => vec![Output::Stdout(line)],
            }
        })?;
        Ok(Self { input: Some(input), output, marker })
    }

    /// `redirections` is shell text. While a step runs, a signal reaches it too, and the shell waits for it to end.
    pub(super) fn start(&mut self, folder: &str, words: &[String], redirections: &str) {
        let words: Vec<_> = words.iter().map(|word| quote(word)).collect();
        let step = format!(
            "{{ trap 'exit 129' HUP; trap 'exit 130' INT; trap 'exit 143' TERM; (cd {} && exec {}) {redirections}; \
             s=$?; trap - HUP INT TERM; echo {}$s; }}\n",
            quote(folder),
            words.join(" "),
            self.marker
        );
        // If the shell is gone, `next` says so.
        let _ = self.input.as_mut().map(|input| input.write_all(step.as_bytes()));
    }

    pub(super) fn next(&self) -> Output {
        self.output.recv_timeout(TICK).unwrap_or_else(|error| match error {
            RecvTimeoutError::Timeout => Output::Quiet,
            RecvTimeoutError::Disconnected => Output::Gone,
        })
    }

    /// With no more steps to read, the shell exits, and the sandbox ends.
    pub(super) fn close(&mut self) {
        self.input = None;
    }
}

fn forward(
    stream: PipeReader,
    sender: SyncSender<Output>,
    meaning: impl Fn(String) -> Vec<Output> + Send + 'static,
) -> io::Result<()> {
    let reading = move || {
        let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
        while stream.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            let text = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(&line)).into_owned();
            meaning(text).into_iter().for_each(|output| drop(sender.send(output)));
            line.clear();
        }
    };
    thread::Builder::new().spawn(reading).map(drop)
}

pub fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
