//! A client for which a broken connection is an outcome like any other.

use std::io;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::mix::{Call, Habit};
use crate::common::http::Connection;
use crate::support::PATIENCE;

/// Keeps its connection from call to call.
pub(super) struct Caller {
    port: u16,
    connection: Option<Connection>,
}

impl Caller {
    pub(super) fn to(port: u16) -> Self {
        Self { port, connection: None }
    }

    /// The code of a refusal, or else what became of the call.
    pub(super) async fn make(&mut self, call: &Call, token: &str) -> String {
        match timeout(PATIENCE, self.exchange(call, token)).await.unwrap_or_else(|_| panic!("a call hung: {call:?}")) {
            Ok(outcome) => {
                // Otherwise a round would use up its calls within one fail-over.
                if outcome == "ledger_unavailable" {
                    sleep(Duration::from_millis(500)).await;
                }
                outcome
            }
            Err(error) => {
                if error.kind() == io::ErrorKind::ConnectionRefused {
                    // Its replica is starting again.
                    sleep(Duration::from_millis(100)).await;
                }
                "broken".into()
            }
        }
    }

    async fn exchange(&mut self, call: &Call, token: &str) -> io::Result<String> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(self.port).await?,
        };
        let request = call.request(token);
        let held_back = if matches!(call.habit, Habit::LeavesInUpload | Habit::StallsInUpload(_)) { 9 } else { 0 };
        let (first, rest) = request.as_bytes().split_at(request.len() - held_back);
        connection.write(first).await?;
        connection.pause = Duration::ZERO;
        match call.habit {
            Habit::LeavesInUpload | Habit::LeavesAtOnce => return Ok("hung up".into()),
            Habit::LeavesInReply => return connection.head().await.map(|_| "hung up".into()),
            Habit::StallsInUpload(pause) | Habit::ReadsLate(pause) => sleep(pause).await,
            Habit::ReadsSlowly(pause) => connection.pause = pause,
            Habit::Reads => {}
        }
        connection.write(rest).await?;
        let head = connection.head().await?;
        connection.body(&head, |_| ()).await?;
        self.connection = Some(connection);
        Ok(head.refusal.unwrap_or_else(|| format!("status {}", head.status)))
    }
}
