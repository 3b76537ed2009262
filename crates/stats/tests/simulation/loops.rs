use pgtally_stats::FindingKind::NPlusOne;
use pgtally_stats::Settings;
use rand::RngExt;

use crate::world::*;

const NONE: [u64; 0] = [];

fn n_plus_one(world: &mut World, rows: u64, repeats: u64) {
    world.run(&select(1).rows(rows));
    world.repeat(repeats, &select(2).taking(2 * MS));
}

#[test]
fn a_loop_is_named_at_once_with_both_statements() {
    let mut world = World::with(Settings { sample_rate: 0.0, ..Settings::default() }, 1);
    n_plus_one(&mut world, 20, 20);
    let [finding] = &world.findings()[..] else { panic!("{:?}", world.findings()) };
    assert_eq!((finding.kind, finding.count, finding.cost_ms), (NPlusOne, 20, 38.0));
    assert_eq!(
        (finding.fingerprint, finding.parent_fingerprint),
        (fingerprint(2), Some(fingerprint(1)))
    );
    assert_eq!(
        finding.summary,
        "`SELECT * FROM t2` ran 20 times in 1 loop, about once for each row of `SELECT * FROM t1`. \
         Fetching those rows with one query (a join, `= ANY($1)` or the ORM's eager loading) would \
         save up to 38.0 ms."
    );

    n_plus_one(&mut world, 10, 9);
    world.wait(50 * MINUTE);
    assert_eq!((world.findings()[0].count, world.findings()[0].cost_ms), (29, 54.0));
    world.wait(11 * MINUTE);
    assert_eq!(world.found(NPlusOne), NONE);
}

#[test]
fn a_body_may_have_several_statements_and_its_own_transaction() {
    let mut world = World::new();
    world.run(&select(1).rows(30));
    (20..32).for_each(|number| world.run(&select(number).rows(number % 2 * 200)));
    for _ in 0..30 {
        for run in [write(10), select(2), select(3).rows(12), write(11), select(4), write(12)] {
            world.run(&run);
        }
    }
    assert_eq!(world.found(NPlusOne), [2, 3, 4]);
    assert!(world.findings().iter().all(|f| f.parent_fingerprint == Some(fingerprint(1))));
}

#[test]
fn nested_loops_are_both_found() {
    let mut world = World::new();
    world.run(&select(9).rows(10));
    (0..10).for_each(|_| n_plus_one(&mut world, 6, 6));
    assert_eq!(world.found(NPlusOne), [1, 2]);
}

#[test]
fn rows_may_come_in_batches() {
    let mut world = World::new();
    n_plus_one(&mut world, 10, 10);
    for _ in 0..4 {
        world.extend(&select(1).rows(10));
        world.repeat(10, &select(2));
    }
    assert_eq!(world.findings()[0].count, 50);
}

#[test]
fn repeats_that_do_not_match_the_rows_are_no_loop() {
    for (rows, repeats) in [(100, 10), (20, 200), (1, 50), (3, 3), (5, 5)] {
        let mut world = World::new();
        n_plus_one(&mut world, rows, repeats);
        assert_eq!(world.found(NPlusOne), NONE, "{repeats} after {rows} rows");
    }
}

#[test]
fn a_loop_that_goes_on_is_taken_back() {
    let mut world = World::new();
    n_plus_one(&mut world, 20, 20);
    assert_eq!(world.found(NPlusOne), [2]);
    world.repeat(20, &select(2));
    assert_eq!(world.found(NPlusOne), NONE);
}

#[test]
fn writes_other_connections_and_later_work_are_no_loop() {
    let mut world = World::new();
    world.run(&select(1).rows(20));
    world.repeat(20, &write(3));
    World::on(world.registry.clone(), 2).repeat(20, &select(4));
    world.wait(MINUTE);
    world.repeat(20, &select(5));
    assert_eq!(world.findings(), []);
}

/// A range near the table's end returns about as many rows as there are point selects.
#[test]
fn sysbench_raises_nothing() {
    let mut world = World::new();
    for transaction in 0..1500 {
        world.run(&write(10));
        world.repeat(10, &select(1));
        for number in 2..6 {
            let rows = world.random.random_range(1..=300).min(100);
            world.run(&select(number).rows(if number == 3 { 1 } else { rows }));
        }
        (11..16).for_each(|number| world.run(&write(number)));
        if transaction % 100 == 99 {
            assert_eq!(world.findings(), []);
        }
    }
}

#[test]
fn pgbench_raises_nothing() {
    let mut world = World::new();
    for _ in 0..1000 {
        for run in [write(1), write(2), select(3), write(4), write(5), write(6)] {
            world.scatter(1, &run, 1.0);
            world.idle_after(&run, 200 * MICRO);
        }
        world.scatter(1, &write(7).taking(2 * MS), 1.0);
    }
    assert_eq!(world.findings(), []);
}

#[test]
fn later_requests_that_use_the_same_lookup_leave_the_loop_standing() {
    let mut world = World::new();
    n_plus_one(&mut world, 10, 10);
    for _ in 0..30 {
        world.repeat(2, &write(10));
        world.run(&select(2));
    }
    let [finding] = &world.findings()[..] else { panic!("{:?}", world.findings()) };
    assert_eq!((finding.fingerprint, finding.count), (fingerprint(2), 10));
}
