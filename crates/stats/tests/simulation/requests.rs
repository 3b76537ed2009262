//! Figures by caller, and the requests that they are divided into.

use std::collections::HashMap;

use pgtally_stats::internal::{CallerSum, Dimension, Filter, Order};
use pgtally_stats::{Settings, Snapshot};
use rand::RngExt;

use crate::world::*;

fn by(world: &World, name: &str) -> Vec<CallerSum> {
    let by = name.parse().unwrap();
    let mut live = world.registry.callers(&by, &Filter::default(), usize::MAX, world.now).0.callers;
    let saved = Snapshot::from_json(world.snapshot().to_json().as_bytes()).unwrap();
    let saved = saved.callers(&by, &Filter::default(), usize::MAX).callers;
    assert_eq!(serde_json::to_value(&live).unwrap(), serde_json::to_value(saved).unwrap());
    live.sort_by(|a, b| a.value.cmp(&b.value));
    live
}

/// Each value's calls and requests.
fn counts(world: &World, name: &str) -> Vec<(String, u64, u64)> {
    by(world, name).into_iter().map(|c| (c.value, c.calls, c.requests.unwrap())).collect()
}

fn row(value: &str, calls: u64, requests: u64) -> (String, u64, u64) {
    (value.into(), calls, requests)
}

fn of_route(route: &str) -> Filter {
    let mut filter = Filter::default();
    filter.callers.push((Dimension::Tag("route".into()), route.into()));
    filter
}

#[test]
fn without_an_id_a_pause_or_other_tags_end_a_request() {
    let mut world = World::new();
    world.repeat(3, &select(1).route("/a"));
    world.wait(99 * MS);
    world.run(&select(2).route("/a").taking(SECOND));
    world.wait(100 * MS);
    world.run(&select(1).route("/a"));
    world.run(&select(1).route("/b"));
    world.idle_after(&select(1), SECOND);
    world.run(&select(2).route("/b"));
    assert_eq!(counts(&world, "route"), [row("/a", 5, 2), row("/b", 2, 1)]);
    assert!(by(&world, "route").iter().all(|caller| caller.inferred));
    assert_eq!(by(&world, "route")[0].calls_per_request, Some(2.5));
}

#[test]
fn calls_without_tags_neither_split_a_request_nor_count_it_twice() {
    let mut world = World::new();
    for _ in 0..4 {
        world.wait(SECOND);
        for run in [control(9), select(1), select(2).route("/a"), select(1), select(2).route("/a")]
        {
            world.run(&run);
        }
    }
    assert_eq!(counts(&world, "route"), [row("(none)", 12, 4), row("/a", 8, 4)]);
    assert_eq!(counts(&world, "job"), [row("(none)", 20, 4)]);
    assert_eq!(counts(&world, "application"), [row("(none)", 20, 4)]);
}

#[test]
fn an_id_joins_the_calls_of_any_connection_until_a_second_of_silence() {
    let mut world = World::new();
    let mut other = World::on(world.registry.clone(), 2);
    for id in 1..=3 {
        world.run(&control(9));
        world.run(&select(1).route("/a").request(id));
        other.now = world.now + 900 * MS;
        other.run(&select(2).route("/a").request(id).taking(5 * SECOND));
    }
    assert_eq!(counts(&world, "route"), [row("(none)", 3, 0), row("/a", 6, 3)]);
    world.now = other.now + SECOND;
    world.run(&select(1).route("/a").request(3));
    assert_eq!(counts(&world, "application"), [row("(none)", 10, 4)]);
    assert!(!by(&world, "route")[1].inferred);
}

#[test]
fn a_filter_by_caller_narrows_the_figures() {
    let mut world = World::with(Settings { sample_rate: 0.5, ..Settings::default() }, 1);
    let mut slow = Vec::new();
    for _ in 0..400 {
        world.scatter(9, &select(1).route("/fast").taking(MS), 0.5);
        slow.extend(world.scatter(1, &select(1).route("/slow").rows(7).taking(4 * MS), 0.5));
    }
    world.run(&select(1).route("/fast").failing("22012"));
    world.run(&select(2).route("/fast"));

    let listing = world.registry.list(&of_route("/slow"), Order::default(), world.now);
    let [own] = &listing.snapshot.statements()[..] else { panic!("{listing:?}") };
    assert_eq!((own.calls, own.rows, own.errors, listing.totals.calls), (400, 2800, 0, 400));
    assert_eq!(own.total_ms, slow.iter().sum::<u64>() as f64 / 1e6);
    assert_eq!(own.max_ms, percentile(&mut slow, 1.0));
    let ([low, high], median) = (own.estimate.clone().unwrap().p50_ms, percentile(&mut slow, 0.5));
    assert!((low..=high).contains(&median));
    assert_near(own.p50_ms, median, 0.15);

    let fast = world.registry.list(&of_route("/fast"), Order::default(), world.now).snapshot;
    assert_eq!(find(&fast, 1).unwrap().errors_by_sqlstate["22012"], 1);
    assert_eq!(find(&fast, 2), Some(world.statement(2)));
}

#[test]
fn fifty_thousand_pairs_are_exact_however_they_are_spread() {
    for (statements, routes) in [(2, 25_000), (250, 200), (10_000, 5)] {
        let mut world = World::new();
        let runs = Vec::from_iter((0..statements).map(select));
        for route in 0..routes {
            let tags = select(0).route(&format!("/a/fairly/long/route/{route}")).tags;
            runs.iter().for_each(|run| world.run(&Run { tags: tags.clone(), ..run.clone() }));
            if route % (routes / 5) == 0 {
                world.wait(SECOND);
            }
        }
        let by = "route".parse().unwrap();
        let all = world.registry.callers(&by, &Filter::default(), usize::MAX, world.now).0.callers;
        assert_eq!(all.len() as u64, routes);
        assert!(all.iter().all(|route| route.calls == statements && route.requests == Some(1)));
    }
}

#[test]
fn past_the_budget_light_callers_go_to_other_and_the_answer_says_so() {
    let mut world = World::new();
    let padded = |number: u64| ["a", "b", "c", "d", "e"].map(|key| (key, format!("{number:0128}")));
    for number in 0..40_000 {
        world.run(&Run { tags: padded(number).into_iter().collect(), ..select(number % 50) });
        if number % 1000 == 0 {
            world.run(&select(1).route("/heavy").taking(SECOND));
            world.wait(SECOND);
        }
    }
    let by = "route".parse().unwrap();
    let (list, covered) = world.registry.callers(&by, &Filter::default(), 9, world.now);
    let calls = Vec::from_iter(list.callers.iter().map(|c| (&*c.value, c.calls)));
    let [("/heavy", 40), ("(none)", kept), ("(other)", lost)] = calls[..] else {
        panic!("{calls:?}")
    };
    assert!(kept + lost == 40_000 && lost > 0);
    assert!(covered.partial_causes()[0].contains("without their caller"));
}

#[test]
fn the_series_of_a_tag_add_up_and_never_fall() {
    let mut world = World::with(Settings { max_statements: 2, ..Settings::default() }, 1);
    let (mut before, mut calls, mut counted) = (HashMap::new(), 0, 0);
    for round in 0..60 {
        for _ in 0..if round < 57 { 30 } else { 0 } {
            let route = world.random.random_range(0..4) + round / 4;
            world.run(&select(calls % 7).route(&format!("/{route}")).taking(20 * MS));
            calls += 1;
        }
        world.wait(15 * SECOND);
        let series = world.registry.scrape_with_tags().1;
        assert!(series.len() <= 6 + 2);
        let now = series.into_iter().map(|s| ((s.tag, s.value), s.calls)).collect();
        let last: HashMap<_, _> = std::mem::replace(&mut before, now);
        for (name, value) in &before {
            let earlier = last.get(name).copied();
            assert!(earlier.map_or(round == 0 || *value == 0, |earlier| earlier <= *value));
            if name.0 == "route" {
                counted += value - earlier.unwrap_or(0);
            }
        }
    }
    assert_eq!(counted, calls);
}

#[test]
fn a_request_counts_in_each_database_and_again_after_a_reset() {
    let mut world = World::new();
    world.run(&select(1).route("/a"));
    world.registry.reset(world.now);
    world.run(&select(1).route("/a"));
    world.run(&select(1).route("/b").request(1));
    world.client = world.registry.client("main", "billing", "app");
    world.run(&select(1).route("/b").request(1));
    assert_eq!(counts(&world, "route"), [row("/a", 1, 1), row("/b", 2, 1)]);

    let mut filter = Filter::default();
    filter.database = Some("billing".into());
    let own = world.registry.callers(&Dimension::Application, &filter, 1, world.now).0.callers;
    assert_eq!((own[0].calls, own[0].requests), (1, Some(1)));
}
