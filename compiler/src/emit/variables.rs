//! The plan and the policies as text, with each expression moved into a numbered variable.

use std::convert::Infallible;

use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_policy::Document;

use crate::Diagnostic;
use crate::check::Workflow;
use crate::expression;
use crate::plan::{Step, VALUE_PREFIX, branch, replace_text};
use crate::report::Report;
use crate::yaml::{self, Node};

/// Linux refuses to start a program with a longer variable.
const MAX_VARIABLE_BYTES: usize = 128_000;
const MAX_EXPRESSIONS: usize = 500;
const PLAN_MARGIN: usize = 4;
const LIST_WIDTH: usize = 116;

/// In the order in which a run uses them.
const SECTIONS: [&str; 12] = [
    "workflow",
    "gates",
    "activation",
    "prompt",
    "checkout",
    "engine",
    "agent",
    "tools",
    "memory",
    "outputs",
    "link-hosts",
    "detection",
];

/// The only parts that are read by the step that runs the proxy, and by no other.
const MAY_HOLD_SECRETS: [&str; 4] = ["/tools/servers", "/tools/scripts", "/engine/env", "/detection/engine/env"];

pub(super) struct Variables {
    /// The expression of `TOLLGATE_VALUE_1` and so on.
    expressions: Vec<String>,
    plan: Value,
    policy: Value,
    detection_policy: Value,
}

impl Variables {
    pub(super) fn lift(workflow: &Workflow, report: &Report) -> Result<Self, Diagnostic> {
        let detection_policy = json!(workflow.detection.as_ref().map(|job| &job.policy));
        let (mut plan, mut policy, mut detection_policy) =
            (json!(workflow.plan), json!(workflow.policy), detection_policy);
        refuse_stray_secrets(&plan, "", report);
        let mut expressions: Vec<String> = Vec::new();
        let mut placeholder = |source: &str| {
            let index = expressions.iter().position(|known| known == source).unwrap_or(expressions.len());
            expressions.extend((index == expressions.len() && index <= MAX_EXPRESSIONS).then(|| source.to_owned()));
            Some(format!("$({VALUE_PREFIX}{})", index + 1))
        };
        for tree in [&mut plan, &mut policy, &mut detection_policy] {
            let Ok(()) =
                replace_text(tree, &mut |text| Ok::<_, Infallible>(expression::replace(text, &mut placeholder)));
        }
        if expressions.len() > MAX_EXPRESSIONS {
            return Err(format!("the settings hold more than {MAX_EXPRESSIONS} different expressions").into());
        }
        Ok(Self { expressions, plan, policy, detection_policy })
    }

    /// The variables that `step` needs.
    pub(super) fn for_step(&self, step: Step) -> Node {
        let policy = if step == Step::Detect { &self.detection_policy } else { &self.policy };
        let parts = [(&self.plan, step.reads()), (policy, step.reads_of_policy())];
        let read =
            Vec::from_iter(parts.iter().flat_map(|(tree, paths)| paths.iter().filter_map(|it| branch(tree, it))));
        let variable = |(source, number): (&String, usize)| {
            let name = format!("{VALUE_PREFIX}{number}");
            let placeholder = format!("$({name})");
            read.iter().any(|tree| mentions(tree, &placeholder)).then(|| (name, expression::wrap(source)))
        };
        self.expressions.iter().zip(1..).filter_map(variable).collect()
    }

    pub(super) fn plan_text(&self) -> Result<String, Diagnostic> {
        let plan = Node::from_iter(SECTIONS.into_iter().filter_map(|name| Some((name, self.plan.get(name)?))));
        fit(yaml::write(&plan, PLAN_MARGIN)?, "plan")
    }

    pub(super) fn check_plan(&self) -> Result<(), Diagnostic> {
        yaml::check_round_trip(&self.plan_text()?, &Node::from(&self.plan))
    }

    pub(super) fn policy_text(&self) -> Result<String, Diagnostic> {
        policy_text(&Document::deserialize(&self.policy).map_err(Diagnostic::new)?)
    }

    pub(super) fn detection_policy_text(&self) -> Result<String, Diagnostic> {
        policy_text(&Document::deserialize(&self.detection_policy).map_err(Diagnostic::new)?)
    }
}

fn refuse_stray_secrets(tree: &Value, pointer: &str, report: &Report) {
    match tree {
        _ if MAY_HOLD_SECRETS.contains(&pointer) => {}
        Value::Array(items) => items.iter().for_each(|item| refuse_stray_secrets(item, pointer, report)),
        Value::Object(entries) => {
            entries.iter().for_each(|(key, value)| refuse_stray_secrets(value, &format!("{pointer}/{key}"), report));
        }
        Value::String(text) if expression::is_in(text) => {
            for name in expression::secrets(&text.as_str().into()) {
                let message = format!("the secret `{name}` is among the settings that the agent may see");
                report.error(report.locate(text), message, "use a variable");
            }
        }
        _ => {}
    }
}

/// Whether any text in `tree` has `part`.
fn mentions(tree: &Value, part: &str) -> bool {
    match tree {
        Value::String(text) => text.len() >= part.len() && text.contains(part),
        Value::Array(items) => items.iter().any(|item| mentions(item, part)),
        Value::Object(entries) => entries.values().any(|value| mentions(value, part)),
        _ => false,
    }
}

pub(super) fn policy_text(policy: &Document) -> Result<String, Diagnostic> {
    let text = toml::to_string(policy).map_err(Diagnostic::new)?;
    let lines = text.lines().filter(|line| !line.is_empty()).map(wrap_hosts);
    fit(lines.map(|line| line + "\n").collect(), "policy")
}

/// A host has no spaces, so a long list of them can break at any.
fn wrap_hosts(line: &str) -> String {
    if !["allow = [", "download = [", "block = ["].iter().any(|key| line.starts_with(key)) {
        return line.into();
    }
    let (mut wrapped, mut line_start) = (String::new(), 0);
    for entry in line.split_inclusive("\", ") {
        if wrapped.len() - line_start + entry.len() > LIST_WIDTH && !wrapped.is_empty() {
            wrapped.pop();
            line_start = wrapped.len();
            wrapped += "\n  ";
        }
        wrapped += entry;
    }
    wrapped
}

fn fit(text: String, what: &str) -> Result<String, Diagnostic> {
    if expression::is_in(&text) {
        return Err("an expression cannot be used as a key, or within an inlined prompt's text".into());
    }
    if text.len() > MAX_VARIABLE_BYTES {
        let why = format!("the {what} has {} bytes, and a variable holds {MAX_VARIABLE_BYTES}", text.len());
        return Err(format!("{why}; inline less, or list less").into());
    }
    Ok(text)
}
