//! Large and deep input. Anything quadratic here would take minutes, and anything recursive crash.

use pgtally_sql::{Dialect, MAX_TEXT_BYTES, Normalizer};

use crate::{fingerprint, scan, text};

#[test]
fn a_4_mib_values_list_is_one_row() {
    let sql = format!(
        "INSERT INTO t VALUES {}(0, NULL)",
        "(123456789, 'some text of about forty bytes'::text), ".repeat(80_000)
    );
    assert!(sql.len() > 4 << 20);
    assert_eq!(fingerprint(&sql), fingerprint("INSERT INTO t VALUES (1, 2)"));
    assert_eq!(text(&sql), "INSERT INTO t VALUES ($1, $2) /*, ... */");
}

#[test]
fn a_million_brackets_still_balance() {
    let sql = format!("SELECT {}1;{}; END", "(".repeat(1_000_000), ")".repeat(1_000_000));
    assert_eq!(scan(&sql).end, sql.len() - 4);
}

#[test]
fn repeated_fragments_take_linear_time() {
    let fragments = [
        "+-",
        "- ",
        "/*",
        "$a",
        "$a$ $b",
        "''\n",
        "'' --\n",
        "[",
        "ARRAY[",
        "IN (",
        "CAST(",
        "CASE WHEN ",
        "1::a",
        "VALUES (",
        "(1) OR ",
        "a.",
        "SET a.",
        "U&\"a\" ",
        "1,",
        "(a",
        "a OR ",
        "(a OR a) OR ",
        "a) OR ",
        "ARRAY[1, ",
        "ARRAY[CAST(",
        "a(b, ",
        "(SELECT 1 UNION ",
    ];
    for prefix in ["UPDATE t SET a = ", "SELECT GROUP BY ", "ALTER ROLE r "] {
        for fragment in fragments {
            let sql = [prefix, &fragment.repeat(20_000)].concat();
            assert_eq!(scan(&sql).end, sql.len(), "{fragment}");
        }
    }
}

#[test]
fn a_long_script_is_read_once() {
    let script = "SELECT 'a' IN (1);".repeat(100_000);
    let (mut rest, mut normalizer) = (script.as_bytes(), Normalizer::default());
    let statements =
        std::iter::from_fn(|| rest.split_off(..normalizer.scan(rest, Dialect::default())?.end));
    assert_eq!(statements.count(), 100_000);
}

#[test]
fn scanning_allocates_nothing() {
    let folding = pgtally_sql::Folding::new(true, &["t*s".into()]).unwrap();
    let deep = "(".repeat(1000);
    let wide = format!("VALUES ({}1)", "1,".repeat(2000));
    for mut normalizer in [Normalizer::default(), Normalizer::new(folding)] {
        let allocations = allocation_counter::measure(|| {
            for sql in crate::cases::texts().map(|(sql, _)| sql).chain([deep.as_str(), &wide]) {
                normalizer.scan(sql.as_bytes(), Dialect::default()).unwrap();
            }
        });
        assert_eq!(allocations.count_total, 0);
    }
}

#[test]
fn a_long_text_loses_its_middle_in_bounded_memory() {
    let sql = format!("SELECT {}z FROM t WHERE a = 1", "größe, 1, ".repeat(200_000));
    let mut shown = String::new();
    let allocations = allocation_counter::measure(|| shown = text(&sql));
    assert!(allocations.bytes_max < 400_000, "{allocations:?}");
    assert!((MAX_TEXT_BYTES - 20..=MAX_TEXT_BYTES).contains(&shown.len()), "{}", shown.len());
    let (head, tail) = shown.split_once(" /* ... */ ").unwrap();
    assert!(head.starts_with("SELECT größe, $1, größe, $2,"));
    assert!(tail.ends_with("größe, $200000, z FROM t WHERE a = $200001"));
}

#[test]
fn text_is_shortened_after_collapsing() {
    let columns = Vec::from_iter((0..20_000).map(|column| format!("c{column} = 1"))).join(" AND ");
    let once = format!("SELECT WHERE ({columns}) LIMIT 1");
    assert_eq!(text(&format!("SELECT WHERE ({columns}) OR ({columns}) LIMIT 1")), text(&once));
    assert!(text(&once).ends_with("c19999 = $20000) LIMIT $20001"));
    assert_ne!(fingerprint(&once), fingerprint(&once.replace("c10000 ", "other ")));

    let exact = format!("SELECT {}", "a".repeat(MAX_TEXT_BYTES - 7));
    assert_eq!(text(&exact), exact);
}
