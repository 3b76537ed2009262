//! Entries that differ only in generated names.

use pgtally_sql::Flood;
use rand::prelude::*;

/// Writes the statement with the given number.
type Statements<'a> = &'a dyn Fn(usize) -> String;

/// Made-up words of several lengths.
fn words(count: usize) -> Vec<String> {
    let mut random = StdRng::seed_from_u64(1);
    let mut word = |length| String::from_iter((0..length).map(|_| random.random_range('a'..='z')));
    (0..count).map(|index| word(5 + index % 6)).collect()
}

fn floods(texts: impl IntoIterator<Item = String>) -> Vec<(String, usize, usize, String)> {
    let texts = Vec::from_iter(texts);
    let entries = Vec::from_iter(texts.iter().map(|text| ("shop", "app", text.as_str())));
    let found = Flood::find(&entries).into_iter();
    found.map(|f| (f.patterns.join(" "), f.entries.len(), f.folded_entries, f.query)).collect()
}

#[test]
fn a_family_is_named_with_its_pattern() {
    let random = |index: usize| (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let words = words(40);
    let cases: [(Statements<'_>, &str, &str); 7] = [
        (&|n| format!("TABLE load_crates_{:x}", random(n)), "load_crates_*", "TABLE load_crates_*"),
        (&|n| format!("TABLE orders_2026_{n}"), "orders_*", "TABLE orders_*"),
        (&|n| format!("TABLE stage{n}"), "stage*", "TABLE stage*"),
        (&|n| format!("TABLE tmp_{}", &words[n][..5]), "tmp_*", "TABLE tmp_*"),
        (&|n| format!("TABLE tenant_{}.t", words[n]), "tenant_*", "TABLE tenant_*.t"),
        (&|n| format!(r#"TABLE "{n}_Events""#), "*_Events", r#"TABLE "*_Events""#),
        (&|n| format!("TABLE org_{n}.load_{n}"), "load_* org_*", "TABLE org_*.load_*"),
    ];
    for (text, patterns, query) in cases {
        let texts = (0..40).map(text).chain(["TABLE users".into(), "SELECT $1".into()]);
        assert_eq!(floods(texts), [(patterns.into(), 40, 1, query.into())]);
    }
}

#[test]
fn all_statements_of_a_family_are_one_flood() {
    let texts = (0..30).map(|n| format!("LISTEN job_{n}"));
    let texts = texts.chain((0..5).map(|n| format!("NOTIFY job_{n}, $1")));
    assert_eq!(floods(texts), [("job_*".into(), 35, 2, "LISTEN job_*".into())]);
}

#[test]
fn a_database_for_each_tenant_is_one_too() {
    let databases = Vec::from_iter(words(25).iter().map(|word| format!("customer_{word}")));
    let entries = Vec::from_iter(databases.iter().map(|name| (name.as_str(), "app", "TABLE t")));
    assert_eq!(Flood::find(&entries)[0].patterns, ["customer_*"]);
}

#[test]
fn an_ordinary_schema_is_no_flood() {
    let own_tables = words(80).into_iter().map(|word| {
        format!(r#"SELECT "shop_{word}".* FROM "shop_{word}" WHERE "shop_{word}"."id" = $1"#)
    });
    let columns = (0..50).map(|n| format!("SELECT answer_{n} FROM survey"));
    let unlike = (0..50).map(|n| format!("SELECT answer_{n} FROM survey_{n}"));
    let few = (0..12).map(|month| format!("TABLE orders_2026_{month}"));
    assert_eq!(floods(own_tables.chain(columns).chain(unlike).chain(few)), []);
}
