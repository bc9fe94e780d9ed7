//! The API's lists, as columns.

use serde_json::Value;
use tollgate_runner::control::short_id;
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

pub(super) fn local_runs(reply: &Value) -> String {
    let row = |run: &Value| {
        let [id, state, program, folder] = ["id", "state", "program", "folder"].map(|name| text(&run[name]));
        let refused = run["hosts_refused"].as_object().map_or(0, |hosts| hosts.len()).to_string();
        [short_id(&id).to_owned(), state, program, share(run, "turns"), share(run, "ai_credits"), refused, folder]
    };
    columns(["ID", "STATE", "PROGRAM", "TURNS", "AI CREDITS", "HOSTS REFUSED", "FOLDER"], &reply["runs"], row)
}

pub(super) fn scopes(reply: &Value) -> String {
    let row = |scope: &Value| {
        let state = if scope["frozen"] == true { "frozen" } else { "open" };
        let [today, month] = ["today", "this_month"].map(|period| share(&scope[period], "ai_credits"));
        [text(&scope["name"]), state.to_owned(), today, month, text(&scope["id"])]
    };
    // Where several login rules cap one scope, each has a line under it.
    let with_rules = reply["scopes"].as_array().into_iter().flatten().flat_map(|scope| {
        let rules = scope["rules"].as_array().into_iter().flatten().map(|rule| {
            let mut line = rule.clone();
            (line["name"], line["frozen"]) =
                (format!("  rule {}", text(&rule["login"])).into(), scope["frozen"].clone());
            line
        });
        [scope.clone()].into_iter().chain(rules)
    });
    columns(["NAME", "STATE", "AI CREDITS TODAY", "THIS MONTH", "ID"], &with_rules.collect(), row)
}

pub(crate) fn keys(reply: &Value) -> String {
    let row = |key: &Value| {
        let [name, state, team, by, expires] =
            ["name", "state", "team", "started_by", "expires_at"].map(|name| text(&key[name]));
        let [today, month] = ["today", "this_month"].map(|period| share(&key[period], "ai_credits"));
        [name, state, team, today, month, share(key, "ai_credits"), expires, by]
    };
    columns(
        ["NAME", "STATE", "TEAM", "AI CREDITS TODAY", "THIS MONTH", "IN ALL", "ENDS", "MADE BY"],
        &reply["keys"],
        row,
    )
}

pub(crate) fn text(value: &Value) -> String {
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
