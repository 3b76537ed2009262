use pgtally_history::Chart;
use pgtally_observe::{Connection, Identity, Observer, Side};
use pgtally_stats::internal::Filter;

use crate::world::*;

fn loads(chart: &Chart) -> Vec<f64> {
    chart.points.iter().map(|point| point.load).collect()
}

/// Eight connections that each send a statement now.
pub fn blocked(world: &World) -> (Observer, Vec<Connection>) {
    let mut observer = Observer::new(Default::default(), Default::default(), &world.registry, 2);
    let connections = (0..8).map(|pid| {
        let mut identity = Identity::new("main".into(), "shop", "app");
        (identity.pid, identity.application) = (Some(pid), ["web", "job"][pid as usize / 6].into());
        let mut connection = observer.open(identity, world.now);
        observer.saw(&mut connection, Side::Client, b"Q\0\0\0\x0cTABLE t\0", world.now);
        connection
    });
    let connections = connections.collect();
    (observer, connections)
}

#[test]
fn load_shows_an_outage_while_it_lasts_and_the_same_afterwards() {
    let mut world = World::new();
    world.wait(5 * SECOND);
    let (mut observer, mut connections) = blocked(&world);
    world.wait(30 * SECOND);
    let work = observer.work(&mut connections, world.now);
    let chart = |world: &World| {
        world.history.chart(world.last(HOUR), &Filter::default(), None, &work, world.now)
    };
    assert_eq!(loads(&chart(&world)), [4.0, 8.0, 8.0, 8.0]);
    assert_eq!(world.history.busy_nanos(&work)["main"], 240 * SECOND);

    for connection in &mut connections {
        observer.saw(connection, Side::Server, b"C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05I", world.now);
    }
    // The list of running calls is now out of date, and must not count them again.
    assert_eq!(loads(&chart(&world)), [4.0, 8.0, 8.0, 8.0]);
    assert_eq!(world.history.busy_nanos(&work)["main"], 240 * SECOND);

    world.wait(MINUTE);
    let chart = world.chart(between(START, START + 40 * SECOND), Some("application"));
    assert_eq!(loads(&chart), [4.0, 8.0, 8.0, 4.0]);
    assert_eq!(Vec::from_iter(chart.points.iter().map(|p| p.total_ms)), [0.0, 0.0, 0.0, 240_000.0]);
    assert_eq!(chart.points[1].load_by, Some([("job".into(), 2.0), ("web".into(), 6.0)].into()));
    assert_eq!(chart.points[3].load_by, Some([("job".into(), 1.0), ("web".into(), 3.0)].into()));
}

#[test]
fn among_connections_without_a_pid_one_that_finishes_hides_no_other() {
    let mut world = World::new();
    let mut observer = Observer::new(Default::default(), Default::default(), &world.registry, 2);
    let mut connections = [0, 1, 2].map(|delay| {
        let mut connection = observer.open(Identity::new("main".into(), "shop", "app"), START);
        observer.saw(
            &mut connection,
            Side::Client,
            b"Q\0\0\0\x0cTABLE t\0",
            START + delay * SECOND,
        );
        connection
    });
    world.wait(20 * SECOND);
    let earlier = observer.work(&mut connections, world.now);
    observer.saw(
        &mut connections[0],
        Side::Server,
        b"C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05I",
        world.now,
    );
    world.wait(5 * SECOND);
    assert_eq!(world.history.busy_nanos(&earlier)["main"], (20 + 19 + 18) * SECOND);
    let work = observer.work(&mut connections, world.now);
    assert_eq!(world.history.busy_nanos(&work)["main"], (20 + 24 + 23) * SECOND);
}

#[test]
fn calls_that_finish_together_are_one_connections_load() {
    let mut world = World::new();
    let mut observer = Observer::new(Default::default(), Default::default(), &world.registry, 2);
    let mut connection = observer.open(Identity::new("main".into(), "shop", "app"), START);
    let query = b"Q\0\0\0\x24TABLE t;TABLE t;TABLE t;TABLE u\0";
    observer.saw(&mut connection, Side::Client, query, START);
    world.wait(35 * SECOND);
    let answer = [&b"C\0\0\0\x0dSELECT 1\0".repeat(4)[..], b"Z\0\0\0\x05I"].concat();
    observer.saw(&mut connection, Side::Server, &answer, world.now);
    world.wait(MINUTE);
    assert_eq!(
        loads(&world.chart(between(START, START + 40 * SECOND), None)),
        [1.0, 1.0, 1.0, 0.5]
    );
}

#[test]
fn a_long_call_reaches_periods_that_were_summed_up_long_ago() {
    let mut world = World::new();
    world.tags = [("route", "/report")].into_iter().collect();
    for _ in 0..18 {
        world.wait(10 * MINUTE);
        world.call(1, 0);
    }
    world.call(2, 3 * HOUR);
    world.wait(MINUTE);
    let span = between(START, START + 3 * HOUR);
    assert_eq!(loads(&world.chart(span, None)), [1.0; 180]);
    world.wait(3 * DAY);
    assert_eq!(loads(&world.chart(span, None)), [1.0; 3]);
    let [statement] = &world.chart(span, Some("statement")).values[..] else { panic!() };
    assert_eq!((statement.query.as_deref(), statement.load), (Some("SELECT * FROM t2"), 1.0));
    assert_eq!(world.chart(span, Some("route")).values[0].value, "/report");
}

#[test]
fn a_split_adds_up_to_the_load() {
    let mut world = World::new();
    world.wait(9 * SECOND);
    (1..=30).for_each(|number| world.call(number, number * 100 * MS));
    world.wait(SECOND);
    let chart = world.chart(world.last(HOUR), Some("statement"));
    assert_eq!((chart.values.len(), &*chart.values[10].value), (11, "(other)"));
    let sum: f64 = chart.points[0].load_by.iter().flatten().map(|(_, load)| load).sum();
    assert!((sum - 4.65).abs() < 1e-9 && chart.points[0].load == 4.65, "{chart:?}");
}
