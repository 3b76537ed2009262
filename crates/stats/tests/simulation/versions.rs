//! Snapshots whose fingerprints are of different versions.

use pgtally_sql::FingerprintVersion::{self, V1, V2};
use pgtally_sql::{Dialect, Folding, Normalizer};
use pgtally_stats::{Snapshot, diff};

use crate::world::*;

const CHAIN: &str = "SELECT * FROM t WHERE a = $1 OR a = $2 /* OR ... */";

/// Ten calls of a lookup and of each of its chains, of two to six terms. The longest fails.
fn lookups(version: FingerprintVersion) -> World {
    let mut normalizer = Normalizer::new(Folding::default().with_version(version));
    let mut world = World::new();
    world.registry.set_fingerprint_version(version);
    for terms in 1..=6 {
        let sql = format!("SELECT * FROM t WHERE {}", vec!["a = 7"; terms].join(" OR "));
        let found = normalizer.scan(sql.as_bytes(), Dialect::default()).unwrap();
        let text = normalizer.text(sql.as_bytes(), Dialect::default());
        let run = select(found.fingerprint.to_bits()).text(&text).route("/cart");
        world.repeat(10, &if terms == 6 { run.failing("57014") } else { run });
    }
    world
}

fn saved(version: FingerprintVersion) -> Snapshot {
    Snapshot::from_json(lookups(version).snapshot().to_json().as_bytes()).unwrap()
}

fn calls(snapshot: &Snapshot) -> Vec<u64> {
    snapshot.statements().iter().map(|statement| statement.calls).collect()
}

#[test]
fn a_restart_with_version_2_goes_on_as_if_it_had_always_run() {
    let (old, new) = (saved(V1), saved(V2));
    let restarted = World::new();
    restarted.registry.restore(old.clone());

    let restored = restarted.registry.snapshot(old.taken());
    assert_eq!(restored.fingerprint_version(), V2);
    assert_eq!((restored.statements(), restored.totals()), (new.statements(), old.totals()));
    let [failing] = restored.findings() else { panic!("{:?}", restored.findings()) };
    assert_eq!((failing.fingerprint, &*failing.query), (new.statements()[0].fingerprint, CHAIN));
}

#[test]
fn a_process_with_version_1_keeps_the_entries_of_either() {
    for version in [V1, V2] {
        let (file, restarted) = (saved(version), World::new());
        restarted.registry.set_fingerprint_version(V1);
        restarted.registry.restore(file.clone());

        let restored = restarted.registry.snapshot(file.taken());
        assert_eq!(
            (restored.fingerprint_version(), restored.statements()),
            (V1, file.statements())
        );
    }
}

#[test]
fn a_merge_has_the_later_version_of_its_parts() {
    for (versions, expected, expected_calls) in
        [([V1, V2], V2, &[100, 20][..]), ([V2, V1], V2, &[100, 20]), ([V1, V1], V1, &[20; 6])]
    {
        let mut merged = Snapshot::default();
        versions.into_iter().for_each(|version| merged.merge(saved(version)));
        merged.merge(Snapshot::default());
        assert_eq!((merged.fingerprint_version(), &*calls(&merged)), (expected, expected_calls));
    }
}

#[test]
fn the_same_workload_does_not_differ_between_versions() {
    let (old, new) = (saved(V1), saved(V2));
    assert_eq!(diff(&old, &new).changes, []);
    assert_eq!(diff(&new, &old).changes, []);
    assert_eq!(new.after(&old).totals().calls, 0);
}
