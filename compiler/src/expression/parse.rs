//! The grammar of Actions expressions, and the `===` and double quotes that a prompt's conditions may use.

use serde_json::Value;

use super::{Expression, to_text};

/// Actions' own limit.
pub(crate) const MAX_LENGTH: usize = 21_000;
const MAX_DEPTH: usize = 50;
const MAX_OPERATIONS: usize = 500;

/// From the loosest binding to the tightest.
const OPERATORS: [&[&str]; 4] = [&["||"], &["&&"], &["===", "!==", "==", "!="], &["<=", ">=", "<", ">"]];

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum SyntaxError {
    #[error("`{0}` is not expected")]
    Unexpected(char),
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error("`{0}` is not a number")]
    NotANumber(String),
    #[error("a string is not closed")]
    OpenString,
    #[error("it ends too soon")]
    EndsTooSoon,
    #[error("it is too complex")]
    TooComplex,
}

impl Expression {
    pub(crate) fn parse(source: &str) -> Result<Self, SyntaxError> {
        let mut parser = Parser { rest: source, depth: 0, operations: 0 };
        let expression = parser.binary(0)?;
        if parser.rest.trim().is_empty() { Ok(expression) } else { Err(parser.unexpected()) }
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    operations: usize,
}

impl<'a> Parser<'a> {
    fn binary(&mut self, level: usize) -> Result<Expression, SyntaxError> {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = Expression::Binary(&operator[..operator.len().min(2)], left.into(), self.binary(level + 1)?.into());
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expression, SyntaxError> {
        self.depth += 1;
        self.count()?;
        let expression = if self.eat("!") { Expression::Not(self.unary()?.into()) } else { self.postfix()? };
        self.depth -= 1;
        Ok(expression)
    }

    fn postfix(&mut self) -> Result<Expression, SyntaxError> {
        let mut base = self.primary()?;
        loop {
            let index = if self.eat(".") {
                Expression::Literal(if self.eat("*") { "*" } else { self.word("_-")? }.into())
            } else if self.eat("[") {
                let index = if self.eat("*") { Expression::Literal("*".into()) } else { self.binary(0)? };
                self.expect("]")?;
                index
            } else {
                return Ok(base);
            };
            match (&mut base, &index) {
                (Expression::Path(path), Expression::Literal(key)) => path.push(to_text(key)),
                _ => {
                    self.count()?;
                    base = Expression::Index(base.into(), index.into());
                }
            }
        }
    }

    fn primary(&mut self) -> Result<Expression, SyntaxError> {
        if self.eat("(") {
            let inner = self.binary(0)?;
            return self.expect(")").map(|()| inner);
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) {
            return self.string(quote);
        }
        if self.rest.starts_with(|first: char| first.is_ascii_digit() || first == '-') {
            let word = self.word(".-+")?;
            let hexadecimal = || u32::from_str_radix(word.strip_prefix("0x")?, 16).ok().map(f64::from);
            let number = word.parse().ok().or_else(hexadecimal).ok_or(SyntaxError::NotANumber(word.into()))?;
            return Ok(Expression::Literal(Value::from(number)));
        }
        Ok(match self.word("_-")? {
            "true" => Expression::Literal(true.into()),
            "false" => Expression::Literal(false.into()),
            "null" => Expression::Literal(Value::Null),
            name if self.eat("(") => Expression::Call(name.to_ascii_lowercase(), self.arguments()?),
            name => Expression::Path(vec![name.into()]),
        })
    }

    fn arguments(&mut self) -> Result<Vec<Expression>, SyntaxError> {
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            arguments.push(self.binary(0)?);
        }
        Ok(arguments)
    }

    fn string(&mut self, quote: &str) -> Result<Expression, SyntaxError> {
        let mut text = String::new();
        loop {
            let (part, rest) = self.rest.split_once(quote).ok_or(SyntaxError::OpenString)?;
            text += part;
            self.rest = rest;
            let Some(after_doubled) = rest.strip_prefix(quote) else { return Ok(Expression::Literal(text.into())) };
            text += quote;
            self.rest = after_doubled;
        }
    }

    fn word(&mut self, marks: &str) -> Result<&'a str, SyntaxError> {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !marks.contains(c)).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        if word.is_empty() { Err(self.unexpected()) } else { Ok(word) }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &'static str) -> Result<(), SyntaxError> {
        if self.eat(token) { Ok(()) } else { Err(SyntaxError::Missing(token)) }
    }

    fn count(&mut self) -> Result<(), SyntaxError> {
        self.operations += 1;
        if self.depth > MAX_DEPTH || self.operations > MAX_OPERATIONS { Err(SyntaxError::TooComplex) } else { Ok(()) }
    }

    fn unexpected(&self) -> SyntaxError {
        self.rest.trim().chars().next().map_or(SyntaxError::EndsTooSoon, SyntaxError::Unexpected)
    }
}
