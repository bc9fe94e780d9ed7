//! Shows what would be written, in Markdown that also reads well in a terminal.

use serde_json::Value;

use crate::catalog::{Reach, keys};
use crate::check;
use crate::config::coerce::scalar;
use crate::item::{Item, Outputs, one_line};
use crate::{Config, Context, sanitize};

/// A job summary holds 1 MiB.
const MAX_BYTES: usize = 900_000;

/// The agent's text is in code blocks, and no line starts with it, so neither a page nor a runner's log acts on it.
pub fn preview(config: &Config, context: &Context, outputs: &Outputs) -> String {
    let mut text = if outputs.items.is_empty() { "The agent asked for no output.\n\n".into() } else { String::new() };
    for (index, item) in outputs.items.iter().enumerate() {
        let shown = show(config, context, item);
        if text.len() + shown.len() > MAX_BYTES {
            text += &format!("{} more are in {}.\n\n", outputs.items.len() - index, crate::OUTPUT_FILE);
            break;
        }
        text += &shown;
    }
    text + &refusals(&outputs.errors)
}

pub(crate) fn refusals(errors: &[String]) -> String {
    let lines: String = errors.iter().map(|error| format!("- {}\n", code(error))).collect();
    if lines.is_empty() { lines } else { format!("### Refused\n\n{lines}\n") }
}

/// Inline code that `text` cannot break out of, even in a table.
pub(crate) fn code(text: &str) -> String {
    format!("`{}`", one_line(text, 1000).replace('`', "'").replace('|', "/"))
}

fn show(config: &Config, context: &Context, item: &Item) -> String {
    let mut arguments = item.arguments.clone();
    let mut heading = format!("### {}", code(&item.tool));
    if let Some(output) = config.output_for(&item.tool) {
        if let Reach::Item(argument, _) = output.r#type.reach {
            heading += &match check::target(&output, item, context).ok().and_then(|target| target.item) {
                Some(target) => format!(" on {}", code(&target.to_string())),
                None => " on the triggering item".into(),
            };
            arguments.remove(argument);
        }
        if let Some(repository) = check::repository(&output, item, context).ok().filter(|name| !context.is_own(name)) {
            arguments.insert("repo".into(), repository.into());
        }
        if output.r#type.takes(&keys::EXPIRES) {
            arguments.insert("title".into(), crate::apply::title(&output, item).into());
            arguments.insert("labels".into(), crate::apply::labels(&output, item).into());
        }
    }
    let (mut fields, mut blocks) = (String::new(), String::new());
    for (name, value) in &arguments {
        let name = one_line(name, 100).replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        match value {
            Value::String(text) if text.contains('\n') || text.len() > 200 || name == "body" => {
                blocks += &block(&name, text)
            }
            Value::Array(entries) if entries.is_empty() => {}
            Value::Array(entries) => {
                let entries: Vec<String> = entries.iter().filter_map(scalar).map(|entry| code(&entry)).collect();
                fields += &format!("- {name}: {}\n", entries.join(", "));
            }
            other => fields += &format!("- {name}: {}\n", code(&scalar(other).unwrap_or_else(|| other.to_string()))),
        }
    }
    format!("{heading}\n\n{fields}{}{blocks}", if fields.is_empty() { "" } else { "\n" })
}

fn block(name: &str, text: &str) -> String {
    let text = sanitize::visible(text).replace("##[", "## [");
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    let fenced = [fence.as_str()].into_iter().chain(text.lines()).chain([fence.as_str()]);
    let lines: String = fenced.map(|line| format!("> {line}\n")).collect();
    format!("{name}:\n{lines}\n")
}
