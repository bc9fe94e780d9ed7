//! `[[login]]`.

use std::collections::BTreeMap;

use tollgate_diagnostics::{Diagnostic, nearest};

use super::{Context, budget, network, pinning, providers, server, values};
use crate::api::Api;
use crate::document::{BudgetTable, ClaimValue, ListsTable, LoginTable};
use crate::models::ModelRules;
use crate::network::HostList;
use crate::policy::Policy;
use crate::provider::{KeySource, Provider, SecretSource};
use crate::server::{DEFAULT_AUDIENCE, Issuer, KeysAt, Login, Periods, claim_name};
use crate::source::{At, Source};

const MAX_RULES: usize = 1000;

/// A provider that callers bring their own key for needs none on the server, nor even a table.
pub(super) fn add_keyless_providers(policy: &mut Policy, sources: &[Source], context: Context<'_>) {
    let tables = sources.iter().flat_map(|source| &source.document.login);
    for name in tables.flat_map(|table| &table.caller_keys).map(|name| name.trim()) {
        let written = sources.iter().rev().find_map(|source| source.document.providers.as_ref()?.get(name));
        let lacks_key = |provider: &Provider| {
            written.is_none_or(|table| table.key.is_none())
                && matches!(&provider.key, KeySource::Secret(SecretSource::Env(key)) if context.variable(key).is_none())
        };
        match policy.providers.iter_mut().find(|provider| provider.name == name) {
            Some(provider) if lacks_key(provider) && !context.all_providers => provider.key = KeySource::None,
            Some(_) => continue,
            None => match Api::named(name).and_then(|api| providers::usual(api, None, None, context)) {
                Some(usual) => policy.providers.push(Provider { key: KeySource::None, ..usual }),
                None => continue,
            },
        }
        policy.server.keyless.push(name.to_owned());
    }
}

pub(super) fn apply(policy: &mut Policy, source: &Source, context: Context<'_>) -> Result<(), Diagnostic> {
    for (table, at) in source.root().items("login", &source.document.login) {
        if policy.logins.len() == MAX_RULES {
            let problem = Diagnostic::new(format!("there are more than {MAX_RULES} login rules"));
            return Err(at.error(problem.hint("give a claim a list of values, so that one rule covers many")));
        }
        let login = rule(table, at, policy, source, context)?;
        if policy.logins.iter().any(|earlier| earlier.name == login.name) {
            let problem = Diagnostic::new("an earlier rule has the same name, or the same issuer, audience and claims");
            return Err(at.child("name").error(problem.hint("only the first match counts, so merge the two")));
        }
        policy.logins.push(login);
    }
    Ok(())
}

pub(super) fn rule(
    table: &LoginTable,
    at: At<'_>,
    policy: &Policy,
    source: &Source,
    context: Context<'_>,
) -> Result<Login, Diagnostic> {
    let issuer = issuer(table, at, source, context)?;
    let audience = table.audience.as_deref().unwrap_or(DEFAULT_AUDIENCE).trim().to_owned();
    let claims = at.child("claims").check(claims(&table.claims))?;
    let subject = table.subject.as_deref().map(str::trim).filter(|claim| !claim.is_empty()).map(claim_name);
    at.child("claims").check(pinning::check(&issuer.name, subject.is_some(), &claims))?;
    let team = table.team.as_deref().map(str::trim);
    if let Some(team) = team.filter(|team| !policy.server.teams.contains_key(*team)) {
        let near = nearest(team, policy.server.teams.keys().map(String::as_str));
        let hint =
            near.map_or_else(|| format!("add a table `[teams.{team}]`"), |near| format!("did you mean `{near}`?"));
        return Err(at.child("team").error(Diagnostic::new("no team has this name").hint(hint)));
    }
    let name = match table.name.as_deref().map(str::trim) {
        Some(name) if !name.is_empty() => name.to_owned(),
        _ => unnamed(&issuer.name, &audience, &claims),
    };

    let (mut allow, mut block) = (policy.network.allow.clone(), policy.network.block.clone());
    if table.network.allow.is_some() || table.network.download.is_some() {
        let [open, download] =
            [&table.network.allow, &table.network.download].map(|list| list.as_deref().unwrap_or_default());
        allow = HostList::default();
        network::add_allowed(&mut allow, at.child("network"), open, download, context.catalogue)?;
    }
    for (entry, at) in at.child("network").items("block", &table.network.block) {
        at.check(network::add_entry(&mut block, entry, at.origin(), context.catalogue))?;
    }

    let (limits, mut budget, mut caps) = (&table.budget, policy.budget, Periods::default());
    let per_run = BudgetTable {
        max_turns: limits.max_turns,
        max_ai_credits: limits.max_ai_credits,
        max_turn_cache_misses: None,
        requests_per_minute: limits.requests_per_minute,
        soft_landing: limits.soft_landing,
    };
    budget::apply_table(&mut budget, &per_run, at.child("budget"))?;
    server::apply_periods(&mut caps, limits.daily_ai_credits, limits.monthly_ai_credits, at.child("budget"))?;

    let provider_names: Vec<&str> = policy.providers.iter().map(|provider| provider.name.as_str()).collect();
    let credential_names: Vec<&str> = policy.credentials.iter().map(|credential| credential.name.as_str()).collect();
    let providers = choice(table.providers.as_deref(), &provider_names, at, "providers")?;
    let chosen: Vec<&str> = providers.iter().map(String::as_str).collect();
    Ok(Login {
        caller_keys: choice(Some(&table.caller_keys), &chosen, at, "caller-keys")?,
        credentials: choice(table.credentials.as_deref(), &credential_names, at, "credentials")?,
        models: at.child("models").check(models(&table.models, &policy.models.rules))?,
        has_own_allow: table.network.allow.is_some() || table.network.download.is_some(),
        needs_verified_email: pinning::rests_on_email(&issuer.name, &claims),
        team: team.map(str::to_owned),
        subject,
        providers,
        name,
        issuer,
        audience,
        claims,
        allow,
        block,
        budget,
        caps,
    })
}

fn issuer(table: &LoginTable, at: At<'_>, source: &Source, context: Context<'_>) -> Result<Issuer, Diagnostic> {
    let name = table.issuer.trim();
    let keys = match &table.jwks_url {
        Some(url) => KeysAt::Jwks(at.child("jwks-url").check(url.parse())?),
        None if !name.contains("://") => {
            let hint = "write it exactly as the token's `iss`, with https://; if that is no URL, set `jwks-url`";
            return Err(at.child("issuer").error(Diagnostic::new("the issuer is not a URL").hint(hint)));
        }
        None => {
            let url = format!("{}/.well-known/openid-configuration", name.trim_end_matches('/'));
            KeysAt::Discovery(at.child("issuer").check(url.parse())?)
        }
    };
    let token = table.jwks_token.as_ref().map(|secret| values::secret(secret, source, context));
    let ca_file = table.ca_file.as_ref().map(|file| values::path(file, source, context));
    Ok(Issuer {
        name: name.to_owned(),
        keys,
        token: at.child("jwks-token").check(token.transpose())?,
        ca_file: at.child("ca-file").check(ca_file.transpose())?,
    })
}

fn claims(written: &BTreeMap<String, ClaimValue>) -> Result<BTreeMap<String, Vec<String>>, Diagnostic> {
    let mut claims = BTreeMap::new();
    written.iter().try_for_each(|(name, value)| add_claim(&mut claims, name, value))?;
    Ok(claims)
}

fn add_claim(claims: &mut BTreeMap<String, Vec<String>>, name: &str, value: &ClaimValue) -> Result<(), Diagnostic> {
    let text = match value {
        ClaimValue::Text(text) => text.trim().to_owned(),
        ClaimValue::Number(number) => number.to_string(),
        ClaimValue::Flag(flag) => flag.to_string(),
        ClaimValue::AnyOf(values) if !values.is_empty() => {
            return values.iter().try_for_each(|value| add_claim(claims, name, value));
        }
        ClaimValue::Nested(inner) if !inner.is_empty() => {
            return inner.iter().try_for_each(|(key, value)| add_claim(claims, &format!("{name}.{key}"), value));
        }
        _ => return Err(Diagnostic::new(format!("the claim `{name}` has no value")).hint("give one, or leave it out")),
    };
    claims.entry(claim_name(name)).or_default().push(text);
    Ok(())
}

/// A name that follows from whom the rule lets in, not from its place, so that reordering cannot move a run to another.
fn unnamed(issuer: &str, audience: &str, claims: &BTreeMap<String, Vec<String>>) -> String {
    // FNV-1a: the same in every build, which the standard hasher does not promise.
    let text = serde_json::json!([issuer, audience, claims]).to_string();
    let hash = text
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    format!("rule-{hash:016x}")
}

fn models(table: &ListsTable, general: &ModelRules) -> Result<ModelRules, Diagnostic> {
    if table.allow.as_ref().is_some_and(Vec::is_empty) {
        return Err(Diagnostic::new("the list of allowed models is empty").hint("to allow none, set `block = [\"*\"]`"));
    }
    general.narrowed(table.allow.clone(), table.block.clone())
}

/// Those of `known` that are written under `key`, or all when it is absent.
fn choice(written: Option<&[String]>, known: &[&str], at: At<'_>, key: &str) -> Result<Vec<String>, Diagnostic> {
    let Some(written) = written else { return Ok(known.iter().map(|name| (*name).to_owned()).collect()) };
    let check = |name: &str| {
        if known.contains(&name) {
            return Ok(name.to_owned());
        }
        let hint = match nearest(name, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if known.is_empty() => "none is configured for this rule".to_owned(),
            None => format!("choose from {}", known.join(", ")),
        };
        Err(Diagnostic::new("nothing of this name is configured").hint(hint))
    };
    at.items(key, written).map(|(name, at)| at.check(check(name.trim()))).collect()
}
