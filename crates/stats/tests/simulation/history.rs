use std::time::Duration;

use pgtally_stats::{Filter, MAX_HISTORY, Settings};

use crate::world::*;

#[test]
fn since_has_only_the_recent_calls_with_their_own_percentiles() {
    let mut world = World::new();
    world.repeat(500, &select(1).taking(MS));
    world.run(&select(2).failing("22012"));
    world.wait(20 * MINUTE);
    world.repeat(40, &select(1).taking(30 * MS).route("/late"));
    world.wait(3 * MINUTE);

    let recent = world.registry.since(Duration::from_secs(15 * 60), world.now);
    let [statement] = &recent.statements()[..] else { panic!("{recent:?}") };
    assert_eq!((statement.calls, statement.p50_ms, statement.callers.len()), (40, 30.0, 1));
    assert_eq!(recent.started(), world.now - 15 * MINUTE);
    assert!(recent.findings().iter().all(|finding| finding.fingerprint == fingerprint(1)));

    let all = world.registry.since(Duration::MAX, world.now);
    assert_eq!(all, world.snapshot());
    world.wait(45 * MINUTE);
    assert_eq!(world.registry.since(Duration::MAX, world.now).totals().calls, 40);
}

#[test]
fn since_tells_its_true_start() {
    let mut world = World::new();
    for _ in 0..1500 {
        world.run(&select(1).taking(0));
        world.wait(SECOND);
    }
    for window in [5, 45, 400, 1111] {
        let recent = world.registry.since(Duration::from_secs(window), world.now);
        let seconds = (recent.taken() - recent.started()) / SECOND;
        assert_eq!(recent.totals().calls, seconds);
        assert!(seconds >= window && seconds <= window + (window / 2).max(10), "{seconds}");
    }
}

#[test]
fn history_covers_an_hour_without_gaps() {
    let mut world = World::new();
    for _ in 0..800 {
        world.run(&select(1).taking(0));
        world.repeat(2, &select(2).taking(0).failing("22012"));
        world.wait(10 * SECOND);
    }
    let filter = Filter { fingerprint: Some(fingerprint(2)), ..Filter::default() };
    let (all, one) = (
        world.registry.history(&Filter::default(), world.now),
        world.registry.history(&filter, world.now),
    );
    let seconds: f64 = all.points.iter().map(|point| point.seconds).sum();
    assert!((3600.0..=3901.0).contains(&seconds) && all.points.len() < 50);
    assert_eq!(all.points[0].time, "2027-01-15T09:10:00.000Z");
    for (all, one) in all.points.iter().zip(&one.points) {
        let steps = (all.seconds / 10.0) as u64;
        assert_eq!(
            (all.calls, all.rows, one.calls, one.errors),
            (3 * steps, steps, 2 * steps, 2 * steps)
        );
    }
}

#[test]
fn a_full_history_keeps_heavy_statements_and_the_total() {
    let mut world = World::with(Settings { max_entries: 30_000, ..Settings::default() }, 1);
    for round in 0..5 {
        (1..=4000).for_each(|number| world.run(&select(round * 4000 + number)));
        world.repeat(100, &select(0));
        world.wait(MINUTE);
    }
    let recent = world.registry.since(MAX_HISTORY, world.now);
    assert!(recent.other().calls > 0 && world.snapshot().other().calls == 0);
    assert_eq!((recent.totals().calls, find(&recent, 0).unwrap().calls), (20_500, 500));
}

#[test]
fn evicted_statements_are_other_in_history_too() {
    let mut world = World::with(Settings { max_entries: 10, ..Settings::default() }, 1);
    (0..2000).for_each(|number| world.run(&select(number)));
    let recent = world.registry.since(MAX_HISTORY, world.now);
    assert_eq!((recent.statements().len(), recent.totals().calls), (9, 2000));
}

#[test]
fn restored_counts_are_not_recent() {
    let mut world = World::new();
    world.repeat(5, &select(1));
    let mut next = World::new();
    next.registry.restore(world.snapshot());
    next.run(&select(1));
    assert_eq!(next.statement(1).calls, 6);
    assert_eq!(next.registry.since(MAX_HISTORY, next.now).totals().calls, 1);
}
