//! Chains of like terms, whose length comes from the data.

use std::collections::HashSet;

use pgtally_sql::{Dialect, FingerprintVersion, Folding, Normalizer};
use rand::prelude::*;

use crate::{fingerprint, scan, text};

/// `@` is where the chain stands.
const CONDITIONS: &[&str] = &[
    "SELECT a FROM t WHERE @",
    "SELECT a FROM t WHERE (@) GROUP BY a",
    "SELECT x, @ AS y FROM t",
    "SELECT DISTINCT @ FROM t",
    "SELECT a FROM t JOIN u ON @ LEFT JOIN v ON TRUE",
    "SELECT a FROM t WHERE z AND NOT (@) ORDER BY 1",
    "SELECT count(*) FILTER (WHERE @) FROM t HAVING @ LIMIT 1",
    "SELECT CASE WHEN @ THEN 1 ELSE @ END ORDER BY @ DESC",
    "UPDATE t SET a = 1 WHERE @ RETURNING a; SELECT 2",
    "DECLARE c CURSOR FOR SELECT a FROM t WHERE @ FOR UPDATE",
    "CREATE INDEX ON t (a) WHERE @",
];
const TERMS: &[&str] = &[
    "a = 1",
    "1 = 1",
    "(t.a = -1)",
    "NOT (a LIKE 'x' ESCAPE '!')",
    r#""t"."name" IS NOT DISTINCT FROM $1::text"#,
    "a NOT BETWEEN 1 AND 2",
    "(a = 1 AND value IS NULL)",
    "(a = 1 OR b = 2)",
    "lower(t.a, b) IN (1, 2)",
    "(a, b) = (1, 2)",
    "d > INTERVAL '1' DAY",
    "left(a, 1) = CAST(1 AS text)",
    "EXISTS (SELECT 1 FROM u WHERE b = 1 AND c = 2 ORDER BY 1)",
    "CASE WHEN a = 1 AND b THEN 2 END > 3",
    "t.or = t.end",
];
const QUERIES: &[&str] = &[
    "@",
    "@ ORDER BY 1 LIMIT 5",
    "SELECT * FROM (@) AS u",
    "WITH x AS (SELECT 1) @",
    "WITH x AS (@) TABLE x",
    "INSERT INTO t (a, b) @ ON CONFLICT DO NOTHING",
    "INSERT INTO t @ RETURNING a",
    "CREATE TABLE t AS @",
    "SELECT a IN (@)",
];
const ARMS: &[&str] = &[
    "SELECT 1, 'x'",
    "SELECT * FROM t JOIN u ON a = 1 WHERE b = 2 OR b = 3 GROUP BY 1",
    "(SELECT a FROM t ORDER BY 1 LIMIT 3)",
    "SELECT a FROM t INTERSECT SELECT b FROM u",
];

fn flat(term: &str, joiner: &str, length: usize) -> String {
    vec![term; length].join(joiner)
}

/// As a fold writes it: `(a OR a) OR a`.
fn nested(first: &str, term: &str, joiner: &str, steps: usize) -> String {
    let closing = format!("){joiner}{term}").repeat(steps - 1);
    format!("{}{first}{joiner}{term}{closing}", "(".repeat(steps - 1))
}

/// All count and show as the first.
fn assert_one_shape(place: &str, chains: impl IntoIterator<Item = String>) {
    let all = Vec::from_iter(chains.into_iter().map(|chain| place.replace('@', &chain)));
    let unmarked = |sql| text(sql).replace(" /* OR ... */", "");
    for sql in &all {
        assert_eq!(fingerprint(sql), fingerprint(&all[0]), "{sql}\n{}", text(sql));
        assert_eq!(unmarked(sql), unmarked(&all[0]), "{sql}");
        assert_eq!(fingerprint(&text(sql)), fingerprint(sql), "{sql}");
    }
}

#[test]
fn a_condition_is_one_shape_from_two_terms_up() {
    for place in CONDITIONS {
        for term in TERMS {
            for joiner in [" OR ", " AND "] {
                let flat = [2, 3, 7].map(|length| flat(term, joiner, length));
                let nested = [2, 3, 6].map(|steps| nested(term, term, joiner, steps));
                assert_one_shape(place, flat.into_iter().chain(nested));
            }
        }
    }
}

#[test]
fn a_chain_may_follow_and_precede_other_terms() {
    for term in TERMS {
        for joiner in [" OR ", " AND "] {
            let place = format!("SELECT WHERE x{joiner}@{joiner}y");
            assert_one_shape(&place, [2, 3, 7].map(|length| flat(term, joiner, length)));
            assert_one_shape(
                "SELECT WHERE @",
                [2, 3, 6].map(|steps| nested("x", term, joiner, steps)),
            );
        }
    }
}

#[test]
fn a_union_is_one_shape_from_two_arms_up() {
    for place in QUERIES {
        for arm in ARMS {
            for joiner in [" UNION ", " UNION ALL "] {
                let flat = [2, 3, 7].map(|length| flat(arm, joiner, length));
                let nested = [2, 5].map(|steps| nested(arm, arm, joiner, steps));
                assert_one_shape(place, flat.into_iter().chain(nested));
            }
        }
    }
}

#[test]
fn a_chain_is_nested_to_any_depth() {
    for term in ["a = 1", "(a = 1)", "EXISTS (SELECT a FROM u ORDER BY 1)"] {
        let chains = [1, 63, 64, 65, 300, 5000].map(|steps| nested(term, term, " OR ", steps));
        assert_one_shape("SELECT WHERE (@) AND b = 2 ORDER BY 1", chains);
    }
}

#[test]
fn terms_are_alike_whatever_their_spelling_and_their_own_chains() {
    let terms = [
        "(t.a IN (1) OR t.a IN (2)) AND CASE WHEN b = 1 THEN 2 END",
        r#"("t"."a" in (1, 2) or T.A IN (3) OR t . a IN (NULL))AND case when b=-1 then 2 when b=3 then 4 end"#,
        "((t.a IN ($1) /* x */ OR t.a IN (2)) OR t.a IN (3)) and CASE WHEN b = '' THEN 2 END",
    ];
    let mut random = StdRng::seed_from_u64(1);
    let fingerprints = (2..60).map(|length| {
        let terms =
            Vec::from_iter((0..length / 8 + 2).map(|_| *terms.choose(&mut random).unwrap()));
        fingerprint(&format!("SELECT WHERE {}", terms.join(" OR ")))
    });
    assert_eq!(fingerprints.collect::<HashSet<_>>().len(), 1);
}

#[test]
fn terms_that_take_turns_make_a_bounded_number_of_shapes() {
    let words = [2, 3, 9].map(|words| flat("a LIKE 'x' OR b LIKE 'x'", " OR ", words));
    assert_one_shape("SELECT WHERE @", words);

    let mut random = StdRng::seed_from_u64(2);
    for (place, terms, joiner, most) in [
        ("SELECT WHERE @", ["a = 1 AND b = 2", "a = 1 AND b IS NULL"], " OR ", 18),
        ("SELECT WHERE @", ["(a = 1)", "(a IS NULL)"], " OR ", 8),
        ("INSERT INTO t VALUES @", ["(1, now())", "(2, NULL)"], ", ", 8),
        ("SELECT a IN (@)", ["lower('x')", "NULL"], ", ", 18),
    ] {
        let fingerprints = (0..500).map(|_| {
            let length = random.random_range(1..30);
            let terms = Vec::from_iter((0..length).map(|_| *terms.choose(&mut random).unwrap()));
            fingerprint(&place.replace('@', &terms.join(joiner)))
        });
        let shapes = fingerprints.collect::<HashSet<_>>().len();
        assert!(shapes <= most, "{shapes} shapes of {terms:?}");
    }
}

#[test]
fn what_is_not_a_repeat_counts() {
    let statements = [
        "SELECT WHERE a = 1 OR a = 2",
        "SELECT WHERE a = 1 OR a = 2 OR a = 3 AND b",
        "SELECT WHERE a = 1 OR a = 2 OR a = 3 + 4",
        "SELECT WHERE a = 1 OR a = 2 OR NOT a = 3",
        "SELECT WHERE NOT (a = 1 OR a = 2) OR a = 3",
        "SELECT WHERE NOT (a = 1 OR a = 2)",
        "SELECT WHERE (a = 1 OR a = 2) AND a = 3",
        "SELECT WHERE (a = 1 AND a = 2) OR a = 3",
        "SELECT WHERE (a = 1 OR a = 2) IS NULL OR a = 3",
        "SELECT WHERE (a = 1 OR a = 2) IS NULL",
        "SELECT WHERE a BETWEEN b AND b AND b",
        "SELECT WHERE a BETWEEN b AND b AND b AND b",
        "SELECT a, a",
        "SELECT a, a, a",
        "SELECT x IN (SELECT a, a, a, a)",
        "SELECT x IN (SELECT a, a, a)",
        "SELECT a UNION SELECT a",
        "SELECT a UNION SELECT a UNION ALL SELECT a",
        "SELECT a UNION SELECT a EXCEPT SELECT a",
        "SELECT a UNION SELECT a INTERSECT SELECT a",
        "SELECT a UNION SELECT a UNION SELECT a WHERE b",
        "(SELECT a UNION SELECT a LIMIT 1) UNION SELECT a",
        "SELECT a UNION SELECT a LIMIT 1",
        "SELECT a EXCEPT SELECT a",
        "SELECT a EXCEPT SELECT a EXCEPT SELECT a",
    ];
    let mut old = Normalizer::new(Folding::default().with_version(FingerprintVersion::V1));
    for sql in statements {
        assert_eq!(Some(scan(sql)), old.scan(sql.as_bytes(), Dialect::default()), "{}", text(sql));
    }
}

#[test]
fn a_comment_in_a_dropped_term_is_still_found() {
    let sql = "SELECT WHERE a = 1 OR a = 2 OR /*job:x*/ a = 3; SELECT 1";
    let statement = scan(sql);
    assert_eq!((statement.first_comment, Some(statement.end - 1)), (sql.find('/'), sql.find(';')));
}

/// The text always follows the chains, while a scan does so only if its filter says to.
#[test]
fn random_conditions_have_the_fingerprint_of_their_text() {
    fn condition(random: &mut StdRng, depth: u32) -> String {
        let mut sql = String::new();
        for index in 0..random.random_range(1..5) {
            if index > 0 {
                sql += [" OR ", " OR ", " AND "].choose(random).unwrap();
            }
            sql += &match random.random_range(0..6) {
                0 | 1 if depth > 0 => format!("({})", condition(random, depth - 1)),
                _ => ["a = 1", "a = 1", "(a = 1)", "b", "TRUE", "1 < 2"]
                    .choose(random)
                    .unwrap()
                    .to_string(),
            };
        }
        sql
    }
    let mut random = StdRng::seed_from_u64(3);
    let mut old = Normalizer::new(Folding::default().with_version(FingerprintVersion::V1));
    for _ in 0..3000 {
        let sql = format!("SELECT WHERE {}", condition(&mut random, 3));
        let shown = text(&sql);
        let of_text = old.scan(shown.as_bytes(), Dialect::default()).unwrap().fingerprint;
        assert_eq!(fingerprint(&sql), of_text, "{sql}\n{shown}");
        assert_eq!(fingerprint(&shown), of_text, "{sql}\n{shown}");
    }
}
