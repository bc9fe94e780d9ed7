//! An authority's key in any of the usual PEM forms. rcgen alone reads only PKCS#8, and Helm and OpenSSL write others.

use rcgen::{PublicKeyData, SignatureAlgorithm, SigningKey};
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};

use crate::upstream::crypto;

pub(super) struct Signer {
    signer: Box<dyn rustls::sign::Signer>,
    algorithm: &'static SignatureAlgorithm,
    public: Vec<u8>,
}

impl Signer {
    pub(super) fn new(key: PrivateKeyDer<'static>) -> Result<Self, &'static str> {
        const UNUSABLE: &str = "the key is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519";
        let key = crypto().key_provider.load_private_key(key).map_err(|_| UNUSABLE)?;
        let schemes = [
            (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
            (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
            (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
            (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
        ];
        let usable =
            schemes.into_iter().find_map(|(scheme, algorithm)| Some((key.choose_scheme(&[scheme])?, algorithm)));
        let ((signer, algorithm), info) = usable.zip(key.public_key()).ok_or(UNUSABLE)?;
        let public = SubjectPublicKeyInfo::from_der(&info).map_err(|_| UNUSABLE)?.1.subject_public_key.data.to_vec();
        Ok(Self { signer, algorithm, public })
    }
}

impl PublicKeyData for Signer {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl SigningKey for Signer {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
