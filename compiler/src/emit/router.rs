//! gh-aw's router starts the workflows with `strategy: centralized`. Our locks listen for their own commands, so it must
//! stop starting those.

use serde_json::{Map, Value};

use crate::host::Workspace;
use crate::report::{Report, Span};
use crate::{Diagnostic, Files, Maker};

const ROUTERS: [&str; 2] = [".github/workflows/agentic_commands.yml", ".github/workflows/agentic_slash_commands.yml"];

/// Takes a workflow out of the router's tables. Those that gh-aw still compiles stay in them.
pub(super) fn leave(id: &str, workspace: &Workspace<'_>, report: &Report) -> Result<(), Diagnostic> {
    for path in ROUTERS {
        let old = String::from_utf8_lossy(&workspace.read(path)?.unwrap_or_default()).into_owned();
        let mut routes_left = 0;
        let edit = |line: &str| without(line, id, &mut routes_left).unwrap_or_else(|| line.into());
        let new: String = old.split_inclusive('\n').map(edit).collect();
        if new != old && Maker::of(&old) == Maker::GhAw {
            let hint = if routes_left == 0 { "it starts nothing now, so delete it" } else { "commit it with the lock" };
            let message = format!("{path} no longer starts this workflow, which listens for itself");
            report.warn(Span::default(), message, hint);
            workspace.add(path, new.into());
        }
    }
    Ok(())
}

/// A table is a line such as `GH_AW_SLASH_ROUTING: '{"fix": [{"workflow": "fixer"}]}'`. `None`: nothing changes.
fn without(line: &str, id: &str, routes_left: &mut usize) -> Option<String> {
    let (key, quoted) = line.split_once("_ROUTING: '")?;
    let (json, end) = quoted.rsplit_once('\'')?;
    let old: Map<String, Value> = serde_json::from_str(&json.replace("''", "'")).ok()?;
    let mut new = old.clone();
    new.retain(|_, routes| {
        routes.as_array_mut().into_iter().for_each(|routes| routes.retain(|route| route["workflow"] != id));
        routes.as_array().is_none_or(|routes| !routes.is_empty())
    });
    *routes_left += new.len();
    (new != old).then(|| format!("{key}_ROUTING: '{}'{end}", Value::from(new).to_string().replace('\'', "''")))
}
