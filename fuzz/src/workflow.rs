//! A workflow's Markdown, and its agent's GraphQL.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tollgate_compiler::prompt::{Context, assemble};
use tollgate_compiler::{CompileResult, Diagnostic, Files, Host, Options, Plan, compile, local};
use tollgate_outputs::Config;
use tollgate_policy::Catalogue;
use tollgate_workflow::github::{Field, parse_query};

use crate::assert_fit_for_a_terminal;

const WORKFLOW: &str = ".github/workflows/w.md";
const IMPORT: &str = ".github/workflows/shared.md";
const FRONTMATTER: &[u8] = b"---\non: issues\n---\n";

/// The workflow, and after a form feed the one file that it can import.
struct Repository<'a>(&'a [u8]);

impl Files for Repository<'_> {
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        let mut files = [WORKFLOW, IMPORT].into_iter().zip(self.0.split(|&byte| byte == b'\x0c'));
        Ok(files.find(|(own, _)| *own == path).map(|(_, content)| content.to_vec()))
    }

    fn get(&self, _: &str) -> Result<Vec<u8>, Diagnostic> {
        Err("offline".into())
    }
}

impl Host for Repository<'_> {
    fn catalogue(&self, _: &BTreeSet<String>) -> Result<Catalogue, Diagnostic> {
        Catalogue::parse(br#"{"node": ["node.example"], "python": ["python.example"]}"#).map_err(Diagnostic::new)
    }

    fn commit(&self, _: &str, _: &str) -> Result<String, Diagnostic> {
        Ok("a".repeat(40))
    }

    fn download(&self, _: &str, _: &str, _: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        Ok(None)
    }
}

pub(crate) fn frontmatter(input: &[u8]) {
    let compiled = |validate| compile(WORKFLOW, &Repository(input), &Options { validate, ..Options::default() });
    let first = compiled(false);
    first.diagnostics.iter().for_each(|diagnostic| assert_fit_for_a_terminal(&diagnostic.render()));
    let lock = match first.outcome {
        CompileResult::Lock(lock) => lock,
        CompileResult::Failed => {
            return assert!(first.diagnostics.iter().any(|it| it.is_error()), "a failure says why");
        }
        CompileResult::Component | CompileResult::Prose => return,
    };
    let second = compiled(true);
    assert!(
        matches!(&second.outcome, CompileResult::Lock(again) if again.text == lock.text),
        "{:?}",
        second.diagnostics
    );

    let yaml: Value = serde_saphyr::from_str(&lock.text).unwrap();
    for (scope, access) in yaml["jobs"]["agent"]["permissions"].as_object().unwrap() {
        assert!(access != "write" || ["id-token", "copilot-requests"].contains(&scope.as_str()), "{scope}");
    }
}

/// In a prompt and in a message alike, a value is copied and never read as syntax.
pub(crate) fn template(input: &[u8]) {
    const PLAIN: &str = "\u{e000}";
    const HOSTILE: &str = "\u{e000}{{/if}}${{ github.actor }}{workflow_name}<!--\u{e000}";
    static PLAN: LazyLock<Plan> = LazyLock::new(|| {
        let workflow = [FRONTMATTER, b"Do it."].concat();
        local(WORKFLOW, &Repository(&workflow), &Options::default(), &json!({}), &|_| None).unwrap().plan
    });
    let Some(text) = str::from_utf8(input).ok().filter(|text| !text.contains(PLAIN)) else { return };
    match assemble(&PLAN, &Repository(&[FRONTMATTER, input].concat())) {
        Ok(template) => {
            let render = |title: &str| {
                Context::new(&PLAN, json!({"issue": {"title": title}}), &|_| None, &str::to_owned).render(&template)
            };
            assert_eq!(render(HOSTILE), render(PLAIN).replace(PLAIN, HOSTILE));
        }
        Err(message) => assert_fit_for_a_terminal(&message.to_string()),
    }

    let (config, _) = Config::from_frontmatter(&json!({"messages": {"run-failure": text}}));
    let context = tollgate_outputs::Context::new("w", json!({}), &|_| None);
    let fill = |status| config.message("run-failure", &context, &[("status", status)]);
    assert_eq!(fill(HOSTILE), fill(PLAIN).map(|message| message.replace(PLAIN, HOSTILE)));
}

/// A query of `gh`'s has a bounded tree, which a comment does not change, and nothing can be run after it.
pub(crate) fn query(input: &[u8]) {
    fn count(fields: &[Field]) -> usize {
        fields.iter().map(|field| 1 + count(&field.selection)).sum()
    }
    let Ok(text) = str::from_utf8(input) else { return };
    let parse = |text: &str| parse_query(text, &json!({"n": 3, "s": ["a", {"b": null}]}));
    let Ok(fields) = parse(text) else { return };
    assert!(count(&fields) <= 5000);
    assert_eq!(parse(&format!("# mutation {{\n{text}\n# }}")), Ok(fields));
    assert!(parse(&format!("{text}\nmutation {{ a }}")).is_err());
}
