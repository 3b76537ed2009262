use pgtally_stats::FindingKind::NPlusOne;
use pgtally_stats::Settings;
use rand::RngExt;

use crate::world::*;

const NONE: [u64; 0] = [];

fn n_plus_one(world: &mut World, rows: u64, repeats: u64) {
    world.run(&select(1).rows(rows));
    world.repeat(repeats, &select(2).taking(2 * MS));
}

/// Each finding's parent and statements.
fn loops(world: &World) -> Vec<(u64, Vec<u64>)> {
    let findings =
        world.registry.all_findings(world.now).into_iter().filter(|f| f.kind == NPlusOne);
    let mut all = Vec::from_iter(findings.map(|found| {
        let body = found.body.iter().map(|other| other.fingerprint);
        let statements = [found.fingerprint].into_iter().chain(body).map(|id| id.to_bits());
        (found.parent_fingerprint.unwrap().to_bits(), statements.collect())
    }));
    all.sort();
    all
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
        for run in [control(10), select(2), select(3).rows(12), write(11), select(4), control(12)] {
            world.run(&run);
        }
    }
    assert_eq!(loops(&world), [(1, vec![2, 3, 11, 4])]);
}

#[test]
fn a_short_loop_far_from_its_parent_must_match_more_than_once() {
    let mut world = World::new();
    let mut request = |rows| {
        world.wait(SECOND);
        world.run(&select(1).rows(rows));
        (20..30).for_each(|number| world.run(&select(number)));
        world.repeat(rows, &select(2));
        loops(&world)
    };
    assert_eq!(request(12), []);
    assert_eq!(request(15), [(1, vec![2])]);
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
    world.repeat(10, &select(2));
    assert_eq!(world.found(NPlusOne), NONE);
}

#[test]
fn other_connections_and_later_work_are_no_loop() {
    let mut world = World::new();
    world.run(&select(1).rows(20));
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

#[test]
fn lookups_of_other_routes_ids_or_paused_requests_are_no_loop() {
    let separations: [fn(&mut World, u64) -> Run; 3] = [
        |_, number| select(2).route(&format!("/{number}")),
        |_, number| select(2).request(number),
        |world, _| {
            world.wait(150 * MS);
            select(2)
        },
    ];
    for lookup in separations {
        let mut world = World::new();
        world.run(&select(1).rows(20));
        for number in 0..20 {
            let run = lookup(&mut world, number);
            world.run(&run);
        }
        assert_eq!(loops(&world), []);
    }
}

#[test]
fn a_loop_may_run_twice_for_each_row_or_write() {
    let mut world = World::new();
    n_plus_one(&mut world, 20, 40);
    world.run(&select(3).rows(15));
    world.repeat(15, &write(4));
    assert_eq!(loops(&world), [(1, vec![2]), (3, vec![4])]);
    let findings = world.findings();
    assert!(findings[0].summary.contains("40 times in 1 loop, about twice for each row"));
    assert!(findings[1].summary.contains("Writing those rows with one statement"));
}

#[test]
fn the_parent_is_the_one_whose_rows_match_best_and_then_the_nearest() {
    for (rows, parent) in [([20, 20, 20], 13), ([20, 18, 10], 11), ([7, 20, 22], 12)] {
        let mut world = World::new();
        (11..).zip(rows).for_each(|(number, rows)| world.run(&select(number).rows(rows)));
        world.repeat(20, &select(2));
        assert_eq!(loops(&world), [(parent, vec![2])], "{rows:?}");
    }
}

#[test]
fn one_lookup_may_be_in_two_loops_and_one_parent_may_have_two() {
    let mut world = World::new();
    n_plus_one(&mut world, 20, 20);
    world.run(&select(3).rows(10));
    world.repeat(10, &select(2));
    world.wait(SECOND);
    world.run(&select(1).rows(12));
    world.repeat(12, &select(4));
    assert_eq!(loops(&world), [(1, vec![2]), (1, vec![4]), (3, vec![2])]);
}

#[test]
fn a_worker_may_count_a_loop_before_another_counts_its_parent() {
    let mut world = World::new();
    let mut early = World::on(world.registry.clone(), 2);
    early.now += 10 * MS;
    early.repeat(12, &select(2).request(7));
    world.run(&select(1).rows(20).request(7));
    world.now += 10 * MS;
    world.repeat(8, &select(2).request(7));
    assert_eq!(loops(&world), [(1, vec![2])]);
}

#[test]
fn a_long_statement_keeps_its_table_in_the_sentence() {
    let columns = ["orders.a_column_with_a_long_name"; 40].join(", ");
    let text = format!("SELECT {columns} FROM orders JOIN b USING ({columns}) WHERE id = $1");
    let mut world = World::new();
    world.run(&select(1).rows(20));
    world.repeat(20, &select(2).text(&text));
    let summary = &world.findings()[0].summary;
    assert!(summary.starts_with("`SELECT ... FROM orders JOIN b"), "{summary}");
    assert!(summary.contains("WHERE id = $1` ran") && summary.len() < 500, "{summary}");
}

#[test]
fn a_statement_of_every_request_is_no_parent_by_chance() {
    for (rows, between, found) in
        [([10, 10], 3, 0), ([10, 11], 3, 1), ([25, 25], 3, 1), ([10, 10], 0, 1)]
    {
        let mut world = World::new();
        for request in 0..40 {
            let rows = rows[request as usize % 2];
            world.run(&select(1).rows(rows).request(request));
            (0..between).for_each(|number| world.run(&select(10 + number).request(request)));
            world.repeat(if request < 2 { rows } else { 0 }, &select(2).request(request));
        }
        assert_eq!(loops(&world).len(), found, "{rows:?}");
    }
}

#[test]
fn a_loop_over_preloaded_rows_is_one_over_their_list() {
    let mut world = World::new();
    world.run(&select(1).rows(30));
    world.run(&select(3).rows(12).text("SELECT * FROM users WHERE id IN ($1 /*, ... */)"));
    world.repeat(12, &select(2));
    assert_eq!(loops(&world), [(1, vec![2])]);
}

#[test]
fn a_body_may_be_long() {
    let mut world = World::new();
    world.run(&select(1).rows(12));
    (0..12).for_each(|_| (100..150).for_each(|number| world.run(&write(number))));
    assert_eq!(loops(&world), [(1, (100..150).collect())]);
}

#[test]
fn neither_another_route_nor_a_first_row_hides_a_loop() {
    let mut world = World::new();
    for _ in 0..3 {
        world.run(&select(1).rows(20).route("/other"));
        world.repeat(4, &select(2).route("/other"));
        world.wait(SECOND);
    }
    world.run(&select(1).rows(20).route("/loop"));
    world.run(&select(1).route("/loop"));
    world.repeat(20, &select(2).route("/loop"));
    assert_eq!(loops(&world), [(1, vec![2])]);
}

#[test]
fn a_loop_over_a_lookup_that_was_there_before_is_a_regression() {
    let [before, after] = [0, 3].map(|loops| {
        let mut world = World::new();
        (0..150).for_each(|_| (2..6).for_each(|number| world.run(&select(number))));
        for _ in 0..loops {
            world.run(&select(1).rows(20));
            world.repeat(20, &select(2));
        }
        world.snapshot()
    });
    let changes = pgtally_stats::diff(&before, &after).changes;
    let regressions = changes.iter().filter(|change| change.regression);
    assert_eq!(Vec::from_iter(regressions.map(|change| change.fingerprint)), [fingerprint(2)]);
}
