//! What a test expects the proxy to have counted.

use std::collections::BTreeMap;

use pgtally_sql::{Dialect, Folding, Normalizer};
use pgtally_testkit::{Proxy, Value};

/// Counts by statement. Any spelling of a statement names its entry.
#[derive(Debug, Default)]
pub struct Ledger {
    entries: BTreeMap<String, (String, Counts)>,
}

impl Ledger {
    pub fn new() -> Ledger {
        Ledger::default()
    }

    /// Adds calls that succeeded, and their rows together.
    pub fn ran(mut self, sql: &str, calls: u64, rows: u64) -> Ledger {
        let counts = self.counts(sql);
        counts.calls += calls;
        counts.rows += rows;
        self
    }

    /// Adds one call that failed.
    pub fn failed(mut self, sql: &str, sqlstate: &str) -> Ledger {
        *self.counts(sql).errors.entry(sqlstate.to_owned()).or_default() += 1;
        self.ran(sql, 1, 0)
    }

    /// The proxy has these entries and no other, and saw every connection.
    #[track_caller]
    pub fn assert_is_all(&self, proxy: &Proxy) {
        self.assert_is_all_with(proxy, "");
    }

    /// The same, among the statements that contain `word`: drivers add some of their own.
    #[track_caller]
    pub fn assert_is_all_with(&self, proxy: &Proxy, word: &str) {
        let mut counted = BTreeMap::new();
        for entry in proxy.statements() {
            let text = entry["query"].as_str().unwrap();
            let expected = self.entries.get(entry["fingerprint"].as_str().unwrap());
            if expected.is_some() || text.contains(word) {
                let name = expected.map_or(text, |(sql, _)| sql).to_owned();
                assert!(
                    counted.insert(name, Counts::of(&entry)).is_none(),
                    "{text} has two entries"
                );
            }
        }
        let expected: BTreeMap<_, _> = self.entries.values().cloned().collect();
        assert_eq!(counted, expected, "counted on the left, expected on the right");
        proxy.assert_all_observed();
    }

    fn counts(&mut self, sql: &str) -> &mut Counts {
        let entry = self.entries.entry(fingerprint(sql));
        &mut entry.or_insert_with(|| (sql.to_owned(), Counts::default())).1
    }
}

pub fn fingerprint(sql: &str) -> String {
    let statement = Normalizer::new(Folding::default()).scan(sql.as_bytes(), Dialect::default());
    statement.expect("a statement").fingerprint.to_string()
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Counts {
    calls: u64,
    rows: u64,
    errors: BTreeMap<String, u64>,
}

impl Counts {
    fn of(entry: &Value) -> Counts {
        let errors: BTreeMap<String, u64> =
            serde_json::from_value(entry["errors_by_sqlstate"].clone()).unwrap();
        assert_eq!(entry["errors"], errors.values().sum::<u64>(), "{entry}");
        let count = |field: &str| entry[field].as_u64().unwrap();
        Counts { calls: count("calls"), rows: count("rows"), errors }
    }
}
