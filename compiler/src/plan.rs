//! Reads the plan and the policy back from a lock's variables, with the values of expressions in place.

use serde::Deserialize;
use serde_json::{Map, Value};
pub use tollgate_plan::*;
use tollgate_policy::Document;

use crate::{Diagnostic, Env, yaml};

pub const PLAN_VARIABLE: &str = "TOLLGATE_PLAN";
pub const POLICY_VARIABLE: &str = "TOLLGATE_POLICY_TOML";

/// `$(TOLLGATE_VALUE_1)` in the plan or the policy stands for the text of that variable.
pub(crate) const VALUE_PREFIX: &str = "TOLLGATE_VALUE_";

/// A `tollgate workflow` command, as far as that decides what it may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Gate,
    /// `activate --gate` also loads [`Step::Gate`].
    Activate,
    Prepare,
    Switch,
    Agent,
    /// `prepare --detection`
    PrepareDetection,
    Detect,
    Apply,
    SaveMemory,
    Conclude,
}

impl Step {
    /// The parts of the plan that the step is given the values for. The others load as their defaults.
    pub fn reads(self) -> &'static [&'static str] {
        match self {
            Self::Gate => &["workflow", "gates"],
            Self::Activate => &[
                "workflow",
                "activation",
                "prompt.imports",
                "prompt.inlined",
                "prompt.also-from",
                "prompt.hash",
                "prompt.hash-bodies",
                "outputs.messages",
                "outputs.activation-comments",
                "gates.label-command",
            ],
            Self::Prepare => &[
                "workflow",
                "engine.engine",
                "engine.version",
                "engine.command",
                "engine.extensions",
                "checkout",
                "tools.playwright",
                "memory",
            ],
            Self::Switch => &[],
            Self::Agent => &[
                "workflow",
                "activation.experiments",
                "prompt",
                "engine",
                "agent",
                "checkout",
                "tools",
                "memory",
                "outputs",
                "link-hosts",
            ],
            Self::PrepareDetection => {
                &["workflow", "detection.engine.engine", "detection.engine.version", "detection.engine.command"]
            }
            Self::Detect => &["workflow", "detection"],
            Self::Apply => &["workflow", "outputs", "link-hosts"],
            Self::SaveMemory => &["workflow", "memory"],
            Self::Conclude => &[
                "workflow",
                "activation.status-comment",
                "activation.lock-on",
                "outputs",
                "link-hosts",
                "detection.report-as-issue",
            ],
        }
    }

    /// A step that only sanitises gets the host lists alone, and the others get nothing.
    pub(crate) fn reads_of_policy(self) -> &'static [&'static str] {
        match self {
            Self::Agent | Self::Detect => &["network", "budget", "models", "providers", "credentials"],
            Self::Activate | Self::Apply | Self::Conclude => &["network.allow", "network.download", "network.block"],
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loaded {
    pub plan: Plan,
    pub policy: Document,
}

impl Loaded {
    pub fn from_env(step: Step, env: Env<'_>) -> Result<Self, Diagnostic> {
        let text =
            |name: &str| env(name).ok_or_else(|| format!("{name} is not set; only a lock file runs this command"));
        let plan: Value =
            serde_saphyr::from_str_with_options(&text(PLAN_VARIABLE)?, yaml::options()).map_err(unreadable)?;
        let policy: Value = toml::from_str(&text(POLICY_VARIABLE)?).map_err(unreadable)?;
        let (mut plan, mut policy) = (select(&plan, step.reads()), select(&policy, step.reads_of_policy()));
        for tree in [&mut plan, &mut policy] {
            replace_text(tree, &mut |text| bind(text, env))?;
        }
        let plan = Plan::deserialize(plan).map_err(unreadable)?;
        let mut policy = Document::deserialize(policy).map_err(unreadable)?;
        let budget = plan.detection.as_ref().map_or(&plan.agent.budget, |detection| &detection.budget);
        budget.apply(&mut policy).map_err(Diagnostic::new)?;
        Ok(Self { plan, policy })
    }
}

fn unreadable(error: impl std::fmt::Display) -> String {
    format!(
        "the lock's plan cannot be used: {error}\nCheck the values of its expressions. If it was compiled by another \
         version of Tollgate, compile it again."
    )
}

pub(crate) fn branch<'a>(tree: &'a Value, dotted_path: &str) -> Option<&'a Value> {
    dotted_path.split('.').try_fold(tree, |node, key| node.get(key))
}

/// The branches of `tree` at `paths`.
fn select(tree: &Value, paths: &[&str]) -> Value {
    let mut selected = Value::Object(Map::new());
    for path in paths {
        if let Some(branch) = branch(tree, path) {
            *path.split('.').fold(&mut selected, |node, key| &mut node[key]) = branch.clone();
        }
    }
    selected
}

pub(crate) fn replace_text<E>(tree: &mut Value, replace: &mut dyn FnMut(&str) -> Result<String, E>) -> Result<(), E> {
    match tree {
        Value::String(text) => *text = replace(text)?,
        Value::Array(items) => items.iter_mut().try_for_each(|item| replace_text(item, replace))?,
        Value::Object(entries) => entries.values_mut().try_for_each(|value| replace_text(value, replace))?,
        _ => {}
    }
    Ok(())
}

/// One pass, so that a value is never read as a placeholder.
fn bind(text: &str, env: Env<'_>) -> Result<String, Diagnostic> {
    let opening = format!("$({VALUE_PREFIX}");
    let (mut bound, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once(&opening) {
        let (number, after) = after.split_once(')').ok_or_else(|| unreadable("a placeholder is not closed"))?;
        let name = format!("{VALUE_PREFIX}{number}");
        bound += before;
        bound += &env(&name).ok_or_else(|| unreadable(format_args!("{name} is not set")))?;
        rest = after;
    }
    Ok(bound + rest)
}
