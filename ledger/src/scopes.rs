//! The counters that runs share for a day or a month: scopes, teams, and each login rule's share of a scope.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Allowance;
use tollgate_policy::server::Periods;

use crate::period::Totals;
use crate::{NewRun, RunRecord};

/// The scope that every run belongs to besides its own. It can be frozen and topped up like any other.
pub const OVERALL: &str = "*";
/// A team is a scope too, whose id and name are this and then the team's name.
pub const TEAM_PREFIX: &str = "team:";
const SHARE_PREFIX: &str = "rule:";

/// Caps that turn over at midnight UTC. `None` is turned off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeriodCaps {
    pub daily: Option<Nanos>,
    pub monthly: Option<Nanos>,
}

impl From<Periods> for PeriodCaps {
    fn from(Periods { daily, monthly }: Periods) -> Self {
        Self { daily, monthly }
    }
}

/// The caps that a policy sets, by the name of each team and login rule.
#[derive(Clone, Debug, Default)]
pub struct PolicyCaps {
    pub overall: PeriodCaps,
    pub teams: BTreeMap<String, PeriodCaps>,
    pub rules: BTreeMap<String, PeriodCaps>,
}

impl PolicyCaps {
    pub(crate) fn scopes(&self) -> impl Iterator<Item = ScopeInfo> {
        let teams = self.teams.iter().map(|(team, caps)| ScopeInfo::named_by_id(team_scope(team), *caps));
        teams.chain([ScopeInfo::named_by_id(OVERALL.into(), self.overall)])
    }
}

/// Which shared counters a run's calls go to, and their caps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// Names the rule that let the run in.
    pub login: Option<String>,
    pub team: Option<String>,
    pub scope_caps: PeriodCaps,
    pub team_caps: PeriodCaps,
    pub overall_caps: PeriodCaps,
}

impl Placement {
    /// Each scope that a run in this place belongs to.
    pub(crate) fn scopes(&self, scope: Option<&str>, labels: &BTreeMap<String, String>) -> Vec<ScopeInfo> {
        let name = labels.get("repository").or(labels.get("namespace"));
        let own = scope.map(|id| ScopeInfo {
            id: id.into(),
            name: name.map_or(id, String::as_str).into(),
            caps: self.scope_caps,
            team: self.team.clone(),
        });
        let team = self.team.as_deref().map(|team| ScopeInfo::named_by_id(team_scope(team), self.team_caps));
        own.into_iter().chain(team).chain([ScopeInfo::named_by_id(OVERALL.into(), self.overall_caps)]).collect()
    }
}

impl NewRun {
    pub fn placed(self, Placement { login, team, scope_caps, team_caps, overall_caps }: Placement) -> Self {
        Self { login, team, scope_caps, team_caps, overall_caps, ..self }
    }

    pub(crate) fn placement(&self) -> Placement {
        let Self { scope_caps, team_caps, overall_caps, .. } = *self;
        Placement { login: self.login.clone(), team: self.team.clone(), scope_caps, team_caps, overall_caps }
    }
}

impl RunRecord {
    pub fn placement(&self) -> Placement {
        let Self { scope_caps, team_caps, overall_caps, .. } = *self;
        Placement { login: self.login.clone(), team: self.team.clone(), scope_caps, team_caps, overall_caps }
    }
}

/// What a store keeps of a scope besides its totals. The caps and the team are those of its latest login.
pub(crate) struct ScopeInfo {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) caps: PeriodCaps,
    pub(crate) team: Option<String>,
}

impl ScopeInfo {
    fn named_by_id(id: String, caps: PeriodCaps) -> Self {
        Self { name: id.clone(), team: id.strip_prefix(TEAM_PREFIX).map(str::to_owned), id, caps }
    }

    /// `rules` are those of the policy that have let in this scope's runs, and `totals` finds a counter's day and month.
    pub(crate) fn record(
        self,
        frozen: bool,
        rules: Vec<(String, PeriodCaps)>,
        totals: impl Fn(&str) -> [Totals; 2],
    ) -> ScopeRecord {
        let whole = totals(&self.id);
        let shares = Vec::from_iter(rules.iter().map(|(rule, _)| totals(&share_id(&self.id, rule))));
        let by_rule = rules.iter().enumerate().map(|(own, (login, caps))| {
            let others = shares.iter().enumerate().filter(|(index, _)| *index != own).map(|(_, totals)| *totals);
            let [today, this_month] = allowances(whole, others, *caps);
            RuleAllowance { login: login.clone(), today, this_month }
        });
        let (caps, rules) = match &rules[..] {
            [] => (self.caps, Vec::new()),
            [(_, caps)] => (*caps, Vec::new()),
            _ => (PeriodCaps::default(), by_rule.collect()),
        };
        let [today, this_month] = allowances(whole, [], caps);
        let Self { id, name, team, .. } = self;
        ScopeRecord { id, name, team, frozen, today, this_month, topped_up: whole[1].topped_up, rules }
    }
}

/// The day's and the month's allowance of a counter, less the shares of `other_rules`.
///
/// A rule's cap is not measured on its own share. So the spend of a rule that has been renamed or removed counts against
/// every rule that is left, and editing a policy never makes new money.
pub(crate) fn allowances(
    mut totals: [Totals; 2],
    other_rules: impl IntoIterator<Item = [Totals; 2]>,
    caps: PeriodCaps,
) -> [Allowance; 2] {
    for other in other_rules {
        for (own, other) in totals.iter_mut().zip(other) {
            (own.spent, own.reserved) = (own.spent - other.spent, own.reserved - other.reserved);
        }
    }
    [totals[0].under(caps.daily), totals[1].under(caps.monthly)]
}

pub(crate) fn team_scope(team: &str) -> String {
    format!("{TEAM_PREFIX}{team}")
}

/// Counts what one login rule's runs have spent of a scope. It must agree with `share_id` in `holds.lua`.
pub(crate) fn share_id(scope: &str, login: &str) -> String {
    format!("{SHARE_PREFIX}{}:{login}{scope}", login.len())
}

/// Whether `id` may be a run's own scope, as opposed to a counter that the ledger keeps beside those.
pub(crate) fn is_own_scope(id: &str) -> bool {
    !id.is_empty() && id != OVERALL && !id.starts_with(TEAM_PREFIX) && !id.starts_with(SHARE_PREFIX)
}

/// A repository, namespace, person, key or team. Its caps include top-ups.
#[derive(Clone, Debug, PartialEq)]
pub struct ScopeRecord {
    pub id: String,
    pub name: String,
    /// That of its latest run, or the team that it is.
    pub team: Option<String>,
    pub frozen: bool,
    pub today: Allowance,
    pub this_month: Allowance,
    /// This month's top-ups.
    pub topped_up: Nanos,
    /// Filled only where several login rules let in the scope's runs. Each has caps of its own, and the whole has none.
    pub rules: Vec<RuleAllowance>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RuleAllowance {
    pub login: String,
    pub today: Allowance,
    pub this_month: Allowance,
}

impl ScopeRecord {
    /// Today's and this month's allowance under each rule's name, or under an empty name if there is only one.
    pub fn allowances(&self) -> impl Iterator<Item = (&str, [Allowance; 2])> {
        let whole = self.rules.is_empty().then_some(("", [self.today, self.this_month]));
        whole.into_iter().chain(self.rules.iter().map(|rule| (rule.login.as_str(), [rule.today, rule.this_month])))
    }
}
