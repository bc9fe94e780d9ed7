//! The compiler over a repository in memory.

#![allow(clippy::unwrap_used, reason = "test code, though outside test functions")]

mod errors;
mod imports;
mod jobs;
mod old_names;
mod on_github;
mod policy;
mod prompts;
mod triggers;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tollgate_compiler::{CompileResult, Compiled, Diagnostic, Files, Host, Loaded, Options, Step, compile};
use tollgate_policy::Catalogue;

const WORKFLOW: &str = ".github/workflows/w.md";

#[derive(Default)]
struct Repository {
    files: BTreeMap<String, Vec<u8>>,
    options: Options,
}

/// A workflow with this frontmatter, which runs on dispatch unless it says otherwise.
fn workflow(frontmatter: &str) -> Repository {
    let on = if frontmatter.lines().any(|line| line.starts_with("on:")) { "" } else { "\non: workflow_dispatch" };
    Repository::default().file(WORKFLOW, format!("---\n{frontmatter}{on}\n---\nDo it.\n"))
}

impl Repository {
    fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), content.into());
        self
    }

    fn shared(self, name: &str, frontmatter: &str, body: &str) -> Self {
        self.file(&format!(".github/workflows/shared/{name}.md"), format!("---\n{frontmatter}\n---\n{body}\n"))
    }

    fn compile(&self) -> Compiled {
        compile(WORKFLOW, self, &Options { validate: true, ..self.options.clone() })
    }

    #[track_caller]
    fn lock(&self) -> Lock {
        let compiled = self.compile();
        let shown = String::from_iter(compiled.diagnostics.iter().map(|it| it.render() + "\n"));
        let CompileResult::Lock(lock) = compiled.outcome else { panic!("{shown}") };
        let mut options = serde_saphyr::Options::default();
        options.strict_booleans = true;
        Lock {
            yaml: serde_saphyr::from_str_with_options(&lock.text, options).unwrap(),
            text: lock.text,
            warnings: shown,
        }
    }

    #[track_caller]
    fn errors(&self) -> String {
        let compiled = self.compile();
        assert!(matches!(compiled.outcome, CompileResult::Failed), "{compiled:#?}");
        compiled.diagnostics.iter().filter(|it| it.is_error()).map(|it| it.render() + "\n").collect()
    }
}

impl Files for Repository {
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        Ok(self.files.get(path).cloned())
    }

    fn get(&self, https_url: &str) -> Result<Vec<u8>, Diagnostic> {
        self.files.get(https_url).cloned().ok_or("offline".into())
    }
}

impl Host for Repository {
    fn is_offline(&self) -> bool {
        true
    }

    fn list(&self, folder: &str) -> Vec<String> {
        self.files.keys().filter(|path| path.rsplit_once('/').is_some_and(|it| it.0 == folder)).cloned().collect()
    }

    fn catalogue(&self, _: &BTreeSet<String>) -> Result<Catalogue, Diagnostic> {
        Ok(Catalogue::parse(br#"{"zig": ["zig.example"], "go": ["go.example"], "playwright": ["browser.example"]}"#)
            .unwrap())
    }

    fn commit(&self, _: &str, _: &str) -> Result<String, Diagnostic> {
        Err("offline".into())
    }

    fn download(&self, _: &str, _: &str, _: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        Err("offline".into())
    }
}

struct Lock {
    text: String,
    yaml: Value,
    warnings: String,
}

impl Lock {
    fn job(&self, name: &str) -> &Value {
        &self.yaml["jobs"][name]
    }

    fn job_names(&self) -> Vec<&str> {
        self.yaml["jobs"].as_object().unwrap().keys().map(String::as_str).collect()
    }

    fn steps(&self) -> impl Iterator<Item = &Value> {
        self.yaml["jobs"].as_object().unwrap().values().filter_map(|job| job["steps"].as_array()).flatten()
    }

    /// The step that runs `tollgate workflow ARGUMENTS`.
    #[track_caller]
    fn step(&self, arguments: &str) -> &Value {
        self.steps()
            .find(|step| {
                step["run"].as_str().is_some_and(|run| run.ends_with(&format!("tollgate workflow {arguments}")))
            })
            .unwrap()
    }

    /// What that step loads, when each expression has the value given for it, or else is empty.
    #[track_caller]
    fn try_load(&self, arguments: &str, step: Step, values: &[(&str, &str)]) -> Result<Loaded, Diagnostic> {
        let own = &self.step(arguments)["env"];
        Loaded::from_env(step, &|name| {
            let text = own.get(name).or(self.yaml["env"].get(name))?.as_str()?;
            let Some(expression) = text.strip_prefix("${{ ") else { return Some(text.into()) };
            Some(values.iter().find(|(source, _)| expression.starts_with(source)).map_or("", |(_, value)| value).into())
        })
    }

    #[track_caller]
    fn agent(&self) -> Loaded {
        self.try_load("agent", Step::Agent, &[]).unwrap()
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
