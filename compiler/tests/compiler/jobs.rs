use serde_json::json;
use tollgate_compiler::Step;

use crate::{assert_has, workflow};

#[test]
fn only_the_needed_jobs_are_emitted() {
    for (frontmatter, more) in [
        ("on: issues", ""),
        ("safe-outputs: {add-comment: }", "detection safe_outputs"),
        (
            "safe-outputs: {add-comment: , threat-detection: false, report-failure-as-issue: true}",
            "conclusion safe_outputs",
        ),
        ("tools: {cache-memory: true, repo-memory: true}", "detection push_repo_memory update_cache_memory"),
        ("on: {issues: , manual-approval: live}", "pre_activation"),
    ] {
        assert_eq!(workflow(frontmatter).lock().job_names().join(" "), format!("activation agent {more}").trim());
    }
}

#[test]
fn the_lock_page_shows_a_real_lock() {
    let page = include_str!("../../../docs/lock-file.md");
    let block = |language: &str| page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0;
    let lock = workflow("").file(crate::WORKFLOW, block("markdown")).lock().text;
    assert_eq!(
        lock.replace("w.md", "triage.md").replace(": W\n", ": Triage\n").replace(": W}", ": Triage}"),
        block("yaml")
    );
    assert!(lock.lines().count() < 150);
}

#[test]
fn the_authors_jobs_run_after_the_gates_and_on_the_right_side_of_the_agent() {
    let lock = workflow(
        "on: issues\nif: needs.gate.outputs.go == 'yes'\nsafe-outputs: {create-issue: }\njobs:\n  gate: {steps: [{run: a}]}\n  \
         data: {steps: [{run: a}]}\n  after: {needs: safe_outputs, steps: [{run: a, env: {N: '${{ needs.safe_outputs.outputs.created_issue_number }}'}}]}",
    )
    .lock();
    assert_eq!(lock.job("gate")["if"], "needs.pre_activation.outputs.activated == 'true'");
    assert_eq!(lock.job("activation")["needs"], json!(["gate", "pre_activation"]));
    assert_has(lock.job("activation")["if"].as_str().unwrap(), "needs.gate.outputs.go == 'yes'");
    assert_eq!(lock.job("data")["needs"], json!(["activation"]));
    assert_eq!(lock.job("agent")["needs"], json!(["activation", "pre_activation", "gate", "data"]));
    assert_eq!(
        lock.job("safe_outputs")["outputs"],
        json!({"created_issue_number": "${{ steps.apply.outputs.created_issue_number }}"})
    );
}

#[test]
fn a_step_under_on_can_decide_the_run() {
    let lock = workflow(
        "on: {push: , steps: [{id: check, run: a}]}\nif: needs.pre_activation.outputs.check_result == 'success'",
    )
    .lock();
    assert_eq!(lock.job("pre_activation")["outputs"]["check_result"], "${{ steps.check.outcome }}");
    assert_eq!(lock.job("pre_activation")["steps"][2]["continue-on-error"], true);
}

#[test]
fn a_custom_output_runs_only_after_detection_and_when_asked_for() {
    let lock = workflow("safe-outputs: {jobs: {send-mail: {if: vars.A || vars.B, steps: [{run: a}]}}}").lock();
    let condition = lock.job("send_mail")["if"].as_str().unwrap();
    assert_has(condition, "needs.detection.result == 'success' && contains(");
    assert_has(condition, "',send_mail,') && (vars.A || vars.B)");
    assert!(lock.job("send_mail")["env"]["GH_AW_AGENT_OUTPUT"].is_string());
    assert_eq!(lock.job("send_mail")["steps"][1]["with"]["name"], "checked");

    let lock = workflow("safe-outputs: {staged: '${{ inputs.dry }}', jobs: {mail: {steps: [{run: a}]}}}").lock();
    assert_eq!(lock.job("mail")["env"]["GH_AW_SAFE_OUTPUTS_STAGED"], "${{ inputs.dry }}");
}

#[test]
fn a_called_workflow_gets_its_inputs_secrets_and_permissions() {
    let callee = "---\non: {workflow_call: {inputs: {topic: {type: string}}}}\nengine: claude\nsafe-outputs: {create-issue: }\n---\nGo.";
    let lock = workflow("safe-outputs: {call-workflow: [worker]}").file(".github/workflows/worker.md", callee).lock();
    let job = lock.job("call-worker");
    assert_eq!(job["uses"], "./.github/workflows/worker.lock.yml");
    assert_eq!(job["permissions"], json!({"actions": "read", "contents": "read", "issues": "write"}));
    assert!(job["with"]["topic"].is_string() && job["secrets"]["ANTHROPIC_API_KEY"].is_string(), "{job}");
}

#[test]
fn an_apps_token_is_minted_with_no_more_than_the_job_needs() {
    let lock = workflow(
        "safe-outputs: {create-issue: , github-app: {app-id: '${{ vars.I }}', private-key: '${{ secrets.K }}'}}",
    )
    .lock();
    let mint = lock.steps().find(|step| step["uses"].to_string().contains("create-github-app-token")).unwrap();
    assert_eq!(
        mint["with"],
        json!({"client-id": "${{ vars.I }}", "private-key": "${{ secrets.K }}", "permission-issues": "write"})
    );
    assert_has(lock.step("apply")["env"]["TOLLGATE_OUTPUTS_TOKEN"].as_str().unwrap(), mint["id"].as_str().unwrap());
}

#[test]
fn the_authors_text_passes_through_unchanged() {
    let texts = [
        "no",
        "1.10",
        "a: b # c",
        " lead",
        "tail \n",
        "\n\n  a\n\tb\n\n",
        "*x",
        "é\u{2028}\u{85}\u{7f}",
        "'\"\\",
        "null",
        "",
        "a\r\nb",
    ];
    let steps = json!(texts.map(|text| json!({"name": text, "run": text, "env": {"A": text}})));
    let lock = workflow(&format!(
        "description: \"a\\u2028b: c\"\npre-steps: {}",
        steps.to_string().replace('\u{7f}', "\\x7f")
    ))
    .lock();
    assert_eq!(lock.job("agent")["steps"].as_array().unwrap()[2..][..texts.len()], steps.as_array().unwrap()[..]);
}

#[test]
fn actions_are_pinned_from_the_record_and_otherwise_draw_a_warning() {
    let commit = "a".repeat(40);
    let record = json!({"entries": {"acme/x@v1": {"sha": commit}}}).to_string();
    let steps = "steps: [{uses: acme/x@v1}, {uses: acme/y@v2}, {uses: actions/github-script@v9}]\nruntimes: {go: {version: 1.20}}";
    let lock = workflow(steps).file(tollgate_compiler::PINS_FILE, record).lock();
    assert_has(&lock.text, &format!("acme/x@{commit} # v1\n"));
    assert_has(&lock.text, "go-version: \"1.20\"");
    assert_has(&lock.warnings, "`acme/y@v2` is not pinned");
    assert_eq!(lock.steps().filter(|step| step["uses"].to_string().contains("@v")).count(), 1);
}

#[test]
fn a_remote_skill_is_fetched_first_and_kept_out_of_the_workspace() {
    let commit = "a".repeat(40);
    let record = json!({"entries": {"acme/kit@v1": {"sha": commit}}}).to_string();
    let lock = workflow("skills: [own, acme/kit/skills/review@v1]").file(tollgate_compiler::PINS_FILE, record).lock();
    let steps = &lock.job("agent")["steps"];
    assert_eq!([&steps[2]["with"]["repository"], &steps[2]["with"]["ref"]], ["acme/kit", &commit]);
    assert_eq!(steps[3]["run"], "mv tollgate-fetched \"$RUNNER_TEMP/tollgate-fetched-1\"");
    let loaded = lock.try_load("agent", Step::Agent, &[("runner.temp", "/t")]).unwrap();
    assert_eq!(loaded.plan.engine.skills, ["own", "/t/tollgate-fetched-1/skills/review"]);
}

#[test]
fn the_authors_scanner_finds_the_outputs_where_it_expects_them() {
    let lock =
        workflow("safe-outputs: {add-comment: , threat-detection: {engine: false, steps: [{run: scan}]}}").lock();
    let steps = &lock.job("detection")["steps"];
    assert_eq!(steps[2]["with"], json!({"name": "agent", "path": "/tmp/gh-aw/threat-detection"}));
    assert_eq!(steps[3]["run"], "scan");
}

#[test]
fn an_experiment_is_drawn_by_weight_and_read_from_the_activation_job() {
    let lock = workflow(
        "model: ${{ experiments.size }}\nexperiments:\n  size: {variants: [a, b, c], weight: [1, 0, 3], end_date: 2030-01-31}",
    )
    .lock();
    assert_eq!(lock.job("activation")["outputs"]["size"], "${{ steps.activate.outputs.size }}");
    let plan = lock.try_load("agent", Step::Agent, &[("needs.activation.outputs.size", "c")]).unwrap().plan;
    assert_eq!(plan.engine.model.as_deref(), Some("c"));
    let count = |variant, day: &str| {
        let is_drawn =
            |run: &u32| plan.activation.experiments["size"].draw(&run.to_string(), day.parse().unwrap()) == variant;
        (0..400).filter(is_drawn).count()
    };
    assert!((70..130).contains(&count("a", "2030-01-31")));
    assert_eq!((count("b", "2030-01-31"), count("a", "2030-02-01")), (0, 400));
}

#[test]
fn the_authors_step_can_edit_the_outputs_before_they_are_applied() {
    let step = "{run: edit, env: {A: '${{ steps.setup-agent-output-env.outputs.GH_AW_AGENT_OUTPUT }}', B: '${{ steps.gone.outcome }}'}}";
    let lock = workflow(&format!("safe-outputs: {{add-comment: , steps: [{step}]}}")).lock();
    let (job, file) = (lock.job("safe_outputs"), "/tmp/gh-aw/agent_output.json");
    assert_eq!(
        [&job["env"]["GH_AW_AGENT_OUTPUT"], &job["steps"][3]["env"]["A"]],
        [file, "${{ env.GH_AW_AGENT_OUTPUT }}"]
    );
    assert_has(job["steps"][2]["run"].as_str().unwrap(), &format!("agent_output.json\" {file};"));
    assert_has(job["steps"][4]["run"].as_str().unwrap(), &format!("mv {file} \"$RUNNER_TEMP"));
    assert_eq!(job["steps"][5]["id"], "apply");
    assert_has(&lock.warnings, "no step `gone`");
}

#[test]
fn outputs_can_wait_for_the_agent_to_succeed() {
    let lock = workflow("safe-outputs: {add-comment: , require-agent-success: true}").lock();
    assert_has(&lock.job("safe_outputs")["if"].to_string(), "needs.agent.result == 'success'");
}

#[test]
fn a_scanner_is_never_skipped_for_want_of_a_step_of_gh_aws() {
    let with = |condition: &str| {
        workflow(&format!("safe-outputs: {{threat-detection: {{steps: [{{if: \"{condition}\", run: scan}}]}}}}"))
    };
    assert!(!with("steps.detection_guard.outputs.run_detection == 'true'").lock().text.contains("detection_guard"));
    assert_has(&with("steps.detection_setup.outputs.ready").errors(), "has no step `detection_setup`");
}

#[test]
fn the_agent_s_step_knows_the_secrets_that_it_must_not_publish() {
    let steps = "steps: [{run: ./fetch, env: {A: '${{ secrets.FEED }}', B: '${{ secrets.BOARD }}'}}]";
    let lock = workflow(&format!("strict: false\n{steps}\nsafe-outputs: {{add-comment: }}")).lock();
    assert_eq!(lock.step("agent")["env"]["TOLLGATE_SECRETS"], "${{ secrets.BOARD }}\n${{ secrets.FEED }}");
    assert!(!workflow("").lock().text.contains("TOLLGATE_SECRETS"));
}

#[test]
fn a_collector_and_its_secret_go_to_the_agents_step_alone() {
    let (url, headers) = ("'https://otel.example'", "headers: {Authorization: '${{ secrets.OTLP }}', X-Tenant: acme}");
    for otlp in
        [format!("endpoint: {url}, {headers}"), format!("endpoint: {{url: {url}, {headers}}}, if-missing: ignore")]
    {
        let lock = workflow(&format!("observability: {{otlp: {{{otlp}}}}}")).lock();
        let env = &lock.step("agent")["env"];
        assert_eq!(env["OTEL_EXPORTER_OTLP_ENDPOINT"], "https://otel.example");
        assert_eq!(env["OTEL_EXPORTER_OTLP_HEADERS"], "Authorization=${{ secrets.OTLP }},X-Tenant=acme");
        assert_eq!(lock.text.matches("secrets.OTLP").count(), 1);
    }
}

#[test]
fn memory_is_saved_only_after_detection_even_with_no_safe_outputs() {
    let lock = workflow("on: push\ntools: {repo-memory: true}").lock();
    assert!(lock.job("push_repo_memory")["needs"].to_string().contains("detection"));
}
