//! `safe-outputs`: the jobs that it needs. The outputs crate reads the types themselves.

use tollgate_outputs::{Access, Config};

use super::{Checker, Permissions, Token, Workflow, jobs, steps};
use crate::yaml::{Field, Node};

#[derive(Default)]
pub(crate) struct OutputsJob {
    /// `needs`, `runs-on`, `environment`, `concurrency`, `timeout-minutes` and `env`.
    pub settings: Node,
    pub steps: Vec<Node>,
    pub permissions: Permissions,
    /// Nothing is applied from a run that failed.
    pub requires_success: bool,
    /// By variable.
    pub tokens: Vec<(String, Token)>,
    /// By the name of their tool.
    pub jobs: Vec<(String, Node)>,
}

impl Checker<'_> {
    pub(super) fn outputs(&self, workflow: &mut Workflow) {
        let field = self.top.get("safe-outputs");
        let Some(node) = field.node.filter(|node| !node.is(false)) else { return };
        let (mut config, findings) = Config::from_frontmatter(&node.to_json());
        for finding in findings {
            let spot = field.nearest(finding.keys().iter().map(String::as_str));
            spot.add(finding.severity, finding.message, finding.hint.as_deref().unwrap_or_default());
        }
        if self.options.staged {
            config.stage();
        }
        if field.child("mentions").is(true) {
            let hint = "list names under `mentions.allowed`";
            field.child("mentions").add(self.strict, "the agent could notify anyone", hint);
        }
        let job = &mut workflow.outputs;
        for key in ["needs", "runs-on", "environment", "timeout-minutes", "env"] {
            job.settings.set_some(key, field.child(key).cloned());
        }
        job.settings.set_some("concurrency", field.child("concurrency-group").text());
        job.steps = steps::read(&field.child("steps"));
        job.requires_success = field.child("require-agent-success").flag() == Some(true);
        job.permissions = config.permissions();
        if field.child("id-token").choice(&["write", "none"]) == Some("write") {
            job.permissions.insert("id-token", Access::Write);
        }
        let has_own = ["github-token", "github-app", "app"].iter().any(|key| field.child(key).is_set());
        let mut common = self.common_token().filter(|_| !has_own);
        for token in config.secrets() {
            let app = token.app.as_ref().map(Node::from).unwrap_or_default();
            let own = Token::app(&Field::root(&app, field.report)).unwrap_or(Token::Expression(token.expression));
            job.tokens.push((token.variable, common.take().unwrap_or(own)));
        }
        for custom in &config.jobs {
            let table = field.child("jobs").child(&custom.name).table();
            table.pass(&["description", "inputs", "output", "agent-output", "max"]);
            table.ignore("github-token", "give the token to the step that needs it");
            table.ignore("artifacts", "the job gets the agent's outputs; upload other files in `post-steps`");
            job.jobs.push((custom.tool.clone(), jobs::custom_job(&custom.name, &table)));
        }
        workflow.plan.outputs = Some(config);
    }
}
