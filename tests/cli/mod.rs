//! The commands that need no sandbox, one module each.

mod check;
mod review;
mod variables;
