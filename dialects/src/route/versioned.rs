//! The paths of Anthropic, OpenAI, Azure and Copilot, with or without `/v1`.

use tollgate_policy::api::{Api, Routes};

use super::{COMPACT, Kind, Route, RouteRefusal, Server, name};
use crate::Dialect;

/// `version` is Azure's `api-version`, from the query.
pub(super) fn recognise(
    api: Api,
    base: &str,
    method: &str,
    segments: &[&str],
    version: Option<&str>,
) -> Result<Route, RouteRefusal> {
    if api.quirks.has_deployments
        && let Some(route) = azure(base, method, segments, version)
    {
        return route;
    }
    let rest = segments.strip_prefix(&["v1"]).unwrap_or(segments);
    let messages = rest.first() == Some(&"messages");
    let with_version = || [base.strip_suffix("/v1").unwrap_or(base), "/v1"].concat();
    let (server, prefix) = match api.routes {
        Routes::Copilot if messages => (Server::Copilot, with_version()),
        Routes::Copilot => (Server::Copilot, base.to_owned()),
        _ if let Some(path) = api.quirks.messages_path.filter(|_| messages) => {
            (Server::Gateway, [base.strip_suffix("/v1").unwrap_or(base), path].concat())
        }
        _ if matches!(base, "" | "/v1") => (Server::Usual, with_version()),
        Routes::Anthropic => (Server::Gateway, with_version()),
        _ if base.ends_with("/backend-api/codex") => (Server::ChatGpt, base.to_owned()),
        _ => (Server::Gateway, base.to_owned()),
    };
    let has_messages = api.routes != Routes::OpenAi || api.quirks.messages_path.is_some();
    match (method, rest) {
        ("POST", ["messages"]) if has_messages => {
            Ok(Route::new(Kind::Inference(Dialect::Messages), server, prefix, "/messages"))
        }
        ("POST", ["messages", "count_tokens"]) if has_messages => {
            Ok(Route::new(Kind::CountTokens(Dialect::Messages), server, prefix, "/messages/count_tokens"))
        }
        ("POST", _) if api.routes == Routes::Anthropic => Err(RouteRefusal::NotServed),
        ("POST", ["moderations"]) if api.quirks.moderates_free => {
            Ok(Route::new(Kind::CountTokens(Dialect::Embeddings), server, prefix, "/moderations"))
        }
        _ => openai(server, prefix, method, rest),
    }
}

/// `None` when neither the base path nor the client's is in one of Azure's forms.
fn azure(base: &str, method: &str, segments: &[&str], version: Option<&str>) -> Option<Result<Route, RouteRefusal>> {
    let (root, fixed_deployment) = match base.rsplit_once("/openai/deployments/") {
        Some((root, deployment)) => (Some(root), Some(deployment)),
        None => (base.strip_suffix("/openai/v1").or((base == "/openai").then_some("")), None),
    };
    let rest = match segments {
        ["openai", rest @ ..] => rest,
        _ if root.is_some() => segments,
        _ => return None,
    };
    let root = root.unwrap_or(base);
    let (deployment, rest) = match rest {
        ["deployments", deployment, rest @ ..] => (Some(*deployment), rest),
        _ => (fixed_deployment, rest),
    };
    let is_early = version.is_some_and(|version| version.starts_with("20") && version < "2024-09");
    let dated = if is_early { Server::AzureEarly } else { Server::AzureDated };
    let unversioned = rest.strip_prefix(&["v1"]).unwrap_or(rest);
    Some(match (deployment, unversioned) {
        (Some(deployment), ["chat", "completions"] | ["completions" | "embeddings"]) => {
            name(deployment, b"").and_then(|deployment| {
                let route = openai(dated, format!("{root}/openai/deployments/"), method, unversioned)?;
                Ok(Route { model: Some(deployment.to_owned()), ..route })
            })
        }
        _ if version.is_some() && rest == unversioned && !base.ends_with("/v1") => {
            openai(dated, format!("{root}/openai"), method, unversioned)
        }
        _ => openai(Server::Azure, format!("{root}/openai/v1"), method, unversioned),
    })
}

/// What follows the version in OpenAI's paths.
pub(super) fn openai(server: Server, prefix: String, method: &str, rest: &[&str]) -> Result<Route, RouteRefusal> {
    let (kind, suffix) = match (method, rest) {
        ("POST", ["chat", "completions"]) => (Kind::Inference(Dialect::Chat), "/chat/completions"),
        ("POST", ["completions"]) => (Kind::Inference(Dialect::Completions), "/completions"),
        ("POST", ["responses"]) => (Kind::Inference(Dialect::Responses), "/responses"),
        ("POST", ["responses", "compact"]) => (Kind::Inference(Dialect::Responses), COMPACT),
        ("POST", ["responses", "input_tokens"]) => (Kind::CountTokens(Dialect::Responses), "/responses/input_tokens"),
        ("POST", ["embeddings"]) => (Kind::Inference(Dialect::Embeddings), "/embeddings"),
        ("GET", ["models"]) => (Kind::ListModels, "/models"),
        ("GET", ["models", model]) => {
            // Fine-tuned and local models have colons in their names.
            let path = format!("{prefix}/models/{}", name(model, b":")?);
            return Ok(Route::new(Kind::ListModels, server, path, ""));
        }
        _ => return Err(RouteRefusal::NotServed),
    };
    Ok(Route::new(kind, server, prefix, suffix))
}
