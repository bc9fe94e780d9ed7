//! Signed JSON Web Tokens, RS256 and ES256 only. The key decides the algorithm, never the token alone.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT as BASE64;
use ring::signature::{ECDSA_P256_SHA256_FIXED, RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents, UnparsedPublicKey};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tollgate_policy::server::Claims;

/// GitHub's are under 2 KiB.
const MAX_TOKEN: usize = 16 * 1024;
/// How far the issuer's clock may run ahead of ours, in seconds. Expiry gets no such grace.
const CLOCK_SKEW: f64 = 60.0;

#[derive(Clone, Copy, Deserialize, PartialEq)]
enum Algorithm {
    #[serde(rename = "RS256")]
    Rs256,
    #[serde(rename = "ES256")]
    Es256,
}

#[derive(Deserialize)]
struct Header {
    alg: Algorithm,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Registered {
    iss: String,
    exp: f64,
    nbf: Option<f64>,
    iat: Option<f64>,
}

/// A token that is well formed. Nothing in it can be believed until [`Jwt::is_signed_by`] says so.
pub(super) struct Jwt<'a> {
    header: Header,
    registered: Registered,
    pub(super) claims: Claims,
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    pub(super) fn parse(token: &'a str) -> Option<Self> {
        let (signed, signature) = token.rsplit_once('.').filter(|_| token.len() <= MAX_TOKEN)?;
        let (header, payload) = signed.split_once('.')?;
        Some(Self {
            header: decode(header).filter(|header: &Header| header.crit.is_none())?,
            registered: decode(payload)?,
            claims: Claims::new(&decode(payload)?),
            signature: BASE64.decode(signature).ok()?,
            signed,
        })
    }

    pub(super) fn issuer(&self) -> &str {
        &self.registered.iss
    }

    pub(super) fn check_times(&self, now: f64) -> Result<(), &'static str> {
        let Registered { exp, nbf, iat, .. } = self.registered;
        if exp <= now {
            return Err("the token has expired");
        }
        if nbf.into_iter().chain(iat).any(|start| start > now + CLOCK_SKEW) {
            return Err("the token is not valid yet");
        }
        Ok(())
    }

    pub(super) fn names(&self, key: &Key) -> bool {
        self.header.kid.is_none() || self.header.kid == key.id
    }

    pub(super) fn is_signed_by(&self, key: &Key) -> bool {
        let (message, signature) = (self.signed.as_bytes(), &self.signature[..]);
        match (&key.public, self.header.alg) {
            (Public::Rsa(key), Algorithm::Rs256) => key.verify(&RSA_PKCS1_2048_8192_SHA256, message, signature).is_ok(),
            (Public::P256(point), Algorithm::Es256) => {
                UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point).verify(message, signature).is_ok()
            }
            _ => false,
        }
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&BASE64.decode(part).ok()?).ok()
}

pub(super) struct Key {
    id: Option<String>,
    public: Public,
}

enum Public {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// Uncompressed.
    P256(Vec<u8>),
}

impl Key {
    /// `None` for a key of another kind or use.
    pub(super) fn from_jwk(jwk: &Value) -> Option<Self> {
        let bytes = |name: &str| BASE64.decode(jwk[name].as_str()?).ok();
        let integer = |name| bytes(name).map(|bytes| bytes.into_iter().skip_while(|byte| *byte == 0).collect());
        let public = match (jwk["kty"].as_str()?, jwk["alg"].as_str(), jwk["use"].as_str().unwrap_or("sig")) {
            ("RSA", None | Some("RS256"), "sig") => {
                Public::Rsa(RsaPublicKeyComponents { n: integer("n")?, e: integer("e")? })
            }
            ("EC", None | Some("ES256"), "sig") if jwk["crv"] == "P-256" => {
                Public::P256([vec![4], bytes("x")?, bytes("y")?].concat())
            }
            _ => return None,
        };
        Some(Self { id: jwk["kid"].as_str().map(String::from), public })
    }
}
