//! Download-only hosts, and where a credential may write.

use tollgate_policy::upload::{Head, Sample, Write, graphql};
use tollgate_policy::{Catalogue, Destination, Policy, Scheme, Use, suggest};

const JSON: &str = "application/json; charset=utf-8";

fn write(line: &str, content_type: &str, body: &[u8]) -> Option<Write> {
    let (method, target) = line.split_once(' ').unwrap();
    let head = Head { method, target, content_type, has_body: !body.is_empty(), ..Head::default() };
    head.write(if body.len() <= head.bytes_to_read() { Sample::Whole(body) } else { Sample::Unreadable })
}

fn push(refs: &[&str]) -> String {
    let line = |name: &&str| format!("{:04x}{} {} {name}", name.len() + 86, "0".repeat(40), "a".repeat(40));
    refs.iter().map(line).collect::<String>() + "0000PACK"
}

#[test]
fn the_users_own_most_specific_entry_says_whether_a_host_is_open() {
    for (lists, host, download_only) in [
        ("allow = ['github']", "api.github.com", true),
        ("allow = ['github', 'github.com']", "codeload.github.com", false),
        ("allow = ['github', '=github.com']", "github.com", false),
        ("allow = ['github', '=github.com']", "api.github.com", true),
        ("allow = ['example.com']\ndownload = ['files.example.com']", "a.files.example.com", true),
        ("allow = ['example.com']\ndownload = ['files.example.com']", "www.example.com", false),
        ("allow = ['up.example.com']\ndownload = ['example.com']", "up.example.com", false),
        ("allow = ['example.com']\ndownload = ['=example.com']", "example.com", false),
        ("allow = ['example.com:8443']\ndownload = ['example.com']", "example.com", true),
    ] {
        let network = Policy::from_toml(&format!("[network]\n{lists}")).unwrap().network;
        let permit = network.decide(&Destination::parse(host, Some(443)).unwrap(), Scheme::Https).unwrap();
        assert_eq!(permit.download_only(), download_only, "{lists}: {host}");
    }
}

#[test]
fn each_kind_of_service_can_be_read() {
    for (line, content_type, body) in [
        ("GET /a/../b?c=%00", "", ""),
        ("OPTIONS /", "", ""),
        ("GET /acme/web/info/refs?service=git-upload-pack", "", ""),
        (
            "POST /acme/my%20web.git/git-upload-pack",
            "application/x-git-upload-pack-request",
            "0012command=fetch\n00010009done\n0000",
        ),
        (
            "POST /a.git/info/lfs/objects/batch",
            "application/vnd.git-lfs+json",
            r#"{"operation":"download","objects":[]}"#,
        ),
        ("POST /graphql", JSON, r#"[{"query":"{a}"},{"query":"query Q{b}","variables":null,"operationName":"Q"}]"#),
        ("POST /graphql", "application/x-www-form-urlencoded", r#"{"query":"query($a: Int = 1) {b}"}"#),
        ("POST /feed/-/npm/v1/security/advisories/bulk", JSON, r#"{"a":["1.0.0"]}"#),
        ("POST /api/security-advisories/", "application/x-www-form-urlencoded", "packages%5B0%5D=a/b"),
        ("POST /token", "application/x-www-form-urlencoded", "grant_type=password&service=a&scope=b"),
        ("POST /", "application/ocsp-request", "0\x020\0"),
    ] {
        assert_eq!(write(line, content_type, body.as_bytes()), None, "{line}");
    }
}

#[test]
fn a_write_cannot_pass_for_a_read() {
    for (line, content_type, body) in [
        ("GET /", "", "data"),
        ("DELETE /", "", ""),
        ("get /", "", ""),
        ("GET /a/info/refs?service=git-upload-pack&service=git-receive-pack", "", ""),
        ("GET /graphql?query=mutation%7Ba%7D", "", ""),
        ("PUT /a/git-upload-pack", "application/x-git-upload-pack-request", "0000"),
        ("POST /a/git-upload-pack", "application/x-git-upload-pack-request", "data"),
        ("POST /upload?name=/git-upload-pack", "application/x-git-upload-pack-request", "0000"),
        ("POST /upload%3F/git-upload-pack", "application/x-git-upload-pack-request", "0000"),
        ("POST /upload;/git-upload-pack", "application/x-git-upload-pack-request", "0000"),
        ("POST /a/objects/batch", JSON, r#"{"operation":"upload","objects":[]}"#),
        ("POST /a/objects/batch", JSON, r#"{"operation":"download","operation":"upload","objects":[]}"#),
        ("POST /a/objects/batch", JSON, r#"{"operation":"download","Operation":"upload","objects":[]}"#),
        ("POST /graphql", JSON, r#"[{"query":"{a}"},{"query":"mutation{b}"}]"#),
        ("POST /graphql", JSON, r#"{"query":"mutation{b}","query":"{a}"}"#),
        ("POST /graphql", JSON, r#"{"query":"\u006dutation{b}"}"#),
        ("POST /graphql", JSON, r#"{"query":"{a}","extensions":{"persistedQuery":{}}}"#),
        ("POST /graphql?query=mutation", JSON, r#"{"query":"{a}"}"#),
        ("POST /graphql", "application/x-www-form-urlencoded", r#"{"query":"{a(b:\"&query=%6dutation{b}&\")}"}"#),
        ("POST /graphql", "application/json; charset=utf-7", r#"{"query":"{a}"}"#),
        (
            "POST /graphql",
            "application/x-www-form-urlencoded; a=+json",
            r#"{"query":"{a}","variables":"&query=mutation{b}&"}"#,
        ),
        ("POST /graphql", "application/x-www-form-urlencoded", r#"{"query":"{a}","variables":";query=mutation{b};"}"#),
        ("POST /files/a%2Fobjects%2Fbatch", JSON, r#"{"operation":"download","objects":[]}"#),
        ("POST /documents/-/npm/v1/security/audits", JSON, r#"{"fields":{}}"#),
        ("POST /token", "application/x-www-form-urlencoded", "grant_type=a&text=data"),
        ("POST /upload", "application/ocsp-request", "data"),
    ] {
        assert!(write(line, content_type, body.as_bytes()).is_some(), "{line} {body}");
    }
}

#[test]
fn a_compressed_form_is_no_read() {
    let head = Head { method: "POST", target: "/graphql", has_body: true, ..Head::default() };
    assert!(head.write(Sample::Decoded(br#"{"query":"{a}"}"#)).is_some());
}

#[test]
fn push_options_are_refused_where_branches_are_held() {
    let policy =
        "network.allow = ['github']\n[[credentials]]\nname = 'T'\nhosts = ['github.com']\nbranches = ['agent/*']";
    let scope = &Policy::from_toml(policy).unwrap().credentials[0].scope;
    for (capabilities, passes) in [("report-status", true), ("report-status push-options", false)] {
        let body = push(&[&format!("refs/heads/agent/x\0{capabilities}")]);
        let write = write("POST /a/b/git-receive-pack", "", body.as_bytes()).unwrap();
        assert_eq!(scope.check("T", &write).is_ok(), passes, "{capabilities}");
    }
}

#[test]
fn only_the_type_of_an_operation_makes_a_mutation() {
    for query in [
        "{ mutation }",
        "# mutation\r\nquery mutation($a: In = {b: [\"} mutation {\\\"\"]}) @c(d: -1.5) { ...F } fragment F on T { e }",
        "{ a(b: \"\"\"a\nmutation\"\"\") }",
        "# é\n{ a(b: \"\"\"say \"é\" \"\"\") }",
    ] {
        assert!(graphql::only_queries(query), "{query}");
    }
    for other in [
        "query A { a } mutation B { b }",
        ",subscription{a}",
        "{ a } # b\rmutation { c }",
        "{ a #\r{\n} mutation { b #\r}\n}",
        "{ a(b: \"\"\" \") } mutation { c(d: \" \"\"\") }",
        "\"note\" mutation { a }",
        "{ a } }",
        "query { a",
    ] {
        assert!(!graphql::only_queries(other), "{other}");
    }
}

#[test]
fn a_credential_writes_only_to_its_repositories_and_branches() {
    let policy = "network.allow = ['github']\n[[credentials]]\nname = 'T'\nhosts = ['github.com']
        repositories = ['https://github.com/Acme/Web.git']\nbranches = ['agent/*', 'refs/tags/try-*']";
    let scope = Policy::from_toml(policy).unwrap().credentials.remove(0).scope;
    let check = |line: &str, body: &str| {
        scope.check("T", &write(line, JSON, body.as_bytes()).unwrap()).map_err(|denial| denial.to_string())
    };
    let pushing = "POST /acme/web.git/git-receive-pack";
    for (line, body) in [
        ("GET /ACME/web/info/refs?service=git-receive-pack", ""),
        (pushing, "0000"),
        (pushing, &push(&["refs/heads/agent/x", "refs/tags/try-1"])),
        ("POST /repos/acme/web/pulls", "{}"),
        ("POST /api/v3/repos/acme/web/issues/1/comments", "{}"),
        ("POST /repos/acme/web/git/refs", r#"{"ref":"refs/heads/agent/x"}"#),
        ("DELETE /repos/acme/web/git/refs/heads/agent%2Fx", ""),
        ("PUT /repos/acme/web/contents/a/b", r#"{"branch":"agent/x","content":""}"#),
    ] {
        assert_eq!(check(line, body), Ok(()), "{line}");
    }
    for (line, body, cause) in [
        (
            pushing,
            &*push(&["refs/heads/agent/x", "refs/heads/main"]),
            "may not change main; use one of its `branches` (agent/*",
        ),
        (pushing, &push(&["refs/tags/v1"]), "may not change refs/tags/v1"),
        (pushing, &push(&["refs/heads/agent/../main"]), "malformed"),
        (pushing, "0000PACK", "malformed"),
        (pushing, "000epush-cert\0", "signed"),
        ("POST /acme/web.wiki.git/git-receive-pack", "0000", "may not write to acme/web.wiki"),
        ("POST /acme/web/../../other/web/git-receive-pack", "0000", "may not make this change"),
        ("POST /repos/acme/website/issues", "{}", "may not write to acme/website"),
        ("PATCH /repos/acme/web/git/refs/heads/main", r#"{"force":true}"#, "may not change main"),
        ("DELETE /repos/acme/web/git/refs/tags/v1", "", "may not change refs/tags/v1"),
        ("DELETE /repos/acme/web/git/refs/heads/agent%2F..%2Fmain", "", "may not make this change"),
        ("PUT /repos/acme/web/contents/a", r#"{"content":""}"#, "does not name"),
        ("PUT /repos/acme/web/contents/a?branch=main", r#"{"branch":"agent/x"}"#, "does not name"),
        ("PUT /repos/acme/web/contents/a", r#"{"branch":"agent/x","branch":"main"}"#, "does not name"),
        ("POST /repos/acme/web/merges", r#"{"base":"main","branch":"agent/x"}"#, "may not change main"),
        ("PUT /repos/acme/web/pulls/1/merge", "{}", "does not name"),
        ("POST /graphql", r#"{"query":"mutation{createPullRequest}"}"#, "POST /repos/OWNER/NAME/pulls"),
    ] {
        assert!(check(line, body).unwrap_err().contains(cause), "{line}: {:?}", check(line, body));
    }
    for path in [
        "/gists",
        "/user/keys",
        "/repos/acme/web",
        "/repos/acme/web/forks",
        "/repos/acme/web/keys",
        "/repos/acme/web/hooks",
        "/repositories/1/issues",
    ] {
        assert!(check(&format!("POST {path}"), "{}").unwrap_err().contains("may not make this change"), "{path}");
    }
}

#[test]
fn a_grant_of_every_ref_lets_merges_pass_but_no_administration() {
    for repositories in ["", "repositories = ['acme/web']"] {
        let policy = format!(
            "network.allow = ['github']\n[[credentials]]\nname = 'T'\nhosts = ['github.com']\nbranches = ['refs/*']\n{repositories}"
        );
        let scope = Policy::from_toml(&policy).unwrap().credentials.remove(0).scope;
        let passes = |line: &str, body: &str| scope.check("T", &write(line, JSON, body.as_bytes()).unwrap()).is_ok();
        assert!(passes("POST /acme/web.git/git-receive-pack", &push(&["refs/heads/main", "refs/tags/v1"])));
        assert!(passes("PUT /repos/acme/web/pulls/1/merge", "{}") && !passes("POST /repos/acme/web/keys", "{}"));
    }
}

#[test]
fn a_slip_in_a_scope_is_an_error_with_a_hint() {
    for (line, hint) in [
        ("repositories = ['web']", "acme/web"),
        ("repositories = ['acme/web']", "refs/*"),
        ("branches = ['a b']", "agent/*"),
    ] {
        let policy = format!("network.allow = ['github']\n[[credentials]]\nname = 'T'\nhosts = ['github.com']\n{line}");
        assert!(Policy::from_toml(&policy).unwrap_err().to_string().contains(hint), "{line}");
    }
}

#[test]
fn a_suggestion_opens_only_what_was_not_just_read() {
    let uses = [
        ("files.example", Use::Read),
        ("codeload.github.com", Use::Read),
        ("api.github.com", Use::Open),
        ("other.example", Use::Unseen),
    ];
    let visits = uses.map(|(host, used)| ((Destination::parse(host, Some(443)).unwrap(), Scheme::Https), used));
    let text = suggest(&visits.into(), &Catalogue::default()).replace(char::is_whitespace, "");
    assert_eq!(text, r#"[network]allow=["github","=api.github.com","=other.example",]download=["=files.example"]"#);
}
