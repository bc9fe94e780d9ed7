//! A repository itself, and its labels, milestones, releases and collaborators.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Repository,
    service::{Call, Reply, invalid, not_found},
    state::{label, user},
};

pub(super) fn route(repository: &mut Repository, call: &Call<'_>, path: &[&str]) -> Reply {
    let milestone = |(title, number): (&String, usize)| json!({"number": number, "title": title});
    match (call.method, path) {
        ("GET", []) => Ok((
            200,
            json!({"full_name": repository.name, "node_id": repository.name, "default_branch": "main", "private": repository.is_private, "name": repository.name.rsplit('/').next(), "owner": user(repository.name.split('/').next().unwrap_or_default()), "html_url": repository.url}),
        )),
        ("GET", ["labels"]) => Ok((200, repository.labels.iter().map(|name| label(name)).collect())),
        ("GET", ["milestones"]) => Ok((200, repository.milestones.iter().zip(1..).map(milestone).collect())),
        ("POST", ["milestones"]) => {
            let title = call.text("title")?.to_owned();
            repository.milestones.push(title.clone());
            Ok((201, milestone((&title, repository.milestones.len()))))
        }
        ("GET", ["collaborators", login, "permission"]) => {
            // Anyone can read a public repository.
            let role = repository.collaborators.get(*login).map_or("read", String::as_str);
            let permission = match role {
                "maintain" => "write",
                "triage" => "read",
                other => other,
            };
            Ok((200, json!({"permission": permission, "role_name": role, "user": user(login)})))
        }
        ("GET", ["readme"]) => {
            let content = BASE64_STANDARD.encode(repository.file("main", "README.md").ok_or_else(not_found)?);
            Ok((200, json!({"name": "README.md", "encoding": "base64", "content": content})))
        }
        ("GET", ["commits", _, "status"]) => Ok((200, json!({"total_count": 0, "statuses": []}))),
        ("GET", ["releases"]) => Ok((200, repository.releases.iter().rev().cloned().collect())),
        ("GET", ["releases", "latest"]) => Ok((200, repository.releases.last().ok_or_else(not_found)?.clone())),
        ("GET", ["releases", "tags", tag]) => Ok((
            200,
            repository.releases.iter().find(|release| release["tag_name"] == *tag).ok_or_else(not_found)?.clone(),
        )),
        ("GET" | "PATCH", ["releases", id]) => {
            let release = repository
                .releases
                .iter_mut()
                .find(|release| release["id"].as_u64() == id.parse().ok())
                .ok_or_else(not_found)?;
            if call.method == "PATCH" {
                release["body"] = call.text("body")?.into();
            }
            Ok((200, release.clone()))
        }
        ("POST", ["check-runs"]) => {
            if ["summary", "text"].iter().any(|part| call.body["output"][part].as_str().map_or(0, str::len) > 65_535) {
                return Err(invalid("The output exceeds a maximum bytesize of 65535"));
            }
            repository.check_runs.push(call.body.clone());
            Ok((201, json!({"html_url": format!("{}/runs/{}", repository.url, repository.check_runs.len())})))
        }
        ("GET", ["commits", commit, "check-runs"]) => {
            let runs = repository.check_runs.iter().filter(|run| run["head_sha"] == *commit);
            let runs: Vec<Value> =
                runs.map(|run| json!({"name": run["name"], "external_id": run["external_id"], "status": run["status"], "conclusion": run["conclusion"]})).collect();
            Ok((200, json!({"total_count": runs.len(), "check_runs": runs})))
        }
        ("POST", ["code-scanning", "sarifs"]) => {
            repository.sarif_uploads.push(call.body.clone());
            Ok((202, json!({"id": Value::from(repository.sarif_uploads.len()).to_string()})))
        }
        _ => Err(not_found()),
    }
}
