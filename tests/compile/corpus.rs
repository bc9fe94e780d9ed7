//! Public workflows from `../shared/data/workflows`, held to actionlint and zizmor.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tollgate_compiler::{Loaded, Step};
use tollgate_policy::{Catalogue, Policy};

use super::{compile, project, yaml};
use crate::support::{Tollgate, assert_github_parses, tool};

const REQUIRED: &str = "required/.github/workflows";
const PUBLIC: [&str; 4] = [
    "githubnext__agentics/workflows",
    "githubnext__agentics/.github/workflows",
    "github__awesome-copilot/workflows",
    "github__awesome-copilot/.github/workflows",
];

/// GitHub added these after actionlint's last release.
const NEWER_THAN_ACTIONLINT: &str = "unknown permission scope \"copilot-requests\"|key \"cache-mode\"";

fn shared(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data").join(path)
}

struct Compiled {
    project: Tollgate,
    /// Each lock, with its workflow's frontmatter.
    locks: Vec<(PathBuf, Value)>,
}

fn compiled(folder: &str, flags: &str) -> Compiled {
    let project =
        Tollgate::new().file(".github/tollgate.toml", "").env("TOLLGATE_ECOSYSTEMS", shared("ecosystems.json"));
    let mut copy = project.outside("cp");
    copy.args(["-R", "--no-preserve=mode"]).arg(shared("workflows").join(folder)).arg(".github/workflows");
    project.start(copy).wait().succeeded();
    finish(project, flags)
}

fn finish(project: Tollgate, flags: &str) -> Compiled {
    let results = compile(&project, &format!("--offline --validate --json {flags}")).succeeded().stdout_json();
    let with_source = |result: &Value| {
        let lock = project.workspace().join(result["compiled_file"].as_str()?);
        let source = fs::read_to_string(lock.with_file_name(result["workflow"].as_str()?)).unwrap();
        Some((lock, yaml(source[3..].split_once("\n---").unwrap().0)))
    };
    Compiled { locks: results.as_array().unwrap().iter().filter_map(with_source).collect(), project }
}

impl Compiled {
    /// The author's scripts, steps and triggers are not the compiler's to answer for.
    fn lint(&self) {
        assert_github_parses(&self.project, &self.workflow_files());
        let mut actionlint = self.project.outside(tool("actionlint/bin/actionlint"));
        actionlint.args(["-shellcheck=", "-ignore", NEWER_THAN_ACTIONLINT]).args(self.workflow_files());
        self.project.start(actionlint).wait().succeeded();

        let mut zizmor = self.project.outside(tool("linters/bin/zizmor"));
        zizmor.args(["--offline", "--format=json", "--no-exit-codes"]).args(self.workflow_files());
        for finding in self.project.start(zizmor).wait().succeeded().stdout_json().as_array().unwrap() {
            let places = finding["locations"].as_array().unwrap();
            let place = &places.iter().find(|place| place["symbolic"]["kind"] == "Primary").unwrap()["symbolic"];
            let (lock, frontmatter) =
                self.locks.iter().find(|(lock, _)| place["key"].to_string().contains(lock.to_str().unwrap())).unwrap();
            let key = |index: usize| place["route"]["route"][index]["Key"].as_str().unwrap_or_default();
            let is_authors = match key(0) {
                "on" => frontmatter["on"].get(key(1)).is_some(),
                _ => place["route"]["route"][3]["Index"].as_u64().is_some_and(|index| {
                    let step = &yaml(&fs::read_to_string(lock).unwrap())["jobs"][key(1)]["steps"][index as usize];
                    step["name"].is_string()
                        || step["uses"].as_str().is_some_and(|uses| frontmatter.to_string().contains(uses))
                }),
            };
            assert!(is_authors, "{finding:#}");
        }
    }

    fn workflow_files(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.project.workspace().join(".github/workflows"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        files.filter(|file| file.extension().is_some_and(|extension| extension == "yml")).collect()
    }
}

fn read_back(lock: &Path) -> Loaded {
    let lock = yaml(&fs::read_to_string(lock).unwrap());
    let env = |name: &str| Some(lock["env"][name].as_str().unwrap_or_default().to_owned());
    Loaded::from_env(Step::Agent, &env).unwrap()
}

/// Worked out from the format's rules, without the compiler.
fn meant_by(frontmatter: &Value, engines_hosts: &[&str]) -> Value {
    let catalogue = Catalogue::parse(&fs::read(shared("ecosystems.json")).unwrap()).unwrap();
    let listed = frontmatter["network"]["allowed"].as_array().cloned().unwrap_or(vec!["defaults".into()]);
    let playwright = frontmatter["tools"].get("playwright").map(|_| "playwright");
    let entries = listed.iter().map(|entry| entry.as_str().unwrap()).chain(playwright);
    let (named, ecosystems): (BTreeSet<_>, BTreeSet<_>) = entries.partition(|entry| entry.contains('.'));
    let is_named = |host: &&str| {
        named.iter().any(|name| format!(".{host}").ends_with(&format!(".{}", name.trim_start_matches("*."))))
    };
    let download = ecosystems.iter().flat_map(|name| catalogue.hosts(name).unwrap());
    let download = download.chain(engines_hosts.iter().copied()).filter(|host| !is_named(host));
    let is_claude = frontmatter["engine"] == "claude" || frontmatter["engine"]["id"] == "claude";
    let on_copilot = !is_claude || frontmatter["model"].as_str().is_some_and(|model| model.starts_with("copilot/"));
    json!({
        "network": {"allow": named, "download": BTreeSet::from_iter(download)},
        "budget": {
            "max-turns": frontmatter["max-turns"].as_i64().or(frontmatter["engine"]["max-turns"].as_i64()).unwrap_or(500),
            "max-ai-credits": frontmatter["max-ai-credits"].as_f64().unwrap_or(1000.0),
        },
        "providers": {if on_copilot { "copilot" } else { "anthropic" }: {}},
    })
}

fn assert_policy(lock: &Path, meant: Value) {
    let policy = read_back(lock).policy;
    assert_eq!(policy, serde_json::from_value(meant).unwrap(), "{}", lock.display());
    Policy::from_toml(&policy.to_toml()).unwrap();
}

fn lines(lock: &Path) -> usize {
    fs::read_to_string(lock).unwrap().lines().count()
}

#[test]
#[ignore = "needs ../shared, actionlint and zizmor"]
fn the_required_workflows_compile_strictly_into_short_clean_locks() {
    let required = compiled(REQUIRED, "--strict");
    assert_eq!(required.locks.len(), 4);
    required.lint();
    for (lock, frontmatter) in &required.locks {
        let own_hosts = ["github.com", "raw.githubusercontent.com", "opencode.ai", "models.dev"];
        assert_policy(lock, meant_by(frontmatter, if frontmatter["engine"] == "opencode" { &own_hosts } else { &[] }));
        assert!(lines(lock) < 150, "{}", lock.display());
    }
}

#[test]
#[ignore = "needs ../shared, actionlint and zizmor"]
fn public_workflows_compile_into_short_clean_locks_with_their_own_policy() {
    let mut lengths = Vec::new();
    for folder in PUBLIC {
        let public = compiled(folder, "");
        public.lint();
        for (lock, frontmatter) in &public.locks {
            assert_policy(lock, meant_by(frontmatter, &[]));
            lengths.push(lines(lock));
        }
    }
    lengths.sort_unstable();
    println!("median {} lines, longest {}", lengths[lengths.len() / 2], lengths[lengths.len() - 1]);
    assert_eq!(lengths.len(), 69);
    assert!(lengths[lengths.len() / 2] < 200);
}

#[test]
#[ignore = "needs ../shared"]
fn each_sample_engine_definition_can_be_imported() {
    for name in ["aider", "crush", "cursor", "deepseek-harness", "kiro", "opencode", "pydantic"] {
        let definition = fs::read(shared(&format!("workflows/engine-definitions/{name}.md"))).unwrap();
        let project = project("imports: [shared/engine.md]").file(".github/workflows/shared/engine.md", definition);
        let compiled = finish(project.env("TOLLGATE_ECOSYSTEMS", shared("ecosystems.json")), "");
        assert!(read_back(&compiled.locks[0].0).plan.engine.definition().unwrap().id.starts_with(&name[..4]));
    }
}

#[test]
#[ignore = "needs actionlint and zizmor"]
fn every_kind_of_generated_job_passes_the_linters_in_each_placement() {
    let pinned = format!("example.com/tollgate@sha256:{}", "a".repeat(64));
    for proxy in [
        String::new(),
        format!("placement = 'sidecar'\nimage = '{pinned}'"),
        "placement = 'shared'\nurl = 'https://a.example'".into(),
    ] {
        let project = Tollgate::new().file(".github/tollgate.toml", format!("[proxy]\n{proxy}"));
        let project = project.file(".github/workflows/all.md", include_str!("everything.md"));
        let worker =
            "---\non: {workflow_call: {inputs: {topic: {type: string}}}}\nsafe-outputs: {create-issue: }\n---\nGo.";
        finish(project.file(".github/workflows/worker.md", worker), "").lint();
    }
}
