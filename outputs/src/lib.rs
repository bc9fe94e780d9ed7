//! Safe outputs. The agent proposes writes to GitHub; a later job, which has no model, checks and applies them.
//!
//! | When | What to call |
//! |---|---|
//! | Compiling | [`Config::from_frontmatter`], then [`Config::permissions`] and [`Config::secrets`] |
//! | Building the prompt | [`Config::instructions`]; [`Sanitizer::for_event`] for the event's text |
//! | While the agent runs | [`Recorder::open`], then [`Recorder::call`] |
//! | After it | [`Recorder::collect`] writes `agent_output.json`; [`preview`] shows it |
//! | In the job that may write | [`lay_out_artifacts`], then [`apply`]; [`Outputs::recheck`] before a custom job reads the file |
//! | At the end, and on a schedule | [`report_failure`], [`close_expired`] |
//!
//! One folder, out of the agent's reach, holds the record, `agent_output.json`, patches and uploads. It travels to the
//! later jobs as an artifact.

mod apply;
mod artifacts;
mod binary;
mod catalog;
mod changes;
mod check;
mod config;
mod context;
mod error;
mod folder;
pub mod glob;
mod heads;
mod item;
mod preview;
mod record;
mod sanitize;
mod template;
mod tokens;
mod tools;

pub use apply::{Clients, Entry, Report, Status, apply, close_expired, report_failure};
pub use artifacts::{ARTIFACT_URLS, Artifact, lay_out_artifacts};
pub use binary::readable_patch;
pub use changes::Change;
pub use config::{Access, COMPILER_KEYS, Config, CustomJob, DEFAULT_TOKEN, Permissions, Token};
pub use context::{Context, ItemKind, SECRETS_VARIABLE, Trigger};
pub use error::{FileError, Refusal, ValueError};
pub use heads::Heads;
pub use item::{Item, OUTPUT_FILE, Outputs};
pub use preview::preview;
pub use record::{Recorder, Workspace};
pub use sanitize::{KnownSecrets, Sanitizer, has_token_shape, holds_known_secret};
pub use tokens::file_has_token_shape;
pub use tools::{Tool, arguments_from_flags};
