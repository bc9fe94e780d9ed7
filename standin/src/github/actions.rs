//! `/repos/{owner}/{repo}/actions`

use serde_json::{Value, json};

use super::{
    Repository,
    service::{Call, Reply, invalid, not_found},
};

pub(super) fn route(repository: &mut Repository, call: &Call<'_>, path: &[&str]) -> Reply {
    let workflow = |id: &str| {
        id.parse::<usize>().ok().and_then(|id| repository.workflows.get(id.checked_sub(1)?)).ok_or_else(not_found)
    };
    let describe = |(file, id): (&String, u64)| json!({"id": id, "name": file, "state": "active", "path": format!(".github/workflows/{file}"), "html_url": format!("{}/actions/workflows/{file}", repository.url)});
    match (call.method, path) {
        ("GET", ["workflows"]) => {
            let workflows: Vec<Value> = repository.workflows.iter().zip(1..).map(describe).collect();
            Ok((200, json!({"total_count": workflows.len(), "workflows": workflows})))
        }
        ("POST", ["workflows", id, "dispatches"]) => {
            let (file, git_ref) = (workflow(id)?, call.text("ref")?);
            repository.git(&["rev-parse", "--verify", git_ref]).map_err(|_| invalid("No ref found"))?;
            repository
                .dispatches
                .push(json!({"workflow": file, "ref": git_ref, "inputs": call.body["inputs"], "actor": call.login}));
            Ok((204, Value::Null))
        }
        ("GET", ["workflows", file, "runs"]) if file.ends_with(".yml") => {
            let (path, status) = (format!(".github/workflows/{file}"), call.request.query("status"));
            let fits = |run: &Value| status.as_deref().is_none_or(|it| run["status"] == it || run["conclusion"] == it);
            list("workflow_runs", repository.runs.iter().rev().filter(|run| run["path"] == path && fits(run)))
        }
        ("GET", ["runs"]) => list("workflow_runs", repository.runs.iter().rev()),
        ("GET", ["artifacts"]) => list("artifacts", repository.artifacts.iter().rev()),
        ("GET", ["runs", run, "artifacts"]) => {
            list("artifacts", repository.artifacts.iter().filter(|it| is(&it["workflow_run"]["id"], run)))
        }
        ("GET", ["runs", run, "jobs"]) => {
            let mut jobs = Vec::from_iter(repository.jobs.iter().filter(|it| is(&it["run_id"], run)).cloned());
            jobs.iter_mut().filter_map(Value::as_object_mut).for_each(|job| drop(job.remove("log")));
            list("jobs", jobs.iter())
        }
        ("GET", ["jobs", id, rest @ ..]) => {
            let job = repository.jobs.iter().find(|job| is(&job["id"], id)).ok_or_else(not_found)?;
            Ok((200, if rest.is_empty() { job } else { &job["log"] }.clone()))
        }
        ("GET", ["workflows", id]) => Ok((200, describe((workflow(id)?, id.parse().unwrap_or_default())))),
        ("GET", ["workflows", id, "runs"]) => {
            let path = format!(".github/workflows/{}", workflow(id)?);
            list("workflow_runs", repository.runs.iter().rev().filter(|run| run["path"] == path))
        }
        ("GET", ["runs", id]) => {
            Ok((200, repository.runs.iter().find(|run| is(&run["id"], id)).ok_or_else(not_found)?.clone()))
        }
        _ => Err(not_found()),
    }
}

fn is(number: &Value, segment: &str) -> bool {
    number.as_u64().is_some_and(|number| segment.parse() == Ok(number))
}

fn list<'a>(name: &str, entries: impl Iterator<Item = &'a Value>) -> Reply {
    let entries = Vec::from_iter(entries);
    Ok((200, json!({"total_count": entries.len(), name: entries})))
}
