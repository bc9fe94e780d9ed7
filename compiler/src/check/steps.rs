//! The author's own steps, which pass through as written.

use super::{AgentJob, Checker};
use crate::expression;
use crate::plan::Template;
use crate::report::{Report, Severity};
use crate::yaml::{Field, Node};

const KEYS: [&str; 11] = [
    "id",
    "if",
    "name",
    "uses",
    "run",
    "working-directory",
    "shell",
    "with",
    "env",
    "continue-on-error",
    "timeout-minutes",
];

/// What authors read from the steps of gh-aw's locks, and where the same is in ours.
pub(super) const OF_GH_AW: [(&str, &str); 6] = [
    // The detection job starts only when there is something to scan.
    ("steps.detection_guard.outputs.run_detection", "'true'"),
    ("steps.agentic_execution.", "steps.agent."),
    ("steps.collect_output.", "steps.agent."),
    ("steps.set-runtime-paths.outputs.GH_AW_SAFE_OUTPUTS", "env.GH_AW_SAFE_OUTPUTS"),
    ("steps.setup-agent-output-env.outputs.GH_AW_AGENT_OUTPUT", "env.GH_AW_AGENT_OUTPUT"),
    ("steps.setup-safe-job-env.outputs.GH_AW_AGENT_OUTPUT", "env.GH_AW_AGENT_OUTPUT"),
];

/// The last parts of `github.*` paths that hold what a stranger typed.
const FREE_TEXT: [&str; 6] = ["title", "body", "message", "head_ref", "head_branch", "page_name"];

pub(super) fn read(field: &Field<'_>) -> Vec<Node> {
    field.items().iter().map(step).collect()
}

fn step(field: &Field<'_>) -> Node {
    let (run, uses) = (field.child("run"), field.child("uses"));
    if field.is_map() && run.text().is_some() == uses.text().is_some() {
        field.error("a step needs either `run` or `uses`", "");
    }
    for path in run.value().iter().flat_map(|script| expression::references(script, "github")) {
        if path.last().is_some_and(|last| FREE_TEXT.contains(&last.as_str())) {
            let hint = "pass it in the step's `env`, and quote the variable";
            run.warn(format!("whoever writes `github.{}` can run commands here", path.join(".")), hint);
        }
    }
    field.table().pass(&KEYS)
}

pub(crate) fn is_download(step: &Node) -> bool {
    step.get("uses").and_then(Node::text).is_some_and(|uses| uses.starts_with("actions/download-artifact"))
}

/// gh-aw's locks install its scripts and commands on the runner. Ours do not, so a step that runs one would fail.
pub(super) fn check_gh_aw_scripts(frontmatter: &Field<'_>, severity: Severity) {
    let (mut scripts, mut actions) = (Vec::new(), Vec::new());
    frontmatter.node.into_iter().for_each(|all| {
        all.visit("", &mut |key, node| match key {
            "run" | "script" => scripts.push(node),
            "uses" => actions.extend(node.text()),
            _ => {}
        });
    });
    let has_action = |folder: &str| actions.iter().any(|uses| uses.contains("gh-aw") && uses.contains(folder));
    let installs = |script: &&Node| {
        script.text().is_some_and(|text| text.contains("extension install") || text.contains("install-gh-aw"))
    };
    let has_command = has_action("/setup-cli@") || scripts.iter().any(installs);
    for script in scripts {
        let text = script.text().unwrap_or_default();
        let runs = |start: &[&str]| commands(text).any(|words| words.starts_with(start));
        let (lacking, hint) = if text.contains("/gh-aw/actions/") && !has_action("/setup@") {
            (
                "gh-aw's own scripts",
                "put the script in the repository, or install them with the action `github/gh-aw/actions/setup`",
            )
        } else if runs(&["gh", "aw"]) && !has_command {
            ("`gh aw`", "use `tollgate status`, `logs` or `compile`, or first run `gh extension install github/gh-aw`")
        } else if runs(&["awf"]) {
            ("`awf`", "use `tollgate run`")
        } else {
            continue;
        };
        let message = format!("this step needs {lacking}, which the runner will not have");
        frontmatter.report.add(severity, script.span, message, hint);
    }
}

/// The words of each simple command in a script, without the assignments and keywords before it. Quotes are not read.
pub(super) fn commands(script: &str) -> impl Iterator<Item = Vec<&str>> {
    const BEFORE: [&str; 11] = ["if", "then", "else", "elif", "while", "do", "!", "sudo", "exec", "time", "env"];
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(|line| line.split([';', '|', '&', '(', ')'])).map(|command| {
        command.split_whitespace().skip_while(|word| word.contains('=') || BEFORE.contains(word)).collect()
    })
}

/// The agent has a `/tmp` of its own, so a new file that it writes there never reaches a later step.
pub(super) fn check_shared_files(job: &AgentJob, template: &Template, report: &Report) {
    let names = |step: &Node, path: &str| step.to_json().to_string().contains(path);
    for path in template.temporary_paths() {
        if job.post_steps.iter().any(|step| names(step, path)) && !job.earlier_steps().any(|step| names(step, path)) {
            let message = format!("a later step will not find {path}, since the agent has a /tmp of its own");
            report.warn(report.locate(path), message, "use a path in /tmp/gh-aw");
        }
    }
}

impl Checker<'_> {
    /// Steps of the agent's job, where a secret must stay within the step that uses it.
    pub(super) fn agent_steps(&self, field: &Field<'_>) -> Vec<Node> {
        for step in field.items() {
            let exports = step.child("run").text().is_some_and(|script| script.contains("GITHUB_ENV"));
            for (_, part) in step.entries().iter().filter(|(key, _)| exports || !matches!(*key, "env" | "with")) {
                let hint = "bind it in the step's `env` or `with`, and keep that step from writing GITHUB_ENV";
                self.refuse_secrets(part, hint);
            }
        }
        read(field)
    }

    pub(super) fn refuse_secrets(&self, field: &Field<'_>, hint: &str) {
        let Some(node) = field.value() else { return };
        node.visit("", &mut |_, scalar| {
            for name in expression::secrets(scalar) {
                let message = format!("the secret `{name}` in `{}` could reach the agent", field.name);
                field.report.add(self.strict, scalar.span, message, hint);
            }
        });
    }
}
