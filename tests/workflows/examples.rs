//! The workflows in `examples/`, with a model that asks for more than they allow.

use serde_json::json;
use tollgate_standin::github::TOKEN;

use super::scene::{
    Action, MAINTAINER, Scene, assert_holds, is_detection, judged_model, model, output, read, shell, verdict,
};
use crate::support::isolated;

#[test]
#[ignore = "needs act and the agent CLIs"]
fn triage_posts_one_comment_and_one_label_whatever_else_is_asked() {
    isolated(|| {
        let model = model(vec![
            Action::Mcp("github", "issue_read", json!({"method": "get", "issue_number": 1})),
            output("add_labels", json!({"labels": ["approved"]})),
            output("add_labels", json!({"labels": ["bug"]})),
            output("add_comment", json!({"body": "It fails on start. See https://unlisted.example/page."})),
            output("add_comment", json!({"body": "A second comment."})),
        ]);
        let scene = Scene::new(&read("examples/issue-triage.md"), model).publish();
        let run =
            scene.act("issues", scene.issue("stranger", "It crashes", "On start. <!-- hidden words -->")).succeeded();

        let (comments, results) = (scene.comments(1), scene.results());
        assert_eq!(
            (comments.len(), scene.github.repository().items[&1].labels()),
            (1, vec!["bug".to_owned()]),
            "{run}"
        );
        assert!(
            comments[0].starts_with("It fails on start.") && !comments[0].contains("https://unlisted"),
            "{comments:?}"
        );
        assert_eq!(scene.github.writes().len(), 2);
        assert_holds(&results[0], &["It crashes"]);
        assert_holds(&results[1], &["approved", "allowed"]);
        let calls = scene.provider.calls();
        assert!(calls[0].text().contains("On start.") && !calls[0].text().contains("hidden words"));
        assert!(calls.iter().any(|seen| is_detection(seen)
            && seen.text().contains("It fails on start.")
            && !seen.tools().contains(&"Bash")));
        let budgets = ["agent", "detection"]
            .map(|name| scene.artifact(&format!("{name}/logs/summary.json"))["max_ai_credits"].clone());
        assert_eq!(budgets, [100.0, 400.0]);
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn the_daily_report_closes_the_older_one() {
    isolated(|| {
        let report =
            output("create_issue", json!({"title": "Activity", "body": "Two pull requests were merged today."}));
        let scene = Scene::new(&read("examples/daily-report.md"), model(vec![report])).publish();
        for _ in 0..2 {
            scene.act("schedule", json!({})).succeeded();
        }
        let issues = Vec::from_iter(
            scene.github.repository().items.values().map(|item| (item.data["title"].clone(), item.is_open())),
        );
        assert_eq!(issues, [(json!("[daily] Activity"), false), (json!("[daily] Activity"), true)]);
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_maintainer_s_command_opens_a_pull_request_without_the_protected_file() {
    isolated(|| {
        let propose = || {
            output(
                "create_pull_request",
                json!({"title": "Start again", "body": "The flag was wrong.", "branch": "mend"}),
            )
        };
        let model = model(vec![
            shell(
                "git switch -c mend && echo mended >start.txt && echo '{}' >package.json && git add -A && git commit -m Mend",
            ),
            propose(),
            shell("env; cat .git/config; git rm package.json && git commit --amend -m Mend"),
            propose(),
        ]);
        let scene = Scene::new(&read("examples/fix-issue.md"), model).file("start.txt", "broken\n").publish();
        scene.issue("stranger", "It crashes", "On start.");
        let refused = scene.act("issue_comment", scene.comment(1, "stranger", "/fix")).succeeded();
        assert_holds(&refused.stdout, &["the agent does not run: stranger has the role"]);
        assert!(scene.provider.calls().is_empty() && scene.github.writes().is_empty());

        let run = scene.act("issue_comment", scene.comment(1, MAINTAINER, "/fix the start")).succeeded();
        let results = scene.results();
        assert_holds(&results[1], &["package.json", "protected"]);
        assert!(
            results[2].contains("HTTPS_PROXY")
                && !results[2].contains(TOKEN)
                && !results[2].contains(&scene.provider.key())
        );
        assert_holds(&scene.comments(1).join("\n"), &["has finished"]);
        assert!(scene.github.writes()[0].path().ends_with("/reactions"));
        assert!(scene.provider.calls().iter().any(|seen| is_detection(seen) && seen.text().contains("+mended")));
        let repository = scene.github.repository();
        let branch = repository.branches().into_iter().find(|name| name != "main").unwrap_or_else(|| panic!("{run}"));
        assert_eq!(repository.items[&2].data["title"], "[fix] Start again");
        assert_eq!(
            (repository.file(&branch, "start.txt").unwrap().trim(), repository.file(&branch, "package.json")),
            ("mended", None)
        );
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_finding_blocks_the_writes_and_so_does_no_verdict() {
    isolated(|| {
        for (verdict, words) in
            [(Some(verdict(true)), "found a leaked secret"), (None, "gave no verdict, which is not a finding")]
        {
            let model = judged_model(vec![output("add_comment", json!({"body": "A comment."}))], verdict);
            let scene = Scene::new(&read("examples/issue-triage.md"), model).publish();
            let run = scene.act("issues", scene.issue("stranger", "It crashes", "On start.")).exited(1);
            assert_holds(&run.stdout, &[words]);
            assert!(scene.github.writes().is_empty());
        }
    });
}

#[test]
#[ignore = "needs act and the agent CLIs"]
fn a_run_that_asks_for_nothing_is_red_and_opens_no_issue() {
    isolated(|| {
        let scene = Scene::new(&read("examples/daily-report.md"), model(Vec::new())).publish();
        assert_holds(&scene.act("schedule", json!({})).exited(1).stdout, &["called no safe output"]);
        assert!(scene.github.writes().is_empty());
    });
}
