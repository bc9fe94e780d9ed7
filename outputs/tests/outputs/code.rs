//! From the agent's commits to a branch.

use serde_json::json;
use tollgate_outputs::Report;
use tollgate_outputs::Status::{Applied, Failed, Skipped};
use tollgate_standin::github::{Failure, Fault, Kind};

use crate::scene::{Scene, assert_says, assert_statuses};

const EDIT: &str = "git checkout -qb fix; echo four >> src/app.txt; git commit -qam 'Add four'";

#[track_caller]
fn propose(scene: &Scene, script: &str) -> Report {
    let agent = scene.check_out("main");
    scene.shell(script);
    agent.call("create_pull_request", json!({"title": "Fix it", "body": "This fixes it."})).unwrap();
    agent.finish();
    scene.apply()
}

#[track_caller]
fn head(scene: &Scene, number: u64) -> String {
    let Kind::PullRequest { head, .. } = scene.item(number).kind else { panic!("not a pull request") };
    head
}

fn changed(scene: &Scene, range: &str) -> String {
    scene.github.repository().git(&["diff", "--name-only", range]).unwrap()
}

#[test]
fn a_fix_becomes_a_draft_pull_request() {
    let mut scene =
        Scene::new("create-pull-request: {title-prefix: '[fix] ', labels: [bug], reviewers: [builder, copilot]}");
    let report = propose(&scene, EDIT);
    assert_statuses(&report, &[Applied]);
    let (pull, branch) = (scene.item(2), head(&scene, 2));
    assert!(
        pull.data["title"] == "[fix] Fix it"
            && pull.data["draft"] == true
            && pull.body().starts_with("This fixes it.\n\nFixes #1")
    );
    assert_eq!(
        (pull.labels(), pull.reviewers.len(), &report.outputs["created_pr_number"]),
        (vec!["bug".into()], 2, &"2".into())
    );
    assert!(
        branch.starts_with("fix-")
            && scene.github.repository().git(&["log", "-1", "--format=%s", &branch]).unwrap() == "Add four"
    );
    assert_eq!(scene.github.repository().file(&branch, "src/app.txt").unwrap(), "one\ntwo\nthree\nfour");
    scene.assert_rerun_changes_nothing();
}

#[test]
fn every_kind_of_change_arrives_exactly_by_either_route() {
    let script = r"git mv src/app.txt 'src/né w.txt'; printf 'a\r\nb' > crlf.txt; printf '\0\377' > data.bin; : > empty; printf 'caf\351\n' > latin.txt
        echo x > run.sh; chmod +x run.sh; git add -A; git commit -qm One; git rm -q README.md; ln -s src link; git add link; git commit -qm Two";
    for signed in [true, false] {
        let scene = Scene::new(&format!("create-pull-request: {{signed-commits: {signed}, protected-files: allowed}}"));
        assert_statuses(&propose(&scene, script), &[Applied]);
        let tree = format!("{}^{{tree}}", head(&scene, 2));
        assert_eq!(
            scene.github.repository().git(&["rev-parse", &tree]).unwrap().as_bytes(),
            scene.shell("git rev-parse HEAD^{tree}").trim_ascii()
        );
    }
}

#[test]
fn uncommitted_work_counts_only_when_there_is_no_commit() {
    let scene = Scene::new("create-pull-request: {excluded-files: ['**/*.log']}");
    propose(&scene, "echo new > new.txt; echo x > src/run.log");
    assert_eq!(changed(&scene, &format!("main...{}", head(&scene, 2))), "new.txt");
    assert_eq!(scene.shell("git status --porcelain"), b"?? new.txt\n?? src/run.log\n");

    let agent = scene.check_out("main");
    scene.shell(&format!("{EDIT}; echo junk > junk.txt"));
    assert!(
        agent.call("create_pull_request", json!({"title": "T", "body": "B"})).unwrap().contains("Only your commits")
    );
    assert_eq!(agent.finish().items[0].arguments["files"], json!(["src/app.txt"]));
}

#[test]
fn the_agent_hears_at_once_what_is_wrong_with_its_change() {
    let scene = Scene::new("create-pull-request: {max-patch-size: 1, max-patch-files: 2}");
    for (script, reason) in [
        ("true", "there are no changes"),
        ("mkdir .github; echo x > .github/ci.yml", "protected files may not change: `.github/ci.yml`"),
        ("seq 1000 > big.txt", "larger than `max-patch-size`"),
        ("touch a b c", "3 files changed"),
        (&format!("{EDIT}; git checkout -q main; git merge -q --no-ff -m Merge fix"), "include a merge"),
        ("rm -rf .git; echo 'gitdir: none' > .git", "cannot read your changes"),
    ] {
        let agent = scene.check_out("main");
        scene.shell(script);
        agent.refused("create_pull_request", json!({"title": "T", "body": "B", "patch": "mine"}), reason);
    }
}

#[test]
fn a_branch_name_is_made_plain_and_never_takes_over_a_branch() {
    let scene = Scene::new("create-pull-request: {preserve-branch-name: true, recreate-ref: true, max: 3}");
    scene.github.repository().commit("old", &[("old.txt", "x")]).unwrap();
    let agent = scene.check_out("main");
    scene.shell("echo new > new.txt");
    for branch in ["--upload-pack=$(x) ../a.lock", "main", "old"] {
        agent.call("create_pull_request", json!({"title": "T", "body": "B", "branch": branch})).unwrap();
    }
    agent.finish();
    assert_statuses(&scene.apply(), &[Applied, Failed, Applied]);
    assert_eq!(scene.github.repository().branches(), ["main", "old", "upload-pack---x/a-lock"]);
    assert_eq!(scene.github.repository().tip("main").unwrap(), scene.context.sha);
}

#[test]
fn it_builds_on_the_commit_that_the_agent_saw() {
    let scene = Scene::new("create-pull-request:");
    let agent = scene.check_out("main");
    scene.shell(EDIT);
    agent.call("create_pull_request", json!({"title": "T", "body": "B"})).unwrap();
    agent.finish();
    scene.github.repository().commit("main", &[("src/app.txt", "rewritten\n")]).unwrap();
    assert_statuses(&scene.apply(), &[Applied]);
    let parent = format!("{}^", head(&scene, 2));
    assert_eq!(scene.github.repository().git(&["rev-parse", &parent]).unwrap(), scene.context.sha);
}

#[test]
fn a_refused_pull_request_leaves_an_issue_and_a_failed_one_is_tried_again() {
    let mut scene = Scene::new("create-pull-request: {fallback-labels: [question]}");
    scene.github.fail(Failure::new("POST /pulls", 1, Fault::Status(403)));
    propose(&scene, EDIT);
    assert!(
        scene.item(2).kind == Kind::Issue && scene.item(2).body().contains("pushed the branch `fix-"),
        "{:?}",
        scene.item(2)
    );
    assert_eq!(scene.item(2).labels(), ["question"]);
    scene.assert_rerun_changes_nothing();

    scene.next_run();
    scene.github.fail(Failure::new("POST /pulls", 1, Fault::Status(502)));
    assert_statuses(&propose(&scene, EDIT), &[Applied]);
    assert_eq!((head(&scene, 3).starts_with("fix-"), scene.github.repository().branches().len()), (true, 3));
}

#[test]
fn protected_files_go_where_the_policy_says() {
    let script = "echo '{}' > package.json";
    let scene = Scene::new("create-pull-request: {protected-files: fallback-to-issue}");
    propose(&scene, script);
    assert!(scene.item(2).kind == Kind::Issue && scene.item(2).body().contains("`package.json`"));
    assert_eq!(scene.github.repository().branches(), ["main"]);

    for (policy, trusted) in [("request-review", false), ("{exclude: [package.json]}", true)] {
        let scene =
            Scene::new(&format!("create-pull-request: {{protected-files: {policy}, draft: false, auto-merge: true}}"));
        propose(&scene, script);
        let pull = scene.item(2);
        assert_eq!([pull.data["draft"] == false, pull.auto_merge, !pull.body().contains("CAUTION")], [trusted; 3]);
    }
}

#[test]
fn an_empty_change_follows_the_settings_and_older_pull_requests_close() {
    assert_statuses(&propose(&Scene::new("create-pull-request: {if-no-changes: error}"), "true"), &[Failed]);
    let ci = "github-token-for-extra-empty-commit: '${{ secrets.CI }}'";
    let mut scene =
        Scene::new(&format!("create-pull-request: {{allow-empty: true, close-older-pull-requests: true, {ci}}}"));
    scene.github.state().tokens.insert("pat".into(), "checker".into());
    scene.tokens.insert("TOLLGATE_OUTPUTS_TOKEN_CREATE_PULL_REQUEST_CI".into(), "pat".into());
    propose(&scene, "true");
    scene.next_run();
    propose(&scene, "true");
    let range = format!("main..{}", head(&scene, 3));
    assert_eq!(
        (scene.open_numbers(), scene.github.repository().git(&["rev-list", "--count", &range]).unwrap()),
        (vec![1, 3], "2".into())
    );
}

/// The agent commits each script's work on the pull request's branch, and asks for it to be pushed.
fn commit_on_topic(scene: &Scene, scripts: &[&str]) {
    let agent = scene.check_out("topic");
    for script in scripts {
        scene.shell(&format!("{script}; git add -A; git commit -qm Work"));
        agent.call("push_to_pull_request_branch", json!({"message": "Tidy\n\nIn detail."})).unwrap();
    }
    agent.finish();
}

#[test]
fn pushes_land_on_the_branch_even_if_it_has_moved() {
    let mut scene = Scene::on_pull_request("push-to-pull-request-branch: {max: 2, commit-title-suffix: ' [skip ci]'}");
    commit_on_topic(&scene, &["echo a > a.txt", "echo b >> a.txt"]);
    scene.github.repository().commit("topic", &[("theirs.txt", "x")]).unwrap();
    assert_statuses(&scene.apply(), &[Applied, Applied]);
    assert_eq!(changed(&scene, "main...topic"), "a.txt\nsrc/app.txt\ntheirs.txt");
    assert_eq!(
        scene.github.repository().git(&["log", "-2", "--format=%s", "topic"]).unwrap(),
        "Tidy [skip ci]\nTidy [skip ci]"
    );
    scene.assert_rerun_changes_nothing();
}

#[test]
fn a_push_that_conflicts_becomes_a_pull_request_against_the_branch() {
    let mut scene = Scene::on_pull_request("push-to-pull-request-branch:");
    commit_on_topic(&scene, &["echo mine > src/app.txt"]);
    let theirs = scene.github.repository().commit("topic", &[("src/app.txt", "theirs\n")]).unwrap();
    assert_statuses(&scene.apply(), &[Applied]);
    assert!(matches!(scene.item(3).kind, Kind::PullRequest { base, .. } if base == "topic"));
    assert_eq!(scene.github.repository().tip("topic").unwrap(), theirs);
    scene.assert_rerun_changes_nothing();
}

#[test]
fn a_push_never_reaches_a_fork_or_a_guarded_branch() {
    let scene = Scene::on_pull_request("push-to-pull-request-branch: {ignore-missing-branch-failure: true}");
    commit_on_topic(&scene, &["echo a > a.txt"]);
    scene.github.repository().protected_branches.push("topic".into());
    for (head, home, status, reason) in [
        ("topic", "acme/widgets", Failed, "is protected"),
        ("main", "acme/widgets", Failed, "default branch"),
        ("main", "meddler/widgets", Failed, "comes from a fork"),
        ("gone", "acme/widgets", Skipped, "is gone"),
    ] {
        let kind = Kind::PullRequest { head: head.into(), base: "main".into(), head_repository: home.into() };
        scene.github.repository().items.get_mut(&2).unwrap().kind = kind;
        let report = scene.apply();
        assert_statuses(&report, &[status]);
        assert_says(&report, reason);
    }
    assert!(scene.github.writes().is_empty());
}

#[test]
fn a_push_is_merged_from_its_base_and_never_placed_by_context() {
    let function = |name: &str, middle: &str| format!("fn {name}\na\nb\nc\n{middle}\ne\nf\ng\nend\n");
    let file = |first, second| function("one", first) + &function("two", second);
    // With no base on GitHub, as when a step has made a commit, only untouched files can be changed.
    for (theirs, step, status, kept) in [
        (file("theirs", "d"), "true", Applied, file("theirs", "d")),
        (file("d", "theirs"), "true", Applied, file("mine", "theirs")),
        (file("theirs", "d"), "git commit -q --allow-empty -m Step", Failed, file("theirs", "d")),
        (file("d", "d"), "git commit -q --allow-empty -m Step", Applied, file("mine", "d")),
    ] {
        let scene = Scene::on_pull_request("push-to-pull-request-branch:");
        scene.github.repository().commit("topic", &[("lib.txt", &file("d", "d"))]).unwrap();
        scene.check_out("topic");
        scene.shell(step);
        let agent = scene.agent();
        scene.shell("sed -i '5s/d/mine/' lib.txt; git commit -qam Mine");
        agent.call("push_to_pull_request_branch", json!({"message": "Mine"})).unwrap();
        agent.finish();
        scene.github.repository().commit("topic", &[("lib.txt", &theirs)]).unwrap();
        assert_statuses(&scene.apply(), &[status]);
        assert_eq!(scene.github.repository().file("topic", "lib.txt").unwrap(), kept.trim());
    }
}

#[test]
fn an_amended_commit_becomes_one_on_top_and_a_rebase_is_refused() {
    for history in ["true", "git fetch -q --unshallow"] {
        let scene = Scene::on_pull_request("push-to-pull-request-branch:");
        let (agent, before) = (scene.check_out("topic"), scene.github.repository().tip("topic").unwrap());
        scene.shell(&format!("{history}; sed -i s/2/II/ src/app.txt; git commit -qa --amend -m Roman"));
        agent.call("push_to_pull_request_branch", json!({"message": "Roman"})).unwrap();
        agent.finish();
        assert_says(&scene.apply(), "pushed to #2");
        let repository = scene.github.repository();
        assert_eq!(repository.file("topic", "src/app.txt").unwrap(), "one\nII\nthree");
        assert_eq!(repository.git(&["rev-parse", "topic^"]).unwrap(), before);
    }
    let scene = Scene::on_pull_request("push-to-pull-request-branch:");
    scene.github.repository().commit("main", &[("later.txt", "x")]).unwrap();
    let agent = scene.check_out("topic");
    scene.shell("git fetch -q --unshallow origin main:refs/remotes/origin/main; git rebase -q origin/main");
    agent.refused("push_to_pull_request_branch", json!({"message": "Rebase"}), "was rebased");
}

#[test]
fn a_pull_request_from_another_s_branch_keeps_the_work() {
    let base_of = |settings: &str, script: &str| {
        let scene = Scene::on_pull_request(&format!("create-pull-request: {settings}"));
        let agent = scene.check_out("topic");
        scene.shell(&format!("git checkout -qb fix; {script}; git add -A; git commit -qm Fix"));
        agent.call("create_pull_request", json!({"title": "T", "body": "B"})).unwrap();
        agent.finish();
        assert_statuses(&scene.apply(), &[Applied]);
        if let Kind::PullRequest { base, .. } = scene.item(3).kind { base } else { scene.item(3).body().into() }
    };
    assert_eq!(base_of("{}", "echo new >new.txt"), "main");
    assert_eq!(base_of("{fallback-as-issue: false}", "sed -i s/2/II/ src/app.txt"), "topic");
    assert!(base_of("{base-branch: main}", "sed -i s/2/II/ src/app.txt").contains(".patch` in the artifacts"));
}

#[test]
fn a_protected_file_that_allowed_files_names_may_change() {
    let script = "echo more >>README.md";
    assert_statuses(&propose(&Scene::new("create-pull-request: {allowed-files: [README.md]}"), script), &[Applied]);
    for settings in ["allowed-files: ['*.md']", "allowed-files: [README.md], protected-files: blocked"] {
        let scene = Scene::new(&format!("create-pull-request: {{{settings}}}"));
        let agent = scene.check_out("main");
        scene.shell(script);
        agent.refused("create_pull_request", json!({"title": "T", "body": "B"}), "protected");
    }
}
