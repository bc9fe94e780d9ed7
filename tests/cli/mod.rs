//! The commands that need no sandbox, one module each.

mod check;
mod variables;
