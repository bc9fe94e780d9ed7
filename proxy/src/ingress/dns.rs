//! The sandbox's resolver. It never forwards a question: an allowed name gets a loopback address on which we listen,
//! so that programs which ignore proxy variables meet the same decisions as those which use CONNECT.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use http::Method;
use simple_dns::rdata::{A, RData};
use simple_dns::{CLASS, OPCODE, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::net::UdpSocket;
use tollgate_net::hold::Hold;
use tollgate_policy::{Code, Destination, Host, HostName, Scheme};

use super::{Listener, listen};
use crate::journal::Access;
use crate::refusal::Refusal;
use crate::run::Run;
use crate::run::ports::{AWF_ADDRESS, AWF_NAME};

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 64, 0, 1);
/// Each name holds a listener or two for the rest of the run.
const MAX_NAMES: usize = 4096;
const TTL_SECONDS: u32 = 3600;

/// Makes sockets inside the sandbox's network namespace.
pub trait Binder: Send + Sync {
    fn tcp(&self, address: SocketAddr) -> io::Result<TcpListener>;
    fn udp(&self, address: SocketAddr) -> io::Result<std::net::UdpSocket>;

    /// What a connection from this sandbox must wait for.
    fn hold(&self) -> Option<Hold> {
        None
    }
}

pub(crate) async fn serve_dns(run: Arc<Run>, socket: UdpSocket, binder: Arc<dyn Binder>) {
    let mut stub = Stub { run, binder, addresses: HashMap::new(), unpaired: None };
    let mut question = vec![0; 1500];
    loop {
        let Ok((length, client)) = socket.recv_from(&mut question).await else { continue };
        if stub.run.passes_check()
            && let Some(reply) =
                reply_to(&question[..length], |name, wants_address| stub.look_up(name, wants_address, client.ip()))
        {
            // A client that has gone does not need its answer.
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

/// `look_up` gets the name and whether its address is wanted, and returns `None` for a name that does not exist here.
pub fn reply_to(bytes: &[u8], look_up: impl FnOnce(&str, bool) -> Option<Ipv4Addr>) -> Option<Vec<u8>> {
    let query = Packet::parse(bytes).ok().filter(|query| !query.has_flags(PacketFlag::RESPONSE))?;
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    let ([question], OPCODE::StandardQuery) = (&query.questions[..], query.opcode()) else {
        *reply.rcode_mut() = RCODE::NotImplemented;
        return reply.build_bytes_vec().ok();
    };
    let wants_address = question.qtype == QTYPE::TYPE(TYPE::A);
    let labels: Vec<_> = question.qname.as_bytes().map(String::from_utf8_lossy).collect();
    match look_up(&labels.join("."), wants_address) {
        Some(address) if wants_address => {
            reply.answers.push(ResourceRecord::new(
                question.qname.clone(),
                CLASS::IN,
                TTL_SECONDS,
                RData::A(A::from(address)),
            ));
        }
        Some(_) => {}
        None => *reply.rcode_mut() = RCODE::NameError,
    }
    reply.questions.push(question.clone());
    reply.build_bytes_vec_compressed().ok()
}

struct Stub {
    run: Arc<Run>,
    binder: Arc<dyn Binder>,
    /// With the ports that each was given out for. More can be allowed during the run.
    addresses: HashMap<HostName, (Ipv4Addr, Vec<u16>)>,
    /// The last question that was logged as refused, and whether it was for an IPv4 address.
    unpaired: Option<(HostName, bool)>,
}

impl Stub {
    fn look_up(&mut self, name: &str, wants_address: bool, client: IpAddr) -> Option<Ipv4Addr> {
        let name = HostName::parse(name).ok()?;
        if name.as_str() == AWF_NAME {
            return Some(AWF_ADDRESS);
        }
        if name.is_within("localhost") {
            return Some(Ipv4Addr::LOCALHOST);
        }
        // Programs look up their own addresses in reverse, which is no attempt to get out.
        if name.is_within("in-addr.arpa") || name.is_within("ip6.arpa") {
            return None;
        }
        let found = self.address_for(&name);
        // Clients ask for IPv4 and IPv6 together. One line is enough.
        if let Err(refusal) = &found
            && self.unpaired.take_if(|(last, was_address)| *last == name && *was_address != wants_address).is_none()
        {
            self.unpaired = Some((name.clone(), wants_address));
            let destination = Destination { host: Host::Name(name), port: Scheme::Https.default_port() };
            let method = Method::from_bytes(b"DNS").unwrap_or_default();
            self.run.journal.access(&Access::new(client, method, Some(destination), Scheme::Https), Some(refusal));
        }
        found.ok()
    }

    fn address_for(&mut self, name: &HostName) -> Result<Ipv4Addr, Refusal> {
        let (ports, known) = (self.ports_for(name)?, self.addresses.get(name));
        if known.is_none() && self.addresses.len() >= MAX_NAMES {
            let message = format_args!(
                "this run has looked up {MAX_NAMES} names. Further ones work only through the proxy variables."
            );
            return Err(Refusal::new(Code::TooManyNames, message));
        }
        let next = (Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.addresses.len() as u32), Vec::new());
        let &(address, ref served) = known.unwrap_or(&next);
        let failed =
            |error| Refusal::new(Code::ListenFailed, format_args!("Tollgate cannot listen for {name}: {error}."));
        let mut listeners = Vec::new();
        for &port in ports.iter().filter(|port| !served.contains(port)) {
            match self.binder.tcp(SocketAddr::from((address, port))) {
                Ok(listener) => listeners.push((port, listener)),
                // A server inside may hold this port on every address. The name's other ports still work then.
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                Err(error) => return Err(failed(error)),
            }
        }
        for (port, listener) in listeners {
            let kind = Listener::Captured(Destination { host: Host::Name(name.clone()), port });
            listen(&self.run, listener, kind, self.binder.hold()).map_err(failed)?;
        }
        self.addresses.insert(name.clone(), (address, ports));
        Ok(address)
    }

    fn ports_for(&self, name: &HostName) -> Result<Vec<u16>, Refusal> {
        let policy = &self.run.latest().gate.policy;
        let providers = policy.providers.iter().map(|provider| &provider.base_url.destination);
        let mut ports: Vec<u16> = providers
            .filter(|at| at.host.name() == Some(name) && policy.provider_at(at).is_some())
            .map(|at| at.port)
            .collect();
        match policy.network.ports_for(name) {
            Ok(listed) => ports.extend(listed),
            Err(denial) if ports.is_empty() => return Err(denial.into()),
            Err(_) => {}
        }
        ports.sort_unstable();
        ports.dedup();
        Ok(ports)
    }
}

#[cfg(test)]
mod tests {
    use simple_dns::{Name, Question};

    use super::*;

    fn query(name: &str, kind: TYPE) -> Vec<u8> {
        let mut packet = Packet::new_query(7);
        packet.questions.push(Question::new(Name::new_unchecked(name), kind.into(), CLASS::IN.into(), false));
        packet.build_bytes_vec().unwrap()
    }

    #[test]
    fn only_an_address_question_for_a_known_name_gets_an_answer() {
        let ask = |name, kind| {
            let reply = reply_to(&query(name, kind), |name, _| (name == "a.example").then_some(FIRST_ADDRESS)).unwrap();
            let reply = Packet::parse(&reply).unwrap();
            (reply.id(), reply.rcode(), reply.answers.len())
        };
        assert_eq!(ask("a.example", TYPE::A), (7, RCODE::NoError, 1));
        assert_eq!(ask("a.example", TYPE::AAAA), (7, RCODE::NoError, 0));
        assert_eq!(ask("b.example", TYPE::A), (7, RCODE::NameError, 0));
    }

    #[test]
    fn damaged_questions_never_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut answered = 0;
        for _ in 0..20_000 {
            let mut bytes = query("www.a.example", TYPE::A);
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..bytes.len());
                bytes[at] = random.u8(..);
            }
            bytes.truncate(random.usize(..2 * bytes.len()));
            answered += usize::from(reply_to(&bytes, |_, _| Some(FIRST_ADDRESS)).is_some());
        }
        assert!(answered > 1000);
    }
}
