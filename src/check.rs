//! `tollgate check`: validates a policy, and says what it allows.

mod account;
mod claims;
mod engine;

use std::path::{Path, PathBuf};

use tollgate_policy::{Document, Policy, review};
use tollgate_runner::Failure;
use tollgate_runner::options::{PolicyArgs, main_source};
use tollgate_runner::{inert, print};

#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "Exit status: 0 valid or allowed, 1 the URL or login is refused or a host is lacking, 2 a bad policy or flag."
)]
pub(crate) struct Args {
    #[command(flatten)]
    policy: PolicyArgs,

    /// Say whether this URL or host:port may be reached, and which rule decides
    #[arg(long, value_name = "URL")]
    explain: Option<String>,

    /// The request's method, for hosts that have rules
    #[arg(long, value_name = "M", default_value = "GET", requires = "explain")]
    method: String,

    /// List the hosts that the policy lacks for this engine: a name, or a definition's file
    #[arg(long, value_name = "ENGINE", conflicts_with_all = ["explain", "claims"])]
    engine: Option<String>,

    /// Say which [[login]] rule a token with these JSON claims matches, and what its run gets
    #[arg(long, value_name = "FILE")]
    claims: Option<PathBuf>,

    /// Say what the policy opens and closes, compared with this older one
    #[arg(long, value_name = "OLD", conflicts_with_all = ["explain", "claims", "engine"])]
    against: Option<PathBuf>,

    /// Print the policy file's JSON Schema
    #[arg(long, exclusive = true)]
    schema: bool,
}

pub(crate) fn run(args: &Args) -> Result<u8, Failure> {
    if args.schema {
        return print(&Document::schema()).map(|()| 0);
    }
    let mut policy = args.policy.load(false)?;
    for notice in policy.notices.iter().cloned().chain(missing_files(&policy)) {
        eprintln!("note: {notice}");
    }
    for rule in policy.shadowed() {
        eprintln!("warning: {rule}");
    }
    if let Some(old) = &args.against {
        return compare(old, &args.policy, &policy);
    }
    if let Some(engine) = &args.engine {
        return engine::run(&policy, args.policy.policy.as_deref(), &crate::agent::definition_named(engine)?);
    }
    if let Some(file) = &args.claims {
        let (verdict, narrowed) = claims::try_on(&policy, file)?;
        print(&verdict)?;
        match narrowed {
            Some(narrowed) if args.explain.is_some() => policy = narrowed,
            _ => return Ok(u8::from(narrowed.is_none())),
        }
    }
    let Some(url) = &args.explain else {
        let name = args.policy.policy.as_ref().map_or("The policy".into(), |file| file.to_string_lossy());
        return print(&format!("{name} is valid.\n{}", account::of(&policy))).map(|()| 0);
    };
    let explanation = policy.explain(&args.method, url).map_err(|why| Failure::usage(format!("--explain: {why}")))?;
    let (verdict, status) = if explanation.allowed { ("allowed", 0) } else { ("refused", 1) };
    print(&format!("{verdict}\n  {}\n", explanation.reasons.join("\n  "))).map(|()| status)
}

fn compare(old_file: &Path, args: &PolicyArgs, new: &Policy) -> Result<u8, Failure> {
    let mut old_args = args.clone();
    old_args.policy = Some(old_file.to_owned());
    let document = |args: &PolicyArgs| {
        main_source(args.policy.as_deref()).map(|source| source.map(|source| source.document).unwrap_or_default())
    };
    let changes = review::compare((&old_args.load(false)?, &document(&old_args)?), (new, &document(args)?));
    let lines = String::from_iter(
        changes.iter().map(|(effect, what)| format!("{:<8}{}\n", format!("{effect:?}").to_lowercase(), inert(what))),
    );
    print(if lines.is_empty() { "Nothing changes.\n" } else { &lines }).map(|()| 0)
}

/// Not an error, since a policy is often checked on one machine and used on another.
fn missing_files(policy: &Policy) -> impl Iterator<Item = String> {
    let missing = policy.network.ca_files.iter().chain(&policy.models.catalog).filter(|file| !file.is_file());
    missing.map(|file| format!("{} is not on this machine; a run needs it", file.display()))
}
