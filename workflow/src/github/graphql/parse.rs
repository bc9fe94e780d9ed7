//! Reads a GraphQL query into a tree of fields, with its variables and fragments put in place.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

const MAX_DEPTH: usize = 40;
/// Fragments can multiply a short query.
const MAX_FIELDS: usize = 5000;
/// Of all values together, since each use of a variable or a fragment is a copy.
const MAX_VALUE_BYTES: usize = 4 << 20;
const MAX_NAME_BYTES: usize = 256;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SyntaxError {
    #[error("the query cannot be read at `{0}`; it must be one query, with no directives")]
    Unexpected(String),
    #[error("the query is nested too deeply, or has more than {MAX_FIELDS} fields or 4 MiB of values")]
    TooLarge,
}

#[derive(Debug, PartialEq)]
pub struct Field {
    /// Its name in the reply: the alias, if it has one.
    pub key: String,
    pub name: String,
    pub arguments: Value,
    /// The types of the fragments that it is in.
    pub conditions: Vec<String>,
    pub selection: Vec<Field>,
}

pub fn parse(query: &str, variables: &Value) -> Result<Vec<Field>, SyntaxError> {
    let tokens = tokens(query);
    let variables = variables.as_object().cloned().unwrap_or_default();
    let mut parser = Parser { rest: &tokens, variables, fragments: BTreeMap::new(), depth: 0, fields: 0, bytes: 0 };
    let mut operation = None;
    while !parser.rest.is_empty() {
        match parser.rest {
            ["fragment", name, rest @ ..] => drop(parser.fragments.insert(name, rest)),
            ["query" | "{", ..] if operation.is_none() => operation = Some(parser.rest),
            _ => return Err(parser.unexpected()),
        }
        parser.skip_definition()?;
    }
    parser.rest = operation.unwrap_or_default();
    parser.header()?;
    parser.selection(&[])
}

/// Commas and comments mean nothing.
fn tokens(query: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), query);
    while let Some(first) = rest.chars().next() {
        let is_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        let mut is_escaped = false;
        let closes = |c: char| {
            !std::mem::replace(&mut is_escaped, false) && {
                is_escaped = c == '\\';
                c == '"'
            }
        };
        let length = match first {
            '#' => rest.find('\n'),
            '"' => rest[1..].find(closes).map(|end| end + 2),
            '.' if rest.starts_with("...") => Some(3),
            _ if is_word(first) => rest.find(|c| !is_word(c)),
            _ => Some(first.len_utf8()),
        };
        let (token, after) = rest.split_at(length.unwrap_or(rest.len()));
        tokens.extend((!first.is_whitespace() && !matches!(first, ',' | '#')).then_some(token));
        rest = after;
    }
    tokens
}

struct Parser<'a> {
    rest: &'a [&'a str],
    variables: Map<String, Value>,
    /// Each from its `on`.
    fragments: BTreeMap<&'a str, &'a [&'a str]>,
    depth: usize,
    fields: usize,
    bytes: usize,
}

impl<'a> Parser<'a> {
    fn unexpected(&self) -> SyntaxError {
        SyntaxError::Unexpected(self.rest.first().unwrap_or(&"its end").chars().take(40).collect())
    }

    fn eat(&mut self, token: &'a str) -> bool {
        self.rest.strip_prefix(&[token]).inspect(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Result<&'a str, SyntaxError> {
        let (first, rest) = self.rest.split_first().ok_or_else(|| self.unexpected())?;
        self.rest = rest;
        Ok(first)
    }

    fn name(&mut self) -> Result<&'a str, SyntaxError> {
        let is_name =
            |it: &&str| it.len() <= MAX_NAME_BYTES && it.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        if self.rest.first().is_some_and(is_name) { self.next() } else { Err(self.unexpected()) }
    }

    fn skip_definition(&mut self) -> Result<(), SyntaxError> {
        let mut open = 0;
        loop {
            match self.next()? {
                "}" if open == 1 => return Ok(()),
                "{" | "(" => open += 1,
                "}" | ")" => open -= 1,
                _ => {}
            }
        }
    }

    /// Of `query Name($a: Type = default)`, only the defaults matter.
    fn header(&mut self) -> Result<(), SyntaxError> {
        let mut variable = "";
        while self.rest.first() != Some(&"{") {
            match self.next()? {
                "$" => variable = self.name()?,
                "=" => {
                    let default = self.value()?;
                    self.variables.entry(variable).or_insert(default);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, SyntaxError>) -> Result<T, SyntaxError> {
        (self.depth, self.fields) = (self.depth + 1, self.fields + 1);
        let is_too_large = self.depth > MAX_DEPTH || self.fields > MAX_FIELDS || self.bytes > MAX_VALUE_BYTES;
        let result = if is_too_large { Err(SyntaxError::TooLarge) } else { read(self) };
        self.depth -= 1;
        result
    }

    fn selection(&mut self, conditions: &[String]) -> Result<Vec<Field>, SyntaxError> {
        if !self.eat("{") {
            return Err(self.unexpected());
        }
        let mut fields = Vec::new();
        while !self.eat("}") {
            match self.eat("...") {
                true => fields.extend(self.nested(|parser| parser.fragment(conditions))?),
                false => fields.push(self.nested(|parser| parser.field(conditions))?),
            }
        }
        Ok(fields)
    }

    fn fragment(&mut self, conditions: &[String]) -> Result<Vec<Field>, SyntaxError> {
        let named = self.rest.split_first().and_then(|(name, rest)| Some((*self.fragments.get(name)?, rest)));
        self.rest = named.map_or(self.rest, |(definition, _)| definition);
        let condition = if self.eat("on") { Some(self.name()?.to_owned()) } else { None };
        let fields = self.selection(&[conditions, condition.as_slice()].concat())?;
        self.rest = named.map_or(self.rest, |(_, rest)| rest);
        Ok(fields)
    }

    fn field(&mut self, conditions: &[String]) -> Result<Field, SyntaxError> {
        let key = self.name()?;
        let name = if self.eat(":") { self.name()? } else { key };
        let arguments = if self.eat("(") { self.entries(")")? } else { Value::Null };
        let selection = if self.rest.first() == Some(&"{") { self.selection(&[])? } else { Vec::new() };
        Ok(Field { key: key.into(), name: name.into(), arguments, conditions: conditions.into(), selection })
    }

    fn entries(&mut self, end: &'a str) -> Result<Value, SyntaxError> {
        let mut entries = Map::new();
        while !self.eat(end) {
            let name = self.name()?;
            entries.insert(name.into(), if self.eat(":") { self.value()? } else { return Err(self.unexpected()) });
        }
        Ok(entries.into())
    }

    fn value(&mut self) -> Result<Value, SyntaxError> {
        self.nested(|parser| match parser.next()? {
            "$" => {
                let name = parser.name()?;
                let value = parser.variables.get(name).cloned().unwrap_or_default();
                parser.bytes += value.to_string().len();
                Ok(value)
            }
            "{" => parser.entries("}"),
            "[" => std::iter::from_fn(|| (!parser.eat("]")).then(|| parser.value())).collect(),
            // What is not JSON is the value of an enum.
            word => {
                parser.bytes += word.len();
                Ok(serde_json::from_str(word).unwrap_or_else(|_| word.into()))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn variables_defaults_and_fragments_are_put_in_place() {
        let query = r#"fragment f on Issue {a, ...on Node {b}} # note
            query Q($n: Int!, $s: [State!] = OPEN) { x: list(first: $n, by: {s: $s, t: ["\"}", 1]}) { ...f c } }"#;
        let [list] = &parse(query, &json!({"n": 3})).unwrap()[..] else { panic!("expected one field") };
        assert_eq!((&*list.key, &*list.name), ("x", "list"));
        assert_eq!(list.arguments, json!({"first": 3, "by": {"s": "OPEN", "t": ["\"}", 1]}}));
        assert_eq!(
            Vec::from_iter(list.selection.iter().map(|it| it.conditions.join(" "))),
            ["Issue", "Issue Node", ""]
        );
    }

    #[test]
    fn what_is_not_one_bounded_query_is_refused() {
        let refusal = |query: &str| parse(query, &Value::Null).unwrap_err();
        assert_eq!(refusal("fragment f on A {...f} {...f}"), SyntaxError::TooLarge);
        assert_eq!(refusal(&format!("{{a(b: {}) }}", "[".repeat(9999))), SyntaxError::TooLarge);
        let copies = format!("query($a: String = \"{}\") {{{}}}", "x".repeat(9000), "b(c: $a) ".repeat(999));
        assert_eq!(refusal(&copies), SyntaxError::TooLarge);
        let whole = r#"query($a: Int = 1) { é: b(c: "d\"") @skip { ...e } } mutation { f }"#;
        for (end, _) in whole.char_indices() {
            assert!(matches!(refusal(&whole[..end]), SyntaxError::Unexpected(_)));
        }
        assert_eq!(refusal("mutation { a }"), SyntaxError::Unexpected("mutation".into()));
    }
}
