//! Verified TLS towards the outside.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CipherSuite, ClientConfig, RootCertStore};
use tollgate_net::tls::Connector;
use tollgate_net::wire::Wire;
use tollgate_policy::Code;
use tollgate_policy::host::{Destination, Host};

use super::Protocol;
use crate::error::SetupError;
use crate::refusal::Refusal;

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds and starts much faster than aws-lc")]
pub fn crypto() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // Browsers prefer this one too. It takes fewer rounds than AES-256, and is as strong as the key exchange.
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}

/// The system's roots, read when the first connection needs them, and the operator's.
#[derive(Clone)]
pub(crate) struct Roots {
    pub(crate) extra: Vec<CertificateDer<'static>>,
    connectors: OnceLock<Connectors>,
}

#[derive(Clone)]
struct Connectors {
    http1: Connector,
    either: Connector,
}

impl Roots {
    pub(crate) fn load(files: &[PathBuf]) -> Result<Self, SetupError> {
        let mut roots = Self { extra: Vec::new(), connectors: OnceLock::new() };
        for path in files {
            let added = std::fs::read_to_string(path).and_then(|pem| roots.add_pem(&pem));
            added.map_err(|cause| SetupError::CaFile { path: path.clone(), cause })?;
        }
        Ok(roots)
    }

    pub(crate) fn add_pem(&mut self, pem: &str) -> io::Result<()> {
        let certificates = CertificateDer::pem_slice_iter(pem.trim_start_matches('\u{feff}').as_bytes());
        let certificates: Vec<_> = certificates.collect::<Result<_, _>>().map_err(io::Error::other)?;
        if certificates.is_empty() {
            return Err(io::Error::other("it holds no certificate"));
        }
        self.extra.extend(certificates);
        Ok(())
    }

    /// Returns the connection and the protocol that the server agreed to.
    pub(super) async fn handshake(
        &self,
        wire: Wire,
        destination: &Destination,
        offered: Protocol,
    ) -> Result<(Wire, Protocol), Refusal> {
        let failed = |error: io::Error| handshake_failure(destination, &error);
        let name = match &destination.host {
            Host::Ip(address) => ServerName::from(*address),
            name => ServerName::try_from(name.to_string()).map_err(io::Error::other).map_err(failed)?,
        };
        let connectors = self.connectors.get_or_init(|| self.connectors());
        let connector = if offered == Protocol::Http2 { &connectors.either } else { &connectors.http1 };
        let (wire, agreed) = connector.connect(name, wire).await.map_err(failed)?;
        Ok((wire, if agreed.as_deref() == Some(b"h2") { Protocol::Http2 } else { Protocol::Http1 }))
    }

    fn connectors(&self) -> Connectors {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        store.add_parsable_certificates(self.extra.iter().cloned());
        let config = ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_root_certificates(store)
            .with_no_client_auth();
        let offering = |protocols: &[&[u8]]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
            Connector::new(config)
        };
        Connectors { http1: offering(&[b"http/1.1"]), either: offering(&[b"h2", b"http/1.1"]) }
    }
}

fn handshake_failure(destination: &Destination, error: &io::Error) -> Refusal {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(fault)) => Refusal::new(
            Code::BadCertificate,
            format_args!(
                "the TLS certificate of {destination} is not trusted ({fault}). If a private authority issued it, add \
                 that authority's root to network.ca-files."
            ),
        ),
        Some(rustls::Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType)) => Refusal::new(
            Code::TlsFailed,
            format_args!("{destination} does not speak TLS. Check the port, and whether its URL starts with http://."),
        ),
        _ => Refusal::new(Code::TlsFailed, format_args!("the TLS handshake with {destination} failed: {error}.")),
    }
}
