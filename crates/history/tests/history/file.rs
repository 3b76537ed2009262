use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use pgtally_history::Span;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::world::*;

fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("history.db");
    (folder, path)
}

fn restart(world: World, path: &std::path::Path) -> World {
    world.history.close(world.now);
    World::with(in_file(path), world.now + SECOND)
}

#[test]
fn a_restart_keeps_calls_findings_and_the_last_reset() {
    let (_folder, path) = scratch();
    let mut world = World::with(in_file(&path), START);
    world.call(1, 0);
    world.now += SECOND;
    world.registry.reset(world.now);
    world.wait(SECOND);
    (0..3).for_each(|_| world.call_with(2, "SELECT $1 / $2", |call| call.error = Some(*b"22012")));
    let mut world = restart(world, &path);
    world.call(2, 0);
    let mut world = restart(world, &path);
    world.wait(5 * HOUR);

    assert_eq!(
        (world.calls(world.last(12 * HOUR)), world.calls(Span::between(None, None))),
        (4, 5)
    );
    let [finding] = &world.history.findings(world.last(12 * HOUR), vec![], world.now)[..] else {
        panic!()
    };
    assert_eq!(finding.last_seen.as_deref(), Some("2027-01-15T08:00:02.000Z"));
    assert_eq!(world.history.findings(world.last(HOUR), vec![], world.now), []);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

    let sql = "SELECT time, sum(calls), sum(errors) FROM statement_history WHERE query LIKE '%/%'";
    let row: (String, i64, i64) =
        Connection::open(&path).unwrap().query_row(sql, [], |row| row.try_into()).unwrap();
    assert_eq!(row, ("2027-01-15 08:00:00".into(), 4, 3));
}

#[test]
fn a_crash_loses_only_the_open_period_and_keeps_the_load_of_running_calls() {
    let (_folder, path) = scratch();
    let mut world = World::with(in_file(&path), START);
    let (mut observer, mut connections) = crate::load::blocked(&world);
    world.call(1, 0);
    world.now += 20 * SECOND;
    world.history.write(&observer.work(&mut connections, world.now), world.now);
    world.call(1, 0);
    world.registry.maintain(world.now);
    drop(world);

    let world = restart(World::with(in_file(&path), START + MINUTE), &path);
    let points = world.chart(between(START, START + 30 * SECOND), None).points;
    assert_eq!(
        Vec::from_iter(points.iter().map(|p| (p.calls, p.load))),
        [(1, 8.0), (0, 8.0), (0, 0.0)]
    );
}

#[test]
fn a_file_that_cannot_be_read_is_set_aside_whole() {
    let (folder, path) = scratch();
    let with_sql = |sql: &str| Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    let spoilers: [&dyn Fn(); 5] = [
        &|| fs::write(&path, "Notes of mine, and long enough for a header. ".repeat(9)).unwrap(),
        &|| with_sql("PRAGMA user_version = 2"),
        &|| with_sql("PRAGMA application_id = 0"),
        &|| fs::write(&path, &fs::read(&path).unwrap()[..9000]).unwrap(),
        // Nothing reads this table at the start.
        &|| {
            let sql = "SELECT rootpage FROM sqlite_schema WHERE name = 'callers'";
            let page: u32 =
                Connection::open(&path).unwrap().query_row(sql, [], |r| r.get(0)).unwrap();
            let mut bytes = fs::read(&path).unwrap();
            bytes[(page as usize - 1) * 8192..][..8192].fill(0xa5);
            fs::write(&path, bytes).unwrap();
        },
    ];
    for (number, spoil) in (1..).zip(spoilers) {
        spoil();
        let before = fs::read(&path).unwrap();
        let mut world = World::with(in_file(&path), START);
        world.call(1, 0);
        let world = restart(world, &path);
        assert_eq!((world.calls(world.last(HOUR)), world.history.problem()), (1, None));
        assert!(
            fs::read(folder.path().join(format!("history.db.aside-{number}"))).unwrap() == before
        );
    }
}

#[test]
fn damage_that_a_read_finds_is_told_and_history_goes_on() {
    let (folder, path) = scratch();
    let mut world = World::with(in_file(&path), START);
    world.call(1, 0);
    world.wait(10 * SECOND);
    Connection::open(&path).unwrap().execute("UPDATE usage SET detail = x'ff'", []).unwrap();
    assert!(world.snapshot(world.last(HOUR)).partial_causes()[0].contains("cannot be read"));
    assert!(folder.path().join("history.db.aside-1").exists());
    world.call(1, 0);
    world.wait(10 * SECOND);
    assert_eq!(
        (world.calls(world.last(HOUR)), world.registry.snapshot(world.now).totals().calls),
        (1, 2)
    );
    assert_eq!(world.snapshot(world.last(HOUR)).started(), START + 10 * SECOND);
}

#[test]
fn an_event_of_a_later_release_is_passed_over() {
    let (_folder, path) = scratch();
    let mut world = World::with(in_file(&path), START);
    world.call(1, 0);
    world.wait(10 * SECOND);
    let sql = r#"INSERT INTO events VALUES ('incident', '', ?1, ?1, '{"kind":"novel"}')"#;
    Connection::open(&path).unwrap().execute(sql, [START.cast_signed()]).unwrap();
    assert_eq!(world.history.incidents(world.last(HOUR), world.now), []);
    assert_eq!(world.calls(world.last(HOUR)), 1);
}

#[test]
fn a_time_when_traffic_was_missed_stays_partial_after_a_restart() {
    let (_folder, path) = scratch();
    let mut world = World::with(in_file(&path), START);
    world.call(1, 0);
    world.wait(SECOND);
    world.registry.mark_partial("Packets were dropped.", world.now);
    let check = |world: &World, span, expected: &[&str]| {
        assert_eq!(world.snapshot(span).partial_causes(), expected);
        assert_eq!(world.chart(span, None).partial_causes, expected);
    };
    check(&world, world.last(HOUR), &["Packets were dropped."]);
    world.wait(5 * MINUTE);
    let world = restart(world, &path);
    check(&world, world.last(HOUR), &["Packets were dropped."]);
    check(&world, world.last(MINUTE), &[]);
}

#[test]
fn periods_wait_while_the_file_cannot_be_written() {
    let (folder, _) = scratch();
    let path = folder.path().join("later/history.db");
    let mut world = World::with(in_file(&path), START);
    for _ in 0..10 {
        world.call(1, 0);
        world.wait(10 * SECOND);
    }
    assert!(world.history.problem().unwrap().contains("later/history.db"));
    assert_eq!(world.calls(world.last(HOUR)), 10);

    fs::create_dir(folder.path().join("later")).unwrap();
    world.wait(10 * SECOND);
    assert_eq!(world.history.problem(), None);
    let world = restart(world, &path);
    assert_eq!(world.calls(world.last(HOUR)), 10);
}

#[test]
fn the_oldest_periods_go_by_age_and_by_size() {
    for (keep, max_size) in [(10 * HOUR, 1 << 30), (30 * DAY, 1 << 20)] {
        let (_folder, path) = scratch();
        let mut settings = in_file(&path);
        (settings.keep, settings.max_size) = (Duration::from_nanos(keep), max_size);
        let (mut world, padding) = (World::with(settings, START), "x".repeat(1000));
        for hour in 0..30 {
            (0..50).for_each(|number| world.call_with(hour * 50 + number, &padding, |_| {}));
            world.wait(HOUR);
            assert!(fs::metadata(&path).unwrap().len() <= max_size);
        }
        let kept = world.snapshot(world.last(30 * DAY));
        let hours = (world.now - kept.started()) / HOUR;
        assert!((8..20).contains(&hours) && (keep > DAY || hours == 10), "{hours}");
        assert_eq!((kept.totals().calls, kept.partial_causes()), (50 * hours, vec![]));
        let texts: i64 = Connection::open(&path)
            .unwrap()
            .query_row("SELECT count(*) FROM statements", [], |row| row.get(0))
            .unwrap();
        assert_eq!(texts.cast_unsigned(), 50 * hours);
    }
}

#[test]
fn an_upgrade_keeps_history_and_open_incidents_and_a_failed_one_changes_nothing() {
    let (_folder, path) = scratch();
    for settings in [in_file(&path), Default::default()] {
        let mut old = World::with(settings.clone(), START);
        let (mut observer, mut connections) = crate::load::blocked(&old);
        old.wait(3 * SECOND);
        old.call(1, MS);
        old.history.watch(&observer.work(&mut connections, old.now), &[], old.now);
        old.history.hand_over(old.now);
        old.history.resume(old.now);
        old.call(1, MS);

        let mut new = World::after(Some(&old.history.hand_over(old.now)), settings, old.now);
        (0..500).for_each(|number| new.call_with(number, &"x".repeat(500), |_| {}));
        new.wait(MINUTE);
        let recent = new.snapshot(new.last(HOUR));
        assert_eq!((recent.totals().calls, recent.started()), (502, START));
        assert_eq!(new.history.busy_nanos(&[])["main"], 2 * MS);
        let [incident] = &new.history.incidents(new.last(HOUR), new.now)[..] else { panic!() };
        assert_eq!((incident.waiting, &incident.ended), (Some(8), &None));
    }
}
