use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
    sync::Arc,
};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use tollgate_standin::{
    Encoding,
    origin::{Origin, Response},
    parent_proxy::{self, ParentProxy},
};

use crate::{Fetched, curl};

fn get(site: &Origin, arguments: &[&str]) -> Fetched {
    curl(site.address(), site.ca_pem(), "https://example.com/a%2fb?c=d", arguments)
}

#[test]
fn http2_carries_trailers_and_the_request_is_recorded() {
    let site = Origin::tls(&["example.com"], |_| Response::text("hello").trailer("grpc-status", "0")).unwrap();
    let fetched = get(&site, &["--http2", "-D", "-", "-d", "ping"]);
    assert!(fetched.body.starts_with("HTTP/2 200") && fetched.body.contains("grpc-status: 0"), "{}", fetched.body);
    let seen = &site.seen()[0];
    assert_eq!((&*seen.host, &*seen.target, &*seen.text()), ("example.com", "/a%2fb?c=d", "ping"));
    assert_eq!(seen.server_name.as_deref(), Some("example.com"));
}

#[test]
fn each_chunk_is_a_tls_record_of_its_own() {
    let site = Origin::tls(&["example.com"], |_| Response::chunks(vec!["event"; 100])).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(site.ca_pem().as_bytes()).unwrap()).unwrap();
    #[expect(deprecated, reason = "as in the server")]
    let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let mut client = rustls::ClientConnection::new(Arc::new(config), "example.com".try_into().unwrap()).unwrap();
    let mut socket = TcpStream::connect(site.address()).unwrap();
    client.writer().write_all(b"GET / HTTP/1.1\r\nhost: example.com\r\nconnection: close\r\n\r\n").unwrap();
    client.complete_io(&mut socket).unwrap();
    while client.wants_write() {
        client.write_tls(&mut socket).unwrap();
    }
    let mut sealed = Vec::new();
    socket.read_to_end(&mut sealed).unwrap();

    // A record has a five-byte head, and TLS 1.3 adds 17 bytes to what it seals.
    let one_chunk = 5 + "5\r\nevent\r\n".len() + 17;
    let records_of_one_chunk = sealed.windows(5).filter(|head| *head == [23, 3, 3, 0, one_chunk as u8 - 5]).count();
    assert!(records_of_one_chunk >= 99, "{records_of_one_chunk}");
}

#[test]
fn curl_decodes_every_encoding_that_it_knows() {
    let version = String::from_utf8(Command::new("curl").arg("-V").output().unwrap().stdout).unwrap();
    let features = ["libz", "libz", "brotli", "zstd"];
    for (encoding, _) in Encoding::ALL.into_iter().zip(features).filter(|(_, feature)| version.contains(feature)) {
        let site = Origin::tls(&["example.com"], move |_| Response::chunks(["a", "b", "c"]).encoded(encoding)).unwrap();
        assert_eq!(get(&site, &["--compressed"]).body, "abc", "{encoding:?}");
        assert_ne!(get(&site, &[]).body, "abc");
    }
}

#[test]
fn a_cut_delivers_what_came_before_it_and_a_reset_nothing() {
    let site = Origin::tls(&["example.com"], |_| Response::chunks(["a", "b", "c"]).cut_after(2)).unwrap();
    let cut = get(&site, &["--http1.1"]);
    assert_eq!((cut.status, &*cut.body), (200, "ab"));
    assert_ne!(cut.exit, 0);

    let site = Origin::plain(|_| Response::text("a").reset_before_head()).unwrap();
    let mut socket = TcpStream::connect(site.address()).unwrap();
    socket.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(socket.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
}

#[test]
fn a_websocket_is_echoed_through_the_parent_proxy() {
    let site = Origin::plain(|_| tollgate_standin::origin::websocket::echo()).unwrap();
    let parent = ParentProxy::start(parent_proxy::Config::default().route("example.com:80", site.address())).unwrap();
    let mut socket = TcpStream::connect(parent.address()).unwrap();
    // The key, its answer and the frames are RFC 6455's examples.
    let offer = "GET http://example.com/ HTTP/1.1\r\nhost: example.com\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
                 sec-websocket-key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";
    socket.write_all(offer.as_bytes()).unwrap();
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_eq!((&socket).take(1).read_to_string(&mut head).unwrap(), 1);
    }
    assert!(head.contains("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="), "{head}");
    socket.write_all(&[0x81, 0x85, 0x37, 0xfa, 0x21, 0x3d, 0x7f, 0x9f, 0x4d, 0x51, 0x58]).unwrap();
    let mut echoed = [0; 7];
    socket.read_exact(&mut echoed).unwrap();
    assert_eq!(&echoed, b"\x81\x05Hello");
}

#[test]
fn the_parent_proxy_tunnels_only_with_its_login() {
    let site = Origin::tls(&["example.com"], |_| Response::text("hello")).unwrap();
    let config = parent_proxy::Config::default().route(&site.address().to_string(), site.address());
    let parent = ParentProxy::start(config.login("user", "secret")).unwrap();
    assert_ne!(get(&site, &["-x", &parent.url(), "-U", "user:wrong"]).exit, 0);
    assert_eq!(get(&site, &["-x", &parent.url(), "-U", "user:secret"]).body, "hello");
    assert_eq!(parent.seen().iter().map(|seen| seen.authenticated).collect::<Vec<_>>(), [false, true]);
}
