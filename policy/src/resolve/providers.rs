//! `[providers.*]`, and the providers that the environment turns on.

use std::time::Duration;

use std::collections::BTreeMap;

use tollgate_diagnostics::{Diagnostic, nearest};

use super::{Context, oidc, values};
use crate::api::Api;
use crate::document::{Key, ProviderTable, Secret};
use crate::endpoint::{BaseUrl, parse_url};
use crate::network::Scheme;
use crate::policy::Policy;
use crate::provider::{
    KeySource, Oidc, Provider, SecretSource, USUAL_KEY_VARIABLES, USUAL_TIMEOUT, usual_host, well_known_api,
};
use crate::source::{At, Source, error_at};

/// On a shared proxy a provider's name is the first part of its path, next to these.
const RESERVED_NAMES: [&str; 3] = ["v1", "reflect", "health"];

pub(super) fn apply(policy: &mut Policy, sources: &[Source], context: Context<'_>) -> Result<(), Diagnostic> {
    let mut providers = BTreeMap::new();
    for source in sources {
        for (name, table) in source.document.providers.iter().flatten() {
            let at = source.at("providers").child(name);
            let provider = configured(name, table, at, source, context)?;
            providers.insert(provider.name.clone(), provider);
        }
    }
    policy.lists_providers =
        sources.iter().any(|source| source.document.providers.is_some() && !source.keeps_usual_providers);
    if !policy.lists_providers {
        for api in Api::ALL {
            if !providers.contains_key(api.name())
                && (context.all_providers || key_in_environment(api, context).is_some())
            {
                providers.insert(api.name().to_owned(), from_environment(api, policy, context)?);
            }
        }
    }
    policy.providers = providers.into_values().collect();
    policy.providers.sort_by_key(|provider| (provider.name != provider.api.name(), provider.api));
    Ok(())
}

fn key_in_environment(api: Api, context: Context<'_>) -> Option<&'static str> {
    usual_variables(api).find(|name| context.variable(name).is_some())
}

fn usual_variables(api: Api) -> impl Iterator<Item = &'static str> {
    USUAL_KEY_VARIABLES.into_iter().filter(move |(own, _)| *own == api).map(|(_, name)| name)
}

/// A built-in provider with nothing configured.
pub(super) fn usual(api: Api, context: Context<'_>) -> Provider {
    let variable = key_in_environment(api, context).or_else(|| usual_variables(api).next()).unwrap_or_default();
    let usual_url = || usual_host(api).parse().expect("the usual hosts are valid");
    Provider {
        name: api.name().to_owned(),
        api,
        base_url: (api == Api::Copilot).then(|| enterprise_copilot(context)).flatten().unwrap_or_else(usual_url),
        key: KeySource::Secret(SecretSource::Env(variable.to_owned())),
        key_header: None,
        hosted_tools: false,
        timeout: USUAL_TIMEOUT,
        headers: Vec::new(),
    }
}

/// Copilot's host for a job that does not run on github.com.
fn enterprise_copilot(context: Context<'_>) -> Option<BaseUrl> {
    let (_, _, server) = parse_url(&context.variable("GITHUB_SERVER_URL")?, Scheme::Https).ok()?;
    match server.host.to_string().as_str() {
        "github.com" => None,
        tenant if tenant.ends_with(".ghe.com") => format!("copilot-api.{tenant}").parse().ok(),
        _ => "api.enterprise.githubcopilot.com".parse().ok(),
    }
}

/// A key that comes with a base URL in the same environment is a gateway's, and must not go to the usual host.
fn from_environment(api: Api, policy: &mut Policy, context: Context<'_>) -> Result<Provider, Diagnostic> {
    let mut provider = usual(api, context);
    let variable = match api {
        Api::OpenAi => "OPENAI_BASE_URL",
        Api::Anthropic => "ANTHROPIC_BASE_URL",
        Api::Gemini => "GOOGLE_GEMINI_BASE_URL",
        Api::Vertex => "GOOGLE_VERTEX_BASE_URL",
        Api::Copilot => return Ok(provider),
    };
    let is_redirected = context.all_providers || policy.network.pin(&provider.base_url.destination).is_some();
    if let Some(url) = context.variable(variable).filter(|_| !is_redirected) {
        provider.base_url = url.parse().map_err(|problem| error_at(&format!("${variable}"), problem))?;
        let host = &provider.base_url.destination.host;
        policy.notices.push(format!("calls to {} go to {host}, as ${variable} says", provider.name));
    }
    Ok(provider)
}

fn configured(
    name: &str,
    table: &ProviderTable,
    at: At<'_>,
    source: &Source,
    context: Context<'_>,
) -> Result<Provider, Diagnostic> {
    let name = name.trim().to_ascii_lowercase();
    let api = at.check(api_of(&name, table.api))?;
    let mut provider = Provider { name, hosted_tools: table.hosted_tools, ..usual(api, context) };
    if let Some(url) = &table.base_url {
        provider.base_url = at.child("base-url").check(url.parse())?;
    }
    if let Some(time) = &table.timeout {
        provider.timeout = at.child("timeout").check(timeout(time))?;
    }
    if let Some(header) = &table.header {
        provider.key_header = Some(at.child("header").check(values::header_name(header))?);
    }
    for (name, value) in &table.headers {
        provider.headers.push(at.child("headers").child(name).check(extra_header(name, value, &provider))?);
    }
    let secret = |secret| at.child("key").check(values::secret(&secret, source, context)).map(KeySource::Secret);
    provider.key = match &table.key {
        Some(Key::Env(name)) => secret(Secret::Env(name.clone()))?,
        Some(Key::File(path)) => secret(Secret::File(path.clone()))?,
        Some(Key::Oidc(table)) => {
            let oidc = oidc::resolve(table, api, at.child("key").child("oidc"))?;
            at.check(check_token_fits_host(&oidc, &provider.base_url))?;
            KeySource::Oidc(oidc)
        }
        Some(Key::None) => KeySource::None,
        None if provider.name == api.name() => provider.key,
        None if provider.base_url.destination.host.is_loopback() => KeySource::None,
        // The usual variable holds a key for the usual host, not for this one.
        None => {
            let hint = "add `key = { env = \"NAME\" }`, or `key = \"none\"` if the server asks for none";
            return Err(at.error(Diagnostic::new(format!("the provider `{}` has no key", provider.name)).hint(hint)));
        }
    };
    Ok(provider)
}

fn timeout(text: &str) -> Result<Duration, Diagnostic> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= 96 * USUAL_TIMEOUT);
    time.ok_or_else(|| Diagnostic::new("this is not a time of up to a day").hint("write it like \"90s\" or \"20m\""))
}

fn api_of(name: &str, written: Option<Api>) -> Result<Api, Diagnostic> {
    let is_word = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if !is_word || RESERVED_NAMES.contains(&name) {
        return Err(Diagnostic::new("this cannot be a provider's name")
            .hint(format!("use letters, digits, `-` and `_`, and none of {}", RESERVED_NAMES.join(", "))));
    }
    match (Api::ALL.into_iter().find(|api| api.name() == name), written) {
        (Some(own), Some(other)) if own != other => {
            Err(Diagnostic::new(format!("`{name}` always speaks its own API")).hint("give this provider another name"))
        }
        (Some(api), _) | (None, Some(api)) => Ok(api),
        (None, None) => {
            let names = Api::ALL.map(Api::name);
            Err(Diagnostic::new(format!("unknown provider `{name}`")).hint(match nearest(name, names) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("for a provider of your own, set `api` to one of {}", names.join(", ")),
            }))
        }
    }
}

fn extra_header(name: &str, value: &str, provider: &Provider) -> Result<(String, String), Diagnostic> {
    let name = values::header_name(name)?;
    let is_credential = ["authorization", "cookie", "key", "token", "secret"].iter().any(|end| name.ends_with(end));
    if is_credential || provider.key_header.as_ref() == Some(&name) {
        return Err(Diagnostic::new(format!("the header `{name}` would put a secret in the policy"))
            .hint(format!("give the secret with `key`, and set `header = \"{name}\"`")));
    }
    if !value.chars().all(|c| matches!(c, ' '..='~')) {
        return Err(Diagnostic::new("a header's value must be one line of ASCII"));
    }
    Ok((name, value.trim().to_owned()))
}

/// A cloud's token must not go to another company's host because `base-url` was forgotten.
fn check_token_fits_host(oidc: &Oidc, base_url: &BaseUrl) -> Result<(), Diagnostic> {
    match (oidc, base_url.destination.host.name().and_then(well_known_api)) {
        (_, None)
        | (Oidc::Anthropic { .. }, Some(Api::Anthropic))
        | (Oidc::Google { .. }, Some(Api::Gemini | Api::Vertex)) => Ok(()),
        _ => Err(Diagnostic::new(format!("{} does not take this kind of OIDC token", base_url.destination.host))
            .hint("set `base-url` to the server that the token is for")),
    }
}
