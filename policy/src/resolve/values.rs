//! Values that several tables share.

use std::path::PathBuf;

use tollgate_diagnostics::Diagnostic;
use tollgate_diagnostics::redact::looks_like_a_key;

use super::Context;
use crate::document::Secret;
use crate::provider::SecretSource;
use crate::source::Source;

/// Headers that frame or route a request, which the proxy sets itself.
const PROXY_HEADERS: [&str; 10] = [
    "host",
    "connection",
    "content-length",
    "content-encoding",
    "accept-encoding",
    "transfer-encoding",
    "te",
    "trailer",
    "upgrade",
    "proxy-authorization",
];

pub(crate) fn path(text: &str, source: &Source, context: Context<'_>) -> Result<PathBuf, Diagnostic> {
    let text = text.trim();
    if text.is_empty() {
        return Err(Diagnostic::new("the path is empty"));
    }
    Ok(match (text.strip_prefix("~/"), context.variable("HOME")) {
        (Some(rest), Some(home)) => PathBuf::from(home).join(rest),
        _ => source.base_dir.join(text),
    })
}

pub(super) fn secret(secret: &Secret, source: &Source, context: Context<'_>) -> Result<SecretSource, Diagnostic> {
    match secret {
        Secret::Env(name) => variable_name(name).map(SecretSource::Env),
        Secret::File(file) if looks_like_a_key(file.trim()) => {
            Err(Diagnostic::new("this looks like the secret itself").hint("give the path of a file that holds it"))
        }
        Secret::File(file) => path(file, source, context).map(SecretSource::File),
        Secret::Command(_) => Err(Diagnostic::new("only a provider's key or a credential can come from a command")
            .hint("use `env` or `file`")),
    }
}

/// A provider's key or a credential's value.
pub(super) fn key(key: &Secret, source: &Source, context: Context<'_>) -> Result<SecretSource, Diagnostic> {
    let Secret::Command(words) = key else { return secret(key, source, context) };
    if !source.may_run_commands {
        return Err(Diagnostic::new(
            "this policy cannot run a command, since an agent or a stranger may have written it",
        )
        .hint("move this table to your own policy, ~/.config/tollgate/policy.toml"));
    }
    let is_name = |program: &str| !program.is_empty() && !program.contains(' ') && !looks_like_a_key(program);
    match words.split_first() {
        Some((program, arguments)) if is_name(program) && !program.contains('/') => {
            Ok(SecretSource::Command(program.into(), arguments.into()))
        }
        Some((program, arguments)) if program.split(' ').next().is_some_and(|start| start.contains('/')) => {
            Ok(SecretSource::Command(path(program, source, context)?, arguments.into()))
        }
        _ => Err(Diagnostic::new("a command begins with the name of a program")
            .hint("no shell reads it, so give each word its own entry: [\"gh\", \"auth\", \"token\"]")),
    }
}

pub(super) fn variable_name(text: &str) -> Result<String, Diagnostic> {
    let name = text.trim();
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !looks_like_a_key(name);
    if !is_name {
        return Err(Diagnostic::new("this is not the name of a variable")
            .hint("write the name alone, as in \"MY_TOKEN\": not its value, and with no `$`"));
    }
    Ok(name.to_owned())
}

pub(super) fn header_name(text: &str) -> Result<String, Diagnostic> {
    let name = text.trim().to_ascii_lowercase();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')) {
        return Err(
            Diagnostic::new("this is not the name of a header").hint("write the name alone, as in \"x-api-key\"")
        );
    }
    if PROXY_HEADERS.contains(&name.as_str()) {
        return Err(Diagnostic::new(format!("Tollgate sets the header `{name}` itself")).hint("use another header"));
    }
    Ok(name)
}
