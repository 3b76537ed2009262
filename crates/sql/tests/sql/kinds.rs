//! What a session's observer learns from a statement.

use pgtally_sql::{Dialect, Kind, Normalizer, identifier};

use crate::{scan, split};

#[test]
fn the_main_verb_decides() {
    let set = |changes_dialect| Kind::Set { changes_dialect };
    for (kind, statements) in [
        (
            Kind::Select,
            &[
                "TABLE t",
                "VALUES (1)",
                "((SELECT 1))",
                "WITH d AS (DELETE FROM t) SELECT 1 FOR UPDATE OF t",
                "WITH update AS (SELECT 1) (SELECT 2)",
            ][..],
        ),
        (
            Kind::Write,
            &[
                "MERGE INTO t",
                "WITH s AS (SELECT 1) INSERT INTO t SELECT 1",
                "WITH RECURSIVE s AS (TABLE t) CYCLE a SET b USING c UPDATE t SET a = 1",
            ],
        ),
        (Kind::Begin, &["BEGIN", "start transaction read only"]),
        (Kind::Savepoint, &["SAVEPOINT s"]),
        (
            Kind::EndTransaction,
            &["COMMIT AND CHAIN", "END", "ROLLBACK WORK", "ABORT", "PREPARE TRANSACTION 'x'"],
        ),
        (Kind::DiscardAll, &["DISCARD ALL"]),
        (Kind::Deallocate { name: None }, &["DEALLOCATE ALL", "DEALLOCATE PREPARE ALL"]),
        (Kind::Close { name: None }, &["CLOSE ALL"]),
        (set(false), &["SET a = 1", "RESET ROLE", "SET TRANSACTION READ ONLY"]),
        (
            set(true),
            &[
                "SET NAMES 'GBK'",
                "RESET ALL",
                "SET LOCAL \"Client_Encoding\" TO x",
                "reset standard_conforming_strings",
            ],
        ),
        (
            Kind::Utility,
            &[
                "ROLLBACK TO s",
                "COMMIT PREPARED 'x'",
                "EXPLAIN EXECUTE p",
                "DISCARD PLANS",
                "PREPARE p",
                "SELEC 1",
                "CALL p()",
            ],
        ),
    ] {
        statements.iter().for_each(|sql| assert_eq!(scan(sql).kind, kind, "{sql}"));
    }
}

#[test]
fn names_and_bodies_are_located() {
    assert_eq!(
        scan(r#"PREPARE "P" (int) AS SELECT 1"#).kind,
        Kind::Prepare { name: 8..11, body: 21 }
    );
    assert_eq!(
        scan("PREPARE transaction AS TABLE t").kind,
        Kind::Prepare { name: 8..19, body: 23 }
    );
    assert_eq!(scan("; EXECUTE p(1)").kind, Kind::Execute { name: 10..11 });
    assert_eq!(scan("DEALLOCATE PREPARE p").kind, Kind::Deallocate { name: Some(19..20) });
    assert_eq!(
        scan("DECLARE c CURSOR WITH HOLD FOR TABLE t").kind,
        Kind::Declare { name: 8..9, body: 31, hold: true }
    );
    assert_eq!(
        scan("DECLARE c CURSOR WITHOUT HOLD FOR TABLE t").kind,
        Kind::Declare { name: 8..9, body: 34, hold: false }
    );
    assert_eq!(scan("MOVE BACKWARD 2 IN c;").kind, Kind::Fetch { name: 19..20 });
    assert_eq!(scan("CLOSE c").kind, Kind::Close { name: Some(6..7) });
}

#[test]
fn a_statement_knows_its_extent_and_its_comments() {
    let extent = |sql| {
        let statement = scan(sql);
        (statement.start, statement.end, statement.first_comment.is_some())
    };
    assert_eq!(extent(" ; END ; /* next */ END"), (3, 8, false));
    assert_eq!(extent("/**/ END -- last"), (5, 16, true));
    assert_eq!(extent("SELECT 1 IN (1, /**/ 2);"), (0, 24, true));
    assert_eq!(extent("SELECT '/**/'"), (0, 13, false));
}

#[test]
fn only_a_routine_has_a_body() {
    let count = |sql: &str| split(sql.as_bytes(), Dialect::default()).len();
    assert_eq!(count("SELECT begin atomic FROM t; SELECT 1"), 2);
    assert_eq!(count("CREATE FUNCTION f() BEGIN ATOMIC END; SELECT 1"), 2);
    assert_eq!(
        count(
            "CREATE FUNCTION f() BEGIN ATOMIC SELECT 1 AS end; SELECT 2 end; SELECT 3 case; END; END"
        ),
        2
    );
    assert_eq!(count("SELECT 1 case; SELECT 2); SELECT 3"), 3);
}

#[test]
fn an_identifier_is_cut_between_characters() {
    let mut name = b"old".to_vec();
    identifier(format!("{}é", "A".repeat(62)).as_bytes(), Dialect::default(), &mut name);
    assert_eq!(name, b"a".repeat(62));
}

#[test]
fn a_rejected_statement_stops_before_its_first_string_or_the_error() {
    for (sql, offset, expected) in [
        ("SELECT 1, 'it's zq'", Some(14), "SELECT $1,"),
        ("SELECT a, $$b$$ zq", None, "SELECT a,"),
        ("ALTER USER r IDENTIFIED BY zq", Some(13), "ALTER USER r"),
        ("SELECT zq_long_word", Some(10), "SELECT"),
        ("SELECT 1 +", Some(10), "SELECT $1 +"),
        ("SELECT a; zq", Some(99), "SELECT a"),
    ] {
        let (fingerprint, text) =
            Normalizer::default().rejected(sql.as_bytes(), Dialect::default(), offset);
        assert_eq!((fingerprint, text.as_str()), (crate::fingerprint(expected), expected));
    }
    assert_eq!(
        Normalizer::default().rejected(b"zq", Dialect::default(), Some(0)).1,
        "/* syntax error */"
    );
}
