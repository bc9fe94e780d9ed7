//! For whoever reviews a policy: rules that can never apply, and what a change opens and closes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::money::Nanos;
use crate::network::{HostList, HostRule, Hosts, Mode};
use crate::server::{AdminProof, Login, Periods, Role};
use crate::{Document, Policy, glob};

/// Keys whose effect is worked out below. A change to any other is only named.
const UNDERSTOOD: &str = "network.mode network.allow network.download network.block network.private network.host-ports budget.max-turns \
    budget.max-ai-credits budget.requests-per-minute budget.max-turn-cache-misses models.block server.budget teams \
    credentials.name credentials.hosts login.name login.issuer login.audience login.claims login.network login.providers \
    login.credentials login.caller-keys login.models.block login.budget.max-turns login.budget.max-ai-credits \
    login.budget.requests-per-minute login.budget.daily-ai-credits login.budget.monthly-ai-credits models.allow \
    login.models.allow admins.name admins.role admins.issuer admins.audience admins.claims";

impl Policy {
    /// A sentence for each rule that an earlier or a stronger one leaves nothing to do.
    pub fn shadowed(&self) -> Vec<String> {
        let admins = self.admins.iter().filter_map(|admin| match &admin.proof {
            AdminProof::Oidc(rule) => Some(&**rule),
            AdminProof::Token(_) => None,
        });
        let mut found = Vec::new();
        for (kind, rules) in [("login rule", Vec::from_iter(&self.logins)), ("admin", admins.collect())] {
            for (index, rule) in rules.iter().enumerate() {
                found.extend(rules[..index].iter().find(|earlier| takes_all_of(earlier, rule)).map(|earlier| {
                    format!(
                        "{kind} {} is shadowed: {} comes first and matches every token that it does",
                        rule.name, earlier.name
                    )
                }));
            }
        }
        let lists = [(&self.network.allow, &self.network.block)]
            .into_iter()
            .chain(self.logins.iter().map(|login| (&login.allow, &login.block)));
        let blocked = lists.flat_map(|(allow, block)| {
            allow.rules().iter().filter_map(move |rule| Some((rule, blocker(block, rule)?)))
        });
        found.extend(BTreeSet::from_iter(
            blocked.map(|(rule, by)| format!("the allowed host {rule} is shadowed by the blocked {by}")),
        ));
        found
    }
}

fn takes_all_of(earlier: &Login, later: &Login) -> bool {
    let covers = |patterns: &[String], values: &[String]| {
        values.iter().all(|value| patterns.iter().any(|pattern| glob::matches(pattern, value)))
    };
    (&earlier.issuer.name, &earlier.issuer.keys, &earlier.audience)
        == (&later.issuer.name, &later.issuer.keys, &later.audience)
        && earlier
            .claims
            .iter()
            .all(|(name, patterns)| later.claims.get(name).is_some_and(|values| covers(patterns, values)))
}

/// Blocking a part of an ecosystem is deliberate, so only hosts that were named are looked at.
fn blocker<'a>(block: &'a HostList, allowed: &HostRule) -> Option<&'a HostRule> {
    let host = allowed.pattern.single_destination().filter(|_| allowed.origin.ecosystem.is_none())?.host;
    let is_wide = |rule: &HostRule| matches!(rule.pattern.hosts, Hosts::Domain(_));
    block.covering(&host).find(|rule| {
        rule.pattern.port.is_none() && rule.pattern.scheme.is_none() && (is_wide(rule) || !is_wide(allowed))
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Opens,
    Closes,
    /// It may do either.
    Changes,
}

type Changes = BTreeSet<(Effect, String)>;

/// What a policy grants and forbids, as phrases that can be compared.
#[derive(Default)]
struct Terms {
    grants: BTreeSet<String>,
    bans: BTreeSet<String>,
    /// A cap that is turned off is left out.
    caps: BTreeMap<String, f64>,
}

/// Each policy comes with the document that it was made from.
pub fn compare((old, old_document): (&Policy, &Document), (new, new_document): (&Policy, &Document)) -> Changes {
    let general = run_terms(old, None).changes_to(&run_terms(new, None));
    let mut changes = server_terms(old).changes_to(&server_terms(new));
    for login in &new.logins {
        let earlier = old.logins.iter().find(|earlier| earlier.name == login.name || who(earlier) == who(login));
        let own = run_terms(old, earlier).changes_to(&run_terms(new, Some(login)));
        changes.extend(
            own.difference(&general).map(|(effect, what)| (*effect, format!("{what}, for login rule {}", login.name))),
        );
    }
    let order = |own: &Policy, other: &Policy| {
        Vec::from_iter(own.logins.iter().map(who).filter(|rule| other.logins.iter().any(|login| who(login) == *rule)))
    };
    changes
        .extend((order(old, new) != order(new, old)).then(|| (Effect::Changes, "the order of the login rules".into())));
    let [before, after] = [old_document, new_document].map(|document| other_keys("", &json!(document)));
    let differ = before.keys().chain(after.keys()).filter(|key| before.get(*key) != after.get(*key));
    changes.into_iter().chain(general).chain(differ.map(|key| (Effect::Changes, key.clone()))).collect()
}

/// What a run may do under a login rule, or under the general policy.
fn run_terms(whole: &Policy, login: Option<&Login>) -> Terms {
    let (policy, mut terms) = (login.map_or_else(|| whole.clone(), |login| whole.for_login(login)), Terms::default());
    let (network, budget) = (&policy.network, &policy.budget);
    let host = |rule: &HostRule| {
        rule.origin
            .ecosystem
            .as_ref()
            .map_or_else(|| format!("host {}", rule.pattern), |name| format!("ecosystem {name}"))
    };
    terms.grants.extend(
        network
            .allow
            .rules()
            .iter()
            .map(|rule| host(rule) + if rule.origin.download_only { ", for downloads only" } else { "" }),
    );
    terms.bans.extend(network.block.rules().iter().map(host));
    terms.grants.extend((network.mode == Mode::Audit).then(|| "every public host, by audit mode".into()));
    terms.grants.extend(network.private.iter().map(|range| format!("private addresses {range}")));
    terms.grants.extend(network.host_ports.iter().map(|port| format!("host port {port}")));
    let (allowed, blocked) = (&policy.models.rules.allow, &policy.models.rules.block);
    terms.grants.extend(
        allowed.iter().map(|model| format!("model {model}")).chain(allowed.is_empty().then(|| "every model".into())),
    );
    terms.bans.extend(blocked.iter().map(|model| format!("model {model}")));
    let providers =
        policy.providers.iter().filter(|provider| login.is_none_or(|login| login.providers.contains(&provider.name)));
    terms.grants.extend(providers.map(|provider| format!("provider {} at {}", provider.name, provider.base_url)));
    for credential in &policy.credentials {
        terms.grants.extend(
            credential.hosts.iter().map(|host| format!("credential {} to {}", credential.name, host.authority(443))),
        );
    }
    terms.cap("max-turns", budget.max_turns.map(|turns| turns as f64));
    terms.cap("max-ai-credits", budget.max_credits.map(Nanos::credits));
    terms.cap("requests-per-minute", budget.requests_per_minute.map(|rate| rate.get().into()));
    terms.cap("max-turn-cache-misses", budget.max_cache_misses.map(|misses| misses.get().into()));
    if let Some(login) = login {
        terms.grants.extend(login.caller_keys.iter().map(|provider| format!("a job's own key for {provider}")));
        terms.periods("", login.caps);
    }
    terms
}

fn server_terms(policy: &Policy) -> Terms {
    let mut terms = Terms::default();
    terms.grants.extend(policy.logins.iter().map(|login| format!("login of {}", who(login))));
    terms.grants.extend(policy.admins.iter().map(|admin| {
        let role = if admin.role == Role::Operator { "operator" } else { "viewer" };
        match &admin.proof {
            AdminProof::Token(_) => format!("admin {} as {role}", admin.name),
            AdminProof::Oidc(rule) => format!("admin {} as {role}, for {}", admin.name, who(rule)),
        }
    }));
    terms.periods("overall ", policy.server.caps);
    for (team, caps) in &policy.server.teams {
        terms.grants.insert(format!("team {team}"));
        terms.periods(&format!("team {team}'s "), *caps);
    }
    terms
}

fn who(login: &Login) -> String {
    let claims = Vec::from_iter(login.claims.iter().map(|(name, values)| format!("{name} = {}", values.join(" or "))));
    format!("{} at {} (audience {})", claims.join(" and "), login.issuer.name, login.audience)
}

impl Terms {
    fn cap(&mut self, name: &str, cap: Option<f64>) {
        self.caps.extend(cap.map(|cap| (name.to_owned(), cap)));
    }

    fn periods(&mut self, whose: &str, caps: Periods) {
        self.cap(&format!("{whose}daily-ai-credits"), caps.daily.map(Nanos::credits));
        self.cap(&format!("{whose}monthly-ai-credits"), caps.monthly.map(Nanos::credits));
    }

    fn changes_to(&self, new: &Self) -> Changes {
        let mut changes = Changes::new();
        changes.extend(new.grants.difference(&self.grants).map(|what| (Effect::Opens, what.clone())));
        changes.extend(self.grants.difference(&new.grants).map(|what| (Effect::Closes, what.clone())));
        changes.extend(new.bans.difference(&self.bans).map(|what| (Effect::Closes, format!("{what}, now blocked"))));
        changes
            .extend(self.bans.difference(&new.bans).map(|what| (Effect::Opens, format!("{what}, no longer blocked"))));
        for name in self.caps.keys().chain(new.caps.keys()) {
            let [before, after] = [self, new].map(|terms| terms.caps.get(name).copied().unwrap_or(f64::INFINITY));
            let [from, to] =
                [before, after].map(|cap| if cap.is_finite() { cap.to_string() } else { "unlimited".into() });
            let effect = if after > before { Effect::Opens } else { Effect::Closes };
            changes.extend((from != to).then(|| (effect, format!("{name} from {from} to {to}"))));
        }
        changes
    }
}

/// The values of each key that is not among [`UNDERSTOOD`], by its dotted name. All tables of a list share their keys.
fn other_keys(key: &str, value: &Value) -> BTreeMap<String, Vec<Value>> {
    let parts = match value {
        _ if value.is_null() || UNDERSTOOD.split_whitespace().any(|known| known == key) => Vec::new(),
        Value::Object(table) => table
            .iter()
            .map(|(name, value)| other_keys(format!("{key}.{name}").trim_start_matches('.'), value))
            .collect(),
        Value::Array(items) => items.iter().map(|item| other_keys(key, item)).collect(),
        _ => return [(key.to_owned(), vec![value.clone()])].into(),
    };
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    parts.into_iter().flatten().for_each(|(key, values)| keys.entry(key).or_default().extend(values));
    keys
}
