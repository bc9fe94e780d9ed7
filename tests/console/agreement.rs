//! Every account of the spend is the same, to the nano-dollar.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::site::{HAIKU, NOON, SONNET, Site, Store};
use crate::serve::scene::{ADMIN, Server};
use crate::support::wait_until;

type Sums = BTreeMap<String, u64>;

fn add_up<'a>(rows: impl IntoIterator<Item = (&'a str, f64)>) -> Sums {
    let mut sums = Sums::new();
    rows.into_iter()
        .for_each(|(name, credits)| *sums.entry(name.into()).or_default() += (credits * 1e7).round() as u64);
    sums
}

fn exported(server: &Server, query: &str, by: &str) -> Sums {
    let text = server.page(&format!("/?{query}"));
    let rows = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split(','))));
    let [name, credits] = [by, "ai_credits"].map(|title| rows[0].iter().position(|known| *known == title).unwrap());
    add_up(rows[1..].iter().map(|row| (row[name], row[credits].parse().unwrap())))
}

fn scraped(servers: &[Server], family: &str, by: &str) -> Sums {
    let text = String::from_iter(servers.iter().map(|server| server.page("/metrics")));
    add_up(text.lines().filter(|line| line.starts_with(&format!("tollgate_{family}{{"))).map(|line| {
        let name = line.split_once(&format!("{by}=\"")).map_or("", |(_, rest)| rest.split('"').next().unwrap());
        (if name == "(none)" { "" } else { name }, line.rsplit(' ').next().unwrap().parse().unwrap())
    }))
}

pub(super) fn console_api_csv_and_metrics_agree(store: Store) {
    let mut site = Site::new(store, "teams.payments = {}\nteams.search = {}", "team = 'payments'");
    site.start_at(NOON);
    let mut runs = Vec::from_iter((0..8).map(|number| site.job(&format!("acme/app-{}", number % 4), number)));
    runs.push(site.server(0).run_as(ADMIN, &json!({ "team": "search", "labels": { "repository": "acme/index" } })));
    runs.push(site.server(1).run());
    let mut random = fastrand::Rng::with_seed(19);
    for turn in 0..40 {
        let model = [HAIKU, SONNET][random.usize(..2)];
        site.spend(random.usize(..2), &runs[turn % runs.len()], model, f64::from(random.u32(1..900)) / 100.0);
    }
    assert_eq!(site.provider.bill().calls, 40);

    let (browser, server) = (site.browse("/"), site.server(1));
    for (by, table) in [("team", "teams"), ("repository", "repositories"), ("model", "models")] {
        let counted = scraped(&site.servers, "ai_credits_total", by);
        wait_until("each replica has stored its hours", || {
            exported(server, &format!("csv=chart&by={by}"), by) == counted
        });
        let rows = site.server(0).api(&format!("GET /v1/spend?by={by}&format=json"), ADMIN, &Value::Null).json();
        let rows = rows["rows"].as_array().unwrap().iter();
        assert_eq!(add_up(rows.map(|row| (row[by].as_str().unwrap(), row["ai_credits"].as_f64().unwrap()))), counted);
        assert_eq!(exported(server, &format!("csv={table}"), by), counted);
        assert_eq!(exported(server, &format!("csv=chart&days=30&by={by}"), by), counted);
        if by != "model" {
            assert_eq!(exported(server, "csv=runs", by), counted);
        }
        let shown = browser.run(&format!(
            "await page.reload(); return page.locator('#{table} tbody tr').evaluateAll(rows => rows.map(row =>
                [row.querySelector('bdi')?.innerText ?? '', Number(row.querySelector('.main data').value)]))"
        ));
        let shown = shown.as_array().unwrap().iter().map(|row| (row[0].as_str().unwrap(), row[1].as_f64().unwrap()));
        assert_eq!(add_up(shown), counted);
    }
    let by_repository = exported(server, "csv=repositories", "repository");
    assert_eq!(scraped(&site.servers[..1], "month_ai_credits", "repository"), by_repository);
    let total = browser.run("return Number(await page.locator('.tile data').first().getAttribute('value'))");
    assert_eq!(add_up([("", total.as_f64().unwrap())])[""], by_repository.values().sum::<u64>());
}
