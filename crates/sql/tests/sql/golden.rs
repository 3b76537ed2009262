//! Users store fingerprints, in alerts and saved statistics. A line of a golden file may be
//! added but never changed: that takes a new `FingerprintVersion` and a new file.

use std::collections::HashMap;

use pgtally_sql::FingerprintVersion::{V1, V2};
use pgtally_sql::{Dialect, FINGERPRINT_VERSION, FingerprintVersion, Folding, Normalizer};
use serde_json::Value;

/// A statement, and whether its names are folded.
type Input = (String, bool);

fn pinned(file: &str) -> impl Iterator<Item = (Input, String)> {
    file.lines().map(|line| {
        let line: Value = serde_json::from_str(line).unwrap();
        let field = |name| line[name].as_str().unwrap().to_owned();
        ((field("sql"), line["folded"] == true), field("fingerprint"))
    })
}

fn assert_pinned(version: FingerprintVersion, lines: impl IntoIterator<Item = (Input, String)>) {
    let mut plain = Normalizer::new(Folding::default().with_version(version));
    let folding = Folding::new(true, &["tenant_*".into()]).unwrap().with_version(version);
    let mut folding = Normalizer::new(folding);
    let mut wrong = Vec::new();
    for ((sql, folded), fingerprint) in lines {
        let normalizer = if folded { &mut folding } else { &mut plain };
        let found = normalizer.scan(sql.as_bytes(), Dialect::default()).unwrap().fingerprint;
        if found.to_string() != fingerprint {
            wrong.push(format!("{found}, not {fingerprint}: {sql}"));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn the_fingerprints_of_version_1_are_pinned() {
    assert_pinned(V1, pinned(include_str!("data/golden-v1.jsonl")));
}

/// The file of version 2 holds only statements that it groups differently.
#[test]
fn version_2_keeps_every_other_fingerprint_of_version_1() {
    assert_eq!((FINGERPRINT_VERSION, FingerprintVersion::default()), (2, V2));
    let files = [include_str!("data/golden-v1.jsonl"), include_str!("data/golden-v2.jsonl")];
    assert_pinned(V2, files.into_iter().flat_map(pinned).collect::<HashMap<_, _>>());
}
