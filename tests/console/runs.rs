//! Finding a run, and its page.

use std::collections::BTreeSet;

use serde_json::Value;

use super::site::{HAIKU, NOON, OPUS, Site, Store};
use crate::serve::scene::ADMIN;

pub(super) fn any_of_300_runs_can_be_found_and_those_that_spend_come_first(store: Store) {
    let mut site = Site::new(store, "", "budget.max-turns = 2");
    site.start_at(NOON);
    let runs = Vec::from_iter((0..300).map(|number| site.job(&format!("acme/app-{:02}", number % 40), number)));
    site.spend(0, &runs[7], HAIKU, 0.5);
    for (turn, run) in runs[200..230].iter().flat_map(|run| [run; 2]).enumerate() {
        site.spend(turn, run, HAIKU, 1.0);
    }
    let browser = site.browse("/");
    browser.sees("#runs .tabs", &["All 300"]);
    browser.sees("#runs tbody tr", &[&runs[7].id, "acme/app-07", "Live"]);
    browser.click("#runs th:has-text('Credits') a");
    browser.sees("#runs tbody tr:nth-child(15)", &["2 of 2 2 of 1,000"]);

    browser.click("#runs th:has-text('Run') a");
    let mut listed = BTreeSet::from_iter(browser.texts("#runs tbody code"));
    for _ in 1..20 {
        browser.click("#runs .pager a:has-text('Next')");
        listed.extend(browser.texts("#runs tbody code"));
    }
    assert_eq!(listed, runs.iter().map(|run| run.id.clone()).collect());
    browser.sees("#runs .pager", &["286–300 of 300"]);

    for (wanted, count) in [(&runs[123].id.to_uppercase()[3..], 1), ("70123", 1), ("APP-03", 8)] {
        browser.search(wanted);
        let found = browser.texts("#runs tbody code");
        assert!(found.len() == count && found.contains(&runs[123].id), "{wanted}: {found:?}");
    }
    browser.click("#runs tbody a:has-text('acme/app-03')");
    assert_eq!(browser.run("return page.url()"), site.url("/?repository=acme%2Fapp-03"));
    browser.sees("#runs .tabs", &["All 8"]);
}

pub(super) fn a_run_says_why_it_stopped_or_ended_and_what_helps(store: Store) {
    let mut site = Site::new(store, "server.token-lifetime = '1h'", "budget.max-ai-credits = 50");
    site.start_at("2027-03-20T09:00:00Z");
    let expired = site.job("acme/old", 0);
    site.start_at(NOON);
    let (stopped, revoked) = (site.job("acme/web", 1), site.job("acme/api", 2));
    site.spend(1, &stopped, HAIKU, 37.6);
    site.ask(0, &stopped, OPUS, 1.0, "hello").refused("out_of_credits");
    site.server(0).api(&format!("DELETE /v1/runs/{}", revoked.id), ADMIN, &Value::Null).with_status(200);

    let finished = site.job("acme/api", 3);
    site.server(0).api("DELETE /v1/runs/current", &finished.token, &Value::Null).with_status(200);

    let (browser, row) = (site.browse("/"), |id: &str| format!("#runs tr:has-text('{id}')"));
    browser.sees(&row(&stopped.id), &["Stopped out of credits", "37.6 of 50"]);
    assert_eq!(browser.texts(&format!("{} .bar.bad", row(&stopped.id))).len(), 1);
    browser.sees(&row(&revoked.id), &["Revoked"]);
    browser.sees(&row(&expired.id), &["Expired"]);
    browser.sees(&row(&finished.id), &["Finished"]);
    browser.click("#runs .tabs a:has-text('Stopped 1')");
    browser.click("#runs tbody a");
    browser.sees("#ending", &["out of credits", "37.6 of 50", &format!("tollgate runs top-up {} 50", stopped.id)]);
    browser.sees("#models tbody", &[HAIKU, "3,760", "37.6"]);
    browser.sees("#refusals tbody", &["out_of_credits"]);
    browser.sees("#facts", &["acme/web", "triage.lock.yml", "70001", "Sign in to see"]);
    browser.assert_is_legible();

    site.paste(&browser.texts("#ending .paste")[0]);
    browser.sees("main", &["Live", "37.6 of 100"]);
    assert_eq!(browser.texts("#ending"), [""; 0]);
    browser.open(&site.url(&format!("/runs/{}", expired.id)));
    browser.sees("#ending", &["Its token expired at 2027-03-20 10:00"]);
    browser.run(&format!("await page.context().setHTTPCredentials({{ username: 'me', password: '{ADMIN}' }})"));
    browser.click("header a:has-text('Sign in')");
    browser.click(&format!("{} a", row(&revoked.id)));
    browser.sees("main", &["It was revoked by admin", "Started by ann-lee"]);
}
