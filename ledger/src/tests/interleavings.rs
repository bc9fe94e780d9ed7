//! Seeded mixes of calls, settlements, top-ups and midnights, checked against a plain list of calls.

use jiff::SignedDuration;

use super::*;

struct Call {
    run: usize,
    day: Period,
    held: Nanos,
    open: Option<Reservation>,
    charge: Option<Nanos>,
}

/// The spent and reserved credits of some calls.
fn totals<'a>(calls: impl Iterator<Item = &'a Call>) -> (Nanos, Nanos) {
    calls.fold(Default::default(), |(spent, reserved), call| {
        (spent + call.charge.unwrap_or_default(), reserved + if call.open.is_some() { call.held } else { Nanos(0) })
    })
}

pub(super) async fn every_interleaving_agrees_with_a_plain_model(site: Site) {
    for seed in 0..8 {
        // Each seed has months of its own, since the overall caps are shared.
        site.set_time(&format!("20{}-01-29T12:00:00Z", 31 + seed));
        play(&site, seed).await;
    }
}

async fn play(site: &Site, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut pair = |most: u64| caps(random.u64(most / 4..most), random.u64(most / 2..most * 2));
    let (scope_caps, overall_caps) = (pair(200), pair(300));
    let mut runs = Vec::new();
    for run in 0..4 {
        let new = new_run(&format!("{seed}-{}", run % 2), random.u64(50..400));
        let new = NewRun { max_turns: Some(random.u64(5..40)), expires_at: Timestamp::MAX, ..new };
        runs.push(site.start(NewRun { scope_caps, overall_caps, ..new }).await);
    }
    let (mut calls, mut refusals) = (Vec::<Call>::new(), 0);
    for step in 0..200 {
        let (run, today) = (random.usize(..4), site.replicas[0].today());
        let (record, accounts) = &mut runs[run];
        let spans = |call: &Call| {
            let (own, day, month) = (call.run % 2 == run % 2, call.day == today, call.day.month() == today.month());
            [call.run == run, own && day, own && month, day, month]
        };
        let model = |calls: &[Call], span: usize| totals(calls.iter().filter(|call| spans(call)[span]));
        match random.u8(..40) {
            0 => *site.now.lock() += SignedDuration::from_hours(24),
            1 => {
                site.replicas[1].top_up(TopUp::Run(&record.id), credits(20)).await.unwrap();
                record.balance.max_credits = record.balance.max_credits.map(|cap| cap + credits(20));
            }
            2..18 => {
                if let Some(call) = calls.iter_mut().filter(|call| call.open.is_some()).nth(random.usize(..3)) {
                    call.charge = [None, Some(call.held), Some(Nanos(random.u64(..=call.held.0)))][random.usize(..3)];
                    call.open.take().zip(call.charge).map(|(reservation, charge)| reservation.settle(charge));
                }
            }
            _ => {
                let demand = Demand { refined: random.bool(), ..costing(random.u64(1..30)) };
                let limits = [
                    record.balance.max_credits,
                    scope_caps.daily,
                    scope_caps.monthly,
                    overall_caps.daily,
                    overall_caps.monthly,
                ];
                let fits = |with_holds: bool| {
                    let counts = |call: &&Call| call.charge.is_some() || (with_holds && call.open.is_some());
                    let turns = calls.iter().filter(|call| call.run == run).filter(counts).count() as u64;
                    Some(turns) < record.balance.max_turns
                        && limits.iter().enumerate().all(|(span, cap)| {
                            let (spent, reserved) = model(&calls, span);
                            Some(spent + if with_holds { reserved } else { Nanos(0) } + demand.cost(0)) <= *cap
                        })
                };
                match (accounts[random.usize(..2)].try_reserve(&demand).await, fits(true), fits(false)) {
                    (Some(Outcome::Reserved(open)), true, _) => {
                        calls.push(Call { run, day: today, held: demand.cost(0), open: Some(open), charge: None });
                    }
                    (Some(Outcome::Refine), false, _) if !demand.refined => {}
                    (Some(Outcome::Refused(_)), _, false) | (None, false, true) => refusals += 1,
                    unexpected => panic!("seed {seed}, step {step}: {unexpected:?}"),
                }
            }
        }
        if today == site.replicas[0].today() {
            let (own, all) = (site.scope(record.scope.as_ref().unwrap()).await, site.scope(OVERALL).await);
            let balance = site.replicas[0].run(&record.id).await.unwrap().unwrap().balance;
            let mut stored = vec![(balance.spent, balance.reserved)];
            stored.extend([own.today, own.this_month, all.today, all.this_month].map(|of| (of.spent, of.reserved)));
            assert_eq!(stored, [0, 1, 2, 3, 4].map(|span| model(&calls, span)), "seed {seed}, step {step}");
        }
    }
    assert!(calls.len() > 5 && refusals > 0, "seed {seed} tried too little: {} calls", calls.len());
    for month in [1, 2] {
        let date = jiff::civil::date(2031 + seed as i16, month, 1);
        let exported: Nanos = site.replicas[0].spend_in(date).await.unwrap().iter().map(|row| row.spent).sum();
        assert_eq!(exported, totals(calls.iter().filter(|call| call.day.month() == Period::day(date).month())).0);
    }
}
