//! Keeps each run's summary in the ledger, so that all replicas tell the same and a restart forgets nothing.
//!
//! A table's cell is stored as `TABLE/COLUMN/ROW`. Each replica adds what it has counted since it last did so.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tollgate_ledger::{self as ledger, Details};
use tollgate_policy::money::Nanos;
use tollgate_proxy::journal::Summary;

use super::Tenant;
use crate::Server;

/// Marks a column of credits, which are counted in nano-dollars.
const CREDITS: char = '$';
const EXHAUSTED: &str = "budget_exhausted";
const MAX_TEXT: usize = 400;

impl Server {
    /// For each run that has news, and has not been stored within `pause`. The tallies follow.
    pub(crate) async fn store_all_details(&self, pause: Duration) {
        // A stop must not close the ledger while another round has taken the news and not yet stored it.
        let _turn = self.details_round.lock().await;
        let now = Instant::now();
        let is_due = |tenant: &&Arc<Tenant>| {
            let has_news = tenant.has_news.load(Ordering::Relaxed);
            // A run that ends stores its own news, and the tallies must wait for that.
            (has_news && tenant.details_stored_at.lock().is_none_or(|at| now >= at + pause))
                || tenant.stored_details.try_lock().is_err()
        };
        let tenants = Vec::from_iter(self.tenants.tables.lock().by_run.values().filter(is_due).cloned());
        join_all(tenants.iter().map(|tenant| self.store_details(tenant))).await;
        self.metrics.pass_on_health(&self.recorder);
        self.recorder.store(&self.ledger).await;
    }

    /// While the ledger is down, the news waits for a later round.
    pub(crate) async fn store_details(&self, tenant: &Tenant) {
        let mut stored = tenant.stored_details.lock().await;
        if self.ledger.health().is_err() || !tenant.has_news.swap(false, Ordering::Relaxed) {
            return;
        }
        let summary = tenant.run().summary();
        let now = flatten(&summary);
        let news = since(&stored, &now);
        // A client that hangs up drops this future, so all is noted before the wait.
        self.recorder.note_run(&tenant.owner.lock(), &summary, &news, self.ledger.now());
        (*stored, *tenant.details_stored_at.lock()) = (now, Some(Instant::now()));
        if news != Details::default() {
            self.ledger.add_details(&tenant.id, news).await;
        }
    }

    /// The run's tables as all replicas have filled them, and the other texts that are stored with it.
    pub(crate) async fn stored_summary(&self, id: &str) -> Result<(Summary, Details), ledger::Error> {
        self.ledger.details(id).await.map(|details| (unflatten(&details), details))
    }
}

fn flatten(summary: &Summary) -> Details {
    let (summary, mut details) = (json!(summary), Details::default());
    let mut put =
        |table: &str, column: &str, row: &str, cell: &Value| match (cell.as_u64(), cell.as_f64(), cell.as_str()) {
            (Some(count), ..) => drop(details.counts.insert(format!("{table}/{column}/{row}"), count)),
            (_, Some(credits), _) => drop(details.counts.insert(
                format!("{table}/{CREDITS}{column}/{row}"),
                Nanos::from_credits(credits).unwrap_or_default().0,
            )),
            (.., Some(text)) => {
                drop(details.texts.insert(format!("{table}/{column}/{row}"), format!("{text:.MAX_TEXT$}")))
            }
            _ => {}
        };
    for (table, rows) in summary.as_object().into_iter().flatten() {
        for (row, cells) in rows.as_object().into_iter().flatten() {
            put(table, "", row, cells);
            cells.as_object().into_iter().flatten().for_each(|(column, cell)| put(table, column, row, cell));
        }
    }
    details.texts.extend(summary[EXHAUSTED].as_str().map(|limit| (EXHAUSTED.to_owned(), limit.to_owned())));
    details
}

fn unflatten(details: &Details) -> Summary {
    let mut summary = json!({ EXHAUSTED: details.texts.get(EXHAUSTED) });
    let counts = details.counts.iter().map(|(name, count)| (name, json!(count)));
    for (name, cell) in counts.chain(details.texts.iter().map(|(name, text)| (name, json!(text)))) {
        let [table, column, row] = name.splitn(3, '/').collect::<Vec<_>>()[..] else { continue };
        match column.strip_prefix(CREDITS) {
            Some(column) => summary[table][row][column] = json!(Nanos(cell.as_u64().unwrap_or_default()).credits()),
            None if column.is_empty() => summary[table][row] = cell,
            None => summary[table][row][column] = cell,
        }
    }
    serde_json::from_value(summary).unwrap_or_default()
}

fn since(before: &Details, now: &Details) -> Details {
    let grown = now
        .counts
        .iter()
        .map(|(name, count)| (name, count.saturating_sub(before.counts.get(name).copied().unwrap_or_default())));
    let changed = now.texts.iter().filter(|(name, text)| before.texts.get(*name) != Some(text));
    Details {
        counts: grown.filter(|(_, added)| *added > 0).map(|(name, added)| (name.clone(), added)).collect(),
        texts: changed.map(|(name, text)| (name.clone(), text.clone())).collect(),
    }
}
