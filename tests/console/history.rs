//! Spend over days and restarts.

use serde_json::json;

use super::site::{HAIKU, NOON, SONNET, Site, Store};

pub(super) fn spend_outlives_restarts_and_any_week_can_be_split(store: Store) {
    let mut site = Site::new(store, "teams.payments.budget.monthly-ai-credits = 400", "team = 'payments'");
    site.start_at("2027-03-09T12:00:00Z");
    for number in 0..39 {
        site.spend(number, &site.job(&format!("acme/app-{number:02}"), number), HAIKU, 5.0);
    }
    site.spend(0, &site.job("acme/app-05", 5), SONNET, 3.0);

    site.start_at(NOON);
    site.spend(0, &site.job("acme/zebra", 40), SONNET, 4.0);
    site.spend(1, &site.job("acme/app-01", 41), HAIKU, 1.0);
    site.spend(0, &site.server(0).run(), HAIKU, 2.0);
    let browser = site.browse("/");
    for later in ["2027-03-20T14:00:00Z", "2027-03-20T23:00:00Z", ""] {
        browser.sees("#repositories table", &["acme/zebra 1 4 (no repository) 1 2 acme/app-01 1 1 Total 3 7"]);
        browser.sees("#teams table", &["payments 2 5 (no team) 1 2 Total 3 7"]);
        browser.sees(".tiles", &["Spent today 7 credits", "Spent this month 205 credits"]);
        browser.sees("main:has([title='12:00: 7 credits'] .part)", &[]);
        browser.sees("#providers tbody", &["anthropic 3 0"]);
        if !later.is_empty() {
            site.start_at(later);
            browser.open(&site.url("/"));
        }
    }
    // 203 credits in 19 days and 23 hours leave 197 for another 19 days.
    browser.sees("#caps tbody", &["Team payments month 203 of 400 10.2 a day Lasts the month"]);
    site.spend(0, &site.job("acme/zebra", 42), SONNET, 45.0);
    browser.sees("#caps tbody", &["248 of 400 50 a day Runs out on 23 Mar"]);

    browser.run("await page.fill('[name=from]', '2027-03-08'); await page.fill('[name=to]', '2027-03-14')");
    browser.click("button:has-text('Show')");
    browser.sees("#repositories tbody tr", &["acme/app-05 2 8"]);
    browser.sees("#repositories tfoot", &["Total of all 39 40 198"]);
    browser.sees("#chart .legend", &["acme/app-05 8", "(others) 165"]);
    for (split, legend) in [("Team", "payments 198"), ("Model", "claude-haiku-4-5 195 claude-sonnet-4-5 3")] {
        browser.click(&format!("#chart .tabs a:has-text('{split}')"));
        assert_eq!(browser.texts("#chart .legend"), [legend]);
    }
    browser.click("#chart a[title='9 Mar: 198 credits']");
    browser.click("#teams a:has-text('payments')");
    browser.click("#repositories a:has-text('acme/app-05')");
    let address = browser.run("return page.url()");
    assert_eq!(address, site.url("/?team=payments&repository=acme%2Fapp-05&from=2027-03-09&to=2027-03-09"));
    browser.sees("#models tbody", &["claude-haiku-4-5 1 5 claude-sonnet-4-5 1 3"]);
    let export = "const [download] = await Promise.all([page.waitForEvent('download'), page.click('#models .export')]);
        return (await (await download.createReadStream()).toArray()).join('')";
    assert_eq!(
        browser.run(export),
        json!("model,turns,ai_credits\r\nclaude-haiku-4-5,1,5\r\nclaude-sonnet-4-5,1,3\r\n")
    );
}
