use pgtally_stats::{FindingKind, Registry, Settings, Snapshot, SnapshotError, diff};
use rand::RngExt;
use serde_json::{Value, json};

use crate::world::*;

/// Written by the first release. Neither it nor what it must show may ever change.
const VERSION_1: &str = include_str!("snapshot-v1.json");
const VERSION_1_STATEMENTS: &str = include_str!("snapshot-v1-statements.json");

/// Sampling, callers, errors, a loop, a pause and evicted entries.
fn busy(seed: u64) -> World {
    let mut world =
        World::with(Settings { sample_rate: 0.3, max_entries: 4, ..Settings::default() }, seed);
    world.client.set_application("web \"1\"");
    world.run(&select(1).rows(12).taking(9 * MS).route("/a,b=c"));
    world.scatter(12, &select(2).route("/a,b=c"), 1.0);
    world.repeat(3, &write(3).failing("23505"));
    world.idle_after(&write(3), 700 * MS);
    world.scatter(20, &write(4).route("/é"), 0.2);
    (10..15).for_each(|number| world.run(&select(number)));
    world
}

fn edited(change: impl FnOnce(&mut Value)) -> Result<Snapshot, SnapshotError> {
    let mut value = serde_json::from_str(VERSION_1).unwrap();
    change(&mut value);
    Snapshot::from_json(value.to_string().as_bytes())
}

#[test]
fn a_round_trip_and_a_restart_keep_everything() {
    for seed in 0..10 {
        let snapshot = busy(seed).snapshot();
        assert_eq!((snapshot.findings().len(), snapshot.other().calls), (3, 5));
        let read = Snapshot::from_json(snapshot.to_json().as_bytes()).unwrap();
        assert_eq!(read, snapshot);

        let restarted = Registry::new(Settings::default(), snapshot.taken());
        restarted.restore(read);
        assert_eq!(restarted.snapshot(snapshot.taken()), snapshot);
        assert_eq!(restarted.findings(snapshot.taken() + 61 * MINUTE), []);
    }
}

#[test]
fn version_1_opens_whole() {
    let snapshot = Snapshot::from_json(VERSION_1.as_bytes()).unwrap();
    let expected: Vec<pgtally_stats::Statement> =
        serde_json::from_str(VERSION_1_STATEMENTS).unwrap();
    assert_eq!(snapshot.statements(), expected);
    assert_eq!(
        (snapshot.started(), snapshot.other().calls, snapshot.totals().calls),
        (START, 5, 41)
    );
    let kinds: Vec<_> = snapshot.findings().iter().map(|finding| finding.kind).collect();
    assert_eq!(kinds, [FindingKind::IdleInTransaction, FindingKind::NPlusOne, FindingKind::Errors]);
    assert_eq!(
        serde_json::from_str::<Value>(&snapshot.to_json()).unwrap(),
        serde_json::from_str::<Value>(VERSION_1).unwrap()
    );
}

#[test]
fn a_file_saved_by_an_editor_or_with_added_fields_reads_the_same() {
    let clean = Snapshot::from_json(VERSION_1.as_bytes());
    let saved = format!("\u{feff}{}\r\n", VERSION_1.replace('\n', "\r\n"));
    assert_eq!(Snapshot::from_json(saved.as_bytes()), clean);
    assert_eq!(edited(|file| file["entries"][0]["note"] = json!("x")), clean);
}

#[test]
fn newer_and_damaged_files_are_told_apart() {
    let newer = Snapshot::from_json(br#"{"format":"pgtally-snapshot","version":2,"entries":7}"#);
    assert_eq!(newer, Err(SnapshotError::Newer { version: 2 }));
    assert!(newer.unwrap_err().to_string().contains("newer pgtally"));
    assert_eq!(
        edited(|file| file["fingerprint_version"] = json!(9)),
        Err(SnapshotError::Fingerprints { version: 9 })
    );

    let damaged = [
        (Snapshot::from_json(b""), "EOF"),
        (Snapshot::from_json(br#"{"statements":[]}"#), "missing field `format`"),
        (edited(|file| file["format"] = json!("other")), "its format is not"),
        (edited(|file| file["taken"] = json!("yesterday")), "timestamp"),
        (edited(|file| file["entries"][0]["fingerprint"] = json!("xyz")), "16 hex digits"),
        (
            edited(|file| file["entries"][0]["tally"]["histogram"] = json!([[5000, 1]])),
            "bucket 5000",
        ),
    ];
    for (result, cause) in damaged {
        assert!(
            matches!(&result, Err(SnapshotError::Damaged(text)) if text.contains(cause)),
            "{result:?}"
        );
    }
    for length in (0..VERSION_1.trim_end().len()).step_by(97) {
        let result = Snapshot::from_json(&VERSION_1.as_bytes()[..length]);
        assert!(matches!(result, Err(SnapshotError::Damaged(_))));
    }
}

#[test]
fn no_figure_in_a_file_causes_a_panic() {
    fn scramble(value: &mut Value, world: &mut World) {
        match value {
            Value::Number(_) if world.random.random_bool(0.3) => {
                *value = json!([0, 1, 25, u64::MAX / 2, u64::MAX][world.random.random_range(0..5)]);
            }
            Value::Array(cell) if cell.first().is_some_and(Value::is_number) => {
                scramble(&mut cell[1], world)
            }
            Value::Array(items) => items.iter_mut().for_each(|item| scramble(item, world)),
            Value::Object(fields) => fields.values_mut().for_each(|field| scramble(field, world)),
            _ => {}
        }
    }
    let mut world = World::new();
    let mut earlier = Snapshot::default();
    for _ in 0..300 {
        let mut snapshot = edited(|file| scramble(&mut file["entries"], &mut world)).unwrap();
        assert_eq!(snapshot.statements().len(), 4);
        snapshot.distribution();
        snapshot.after(&earlier).statements();
        diff(&earlier, &snapshot);
        world.registry.restore(snapshot.clone());
        world.run(&write(3).failing("23505"));
        world.snapshot().statements();
        earlier = snapshot.clone();
        snapshot.merge(earlier.clone());
        snapshot.totals();
    }
}

#[test]
fn merged_snapshots_equal_one_proxy_that_saw_everything() {
    let mut whole = World::new();
    let mut parts = [World::new(), World::new(), World::new()];
    for call in 0..900 {
        let nanos = whole.random.random_range(MICRO..50 * MS);
        let run = select(call % 7).taking(nanos).route(["/a", "/b"][call as usize % 2]);
        let part = &mut parts[whole.random.random_range(0..3)];
        // Each call is a request of its own, wherever it runs.
        whole.now += 100 * MS;
        part.now = whole.now;
        part.run(&run);
        whole.run(&run);
    }
    for order in [[0, 1, 2], [2, 0, 1]] {
        let mut merged = Snapshot::default();
        order.into_iter().for_each(|index| merged.merge(parts[index].snapshot()));
        merged.merge(Snapshot::default());
        assert_eq!(merged, whole.snapshot());
    }
}

#[test]
fn merging_lists_a_finding_once() {
    let mut merged = busy(1).snapshot();
    merged.merge(busy(2).snapshot());
    assert_eq!((merged.findings().len(), merged.other().calls), (3, 10));
}

#[test]
fn after_gives_what_happened_in_between() {
    let mut world = World::with(Settings { max_entries: 3, ..Settings::default() }, 1);
    world.repeat(50, &select(1).taking(MS).route("/old"));
    world.repeat(40, &select(2));
    world.repeat(2, &select(3));
    let earlier = world.snapshot();
    world.repeat(10, &select(1).taking(40 * MS).route("/new"));
    world.repeat(7, &select(4));
    world.run(&select(5));

    let between = world.snapshot().after(&earlier);
    let statements = between.statements();
    assert_eq!(statements.iter().map(|s| s.calls).collect::<Vec<_>>(), [10, 7]);
    assert_eq!((between.other().calls, between.started()), (1, earlier.taken()));
    assert_eq!((statements[0].mean_ms, statements[0].callers.len()), (40.0, 1));
    assert_near(statements[0].min_ms, 40.0, 0.04);

    world.registry.reset(world.now);
    world.run(&select(1));
    assert_eq!(world.snapshot().after(&earlier).totals().calls, 1);
}
