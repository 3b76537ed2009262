use pgtally_sql::Fingerprint;
use pgtally_stats::internal::{Dimension, Ended, Filter, Used};

use crate::world::*;

fn route(name: &str) -> Filter {
    let mut filter = Filter::default();
    filter.callers.push(Filter::parse_tag(&format!("route:{name}")).unwrap());
    filter
}

#[test]
fn a_chart_of_one_route_has_only_its_calls_and_load() {
    let mut world = World::new();
    world.wait(15 * SECOND);
    for (name, nanos) in [("/a", 10 * SECOND), ("/b", 15 * SECOND)] {
        world.tags = [("route", name)].into_iter().collect();
        world.call(1, nanos);
    }
    // First from the open periods, and then from the stored ones.
    for last_load in [1.0, 0.5] {
        let span = between(START, START + 20 * SECOND);
        let chart = world.history.chart(span, &route("/a"), None, &[], world.now);
        let points = Vec::from_iter(chart.points.iter().map(|point| (point.calls, point.load)));
        assert_eq!((points, chart.partial), (vec![(0, 0.5), (1, last_load)], false));
        world.wait(MINUTE);
    }
}

#[test]
fn requests_and_transactions_stay_exact_in_minutes_hours_and_days() {
    let (mut world, text) = (World::new(), "SELECT * FROM t1".into());
    for round in 0..90_u64 {
        world.wait([7 * SECOND, 11 * MINUTE][round as usize % 2]);
        world.tags = [("route", ["/a", "/b", "/c"][round as usize % 3])].into_iter().collect();
        for number in [1, 1, 2] {
            world.call_with(number, &format!("SELECT * FROM t{number}"), |call| {
                (call.nanos, call.trace_id) = ((round + 1) * MS / 8, Some((round + 1).into()));
                call.error = (round % 10 == 0 && number == 2).then_some(*b"40001");
            });
        }
        let ended = Ended::new(world.now, (round + 1) * MS, round % 10 > 0);
        let used = [Used::new(Fingerprint::from_bits(1), &text, 2, false)];
        world.recorder.count_transaction(&world.client, &ended, used.into_iter());
        world.client.end_transaction();
    }
    let (all, by) = (Filter::default(), Dimension::Tag("route".into()));
    let figures = |callers, transactions: pgtally_stats::Snapshot| {
        serde_json::json!([callers, transactions.transactions().list(10)])
    };
    let (callers, _) = world.registry.callers(&by, &all, 10, world.now);
    assert_eq!(callers.callers[0].requests, Some(30));
    let transactions = world.registry.transactions(&all, world.now);
    assert_eq!(transactions.transactions().rows().map(|row| row.sums.count).sum::<u64>(), 90);
    let expected = figures(callers, transactions);
    for age in [0, 2 * HOUR, 3 * DAY] {
        world.wait(age);
        let span = world.last(10 * DAY);
        let transactions = world.history.transactions(span, &all, world.now);
        assert_eq!(figures(world.snapshot(span).callers(&by, &all, 10), transactions), expected);
    }
}

#[test]
fn a_chart_of_one_route_says_when_some_time_has_no_caller() {
    let mut world = World::new();
    world.wait(15 * SECOND);
    for number in 0..40 {
        world.tags = [("route", format!("/{number}"))].into_iter().collect();
        world.call(1, 10 * SECOND);
    }
    let chart = world.history.chart(world.last(HOUR), &route("/0"), None, &[], world.now);
    assert!(chart.partial_causes[0].contains("more callers than are kept"));
    assert!(!world.chart(world.last(HOUR), None).partial);
}
