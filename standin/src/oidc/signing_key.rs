//! A throwaway RSA key that signs RS256 tokens. ring signs with RSA but cannot make the key.

use std::io;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use num_bigint::BigUint;
use ring::{
    rand::SystemRandom,
    rsa::{KeyPair, KeyPairComponents, PublicKeyComponents},
    signature::RSA_PKCS1_SHA256,
};
use serde_json::{Value, json};

const PRIME_BYTES: usize = 128;
const PUBLIC_EXPONENT: u32 = 65_537;

/// It guards nothing, so its randomness is not fit for secrets.
pub(super) struct SigningKey {
    pair: KeyPair,
    id: String,
    modulus: Vec<u8>,
}

impl SigningKey {
    pub(super) fn generate() -> io::Result<Self> {
        let (one, other) = (random_prime(), random_prime());
        let (p, q) = if one > other { (one, other) } else { (other, one) };
        let (e, p1, q1) = (BigUint::from(PUBLIC_EXPONENT), &p - 1u8, &q - 1u8);
        let (d, q_inverse) = e.modinv(&(&p1 * &q1)).zip(q.modinv(&p)).ok_or(io::ErrorKind::InvalidData)?;
        let modulus = (&p * &q).to_bytes_be();
        let pair = KeyPair::from_components(&KeyPairComponents {
            public_key: PublicKeyComponents { n: modulus.clone(), e: e.to_bytes_be() },
            dP: (&d % p1).to_bytes_be(),
            dQ: (&d % q1).to_bytes_be(),
            qInv: q_inverse.to_bytes_be(),
            d: d.to_bytes_be(),
            p: p.to_bytes_be(),
            q: q.to_bytes_be(),
        });
        let pair = pair.map_err(|rejected| io::Error::other(rejected.to_string()))?;
        Ok(Self { pair, id: format!("{:016x}", fastrand::u64(..)), modulus })
    }

    pub(super) fn jwk(&self) -> Value {
        let modulus = URL_SAFE_NO_PAD.encode(&self.modulus);
        json!({ "kty": "RSA", "alg": "RS256", "use": "sig", "kid": self.id, "n": modulus, "e": "AQAB" })
    }

    pub(super) fn sign(&self, claims: &Value) -> String {
        let header = json!({ "alg": "RS256", "typ": "JWT", "kid": self.id });
        let signed = [&header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.modulus.len()];
        self.pair
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .expect("the signature is as long as the modulus");
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }
}

fn random_prime() -> BigUint {
    loop {
        let mut bytes = [0; PRIME_BYTES];
        fastrand::fill(&mut bytes);
        // With the top two bits set, the product of two has all of its 2048 bits.
        bytes[0] |= 0xc0;
        bytes[PRIME_BYTES - 1] |= 1;
        let candidate = BigUint::from_bytes_be(&bytes);
        let has_small_factor = (3..500u32).step_by(2).any(|divisor| &candidate % divisor == BigUint::ZERO);
        let even = &candidate - 1u8;
        // At this size, a random number that passes Fermat's test is prime for all practical purposes.
        let passes_fermat = || BigUint::from(2u8).modpow(&even, &candidate) == BigUint::from(1u8);
        if !has_small_factor && &even % PUBLIC_EXPONENT != BigUint::ZERO && passes_fermat() {
            return candidate;
        }
    }
}
