//! The soft landing: the model is told, once per threshold, that its budget is ending.

use std::sync::atomic::{AtomicU8, Ordering};

use parking_lot::RwLock;
use tollgate_dialects::request::{Request, SentNotice};
use tollgate_ledger::Account;
use tollgate_policy::reservation::Balance;

const NOTICES: [(u8, &str); 3] = [
    (80, "[Tollgate] This run has used 80% of its budget. Plan to finish soon, and start nothing new."),
    (90, "[Tollgate] This run has used 90% of its budget. Wrap up: save your work and report your results."),
    (95, "[Tollgate] This run's budget is almost gone, and this may be your last turn. Give your final answer now."),
];

pub(crate) struct SoftLanding {
    /// The highest threshold that the model has been told of.
    told: AtomicU8,
    /// Notices that later requests of the same conversation must still contain.
    sent: RwLock<Vec<SentNotice>>,
}

#[derive(Clone)]
pub(crate) struct Notice {
    pub(crate) percent: u8,
    pub(crate) text: &'static str,
    position: Option<SentNotice>,
}

impl SoftLanding {
    pub(crate) fn new(enabled: bool) -> Self {
        Self { told: AtomicU8::new(if enabled { 0 } else { u8::MAX }), sent: RwLock::default() }
    }

    pub(crate) fn due(&self, balance: &Balance, request: &Request) -> Option<Notice> {
        let reached = balance.highest_reached(&NOTICES.map(|(percent, _)| percent))?;
        let (percent, text) = NOTICES.into_iter().find(|(percent, _)| *percent == reached)?;
        let is_due = percent > self.told.load(Ordering::Relaxed) && request.takes_notice();
        is_due.then(|| Notice { percent, text, position: request.sent_notice(text) })
    }

    /// Takes over the notices that other replicas have delivered.
    pub(crate) fn adopt(&self, shared: &[String]) {
        for (percent, position) in
            shared.iter().filter_map(|line| serde_json::from_str::<(u8, Option<SentNotice>)>(line).ok())
        {
            let mut sent = self.sent.write();
            let unknown = position.filter(|position| !sent.contains(position));
            sent.extend(unknown);
            self.told.fetch_max(percent, Ordering::Relaxed);
        }
    }

    /// After a top-up, each threshold can be reached again.
    pub(crate) fn start_over(&self) {
        if self.told.load(Ordering::Relaxed) != u8::MAX {
            self.told.store(0, Ordering::Relaxed);
        }
    }

    pub(crate) fn restore(&self, request: &mut Request) {
        request.restore_notices(&self.sent.read());
    }

    /// The provider refused a request with this notice, and took it without.
    pub(crate) fn give_up(&self, percent: u8) {
        self.told.fetch_max(percent, Ordering::Relaxed);
    }

    /// Called once the provider has taken the request, so that a notice is not lost with a call that failed.
    pub(crate) fn delivered(&self, notice: Notice, account: &Account) {
        account.share_notice(&serde_json::json!((notice.percent, &notice.position)).to_string());
        self.sent.write().extend(notice.position);
        self.told.fetch_max(notice.percent, Ordering::Relaxed);
    }
}
