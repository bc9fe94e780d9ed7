//! Whether a run goes ahead, and what is done as it starts.

use std::collections::BTreeMap;

use super::{Amount, BadValue, Experiment};

pub const DEFAULT_CREDITS: f64 = 1000.0;
pub const DEFAULT_DETECTION_CREDITS: f64 = 400.0;
const DEFAULT_DAILY_CREDITS: f64 = 5000.0;
pub const DEFAULT_TURNS: i64 = 500;

section! {
    /// Event names, labels, forks and conclusions are checked by the first job's `if`, except where noted.
    pub struct Gates {
        /// The actor needs exactly one of these roles, except on `schedule` and `merge_group`. Empty: anyone.
        pub roles: Vec<String>,
        /// Bots that pass the role check. Like `skip_bots`, without `[bot]`.
        pub bots: Vec<String>,
        pub skip_roles: Vec<String>,
        pub skip_bots: Vec<String>,
        /// By event name, in upper case as GitHub writes them.
        pub skip_author_associations: BTreeMap<String, Vec<String>>,
        /// Read it with [`Gates::deadline`].
        pub stop_after: Option<String>,
        pub cooldown_seconds: Option<u64>,
        pub slash_command: Option<SlashCommand>,
        pub label_command: Option<LabelCommand>,
        /// Skip when the search finds at least `count`.
        pub skip_if_match: Option<Search>,
        /// Skip when the search finds fewer than `count`.
        pub skip_if_no_match: Option<Search>,
        pub skip_if_check_failing: Option<Checks>,
        pub user_rate_limit: Option<RateLimit>,
    }
}

impl Gates {
    pub fn has_command(&self) -> bool {
        self.slash_command.is_some() || self.label_command.is_some()
    }

    /// A time without an offset is in UTC.
    pub fn deadline(&self) -> Result<Option<jiff::Timestamp>, BadValue> {
        let Some(text) = self.stop_after.as_deref().map(str::trim).filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
        let deadline = text.parse().ok().or_else(in_utc);
        deadline.map(Some).ok_or_else(|| BadValue::new("stop-after", "a date such as 2030-01-31 18:00:00", text))
    }
}

section! {
    /// One of [`Workflow::commands`](super::Workflow::commands) must be the first word of the event's text.
    pub struct SlashCommand {
        /// The Actions events on which it must. Other events pass.
        pub events: Vec<String>,
        /// `event.action` pairs that the workflow also listens for without a command, such as `issues.labeled`.
        pub except: Vec<String>,
    }
}

section! {
    pub struct LabelCommand {
        /// On a `labeled` event, a label among these is the command.
        pub names: Vec<String>,
        pub keep_label: bool,
    }
}

section! {
    pub struct Search {
        pub query: String,
        pub count: u64,
        /// Do not add `repo:` to the query.
        pub unscoped: bool,
    }
}

section! {
    pub struct Checks {
        pub include: Vec<String>,
        pub exclude: Vec<String>,
        pub branch: Option<String>,
        pub allow_pending: bool,
    }
}

section! {
    pub struct RateLimit {
        pub max_runs: u64,
        pub window_minutes: u64,
        /// Empty: every event but `schedule`.
        pub events: Vec<String>,
        pub ignored_roles: Vec<String>,
    }
}

section! {
    pub struct Activation {
        /// As GitHub's API spells it.
        pub reaction: Option<String>,
        pub status_comment: Option<StatusComment>,
        /// The events on which the issue is locked until `conclude`.
        pub lock_on: Vec<String>,
        /// Read it with [`Activation::daily_credits`].
        pub max_daily_ai_credits: Option<Amount>,
        /// The budgets of one run. Read them with [`Activation::run_credits`].
        pub agent_credits: Option<Amount>,
        pub detection_credits: Option<Amount>,
        /// Each is an output of the job, under its name.
        pub experiments: BTreeMap<String, Experiment>,
    }
}

impl Activation {
    /// What the workflow may spend in 24 hours. `None`: no limit, or the shared proxy keeps it.
    pub fn daily_credits(&self) -> Result<Option<f64>, BadValue> {
        let given = Amount::given(&self.max_daily_ai_credits).map(|amount| amount.credits("max-daily-ai-credits"));
        Ok(Some(given.transpose()?.unwrap_or(DEFAULT_DAILY_CREDITS)).filter(|credits| *credits > 0.0))
    }

    /// The budgets of the agent and of detection. One that is off, or not known yet, is half of the `day`'s limit.
    pub fn run_credits(&self, day: f64) -> [f64; 2] {
        let read = |amount: &Option<Amount>, usual| {
            let credits = amount.as_ref().map_or(0.0, |it| it.credits("").unwrap_or(usual));
            if credits < 0.0 { day / 2.0 } else { credits }
        };
        [read(&self.agent_credits, DEFAULT_CREDITS), read(&self.detection_credits, DEFAULT_DETECTION_CREDITS)]
    }
}

section! {
    /// Where a comment tells of the run's start and end.
    pub struct StatusComment {
        pub issues: bool,
        pub pull_requests: bool,
        pub discussions: bool,
    }
}
