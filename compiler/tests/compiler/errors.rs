use tollgate_compiler::Outcome;

use crate::{Repository, WORKFLOW, assert_has, workflow};

#[test]
fn errors_show_the_line_and_a_hint_and_several_come_at_once() {
    let expected = "\
error: unknown key `tols`
 --> .github/workflows/w.md:2:1
  |
2 | tols: {}
  | ^^^^
  |
  = help: did you mean `tools`?
error: unknown ecosystem `npm`
 --> .github/workflows/w.md:4:24
  |
4 |   allowed: [défaut.fr, npm]
";
    let errors = workflow("tols: {}\nnetwork:\n  allowed: [défaut.fr, npm]\nmax-turns: 0").errors();
    assert!(errors.starts_with(expected), "{errors}");
    assert_has(&errors, "`max-turns` must be a whole number from 1");
}

#[test]
fn an_unknown_key_is_an_error_at_any_depth() {
    for frontmatter in [
        "on: {issues: {zzz: 1}}",
        "on: {slash_command: {zzz: 1}}",
        "on: {schedule: [{cron: daily, zzz: 1}]}",
        "on: {workflow_dispatch: {inputs: {a: {zzz: 1}}}}",
        "engine: {id: claude, zzz: 1}",
        "engine: {harness: {zzz: 1}}",
        "permissions: {zzz: read}",
        "network: {zzz: 1}",
        "sandbox: {agent: {zzz: 1}}",
        "tools: {zzz: 1}",
        "tools: {edit: {zzz: 1}}",
        "tools: {github: {zzz: 1}}",
        "tools: {cache-memory: [{id: a, zzz: 1}]}",
        "mcp-servers: {a: {command: a, zzz: 1}}",
        "checkout: {zzz: 1}",
        "runtimes: {go: {zzz: 1}}",
        "steps: [{run: a, zzz: 1}]",
        "jobs: {a: {steps: [{run: a}], zzz: 1}}",
        "jobs: {agent: {zzz: 1}}",
        "safe-outputs: {add-comment: {zzz: 1}}",
        "safe-outputs: {threat-detection: {zzz: 1}}",
        "safe-outputs: {jobs: {a: {steps: [{run: a}], zzz: 1}}}",
        "concurrency: {zzz: 1}",
    ] {
        assert_has(&workflow(frontmatter).errors(), "`zzz`");
    }
}

#[test]
fn what_cannot_be_honoured_is_an_error_if_it_restricts_or_changes_the_run() {
    for frontmatter in [
        "sandbox: {agent: {runtime: gvisor}}",
        "strict: false\nsandbox: {agent: false}",
        "network: {firewall: false}",
        "mcp-servers: {a: {container: x/y}}",
        "max-tool-denials: 3",
        "experiments: {a: [b, c]}",
    ] {
        assert_has(&workflow(frontmatter).errors(), "Tollgate cannot honour");
    }
    for frontmatter in ["observability: {otlp: {}}", "tools: {qmd: {}}", "features: {cli-proxy: true}"] {
        assert_has(&workflow(frontmatter).lock().warnings, "has no effect");
    }
}

#[test]
fn strict_rules_only_warn_with_strict_false_unless_the_flag_is_given() {
    for (frontmatter, words) in [
        ("network: {allowed: [defaults, '*']}", "every public host"),
        ("env: {A: '${{ secrets.A }}'}", "the secret `A`"),
        ("engine: {env: {A: '${{ secrets.A }}'}}", "the secret `A`"),
        ("steps: [{run: 'echo ${{ secrets.A }}'}]", "the secret `A`"),
        ("steps: [{run: 'echo A=$A >> $GITHUB_ENV', env: {A: '${{ secrets.A }}'}}]", "the secret `A`"),
        ("safe-outputs: {mentions: true}", "notify anyone"),
        ("tools: {cache-memory: {scope: repo}}", "another workflow"),
    ] {
        assert_has(&workflow(frontmatter).errors(), words);
        let mut lenient = workflow(&format!("strict: false\n{frontmatter}"));
        assert_has(&lenient.lock().warnings, words);
        lenient.options.strict = true;
        assert_has(&lenient.errors(), words);
    }
}

#[test]
fn rules_that_working_files_are_older_than_fail_only_with_the_flag() {
    for (frontmatter, words) in [
        ("timeout_minutes: 5", "old name"),
        ("tools: {github: {min-integrity: none}}", "has a shell by default"),
        ("tools: {bash: false}", "without bash"),
        ("on: {workflow_run: {workflows: [a]}}", "any branch"),
    ] {
        let mut repository = workflow(frontmatter);
        assert_has(&repository.lock().warnings, words);
        repository.options.strict = true;
        assert_has(&repository.errors(), words);
    }
    assert_eq!(workflow("max-runs: 5").lock().agent().policy.budget.max_turns, Some(5));
}

#[test]
fn the_agent_can_never_write() {
    for permissions in
        ["permissions: {issues: write}", "permissions: write-all", "jobs: {agent: {permissions: {checks: write}}}"]
    {
        assert_has(&workflow(&format!("strict: false\n{permissions}")).errors(), "the agent's job cannot have");
    }
}

#[test]
fn wrong_values_name_their_cause() {
    for (frontmatter, words) in [
        ("engine: clade", "did you mean `claude`?"),
        ("engine: {id: codex, max-turns: 5}", "only Claude"),
        ("max-ai-credits: 0", "more than 0"),
        ("on: isues", "did you mean `issues`?"),
        ("on: {issues: {types: [opend]}}", "did you mean `opened`?"),
        ("on: {schedule: every 2m}", "at most every 5 minutes"),
        ("on: {schedule: [{cron: 61 * * * *}]}", "not a cron field"),
        ("if: github.actor == ", "not an expression"),
        ("name: ${{ github.actor", "not closed"),
        ("network: {allowed: ['exa mple.com']}", "exa mple.com"),
        ("runs-on: macos-latest", "needs Linux"),
        ("jobs: {a: {needs: b, steps: [{run: x}]}}", "there is no job `b`"),
        ("jobs: {a: {needs: b, steps: [{run: x}]}, b: {needs: a, steps: [{run: x}]}}", "wait for each other"),
        ("steps: [{id: agent, run: x}]", "two steps"),
        ("engine: {args: ['${{ secrets.A }}']}", "the secret `A`"),
        ("safe-outputs: {create-issue: {title-prefix: '${{ secrets.A }}'}}", "secret"),
        ("name: a\nname: b", "duplicate"),
        ("tools:\n\tbash: true", "not tabs"),
        ("on: {issues: , reaction: “eyes”}", "curly quotes"),
    ] {
        assert_has(&workflow(frontmatter).errors(), words);
    }
}

#[test]
fn a_pasted_token_is_refused_without_being_shown() {
    for setting in [
        "tools: {github: {github-token: KEY}}",
        "safe-outputs: {github-token: KEY}",
        "engine: {env: {COPILOT_GITHUB_TOKEN: KEY}}",
    ] {
        let errors = workflow(&setting.replace("KEY", "ghp_0123456789abcdefghijABCDEFGHIJ012345")).errors();
        assert!(errors.contains("as a secret") && !errors.contains("0123456789"), "{errors}");
    }
}

#[test]
fn alias_bombs_deep_nesting_and_huge_files_are_refused() {
    let levels = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    assert_has(&workflow(&format!("a0: &a0 [x]\n{}", String::from_iter(levels))).errors(), "cannot be read as YAML");
    assert_has(&workflow(&format!("a: {}", "[".repeat(10_000))).errors(), "cannot be read as YAML");
    assert_has(&workflow(&format!("if: ${{{{ {}a }}}}", "!".repeat(10_000))).errors(), "too complex");
    assert_has(&workflow(&format!("#{}", "x".repeat(2 << 20))).errors(), "larger than 1 MiB");
    assert_has(&Repository::default().file(WORKFLOW, *b"\xff\xfe-\0-\0").errors(), "not UTF-8");
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let text = "---\non: issues\ndescription: |\n  a\n  b\nsteps:\n  - run: |\n      a\n      b\n---\nDo it.\n";
    let lock = |text: String| Repository::default().file(WORKFLOW, text).lock().text;
    assert_eq!(lock(format!("\u{feff}{}", text.replace('\n', "\r\n"))), lock(text.into()));
}

#[test]
fn a_file_without_a_trigger_is_only_for_importing() {
    let outcome = |text: &str| Repository::default().file(WORKFLOW, text).compile().outcome;
    assert!(matches!(outcome("---\ntools: {bash: true}\n---\nText"), Outcome::Component));
    assert!(matches!(outcome("---\nOn: issues\n---\nText"), Outcome::Failed));
    assert!(matches!(outcome("# Title\n---\non: issues\n---\nText"), Outcome::Failed));
    assert!(matches!(outcome("# Read me\n"), Outcome::Prose));
}

#[test]
fn damaged_input_gives_errors_and_never_a_panic() {
    let sample = "---\non:\n  slash_command: {name: a}\n  schedule: weekly on monday around 3pm utc+2\n  stop-after: +1d\n\
        engine: {id: claude, env: {A: \"${{ format('{0}', vars.A) }}\"}}\nimports: ['shared/a.md#T?']\n\
        services: {d: {image: x, ports: [5432]}}\nsafe-outputs: {add-comment: {max: 2}}\n---\n\
        é {{#if github.actor}} `${{ inputs.a || 'b' }}` <!-- c --> {{#else}}{{#runtime-import x.md:1-2}}{{/if}}\n";
    let marks = Vec::from_iter("é€{}[]:,#'\"`$-*&!| \n\t0".chars());
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..600 {
        let mut text = Vec::from_iter(sample.chars());
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..text.len());
            text.splice(place..place + random.usize(..2), random.bool().then(|| marks[random.usize(..marks.len())]));
        }
        let repository = Repository::default().shared("a", "", "# T").file(".github/x.md", "a\nb\n");
        let compiled = repository.file(WORKFLOW, String::from_iter(text)).compile();
        let has_error = compiled.diagnostics.iter().any(|diagnostic| diagnostic.to_string().starts_with("error"));
        assert_eq!(has_error, matches!(compiled.outcome, Outcome::Failed | Outcome::Prose), "{compiled:?}");
    }
}
