//! A run's listeners, on spare ports of this machine in place of a sandbox's.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use simple_dns::{CLASS, Name, Packet, Question, TYPE};
use tokio::runtime::Runtime;
use tollgate_policy::Policy;
use tollgate_proxy::inside::Binder;
use tollgate_proxy::{Gate, Run};

#[derive(Default)]
struct Sockets {
    /// By the port that was asked for.
    bound: Mutex<HashMap<u16, SocketAddr>>,
    is_exhausted: AtomicBool,
}

impl Binder for Sockets {
    fn tcp(&self, address: SocketAddr) -> io::Result<TcpListener> {
        if self.is_exhausted.load(SeqCst) {
            return Err(rustix::io::Errno::MFILE.into());
        }
        let listener = TcpListener::bind("127.0.0.1:0")?;
        self.bound.lock().insert(address.port(), listener.local_addr()?);
        Ok(listener)
    }

    fn udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        self.bound.lock().insert(address.port(), socket.local_addr()?);
        Ok(socket)
    }
}

struct Scene {
    run: Arc<Run>,
    sockets: Arc<Sockets>,
    /// How often the check has said no, once that is not zero.
    refused: Arc<AtomicUsize>,
    _runtime: Runtime,
}

impl Scene {
    fn new(policy: &str) -> Self {
        let runtime = Runtime::new().unwrap();
        let (sockets, refused) = (Arc::<Sockets>::default(), Arc::<AtomicUsize>::default());
        let (_entered, count) = (runtime.enter(), refused.clone());
        let run = Run::start(Gate::new(Policy::from_toml(policy).unwrap(), &|_| None, None).unwrap(), None);
        run.set_check(Arc::new(move || count.load(SeqCst) == 0 || count.fetch_add(1, SeqCst) == 0));
        run.attach(sockets.clone()).unwrap();
        Self { run, sockets, refused, _runtime: runtime }
    }

    fn connect(&self, port: u16) -> TcpStream {
        TcpStream::connect(self.sockets.bound.lock()[&port]).unwrap()
    }

    fn ask(&self, name: &str) -> UdpSocket {
        let (socket, mut packet) = (UdpSocket::bind("127.0.0.1:0").unwrap(), Packet::new_query(7));
        packet.questions.push(Question::new(Name::new_unchecked(name), TYPE::A.into(), CLASS::IN.into(), false));
        socket.send_to(&packet.build_bytes_vec().unwrap(), self.sockets.bound.lock()[&53]).unwrap();
        socket
    }

    fn addresses_of(&self, name: &str) -> usize {
        let mut reply = [0; 512];
        let length = self.ask(name).recv(&mut reply).unwrap();
        Packet::parse(&reply[..length]).unwrap().answers.len()
    }
}

fn read_until(stream: &mut TcpStream, end: &str) {
    let mut text = Vec::new();
    while !text.ends_with(end.as_bytes()) {
        text.push(0);
        stream.read_exact(text.last_mut().map(std::slice::from_mut).unwrap()).unwrap();
    }
}

fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    let _ = stream.read_to_string(&mut text);
    text
}

#[test]
fn once_the_check_says_no_nothing_more_leaves() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let scene = Scene::new(&format!("[network]\nallow = ['a.example']\nhost-ports = [{}]", address.port()));
    let upload = format!("POST http://{address}/ HTTP/1.1\r\ncontent-length: 11\r\n\r\n");
    let open = [(address.port(), ""), (3128, &upload)].map(|(port, head)| {
        let mut client = scene.connect(port);
        write!(client, "{head}before").unwrap();
        let mut outside = server.accept().unwrap().0;
        read_until(&mut outside, "before");
        (client, outside)
    });

    scene.refused.store(1, SeqCst);
    for (mut client, outside) in open {
        client.write_all(b"after").unwrap();
        assert_eq!(rest(outside), "");
    }
    assert_eq!(rest(scene.connect(address.port())), "");
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());

    let before = scene.refused.load(SeqCst);
    let _asker = scene.ask("a.example");
    while scene.refused.load(SeqCst) == before {
        std::thread::yield_now();
    }
    assert!(!scene.sockets.bound.lock().contains_key(&443));
}

#[test]
fn a_name_that_could_not_be_listened_for_is_refused_and_tried_again() {
    let scene = Scene::new("network.allow = ['a.example']");
    scene.sockets.is_exhausted.store(true, SeqCst);
    assert_eq!(scene.addresses_of("a.example"), 0);
    assert_eq!(scene.run.summary().hosts_refused["a.example"].code, "listen_failed");
    scene.sockets.is_exhausted.store(false, SeqCst);
    assert_eq!(scene.addresses_of("a.example"), 1);
    assert!(scene.sockets.bound.lock().contains_key(&443));
}
