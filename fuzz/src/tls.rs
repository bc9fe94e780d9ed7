//! What a server can send once it has shaken hands.

use std::sync::{Arc, LazyLock};

use rustls::crypto::cipher::OutboundPlainMessage;
use rustls::{ClientConfig, ConnectionTrafficSecrets, ContentType, ProtocolVersion, RootCertStore, ServerConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;
use tollgate_net::tls::Connector;
use tollgate_net::wire::Wire;

use crate::wire::block_on;

static ENDS: LazyLock<(Connector, TlsAcceptor)> = LazyLock::new(|| {
    let (crypto, site) = (tollgate_proxy::host::crypto(), rcgen::generate_simple_self_signed(["a".into()]).unwrap());
    let (certificate, key) = (site.cert.der(), site.signing_key.serialize_der().try_into().unwrap());
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    let client = ClientConfig::builder_with_provider(crypto.clone()).with_safe_default_protocol_versions().unwrap();
    let server = ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions().unwrap();
    let mut server = server.with_no_client_auth().with_single_cert(vec![certificate.clone()], key).unwrap();
    server.enable_secret_extraction = true;
    (Connector::new(client.with_root_certificates(roots).with_no_client_auth()), Arc::new(server).into())
});

/// The input is records, each a kind, a length and that many bytes. They are sealed, but for those of kind zero, whose
/// bytes are sent bare. The client reads the sealed data up to some record, and nothing else.
pub(crate) fn records(input: &[u8]) {
    block_on(async {
        let (ours, theirs) = tokio::io::duplex(crate::random_for(input).usize(600..4000));
        let (client, server) =
            tokio::join!(ENDS.0.connect("a".try_into().unwrap(), Wire::layered(ours)), ENDS.1.accept(theirs));
        let (mut client, (mut socket, server)) = (client.unwrap().0, server.unwrap().into_inner());
        let suite = server.negotiated_cipher_suite().and_then(|suite| suite.tls13()).unwrap();
        let (mut sequence, secret) = server.dangerous_extract_secrets().unwrap().tx;
        let ConnectionTrafficSecrets::Aes128Gcm { key, iv } = secret else { panic!("that is the first choice") };
        let mut sealer = suite.aead_alg.encrypter(key, iv);

        let (mut rest, mut sent, mut data, mut due) = (input, Vec::new(), Vec::new(), None);
        while let Some(&[kind, length]) = rest.split_off(..2) {
            let (typ, payload) = (ContentType::from(kind), rest.split_off(..rest.len().min(length.into())).unwrap());
            if typ == ContentType::ApplicationData {
                data.extend(payload);
            } else {
                due.get_or_insert(data.len());
            }
            let plain = OutboundPlainMessage { typ, version: ProtocolVersion::TLSv1_2, payload: payload.into() };
            if kind == 0 {
                sent.extend(payload);
            } else {
                sent.extend(sealer.encrypt(plain, sequence).unwrap().encode());
                sequence += 1;
            }
        }
        let writing = async move { socket.write_all(&sent).await };
        let reading = async move {
            let mut read = Vec::new();
            (client.read_to_end(&mut read).await.is_ok(), read)
        };
        let (_, (ended_well, read)) = tokio::join!(writing, reading);
        assert!(data.starts_with(&read) && read.len() >= due.unwrap_or(data.len()));
        assert!(!ended_well || due.is_some(), "only an alert ends a connection well");
    });
}
