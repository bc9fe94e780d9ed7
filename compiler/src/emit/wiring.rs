//! What each job passes on, and the order in which they run.

use super::Emitter;
use super::graph::needs_of;
use crate::check::BUILT_IN_JOBS;
use crate::expression::{self, wrap};
use crate::plan::Plan;
use crate::yaml::Node;

pub(crate) const ACTIVATION_OUTPUTS: &str = "activated text title body slash_command label_command comment_id comment_url comment_repo issue_locked artifact_id";

impl Emitter<'_> {
    /// Gives the generated jobs the outputs that others read, and puts all in the order in which they run.
    pub(super) fn wire(&self, jobs: &mut Node, events: &Node) {
        for path in [expression::references(jobs, "needs"), expression::references(events, "jobs")].concat() {
            if let [job, outputs, name, ..] = &path[..]
                && outputs == "outputs"
            {
                self.pass_on(jobs, job, name);
            }
        }
        let mut order = Vec::new();
        jobs.entries().iter().for_each(|job| self.visit(jobs, &job.key, &mut Vec::new(), &mut order));
        *jobs = order.iter().filter_map(|name| Some((name, tidy(jobs.remove(name)?)))).collect();
    }

    pub(super) fn pass_on(&self, jobs: &mut Node, job: &str, name: &str) {
        let Some(node) = jobs.get_mut(job).filter(|_| BUILT_IN_JOBS.contains(&job)) else { return };
        if node.get("outputs").is_some_and(|outputs| outputs.get(name).is_some()) {
            return;
        }
        let source = output_source(job, name, &self.workflow.plan).map(|source| wrap(&source));
        if source.is_none() {
            let path = format!("needs.{job}.outputs.{name}");
            self.report.warn(self.report.locate(&path), format!("`{path}` is always empty"), "");
        }
        node.slot("outputs").set(name, source.unwrap_or_default());
    }

    fn visit(&self, jobs: &Node, name: &str, within: &mut Vec<String>, order: &mut Vec<String>) {
        let span_of = |name: &String| jobs.get(name).map(|job| job.span).filter(|span| span.end > 0);
        let span = within.iter().rev().find_map(span_of).unwrap_or_default();
        if within.iter().any(|outer| outer == name) {
            return self.report.error(span, format!("jobs wait for each other: {} → {name}", within.join(" → ")), "");
        }
        let Some(job) = jobs.get(name) else {
            let known = Vec::from_iter(jobs.entries().iter().map(|job| job.key.as_str())).join(", ");
            return self.report.error(span, format!("there is no job `{name}`"), &format!("the jobs are {known}"));
        };
        if !order.iter().any(|done| done == name) {
            within.push(name.into());
            needs_of(job).for_each(|needed| self.visit(jobs, needed, within, order));
            order.extend(within.pop());
        }
    }
}

/// The expression for an output of a generated job.
fn output_source(job: &str, name: &str, plan: &Plan) -> Option<String> {
    let (step, names) = match (job, name) {
        ("pre_activation", _) if name.ends_with("_result") => {
            return Some(format!("steps.{}.outcome", name.strip_suffix("_result")?));
        }
        ("detection", "success" | "detection_success") => return Some("steps.detect.outcome == 'success'".into()),
        ("detection", "detection_conclusion" | "detection_reason") => {
            return output_source(job, name.strip_prefix("detection_")?, plan);
        }
        ("pre_activation", _) => ("gate", vec!["activated", "matched_command"]),
        ("activation", _) => {
            let experiments = plan.activation.experiments.keys().map(String::as_str);
            ("activate", ACTIVATION_OUTPUTS.split(' ').chain(experiments).collect())
        }
        ("agent", _) => ("agent", vec!["output", "output_types", "has_patch", "failure"]),
        ("detection", _) => ("detect", vec!["conclusion", "reason"]),
        ("safe_outputs", _) => ("apply", plan.outputs.as_ref()?.output_names()),
        _ => return None,
    };
    names.contains(&name).then(|| format!("steps.{step}.outputs.{name}"))
}

/// When a job runs comes first, and its steps last.
fn tidy(mut job: Node) -> Node {
    let rank = |key: &str| {
        let leading = ["name", "needs", "if", "runs-on"].iter().position(|first| *first == key);
        leading.unwrap_or(4 + usize::from(key == "steps"))
    };
    job.entries_mut().sort_by_key(|entry| rank(&entry.key));
    job
}
