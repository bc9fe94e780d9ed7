//! A real Valkey server for tests and benchmarks, on a loopback port of its own. `.ci/install valkey` fetches it.

mod sentinel;

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, thread};

pub use self::sentinel::Replicated;

pub struct Valkey {
    command: Command,
    address: SocketAddr,
    process: Child,
}

impl Valkey {
    /// Keeps its data in `folder`, with the settings that the ledger asks for and then `flags`. Stops on drop.
    pub fn start(folder: &Path, flags: &[&str]) -> io::Result<Self> {
        let launch = |_| {
            let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
            let mut command = Command::new(program());
            command.args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--dir"]).arg(folder);
            command.args(["--appendonly", "yes", "--save", "", "--enable-debug-command", "local"]).args(flags);
            Ok(Self { process: launch(&mut command)?, command, address })
        };
        // Another test may take the port first.
        launch(None).or_else(|error: io::Error| launch(Some(error)))
    }

    /// Loses all that came after the last `SAVE`.
    pub fn restart_from_snapshot(&mut self) -> io::Result<()> {
        self.command.args(["--appendonly", "no"]);
        self.restart()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// On the same port and data.
    pub fn restart(&mut self) -> io::Result<()> {
        self.kill();
        self.process = launch(&mut self.command)?;
        Ok(())
    }

    /// Runs a command, and fails if the server answers with an error.
    pub fn command(&self, words: &[impl AsRef<str>]) -> io::Result<()> {
        self.text(words).map(drop)
    }

    /// The answer to a command, with a line for each item of a list.
    pub fn text(&self, words: &[impl AsRef<str>]) -> io::Result<String> {
        let bulk = words.iter().map(|word| format!("${}\r\n{}\r\n", word.as_ref().len(), word.as_ref()));
        let mut stream = TcpStream::connect(self.address)?;
        stream.write_all(format!("*{}\r\n{}", words.len(), bulk.collect::<String>()).as_bytes())?;
        read_answer(&mut BufReader::new(stream))
    }
}

impl Drop for Valkey {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read_answer(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    let (kind, rest) = line.trim_end().split_at_checked(1).ok_or(io::ErrorKind::UnexpectedEof)?;
    match (kind, rest.parse::<usize>()) {
        ("-", _) => Err(io::Error::other(line)),
        ("*", Ok(items)) => (0..items).map(|_| read_answer(stream).map(|item| item + "\n")).collect(),
        ("$", Ok(length)) => {
            let mut bytes = vec![0; length + 2];
            stream.read_exact(&mut bytes)?;
            Ok(String::from_utf8_lossy(&bytes[..length]).into_owned())
        }
        _ => Ok(rest.to_owned()),
    }
}

fn program() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = || variable("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"));
    variable("TOLLGATE_TOOLS").unwrap_or_else(|| cache().join("tollgate-tools")).join("valkey/bin/valkey-server")
}

/// Returns once the server has loaded its data and listens.
fn launch(command: &mut Command) -> io::Result<Child> {
    let mut process = command
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot start valkey-server: {error}; run .ci/install valkey")))?;
    let mut log = BufReader::new(process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
    let mut seen = String::new();
    while !seen.contains("Ready to accept connections") && !seen.contains("+monitor") {
        if log.read_line(&mut seen)? == 0 {
            process.wait()?;
            return Err(io::Error::other(format!("valkey-server stopped: {seen}")));
        }
    }
    thread::spawn(move || io::copy(&mut log, &mut io::sink()));
    Ok(process)
}
