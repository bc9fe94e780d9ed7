use tollgate_policy::money::{Nanos, Rate};
use tollgate_policy::{KeySource, Oidc, Policy};

use crate::{assert_errors, assert_verdicts, load_file};

#[track_caller]
fn import(name: &str, text: &str) -> Policy {
    load_file(name, text.as_bytes(), &[("ANTHROPIC_API_KEY", "k")]).unwrap()
}

#[test]
fn githubs_file_allows_its_hosts_exactly_and_githubs_defaults() {
    let text = "\u{feff}# Hosts\r\nmode: enforce\r\nallow:\r\n  - API.example.com # why\r\n  - '*.cdn.example'\r\n";
    let policy = import(".github/egress-firewall.yaml", text);
    assert_verdicts(
        &policy,
        &[
            ("api.example.com", "ok"),
            ("a.api.example.com", "host_not_allowed"),
            ("a.cdn.example", "ok"),
            ("github.com", "ok"),
            ("results-receiver.actions.githubusercontent.com", "ok"),
            ("api.github.com", "host_not_allowed"),
            ("mine.blob.core.windows.net", "host_not_allowed"),
        ],
    );
    let explanation = policy.explain("GET", "api.example.com").unwrap();
    assert_eq!(explanation.reasons, ["allowed by `=api.example.com` (.github/egress-firewall.yaml:4)"]);
    assert_verdicts(&import("copy.yml", "no-default-urls: true\nallow:"), &[("github.com", "host_not_allowed")]);
    assert_verdicts(&import("copy.yml", "mode: log"), &[("example.com", "unlisted")]);
    assert_verdicts(&import("egress-firewall.yaml", "# nothing yet\n"), &[("github.com", "ok")]);
}

/// The keys that gh-aw writes into every config.
const COMPILED: &str = r#"{
	"$schema": "https://example.com/awf-config.schema.json",
	"network": {
		"allowDomains": ["github.com", "*.cdn.example", "host.docker.internal", "172.30.0.1", "python"],
		"blockDomains": ["https://gist.github.com"],
		"isolation": true, "topologyAttach": ["awmg-mcpg"]
	},
	"apiProxy": {
		"enabled": true, "enableTokenSteering": true, "maxRuns": 40, "maxAiCredits": 2.5, "maxCacheMisses": 5,
		"models": {"auto": ["copilot/auto", "large"], "deep": ["opus?effort=high"], "x": {"patterns": ["a*"]}}
	},
	"container": {"imageTag": "0.27.0,squid=sha256:0123"},
	"logging": {"proxyLogsDir": "/tmp/logs", "auditDir": "/tmp/audit"}
}"#;

#[test]
fn a_config_compiled_by_gh_aw_loads_with_one_notice() {
    let policy = import("awf-config.json", COMPILED);
    assert_verdicts(
        &policy,
        &[
            ("api.github.com", "ok"),
            ("http://gist.github.com", "host_blocked"),
            ("a.b.cdn.example", "ok"),
            ("cdn.example", "host_not_allowed"),
            ("172.30.0.1", "host_not_allowed"),
        ],
    );
    let budget = policy.budget;
    assert_eq!(
        (budget.max_turns, budget.max_credits, budget.soft_landing),
        (Some(40), Some(Nanos(25_000_000)), Some(true))
    );
    assert_eq!(budget.max_cache_misses, 5.try_into().ok());
    assert!(policy.models.rules.is_alias("deep") && policy.models.rules.is_alias("x"));
    let [notice] = &policy.notices[..] else { panic!("{:?}", policy.notices) };
    assert!(["container.imageTag", "network.isolation"].iter().all(|key| notice.contains(key)));
}

#[test]
fn awf_settings_carry_over() {
    let policy = import(
        "awf.yaml",
        "
network: { upstreamProxy: 'http://proxy.example' }
security: { allowHostPorts: '3000, 8000-8002', allowHostServicePorts: [5432], enableDlp: false }
rateLimiting: { requestsPerMinute: 60 }
apiProxy:
  maxRuns: 1
  maxTurns: 2
  modelFallback: { enabled: false, strategy: middle_power }
  disallowedModels: ['*opus*']
  providers: { openai: { models: { mine: { cost: { input: '3e-06', output: 0.000015 } } } } }
  targets: { openai: { host: acme.openai.azure.com, basePath: /openai/v1, authHeader: api-key } }
  auth: { type: github-oidc, azureTenantId: t, azureClientId: c }
",
    );
    assert_eq!(policy.network.parent_proxy.unwrap().destination.to_string(), "proxy.example:3128");
    assert_eq!(policy.network.host_ports, [3000, 8000, 8001, 8002, 5432]);
    assert_eq!((policy.budget.max_turns, policy.budget.requests_per_minute), (Some(2), 60.try_into().ok()));
    assert!(policy.models.rules.check("anthropic", "claude-opus-5").is_err());
    let price = &policy.models.prices["mine"];
    assert_eq!(
        [Some(price.input), Some(price.output), price.cache_read],
        [3.0, 15.0, 0.3].map(Rate::from_usd_per_million)
    );
    let [openai, anthropic] = &policy.providers[..] else { panic!("{:?}", policy.providers) };
    assert_eq!(openai.base_url.to_string(), "https://acme.openai.azure.com/openai/v1");
    assert_eq!(openai.key_header.as_deref(), Some("api-key"));
    assert!(matches!(openai.key, KeySource::Oidc(Oidc::Azure { .. })));
    assert_eq!(anthropic.name, "anthropic");
}

#[test]
fn what_cannot_be_honoured_is_named() {
    assert_errors(
        "awf.yaml",
        &[
            ("apiProxy:\n  maxEffectiveTokens: 1000", "cannot honour `apiProxy.maxEffectiveTokens`\n --> awf.yaml:2:3"),
            ("security: { enableDlp: true }", "`security.enableDlp`"),
            ("network: { dnsServers: [8.8.8.8] }", "`network.dnsServers`"),
            ("rateLimiting: { requestsPerHour: 5 }", "`rateLimiting.requestsPerHour`"),
            ("container: { agentTimeout: 20 }", "--timeout"),
            ("filesystem: { allowWrite: [] }", "`filesystem.allowWrite`"),
            ("apiProxy: { hostedWeb: { claude: { enabled: true } } }", "`apiProxy.hostedWeb`"),
            ("apiProxy: { targets: { openai: { baseUrlEnv: URL } } }", "`apiProxy.targets.openai.baseUrlEnv`"),
            ("apiProxy: { auth: { type: github-oidc, provider: aws, awsRegion: x } }", "not an AWS region"),
            ("network: { allowedDomains: [] }", "did you mean `allowDomains`"),
            ("network:\n  allowDomains:\n    - localhost\n    - a..example", "awf.yaml:4"),
            ("network: { allowDomains: example.com }", "`network.allowDomains`: expected a list"),
            ("security: { allowHostPorts: 1-65535 }", "port 53"),
            ("mode: enforce\nalow: []", "did you mean `allow`"),
            ("mode: audit", "`enforce` or `log`"),
            ("mode: enforce\nmode: log", "awf.yaml:2"),
            ("mode: enforce\n---\nmode: log", "cannot be read"),
            ("# Größe\nnetwork:\n\tallowDomains: []", "awf.yaml:3"),
            ("```yaml\nmode: log\n```", "code fence"),
            ("mode:\u{a0}enforce\nallow: []", "non-breaking"),
            ("- example.com", "expected `key: value`"),
        ],
    );
}

#[test]
fn alias_bombs_and_deep_nesting_are_refused() {
    let levels = (1..10).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let many = format!("a0: &a0 x\n{}", String::from_iter(levels));
    let large = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(90));
    assert_errors(
        "awf.yaml",
        &[(&many, "cannot be read"), (&large, "cannot be read"), (&"[".repeat(10_000), "cannot be read")],
    );
}
