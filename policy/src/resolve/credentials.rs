//! `[[credentials]]`. One that could never be swapped is an error here, not a puzzling 401 later.

use tollgate_diagnostics::Diagnostic;

use super::intercept::{check_interceptable, unreachable_host};
use super::network::is_wildcard;
use super::{Context, values};
use crate::host::Destination;
use crate::network::{Pattern, Scheme};
use crate::policy::{Credential, Policy};
use crate::provider::SecretSource;
use crate::source::{At, Source};
use crate::upload::Scope;

pub(super) fn apply(policy: &mut Policy, source: &Source, context: Context<'_>) -> Result<(), Diagnostic> {
    for (table, at) in source.root().items("credentials", &source.document.credentials) {
        let name = at.child("name").check(placeholder_name(&table.name, policy))?;
        let value = match &table.value {
            Some(secret) => at.child("value").check(values::key(secret, source, context))?,
            None => SecretSource::Env(name.clone()),
        };
        let header =
            at.child("header").check(values::header_name(table.header.as_deref().unwrap_or("authorization")))?;
        if table.hosts.is_empty() {
            let problem = Diagnostic::new("the credential has no host").hint("list the hosts that it may be sent to");
            return Err(at.child("hosts").error(problem));
        }
        let hosts = at.items("hosts", &table.hosts).map(|(host, at)| at.check(bound_host(host, policy)));
        let hosts = hosts.collect::<Result<_, _>>()?;
        let repositories = narrowing(at, "repositories", table.repositories.as_deref(), Scope::repository)?;
        let scope = Scope { repositories, refs: narrowing(at, "branches", table.branches.as_deref(), Scope::branch)? };
        if scope.refs.is_none() && scope.repositories.as_ref().is_some_and(|names| !names.is_empty()) {
            let problem = Diagnostic::new("without `branches`, the agent could force or delete any ref of these")
                .hint("add `branches = [\"agent/*\"]`, or `branches = [\"refs/*\"]` to allow every ref");
            return Err(at.child("repositories").error(problem));
        }
        policy.credentials.push(Credential { name, value, hosts, header, scope });
    }
    Ok(())
}

fn narrowing(
    at: At<'_>,
    key: &str,
    texts: Option<&[String]>,
    parse: fn(&str) -> Result<String, Diagnostic>,
) -> Result<Option<Vec<String>>, Diagnostic> {
    texts.map(|texts| at.items(key, texts).map(|(text, at)| at.check(parse(text))).collect()).transpose()
}

fn placeholder_name(text: &str, policy: &Policy) -> Result<String, Diagnostic> {
    let name = values::variable_name(text)?;
    if policy.credentials.iter().any(|other| other.name == name) {
        return Err(Diagnostic::new(format!("two credentials are named `{name}`")).hint("list all its hosts in one"));
    }
    if crate::api::key_variables().any(|usual| usual == name) {
        return Err(Diagnostic::new(format!("`{name}` holds a model provider's key")).hint("set it under [providers]"));
    }
    Ok(name)
}

fn bound_host(text: &str, policy: &Policy) -> Result<Destination, Diagnostic> {
    let pattern: Pattern = text.parse()?;
    let destination = pattern.single_destination().filter(|_| !is_wildcard(text)).ok_or(
        Diagnostic::new("a credential cannot be bound to a wildcard").hint("name each host that may receive it"),
    )?;
    if pattern.scheme == Some(Scheme::Http) || destination.port == 80 {
        return Err(
            Diagnostic::new("a credential is never sent over plain HTTP").hint("name the host alone, for HTTPS")
        );
    }
    if destination.host.name().is_none() || destination.host.is_loopback() {
        return Err(Diagnostic::new(
            "a credential cannot be bound to an address or to loopback, which are only tunnelled",
        )
        .hint("use the name on the server's certificate; `resolve` under [network] can give it an address"));
    }
    check_interceptable(policy, &destination.host, destination.port)?;
    policy.network.decide(&destination, Scheme::Https).map_err(|denial| unreachable_host(&denial))?;
    Ok(destination)
}
