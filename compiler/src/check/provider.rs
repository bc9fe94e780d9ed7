//! Where an engine's calls go, and which key pays for them.

use std::collections::BTreeMap;

use tollgate_diagnostics::redact::looks_like_a_key;
use tollgate_engines::{Definition, Settings, route};
use tollgate_policy::api::{Api, key_variables};
use tollgate_policy::document::{CredentialTable, Key, ProviderTable};
use tollgate_policy::{BaseUrl, Document};

use super::{Checker, Permissions, federation};
use crate::expression;
use crate::setup::Placement;
use crate::yaml::{Field, Table};

const OWN_URL: &str = "COPILOT_PROVIDER_BASE_URL";
const OWN_KEYS: [&str; 2] = ["COPILOT_PROVIDER_BEARER_TOKEN", "COPILOT_PROVIDER_API_KEY"];

/// The secrets of the step that runs a proxy, as variables and their expressions.
#[derive(Clone, Default)]
pub(crate) struct Keys {
    pub provider: Option<(String, String)>,
    /// The provider's key is the job's own token.
    pub from_job: bool,
    /// The provider's key is had in exchange for the job's OIDC token.
    pub federated: bool,
    /// Those of an engine that calls a service of its own.
    pub others: BTreeMap<String, String>,
}

impl Checker<'_> {
    /// Moves keys and endpoints out of the engine's environment, and into the policy.
    pub(super) fn provider(
        &self,
        engine: &Table<'_>,
        settings: &mut Settings,
        granted: &Permissions,
        policy: &mut Document,
    ) -> Keys {
        let (env, target) = (engine.get("env"), engine.get("api-target"));
        let definition = settings.definition().unwrap_or_default();
        let own_type = own_provider(settings);
        let oidc = federation::read(&engine.get("auth"), settings, granted);
        let api = route(&definition, settings).api;
        let mut keys = Keys { others: own_secrets(&definition, settings, api, policy), ..Keys::default() };
        let names = OWN_KEYS.into_iter().chain(key_variables());
        let rebound = Vec::from_iter(names.filter_map(|name| Some((name, settings.env.remove(name)?))));
        for (name, _) in rebound.iter().filter(|(_, value)| !expression::is_in(value) && looks_like_a_key(value)) {
            env.child(name)
                .error("this would put a key in the lock", "store it as a secret, and write `${{ secrets.NAME }}`");
        }
        policy.providers = Some(BTreeMap::new());
        let target_of = api.map(|api| if own_type.is_some() { Api::Copilot } else { api });
        let headers = self.target_headers(target_of, engine.field.name == "engine");
        let Some(api) = api else {
            self.refuse_secrets_left(&env, settings);
            return keys;
        };

        let mut table = ProviderTable {
            hosted_tools: settings.tools.searches() && definition.capabilities().web_search,
            ..headers
        };
        if api.is_on_aws() {
            table.region = settings.env.remove("AWS_REGION");
            if table.region.is_none() {
                engine.field.error("Bedrock needs a region", "set AWS_REGION in `engine.env`");
            }
        }
        let url_variable =
            api.workflow_url_variable.or(api.url_variable).filter(|_| own_type.is_none()).unwrap_or(OWN_URL);
        let written_url = settings.env.get_mut(url_variable).map(|value| {
            // The engine only needs to know that there is one.
            if expression::is_in(value) { std::mem::take(value) } else { value.clone() }
        });
        table.base_url = target.text().map(|host| target_url(api, &host)).or(written_url).or(vertex_url(api, settings));
        if let Some(url) = table.base_url.as_ref().filter(|url| !expression::is_in(url)) {
            target.clone().or(env.child(url_variable)).check(url.parse::<BaseUrl>());
        }
        self.refuse_secrets_left(&env, settings);

        let is_for_api =
            |name: &str| api.key_variables.contains(&name) || (own_type.is_some() && OWN_KEYS.contains(&name));
        let chosen = rebound.iter().find(|(name, _)| is_for_api(name));
        for (name, _) in rebound.iter().filter(|(name, _)| !is_for_api(name)) {
            env.child(name).ignore(&format!("the engine's calls go to {}", api.name));
        }
        let is_azure_key = own_type.as_deref() == Some("azure") && chosen.is_some_and(|(name, _)| *name == OWN_KEYS[1]);
        // Any other header carries the bare key, and these APIs' own has `Bearer` before it.
        table.header.take_if(|name| api != Api::Anthropic && name.eq_ignore_ascii_case("authorization"));
        table.header = table.header.or(is_azure_key.then(|| "api-key".into()));
        keys.from_job = api == Api::Copilot && granted.contains_key("copilot-requests");
        keys.federated = oidc.is_some();
        let value = match chosen {
            _ if keys.from_job => Some(expression::wrap("github.token")),
            Some((_, value)) => Some(value.clone()),
            None if own_type.is_some() => None,
            None if api == Api::OpenAi => Some(expression::wrap("secrets.CODEX_API_KEY || secrets.OPENAI_API_KEY")),
            None => Some(expression::wrap(&format!("secrets.{}", api.key_variable()))),
        };
        table.key = oidc.map(|oidc| Key::Oidc(oidc.into())).or(value.is_none().then_some(Key::None));
        keys.provider = value.filter(|_| !keys.federated).map(|value| (api.key_variable().into(), value));
        self.check_placement(&engine.field, &table, &keys);
        policy.providers = Some([(api.name.into(), table)].into());
        keys
    }

    /// What `sandbox.agent.targets` adds to the calls to `api`.
    fn target_headers(&self, api: Option<Api>, is_for_agent: bool) -> ProviderTable {
        let targets = self.top.get("sandbox").child("agent").child("targets").table();
        let mut provider = ProviderTable::default();
        for named in [Api::OpenAi, Api::Anthropic, Api::Copilot] {
            let field = targets.get(named.name);
            if api != Some(named) {
                is_for_agent.then(|| field.ignore("the agent's calls go to another provider"));
                continue;
            }
            let table = field.table();
            let either = |key, old| table.get(key).or(table.get(old));
            provider.header = either("auth-header", "authHeader").text();
            provider.headers = either("extra-headers", "extraHeaders").text_map();
            let session = either("session-id", "sessionId");
            if let Some(id) = session.text() {
                session.warn("the session's id is sent only as the header `x-session-id`, not in the body", "");
                provider.headers.insert("x-session-id".into(), id);
            }
            either("extra-body-fields", "extraBodyFields").ignore("nothing is added to a request's body");
        }
        provider
    }

    fn refuse_secrets_left(&self, env: &Field<'_>, settings: &Settings) {
        for (_, value) in
            env.entries().iter().filter(|(name, _)| settings.env.get(*name).is_some_and(|it| !it.is_empty()))
        {
            self.refuse_secrets(value, "give it to an MCP server, which runs apart from the agent");
        }
    }

    fn check_placement(&self, engine: &Field<'_>, table: &ProviderTable, keys: &Keys) {
        let hint = "change `placement` in .github/tollgate.toml, or remove the setting";
        let mut texts = table.base_url.iter().chain(table.headers.values());
        match self.setup.placement {
            Placement::Sidecar { .. } if keys.federated || texts.any(|text| expression::is_in(text)) => {
                engine.error("a sidecar cannot use `engine.auth`, or an endpoint from an expression", hint);
            }
            Placement::Shared { .. } if keys.federated || table.header.is_some() || texts.next().is_some() => {
                engine.error("the shared proxy's own policy sets the provider's endpoint and key", hint);
            }
            _ => {}
        }
    }
}

fn target_url(api: Api, host: &str) -> String {
    if host.contains("://") { host.into() } else { format!("https://{host}{}", api.clients.url_path) }
}

fn vertex_url(api: Api, settings: &Settings) -> Option<String> {
    let location = settings.env.get("GOOGLE_CLOUD_LOCATION").filter(|name| api == Api::Vertex && *name != "global")?;
    Some(format!("https://{location}-aiplatform.googleapis.com"))
}

/// Copilot's CLI on another provider. Returns that provider's type.
fn own_provider(settings: &mut Settings) -> Option<String> {
    settings.env.get(OWN_URL)?;
    let kind = settings.env.get("COPILOT_PROVIDER_TYPE").map_or("openai", String::as_str).to_owned();
    settings.model_provider.get_or_insert(if kind == "anthropic" { "anthropic" } else { "openai" }.into());
    settings.model = settings.model.take().or(settings.env.remove("COPILOT_MODEL"));
    Some(kind)
}

/// The secrets that a definition names stay outside too: the engine gets placeholders, swapped on its own hosts.
fn own_secrets(
    definition: &Definition,
    settings: &mut Settings,
    api: Option<Api>,
    policy: &mut Document,
) -> BTreeMap<String, String> {
    let network = &definition.behaviors.network;
    let is_own = |host: &String| !host.ends_with("github.com") && !host.ends_with("githubusercontent.com");
    let mut hosts = Vec::from_iter(definition.hosts().into_iter().filter(is_own));
    hosts.extend(
        network.provider_domains.values().filter(|host| api.is_none() && !network.defaults.contains(host)).cloned(),
    );
    hosts.retain(|host| !host.contains('*'));
    let names = definition.auth.iter().map(|auth| &auth.secret);
    let names = names.filter(|name| !key_variables().any(|usual| usual == *name));
    let bind = |name: &String| {
        policy.credentials.push(CredentialTable {
            name: name.clone(),
            hosts: hosts.clone(),
            ..CredentialTable::default()
        });
        (name.clone(), settings.env.remove(name).unwrap_or_else(|| expression::wrap(&format!("secrets.{name}"))))
    };
    names.map(bind).collect()
}
