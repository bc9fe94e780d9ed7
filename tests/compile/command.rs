use std::fs;

use rustix::process::Signal;
use tollgate_standin::origin::{Origin, Response};

use super::{LOCK, WORKFLOW, compile, project, read, source};
use crate::support::{Tollgate, wait_until};

#[test]
fn one_file_or_all_from_any_folder_give_the_same_bytes() {
    let project = project("").file(".github/workflows/a.md", source("safe-outputs: {create-issue: {expires: 2}}"));
    let project = project.file(".github/workflows/README.md", "# About these");
    compile(&project, "--strict --validate --no-check-update").succeeded();
    let all = read(&project, LOCK);
    assert!(read(&project, ".github/workflows/agentics-maintenance.yml").contains("tollgate workflow expire"));
    for (folder, name) in [(".", "w"), (".", WORKFLOW), (".github/workflows", "w.md"), (".github", "w")] {
        fs::remove_file(project.workspace().join(LOCK)).unwrap();
        let mut command = project.command();
        command.current_dir(project.workspace().join(folder)).args(["compile", name]);
        project.start(command).wait().succeeded();
        assert_eq!(read(&project, LOCK), all);
    }
}

#[test]
fn check_fails_on_a_missing_or_stale_lock_and_writes_nothing() {
    let project = project("");
    compile(&project, "--no-emit").succeeded();
    assert!(compile(&project, "--check").exited(1).stderr.contains("w.lock.yml is missing"));
    compile(&project, "").succeeded();
    let on_windows = read(&project, LOCK).replace('\n', "\r\n");
    let project = project.file(LOCK, &on_windows).file(WORKFLOW, source("") + "More.\n");
    compile(&project, "--check").succeeded();
    let project = project.file(WORKFLOW, source("max-turns: 3"));
    assert!(compile(&project, "--check").exited(1).stderr.contains("w.lock.yml is stale"));
    assert_eq!(read(&project, LOCK), on_windows);
}

#[test]
fn a_failed_compile_leaves_the_old_lock_and_the_others_go_on() {
    let project = project("max-turns: none").file(LOCK, "old").file(".github/workflows/z.md", source("labels: [a]"));
    let results = compile(&project, "--json").exited(1).stdout_json();
    assert_eq!((&results[0]["valid"], &results[0]["errors"][0]["line"]), (&false.into(), &3.into()));
    assert_eq!(
        (&results[1]["compiled_file"], &results[1]["labels"][0]),
        (&".github/workflows/z.lock.yml".into(), &"a".into())
    );
    assert_eq!(read(&project, LOCK), "old");
    assert!(compile(&project, "nothing").exited(1).stderr.contains("there is no file nothing"));
}

#[test]
fn a_new_secret_or_action_draws_a_warning_until_it_is_approved() {
    let warnings = |project: &Tollgate, flags: &str| {
        compile(project, &format!("--json {flags}")).succeeded().stdout_json()[0]["warnings"].to_string()
    };
    let project = project("engine: claude");
    for _ in 0..2 {
        assert!(warnings(&project, "").contains("New restricted secret(s): ANTHROPIC_API_KEY"));
    }
    let unapproved = read(&project, LOCK);
    assert_eq!([warnings(&project, "--approve"), warnings(&project, "")], ["[]", "[]"]);
    assert_eq!(read(&project, LOCK), unapproved);
    let project =
        project.file(WORKFLOW, source(&format!("engine: claude\nsteps: [{{uses: acme/x/y@{}}}]", "a".repeat(40))));
    let shown = warnings(&project, "");
    assert!(shown.contains("New unapproved action(s): acme/x") && !shown.contains("ANTHROPIC"), "{shown}");
}

#[test]
fn replacing_a_gh_aw_lock_says_once_what_differs_and_keeps_its_approvals() {
    let project =
        project("engine: claude").file(LOCK, "# gh-aw-metadata: {}\nenv:\n  K: ${{ secrets.ANTHROPIC_API_KEY }}\n");
    let [first, second] = [(); 2].map(|()| compile(&project, "").succeeded().stderr);
    assert!(first.contains("What will behave differently") && !first.contains("unapproved"), "{first}");
    assert!(!second.contains("differently") && !second.contains("unapproved"), "{second}");
}

#[test]
fn remote_imports_and_pins_are_fetched_once_and_then_work_offline() {
    const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
    let github = Origin::plain(|request| match (request.path(), request.query("ref").as_deref()) {
        ("/repos/acme/kit/commits/v1", _) => Response::text(COMMIT),
        ("/repos/acme/kit/contents/shared/a.md", Some(COMMIT)) => Response::text("---\nimports: [b.md]\n---\nA"),
        ("/repos/acme/kit/contents/shared/b.md", Some(COMMIT)) => {
            Response::text("---\nsteps: [{uses: acme/kit/tool@v1}]\n---\nB")
        }
        _ => Response::not_found(),
    });
    let github = github.unwrap();
    let project =
        project("imports: [acme/kit/shared/a.md@v1]").env("GITHUB_API_URL", format!("http://{}", github.address()));
    assert!(compile(&project, "").exited(1).stderr.contains("cannot be looked up"));
    let project = project.without_env("TOLLGATE_OFFLINE");
    compile(&project, "").succeeded();
    assert!(read(&project, LOCK).contains(&format!("acme/kit/tool@{COMMIT} # v1")));
    let asked = github.seen().len();
    compile(&project, "--check").succeeded();
    assert_eq!(github.seen().len(), asked);

    let project = project.file(WORKFLOW, source("steps: [{uses: acme/gone@v1}]"));
    assert!(compile(&project, "").exited(1).stderr.contains("is not pinned"));
    assert!(compile(&project, "--offline").succeeded().stderr.contains("is not pinned"));
}

#[test]
fn a_link_out_of_the_repository_is_not_followed() {
    let project = project("imports: [shared.md]");
    fs::write(project.root().join("private.md"), "Private.").unwrap();
    std::os::unix::fs::symlink(
        project.root().join("private.md"),
        project.workspace().join(".github/workflows/shared.md"),
    )
    .unwrap();
    assert!(compile(&project, "w").exited(1).stderr.contains("leads out of the repository"));
}

#[test]
fn purge_deletes_only_generated_locks_without_a_source() {
    let project =
        project("").file(".github/workflows/v1.2.md", source("")).file(".github/workflows/own.lock.yml", "name: own");
    compile(&project, "").succeeded();
    fs::remove_file(project.workspace().join(WORKFLOW)).unwrap();
    compile(&project, "--purge").succeeded();
    let exists = |name: &str| project.workspace().join(format!(".github/workflows/{name}.lock.yml")).exists();
    assert_eq!(["w", "v1.2", "own"].map(exists), [false, true, true]);
}

#[test]
fn watch_compiles_again_when_an_import_changes() {
    let project = project("imports: [shared/a.md]").file(".github/workflows/shared/a.md", "A");
    let mut command = project.command();
    command.args(["compile", "--watch"]);
    let watching = project.start(command);
    wait_until("the first compile ends", || watching.stderr().contains("watching"));
    let project = project.file(".github/workflows/shared/a.md", "---\nmax-turns: 77\n---\nA");
    wait_until("the lock changes", || read(&project, LOCK).contains("max-turns = 77"));
    watching.signal(Signal::TERM);
    watching.wait();
}

#[test]
fn init_leaves_a_compiled_example_for_each_engine_and_replaces_nothing() {
    for engine in tollgate_engines::BUILT_IN {
        let project = Tollgate::new().file(".gitattributes", "*.png binary").file(".git/HEAD", "");
        project.cli(["init", "--engine", engine]).succeeded();
        assert!(!compile(&project, "--check --strict").succeeded().stderr.contains("unapproved"));
        let project = project.file(".github/workflows/triage.md", "Mine.");
        project.cli(["init"]).succeeded();
        assert_eq!(read(&project, ".github/workflows/triage.md"), "Mine.");
        assert_eq!(read(&project, ".gitattributes").lines().count(), 2);
    }
}

#[test]
fn a_lock_is_not_left_running_unnoticed_when_its_trigger_is_removed() {
    let project = project("");
    compile(&project, "").succeeded();
    let project = project.file(WORKFLOW, "---\ntools: {bash: true}\n---\nDo it.\n");
    assert!(compile(&project, "--check").exited(1).stderr.contains("its old lock still runs"));
}
