//! The series of statements and their callers.

use pgtally_stats::{CallerSeries, DURATION_BUCKETS, Series, StatementSeries};
use prometheus::proto::MetricFamily;

use super::family::{Labels, Observations, counter, gauge, histogram};
use crate::escape::printable;

pub(super) fn families(series: &Series) -> Vec<MetricFamily> {
    let each = |figure: fn(&StatementSeries) -> f64| {
        series.statements.iter().map(move |s| (labels(s), figure(s)))
    };
    let each_caller = |figure: fn(&CallerSeries) -> f64| {
        series.callers.iter().map(move |c| (caller_labels(c), figure(c)))
    };
    let errors = series.statements.iter().flat_map(|statement| {
        statement.errors.iter().map(|(sqlstate, count)| {
            let mut labels = labels(statement);
            labels.push(("sqlstate", sqlstate));
            (labels, *count as f64)
        })
    });
    let durations = series.statements.iter().map(|s| {
        let cumulative = s.buckets.as_deref().unwrap_or_default();
        (labels(s), Observations { count: s.calls, sum: s.seconds, cumulative })
    });
    let texts: Vec<_> =
        series.info.iter().map(|(id, text)| (id.to_string(), printable(text))).collect();
    let info = texts.iter().map(|(id, text)| (vec![("fingerprint", &**id), ("query", text)], 1.0));
    let totals =
        series.totals.iter().map(|(name, calls)| (vec![("upstream", &**name)], *calls as f64));
    vec![
        counter(
            "pgtally_statement_calls_total",
            "Calls, failed ones included.",
            each(|s| s.calls as f64),
        ),
        counter(
            "pgtally_statement_rows_total",
            "Rows returned or changed.",
            each(|s| s.rows as f64),
        ),
        counter("pgtally_statement_errors_total", "Failed calls by SQLSTATE.", errors),
        histogram(
            "pgtally_statement_duration_seconds",
            "Time from a request's arrival to its completion.",
            &DURATION_BUCKETS,
            durations,
        ),
        counter(
            "pgtally_statement_idle_in_transaction_seconds_total",
            "Time that transactions sat idle after this statement.",
            each(|s| s.idle_in_transaction_seconds),
        ),
        gauge("pgtally_statement_info", "The normalised text of a fingerprint.", info),
        counter(
            "pgtally_caller_calls_total",
            "Calls by application and tags.",
            each_caller(|c| c.calls),
        ),
        counter(
            "pgtally_caller_seconds_total",
            "Time by application and tags.",
            each_caller(|c| c.seconds),
        ),
        counter("pgtally_statements_total", "Calls of all statements.", totals),
        gauge("pgtally_entries", "Entries kept.", [(vec![], series.entries as f64)]),
        gauge("pgtally_text_bytes", "Statement text kept.", [(vec![], series.text_bytes as f64)]),
        counter(
            "pgtally_evictions_total",
            "Entries that were added to other.",
            [(vec![], series.evictions as f64)],
        ),
    ]
}

fn labels(statement: &StatementSeries) -> Labels<'_> {
    vec![
        ("upstream", &statement.upstream),
        ("database", &statement.database),
        ("user", &statement.user),
        ("fingerprint", &statement.fingerprint),
    ]
}

fn caller_labels(caller: &CallerSeries) -> Labels<'_> {
    vec![
        ("upstream", &caller.upstream),
        ("fingerprint", &caller.fingerprint),
        ("application", &caller.application),
        ("tags", &caller.tags),
    ]
}
