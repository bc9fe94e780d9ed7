//! The policy from its text to its decisions.

#![allow(clippy::unwrap_used, reason = "test code, though outside test functions")]

mod addresses;
mod ecosystems;
mod errors;
mod hosts;
mod imports;
mod parent_proxy;
mod properties;
mod providers;
mod requests;
mod uploads;

use std::path::Path;

use tollgate_policy::{Catalogue, Context, Destination, Diagnostic, Policy, Scheme, Source};

const CATALOGUE: &str = r#"{
  "ecosystems": {
    "node": ["node.packages.example", "nodejs.example", "cdn.example"],
    "dart": ["pub.example", "cdn.example"],
    "chrome": ["*.browser.example"],
    "dev-tools": ["coverage.example"],
    "gh-aw": ["github.com", "raw.githubusercontent.com"],
    "github": ["elsewhere.example"]
  },
  "engine-defaults": { "codex": ["172.30.0.1", "host.docker.internal", "chat.example"] },
  "sanitization-defaults": ["localhost"]
}"#;

fn catalogue() -> Catalogue {
    Catalogue::parse(CATALOGUE.as_bytes()).unwrap()
}

fn load_file(name: &str, bytes: &[u8], env: &[(&str, &str)]) -> Result<Policy, Diagnostic> {
    let env = |name: &str| env.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).to_owned());
    let source = Source::read(name, bytes, Path::new("/etc/tollgate"))?;
    Policy::resolve(&[source], Context { env: &env, catalogue: &catalogue(), all_providers: false })
}

#[track_caller]
fn policy_in(env: &[(&str, &str)], toml: &str) -> Policy {
    load_file("policy.toml", toml.as_bytes(), env).unwrap()
}

#[track_caller]
fn policy(toml: &str) -> Policy {
    policy_in(&[], toml)
}

#[track_caller]
fn error_in(name: &str, text: &str) -> String {
    load_file(name, text.as_bytes(), &[]).map(drop).expect_err(text).to_string()
}

/// Each policy must fail with a message that has the given words.
#[track_caller]
fn assert_errors(name: &str, cases: &[(&str, &str)]) {
    for (text, words) in cases {
        let error = error_in(name, text);
        assert!(error.contains(words), "{text}\nshould mention {words:?}:\n{error}");
    }
}

fn visit(url: &str) -> (Destination, Scheme) {
    let (scheme, authority) = url.split_once("://").unwrap_or(("https", url));
    let scheme: Scheme = scheme.parse().unwrap();
    (Destination::parse(authority, Some(scheme.default_port())).unwrap(), scheme)
}

/// `ok`, `unlisted`, or the refusal's code.
fn verdict(policy: &Policy, url: &str) -> &'static str {
    let (destination, scheme) = visit(url);
    match policy.network.decide(&destination, scheme) {
        Ok(permit) if permit.unlisted() => "unlisted",
        Ok(_) => "ok",
        Err(denial) => denial.code().name(),
    }
}

#[track_caller]
fn assert_verdicts(policy: &Policy, cases: &[(&str, &str)]) {
    for (url, expected) in cases {
        assert_eq!(verdict(policy, url), *expected, "{url}");
    }
}
