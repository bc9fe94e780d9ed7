//! Safe outputs. The agent proposes writes to GitHub; a later job, which has no model, checks and applies them.

#![allow(dead_code)]

mod catalog;
mod config;

pub use config::{Access, COMPILER_KEYS, Config, CustomJob, DEFAULT_TOKEN, Finding, Permissions, Severity, Token};
