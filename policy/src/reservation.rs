//! Budget arithmetic: what to reserve for a call, and how a balance moves.
//!
//! The invariant is that spent plus reserved never passes a cap. Every ledger store applies [`plan`] and the
//! [`Balance`] steps under its own lock or transaction.

use crate::money::Nanos;
use crate::prices::Quote;

/// A call's output may take this fraction of what is unreserved, so that others can run beside it.
const FAIR_SHARES: u64 = 8;
/// Room for any ordinary reply. The fair share never goes below it.
pub const AMPLE_OUTPUT: u64 = 32_000;
/// A reply cut shorter than this is of no use, so the call is refused instead.
const LEAST_OUTPUT: u64 = 1_024;
/// Providers overshoot an output cap by a few tokens.
const OUTPUT_PADDING: u64 = 16;
/// USD 100,000, which no call can cost. Larger holds and charges are cut to it, so that stored sums cannot overflow.
pub const MAX_CHARGE: Nanos = Nanos::whole_credits(10_000_000);

/// What one open call has set aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hold {
    pub turn: bool,
    pub credits: Nanos,
    /// Hosted tools can cost more than was set aside, so only one such call is open at a time.
    pub unbounded: bool,
}

/// One budget and its use. A cap of `None` is turned off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Balance {
    pub max_turns: Option<u64>,
    pub max_credits: Option<Nanos>,
    pub turns: u64,
    pub reserved_turns: u64,
    pub spent: Nanos,
    pub reserved: Nanos,
    pub unbounded_call_open: bool,
}

impl Balance {
    pub fn hold(&mut self, hold: Hold) {
        self.reserved_turns += u64::from(hold.turn);
        self.reserved += hold.credits;
        self.unbounded_call_open |= hold.unbounded;
    }

    /// Closes a hold. A `charge` of `None` means that the call was free, and gives its turn back.
    pub fn settle(&mut self, hold: Hold, charge: Option<Nanos>) {
        self.reserved_turns = self.reserved_turns.saturating_sub(u64::from(hold.turn));
        self.reserved -= hold.credits;
        self.unbounded_call_open &= !hold.unbounded;
        if let Some(charge) = charge {
            self.turns += u64::from(hold.turn);
            self.spent += charge;
        }
    }

    /// The highest of `thresholds` (in percent) that turns or credits have reached, counting one more turn.
    pub fn highest_reached(&self, thresholds: &[u8]) -> Option<u8> {
        let reached = |used: u64, cap: Option<u64>, percent: u8| {
            cap.is_some_and(|cap| u128::from(used) * 100 >= u128::from(cap) * u128::from(percent))
        };
        let next_turn = self.turns + self.reserved_turns + 1;
        let max_credits = self.max_credits.map(|cap| cap.0);
        let passed =
            |percent| reached(next_turn, self.max_turns, percent) || reached(self.spent.0, max_credits, percent);
        thresholds.iter().copied().filter(|percent| passed(*percent)).max()
    }
}

/// How much a call may write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// The request takes a cap, which may be lowered as far as `least`.
    Capped { wanted: u64, least: u64 },
    /// The request takes no cap, and this is the most that can come back.
    Fixed(u64),
}

/// The most that a call can cost, as a function of its output cap.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub turn: bool,
    pub unbounded: bool,
    pub quote: Quote,
    pub output: Output,
    /// How many replies are asked for. The cap holds for each.
    pub choices: u64,
    /// Whether the quote is already as tight as it can be made.
    pub refined: bool,
}

impl Demand {
    pub fn cost(&self, output_cap: u64) -> Nanos {
        let tokens = output_cap.saturating_add(OUTPUT_PADDING).saturating_mul(self.choices.max(1));
        (self.quote.input + self.quote.output.cost(tokens)).min(MAX_CHARGE)
    }

    /// The output cap that `credits` pay for, input aside.
    fn output_for(&self, credits: Nanos) -> u64 {
        (self.quote.output.tokens_for(credits) / self.choices.max(1)).saturating_sub(OUTPUT_PADDING)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plan {
    Send(Grant),
    /// The rough quote does not fit. Make it tighter and ask again.
    Refine,
    /// Only other calls' holds are in the way. Ask again when one is settled.
    Wait,
    Refuse(Exhausted),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    pub hold: Hold,
    /// The cap that the request must carry. `None` leaves the request as it is.
    pub output_cap: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exhausted {
    Turns,
    Credits,

    CacheMisses,
    /// The cap of the run's repository or namespace.
    Daily,
    Monthly,
    /// The cap of the run's team.
    TeamDaily,
    TeamMonthly,
    /// The cap on all runs together.
    OverallDaily,
    OverallMonthly,
    Frozen,
}

impl Exhausted {
    const ALL: [Self; 10] = [
        Self::Turns,
        Self::Credits,
        Self::CacheMisses,
        Self::Daily,
        Self::Monthly,
        Self::TeamDaily,
        Self::TeamMonthly,
        Self::OverallDaily,
        Self::OverallMonthly,
        Self::Frozen,
    ];

    /// As a refusal names it.
    pub fn code(self) -> &'static str {
        match self {
            Self::Turns => "out_of_turns",
            Self::Credits => "out_of_credits",
            Self::CacheMisses => "out_of_cache_misses",
            Self::Daily => "out_of_daily_credits",
            Self::Monthly => "out_of_monthly_credits",
            Self::TeamDaily => "out_of_team_daily_credits",
            Self::TeamMonthly => "out_of_team_monthly_credits",
            Self::OverallDaily => "out_of_overall_daily_credits",
            Self::OverallMonthly => "out_of_overall_monthly_credits",
            Self::Frozen => "frozen",
        }
    }

    /// A limit that only a newer proxy knows counts as credits.
    pub fn from_code(code: &str) -> Option<Self> {
        let known = Self::ALL.into_iter().find(|limit| limit.code() == code);
        known.or(code.starts_with("out_of_").then_some(Self::Credits))
    }
}

/// A cap that runs share for a day or a month, and its use. A cap of `None` is turned off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    pub cap: Option<Nanos>,
    pub spent: Nanos,
    pub reserved: Nanos,
}

impl Allowance {
    /// What is neither spent nor reserved.
    pub fn left(&self) -> Option<Nanos> {
        self.cap.map(|cap| cap - self.spent - self.reserved)
    }
}

/// Every limit that a call on a shared proxy is under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub run: Balance,
    /// Today's and this month's, of the run's repository or namespace.
    pub scope: [Allowance; 2],
    pub team: [Allowance; 2],
    pub overall: [Allowance; 2],
    pub frozen: bool,
}

impl Standing {
    /// [`plan`], under whichever cap is tightest.
    pub fn plan(&self, demand: &Demand) -> Plan {
        if self.frozen {
            return Plan::Refuse(Exhausted::Frozen);
        }
        let unspent = |allowance: &Allowance| Some(i128::from(allowance.cap?.0) - i128::from(allowance.spent.0));
        let capped = self.allowances().into_iter().filter(|(_, allowance)| allowance.cap.is_some());
        let Some((limit, tightest)) = capped.min_by_key(|(_, allowance)| unspent(allowance)) else {
            return plan(&self.run, demand);
        };
        // Holds may leave less room under another cap than under this one.
        let reserved = tightest.cap.unwrap_or_default() - tightest.spent - self.unreserved().1;
        match plan(&Balance { max_credits: tightest.cap, spent: tightest.spent, reserved, ..self.run }, demand) {
            Plan::Refuse(Exhausted::Credits) => Plan::Refuse(limit),
            plan => plan,
        }
    }

    /// The turns and credits that are neither spent nor reserved under any cap.
    pub fn unreserved(&self) -> (u64, Nanos) {
        let turns = self.run.max_turns.map(|cap| cap.saturating_sub(self.run.turns + self.run.reserved_turns));
        let credits = self.allowances().iter().filter_map(|(_, allowance)| allowance.left()).min();
        (turns.unwrap_or(u64::MAX), credits.unwrap_or(Nanos::MAX))
    }

    fn allowances(&self) -> [(Exhausted, Allowance); 7] {
        let Balance { max_credits: cap, spent, reserved, .. } = self.run;
        [
            (Exhausted::Credits, Allowance { cap, spent, reserved }),
            (Exhausted::Monthly, self.scope[1]),
            (Exhausted::Daily, self.scope[0]),
            (Exhausted::TeamMonthly, self.team[1]),
            (Exhausted::TeamDaily, self.team[0]),
            (Exhausted::OverallMonthly, self.overall[1]),
            (Exhausted::OverallDaily, self.overall[0]),
        ]
    }
}

pub fn plan(balance: &Balance, demand: &Demand) -> Plan {
    let turns_left = balance.max_turns.filter(|_| demand.turn).map(|cap| cap.saturating_sub(balance.turns));
    if turns_left == Some(0) {
        return Plan::Refuse(Exhausted::Turns);
    }
    let queued = turns_left.is_some_and(|left| left <= balance.reserved_turns)
        || (demand.unbounded && balance.unbounded_call_open);
    let send = |tokens, output_cap| {
        let hold = Hold { turn: demand.turn, credits: demand.cost(tokens), unbounded: demand.unbounded };
        if queued { Plan::Wait } else { Plan::Send(Grant { hold, output_cap }) }
    };

    let (Output::Capped { wanted, .. } | Output::Fixed(wanted)) = demand.output;
    let Some(cap) = balance.max_credits else {
        return send(wanted, None);
    };
    // A call that costs nothing by the table may still state a price, so an overdrawn run sends none.
    if balance.spent > cap || (demand.unbounded && balance.spent == cap) {
        return Plan::Refuse(Exhausted::Credits);
    }
    let unspent = cap - balance.spent;
    let unreserved = unspent - balance.reserved;

    let (fair, least) = match demand.output {
        Output::Fixed(tokens) => (tokens, tokens),
        Output::Capped { wanted, least } => {
            let share = demand.output_for(Nanos(unreserved.0 / FAIR_SHARES));
            (wanted.min(share.max(AMPLE_OUTPUT).max(least)), wanted.min(least.max(LEAST_OUTPUT)))
        }
    };
    let tokens = if demand.cost(fair) <= unreserved {
        fair
    } else if !demand.refined {
        return Plan::Refine;
    } else if demand.cost(least) > unspent {
        return Plan::Refuse(Exhausted::Credits);
    } else if balance.reserved > Nanos::ZERO {
        return Plan::Wait;
    } else {
        demand.output_for(unspent - demand.quote.input).clamp(least, fair)
    };
    send(tokens, matches!(demand.output, Output::Capped { .. }).then_some(tokens))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::money::Rate;

    fn budget(turns: u64, credits: u64) -> Balance {
        Balance { max_turns: Some(turns), max_credits: Some(Nanos::whole_credits(credits)), ..Balance::default() }
    }

    /// Output at USD 20 per million, so one credit buys 500 tokens.
    fn demand(input_credits: u64, wanted: u64) -> Demand {
        Demand {
            turn: true,
            unbounded: false,
            quote: Quote { input: Nanos::whole_credits(input_credits), output: Rate(20_000_000_000) },
            output: Output::Capped { wanted, least: 1 },
            choices: 1,
            refined: true,
        }
    }

    fn grant(balance: &Balance, demand: &Demand) -> Grant {
        match plan(balance, demand) {
            Plan::Send(grant) => grant,
            other => panic!("expected a grant, got {other:?}"),
        }
    }

    #[test]
    fn the_cap_is_an_eighth_of_what_is_unreserved_but_ample() {
        let cap = |credits, wanted| grant(&budget(9, credits), &demand(1, wanted)).output_cap;
        assert_eq!(cap(1000, 128_000), Some(62_500 - OUTPUT_PADDING));
        assert_eq!(cap(200, 128_000), Some(32_000));
        assert_eq!(cap(1000, 4_096), Some(4_096));
    }

    #[test]
    fn a_short_budget_refines_then_lowers_then_refuses() {
        let rough = Demand { refined: false, ..demand(4, 64_000) };
        assert_eq!(plan(&budget(9, 10), &rough), Plan::Refine);
        assert_eq!(grant(&budget(9, 10), &demand(4, 64_000)).output_cap, Some(3_000 - OUTPUT_PADDING));
        assert_eq!(plan(&budget(9, 10), &demand(8, 64_000)), Plan::Refuse(Exhausted::Credits));
        assert_eq!(grant(&budget(9, 10), &demand(9, 100)).output_cap, Some(100));
    }

    #[test]
    fn each_choice_is_paid_for() {
        let four = Demand { choices: 4, ..demand(0, 64_000) };
        assert_eq!(grant(&budget(9, 16), &four).output_cap, Some(2_000 - OUTPUT_PADDING));
    }

    #[test]
    fn a_call_blocked_only_by_holds_waits_and_a_free_call_gives_its_turn_back() {
        let mut balance = budget(1, 1000);
        let first = grant(&balance, &demand(1, 100)).hold;
        balance.hold(first);
        assert_eq!(plan(&balance, &demand(1, 100)), Plan::Wait);
        balance.settle(first, None);
        balance.hold(grant(&balance, &demand(1, 100)).hold);
        balance.settle(first, Some(Nanos(1)));
        assert_eq!(plan(&balance, &demand(1, 100)), Plan::Refuse(Exhausted::Turns));
    }

    #[test]
    fn hosted_tool_calls_run_one_at_a_time() {
        let (mut balance, hosted) = (budget(9, 1000), Demand { unbounded: true, ..demand(1, 100) });
        let first = grant(&balance, &hosted).hold;
        balance.hold(first);
        assert_eq!(plan(&balance, &hosted), Plan::Wait);
        grant(&balance, &demand(1, 100));
        balance.settle(first, Some(Nanos::whole_credits(2000)));
        assert_eq!(plan(&balance, &hosted), Plan::Refuse(Exhausted::Credits));
    }

    #[test]
    fn without_a_credit_cap_the_request_is_left_alone() {
        assert_eq!(grant(&Balance::default(), &demand(1, 128_000)).output_cap, None);
    }

    #[test]
    fn the_tightest_shared_cap_shortens_delays_or_refuses_a_call() {
        let allowance = |cap, spent, reserved| {
            let [cap, spent, reserved] = [cap, spent, reserved].map(Nanos::whole_credits);
            Allowance { cap: Some(cap), spent, reserved }
        };
        let under = |daily, overall_monthly| {
            let (scope, overall) = ([daily, Allowance::default()], [Allowance::default(), overall_monthly]);
            Standing { run: budget(9, 1000), scope, overall, ..Standing::default() }.plan(&demand(4, 64_000))
        };
        let ample = allowance(5000, 0, 0);
        assert_eq!(under(ample, ample), plan(&budget(9, 1000), &demand(4, 64_000)));
        assert_eq!(under(allowance(50, 40, 0), ample), plan(&budget(9, 10), &demand(4, 64_000)));
        assert_eq!(under(allowance(500, 0, 0), allowance(5000, 0, 4990)), Plan::Wait);
        assert_eq!(under(allowance(50, 48, 0), ample), Plan::Refuse(Exhausted::Daily));
        assert_eq!(under(allowance(50, 50, 0), allowance(50, 51, 0)), Plan::Refuse(Exhausted::OverallMonthly));
    }

    #[test]
    fn thresholds_follow_whichever_limit_is_nearer() {
        let reached = |turns, spent| {
            Balance { turns, spent: Nanos::whole_credits(spent), ..budget(10, 100) }.highest_reached(&[80, 90])
        };
        assert_eq!(
            [reached(6, 79), reached(7, 0), reached(0, 80), reached(7, 93)],
            [None, Some(80), Some(80), Some(90)]
        );
    }

    #[test]
    fn no_interleaving_of_reserve_settle_cancel_and_failure_passes_a_cap() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut balance = budget(random.u64(1..60), random.u64(1..2000));
            let (mut open, mut billed) = (Vec::new(), Nanos::ZERO);
            for _ in 0..400 {
                if random.bool() {
                    let wanted = if random.u8(..20) == 0 { u64::MAX } else { random.u64(0..200_000) };
                    let demand = Demand {
                        turn: random.u8(..8) > 0,
                        quote: Quote { input: Nanos(random.u64(..900_000_000)), output: Rate(random.u64(..1 << 37)) },
                        output: if random.bool() {
                            Output::Fixed(wanted)
                        } else {
                            Output::Capped { wanted, least: 1025 }
                        },
                        choices: random.u64(1..4),
                        refined: random.bool(),
                        unbounded: false,
                    };
                    match plan(&balance, &demand) {
                        Plan::Send(grant) => {
                            assert_eq!(grant.hold.credits, demand.cost(grant.output_cap.unwrap_or(wanted)));
                            balance.hold(grant.hold);
                            open.push(grant.hold);
                        }
                        Plan::Wait => assert!(!open.is_empty(), "seed {seed}: nothing would end the wait"),
                        Plan::Refine => assert!(!demand.refined, "seed {seed}"),
                        Plan::Refuse(_) => {}
                    }
                } else if !open.is_empty() {
                    let hold = open.swap_remove(random.usize(..open.len()));
                    let (cancelled, estimated, exact) =
                        (None, Some(hold.credits), Some(Nanos(random.u64(..=hold.credits.0))));
                    let charge = [cancelled, estimated, exact][random.usize(..3)];
                    billed += charge.unwrap_or_default();
                    balance.settle(hold, charge);
                }
                assert_eq!((balance.spent, balance.reserved), (billed, open.iter().map(|hold| hold.credits).sum()));
                assert!(Some(balance.spent + balance.reserved) <= balance.max_credits, "seed {seed}");
                assert!(Some(balance.turns + balance.reserved_turns) <= balance.max_turns, "seed {seed}");
            }
        }
    }
}
