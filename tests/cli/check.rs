use tollgate_standin::origin::{Origin, Response};

use crate::support::{Outcome, Tollgate};

fn example() -> Tollgate {
    Tollgate::new().file("policy.toml", include_str!("../../examples/policy.toml"))
}

#[track_caller]
fn check(project: &Tollgate, arguments: &str) -> Outcome {
    project.cli(["check"].into_iter().chain(arguments.split(' ')))
}

#[test]
fn a_valid_policy_is_summed_up_with_no_key_set() {
    let expected = "\
policy.toml is valid.
  allow         github.com, =docs.example.com
  download only defaults (35 hosts)
  block         gist.github.com
  rules         api.github.com: GET on /repos/acme/*
  budget        100 turns, 250 AI credits
  providers     anthropic at https://api.anthropic.com, key from $ANTHROPIC_API_KEY
  credentials   GH_TOKEN from $GH_TOKEN, sent to api.github.com
";
    assert_eq!(check(&example(), "--policy policy.toml").succeeded().stdout, expected);
}

#[test]
fn explain_names_the_deciding_rule() {
    let project = example();
    for (arguments, status, words) in [
        ("https://www.github.com/a", 0, "allowed by `github.com` (policy.toml:5)"),
        ("http://ocsp.digicert.com", 0, "(ecosystem `defaults`, policy.toml:5)"),
        ("https://gist.github.com", 1, "blocked by `gist.github.com` (policy.toml:6)"),
        ("example.org", 1, "--allow example.org"),
        ("example.org --allow example.org", 0, "`example.org` (--allow)"),
        ("github.com:22", 1, "--allow github.com:22"),
        ("https://api.github.com/repos/acme/x?a#b", 0, "GET on /repos/acme/*` (policy.toml:8)"),
        ("https://api.github.com/repos/acme/x --method delete", 1, "tried `api.github.com: GET"),
        ("https://api.github.com/repos/acme/%2e%2e/other", 1, "no rule"),
        ("https://api.anthropic.com/v1/messages", 0, "metered"),
        ("https://api.openai.com --allow openai.com", 1, "provider's host"),
        ("http://2130706433", 1, "four decimal numbers"),
        ("https://github.com@example.org", 1, "user name"),
    ] {
        let outcome = check(&project, &format!("--policy policy.toml --explain {arguments}")).exited(status);
        let verdict = if status == 0 { "allowed\n" } else { "refused\n" };
        assert!(outcome.stdout.starts_with(verdict) && outcome.stdout.contains(words), "{arguments}\n{outcome}");
    }
}

#[test]
fn list_flags_add_to_the_file_and_the_others_replace_it() {
    let flags = ["--allow-domains", " A.example,\n b.example ,", "--block", "c.example", "--host-port", "1, 2"];
    let more = ["check", "--policy", "policy.toml", "--max-turns", "-1", "--max-ai-credits", "0.5"];
    let outcome = example().cli(more.into_iter().chain(flags)).succeeded();
    for words in
        ["=docs.example.com, a.example, b.example\n", "gist.github.com, c.example", "1, 2", "unlimited turns, 0.5 AI"]
    {
        assert!(outcome.stdout.contains(words), "{words}\n{outcome}");
    }
}

#[test]
fn a_bad_policy_or_flag_exits_with_2_and_says_where() {
    let project = example().file("bad.toml", "[network]\nalow = []\n");
    for (arguments, words) in [
        ("--policy bad.toml", "error: unknown key `alow`\n --> bad.toml:2:1"),
        ("--policy missing.toml", "cannot read the policy missing.toml"),
        ("--policy /dev/zero", "larger than"),
        ("--allow a.example,b..example", "--allow \"b..example\""),
        ("--max-ai-credits NaN", "--max-ai-credits"),
        ("--host-port 3128", "--host-port"),
        ("--policy policy.toml --block api.github.com", "blocked by `api.github.com` (--block)"),
        ("--policy policy.toml --explain ftp://example.com", "--explain"),
    ] {
        let outcome = check(&project, arguments).exited(2);
        assert!(outcome.stderr.contains(words) && outcome.stdout.is_empty(), "{arguments}\n{outcome}");
    }
}

#[test]
fn a_policy_in_the_working_directory_is_not_read_unasked() {
    let project = example().file("tollgate.toml", "network.allow = ['github.com']");
    check(&project, "--explain github.com").exited(1);
}

#[test]
fn relative_paths_start_at_the_policy_file() {
    let project = Tollgate::new().file("conf/policy.toml", "network.ca-files = ['here.pem', 'gone.pem']");
    let outcome = check(&project.file("conf/here.pem", ""), "--policy conf/policy.toml").succeeded();
    assert!(outcome.stderr.contains("/conf/gone.pem") && !outcome.stderr.contains("here.pem"), "{outcome}");
}

#[test]
fn the_catalogue_is_read_only_when_the_policy_needs_it() {
    let project = Tollgate::new().file("mirrors.json", r#"{"node": ["mirror.example"]}"#);
    let project = project.env("TOLLGATE_ECOSYSTEMS", "missing.json");
    check(&project, "--allow github --explain github.com").succeeded();
    assert!(check(&project, "--allow node").exited(2).stderr.contains("missing.json"));
    check(&project, "--allow node --ecosystems mirrors.json --explain mirror.example").succeeded();
    assert!(check(&Tollgate::new(), "--allow npm").exited(2).stderr.contains("did you mean `node`"));
}

#[test]
fn the_catalogue_is_downloaded_by_the_policys_own_way_out() {
    let origin = Origin::tls(&["raw.githubusercontent.com"], |_| Response::text(r#"{"node": ["mirror.example"]}"#));
    let project = Tollgate::new().origin(origin.as_ref().unwrap());
    let policy = project.policy_file();
    check(&project, &format!("--policy {} --allow node --explain mirror.example", policy.display())).succeeded();
}

#[test]
fn the_committed_schema_is_fresh() {
    let printed = check(&Tollgate::new(), "--schema").succeeded().stdout_json();
    let committed: serde_json::Value = serde_json::from_str(include_str!("../../docs/policy.schema.json")).unwrap();
    assert!(printed == committed, "run `cargo run -- check --schema > docs/policy.schema.json`");
}
