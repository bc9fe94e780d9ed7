//! `tollgate runs` for this user's runs on this machine.

use serde_json::json;
use tollgate_runner::control::{self, Request, Status};
use tollgate_runner::{Failure, inert, print, runtime};

use super::{Action, Args, changes, table};

/// `None` if the action is for a shared proxy.
pub(super) fn run(args: &Args, is_local: bool) -> Result<Option<u8>, Failure> {
    let (id, request, done) = match &args.action {
        Action::Watch => return control::watch().map(|()| Some(0)),
        Action::Allow { id, hosts, download } => {
            let verb = if *download { "download from" } else { "reach" };
            (id, Request::allowing(hosts, *download)?, format!("may {verb} {}", hosts.join(", ")))
        }
        _ if !is_local => return Ok(None),
        Action::List { repository: None, limit, .. } => return list(*limit, args.admin.json).map(Some),
        Action::Show { id } => (id, Request::Show, String::new()),
        Action::Revoke { id } => (id, Request::Revoke, "is revoked".to_owned()),
        Action::TopUp { target, ai_credits, turns } => {
            let request = Request::TopUp { ai_credits: ai_credits.unwrap_or(0.0), turns: turns.unwrap_or(0) };
            (target, request, format!("has {}", changes(*ai_credits, *turns)))
        }
        _ if args.local => return Err(Failure::usage("only a shared proxy can do this, so leave out --local")),
        _ => return Ok(None),
    };
    let as_json = args.admin.json || matches!(request, Request::Show);
    let answer = runtime::wait_for(control::ask(id, &request)).map_err(Failure::internal)?;
    let text = |run: Status| if as_json { format!("{:#}\n", json!(run)) } else { format!("Run {id} {done}.\n") };
    conclude(answer.map(text)).map(Some)
}

fn list(limit: usize, as_json: bool) -> Result<u8, Failure> {
    let runs = runtime::wait_for(control::list()).map_err(Failure::internal)?;
    conclude(runs.map(|mut runs| {
        if runs.is_empty() && !as_json {
            eprintln!("note: you have no run on this machine. For a shared proxy's, set TOLLGATE_ADMIN_TOKEN.");
        }
        runs.truncate(limit);
        let runs = json!({ "runs": runs });
        if as_json { format!("{runs:#}\n") } else { table::local_runs(&runs) }
    }))
}

pub(super) fn conclude(answer: Result<String, impl ToString>) -> Result<u8, Failure> {
    match answer {
        Ok(text) => print(&text).map(|()| 0),
        Err(error) => {
            eprintln!("error: {}", inert(&error.to_string()));
            Ok(1)
        }
    }
}
