//! The records of a client's connection after its handshake (RFC 8446, sections 4.6, 5 and 6, and RFC 5246, section 6).

use std::collections::VecDeque;

use rustls::client::ClientConnectionData;
use rustls::crypto::cipher::{
    AeadKey, InboundOpaqueMessage, Iv, MessageDecrypter, MessageEncrypter, OutboundChunks, OutboundPlainMessage,
};
use rustls::kernel::KernelConnection;
use rustls::{
    AlertDescription, ConnectionTrafficSecrets, ContentType, Error, ExtractedSecrets, HandshakeType, InvalidMessage,
    ProtocolVersion, SupportedCipherSuite,
};

pub(super) const HEADER: usize = 5;
const MAX_PLAIN: usize = 16 * 1024;
const MAX_SEALED: usize = MAX_PLAIN + 2048;
const MAX_HANDSHAKE_MESSAGE: usize = 64 * 1024;
const WARNING: u8 = 1;

pub(super) fn length(&[.., high, low]: &[u8; HEADER]) -> usize {
    u16::from_be_bytes([high, low]).into()
}

pub(super) struct Records {
    keys: KernelConnection<ClientConnectionData>,
    opener: Direction<dyn MessageDecrypter>,
    sealer: Direction<dyn MessageEncrypter>,
    /// The most records that may be sealed with one key.
    key_life: u64,
    /// The server has asked for a new key, which is due before the next data.
    owes_key: bool,
    /// The start of a handshake message.
    unfinished: Vec<u8>,
    /// The server has said that it sends no more.
    pub(super) is_closed: bool,
    /// Sealed, and still to be written.
    pub(super) outgoing: VecDeque<Vec<u8>>,
}

pub(super) struct Direction<Cipher: ?Sized> {
    pub(super) cipher: Box<Cipher>,
    pub(super) sequence: u64,
}

impl Records {
    pub(super) fn new(secrets: ExtractedSecrets, keys: KernelConnection<ClientConnectionData>) -> Result<Self, Error> {
        let suite = keys.negotiated_cipher_suite();
        let common = match suite {
            SupportedCipherSuite::Tls12(suite) => &suite.common,
            SupportedCipherSuite::Tls13(suite) => &suite.common,
        };
        Ok(Self {
            opener: opener(suite, secrets.rx)?,
            sealer: sealer(suite, secrets.tx)?,
            keys,
            key_life: common.confidentiality_limit,
            owes_key: false,
            unfinished: Vec::new(),
            is_closed: false,
            outgoing: VecDeque::new(),
        })
    }

    /// Hands the data of each whole record to `take`, and returns the rest. Must not be called again after an error.
    #[inline]
    pub(super) fn open<'a>(&mut self, mut bytes: &'a mut [u8], mut take: impl FnMut(&[u8])) -> Result<&'a [u8], Error> {
        while let Some(&header) = bytes.first_chunk().filter(|_| !self.is_closed) {
            let (kind, version) = (header[0].into(), u16::from_be_bytes([header[1], header[2]]).into());
            // TLS 1.3 seals the true kind, and its ciphers take the outer one for granted.
            if version != ProtocolVersion::TLSv1_2 || (kind != ContentType::ApplicationData && self.is_tls13()) {
                return Err(InvalidMessage::InvalidContentType.into());
            } else if length(&header) > MAX_SEALED {
                return Err(Error::PeerSentOversizedRecord);
            } else if bytes.len() < HEADER + length(&header) {
                break;
            }
            let (record, rest) = bytes.split_at_mut(HEADER + length(&header));
            let sealed = InboundOpaqueMessage::new(kind, version, &mut record[HEADER..]);
            let plain = self.opener.cipher.decrypt(sealed, self.opener.sequence)?;
            (bytes, self.opener.sequence) = (rest, self.opener.sequence + 1);
            match plain.typ {
                ContentType::ApplicationData if self.unfinished.is_empty() => take(plain.payload),
                kind => self.control(kind, plain.payload)?,
            }
        }
        Ok(bytes)
    }

    fn is_tls13(&self) -> bool {
        self.keys.protocol_version() == ProtocolVersion::TLSv1_3
    }

    fn control(&mut self, kind: ContentType, payload: &[u8]) -> Result<(), Error> {
        match (kind, payload) {
            // In TLS 1.2 this would ask to renegotiate.
            (ContentType::Handshake, [_, ..]) if self.is_tls13() => self.handshake(payload),
            (ContentType::Alert, &[level, description]) if self.unfinished.is_empty() => {
                let description = description.into();
                let may_warn = !self.is_tls13() || description == AlertDescription::UserCanceled;
                self.is_closed = description == AlertDescription::CloseNotify;
                let is_harmless = self.is_closed || (level == WARNING && may_warn);
                if is_harmless { Ok(()) } else { Err(Error::AlertReceived(description)) }
            }
            _ => Err(unexpected()),
        }
    }

    fn handshake(&mut self, payload: &[u8]) -> Result<(), Error> {
        self.unfinished.extend_from_slice(payload);
        let mut rest = &self.unfinished[..];
        while let &[kind, high, middle, low, ref after @ ..] = rest {
            let length = u32::from_be_bytes([0, high, middle, low]) as usize;
            if length > MAX_HANDSHAKE_MESSAGE {
                return Err(InvalidMessage::HandshakePayloadTooLarge.into());
            }
            let Some((message, after)) = after.split_at_checked(length) else { break };
            match (kind.into(), message) {
                (HandshakeType::NewSessionTicket, _) => self.keys.handle_new_session_ticket(message)?,
                // Nothing under the old key may follow the change.
                (HandshakeType::KeyUpdate, &[asks @ (0 | 1)]) if after.is_empty() => {
                    self.opener = opener(self.keys.negotiated_cipher_suite(), self.keys.update_rx_secret()?)?;
                    self.owes_key |= asks == 1;
                }
                _ => return Err(unexpected()),
            }
            rest = after;
        }
        self.unfinished.drain(..self.unfinished.len() - rest.len());
        Ok(())
    }

    /// Seals `data` up to `most` bytes, and returns how many that was.
    pub(super) fn seal(&mut self, data: &[&[u8]], most: usize) -> Result<usize, Error> {
        let (mut data, _) = OutboundChunks::new(data).split_at(most);
        let count = data.len();
        while !data.is_empty() {
            // One record is kept for the last word under a key. TLS 1.2 cannot change keys, and fails here.
            if self.owes_key || self.sealer.sequence + 1 >= self.key_life {
                let next = sealer(self.keys.negotiated_cipher_suite(), self.keys.update_tx_secret()?)?;
                self.queue(ContentType::Handshake, [HandshakeType::KeyUpdate.into(), 0, 0, 1, 0][..].into())?;
                (self.sealer, self.owes_key) = (next, false);
            }
            let (record, rest) = data.split_at(MAX_PLAIN);
            self.queue(ContentType::ApplicationData, record)?;
            data = rest;
        }
        Ok(count)
    }

    pub(super) fn close(&mut self) -> Result<(), Error> {
        self.queue(ContentType::Alert, [WARNING, AlertDescription::CloseNotify.into()][..].into())
    }

    fn queue(&mut self, typ: ContentType, payload: OutboundChunks<'_>) -> Result<(), Error> {
        let plain = OutboundPlainMessage { typ, version: ProtocolVersion::TLSv1_2, payload };
        let sealed = self.sealer.cipher.encrypt(plain, self.sealer.sequence);
        self.sealer.sequence += 1;
        self.outgoing.push_back(sealed?.encode());
        Ok(())
    }
}

fn unexpected() -> Error {
    InvalidMessage::UnexpectedMessage("after the handshake").into()
}

type Secret = (u64, ConnectionTrafficSecrets);

fn opener(suite: SupportedCipherSuite, (sequence, secret): Secret) -> Result<Direction<dyn MessageDecrypter>, Error> {
    let (key, iv) = key_and_iv(secret)?;
    let cipher = match suite {
        SupportedCipherSuite::Tls13(suite) => suite.aead_alg.decrypter(key, iv),
        SupportedCipherSuite::Tls12(suite) => {
            suite.aead_alg.decrypter(key, &iv.as_ref()[..suite.aead_alg.key_block_shape().fixed_iv_len])
        }
    };
    Ok(Direction { cipher, sequence })
}

pub(super) fn sealer(
    suite: SupportedCipherSuite,
    (sequence, secret): Secret,
) -> Result<Direction<dyn MessageEncrypter>, Error> {
    let (key, iv) = key_and_iv(secret)?;
    let cipher = match suite {
        SupportedCipherSuite::Tls13(suite) => suite.aead_alg.encrypter(key, iv),
        SupportedCipherSuite::Tls12(suite) => {
            let (fixed, explicit) = iv.as_ref().split_at(suite.aead_alg.key_block_shape().fixed_iv_len);
            suite.aead_alg.encrypter(key, fixed, explicit)
        }
    };
    Ok(Direction { cipher, sequence })
}

fn key_and_iv(secret: ConnectionTrafficSecrets) -> Result<(AeadKey, Iv), Error> {
    match secret {
        ConnectionTrafficSecrets::Aes128Gcm { key, iv }
        | ConnectionTrafficSecrets::Aes256Gcm { key, iv }
        | ConnectionTrafficSecrets::Chacha20Poly1305 { key, iv } => Ok((key, iv)),
        _ => Err(Error::General("the cipher is not known".into())),
    }
}
