//! The rules by example. The cases in `data` are model-labelled.

use std::collections::HashSet;

use pgtally_sql::{Dialect, Folding, Normalizer};
use serde_json::Value;

use crate::{fingerprint, split, text};

/// Each line is a statement and its text, or only a statement that is its own text.
pub fn texts() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("data/texts.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once("  =>  ").unwrap_or((line, line)))
}

/// Every statement of both files.
pub fn statements() -> Vec<String> {
    let cases = Vec::from_iter(cases().filter(|case| case["kind"] != "split"));
    let statements = cases.iter().flat_map(|case| strings(&case["sql"]));
    statements.chain(texts().map(|(sql, _)| -> &str { sql })).map(String::from).collect()
}

fn cases() -> impl Iterator<Item = Value> {
    include_str!("data/cases.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(values) => values.iter().flat_map(Value::as_str).collect(),
        value => vec![value.as_str().unwrap()],
    }
}

/// What the options of `pgtally normalize` ask for.
fn folding(options: &Value) -> Folding {
    match options.as_array().map(|_| strings(options)).as_deref() {
        None => Folding::default(),
        Some(["--fold-numbered-names"]) => Folding::new(true, &[]).unwrap(),
        Some(["--fold-names", pattern]) => Folding::new(false, &[(*pattern).into()]).unwrap(),
        Some(other) => panic!("unknown options {other:?}"),
    }
}

#[test]
fn every_case_holds() {
    let mut failures = Vec::new();
    for case in cases() {
        let statements = strings(&case["sql"]);
        let mut normalizer = Normalizer::new(folding(&case["args"]));
        let distinct = statements
            .iter()
            .map(|sql| normalizer.scan(sql.as_bytes(), Dialect::default()).unwrap().fingerprint);
        let texts = || split(statements[0].as_bytes(), Dialect::default());
        let holds = match case["kind"].as_str().unwrap() {
            "same" => distinct.collect::<HashSet<_>>().len() == 1,
            "different" => distinct.collect::<HashSet<_>>().len() == statements.len(),
            "text" => case["text"] == text(statements[0]),
            "secret" => {
                strings(&case["secrets"]).iter().all(|secret| !texts().concat().contains(secret))
            }
            "split" => case["count"] == texts().len(),
            kind => panic!("unknown kind {kind}"),
        };
        if !holds {
            let texts = Vec::from_iter(statements.iter().map(|sql| text(sql)));
            failures.push(format!("{}: {texts:#?}", case["id"]));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_text_is_as_listed() {
    let wrong = texts().filter(|&(sql, expected)| text(sql) != expected);
    let wrong = Vec::from_iter(wrong.map(|(sql, _)| format!("{sql}  =>  {}", text(sql))));
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn statements_share_a_fingerprint_exactly_when_their_texts_differ_only_in_spelling() {
    let bare = |text: &str| text.to_lowercase().replace(" to $", "=$").replace([' ', '"'], "");
    let all = Vec::from_iter(texts().map(|(sql, text)| (sql, fingerprint(sql), bare(text))));
    for (sql, fingerprint, text) in &all {
        for (other, others_fingerprint, others_text) in &all {
            assert_eq!(fingerprint == others_fingerprint, text == others_text, "{sql} and {other}");
        }
    }
}

#[test]
fn a_text_has_the_fingerprint_of_its_statement() {
    for (sql, text) in texts() {
        assert_eq!(fingerprint(sql), fingerprint(text), "{sql}");
    }
}

#[test]
fn quotes_count_only_where_they_change_the_meaning() {
    for (one, other, same) in [
        (
            r#"SELECT "left"(a, 1), "position", "time" FROM t"#,
            "SELECT left(a, 1), position, time FROM t",
            true,
        ),
        (r#"SELECT 1 AS "order", t."user" FROM t"#, "SELECT 1 AS order, t.user FROM t", true),
        (r#"SELECT U&"d!0061y!+01F600" UESCAPE '!'"#, r#"SELECT U&"day\D83D\DE00""#, true),
        (r#"SELECT U&"d\0061y\+01F600""#, "SELECT DAY😀", true),
        (r#"SELECT a::"numeric"(10, 2)"#, "SELECT a::numeric(10, 2)", true),
        (r#"SELECT a::"char""#, "SELECT a::char", false),
        (r#"SELECT * FROM a "left" JOIN b ON c"#, "SELECT * FROM a LEFT JOIN b ON c", false),
        ("SELECT É", "SELECT é", false),
    ] {
        assert_eq!(fingerprint(one) == fingerprint(other), same, "{one}");
    }
}

#[test]
fn the_modifiers_of_an_unknown_type_count_but_do_not_show() {
    assert_eq!(text("SELECT a::cents(4711)"), "SELECT a::cents($1)");
    assert_ne!(fingerprint("SELECT a::cents(4711)"), fingerprint("SELECT a::cents(4712)"));
}
