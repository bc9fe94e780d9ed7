//! The API's lists, as columns.

use serde_json::Value;
use tollgate_runner::inert;

pub(super) fn runs(reply: &Value) -> String {
    let row = |run: &Value| {
        let label = |name| text(&run["labels"][name]);
        let [id, state, started] = ["id", "state", "started_at"].map(|name| text(&run[name]));
        [
            id,
            state,
            label("repository"),
            label("workflow"),
            label("purpose"),
            share(run, "turns"),
            share(run, "ai_credits"),
            started,
        ]
    };
    columns(["ID", "STATE", "REPOSITORY", "WORKFLOW", "PURPOSE", "TURNS", "AI CREDITS", "STARTED"], &reply["runs"], row)
}

pub(super) fn scopes(reply: &Value) -> String {
    let row = |scope: &Value| {
        let state = if scope["frozen"] == true { "frozen" } else { "open" };
        let [today, month] = ["today", "this_month"].map(|period| share(&scope[period], "ai_credits"));
        [text(&scope["name"]), state.to_owned(), today, month, text(&scope["id"])]
    };
    columns(["NAME", "STATE", "AI CREDITS TODAY", "THIS MONTH", "ID"], &reply["scopes"], row)
}

pub(super) fn text(value: &Value) -> String {
    inert(value.as_str().unwrap_or("-"))
}

/// `used / cap`, or the use alone.
fn share(of: &Value, name: &str) -> String {
    let number = |value: &Value| value.as_f64().map(|number| ((number * 1e4).round() / 1e4).to_string());
    let parts = [number(&of[name]), number(&of[format!("max_{name}")])];
    Vec::from_iter(parts.into_iter().flatten()).join(" / ")
}

fn columns<const N: usize>(titles: [&str; N], items: &Value, row: impl Fn(&Value) -> [String; N]) -> String {
    tollgate_runner::report::terminal::columns(&titles, items.as_array().into_iter().flatten().map(row), N)
}
