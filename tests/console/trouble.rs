//! Refusals, and what keeps all calls from going through.

use std::fs;

use super::site::{HAIKU, NOON, OPUS, Site, Store};
use crate::serve::scene::site as web_site;

pub(super) fn refusals_are_counted_for_each_repository_with_the_line_to_add(store: Store) {
    let (mut site, docs) = (Site::new(store, "", ""), web_site());
    site.project = site.project.clone().pin("docs.example.com:80", docs.address());
    site.start_at(NOON);
    let (web, api) = (site.job("acme/web", 0), site.job("acme/api", 1));
    let refuse = |turn, token, host: &str| {
        site.server(turn).fetch(&format!("http://{host}/"), token).refused("host_not_allowed")
    };
    (0..20).for_each(|turn| drop(refuse(turn, &web.token, "docs.example.com")));
    refuse(0, &api.token, "docs.example.com");
    (0..150).for_each(|turn| drop(refuse(turn, &api.token, &format!("host-{turn}.example.com"))));
    for (turn, model) in ["claude-next", "claude-later", "claude-next"].into_iter().enumerate() {
        site.ask(turn, &web, model, 1.0, "hello").refused("model_unpriced");
    }

    site.start_at("2027-03-20T12:30:00Z");
    let browser = site.browse("/");
    browser.sees(
        "#refusals tbody tr",
        &["docs.example.com host_not_allowed acme/web 20 ", r#"allow = ["docs.example.com"]"#],
    );
    browser.sees(".tiles", &["Refusals 174"]);
    let host_line = browser.texts("#refusals .paste").remove(0);
    browser.search("docs.example");
    browser.sees("#refusals tbody tr:nth-child(2)", &["docs.example.com host_not_allowed acme/api 1 "]);
    browser.search("unpriced");
    browser.sees(
        "#refusals tbody",
        &["claude-next model_unpriced acme/web 2 ", "claude-later model_unpriced acme/web 1 "],
    );
    let price_line = browser.texts("#refusals .paste").remove(0);
    browser.open(&site.url(&format!("/runs/{}", web.id)));
    browser.sees("#refusals tbody", &["docs.example.com", "claude-next model_unpriced", "claude-later model_unpriced"]);

    let server = site.server(1);
    let mended = site.project.clone().policy(&format!("[network]\n{host_line}\n[models]\n{price_line}"));
    fs::rename(mended.policy_file(), &server.policy_file).unwrap();
    server.wait_for_log("the policy is reloaded", 1);
    server.fetch("http://docs.example.com/", &web.token).with_status(200);
    assert!(!site.ask(1, &web, "claude-next", 1.0, "hello").headers.contains_key("x-tollgate-refusal"));
    browser.sees("#hosts tbody", &["docs.example.com the policy"]);
}

pub(super) fn a_used_up_cap_and_a_failing_provider_are_announced(store: Store) {
    let mut site = Site::new(
        store,
        "server.budget.daily-ai-credits = 40",
        "budget = { max-ai-credits = -1, daily-ai-credits = 900 }",
    );
    site.start_at(NOON);
    let (run, browser) = (site.job("acme/web", 0), site.browse("/"));
    site.spend(0, &run, HAIKU, 30.0);
    browser.sees("#caps tbody", &["All runs day 30 of 40", "2.50 an hour", "Runs out at 16:0"]);
    assert_eq!(browser.texts("#state, .notice"), ["Ready"]);

    site.ask(0, &run, OPUS, 1.0, "hello").refused("out_of_overall_daily_credits");
    browser.sees(".notice", &["All runs: the daily cap is used up", "30 of 40", "tollgate runs top-up '*' 10"]);
    assert_eq!(browser.texts("#state"), ["Refusing calls"]);
    site.server(1).operate(&["top-up", "acme/web", "5"]).succeeded();
    assert!(site.server(1).page("/").contains("the daily cap is used up"));
    site.paste(&browser.texts(".notice .paste")[0]);
    browser.sees("#state", &["Ready"]);

    (0..6).for_each(|turn| drop(site.ask(turn, &run, HAIKU, 1.0, "reject")));
    browser.sees(".notice", &["The latest calls to anthropic have all failed", "401", "Check its key"]);
    browser.sees("#providers tbody", &["anthropic 7 6 (85.7%) 401 ×6"]);
    assert_eq!(browser.texts("#state"), ["Provider failing"]);
    assert!(browser.texts("#providers td:last-child")[0].ends_with('s'));
    browser.assert_is_legible();
    site.spend(0, &run, HAIKU, 1.0);
    browser.sees("#state", &["Ready"]);
}
