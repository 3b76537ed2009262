use pgtally_history::{Settings, Span};
use pgtally_sql::Fingerprint;
use pgtally_stats::internal::{Dimension, Filter, Order};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::world::*;

#[test]
fn a_span_over_a_whole_run_equals_its_totals() {
    let (mut world, mut random) = (World::new(), SmallRng::seed_from_u64(1));
    for round in 0..18 {
        world.tags = [("route", ["/a", "/b"][round % 2])].into_iter().collect();
        for number in 0..2000 {
            world.now += 5 * MS;
            let (nanos, fails) = (random.random_range(MS / 20..4 * MS), random.random_bool(0.01));
            world.call_with(number, &format!("SELECT {number}"), |call| {
                (call.nanos, call.error) = (nanos, fails.then_some(*b"40001"));
            });
        }
        world.wait(0);
    }
    let (recent, all) = (world.snapshot(world.last(HOUR)), world.registry.snapshot(world.now));
    assert_eq!(recent.statements().len(), 2000);
    assert_eq!(recent.statements(), all.statements());
    assert_eq!(recent.distribution(), all.distribution());
    assert_eq!((recent.started(), recent.partial_causes()), (START, vec![]));
}

#[test]
fn any_span_has_exactly_the_calls_of_the_time_that_it_says_it_covers() {
    let (mut world, mut random, mut finished) = (World::new(), SmallRng::seed_from_u64(2), vec![]);
    for longest_pause in [2 * HOUR, 10 * MINUTE, 20 * SECOND] {
        for _ in 0..150 {
            world.wait(random.random_range(1..longest_pause));
            world.call(random.random_range(0..5), 0);
            finished.push(world.now);
        }
    }
    for _ in 0..300 {
        let mut ends = [(); 2]
            .map(|()| finished[random.random_range(0..450)] + random.random_range(1..SECOND));
        ends.sort();
        let [from, to] = ends.map(|time| time.min(world.now));
        let snapshot = world.snapshot(between(from, to));
        let covered = snapshot.started()..=snapshot.taken();
        let expected = finished
            .iter()
            .filter(|time| covered.contains(time) && (**time != to || to > *covered.end()));
        assert_eq!(snapshot.totals().calls, expected.count() as u64, "{from}..{to}");
        let period = match world.now - from {
            age if age < HOUR => 10 * SECOND,
            age if age < 2 * DAY => MINUTE,
            _ => HOUR,
        };
        assert!(from.abs_diff(snapshot.started()) < period && snapshot.taken() - to < period);
    }
    let before_history = world.chart(between(START - DAY, START - HOUR), None);
    assert_eq!(
        (before_history.points, &*before_history.taken),
        (vec![], "2027-01-15T07:00:00.000Z")
    );
    for (span, step) in [(HOUR, 10.0), (6 * HOUR, 60.0), (30 * DAY, 3600.0)] {
        let points = world.chart(world.last(span), None).points;
        let calls: u64 = points.iter().map(|point| point.calls).sum();
        assert!(
            calls >= world.calls(world.last(span))
                && calls <= world.calls(world.last(span + span / 50))
        );
        assert!(points[1..points.len() - 1].iter().all(|point| point.seconds == step));
    }
}

#[test]
fn since_stops_at_a_reset_and_from_does_not() {
    let mut world = World::new();
    world.wait(SECOND);
    world.call(1, MS);
    world.now += SECOND;
    world.registry.reset(world.now);
    let reset = world.now;
    world.wait(SECOND);
    world.call(2, MS);
    for age in [0, 2 * HOUR, 3 * DAY] {
        world.wait(age);
        let recent = world.snapshot(world.last(10 * DAY));
        assert_eq!((recent.totals().calls, recent.started()), (1, reset));
        assert_eq!(
            world.chart(world.last(10 * DAY), None).points.iter().map(|p| p.calls).sum::<u64>(),
            1
        );
        assert_eq!(world.calls(Span::between(Some(START), None)), 2);
    }
}

#[test]
fn filters_and_limits_leave_the_totals_whole() {
    let mut world = World::new();
    for _ in 0..2 {
        world.wait(MINUTE);
        (1..=40).for_each(|number| world.call(number, number * MS));
    }
    let list = |change: fn(&mut Filter)| {
        let (mut filter, mut order) = (Filter::default(), Order::default());
        change(&mut filter);
        order.limit = 2;
        let listing = world.history.list(world.last(HOUR), &filter, order, world.now);
        assert_eq!(listing.totals.calls, 80);
        let times: Vec<_> = listing.snapshot.statements().iter().map(|s| s.total_ms).collect();
        (listing.matched, times)
    };
    assert_eq!(list(|f| f.user = Some("app".into())), (40, vec![80.0, 78.0]));
    assert_eq!(list(|f| f.search = Some("FROM T1".into())), (11, vec![38.0, 36.0]));
    assert_eq!(list(|f| f.fingerprint = Some(Fingerprint::from_bits(7))), (1, vec![14.0]));
    assert_eq!(list(|f| f.database = Some("none".into())), (0, vec![]));
}

#[test]
fn a_short_list_is_the_start_of_the_whole_one() {
    let (mut world, mut random) = (World::new(), SmallRng::seed_from_u64(1));
    for _ in 0..40 {
        world.wait(7 * SECOND);
        (0..200).for_each(|_| world.call(random.random_range(1..300), random.random_range(1..MS)));
    }
    let list = |is_by_plain_sums| {
        let mut order = Order::default();
        (order.limit, order.is_by_plain_sums) = (20, is_by_plain_sums);
        let listing = world.history.list(world.last(HOUR), &Filter::default(), order, world.now);
        (listing.matched, listing.totals, listing.snapshot.statements())
    };
    assert_eq!((list(true).0, list(true).2.len()), (299, 20));
    assert_eq!(list(true), list(false));
}

#[test]
fn samples_are_the_slowest_and_the_failed_calls_of_the_span() {
    let mut world = World::new();
    world.client.set_pid(Some(77));
    world.tags = [("route", "/cart")].into_iter().collect();
    for minute in 1..=3 {
        world.wait(MINUTE + SECOND);
        (0..100).for_each(|_| world.call(1, MS / 2));
        world.call_with(1, "", |call| {
            (call.nanos, call.trace_id) = (100 * MS / minute, Some(minute.into()))
        });
        world.call_with(1, "", |call| call.error = Some(*b"57014"));
    }
    world.wait(2 * HOUR);
    let snapshot = world.snapshot(between(START + 2 * MINUTE, START + 3 * MINUTE));
    let [slow, failed] = &snapshot.samples(&snapshot.statements()[0])[..] else { panic!() };
    assert_eq!((slow.ms, slow.pid, &*slow.time), (50.0, Some(77), "2027-01-15T08:02:02.000Z"));
    assert_eq!(
        (slow.trace_id.clone(), &*slow.tags["route"]),
        (Some(format!("{:032x}", 2)), "/cart")
    );
    assert_eq!(failed.sqlstate.as_deref(), Some("57014"));
}

#[test]
fn memory_gives_up_light_statements_and_says_so_but_keeps_the_totals() {
    let mut settings = Settings::default();
    settings.max_size = 1 << 20;
    let (mut world, padding) = (World::with(settings, START), "x".repeat(500));
    for round in 0..8 {
        (1..=600).for_each(|number| world.call_with(round * 600 + number, &padding, |_| {}));
        world.call(0, 5 * MS);
        world.wait(10 * SECOND);
    }
    let recent = world.snapshot(world.last(HOUR));
    assert_eq!((recent.totals().calls, recent.statements()[0].calls), (4808, 8));
    let [cause] = recent.partial_causes()[..] else { panic!() };
    assert!(recent.other().calls > 0 && cause.contains("history.path"), "{cause}");
}

#[test]
fn a_flood_leaves_the_sums_by_caller_complete() {
    let mut world = World::new();
    for number in 0..18_000 {
        world.tags = [("route", ["/a", "/b", "/c"][number % 3])].into_iter().collect();
        world.call(number as u64, MS);
        if number % 1000 == 999 {
            world.wait(SECOND);
        }
    }
    world.wait(2 * MINUTE);
    let mut span = world.snapshot(world.last(HOUR));
    span.note_unlisted_callers();
    let sums = span.callers(&Dimension::Tag("route".into()), &Filter::default(), 10).callers;
    assert_eq!(sums.iter().map(|sum| sum.calls).collect::<Vec<_>>(), [6000; 3]);
    assert!(span.other().calls > 0 && span.partial_causes().len() == 1);
}

#[test]
fn times_follow_a_clock_that_is_set() {
    let mut world = World::new();
    for step in [HOUR.cast_signed(), -2 * HOUR.cast_signed()] {
        world.call(1, 0);
        world.wait(MINUTE);
        let wall_time = world.registry.wall_time(world.now).saturating_add_signed(step);
        world.registry.set_wall_time(wall_time, world.now);
        world.wait(SECOND);
        world.call(1, 0);
        let expected = pgtally_stats::units::rfc3339(wall_time + SECOND);
        assert_eq!(world.registry.snapshot(world.now).statements()[0].last_seen, expected);
        world.wait(20 * SECOND);
        let recent = world.snapshot(world.last(MINUTE));
        assert_eq!((recent.totals().calls, recent.taken()), (1, wall_time + 21 * SECOND));
        assert_eq!(world.registry.scrape().statements.len(), 2);
    }
}
