//! The jobs that write: safe outputs, memory and the conclusion. None runs a model.

use tollgate_outputs::{ARTIFACT_URLS, Access, Config, DEFAULT_TOKEN};

use super::before::TOKEN;
use super::graph::{Job, add_conditions, add_needs};
use super::{Emitter, artifacts, steps};
use crate::check::{Permissions, action, permissions};
use crate::expression::wrap;
use crate::plan::Step;
use crate::yaml::{Entry, Node, map};

const WRITE_THE_CACHE: [&str; 5] = ["push", "schedule", "workflow_dispatch", "repository_dispatch", "pull_request"];
const APPLYING_MINUTES: u64 = 45;
const NEEDS: &str = "TOLLGATE_NEEDS";
const CUSTOM_JOB_FOLDER: &str = "/tmp/gh-aw/safe-jobs";

impl Emitter<'_> {
    /// The needs and conditions of a job that acts on what the agent left, even if it failed.
    fn once_cleared(&self) -> (Vec<&'static str>, Vec<String>) {
        let (needs, condition) = match self.workflow.detection {
            Some(_) => (vec!["agent", "detection"], "needs.detection.result == 'success'"),
            None => (vec!["agent"], super::agent::HAS_OUTPUTS),
        };
        let succeeded = self.workflow.outputs.requires_success.then_some("needs.agent.result == 'success'");
        (needs, ["!cancelled()", condition].into_iter().chain(succeeded).map(String::from).collect())
    }

    pub(super) fn safe_outputs(&self, config: &Config) -> Job {
        let (own, (needs, conditions)) = (&self.workflow.outputs, self.once_cleared());
        let mut job = Job { conditions, permissions: own.permissions.clone(), ..self.small_job(needs) };
        job.settings = job.settings.with(&map!["timeout-minutes" => APPLYING_MINUTES]).with(&own.settings);
        job.needs
            .extend(job.settings.remove("needs").iter().flat_map(Node::items).filter_map(Node::text).map(String::from));
        if !self.workflow.plan.activation.lock_on.is_empty() {
            // `apply` lifts the lock that `activate` set, since a locked issue takes no comment.
            job.needs.push("activation".into());
            job.permissions.insert("issues", Access::Write);
        }
        job.steps.push(steps::download("agent"));
        if !own.steps.is_empty() {
            // The author's steps may check or edit the outputs, and expect them here.
            let (ours, theirs) = ("\"$RUNNER_TEMP/tollgate/agent/agent_output.json\"", "/tmp/gh-aw/agent_output.json");
            let carry = |from: &str, to: &str| format!("if [ -f {from} ]; then mv {from} {to}; fi");
            job.settings.slot("env").set("GH_AW_AGENT_OUTPUT", theirs);
            job.steps.push(map!["run" => format!("mkdir -p /tmp/gh-aw; rm -f {theirs}; {}", carry(ours, theirs))]);
            job.steps.extend(own.steps.iter().cloned());
            job.steps.push(map!["run" => carry(theirs, ours)]);
        }
        let checking = map![NEEDS => wrap("toJSON(needs)")].with(&self.variables.for_step(Step::Apply));
        let mut env = Node::empty_map();
        env.set_some(ARTIFACT_URLS, artifacts::upload(config.max_artifacts(), checking.clone(), &mut job.steps));
        for (variable, token) in &own.tokens {
            env.set(variable, steps::token(token, &config.app_permissions(), &mut job.steps));
        }
        job.steps.push(steps::command(Some("apply"), "apply", env.with(&checking)));
        if !own.jobs.is_empty() {
            job.steps.push(steps::upload("checked", "${{ !cancelled() }}", &map!["overwrite" => true]));
        }
        job
    }

    pub(super) fn custom_output(&self, tool: &str, written: &Node, config: &Config) -> Node {
        let (mut job, (needs, mut conditions)) = (written.clone(), self.once_cleared());
        conditions.push(format!("contains(format(',{{0}},', needs.agent.outputs.output_types), ',{tool},')"));
        add_needs(&mut job, needs.into_iter().chain(["safe_outputs"]));
        add_conditions(&mut job, conditions);
        if let Some(own) = written.get("steps") {
            // The second replaces `agent_output.json` with what `apply` has checked.
            let download =
                |name| action("actions/download-artifact", map!["name" => name, "path" => CUSTOM_JOB_FOLDER]);
            let downloads = ["agent", "checked"].map(download);
            job.set("steps", Vec::from_iter(downloads.into_iter().chain(own.items().iter().cloned())));
            job.slot("env").set("GH_AW_AGENT_OUTPUT", format!("{CUSTOM_JOB_FOLDER}/agent_output.json"));
            job.slot("env").set_some("GH_AW_SAFE_OUTPUTS_STAGED", config.staged_text());
        }
        job
    }

    /// Memory is kept only from a run that succeeded.
    fn memory_job(&self, kind: &str, env: Node) -> Job {
        let mut job = self.small_job(self.once_cleared().0);
        job.steps.push(steps::download("agent"));
        let env = env.with(&self.variables.for_step(Step::SaveMemory));
        job.steps.push(steps::command(None, &format!("save-memory {kind}"), env));
        job
    }

    pub(super) fn update_cache_memory(&self) -> Option<Job> {
        let caches = self.workflow.plan.memory.cache.iter().zip(&self.workflow.agent.caches);
        let save = |folder, key| action("actions/cache/save", map!["path" => folder, "key" => key]);
        let saves =
            Vec::from_iter(caches.filter(|(it, _)| !it.restore_only).map(|(it, key)| save(it.folder(), key.whole())));
        let mut job = (!saves.is_empty()).then(|| self.memory_job("cache", Node::empty_map()))?;
        job.steps.extend(saves);
        // On other events GitHub lets a job only read the cache. This one runs none of the event's text or code.
        let may_write = |event: &Entry| WRITE_THE_CACHE.contains(&event.key.as_str());
        if !self.workflow.triggers.events.entries().iter().all(may_write) {
            let mode = super::install::cache_mode("write-only", "it saves only memory that it has checked");
            job.settings.set("cache-mode", mode);
        }
        Some(job)
    }

    pub(super) fn push_repo_memory(&self) -> Option<Job> {
        self.workflow.plan.memory.repo.first()?;
        let job = self.memory_job("repo", map![TOKEN => wrap("secrets.GH_AW_GITHUB_TOKEN || github.token")]);
        Some(Job { permissions: [("contents", Access::Write)].into(), ..job })
    }

    /// What `conclude` would write to. Empty if it has nothing to do.
    pub(super) fn conclusion_permissions(&self) -> Permissions {
        let plan = &self.workflow.plan;
        let mut scopes = Permissions::new();
        if plan.activation.status_comment.is_some() {
            scopes.clone_from(&self.workflow.triggers.writes);
        }
        let reports = plan.outputs.as_ref().is_some_and(Config::reports_failures)
            || plan.detection.as_ref().is_some_and(|it| it.report_as_issue);
        let writes_issues = reports || !plan.activation.lock_on.is_empty();
        permissions::grant(&mut scopes, writes_issues.then_some(("issues", Access::Write)));
        scopes
    }

    pub(super) fn conclusion(&self, earlier: &[String]) -> Job {
        let mut job = self.small_job(earlier.iter().map(String::as_str));
        job.conditions = vec!["always()".into(), "needs.activation.outputs.activated == 'true'".into()];
        job.permissions = self.conclusion_permissions();
        job.steps.push(steps::download("agent").with(&map!["continue-on-error" => true]));
        let token = self.workflow.outputs.tokens.first().map_or(&self.workflow.triggers.token, |(_, token)| token);
        let env = map![DEFAULT_TOKEN => steps::token(token, &job.permissions, &mut job.steps), NEEDS => wrap("toJSON(needs)")];
        job.steps.push(steps::command(None, "conclude", env.with(&self.variables.for_step(Step::Conclude))));
        job
    }
}
