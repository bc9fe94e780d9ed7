//! Adds up a run's logs, and words the result for a terminal or a job summary.

pub mod markdown;
mod read;
mod session;
pub mod terminal;
pub(crate) mod view;

pub use read::Report;
pub(crate) use terminal::brief;
pub use view::Table;

use crate::Failure;

/// The last run in a log folder, for a job summary.
pub(crate) fn markdown(folder: &std::path::Path) -> Result<String, Failure> {
    Report::read(folder, false).map(|report| markdown::full(&report))
}
