//! Amazon Bedrock's paths. Most name the model, by an id or by an ARN.

use super::{Kind, Route, RouteRefusal, Server, name, versioned};
use crate::Dialect;

pub(super) const COUNTER: &str = "/count-tokens";

pub(super) fn recognise(base: &str, method: &str, segments: &[&str]) -> Result<Route, RouteRefusal> {
    let (model, action) = match (method, segments) {
        // Some clients leave the slash in an ARN unescaped.
        ("POST", ["model", model @ .., action]) => (model.join("/"), *action),
        (_, ["openai", "v1", rest @ ..] | ["v1", rest @ ..]) => {
            return versioned::openai(Server::Gateway, format!("{base}/openai/v1"), method, rest);
        }
        _ => return Err(RouteRefusal::NotServed),
    };
    name(&model, b":/")?;
    let (kind, suffix) = match action {
        "converse" => (Kind::Inference(Dialect::Converse), "/converse"),
        "converse-stream" => (Kind::Inference(Dialect::Converse), "/converse-stream"),
        "invoke" => (Kind::Inference(own_dialect(&model)?), "/invoke"),
        "invoke-with-response-stream" => (Kind::Inference(own_dialect(&model)?), "/invoke-with-response-stream"),
        "count-tokens" => (Kind::CountTokens(Dialect::Converse), COUNTER),
        _ => return Err(RouteRefusal::NotServed),
    };
    let route = Route::new(kind, Server::Bedrock, format!("{base}/model/"), suffix);
    let place = last_part(&model).split_once('.').map(|(place, _)| place);
    Ok(Route { regional: place != Some("global"), streams: suffix.ends_with("stream"), model: Some(model), ..route })
}

fn last_part(model: &str) -> &str {
    model.rsplit('/').next().unwrap_or(model)
}

/// The counter takes a model's own id, and no inference profile.
pub(super) fn counted_as(model: &str) -> &str {
    last_part(model).find("anthropic.").map_or(model, |at| &last_part(model)[at..])
}

/// `invoke` takes the format of the model's maker. Every maker's refuses a body that is in another's.
fn own_dialect(model: &str) -> Result<Dialect, RouteRefusal> {
    let id = last_part(model);
    let is_from =
        |family: &str| id.starts_with(family) || id.split_once('.').is_some_and(|(_, id)| id.starts_with(family));
    match () {
        // An alias, or the ARN of an application's profile, does not name its maker.
        () if is_from("anthropic.") || id.starts_with("claude") || !id.contains('.') => Ok(Dialect::Messages),
        () if is_from("openai.") => Ok(Dialect::Chat),
        () if is_from("amazon.titan-embed-text") => Ok(Dialect::Embeddings),
        () if is_from("amazon.nova") && ["micro", "lite", "pro", "premier"].iter().any(|size| id.contains(size)) => {
            Ok(Dialect::Converse)
        }
        () => Err(RouteRefusal::MakersFormat),
    }
}
