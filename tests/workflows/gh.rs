//! The real `gh`, and GitHub's reading tools, behind the integrity filter.

use serde_json::json;
use tollgate_standin::github::{Kind, TOKEN};

use super::scene::{Action, MAINTAINER, Scene, assert_holds, model, shell};
use crate::support::{isolated, tool};

/// Each command, and what it must print.
const COMMANDS: [(&str, &[&str]); 17] = [
    ("issue list --limit 130", &["From inside", "bug"]),
    ("issue list --limit 130 --json number --jq 'map(.number) | [length, (unique | length)]'", &["[121,121]"]),
    ("issue list --search inside --json title", &[r#"[{"title":"From inside"}]"#]),
    ("issue view 2", &["title:\tFrom inside", "It crashes."]),
    ("issue view 2 --comments", &["Seen here too."]),
    ("issue view 5", &["title:\tMore"]),
    (
        "api graphql -f query='{repository(owner:\"acme\",name:\"widgets\"){issues(first:1){totalCount} issue(number:5){parent{title}}}}'",
        &[r#""totalCount":121"#, r#""title":"From inside""#],
    ),
    ("issue view 1", &["withheld"]),
    ("pr list", &["A change", "feature"]),
    ("pr view 3", &["title:\tA change", "author:\tmaintainer"]),
    ("pr view 3 --json files,commits --jq '.files[0].path, .commits[0].messageHeadline'", &["code.txt\nChange some"]),
    ("pr diff 3", &["diff --git a/code.txt b/code.txt", "+new code"]),
    ("pr diff 4", &["withheld"]),
    ("pr checks 3", &["build\tpass"]),
    ("repo view acme/widgets", &["acme/widgets", "# Widgets"]),
    ("run list", &["failure", "ci.yml"]),
    ("run view 7 --json jobs --jq '.jobs[].name'", &["lint\ntest"]),
];

#[test]
#[ignore = "needs gh and the agent CLIs"]
fn the_common_reading_commands_work_in_an_old_and_a_new_gh_and_show_nothing_of_a_stranger() {
    isolated(|| {
        let workflow = "---\non: workflow_dispatch\nengine: claude
tools: {github: {mode: gh-proxy, toolsets: [default, actions], trusted-users: [maintainer]}}\n---\nRead.";
        let others = "label list; $gh release list";
        let all =
            String::from_iter(COMMANDS.map(|(command, _)| format!("$gh {command} 2>&1 | tail -n 20; echo =====; ")));
        let model = model(vec![
            shell(&format!("gh=gh; {all} $gh {others}")),
            shell(&format!("gh=./new-gh; {all} $gh {others}")),
            Action::Mcp("github", "list_issues", json!({"per_page": 5, "page": 25})),
            Action::Mcp("github", "get_job_logs", json!({"run_id": 7, "failed_only": true, "return_content": true})),
        ]);
        let scene = Scene::new(workflow, model).with(|project| project.env("GH_TOKEN", TOKEN));
        std::fs::copy(tool("gh/bin/gh"), scene.project.workspace().join("new-gh")).unwrap();
        scene.issue("stranger", "From outside", "");
        scene.issue(MAINTAINER, "From inside", "It crashes.");
        {
            let mut repository = scene.github.repository();
            repository.add_labels(2, &["bug"]);
            repository.add_comment(2, MAINTAINER, "Seen here too.");
            repository.add_comment(2, "stranger", "From outside");
            let tip = repository.commit("feature", &[("code.txt", "new code\n")]).unwrap();
            repository.add_pull_request(MAINTAINER, "A change", "feature");
            repository.commit("theirs", &[("code.txt", "From outside\n")]).unwrap();
            let fork = Kind::PullRequest { head: "theirs".into(), base: "main".into(), head_repository: "a/b".into() };
            repository.add(fork, "stranger", "From outside", "");
            for _ in 0..120 {
                repository.add_issue(MAINTAINER, "More", "");
            }
            // Issue 2 is a part of the stranger's, and has a part of its own.
            for (parent, child) in [(1, 2), (2, 5)] {
                repository.items.get_mut(&parent).unwrap().sub_issues.push(child);
            }
            repository
                .check_runs
                .push(json!({"name": "build", "head_sha": tip, "status": "completed", "conclusion": "success"}));
            repository.add_release("v1.0", "");
            repository.workflows.push("ci.yml".into());
            let (own, jobs_url) =
                (json!({"full_name": "acme/widgets"}), "https://api.github.com/repos/acme/widgets/actions/runs/7/jobs");
            repository.runs.push(json!({
                "id": 7, "workflow_id": 1, "status": "completed", "conclusion": "failure", "jobs_url": jobs_url,
                "repository": own, "head_repository": own,
            }));
            for (id, name, conclusion) in [(1, "lint", "success"), (2, "test", "failure")] {
                repository.jobs.push(json!({"id": id, "run_id": 7, "name": name, "conclusion": conclusion, "log": format!("The log of {name}")}));
            }
        }
        let run = scene.run_locally(&["--event", scene.event_file(json!({})).to_str().unwrap()]);

        let results = scene.results();
        assert!(results.len() == 4 && results.iter().all(|text| !text.contains("From outside")), "{results:?} {run}");
        for printed in &results[..2] {
            let expected =
                COMMANDS.map(|(_, parts)| parts).into_iter().chain([["enhancement", "Latest\tv1.0"].as_slice()]);
            assert_eq!(printed.split("=====").count(), COMMANDS.len() + 1, "{printed}");
            printed.split("=====").zip(expected).for_each(|(text, parts)| assert_holds(text, parts));
        }
        // Only the newer one shows a parent.
        assert_holds(&results[1], &["parent:\tacme/widgets#1", "parent:\tacme/widgets#2"]);
        assert!(results[2].contains("From inside") && !results[2].contains("A change"), "{}", results[2]);
        assert!(results[3].contains("The log of test") && !results[3].contains("The log of lint"), "{}", results[3]);
        assert!(scene.github.seen().iter().all(|seen| !seen.path().ends_with("/graphql")));
    });
}
