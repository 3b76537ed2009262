use std::collections::BTreeMap;

use pgtally_stats::{DURATION_BUCKETS, Series, Settings, StatementSeries};
use rand::RngExt;

use crate::world::*;

/// Scrapes, checks the rules that `rate()` relies on, and adds up increases as Prometheus would.
#[derive(Default)]
struct Prometheus {
    last: Option<BTreeMap<(&'static str, String), f64>>,
    increases: BTreeMap<&'static str, f64>,
}

impl Prometheus {
    fn scrape(&mut self, world: &World) -> Series {
        let series = world.registry.scrape();
        let samples = samples(&series);
        for (key, &value) in self.last.iter().flat_map(|_| &samples) {
            match self.last.as_ref().unwrap().get(key) {
                Some(&before) => {
                    assert!(value >= before, "{key:?} fell from {before} to {value}");
                    *self.increases.entry(key.0).or_default() += value - before;
                }
                None => assert_eq!(value, 0.0, "{key:?} was not born at zero"),
            }
        }
        self.last = Some(samples);
        series
    }
}

fn samples(series: &Series) -> BTreeMap<(&'static str, String), f64> {
    let mut all = BTreeMap::new();
    let mut put =
        |name, labels: String, value| assert!(all.insert((name, labels), value).is_none());
    for s in &series.statements {
        let labels = format!("{} {} {} {}", s.upstream, s.database, s.user, s.fingerprint);
        put("calls", labels.clone(), s.calls as f64);
        put("rows", labels.clone(), s.rows as f64);
        put("seconds", labels.clone(), s.seconds);
        put("idle", labels.clone(), s.idle_in_transaction_seconds);
        s.errors
            .iter()
            .for_each(|(code, count)| put("errors", format!("{labels} {code}"), *count as f64));
        for (position, &count) in s.buckets.iter().flatten().enumerate() {
            assert!(count <= s.calls);
            put("bucket", format!("{labels} {position}"), count as f64);
        }
    }
    for c in &series.callers {
        let labels = format!("{} {} {} {}", c.upstream, c.fingerprint, c.application, c.tags);
        put("caller calls", labels.clone(), c.calls);
        put("caller seconds", labels, c.seconds);
    }
    series
        .totals
        .iter()
        .for_each(|(upstream, calls)| put("total", upstream.clone(), *calls as f64));
    all
}

fn budget(max_statements: usize, max_histograms: usize) -> Settings {
    Settings { max_statements, max_histograms, ..Settings::default() }
}

fn of(series: &Series, number: u64) -> Option<&StatementSeries> {
    series.statements.iter().find(|s| s.fingerprint == fingerprint(number).to_string())
}

fn other(series: &Series) -> &StatementSeries {
    series.statements.iter().find(|s| s.fingerprint == "other").unwrap()
}

fn holders(world: &World) -> Vec<u64> {
    world.registry.scrape().info.iter().map(|(fingerprint, _)| fingerprint.to_bits()).collect()
}

#[test]
fn increases_equal_the_clients_counts_through_churn_resets_and_reloads() {
    for seed in 0..4 {
        let settings = |max_statements| Settings { max_entries: 30, ..budget(max_statements, 3) };
        let mut world = World::with(settings(8), seed);
        let mut prometheus = Prometheus::default();
        prometheus.scrape(&world);
        let (mut calls, mut errors, mut ever_held) = (0, 0, std::collections::BTreeSet::new());
        for step in 0..400 {
            let upstream = if step > 100 && step % 3 == 0 { "replica" } else { "main" };
            world.client = world.registry.client(upstream, "shop", "app");
            for _ in 0..20 {
                let favourite = step / 40 % 4 * 5 + world.random.random_range(0..5);
                let number = if world.random.random_bool(0.7) { favourite } else { 100 + calls };
                let mut run = select(number).taking(world.random.random_range(MICRO..20 * MS));
                if world.random.random_bool(0.05) {
                    run = run.failing(&format!("P{:04}", world.random.random_range(0..50)));
                    errors += 1;
                }
                world.run(&run.route(["/a", "/b", "/c"][calls as usize % 3]));
                calls += 1;
            }
            world.wait(2 * SECOND);
            match world.random.random_range(0..40) {
                0 => world.registry.reset(world.now),
                1 => world.registry.restore(world.snapshot()),
                2 => world.registry.configure(settings(world.random.random_range(0..=8))),
                3..12 => {
                    let series = prometheus.scrape(&world);
                    assert!(series.statements.len() <= 8 + 2 && series.callers.len() <= 8 + 2);
                    assert!(series.statements.iter().filter(|s| s.buckets.is_some()).count() <= 3);
                    ever_held.extend(series.info);
                }
                _ => {}
            }
        }
        prometheus.scrape(&world);
        prometheus.scrape(&world);

        assert!(ever_held.len() > 16, "slots changed hands");
        let increase = |name| prometheus.increases[name] as u64;
        assert_eq!([increase("calls"), increase("total"), increase("caller calls")], [calls; 3]);
        assert_eq!((increase("errors"), increase("rows")), (errors, calls - errors));
    }
}

#[test]
fn the_first_scrape_shows_everything_and_exact_buckets_at_any_rate() {
    let mut world = World::with(Settings { sample_rate: 0.01, ..Settings::default() }, 1);
    world.repeat(70, &select(1).taking(MS));
    world.repeat(29, &select(1).taking(MS + 1).failing("22012"));
    world.run(&select(1).taking(2 * MINUTE));

    let series = world.registry.scrape();
    let statement = of(&series, 1).unwrap();
    assert_eq!((statement.calls, &statement.errors[..]), (100, &[("22012".to_owned(), 29)][..]));
    let expected = DURATION_BUCKETS.map(|bound| match bound {
        ..0.001 => 0,
        0.001 => 70,
        _ => 99,
    });
    assert_eq!(statement.buckets.as_deref(), Some(&expected[..]));
    assert_eq!(series.info, [(fingerprint(1), "SELECT * FROM t1".to_owned())]);
}

#[test]
fn an_upstream_has_series_before_its_first_call() {
    let world = World::new();
    world.registry.add_upstream("main");
    let series = world.registry.scrape();
    assert_eq!((other(&series).calls, &series.totals[..]), (0, &[("main".to_owned(), 0)][..]));
}

#[test]
fn a_first_error_is_shown_at_zero_while_calls_go_on() {
    let mut world = World::new();
    world.run(&select(1));
    world.registry.scrape();
    world.repeat(9, &select(1).failing("40P01"));
    for errors in [0, 9] {
        let series = world.registry.scrape();
        let statement = of(&series, 1).unwrap();
        assert_eq!(
            (statement.calls, &statement.errors[..]),
            (10, &[("40P01".to_owned(), errors)][..])
        );
    }
}

#[test]
fn slots_go_to_the_first_and_stay_among_equals() {
    let mut world = World::with(budget(3, 3), 1);
    for second in 0..300 {
        for number in [7, 8, 9, 1, 2, 3] {
            let calls = world.random.random_range(15..25);
            world.repeat(calls, &select(number).taking(MS));
        }
        world.run(&select(100 + second));
        world.wait(SECOND);
        assert_eq!(holders(&world), [7, 8, 9]);
    }
}

#[test]
fn a_heavy_statement_wins_within_a_minute_and_counts_from_then() {
    let mut world = World::with(budget(1, 1), 1);
    world.run(&select(1).taking(1000 * MINUTE));
    world.repeat(1000, &select(2));
    world.wait(0);
    let mut seconds = 0;
    while holders(&world) != [2] {
        world.repeat(10, &select(2).taking(MS));
        world.wait(990 * MS);
        seconds += 1;
        assert!(seconds < 60);
    }
    let series = world.registry.scrape();
    assert_eq!((of(&series, 2).unwrap().calls, other(&series).calls), (10, 990 + seconds * 10));
    assert!(of(&series, 2).unwrap().buckets.is_some());
}

#[test]
fn pins_always_have_a_series_and_buckets() {
    let pinned = |numbers: &[u64]| Settings {
        pin: numbers.iter().copied().map(fingerprint).collect(),
        ..budget(2, 1)
    };
    let mut world = World::with(pinned(&[7, 8, 9]), 1);
    let heavy = |world: &mut World| (1..=3).for_each(|n| world.run(&select(n).taking(n * SECOND)));
    heavy(&mut world);
    world.wait(SECOND);
    world.run(&select(7));
    world.wait(10 * MINUTE);
    heavy(&mut world);
    assert_eq!(holders(&world), [3, 7]);
    let series = world.registry.scrape();
    assert!(of(&series, 7).unwrap().buckets.is_some() && of(&series, 3).unwrap().buckets.is_none());

    world.run(&select(8));
    world.run(&select(9));
    assert_eq!(holders(&world), [7, 8, 9]);
    assert_eq!(
        world.registry.scrape().statements.iter().filter(|s| s.buckets.is_some()).count(),
        3
    );

    world.registry.configure(pinned(&[9]));
    assert!(matches!(holders(&world)[..], [7 | 8, 9]));
}

#[test]
fn buckets_go_to_the_heaviest() {
    let mut world = World::with(budget(10, 2), 1);
    let with_buckets = |world: &World| {
        let series = world.registry.scrape();
        (1..=6).filter(|&n| of(&series, n).is_some_and(|s| s.buckets.is_some())).collect::<Vec<_>>()
    };
    (1..=5).for_each(|number| world.run(&select(number).taking(number * MS)));
    assert_eq!(with_buckets(&world), [4, 5]);
    world.run(&select(3).taking(3 * MS));
    assert_eq!(with_buckets(&world), [4, 5]);
    world.run(&select(6).taking(SECOND));
    assert_eq!(with_buckets(&world), [5, 6]);
}

#[test]
fn a_caller_gives_up_its_series_with_its_statement() {
    let mut world = World::with(Settings { max_statements: 2, ..Settings::default() }, 1);
    world.run(&select(1).taking(SECOND));
    world.run(&select(2).taking(SECOND));
    world.wait(SECOND);
    // Too little for any one of its callers to win a series by its own heat.
    (0..10).for_each(|route| world.run(&select(3).taking(400 * MS).route(&route.to_string())));
    let series = world.registry.scrape();
    let named = series.callers.iter().filter(|caller| caller.fingerprint != "other");
    let mut named: Vec<_> = named.map(|caller| caller.fingerprint.clone()).collect();
    named.sort();
    assert_eq!(named, series.info.iter().map(|(id, _)| id.to_string()).collect::<Vec<_>>());
    assert!(named.contains(&fingerprint(3).to_string()));
    assert_eq!(series.callers.iter().map(|caller| caller.calls).sum::<f64>(), 12.0);
}

#[test]
fn at_rate_zero_the_callers_still_add_up() {
    let mut world = World::with(Settings { sample_rate: 0.0, ..Settings::default() }, 1);
    world.repeat(300, &select(1).taking(10 * MS));
    let callers = world.registry.scrape().callers;
    let figures: Vec<_> = callers.iter().map(|caller| (caller.calls, caller.seconds)).collect();
    assert_eq!(figures, [(300.0, 3.0), (0.0, 0.0)]);
}
