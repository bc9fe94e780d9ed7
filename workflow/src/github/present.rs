//! A reply as the model reads it: without the links and counters that cost tokens and say nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::Page;
use super::call::Call;
use crate::{items, text};

const MAX_BYTES: usize = 400_000;
const TAIL_LINES: usize = 500;

pub(super) fn for_model(call: &Call, Page { mut value, withheld, length }: Page) -> String {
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
    shown.extend(call.next_page(length).map(|page| format!("\n(there may be more on page {page})")));
    let parameters = call.route.parameters();
    if call.is_full(length) && parameters.contains(&"per_page") && !parameters.contains(&"page") {
        shown += "\n(there may be more, and this list has no pages; narrow it, or raise `per_page` to 100)";
    }
    shown
}

impl Call {
    /// If a page of this length is full.
    pub(super) fn next_page(&self, length: usize) -> Option<usize> {
        let has_more = self.is_full(length) && self.route.parameters().contains(&"page");
        has_more.then(|| self.number("page", 1).saturating_add(1))
    }

    fn is_full(&self, length: usize) -> bool {
        length >= self.number("per_page", 30).clamp(1, 100)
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
