//! `tollgate init`: sets up a repository. It never replaces a file.

#[cfg(test)]
mod address;

use std::path::Path;

use clap::builder::PossibleValuesParser;
use tollgate_compiler::{Files, SETUP_FILE};
use tollgate_engines::{BUILT_IN, DEFAULT_ENGINE};
use tollgate_runner::Failure;
use tollgate_runner::engine::quote;
use tollgate_runner::print;
use tollgate_runner::repository::{Checkout, WORKFLOWS};

use crate::compile;

/// `URL#COMMIT`, or empty if the build could not tell.
const BUILT_FROM: &str = env!("TOLLGATE_BUILT_FROM");
const SCHEMA_FILE: &str = ".github/aw/workflow.schema.json";
const ATTRIBUTES_FILE: &str = ".gitattributes";
const ATTRIBUTES: &str = ".github/workflows/*.lock.yml linguist-generated=true merge=ours";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The example's engine
    #[arg(long, short, default_value = DEFAULT_ENGINE, value_parser = PossibleValuesParser::new(BUILT_IN))]
    engine: String,
    /// gh-aw's flag. No MCP set-up is ever written
    #[arg(long, hide = true)]
    no_mcp: bool,
}

pub(crate) fn run(args: &Args) -> Result<u8, Failure> {
    let checkout = Checkout::around(Path::new("."))?;
    let read = |path: &str| checkout.read(path).map_err(Failure::usage);
    let write = |path: &str, content: &[u8]| checkout.write(path, content).map(|()| eprintln!("wrote {path}"));

    let mut attributes = read(ATTRIBUTES_FILE)?.unwrap_or_default();
    if !String::from_utf8_lossy(&attributes).contains("*.lock.yml") {
        attributes.extend(attributes.last().filter(|last| **last != b'\n').map(|_| b'\n'));
        attributes.extend(ATTRIBUTES.bytes().chain([b'\n']));
        write(ATTRIBUTES_FILE, &attributes)?;
    }
    if read(SETUP_FILE)?.is_none() {
        write(SETUP_FILE, setup(BUILT_FROM).as_bytes())?;
    }
    if read(SCHEMA_FILE)?.is_none() {
        write(SCHEMA_FILE, include_bytes!("schema.json"))?;
    }
    let example = format!("{WORKFLOWS}/triage.md");
    if read(&example)?.is_some() {
        return print(&format!("{example} is already there. `tollgate compile` updates its lock.\n")).map(|()| 0);
    }
    write(&example, include_str!("triage.md").replace("ENGINE", &args.engine).as_bytes())?;
    let workflows = vec![checkout.root.join(&example)];
    let status = compile::run(&compile::Args { workflows, approve: true, ..compile::Args::default() })?;

    let secret = match args.engine.as_str() {
        "claude" => "ANTHROPIC_API_KEY",
        "codex" => "OPENAI_API_KEY",
        "gemini" => "GEMINI_API_KEY",
        _ => "COPILOT_GITHUB_TOKEN",
    };
    let chosen = read(SETUP_FILE)?.unwrap_or_default();
    let has_source =
        String::from_utf8_lossy(&chosen).lines().any(|line| line.starts_with("commit") || line.starts_with("sha256"));
    let source =
        if has_source { format!("Check that runners can reach the source in {SETUP_FILE}.") } else { hosting()? };
    print(&format!(
        "\nNext:\n  1. {source}\n  2. Add the key: gh secret set {secret}\n  \
         3. Commit .github and {ATTRIBUTES_FILE}, push, and open an issue.\n"
    ))?;
    Ok(status)
}

fn setup(built_from: &str) -> String {
    let blank = include_str!("tollgate.toml");
    let Some((url, commit)) = built_from.split_once('#') else { return blank.into() };
    blank
        .replace("# git = \"\"", &format!("git = \"{url}\""))
        .replace("# commit = \"\"", &format!("commit = \"{commit}\""))
}

/// The commands that put this very binary where runners can download it.
fn hosting() -> Result<String, Failure> {
    if !cfg!(target_os = "linux") {
        return Ok(format!("In {SETUP_FILE}, say where runners get Tollgate, then run `tollgate compile`."));
    }
    let binary = quote(&std::env::current_exe().map_err(Failure::internal)?.to_string_lossy());
    let tag = concat!("tollgate-", env!("CARGO_PKG_VERSION"));
    Ok(format!(
        "Say where runners get Tollgate: in {SETUP_FILE}, or by hosting this binary. Runners download it with no\n     \
         token, so if this repository is private, give the first two commands `--repo` and a public one.\n       \
         gh release create {tag} {binary} --latest=false --notes 'For agentic workflows'\n       \
         url=$(gh release view {tag} --json assets --jq '.assets[0].url')\n       \
         gh variable set TOLLGATE_SOURCE --body \"$url#$(sha256sum <{binary} | cut -c1-64)\""
    ))
}

#[test]
fn a_known_source_is_filled_in() {
    let filled = setup("https://example.com/a/b#1234");
    assert!(filled.contains("\ngit = \"https://example.com/a/b\"") && filled.contains("\ncommit = \"1234\""));
}
