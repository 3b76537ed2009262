//! Users store fingerprints, in alerts and saved statistics. A line of the golden file may be
//! added but never changed: that takes a new `FINGERPRINT_VERSION` and a new file.

use pgtally_sql::{Dialect, FINGERPRINT_VERSION, Folding, Normalizer};
use serde_json::Value;

#[test]
fn the_fingerprints_of_version_1_are_pinned() {
    assert_eq!(FINGERPRINT_VERSION, 1);
    let mut plain = Normalizer::default();
    let mut folding = Normalizer::new(Folding::new(true, &["tenant_*".into()]).unwrap());
    for line in include_str!("data/golden-v1.jsonl").lines() {
        let pinned: Value = serde_json::from_str(line).unwrap();
        let normalizer = if pinned["folded"] == true { &mut folding } else { &mut plain };
        let sql = pinned["sql"].as_str().unwrap();
        let statement = normalizer.scan(sql.as_bytes(), Dialect::default()).unwrap();
        assert_eq!(pinned["fingerprint"], statement.fingerprint.to_string(), "{sql}");
    }
}
