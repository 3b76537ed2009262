//! What is published of a statement that was not parsed, or whose dialect is in doubt.

use pgtally_session::{Budgets, Settings};

use crate::pair::*;

/// Valid with backslash escapes and without, and `secret` is a value only with them.
const IN_DOUBT: &str = r"SELECT a, 'b\' AS secret -- '";
const STANDARD: &str = "standard_conforming_strings";
const LATER: u64 = 1 << 40;

fn reporting(standard: &str) -> Pair {
    let settings = Settings { tags: vec!["route".to_owned()], ..Settings::default() };
    let mut pair = Pair::with(settings, Budgets::default());
    pair.server(0, &[&setting("client_encoding", "UTF8"), &setting(STANDARD, standard), IDLE]);
    pair
}

fn selected() -> Vec<u8> {
    complete("SELECT 1")
}

#[test]
fn only_errors_that_follow_the_parse_prove_it() {
    let proofs =
        ["C23505", "C40P01", "C42703", "C42P20", "C22012", "C22P02", "C25P02", "C55P03", "C57014"];
    let others = ["C22021", "C22023", "C22025", "C22P06", "C08P01", "C42P20 P30", "VFATAL C40001"];
    for (errors, shown) in [(&proofs[..], "SELECT a, $1 FROM t"), (&others, "SELECT a,")] {
        for fields in errors {
            let mut pair = Pair::new();
            pair.ask("SELECT a, 'b' FROM t", &[&error(fields)]);
            assert_eq!(pair.calls(), [shown], "{fields}");
        }
    }
}

#[test]
fn a_failed_statement_with_a_stray_quote_is_cut_whatever_the_error() {
    for sql in ["SELECT 'O'Brien, D'Arcy'", "SELECT 'the dogs' bowl'"] {
        for fields in ["C42704", "C57014"] {
            let mut pair = Pair::new();
            pair.ask(sql, &[&error(fields)]);
            assert_eq!(pair.calls(), ["SELECT"]);
        }
    }
}

#[test]
fn a_waiting_statement_is_whole_once_any_thread_has_seen_it_parsed() {
    let budgets = Budgets::default();
    let [mut first, mut second] =
        [(); 2].map(|()| Pair::with(Settings::default(), budgets.clone()));
    first.client(0, &[&query("UPDATE t SET a = 'b' WHERE c")]);
    assert_eq!(first.running(LATER).unwrap(), "UPDATE t SET a =");
    let [waiting] = &first.session.waiting(LATER, &mut first.context)[..] else { panic!() };
    assert_eq!(&*waiting.whole.text, "UPDATE t SET a = $1 WHERE c");

    second.ask("UPDATE t SET a = 'z' WHERE c", &[&complete("UPDATE 1")]);
    assert_eq!(first.running(1).unwrap(), "UPDATE t SET a = $1 WHERE c");
}

#[test]
fn the_cut_is_at_the_first_string_of_the_whole_message() {
    let mut pair = Pair::new();
    pair.client(0, &[&query("SET a = 'dogs'; call secret tomorrow")]);
    assert_eq!(pair.running(LATER).unwrap(), "(statement hidden: it may be part of a value)");
    pair.server(1, &[&error("C42601 P29"), IDLE]);
    assert_eq!(pair.calls(), ["/* syntax error */"]);
}

#[test]
fn no_tag_is_read_past_a_cut() {
    let mut pair = reporting("on");
    pair.ask("/*route=a*/ SELECT 'b' /*route=secret*/ 'c'", &[&error("C22021")]);
    pair.ask("SELECT 'dogs' /*route=secret*/ FROM t", &[&error("C22021")]);
    pair.ask("SELECT 'dogs'", &[&selected()]);
    pair.ask("SELECT 'dogs' /*route=secret*/; the cats' x'", &[&error("C22021")]);
    pair.ask(r"SELECT 'it\'s /*route=secret*/ o\'k'", &[&selected()]);
    assert_eq!(pair.calls(), ["SELECT [route=a]", "SELECT", "SELECT $1", "SELECT $1", "SELECT $1"]);
}

#[test]
fn a_text_that_only_one_dialect_accepts_needs_no_report() {
    let mut pair = Pair::new();
    pair.ask(r"SELECT 'O\'Brien', 'secret', 'x', 'D\'Arcy'", &[&selected()]);
    pair.ask(r"SELECT 'C:\' AS a, 'secret' AS b WHERE c LIKE $1 ESCAPE '\'", &[&selected()]);
    let path = "SELECT $1 AS a, $2 AS b WHERE c LIKE $3 ESCAPE $4";
    assert_eq!(pair.calls(), ["SELECT $1, $2, $3, $4", path]);
}

#[test]
fn a_text_in_doubt_is_whole_only_in_a_dialect_that_is_known_and_confirmed() {
    let shown = |mut pair: Pair, after: &[u8]| {
        pair.client(0, &[&query(&format!("{IN_DOUBT}\n; TABLE t"))]);
        pair.server(1, &[&selected(), &selected()]);
        pair.server(2, &[after, IDLE]);
        pair.calls().remove(0)
    };
    for on in ["on", "true", "Y", "1"] {
        assert_eq!(shown(reporting(on), b""), "SELECT a, $1 AS secret");
    }
    assert_eq!(shown(reporting("of"), b""), "SELECT a, $1");
    let cut = "SELECT a, /* ... */";
    assert_eq!(shown(reporting("on"), &setting(STANDARD, "off")), cut, "the server was reloaded");
    assert_eq!(shown(reporting("o"), b""), cut);
    assert_eq!(shown(Pair::new(), b""), cut);
}

#[test]
fn a_text_in_doubt_is_not_proven_by_another_that_begins_alike() {
    let mut pair = reporting("on");
    pair.ask(r"SELECT a, 'b\' AS c -- '", &[&selected()]);
    for fields in ["C22021", "C42601"] {
        pair.ask(IN_DOUBT, &[&error(fields)]);
    }
    assert_eq!(pair.calls(), ["SELECT a, $1 AS c", "SELECT a,", "SELECT a,"]);
}

#[test]
fn no_value_shows_wherever_reading_stops() {
    for (standard, sql) in [
        ("on", r"SELECT 'C:\', 'secret', $1, $tag$x$tag$ /* c */, U&'d', E'\''"),
        ("off", r"SELECT 'a\' secret', $1, $tag$x$tag$ /* c */, 'b\''"),
    ] {
        for max_observed_bytes in 0..sql.len() {
            let settings = Settings { max_observed_bytes, ..Settings::default() };
            let mut pair = Pair::with(settings, Budgets::default());
            let reports = [setting("client_encoding", "UTF8"), setting(STANDARD, standard)];
            pair.server(0, &[&reports.concat(), IDLE]);
            pair.ask(sql, &[&selected()]);
            let shown = pair.calls().remove(0);
            assert!(!shown.contains("secret"), "{shown} of {}", &sql[..max_observed_bytes]);
        }
    }
}

#[test]
fn any_statement_of_a_pipeline_but_begin_and_savepoint_may_change_the_dialect() {
    let (whole, cut) = ("SELECT a, $1 AS secret", "SELECT a, /* ... */");
    for (before, shown) in
        [("BEGIN", whole), ("SAVEPOINT $1", whole), ("CALL p()", cut), ("TABLE t", cut)]
    {
        let mut pair = reporting("on");
        pair.client(0, &[&extended(before), &extended(IN_DOUBT), SYNC]);
        pair.server(1, &[PARSED, BOUND, &complete("DONE"), PARSED, BOUND, &selected(), IDLE]);
        assert_eq!(pair.calls(), [before, shown]);
    }
}

#[test]
fn a_prepared_text_in_doubt_stays_as_its_ready_for_query_left_it() {
    for (after, shown) in
        [(vec![], "SELECT a, $1 AS secret"), (setting(STANDARD, "off"), "SELECT a, /* ... */")]
    {
        let mut pair = reporting("on");
        pair.ask(&format!("PREPARE s AS {IN_DOUBT}"), &[&complete("PREPARE"), &after]);
        pair.ask("EXECUTE s", &[&selected()]);
        let calls = pair.calls();
        assert_eq!((calls[0].contains("secret"), &*calls[1]), (shown.contains("secret"), shown));
        assert_eq!(pair.running(0).unwrap(), shown);
    }
}

#[test]
fn a_reader_is_shown_only_the_start_of_a_long_statement_that_waits() {
    let long = format!("SELECT {} secret", "1 + ".repeat(20_000));
    for request in [query(&long), [extended("BEGIN"), extended(&long), SYNC.to_vec()].concat()] {
        let mut pair = Pair::new();
        pair.client(0, &[&request]);
        let shown = pair.running(LATER).unwrap();
        assert!(shown.starts_with("SELECT $1 + $2") && !shown.contains("secret"), "{shown}");
    }
}
