//! `/repos/{owner}/{repo}/actions`

use serde_json::{Value, json};

use super::{
    Repository,
    service::{Call, Reply, invalid, not_found},
    state::now,
};

pub(super) fn route(repository: &mut Repository, call: &Call<'_>, path: &[&str]) -> Reply {
    let workflow = |id: &str| {
        id.parse::<usize>().ok().and_then(|id| repository.workflows.get(id.checked_sub(1)?)).ok_or_else(not_found)
    };
    match (call.method, path) {
        ("GET", ["workflows"]) => {
            let describe = |(file, id): (&String, u64)| json!({"id": id, "path": format!(".github/workflows/{file}"), "html_url": format!("{}/actions/workflows/{file}", repository.url)});
            let workflows: Vec<Value> = repository.workflows.iter().zip(1..).map(describe).collect();
            Ok((200, json!({"total_count": workflows.len(), "workflows": workflows})))
        }
        ("POST", ["workflows", id, "dispatches"]) => {
            call.may_write("actions")?;
            let (file, git_ref) = (workflow(id)?, call.text("ref")?);
            repository.git(&["rev-parse", "--verify", git_ref]).map_err(|_| invalid("No ref found"))?;
            repository
                .dispatches
                .push(json!({"workflow": file, "ref": git_ref, "inputs": call.body["inputs"], "actor": call.login}));
            Ok((204, Value::Null))
        }
        ("GET", ["workflows", id, "runs"]) => {
            let (file, actor) = (workflow(id)?, call.request.query("actor"));
            let is_listed =
                |run: &&Value| run["workflow"] == *file && actor.as_ref().is_none_or(|actor| run["actor"] == *actor);
            let runs: Vec<Value> =
                repository.dispatches.iter().filter(is_listed).map(|_| json!({"event": "workflow_dispatch"})).collect();
            Ok((200, json!({"total_count": runs.len(), "workflow_runs": runs})))
        }
        ("GET", ["runs", _]) => Ok((200, json!({"created_at": "2020-01-01T00:00:00Z", "run_started_at": now()}))),
        _ => Err(not_found()),
    }
}
