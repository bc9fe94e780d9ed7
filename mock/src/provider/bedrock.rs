//! What is Bedrock's own: binary frames, and the check of a SigV4 signature.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::{digest, hmac};
use serde_json::{Value, json};

use super::{Config, Dialect, Seen, Vendor};
use crate::origin::Content;

pub const HOST: &str = "bedrock-runtime.us-east-1.amazonaws.com";

impl Config {
    /// With Bedrock's host in place of the others.
    pub fn bedrock() -> Self {
        Self { names: [HOST, "bedrock-runtime.eu-west-1.amazonaws.com"].map(String::from).into(), ..Self::default() }
    }
}

/// The frame for one server-sent event of `invoke`, or of Converse.
pub fn frame(event: &str, is_invoke: bool) -> Option<Vec<u8>> {
    let (kind, data) = event.strip_prefix("event: ")?.trim_end().split_once("\ndata: ")?;
    // Bedrock pads each event by a different amount.
    let padding = &"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"[..data.len() * 7 % 53];
    let (message_type, kind, payload) = match kind {
        "error" => ("exception", "serviceUnavailableException", json!({ "message": "Overloaded" }).to_string()),
        _ if is_invoke => {
            ("event", "chunk", json!({ "bytes": BASE64_STANDARD.encode(data), "p": padding }).to_string())
        }
        _ => ("event", kind, data.to_owned()),
    };
    let header = |name: &str, value: &str| {
        [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat()
    };
    let headers = [
        header(&format!(":{message_type}-type"), kind),
        header(":content-type", "application/json"),
        header(":message-type", message_type),
    ]
    .concat();
    let lengths = [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes());
    let sealed = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat();
    Some(sealed([&sealed(lengths.concat())[..], &headers, payload.as_bytes()].concat()))
}

pub(super) fn frame_events(seen: &Seen, content: &mut Content) {
    let is_framed = seen.vendor == Vendor::Bedrock && matches!(seen.dialect, Dialect::Messages | Dialect::Converse);
    let Some(events) = content.chunks_mut().filter(|_| is_framed) else { return };
    for event in events {
        if let Some(framed) = frame(&String::from_utf8_lossy(event), seen.dialect == Dialect::Messages) {
            *event = framed.into();
        }
    }
    content.content_type = "application/vnd.amazon.eventstream";
}

/// The request within one for the counter.
pub(super) fn counted(body: &Value) -> Option<Value> {
    let invoked =
        || serde_json::from_slice(&BASE64_STANDARD.decode(body["input"]["invokeModel"]["body"].as_str()?).ok()?).ok();
    body["input"].get("converse").cloned().or_else(invoked)
}

pub(super) fn is_signed(seen: &Seen, secret: &str) -> bool {
    seen.header("authorization").is_some_and(|given| Some(given) == expected_authorization(seen, secret).as_deref())
}

fn expected_authorization(seen: &Seen, secret: &str) -> Option<String> {
    let field = |name| seen.header("authorization")?.split([' ', ',']).find_map(|part| part.strip_prefix(name));
    let (key_id, given_scope) = field("Credential=")?.split_once('/')?;
    let (time, signed) = (seen.header("x-amz-date")?, field("SignedHeaders=")?);
    let of_host = seen.host.strip_prefix("bedrock-runtime.").and_then(|rest| rest.split('.').next());
    let scope = [time.get(..8)?, of_host.or(given_scope.split('/').nth(1))?, "bedrock", "aws4_request"];
    let must_be_signed = |name: &&str| *name == "host" || name.starts_with("x-amz-");
    let mut needed = seen.headers.keys().map(|name| name.as_str()).filter(must_be_signed);
    needed.all(|name| signed.split(';').any(|it| it == name)).then_some(())?;

    let hex = |bytes: &[u8]| bytes.iter().fold(String::new(), |text, byte| text + &format!("{byte:02x}"));
    let sha256 = |bytes: &[u8]| hex(digest::digest(&digest::SHA256, bytes).as_ref());
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let path: String = seen.path().bytes().map(escape).collect();
    let lines = signed.split(';').map(|name| Some(format!("{name}:{}\n", seen.header(name)?)));
    let (method, lines, body) = (&seen.method, lines.collect::<Option<String>>()?, sha256(&seen.body));
    let request = sha256(format!("{method}\n{path}\n\n{lines}\n{signed}\n{body}").as_bytes());
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{}\n{request}", scope.join("/"));
    let step = |key: Vec<u8>, part: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
    };
    let signature = hex(&scope.into_iter().chain([&*text]).fold(format!("AWS4{secret}").into_bytes(), step));
    Some(format!(
        "AWS4-HMAC-SHA256 Credential={key_id}/{}, SignedHeaders={signed}, Signature={signature}",
        scope.join("/")
    ))
}
