//! A number that an Actions expression may supply.

use serde::{Deserialize, Serialize};

/// A setting has a value that it cannot take. One that comes from an expression shows this only at run time.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{key}` must be {expected}, not `{found}`")]
pub struct BadValue {
    key: String,
    expected: &'static str,
    found: String,
}

impl BadValue {
    pub(crate) fn new(key: &str, expected: &'static str, found: &str) -> Self {
        Self { key: key.into(), expected, found: found.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    Number(serde_json::Number),
    Text(String),
}

impl Amount {
    /// An expression whose value is empty counts as not given.
    pub fn given(amount: &Option<Self>) -> Option<&Self> {
        amount.as_ref().filter(|amount| !amount.text().is_empty())
    }

    /// A whole number from 1. Errors call it `key`.
    pub fn count(&self, key: &str) -> Result<u64, BadValue> {
        let text = self.text();
        let count = text.parse().ok().filter(|count| (1..=u64::from(u32::MAX)).contains(count));
        count.ok_or_else(|| BadValue::new(key, "a whole number from 1", &text))
    }

    /// As [`count`](Self::count), or -1 for no limit.
    pub fn turns(&self, key: &str) -> Result<i64, BadValue> {
        if self.text() == "-1" { Ok(-1) } else { self.count(key).map(u64::cast_signed) }
    }

    /// More than zero, perhaps with `K` or `M`, or -1 for no limit.
    pub fn credits(&self, key: &str) -> Result<f64, BadValue> {
        let text = self.text();
        tollgate_policy::money::parse_credits(&text)
            .ok()
            .filter(|credits| text == "-1" || *credits > 0.0)
            .ok_or_else(|| BadValue::new(key, "more than 0, such as 500 or 2K, or -1 for no limit", &text))
    }

    fn text(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.trim().into(),
        }
    }
}

impl From<String> for Amount {
    fn from(text: String) -> Self {
        text.parse().map_or(Self::Text(text), Self::Number)
    }
}
