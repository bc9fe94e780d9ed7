//! Why a run was let in, and where the current rules put it.

use serde::{Deserialize, Serialize};
use tollgate_ledger::{PeriodCaps, Placement, RunLimits, RunRecord};
use tollgate_policy::server::{Claims, Login};

use crate::api::KEY_PREFIX;
use crate::rules::{Rules, RunPolicy};

#[derive(Clone)]
pub(crate) enum Origin {
    /// An admin started it, or it is the ready-made run.
    Admin {
        team: Option<String>,
    },
    Key {
        team: Option<String>,
        caps: PeriodCaps,
    },
    /// Release 0.1 kept no proof, so its runs stay with the rule of their name.
    Login {
        rule: String,
        proof: Option<Proof>,
    },
}

/// What a login proved.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Proof {
    /// Where the keys were that verified the claims. Clusters often have the same issuer name, and differ only in this.
    keys: String,
    claims: Claims,
}

impl Proof {
    pub(crate) fn new(login: &Login, claims: Claims) -> Self {
        Self { keys: login.issuer.keys.endpoint().to_string(), claims }
    }
}

impl Origin {
    /// `record` must come from a token, since only then does it have claims.
    pub(crate) fn of(record: &RunRecord) -> Self {
        let team = record.team.clone();
        match (&record.login, &record.scope) {
            (Some(rule), _) => {
                // Claims that cannot be read match no rule.
                let read = |json| {
                    serde_json::from_str(json).unwrap_or(Proof { keys: String::new(), claims: Claims::default() })
                };
                Self::Login { rule: rule.clone(), proof: record.claims.as_deref().map(read) }
            }
            (None, Some(scope)) if scope.starts_with(KEY_PREFIX) => Self::Key { team, caps: record.scope_caps },
            (None, _) => Self::Admin { team },
        }
    }
}

/// Where the rules put a run.
pub(crate) struct Admission<'a> {
    pub(crate) policy: &'a RunPolicy,
    pub(crate) placement: Placement,
}

impl Admission<'_> {
    /// The caps that the ledger must tighten the run to: those of its rule, if that is a new one.
    pub(crate) fn limits_for(&self, record: &RunRecord) -> RunLimits {
        let budget = Some(self.policy.gate.policy.budget).filter(|_| record.login != self.placement.login);
        budget.map_or_else(RunLimits::default, |budget| RunLimits {
            max_turns: budget.max_turns,
            max_credits: budget.max_credits,
        })
    }
}

impl Rules {
    /// `None` once no rule would let the run in, or its team is gone.
    pub(crate) fn admission(&self, origin: &Origin) -> Option<Admission<'_>> {
        let (policy, login, team, scope_caps) = match origin {
            Origin::Admin { team } => (&self.general, None, team, PeriodCaps::default()),
            Origin::Key { team, caps } => (&self.for_keys, None, team, *caps),
            Origin::Login { rule, proof } => {
                let login = self.logins.rules().find(|login| match proof {
                    None => login.name == *rule,
                    Some(Proof { keys, claims }) => {
                        login.mismatch(claims).is_none()
                            && (login.name == *rule || login.issuer.keys.endpoint().to_string() == *keys)
                    }
                })?;
                (self.by_login.get(&login.name)?, Some(login.name.clone()), &login.team, login.caps.into())
            }
        };
        let team_caps = match team {
            Some(team) => (*self.settings.teams.get(team)?).into(),
            None => PeriodCaps::default(),
        };
        let placement =
            Placement { login, team: team.clone(), scope_caps, team_caps, overall_caps: self.settings.caps.into() };
        Some(Admission { policy, placement })
    }
}
