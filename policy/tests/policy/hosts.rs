use tollgate_policy::{BadAuthority, Destination, HostName};

use crate::{assert_errors, assert_verdicts, policy, verdict, visit};

#[test]
fn an_allow_entry_covers_what_it_says_and_no_more() {
    let cases: &[(&str, &[&str], &[&str])] = &[
        (
            "example.com",
            &["example.com", "a.b.example.com", "http://example.com", "EXAMPLE.com.", "example.com:80"],
            &["badexample.com", "example.com.evil.org", "com", "example.com:22"],
        ),
        ("*.example.com", &["example.com", "a.b.example.com"], &["badexample.com"]),
        (".example.com", &["example.com", "a.example.com"], &["badexample.com"]),
        ("=example.com", &["example.com", "http://example.com"], &["www.example.com"]),
        (
            "https://example.com",
            &["a.example.com"],
            &["http://example.com", "example.com:80", "http://example.com:443"],
        ),
        ("http://example.com", &["http://example.com"], &["example.com", "example.com:80"]),
        ("db.example.com:5432", &["db.example.com:5432"], &["db.example.com", "http://db.example.com"]),
        ("https://=example.com:8443", &["example.com:8443"], &["a.example.com:8443", "http://example.com:8443"]),
        (" HTTPS://Example.COM./ ", &["example.com"], &["http://example.com"]),
        ("Bücher.example", &["xn--bcher-kva.example"], &["bucher.example"]),
        (
            "api-*.example.com",
            &["api-1.example.com", "api-a.b.example.com"],
            &["api.example.com", "x.api-1.example.com"],
        ),
        ("*.cdn.*.example.com", &["a.cdn.eu.example.com"], &["cdn.eu.example.com", "a.cdn.example.com"]),
        ("=build", &["build"], &["x.build"]),
        ("8.8.8.8", &["8.8.8.8"], &["8.8.8.9", "8.8.8.8:53"]),
        ("8.8.8.0/24", &["8.8.8.9"], &["8.8.9.9"]),
        ("[2606:4700::1]:53", &["[2606:4700:0::1]:53"], &["[2606:4700::1]"]),
    ];
    for (entry, allowed, refused) in cases {
        let policy = policy(&format!("network.allow = [{entry:?}]"));
        for url in *allowed {
            assert_eq!(verdict(&policy, url), "ok", "{entry} should allow {url}");
        }
        for url in *refused {
            assert!(verdict(&policy, url).ends_with("_not_allowed"), "{entry} should refuse {url}");
        }
    }
}

#[test]
fn with_no_allow_list_nothing_leaves() {
    assert_verdicts(&policy(""), &[("example.com", "host_not_allowed"), ("8.8.8.8", "host_not_allowed")]);
}

#[test]
fn a_block_wins_on_every_port_and_scheme_unless_it_names_one() {
    let policy = policy(
        r#"[network]
        allow = ["example.com", "example.com:22", "=a.gist.example.com"]
        block = ["gist.example.com", "ssh.example.com:22", "http://web.example.com", "=top.example.com"]"#,
    );
    assert_verdicts(
        &policy,
        &[
            ("a.gist.example.com", "host_blocked"),
            ("gist.example.com:22", "host_blocked"),
            ("http://gist.example.com", "host_blocked"),
            ("ssh.example.com:22", "host_blocked"),
            ("ssh.example.com", "ok"),
            ("http://web.example.com", "host_blocked"),
            ("web.example.com:80", "host_blocked"),
            ("web.example.com", "ok"),
            ("top.example.com", "host_blocked"),
            ("a.top.example.com", "ok"),
        ],
    );
}

#[test]
fn audit_mode_loosens_only_the_host_list() {
    let policy = policy("[network]\nmode = 'audit'\nallow = ['listed.example']\nblock = ['bad.example']");
    assert_verdicts(
        &policy,
        &[
            ("listed.example", "ok"),
            ("other.example:22", "unlisted"),
            ("8.8.8.8", "unlisted"),
            ("bad.example", "host_blocked"),
            ("10.0.0.1", "private_address"),
            ("localhost", "private_address"),
            ("169.254.169.254", "metadata_address"),
        ],
    );
}

#[test]
fn a_name_resolves_only_when_some_port_is_open() {
    let lists = "allow = ['a.example', 'a.example:22', 'db.example:5432', 'http://web.example', 'local']
        block = ['x.a.example', 'y.a.example:22']";
    let cases = [
        ("enforce", "www.a.example", Ok(&[22, 80, 443][..])),
        ("enforce", "y.a.example", Ok(&[80, 443])),
        ("enforce", "db.example", Ok(&[5432])),
        ("enforce", "web.example", Ok(&[80])),
        ("enforce", "x.a.example", Err("host_blocked")),
        ("enforce", "other.example", Err("host_not_allowed")),
        ("enforce", "localhost", Err("private_address")),
        ("audit", "other.example", Ok(&[80, 443])),
        ("audit", "db.example", Ok(&[80, 443, 5432])),
        ("audit", "x.a.example", Err("host_blocked")),
    ];
    for (mode, name, expected) in cases {
        let ports =
            policy(&format!("[network]\nmode = '{mode}'\n{lists}")).network.ports_for(&HostName::parse(name).unwrap());
        assert_eq!(ports.as_deref().map_err(|denial| denial.code().name()), expected, "{mode} {name}");
    }
}

#[test]
fn a_refusal_names_a_flag_that_would_allow_it() {
    for url in ["example.com", "http://example.com", "example.com:22", "build", "8.8.8.8:53", "[2606:4700::1]"] {
        let (destination, scheme) = visit(url);
        let denial = policy("").network.decide(&destination, scheme).unwrap_err();
        let flag = denial.advice().unwrap().flag().unwrap();
        assert!(denial.to_string().contains(&flag));
        let entry = flag.strip_prefix("--allow ").unwrap();
        assert_eq!(verdict(&policy(&format!("network.allow = [{entry:?}]")), url), "ok", "{flag}");
    }
}

#[test]
fn an_entry_that_cannot_mean_one_thing_is_an_error() {
    for (entry, words) in [
        ("*", "audit"),
        ("https://*.*", "audit"),
        ("0.0.0.0/0", "audit"),
        ("", "empty"),
        ("example.*", "anybody can register"),
        ("=*.example.com", "exact"),
        ("https://example.com/docs?page=1", "write `https://example.com`"),
        ("a.example, b.example", "its own entry"),
        ("“example.com”", "quotation mark"),
        ("ssh://example.com", "host and port alone"),
        ("example.com:0", "1 to 65535"),
        ("example..com", "two dots"),
        ("10.0.0.0/33", "not an address range"),
        ("0x7f.1", "four decimal numbers"),
    ] {
        assert_errors("policy.toml", &[(&format!("network.allow = [{entry:?}]"), words)]);
    }
}

#[test]
fn an_authority_that_programs_read_differently_is_refused() {
    use BadAuthority::*;
    let long_label = format!("{}.com", "a".repeat(64));
    let long_name = "abc.".repeat(64) + "com";
    let cases: &[(BadAuthority, &[&str])] = &[
        (AmbiguousAddress, &["2130706433", "0x7f000001", "0177.0.0.1", "127.1", "1.2.3.04", "1.2.3.4.", "a.0X1"]),
        (AmbiguousAddress, &["1.2.3.4.5", "[::ffff:127.0.0.1]", "[::ffff:7f00:1]:80", "[::127.0.0.1]"]),
        (UserInfo, &["user@example.com", "example.com:443@evil.example"]),
        (Percent, &["[fe80::1%25eth0]", "example%2ecom"]),
        (EmptyLabel, &["a..com", ".com", "example.com..", "."]),
        (NotAscii, &["bücher.example", "example。com"]),
        (Character, &["a b.com", "a.com/x", "a.com\0", "a\\b.com", "*.com", " a.com"]),
        (TooLong, &[&long_label, &long_name]),
        (Ipv6, &["::1", "::1:443", "[::1", "[example.com]", "a.com:1:2", "[::1]x"]),
        (Port, &["a.com:", "a.com:0", "a.com:65536", "a.com:+443", "a.com:0443"]),
        (Empty, &["", ":443"]),
    ];
    for (expected, authorities) in cases {
        for authority in *authorities {
            assert_eq!(Destination::parse(authority, Some(443)), Err(*expected), "{authority:?}");
        }
    }
    assert_eq!(Destination::parse("a.com", None), Err(NoPort));
    assert_eq!(Destination::parse("_Srv.1a.COM.:8", None).unwrap().to_string(), "_srv.1a.com:8");
}

#[test]
fn ten_thousand_entries_load_and_only_wildcards_under_one_domain_are_limited() {
    let list = |count, entry: fn(u32) -> String| format!("network.allow = {:?}", Vec::from_iter((0..count).map(entry)));
    let policy = policy(&list(10_000, |n| format!("host{n}.example.com")));
    assert_verdicts(&policy, &[("a.host9999.example.com", "ok"), ("host10000.example.com", "host_not_allowed")]);
    assert_errors("policy.toml", &[(&list(257, |n| format!("host{n}-*.example.com")), "more than 256")]);
}

/// A step that took quadratic time would need minutes for this.
#[test]
fn ten_thousand_ports_of_one_host_and_as_many_rules_load() {
    let ports = (10_000..20_000).map(|port| format!("example.com:{port}"));
    let hosts = (0..5000).map(|n| format!("api.host{n}.example"));
    let allow = Vec::from_iter(ports.chain(hosts).chain(["a-*.example.com".to_owned()]));
    let rules = String::from_iter((0..5000).map(|n| format!("{{ host = '*.host{n}.example' }},")));
    let policy = policy(&format!("[network]\nallow = {allow:?}\nblock = ['example.com:10001']\nrules = [{rules}]"));
    assert_eq!(policy.network.ports_for(&HostName::parse("example.com").unwrap()).unwrap().len(), 9999);
    assert_verdicts(&policy, &[("example.com:19999", "ok"), ("a-b.example.com", "ok")]);
}
