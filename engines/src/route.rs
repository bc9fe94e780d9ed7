//! Which provider a run's model calls go to, and under which name.

use tollgate_policy::api::Api;

use crate::definition::SecretStrategy;
use crate::{Definition, Settings};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// `None`: the engine talks to a service of its own, which Tollgate cannot meter.
    pub api: Option<Api>,
    /// Without prefix or parameters, and perhaps an alias. `None`: the CLI chooses.
    pub model: Option<String>,
    pub effort: Option<String>,
}

pub fn route(definition: &Definition, settings: &Settings) -> Route {
    let written = settings.model.as_deref().map(str::trim).filter(|model| !model.is_empty());
    let written = written.or(definition.default_model(settings)).unwrap_or_default();
    let (name, parameters) = written.split_once('?').unwrap_or((written, ""));
    let effort = parameters.split('&').find_map(|parameter| parameter.strip_prefix("effort="));

    let home = home_provider(definition, settings);
    let prefixed = name.split_once('/').and_then(|(prefix, rest)| Some((provider_named(prefix)?, rest)));
    // A gateway has names of its own, such as `anthropic/claude-sonnet-4.5`.
    let prefixed = prefixed.filter(|_| home.is_some_and(|api| !has_gateway(api, settings)));
    let chosen = settings.model_provider.as_deref().and_then(provider_named);
    let api = chosen.or(prefixed.map(|(api, _)| api)).or(home);

    let model = match prefixed.map_or(name, |(_, rest)| rest) {
        // It has no model list to choose from, and the CLIs that know it have names for it.
        "" if api == Some(Api::Bedrock) => None,
        // A CLI's own choice is a name that only its own provider knows.
        "" if api != home || api == Some(Api::Copilot) => Some("auto"),
        "" => None,
        name => Some(name),
    };
    Route { api, model: model.map(String::from), effort: settings.effort.as_deref().or(effort).map(String::from) }
}

/// The hosts that a definition lists, as entries for `allow` and `download`.
pub struct Hosts {
    pub open: Vec<String>,
    pub download: Vec<String>,
}

/// The user did not name these, so only a service of the engine's own is open.
pub fn hosts(definition: &Definition, settings: &Settings) -> Hosts {
    let has_own_service = route(definition, settings).api.is_none();
    let is_github = |host: &str| host.ends_with("github.com") || host.ends_with("githubusercontent.com");
    let (open, download) = definition.hosts().into_iter().partition(|host| has_own_service && !is_github(host));
    Hosts { open, download }
}

/// The provider that a model prefix or `model-provider` stands for.
pub fn provider_named(name: &str) -> Option<Api> {
    let name = name.trim().to_ascii_lowercase();
    Api::CORE.into_iter().chain([Api::Bedrock]).find(|api| api.name == name || api.other_names.contains(&name.as_str()))
}

fn home_provider(definition: &Definition, settings: &Settings) -> Option<Api> {
    let behaviors = &definition.behaviors;
    let named = behaviors.network.default_provider.as_ref().or(definition.provider.as_ref().map(|it| &it.name));
    let home = match (named.and_then(|name| provider_named(name)), behaviors.secret_strategy) {
        (_, Some(SecretStrategy::GeminiApiKey)) => Api::Gemini,
        (Some(api), _) => api,
        (None, None) if named.is_some() || !definition.auth.is_empty() => return None,
        (None, _) => Api::Copilot,
    };
    let vertex = settings.env.get("GOOGLE_GENAI_USE_VERTEXAI").is_some_and(|value| value == "true");
    Some(if home == Api::Gemini && vertex { Api::Vertex } else { home })
}

fn has_gateway(api: Api, settings: &Settings) -> bool {
    let variable = api.url_variable.unwrap_or("COPILOT_PROVIDER_BASE_URL");
    !api.is_google() && settings.env.contains_key(variable)
}
