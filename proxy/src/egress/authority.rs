//! The certificate authority that signs for intercepted hosts. Its key exists only in this process.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{Timestamp, tz::Offset};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tollgate_policy::Host;

use crate::secret::random_text;
use crate::upstream::crypto;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Within the 398 days that clients accept.
const VALID_DAYS: u32 = 360;
const MAX_CACHED: usize = 1024;

type Error = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    leaves: Mutex<HashMap<Host, Arc<ServerConfig>>>,
}

impl Authority {
    pub(crate) fn generate() -> Result<Self, rcgen::Error> {
        let mut params = valid_from_yesterday(Vec::new(), &format!("Tollgate CA {}", random_text(8)))?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self { issuer: CertifiedIssuer::self_signed(params, KeyPair::generate()?)?, leaves: Mutex::default() })
    }

    pub(crate) fn certificate(&self) -> &CertificateDer<'static> {
        self.issuer.der()
    }

    pub(super) fn server_config(&self, host: &Host) -> Result<Arc<ServerConfig>, Error> {
        if let Some(config) = self.leaves.lock().get(host) {
            return Ok(config.clone());
        }
        let config = Arc::new(self.issue(host)?);
        let mut leaves = self.leaves.lock();
        if leaves.len() >= MAX_CACHED {
            leaves.clear();
        }
        leaves.insert(host.clone(), config.clone());
        Ok(config)
    }

    fn issue(&self, host: &Host) -> Result<ServerConfig, Error> {
        let mut params = valid_from_yesterday(vec![host.to_string()], "Tollgate")?;
        // Strict verifiers, such as Python's, want both key identifiers.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let leaf = params.signed_by(&key, &self.issuer)?;
        let mut config = ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![leaf.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}

fn valid_from_yesterday(hosts: Vec<String>, common_name: &str) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    let today = Offset::UTC.to_datetime(Timestamp::now());
    params.not_before = rcgen::date_time_ymd(today.year().into(), today.month() as u8, today.day() as u8) - DAY;
    params.not_after = params.not_before + DAY * VALID_DAYS;
    Ok(params)
}
