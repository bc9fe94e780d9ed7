//! `[providers.*]`, and the providers that the environment turns on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use tollgate_diagnostics::{Diagnostic, nearest};

use super::{Context, aws, oidc, values};
use crate::api::{Api, Auth};
use crate::document::{Key, OidcProvider, ProviderTable, Secret};
use crate::endpoint::{BaseUrl, parse_url};
use crate::network::Scheme;
use crate::policy::Policy;
use crate::provider::{KeySource, Oidc, Provider, SecretSource, USUAL_TIMEOUT};
use crate::saved_login::SavedLogin;
use crate::source::{At, Source, error_at};

/// On a shared proxy a provider's name is the first part of its path, next to these.
const RESERVED_NAMES: [&str; 3] = ["v1", "reflect", "health"];

pub(super) fn apply(policy: &mut Policy, sources: &[Source], context: Context<'_>) -> Result<(), Diagnostic> {
    let mut providers = BTreeMap::new();
    for source in sources {
        for (name, table) in source.document.providers.iter().flatten() {
            let at = source.at("providers").child(name);
            let provider = configured(name, table, at, source, policy, context)?;
            providers.insert(provider.name.clone(), provider);
        }
    }
    policy.lists_providers =
        sources.iter().any(|source| source.document.providers.is_some() && !source.keeps_usual_providers);
    if !policy.lists_providers {
        let is_wanted = |api| sources.iter().any(|source| source.wanted_provider == Some(api));
        for api in Api::ALL {
            let is_on = (context.all_providers && api.is_core())
                || key_in_environment(api, context).is_some()
                // Any other vendor's name may be a gateway's prefix, as in OpenRouter's `deepseek/deepseek-chat`.
                || (is_wanted(api) && (context.all_providers || api.needs_no_key_variable()));
            if is_on && !providers.contains_key(api.name) {
                providers.extend(from_environment(api, policy, context)?.map(|it| (it.name.clone(), it)));
            }
        }
    }
    policy.providers = providers.into_values().collect();
    policy.providers.sort_by_key(|provider| (!provider.is_built_in(), provider.api));
    for source in sources {
        for (name, table) in source.document.providers.iter().flatten() {
            for (other, at) in source.at("providers").child(name).items("fallback", &table.fallback) {
                at.check(check_fallback(&policy.providers, &tidy_name(name), &tidy_name(other)))?;
            }
        }
    }
    Ok(())
}

impl Policy {
    /// Gives the provider of a saved `login` that as its key, unless the policy or the environment says where its calls
    /// go or what key they carry. Says whether it did.
    pub fn adopt_login(&mut self, login: SavedLogin, file: PathBuf, env: &dyn Fn(&str) -> Option<String>) -> bool {
        let (api, context) = (login.api(), Context { env, catalogue: &Default::default(), all_providers: false });
        let own_url = login.base_url().and_then(|url| url.parse().ok());
        let Some((plain, own)) = usual(api, None, None, context).zip(usual(api, own_url, None, context)) else {
            return false;
        };
        let is_keyless = |provider: &Provider| {
            (&provider.name, &provider.key, &provider.base_url) == (&plain.name, &plain.key, &plain.base_url)
        };
        let is_taken = key_in_environment(api, context).is_some()
            || api.url_variable.is_some_and(|name| context.variable(name).is_some())
            || self.providers.iter().any(|it| (it.api == api && !is_keyless(it)) || it.api.is_on_aws());
        let listed = self.providers.iter().position(is_keyless);
        if is_taken || (listed.is_none() && self.lists_providers) {
            return false;
        }
        let settings = listed.map_or(plain, |index| self.providers.remove(index));
        let key = KeySource::Secret(SecretSource::Login(login, file));
        self.providers.push(Provider { key, base_url: own.base_url, ..settings });
        self.providers.sort_by_key(|provider| (!provider.is_built_in(), provider.api));
        true
    }
}

fn tidy_name(name: &str) -> String {
    name.trim().to_ascii_lowercase()
}

fn check_fallback(providers: &[Provider], name: &str, other: &str) -> Result<(), Diagnostic> {
    let routes = |name: &str| providers.iter().find(|provider| provider.name == name).map(|it| it.api.routes);
    match routes(other) {
        None => {
            Err(Diagnostic::new(format!("there is no provider `{other}`")).hint(format!("add [providers.{other}]")))
        }
        _ if name == other => Err(Diagnostic::new("a provider cannot be its own fallback")),
        others if others == routes(name) => Ok(()),
        _ => Err(Diagnostic::new(format!("`{other}` speaks another API than `{name}`"))
            .hint("a request goes to a fallback as it is, so name a provider of the same API")),
    }
}

fn key_in_environment(api: Api, context: Context<'_>) -> Option<&'static str> {
    api.key_variables.iter().copied().find(|name| context.variable(name).is_some())
}

/// A built-in provider with nothing configured but perhaps where it is. `None` if that leaves it without a host.
pub(super) fn usual(
    api: Api,
    base_url: Option<BaseUrl>,
    region: Option<String>,
    context: Context<'_>,
) -> Option<Provider> {
    let region = region.or_else(|| aws::usual_region(base_url.as_ref(), context).filter(|_| api.is_on_aws()));
    let host =
        || if api.is_on_aws() { aws::host_in(api.host, region.as_ref()?) } else { api.host.to_owned() }.parse().ok();
    let enterprise = || enterprise_copilot(context).filter(|_| api.auth == Auth::Copilot);
    let mut base_url = base_url.or_else(enterprise).or_else(host)?;
    if base_url.path.is_empty() {
        base_url.path = api.base_path.to_owned();
    }
    let key = match key_in_environment(api, context) {
        None if api.is_on_aws() => aws::usual_credentials(context),
        // A server that runs on this machine asks for no key.
        None if api.needs_no_key_variable() && base_url.destination.host.is_loopback() => KeySource::None,
        variable => KeySource::Secret(SecretSource::Env(variable.unwrap_or(api.key_variable()).to_owned())),
    };
    Some(Provider::new(api.name, api, base_url, key, region))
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

fn from_environment(api: Api, policy: &mut Policy, context: Context<'_>) -> Result<Option<Provider>, Diagnostic> {
    let provider = usual(api, gateway(api, policy, context)?, None, context);
    if let Some(variable) = api.url_variable.filter(|_| provider.is_none()) {
        let needed = if api.is_on_aws() { "AWS_REGION" } else { variable };
        policy.notices.push(format!("{} is off, since ${needed} is not set", api.name));
    }
    Ok(provider)
}

/// A key that comes with a base URL in the same environment is a gateway's, and must not go to the usual host.
fn gateway(api: Api, policy: &mut Policy, context: Context<'_>) -> Result<Option<BaseUrl>, Diagnostic> {
    let is_pinned =
        |usual: Provider| context.all_providers || policy.network.pin(&usual.base_url.destination).is_some();
    let Some(variable) = api.url_variable.filter(|_| !usual(api, None, None, context).is_some_and(is_pinned)) else {
        return Ok(None);
    };
    let Some(url) = url_in_environment(api, context)? else { return Ok(None) };
    policy.notices.push(format!("calls to {} go to {}, as ${variable} says", api.name, url.destination.host));
    Ok(Some(url))
}

fn url_in_environment(api: Api, context: Context<'_>) -> Result<Option<BaseUrl>, Diagnostic> {
    let Some((variable, url)) = api.url_variable.and_then(|name| Some((name, context.variable(name)?))) else {
        return Ok(None);
    };
    url.parse().map(Some).map_err(|problem| error_at(&format!("${variable}"), problem))
}

fn configured(
    name: &str,
    table: &ProviderTable,
    at: At<'_>,
    source: &Source,
    policy: &mut Policy,
    context: Context<'_>,
) -> Result<Provider, Diagnostic> {
    let name = tidy_name(name);
    let api = at.check(api_of(&name, table.api))?;
    let base_url = match &table.base_url {
        Some(url) => Some(at.child("base-url").check(url.parse())?),
        None if api.host.is_empty() => url_in_environment(api, context)?,
        None if table.key.is_none() && name == api.name => gateway(api, policy, context)?,
        None => None,
    };
    let region = table.region.as_ref().map(|text| at.child("region").check(aws::written_region(text))).transpose()?;
    let hint = if api.is_on_aws() { aws::SET_REGION } else { "set `base-url`" };
    let missing = || Diagnostic::new(format!("the provider `{name}` has no host")).hint(hint);
    let usual = at.check(usual(api, base_url, region, context).ok_or_else(missing))?;
    let fallback = table.fallback.iter().map(|name| tidy_name(name)).collect();
    let mut provider = Provider { name, hosted_tools: table.hosted_tools, fallback, ..usual };
    if let Some(time) = &table.timeout {
        provider.timeout = at.child("timeout").check(timeout(time))?;
    }
    if let Some(header) = &table.header {
        provider.key_header = Some(at.child("header").check(values::header_name(header))?);
    }
    for (name, value) in &table.headers {
        provider.headers.push(at.child("headers").child(name).check(extra_header(name, value, &provider))?);
    }
    let secret = |secret| at.child("key").check(values::key(&secret, source, context)).map(KeySource::Secret);
    provider.key = match &table.key {
        Some(Key::Env(name)) => secret(Secret::Env(name.clone()))?,
        Some(Key::File(path)) => secret(Secret::File(path.clone()))?,
        Some(Key::Command(words)) => secret(Secret::Command(words.clone()))?,
        Some(Key::Oidc(table)) => {
            let (oidc, file) = oidc::resolve(table, &provider, at.child("key").child("oidc"), context)?;
            at.check(check_token_fits_host(&oidc, &provider.base_url))?;
            let token = file.map(|path| values::secret(&Secret::File(path), source, context));
            provider.identity_token = at.child("key").check(token.transpose())?;
            KeySource::Oidc(oidc)
        }
        Some(Key::Aws) => aws::usual_credentials(context),
        Some(Key::None) => KeySource::None,
        None if provider.is_built_in() || (api.is_on_aws() && table.base_url.is_none()) => provider.key,
        None if provider.base_url.destination.host.is_loopback() => KeySource::None,
        // The usual variable holds a key for the usual host, not for this one.
        None => {
            let hint = "add `key = { env = \"NAME\" }`, or `key = \"none\"` if the server asks for none";
            return Err(at.error(Diagnostic::new(format!("the provider `{}` has no key", provider.name)).hint(hint)));
        }
    };
    if matches!(provider.key, KeySource::Aws(_)) {
        at.check(aws::signing_region(&provider))?;
    }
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
    match (Api::named(name), written) {
        (Some(own), Some(other)) if own != other && own.is_core() => {
            Err(Diagnostic::new(format!("`{name}` always speaks its own API")).hint("give this provider another name"))
        }
        (_, Some(api)) | (Some(api), None) => Ok(api),
        (None, None) => {
            let names = Api::ALL.map(|api| api.name);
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
    let issuer = match oidc {
        Oidc::Anthropic { .. } => OidcProvider::Anthropic,
        Oidc::Aws { .. } => OidcProvider::Aws,
        Oidc::Azure { .. } => OidcProvider::Azure,
        Oidc::Google { .. } => OidcProvider::Google,
    };
    match base_url.destination.host.name().and_then(Api::at_host) {
        None => Ok(()),
        // Azure's token is also the default for those that take none, whose `base-url` must then lead elsewhere.
        Some(api) if api.sign_in == issuer && (issuer != OidcProvider::Azure || api.host.is_empty()) => Ok(()),
        _ => Err(Diagnostic::new(format!("{} does not take this kind of OIDC token", base_url.destination.host))
            .hint("set `base-url` to the server that the token is for")),
    }
}
