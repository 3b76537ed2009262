use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use pgtally_stats::{Registry, Settings};

use crate::world::*;

fn with_max(max_entries: usize) -> Settings {
    Settings { max_entries, ..Settings::default() }
}

#[test]
fn nothing_is_lost_under_threads_churn_and_readers() {
    const WORKERS: u64 = 8;
    const EACH: u64 = 4000;
    let registry = Registry::new(with_max(200), START);
    World::on(registry.clone(), 0).repeat(1000, &select(0));
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut before = 0;
            while !is_done.load(Relaxed) {
                let calls = registry.snapshot(START).totals().calls;
                assert!(calls >= before);
                before = calls;
            }
        });
        let work = |worker| {
            let mut world = World::on(registry.clone(), worker);
            let long = select(0).text(&"x".repeat(4096)).rows(2);
            for number in 1 + worker * EACH..=(worker + 1) * EACH {
                let error = (number % 10 == 0).then_some(*b"23505");
                world.run(&Run { number, error, ..long.clone() });
                world.run(&select(0));
            }
        };
        let workers: Vec<_> =
            (0..WORKERS).map(|worker| scope.spawn(move || work(worker))).collect();
        let results: Vec<_> = workers.into_iter().map(|worker| worker.join()).collect();
        is_done.store(true, Relaxed);
        results.into_iter().for_each(Result::unwrap);
    });

    let distinct = WORKERS * EACH;
    let snapshot = registry.snapshot(START);
    let statements = snapshot.statements();
    assert!(statements.len() <= 200);
    assert_eq!(find(&snapshot, 0).unwrap().calls, 1000 + distinct);
    let listed: u64 = statements.iter().map(|statement| statement.calls).sum();
    assert_eq!(listed + snapshot.other().calls, 1000 + 2 * distinct);
    let totals = snapshot.totals();
    assert_eq!((totals.rows, totals.errors), (1000 + 3 * distinct, distinct / 10));
    assert_eq!(totals.total_ms, totals.calls as f64 / 10.0);

    let series = registry.scrape();
    assert_eq!(series.statements.iter().map(|s| s.calls).sum::<u64>(), totals.calls);
    assert_eq!(series.totals, [("main".to_owned(), totals.calls)]);
    assert_eq!(series.entries, statements.len() as u64);
    assert_eq!(series.text_bytes, statements.iter().map(|s| s.query.len() as u64).sum::<u64>());
}

#[test]
fn resets_under_load_leave_the_series_whole() {
    let registry = Registry::new(with_max(20), START);
    thread::scope(|scope| {
        let worker = scope.spawn(|| {
            let mut world = World::on(registry.clone(), 1);
            (0..20_000).for_each(|call| world.run(&select(call % 50).route("/")));
        });
        while !worker.is_finished() {
            registry.reset(START);
        }
    });
    registry.reset(START);
    let series = registry.scrape();
    assert_eq!(series.statements.iter().map(|s| s.calls).sum::<u64>(), 20_000);
    assert_eq!((series.entries, series.text_bytes), (0, 0));
}

#[test]
fn hot_statements_allocate_nothing() {
    let mut world = World::with(Settings { sample_rate: 0.5, ..Settings::default() }, 1);
    let (list, item) = (select(1).route("/"), select(2).route("/"));
    let failure = write(3).failing("23505");
    let mut requests = |count| {
        for _ in 0..count {
            world.run(&list);
            world.repeat(10, &item);
            world.idle_after(&item, MS);
            world.run(&failure);
        }
    };
    requests(300);
    assert_eq!(allocation_counter::measure(|| requests(1000)).count_total, 0);
}

#[test]
fn a_flood_spares_what_is_heavy() {
    let mut world = World::with(with_max(100), 1);
    world.run(&select(1).taking(30 * SECOND));
    world.repeat(500, &select(2));
    for number in 1000..11_000 {
        world.run(&select(number).taking(5 * MS));
        if number % 50 == 0 {
            world.wait(MINUTE);
        }
    }
    assert_eq!((world.statement(1).calls, world.statement(2).calls), (1, 500));
    assert_eq!(world.snapshot().totals().calls, 10_501);
}

#[test]
fn a_newcomer_rises_in_a_table_full_of_old_giants() {
    let mut world = World::with(with_max(100), 1);
    (1..=100).for_each(|number| world.run(&select(number).taking(SECOND)));
    for round in 0..200 {
        (0..15).for_each(|one_off| world.run(&select(1000 + round * 15 + one_off)));
        world.repeat(5, &select(0));
        world.wait(MS);
    }
    let calls = world.statement(0).calls;
    assert!(calls > 700, "it kept {calls} of 1000 calls");
}

#[test]
fn the_table_stops_growing_without_maintenance() {
    let settings = Settings { pin: vec![fingerprint(9001)], ..with_max(100) };
    let mut world = World::with(settings, 1);
    (0..5000).for_each(|number| world.run(&select(number)));
    world.run(&select(9000).taking(SECOND));
    world.run(&select(9001));

    let series = world.registry.scrape();
    assert_eq!(series.entries + series.evictions, 100 + 1024 + 2);
    assert!(series.info.iter().any(|(pinned, _)| *pinned == fingerprint(9001)));
    assert_eq!(world.statement(9000).calls, 1);
    assert_eq!(world.snapshot().totals().calls, 5002);
}

#[test]
fn a_crowded_table_wakes_maintenance() {
    let mut world = World::with(with_max(100), 1);
    for round in 0..2 {
        (0..300).for_each(|number| world.run(&select(round * 300 + number)));
        let started = Instant::now();
        world.registry.wait_for_work(Duration::from_secs(60));
        assert!(started.elapsed() < Duration::from_secs(60));
        world.wait(0);
    }
}

#[test]
fn text_has_a_budget() {
    let mut world = World::new();
    let long = select(0).text(&"x".repeat(4096));
    for number in 0..4000 {
        world.run(&Run { number, ..long.clone() });
        if number % 500 == 499 {
            assert!(world.registry.scrape().text_bytes <= 5000 * 1280);
        }
    }
    assert!(world.snapshot().statements().len() > 1400);
    assert_eq!(world.snapshot().totals().calls, 4000);
}

#[test]
fn a_lower_max_applies_at_once() {
    let mut world = World::new();
    (1..=50).for_each(|number| world.repeat(number, &select(number)));
    world.registry.configure(with_max(1));
    let snapshot = world.snapshot();
    assert_eq!(snapshot.statements().iter().map(|s| s.calls).collect::<Vec<_>>(), [50]);
    assert_eq!(snapshot.other().calls, 49 * 50 / 2);
}

#[test]
fn sqlstates_are_bounded_and_clean() {
    let mut world = World::new();
    world.run(&select(1).failing("\"\n<b>"));
    (0..40).for_each(|code| world.run(&select(1).failing(&format!("P{code:04}"))));
    let statement = world.statement(1);
    assert_eq!((statement.errors, statement.errors_by_sqlstate.len()), (41, 33));
    assert_eq!(statement.errors_by_sqlstate["other"], 9);
}

#[test]
fn callers_are_bounded_and_add_up() {
    let mut world = World::new();
    for request in 0..1000 {
        world.run(&select(1).route(&format!("/orders/{request}")));
        world.run(&select(1).route("/"));
    }
    let callers = world.statement(1).callers;
    assert_eq!(callers.len(), 33);
    assert_eq!((&*callers[0].tags["route"], callers[0].calls), ("/", 1000));
    assert_eq!((&*callers[32].application, callers[32].calls), ("(other)", 969));
}

#[test]
fn names_and_series_text_are_bounded() {
    let mut world = World::new();
    let long = "é".repeat(2000);
    world.client = world.registry.client("main", &long, &long);
    world.client.set_application(&long);
    world.run(&select(1).text(&format!("SELECT {long} WHERE id = $1")));

    let series = world.registry.scrape();
    let names = [
        &series.statements[0].database,
        &series.statements[0].user,
        &series.callers[0].application,
    ];
    assert!(names.iter().all(|name| name.starts_with('é') && name.len() <= 192));
    let text = &series.info[0].1;
    assert!(text.len() <= 512 && text.starts_with("SELECT é") && text.ends_with("WHERE id = $1"));
}

#[test]
fn no_more_than_max_are_listed_while_workers_count() {
    let world = World::with(Settings { max_entries: 10, ..Settings::default() }, 1);
    let mut worker = World::on(world.registry.clone(), 2);
    let runs: Vec<_> = (0..60).map(select).collect();
    let counting = thread::spawn(move || {
        (0..2000).for_each(|_| runs.iter().for_each(|run| worker.run(run)));
    });
    while !counting.is_finished() {
        assert!(world.snapshot().statements().len() <= 10);
    }
    assert_eq!(world.snapshot().totals().calls, 120_000);
    let series = world.registry.scrape();
    let text = world.snapshot().statements().iter().map(|s| s.query.len() as u64).sum::<u64>();
    assert!(series.entries <= 10);
    assert_eq!(series.text_bytes, text);
}
