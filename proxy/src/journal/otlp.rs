//! Writes spans in OTLP's two encodings. The fields' numbers are those of `trace.proto` and `common.proto`.

use serde_json::{Value, json};

use super::spans::{Attribute, Scalar, Span};

const KIND_CLIENT: u64 = 3;
const STATUS_ERROR: u64 = 2;
const SCOPE: [&str; 2] = ["tollgate", env!("CARGO_PKG_VERSION")];

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Protobuf,
    Json,
}

impl Encoding {
    pub(super) fn content_type(self) -> &'static str {
        match self {
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        }
    }

    /// `parent` is empty for a span that has none.
    pub(super) fn span(self, span: &Span<'_>, trace: &[u8], parent: &[u8]) -> Vec<u8> {
        let status = if span.has_failed { STATUS_ERROR } else { 0 };
        if let Self::Json = self {
            let span = json!({
                "traceId": hex::encode(trace),
                "spanId": hex::encode(span.id),
                "parentSpanId": hex::encode(parent),
                "name": span.name,
                "kind": KIND_CLIENT,
                "startTimeUnixNano": span.start.to_string(),
                "endTimeUnixNano": span.end.to_string(),
                "attributes": json_attributes(&span.attributes),
                "status": { "code": status },
            });
            return span.to_string().into_bytes();
        }
        let mut message = Message(Vec::with_capacity(1024));
        message.bytes(1, trace).bytes(2, span.id).bytes(4, parent).bytes(5, &span.name).number(6, KIND_CLIENT);
        message.fixed(7, span.start).fixed(8, span.end).attributes(9, &span.attributes);
        message.nested(15, |inner| inner.number(3, status));
        message.0
    }

    /// `spans` are in this encoding.
    pub(super) fn request(self, resource: &[Attribute<'_>], spans: &[Vec<u8>]) -> Vec<u8> {
        let [name, version] = SCOPE;
        if let Self::Json = self {
            let (resource, scope) =
                (json!({ "attributes": json_attributes(resource) }), json!({ "name": name, "version": version }));
            let start =
                format!(r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{scope},"spans":["#);
            return [start.as_bytes(), &spans.join(&b','), b"]}]}]}"].concat();
        }
        let mut message = Message(Vec::new());
        message.nested(1, |resource_spans| {
            resource_spans.nested(1, |inner| inner.attributes(1, resource)).nested(2, |scope_spans| {
                scope_spans.nested(1, |scope| scope.bytes(1, name).bytes(2, version));
                spans.iter().fold(scope_spans, |list, span| list.bytes(2, span))
            })
        });
        message.0
    }
}

fn json_attributes(attributes: &[Attribute<'_>]) -> Value {
    let typed = |value: &Scalar<'_>| match *value {
        Scalar::Text(ref text) => json!({ "stringValue": text }),
        Scalar::Flag(flag) => json!({ "boolValue": flag }),
        Scalar::Count(count) => json!({ "intValue": as_int64(count).to_string() }),
        Scalar::Fraction(number) => json!({ "doubleValue": number }),
    };
    attributes.iter().map(|(key, value)| json!({ "key": key, "value": typed(value) })).collect()
}

fn as_int64(count: u64) -> u64 {
    count.min(i64::MAX.unsigned_abs())
}

/// A protobuf message that is being written. Each field starts with its number and one of three wire types.
struct Message(Vec<u8>);

impl Message {
    fn varint(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    fn number(&mut self, field: u64, number: u64) -> &mut Self {
        self.varint(field << 3).varint(number)
    }

    fn fixed(&mut self, field: u64, bits: u64) -> &mut Self {
        self.varint(field << 3 | 1).0.extend(bits.to_le_bytes());
        self
    }

    fn bytes(&mut self, field: u64, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64).0.extend_from_slice(bytes.as_ref());
        self
    }

    /// The length is known last, and is then moved to the front.
    fn nested(&mut self, field: u64, write: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.varint(field << 3 | 2).0.len();
        let end = write(self).0.len();
        self.varint((end - start) as u64).0[start..].rotate_left(end - start);
        self
    }

    fn attributes(&mut self, field: u64, attributes: &[Attribute<'_>]) -> &mut Self {
        attributes.iter().fold(self, |message, (key, value)| {
            message.nested(field, |pair| {
                pair.bytes(1, key.as_bytes()).nested(2, |any| match *value {
                    Scalar::Text(ref text) => any.bytes(1, text.as_bytes()),
                    Scalar::Flag(flag) => any.number(2, flag.into()),
                    Scalar::Count(count) => any.number(3, as_int64(count)),
                    Scalar::Fraction(number) => any.fixed(4, number.to_bits()),
                })
            })
        })
    }
}
