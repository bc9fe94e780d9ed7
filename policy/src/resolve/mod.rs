//! From documents to the one valid [`Policy`].

mod aws;
mod budget;
mod credentials;
mod intercept;
mod login;
mod models;
mod network;
mod oidc;
mod organisation;
mod parent;
mod pinning;
mod providers;
mod server;
pub(crate) mod values;

use std::collections::BTreeSet;
use std::path::Path;

use tollgate_diagnostics::Diagnostic;

pub use self::models::updated_catalog;
use crate::ecosystem::{self, Catalogue};
use crate::policy::Policy;
use crate::source::Source;

/// What a policy depends on besides its own text.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Looks up a variable of Tollgate's own environment.
    pub env: &'a dyn Fn(&str) -> Option<String>,
    pub catalogue: &'a Catalogue,
    /// With no `[providers]` table, turn all five on whatever the environment holds.
    pub all_providers: bool,
}

impl Context<'_> {
    /// An empty variable counts as unset: that is how Actions passes a secret that does not exist.
    fn variable(&self, name: &str) -> Option<String> {
        (self.env)(name).filter(|value| !value.trim().is_empty())
    }
}

impl Policy {
    /// Later sources add to the lists of earlier ones, and replace their single values.
    pub fn resolve(sources: &[Source], context: Context<'_>) -> Result<Self, Diagnostic> {
        let mut policy = Self::default();
        for source in sources {
            policy.notices.extend_from_slice(&source.notices);
            network::apply(&mut policy, source, context)?;
            budget::apply_table(&mut policy.budget, &source.document.budget, source.at("budget"))?;
            policy.sandbox.apply(source, context)?;
        }
        policy.network.parent_proxy = parent::resolve(sources, context)?;
        policy.models = models::resolve(sources, context)?;
        providers::apply(&mut policy, sources, context)?;
        policy.server = server::resolve(sources, context)?;
        login::add_keyless_providers(&mut policy, sources, context);
        // These are checked against the finished host lists and providers.
        for source in sources {
            intercept::apply_rules(&mut policy, source)?;
            credentials::apply(&mut policy, source, context)?;
        }
        sources.iter().try_for_each(|source| organisation::apply_teams(&mut policy, source))?;
        sources.iter().try_for_each(|source| login::apply(&mut policy, source, context))?;
        sources.iter().try_for_each(|source| organisation::apply_admins(&mut policy, source, context))?;
        Ok(policy)
    }

    /// One TOML document, in an empty environment and with the built-in ecosystems alone.
    pub fn from_toml(text: &str) -> Result<Self, Diagnostic> {
        let source = Source::read("policy.toml", text.as_bytes(), Path::new(""))?;
        Self::resolve(&[source], Context { env: &|_| None, catalogue: &Catalogue::default(), all_providers: false })
    }
}

/// The ecosystems that `sources` name and that are not built in.
pub fn ecosystems_wanted(sources: &[Source]) -> BTreeSet<String> {
    let networks = sources.iter().map(|source| &source.document.network);
    let entries = networks.flat_map(|network| network.allow.iter().chain(&network.download).chain(&network.block));
    let logins = sources.iter().flat_map(|source| &source.document.login).map(|login| &login.network);
    let entries =
        entries.chain(logins.flat_map(|lists| lists.allow.iter().chain(&lists.download).flatten().chain(&lists.block)));
    entries.filter_map(|entry| ecosystem::name_in(entry)).filter(|name| !ecosystem::is_built_in(name)).collect()
}
