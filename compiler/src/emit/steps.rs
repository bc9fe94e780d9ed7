//! The steps that several jobs share.

use crate::check::{Permissions, Token, action};
use crate::expression::wrap;
use crate::yaml::{Entry, Kind, Node, map};

pub(super) fn command(id: Option<&str>, arguments: &str, env: Node) -> Node {
    // A cancelled job signals only the step's first process, and a model's run must record what it spent.
    let exec = if matches!(arguments, "agent" | "detect") { "exec " } else { "" };
    map!["id" => id, "run" => format!("{exec}tollgate workflow {arguments}"), "env" => env.filled()]
}

pub(super) fn when(condition: &str, step: &Node) -> Node {
    map!["if" => condition].with(step)
}

fn artifact(name: &str) -> Node {
    map!["name" => name, "path" => format!("{}/tollgate/{name}", wrap("runner.temp"))]
}

pub(super) fn download(name: &str) -> Node {
    action("actions/download-artifact", artifact(name))
}

pub(super) fn upload(name: &str, condition: &str, more: &Node) -> Node {
    when(condition, &action("actions/upload-artifact", artifact(name).with(more)))
}

pub(super) fn checkout(with: &Node) -> Node {
    action("actions/checkout", map!["persist-credentials" => false].with(with))
}

/// The token as an expression. For an App, the step that mints it with `permissions` is added to `steps`.
pub(super) fn token(token: &Token, permissions: &Permissions, steps: &mut Vec<Node>) -> String {
    match token {
        Token::Expression(expression) => expression.clone(),
        Token::App(inputs) => {
            let id = format!("tollgate-token-{}", steps.len());
            let is_an_apps =
                |scope: &str| !matches!(scope, "id-token" | "copilot-requests" | "models" | "attestations");
            let scopes = permissions.iter().filter(|(scope, _)| is_an_apps(scope));
            let scopes =
                Node::from_iter(scopes.map(|(scope, access)| (format!("permission-{scope}"), access.as_str())));
            let is_wanted =
                |input: &&Entry| !input.key.starts_with("permission-") || input.value.text() != Some("none");
            let all = inputs.clone().with(&scopes.with(inputs));
            let mut with = Node::from(Kind::Map(all.entries().iter().filter(is_wanted).cloned().collect()));
            // With no scope named, the token would have all that the App has.
            if !with.entries().iter().any(|input| input.key.starts_with("permission-")) {
                with.set("permission-metadata", "read");
            }
            steps.push(map!["id" => id.as_str()].with(&action("actions/create-github-app-token", with)));
            wrap(&format!("steps.{id}.outputs.token"))
        }
    }
}
