//! The two jobs that run a model: `agent` and `detection`.

use std::collections::BTreeSet;

use tollgate_outputs::{Access, SECRETS_VARIABLE};
use tollgate_policy::Document;

use super::before::TOKEN;
use super::graph::Job;
use super::variables::policy_text;
use super::{Emitter, steps};
use crate::Diagnostic;
use crate::check::{DetectionJob, Keys, LANDING, Permissions, action};
use crate::expression::{self, wrap};
use crate::plan::{Budget, POLICY_VARIABLE, Step};
use crate::setup::Placement;
use crate::yaml::{Node, map};

/// Under `act`, a skipped job's outputs are their expressions, and so not empty.
pub(super) const HAS_OUTPUTS: &str = "needs.agent.result != 'skipped' && needs.agent.outputs.output_types != ''";
const SIDECAR_PORT: u16 = 3128;
const USUAL_JOB_MINUTES: u64 = 60;
/// What the job may take besides the agent's own time.
const OVERHEAD_MINUTES: u64 = 40;

impl Emitter<'_> {
    /// `earlier` are the jobs whose outputs the prompt may read.
    pub(super) fn agent(&self, earlier: &[String]) -> Result<Job, Diagnostic> {
        let (plan, own) = (&self.workflow.plan, &self.workflow.agent);
        let mut job =
            Job::new(["activation"].into_iter().chain(earlier.iter().map(String::as_str)), own.settings.clone());
        job.conditions.push("needs.activation.outputs.activated == 'true'".into());
        let minutes =
            plan.agent.timeout().ok().map(|time| USUAL_JOB_MINUTES.max(time.as_secs() / 60 + OVERHEAD_MINUTES));
        job.settings.set_some("timeout-minutes", minutes);
        job.permissions = own.permissions.clone();
        if plan.checkout.repositories.iter().flat_map(|it| &it.fetch).any(|pattern| pattern == "refs/pulls/open/*") {
            job.permissions.insert("pull-requests", Access::Read);
        }
        // A self-hosted runner keeps what the last job left, which may be another repository's.
        job.steps.push(map!["run" => "[ ! -e /tmp/gh-aw ] || find /tmp/gh-aw -mindepth 1 -delete"]);
        job.steps.extend(own.pre_steps.iter().cloned());
        let checkout_tokens = self.checkouts(&mut job.steps);
        job.steps.push(steps::download("activation"));
        job.steps.extend(own.setup.iter().cloned());
        for (memory, key) in plan.memory.cache.iter().zip(&own.caches) {
            let prefixes = Vec::from_iter([key.prefix.as_str()].into_iter().chain(key.wider_prefix.as_deref()));
            let with = map!["path" => memory.folder(), "key" => key.whole(), "restore-keys" => prefixes.join("\n")];
            job.steps.push(action("actions/cache/restore", with));
        }
        let elsewhere = plan.memory.repo.iter().any(|memory| memory.repository.is_some());
        let token = wrap(if elsewhere { "secrets.GH_AW_GITHUB_TOKEN || github.token" } else { "github.token" });
        let env = map![TOKEN => token].with(&checkout_tokens).with(&self.variables.for_step(Step::Prepare));
        job.steps.push(steps::command(None, "prepare", env));
        job.steps.extend(own.steps.iter().map(|step| self.with_engine_version(step)));
        if !own.pre_agent_steps.is_empty() && !plan.checkout.none && !plan.checkout.keep_ref {
            job.steps.push(steps::command(None, "switch", Node::empty_map()));
        }
        job.steps.extend(own.pre_agent_steps.iter().map(|step| self.with_engine_version(step)));

        let token = steps::token(&own.github_token, &own.permissions, &mut job.steps);
        let has_outputs = plan.gates.has_command() || !plan.activation.experiments.is_empty();
        let context = |name: &str, applies: bool| applies.then(|| wrap(&format!("toJSON({name})")));
        let prompt = map![
            "TOLLGATE_NEEDS" => context("needs", has_outputs || !earlier.is_empty()),
            "TOLLGATE_STEPS" => context("steps", own.earlier_steps().any(|step| step.get("id").is_some())),
            "TOLLGATE_INPUTS" => context("inputs", self.is_callable()),
        ];
        let env = self.proxy(&own.keys, &self.workflow.policy, &plan.agent.budget, &mut job)?;
        let env = env.with(&map![TOKEN => token]).with(&prompt).with(&self.variables.for_step(Step::Agent));
        let env =
            env.with(&self.workflow.agent.tracing).with(&map![SECRETS_VARIABLE => self.secrets_in_reach(&job.steps)]);
        job.steps.push(steps::command(Some("agent"), "agent", env));
        job.steps.extend(own.post_steps.iter().cloned());
        job.steps.push(steps::upload("agent", "always()", &map!["include-hidden-files" => true]));
        job.steps.extend(self.spend_record("agent", "agent"));
        Ok(job)
    }

    /// An artifact whose name says what `job` spent, so that the daily gate of later runs has only to list it. The
    /// step's name says so too, since "Re-run all jobs" drops an attempt's artifacts but not its steps.
    fn spend_record(&self, job: &str, step: &str) -> Option<Node> {
        let name = format!("steps.{step}.outputs.spend_record");
        let with =
            map!["name" => wrap(&name), "path" => format!("{}/tollgate/{job}/logs/summary.json", wrap("runner.temp"))];
        let step = map!["name" => format!("Record {}", wrap(&name)), "if" => format!("always() && {name}")];
        let upload = step.with(&action("actions/upload-artifact", with));
        (self.workflow.plan.activation.daily_credits() != Ok(None)).then_some(upload)
    }

    /// The author's secrets that the agent could come across, one a line, so that it can publish none of them. They
    /// are all on this runner already.
    fn secrets_in_reach(&self, earlier_steps: &[Node]) -> Option<String> {
        let holders = [&self.workflow.env, &self.workflow.agent.settings, &self.variables.for_step(Step::Agent)];
        let names = BTreeSet::from_iter(holders.into_iter().chain(earlier_steps).flat_map(expression::secrets));
        let names = names.iter().filter(|name| *name != "*");
        names.map(|name| wrap(&format!("secrets.{name}"))).reduce(|all, next| format!("{all}\n{next}"))
    }

    /// Returns the variables with the tokens that `prepare` needs.
    fn checkouts(&self, steps: &mut Vec<Node>) -> Node {
        let mut variables = Node::empty_map();
        for checkout in &self.workflow.agent.checkouts {
            let reading = Permissions::from([("contents", Access::Read)]);
            let token = checkout.token.as_ref().map(|token| steps::token(token, &reading, steps));
            checkout.token_variable.iter().for_each(|name| variables.set_some(name, token.clone()));
            steps.push(steps::checkout(&checkout.with.clone().with(&map!["token" => token])));
            let set_aside = |name| map!["run" => format!("mv {LANDING} \"$RUNNER_TEMP/{name}\"")];
            steps.extend(checkout.set_aside_as.as_ref().map(set_aside));
        }
        variables
    }

    /// A definition may install its CLI in a step of its own.
    fn with_engine_version(&self, step: &Node) -> Node {
        const VARIABLE: &str = "GH_AW_ENGINE_VERSION";
        let (engine, mut step) = (&self.workflow.plan.engine, step.clone());
        if step.get("run").and_then(Node::text).is_some_and(|script| script.contains(VARIABLE)) {
            let pinned = || Some(engine.definition().ok()?.pinned_version()?.to_owned());
            step.slot("env").set(VARIABLE, engine.version.clone().or_else(pinned).unwrap_or_default());
        }
        step
    }

    pub(super) fn detection(&self, own: &DetectionJob) -> Result<Job, Diagnostic> {
        let plan = &self.workflow.plan;
        let mut job = Job::new(["agent"], own.settings.clone());
        let has_memory = !plan.memory.cache.is_empty() || !plan.memory.repo.is_empty();
        let has_work = if has_memory { "needs.agent.result != 'skipped'" } else { HAS_OUTPUTS };
        job.conditions = vec!["!cancelled()".into(), has_work.into()];
        job.permissions.extend(own.keys.from_job.then_some(("copilot-requests", Access::Write)));
        job.permissions.extend(own.keys.federated.then_some(("id-token", Access::Write)));
        job.steps.push(steps::download("agent"));
        job.steps.extend(own.steps.iter().cloned());
        let mut env = Node::empty_map();
        if let Some(detection) = plan.detection.as_ref().filter(|detection| !detection.no_model) {
            let values = self.variables.for_step(Step::PrepareDetection);
            job.steps.push(steps::command(None, "prepare --detection", values));
            env = self.proxy(&own.keys, &own.policy, &detection.budget, &mut job)?;
        }
        env.set(POLICY_VARIABLE, self.variables.detection_policy_text()?);
        job.steps.push(steps::command(Some("detect"), "detect", env.with(&self.variables.for_step(Step::Detect))));
        job.steps.extend(own.post_steps.iter().cloned());
        job.steps.push(steps::upload("detection", "always()", &Node::default()));
        job.steps.extend(self.spend_record("detection", "detect"));
        Ok(job)
    }

    /// Places the proxy. Returns the variables of the one step that runs the model.
    fn proxy(&self, keys: &Keys, policy: &Document, at_run_time: &Budget, job: &mut Job) -> Result<Node, Diagnostic> {
        let key = Node::from_iter(keys.provider.clone());
        let mut own = match &self.setup.placement {
            Placement::Embedded => key,
            Placement::Shared { url, audience } => {
                job.permissions.insert("id-token", Access::Write);
                let remote = map!["TOLLGATE_REMOTE" => url.as_str(), "TOLLGATE_AUDIENCE" => audience.clone()];
                if keys.from_job { remote.with(&key) } else { remote }
            }
            Placement::Sidecar { image } => {
                // A service starts before any step could make a token. The job's own is secret, and ends with the job.
                let run_token = map!["TOLLGATE_RUN_TOKEN" => wrap("github.token")];
                let env = map![
                    "TOLLGATE_LISTEN" => format!("0.0.0.0:{SIDECAR_PORT}"),
                    "TOLLGATE_LEDGER" => "memory",
                    // It chooses Copilot's host, and an Enterprise token must not go to the public one.
                    "GITHUB_SERVER_URL" => wrap("github.server_url"),
                    POLICY_VARIABLE => policy_text(&for_sidecar(policy, at_run_time))?,
                ];
                let ports = vec![format!("127.0.0.1:{SIDECAR_PORT}:{SIDECAR_PORT}")];
                let service =
                    map!["image" => image.as_str(), "ports" => ports, "env" => key.with(&run_token).with(&env)];
                job.settings.slot("services").set("tollgate", service);
                let host = if job.settings.get("container").is_some() { "tollgate" } else { "127.0.0.1" };
                map!["TOLLGATE_REMOTE" => format!("http://{host}:{SIDECAR_PORT}")].with(&run_token)
            }
        };
        if self.workflow.plan.activation.daily_credits() != Ok(None) {
            job.permissions.entry("actions").or_insert(Access::Read);
            own.set(tollgate_plan::BUDGET_TOKEN_VARIABLE, wrap("github.token"));
        }
        Ok(own.with(&Node::from_iter(keys.others.clone())))
    }
}

/// The sidecar holds the key. A limit that only the run knows is left to the step's own proxy, which has the whole policy.
fn for_sidecar(policy: &Document, at_run_time: &Budget) -> Document {
    let mut sidecar = Document { providers: policy.providers.clone(), ..Document::default() };
    sidecar.models.prices.clone_from(&policy.models.prices);
    sidecar.models.prices.retain(|name, _| !expression::is_in(name));
    sidecar.budget.max_turns = at_run_time.max_turns.as_ref().map_or(policy.budget.max_turns, |_| Some(-1));
    sidecar.budget.max_ai_credits =
        at_run_time.max_ai_credits.as_ref().map_or(policy.budget.max_ai_credits, |_| Some(-1.0));
    sidecar
}
