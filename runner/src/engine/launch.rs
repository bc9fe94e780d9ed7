//! Runs an engine in a session's sandbox, and says how it went.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;

use secrecy::SecretString;
use serde_json::Value;
use tollgate_engines::answer::Schema;
use tollgate_engines::exit::{FAILED, OUT_OF_BUDGET, TIMED_OUT};
use tollgate_engines::launch::{Context, Launch, plan};
use tollgate_engines::trace::{Event, Outcome};
use tollgate_engines::{Definition, Settings, route};
use tollgate_outputs::KnownSecrets;
use tollgate_sandbox::{HOME, Spec};

use super::driver::{Attempt, Driver, RESUME_FILE, RESUME_PROMPT};
use super::record::Record;
use super::shell::Shell;
use super::workspace::Workspace;
use super::{accept, endpoint, install};
use crate::Failure;
use crate::inert;
use crate::session::Session;

pub struct Answer {
    /// What `agent` exits with: 0, 3 when the budget ended the run, 124 on a time-out, or else the engine failed.
    pub status: u8,
    /// The engine's last message, even if it then failed.
    pub text: Option<String>,
    /// With a schema and status 0: the answer, validated.
    pub json: Option<Value>,
    /// Why the status is not 0, fit to print.
    pub error: Option<String>,
}

/// The `secrets` are masked in all that the engine says. `adjust` has the last word on the sandbox, but for its command and standard streams.
pub fn launch(
    session: &Session,
    settings: &Settings,
    prompt: &str,
    secrets: &[SecretString],
    adjust: impl FnOnce(&mut Spec),
) -> Result<Answer, Failure> {
    let definition = &settings.definition().map_err(Failure::usage)?;
    accept(&session.run.gate.policy, definition, settings)?;
    let schema = settings.schema.as_ref().map(Schema::new).transpose().map_err(Failure::usage)?;
    let workspace = Workspace::current()?;
    let paths = Paths::locate(&workspace, settings)?;
    let endpoint = endpoint::choose(session, definition, settings)?;
    let installed = install::engine(session, definition, settings)?;
    let launch = plan(&Context {
        definition,
        settings,
        prompt,
        program: &installed.program,
        version: installed.version.as_deref(),
        home: HOME,
        folder: &paths.folder,
        endpoint: endpoint.as_ref(),
        effort: route(definition, settings).effort.as_deref(),
        harness: paths.harness.as_deref(),
        skills: &paths.skills,
        plugins: &paths.plugins,
        extensions: &installed.extensions,
        existing: &|path| workspace.read(path, &paths.plugins),
    })
    .map_err(Failure::usage)?;
    launch.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));

    let mut spec = sandbox_for(session, &launch, &installed.folders)?;
    spec.files.push((RESUME_FILE.into(), RESUME_PROMPT.into()));
    spec.workdir_read_only = settings.tools.read_only;
    spec.programs.push(installed.program.into());
    let named = paths.skills.iter().chain(&paths.plugins).chain(&paths.harness).map(PathBuf::from);
    spec.read.extend(named.filter(|path| !path.starts_with(&workspace.root)));
    adjust(&mut spec);

    let unlogged = |error| Failure::internal(format!("the trace cannot be written: {error}"));
    let mut record = Record::open(session.logs.as_deref(), KnownSecrets::new(secrets)).map_err(unlogged)?;
    let (run, model) = (session.run.summary().id, endpoint.and_then(|endpoint| endpoint.model));
    record.event(&Event::Start { run, engine: definition.id.clone(), version: installed.version, model });
    let undo = workspace.remember(&launch.touched)?;
    spec.rewritten.extend(launch.touched.iter().map(PathBuf::from));
    let sandbox = OnceLock::new();
    let driver = Driver {
        definition,
        launch: &launch,
        harness: &settings.harness,
        folder: &paths.folder,
        // A program of the user's may be a wrapper with no help, so it is asked only when something depends on it.
        check_flags: !installed.is_pinned && (settings.command.is_none() || settings.restricted()),
        run: &session.run,
        sandbox: &sandbox,
        shell: Shell::attach(&mut spec).map_err(Failure::internal)?,
        record: &mut record,
    };
    let (status, attempt) = thread::scope(|scope| {
        let driving = scope.spawn(|| driver.drive());
        let status = session.execute_watched(spec, |handle| drop(sandbox.set(handle)));
        (status, driving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (status, undone) = (status?, undo.apply(session));
    let attempt = attempt?;

    let is_unknown = attempt.as_ref().is_none_or(|(ending, _)| ending.outcome == Outcome::Unknown);
    let mut answer = judge(definition, attempt, status, &record);
    // A call that was too dear may be followed by cheaper ones, with which the engine finishes its task.
    let summary = session.run.summary();
    let has_recovered = answer.status == 0 && summary.turns > summary.turns_at_last_refusal;
    if summary.budget_exhausted.is_some() && !has_recovered && status != TIMED_OUT {
        let said = answer.error.map(|error| format!(". {error}")).unwrap_or_default();
        (answer.status, answer.error) = (OUT_OF_BUDGET, Some(format!("this run is out of budget{said}")));
    } else if let Some(schema) = schema.filter(|_| answer.status == 0) {
        match schema.extract(answer.text.as_deref().unwrap_or_default()) {
            Ok(json) => answer.json = Some(json),
            Err(problem) => (answer.status, answer.error) = (FAILED, Some(inert(&problem.to_string()))),
        }
    }
    let failure = if is_unknown { Outcome::Unknown } else { Outcome::Error };
    let outcome = if answer.status == 0 { Outcome::Ok } else { failure };
    record.event(&Event::Result { outcome, text: answer.error.clone().or(answer.text.clone()) });
    undone.and(record.close().map_err(unlogged)).map(|()| answer)
}

/// The paths that the settings name, found.
struct Paths {
    folder: String,
    harness: Option<String>,
    skills: Vec<String>,
    plugins: Vec<String>,
}

impl Paths {
    fn locate(workspace: &Workspace, settings: &Settings) -> Result<Self, Failure> {
        let all = |what, paths: &[String]| {
            paths.iter().map(|path| workspace.locate(what, path)).collect::<Result<Vec<_>, _>>()
        };
        let paths = Self {
            folder: workspace.locate("working folder", settings.cwd.as_deref().unwrap_or("."))?,
            harness: settings.harness.script.as_ref().map(|path| workspace.locate("harness", path)).transpose()?,
            skills: all("skill", &settings.skills)?,
            plugins: all("plugin", &settings.plugins)?,
        };
        if !Path::new(&paths.folder).starts_with(&workspace.root) || !Path::new(&paths.folder).is_dir() {
            return Err(Failure::usage(format!(
                "the engine cannot start in {}; name a folder of the workspace",
                paths.folder
            )));
        }
        match paths.skills.iter().find(|skill| !Path::new(skill).join("SKILL.md").is_file()) {
            Some(skill) => Err(Failure::usage(format!("{skill} is not a skill; name a folder that has a SKILL.md"))),
            None => Ok(paths),
        }
    }
}

pub(super) fn sandbox_for(session: &Session, launch: &Launch, installed: &[PathBuf]) -> Result<Spec, Failure> {
    let mut texts = [&launch.env, &launch.files, &launch.home_files].into_iter().flat_map(|texts| texts.values());
    if texts.any(|text| session.holds_secret(text.as_ref())) {
        return Err(Failure::usage(
            "the prompt or the engine's settings hold a real key, which must stay outside the sandbox. Take it out: \
             the key's own variable holds a placeholder that works.",
        ));
    }
    let mut spec = session.spec(launch.command.iter().map(Into::into).collect())?;
    spec.env.retain(|(name, _)| name.to_str().is_none_or(|name| !launch.env.contains_key(name)));
    spec.env.extend(launch.env.iter().map(|(name, value)| (name.into(), value.into())));
    let as_file = |(path, content): (&String, &String)| (PathBuf::from(path), content.clone().into_bytes());
    spec.files.extend(launch.files.iter().map(as_file));
    spec.home_files.extend(launch.home_files.iter().map(as_file));
    for path in launch.hidden.iter().map(PathBuf::from).filter(|path| path.exists()) {
        eprintln!("note: {} looks empty in this run, since it could undo the limits on tools", path.display());
        spec.masked.push(path);
    }
    spec.read.extend_from_slice(installed);
    spec.unsearched.extend_from_slice(installed);
    spec.protected.extend(install::cache().filter(|cache| cache.exists()));
    Ok(spec)
}

/// `sandbox_status` is the shell's, and tells only of a time-out or a signal.
fn judge(definition: &Definition, attempt: Option<Attempt>, sandbox_status: u8, record: &Record) -> Answer {
    let (ending, status) = attempt.unzip();
    let name = definition.name();
    let succeeded = ending.as_ref().is_some_and(|ending| ending.outcome == Outcome::Ok);
    let (text, cause) = ending.map(|ending| (ending.answer, ending.error)).unwrap_or_default();
    let [text, cause] = [text, cause].map(|said| said.map(|said| record.mask(&said)));
    let (status, error) = match status.flatten() {
        _ if sandbox_status == TIMED_OUT => {
            (TIMED_OUT, Some(format!("{name} was stopped at the time limit{}", record.stderr_tail())))
        }
        None => (sandbox_status.max(FAILED), Some(format!("{name} was stopped"))),
        Some(0) if succeeded => (0, None),
        Some(status) => {
            let why = cause.map_or_else(
                || format!(" with status {status}{}", record.stderr_tail()),
                |cause| format!(": {}", inert(&cause)),
            );
            // As Tollgate's own status, these two would mean success and a spent budget.
            (if [0, OUT_OF_BUDGET].contains(&status) { FAILED } else { status }, Some(format!("{name} failed{why}")))
        }
    };
    Answer { status, text, json: None, error }
}
