//! The definitions that are compiled in.

use std::sync::OnceLock;

use tollgate_diagnostics::Diagnostic;

use crate::Definition;

pub const DEFAULT_ENGINE: &str = "copilot";
pub const BUILT_IN: [&str; 5] = ["copilot", "claude", "codex", "gemini", "pi"];

struct Shipped {
    id: &'static str,
    text: &'static str,
    lock: &'static str,
    parsed: OnceLock<Definition>,
}

macro_rules! shipped {
    ($($id:literal),*) => {
        [$(Shipped {
            id: $id,
            text: include_str!(concat!("../definitions/", $id, ".md")),
            lock: include_str!(concat!("../locks/", $id, ".json")),
            parsed: OnceLock::new(),
        }),*]
    };
}

/// OpenCode is imported rather than built in, but any definition of it gets our adapter.
static SHIPPED: [Shipped; 6] = shipped!["copilot", "claude", "codex", "gemini", "pi", "opencode"];

pub(crate) fn find(id: &str) -> Option<&'static Definition> {
    let shipped = SHIPPED.iter().find(|shipped| shipped.id == id)?;
    Some(shipped.parsed.get_or_init(|| Definition::parse(shipped.text).expect("a test reads each shipped definition")))
}

pub(crate) fn lock(package: &str, version: &str) -> Option<&'static str> {
    let pins = |definition: &Definition| {
        definition.pinned_version() == Some(version)
            && definition.behaviors.installation.as_ref().is_some_and(|it| it.package_name == package)
    };
    SHIPPED.iter().find(|shipped| find(shipped.id).is_some_and(pins)).map(|shipped| shipped.lock)
}

pub(crate) fn built_in(id: &str) -> Result<&'static Definition, Diagnostic> {
    let wanted = id.trim().to_ascii_lowercase();
    find(&wanted).filter(|_| BUILT_IN.contains(&wanted.as_str())).ok_or_else(|| {
        Diagnostic::new(format!("there is no built-in engine {id:?}"))
            .hint(format!("use one of {}, or a file that defines the engine", BUILT_IN.join(", ")))
    })
}
