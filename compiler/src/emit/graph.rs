//! Which jobs there are, and what each waits for.

use std::collections::BTreeSet;

use super::Emitter;
use super::before::PASSED_GATES;
use crate::Diagnostic;
use crate::check::{BUILT_IN_JOBS, Permissions, permissions};
use crate::expression;
use crate::plan::Step;
use crate::yaml::{Entry, Field, Node, map};

/// A generated job. Its steps follow the one that installs Tollgate.
#[derive(Default)]
pub(super) struct Job {
    pub needs: Vec<String>,
    pub conditions: Vec<String>,
    pub settings: Node,
    pub permissions: Permissions,
    /// Those to pass on even if no expression names them.
    pub outputs: Vec<String>,
    pub steps: Vec<Node>,
}

impl Job {
    pub(super) fn new<'n>(needs: impl IntoIterator<Item = &'n str>, settings: Node) -> Self {
        Self { needs: needs.into_iter().map(String::from).collect(), settings, ..Self::default() }
    }
}

impl Emitter<'_> {
    pub(super) fn jobs(&self) -> Result<Node, Diagnostic> {
        let workflow = self.workflow;
        let mut jobs = Node::empty_map();
        let mut agent_conditions = Vec::new();
        let earlier = self.jobs_before_agent(&mut jobs, &mut agent_conditions);
        let has_conclusion = !self.conclusion_permissions().is_empty() || self.is_named("conclusion");
        let mut agent = self.agent(&earlier)?;
        agent.conditions.extend(agent_conditions);
        agent.outputs.extend(has_conclusion.then(|| "failure".into()));
        self.add(&mut jobs, "agent", agent);
        if let Some(own) = &workflow.detection {
            let outputs =
                ["conclusion", "reason"][..if has_conclusion { 2 } else { 1 }].iter().map(|name| (*name).into());
            self.add(&mut jobs, "detection", Job { outputs: outputs.collect(), ..self.detection(own)? });
        }
        if let Some(config) = &workflow.plan.outputs {
            self.add(&mut jobs, "safe_outputs", self.safe_outputs(config));
            let output_jobs = workflow.outputs.jobs.iter();
            let custom = output_jobs.map(|(tool, job)| Ok((tool.clone(), self.custom_output(tool, job, config))));
            let called = config.called_workflows().into_iter();
            let calls = called.map(|name| Ok((format!("call-{}", name.replace('.', "-")), self.call(name)?)));
            for (name, job) in custom.chain(calls).collect::<Result<Vec<_>, Diagnostic>>()? {
                if jobs.get(&name).is_some() || BUILT_IN_JOBS.contains(&name.as_str()) {
                    self.report.error(job.span, format!("there is already a job named `{name}`"), "rename this one");
                }
                jobs.set(&name, job);
            }
        }
        self.update_cache_memory().into_iter().for_each(|job| self.add(&mut jobs, "update_cache_memory", job));
        self.push_repo_memory().into_iter().for_each(|job| self.add(&mut jobs, "push_repo_memory", job));
        if has_conclusion {
            let is_generated =
                |job: &&Entry| workflow.jobs.get(&job.key).is_none() || BUILT_IN_JOBS.contains(&&*job.key);
            let generated = jobs.entries().iter().filter(is_generated).filter(|job| job.key != "pre_activation");
            let earlier =
                generated.filter(|job| !waits_for(&jobs, &job.key, &["conclusion"])).map(|job| job.key.clone());
            let conclusion = self.conclusion(&Vec::from_iter(earlier));
            self.add(&mut jobs, "conclusion", conclusion);
            for name in ["comment_id", "comment_url", "comment_repo", "issue_locked"] {
                self.pass_on(&mut jobs, "activation", name);
            }
        }
        for unused in workflow.jobs.entries().iter().filter(|job| jobs.get(&job.key).is_none()) {
            let message = format!("this has no effect: the lock has no `{}` job", unused.key);
            self.report.warn(unused.value.span, message, "");
        }
        Ok(jobs)
    }

    /// Adds the author's jobs and those that decide on the run. Returns what the agent waits for besides `activation`.
    fn jobs_before_agent(&self, jobs: &mut Node, agent_conditions: &mut Vec<String>) -> Vec<String> {
        let triggers = &self.workflow.triggers;
        let custom =
            Vec::from_iter(self.workflow.jobs.entries().iter().filter(|job| !BUILT_IN_JOBS.contains(&&*job.key)));
        // Another job, or a person who approves, must not start before the gates have spoken.
        let must_wait = (!custom.is_empty() && (self.has_gates() || !triggers.conditions.is_empty()))
            || (triggers.approval.is_some() && self.has_gates());
        let has_own_job =
            must_wait || !triggers.steps.is_empty() || !triggers.needs.is_empty() || self.is_named("pre_activation");
        let (condition, read_by_condition) = self.condition().unzip();
        let read_by_condition = read_by_condition.unwrap_or_default();

        let mut first = triggers.needs.iter().filter_map(Node::text).map(String::from).collect::<Vec<_>>();
        first.extend(self.wanted_by("pre_activation", Step::Gate).into_iter().filter(|_| has_own_job));
        let early = [read_by_condition.clone(), self.wanted_by("activation", Step::Activate)].concat();
        let is_among = |names: &[String], job: &str| {
            names.iter().any(|it| it == job || waits_for(&self.workflow.jobs, it, &[job]))
        };
        for Entry { key: name, value, .. } in &custom {
            let mut job = value.clone();
            if job.get("needs").is_none() && !is_among(&first, name) {
                if !is_among(&early, name) {
                    add_needs(&mut job, ["activation"]);
                } else if has_own_job {
                    add_needs(&mut job, ["pre_activation"]);
                    add_conditions(&mut job, vec![PASSED_GATES.into()]);
                }
            }
            jobs.set(name, job);
        }

        let mut activation = self.activation(self.has_gates() && !has_own_job);
        if has_own_job {
            let mut job = Job { conditions: triggers.conditions.clone(), ..self.pre_activation() };
            job.conditions.extend(condition.clone().filter(|_| read_by_condition.is_empty()));
            self.add(jobs, "pre_activation", job);
            activation.conditions.push(PASSED_GATES.into());
        } else {
            activation.conditions.clone_from(&triggers.conditions);
        }
        let later = &BUILT_IN_JOBS[1..];
        let is_gate = |name: &&String| waits_for(jobs, name, &["pre_activation"]) && !waits_for(jobs, name, later);
        activation.needs.extend(custom.iter().map(|job| &job.key).filter(is_gate).cloned());
        if read_by_condition.iter().any(|name| name == "activation" || waits_for(jobs, name, later)) {
            agent_conditions.extend(condition);
        } else if !has_own_job || !read_by_condition.is_empty() {
            activation.conditions.extend(condition);
        }
        self.add(jobs, "activation", activation);

        let outputs = &self.workflow.outputs.jobs;
        let after =
            Vec::from_iter(BUILT_IN_JOBS[2..].iter().copied().chain(outputs.iter().map(|(name, _)| name.as_str())));
        let before = custom.iter().map(|job| job.key.clone()).filter(|name| !waits_for(jobs, name, &after));
        has_own_job.then(|| "pre_activation".into()).into_iter().chain(before).collect()
    }

    /// The jobs that the built-in job `name` is told to wait for, or reads in `step`.
    fn wanted_by(&self, name: &str, step: Step) -> Vec<String> {
        let additions = self.workflow.jobs.get(name).cloned().unwrap_or_default();
        let listed = needs_of(&additions).map(String::from);
        listed.chain(expression::jobs(&self.variables.for_step(step))).chain(expression::jobs(&additions)).collect()
    }

    /// Whether the author adds to a built-in job, waits for it or reads from it.
    fn is_named(&self, name: &str) -> bool {
        let (workflow, agent) = (self.workflow, &self.workflow.agent);
        let plain_jobs = workflow.jobs.entries().iter().map(|job| &job.value);
        let own_jobs = plain_jobs.chain(workflow.outputs.jobs.iter().map(|(_, job)| job));
        let values = [Step::Activate, Step::Agent, Step::Detect].map(|step| self.variables.for_step(step));
        let steps = agent.earlier_steps().chain(&agent.post_steps).chain(&workflow.outputs.steps);
        let mut written = own_jobs.chain(steps).chain(&values).chain(agent.checkouts.iter().map(|it| &it.with));
        workflow.jobs.get(name).is_some()
            || self.condition().is_some_and(|(_, jobs)| jobs.iter().any(|job| job == name))
            || written.any(|node| {
                needs_of(node).any(|job| job == name) || expression::jobs(node).iter().any(|job| job == name)
            })
    }

    /// Adds a generated job, with what the author adds to it.
    fn add(&self, jobs: &mut Node, name: &str, mut job: Job) {
        let additions = self.workflow.jobs.get(name).cloned().unwrap_or_default();
        let added = |key| additions.items_of(key).to_vec();
        let granted = permissions::read(&Field::root(&additions, self.report).child("permissions"));
        permissions::grant(&mut job.permissions, granted);
        job.conditions.extend(additions.get("if").and_then(Node::text).map(expression::condition));
        // A gate of the author's goes after Tollgate's own, and the steps of other jobs before their work.
        let (early, late) =
            if name == "pre_activation" { (Vec::new(), added("steps")) } else { (added("steps"), Vec::new()) };
        let install = self.install(&job.settings);
        let steps = [added("setup-steps"), install, added("pre-steps"), early, job.steps, late];
        let rest = map![
            "timeout-minutes" => additions.get("timeout-minutes").cloned(),
            "continue-on-error" => additions.get("continue-on-error").cloned(),
            "permissions" => permissions::to_node(&job.permissions),
            "outputs" => additions.get("outputs").cloned(),
        ];
        let mut node = map!["if" => expression::all(&job.conditions)].with(&job.settings).with(&rest);
        node.set("steps", Vec::from_iter(steps.into_iter().flatten()));
        let read = expression::jobs(&node);
        let named = job.needs.iter().map(String::as_str).chain(needs_of(&additions));
        add_needs(&mut node, named.chain(read.iter().map(String::as_str)));
        jobs.set(name, Node { span: additions.span, ..node });
        job.outputs.iter().for_each(|output| self.pass_on(jobs, name, output));
    }
}

pub(super) fn needs_of(job: &Node) -> impl Iterator<Item = &str> {
    job.items_of("needs").iter().filter_map(Node::text)
}

/// Whether `name` waits for one of `targets`, directly or not.
fn waits_for(jobs: &Node, name: &str, targets: &[&str]) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![name]);
    while let Some(next) = pending.pop() {
        pending.extend(jobs.get(next).into_iter().flat_map(needs_of).filter(|needed| seen.insert(*needed)));
    }
    targets.iter().any(|target| seen.contains(target))
}

pub(super) fn add_needs<'n>(job: &mut Node, more: impl IntoIterator<Item = &'n str>) {
    let mut seen = BTreeSet::new();
    let all = needs_of(job).map(String::from).chain(more.into_iter().map(String::from));
    let needs = Vec::from_iter(all.filter(|name| seen.insert(name.clone())));
    job.set_some("needs", Node::from(needs).filled());
}

pub(super) fn add_conditions(job: &mut Node, mut conditions: Vec<String>) {
    conditions.extend(job.get("if").and_then(Node::text).map(expression::condition));
    job.set_some("if", expression::all(&conditions));
}
