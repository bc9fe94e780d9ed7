//! `tollgate agent` through the real binary: with the real CLIs, and with scripts in their place.

mod contract;
mod control;
mod definitions;
mod every_cli;
mod installing;
mod interactive;
mod launcher;
mod options;
mod safe_outputs;
mod scene;
