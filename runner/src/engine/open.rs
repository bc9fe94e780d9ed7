//! Opens an engine's own interface on the user's terminal, and chooses an engine for a user who named none.

use tollgate_engines::launch::{Context, plan_opening};
use tollgate_engines::{Definition, Engine, Settings, interactive, route};
use tollgate_policy::Policy;
use tollgate_sandbox::HOME;

use super::{endpoint, install, launch, missing_key};
use crate::Failure;
use crate::options::RunOptions;
use crate::session::Session;

/// Each is the engine of one provider's own.
const IN_PLACE_OF_COPILOT: [&str; 3] = ["claude", "codex", "gemini"];

/// Changes to an engine that has a key, if the default one has none and no setting was meant for it.
pub fn choose_by_key(options: &RunOptions, policy: &mut Policy, settings: &mut Settings) {
    let mut has_key = |settings: &Settings| {
        settings.definition().is_ok_and(|definition| {
            if missing_key(policy, &definition, settings).is_some() {
                options.adopt_login(policy, &definition.id);
            }
            missing_key(policy, &definition, settings).is_none()
        })
    };
    let Settings { model, model_provider, version, command, args, .. } = &*settings;
    if [model, model_provider, version, command].iter().any(|it| it.is_some()) || !args.is_empty() || has_key(settings)
    {
        return;
    }
    let with = |name: &str| Settings { engine: Engine::BuiltIn(name.into()), ..settings.clone() };
    if let Some(name) = IN_PLACE_OF_COPILOT.into_iter().find(|name| has_key(&with(name))) {
        eprintln!("note: Copilot has no key, so the engine is {name}. Choose another with --engine.");
        *settings = with(name);
    }
}

/// Refuses what only a run with a prompt can honour. An engine whose usual provider has no key gets one that has.
pub fn fit_for_opening(policy: &Policy, definition: &Definition, settings: &mut Settings) -> Result<(), Failure> {
    const FIX: &str = "Give one with --prompt, --prompt-file or on standard input";
    if interactive::of_program(&definition.id).is_none() {
        return Err(Failure::usage(format!(
            "there is no prompt, and {} runs only with one. {FIX}.",
            definition.name()
        )));
    }
    let Settings { engine, version, command, model, model_provider, args, .. } = settings.clone();
    if *settings != (Settings { engine, version, command, model, model_provider, args, ..Settings::default() }) {
        return Err(Failure::usage(format!(
            "there is no prompt, and of the engine's flags only --engine-version, --command, --model and \
             --model-provider work without one. {FIX}, or pass the CLI's own flags after `--`."
        )));
    }
    if settings.model.is_none()
        && settings.model_provider.is_none()
        && missing_key(policy, definition, settings).is_some()
    {
        let spoken = policy.providers.iter().find(|provider| definition.behaviors.providers.contains(&provider.api));
        settings.model_provider = spoken.map(|provider| provider.name.clone());
    }
    Ok(())
}

/// Installs the engine, and runs it as `tollgate run` would. Returns the status to exit with.
pub fn open(session: &Session, definition: &Definition, settings: &Settings) -> Result<u8, Failure> {
    // With no word on the model, a CLI on its own provider keeps the one that the user prefers.
    let is_told = settings.model.is_some()
        || settings.model_provider.is_some()
        || route(definition, settings).model.as_deref() == Some("auto");
    let endpoint = if is_told { endpoint::choose(session, definition, settings)? } else { None };
    let installed = install::engine(session, definition, settings)?;
    let launch = plan_opening(&Context {
        definition,
        settings,
        prompt: "",
        program: &installed.program,
        version: installed.version.as_deref(),
        home: HOME,
        folder: ".",
        endpoint: endpoint.as_ref(),
        effort: None,
        harness: None,
        skills: &[],
        plugins: &[],
        extensions: &[],
        existing: &|_| None,
    })
    .map_err(Failure::usage)?;
    launch.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    let spec = launch::sandbox_for(session, &launch, &installed.folders)?;
    session.run_agent(spec, interactive::of_program(&definition.id))
}
