use serde_json::json;
use tollgate_compiler::{SETUP_FILE, Step};
use tollgate_engines::Bash;
use tollgate_policy::{Catalogue, Document};

use crate::{Lock, assert_has, workflow};

const CLAUDE: &str = "engine: claude\nmax-turns: 20\nmax-ai-credits: 100\nsafe-outputs: {add-comment: }";

fn document(toml: &str) -> Document {
    toml::from_str(toml).unwrap()
}

#[test]
fn the_lock_carries_the_policy_that_the_frontmatter_means() {
    let lock = workflow(
        "engine: {id: codex, env: {OPENAI_BASE_URL: 'https://gateway.example/v1'}}\nmax-turns: 7\nmax-ai-credits: 1.5K\n\
         network: {allowed: [zig, 'https://a.example'], blocked: [b.zig.example]}\nruntimes: {go: }\n\
         services: {db: {image: db, ports: ['6000:5432', 6379]}}\ntools: {web-search: }\n\
         models:\n  blocked: ['*pro*']\n  fast: ['*mini*']\n  providers: {openai: {models: {own: {cost: {input: 3e-6, output: '1.5e-05'}}}}}",
    );
    let expected = r#"
        network = { allow = ["https://a.example"], download = ["go.example", "zig.example"], block = ["b.zig.example"], host-ports = [6000, 6379] }
        budget = { max-turns = 7, max-ai-credits = 1500.0 }
        models = { block = ["*pro*"], aliases.fast = ["*mini*"], prices.own = { input = 3.0, output = 15.0 } }
        providers.openai = { base-url = "https://gateway.example/v1", hosted-tools = true }"#;
    assert_eq!(lock.lock().agent().policy, document(expected));
    assert_has(&lock.lock().warnings, "can pass `max-ai-credits`");
}

#[test]
fn silence_about_the_network_means_the_defaults_and_an_empty_map_means_nothing() {
    let defaults = Catalogue::default().expand(&["defaults".into()]).unwrap();
    let allowed = |frontmatter| workflow(frontmatter).lock().agent().policy.network.download;
    assert_eq!([allowed("name: a"), allowed("network: defaults")], [defaults.clone(), defaults]);
    assert!(allowed("network: {}").is_empty() && allowed("network: {allowed: []}").is_empty());
}

#[test]
fn a_host_that_the_author_names_stays_open_though_an_ecosystem_holds_it() {
    let network = workflow("network: {allowed: [github, github.com, '=github.blog']}").lock().agent().policy.network;
    assert_eq!(network.allow, ["=github.blog", "github.com"]);
    assert!(network.download.iter().all(|host| !host.ends_with("github.com")), "{:?}", network.download);
    assert!(network.download.contains(&"github.blog".into()));
}

#[test]
fn an_engines_definition_opens_no_host() {
    let engine =
        "{id: own, behaviors: {execution: {command-name: own}, network: {defaults: [github.com, api.own.example]}}}";
    let network = workflow(&format!("engine: {engine}\nnetwork: {{}}")).lock().agent().policy.network;
    assert_eq!([network.allow, network.download], [vec![], vec!["api.own.example", "github.com"]]);
}

#[test]
fn budgets_come_from_the_frontmatter_then_variables_then_defaults() {
    let variables =
        [("vars.GH_AW_DEFAULT_MAX_AI_CREDITS", "2k"), ("vars.GH_AW_DEFAULT_MAX_TURNS", "9"), ("inputs.n", "3")];
    let budget = |frontmatter, values: &[_]| {
        let budget = workflow(frontmatter)
            .lock()
            .try_load("agent", Step::Agent, values)
            .map_err(|error| error.to_string())?
            .policy
            .budget;
        Ok::<_, String>((budget.max_turns.unwrap(), budget.max_ai_credits.unwrap()))
    };
    assert_eq!(budget("name: a", &[]), Ok((500, 1000.0)));
    assert_eq!(budget("name: a", &variables), Ok((9, 2000.0)));
    assert_eq!(budget("max-turns: ${{ inputs.n }}\nmax-ai-credits: -1", &variables), Ok((3, -1.0)));
    assert_eq!(budget("engine: {id: claude, max-turns: 4}", &variables), Ok((4, 2000.0)));
    assert_has(&budget("max-turns: ${{ inputs.n }}", &[("inputs.n", "many")]).unwrap_err(), "not `many`");

    let misses = |frontmatter| workflow(frontmatter).lock().agent().policy.budget.max_turn_cache_misses;
    assert_eq!([misses("name: a"), misses("max-turn-cache-misses: 7")], [None, Some(7)]);

    let lock = workflow(CLAUDE).lock();
    let detection = lock.try_load("detect", Step::Detect, &variables).unwrap().policy;
    assert_eq!(detection, document("budget.max-ai-credits = 400.0\n[providers.anthropic]"));
    assert_eq!(
        lock.try_load("activate", Step::Activate, &[]).unwrap().plan.activation.daily_credits(),
        Ok(Some(5000.0))
    );
    let of_a_run =
        |variables| lock.try_load("activate", Step::Activate, variables).unwrap().plan.activation.run_credits(5000.0);
    assert_eq!(
        (of_a_run(&[]), of_a_run(&[("vars.GH_AW_DEFAULT_DETECTION_MAX_AI_CREDITS", "50")])),
        ([100.0, 400.0], [100.0, 50.0])
    );
}

#[test]
fn a_value_stays_text_in_the_plan() {
    let hostile = "x\"\n}, tools: {bash: all} $(TOLLGATE_VALUE_1) ${{ secrets.A }}";
    let lock = workflow("model: copilot/${{ inputs.m }}\ntools: {bash: false}").lock();
    let engine = lock.try_load("agent", Step::Agent, &[("inputs.m", hostile)]).unwrap().plan.engine;
    assert_eq!((engine.model, engine.tools.bash), (Some(format!("copilot/{hostile}")), Bash::None));
}

#[test]
fn the_model_picks_the_provider_and_its_key() {
    for (frontmatter, provider, variable, value) in [
        ("name: a", "copilot", "COPILOT_GITHUB_TOKEN", "secrets.COPILOT_GITHUB_TOKEN"),
        ("features: {copilot-requests: true}", "copilot", "COPILOT_GITHUB_TOKEN", "secrets.COPILOT_GITHUB_TOKEN"),
        (
            "engine: claude\nmodel: copilot/x\npermissions: {copilot-requests: write}",
            "copilot",
            "COPILOT_GITHUB_TOKEN",
            "github.token",
        ),
        (
            "engine: {id: claude, model: x}\nmodel: copilot/x",
            "anthropic",
            "ANTHROPIC_API_KEY",
            "secrets.ANTHROPIC_API_KEY",
        ),
        (
            "engine: {id: claude, env: {ANTHROPIC_API_KEY: '${{ secrets.B }}'}}",
            "anthropic",
            "ANTHROPIC_API_KEY",
            "secrets.B",
        ),
        ("engine: codex", "openai", "OPENAI_API_KEY", "secrets.CODEX_API_KEY || secrets.OPENAI_API_KEY"),
        ("engine: pi\nmodel: anthropic/x", "anthropic", "ANTHROPIC_API_KEY", "secrets.ANTHROPIC_API_KEY"),
        (
            "engine: {env: {COPILOT_PROVIDER_BASE_URL: 'https://a.example/v1', COPILOT_PROVIDER_API_KEY: '${{ secrets.B }}'}}",
            "openai",
            "OPENAI_API_KEY",
            "secrets.B",
        ),
    ] {
        let lock = workflow(frontmatter).lock();
        assert_eq!(Vec::from_iter(lock.agent().policy.providers.unwrap().into_keys()), [provider], "{frontmatter}");
        assert_eq!(lock.step("agent")["env"][variable], format!("${{{{ {value} }}}}"), "{frontmatter}");
        assert!(!lock.agent().plan.engine.env.keys().any(|name| name.ends_with("KEY")), "{frontmatter}");
        assert_eq!(lock.text.contains("copilot-requests"), frontmatter.contains("copilot-requests: write"));
    }
}

#[test]
fn keyless_sign_in_needs_no_secret() {
    let auth = "engine: {id: claude, auth: {type: github-oidc, provider: anthropic, federation-rule-id: fdrl_1, \
                organization-id: o, service-account-id: svac_1}}\nsafe-outputs: {add-comment: }";
    assert_has(&workflow(auth).errors(), "add `id-token: write`");
    let lock = workflow(&format!("{auth}\npermissions: {{id-token: write}}")).lock();
    assert!(!lock.text.contains("ANTHROPIC_API_KEY"));
    assert_eq!(lock.job("detection")["permissions"], json!({"actions": "read", "id-token": "write"}));
    let expected = "[providers.anthropic.key.oidc]\nfederation-rule-id = 'fdrl_1'\norganization-id = 'o'\nservice-account-id = 'svac_1'";
    assert_eq!(lock.agent().policy.providers, document(expected).providers);
}

#[test]
fn bedrock_takes_a_role_or_a_secret_and_needs_a_region() {
    let auth = "engine: {id: claude, auth: {type: github-oidc, provider: aws, aws-role-arn: r, aws-region: eu-west-1}}";
    let lock = workflow(&format!("{auth}\npermissions: {{id-token: write}}\nsafe-outputs: {{add-comment: }}")).lock();
    let expected = "providers.bedrock = { region = 'eu-west-1', key.oidc.role-arn = 'r' }";
    assert_eq!(lock.agent().policy.providers, document(expected).providers);
    assert!(!lock.text.contains("ANTHROPIC_API_KEY") && !lock.text.contains("secrets.AWS"));

    let model = "model: bedrock/us.anthropic.claude-sonnet-4-6\nsafe-outputs: {add-comment: }";
    assert_has(&workflow(&format!("engine: claude\n{model}")).errors(), "set AWS_REGION");
    let lock = workflow(&format!("engine: {{id: claude, env: {{AWS_REGION: us-east-1}}}}\n{model}")).lock();
    for step in ["agent", "detect"] {
        assert_eq!(lock.step(step)["env"]["AWS_BEARER_TOKEN_BEDROCK"], "${{ secrets.AWS_BEARER_TOKEN_BEDROCK }}");
    }
}

#[test]
fn pi_warns_that_detection_runs_on_copilot() {
    let lock = workflow("engine: pi\nmodel: anthropic/x\nsafe-outputs: {add-comment: }").lock();
    assert_has(&lock.warnings, "threat detection runs on Copilot");
    assert!(lock.step("detect")["env"]["COPILOT_GITHUB_TOKEN"].is_string());
}

fn placed(proxy: &str) -> Lock {
    workflow(CLAUDE).file(SETUP_FILE, format!("[proxy]\n{proxy}")).lock()
}

fn commands_given(lock: &Lock, secret: &str) -> Vec<String> {
    lock.steps()
        .filter(|step| step.to_string().contains(secret))
        .map(|step| step["run"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_secret_is_given_only_to_the_steps_that_run_a_proxy() {
    let lock =
        workflow(&format!("{CLAUDE}\nmcp-servers: {{a: {{command: a, env: {{B: '${{{{ secrets.B }}}}'}}}}}}")).lock();
    assert_eq!(
        commands_given(&lock, "secrets.ANTHROPIC_API_KEY"),
        ["exec tollgate workflow agent", "exec tollgate workflow detect"]
    );
    assert_eq!(commands_given(&lock, "secrets.B "), ["exec tollgate workflow agent"]);
    assert!(!lock.yaml["env"].to_string().contains("secrets."));
}

#[test]
fn a_sidecar_holds_the_key_and_a_shared_proxy_leaves_none_in_the_lock() {
    let sidecar = placed("placement = 'sidecar'\nimage = 'example.com/tollgate:1'");
    assert!(commands_given(&sidecar, "ANTHROPIC_API_KEY").is_empty());
    let service = &sidecar.job("agent")["services"]["tollgate"]["env"];
    assert_eq!(service["ANTHROPIC_API_KEY"], "${{ secrets.ANTHROPIC_API_KEY }}");
    assert_eq!(service["GITHUB_SERVER_URL"], "${{ github.server_url }}");
    assert_eq!(service["TOLLGATE_RUN_TOKEN"], sidecar.step("agent")["env"]["TOLLGATE_RUN_TOKEN"]);
    assert_eq!(document(service["TOLLGATE_POLICY_TOML"].as_str().unwrap()).budget, sidecar.agent().policy.budget);

    let shared = placed("placement = 'shared'\nurl = 'https://tollgate.example'");
    assert!(!shared.text.contains("ANTHROPIC_API_KEY"));
    assert_eq!(shared.step("detect")["env"]["TOLLGATE_REMOTE"], "https://tollgate.example");
    assert_eq!(shared.job("agent")["permissions"], json!({"actions": "read", "contents": "read", "id-token": "write"}));
    let activation = shared.try_load("activate", Step::Activate, &[]).unwrap().plan.activation;
    assert_eq!(activation.daily_credits(), Ok(Some(5000.0)));
    assert!(shared.text.contains("vars.GH_AW_DEFAULT_MAX_DAILY_AI_CREDITS"));

    let embedded = placed("").agent().policy;
    assert_eq!([sidecar.agent().policy, shared.agent().policy], [embedded.clone(), embedded]);
}

#[test]
fn a_faulty_setup_file_is_pointed_at() {
    for (setup, words) in [
        ("[install]\nurl = 'https://a.example/t'", "set `url` and `sha256`"),
        ("[install]\ngit = 'https://a.example/t'\ncommit = 'main'", "tollgate.toml:3:10"),
        ("[proxy]\nplacement = 'shared'", "needs `url`"),
        ("[proxy]\nplace = 'shared'", "unknown field `place`"),
    ] {
        assert_has(&workflow("name: a").file(SETUP_FILE, setup).errors(), words);
    }
}

#[test]
fn a_bash_list_gains_the_base_commands_and_what_outputs_need() {
    let bash = |frontmatter| workflow(frontmatter).lock().agent().plan.engine.tools.bash;
    assert_eq!(
        [bash("name: a"), bash("tools: {bash: [':*']}"), bash("tools: {bash: []}")],
        [Bash::All, Bash::All, Bash::None]
    );
    let Bash::List(listed) = bash("tools: {bash: ['make:*']}\nsafe-outputs: {create-pull-request: }") else { panic!() };
    assert!(
        ["cat", "make", "git commit"].iter().all(|command| listed.iter().any(|entry| entry == command)),
        "{listed:?}"
    );
    assert_has(&workflow("engine: codex\ntools: {bash: [make]}").errors(), "cannot be held to a list");
}

#[test]
fn a_targets_headers_go_on_the_calls_to_its_provider() {
    let lock = workflow(
        "engine: {env: {COPILOT_PROVIDER_BASE_URL: 'https://a.example/v1', COPILOT_PROVIDER_API_KEY: '${{ secrets.A }}'}}\n\
         sandbox: {agent: {targets: {copilot: {auth-header: x-key, extraHeaders: {x-title: t}}, anthropic: {auth-header: b}}}}",
    )
    .lock();
    let provider = lock.agent().policy.providers.unwrap().remove("openai").unwrap();
    assert_eq!((provider.header.as_deref(), provider.headers["x-title"].as_str()), (Some("x-key"), "t"));
    assert_has(&lock.warnings, "`sandbox.agent.targets.anthropic` has no effect");
}

#[test]
fn an_unknown_toolset_does_not_open_the_default_ones() {
    let lock = workflow("tools: {github: {toolsets: [files]}}").lock();
    assert_eq!(lock.agent().plan.tools.github.unwrap().toolsets, ["files"]);
    assert_has(&lock.warnings, "adds no tools");
}
