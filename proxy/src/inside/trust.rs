//! Makes programs in the sandbox trust the run's authority and the operator's roots, besides the system's.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::digest;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use tollgate_policy::{Mode, Scheme};

use super::Fittings;
use crate::run::Gate;

const OWN_BUNDLE: &str = "/run/tollgate/ca-bundle.pem";
const ADDED_ROOTS: &str = "/run/tollgate/ca.pem";
/// Where Debian, Fedora, openSUSE and Alpine keep theirs.
pub const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// Chromium and its kin read no bundle, but take roots from a managed policy in these folders.
const BROWSER_POLICIES: [&str; 4] =
    ["/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing", "/etc/opt/edge"];
const BUNDLE_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
    "DENO_CERT",
];

pub(super) fn add(gate: &Gate, fittings: &mut Fittings, java_homes: impl FnOnce() -> Vec<PathBuf>) {
    let (policy, network) = (&gate.policy, &gate.policy.network);
    let beyond_providers = !policy.credentials.is_empty()
        || network.mode == Mode::Audit
        || network.allow.rules().iter().any(|rule| rule.origin.download_only)
        || network.registry_logins.iter().any(|login| network.decide(&login.destination, Scheme::Https).is_ok())
        || network.rules.iter().next().is_some()
        || !gate.dialer.roots.extra.is_empty();
    if !beyond_providers && policy.providers.is_empty() && network.registry_logins.is_empty() {
        return;
    }
    let roots = || [gate.authority().certificate()].into_iter().chain(&gate.dialer.roots.extra);
    let added: String = roots().map(pem).collect();
    let system = SYSTEM_BUNDLES.iter().find_map(|path| Some((fs::canonicalize(path).ok()?, fs::read(path).ok()?)));
    let bundle = [system.as_ref().map_or(&[][..], |(_, roots)| roots), b"\n", added.as_bytes()].concat();

    // Building Java's store takes a while, and Java's model clients take a base URL.
    if beyond_providers {
        let browser_policy =
            json!({ "CACertificates": Vec::from_iter(roots().map(|root| STANDARD.encode(root))) }).to_string();
        fittings.files.extend(
            BROWSER_POLICIES.map(|folder| {
                (format!("{folder}/policies/managed/tollgate.json").into(), browser_policy.clone().into())
            }),
        );
        let stores = java_homes()
            .into_iter()
            .flat_map(|home| ["lib/security/cacerts", "jre/lib/security/cacerts"].map(|store| home.join(store)));
        let stores: BTreeSet<PathBuf> = stores.filter_map(|store| fs::canonicalize(store).ok()).collect();
        if !stores.is_empty() {
            let keystore = java_keystore(&bundle);
            fittings.files.extend(stores.into_iter().map(|store| (store, keystore.clone())));
        }
    }
    // It takes the system's place, for programs that read none of these variables.
    let bundle_path = system.map_or_else(|| OWN_BUNDLE.into(), |(path, _)| path);
    fittings.variables.extend(BUNDLE_VARIABLES.map(|name| (name.to_owned(), bundle_path.display().to_string())));
    fittings.variables.push(("NODE_EXTRA_CA_CERTS".to_owned(), ADDED_ROOTS.to_owned()));
    fittings.files.extend([(bundle_path, bundle), (ADDED_ROOTS.into(), added.into())]);
}

pub fn pem(certificate: &CertificateDer<'_>) -> String {
    let lines: Vec<String> = certificate.chunks(48).map(|line| STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

/// A JKS store of trusted certificates with the usual password, which every Java version reads.
fn java_keystore(bundle: &[u8]) -> Vec<u8> {
    const MAGIC_AND_VERSION: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes()[..], text.as_bytes()].concat();

    let certificates: Vec<_> = CertificateDer::pem_slice_iter(bundle).flatten().collect();
    let mut store = [&MAGIC_AND_VERSION[..], &(certificates.len() as u32).to_be_bytes()].concat();
    for (index, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("root-{index}")));
        store.extend(0_u64.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend_from_slice(certificate);
    }
    let mut checksum = digest::Context::new(&digest::SHA1_FOR_LEGACY_USE_ONLY);
    "changeit".encode_utf16().for_each(|unit| checksum.update(&unit.to_be_bytes()));
    // The format's fixed salt.
    checksum.update(b"Mighty Aphrodite");
    checksum.update(&store);
    store.extend(checksum.finish().as_ref());
    store
}
