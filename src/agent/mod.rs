//! `tollgate agent`: `run` around an engine.

mod args;

use tollgate_runner::Failure;
use tollgate_runner::engine::{accept, adapt_policy, install, launch, missing_key, print_answer, step_outputs};
use tollgate_runner::session::Session;
use tollgate_runner::steps::local;

pub(crate) use args::{Args, definition_named};

pub(crate) fn run(mut args: Args) -> Result<u8, Failure> {
    if let Some(workflow) = &args.local.workflow {
        return local::run(workflow, &args.local, |settings| args.engine.overrule(settings), args.options);
    }
    let settings = args.engine.settings()?;
    let definition = settings.definition().map_err(Failure::usage)?;
    let hosts = tollgate_engines::hosts(&definition, &settings);
    args.options.policy.allow.extend(if args.install_only { definition.install_hosts() } else { hosts.open });
    args.options.policy.download.extend(hosts.download);
    args.options.policy.wanted_provider = tollgate_runner::engine::wanted_provider(&settings);
    let mut policy = args.options.load_policy()?;
    let warnings = accept(&policy, &definition, &settings)?;
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    if args.install_only {
        policy.providers.clear();
        install::engine(&Session::open(&args.options, policy)?, &definition, &settings)?;
        return Ok(0);
    }
    if missing_key(&policy, &definition, &settings).is_some() {
        args.options.adopt_login(&mut policy, &definition.id);
    }
    match missing_key(&policy, &definition, &settings).filter(|_| !args.options.needs_no_keys()) {
        Some(why) if args.skip_if_no_key => {
            eprintln!("tollgate: skipped: {why}");
            return step_outputs(&[("skipped", "true")]).map(|()| 0);
        }
        Some(why) => return Err(Failure::usage(why)),
        None => {}
    }
    let prompt = args.prompt()?;
    if adapt_policy(&mut policy, &settings) {
        eprintln!(
            "warning: web search runs at the provider, past the host list, and one such call can pass the budget"
        );
    }

    let session = Session::open(&args.options, policy)?;
    let answer = match launch(&session, &settings, &prompt, |_| {}) {
        Ok(answer) => answer,
        Err(failure) => return session.close(Err(failure)).map(|_| 0),
    };
    let printed = print_answer(&answer);
    session.close(Ok(answer.status))?;
    printed.map(|()| answer.status)
}
