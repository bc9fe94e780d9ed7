//! The load generator: this program again, as Tollgate's sandboxed command or beside a peer.
//!
//! It warms up, prints [`READY`] and waits for the file [`GO`]. After its work it prints its [`Tally`] and waits for
//! the file [`STOP`], so that the proxy is measured while it is still running.

use std::{
    cell::Cell,
    fs,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use rustls::pki_types::{CertificateDer, ServerName, pem::PemObject};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{
    client::{Client, block_on},
    machine,
    scene::RUN_TOKEN,
    support::wait_until,
};

pub(super) const ARGUMENT: &str = "--make-load";
pub(super) const JOB: &str = "job.json";
pub(super) const READY: &str = "ready\n";
pub(super) const GO: &str = "go";
pub(super) const STOP: &str = "stop";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) core: usize,
    pub(super) port: u16,
    pub(super) connections: usize,
    /// How many of the connections make one exchange before the measurement.
    pub(super) warm: usize,
    /// Each connection makes one exchange, and more until this is over.
    pub(super) duration: Duration,
    pub(super) exchange: Exchange,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Exchange {
    /// On a connection that is kept alive. The reply's body must be exactly this.
    Call { request: String, reply: String },
    /// A new tunnel, a TLS handshake through it, and one download.
    Tunnel { host: String, port: u16, ca_pem: String, bytes: usize },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) exchanges: usize,
    pub(super) most_open_replies: usize,
}

pub(super) fn main() {
    let job: Job = serde_json::from_slice(&fs::read(JOB).unwrap()).unwrap();
    let wait_for = |file| wait_until(file, || Path::new(file).exists());
    machine::on_core(job.core, || {
        block_on(async {
            let load = Load::new(&job);
            let mut clients: Vec<_> = (0..job.connections).map(|_| None).collect();
            load.run(&mut clients[..job.warm], Duration::ZERO).await;
            print!("{READY}");
            wait_for(GO);
            let exchanges = load.run(&mut clients, job.duration).await;
            let tally = Tally { exchanges, most_open_replies: load.most_open.get() };
            println!("{}", serde_json::to_string(&tally).unwrap());
            wait_for(STOP);
        });
    });
}

struct Load<'a> {
    job: &'a Job,
    tls: TlsConnector,
    open: Cell<usize>,
    most_open: Cell<usize>,
}

impl<'a> Load<'a> {
    fn new(job: &'a Job) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        if let Exchange::Tunnel { ca_pem, .. } = &job.exchange {
            roots.add(CertificateDer::from_pem_slice(ca_pem.as_bytes()).unwrap()).unwrap();
        }
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, which loopback does not need")]
        let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        Self { job, tls: Arc::new(config).into(), open: Cell::new(0), most_open: Cell::new(0) }
    }

    async fn run(&self, clients: &mut [Option<Client<TcpStream>>], duration: Duration) -> usize {
        let started = Instant::now();
        let repeat = async |client| {
            let client: &mut Option<_> = client;
            let mut exchanges = 0;
            while exchanges == 0 || started.elapsed() < duration {
                match &self.job.exchange {
                    Exchange::Call { request, reply } => self.call(client, request, reply).await,
                    Exchange::Tunnel { host, port, bytes, .. } => self.download(host, *port, *bytes).await,
                }
                exchanges += 1;
            }
            exchanges
        };
        join_all(clients.iter_mut().map(repeat)).await.into_iter().sum()
    }

    async fn call(&self, client: &mut Option<Client<TcpStream>>, request: &str, expected: &str) {
        let client = match client {
            Some(client) => client,
            None => client.insert(Client::connect(self.job.port).await),
        };
        let head = client.send(request.as_bytes()).await;
        self.open.update(|open| open + 1);
        self.most_open.update(|most| most.max(self.open.get()));
        let mut body = Vec::with_capacity(expected.len());
        client.read_body(&head, |bytes| body.extend_from_slice(bytes)).await;
        self.open.update(|open| open - 1);
        assert!(body == expected.as_bytes(), "wrong reply, {}: {}", head.status, String::from_utf8_lossy(&body));
    }

    async fn download(&self, host: &str, port: u16, expected: usize) {
        let mut proxy = Client::connect(self.job.port).await;
        let connect = format!(
            "CONNECT {host}:{port} HTTP/1.1\r\nhost: {host}:{port}\r\nproxy-authorization: Bearer {RUN_TOKEN}\r\n\r\n"
        );
        assert_eq!(proxy.send(connect.as_bytes()).await.status, 200);
        let name = ServerName::try_from(host.to_owned()).unwrap();
        let mut site = Client::new(self.tls.connect(name, proxy.into_stream()).await.unwrap());
        let head = site.send(format!("GET / HTTP/1.1\r\nhost: {host}\r\n\r\n").as_bytes()).await;
        let mut received = 0;
        site.read_body(&head, |bytes| received += bytes.len()).await;
        assert_eq!((head.status, received), (200, expected));
    }
}
