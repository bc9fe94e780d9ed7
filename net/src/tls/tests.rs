use std::process::Stdio;
use std::time::Duration;

use rustls::crypto::cipher::OutboundPlainMessage;
use rustls::crypto::ring::ALL_CIPHER_SUITES;
use rustls::crypto::{CipherSuiteCommon, CryptoProvider};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ContentType, HandshakeKind, RootCertStore, ServerConfig, SupportedCipherSuite, Tls13CipherSuite};
use tokio::io::{AsyncBufReadExt, BufReader, DuplexStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::*;

const NAME: &str = "a.example";

struct Site {
    certified: rcgen::CertifiedKey<rcgen::KeyPair>,
    connector: Connector,
    acceptor: TlsAcceptor,
}

/// Those that work with the test's ECDSA key.
fn suites() -> impl Iterator<Item = SupportedCipherSuite> {
    ALL_CIPHER_SUITES.iter().copied().filter(|suite| !format!("{suite:?}").contains("RSA"))
}

impl Site {
    fn new(suite: SupportedCipherSuite) -> Self {
        #[expect(deprecated, reason = "it is the proxy's provider")]
        let provider = CryptoProvider { cipher_suites: vec![suite], ..rustls::crypto::ring::default_provider() };
        let (provider, versions) = (Arc::new(provider), [suite.version()]);
        let certified = rcgen::generate_simple_self_signed([NAME.to_owned()]).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(certified.cert.der().clone()).unwrap();
        let client = ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(&versions).unwrap();
        let server = ServerConfig::builder_with_provider(provider).with_protocol_versions(&versions).unwrap();
        let key = PrivateKeyDer::try_from(certified.signing_key.serialize_der()).unwrap();
        let mut server =
            server.with_no_client_auth().with_single_cert(vec![certified.cert.der().clone()], key).unwrap();
        // The handshake's messages then span records.
        (server.max_fragment_size, server.enable_secret_extraction) = (Some(300), true);
        let connector = Connector::new(client.with_root_certificates(roots).with_no_client_auth());
        Self { certified, connector, acceptor: Arc::new(server).into() }
    }

    /// Through a pipe that cuts reads and writes short.
    async fn connect(&self, width: usize) -> (Wire, TlsStream<DuplexStream>) {
        let (ours, theirs) = tokio::io::duplex(width);
        let connecting = self.connector.connect(NAME.try_into().unwrap(), Wire::layered(ours));
        let (client, server) = tokio::join!(connecting, self.acceptor.accept(theirs));
        (client.unwrap().0, server.unwrap())
    }
}

async fn echo(client: &mut Wire, server: &mut TlsStream<DuplexStream>, sent: &[u8], read_size: usize) {
    let (mut heard, mut echoed) = (vec![0; sent.len()], vec![0; sent.len()]);
    let asking = async {
        client.write_all(sent).await?;
        client.flush().await?;
        for piece in echoed.chunks_mut(read_size) {
            client.read_exact(piece).await?;
        }
        Ok(())
    };
    let answering = async {
        server.read_exact(&mut heard).await?;
        server.write_all(&heard).await?;
        server.flush().await
    };
    tokio::try_join!(asking, answering).unwrap();
    assert!(echoed == sent);
}

#[tokio::test]
async fn every_suite_carries_any_size_and_resumes() {
    let mut random = fastrand::Rng::with_seed(1);
    for suite in suites() {
        let site = Site::new(suite);
        for (width, kind) in [(1 << 20, HandshakeKind::Full), (777, HandshakeKind::Resumed)] {
            let (mut client, mut server) = site.connect(width).await;
            assert_eq!(server.get_ref().1.handshake_kind(), Some(kind), "{suite:?}");
            for length in [1, 16_384, 16_385, 300_000] {
                let mut sent = vec![0; length];
                random.fill(&mut sent);
                echo(&mut client, &mut server, &sent, random.usize(100..70_000)).await;
            }
            tokio::try_join!(client.shutdown(), server.shutdown()).unwrap();
            assert_eq!((client.read(&mut [0]).await.unwrap(), server.read(&mut [0]).await.unwrap()), (0, 0));
        }
    }
}

#[tokio::test]
async fn a_key_is_changed_when_the_server_asks_and_before_it_wears_out() {
    let usual = suites().find_map(|suite| suite.tls13()).unwrap();
    let common = CipherSuiteCommon { confidentiality_limit: 5, ..usual.common };
    let short_lived: &Tls13CipherSuite = Box::leak(Box::new(Tls13CipherSuite { common, ..*usual }));
    for (suite, asks, records_under_last_key) in [(usual, true, 1), (short_lived, false, 2)] {
        let (mut client, mut server) = Site::new(suite.into()).connect(4096).await;
        for _ in 0..10 {
            if asks {
                server.get_mut().1.refresh_traffic_keys().unwrap();
            }
            echo(&mut client, &mut server, b"hello", 5).await;
        }
        assert_eq!(server.into_inner().1.dangerous_extract_secrets().unwrap().rx.0, records_under_last_key);
    }
}

/// What the client reads of `records`, once `damage` has been done to their bytes, and whether they ended well.
async fn read(site: &Site, records: &[(ContentType, &[u8])], damage: impl FnOnce(&mut Vec<u8>)) -> (String, bool) {
    let (mut client, server) = site.connect(1 << 16).await;
    let (mut socket, server) = server.into_inner();
    let suite = server.negotiated_cipher_suite().unwrap();
    let mut sealer = records::sealer(suite, server.dangerous_extract_secrets().unwrap().tx).unwrap();
    let mut bytes = Vec::new();
    for (sequence, &(typ, payload)) in (sealer.sequence..).zip(records) {
        let plain = OutboundPlainMessage { typ, version: rustls::ProtocolVersion::TLSv1_2, payload: payload.into() };
        bytes.extend(sealer.cipher.encrypt(plain, sequence).unwrap().encode());
    }
    damage(&mut bytes);
    socket.write_all(&bytes).await.unwrap();
    socket.shutdown().await.unwrap();
    let mut data = Vec::new();
    let ended_well = client.read_to_end(&mut data).await.is_ok();
    assert_eq!(client.read(&mut [0]).await.ok(), ended_well.then_some(0), "the ending is final");
    (String::from_utf8(data).unwrap(), ended_well)
}

const DATA: ContentType = ContentType::ApplicationData;
const CLOSE: (ContentType, &[u8]) = (ContentType::Alert, &[1, 0]);

#[tokio::test]
async fn no_change_to_the_bytes_goes_unnoticed() {
    let records = [(DATA, &b"a"[..]), (DATA, b"b"), CLOSE];
    for suite in suites() {
        let (site, mut length) = (Site::new(suite), 0);
        assert_eq!(read(&site, &records, |bytes| length = bytes.len()).await, ("ab".into(), true));
        let first = (length - 1) / 3;
        let is_cut_short = |(data, ended_well): (String, bool)| "ab".starts_with(&data) && !ended_well;
        for at in (0..first).chain([length - 1]) {
            assert!(is_cut_short(read(&site, &records, |bytes| bytes[at] ^= 1).await), "{suite:?}, {at}");
        }
        for at in [0, 3, first, 2 * first, length - 1] {
            assert!(is_cut_short(read(&site, &records, |bytes| bytes.truncate(at)).await), "{suite:?}, {at}");
        }
        assert_eq!(read(&site, &records, |bytes| drop(bytes.drain(..first))).await, (String::new(), false));
        assert_eq!(read(&site, &records, |bytes| bytes.copy_within(..first, first)).await, ("a".into(), false));
    }
}

#[tokio::test]
async fn only_the_messages_that_may_follow_a_handshake_are_taken() {
    use ContentType::{Alert, ChangeCipherSpec, Handshake};
    let ticket = [4, 0, 0, 14, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 1, 7, 0, 0];
    let two = [ticket, ticket].concat();
    let sites = [true, false].map(|is_13| Site::new(suites().find(|suite| suite.tls13().is_some() == is_13).unwrap()));
    for (between, are_taken) in [
        (&[(DATA, &[][..])][..], [true, true]),
        (&[(Handshake, &two[..3]), (Handshake, &two[3..])], [true, false]),
        (&[(Handshake, &ticket[..9])], [false, false]),
        (&[(Handshake, &[])], [false, false]),
        (&[(Handshake, &[0, 0, 0, 0])], [false, false]),
        (&[(Handshake, &[24, 0, 0, 1, 2])], [false, false]),
        (&[(Handshake, &[4, 1, 0, 1])], [false, false]),
        (&[(ChangeCipherSpec, &[1])], [false, false]),
        (&[(Alert, &[1, 90])], [true, true]),
        (&[(Alert, &[1, 112])], [false, true]),
        (&[(Alert, &[2, 80])], [false, false]),
        (&[(Alert, &[1])], [false, false]),
    ] {
        let records = [&[(DATA, &b"a"[..])], between, &[(DATA, b"b"), CLOSE, (DATA, b"c")]].concat();
        for (site, is_taken) in sites.iter().zip(are_taken) {
            let expected = (if is_taken { "ab" } else { "a" }.to_owned(), is_taken);
            assert_eq!(read(site, &records, |_| {}).await, expected, "{between:?}");
        }
    }
}

#[tokio::test]
async fn a_handshake_message_cannot_take_memory_without_end() {
    let (site, (ours, mut theirs)) = (Site::new(suites().next().unwrap()), tokio::io::duplex(1 << 20));
    let bytes = [2, 0, 0xFF, 0].into_iter().chain([0; 30_000]);
    theirs.write_all(&Vec::from_iter(bytes.flat_map(|byte| [22, 3, 3, 0, 1, byte]))).await.unwrap();
    theirs.shutdown().await.unwrap();
    let failure = site.connector.connect(NAME.try_into().unwrap(), Wire::layered(ours)).await.err().unwrap();
    assert!(failure.to_string().contains("TooLarge"), "{failure}");
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn openssl_understands_every_suite_and_a_change_of_keys() {
    for suite in suites() {
        let (site, folder) = (Site::new(suite), tempfile::tempdir().unwrap());
        let identity = site.certified.cert.pem() + &site.certified.signing_key.serialize_pem();
        std::fs::write(folder.path().join("server.pem"), identity).unwrap();
        let mut openssl = tokio::process::Command::new("openssl");
        openssl.args(["s_server", "-unix", "socket"]).current_dir(&folder).kill_on_drop(true);
        let mut openssl = openssl.stderr(Stdio::null()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut typed, mut shown) = (openssl.stdin.take().unwrap(), BufReader::new(openssl.stdout.take().unwrap()));
        let mut until_shown = async |wanted: &str| {
            let mut line = String::new();
            while !line.contains(wanted) {
                assert!(shown.read_line(&mut line).await.unwrap() > 0, "{line}");
            }
        };
        let talking = async {
            until_shown("ACCEPT").await;
            let socket = tokio::net::UnixStream::connect(folder.path().join("socket")).await.unwrap();
            let (mut client, _) =
                site.connector.connect(NAME.try_into().unwrap(), Wire::layered(socket)).await.unwrap();
            for word in ["first\n", "other\n", "third\n"] {
                client.write_all(word.as_bytes()).await.unwrap();
                until_shown(word).await;
                if suite.tls13().is_some() {
                    // This letter has it change its key, and ask for a change of ours.
                    typed.write_all(b"K\n").await.unwrap();
                    client.write_all(b"changed\n").await.unwrap();
                    until_shown("changed").await;
                }
                typed.write_all(b"answer\n").await.unwrap();
                let mut answer = [0; 7];
                client.read_exact(&mut answer).await.unwrap();
                assert_eq!(&answer, b"answer\n");
            }
        };
        tokio::time::timeout(Duration::from_secs(30), talking).await.unwrap();
    }
}
