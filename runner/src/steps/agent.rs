//! `agent`: the engine with the workflow's prompt, policy and tools.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tollgate_compiler::Step;
use tollgate_compiler::prompt;
use tollgate_github::{BOT_EMAIL, BOT_NAME};
use tollgate_outputs::{Heads, Item, KnownSecrets, Outputs, Recorder, Sanitizer};
use tollgate_plan::{GitHubTool, Template};
use tollgate_policy::server::Purpose;
use tollgate_sandbox::Spec;
use tollgate_workflow::ending::{self, Fault};
use tollgate_workflow::github::{self, Filter};
use tollgate_workflow::scratch::{self, Scratch};
use tollgate_workflow::{instructions, memory, verdict};

use super::actions::{self, step_outputs};
use super::handover::{self, FromSteps};
use super::job::{self, Job, TOKEN_VARIABLE};
use super::sibling::Siblings;
use super::tools::Tools;
use super::trusted::TrustedCopy;
use super::{FAILED, activate, policy, prepare};
use crate::Failure;
use crate::engine::{Answer, launch, print_answer};
use crate::options::RunOptions;
use crate::report;
use crate::session::Session;

pub(super) struct Task<'a> {
    pub(super) job: &'a Job,
    pub(super) options: &'a RunOptions,
    pub(super) template: &'a Template,
    /// For the prompt and the outputs.
    pub(super) folder: &'a Path,
    /// The lines that the workflow's own steps wrote to `GH_AW_SAFE_OUTPUTS`.
    pub(super) from_steps: &'a str,
    /// What they appended to `GH_AW_PROMPT`.
    pub(super) more_prompt: &'a str,
    /// The paths that were taken from a pull request's base.
    pub(super) from_base: &'a [String],
    pub(super) trusted: Option<&'a TrustedCopy>,
}

pub(super) struct Ending {
    /// `None`: a step's `noop` made the model unnecessary.
    pub(super) answer: Option<Answer>,
    pub(super) outputs: Outputs,
    pub(super) fault: Option<Fault>,
    /// The user revoked or interrupted the run.
    pub(super) is_called_off: bool,
}

pub fn step() -> Result<u8, Failure> {
    let ended = Job::load(Step::Agent).and_then(on_runner);
    if ended.is_err() {
        step_outputs(&[("failure", Fault::named("").cause)])?;
    }
    ended
}

fn on_runner(mut job: Job) -> Result<u8, Failure> {
    let trusted = TrustedCopy::make(&job)?;
    let (head, from_base) = prepare::secure_workspace(&job, trusted.as_ref())?;
    job.context.pull_request_head = head;
    super::allowance::hold_agent(&mut job)?;
    let job = &job;
    let (folder, requests) = (job.state("agent")?, prepare::step_requests_file(job)?);
    let template = fs::read(job.state(activate::TEMPLATE_FILE)?)
        .map_err(|error| Failure::usage(format!("the artifact `activation` is missing: {error}")))?;
    let template = serde_json::from_slice(&template).map_err(Failure::internal)?;
    let logs = folder.join("logs");
    let options = RunOptions {
        timeout: Some(job.plan.agent.timeout().map_err(Failure::usage)?),
        ..job.options(Purpose::Agent, logs.clone())
    };
    let written = |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let (from_steps, more_prompt) = (written(&requests), written(&folder.join(verdict::PROMPT_FILE)));
    let ending = Task {
        job,
        options: &options,
        template: &template,
        folder: &folder,
        from_steps: &from_steps,
        more_prompt: &more_prompt,
        from_base: &from_base,
        trusted: trusted.as_ref(),
    }
    .perform();
    let has_outputs = ending.as_ref().is_ok_and(|ending| !ending.outputs.items.is_empty());
    let has_memory = !job.plan.memory.cache.is_empty() || !job.plan.memory.repo.is_empty();
    job.record_spend("agent", job.plan.detection.is_some() && !has_outputs && !has_memory)?;
    let ending = ending?;

    let items = &ending.outputs.items;
    let lines: String = items.iter().map(|item| format!("{}\n", serde_json::json!(item))).collect();
    job::write(&requests, &lines)?;
    handover::leave_usual_files(job, &folder, &ending.outputs, &lines)?;
    // A later step's request would go nowhere, so it should fail to append one.
    fs::set_permissions(&requests, fs::Permissions::from_mode(0o444)).map_err(Failure::internal)?;
    let output =
        Some(serde_json::json!(ending.outputs).to_string()).filter(|json| json.len() <= actions::MAX_OUTPUT_BYTES);
    if output.is_none() {
        actions::warn("the step output `output` is empty, as it would be too large; read GH_AW_AGENT_OUTPUT");
    }
    step_outputs(&[
        ("output_types", &Vec::from_iter(ending.outputs.types()).join(",")),
        ("has_patch", &(!ending.outputs.patches(&folder).is_empty()).to_string()),
        ("output", &output.unwrap_or_default()),
        ("failure", ending.fault.as_ref().map_or("", |fault| fault.cause)),
    ])?;
    actions::summarise(&summary(job, &ending, &logs)?)?;
    memory::collect(&job.plan.memory, &folder, &job.context)
        .map_err(|why| Failure::internal(format!("the memory is not kept: {why}")))?;
    Ok(ending.status())
}

fn summary(job: &Job, ending: &Ending, logs: &Path) -> Result<String, Failure> {
    // With safe outputs, what the agent says is published only after threat detection.
    let cause = ending.fault.as_ref().map(|fault| Fault::named(fault.cause).message);
    let mut parts = Vec::from_iter(cause.map(|cause| actions::headline("Failed", &cause)));
    parts.push(if ending.answer.is_some() {
        report::markdown(logs)?
    } else {
        "A step asked for `noop`, so no model ran.".into()
    });
    let asked = Vec::from_iter(ending.outputs.types()).join(", ");
    parts.extend((!asked.is_empty()).then(|| actions::headline("Asked for", &asked)));
    let answer = ending.answer.as_ref().and_then(|answer| answer.text.as_ref()).filter(|_| job.plan.outputs.is_none());
    parts.extend(
        answer.map(|text| format!("### Answer\n\n{}", Sanitizer::new(&job.config(), &job.context).sanitize(text))),
    );
    Ok(parts.join("\n\n"))
}

impl Ending {
    /// That of `tollgate agent`, and 1 for a run with no result.
    pub(super) fn status(&self) -> u8 {
        let status = self.answer.as_ref().map_or(0, |answer| answer.status);
        status.max(if self.fault.is_some() { FAILED } else { 0 })
    }
}

impl Task<'_> {
    pub(super) fn perform(&self) -> Result<Ending, Failure> {
        let job = self.job;
        let github = job.plan.tools.github.as_ref().map(|settings| {
            let is_private = is_private(job);
            (
                github::with_default_repos(settings, is_private, job.text(TOKEN_VARIABLE)),
                Filter::new(settings, is_private),
            )
        });
        let filters_github = github.as_ref().is_some_and(|(_, filter)| filter.is_on());
        let policy = policy::resolve(job.policy.clone(), self.options, &job.plan.engine, filters_github)?;
        let mut session = Session::open(self.options, policy)?;
        session.keep_out(job.text(TOKEN_VARIABLE));
        let (recorder, control) = (self.recorder(&session)?, session.control.clone());

        let is_noop = |line| serde_json::from_str(line).is_ok_and(|item: Item| item.tool == "noop");
        let answer = if recorder.is_some() && self.from_steps.lines().any(is_noop) {
            actions::note("a step asked for `noop`, so no model runs");
            None
        } else {
            match self.run_engine(&mut session, github, recorder.clone()) {
                Ok(answer) => Some(answer),
                Err(failure) => return session.close(Err(failure.clone())).and(Err(failure)),
            }
        };
        let outputs =
            recorder.map_or_else(|| Ok(Outputs::default()), |recorder| recorder.collect(self.from_steps.as_bytes()));
        let printed = answer.as_ref().map_or(Ok(()), print_answer);
        session.close(Ok(answer.as_ref().map_or(0, |answer| answer.status))).and(printed)?;
        let outputs = outputs.map_err(Failure::internal)?;
        let (status, text) = answer.as_ref().map_or((0, None), |answer| (answer.status, answer.text.as_deref()));
        let fault = ending::of_agent(status, text, job.plan.outputs.as_ref(), &outputs);
        // The mock provider calls no tools, so it is no fault that none was called.
        let fault = fault.filter(|fault| !self.options.mock_provider || fault.cause != "missing_safe_outputs");
        fault.iter().for_each(|fault| actions::error(&fault.message));
        Ok(Ending { answer, outputs, fault, is_called_off: control.is_called_off() })
    }

    fn recorder(&self, session: &Session) -> Result<Option<Arc<Recorder>>, Failure> {
        let Some(config) = &self.job.plan.outputs else { return Ok(None) };
        let mut pattern = session.spec(Vec::new())?;
        pattern.read.extend(pattern.write.drain(..).chain([scratch::FOLDER.into()]));
        let Job { context, github, runtime, .. } = self.job;
        let heads = Heads::open(config, context, github, runtime.handle());
        let recorder =
            Recorder::open(config, context, self.folder, Siblings::new(pattern, None, Vec::new(), None), heads);
        recorder.map(|recorder| Some(Arc::new(recorder))).map_err(Failure::internal)
    }

    fn run_engine(
        &self,
        session: &mut Session,
        github: Option<(GitHubTool, Filter)>,
        recorder: Option<Arc<Recorder>>,
    ) -> Result<Answer, Failure> {
        let job = self.job;
        let prepared =
            if job.context.local { FromSteps::default() } else { FromSteps::gather(job, session, self.template)? };
        let mut tools = Tools::start(job, session, github, recorder, self.trusted)?;
        let sanitizer = job.event_sanitizer();
        let values = prompt::Context::new(&job.plan, job.context.event.clone(), &|name| job.variable(name), &|text| {
            sanitizer.sanitize(text)
        });
        let takes_subagents = tools.settings.definition().is_ok_and(|definition| definition.takes_subagents());
        let subagents = takes_subagents.then_some(&mut tools.settings.subagents);
        let actor = job.text("GITHUB_ACTOR");
        let prompt = instructions::preamble(&job.plan, &job.context, actor, &tools.commands, self.from_base)
            + &values.render_apart(self.template, subagents)
            + self.more_prompt;
        if session.holds_secret(prompt.as_ref()) {
            return Err(Failure::usage(
                "the prompt holds a real key or token; take out the expression that brings it in",
            ));
        }
        // The file is uploaded, and GitHub masks nothing in an artifact.
        job::write(&self.folder.join(verdict::PROMPT_FILE), KnownSecrets::new(&job.context.secrets).mask(&prompt))?;
        let scratch = Scratch::hand_over(scratch::FOLDER.as_ref(), &prepare::unswept_file(), &prompt)
            .map_err(Failure::internal)?;

        let answer = launch(session, &tools.settings, &prompt, &job.context.secrets, |spec| {
            self.add_to(session, spec, &prepared);
            tools.add_to(spec);
        });
        drop(tools);
        match scratch
            .sweep()
            .map_err(|why| Failure::internal(format!("{} cannot be cleared of links: {why}", scratch::FOLDER)))?
        {
            0 => {}
            count => actions::note(format_args!(
                "removed {count} links or special files that the agent left in {}",
                scratch::FOLDER
            )),
        }
        answer
    }

    fn add_to(&self, session: &Session, spec: &mut Spec, prepared: &FromSteps) {
        let (job, agent) = (self.job, &self.job.plan.agent);
        prepared.add_to(spec);
        spec.read.extend(agent.read.iter().map(PathBuf::from));
        spec.write.extend(agent.write.iter().map(PathBuf::from).chain([scratch::FOLDER.into()]));
        // In case one of those holds a folder of our own.
        spec.masked.extend(self.trusted.map(TrustedCopy::path));
        spec.masked.extend(job.state("").ok().filter(|_| !job.context.local));

        let mut added = vec![
            ("GH_AW_PROMPT", format!("{}/{}", scratch::FOLDER, scratch::PROMPT_COPY)),
            ("GITHUB_REPOSITORY", job.context.repository.clone()),
        ];
        if !job.context.local {
            let identity = [
                ("GIT_AUTHOR_NAME", BOT_NAME),
                ("GIT_COMMITTER_NAME", BOT_NAME),
                ("GIT_AUTHOR_EMAIL", BOT_EMAIL),
                ("GIT_COMMITTER_EMAIL", BOT_EMAIL),
            ];
            added.extend(identity.map(|(name, value)| (name, value.to_owned())));
        }
        for (name, value) in agent.env.iter().filter_map(|name| Some((name.as_str(), job.variable(name)?))) {
            if !session.holds_secret(value.as_ref()) {
                added.push((name, value));
            } else if !agent.excluded_env.iter().any(|excluded| excluded == name) {
                actions::warn(format_args!(
                    "the variable {name} holds a real key or token, so the agent does not get it"
                ));
            }
        }
        let exported = prepared.variables.iter().filter(|(name, _)| !agent.env.contains(name));
        added.extend(exported.map(|(name, value)| (name.as_str(), value.clone())));
        // What is there already leads to the proxy, or is a placeholder.
        added.retain(|(name, _)| {
            spec.env.iter().all(|(present, _)| present != name)
                && !agent.excluded_env.iter().any(|excluded| excluded == name)
        });
        spec.env.extend(added.into_iter().map(|(name, value)| (OsString::from(name), value.into())));
    }
}

/// When in doubt it is public, which filters more.
fn is_private(job: &Job) -> bool {
    let ask = || {
        let path = format!("/repos/{}", job.context.repository);
        !job.text(TOKEN_VARIABLE).is_empty()
            && job.block_on(job.github.get(&path)).is_ok_and(|repository| repository["private"] == true)
    };
    job.context.event["repository"]["private"].as_bool().unwrap_or_else(ask)
}
