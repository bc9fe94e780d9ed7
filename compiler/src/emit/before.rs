//! The jobs before the agent's: `pre_activation` and `activation`.

use std::collections::BTreeSet;

use tollgate_outputs::Access;

use super::graph::Job;
use super::{Emitter, steps};
use crate::check::{Permissions, permissions};
use crate::expression::{self, wrap};
use crate::plan::{Gates, Step};
use crate::source::{TRUSTED_FOLDERS, folder_of, is_in_trusted_folder};
use crate::yaml::{Node, map};

pub(super) const TOKEN: &str = "TOLLGATE_GITHUB_TOKEN";
pub(super) const PASSED_GATES: &str = "needs.pre_activation.outputs.activated == 'true'";

impl Emitter<'_> {
    pub(super) fn has_gates(&self) -> bool {
        self.workflow.plan.gates != Gates::default()
    }

    pub(super) fn pre_activation(&self) -> Job {
        let triggers = &self.workflow.triggers;
        let mut job = self.small_job(triggers.needs.iter().filter_map(Node::text));
        job.permissions = self.gate_permissions();
        let token = steps::token(&triggers.token, &job.permissions, &mut job.steps);
        let env = map![TOKEN => token].with(&self.variables.for_step(Step::Gate));
        job.steps.push(steps::command(Some("gate"), "gate", env));
        permissions::grant(&mut job.permissions, triggers.step_permissions.clone());
        let read = self.workflow.condition.as_ref().and_then(Node::text).unwrap_or_default();
        for step in &triggers.steps {
            let id = step.get("id").and_then(Node::text);
            job.outputs.extend(id.map(|id| format!("{id}_result")));
            // A step that fails to say "not this time" must not make the run red.
            let is_a_gate = id.is_some_and(|id| read.contains(&format!("outputs.{id}_result")));
            job.steps.push(step.clone().with(&map!["continue-on-error" => is_a_gate.then_some(true)]));
        }
        job
    }

    fn gate_permissions(&self) -> Permissions {
        let gates = &self.workflow.plan.gates;
        let searches = gates.skip_if_match.is_some() || gates.skip_if_no_match.is_some();
        let needs = [
            (true, ["contents"].as_slice()),
            (searches, &["issues", "pull-requests"]),
            (gates.skip_if_check_failing.is_some(), &["checks", "statuses"]),
            (gates.cooldown_seconds.is_some() || gates.user_rate_limit.is_some(), &["actions"]),
        ];
        let scopes = needs.iter().filter(|(applies, _)| *applies).flat_map(|(_, scopes)| *scopes);
        scopes.map(|scope| (*scope, Access::Read)).collect()
    }

    pub(super) fn activation(&self, with_gates: bool) -> Job {
        let (plan, triggers) = (&self.workflow.plan, &self.workflow.triggers);
        let mut job = self.small_job([]);
        job.settings.set_some("environment", triggers.approval.clone());
        job.permissions = if with_gates { self.gate_permissions() } else { [("contents", Access::Read)].into() };
        permissions::grant(&mut job.permissions, triggers.writes.clone());
        if plan.activation.daily_credits() != Ok(None) {
            permissions::grant(&mut job.permissions, [("actions", Access::Read)]);
        }
        if plan.prompt.inlined.is_none() || plan.prompt.hash.is_some() {
            // A link in a trusted folder may lead to another, which the checkout must have too.
            let linked = self.report.paths().into_iter().filter_map(|path| self.workspace.host.follow_links(&path));
            let files = linked.chain([plan.workflow.file.clone()]).filter(|file| !is_in_trusted_folder(file));
            let others = BTreeSet::from_iter(files.map(|file| folder_of(&file).to_owned()));
            let others = others.iter().map(String::as_str).filter(|folder| !folder.is_empty());
            let folders = Vec::from_iter(TRUSTED_FOLDERS.into_iter().chain(others));
            job.steps.push(steps::checkout(&map!["sparse-checkout" => folders.join("\n")]));
        }
        let mut env = map![TOKEN => steps::token(&triggers.token, &job.permissions, &mut job.steps)];
        if with_gates {
            env = env.with(&self.variables.for_step(Step::Gate));
        }
        env.set_some("TOLLGATE_INPUTS", self.is_callable().then(|| wrap("toJSON(inputs)")));
        let arguments = if with_gates { "activate --gate" } else { "activate" };
        job.steps.push(steps::command(Some("activate"), arguments, env.with(&self.variables.for_step(Step::Activate))));
        job.steps.push(steps::upload("activation", "steps.activate.outputs.activated == 'true'", &Node::default()));
        job.outputs.extend(plan.gates.slash_command.as_ref().map(|_| "slash_command".into()));
        job.outputs.extend(plan.gates.label_command.as_ref().map(|_| "label_command".into()));
        job.outputs.extend(plan.activation.experiments.keys().cloned());
        job
    }

    /// The top-level `if`, and the jobs that it reads.
    pub(super) fn condition(&self) -> Option<(String, Vec<String>)> {
        let condition = expression::condition(self.workflow.condition.as_ref()?.text()?);
        let jobs = expression::jobs(&wrap(&condition).into());
        Some((condition, jobs))
    }

    pub(super) fn small_job<'n>(&self, needs: impl IntoIterator<Item = &'n str>) -> Job {
        Job::new(needs, map!["runs-on" => self.workflow.small_runner.clone()])
    }
}
