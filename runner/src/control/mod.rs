//! Watching and steering a run from another terminal.
//!
//! Each run listens on an abstract Unix socket. Such a name belongs to a network namespace and is in no folder, so no
//! mount can show it to a sandbox, and it is gone when its process is. Any user of the machine can connect to one, so
//! each end asks the kernel who the other is.
//!
//! The run sends its [`Status`] as a line of JSON. The client may then send one [`Request`], and gets one answer.

mod client;
mod screen;
mod serve;
mod watch;

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tollgate_proxy::journal::Summary;

pub use self::client::{Error, ask, list};
pub(crate) use self::serve::Control;
pub use self::watch::watch;

/// Above a summary whose tables are all full.
const MAX_LINE: u64 = 16 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    state: State,
    program: String,
    folder: String,
    #[serde(flatten)]
    summary: Summary,
    /// The hosts of `hosts_refused`, as the policy sees them now.
    refusals: Vec<RefusedHost>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    #[default]
    Live,
    /// It does not answer, as after Ctrl-Z. Only its id is known.
    Suspended,
    Revoked,
}

#[derive(Clone, Serialize, Deserialize)]
struct RefusedHost {
    host: String,
    count: u64,
    now: Standing,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Standing {
    Unlisted,
    DownloadOnly,
    Open,
    /// No entry in the allow list would help, for this reason.
    Closed(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Show,
    Allow(Vec<Entry>),
    TopUp { ai_credits: f64, turns: i64 },
    Revoke,
}

/// One pattern for the allow list.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pattern: String,
    ecosystem: Option<String>,
    download_only: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Done(Box<Status>),
    Refused(String),
}

/// Enough of an id to tell one user's runs apart.
pub fn short_id(id: &str) -> &str {
    id.get(..6).unwrap_or(id)
}

/// Under sudo, a run belongs to whoever called that.
fn user() -> u32 {
    tollgate_sandbox::invoking_user().map_or_else(|| rustix::process::geteuid().as_raw(), |(user, _)| user)
}

/// The name of a run's socket, up to its id.
fn name_prefix() -> String {
    format!("tollgate/{}/", user())
}

struct Connection(BufReader<UnixStream>);

impl Connection {
    /// Fails unless the other end is this user or root.
    fn with_own_user(stream: UnixStream) -> io::Result<Self> {
        if ![user(), 0].contains(&stream.peer_cred()?.uid()) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(Self(BufReader::new(stream)))
    }

    async fn send(&mut self, message: &(impl Serialize + Sync)) -> io::Result<()> {
        self.0.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        (&mut self.0).take(MAX_LINE).read_until(b'\n', &mut line).await?;
        Ok(serde_json::from_slice(&line)?)
    }
}
