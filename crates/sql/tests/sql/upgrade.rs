//! Statements that were stored with fingerprints of version 1.

use pgtally_sql::{Dialect, Fingerprint, FingerprintVersion, Folding, Normalizer, Upgrader};

fn entry(sql: &str, folding: Folding) -> (Fingerprint, String) {
    let mut normalizer = Normalizer::new(folding);
    let statement = normalizer.scan(sql.as_bytes(), Dialect::default()).unwrap();
    (statement.fingerprint, normalizer.text(sql.as_bytes(), Dialect::default()))
}

fn upgraded(sql: &str, folding: &Folding) -> Option<(Fingerprint, String)> {
    let (fingerprint, text) = entry(sql, folding.clone().with_version(FingerprintVersion::V1));
    Upgrader::default().upgrade(fingerprint, &text)
}

#[test]
fn a_stored_statement_becomes_the_entry_that_its_next_call_makes() {
    let mut changed = 0;
    // A text does not say which constants were NULL, which lets these rows match any cast.
    let is_known = |sql: &String| !sql.contains("FROM (VALUES (ARRAY[1], NULL)");
    for sql in crate::cases::statements().into_iter().filter(is_known) {
        let old = entry(&sql, Folding::default().with_version(FingerprintVersion::V1));
        let new = entry(&sql, Folding::default());
        let expected = (new.0 != old.0).then_some(new.0);
        let found = upgraded(&sql, &Folding::default());
        assert_eq!(found.map(|(fingerprint, _)| fingerprint), expected, "{sql}");
        changed += usize::from(expected.is_some());
    }
    assert!(changed > 25, "{changed}");
}

#[test]
fn its_names_may_have_been_folded() {
    let folding = Folding::new(true, &["tenant_*".into()]).unwrap();
    let sql = r#"SELECT count(*), o.* FROM tenant_a.orders_7 o, "Log_1" WHERE a IN (1) OR a IN (2) OR a IN (3)"#;
    assert_eq!(upgraded(sql, &folding), Some(entry(sql, folding)));
}

#[test]
fn a_text_without_its_middle_keeps_its_fingerprint() {
    let sql = format!("SELECT WHERE {}", vec!["a = 1"; 1000].join(" OR "));
    assert_eq!(upgraded(&sql, &Folding::default()), None);
}
