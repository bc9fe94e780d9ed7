//! System rules and sub-agents, in the places where a definition says that its CLI reads them.

use serde_json::{Value, json};
use tollgate_diagnostics::{Diagnostic, frontmatter, yaml};

use super::generic::locate;
use super::{Context, Launch, MAX_ARGUMENT_BYTES};

pub(super) fn rules(context: &Context<'_>, launch: &mut Launch) {
    let (Some(rules), wiring) = (&context.settings.rules, context.definition.wiring()) else { return };
    if let Some(flag) = wiring.execution.rules_flag.as_ref().filter(|_| rules.len() < MAX_ARGUMENT_BYTES) {
        // The line break keeps the text from being read as a flag or as a file's name.
        launch.args([flag, &format!("\n{rules}")]);
        launch.has_rules = true;
    } else if let Some(file) = wiring.rules_file.as_ref().filter(|_| !context.settings.bare) {
        launch.files.insert(locate(context, file), rules.clone());
        launch.has_rules = true;
    }
}

/// Only the description and the model are kept of a sub-agent's frontmatter, since other keys could grant it tools.
pub(super) fn subagents(context: &Context<'_>, launch: &mut Launch) -> Result<(), Diagnostic> {
    let Some(pattern) = &context.definition.wiring().subagent_file else { return Ok(()) };
    for (name, markdown) in &context.settings.subagents {
        let markdown = markdown.trim_start();
        let (written, body) = match frontmatter::fences(markdown).1 {
            Some(closing) => {
                let keys = serde_saphyr::from_str_with_options(&markdown[..closing.start], yaml::options());
                let keys = keys.map_err(|error| Diagnostic::new(format!("the sub-agent {name}: {error}")))?;
                (keys, &markdown[closing.end..])
            }
            None => (Value::Null, markdown),
        };
        let description = json!(written["description"].as_str().unwrap_or(name));
        let model = written["model"].as_str().filter(|model| *model != "inherited");
        let model = model.map(|model| format!("model: {}\n", json!(model))).unwrap_or_default();
        let file = format!("---\nname: {name}\ndescription: {description}\n{model}---\n{}\n", body.trim());
        launch.files.insert(locate(context, &pattern.replace("{name}", name)), file);
    }
    Ok(())
}
