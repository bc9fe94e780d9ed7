use std::path::Path;

use tollgate_policy::{Catalogue, Context, Host, KeySource, Oidc, Policy, SecretSource, Source};

use crate::{assert_errors, policy, policy_in, visit};

fn summary(policy: &Policy) -> Vec<String> {
    let key = |key: &KeySource| match key {
        KeySource::Secret(source) => source.to_string(),
        other => format!("{other:?}"),
    };
    policy.providers.iter().map(|own| format!("{} {} {}", own.name, own.base_url, key(&own.key))).collect()
}

#[test]
fn a_usual_variable_turns_its_provider_on() {
    for (variable, expected) in [
        ("OPENAI_API_KEY", "openai https://api.openai.com"),
        ("CODEX_API_KEY", "openai https://api.openai.com"),
        ("ANTHROPIC_API_KEY", "anthropic https://api.anthropic.com"),
        ("ANTHROPIC_AUTH_TOKEN", "anthropic https://api.anthropic.com"),
        ("CLAUDE_CODE_OAUTH_TOKEN", "anthropic https://api.anthropic.com"),
        ("COPILOT_GITHUB_TOKEN", "copilot https://api.githubcopilot.com"),
        ("GEMINI_API_KEY", "gemini https://generativelanguage.googleapis.com"),
        ("GOOGLE_API_KEY", "vertex https://aiplatform.googleapis.com"),
    ] {
        assert_eq!(summary(&policy_in(&[(variable, "k")], "")), [format!("{expected} ${variable}")]);
    }
}

#[test]
fn empty_variables_and_github_tokens_turn_nothing_on() {
    assert_eq!(policy_in(&[("OPENAI_API_KEY", " "), ("GITHUB_TOKEN", "k"), ("GH_TOKEN", "k")], "").providers, []);
    let policy = policy_in(&[("ANTHROPIC_API_KEY", ""), ("CLAUDE_CODE_OAUTH_TOKEN", "k")], "[providers.anthropic]");
    assert_eq!(policy.providers[0].key, KeySource::Secret(SecretSource::Env("CLAUDE_CODE_OAUTH_TOKEN".into())));
}

#[test]
fn a_providers_table_turns_the_others_off() {
    let policy = policy_in(
        &[("OPENAI_API_KEY", "k"), ("HOME", "/home/me")],
        r#"[providers]
        local = { api = "openai", base-url = "http://localhost:11434/v1/" }
        router = { api = "openai", base-url = "Router.example/api/v1", key = { file = "~/key" } }
        gemini = { key = { file = "keys/gemini" } }
        anthropic = {}"#,
    );
    let expected = [
        "anthropic https://api.anthropic.com $ANTHROPIC_API_KEY",
        "gemini https://generativelanguage.googleapis.com /etc/tollgate/keys/gemini",
        "local http://localhost:11434/v1 None",
        "router https://router.example/api/v1 /home/me/key",
    ];
    assert_eq!(summary(&policy), expected);
    assert_eq!(policy.provider_at(&visit("localhost:11434").0).unwrap().name, "local");
    assert!(policy.is_provider_host(&Host::parse("router.example").unwrap()));
    assert!(!policy.is_provider_host(&Host::parse("localhost").unwrap()));
}

#[test]
fn all_five_can_be_on_with_no_key() {
    let source = Source::read("policy.toml", b"", Path::new("")).unwrap();
    let context = Context { env: &|_| None, catalogue: &Catalogue::default(), all_providers: true };
    let providers = Policy::resolve(&[source], context).unwrap().providers;
    let names = Vec::from_iter(providers.iter().map(|provider| provider.name.as_str()));
    assert_eq!(names, ["openai", "anthropic", "copilot", "gemini", "vertex"]);
    assert!(providers.iter().all(|provider| provider.base_url.path.is_empty()));
}

#[test]
fn a_gateways_key_goes_to_the_gateway_named_beside_it() {
    let env = [("OPENAI_API_KEY", "k"), ("OPENAI_BASE_URL", "https://gateway.example/v1")];
    for text in ["", "[providers.openai]"] {
        assert_eq!(summary(&policy_in(&env, text)), ["openai https://gateway.example/v1 $OPENAI_API_KEY"]);
    }
    let own_key = policy_in(&env, "[providers.openai]\nkey = { env = \"OWN\" }");
    assert_eq!(summary(&own_key), ["openai https://api.openai.com $OWN"]);
}

#[test]
fn copilots_host_follows_the_github_server() {
    for (server, host) in [
        ("https://github.com/", "api.githubcopilot.com"),
        ("not a url", "api.githubcopilot.com"),
        ("https://Acme.ghe.com", "copilot-api.acme.ghe.com"),
        ("https://git.corp.example", "api.enterprise.githubcopilot.com"),
    ] {
        let policy = policy_in(&[("GITHUB_SERVER_URL", server)], "[providers.copilot]");
        assert_eq!(policy.providers[0].base_url.destination.host.to_string(), host);
    }
}

#[test]
fn well_known_hosts_are_providers_even_with_no_key() {
    let providers = "api.openai.com eu.api.openai.com api.anthropic.com api.githubcopilot.com \
        api.business.githubcopilot.com copilot-api.acme.ghe.com generativelanguage.googleapis.com \
        aiplatform.googleapis.com us-central1-aiplatform.googleapis.com aiplatform.eu.rep.googleapis.com";
    let others = "openai.com statsig.anthropic.com telemetry.enterprise.githubcopilot.com api.acme.ghe.com \
        storage.googleapis.com api.openai.com.example";
    for (hosts, expected) in [(providers, true), (others, false)] {
        for host in hosts.split(' ') {
            assert_eq!(policy("").is_provider_host(&Host::parse(host).unwrap()), expected, "{host}");
        }
    }
}

#[test]
fn oidc_defaults_are_filled_in() {
    let policy = policy(
        r#"[providers.openai]
        base-url = "https://acme.openai.azure.com/openai/v1"
        key.oidc = { tenant-id = "t", client-id = "c", cloud = "usgovernment" }
        [providers.anthropic.key.oidc]
        federation-rule-id = "fdrl_1"
        organization-id = "o"
        service-account-id = "svac_1"
        [providers.vertex.key.oidc]
        workload-identity-provider = "//iam.googleapis.com/projects/1/providers/p"
        service-account = "a@b.example""#,
    );
    let impersonation =
        "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/a@b.example:generateAccessToken";
    let expected = [
        Oidc::Azure {
            audience: "api://AzureADTokenExchange".into(),
            token_url: "https://login.microsoftonline.us/t/oauth2/v2.0/token".parse().unwrap(),
            client_id: "c".into(),
            scope: "https://cognitiveservices.azure.com/.default".into(),
        },
        Oidc::Anthropic {
            audience: "https://api.anthropic.com".into(),
            token_url: "https://api.anthropic.com/v1/oauth/token".parse().unwrap(),
            federation_rule_id: "fdrl_1".into(),
            organization_id: "o".into(),
            service_account_id: "svac_1".into(),
            workspace_id: None,
        },
        Oidc::Google {
            audience: "projects/1/providers/p".into(),
            token_url: "https://sts.googleapis.com/v1/token".parse().unwrap(),
            workload_identity_provider: "projects/1/providers/p".into(),
            scope: "https://www.googleapis.com/auth/cloud-platform".into(),
            impersonation_url: impersonation.parse().ok(),
        },
    ];
    assert_eq!(
        Vec::from_iter(policy.providers.into_iter().map(|provider| provider.key)),
        expected.map(KeySource::Oidc)
    );
}

#[test]
fn a_provider_that_could_leak_its_key_is_an_error() {
    assert_errors(
        "policy.toml",
        &[
            ("providers.openai.base-url = 'http://gateway.example'", "unencrypted"),
            ("providers.openai.base-url = 'http://localhost.evil.example'", "unencrypted"),
            ("providers.openai.base-url = 'https://gateway.example/v1?x=1'", "query"),
            ("providers.mine = { api = 'openai', base-url = 'https://gateway.example' }", "has no key"),
            ("[providers.antropic]", "did you mean `anthropic`"),
            ("[providers.mine]", "set `api`"),
            ("providers.openai.api = 'gemini'", "its own API"),
            ("providers.v1.api = 'gemini'", "cannot be a provider's name"),
            ("providers.openai.headers.x-team = \"a\\r\\nb\"", "one line"),
            ("providers.openai.key.oidc = { tenant-id = 't', client-id = 'c' }", "set `base-url`"),
            ("providers.openai.key.oidc = { tenant-id = '../t', client-id = 'c' }", "can hold only"),
            ("providers.anthropic.key.oidc = {}", "needs `federation-rule-id`"),
            ("providers.anthropic.key.oidc = { organization-id = 'o', client-id = 'c' }", "not a setting of Anthropic"),
            (
                "providers.vertex.key.oidc = { workload-identity-provider = 'p', token-url = 'http://a.example' }",
                "unencrypted",
            ),
        ],
    );
}
