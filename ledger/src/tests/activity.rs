//! What every store must do for a reader that follows it.

use jiff::civil::date;

use super::*;

const STOP: Stop = Stop { limit: Exhausted::Credits, turns: 1 };

pub(super) fn refused_and_stopped(run: &str) -> Activity {
    Activity { runs: [(run.into(), Some(STOP))].into(), tallies: [(("hosts", vec!["a/\"é".into()]), 3)].into() }
}

pub(super) async fn a_reader_learns_of_every_change_to_a_run_once(site: Site) {
    let [writer, reader] = [&site.replicas[0], &site.replicas[1]];
    site.start(new_run("earlier", 9)).await;
    let mut cursor = reader.changed_runs(None, 1).await.unwrap().cursor;
    let mut next = async || {
        let changes = reader.changed_runs(Some(cursor), 1).await.unwrap();
        cursor = changes.cursor;
        changes.runs.into_iter().next()
    };
    let ((web, [account, _]), (api, _)) = (site.start(new_run("web", 9)).await, site.start(new_run("api", 9)).await);
    assert_eq!([next().await.unwrap().id, next().await.unwrap().id], [web.id.clone(), api.id.clone()]);
    assert_eq!(next().await, None);

    spend(&account, 2).await;
    writer.add_activity(refused_and_stopped(&web.id)).await.unwrap();
    let stopped = next().await.unwrap();
    assert_eq!((stopped.balance.spent, stopped.active_at), (credits(2), Some(writer.now())));
    assert_eq!(stopped.stopped_by(), Some(Exhausted::Credits));
    writer.top_up(TopUp::Run(&web.id), credits(1)).await.unwrap();
    assert_eq!(next().await.unwrap().stopped_by(), None);
    writer.revoke(&api.id).await.unwrap();
    assert!(next().await.is_some_and(|run| run.revoked && !run.finished));
    writer.finish(&web.id).await.unwrap();
    assert!(next().await.is_some_and(|run| run.revoked && run.finished));
    assert_eq!(next().await, None);
    assert_eq!(reader.day_totals(&[date(2030, 1, 29), date(2030, 1, 30)]).await, Ok(vec![Nanos(0), credits(2)]));
}

pub(super) async fn tallies_add_up_over_replicas_by_topic_and_day(site: Site) {
    // Whoever asked may have gone.
    futures_util::FutureExt::now_or_never(site.replicas[0].add_activity(refused_and_stopped("no such run")));
    eventually("it is stored", async || site.replicas[1].tallies("hosts", date(2030, 1, 30)).await != Ok(Vec::new()))
        .await;
    site.set_time("2030-01-30T23:59:59Z");
    site.replicas[1].add_activity(refused_and_stopped("no such run")).await.unwrap();
    let (reader, tally) = (&site.replicas[0], Tally { count: 6, last: time("2030-01-30T23:59:59Z") });
    assert_eq!(reader.tallies("hosts", date(2030, 1, 30)).await, Ok(vec![(vec!["a/\"é".into()], tally)]));
    assert_eq!(reader.tallies("hosts", date(2030, 1, 31)).await, Ok(Vec::new()));
    assert_eq!(reader.tallies("models", date(2030, 1, 30)).await, Ok(Vec::new()));
}
