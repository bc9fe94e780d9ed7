//! Turns the JSON form of an OTLP trace request into its protobuf form.

use serde_json::Value;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;

/// `within` is the name of the field that holds `message`.
pub(super) fn encode(within: &str, message: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (name, value) in message.as_object().into_iter().flatten() {
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let text = item.as_str().unwrap_or_default();
            let number = item.as_u64().or(item.as_bool().map(u64::from)).or(text.parse().ok()).unwrap_or_default();
            let (kind, payload) = match name.as_str() {
                "kind" | "code" | "boolValue" | "intValue" => (VARINT, varint(number)),
                "startTimeUnixNano" | "endTimeUnixNano" => (FIXED_64, number.to_le_bytes().into()),
                "doubleValue" => (FIXED_64, item.as_f64().unwrap_or_default().to_le_bytes().into()),
                "traceId" | "spanId" | "parentSpanId" => (LENGTH_DELIMITED, hex::decode(text).unwrap_or_default()),
                _ if item.is_object() => (LENGTH_DELIMITED, encode(name, item)),
                _ => (LENGTH_DELIMITED, text.into()),
            };
            bytes.extend(varint(field_number(within, name) << 3 | kind));
            if kind == LENGTH_DELIMITED {
                bytes.extend(varint(payload.len() as u64));
            }
            bytes.extend(payload);
        }
    }
    bytes
}

/// As in `trace.proto` and `common.proto`. Each field that is not named here is its message's first.
fn field_number(within: &str, name: &str) -> u64 {
    match (within, name) {
        (_, "scopeSpans" | "spans" | "version" | "spanId" | "value" | "boolValue") => 2,
        (_, "code" | "intValue") => 3,
        (_, "parentSpanId" | "doubleValue") => 4,
        ("spans", "name") => 5,
        (_, "kind") => 6,
        (_, "startTimeUnixNano") => 7,
        (_, "endTimeUnixNano") => 8,
        ("spans", "attributes") => 9,
        (_, "status") => 15,
        _ => 1,
    }
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}
