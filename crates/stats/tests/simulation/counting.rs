use pgtally_stats::{Call, Filter, Query};

use crate::world::*;

#[test]
fn every_figure_of_a_statement_is_right() {
    let mut world = World::new();
    world.client.set_application("web");
    world.run(&select(1).taking(2 * MS).rows(3));
    world.run(&select(1).taking(4 * MS).failing("22012"));
    let last = select(1).taking(6 * MS).route("/cart");
    let call = last.call(START + SECOND);
    let query = Query { truncated: true, ..call.query };
    world.recorder.record(&mut world.client, &Call { query, shared_time: true, ..call });
    world.idle_after(&last, 7 * MS);

    assert_eq!(
        serde_json::to_value(world.statement(1)).unwrap(),
        serde_json::json!({
            "upstream": "main", "database": "shop", "user": "app",
            "fingerprint": "0000000000000001", "query": "SELECT * FROM t1",
            "calls": 3, "recorded": 3, "shared_time_calls": 1, "rows": 4,
            "errors": 1, "errors_by_sqlstate": {"22012": 1},
            "total_ms": 12.0, "mean_ms": 4.0, "min_ms": 2.0, "max_ms": 6.0, "stddev_ms": 1.632993,
            "p50_ms": 4.030464, "p95_ms": 5.963776, "p99_ms": 5.963776,
            "plan_ms": 3.0, "idle_in_transaction_ms": 7.0, "bytes_in": 30, "bytes_out": 60,
            "first_seen": "2027-01-15T08:00:00.002Z", "last_seen": "2027-01-15T08:00:01.000Z",
            "truncated": true,
            "callers": [
                {"application": "web", "tags": {}, "calls": 2, "total_ms": 6.0},
                {"application": "web", "tags": {"route": "/cart"}, "calls": 1, "total_ms": 6.0},
            ],
            "estimated": false, "estimate": null,
        })
    );
}

#[test]
fn upstream_database_and_user_each_make_an_entry() {
    let mut world = World::new();
    for (upstream, database, user) in
        [("a", "b", "c"), ("x", "b", "c"), ("a", "x", "c"), ("a", "b", "x"), ("a", "bc", "")]
    {
        world.client = world.registry.client(upstream, database, user);
        world.repeat(2, &select(1));
    }
    assert_eq!(world.snapshot().statements().iter().map(|s| s.calls).collect::<Vec<_>>(), [2; 5]);

    let matches = |filter| world.registry.select(&filter, world.now).statements().len();
    assert_eq!(matches(Filter { upstream: Some("a".into()), ..Filter::default() }), 4);
    assert_eq!(
        matches(Filter { database: Some("b".into()), user: Some("c".into()), ..Filter::default() }),
        2
    );
    assert_eq!(matches(Filter { search: Some("from T1".into()), ..Filter::default() }), 5);
    assert_eq!(matches(Filter { search: Some("t2".into()), ..Filter::default() }), 0);
    assert_eq!(matches(Filter { fingerprint: Some(fingerprint(2)), ..Filter::default() }), 0);
}

#[test]
fn percentiles_are_within_two_percent_on_skewed_data() {
    for (seed, median) in [60 * MICRO, 3 * MS, SECOND, 5 * MINUTE].into_iter().enumerate() {
        let mut world = World::with(Default::default(), seed as u64);
        let mut all = world.scatter(9000, &select(1).taking(median / 4), 0.3);
        world.wait(SECOND);
        all.extend(world.scatter(1000, &select(1).taking(median), 1.5));

        let statement = world.statement(1);
        assert_near(statement.p50_ms, percentile(&mut all, 0.5), 0.02);
        assert_near(statement.p95_ms, percentile(&mut all, 0.95), 0.02);
        assert_near(statement.p99_ms, percentile(&mut all, 0.99), 0.02);
        assert_eq!(statement.max_ms, percentile(&mut all, 1.0));
    }
}

#[test]
fn the_distribution_has_every_call_and_no_gap() {
    let mut world = World::new();
    world.repeat(7, &select(1).taking(MS));
    world.repeat(3, &select(2).taking(16 * MS));

    let buckets = world.snapshot().distribution();
    assert_eq!(buckets.len(), 17);
    assert!(buckets.windows(2).all(|pair| pair[0].to_ms == pair[1].from_ms));
    assert!(buckets[0].from_ms <= 1.0 && 1.0 < buckets[0].to_ms);
    assert_eq!((buckets[0].calls, buckets[8].calls, buckets[16].calls), (7.0, 0.0, 3.0));
}

#[test]
fn the_batches_of_a_portal_are_one_call() {
    let mut world = World::new();
    let batch = select(1).taking(10 * MS).rows(100);
    for _ in 0..3 {
        world.run(&batch);
        world.extend(&batch);
        world.wait(SECOND);
        world.extend(&batch);
    }
    world.extend(&batch.taking(0).failing("57014"));

    let statement = world.statement(1);
    assert_eq!((statement.calls, statement.rows, statement.errors), (3, 900, 1));
    assert_eq!((statement.total_ms, statement.max_ms, statement.stddev_ms), (90.0, 30.0, 0.0));
    assert_near(statement.p50_ms, 30.0, 0.02);
    assert_near(statement.min_ms, 30.0, 0.04);
    assert_eq!((statement.callers[0].calls, statement.callers[0].total_ms), (3, 90.0));
}

#[test]
fn counts_outlive_their_recorder() {
    let world = World::new();
    World::on(world.registry.clone(), 2).repeat(5, &select(1));
    assert_eq!(world.statement(1).calls, 5);
    assert_eq!(world.statement(1).calls, 5);
}

#[test]
fn a_reset_forgets_everything_before_it() {
    let mut world = World::new();
    world.repeat(5, &select(1).failing("22012"));
    world.run(&select(2));
    world.registry.reset(world.now);
    let empty = world.snapshot();
    assert_eq!((empty.totals(), empty.started()), (Default::default(), world.now));
    assert_eq!((empty.statements().len(), empty.findings().len()), (0, 0));
    assert_eq!((world.registry.scrape().entries, world.registry.scrape().text_bytes), (0, 0));

    world.run(&select(1));
    assert_eq!((world.statement(1).calls, world.statement(1).errors), (1, 0));
}

#[test]
fn absurd_figures_do_not_overflow() {
    let mut world = World::new();
    let huge = select(1).taking(u64::MAX).rows(u64::MAX);
    for _ in 0..40 {
        world.recorder.record(&mut world.client, &huge.call(START));
        world.recorder.extend(&mut world.client, &huge.call(START));
        world.recorder.record(&mut world.client, &select(2).taking(u64::MAX).call(START));
    }
    assert_eq!((world.statement(1).calls, world.statement(1).rows), (40, u64::MAX));
    assert_eq!(world.registry.scrape().totals[0].1, 80);
}
