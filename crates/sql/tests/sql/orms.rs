//! The forms in which ORMs write a list as SQL. Each is tried with every list of up to seven
//! items, any of which may be null.

use std::collections::HashSet;

use pgtally_sql::{Dialect, Folding, Normalizer};

/// `write` takes, for each item, whether it is null.
fn entries(folding: Folding, write: impl Fn(Vec<bool>) -> String) -> usize {
    let mut normalizer = Normalizer::new(folding);
    let fingerprints = (2_u32..1 << 8).map(|bits| {
        let sql = write((0..bits.ilog2()).map(|item| bits >> item & 1 == 1).collect());
        normalizer.scan(sql.as_bytes(), Dialect::default()).unwrap().fingerprint
    });
    fingerprints.collect::<HashSet<_>>().len()
}

fn joined(nulls: Vec<bool>, [value, null]: [&str; 2], joiner: &str) -> String {
    Vec::from_iter(nulls.into_iter().map(|is_null| if is_null { null } else { value })).join(joiner)
}

#[test]
fn typeorm_finds_by_keys_with_nulls() {
    let terms = [
        r#"((("crates"."depot" = $1) AND ("crates"."label" = $2)))"#,
        r#"((("crates"."depot" = $1) AND ("crates"."label" IS NULL)))"#,
    ];
    let write = |nulls| format!("SELECT id FROM crates WHERE ({})", joined(nulls, terms, " OR "));
    assert_eq!(entries(Folding::default(), write), 8);
}

#[test]
fn knex_inserts_rows_with_a_function_or_a_null() {
    let rows = ["($1, CURRENT_TIMESTAMP)", "($1, $2)"];
    let write = |nulls| format!("insert into crates values {}", joined(nulls, rows, ", "));
    assert_eq!(entries(Folding::default(), write), 8);
}

#[test]
fn sequelize_includes_with_a_limit() {
    let arm = r#"SELECT * FROM (SELECT id FROM notes AS note WHERE crate_id = 7 LIMIT 3) AS sub"#;
    let write =
        |nulls| format!("SELECT note.* FROM ({}) AS note", joined(nulls, [arm; 2], " UNION ALL "));
    assert_eq!(entries(Folding::default(), write), 2);
}

#[test]
fn hibernate_nests_keys_with_nulls_to_the_left() {
    let term =
        |is_null| format!("(depot=$1 and label{})", if is_null { " is null" } else { "=$2" });
    let write = |nulls: Vec<bool>| {
        let chain =
            nulls.into_iter().map(term).reduce(|left, right| format!("({left} or {right})"));
        format!("select id from crates where {}", chain.unwrap())
    };
    assert_eq!(entries(Folding::default(), write), 24);
}

#[test]
fn prisma_numbers_an_alias_for_each_relation_filter() {
    let term = |n| format!(r#"EXISTS(SELECT 1 FROM "notes" AS "t{n}" WHERE "t{n}"."body" = $1)"#);
    let write = |items: Vec<bool>| {
        let terms = Vec::from_iter((0..items.len()).map(term));
        format!("SELECT id FROM crates WHERE ({})", terms.join(" AND "))
    };
    assert_eq!(entries(Folding::new(true, &[]).unwrap(), write), 2);
}
