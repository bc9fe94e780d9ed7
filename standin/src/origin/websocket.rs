//! A WebSocket echo (RFC 6455).

use std::io;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http_body_util::Full;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Response, Upgrade};

const HANDSHAKE_GUID: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const MAX_FRAME_BYTES: u64 = 16 << 20;
const MASKED: u8 = 0x80;
const OPCODE: u8 = 0x0f;
const CLOSE: u8 = 8;
const PING: u8 = 9;

/// Accepts a WebSocket upgrade and sends every frame back. Any other request gets 426.
pub fn echo() -> Response {
    Response::upgrade(answer)
}

fn answer(Upgrade { headers, stream }: Upgrade) -> io::Result<http::Response<Full<Bytes>>> {
    let headers = headers.filter(|headers| headers["upgrade"].as_bytes().eq_ignore_ascii_case(b"websocket"));
    let head = http::Response::builder().header("upgrade", "websocket").header("connection", "upgrade");
    let head = match headers.as_ref().and_then(|headers| headers.get("sec-websocket-key")) {
        Some(key) => {
            tokio::spawn(send_back(stream));
            let accept = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[key.as_bytes(), HANDSHAKE_GUID].concat());
            head.status(101).header("sec-websocket-accept", STANDARD.encode(accept))
        }
        None => head.status(426),
    };
    head.body(Full::default()).map_err(io::Error::other)
}

async fn send_back(upgraded: OnUpgrade) -> io::Result<()> {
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
