//! A client for which a broken connection is an outcome like any other.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use super::mix::{Call, Habit};
use crate::support::PATIENCE;

/// Keeps its connection from call to call.
pub(super) struct Caller {
    address: SocketAddr,
    connection: Option<BufReader<TcpStream>>,
}

impl Caller {
    pub(super) fn to(address: SocketAddr) -> Self {
        Self { address, connection: None }
    }

    /// The code of a refusal, or else what became of the call.
    pub(super) fn make(&mut self, call: &Call, token: &str) -> String {
        self.exchange(call, token).unwrap_or_else(|error| {
            assert!(error.kind() != io::ErrorKind::WouldBlock, "a call hung: {call:?}");
            if error.kind() == io::ErrorKind::ConnectionRefused {
                // Its replica is starting again.
                thread::sleep(Duration::from_millis(100));
            }
            "broken".into()
        })
    }

    fn exchange(&mut self, call: &Call, token: &str) -> io::Result<String> {
        let mut stream =
            self.connection.take().map_or_else(|| TcpStream::connect(self.address).map(BufReader::new), Ok)?;
        stream.get_ref().set_read_timeout(Some(PATIENCE))?;
        let request = call.request(token);
        let sent = if call.habit == Habit::LeavesInUpload { request.len() - 9 } else { request.len() };
        stream.get_mut().write_all(&request.as_bytes()[..sent])?;
        match call.habit {
            Habit::LeavesInUpload | Habit::LeavesAtOnce => return Ok("hung up".into()),
            Habit::LeavesInReply => return line(&mut stream).map(|_| "hung up".into()),
            Habit::Pauses(pause) => thread::sleep(pause),
            Habit::Reads => {}
        }

        let mut outcome = format!("status {}", line(&mut stream)?.split(' ').nth(1).unwrap());
        let mut length = None;
        while let Some((name, value)) = line(&mut stream)?.split_once(": ") {
            match name {
                "content-length" => length = value.parse().ok(),
                "x-tollgate-refusal" => outcome = value.into(),
                _ => {}
            }
        }
        match length {
            Some(length) => skip(&mut stream, length)?,
            None => loop {
                let size = u64::from_str_radix(&line(&mut stream)?, 16).unwrap();
                skip(&mut stream, size + 2)?;
                if size == 0 {
                    break;
                }
            },
        }
        self.connection = Some(stream);
        Ok(outcome)
    }
}

fn line(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    line.strip_suffix("\r\n").map(String::from).ok_or(io::ErrorKind::UnexpectedEof.into())
}

fn skip(stream: &mut impl Read, count: u64) -> io::Result<()> {
    let skipped = io::copy(&mut stream.take(count), &mut io::sink())?;
    if skipped == count { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
