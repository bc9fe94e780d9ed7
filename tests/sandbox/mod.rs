//! The sandbox's guards, tried from inside through the real binary.

mod files;
mod git;
mod processes;
mod restricted;
mod scene;
mod terminal;
mod toolchains;
mod users;
