//! An answer is true, or it is an error.

use serde_json::{Value, json};
use tollgate_plan::GitHubTool;

use crate::github::{Filter, Reader};
use crate::testing::Canned;

fn issue(number: u64, by: &str) -> Value {
    let home = "https://api.github.com/repos/acme/shop";
    json!({"number": number, "title": by, "user": {}, "author_association": by, "repository_url": home})
}

/// Gives the answer or the error, and the number of requests for lists.
async fn ask(name: &str, fields: &str) -> (String, usize) {
    let page = |numbers: std::ops::Range<u64>| Value::from_iter(numbers.map(|number| issue(number, "OWNER")));
    let (canned, github) = Canned::json([
        ("/repos/acme/shop", json!({})),
        ("/repos/acme/shop/issues?state=all&sort=created&direction=asc&page=1&", page(1..101)),
        ("/repos/acme/shop/issues?state=all&sort=created&direction=asc&page=2&", page(101..131)),
        ("/repos/acme/shop/issues/1", issue(1, "OWNER")),
        ("/repos/acme/shop/issues/2", issue(2, "OWNER")),
        ("/repos/acme/shop/issues/2/parent", issue(1, "OWNER")),
        ("/repos/acme/shop/issues/2/dependencies/blocked_by", json!([issue(3, "OWNER"), issue(4, "NONE")])),
        ("/repos/acme/shop/issues/2/dependencies/blocking", json!([])),
        ("/repos/acme/shop/issues/3", issue(3, "OWNER")),
        ("/repos/acme/shop/issues/3/parent", issue(4, "NONE")),
        ("/search/issues", json!({"total_count": 500, "items": page(1..3)})),
    ])
    .client();
    let settings = GitHubTool { allowed_repos: vec!["current".into()], ..GitHubTool::default() };
    let reader = Reader::new(github, "acme/shop", &settings, Filter::new(&settings, false), None);
    let fields = fields.replace("REPO", r#"r: repository(owner: "acme", name: "shop")"#);
    let request = json!({"query": format!("query {name}($unused: Int) {{{fields}}}")});
    let answer = super::answer(&reader, &reader.relay(), &Default::default(), &request).await;
    let lists = canned.seen.lock().iter().filter(|request| request["query"].is_string()).count();
    (answer.map_or_else(|error| error.to_string(), |data| data.to_string()), lists)
}

#[tokio::test]
async fn a_count_is_of_the_whole_list_from_any_cursor() {
    for (after, number, next) in [("", 1, "\"1:1\""), ("1:99", 100, "\"2:0\""), ("2:29", 130, "null")] {
        let list =
            format!("issues(first: 1, after: \"{after}\") {{totalCount nodes {{number}} pageInfo {{endCursor}}}}");
        let (answer, _) = ask("Mine", &format!("REPO {{{list}}}")).await;
        for part in ["\"totalCount\":130".into(), format!("[{{\"number\":{number}}}]"), format!("\"endCursor\":{next}")]
        {
            assert!(answer.contains(&part), "{answer}");
        }
    }
    let (answer, _) = ask("Mine", r#"search(type: ISSUE, query: "x", first: 1) {issueCount}"#).await;
    assert!(answer.contains("cannot be counted"), "{answer}");
}

#[tokio::test]
async fn a_list_of_gh_s_own_gets_no_count_that_would_take_more_requests() {
    let answer = ask("IssueList", "REPO {issues(first: 30) {totalCount}}").await;
    assert_eq!(answer, (r#"{"r":{"issues":{"totalCount":null}}}"#.into(), 1));
}

#[tokio::test]
async fn an_issue_s_relations_are_read_through_the_filter() {
    for (name, number, fields, part) in [
        ("Mine", 1, "parent {number}", r#""parent":null"#),
        ("Mine", 2, "parent {number}", r#""parent":{"number":1}"#),
        ("Mine", 2, "blockedBy(first: 9) {nodes {number}}", r#""nodes":[{"number":3}]"#),
        ("Mine", 2, "blocking(first: 9) {totalCount}", r#""totalCount":0"#),
        ("Mine", 3, "parent {title}", "withheld"),
        ("IssueByNumber", 3, "parent {title}", r#""title":"this is withheld"#),
        ("Mine", 1, "projectItems(first: 9) {totalCount}", "list_project_items"),
    ] {
        let (answer, _) = ask(name, &format!("REPO {{issue(number: {number}) {{{fields}}}}}")).await;
        assert!(answer.contains(part), "{fields}: {answer}");
    }
}
