//! The sandbox's guards, tried from inside through the real binary.

mod backlog;
mod brought;
mod concealment;
mod files;
mod git;
mod git_settings;
mod home;
mod limits;
mod new_repositories;
mod processes;
mod restricted;
mod saves;
mod scene;
mod secrets;
mod streams;
mod terminal;
mod tool_settings;
mod toolchains;
mod users;
