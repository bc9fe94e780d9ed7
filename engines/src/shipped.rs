//! The definitions that are compiled in.

use std::sync::OnceLock;

use crate::Definition;

pub const DEFAULT_ENGINE: &str = "copilot";
/// The engines that gh-aw has built in too.
pub const BUILT_IN: [&str; 5] = ["copilot", "claude", "codex", "gemini", "pi"];

struct Shipped {
    id: &'static str,
    text: &'static str,
    lock: &'static str,
    parsed: OnceLock<Definition>,
}

macro_rules! shipped {
    ($($id:literal $kind:literal),*) => {
        [$(Shipped {
            id: $id,
            text: include_str!(concat!("../definitions/", $id, ".md")),
            lock: include_str!(concat!("../locks/", $id, ".", $kind)),
            parsed: OnceLock::new(),
        }),*]
    };
}

static SHIPPED: [Shipped; 10] = shipped![
    "copilot" "json", "claude" "json", "codex" "json", "gemini" "json", "pi" "json", "opencode" "json",
    "aider" "txt", "crush" "json", "deepseek-harness" "json", "pydantic-ai" "txt"
];

/// Every name that `--engine` takes.
pub fn engine_names() -> Vec<&'static str> {
    SHIPPED.iter().map(|shipped| shipped.id).collect()
}

pub(crate) fn find(id: &str) -> Option<&'static Definition> {
    let shipped = SHIPPED.iter().find(|shipped| shipped.id == id)?;
    Some(shipped.parsed.get_or_init(|| Definition::parse(shipped.text).expect("a test reads each shipped definition")))
}

pub(crate) fn all() -> impl Iterator<Item = &'static Definition> {
    SHIPPED.iter().filter_map(|shipped| find(shipped.id))
}

pub(crate) fn lock(package: &str, version: &str) -> Option<&'static str> {
    let pins = |definition: &Definition| {
        definition.pinned_version() == Some(version)
            && definition.behaviors.installation.as_ref().is_some_and(|it| it.package_name == package)
    };
    SHIPPED.iter().find(|shipped| find(shipped.id).is_some_and(pins)).map(|shipped| shipped.lock)
}
