//! Partitions, generated tables and tenants.

use pgtally_sql::{Dialect, FingerprintVersion, Folding, Normalizer};

fn folding(numbered_names: bool, patterns: &[&str]) -> Folding {
    Folding::new(numbered_names, &Vec::from_iter(patterns.iter().map(|&pattern| pattern.into())))
        .unwrap()
}

/// In `template`, `@` stands for a name that must fold.
fn assert_folds(template: &str) {
    let mut normalizer = Normalizer::new(folding(true, &["tenant_*"]));
    for (names, folded) in
        [(["orders_2026_11", "ORDERS_7"], "orders_*"), (["tenant_a", "Tenant_42"], "tenant_*")]
    {
        let [one, other] = names.map(|name| {
            let sql = template.replace('@', name).into_bytes();
            assert_eq!(normalizer.text(&sql, Dialect::default()), template.replace('@', folded));
            normalizer.scan(&sql, Dialect::default()).unwrap().fingerprint
        });
        assert_eq!(one, other, "{template}");
    }
}

#[test]
fn tables_and_schemas_fold_but_not_columns_functions_or_types() {
    for template in [
        "SELECT @.tenant_id, line1, sha256(a::int4), b::@.kind FROM @, s.@ JOIN @ USING (tenant_id) JOIN (@ JOIN @ ON col1) ON col2, @, f1()",
        "SELECT extract(year FROM col1), a IS DISTINCT FROM col2 FROM ONLY @ WHERE tenant_id IN (TABLE @) ORDER BY a, col1 FOR UPDATE OF @",
        "SELECT * FROM (SELECT a, col1 FROM @) AS x",
        "INSERT INTO @.@ (tenant_id, col1) SELECT col2 FROM @ ON CONFLICT (col1) DO UPDATE SET col1 = a RETURNING col1",
        "WITH @ AS (DELETE FROM @ USING @ WHERE col1) UPDATE @ SET tenant_id = col1, col2 = a FROM @",
        "MERGE INTO @ USING @ ON col1 WHEN MATCHED THEN UPDATE SET col1 = col2",
        "CREATE TABLE IF NOT EXISTS @ (tenant_id int8 REFERENCES @, LIKE @)",
        "CREATE TABLE @ PARTITION OF @ DEFAULT",
        "CREATE INDEX CONCURRENTLY @ ON @ USING btree (col1)",
        "ALTER TABLE @ ADD COLUMN IF NOT EXISTS tenant_id int4, ADD col1 int8",
        "ALTER TABLE @ RENAME COLUMN col1 TO col2",
        "ALTER TABLE @ DETACH PARTITION @",
        "DROP TABLE @, @",
        "TRUNCATE @",
        "VACUUM (ANALYZE) @",
        "COPY @ (col1) FROM STDIN",
        "CREATE SCHEMA @ AUTHORIZATION @",
        "CREATE ROLE @",
        "GRANT SELECT ON @ TO @",
        "SET app.tenant_id = $1",
        "LISTEN @",
        "UNLISTEN @",
        "NOTIFY @, $1",
        "WITH @(col1) AS (SELECT f1(a)), @ (col2) AS MATERIALIZED (TABLE @) SELECT FROM f1(a) AS x(col1 int4)",
        "CREATE VIEW v AS WITH @ AS (SELECT col1) SELECT @ FROM @",
        "INSERT INTO t WITH @(col1) AS (SELECT a) SELECT col1 FROM @",
        "SELECT json_agg(@), (@).col1, col2 FROM (SELECT a) AS @ WHERE @ IS NOT NULL ORDER BY @",
        "UPDATE t AS @ SET col1 = a RETURNING to_jsonb(@)",
    ] {
        assert_folds(template);
    }
}

#[test]
fn folding_changes_nothing_else_though_it_leaves_the_fast_path() {
    let mut normalizer = Normalizer::new(folding(false, &["nothing_*"]));
    for sql in crate::cases::statements() {
        assert_eq!(
            normalizer.scan(sql.as_bytes(), Dialect::default()),
            Some(crate::scan(&sql)),
            "{sql}"
        );
    }
}

#[test]
fn a_function_or_a_column_does_not_fold_with_an_alias_of_its_name() {
    let sql = b"SELECT f1, f1.f1 FROM f1() AS f1";
    let text = Normalizer::new(folding(true, &[])).text(sql, Dialect::default());
    assert_eq!(text, "SELECT f*, f*.f1 FROM f1() AS f*");
}

#[test]
fn like_arms_may_have_numbered_aliases() {
    let arms = (1..6).map(|arm| format!("SELECT to_json(q_{arm}) FROM t AS q_{arm}"));
    let sql = Vec::from_iter(arms).join(" UNION ");
    let arm = "SELECT to_json(q_*) FROM t AS q_*";
    assert_eq!(
        Normalizer::new(folding(true, &[])).text(sql.as_bytes(), Dialect::default()),
        format!("{arm} UNION {arm} /* UNION ... */")
    );
}

#[test]
fn hexadecimal_numbers_and_uuids_fold_but_not_words() {
    let cut_short = format!("{}_468a3c9d_15c1_4e", "x".repeat(46));
    for (name, folded) in [
        ("load_ab12cd34ef56a7b", "load_*"),
        ("load_deadbeef", "load_*"),
        ("load_2026_4F3A9C_idx", "load_*_idx"),
        ("tmp4f3a9c0d11e2b7a8", "tmp*"),
        ("job-f00dbabe-aaaa-4bbb-8ccc-abcdefabcdef", "job-*"),
        (&cut_short, &format!("{}_*", "x".repeat(46))),
        ("sales_dec2026", "sales_dec*"),
        ("table20260101120000", "table*"),
        ("orders_20260101_added", "orders_*_added"),
        ("facade_b2b", "facade_b*b"),
    ] {
        assert_eq!(folding(true, &[]).fold_name(name), folded);
    }
    let old = folding(true, &[]).with_version(FingerprintVersion::V1);
    assert_eq!(old.fold_name("load_ab12cd34"), "load_ab*cd*");
}

#[test]
fn a_quoted_name_keeps_its_quotes() {
    let text =
        Normalizer::new(folding(true, &[])).text(br#"TABLE "Log_2026-11""#, Dialect::default());
    assert_eq!(text, r#"TABLE "Log_*""#);
}

#[test]
fn the_first_matching_pattern_counts() {
    let folding = folding(false, &["ab*ba", "*_tmp_*", "a*"]);
    for (name, folded) in
        [("abba", "ab*ba"), ("aba", "a*"), ("a_tmp_1", "*_tmp_*"), ("b1", "b1"), ("Abba", "Abba")]
    {
        assert_eq!(folding.fold_name(name), folded);
    }
}

#[test]
fn a_useless_pattern_is_refused() {
    let error = |pattern: &str| Folding::new(false, &[pattern.into()]).unwrap_err().to_string();
    assert_eq!(error("tenant_%"), r#"the pattern "tenant_%" has no *, so it would fold nothing"#);
    assert_eq!(error("*"), r#"the pattern "*" would fold every name"#);
}
