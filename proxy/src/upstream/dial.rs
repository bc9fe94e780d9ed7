//! The only place that opens a connection to the outside. Doing so takes a permit.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustix::net::sockopt::{set_socket_keepalive, set_tcp_keepidle};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tollgate_net::wire::Wire;
use tollgate_policy::Code;
use tollgate_policy::host::Destination;
use tollgate_policy::network::{Network, Permit};

use super::parent::Parent;
use super::resolve::{ADVISORY_PATIENCE, Resolver};
use super::{Protocol, Remote, Roots};
use crate::error::SetupError;
use crate::refusal::Refusal;
use crate::secret::Environment;

/// For each of resolving, connecting and the handshakes.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);
/// The head start that an address gets before the next is tried too (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);
/// Well within the few minutes after which a cloud's NAT forgets a quiet connection.
const PROBE_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Dialer {
    network: Arc<Network>,
    pub(crate) parent: Option<Arc<Parent>>,
    /// The shared proxy that everything but loopback leaves through, in place of any parent.
    pub(crate) remote: Option<Arc<Remote>>,
    resolver: Resolver,
    pub(crate) roots: Roots,
}

pub(crate) struct Dialed {
    pub(crate) wire: Wire,
    pub(crate) peer: SocketAddr,
}

impl Dialer {
    pub(crate) fn new(network: Arc<Network>, environment: Environment<'_>) -> Result<Self, SetupError> {
        let parent = network.parent_proxy.as_ref().map(|parent| Parent::load(parent, environment));
        let roots = Roots::load(&network.ca_files)?;
        let parent = parent.transpose()?.map(Arc::new);
        Ok(Self { parent, roots, network, remote: None, resolver: Resolver::default() })
    }

    /// The same way out, under other host lists.
    pub(crate) fn under(&self, network: Network) -> Self {
        let (parent, remote, roots) = (self.parent.clone(), self.remote.clone(), self.roots.clone());
        Self { network: Arc::new(network), parent, remote, roots, resolver: Resolver::default() }
    }

    pub(super) fn parent_for(&self, destination: &Destination) -> Option<&Parent> {
        self.parent.as_deref().filter(|_| self.remote.is_none() && self.network.via_parent(destination))
    }

    /// Whether a connection that an earlier policy opened to `peer` could be opened now.
    pub(crate) fn would_reach(&self, permit: &Permit, peer: SocketAddr) -> bool {
        let destination = permit.destination();
        let is_direct =
            self.remote.is_none() && self.parent_for(destination).is_none() && self.network.pin(destination).is_none();
        !is_direct || self.network.check_address(permit, peer.ip()).is_ok()
    }

    /// A byte stream to the permitted destination.
    pub(crate) async fn connect(&self, permit: &Permit) -> Result<Dialed, Refusal> {
        let destination = permit.destination();
        if let Some(remote) = self.remote.as_ref().filter(|_| !destination.host.is_loopback()) {
            self.refuse_if_known_private(permit).await?;
            return in_time(destination, "the remote proxy did not answer", remote.tunnel(destination)).await;
        }
        let mut dialed = self.first_hop(permit).await?;
        if let Some(parent) = self.parent_for(destination) {
            in_time(destination, "the parent proxy did not answer", parent.tunnel(&mut dialed.wire, destination))
                .await?;
        }
        Ok(dialed)
    }

    pub(super) async fn connect_tls(&self, permit: &Permit, offered: Protocol) -> Result<(Dialed, Protocol), Refusal> {
        let (Dialed { wire, peer }, destination) = (self.connect(permit).await?, permit.destination());
        let handshake = self.roots.handshake(wire, destination, offered);
        let (wire, agreed) = in_time(destination, "the TLS handshake did not finish", handshake).await?;
        Ok((Dialed { wire, peer }, agreed))
    }

    /// A connection to the destination, or to the parent proxy that leads there.
    pub(super) async fn first_hop(&self, permit: &Permit) -> Result<Dialed, Refusal> {
        let destination = permit.destination();
        let Some(parent) = self.parent_for(destination) else {
            let addresses = match self.network.pin(destination) {
                Some(pinned) => vec![pinned],
                None => self.checked_addresses(permit, STEP_TIMEOUT).await?,
            };
            return connect_any(permit, addresses).await;
        };
        self.refuse_if_known_private(permit).await?;
        let Destination { host, port } = parent.permit.destination();
        let found = self.resolver.resolve(host, STEP_TIMEOUT).await;
        let addresses = found.map(|found| found.iter().map(|ip| SocketAddr::new(*ip, *port)).collect());
        let dialed = async { connect_any(&parent.permit, addresses?).await }.await;
        dialed.map_err(|cause| cause.within("the parent proxy is out of reach:"))
    }

    /// For a name that the next proxy resolves itself.
    async fn refuse_if_known_private(&self, permit: &Permit) -> Result<(), Refusal> {
        let refusal = self.checked_addresses(permit, ADVISORY_PATIENCE).await.err();
        refusal.filter(|refusal| !refusal.is_failure()).map_or(Ok(()), Err)
    }

    /// The very addresses to dial, so that a second answer from DNS cannot differ from the checked one.
    async fn checked_addresses(&self, permit: &Permit, patience: Duration) -> Result<Vec<SocketAddr>, Refusal> {
        let destination = permit.destination();
        let (mut allowed, mut denial) = (Vec::new(), None);
        for address in self.resolver.resolve(&destination.host, patience).await?.iter() {
            match self.network.check_address(permit, *address) {
                Ok(()) => allowed.push(SocketAddr::new(*address, destination.port)),
                Err(denied) => denial = Some(denied),
            }
        }
        match denial {
            Some(denial) if allowed.is_empty() => Err(denial.into()),
            _ => Ok(allowed),
        }
    }
}

/// A connection to the permit's port on this machine's loopback, over whichever IP version the service uses.
pub(crate) async fn connect_host_port(permit: &Permit) -> Result<Dialed, Refusal> {
    let port = permit.destination().port;
    connect_any(permit, vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]).await
}

/// The first of the permit's `addresses` that accepts.
async fn connect_any(permit: &Permit, addresses: Vec<SocketAddr>) -> Result<Dialed, Refusal> {
    let destination = permit.destination();
    let race = async {
        let mut waiting = addresses.into_iter();
        let mut attempts = FuturesUnordered::new();
        let mut failure = io::Error::other("it has no address");
        loop {
            attempts.extend(waiting.next().map(|peer| async move { (peer, TcpStream::connect(peer).await) }));
            tokio::select! {
                biased;
                attempt = attempts.next() => match attempt {
                    Some((peer, Ok(stream))) => {
                        keep_alive(&stream);
                        return Ok(Dialed { wire: Wire::tcp(stream), peer });
                    }
                    Some((_, Err(error))) => failure = error,
                    None => return Err(connect_failure(destination, &failure)),
                },
                () = sleep(HEAD_START), if waiting.len() > 0 => {}
            }
        }
    };
    in_time(destination, "no connection was made", race).await
}

/// A model can think for minutes without a byte. SDKs have the kernel probe such a connection, but theirs now ends here.
pub fn keep_alive(socket: impl AsFd) {
    // A socket that refuses this still works.
    let _ = set_socket_keepalive(&socket, true).and_then(|()| set_tcp_keepidle(&socket, PROBE_AFTER));
}

fn connect_failure(destination: &Destination, error: &io::Error) -> Refusal {
    if error.kind() == io::ErrorKind::ConnectionRefused {
        return Refusal::new(Code::ConnectionRefused, format_args!("{destination} refused the connection. Is it up?"));
    }
    Refusal::new(Code::ConnectFailed, format_args!("{destination} is out of reach: {error}."))
}

async fn in_time<T>(
    destination: &Destination,
    what: &str,
    step: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    timeout(STEP_TIMEOUT, step).await.unwrap_or_else(|_| {
        let message = format_args!("{destination} timed out: {what} within {} seconds.", STEP_TIMEOUT.as_secs());
        Err(Refusal::new(Code::ConnectTimeout, message))
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use rustix::net::sockopt::{socket_keepalive, tcp_keepidle};

    use super::*;

    #[tokio::test]
    async fn quiet_connections_are_probed_whether_dialled_or_accepted() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        keep_alive(&listener);
        let permit =
            tollgate_policy::Operator::of(&|_| None).permit(&Destination::parse("a.example:443", None).unwrap());
        let dialed = connect_any(&permit, vec![listener.local_addr().unwrap()]).await.unwrap();
        for socket in [dialed.wire.bare().unwrap(), &listener.accept().await.unwrap().0] {
            assert_eq!((socket_keepalive(socket), tcp_keepidle(socket)), (Ok(true), Ok(PROBE_AFTER)));
        }
    }
}
