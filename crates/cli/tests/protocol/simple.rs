//! The simple Query: splitting, and who is blamed for an error.

use pgtally_testkit::{Batch, Script, Startup};

use crate::ledger::Ledger;
use crate::rig::{Rig, everywhere, on_newest};

const SELECT: &str = "SELECT id FROM items";
const UPDATE: &str = "UPDATE items SET id = id WHERE id <= 3";
const DIVIDE: &str = "SELECT 1 / (id - id) FROM items";

#[test]
fn each_statement_of_a_query_is_a_call_with_its_own_rows() {
    everywhere(|rig| {
        let insert = "INSERT INTO items VALUES (11), (12)";
        let reply = rig.connect().query(format!("{SELECT}; {UPDATE}; {insert}; {SELECT};"));
        assert_eq!(reply.tags(), ["SELECT 10", "UPDATE 3", "INSERT 0 2", "SELECT 12"]);
        rig.expect(Ledger::new().ran(SELECT, 2, 22).ran(UPDATE, 1, 3).ran(insert, 1, 2));
    });
}

#[test]
fn rows_are_those_sent_where_the_tag_has_no_count() {
    everywhere(|rig| {
        let explain = "EXPLAIN SELECT id FROM items ORDER BY id";
        let reply = rig.connect().query(format!("SHOW port; {explain}"));
        assert_eq!(reply.tags(), ["SHOW", "EXPLAIN"]);
        let plan_lines = reply.rows().len() as u64 - 1;
        rig.expect(Ledger::new().ran("SHOW port", 1, 1).ran(explain, 1, plan_lines));
    });
}

#[test]
fn empty_statements_are_no_calls() {
    everywhere(|rig| {
        let mut client = rig.connect();
        for empty in ["", " ", ";;", "-- nothing", "/* nothing */ ; "] {
            assert_eq!(client.query(empty).kinds(), "IZ");
        }
        let reply = client.query(format!("; ;{UPDATE};; /* none */; {SELECT}; -- end"));
        assert_eq!(reply.tags(), ["UPDATE 3", "SELECT 10"]);
        rig.expect(Ledger::new().ran(UPDATE, 1, 3).ran(SELECT, 1, 10));
    });
}

#[test]
fn queries_sent_together_are_paired_in_order() {
    everywhere(|rig| {
        let mut client = rig.connect();
        client.send(Batch::new().query(SELECT).query(DIVIDE).query("").query(UPDATE));
        client.until_ready().ok();
        client.until_ready().fails("22012");
        client.until_ready().ok();
        client.until_ready().ok();
        rig.expect(Ledger::new().ran(SELECT, 1, 10).failed(DIVIDE, "22012").ran(UPDATE, 1, 3));
    });
}

#[test]
fn an_error_blames_the_statement_after_the_last_completion_and_ends_the_query() {
    everywhere(|rig| {
        rig.connect().try_query(format!("{UPDATE}; {DIVIDE}; {SELECT}")).fails("22012");
        rig.expect(Ledger::new().ran(UPDATE, 1, 3).failed(DIVIDE, "22012"));
    });
}

#[test]
fn an_error_without_a_completion_or_a_position_blames_the_first_statement() {
    everywhere(|rig| {
        let reply = rig.connect().try_query(format!("{DIVIDE}; {SELECT}")).fails("22012");
        assert_eq!(reply.error().unwrap().field(b'P'), None);
        rig.expect(Ledger::new().failed(DIVIDE, "22012"));
    });
}

#[test]
fn a_failed_statement_keeps_the_rows_it_sent() {
    everywhere(|rig| {
        let late = "SELECT 1 / (4 - id) FROM items";
        assert_eq!(rig.connect().try_query(late).fails("22012").rows().len(), 3);
        rig.expect(Ledger::new().failed(late, "22012").ran(late, 0, 3));
    });
}

#[test]
fn a_syntax_error_blames_the_statement_at_its_position() {
    everywhere(|rig| {
        let sql = format!("{SELECT}; DELETE FROM items WHERE AND hunter2; {UPDATE}");
        assert_eq!(rig.connect().try_query(sql).fails("42601").kinds(), "EZ");
        assert_only_rejected(rig, "DELETE FROM items WHERE");
    });
}

#[test]
fn a_syntax_error_in_a_value_belongs_to_a_statement_that_has_run() {
    on_newest(|rig| {
        let mut client = rig.connect();
        client.query("SELECT to_tsquery('a')");
        client.try_query("SELECT to_tsquery('a b')").fails("42601");
        let search = "SELECT to_tsquery($1)";
        rig.expect(Ledger::new().ran(search, 1, 1).failed(search, "42601"));
    });
}

#[test]
fn a_stray_quote_leaks_no_value() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let sql = "DELETE FROM items WHERE name = 'o'hunter2 and more'";
        client.try_query(sql).fails("42601");
        assert_only_rejected(rig, "DELETE FROM items WHERE name =");

        rig.reset();
        client.exchange(Batch::new().extended(sql, &[]).sync()).fails("42601");
        assert_only_rejected(rig, "DELETE FROM items WHERE name =");
    });
}

#[test]
fn a_position_counts_characters() {
    everywhere(|rig| {
        let sql = format!("SELECT /* {} */; DELETE FROM items WHERE AND hunter2", "語".repeat(40));
        // Nothing is converted for a client in SQL_ASCII, so the server still sees characters.
        for encoding in ["UTF8", "SQL_ASCII"] {
            rig.connect_with("client_encoding", encoding).try_query(&sql).fails("42601");
            assert_only_rejected(rig, "DELETE FROM items WHERE");
            rig.reset();
        }
    });
}

#[test]
fn a_position_counts_bytes_on_a_server_in_sql_ascii() {
    everywhere(|rig| {
        let database = format!("ascii_{}", rig.direct.backend_pid());
        rig.direct
            .query(format!("CREATE DATABASE {database} ENCODING SQL_ASCII TEMPLATE template0"));
        let text = "語".repeat(40);
        let sql =
            format!("SELECT /* {text} */; DELETE FROM items WHERE AND hunter2; SELECT '{text}'");
        // The server counts in its own encoding, whatever the client's is.
        for encoding in ["SQL_ASCII", "UTF8"] {
            let startup = Startup::new().parameter("database", &database);
            let startup = startup.parameter("client_encoding", encoding);
            Script::connect_with(rig.proxy.port(), &startup).try_query(&sql).fails("42601");
            assert_only_rejected(rig, "DELETE FROM items WHERE");
            rig.reset();
        }
    });
}

#[test]
fn other_rejections_of_the_whole_string_blame_by_position_or_the_first() {
    everywhere(|rig| {
        let mut client = rig.connect();
        let precision = "SELECT 1::float(99)";
        let reply = client.try_query(format!("{SELECT}; {precision}")).fails("22023");
        assert_eq!(reply.kinds(), "EZ");
        let invalid_utf8 = [UPDATE.as_bytes(), b"; SELECT '\xff'"].concat();
        assert_eq!(client.try_query(invalid_utf8).fails("22021").kinds(), "EZ");
        rig.expect(Ledger::new().failed(precision, "22023").failed(UPDATE, "22021"));
    });
}

#[test]
fn an_error_at_the_implicit_commit_belongs_to_the_last_statement() {
    everywhere(|rig| {
        let insert = "INSERT INTO deferred VALUES (1)";
        let reply = rig.connect().try_query(format!("{insert}; {UPDATE}")).fails("23505");
        assert_eq!(reply.kinds(), "CEZ");
        rig.expect(Ledger::new().ran(insert, 1, 1).failed(UPDATE, "23505"));
    });
}

#[test]
fn semicolons_in_strings_names_comments_and_parentheses_do_not_split() {
    everywhere(|rig| {
        let quoted = r#"SELECT ';', E'\';', $x$;$x$ AS "a;b" /* ; /* ; */ ; */ -- ;
            FROM items"#;
        let rule = "CREATE RULE twice AS ON DELETE TO deferred DO ALSO (SELECT 1; NOTIFY gone)";
        let reply = rig.connect().query(format!("{quoted}; {rule}; {UPDATE}"));
        assert_eq!(reply.tags(), ["SELECT 10", "CREATE RULE", "UPDATE 3"]);
        rig.expect(Ledger::new().ran(quoted, 1, 10).ran(rule, 1, 0).ran(UPDATE, 1, 3));
    });
}

#[test]
fn semicolons_in_an_atomic_body_do_not_split() {
    on_newest(|rig| {
        let function = "CREATE FUNCTION two() RETURNS int LANGUAGE sql \
                        BEGIN ATOMIC SELECT 1; SELECT CASE WHEN true THEN 2 END; END";
        let reply = rig.connect().query(format!("{function}; BEGIN; {UPDATE}; END"));
        assert_eq!(reply.tags(), ["CREATE FUNCTION", "BEGIN", "UPDATE 3", "COMMIT"]);
        let ledger = Ledger::new().ran(function, 1, 0).ran(UPDATE, 1, 3);
        rig.expect(ledger.ran("BEGIN", 1, 0).ran("END", 1, 0));
    });
}

#[test]
fn splitting_follows_the_session_s_encoding_and_string_syntax() {
    everywhere(|rig| {
        // The second byte of this character is a backslash's.
        let sjis = [&b"SELECT E'\x95\x5c'; "[..], UPDATE.as_bytes()].concat();
        assert_eq!(rig.connect_with("client_encoding", "SJIS").query(sjis).tags().len(), 2);

        let mut client = rig.connect();
        let set = "SET standard_conforming_strings = off";
        client.query(set);
        assert_eq!(client.query(format!(r"SELECT '\'; hunter2'; {UPDATE}")).tags().len(), 2);
        rig.expect(Ledger::new().ran(set, 1, 0).ran("SELECT ''", 2, 2).ran(UPDATE, 2, 6));
    });
}

#[test]
fn no_value_leaks_before_a_new_string_syntax_is_reported() {
    everywhere(|rig| {
        let batch = Batch::new().extended("BEGIN", &[]);
        let batch = batch.extended("SET LOCAL standard_conforming_strings = off", &[]);
        let batch = batch.extended(r"SELECT 'a\' hunter2 \''", &[]).extended("COMMIT", &[]);
        assert_eq!(rig.connect().exchange(batch.sync()).ok().value(), "a' hunter2 '");
        assert_eq!(rig.proxy.metric("pgtally_statements_total", &[]), Some(4.0));
        assert!(!rig.proxy.get("/api/v1/snapshot").success().body.contains("hunter2"));
        rig.proxy.assert_all_observed();
    });
}

/// The one entry is a syntax error, whose text ends before the rest of the statement.
#[track_caller]
fn assert_only_rejected(rig: &Rig, start: &str) {
    let entries = rig.proxy.statements();
    let [entry] = &entries[..] else { panic!("{entries:#?}") };
    let text = entry["query"].as_str().unwrap();
    assert!(text.starts_with(start) && !text.contains("hunter2"), "{text}");
    assert_eq!((&entry["calls"], &entry["errors_by_sqlstate"]["42601"]), (&1.into(), &1.into()));
    rig.proxy.assert_all_observed();
}
