use tollgate_policy::{Host, Policy, SecretSource};

use crate::{assert_errors, policy, visit};

fn request(policy: &Policy, host: &str, method: &str, path: &str) -> &'static str {
    let decision = policy.network.decide_request(&Host::parse(host).unwrap(), method, path);
    decision.map_or_else(|denial| denial.code().name(), |()| "ok")
}

fn with_paths(paths: &str) -> Policy {
    policy(&format!("network.allow = ['a.example']\nnetwork.rules = [{{ host = 'a.example', paths = [{paths}] }}]"))
}

#[test]
fn a_path_passes_only_under_every_reading() {
    let policy = with_paths("'/repos/acme/*', '/user', '/files/*.txt'");
    let cases = [
        ("ok", "/repos/acme/x /repos/acme/x/issues?q=/../.. /user /user?x /repos//acme/x /repos/./acme/x /%75ser"),
        ("ok", "/repos/other/../acme/x /repos/acme/a%2fb /repos/acme/compare/a..b /files/a/b.txt /repos/acme/100%25"),
        ("request_not_allowed", "/repos/acme /repos/acme2/x /user/ /users /REPOS/acme/x /x?/repos/acme/x"),
        ("request_not_allowed", "/repos/acme/../other /repos/acme/%2e%2E/other /repos/acme/.%2e /repos/acme/x/../../y"),
        ("request_not_allowed", "/repos%2facme/x /repos\\acme/x /files/secret;.txt /user;x"),
        ("ambiguous_path", "/repos/acme/..%2fother /repos/acme/x%2F..%2F..%2Fother /repos/other%2f..%2facme/x"),
        ("ambiguous_path", "/repos/acme/..\\other /repos/acme/..%5cother /repos/acme/..;/other /repos/acme//../other"),
        (
            "ambiguous_path",
            "/repos/acme/%252e%252e/other /repos/acme/a%2fb/../../other /files/x%00.txt /files/x#.txt *",
        ),
    ];
    for (expected, paths) in cases {
        for path in paths.split(' ') {
            assert_eq!(request(&policy, "a.example", "GET", path), expected, "{path}");
        }
    }
}

#[test]
fn a_scoped_package_name_stays_usable() {
    for pattern in ["'/*'", "'*'", "'/@scope*'", "'/@scope%2F*'", "'/%40scope%2fname'"] {
        assert_eq!(request(&with_paths(pattern), "a.example", "GET", "/@scope%2fname"), "ok", "{pattern}");
    }
}

#[test]
fn only_the_most_specific_hosts_rules_apply() {
    let policy = policy(
        r#"network.allow = ["example.com", "other.example"]
        network.rules = [
          { host = "https://API.example.com/", methods = ["get", "HEAD"], paths = ["/a/*"] },
          { host = "api.example.com", methods = ["POST"], paths = ["/b"] },
          { host = "*.example.com", methods = ["GET"] },
        ]"#,
    );
    for (host, method, path, expected) in [
        ("api.example.com", "GET", "/a/1", "ok"),
        ("api.example.com", "POST", "/b", "ok"),
        ("api.example.com", "POST", "/a/1", "request_not_allowed"),
        ("api.example.com", "GET", "/b", "request_not_allowed"),
        ("www.example.com", "GET", "/b", "ok"),
        ("example.com", "PUT", "/", "request_not_allowed"),
        ("other.example", "PUT", "/..%2f", "ok"),
    ] {
        assert_eq!(request(&policy, host, method, path), expected, "{method} {host}{path}");
    }
    assert!(!policy.network.has_rules(&Host::parse("other.example").unwrap()));
}

const ALLOW: &str = "[network]\nallow = ['example.com', 'example.com:8443', 'db.example:5432', 'http://web.example', \
    'anthropic.com', '8.8.8.8']\nblock = ['bad.example.com']\n";

#[test]
fn a_rule_that_could_never_work_is_an_error() {
    for (rule, words) in [
        ("host = 'other.example'", "add \"other.example\" to `allow`"),
        ("host = '*.other.example'", "do not let this host through"),
        ("host = 'bad.example.com'", "blocked by `bad.example.com` (policy.toml:3)"),
        ("host = 'db.example'", "only tunnel"),
        ("host = 'api.anthropic.com'", "provider's host"),
        ("host = 'example.com:8443'", "remove the port"),
        ("host = 'example.com'\nmethods = []", "empty list"),
        ("host = 'example.com'\nmethods = ['GTE']", "did you mean `GET`"),
        ("host = 'example.com'\nmethods = ['GET,POST']", "its own entry"),
        ("host = 'example.com'\npaths = ['repos/*']", "start with `/`"),
        ("host = 'example.com'\npaths = ['/search?q=*']", "not the query"),
        ("methods = ['GET']", "`host` is missing"),
    ] {
        assert_errors("policy.toml", &[(&format!("{ALLOW}[[network.rules]]\n{rule}"), words)]);
    }
}

#[test]
fn a_credential_gets_its_defaults() {
    let policy =
        policy(&format!("{ALLOW}[[credentials]]\nname = 'TOKEN'\nhosts = ['Example.com', 'a.example.com:8443']"));
    let credential = &policy.credentials[0];
    assert_eq!(credential.value, SecretSource::Env("TOKEN".into()));
    assert_eq!(credential.header, "authorization");
    assert_eq!(credential.hosts, [visit("example.com").0, visit("a.example.com:8443").0]);
}

#[test]
fn a_credential_that_could_never_be_swapped_is_an_error() {
    for (rest, words) in [
        ("hosts = ['other.example']", "add \"other.example\" to `allow`"),
        ("hosts = ['bad.example.com']", "blocked by"),
        ("hosts = ['web.example']", "do not let this host through"),
        ("hosts = ['*.example.com']", "wildcard"),
        ("hosts = ['.example.com']", "wildcard"),
        ("hosts = ['http://example.com']", "plain HTTP"),
        ("hosts = ['example.com:80']", "plain HTTP"),
        ("hosts = ['api.anthropic.com']", "provider's host"),
        ("hosts = ['db.example:5432']", "only tunnel"),
        ("hosts = ['8.8.8.8']", "only tunnelled"),
        ("hosts = []", "no host"),
        ("hosts = ['example.com']\nheader = 'Host'", "sets the header"),
        ("hosts = ['example.com']\n[[credentials]]\nname = 'TOKEN'\nhosts = ['example.com']", "two credentials"),
    ] {
        assert_errors("policy.toml", &[(&format!("{ALLOW}[[credentials]]\nname = 'TOKEN'\n{rest}"), words)]);
    }
}
