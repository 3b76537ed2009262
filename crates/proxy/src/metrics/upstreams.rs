//! The series of connections and traffic, one set for each upstream.

use pgtally_observe::Summary;
use prometheus::proto::MetricFamily;

use super::family::{Labels, counter, gauge};
use crate::settings::ProxySettings;

pub(super) fn families(summaries: &[Summary], proxies: &[ProxySettings]) -> Vec<MetricFamily> {
    let each = |figure: fn(&Summary) -> f64| {
        summaries.iter().map(move |s| (labels(&s.upstream), figure(s)))
    };
    let by = |label, figures: fn(&Summary) -> Vec<(&str, u64)>| {
        summaries.iter().flat_map(move |summary| {
            figures(summary).into_iter().map(move |(value, count)| {
                (vec![("upstream", &*summary.upstream), (label, value)], count as f64)
            })
        })
    };
    vec![
        gauge(
            "pgtally_connections",
            "Open client connections.",
            by("state", |s| {
                s.connections.iter().map(|(state, &count)| (state.name(), count)).collect()
            }),
        ),
        gauge(
            "pgtally_max_connections",
            "The limit on client connections.",
            proxies.iter().map(|proxy| (labels(&proxy.name), proxy.max_connections as f64)),
        ),
        gauge(
            "pgtally_oldest_statement_seconds",
            "The age of the oldest running statement.",
            each(|s| s.oldest_statement.as_secs_f64()),
        ),
        gauge(
            "pgtally_oldest_transaction_seconds",
            "The age of the oldest open transaction.",
            each(|s| s.oldest_transaction.as_secs_f64()),
        ),
        counter(
            "pgtally_unobserved_connections_total",
            "Connections whose statistics stopped while their traffic went on.",
            each(|s| s.traffic.unobserved_connections as f64),
        ),
        counter(
            "pgtally_transactions_total",
            "Transactions that ended.",
            by("outcome", |s| {
                vec![("commit", s.traffic.commits), ("rollback", s.traffic.rollbacks)]
            }),
        ),
        counter(
            "pgtally_bytes_total",
            "Bytes relayed.",
            by("from", |s| vec![("client", s.traffic.bytes[0]), ("server", s.traffic.bytes[1])]),
        ),
        counter(
            "pgtally_logins_total",
            "Attempts to log in.",
            by("outcome", |s| {
                s.logins.iter().map(|(outcome, &count)| (&**outcome, count)).collect()
            }),
        ),
        counter(
            "pgtally_cancel_requests_total",
            "Cancel requests passed on.",
            summaries.iter().filter_map(|s| Some((labels(&s.upstream), s.cancel_requests? as f64))),
        ),
    ]
}

fn labels(upstream: &str) -> Labels<'_> {
    vec![("upstream", upstream)]
}
