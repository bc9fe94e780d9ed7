//! What a page looks like, on a phone, on a new server and as a file.

use std::fs;

use serde_json::json;
use tollgate_standin::origin::{Origin, Response};

use super::browser::Browser;
use super::site::{HAIKU, NOON, Site, Store};
use crate::serve::scene::{ADMIN, FREE_PORTS, Server};
use crate::support::{Tollgate, isolated};

pub(super) fn a_phone_shows_whole_names_beside_their_figures_and_a_refresh_moves_nothing(store: Store) {
    let mut site = Site::new(store, "teams.payments.budget.daily-ai-credits = 900", "team = 'payments'");
    site.start_at(NOON);
    let browser = site.browse("/");
    browser.sees("#welcome", &[&format!("Agents connect at {}", site.server(1).url()), "tollgate run --remote"]);
    site.paste(&browser.texts("#welcome .paste")[1]);

    let outside = Origin::plain(|_| Response::text("")).unwrap();
    let markup = format!("\"><img src=http://{}/><script>document.title='ran'</script>", outside.address());
    let long = |end| format!("acme/{}-{end}", "platform_infrastructure".repeat(4));
    let names = [long("east"), long("west"), "acme/\u{202e}gnirts".into(), markup.clone()];
    let runs = Vec::from_iter(names.iter().enumerate().map(|(number, name)| site.job(name, number)));
    runs.iter().enumerate().for_each(|(turn, run)| site.spend(turn, run, HAIKU, 9.0 - turn as f64));
    browser.sees("#repositories tfoot", &["Total 4 30"]);
    assert_eq!(browser.texts("#repositories tbody a"), [&names[0], &names[1], "acme/<U+202E>gnirts", &markup]);
    assert_eq!((browser.texts("#welcome, img").len(), outside.connections()), (0, 0));
    browser.assert_is_legible();

    browser.run(
        "await page.setViewportSize({ width: 360, height: 700 }); await page.clock.install(); await page.reload()",
    );
    let apart = "return page.locator('tbody tr').evaluateAll(rows => rows.filter(row => {
        const [name, figure] = [row.firstChild, row.querySelector('.main')].map(cell => cell.getBoundingClientRect());
        return figure.left < name.right || figure.top >= name.bottom || row.firstChild.scrollWidth > Math.ceil(name.width);
    }).map(row => row.innerText))";
    assert_eq!(browser.run(apart), json!([]));

    let state = "return page.evaluate(() => [scrollY, getSelection().toString(), document.querySelector('.search [name=q]').value])";
    browser.run(
        "await page.fill('.search [name=q]', 'half a wo');
         await page.locator('#repositories tbody bdi').nth(1).evaluate(name => { name.scrollIntoView(); getSelection().selectAllChildren(name) })",
    );
    let before = browser.run(state);
    assert!(before[0].as_f64() > Some(300.0) && before[1] == names[1], "{before}");
    site.spend(1, &runs[1], HAIKU, 20.0);
    browser.run(
        "await page.clock.runFor(15000); await page.waitForSelector('.tile:has-text(\"Spent today\") [value=\"50\"]')",
    );
    assert_eq!(browser.run(state), before);

    site.servers.clear();
    browser.run("await page.clock.runFor(15000); await page.waitForSelector('#state:has-text(\"No answer\")')");
}

#[test]
fn a_new_server_says_that_the_mock_provider_and_audit_mode_are_on() {
    let project = Tollgate::new().env("TOLLGATE_ADMIN_TOKEN", ADMIN).policy("network.mode = 'audit'");
    let policy = project.policy_file();
    let flags = [&["--mock-provider", "--policy", policy.to_str().unwrap()], &FREE_PORTS[..]].concat();
    let [mocked, plain] =
        [Server::with_arguments(project, &flags), Server::beside(&Tollgate::new())].map(|server| server.page("/"));
    for notice in ["The mock provider is on", "Audit mode is on"] {
        assert!(mocked.contains(notice) && !plain.contains(notice), "{notice}");
    }
}

#[test]
#[ignore = "needs chromium and playwright-core"]
fn a_local_runs_report_is_one_file_with_the_same_view() {
    isolated(|| {
        let (project, run) = crate::run::report::a_run();
        let file = project.root().join("report.html");
        let html = project.cli(["report", run.log_dir.to_str().unwrap(), "--format", "html"]).succeeded().stdout;
        fs::write(&file, html).unwrap();
        let browser = Browser::start(&project);
        browser.open(&format!("file://{}", file.display()));
        browser
            .sees("main", &["Stopped", "--max-turns", "AI credits 1.08 of 1,000", "Turns 2 of 2", "Cache hits 75.0%"]);
        browser.sees("#chart .legend", &["claude-sonnet-4-6 1.08"]);
        browser.sees("#refusals tbody", &["docs.example.com", "--allow docs.example.com", "out_of_turns"]);
        assert_eq!(browser.texts("script, [href]:not([href^='data:'])"), [""; 0]);
        let export =
            "const [download] = await Promise.all([page.waitForEvent('download'), page.click('#models .export')]);
            return (await (await download.createReadStream()).toArray()).join('')";
        assert!(browser.run(export).as_str().unwrap().ends_with("\r\nclaude-sonnet-4-6,2,2000,6000,0,200,0,1.08\r\n"));
        browser.assert_is_legible();
    });
}
