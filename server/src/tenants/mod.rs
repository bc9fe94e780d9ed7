//! The runs that this replica is serving now, found by token without asking the store.

mod details;
mod life;
mod origin;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::try_join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tollgate_ledger::{self as ledger, Details, RunRecord, TokenHash};
use tollgate_proxy::Run;
use tollgate_proxy::host::{Refusal, Secret, Upstream};

pub(crate) use self::origin::{Admission, Origin, Proof};
use super::activity::Owner;
use super::connection_set::ConnectionSet;
use super::rules::Rules;
use super::{Server, token};

/// Made-up tokens cannot take more of the store than this many look-ups at a time.
const MAX_LOOKUPS: usize = 16;
/// A job that logs in over and over has its further tokens looked up each time.
const MAX_CACHED_TOKENS: usize = 64;

const TEAM: &str = "team";

/// Whose run it is, as fields for its records.
pub(crate) fn attribution(run: &RunRecord) -> Vec<(&'static str, String)> {
    let label = |name| run.labels.get(name);
    let fields = [
        ("repository", label("repository")),
        ("workflow", label("workflow")),
        ("actor", run.actor.as_ref()),
        (TEAM, run.team.as_ref()),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name, value?.clone()))).collect()
}

pub(crate) struct Tenant {
    pub(crate) id: String,
    attribution: Vec<(&'static str, String)>,
    origin: Mutex<Origin>,
    /// With the login rule and the team that the run is under now.
    owner: Mutex<Owner>,
    run: Mutex<Arc<Run>>,
    pub(crate) connections: Arc<ConnectionSet>,
    own_keys: Mutex<Vec<OwnKey>>,
    tokens: Mutex<Vec<TokenHash>>,
    was_used: AtomicBool,
    /// Whether its summary has changed since `stored_details`.
    has_news: Arc<AtomicBool>,
    /// What this replica has added to the run's details in the ledger.
    stored_details: tokio::sync::Mutex<Details>,
    details_stored_at: Mutex<Option<std::time::Instant>>,
}

/// A provider, a caller's own key for it, and the two combined.
type OwnKey = (Arc<Upstream>, TokenHash, Arc<Upstream>);

/// A token that works, and its run.
#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) token: Arc<Secret>,
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) expires_at: Timestamp,
}

pub(crate) struct Tenants {
    tables: Mutex<Tables>,
    lookups: Semaphore,
}

#[derive(Default)]
struct Tables {
    by_token: HashMap<TokenHash, Session>,
    /// By id and generation. Runs that have ended stay until their calls are settled.
    by_run: HashMap<(String, u64), Arc<Tenant>>,
}

impl Default for Tenants {
    fn default() -> Self {
        Self { tables: Mutex::default(), lookups: Semaphore::new(MAX_LOOKUPS) }
    }
}

impl Tenant {
    pub(crate) fn run(&self) -> Arc<Run> {
        self.run.lock().clone()
    }

    pub(crate) fn login(&self) -> Option<String> {
        Some(self.owner.lock().login.clone()).filter(|login| !login.is_empty())
    }

    /// Puts the run under the first rule that would let it in now, or ends it if there is none.
    fn follow(&self, rules: &Rules) {
        let Some(Admission { policy, placement }) = rules.admission(&self.origin.lock()) else { return self.close() };
        self.owner.lock().login = placement.login.unwrap_or_default();
        self.owner.lock().team = placement.team.clone().unwrap_or_default();
        let mut run = self.run.lock();
        let others = self.attribution.iter().filter(|(name, _)| *name != TEAM).cloned();
        run.journal.attribute(others.chain(placement.team.map(|team| (TEAM, team))).collect());
        if !Arc::ptr_eq(&run.gate, &policy.gate) {
            *run = run.under(policy.gate.clone());
        }
    }

    pub(crate) fn is_open(&self) -> bool {
        let run = self.run.lock();
        !run.account.is_revoked() && !run.closed.is_cancelled()
    }

    pub(crate) fn close(&self) {
        self.run().closed.cancel();
        self.connections.close_all();
    }

    pub(crate) fn with_own_key(&self, provider: &Arc<Upstream>, key: &str) -> Result<Arc<Upstream>, &'static str> {
        let (mut own_keys, hash) = (self.own_keys.lock(), token::hash(key));
        if let Some((.., made)) =
            own_keys.iter().find(|(original, known, _)| Arc::ptr_eq(original, provider) && *known == hash)
        {
            return Ok(made.clone());
        }
        let made = provider.with_key(Arc::new(Secret::new(key, None)?));
        own_keys.retain(|(original, ..)| original.config.name != provider.config.name);
        own_keys.push((provider.clone(), hash, made.clone()));
        Ok(made)
    }
}

impl Tenants {
    pub(crate) fn forget(&self, token: &TokenHash) {
        self.tables.lock().by_token.remove(token);
    }

    pub(crate) fn runs(&self) -> Vec<Arc<Run>> {
        self.tables.lock().by_run.values().map(|tenant| tenant.run()).collect()
    }

    pub(crate) fn get(&self, record: &RunRecord) -> Option<Arc<Tenant>> {
        self.tables.lock().by_run.get(&(record.id.clone(), record.generation)).cloned()
    }

    pub(crate) fn follow(&self, rules: &Rules) {
        self.tables.lock().by_run.values().for_each(|tenant| tenant.follow(rules));
    }

    pub(crate) fn close_all(&self) -> Vec<Arc<Run>> {
        self.tables.lock().by_run.values().for_each(|tenant| tenant.close());
        self.runs()
    }

    fn cached(&self, hash: &TokenHash, now: Timestamp) -> Option<Session> {
        let tables = self.tables.lock();
        let session =
            tables.by_token.get(hash).filter(|session| now < session.expires_at && session.tenant.is_open())?;
        // Under the lock, so that the run cannot be found idle between here and its use.
        session.tenant.was_used.store(true, Ordering::Relaxed);
        Some(session.clone())
    }
}

impl Server {
    /// The run of the first of `tokens` that works.
    pub(crate) async fn identify(self: &Arc<Self>, tokens: &[Cow<'_, str>]) -> Result<Option<Session>, Refusal> {
        for token in tokens {
            let hash = token::hash(token);
            if !token::could_be_ours(token) && !self.is_ready_token(&hash) {
                continue;
            }
            // While the store is away, a revocation on another replica would go unseen.
            self.ledger.health().map_err(Refusal::from).inspect_err(|refusal| self.metrics.count_refusal(refusal))?;
            self.restore_ready_run().await?;
            let session = match self.tenants.cached(&hash, self.ledger.now()) {
                Some(session) => Some(session),
                None => Box::pin(self.look_up(token, hash)).await?,
            };
            if session.is_some() {
                return Ok(session);
            }
        }
        Ok(None)
    }

    async fn look_up(self: &Arc<Self>, token: &str, hash: TokenHash) -> Result<Option<Session>, Refusal> {
        let _turn = self.tenants.lookups.acquire().await;
        if let Some(session) = self.tenants.cached(&hash, self.ledger.now()) {
            return Ok(Some(session));
        }
        let (Some(record), Ok(token)) = (self.ledger.find_token(&hash).await?, Secret::new(token, None)) else {
            return Ok(None);
        };
        let origin = Origin::of(&record);
        self.place(&record, &origin).await?;
        let mut tables = self.tenants.tables.lock();
        let key = (record.id.clone(), record.generation);
        let Some(tenant) =
            tables.by_run.get(&key).filter(|tenant| tenant.is_open()).cloned().or_else(|| self.admit(&record, &origin))
        else {
            return Ok(None);
        };
        // It may have logged in again, with other claims.
        *tenant.origin.lock() = origin;
        tenant.follow(&self.rules());
        tenant.was_used.store(true, Ordering::Relaxed);
        tables.by_run.insert(key, tenant.clone());
        let session = Session { token: Arc::new(token), tenant: tenant.clone(), expires_at: record.expires_at };
        if tables.by_token.insert(hash, session.clone()).is_none_or(|old| !Arc::ptr_eq(&old.tenant, &tenant)) {
            let mut tokens = tenant.tokens.lock();
            tokens.push(hash);
            if tokens.len() > MAX_CACHED_TOKENS {
                tables.by_token.remove(&tokens.remove(0));
            }
        }
        Ok(tenant.is_open().then_some(session))
    }

    /// Tells the ledger if the run's rule, team or caps have changed since it logged in.
    async fn place(&self, record: &RunRecord, origin: &Origin) -> Result<(), ledger::Error> {
        let rules = self.rules();
        match rules.admission(origin).filter(|admission| admission.placement != record.placement()) {
            Some(admission) => {
                self.ledger.place(record, admission.placement.clone(), admission.limits_for(record)).await
            }
            None => Ok(()),
        }
    }

    /// Tells the ledger of the current rules, for all scopes and for the runs that this replica is serving.
    pub(crate) async fn apply_rules(&self) -> Result<(), ledger::Error> {
        let runs = Vec::from_iter(
            self.tenants.tables.lock().by_run.values().map(|tenant| (tenant.id.clone(), tenant.origin.lock().clone())),
        );
        try_join_all(Vec::from_iter(runs.iter().map(|(id, origin)| self.place_by_id(id, origin)))).await?;
        // This comes last, so that a cap which is shown already binds.
        self.ledger.apply_policy(self.rules().caps()).await
    }

    async fn place_by_id(&self, id: &str, origin: &Origin) -> Result<(), ledger::Error> {
        let Some(record) = self.ledger.run(id).await? else { return Ok(()) };
        self.place(&record, origin).await
    }
}
