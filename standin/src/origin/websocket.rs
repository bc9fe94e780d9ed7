//! A WebSocket echo (RFC 6455).

use std::io;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http_body_util::Full;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Request;

const HANDSHAKE_GUID: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const MAX_FRAME_BYTES: u64 = 16 << 20;
const MASKED: u8 = 0x80;
const OPCODE: u8 = 0x0f;
const CLOSE: u8 = 8;
const PING: u8 = 9;

/// A client's request to upgrade.
pub(super) struct Offer {
    accept: String,
    upgraded: OnUpgrade,
}

impl Offer {
    pub(super) fn take(request: &mut Request) -> Option<Self> {
        request.headers().get("upgrade").filter(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))?;
        let key = request.headers().get("sec-websocket-key")?.as_bytes();
        let accept = STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &[key, HANDSHAKE_GUID].concat()));
        Some(Self { accept, upgraded: hyper::upgrade::on(request) })
    }

    pub(super) fn answer(offer: Option<Self>) -> io::Result<http::Response<Full<Bytes>>> {
        let head = http::Response::builder().header("upgrade", "websocket").header("connection", "upgrade");
        let head = match offer {
            Some(Self { accept, upgraded }) => {
                tokio::spawn(echo(upgraded));
                head.status(101).header("sec-websocket-accept", accept)
            }
            None => head.status(426),
        };
        head.body(Full::default()).map_err(io::Error::other)
    }
}

async fn echo(upgraded: OnUpgrade) -> io::Result<()> {
    let mut stream = TokioIo::new(upgraded.await.map_err(io::Error::other)?);
    loop {
        let [kind, size] = stream.read_u16().await?.to_be_bytes();
        // A pong's opcode follows a ping's.
        let mut frame = vec![kind + u8::from(kind & OPCODE == PING), size & !MASKED];
        let (length, length_bytes) = match size & !MASKED {
            126 => (stream.read_u16().await?.into(), 2),
            127 => (stream.read_u64().await?, 8),
            short => (short.into(), 0),
        };
        if length > MAX_FRAME_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        frame.extend(&length.to_be_bytes()[8 - length_bytes..]);
        let mask = if size & MASKED == 0 { 0 } else { stream.read_u32().await? }.to_be_bytes();
        let mut payload = vec![0; length as usize];
        stream.read_exact(&mut payload).await?;
        frame.extend(payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask));
        stream.write_all(&frame).await?;
        stream.flush().await?;
        if kind & OPCODE == CLOSE {
            return stream.shutdown().await;
        }
    }
}
