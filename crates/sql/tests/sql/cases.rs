//! The rules by example. The cases in `data/cases.jsonl` are model-labelled.

use std::collections::HashSet;

use pgtally_sql::Dialect;
use serde_json::Value;

use crate::{fingerprint, split, text};

pub fn cases() -> impl Iterator<Item = Value> {
    include_str!("data/cases.jsonl").lines().map(|line| serde_json::from_str(line).unwrap())
}

pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(values) => values.iter().flat_map(Value::as_str).collect(),
        value => vec![value.as_str().unwrap()],
    }
}

#[test]
fn every_case_holds() {
    let mut failures = Vec::new();
    for case in cases() {
        let statements = strings(&case["sql"]);
        let distinct = statements.iter().map(|sql| fingerprint(sql));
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
