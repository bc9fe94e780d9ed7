//! Runs work on a runtime, and orders the steps of calls that are ready together.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;

use tokio::runtime::Runtime;

/// On one core, `Runtime::block_on` is the scheduler's loop. Here it is compiled once, in a crate that is built for speed.
pub fn block_on<T>(runtime: &Runtime, work: impl Future<Output = T>) -> T {
    let mut output = None;
    drive(runtime, pin!(async { output = Some(work.await) }));
    output.expect("the work has ended")
}

#[inline(never)]
fn drive(runtime: &Runtime, work: Pin<&mut dyn Future<Output = ()>>) {
    runtime.block_on(work);
}

thread_local! {
    static IS_HURRIED: Cell<bool> = const { Cell::new(false) };
    static HAS_GIVEN_WAY: Cell<bool> = const { Cell::new(false) };
}

/// Lets the other calls that are ready take the same step before this one takes its next.
///
/// A whole call is too much code for a processor's caches, and one step is not. Tokio's `yield_now` would also ask the
/// kernel for new work, which costs a lone call time and scatters a group.
pub fn give_way() -> impl Future<Output = ()> {
    let mut has_waited = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut has_waited, true) || IS_HURRIED.get() {
            return Poll::Ready(());
        }
        HAS_GIVEN_WAY.set(true);
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Takes a step of some work, and says whether that gave way. Then its task is polled again whatever else happens.
pub(crate) fn noting_way<T>(step: impl FnOnce() -> T) -> (T, bool) {
    HAS_GIVEN_WAY.set(false);
    (step(), HAS_GIVEN_WAY.get())
}

/// Runs `work`, which does not give way if `is_hurried`.
pub fn hurried_if<F: Future>(is_hurried: bool, mut work: Pin<&mut F>) -> impl Future<Output = F::Output> {
    poll_fn(move |cx| {
        let before = IS_HURRIED.replace(is_hurried);
        let polled = work.as_mut().poll(cx);
        IS_HURRIED.set(before);
        polled
    })
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;

    #[tokio::test]
    async fn calls_take_each_step_together_unless_they_are_hurried() {
        for (is_hurried, expected) in [(false, "a1 b1 a2 b2 "), (true, "a1 a2 b1 b2 ")] {
            let order = Arc::new(Mutex::new(String::new()));
            let call = |name| {
                let order = order.clone();
                let steps = async move {
                    for step in [1, 2] {
                        *order.lock().unwrap() += &format!("{name}{step} ");
                        give_way().await;
                    }
                };
                tokio::spawn(async move { hurried_if(is_hurried, pin!(steps)).await })
            };
            tokio::try_join!(call("a"), call("b")).unwrap();
            assert_eq!(*order.lock().unwrap(), expected);
        }
    }
}
