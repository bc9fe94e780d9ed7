//! Holds replies back, so that a test can order events without sleeping.

use tokio::sync::watch;

/// Clones are the same gate. Once open, it stays open.
#[derive(Clone)]
pub struct Gate(watch::Sender<State>);

struct State {
    arrived: usize,
    opens_at: usize,
}

impl Gate {
    /// Closed until [`Gate::open`].
    pub fn closed() -> Self {
        Self::opening_at(usize::MAX)
    }

    /// Opens by itself when this many replies are waiting.
    pub fn opening_at(replies: usize) -> Self {
        Self(watch::Sender::new(State { arrived: 0, opens_at: replies }))
    }

    pub fn open(&self) {
        self.0.send_modify(|state| state.opens_at = 0);
    }

    /// How many replies have come to the gate so far.
    pub fn arrived(&self) -> usize {
        self.0.borrow().arrived
    }

    pub(crate) async fn pass(&self) {
        // Those who wait are woken only when it opens: there can be thousands.
        self.0.send_if_modified(|state| {
            state.arrived += 1;
            state.arrived == state.opens_at
        });
        let _ = self.0.subscribe().wait_for(|state| state.arrived >= state.opens_at).await;
    }
}
