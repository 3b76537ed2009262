use pgtally_stats::FindingKind::{Errors, IdleInTransaction, Slower};
use pgtally_stats::{OpenPause, with_open_pauses};
use rand::RngExt;

use crate::world::*;

const NONE: [u64; 0] = [];

#[test]
fn one_long_pause_is_charged_to_the_statement_before_it() {
    let mut world = World::new();
    world.repeat(1000, &write(1));
    world.idle_after(&write(1), 1500 * MS);
    world.run(&write(2));

    let [finding] = &world.findings()[..] else { panic!("{:?}", world.findings()) };
    assert_eq!(
        (finding.kind, finding.fingerprint, finding.cost_ms),
        (IdleInTransaction, fingerprint(1), 1500.0)
    );
    assert!(finding.summary.starts_with("A transaction sat idle for 1.5 s after this statement"));
    world.wait(70 * MINUTE);
    assert_eq!(world.findings(), []);
}

#[test]
fn short_pauses_are_a_finding_only_as_a_habit() {
    let mut world = World::new();
    for call in 0..500 {
        world.run(&write(1));
        world.idle_after(&write(1), if call % 50 == 0 { 80 * MS } else { MS });
    }
    for _ in 0..3 {
        world.run(&write(2));
        world.idle_after(&write(2), 80 * MS);
    }
    assert_eq!(world.found(IdleInTransaction), [2]);
    assert!(
        world.findings()[0].summary.contains("3 times for 240 ms in all (the longest 80.0 ms)")
    );
}

#[test]
fn a_failing_statement_is_named_at_once() {
    let mut world = World::new();
    world.repeat(4, &select(1).failing("22012"));
    assert_eq!(
        world.findings()[0].summary,
        "4 of 4 recent calls failed (100%), most often with SQLSTATE 22012. \
         It divides by zero: guard the divisor, for example with NULLIF."
    );
    world.wait(30 * MINUTE);
    assert_eq!(world.found(Errors), [1]);
}

#[test]
fn errors_are_a_finding_when_they_rise() {
    let mut world = World::new();
    let ten_minutes = |world: &mut World, errors| {
        world.wait(10 * MINUTE);
        world.repeat(200 - errors, &write(1));
        world.repeat(errors, &write(1).failing("23505"));
    };
    (0..12).for_each(|_| ten_minutes(&mut world, 4));
    world.repeat(1000, &write(2));
    world.run(&write(2).failing("40001"));
    assert_eq!(world.found(Errors), NONE);

    ten_minutes(&mut world, 40);
    assert_eq!(world.found(Errors), [1]);
    assert!(
        world.findings()[0].summary.starts_with("40 of 200 recent calls failed (20%, up from 2%)")
    );
}

#[test]
fn a_slowdown_shows_before_any_maintenance_and_ends_with_recovery() {
    let mut world = World::new();
    world.scatter(2000, &select(1).taking(200 * MICRO), 0.3);
    world.scatter(30, &select(1).taking(8 * MS), 0.3);
    let [finding] = &world.findings()[..] else { panic!("{:?}", world.findings()) };
    assert_eq!((finding.kind, finding.count), (Slower, 30));
    assert_near(finding.cost_ms, 30.0 * 7.8, 0.15);

    world.scatter(50, &select(1).taking(200 * MICRO), 0.3);
    assert_eq!(world.found(Slower), NONE);
}

#[test]
fn a_slowdown_shows_after_a_long_past_and_becomes_the_new_normal() {
    let mut world = World::new();
    let minutes = |world: &mut World, minutes: u64, nanos: u64| {
        for _ in 0..minutes * 6 {
            world.scatter(20, &select(1).taking(nanos), 0.5);
            world.wait(10 * SECOND);
        }
    };
    minutes(&mut world, 60, 2 * MS);
    assert_eq!(world.found(Slower), NONE);
    minutes(&mut world, 1, 6 * MS);
    assert_eq!(world.found(Slower), [1]);
    minutes(&mut world, 20, 6 * MS);
    assert_eq!(world.found(Slower), NONE);
    minutes(&mut world, 1, 20 * MS);
    assert_eq!(world.found(Slower), [1]);
}

#[test]
fn scatter_outliers_and_microseconds_are_no_slowdown() {
    let mut world = World::new();
    for second in 0..200 {
        for number in 0..20 {
            let calls = world.random.random_range(0..12);
            world.scatter(calls, &select(number).taking(5 * MS), 1.5);
        }
        world.repeat(9, &select(20).taking(2 * MS));
        world.run(&select(20).taking(if second % 30 == 29 { 20 * SECOND } else { 2 * MS }));
        world.repeat(10, &select(21).taking(if second < 100 { 50 * MICRO } else { 500 * MICRO }));
        world.wait(SECOND);
        assert_eq!(world.found(Slower), NONE, "in second {second}");
    }
}

#[test]
fn a_machine_that_gets_busier_is_no_slowdown() {
    let mut world = World::new();
    world.scatter(3000, &select(1).taking(800 * MICRO), 1.2);
    world.wait(0);
    world.scatter(500, &select(1).taking(2500 * MICRO), 1.2);
    assert_eq!(world.found(Slower), NONE);
}

#[test]
fn each_kind_lists_its_most_costly() {
    let mut world = World::new();
    (1..=60)
        .for_each(|number| world.repeat(3, &select(number).taking(number * MS).failing("42P01")));
    world.idle_after(&select(1), SECOND);
    assert_eq!(world.found(Errors), (36..=60).collect::<Vec<_>>());
    assert_eq!(world.findings()[0].kind, IdleInTransaction);
}

#[test]
fn the_first_errors_of_a_busy_statement_are_a_finding() {
    let mut world = World::new();
    world.repeat(4000, &select(1));
    world.repeat(9, &select(1).failing("22012"));
    assert_eq!(world.found(Errors), NONE);
    world.run(&select(1).failing("22012"));
    assert_eq!(world.found(Errors), [1]);
}

#[test]
fn twenty_calls_on_each_side_make_a_slowdown() {
    for (before, after, found) in [(20, 20, 1), (500, 12, 0), (12, 12, 0)] {
        let mut world = World::new();
        world.repeat(before, &select(1));
        world.repeat(after, &select(1).taking(20 * MS));
        assert_eq!(world.found(Slower).len(), found, "{after} after {before}");
    }
}

#[test]
fn one_failure_or_one_short_pause_is_no_finding() {
    let mut world = World::new();
    world.run(&select(1).failing("42P01"));
    world.run(&write(2));
    world.idle_after(&write(2), 300 * MS);
    assert_eq!(world.findings(), []);
}

#[test]
fn pauses_that_still_last_are_findings() {
    let mut world = World::new();
    world.run(&write(1));
    world.idle_after(&write(1), 2 * SECOND);
    let pause = |number, nanos| OpenPause {
        upstream: "main".into(),
        database: "shop".into(),
        user: "app".into(),
        fingerprint: fingerprint(number),
        query: write(number).text.to_string(),
        nanos,
    };
    let open = [pause(1, SECOND), pause(2, 5 * SECOND), pause(2, 4 * SECOND), pause(3, 400 * MS)];
    let findings = with_open_pauses(world.findings(), open.into());
    let figures: Vec<_> = findings.iter().map(|f| (f.fingerprint, f.count, f.cost_ms)).collect();
    assert_eq!(figures, [(fingerprint(2), 2, 9000.0), (fingerprint(1), 2, 3000.0)]);
    assert!(findings[0].summary.starts_with("2 transactions are idle now, the longest for 5.0 s,"));
    assert!(findings[1].summary.starts_with("A transaction is idle now, for 1.0 s so far,"));
    assert!(findings[1].summary.ends_with("Earlier ones sat idle for 2.0 s."));
}
