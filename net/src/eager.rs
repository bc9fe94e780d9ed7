//! Polls a task again at once when it has woken itself.
//!
//! hyper does that for each piece of a body. Sent to the back of the queue each time, all uploads would grow side by
//! side, and be in memory at once. The benchmark's 1,000 streams take a third less memory this way.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

/// Then other tasks get their turn.
const MAX_POLLS: usize = 32;

const ASLEEP: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

struct Wakeup {
    state: AtomicU8,
    task: Waker,
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        if self.state.swap(WOKEN, SeqCst) == ASLEEP {
            self.task.wake_by_ref();
        }
    }

    /// This is how a task [gives way](crate::scheduler::give_way). The channels inside hyper wake by value.
    fn wake_by_ref(self: &Arc<Self>) {
        self.task.wake_by_ref();
    }
}

/// Must stay in the task that first polls it.
pub(crate) async fn eagerly<F: Future + Unpin>(mut work: F) -> F::Output {
    let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let wakeup = Arc::new(Wakeup { state: AtomicU8::new(WOKEN), task });
    let waker = Waker::from(wakeup.clone());
    poll_fn(|cx| {
        for _ in 0..MAX_POLLS {
            wakeup.state.store(POLLING, SeqCst);
            let polled = Pin::new(&mut work).poll(&mut Context::from_waker(&waker));
            if polled.is_ready() || wakeup.state.compare_exchange(POLLING, ASLEEP, SeqCst, SeqCst).is_ok() {
                return polled;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;

    #[test]
    fn a_task_that_keeps_waking_itself_goes_on_but_not_for_ever() {
        let polls = std::cell::Cell::new(0);
        let restless = poll_fn(|cx| {
            polls.update(|polls| polls + 1);
            #[expect(clippy::waker_clone_wake, reason = "waking by reference gives way")]
            cx.waker().clone().wake();
            Poll::<()>::Pending
        });
        assert!(pin!(eagerly(restless)).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        assert_eq!(polls.get(), MAX_POLLS);
    }

    #[tokio::test]
    async fn a_wake_from_outside_reaches_the_task() {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let task = tokio::spawn(eagerly(receiver));
        tokio::task::yield_now().await;
        sender.send(7).unwrap();
        assert_eq!(task.await.unwrap(), Ok(7));
    }
}
