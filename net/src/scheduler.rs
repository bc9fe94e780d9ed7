//! Runs work on a runtime.

use std::pin::{Pin, pin};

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
