//! `tollgate agent`: `run` around an engine.

mod args;

use tollgate_runner::Failure;
use tollgate_runner::engine::{
    accept, adapt_policy, choose_by_key, fit_for_opening, install, launch, missing_key, open, print_answer,
    step_outputs,
};
use tollgate_runner::session::Session;
use tollgate_runner::steps::local;

pub(crate) use args::{Args, definition_named};

pub(crate) fn run(mut args: Args) -> Result<u8, Failure> {
    if let Some(workflow) = &args.local.workflow {
        return local::run(workflow, &args.local, |settings| args.engine.overrule(settings), args.options);
    }
    let mut settings = args.engine.settings()?;
    let mut definition = settings.definition().map_err(Failure::usage)?;
    let hosts = tollgate_engines::hosts(&definition, &settings);
    args.options.policy.allow.extend(if args.install_only { definition.install_hosts() } else { hosts.open });
    args.options.policy.download.extend(hosts.download);
    args.options.policy.wanted_provider = tollgate_runner::engine::wanted_provider(&settings);
    let mut policy = args.options.load_policy()?;
    // Whoever asks to skip without a key does not mean another key to be spent.
    if args.engine.engine.is_none() && !args.skip_if_no_key && !args.options.needs_no_keys() {
        choose_by_key(&args.options, &mut policy, &mut settings);
        definition = settings.definition().map_err(Failure::usage)?;
    }
    if !args.install_only && missing_key(&policy, &definition, &settings).is_some() {
        args.options.adopt_login(&mut policy, &definition.id);
    }
    if args.opens_interface() {
        fit_for_opening(&policy, &definition, &mut settings)?;
    }
    let warnings = accept(&policy, &definition, &settings)?;
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    if args.install_only {
        policy.providers.clear();
        install::engine(&Session::open(&args.options, policy)?, &definition, &settings)?;
        return Ok(0);
    }
    match missing_key(&policy, &definition, &settings).filter(|_| !args.options.needs_no_keys()) {
        Some(why) if args.skip_if_no_key => {
            eprintln!("tollgate: skipped: {why}");
            return step_outputs(&[("skipped", "true")]).map(|()| 0);
        }
        Some(why) => return Err(Failure::usage(why)),
        None => {}
    }
    if args.opens_interface() {
        let session = Session::open(&args.options, policy)?;
        let status = open(&session, &definition, &settings);
        return session.close(status).map(|summary| summary.exit_code.unwrap_or_default());
    }
    let prompt = args.prompt()?;
    if adapt_policy(&mut policy, &settings) {
        eprintln!(
            "warning: web search runs at the provider, past the host list, and one such call can pass the budget"
        );
    }

    let session = Session::open(&args.options, policy)?;
    let answer = match launch(&session, &settings, &prompt, &[], |_| {}) {
        Ok(answer) => answer,
        Err(failure) => return session.close(Err(failure)).map(|_| 0),
    };
    let printed = print_answer(&answer);
    session.close(Ok(answer.status))?;
    printed.map(|()| answer.status)
}
