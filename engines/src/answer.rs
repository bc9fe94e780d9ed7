//! Holds an answer to a JSON Schema.

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;
use tollgate_diagnostics::Diagnostic;

const LOCATION: &str = "urn:tollgate:schema";
/// Bounds the search through an answer that is full of brackets.
const MAX_FALSE_STARTS: usize = 1000;

pub struct Schema {
    compiled: Schemas,
    root: SchemaIndex,
}

impl Schema {
    pub fn new(schema: &Value) -> Result<Self, Diagnostic> {
        let invalid = |error| Diagnostic::new(format!("this is not a usable JSON Schema: {error:#}"));
        let (mut compiler, mut compiled) = (Compiler::new(), Schemas::new());
        // With no schemes, `$ref` reads neither files nor URLs.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler.add_resource(LOCATION, schema.clone()).map_err(invalid)?;
        let root = compiler.compile(LOCATION, &mut compiled).map_err(invalid)?;
        Ok(Self { compiled, root })
    }

    /// The last JSON value in `answer` that fits, whether it stands alone, in a fence or in a sentence.
    pub fn extract(&self, answer: &str) -> Result<Value, Diagnostic> {
        let mut fault = None;
        for value in values_in(answer).into_iter().rev() {
            match self.compiled.validate(&value, self.root).map_err(|error| error.to_string()) {
                Ok(()) => return Ok(value),
                Err(error) => fault = fault.or(Some(error)),
            }
        }
        Err(Diagnostic::new(fault.map_or_else(
            || "the answer holds no JSON".to_owned(),
            |error| {
                let causes: Vec<_> = error.lines().skip(1).map(|line| line.trim_start_matches([' ', '-'])).collect();
                format!("the answer does not fit the schema: {}", causes.join("; "))
            },
        )))
    }
}

fn values_in(text: &str) -> Vec<Value> {
    if let Ok(whole) = serde_json::from_str(text) {
        return vec![whole];
    }
    let (mut found, mut rest, mut false_starts) = (Vec::new(), text, 0);
    while let Some(start) = rest.find(['{', '[']).filter(|_| false_starts < MAX_FALSE_STARTS) {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter();
        let length = match values.next() {
            Some(Ok(value)) => {
                found.push(value);
                values.byte_offset()
            }
            _ => {
                false_starts += 1;
                1
            }
        };
        rest = &rest[start + length..];
    }
    let fenced = text.split("```").skip(1).step_by(2);
    let scalars = fenced.filter_map(|block| serde_json::from_str(block.trim_start_matches("json")).ok());
    found.extend(scalars.filter(|value: &Value| !value.is_object() && !value.is_array()));
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict() -> Schema {
        Schema::new(&json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]})).unwrap()
    }

    #[test]
    fn json_is_taken_out_of_a_fence_or_a_sentence() {
        let answers = [
            r#" {"ok": true} "#,
            "Here it is:\n```json\n{\"ok\": true}\n```\nDone.",
            r#"See [1] and {this}: the verdict is {"ok": true}, as in [2]."#,
            r#"I first thought {"ok": false}, but it is {"ok": true}."#,
        ];
        for answer in answers {
            assert_eq!(verdict().extract(answer), Ok(json!({"ok": true})), "{answer}");
        }
        assert_eq!(Schema::new(&json!({"type": "integer"})).unwrap().extract("So:\n```json\n7\n```"), Ok(json!(7)));
    }

    #[test]
    fn an_answer_that_does_not_fit_says_where() {
        assert!(verdict().extract(r#"{"ok": "yes"}"#).unwrap_err().message.contains("/ok"));
        assert!(verdict().extract(r#"{"inner": {"ok": true}}"#).is_err());
        assert_eq!(verdict().extract(&"[".repeat(1 << 20)).unwrap_err().message, "the answer holds no JSON");
    }

    #[test]
    fn a_schema_cannot_refer_to_a_file() {
        let file = concat!("file://", env!("CARGO_MANIFEST_DIR"), "/locks/claude.json");
        assert!(Schema::new(&json!({ "$ref": file })).is_err());
        assert!(Schema::new(&json!({ "type": "nonsense" })).is_err());
    }
}
