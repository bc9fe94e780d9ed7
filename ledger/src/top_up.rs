//! Raising a cap by hand, and taking that back.

use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::{Balance, MAX_CHARGE};

use crate::account::{Account, Backend};
use crate::{Error, Ledger, RunRecord, ScopeRecord, no_such_run, no_such_scope};

const MAX_TURNS: u64 = 1 << 32;

#[derive(Clone, Copy, Debug)]
pub enum TopUp<'a> {
    Run(&'a str),
    /// By id or name. Raises today's cap and this month's.
    Scope(&'a str),
}

/// By how much a top-up raises a cap. A negative amount takes earlier top-ups back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Raise {
    pub nanos: i64,
    pub turns: i64,
}

impl From<Nanos> for Raise {
    fn from(credits: Nanos) -> Self {
        Self { nanos: credits.0.try_into().unwrap_or(i64::MAX), turns: 0 }
    }
}

impl Raise {
    fn check_size(self) -> Result<(), Error> {
        if self.nanos.unsigned_abs() > MAX_CHARGE.0 || self.turns.unsigned_abs() > MAX_TURNS {
            return Err(Error::Invalid(format!(
                "one top-up can be at most {MAX_CHARGE} AI credits and {MAX_TURNS} turns"
            )));
        }
        Ok(())
    }
}

impl Account {
    /// For an account outside any ledger. A cap can go down as far as what is spent and reserved.
    pub fn top_up(&self, raise: Raise) -> Result<(), Error> {
        raise.check_size()?;
        let Backend::Standalone(balance) = &self.backend else { return Err(no_such_run()) };
        let moved = |cap: Option<u64>, by: i64, used: u64, unit| match cap.map(|cap| cap.checked_add_signed(by)) {
            _ if by == 0 => Ok(cap),
            None => Err(Error::Invalid(format!("that run has no cap on {unit}"))),
            Some(Some(cap)) if by > 0 || cap >= used => Ok(Some(cap)),
            Some(_) => Err(Error::Invalid(format!("that run does not have so many {unit} left"))),
        };
        let mut balance = balance.lock();
        let Balance { max_credits, spent, reserved, max_turns, turns, reserved_turns, .. } = *balance;
        let max_credits = moved(max_credits.map(|cap| cap.0), raise.nanos, (spent + reserved).0, "AI credits")?;
        balance.max_turns = moved(max_turns, raise.turns, turns + reserved_turns, "turns")?;
        balance.max_credits = max_credits.map(Nanos);
        self.settled.notify_waiters();
        Ok(())
    }
}

impl Ledger {
    /// A top-up that would change nothing is refused, so that nobody believes that it has helped. Returns the id of what
    /// was topped up.
    pub async fn top_up(&self, target: TopUp<'_>, raise: impl Into<Raise>) -> Result<String, Error> {
        let raise = raise.into();
        raise.check_size()?;
        match target {
            TopUp::Run(id) => {
                let run = self.run(id).await?.ok_or_else(no_such_run)?;
                check_run(&run, raise, run.revoked || run.expires_at <= self.now())?;
                self.0.store.top_up_run(run.id.clone(), raise).await.map(|()| run.id)
            }
            TopUp::Scope(name) => match &self.scopes_named(name).await?[..] {
                [] => Err(no_such_scope()),
                [scope] => {
                    check_scope(scope, raise)?;
                    self.0
                        .store
                        .top_up_scope(scope.id.clone(), self.today(), raise.nanos)
                        .await
                        .map(|()| scope.id.clone())
                }
                several => {
                    let ids = Vec::from_iter(several.iter().map(|scope| scope.id.as_str())).join(", ");
                    Err(Error::Invalid(format!("several scopes have that name; give an id: {ids}")))
                }
            },
        }
    }
}

fn check_run(run: &RunRecord, raise: Raise, has_ended: bool) -> Result<(), Error> {
    let Raise { nanos, turns } = run.topped_up;
    let cause = if has_ended {
        "that run has ended, so a top-up would change nothing".into()
    } else if raise.nanos != 0 && run.balance.max_credits.is_none() {
        "that run has no cap on AI credits of its own. Top up its repository, key or team instead".into()
    } else if raise.turns != 0 && run.balance.max_turns.is_none() {
        "that run has no cap on turns".into()
    } else if nanos + raise.nanos < 0 || turns + raise.turns < 0 {
        format!(
            "only top-ups can be taken back, and that run has had {} AI credits and {turns} turns",
            Nanos(nanos.unsigned_abs())
        )
    } else {
        return Ok(());
    };
    Err(Error::Invalid(cause))
}

fn check_scope(scope: &ScopeRecord, raise: Raise) -> Result<(), Error> {
    let cause = if raise.turns != 0 {
        "only a run has a cap on turns".into()
    } else if scope.allowances().flat_map(|(_, periods)| periods).all(|allowance| allowance.cap.is_none()) {
        format!("{} has no daily or monthly cap, so a top-up would change nothing", scope.name)
    } else if scope.topped_up.0.checked_add_signed(raise.nanos).is_none() {
        format!("only top-ups can be taken back, and {} has had {} AI credits this month", scope.name, scope.topped_up)
    } else {
        return Ok(());
    };
    Err(Error::Invalid(cause))
}
