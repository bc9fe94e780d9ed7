//! The settings of a shared proxy, and who may start a run on it.

mod claims;
mod identity;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

pub use self::claims::Claims;
pub(crate) use self::claims::{ANCHOR_CLAIMS, claim_name};
pub(crate) use self::identity::GITHUB;
pub use self::identity::{Identity, MissingClaim, PERSON_PREFIX, Purpose};
use crate::endpoint::Endpoint;
use crate::glob;
use crate::models::ModelRules;
use crate::money::Nanos;
use crate::network::HostList;
use crate::policy::{Budget, Policy};
use crate::provider::SecretSource;

pub const DEFAULT_AUDIENCE: &str = "tollgate";

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    /// `None` leaves the console open unless the policy has admins.
    pub open_console: Option<bool>,
    pub max_metric_repositories: u32,
    /// With no trailing slash.
    pub public_url: Option<String>,
    pub admin_token: Option<SecretSource>,
    /// A SQLite path is already joined to the policy's folder. `None` leaves it to the command.
    pub ledger: Option<String>,
    pub ledger_password: Option<SecretSource>,
    pub log_dir: Option<PathBuf>,
    pub token_lifetime: Duration,
    pub client_timeout: Duration,
    pub drain_delay: Duration,
    pub drain_timeout: Duration,
    pub max_connections: Option<u32>,
    pub max_run_connections: Option<u32>,
    pub max_buffered_mib: u32,
    pub tls: Option<KeyPair>,
    pub ca: Option<KeyPair>,
    pub caps: Periods,
    pub teams: BTreeMap<String, Periods>,
    /// Providers that have no key but the one that a caller brings.
    pub keyless: Vec<String>,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 3128).into(),
            admin_listen: (Ipv4Addr::LOCALHOST, 9090).into(),
            open_console: None,
            max_metric_repositories: 2000,
            public_url: None,
            admin_token: None,
            ledger: None,
            ledger_password: None,
            log_dir: None,
            token_lifetime: Duration::from_secs(24 * 3600),
            client_timeout: Duration::from_secs(60),
            drain_delay: Duration::ZERO,
            drain_timeout: Duration::from_secs(60),
            max_connections: None,
            max_run_connections: None,
            max_buffered_mib: 512,
            tls: None,
            ca: None,
            caps: Periods::default(),
            teams: BTreeMap::new(),
            keyless: Vec::new(),
        }
    }
}

/// PEM files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPair {
    pub cert: PathBuf,
    pub key: PathBuf,
}

/// A cap of `None` is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Periods {
    pub daily: Option<Nanos>,
    pub monthly: Option<Nanos>,
}

/// Whose signature a login trusts, and how to get their keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issuer {
    /// The exact `iss`.
    pub name: String,
    pub keys: KeysAt,
    pub token: Option<SecretSource>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeysAt {
    Discovery(Endpoint),
    Jwks(Endpoint),
}

impl KeysAt {
    pub fn endpoint(&self) -> &Endpoint {
        let (Self::Discovery(endpoint) | Self::Jwks(endpoint)) = self;
        endpoint
    }
}

#[derive(Clone, Debug)]
pub struct Admin {
    pub name: String,
    pub role: Role,
    pub proof: AdminProof,
}

#[derive(Clone, Debug)]
pub enum AdminProof {
    Token(SecretSource),
    /// Only the rule's issuer, audience, claims and subject count.
    Oidc(Box<Login>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// May only read.
    #[default]
    Viewer,
    /// May also start, revoke, freeze and top up.
    Operator,
}

/// Whether `name` can be that of a team, a key or an admin. It then needs no escaping in a path or a log.
pub fn is_plain_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte))
}

/// One `[[login]]` rule, with the policy's own values filled in where it has none.
#[derive(Clone, Debug)]
pub struct Login {
    /// Ties a run to its rule, across reloads and replicas.
    pub name: String,
    pub issuer: Issuer,
    pub audience: String,
    pub claims: BTreeMap<String, Vec<String>>,
    /// The claim that says whose spend it is, where the issuer is neither GitHub nor Kubernetes.
    pub subject: Option<String>,
    /// An address is all that says who gets in.
    pub needs_verified_email: bool,
    pub team: Option<String>,
    pub allow: HostList,
    /// The rule has an allow list of its own, in place of the policy's.
    pub has_own_allow: bool,
    pub block: HostList,
    pub models: ModelRules,
    pub providers: Vec<String>,
    pub credentials: Vec<String>,
    pub caller_keys: Vec<String>,
    pub budget: Budget,
    /// For each repository or namespace.
    pub caps: Periods,
}

impl Login {
    /// Why the rule does not match, if it does not. The signature and the times are the caller's to check.
    pub fn mismatch(&self, claims: &Claims) -> Option<String> {
        let standard = [("iss", &self.issuer.name), ("aud", &self.audience)];
        if let Some((name, wanted)) = standard.into_iter().find(|(name, wanted)| !claims.all(name).contains(wanted)) {
            return Some(describe(name, std::slice::from_ref(wanted), claims));
        }
        // Anybody can type another's address into a profile.
        let uses_email = self.claims.contains_key("email") || self.subject.as_deref() == Some("email");
        let is_verified =
            claims.one("email_verified").map_or(!self.needs_verified_email, |flag| flag.eq_ignore_ascii_case("true"));
        if uses_email && !is_verified {
            return Some("email_verified is not true".into());
        }
        let fails = |(name, wanted): &(&String, &Vec<String>)| {
            !claims.all(name).iter().any(|value| wanted.iter().any(|pattern| glob::matches(pattern, value)))
        };
        self.claims.iter().find(fails).map(|(name, wanted)| describe(name, wanted, claims))
    }
}

fn describe(name: &str, wanted: &[String], claims: &Claims) -> String {
    let list = |values: &[String]| values.iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(" or ");
    match claims.all(name) {
        [] => format!("{name} is missing, and must be {}", list(wanted)),
        found => format!("{name} is {}, and must be {}", list(found), list(wanted)),
    }
}

impl Policy {
    /// What a run of `login` is held to. Providers that it may not call stay listed, so that their hosts stay closed.
    pub fn for_login(&self, login: &Login) -> Self {
        let mut policy = Self {
            network: self.network.clone(),
            budget: login.budget,
            models: self.models.clone(),
            providers: self.providers.clone(),
            credentials: self.credentials.clone(),
            ..Self::default()
        };
        (policy.network.allow, policy.network.block) = (login.allow.clone(), login.block.clone());
        policy.models.rules = login.models.clone();
        policy.credentials.retain(|credential| login.credentials.contains(&credential.name));
        policy
    }
}
