use tollgate_compiler::CompileResult;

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
        "on: {issues: , skip-author-associations: {zzz: none}}",
        "on: {pull_request: {forks: {zzz: 1}}}",
        "user-rate-limit: {max: 1, events: [zzz]}",
        "experiments: {a: {variants: [b, c], zzz: 1}}",
        "skills: [{skill: a, zzz: 1}]",
    ] {
        assert_has(&workflow(frontmatter).errors(), "`zzz`");
    }
}

#[test]
fn what_cannot_be_honoured_is_an_error_if_it_restricts_or_changes_the_run() {
    for frontmatter in [
        "sandbox: {agent: {runtime: gvisor}}",
        "sandbox: {agent: {config: {filesystem: {deny-read: [a]}}}}",
        "network: {firewall: {allow-urls: [a]}}",
        "mcp-servers: {a: {container: x/y, url: 'http://localhost:1'}}",
        "max-tool-calls: 3",
        "on: {pull_request: {max-stack: 2}}",
        "sandbox: {agent: {args: [--block-domains, a.example]}}",
        "tools: {work-queue: {worker: true}}",
        "tools: {work-queue: }\nsafe-outputs: {dispatch-workflow: [a]}",
        "tools: {github: {token-broker: true}}",
        "tools: {web-search: }\nnetwork: {hosted-web: {allowed: [a.example]}}",
        "checkout: {multi: true}",
    ] {
        assert_has(&workflow(frontmatter).errors(), "Tollgate cannot honour");
    }
    for frontmatter in [
        "observability: {otlp: {endpoint: [{url: a}, {url: b}]}}",
        "max-tool-denials: 3",
        "tools: {qmd: {}}",
        "tools: {view: , glob: true}",
        "tools: {notebook: {}}",
        "tools: {work-queue: true}",
        "tools: {github: {private-to-public-flows: allow}}",
        "runner: {topology: arc-dind}",
        "sandbox: {agent: {args: [--log-level, debug], memory: 8g, env: {A: b}}}",
        "sandbox: {config: {enable-weaker-nested-sandbox: true}}",
        "network: {hosted-web: {allowed: [a.example]}}",
        "engine: {checksums-sha256: ab, harness: {max-retries: '${{ vars.A }}'}}",
        "checkout: {max-repos: 2}",
        "experiments: {a: {variants: [b, c], continual: {seed: d}}}",
        "safe-outputs: {threat-detection: {engine-timeout: 5m}}",
        "safe-outputs: {create-issue: {max-issue-artifacts: 0}}",
        "features: {cli-proxy: true}",
        "permissions: {members: read}",
        "runtimes: {rust: }",
        "tools: {a: {tools: [b]}}\nmcp-servers: {a: {command: a, allowed: [c]}}",
        "on: {push: , schedule: }",
        "mcp-servers: {a: {container: x/y, network: {allowed: [a.example]}}}",
    ] {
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
        ("sandbox: {agent: false}", "cannot be turned off"),
        ("network: {firewall: false}", "cannot be turned off"),
        ("permissions: {issues: write}", "the agent's job cannot have"),
        ("permissions: write-all", "the agent's job cannot have"),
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
        ("engine: {id: codex, max-turns: 5}", "old name"),
        ("permissions: {discussions: write}", "the agent's job cannot have"),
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
    for frontmatter in [
        "strict: false\npermissions: {issues: write}",
        "strict: false\npermissions: write-all",
        "permissions: {issues: read, checks: write}\nsafe-outputs: {create-issue: }",
    ] {
        let granted = workflow(frontmatter).lock().job("agent")["permissions"].clone();
        assert!(granted["issues"] == "read" && !granted.to_string().contains("write"), "{granted}");
    }
    for frontmatter in [
        "strict: false\njobs: {agent: {permissions: {checks: write}}}",
        "permissions: {issues: write}\nsafe-outputs: {create-issue: }",
        "permissions: {contents: write}\nsafe-outputs: {create-issue: }",
    ] {
        assert_has(&workflow(frontmatter).errors(), "the agent's job cannot have");
    }
}

#[test]
fn asking_for_no_sandbox_changes_nothing_in_the_run() {
    let loaded = |more: &str| {
        let mut loaded = workflow(&format!("strict: false\n{more}")).lock().agent();
        loaded.plan.prompt.hash = None;
        loaded
    };
    for setting in ["sandbox: false", "sandbox: {agent: false}", "network: {firewall: false}"] {
        assert_eq!(loaded(setting), loaded(""), "{setting}");
    }
}

#[test]
fn a_secret_in_env_stays_from_the_agent_however_it_is_spelled() {
    for value in ["secrets.A", "secrets['A']", "toJSON(SECRETS)", "github['token']", "toJSON(github)"] {
        let lock = workflow(&format!("strict: false\nenv:\n  A: ${{{{ {value} }}}}\n  B: no secrets. here")).lock();
        let agent = lock.agent().plan.agent;
        assert_eq!((agent.excluded_env, agent.env), (vec!["A".into()], vec!["B".into()]), "{value}");
    }
}

#[test]
fn what_actions_would_refuse_is_refused_here() {
    let long = format!("steps: [{{run: '${{{{ github.sha }}}} {}'}}]", "x".repeat(21_000));
    let huge = format!("steps: [{{run: {}}}]", "x".repeat(520_000));
    for (frontmatter, words) in [
        ("if: env.A == 'b'", "cannot read `env.A` in `if`\n --> .github/workflows/w.md:2:5"),
        ("env: {A: '${{ runner.temp }}'}", "cannot read `runner.temp`"),
        ("strict: false\nsteps: [{if: secrets.A, run: a}]", "cannot read `secrets.A`"),
        ("if: github.actor == \"a\"", "only single quotes"),
        ("steps: [{uses: ./a, with: {paths: [a, b]}}]", "only text for `paths`"),
        ("if: lower(github.actor)", "no function `lower`"),
        ("on: {schedule: [{cron: '*/2 * * * *'}]}", "at most every 5 minutes"),
        ("on: {schedule: [{cron: '1 1 * * FRY'}]}", "not a cron field"),
        (&long, "at most 21000 characters"),
        (&huge, "500 KB"),
    ] {
        assert_has(&workflow(frontmatter).errors(), words);
    }
    assert!(
        workflow("on: pull_request\nconcurrency: {queue: max}").lock().yaml["concurrency"]["cancel-in-progress"]
            .is_null()
    );
}

#[test]
fn wrong_values_name_their_cause() {
    for (frontmatter, words) in [
        ("tools: {githb: {}}", "did you mean `github`?"),
        ("tools: {github: {toolsets: [isues]}}", "did you mean `issues`?"),
        ("engine: clade", "did you mean `claude`?"),
        ("name:\u{a0}a", "non-breaking"),
        ("if: !cancelled()", "put the value in quotes"),
        ("on:\n  push:\n    paths:\n      - !docs", "put the value in quotes"),
        ("description: Use: it", "put the value in quotes"),
        ("mcp-servers: {a: {url: 'https://a.example', command: a}}", "either `command` or `url`"),
        ("skills: [acme/kit@main]", "owner/repository/folder@ref"),
        ("on: {issues: , stop-after: 06/01/2030}", "a date such as"),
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
fn a_pasted_setup_file_names_its_fault() {
    let with = |text: &str| workflow("").file(tollgate_compiler::SETUP_FILE, text);
    assert_has(&with("[proxy]\nplacement =\u{a0}'shared'").errors(), "non-breaking");
    assert_has(&with("```toml\n[proxy]\n```").errors(), "code fence");
    assert_has(&with("[proxy]\nplacement = 'Shared'\nurl = 'https://a.example'").lock().text, "TOLLGATE_REMOTE");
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
    assert!(matches!(outcome("---\ntools: {bash: true}\n---\nText"), CompileResult::Component));
    assert!(matches!(outcome("---\nOn: issues\n---\nText"), CompileResult::Failed));
    assert!(matches!(outcome("# Title\n---\non: issues\n---\nText"), CompileResult::Failed));
    assert!(matches!(outcome("---\n---\non: issues\n---\nText"), CompileResult::Failed));
    assert!(matches!(outcome("# Read me\n"), CompileResult::Prose));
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
        let has_error = compiled.diagnostics.iter().any(|diagnostic| diagnostic.render().starts_with("error"));
        assert_eq!(has_error, matches!(compiled.outcome, CompileResult::Failed | CompileResult::Prose), "{compiled:?}");
    }
}
