//! The certificate authority that signs for intercepted hosts. Its key stays in this process, unless
//! the replicas of a shared proxy read it from a file.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{Timestamp, tz::Offset};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use tollgate_policy::Host;

use super::signer::Signer;
use crate::random_text;
use crate::upstream::crypto;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Within the 398 days that clients accept.
const LEAF_DAYS: u32 = 360;
/// Clients keep the root that they were given, so it cannot be renewed. Its key ends with the process in any case.
const ROOT_DAYS: u32 = 20 * 365;
const MAX_CACHED: usize = 1024;

type Error = Box<dyn std::error::Error + Send + Sync>;

/// With the time of issue, since a server outlives its certificates.
type Leaf = (Instant, Arc<ServerConfig>);

pub struct Authority {
    issuer: Issuer<'static, Signer>,
    certificate: CertificateDer<'static>,
    /// By host, and by whether HTTP/2 is offered.
    leaves: Mutex<HashMap<(Host, bool), Leaf>>,
}

impl Authority {
    pub fn generate() -> Result<Self, Error> {
        let mut params = valid_from_yesterday(Vec::new(), &format!("Tollgate CA {}", random_text(8)), ROOT_DAYS)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = new_key()?;
        let certificate = params.self_signed(&key)?.der().clone();
        let signer = Signer::new(PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        Ok(Self { issuer: Issuer::new(params, signer), certificate, leaves: Mutex::default() })
    }

    pub fn load(certificate: CertificateDer<'static>, key: PrivateKeyDer<'static>) -> Result<Self, Error> {
        let signer = Signer::new(key)?;
        let parsed = x509_parser::parse_x509_certificate(&certificate)?.1;
        if !parsed.is_ca() || !parsed.validity().is_valid() {
            return Err("the certificate is not an authority's, or is not valid today".into());
        }
        if *parsed.public_key().subject_public_key.data != *rcgen::PublicKeyData::der_bytes(&signer) {
            return Err("the key is not the certificate's".into());
        }
        Ok(Self { issuer: Issuer::from_ca_cert_der(&certificate, signer)?, certificate, leaves: Mutex::default() })
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        &self.certificate
    }

    pub(crate) fn server_config(&self, host: &Host, http2: bool) -> Result<Arc<ServerConfig>, Error> {
        let name = (host.clone(), http2);
        if let Some((_, config)) = self.leaves.lock().get(&name).filter(|(issued, _)| issued.elapsed() < 30 * DAY) {
            return Ok(config.clone());
        }
        let config = Arc::new(self.issue(host, http2)?);
        let mut leaves = self.leaves.lock();
        if leaves.len() >= MAX_CACHED {
            leaves.clear();
        }
        leaves.insert(name, (Instant::now(), config.clone()));
        Ok(config)
    }

    fn issue(&self, host: &Host, http2: bool) -> Result<ServerConfig, Error> {
        let mut params = valid_from_yesterday(vec![host.to_string()], "Tollgate", LEAF_DAYS)?;
        // Strict verifiers, such as Python's, want both key identifiers.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = new_key()?;
        let leaf = params.signed_by(&key, &self.issuer)?;
        let mut config = ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![leaf.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]).collect();
        Ok(config)
    }
}

/// rcgen's own choice is P-384, which takes a millisecond for each key and each signature.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn valid_from_yesterday(hosts: Vec<String>, common_name: &str, days: u32) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    let today = Offset::UTC.to_datetime(Timestamp::now());
    params.not_before = rcgen::date_time_ymd(today.year().into(), today.month() as u8, today.day() as u8) - DAY;
    params.not_after = params.not_before + DAY * days;
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_root_outlasts_any_server() {
        let authority = Authority::generate().unwrap();
        let root = x509_parser::parse_x509_certificate(authority.certificate()).unwrap().1;
        assert!(root.validity().time_to_expiration().unwrap().whole_days() > 10 * 365);
    }
}
