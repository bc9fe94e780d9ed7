//! Keys that a command prints.

use std::os::unix::fs::symlink;

use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Config, KEY, Provider};

use super::agent::{Route, once};
use crate::support::Tollgate;

const OWN: &str = ".config/tollgate/policy.toml";
const FROM_VAULT: &str = "providers.anthropic.key.command = ['vault', 'show', 'a b']";

#[test]
fn it_runs_once_from_the_root_and_its_key_stays_outside() {
    let provider = Provider::start(Config::default()).unwrap();
    let origin = Origin::tls(&["api.example.com"], |_| Response::text("ok")).unwrap();
    let credential =
        "[[credentials]]\nname = 'TOKEN'\nhosts = ['api.example.com']\nvalue.command = ['echo', 'other-7c1e5b2d']";
    let tollgate = (Tollgate::new().origin(provider.origin()).origin(&origin).flags(["--allow=api.example.com"]))
        .home_file(OWN, format!("{FROM_VAULT}\n{credential}"))
        .program("vault", &format!(r#"echo "$(pwd) $2" >>~/asked; echo {KEY}"#))
        .file("notes", KEY);
    assert_eq!(once(&tollgate, Route::Messages.hello(false)).0.status, 200);
    assert_eq!(std::fs::read_to_string(tollgate.root().join("home/asked")).unwrap(), "/ a b\n");

    let run = tollgate.sh(r#"env; cat notes; curl -sS -H "Authorization: Bearer $TOKEN" https://api.example.com/"#);
    [KEY, "other-7c1e5b2d"].iter().for_each(|secret| run.assert_hides(secret));
    assert_eq!(origin.seen()[0].bearer(), Some("other-7c1e5b2d"));
}

#[test]
fn a_named_policy_cannot_have_one_and_check_runs_none() {
    let tollgate = Tollgate::new().policy(FROM_VAULT).program("vault", "touch ~/asked");
    assert!(tollgate.run(["true"]).exited(2).stderr.contains("~/.config/tollgate/policy.toml"));
    let checked = tollgate.cli(["check".as_ref(), "--policy".as_ref(), tollgate.policy_file().as_os_str()]).succeeded();
    assert!(checked.stdout.contains("the command `vault`") && !tollgate.root().join("home/asked").exists());
}

#[test]
fn nothing_that_an_agent_can_write_is_run() {
    let planting = Tollgate::new().program("planted", "touch ~/planted; echo planted-key");
    let (root, workspace) = (planting.root().to_owned(), planting.workspace());
    std::fs::rename(root.join("programs/planted"), workspace.join("vault")).unwrap();
    symlink(workspace.join("vault"), root.join("programs/linked")).unwrap();
    let tollgate = planting.program("wrapper", "vault").on_path(workspace.clone()).on_path(".".into());
    let path = workspace.join("vault");
    for command in
        ["'vault'".into(), "'wrapper'".into(), "'linked'".into(), format!("{path:?}"), format!("'sh', {path:?}")]
    {
        let run =
            tollgate.clone().home_file(OWN, format!("providers.anthropic.key.command = [{command}]")).run(["true"]);
        assert!(run.status == 2 && !root.join("home/planted").exists(), "{command}: {run}");
    }
}

#[test]
fn a_command_that_gives_no_key_is_named_and_its_output_is_not() {
    for (script, cause) in
        [("echo half-a-key; exit 3", "status: 3"), ("true", "is empty"), ("yes half-a-key", "64 KiB")]
    {
        let run = Tollgate::new().home_file(OWN, FROM_VAULT).program("vault", script).run(["true"]).exited(2);
        assert!(run.stderr.contains("`vault`") && run.stderr.contains(cause) && !run.stderr.contains("half"), "{run}");
    }
    let run = Tollgate::new().home_file(OWN, "providers.anthropic.key.command = ['gh auth token']").run(["true"]);
    assert!(run.exited(2).stderr.contains("each word its own entry"));
}
