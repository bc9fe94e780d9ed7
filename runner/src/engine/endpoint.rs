//! Which of the policy's providers an engine uses, and which of its models.

use tollgate_engines::launch::{Endpoint, dialect};
use tollgate_engines::{Definition, Settings, provider_named, route};
use tollgate_policy::api::Api;
use tollgate_policy::{KeySource, Policy, Provider, SecretSource};
use tollgate_proxy::random_text;

use crate::Failure;
use crate::options::variable;
use crate::session::Session;

/// A model's prefix may also be the name of a provider of the policy's own. The settings then get its API's prefix.
pub(super) fn follow_named_provider<'a>(
    policy: &'a Policy,
    definition: &Definition,
    settings: &Settings,
) -> (Settings, Option<&'a Provider>) {
    let mut settings = settings.clone();
    let named = |name: &str| policy.providers.iter().find(|it| it.name == name && provider_named(name).is_none());
    let model = settings.model.clone().unwrap_or_default();
    let prefixed = model.split_once('/').and_then(|(prefix, rest)| Some((named(prefix)?, rest)));
    if let Some((provider, rest)) = prefixed {
        settings.model = Some(format!("{}/{rest}", seen_as(provider, definition).name));
    }
    let chosen = settings.model_provider.as_deref().map(named);
    if let Some(Some(provider)) = chosen {
        settings.model_provider = Some(seen_as(provider, definition).name.into());
    }
    (settings, chosen.unwrap_or(prefixed.map(|(provider, _)| provider)))
}

/// An engine knows only the core APIs, and takes another vendor for one whose routes it has.
fn seen_as(provider: &Provider, definition: &Definition) -> Api {
    let spoken = &definition.behaviors.providers;
    let usual = Api::CORE.into_iter().find(|api| api.routes == provider.api.routes).unwrap_or(provider.api);
    let needs_messages = !spoken.contains(&usual) && spoken.contains(&Api::Anthropic);
    if needs_messages && provider.api.quirks.messages_path.is_some() { Api::Anthropic } else { usual }
}

pub(super) fn provider<'a>(policy: &'a Policy, definition: &Definition, settings: &Settings) -> Option<&'a Provider> {
    let (settings, named) = follow_named_provider(policy, definition, settings);
    let api = route(definition, &settings).api?;
    let speaking = || policy.providers.iter().filter(|provider| provider.api == api);
    named.or_else(|| speaking().find(|provider| provider.is_built_in())).or_else(|| speaking().next())
}

/// The built-in provider that the model's prefix or `model-provider` names, other than a core one.
pub fn wanted_provider(settings: &Settings) -> Option<Api> {
    let prefix = settings.model.as_deref().and_then(|model| Some(model.split_once('/')?.0));
    Api::named(settings.model_provider.as_deref().or(prefix)?.trim()).filter(|api| !api.is_core())
}

/// Says which variable to set, if the engine's provider has no key.
pub fn missing_key(policy: &Policy, definition: &Definition, settings: &Settings) -> Option<String> {
    let unset =
        |name: &str| variable(name).is_none().then(|| format!("{name} is not set, and {} needs it", definition.name()));
    let Some(api) = route(definition, settings).api else {
        return definition.auth.iter().find_map(|auth| unset(&auth.secret));
    };
    match provider(policy, definition, settings).map(|provider| &provider.key) {
        Some(KeySource::Secret(SecretSource::Env(name))) => unset(name),
        Some(_) => None,
        None => Some(no_provider(policy, definition, wanted_provider(settings).unwrap_or(api))),
    }
}

fn no_provider(policy: &Policy, definition: &Definition, api: Api) -> String {
    let variable = if api.is_on_aws() { "AWS_REGION" } else { api.key_variable() };
    let spoken = &definition.behaviors.providers;
    let other = policy.providers.iter().find(|provider| spoken.is_empty() || spoken.contains(&provider.api));
    let other = other.map(|other| format!(", or use --model {}/auto", other.name)).unwrap_or_default();
    let (engine, api) = (definition.name(), api.name);
    format!("{engine} has no key for {api}. Set {variable}, or add [providers.{api}] to the policy{other}.")
}

/// Resolves the model now, so that a run without one fails before anything is installed or spent.
pub(super) fn choose(
    session: &Session,
    definition: &Definition,
    settings: &Settings,
) -> Result<Option<Endpoint>, Failure> {
    let (run, policy) = (&session.run, &session.run.gate.policy);
    let route = route(definition, &follow_named_provider(policy, definition, settings).0);
    let Some(api) = route.api else { return unmetered(policy, definition).map(|()| None) };
    let provider = provider(policy, definition, settings);
    let provider = provider.ok_or_else(|| Failure::usage(no_provider(policy, definition, api)))?;

    // An engine that names a model of its own cannot use just any that `auto` might pick.
    let own = definition.default_model(settings).filter(|_| route.model.as_deref() == Some("auto"));
    let own = own.map(|model| model.rsplit('/').next().unwrap_or(model));
    let chosen = own.or(route.model.as_deref()).map(|name| run.choose_model(&provider.name, dialect(definition), name));
    let model = chosen.map(|choice| session.block_on(choice)).transpose().map_err(Failure::usage)?;
    let offered =
        if api.quirks.lists_prices { session.block_on(run.offered_models(&provider.name)) } else { Vec::new() };
    let listed = model.as_ref().filter(|_| !offered.is_empty());
    let dialects = listed.map(|model| session.block_on(run.dialects_of(&provider.name, model))).unwrap_or_default();
    let port = run.provider_port(&provider.name).unwrap_or(api.port);
    Ok(Some(Endpoint { api, port, placeholder: format!("tollgate-{}", random_text(28)), model, offered, dialects }))
}

/// An engine with a service of its own can run only where no promise depends on the meter.
fn unmetered(policy: &Policy, definition: &Definition) -> Result<(), Failure> {
    let name = definition.name();
    if policy.budget.max_turns.is_some() || policy.budget.max_credits.is_some() {
        return Err(Failure::usage(format!(
            "{name} calls a service that Tollgate cannot meter, so no budget can hold. To run it without one, pass \
             --max-turns -1 --max-ai-credits -1."
        )));
    }
    let mut secrets = definition.auth.iter().map(|auth| &auth.secret);
    match secrets.find(|secret| policy.credentials.iter().all(|credential| credential.name != **secret)) {
        Some(secret) => Err(Failure::usage(format!(
            "{name} needs {secret}, and keys stay outside the sandbox. Bind it to its hosts under [[credentials]] in \
             the policy, and the engine gets a placeholder that works."
        ))),
        None => Ok(()),
    }
}
