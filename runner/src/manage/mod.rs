//! A repository's workflows on GitHub: adding, updating, starting and reviewing them.

pub mod logs;
pub mod sources;

use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tollgate_compiler::{CompileResult, Host, Options};
use tollgate_github::{Error, Git, GitHub};

use crate::options::variable;
use crate::repository::{Checkout, WORKFLOWS, as_user};
use crate::runtime::wait_for;
use crate::{Failure, inert};

/// The repository on GitHub.
pub struct Hosted {
    /// `/repos/OWNER/NAME`
    path: String,
}

#[derive(Serialize)]
pub struct Status {
    pub workflow: String,
    /// `current`, `stale`, `missing` or `broken`.
    pub lock: &'static str,
    /// Such as `active`. `None`: GitHub was not asked.
    pub state: Option<String>,
    pub last_run: Option<String>,
}

/// A workflow's bare name, from that or from the path of its source or its lock.
pub fn bare_name(named: &str) -> &str {
    let file = named.rsplit('/').next().unwrap_or(named);
    file.strip_suffix(".lock.yml").or(file.strip_suffix(".md")).unwrap_or(file)
}

/// Reads the `NAME=VALUE` of `--input`.
pub fn inputs(written: &[String]) -> Result<Map<String, Value>, Failure> {
    let read = |input: &String| match input.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.into())),
        _ => Err(Failure::usage(format!("--input {input:?} must be written NAME=VALUE"))),
    };
    written.iter().map(read).collect()
}

fn text(value: &Value) -> String {
    inert(value.as_str().unwrap_or_default())
}

/// Its conclusion, or else how far it has got.
fn outcome(run: &Value) -> String {
    text(if run["conclusion"].is_string() { &run["conclusion"] } else { &run["status"] })
}

/// A client's connections last only as long as the runtime of one [`ask`].
fn github() -> Result<GitHub, Failure> {
    as_user().map_err(Failure::internal)
}

fn ask<T>(request: impl Future<Output = Result<T, Error>>) -> Result<T, Failure> {
    wait_for(request).map_err(Failure::internal)?.map_err(|error| match error {
        Error::Status { status: 401 | 403 | 404, .. } => {
            Failure::usage(format!("{error}. Is GH_TOKEN set? `gh auth token` prints one."))
        }
        _ => Failure::usage(error),
    })
}

impl Hosted {
    /// The repository that is named, or else that of the current folder.
    pub fn open(named: Option<&str>) -> Result<Self, Failure> {
        let origin = Git::at(Path::new(".")).origin();
        // A token is for github.com unless the user names another host.
        let origin = origin.filter(|origin| origin.host == "github.com" || variable("GITHUB_SERVER_URL").is_some());
        let name = named.map(String::from).or(variable("GITHUB_REPOSITORY")).or(origin.map(|origin| origin.repository));
        let name = name.filter(|name| name.split('/').count() == 2);
        let name =
            name.ok_or_else(|| Failure::usage("no repository on GitHub is known; name it with --repo OWNER/NAME"))?;
        Ok(Self { path: format!("/repos/{name}") })
    }

    fn get(&self, path: &str) -> Result<Value, Failure> {
        ask(github()?.get(&format!("{}{path}", self.path)))
    }

    fn list(&self, path: &str, limit: usize) -> Result<Vec<Value>, Failure> {
        ask(github()?.list(&format!("{}{path}", self.path), limit))
    }

    /// Those of its workflows that are locks.
    fn locks(&self) -> Result<Vec<Value>, Failure> {
        let mut all = self.list("/actions/workflows", 1000)?;
        all.retain(|workflow| text(&workflow["path"]).ends_with(".lock.yml"));
        Ok(all)
    }

    fn lock(&self, named: &str) -> Result<Value, Failure> {
        let name = bare_name(named);
        self.locks()?.into_iter().find(|lock| bare_name(&text(&lock["path"])) == name).ok_or_else(|| {
            Failure::usage(format!("GitHub has no {name}.lock.yml. Compile it, and push it to the default branch."))
        })
    }

    fn runs_of(&self, lock: &Value, limit: usize) -> Result<Vec<Value>, Failure> {
        let name = tollgate_github::encode(bare_name(&text(&lock["path"])));
        self.list(&format!("/actions/workflows/{name}.lock.yml/runs"), limit)
    }

    /// Starts a run, and gives the address of the page that will list it.
    pub fn dispatch(
        &self,
        named: &str,
        reference: Option<&str>,
        inputs: Map<String, Value>,
    ) -> Result<String, Failure> {
        let lock = self.lock(named)?;
        let reference = match reference {
            Some(reference) => reference.to_owned(),
            None => text(&self.get("")?["default_branch"]),
        };
        let path = format!("{}/actions/workflows/{}/dispatches", self.path, lock["id"]);
        ask(github()?.post(&path, json!({ "ref": reference, "inputs": inputs })))?;
        let repository = self.path.trim_start_matches("/repos/");
        let server = github()?.remote().server_url;
        Ok(format!("{server}/{repository}/actions/workflows/{}.lock.yml", bare_name(named)))
    }

    /// Adds what GitHub knows of each workflow.
    pub fn complete(&self, statuses: &mut [Status]) -> Result<(), Failure> {
        let locks = self.locks()?;
        for status in statuses {
            let lock = locks.iter().find(|lock| bare_name(&text(&lock["path"])) == status.workflow);
            status.state = Some(lock.map_or("not pushed".into(), |lock| text(&lock["state"])));
            let runs = lock.map(|lock| self.runs_of(lock, 1)).transpose()?.unwrap_or_default();
            status.last_run = runs.first().map(|run| format!("{} {}", outcome(run), text(&run["created_at"])));
        }
        Ok(())
    }
}

/// Each workflow of the checkout, and whether its lock is what compiling would write.
pub fn statuses(checkout: &Checkout) -> Vec<Status> {
    let options = Options {
        now: jiff::Timestamp::now(),
        default_max_turns: variable("GH_AW_DEFAULT_MAX_TURNS"),
        ..Options::default()
    };
    let status = |path: String| {
        let lock = match tollgate_compiler::compile(&path, checkout, &options).outcome {
            CompileResult::Prose | CompileResult::Component => return None,
            CompileResult::Lock(lock) if checkout.holds(&lock.path, lock.text.as_bytes()) => "current",
            CompileResult::Lock(lock) if checkout.root.join(&lock.path).exists() => "stale",
            CompileResult::Lock(_) => "missing",
            _ => "broken",
        };
        Some(Status { workflow: bare_name(&path).into(), lock, state: None, last_run: None })
    };
    checkout.list(WORKFLOWS).into_iter().filter(|path| path.ends_with(".md")).filter_map(status).collect()
}
