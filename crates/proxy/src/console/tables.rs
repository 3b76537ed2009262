//! What the SHOW commands answer.

use std::sync::Arc;

use pgtally_history::Incident;
use pgtally_observe::Activity;
use pgtally_stats::internal::{CallerSum, Finding, Transaction};
use pgtally_stats::{Snapshot, Statement, Totals};
use pgwire::api::Type;
use pgwire::api::results::{DataRowEncoder, FieldFormat, FieldInfo, QueryResponse};

use super::command::HELP;
use crate::escape::printable;
use crate::settings::Setting;

/// The entries, and then `other` if anything was evicted.
pub(super) fn statements(snapshot: &Snapshot) -> QueryResponse {
    enum Row {
        Entry(Box<Statement>),
        Other(Totals),
    }
    /// A figure that both kinds of row have, or that only entries have.
    macro_rules! of {
        ($row:ident . $field:ident) => {
            match $row {
                Row::Entry(entry) => entry.$field,
                Row::Other(totals) => totals.$field,
            }
        };
    }
    fn entry(row: &Row) -> Option<&Statement> {
        if let Row::Entry(entry) = row { Some(entry) } else { None }
    }

    let entries = snapshot.statements().into_iter().map(Box::new).map(Row::Entry);
    let other = Some(snapshot.other()).filter(|other| other.calls > 0).map(Row::Other);
    table(
        &entries.chain(other).collect::<Vec<_>>(),
        &[
            ("upstream", Type::TEXT, |r| text(&entry(r)?.upstream)),
            ("database", Type::TEXT, |r| text(&entry(r)?.database)),
            ("user", Type::TEXT, |r| text(&entry(r)?.user)),
            ("fingerprint", Type::TEXT, |r| {
                entry(r).map_or(text("other"), |e| plain(e.fingerprint))
            }),
            ("calls", Type::INT8, |r| plain(of!(r.calls))),
            ("rows", Type::INT8, |r| plain(of!(r.rows))),
            ("errors", Type::INT8, |r| plain(of!(r.errors))),
            ("total_ms", Type::FLOAT8, |r| millis(of!(r.total_ms))),
            ("mean_ms", Type::FLOAT8, |r| millis(entry(r)?.mean_ms)),
            ("p50_ms", Type::FLOAT8, |r| millis(entry(r)?.p50_ms)),
            ("p95_ms", Type::FLOAT8, |r| millis(entry(r)?.p95_ms)),
            ("p99_ms", Type::FLOAT8, |r| millis(entry(r)?.p99_ms)),
            ("max_ms", Type::FLOAT8, |r| millis(entry(r)?.max_ms)),
            ("idle_in_transaction_ms", Type::FLOAT8, |r| millis(of!(r.idle_in_transaction_ms))),
            ("estimated", Type::BOOL, |r| boolean(entry(r)?.estimated)),
            ("query", Type::TEXT, |r| text(&entry(r)?.query)),
        ],
    )
}

pub(super) fn callers(callers: &[CallerSum]) -> QueryResponse {
    table(
        callers,
        &[
            ("value", Type::TEXT, |c| text(&c.value)),
            ("calls", Type::INT8, |c| plain(c.calls)),
            ("rows", Type::INT8, |c| plain(c.rows)),
            ("errors", Type::INT8, |c| plain(c.errors)),
            ("total_ms", Type::FLOAT8, |c| millis(c.total_ms)),
            ("requests", Type::INT8, |c| plain(c.requests?)),
            ("calls_per_request", Type::FLOAT8, |c| millis(c.calls_per_request?)),
            ("ms_per_request", Type::FLOAT8, |c| millis(c.ms_per_request?)),
            ("inferred", Type::BOOL, |c| boolean(c.inferred)),
        ],
    )
}

pub(super) fn transactions(transactions: &[Transaction]) -> QueryResponse {
    table(
        transactions,
        &[
            ("upstream", Type::TEXT, |t| text(&t.upstream)),
            ("database", Type::TEXT, |t| text(&t.database)),
            ("user", Type::TEXT, |t| text(&t.user)),
            ("count", Type::INT8, |t| plain(t.sums.count)),
            ("rollbacks", Type::INT8, |t| plain(t.sums.rollbacks)),
            ("round_trips", Type::INT8, |t| plain(t.sums.round_trips)),
            ("total_ms", Type::FLOAT8, |t| millis(t.sums.total_ms)),
            ("idle_ms", Type::FLOAT8, |t| millis(t.sums.idle_ms)),
            ("p99_ms", Type::FLOAT8, |t| millis(t.p99_ms)),
            ("statements", Type::TEXT, |t| {
                text(&Vec::from_iter(t.statements.iter().map(|step| &*step.query)).join("; "))
            }),
        ],
    )
}

pub(super) fn activity(connections: &[Activity]) -> QueryResponse {
    table(
        connections,
        &[
            ("upstream", Type::TEXT, |c| text(&c.upstream)),
            ("pid", Type::INT4, |c| plain(c.pid?)),
            ("client", Type::TEXT, |c| text(&c.client)),
            ("upstream_local_port", Type::INT4, |c| plain(c.upstream_local_port?)),
            ("database", Type::TEXT, |c| text(&c.database)),
            ("user", Type::TEXT, |c| text(&c.user)),
            ("application", Type::TEXT, |c| text(&c.application)),
            ("state", Type::TEXT, |c| text(c.state.name())),
            ("state_ms", Type::FLOAT8, |c| millis(c.state_ms)),
            ("transaction_ms", Type::FLOAT8, |c| millis(c.transaction_ms?)),
            ("fingerprint", Type::TEXT, |c| plain(c.fingerprint?)),
            ("query", Type::TEXT, |c| text(c.query.as_ref()?)),
        ],
    )
}

pub(super) fn findings(findings: &[Finding]) -> QueryResponse {
    table(
        findings,
        &[
            ("kind", Type::TEXT, |f| plain(f.kind)),
            ("upstream", Type::TEXT, |f| text(&f.upstream)),
            ("database", Type::TEXT, |f| text(&f.database)),
            ("user", Type::TEXT, |f| text(&f.user)),
            ("fingerprint", Type::TEXT, |f| plain(f.fingerprint)),
            ("count", Type::INT8, |f| plain(f.count)),
            ("cost_ms", Type::FLOAT8, |f| millis(f.cost_ms)),
            ("summary", Type::TEXT, |f| text(&f.summary)),
            ("query", Type::TEXT, |f| text(&f.query)),
            ("first_seen", Type::TEXT, |f| f.first_seen.as_deref().and_then(text)),
            ("last_seen", Type::TEXT, |f| f.last_seen.as_deref().and_then(text)),
            ("route", Type::TEXT, |f| f.route.as_deref().and_then(text)),
        ],
    )
}

pub(super) fn incidents(incidents: &[Incident]) -> QueryResponse {
    table(
        incidents,
        &[
            ("kind", Type::TEXT, |i| text(i.kind.name())),
            ("upstream", Type::TEXT, |i| text(&i.upstream)),
            ("started", Type::TEXT, |i| text(&i.started)),
            ("ended", Type::TEXT, |i| text(i.ended.as_ref()?)),
            ("waiting", Type::INT8, |i| plain(i.waiting?)),
            ("likely_blocker", Type::INT4, |i| {
                plain(i.blockers.first().filter(|root| !root.gone)?.pid?)
            }),
            ("summary", Type::TEXT, |i| text(&i.summary)),
            ("blocker_statements", Type::TEXT, |i| {
                text(&i.blockers.first()?.statements.join("; "))
            }),
        ],
    )
}

pub(super) fn config(settings: &[Setting]) -> QueryResponse {
    table(
        settings,
        &[
            ("key", Type::TEXT, |s| text(&s.key)),
            ("value", Type::TEXT, |s| text(&s.value)),
            ("reloads", Type::BOOL, |s| boolean(s.reloads)),
        ],
    )
}

pub(super) fn help() -> QueryResponse {
    table(
        &HELP,
        &[("command", Type::TEXT, |h| text(h.0)), ("description", Type::TEXT, |h| text(h.1))],
    )
}

/// A name, a type, and a row's cell in PostgreSQL's text format (`None` is NULL).
type Column<Row> = (&'static str, Type, fn(&Row) -> Option<String>);

fn table<Row>(rows: &[Row], columns: &[Column<Row>]) -> QueryResponse {
    let field = |(name, kind, _): &Column<Row>| {
        FieldInfo::new((*name).to_owned(), None, None, kind.clone(), FieldFormat::Text)
    };
    let fields = Arc::new(columns.iter().map(field).collect::<Vec<_>>());
    let mut encoder = DataRowEncoder::new(Arc::clone(&fields));
    let encoded = rows.iter().map(|row| {
        columns.iter().try_for_each(|(_, _, cell)| encoder.encode_field(&cell(row)))?;
        Ok(encoder.take_row())
    });
    QueryResponse::new(fields, futures::stream::iter(encoded.collect::<Vec<_>>()))
}

fn text(value: &str) -> Option<String> {
    Some(printable(value))
}

fn plain(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

fn millis(value: f64) -> Option<String> {
    Some(format!("{value:.3}"))
}

fn boolean(value: bool) -> Option<String> {
    text(if value { "t" } else { "f" })
}
