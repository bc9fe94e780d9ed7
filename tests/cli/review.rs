//! `tollgate check` as a reviewer uses it.

use crate::support::Tollgate;

fn rule(name: &str, claims: &str, more: &str) -> String {
    format!(
        "[[login]]\nname = '{name}'\nissuer = 'https://id.example.com'\nclaims = {{ repository_owner_id = '1'{claims} }}\n{more}\n"
    )
}

#[test]
fn a_rule_that_can_never_apply_is_named_with_the_one_that_shadows_it() {
    let (all, main) =
        (rule("all", ", ref = 'refs/*'", ""), rule("main", ", ref = ['refs/heads/main', 'refs/tags/*']", ""));
    let hosts = "[network]\nallow = ['api.example.com', 'example.org']\nblock = ['example.com', '=example.org']\n";
    let project =
        Tollgate::new().file("bad.toml", format!("{hosts}{all}{main}")).file("good.toml", format!("{main}{all}"));
    let warnings = project.cli(["check", "--policy", "bad.toml"]).succeeded().stderr;
    assert!(warnings.contains("login rule main is shadowed: all comes first"), "{warnings}");
    assert!(
        warnings.contains("`api.example.com` (bad.toml:2) is shadowed") && warnings.lines().count() == 2,
        "{warnings}"
    );
    assert_eq!(project.cli(["check", "--policy", "good.toml"]).succeeded().stderr, "");
}

#[test]
fn a_change_is_told_as_what_it_opens_and_closes() {
    let old = format!(
        "network = {{ allow = ['a.example', 'b.example'], block = ['x.a.example'] }}\n{}",
        rule("main", "", "budget.daily-ai-credits = 50")
    );
    let new = format!(
        "network.allow = ['c.example', 'a.example']\nnetwork.download = ['b.example']\nbudget.max-turns = 20\nserver.token-lifetime = '1h'\n{}{}",
        rule("fork", ", ref = 'x'", "network.allow = ['d.example']"),
        rule("main", "", "")
    );
    let project = Tollgate::new().file("old.toml", old).file("new.toml", new);
    let compare = |old| project.cli(["check", "--policy", "new.toml", "--against", old]);
    let expected = "\
opens   daily-ai-credits from 50 to unlimited, for login rule main
opens   host b.example, for downloads only
opens   host c.example
opens   host d.example, for login rule fork
opens   host x.a.example, no longer blocked
opens   login of ref = x and repository_owner_id = 1 at https://id.example.com (audience tollgate)
closes  host a.example, for login rule fork
closes  host b.example
closes  max-turns from 500 to 20
changes server.token-lifetime
";
    assert_eq!(compare("old.toml").succeeded().stdout, expected);
    assert_eq!(compare("new.toml").succeeded().stdout, "Nothing changes.\n");
    compare("missing.toml").exited(2);
}
