use serde_json::json;
use tollgate_compiler::plan::Launch;
use tollgate_compiler::prompt::{Context, assemble};

use crate::{Repository, assert_has, workflow};

fn prompt(repository: &Repository) -> String {
    let plan = repository.lock().agent().plan;
    Context::new(&plan, json!({}), &|_| None, &str::to_owned).render(&assemble(&plan, repository).unwrap())
}

#[test]
fn each_key_merges_by_its_own_rule() {
    let repository = workflow(
        "imports: [shared/a.md]\nnetwork: {allowed: [main.example]}\ntools: {github: {toolsets: [issues]}}\nenv: {A: main}\n\
         steps: [{run: main}]\npost-steps: [{run: main-post}]\nsafe-outputs: {add-comment: {max: 1}}\nmcp-servers: {s: {command: main}}",
    )
    .shared(
        "a",
        "imports: [b.md]\nnetwork: {allowed: [a.example]}\ntools: {github: {toolsets: [repos, issues]}}\nenv: {A: a, B: a}\nmax-ai-credits: 5\n\
         steps: [{run: a}]\npost-steps: [{run: a-post}]\nsafe-outputs: {add-comment: {max: 9}, add-labels: }\nmcp-servers: {s: {command: a}}",
        "From a.",
    )
    .shared("b", "steps: [{run: b}]\nmcp-servers: {s: {command: b}}\ntimeout-minutes: 1", "From b.");
    let (lock, loaded) = (repository.lock(), repository.lock().agent());
    assert_eq!(loaded.policy.network.allow, ["a.example", "main.example"]);
    assert_eq!(loaded.policy.budget.max_ai_credits, Some(5.0));
    assert_eq!(loaded.plan.tools.github.unwrap().toolsets, ["issues", "repos"]);
    assert!(matches!(&loaded.plan.tools.servers["s"].launch, Launch::Stdio { command, .. } if command == "a"));
    assert_eq!(json!(loaded.plan.outputs), json!({"add-comment": {"max": 1}, "add-labels": {}}));
    assert_eq!([&lock.yaml["env"]["A"], &lock.yaml["env"]["B"]], ["main", "a"]);
    let scripts = lock.steps().filter_map(|step| step["run"].as_str()).filter(|script| !script.contains(' '));
    assert_eq!(Vec::from_iter(scripts), ["b", "a", "main", "main-post", "a-post"]);
    assert_has(&lock.warnings, "`timeout-minutes` has no effect");
    assert_eq!(prompt(&repository), "From a.\n\nFrom b.\n\nDo it.\n");
}

#[test]
fn conflicts_and_missing_files_are_errors() {
    let both = |frontmatter| {
        workflow("imports: [shared/a.md, shared/b.md]").shared("a", frontmatter, "").shared("b", frontmatter, "")
    };
    for (one, other) in
        [("env: {A: 1}", "env: {A: 2}"), ("safe-outputs: {add-comment: }", "safe-outputs: {add-comment: {max: 2}}")]
    {
        both(one).lock();
        assert_has(&both(one).shared("b", other, "").errors(), "set by two imports");
    }
    assert_has(&both("services: {db: {image: x}}").errors(), "defined twice");
    let narrow = workflow("imports: [shared/a.md]\npermissions: {}").shared("a", "permissions: {issues: read}", "");
    assert_has(&narrow.errors(), "this import needs `issues: read`");
    assert_has(&both("imports: [a.md, b.md]").errors(), "imports form a cycle");
    assert_has(&both("tools: {zzz: }").errors(), "shared/a.md:2:9");
    assert_has(&workflow("imports: [shared/c.md]").errors(), "there is no file .github/workflows/shared/c.md");
    assert_has(&workflow("imports: [../../README.md]").file("README.md", "").errors(), "outside `.github`");
    assert_has(&workflow("imports: [a/b/../../x.md@main]").errors(), "a remote import is written");
}

#[test]
fn a_section_or_an_optional_file_can_be_imported() {
    let repository = workflow("imports: ['shared/a.md#Two', 'shared/none.md?']").shared(
        "a",
        "",
        "# One\n1\n## Two\n```\n# no\n```\n## Three\n3",
    );
    assert_eq!(prompt(&repository), "## Two\n```\n# no\n```\n\nDo it.\n");
}

#[test]
fn inputs_are_checked_and_fill_the_frontmatter_and_the_body() {
    let given = |with: &str| {
        let schema = "import-schema: {hosts: {type: array, required: true}, tone: {type: choice, options: [dry, warm], default: dry}}\n\
                      network:\n  allowed: ${{ github.aw.import-inputs.hosts }}";
        workflow(&format!("network: {{}}\nimports: [{{uses: shared/a.md, with: {with}}}]")).shared(
            "a",
            schema,
            "Be ${{ github.aw.import-inputs.tone }}.",
        )
    };
    assert_eq!(given("{hosts: [a.example]}").lock().agent().policy.network.allow, ["a.example"]);
    assert_eq!(prompt(&given("{hosts: []}")), "Be dry.\n\nDo it.\n");
    assert_has(&given("{}").errors(), "needs the input `hosts`");
    assert_has(&given("{hosts: [], tone: loud}").errors(), "one of dry, warm");
    assert_has(&given("{hosts: [], other: 1}").errors(), "no input `other`");
}

#[test]
fn an_input_reaches_a_step_in_a_form_that_actions_takes() {
    let import = "steps:\n  - if: github.aw.import-inputs.loud && vars.A\n    run: a\n    env:\n      \
                  LIST: ${{ github.aw.import-inputs.list }}\n      KEY: ${{ github.aw.import-inputs.key || 'none' }}";
    let with = "{loud: true, list: [a, b], key: '${{ secrets.K }}'}";
    let lock = workflow(&format!("imports: [{{uses: shared/a.md, with: {with}}}]")).shared("a", import, "").lock();
    let step = lock.steps().find(|step| step["run"] == "a").unwrap();
    assert_eq!(step["if"], "true && vars.A");
    assert_eq!(step["env"], json!({"LIST": r#"["a","b"]"#, "KEY": "${{ (secrets.K) || 'none' }}"}));
    // The agent's step has it only to refuse outputs that hold it.
    let env = lock.step("agent")["env"].as_object().unwrap();
    let holders = env.iter().filter(|(_, value)| value.to_string().contains("secrets.K"));
    assert_eq!(Vec::from_iter(holders.map(|(name, _)| name)), ["TOLLGATE_SECRETS"]);
}

#[test]
fn an_imported_engine_brings_its_hosts_and_its_secret_stays_outside() {
    let definition = "engine:\n  id: own\n  auth: [{role: api-key, secret: OWN_KEY}]\n  behaviors:\n    \
                      network: {defaults: [api.own.example]}\n    execution: {command-name: own}";
    let lock = workflow("engine: own\nnetwork: {}\nimports: [shared/own.md]").shared("own", definition, "").lock();
    let loaded = lock.agent();
    assert_eq!(loaded.policy.network.allow, ["api.own.example"]);
    assert_eq!(json!(loaded.policy.credentials)[0]["hosts"], json!(["api.own.example"]));
    assert!(loaded.plan.engine.env.is_empty());
    assert_eq!(lock.step("agent")["env"]["OWN_KEY"], "${{ secrets.OWN_KEY }}");
}

#[test]
fn an_import_never_widens_a_token_that_the_workflow_is_silent_about() {
    let lock = workflow("imports: [shared/a.md]").shared("a", "permissions: {issues: read}", "").lock();
    assert!(lock.job("agent")["permissions"]["issues"].is_null());
    assert_has(&lock.warnings, "which the agent's job does not get");
}

#[test]
fn remote_paths_that_differ_by_a_slash_do_not_share_a_cache_file() {
    let commit = "0123456789abcdef0123456789abcdef01234567";
    let cached = |path: &str| {
        workflow(&format!("imports: [acme/kit/{path}@{commit}]"))
            .file(&format!(".github/aw/imports/acme/kit/{commit}/a_b.md"), "From a folder.")
    };
    cached("a/b.md").lock();
    assert!(cached("a_b.md").errors().contains("a_b.md"));
}
