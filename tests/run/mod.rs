//! `tollgate run` and `report` through the real binary, with curl as the agent and stand-ins outside.

mod agent;
mod bedrock;
mod budget;
mod command;
mod control;
mod failures;
mod identity;
mod key_commands;
mod keys;
mod logins;
mod metering;
mod models;
mod ports;
pub(crate) mod report;
mod requests;
mod vendors;
