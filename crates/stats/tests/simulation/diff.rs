use pgtally_stats::ChangeKind::{self, Failing, Gone, MoreCalls, New, Slower};
use pgtally_stats::internal::{self, Gate};
use pgtally_stats::{Settings, Snapshot, diff};
use rand::RngExt;

use crate::world::*;

/// Five fast statements and a commit, on a machine that is `load` times slower and stalls at times.
/// Each seed has its own proxy and database. `also` adds to the workload.
fn workload(seed: u64, load: f64, calls: u64, also: impl FnOnce(&mut World)) -> Snapshot {
    let mut world = World::with(Settings::default(), seed);
    world.client = world.registry.client(&format!("proxy{seed}"), &format!("test_{seed}"), "ci");
    for number in 1..=5 {
        let nanos = (number * 100 * MICRO) as f64 * load * world.random.random_range(0.8..1.25);
        let stalls = world.random.random_range(0..calls * 2 / 5);
        world.scatter(calls - stalls, &select(number).taking(nanos as u64), 0.4);
        world.scatter(stalls, &select(number).taking(10 * MS), 1.0);
    }
    let flush = world.random.random_range(MS / 2..10 * MS);
    world.scatter(calls, &write(6).text("COMMIT").taking(flush), 0.3);
    also(&mut world);
    world.snapshot()
}

fn changes(before: &Snapshot, after: &Snapshot) -> Vec<(ChangeKind, u64, bool)> {
    let diff = diff(before, after);
    assert_eq!(diff.regressed, diff.changes.iter().any(|change| change.regression));
    let changes = diff.changes.iter().map(|c| (c.kind, c.fingerprint.to_bits(), c.regression));
    changes.filter(|&(_, number, regression)| number > 6 || regression).collect()
}

fn compare(
    before: impl FnOnce(&mut World),
    after: impl FnOnce(&mut World),
) -> Vec<(ChangeKind, u64, bool)> {
    changes(&workload(1, 1.0, 100, before), &workload(2, 1.0, 100, after))
}

#[test]
fn the_same_workload_passes_on_a_noisy_machine() {
    for seed in 0..60 {
        let load = 1.0 + (seed % 4) as f64;
        let calls = [50, 100, 600][seed as usize % 3];
        let after = workload(100 + seed, load, calls, |_| {});
        assert_eq!(changes(&workload(seed, 1.0, 50, |_| {}), &after), [], "seed {seed}");
    }
    let snapshot = workload(1, 1.0, 50, |world| world.repeat(30, &select(7).failing("22012")));
    assert_eq!(diff(&snapshot, &snapshot).changes, []);
}

#[test]
fn a_dropped_index_fails_however_noisy_the_machine() {
    for seed in 0..20 {
        let load = 1.0 + (seed % 4) as f64;
        let lookups = |nanos: f64| {
            move |w: &mut World| drop(w.scatter(50, &select(7).taking(nanos as u64), 0.4))
        };
        let after = workload(100 + seed, load, 50, lookups(1.5e6 * load));
        assert_eq!(changes(&workload(seed, 1.0, 50, lookups(1.5e5)), &after), [(Slower, 7, true)]);
    }
}

#[test]
fn a_dropped_index_fails_when_every_statement_needed_it() {
    for statements in [1, 8] {
        let [before, after] = [100 * MICRO, 4 * MS].map(|nanos| {
            let mut world = World::new();
            (0..statements).for_each(|number| world.repeat(50, &select(number).taking(nanos)));
            world.snapshot()
        });
        let found = diff(&before, &after);
        assert!(found.regressed && found.changes.len() == statements as usize);
        assert!(
            found.changes[0]
                .summary
                .starts_with("Its median went from 0.10 ms to 4.0 ms, 40.0 times")
        );
        assert!(!diff(&after, &before).regressed);
    }
}

/// Percentiles 0, 10, 25, 50, 75 and 90 of `pgbench -S` in microseconds. The busy ones were
/// measured on two cores at a load average of 18.
#[test]
fn waiting_for_a_processor_is_told_from_a_scan() {
    let run = |percentiles: [u64; 6]| {
        let mut world = World::new();
        for (micros, calls) in percentiles.into_iter().zip([5, 13, 20, 25, 20, 17]) {
            world.repeat(calls, &select(1).taking(micros * MICRO));
        }
        world.snapshot()
    };
    let quiet = run([70, 80, 85, 90, 100, 120]);
    let busy = run([121, 193, 303, 834, 3211, 4850]);
    let busier = run([201, 557, 999, 2621, 4850, 8258]);
    let scan = run([15_466, 24_117, 29_884, 39_846, 53_477, 69_206]);
    let short_scan = run([480, 500, 520, 550, 600, 700]);

    assert_eq!(diff(&busy, &busier).changes[0].kind, Slower);
    for (before, after) in [(&quiet, &busy), (&quiet, &busier), (&busy, &busier)] {
        assert!(!diff(before, after).regressed);
    }
    assert!(diff(&busier, &scan).regressed && diff(&quiet, &short_scan).regressed);
}

#[test]
fn a_handful_of_calls_is_no_regression() {
    let before = |world: &mut World| (7..=9).for_each(|number| world.repeat(5, &select(number)));
    let after = |world: &mut World| {
        world.repeat(5, &select(7).taking(SECOND));
        world.repeat(5, &select(8).failing("42703"));
        world.repeat(15, &select(9));
    };
    assert_eq!(compare(before, after), [(Failing, 8, false)]);
}

#[test]
fn new_and_gone_are_listed_but_pass() {
    let found =
        compare(|w| w.repeat(500, &select(7)), |w| w.repeat(500, &select(8).taking(SECOND)));
    assert_eq!(found, [(New, 8, false), (Gone, 7, false)]);
}

#[test]
fn errors_fail_when_they_clearly_rose() {
    let with_errors = |errors| {
        move |world: &mut World| {
            world.repeat(200 - errors, &write(7));
            world.repeat(errors, &write(7).failing("23505"));
        }
    };
    assert_eq!(compare(with_errors(0), with_errors(30)), [(Failing, 7, true)]);
    assert_eq!(compare(with_errors(120), with_errors(200)), [(Failing, 7, true)]);
    assert_eq!(compare(with_errors(5), with_errors(12)), [(Failing, 7, false)]);
    assert_eq!(compare(with_errors(30), with_errors(40)), []);
    assert_eq!(compare(|_| {}, with_errors(200)), [(Failing, 7, true), (New, 7, false)]);
}

#[test]
fn more_calls_fail_as_a_flood_or_a_new_loop() {
    let calls = |times| move |world: &mut World| world.repeat(times, &select(7));
    assert_eq!(compare(calls(50), calls(150)), [(MoreCalls, 7, false)]);
    assert_eq!(compare(calls(50), calls(1000)), [(MoreCalls, 7, true)]);

    let looping = |world: &mut World| {
        world.run(&select(1).rows(40));
        world.repeat(40, &select(7));
    };
    assert_eq!(compare(calls(1), looping), [(MoreCalls, 7, true)]);
    assert_eq!(compare(|_| {}, looping), [(New, 7, true)]);
    assert_eq!(compare(looping, looping), []);
}

#[test]
fn a_budget_fails_a_third_more_calls_that_no_statement_is_blamed_for() {
    let before = workload(1, 1.0, 100, |_| {});
    let after = workload(2, 1.0, 100, |world| (7..=8).for_each(|n| world.repeat(108, &write(n))));
    let mut gate = Gate::default();
    for (growth, regressed) in [(0.35, true), (0.37, false)] {
        gate.max_call_growth = Some(growth);
        assert_eq!(internal::compare(&before, &after, &gate).regressed, regressed);
    }
}

#[test]
fn statements_that_differ_only_in_their_columns_are_paired() {
    let is_paired = |before: &str, after: &str| {
        let [before, after] = [(7, before), (8, after)].map(|(number, text)| {
            let mut world = World::new();
            world.run(&select(number).text(text));
            world.snapshot()
        });
        let changes = internal::compare(&before, &after, &Gate::default()).changes;
        changes[0].kind == internal::ChangeKind::Changed
    };
    for (before, after) in [
        ("SELECT t.a FROM t WHERE b = $1", "SELECT t.a, t.c FROM t WHERE b = $1"),
        (
            "SELECT x.a FROM (SELECT a FROM t GROUP BY a) x",
            "SELECT x.a, x.c FROM (SELECT a, c FROM t GROUP BY a, c) x",
        ),
        ("UPDATE t SET a = $1 WHERE b = $2", "UPDATE t SET a = $1, c = $2 WHERE b = $3"),
        (
            "INSERT INTO t (a) VALUES ($1) RETURNING a",
            "INSERT INTO t (a, c) VALUES ($1, $2) RETURNING a, c",
        ),
        (
            r#"SELECT "a", "lo /* ... */ ng", "z" FROM t"#,
            r#"SELECT "a", "b" /* ... */ "t"."y", "z" FROM t"#,
        ),
    ] {
        assert!(is_paired(before, after), "{after}");
    }
    for (before, after) in [
        ("SELECT a FROM t WHERE b = $1", "SELECT a FROM t WHERE c = $1"),
        ("SELECT a FROM t", "SELECT a, c FROM u"),
        ("SELECT t.a FROM t", "SELECT count(t.c) FROM t"),
        ("SELECT f($1)", "SELECT f($1), g()"),
    ] {
        assert!(!is_paired(before, after), "{after}");
    }
}
