//! A token's claims as text, with nested names joined by dots.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

pub(super) const NAMESPACE: &str = "kubernetes.io.namespace";
pub(super) const SERVICE_ACCOUNT: &str = "kubernetes.io.serviceaccount.name";
/// Anybody can get a token from GitHub, and names can be registered again, so a rule must name one of these.
pub(crate) const ANCHOR_CLAIMS: [&str; 3] = ["repository_owner_id", "repository_id", NAMESPACE];

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Claims(BTreeMap<String, Vec<String>>);

impl Claims {
    pub fn new(object: &Map<String, Value>) -> Self {
        let mut claims = Self::default();
        object.iter().for_each(|(name, value)| claims.add(name, value));
        claims
    }

    fn add(&mut self, name: &str, value: &Value) {
        let text = match value {
            Value::Null => return,
            Value::Object(inner) => {
                return inner.iter().for_each(|(key, value)| self.add(&format!("{name}.{key}"), value));
            }
            Value::Array(items) => return items.iter().for_each(|item| self.add(name, item)),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        self.0.entry(name.to_owned()).or_default().push(text);
    }

    pub fn all(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// The claim, if it has exactly one value.
    pub fn one(&self, name: &str) -> Option<&str> {
        match self.all(name) {
            [value] if !value.is_empty() => Some(value),
            _ => None,
        }
    }
}

/// The name in a token that a rule's name stands for.
pub(crate) fn claim_name(written: &str) -> String {
    match written {
        "namespace" => NAMESPACE.to_owned(),
        "service_account" | "service-account" | "serviceaccount" => SERVICE_ACCOUNT.to_owned(),
        _ if written.starts_with("kubernetes.io/") => written.replace('/', "."),
        _ => written.to_owned(),
    }
}
