//! The part of a launch that a definition's data describes.

use serde_json::{Value, json};
use tollgate_diagnostics::Diagnostic;
use tollgate_policy::api::Api;

use super::{Context, Endpoint, Launch};
use crate::adapter::mcp_servers;
use crate::definition::{MergeStrategy, SecretStrategy};
use crate::tree::merge;

pub(super) fn model(context: &Context<'_>, launch: &mut Launch) {
    let execution = &context.definition.wiring().execution;
    let resolved = context.endpoint.map(|endpoint| endpoint.model.as_deref());
    let Some(model) = resolved.unwrap_or(context.settings.model.as_deref()) else { return };
    let universal = context.endpoint.filter(|_| is_universal(context)).map(|endpoint| match endpoint.api {
        Api::Gemini => "google",
        api => api.name,
    });
    let model = match execution.model_env_provider_prefix.as_deref().or(universal) {
        Some(prefix) => format!("{prefix}/{model}"),
        None => model.to_owned(),
    };
    if let Some(name) = &execution.model_env_var {
        launch.set(name, &model);
    }
    if let Some(flag) = &execution.model_flag {
        launch.args([flag, &model]);
    }
}

fn is_universal(context: &Context<'_>) -> bool {
    context.definition.wiring().execution.provider_env_mode == Some(SecretStrategy::UniversalLlmConsumer)
}

pub(super) fn skills(context: &Context<'_>, launch: &mut Launch) {
    if let Some(skills) = &context.definition.wiring().skills {
        copy_folders(context, launch, context.skills, &skills.directory);
    }
}

/// For an engine with no adapter.
pub(super) fn configure(context: &Context<'_>, launch: &mut Launch) -> Result<(), Diagnostic> {
    let (behaviors, settings) = (&context.definition.behaviors, context.settings);
    if let Some(endpoint) = context.endpoint {
        provider(endpoint, launch);
    }
    let tools = &settings.tools;
    let for_harness = json!({
        "read-only": tools.read_only, "bash": tools.shell(), "edit": tools.edits(),
        "web-fetch": tools.fetches(), "web-search": tools.searches(),
        "bare": settings.bare, "effort": context.effort, "agent": settings.agent,
        "max-continuations": settings.max_continuations,
    });
    launch.set("TOLLGATE_ENGINE_SETTINGS", for_harness);

    if let Some(plugins) = &behaviors.plugins {
        if let Some(directory) = &plugins.directory {
            copy_folders(context, launch, context.plugins, directory);
        }
        for plugin in context.plugins.iter().filter(|_| !plugins.install_args.is_empty()) {
            let program = plugins.command_name.as_deref().unwrap_or(context.program);
            launch.setup.push([&[program.to_owned()], &*plugins.install_args, std::slice::from_ref(plugin)].concat());
        }
    }
    if !settings.mcp.is_empty() {
        servers(context, launch)?;
    }
    Ok(())
}

pub(super) fn provider(endpoint: &Endpoint, launch: &mut Launch) {
    launch.set("AWF_REFLECT_ENABLED", 1);
    launch.set("GH_AW_LLM_PROVIDER", if endpoint.api == Api::Copilot { "github" } else { endpoint.api.name });
    if endpoint.api == Api::Copilot {
        launch.set("GITHUB_COPILOT_BASE_URL", endpoint.origin());
    }
    // To an engine with no adapter, Copilot is one more server of OpenAI's API.
    let api = if endpoint.api == Api::Copilot { Api::OpenAi } else { endpoint.api };
    launch.set(api.clients.url_variables[0], endpoint.origin() + api.clients.url_path);
    launch.set(api.key_variable(), &endpoint.placeholder);
}

fn servers(context: &Context<'_>, launch: &mut Launch) -> Result<(), Diagnostic> {
    let behaviors = &context.definition.behaviors;
    let servers = mcp_servers(context, |server, entry| {
        entry["type"] = if entry["url"].is_null() { "stdio" } else { "http" }.into();
        if let Some(tools) = server.only() {
            entry["tools"] = tools.into();
        }
    });
    let servers = json!({ "mcpServers": servers });
    let mut path = launch.file("mcp.json", &servers);
    let wanted = behaviors.mcp.as_ref();
    let target = wanted.and_then(|mcp| mcp.config_path.as_deref()).map(|path| locate(context, path));
    if let Some(script) = wanted.and_then(|mcp| mcp.config_adapter.as_ref()) {
        let script = launch.file("mcp-adapter.cjs", script);
        let (input, workspace) = (format!("MCP_GATEWAY_OUTPUT={path}"), format!("GITHUB_WORKSPACE={}", context.folder));
        launch.step(["env", &input, &workspace, "MCP_GATEWAY_DOMAIN=127.0.0.1", "node", &script]);
        launch.touched.extend(target.clone().filter(|target| !target.starts_with(context.home)));
    } else if let Some(target) = &target {
        let content = merged(context, target, servers)?;
        place(context, launch, target, content);
    }
    path = target.unwrap_or(path);
    launch.set(behaviors.execution.mcp_config_env_var.as_deref().unwrap_or("GH_AW_MCP_CONFIG"), &path);
    if let Some(flag) = &behaviors.execution.mcp_config_flag {
        launch.args([flag, &path]);
    }
    Ok(())
}

/// Runs before the other steps, since an MCP adapter may add to the same file.
pub(super) fn config_file(context: &Context<'_>, launch: &mut Launch) -> Result<(), Diagnostic> {
    let Some(file) = &context.definition.behaviors.config_file else { return Ok(()) };
    let target = locate(context, &file.path);
    if let Some(staged) = launch.files.get_mut(&staging_path(&target)) {
        let mut both = json_of(&file.path, &file.content)?;
        merge(&mut both, json_of(&file.path, staged)?);
        *staged = both.to_string();
        return Ok(());
    }
    let content = match file.merge_strategy {
        Some(MergeStrategy::JsonMerge) => merged(context, &target, json_of(&file.path, &file.content)?)?,
        None => format!("{}\n", file.content),
    };
    let later = std::mem::take(&mut launch.setup);
    place(context, launch, &target, content);
    launch.setup.extend(later);
    Ok(())
}

fn json_of(path: &str, text: &str) -> Result<Value, Diagnostic> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| Diagnostic::new(format!("{path} cannot be merged, since it is not plain JSON: {error}")))
}

/// `ours`, on top of the workspace's own file. That file has no say where it could undo a restriction.
fn merged(context: &Context<'_>, path: &str, ours: Value) -> Result<String, Diagnostic> {
    let theirs = (context.existing)(path).filter(|text| !context.settings.restricted() && !text.trim().is_empty());
    let mut all = theirs.map_or(Ok(json!({})), |text| json_of(path, &text))?;
    merge(&mut all, ours);
    Ok(all.to_string())
}

pub(super) fn locate(context: &Context<'_>, path: &str) -> String {
    match path.strip_prefix("~/") {
        Some(rest) => format!("{}/{rest}", context.home),
        None => format!("{}/{}", context.folder, path.trim_start_matches("./")),
    }
}

fn staging_path(target: &str) -> String {
    format!("{}/staged{target}", super::FOLDER)
}

/// The copy is made inside the sandbox, where a link in the workspace can lead nowhere.
fn place(context: &Context<'_>, launch: &mut Launch, target: &str, content: String) {
    let staged = staging_path(target);
    launch.files.insert(staged.clone(), content.clone());
    if target.starts_with(context.home) || !context.settings.tools.read_only {
        launch.step(["sh", "-c", r#"mkdir -p "${2%/*}" && cat "$1" >"$2""#, "sh", &staged, target]);
        launch.touched.extend((!target.starts_with(context.home)).then(|| target.to_owned()));
    } else {
        launch.files.insert(target.to_owned(), content);
    }
}

fn copy_folders(context: &Context<'_>, launch: &mut Launch, folders: &[String], directory: &str) {
    let directory = locate(context, directory);
    for folder in folders {
        let target = format!("{directory}/{}", folder.rsplit('/').next().unwrap_or(folder));
        if target != *folder {
            launch.step(["sh", "-c", r#"mkdir -p "$2" && cp -R "$1/." "$2""#, "sh", folder, &target]);
            launch.touched.extend((!target.starts_with(context.home)).then_some(target));
        }
    }
}
