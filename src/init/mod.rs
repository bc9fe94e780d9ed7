//! `tollgate init`: sets up a repository. It never replaces a file.

use std::path::Path;

use clap::builder::PossibleValuesParser;
use tollgate_compiler::{Files, SETUP_FILE};
use tollgate_engines::{BUILT_IN, DEFAULT_ENGINE};
use tollgate_runner::Failure;
use tollgate_runner::print;
use tollgate_runner::repository::Checkout;

use crate::compile::{self, WORKFLOWS};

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
        write(SETUP_FILE, include_bytes!("tollgate.toml"))?;
    }
    let example = format!("{WORKFLOWS}/triage.md");
    if read(&example)?.is_some() {
        return print(&format!("{example} is already there. `tollgate compile` updates its lock.\n")).map(|()| 0);
    }
    write(&example, include_str!("triage.md").replace("ENGINE", &args.engine).as_bytes())?;
    let workflows = vec![checkout.root().join(&example)];
    let status = compile::run(&compile::Args { workflows, approve: true, ..compile::Args::default() })?;

    let secret = match args.engine.as_str() {
        "claude" => "ANTHROPIC_API_KEY",
        "codex" => "OPENAI_API_KEY",
        "gemini" => "GEMINI_API_KEY",
        _ => "COPILOT_GITHUB_TOKEN",
    };
    print(&format!(
        "\nNext:\n  1. In {SETUP_FILE}, say where runners get Tollgate, then run `tollgate compile`.\n  \
         2. Add the key: gh secret set {secret}\n  3. Commit .github and {ATTRIBUTES_FILE}, push, and open an issue.\n"
    ))?;
    Ok(status)
}
