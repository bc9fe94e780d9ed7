//! AWF's models, prices, targets and sign-in.

use serde::Deserialize;
use tollgate_diagnostics::Diagnostic;

use super::{is_off, unsupported};
use crate::api::Api;
use crate::document::{Key, OidcProvider, OidcTable, ProviderTable};
use crate::money::Rate;
use crate::prices::CustomPrice;
use crate::source::Parsed;
use crate::source::yaml::Setting;

pub(super) fn read_models(api_proxy: &Setting<'_>, reading: &mut Parsed) -> Result<(), Diagnostic> {
    let models = &mut reading.document.models;
    let [allowed, blocked, aliases, prices] =
        ["allowedModels", "disallowedModels", "models", "providers"].map(|key| api_proxy.child(key));
    models.allow = allowed.get::<Vec<String>>()?.filter(|names| !names.is_empty());
    models.block = blocked.get()?.unwrap_or_default();
    for name in aliases.keys()? {
        let alias = aliases.child(name);
        let patterns = if alias.value.is_object() { alias.child("patterns") } else { alias };
        // AWF files the choice for a request with no model under the empty name.
        if let Some(patterns) = patterns.get()?.filter(|_| !name.is_empty()) {
            models.aliases.insert(name.to_owned(), patterns);
        }
    }
    for provider in prices.keys()? {
        let priced = prices.child(provider).child("models");
        for model in priced.keys()? {
            let cost = priced.child(model).child("cost");
            let price = read_price(&cost)?;
            if models.prices.insert(model.to_owned(), price.clone()).is_some_and(|other| other != price) {
                return Err(unsupported(&cost, "a model has one price here, whichever provider serves it"));
            }
        }
    }
    for (key, setting) in [("allow", allowed), ("block", blocked), ("aliases", aliases)] {
        reading.spots.set(&["models", key], setting.at.spot());
    }
    Ok(())
}

/// AWF's prices are per token, as numbers or as text.
fn read_price(cost: &Setting<'_>) -> Result<CustomPrice, Diagnostic> {
    let required = |key| {
        let setting = cost.child(key);
        let usd = setting.value.as_f64().or_else(|| setting.value.as_str()?.trim().parse().ok());
        let rate = usd.and_then(|usd| Rate::from_usd_per_million(usd * 1e6));
        rate.ok_or_else(|| {
            setting.at.error(Diagnostic::new(format!("`{}` must be US dollars per token", setting.name)))
        })
    };
    let optional = |key| (!cost.value[key].is_null()).then(|| required(key)).transpose();
    let input = required("input")?;
    Ok(CustomPrice {
        input,
        output: required("output")?,
        cache_read: optional("cache_read")?.or(Some(Rate(input.0.div_ceil(10)))),
        cache_write: optional("cache_write")?,
        ..CustomPrice::default()
    })
}

pub(super) fn read_targets(api_proxy: &Setting<'_>, reading: &mut Parsed) -> Result<(), Diagnostic> {
    // `antigravity` comes last because it outranks `gemini`.
    for (name, api) in Api::CORE.map(|api| (api.name, api)).into_iter().chain([("antigravity", Api::Gemini)]) {
        let target = api_proxy.child("targets").child(name);
        let refused = ["baseUrlEnv", "extraBodyFields", "sessionId"];
        target.expect_keys(&[&["host", "basePath", "authHeader", "extraHeaders"][..], &refused].concat())?;
        if let Some(setting) = refused.iter().map(|key| target.child(key)).find(|setting| !is_off(setting.value)) {
            return Err(unsupported(&setting, "remove it; a target has a host, a base path and headers"));
        }
        if is_off(target.value) {
            continue;
        }
        let (host, path) = (target.child("host").get::<String>()?, target.child("basePath").get::<String>()?);
        let base_url = (host.is_some() || path.is_some()).then(|| {
            let host = host.as_deref().unwrap_or(api.host).trim().trim_end_matches('/');
            format!("{host}/{}", path.as_deref().unwrap_or_default().trim().trim_start_matches('/'))
        });
        *provider(reading, api, &target) = ProviderTable {
            base_url,
            header: target.child("authHeader").get()?,
            headers: target.child("extraHeaders").get()?.unwrap_or_default(),
            ..ProviderTable::default()
        };
    }
    Ok(())
}

#[derive(Deserialize)]
enum AuthType {
    #[serde(rename = "github-oidc")]
    GitHubOidc,
}

pub(super) fn read_auth(auth: &Setting<'_>, reading: &mut Parsed) -> Result<(), Diagnostic> {
    if is_off(auth.value) {
        return Ok(());
    }
    auth.child("type").get::<AuthType>()?;
    let text = |key: &str| auth.child(key).get::<String>();
    let issuer = auth.child("provider").get()?.unwrap_or(OidcProvider::Azure);
    let mut oidc = OidcTable { provider: Some(issuer), audience: text("oidcAudience")?, ..OidcTable::default() };
    let api = match issuer {
        OidcProvider::Anthropic => {
            oidc.federation_rule_id = text("anthropicFederationRuleId")?;
            oidc.organization_id = text("anthropicOrganizationId")?;
            oidc.service_account_id = text("anthropicServiceAccountId")?;
            oidc.workspace_id = text("anthropicWorkspaceId")?;
            oidc.token_url = text("anthropicTokenUrl")?;
            Api::Anthropic
        }
        OidcProvider::Aws => {
            oidc.role_arn = text("awsRoleArn")?;
            oidc.session_name = text("awsRoleSessionName")?;
            let api = targeted(reading, &[Api::Bedrock, Api::OpenAi, Api::Copilot]);
            provider(reading, api, auth).region = text("awsRegion")?;
            api
        }
        OidcProvider::Azure => {
            oidc.tenant_id = text("azureTenantId")?;
            oidc.client_id = text("azureClientId")?;
            oidc.scope = text("azureScope")?;
            oidc.cloud = auth.child("azureCloud").get()?;
            targeted(reading, &[Api::OpenAi, Api::Copilot])
        }
        OidcProvider::Google => {
            oidc.workload_identity_provider = text("gcpWorkloadIdentityProvider")?;
            oidc.service_account = text("gcpServiceAccount")?;
            oidc.scope = text("gcpScope")?;
            targeted(reading, &[Api::Vertex, Api::Gemini, Api::OpenAi, Api::Copilot])
        }
    };
    provider(reading, api, auth).key = Some(Key::Oidc(oidc.into()));
    Ok(())
}

/// AWF's sign-in does not say which provider it is for: the first of `candidates` that has a target, or the first.
fn targeted(reading: &Parsed, candidates: &[Api]) -> Api {
    let has_target = |api: &Api| reading.document.providers.as_ref().is_some_and(|all| all.contains_key(api.name));
    candidates.iter().copied().find(has_target).unwrap_or(candidates[0])
}

fn provider<'a>(reading: &'a mut Parsed, api: Api, written: &Setting<'_>) -> &'a mut ProviderTable {
    reading.spots.set(&["providers", api.name], written.at.spot());
    reading.document.providers.get_or_insert_default().entry(api.name.to_owned()).or_default()
}
