//! Reading the files that people write, and telling them what is wrong and where. Nothing here does I/O.

mod diagnostic;
pub mod frontmatter;
mod hints;
pub mod redact;
pub mod tokens;
pub mod yaml;

pub use diagnostic::{Diagnostic, Excerpt, Location, Severity, Span};
pub use hints::{nearest, paste_hint};
