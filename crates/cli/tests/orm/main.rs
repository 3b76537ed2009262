//! Real Django and SQLAlchemy code through the proxy: new data must make no new entries.

use std::collections::BTreeMap;
use std::path::Path;

use pgtally_testkit::{Config, Postgres, Proxy, run, tools};

/// Enough for each statement to be seen with one row and with several, which ORMs write differently.
const ROUNDS: &str = "12";

#[test]
fn django_with_psycopg() {
    entries_stop_growing("django_shop.py", "psycopg");
}

#[test]
fn django_with_server_side_binding() {
    entries_stop_growing("django_shop.py", "psycopg-bound");
}

#[test]
fn django_with_psycopg2() {
    entries_stop_growing("django_shop.py", "psycopg2");
}

#[test]
fn sqlalchemy_with_psycopg() {
    entries_stop_growing("sqlalchemy_shop.py", "psycopg");
}

#[test]
fn sqlalchemy_with_psycopg2() {
    entries_stop_growing("sqlalchemy_shop.py", "psycopg2");
}

#[test]
fn sqlalchemy_with_asyncpg() {
    entries_stop_growing("sqlalchemy_shop.py", "asyncpg");
}

#[test]
fn code_paths_whose_shape_comes_from_their_data_make_at_most_two_entries() {
    let postgres = Postgres::start();
    postgres.sql(include_str!("crates.sql"));
    let proxy = Proxy::start(env!("CARGO_BIN_EXE_pgtally"), Config::new(postgres.address()));
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/orm/paths.py");
    for (path, expected) in
        [("psycopg2 insert lists", 1), ("sqlalchemy or of pairs", 2), ("sqlalchemy union all", 2)]
    {
        run(postgres.aim(tools::python().arg(&script).args([path, "40"]), proxy.port()));
        let mut entries = proxy.statements();
        entries.retain(|entry| entry["query"].to_string().contains("crates"));
        assert_eq!(entries.len(), expected, "{path}: {entries:#?}");
        proxy.reset();
    }
}

fn entries_stop_growing(script: &str, driver: &str) {
    let postgres = Postgres::start();
    let proxy = Proxy::start(env!("CARGO_BIN_EXE_pgtally"), Config::new(postgres.address()));
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/orm").join(script);
    let entries_after = |seed: &str| -> BTreeMap<String, String> {
        run(postgres.aim(tools::python().arg(&script).args([driver, seed, ROUNDS]), proxy.port()));
        let entries = proxy.statements().into_iter();
        entries
            .map(|entry| (entry["fingerprint"].to_string(), entry["query"].to_string()))
            .collect()
    };

    let (before, after) = (entries_after("1"), entries_after("2"));

    let new =
        Vec::from_iter(after.iter().filter(|(fingerprint, _)| !before.contains_key(*fingerprint)));
    assert!(new.is_empty(), "other data made new entries: {new:#?}");
    assert!(after.len() < 45, "too many entries: {after:#?}");
    for expected in ["INSERT INTO", "ON CONFLICT", "IN ($1", "ROLLBACK TO SAVEPOINT $1"] {
        assert!(
            after.values().any(|query| query.contains(expected)),
            "no {expected} in {after:#?}"
        );
    }
    assert!(!after.values().any(|query| query.contains("zq-")), "a value survived: {after:#?}");
    proxy.assert_all_observed();
}
