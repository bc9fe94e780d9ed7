//! The load generator: this program again, as Tollgate's sandboxed command or beside a server.
//!
//! It warms up, prints [`READY`] and waits for the file [`GO`]. After its work it prints its [`Tally`] and waits for
//! the file [`STOP`], so that the proxy is measured while it is still running. Anything unexpected stops it.

use std::{
    cell::{Cell, RefCell},
    env, fs, io,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsConnector;

use crate::{
    common::{
        http::{Connection, block_on},
        machine,
    },
    support::wait_until,
};

pub(super) const ARGUMENT: &str = "--make-load";
pub(super) const JOB: &str = "job.json";
/// Of every call.
pub(super) const BODY: &str = "body.json";
pub(super) const READY: &str = "ready\n";
pub(super) const GO: &str = "go";
pub(super) const STOP: &str = "stop";
/// Names the roots to trust. Tollgate sets it in a sandbox.
pub(super) const ROOTS: &str = "NODE_EXTRA_CA_CERTS";
/// The replies are made of this.
pub(super) const WORD: &str = "lorem ";

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) cores: Vec<usize>,
    /// The connections take turns with these.
    pub(super) ports: Vec<u16>,
    /// Where each connection asks the forward proxy to lead, with this token.
    pub(super) tunnel: Option<(String, u16, String)>,
    /// TLS to that host starts at once, with no CONNECT.
    pub(super) is_reverse_proxy: bool,
    pub(super) connections: usize,
    /// The requests take turns with these heads, one for each run.
    pub(super) heads: Vec<String>,
    /// How many of the connections are used before the measurement, and how many exchanges each makes then.
    pub(super) warm: (usize, usize),
    /// Each connection makes this many exchanges, and more until `duration` is over.
    pub(super) least: usize,
    pub(super) duration: Duration,
    pub(super) expected: Expected,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Expected {
    Reply(Vec<u8>),
    /// From a proxy that writes the reply anew.
    Words(usize),
    /// Of this many bytes. The connection is not used again.
    Download(usize),
    /// Of this many bytes.
    File(usize),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) exchanges: usize,
    pub(super) most_open_replies: usize,
    pub(super) per_second: f64,
    /// The median and the 99th percentile of an exchange's time, in µs.
    pub(super) latency: [f64; 2],
}

pub(super) fn main() {
    let job: Job = serde_json::from_slice(&fs::read(JOB).unwrap()).unwrap();
    let wait_for = |file| wait_until(file, || Path::new(file).exists());
    let body = fs::read(BODY).unwrap();
    let lane = |port: &u16| Lane { port: *port, request: [job.heads[0].as_bytes(), &body].concat(), connection: None };
    let mut lanes = Vec::from_iter(job.ports.iter().cycle().take(job.connections).map(lane));
    machine::on_cores(&job.cores, || {
        block_on(async {
            let load = Load::new(&job);
            load.run(&mut lanes[..job.warm.0], job.warm.1, Duration::ZERO).await;
            print!("{READY}");
            wait_for(GO);
            let started = Instant::now();
            let mut times = load.run(&mut lanes, job.least, job.duration).await;
            let (exchanges, seconds) = (times.len(), started.elapsed().as_secs_f64());
            times.sort();
            let tally = Tally {
                exchanges,
                most_open_replies: load.most_open.get(),
                per_second: exchanges as f64 / seconds,
                latency: [50, 99].map(|percent| times[exchanges * percent / 100].as_secs_f64() * 1e6),
            };
            println!("{}", serde_json::to_string(&tally).unwrap());
            wait_for(STOP);
        });
    });
}

struct Lane {
    port: u16,
    request: Vec<u8>,
    connection: Option<Connection>,
}

struct Load<'a> {
    job: &'a Job,
    tls: TlsConnector,
    sent: Cell<usize>,
    open: Cell<usize>,
    most_open: Cell<usize>,
}

impl<'a> Load<'a> {
    fn new(job: &'a Job) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        if job.tunnel.is_some() {
            roots.add_parsable_certificates(CertificateDer::pem_file_iter(env::var(ROOTS).unwrap()).unwrap().flatten());
        }
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
        let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        Self { job, tls: Arc::new(config).into(), sent: Cell::new(0), open: Cell::new(0), most_open: Cell::new(0) }
    }

    /// Returns the time of each exchange.
    async fn run(&self, lanes: &mut [Lane], least: usize, duration: Duration) -> Vec<Duration> {
        let (started, times) = (Instant::now(), RefCell::new(Vec::new()));
        let repeat = async |lane: &mut Lane| {
            let mut exchanges = 0;
            while exchanges < least || started.elapsed() < duration {
                let began = Instant::now();
                self.exchange(lane).await?;
                times.borrow_mut().push(began.elapsed());
                exchanges += 1;
            }
            io::Result::Ok(())
        };
        try_join_all(lanes.iter_mut().map(repeat)).await.unwrap();
        times.into_inner()
    }

    async fn connect(&self, port: u16) -> io::Result<Connection> {
        let connection = Connection::open(port).await?;
        match &self.job.tunnel {
            Some((host, ..)) if self.job.is_reverse_proxy => connection.secure(host, &self.tls).await,
            Some((host, port, token)) => connection.tunnel(host, *port, token, &self.tls).await,
            None => Ok(connection),
        }
    }

    async fn exchange(&self, lane: &mut Lane) -> io::Result<()> {
        let mut connection = match lane.connection.take() {
            Some(connection) => connection,
            None => self.connect(lane.port).await?,
        };
        // Every token is as long as the others.
        let head = &self.job.heads[self.sent.replace(self.sent.get() + 1) % self.job.heads.len()];
        lane.request[..head.len()].copy_from_slice(head.as_bytes());
        connection.write(&lane.request).await?;
        let head = connection.head().await?;
        self.open.update(|open| open + 1);
        self.most_open.update(|most| most.max(self.open.get()));
        let (is_call, mut body, mut length) =
            (matches!(self.job.expected, Expected::Reply(_) | Expected::Words(_)), Vec::new(), 0);
        let keep = |bytes: &[u8]| {
            length += bytes.len();
            body.extend_from_slice(if is_call { bytes } else { &[] });
        };
        connection.body(&head, keep).await?;
        self.open.update(|open| open - 1);
        let is_right = match &self.job.expected {
            Expected::Reply(reply) => body == *reply,
            Expected::Words(words) => String::from_utf8_lossy(&body).matches(WORD).count() == *words,
            Expected::Download(bytes) | Expected::File(bytes) => length == *bytes,
        };
        assert!(head.status == 200 && is_right, "wrong reply, {}: {}", head.status, String::from_utf8_lossy(&body));
        lane.connection = (!matches!(self.job.expected, Expected::Download(_))).then_some(connection);
        Ok(())
    }
}
