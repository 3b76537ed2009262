use pgtally_stats::Settings;

use crate::world::*;

fn at_rate(sample_rate: f64) -> Settings {
    Settings { sample_rate, ..Settings::default() }
}

#[test]
fn a_tenth_is_recorded_and_nothing_is_lost() {
    let mut world = World::with(at_rate(0.1), 1);
    world.repeat(20_000, &select(0).rows(2));
    (1..=100).for_each(|number| world.run(&select(number)));

    let statements = world.snapshot().statements();
    let (hot, rare) = statements.split_first().unwrap();
    assert_eq!(
        (hot.calls, hot.rows, hot.total_ms, hot.bytes_out),
        (20_000, 40_000, 2000.0, 400_000)
    );
    assert_near(hot.recorded as f64, 2000.0, 0.07);
    assert!(hot.estimated);
    assert_eq!(hot.callers[0].calls, 20_000);
    assert_eq!(rare.len(), 100);
    assert!(
        rare.iter().all(|s| s.calls == 1 && s.recorded == 1 && !s.estimated && s.p50_ms == 0.1)
    );
}

#[test]
fn at_rate_zero_only_first_failed_and_slow_calls_are_recorded() {
    let mut world = World::with(at_rate(0.0), 1);
    world.client.set_application("web");
    world.run(&select(1).taking(20 * MS));
    world.wait(SECOND);
    world.repeat(994, &select(1).taking(MS));
    world.repeat(2, &select(1).taking(MS).failing("40001"));
    world.repeat(3, &select(1).taking(100 * MS));

    let statement = world.statement(1);
    assert_eq!((statement.calls, statement.recorded, statement.errors), (1000, 6, 2));
    assert_near(statement.p50_ms, 1.0, 0.02);
    assert_eq!(statement.estimate.unwrap().p50_ms, [1.0, 100.0]);
    let callers: Vec<_> =
        statement.callers.iter().map(|c| (&*c.application, c.calls, c.total_ms)).collect();
    assert_eq!(callers, [("web", 1000, 1316.0)]);
}

/// The fast route runs mostly at rate 1 and the slow one at 0.1, so unweighted samples would
/// show less than a third of the slow route's true share.
#[test]
fn estimates_are_unbiased_across_a_change_of_rate_and_know_their_error() {
    const SEEDS: u64 = 40;
    let mut mean_ratios = [0.0; 5];
    let mut covered = [0; 4];
    for seed in 0..SEEDS {
        let mut world = World::with(at_rate(1.0), seed);
        let mut all = world.scatter(2000, &select(1).taking(MS).route("/fast"), 0.5);
        world.registry.configure(at_rate(0.1));
        all.extend(world.scatter(1000, &select(1).taking(MS).route("/fast"), 0.5));
        let slow = world.scatter(5000, &select(1).taking(20 * MS).route("/slow"), 0.4);
        all.extend(&slow);

        let statement = world.statement(1);
        assert_eq!(statement.calls, 8000);
        let estimate = statement.estimate.unwrap();
        let caller = &statement.callers[0];
        let exact = [0.5, 0.95, 0.99].map(|share| percentile(&mut all, share));
        let ratios = [
            statement.p50_ms / exact[0],
            statement.p95_ms / exact[1],
            statement.p99_ms / exact[2],
            caller.calls as f64 / 5000.0,
            caller.total_ms / (slow.iter().sum::<u64>() as f64 / 1e6),
        ];
        mean_ratios.iter_mut().zip(ratios).for_each(|(mean, ratio)| *mean += ratio / SEEDS as f64);

        for (index, [low, high]) in
            [estimate.p50_ms, estimate.p95_ms, estimate.p99_ms].into_iter().enumerate()
        {
            covered[index] += u64::from((low..=high).contains(&exact[index]));
        }
        assert!(
            estimate.p50_ms[1] < 2.0 * estimate.p50_ms[0] && estimate.caller_calls_margin < 500.0
        );
        covered[3] += u64::from(caller.calls.abs_diff(5000) as f64 <= estimate.caller_calls_margin);
    }
    mean_ratios.into_iter().for_each(|ratio| assert_near(ratio, 1.0, 0.025));
    assert!(covered.iter().all(|&times| times >= SEEDS * 9 / 10), "{covered:?}");
}

#[test]
fn slow_calls_are_not_overweighted() {
    let mut world = World::with(at_rate(0.1), 1);
    for _ in 0..100 {
        world.repeat(97, &select(1).taking(MS));
        world.repeat(3, &select(1).taking(SECOND));
    }
    let statement = world.statement(1);
    assert_near(statement.p95_ms, 1.0, 0.02);
    assert_near(statement.p99_ms, 1000.0, 0.02);
}

#[test]
fn a_rate_out_of_range_counts_as_the_nearest() {
    for (rate, recorded) in [(7.0, 100), (-1.0, 1), (f64::NAN, 1), (1e-300, 1)] {
        let mut world = World::with(at_rate(rate), 1);
        world.repeat(100, &select(1));
        assert_eq!(world.statement(1).recorded, recorded, "at {rate}");
    }
}
