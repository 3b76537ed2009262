//! The report for a spreadsheet: a statement per record, with the API's field names.

use anyhow::Result;
use serde_json::Value;

use super::selection::Selection;
use crate::escape;

const FIELDS: [&str; 27] = [
    "upstream",
    "database",
    "user",
    "fingerprint",
    "query",
    "calls",
    "rows",
    "errors",
    "errors_by_sqlstate",
    "total_ms",
    "mean_ms",
    "min_ms",
    "max_ms",
    "stddev_ms",
    "p50_ms",
    "p95_ms",
    "p99_ms",
    "plan_ms",
    "idle_in_transaction_ms",
    "bytes_in",
    "bytes_out",
    "recorded",
    "estimated",
    "shared_time_calls",
    "truncated",
    "first_seen",
    "last_seen",
];

pub fn render(selection: &Selection) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(FIELDS)?;
    let mut write = |record: Value| writer.write_record(FIELDS.map(|name| field(&record[name])));
    for statement in &selection.statements {
        write(serde_json::to_value(statement)?)?;
    }
    if selection.other.calls > 0 {
        let mut other = serde_json::to_value(&selection.other)?;
        other["fingerprint"] = "other".into();
        write(other)?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn field(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => escape::spreadsheet(text),
        Value::Object(counts) => {
            let counts: Vec<_> = counts.iter().map(|(code, n)| format!("{code}={n}")).collect();
            escape::spreadsheet(&counts.join(" "))
        }
        number => number.to_string(),
    }
}
