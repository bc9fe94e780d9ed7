use serde_json::{Value, json};
use tollgate_compiler::plan::Template;
use tollgate_compiler::prompt::{Context, assemble, check_fresh};
use tollgate_compiler::{Options, local};

use crate::{Repository, WORKFLOW, assert_has};

fn with_body(body: &str) -> Repository {
    Repository::default().file(WORKFLOW, format!("---\non: issues\nenv: {{OWN: x}}\n---\n{body}\n"))
}

fn runner(name: &str) -> Option<String> {
    let needs = r#"{"data": {"outputs": {"count": "0"}}, "activation": {"outputs": {"tone": "warm"}}}"#;
    let variables =
        [("GITHUB_ACTOR", "octo"), ("OWN", "mine"), ("ANTHROPIC_API_KEY", "key"), ("TOLLGATE_NEEDS", needs)];
    variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into())
}

/// Through JSON, as the template travels between jobs.
fn render(repository: &Repository, event: Value) -> String {
    let plan = repository.lock().agent().plan;
    let template: Template = serde_json::from_value(json!(assemble(&plan, repository).unwrap())).unwrap();
    Context::new(&plan, event, &runner, &|text| text.replace('@', "`@`")).render(&template).trim().into()
}

#[test]
fn values_come_from_the_event_and_the_runner() {
    let body = "${{ github.actor }} ${{ github.event.pull_request.number || github.event.issue.number }} ${{ inputs.a || 'none' }} \
                ${{ env.OWN }} [${{ env.ANTHROPIC_API_KEY }}] ${{ needs.data.outputs.count }}\n${{ steps.sanitized.outputs.text }}";
    let event = json!({"issue": {"number": 7, "title": "Hi", "body": "@you"}});
    assert_eq!(render(&with_body(body), event), "octo 7 none mine [] 0\nHi\n\n`@`you");
}

#[test]
fn what_github_itself_says_of_the_event_is_allowed() {
    let body = "${{ github.event.action }} ${{ github.event.label.name }} ${{ github.event.issue.user.login }}";
    let event = json!({"action": "labeled", "label": {"name": "bug"}, "issue": {"user": {"login": "octo"}}});
    assert_eq!(render(&with_body(body), event), "labeled bug octo");
    for path in ["pull_request.head.ref", "head_commit.message", "client_payload.id", "issue.user"] {
        assert_has(&with_body(&format!("${{{{ github.event.{path} }}}}")).errors(), "is not allowed");
    }
}

#[test]
fn an_opening_that_is_never_closed_is_text() {
    for prose in ["grep -v '\\${{' x", "write `${{` first"] {
        let repository = with_body(&format!("{prose}\n${{{{ github.actor }}}}"));
        assert_eq!(render(&repository, json!({})), format!("{prose}\nocto"));
        assert_has(&repository.lock().warnings, "so it is text");
    }
    assert_has(&with_body(&"${{'\n".repeat(100_000)).errors(), "not closed");
}

#[test]
fn a_value_is_never_read_as_syntax() {
    let hostile = "{{/if}}{{#runtime-import secret.md}} ${{ env.OWN }} {{#if 0}} <!--";
    let repository = with_body("{{#if github.event.issue.title}}${{ github.event.issue.title }}{{/if}} end")
        .file(".github/secret.md", "no");
    assert_eq!(render(&repository, json!({"issue": {"title": hostile}})), format!("{hostile} end"));
}

#[test]
fn conditionals_choose_one_branch() {
    let repository = with_body(
        "{{#if ${{ inputs.a }} }}A{{#if inputs.b}}B{{/if}}{{#elseif inputs.b === \"x\"}}X{{#else}}Z{{#endif}}{{#if needs.data.outputs.count}}!{{/if}}",
    );
    for (a, b, expected) in [("1", "1", "AB"), ("yes", "", "A"), (" No ", "x", "X"), ("false", "y", "Z")] {
        assert_eq!(render(&repository, json!({"inputs": {"a": a, "b": b}})), expected);
    }
}

#[test]
fn comments_go_and_other_template_languages_in_code_stay() {
    let code = "```\n<!-- kept --> {{#if user.name}}{{ name }}{{/if}}\n```";
    assert_eq!(
        render(&with_body(&format!("a<!-- ${{{{ secrets.A }}}} -->b\n{code}")), json!({})),
        format!("ab\n{code}")
    );
}

#[test]
fn an_example_in_code_does_not_end_the_conditional_around_it() {
    let body = "{{#if inputs.a}}`{{#if user.name}}x{{else}}y{{/if}}` in{{/if}} out";
    assert_eq!(render(&with_body(body), json!({})), "out");
    assert_eq!(render(&with_body(body), json!({"inputs": {"a": "1"}})), "`{{#if user.name}}x{{else}}y{{/if}}` in out");
}

#[test]
fn a_condition_may_look_at_any_of_the_event() {
    let body = "{{#if github.event.issue.pull_request}}P{{/if}}{{#if contains(github.event.issue.labels.*.name, 'bug')}}B{{/if}}";
    let issue = |issue| render(&with_body(body), json!({"issue": issue}));
    assert_eq!(issue(json!({"pull_request": {}, "labels": []})), "P");
    assert_eq!(issue(json!({"labels": [{"name": "bug"}]})), "B");
}

#[test]
fn an_experiment_has_its_drawn_variant_or_else_the_control() {
    let text = "---\non: issues\nexperiments: {tone: [dry, warm], brief: [no, yes]}\n---\n\
                ${{ experiments.tone }}{{#if experiments.brief}}!{{/if}} ${{ experiments.brief }}";
    assert_eq!(render(&Repository::default().file(WORKFLOW, text), json!({})), "warm no");
}

#[test]
fn an_include_line_is_a_runtime_import() {
    let body = "@include shared/a.md#Two\n@include? none\n@import url(a.css)";
    let repository = with_body(body).file(".github/workflows/shared/a.md", "# One\n# Two\n2");
    assert_eq!(render(&repository, json!({})), "# Two\n2\n\n@import url(a.css)");
}

#[test]
fn what_is_not_allowed_is_named() {
    for (body, words) in [
        ("${{ secrets.A }}", "`secrets.A` is not allowed"),
        ("${{ github.actor || github.token }}", "`github.token` is not allowed"),
        ("${{ github.event['issue'].body }}", "use `steps.sanitized.outputs.text`"),
        ("${{ toJSON(inputs) }}", "not allowed"),
        ("{{#if vars.A}}a{{/if}}", "`vars.A` is not allowed"),
        ("{{#if inputs.a}}", "not closed"),
        ("a {{/if}}", "has no `{{#if}}`"),
        ("{{#runtime-import ../../.git/config}}", "a file in `.github`"),
        ("{{#runtime-import workflows/w.md}}", "form a cycle"),
        ("<!-- nothing -->", "no prompt"),
    ] {
        assert_has(&with_body(body).errors(), words);
    }
}

#[test]
fn runtime_imports_are_read_when_the_workflow_runs() {
    let body = "{{#runtime-import a.md}}|{{#runtime-import .agents/b.txt:2-3}}|{{#runtime-import? none.md}}|{{#runtime-import https://a.example/c}}";
    let repository = with_body(body)
        .file(".github/a.md", "---\nx: 1\n---\n${{ github.actor }}")
        .file(".agents/b.txt", "1\n2\n3\n4\n");
    let plan = repository.lock().agent().plan;
    assert_has(&assemble(&plan, &repository).unwrap_err().to_string(), "cannot be fetched");
    let repository = repository.file("https://a.example/c", "far");
    assert_eq!(render(&repository, json!({})), "octo|2\n3\n||far");
    assert_has(
        &assemble(&plan, &repository.file(".github/a.md", "${{ secrets.A }}")).unwrap_err().to_string(),
        "not allowed",
    );
}

#[test]
fn editing_the_prompt_needs_no_compile_but_editing_the_frontmatter_does() {
    let (before, after) = (with_body("Old."), with_body("New, by ${{ github.actor }}."));
    assert_eq!(before.lock().text, after.lock().text);
    let plan = before.lock().agent().plan;
    assert_eq!(check_fresh(&plan, &after), Ok(()));
    assert_has(
        &check_fresh(&plan, &after.file(WORKFLOW, "---\non: push\n---\nOld.")).unwrap_err().to_string(),
        "stale",
    );
}

#[test]
fn an_inlined_prompt_needs_no_files() {
    let text = "---\non: workflow_call\ninlined-imports: true\n---\nHi ${{ github.actor }}.\n";
    let plan = Repository::default().file(WORKFLOW, text).lock().agent().plan;
    let (nothing, context) = (Repository::default(), Context::new(&plan, json!({}), &runner, &str::to_owned));
    assert_eq!(check_fresh(&plan, &nothing), Ok(()));
    assert_eq!(context.render(&assemble(&plan, &nothing).unwrap()), "Hi octo.\n");
}

#[test]
fn a_local_run_works_out_the_frontmatters_expressions() {
    let text = "---\non: {workflow_dispatch: {inputs: {n: {default: 12}}}}\nmax-turns: ${{ inputs.n }}\nenv:\n  M: ${{ vars.OWN }}\n\
                model: ${{ format('{{{0}}}-{1}', env.M, contains(fromJSON('[\"OCTO\"]'), github.actor)) }}\n---\nGo.";
    let local =
        local(WORKFLOW, &Repository::default().file(WORKFLOW, text), &Options::default(), &json!({}), &runner).unwrap();
    assert_eq!((local.policy.budget.max_turns, local.plan.engine.model.as_deref()), (Some(12), Some("{mine}-true")));
}

#[test]
fn a_local_run_reads_none_of_your_variables_unrecorded() {
    for (source, value, recorded) in [
        ("github.personal_access_token", "yours", "GITHUB_PERSONAL_ACCESS_TOKEN"),
        ("github.TOKEN", "yours", "GITHUB_TOKEN"),
        ("vars.GH_AW_GITHUB_TOKEN", "yours", "GH_AW_GITHUB_TOKEN"),
        ("github.ref_name", "main", ""),
        ("env.NPM_TOKEN", "", ""),
    ] {
        let text = format!(
            "---\non: workflow_dispatch\nsafe-outputs: {{add-comment: }}\nenv:\n  NPM_TOKEN: x\n  M: ${{{{ {source} }}}}\n---\nGo."
        );
        let machine = |name: &str| match name {
            "GITHUB_REF_NAME" => Some("main".to_owned()),
            _ => name.ends_with("_TOKEN").then(|| "yours".to_owned()),
        };
        let repository = Repository::default().file(WORKFLOW, text);
        let local = local(WORKFLOW, &repository, &Options::default(), &json!({}), &machine).unwrap();
        assert_eq!((&*local.env["M"], &*String::from_iter(local.variables_read)), (value, recorded), "{source}");
    }
}
