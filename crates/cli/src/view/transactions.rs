//! The shapes of transactions.

use pgtally_stats::internal::Transaction;

use super::detail::{beside, caller_name, labelled};
use super::table::{Column, Need, Table};
use super::units::{count, counted, share, time};
use super::{Lines, PLAIN, STRONG, paragraph};

const MAX_CALLERS: usize = 3;

/// How often it ran, and how long it held its locks.
pub fn heading(Transaction { sums, .. }: &Transaction) -> String {
    let rollbacks = match sums.rollbacks {
        0 => String::new(),
        rollbacks => format!(", {} rolled back", count(rollbacks)),
    };
    format!("{} open for {}{rollbacks}", counted(sums.count, "transaction"), time(sums.total_ms))
}

pub fn facts(one: &Transaction) -> Vec<(&'static str, String)> {
    let sums = &one.sums;
    let each = format!(
        "mean {} · p99 {} · max {} · round trips {}",
        time(one.mean_ms),
        time(one.p99_ms),
        time(one.max_ms),
        mean(sums.round_trips, one),
    );
    let idle = format!(
        "{} ({}) waiting for the client",
        time(sums.idle_ms),
        share(sums.idle_ms, sums.total_ms)
    );
    let callers = one.callers.iter().take(MAX_CALLERS);
    let callers = callers.map(|c| caller_name(&c.label.application, &c.label.tag_map()));
    let more = one.callers.len().saturating_sub(MAX_CALLERS);
    let callers = Vec::from_iter(callers.chain((more > 0).then(|| "and others".to_owned())));
    let origin =
        format!("{}@{} on {} · {}", one.user, one.database, one.upstream, callers.join("; "));
    vec![("Each", each), ("Idle", idle), ("From", origin)]
}

/// Its statements in order, each with its calls in one transaction.
pub fn statements(one: &Transaction, limit: usize) -> Table {
    let shown = || one.statements.iter().take(limit);
    let calls = Column::numbers("Calls", Need::Essential, shown().map(|s| mean(s.calls, one)));
    let mut texts = Vec::from_iter(shown().map(|step| step.query.to_string()));
    let sums_from = texts.len();
    match (one.statements.len() - sums_from, one.more_statements) {
        (_, true) => texts.push("(more statements)".into()),
        (0, _) if sums_from == 0 => texts.push("(no statement)".into()),
        (0, _) => {}
        (more, _) => texts.push(format!("({})", counted(more as u64, "more statement"))),
    }
    Table { sums_from, ..Table::new(vec![calls], texts) }
}

pub fn lines(one: &Transaction, limit: usize, width: usize) -> Lines {
    let mut lines = paragraph(&heading(one), STRONG, 0, width);
    lines.extend(facts(one).iter().flat_map(|(label, text)| labelled(label, text, PLAIN, width)));
    lines.extend(beside("Runs", width, |width| statements(one, limit).lines(width)));
    lines
}

/// Of a sum over its transactions.
pub fn mean(sum: u64, one: &Transaction) -> String {
    match one.sums.count.max(1) {
        transactions if sum.is_multiple_of(transactions) => count(sum / transactions),
        transactions => format!("{:.1}", sum as f64 / transactions as f64),
    }
}
