//! Threads and descriptors.

use std::io;

use tokio::runtime::{Builder, Runtime};

use crate::Failure;

/// More would only add to the time that it takes to start.
const MAX_WORKERS: usize = 8;
/// A call takes about ten short steps. At Tokio's 61, news from the kernel would break up the calls that take them together.
const STEPS_BETWEEN_POLLS: u32 = 255;

pub fn for_proxy() -> Result<Runtime, Failure> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut builder = if cores == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let built = builder.event_interval(STEPS_BETWEEN_POLLS).worker_threads(cores.min(MAX_WORKERS)).enable_all().build();
    built.map_err(|error| Failure::internal(format!("the proxy's threads did not start: {error}")))
}

/// Does one piece of work on this thread. A name lookup that it gave up on is not waited for.
pub fn wait_for<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let done = tollgate_net::scheduler::block_on(&runtime, work);
    runtime.shutdown_background();
    Ok(done)
}
