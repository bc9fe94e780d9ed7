//! Reusable workflows: being called, and `safe-outputs.call-workflow`.

use std::collections::BTreeSet;

use tollgate_outputs::Config;

use super::Emitter;
use super::graph::add_needs;
use crate::check::{Permissions, is_download, permissions};
use crate::expression::{self, quote, wrap};
use crate::host::is_made_of;
use crate::report::{Report, Span};
use crate::source::Source;
use crate::yaml::{Entry, Field, Kind, Node, map};
use crate::{Diagnostic, Files, Options};

const FOLDER: &str = ".github/workflows";

/// The artifacts that a lock's own steps upload.
const ARTIFACTS: [&str; 4] = ["activation", "agent", "detection", "checked"];

impl Emitter<'_> {
    pub(super) fn is_callable(&self) -> bool {
        self.workflow.triggers.events.get("workflow_call").is_some()
    }

    /// A called workflow shares its run with its caller, and a run takes each artifact's name once. So its artifacts
    /// get a prefix that `activate` works out, in the author's steps too.
    pub(super) fn prefix_artifacts(&self, jobs: &mut Node) {
        for Entry { key, value: job, .. } in jobs.entries_mut().iter_mut().filter(|_| self.is_callable()) {
            let source = if key == "activation" { "steps.activate" } else { "needs.activation" };
            let (prefix, mut has_any) = (wrap(&format!("{source}.outputs.artifact_id")), false);
            let Some(Node { kind: Kind::List(steps), .. }) = job.get_mut("steps") else { continue };
            let is_upload = |step: &Node| {
                step.get("uses").and_then(Node::text).is_some_and(|it| it.starts_with("actions/upload-artifact"))
            };
            let transfers = steps.iter_mut().filter(|step| is_download(step) || is_upload(step));
            for name in transfers.filter_map(|step| step.get_mut("with")?.get_mut("name")) {
                if let Some(own) = name.text().filter(|name| ARTIFACTS.contains(name)) {
                    (*name, has_any) = (format!("{prefix}-{own}").into(), true);
                }
            }
            if has_any && key != "activation" {
                job.slot("env").set("TOLLGATE_ARTIFACTS", prefix);
                add_needs(job, ["activation"]);
            }
        }
    }

    /// The events. A workflow that can be called declares its secrets and outputs.
    pub(super) fn declare_call(&self, jobs: &Node) -> Node {
        let mut events = self.workflow.triggers.events.clone();
        if let Some(call) = events.get_mut("workflow_call") {
            let secrets = BTreeSet::from_iter([jobs, &self.workflow.env].into_iter().flat_map(expression::secrets));
            for name in secrets.iter().filter(|name| *name != "*") {
                let declared = call.slot("secrets");
                if !declared.entries().iter().any(|entry| entry.key.eq_ignore_ascii_case(name)) {
                    declared.set(name, map!["required" => false]);
                }
            }
            for name in self.workflow.plan.outputs.iter().flat_map(Config::output_names) {
                let output = call.slot("outputs").slot(name);
                if output.is_null() {
                    *output = map!["value" => wrap(&format!("jobs.safe_outputs.outputs.{name}"))];
                }
            }
        }
        events
    }

    pub(super) fn call(&self, name: &str) -> Result<Node, Diagnostic> {
        let (path, callee) = self.callee(name)?;
        let declared = callee
            .get("on")
            .and_then(|on| on.get("workflow_call").or(on.items().iter().find(|it| it.text() == Some("workflow_call"))));
        let declared =
            declared.ok_or_else(|| format!("{path} cannot be called, since it has no `workflow_call` trigger"))?;
        let names = |key| declared.entries_of(key).iter().map(|entry| entry.key.as_str());
        let payload = "needs.safe_outputs.outputs.call_workflow_payload";
        let input = |name| {
            let value =
                if name == "payload" { payload.into() } else { format!("fromJSON({payload})[{}]", quote(name)) };
            (name, wrap(&value))
        };
        let (mut granted, unreported) = (Permissions::new(), Report::default());
        let jobs = callee.entries_of("jobs").iter().map(|job| &job.value);
        for scopes in jobs.chain([&callee]).filter_map(|holder| holder.get("permissions")) {
            permissions::grant(&mut granted, permissions::read(&Field::root(scopes, &unreported)));
        }
        Ok(map![
            "needs" => vec!["safe_outputs"],
            "if" => format!("!cancelled() && needs.safe_outputs.outputs.call_workflow_name == {}", quote(name)),
            "permissions" => permissions::to_node(&granted),
            "uses" => Kind::Noted(format!("./{path}"), "zizmor: ignore[self-repository] actionlint refuses `$/`".into()),
            "with" => Node::from_iter(names("inputs").map(input)).filled(),
            "secrets" => Node::from_iter(names("secrets").map(|name| (name, wrap(&format!("secrets.{name}"))))).filled(),
        ])
    }

    /// An agentic workflow is compiled afresh, so that the order of compiling does not matter.
    fn callee(&self, name: &str) -> Result<(String, Node), Diagnostic> {
        if !is_made_of(name, "-_.") {
            return Err(format!("`{name}` is not the name of a workflow").into());
        }
        let (report, markdown) = (Report::default(), format!("{FOLDER}/{name}.md"));
        if self.workspace.read(&markdown)?.is_some() {
            let options = Options { engine: None, ..self.options.clone() };
            let broken = || format!("the called workflow {markdown} does not compile");
            let (workflow, setup) = crate::read(&markdown, self.workspace, &options, &report).map_err(|_| broken())?;
            if workflow.plan.outputs.as_ref().is_some_and(|config| !config.called_workflows().is_empty()) {
                return Err(format!("the called workflow {markdown} cannot call others in turn").into());
            }
            let (lock, _) = super::lock(&workflow, &setup, self.workspace, &options, &report).ok_or_else(broken)?;
            return Ok((workflow.plan.workflow.lock_file(), lock));
        }
        for path in ["lock.yml", "yml", "yaml"].map(|extension| format!("{FOLDER}/{name}.{extension}")) {
            if let Some(source) = Source::read(&path, self.workspace, self.report)? {
                let callee = source.parse_map(source.body(), self.report);
                return Ok((path, Node { span: Span::default(), ..callee.unwrap_or_default() }));
            }
        }
        Err(format!("`call-workflow` names `{name}`, and there is no such workflow in {FOLDER}").into())
    }
}
