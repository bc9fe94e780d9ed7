use secrecy::ExposeSecret;
use tollgate_policy::{ParentCredentials, Policy, SecretSource};

use crate::{assert_errors, assert_verdicts, load_file, policy, policy_in, visit};

fn parent(policy: &Policy) -> Option<String> {
    policy.network.parent_proxy.as_ref().map(|parent| parent.destination.to_string())
}

#[test]
fn the_environments_proxy_is_the_default_and_the_policy_can_replace_or_drop_it() {
    let env = [("HTTPS_PROXY", "proxy.example:8080")];
    assert_eq!(parent(&policy_in(&env, "")).unwrap(), "proxy.example:8080");
    assert_eq!(parent(&policy_in(&env, "network.parent-proxy = 'http://own.example/'")).unwrap(), "own.example:80");
    assert_eq!(parent(&policy_in(&env, "network.parent-proxy = 'none'")), None);
    let plain = ("http_proxy", "http://plain.example:3128");
    assert_eq!(parent(&policy_in(&[plain], "")).unwrap(), "plain.example:3128");
    assert_eq!(parent(&policy_in(&[plain, env[0]], "")).unwrap(), "proxy.example:8080");
    assert_eq!(parent(&policy_in(&[("HTTPS_PROXY", "")], "")), None);
    assert_eq!(parent(&policy_in(&[env[0], ("NO_PROXY", "*")], "")), None);
}

#[test]
fn loopback_pins_and_exempt_hosts_go_direct() {
    let policy = policy_in(
        &[("https_proxy", "http://proxy.example:3128"), ("NO_PROXY", ".corp.example, 10.0.0.0/8,<local>,git:8443")],
        "[network]\nno-proxy = ['own.example']\nresolve.'pinned.example' = '10.0.0.1'",
    );
    for url in
        ["a.corp.example", "corp.example:22", "10.1.1.1", "git:8443", "own.example", "pinned.example", "localhost"]
    {
        assert!(!policy.network.via_parent(&visit(url).0), "{url}");
    }
    for url in ["example.com", "xcorp.example", "git", "pinned.example:80"] {
        assert!(policy.network.via_parent(&visit(url).0), "{url}");
    }
}

#[test]
fn a_loopback_parent_is_usable_but_is_no_destination() {
    let policy = policy("[network]\nmode = 'audit'\nparent-proxy = 'http://127.0.0.1:8080'");
    let permit = policy.network.parent_proxy.as_ref().unwrap().permit();
    assert_eq!(policy.network.check_address(&permit, [127, 0, 0, 1].into()), Ok(()));
    assert_verdicts(&policy, &[("127.0.0.1:8080", "private_address")]);
}

#[test]
fn the_parents_password_is_decoded_and_cannot_be_printed() {
    let inline = policy("network.parent-proxy = 'http://me:hunter%402@proxy.example:3128'");
    assert!(!format!("{inline:?}").contains("hunter"));
    let credentials = inline.network.parent_proxy.unwrap().credentials;
    assert!(matches!(credentials, Some(ParentCredentials::Inline(pair)) if pair.expose_secret() == "me:hunter@2"));

    let named = policy("[network]\nparent-proxy = 'proxy.example'\nparent-proxy-auth = { env = 'AUTH' }");
    let credentials = named.network.parent_proxy.unwrap().credentials;
    assert!(matches!(credentials, Some(ParentCredentials::Source(SecretSource::Env(name))) if name == "AUTH"));
}

#[test]
fn a_proxy_that_cannot_be_used_is_an_error_rather_than_skipped() {
    let error =
        load_file("policy.toml", b"", &[("HTTPS_PROXY", "socks5://me:hunter2@a.example")]).unwrap_err().to_string();
    assert!(error.contains("$HTTPS_PROXY") && error.contains("\"none\"") && !error.contains("hunter2"), "{error}");
    assert_errors("policy.toml", &[("network.parent-proxy = 'http://a.example/proxy.pac'", "proxy scripts")]);
}
