//! The paths of the Gemini API and of Vertex AI.

use tollgate_policy::api::{Api, Routes};

use super::{Kind, Route, RouteRefusal, Server, name, versioned};
use crate::Dialect;

const VERSIONS: [&str; 4] = ["v1", "v1beta", "v1beta1", "v1alpha"];

pub(super) fn recognise(api: Api, base: &str, method: &str, segments: &[&str]) -> Result<Route, RouteRefusal> {
    let (version, mut rest) = match segments {
        [version, rest @ ..] if VERSIONS.contains(version) => (*version, rest),
        _ => (if api.routes == Routes::Gemini { "v1beta" } else { "v1" }, segments),
    };
    let base_has_version = base.split('/').any(|segment| VERSIONS.contains(&segment));
    let mut prefix = if base_has_version { base.to_owned() } else { format!("{base}/{version}") };
    if api.routes == Routes::Gemini {
        return match rest {
            ["openai", rest @ ..] => compatible(prefix + "/openai", method, rest),
            _ => models("google", prefix, method, rest),
        };
    }

    if let ["projects", project, "locations", location, tail @ ..] = rest {
        let scope = format!("/projects/{}/locations/{}", name(project, b"")?, name(location, b"")?);
        if !base.contains("/projects/") {
            prefix += &scope;
        } else if !base.ends_with(&scope) {
            return Err(RouteRefusal::OtherProject);
        }
        rest = tail;
    }
    let regional = prefix.contains("/locations/") && !prefix.ends_with("/locations/global");
    let route = match rest {
        ["endpoints", "openapi", rest @ ..] => compatible(prefix + "/endpoints/openapi", method, rest),
        ["publishers", publisher @ ("google" | "anthropic"), rest @ ..] => {
            models(publisher, format!("{prefix}/publishers/{publisher}"), method, rest)
        }
        _ => models("google", prefix + "/publishers/google", method, rest),
    }?;
    Ok(Route { regional, ..route })
}

fn compatible(prefix: String, method: &str, rest: &[&str]) -> Result<Route, RouteRefusal> {
    match rest {
        ["responses" | "completions", ..] => Err(RouteRefusal::NotServed),
        // A colon would name one of Google's custom methods.
        ["models", model] if model.contains(':') => Err(RouteRefusal::NotServed),
        _ => versioned::openai(Server::Gateway, prefix, method, rest),
    }
}

fn models(publisher: &str, prefix: String, method: &str, rest: &[&str]) -> Result<Route, RouteRefusal> {
    let route = |kind, path: &str, suffix| Route::new(kind, Server::Usual, prefix + path, suffix);
    let (model, action) = match (method, rest) {
        ("GET", ["models"]) => return Ok(route(Kind::ListModels, "/models", "")),
        ("GET", ["models", model]) => {
            return Ok(route(Kind::ListModels, &format!("/models/{}", name(model, b"")?), ""));
        }
        ("POST", ["models", call]) => call.split_once(':').ok_or(RouteRefusal::NotServed)?,
        _ => return Err(RouteRefusal::NotServed),
    };
    let (kind, suffix) = match (publisher, action) {
        ("google", "generateContent") => (Kind::Inference(Dialect::Gemini), ":generateContent"),
        ("google", "streamGenerateContent") => (Kind::Inference(Dialect::Gemini), ":streamGenerateContent"),
        ("google", "countTokens") => (Kind::CountTokens(Dialect::Gemini), ":countTokens"),
        ("google", "embedContent") => (Kind::Inference(Dialect::GeminiEmbeddings), ":embedContent"),
        ("google", "batchEmbedContents") => (Kind::Inference(Dialect::GeminiEmbeddings), ":batchEmbedContents"),
        // With other models `predict` makes images and more, which are not billed in tokens.
        ("google", "predict") if model.contains("-embedding") => {
            (Kind::Inference(Dialect::GeminiEmbeddings), ":predict")
        }
        ("anthropic", "rawPredict") if model == "count-tokens" => {
            return Ok(route(Kind::CountTokens(Dialect::Messages), "/models/count-tokens", ":rawPredict"));
        }
        ("anthropic", "rawPredict") => (Kind::Inference(Dialect::Messages), ":rawPredict"),
        ("anthropic", "streamRawPredict") => (Kind::Inference(Dialect::Messages), ":streamRawPredict"),
        _ => return Err(RouteRefusal::NotServed),
    };
    let model = Some(name(model, b"")?.to_owned());
    Ok(Route { model, streams: action.starts_with("stream"), ..route(kind, "/models/", suffix) })
}
