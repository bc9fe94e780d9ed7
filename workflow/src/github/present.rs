//! A reply as the model reads it: without the links and counters that cost tokens and say nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::Page;
use super::call::Call;
use crate::{items, text};

const MAX_BYTES: usize = 400_000;
const TAIL_LINES: usize = 500;

pub(super) fn for_model(call: &Call, page: Page) -> String {
    let next = call.next_page(&page);
    let Page { mut value, withheld, .. } = page;
    let mut shown = if let Some(log) = value.as_str() {
        let (lines, count) = (Vec::from_iter(log.lines()), call.get("tail_lines").and_then(|count| count.parse().ok()));
        lines[lines.len().saturating_sub(count.unwrap_or(TAIL_LINES))..].join("\n")
    } else if call.route.method == "get_diff" {
        let patch = |file: &Value| {
            let patch = file["patch"].as_str().unwrap_or("(no patch is available)");
            format!("--- {} ({})\n{patch}\n", text(&file["filename"]), text(&file["status"]))
        };
        items(&value).iter().map(patch).collect()
    } else if value["encoding"] == "base64" {
        let bytes = BASE64_STANDARD.decode(text(&value["content"]).replace('\n', "")).unwrap_or_default();
        String::from_utf8(bytes).unwrap_or_else(|_| "(this is a binary file)".into())
    } else {
        slim(&mut value);
        value.to_string()
    };
    if shown.len() > MAX_BYTES {
        shown.truncate(shown.floor_char_boundary(MAX_BYTES));
        shown += "\n(cut short here; ask for less, with `per_page`)";
    }
    if withheld > 0 {
        shown += &format!("\n({withheld} withheld by the workflow's settings)");
    }
    shown.extend(next.map(|(name, value)| format!("\n(there may be more; call again with `{name}`: {value})")));
    shown
}

impl Call {
    /// The parameter that leads to the page after this one, and its value.
    pub(super) fn next_page(&self, page: &Page) -> Option<(&'static str, String)> {
        if self.route.parameters().contains(&"after") {
            return Some(("after", page.after.clone()?));
        }
        let is_full = page.length >= self.number("per_page", 30).clamp(1, 100);
        let has_more = is_full && self.route.parameters().contains(&"page");
        has_more.then(|| ("page", self.number("page", 1).saturating_add(1).to_string()))
    }

    fn number(&self, name: &str, default: usize) -> usize {
        self.get(name).and_then(|text| text.parse().ok()).unwrap_or(default)
    }
}

fn slim(value: &mut Value) {
    match value {
        Value::Array(entries) => entries.iter_mut().for_each(slim),
        Value::Object(fields) => {
            let is_link = |key: &str, field: &Value| {
                key == "_links"
                    || (key.ends_with("_url") && key != "html_url")
                    || (key == "url" && text(field).contains("/repos/"))
            };
            fields.retain(|key, field| !field.is_null() && !is_link(key, field));
            for (key, field) in fields {
                // A person or a repository that is only mentioned needs only its name.
                match field.get("login").or(field.get("full_name")).filter(|_| key != "items") {
                    Some(name) => *field = name.clone(),
                    None => slim(field),
                }
            }
        }
        _ => {}
    }
}
