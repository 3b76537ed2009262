//! What a report shows, whatever its form. Serialised, it is the JSON report.

use clap::ValueEnum;
use pgtally_history::Incident;
use pgtally_proxy::sort::{self, Figure};
use pgtally_stats::internal::{
    CallerList, Detailed, Dimension, EVICTED, Filter, Finding, Transaction,
};
use pgtally_stats::{Snapshot, Statement, Totals};

use super::floods::{self, Flood};
use crate::callers::CallerOptions;
use crate::view::table::{Column, Need, Table, origins};
use crate::view::units::{self, count, count_if_any, counted, estimate, share, time};
use crate::view::{ALARM, FAINT, callers, incidents};

/// Unless they are asked for, a report for people has only the first callers and transactions.
const FIRST_CALLERS: usize = 10;
const FIRST_TRANSACTIONS: usize = 3;

#[derive(serde::Serialize)]
pub struct Selection {
    started: String,
    taken: String,
    pub statements: Vec<Detailed>,
    /// How many statements passed the filters, before the limit.
    pub matched: usize,
    /// Entries that the proxy evicted.
    pub other: Totals,
    /// Of the chosen upstream, database, user and callers, whatever the search and the limit.
    pub totals: Totals,
    #[serde(flatten)]
    pub callers: CallerList,
    pub transactions: Vec<Transaction>,
    pub findings: Vec<Finding>,
    pub incidents: Vec<Incident>,
    /// Whether statements may lack calls that they had, and why.
    partial: bool,
    pub partial_causes: Vec<String>,
    /// Among the statements that passed the filters.
    floods: Vec<Flood>,
    #[serde(skip)]
    shapes: usize,
    #[serde(skip)]
    pub shows_callers: bool,
    #[serde(skip)]
    is_filtered: bool,
    #[serde(skip)]
    hides_callers: bool,
    #[serde(skip)]
    absent_tag: Option<Dimension>,
    #[serde(skip)]
    entries: usize,
    #[serde(skip)]
    hidden: Sum,
    #[serde(skip)]
    period: String,
    #[serde(skip)]
    sort: Sort,
}

/// The API's names for these figures are accepted too.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Sort {
    #[value(aliases = ["total_ms", "time"])]
    Total,
    Calls,
    #[value(alias = "mean_ms")]
    Mean,
    #[value(alias = "p50_ms")]
    P50,
    #[value(alias = "p95_ms")]
    P95,
    #[value(alias = "p99_ms")]
    P99,
    #[value(alias = "max_ms")]
    Max,
    Rows,
    Errors,
    #[value(alias = "idle_in_transaction_ms")]
    Idle,
}

impl Selection {
    pub fn new(
        mut snapshot: Snapshot,
        filter: &Filter,
        grouping: &CallerOptions,
        sort: Sort,
        limit: usize,
        details: bool,
    ) -> Selection {
        // A search shows its statements' share of the rest, so it narrows no total.
        let mut scope = filter.clone();
        (scope.fingerprint, scope.search) = (None, None);
        let is_filtered = *filter != Filter::default() && snapshot.totals().calls > 0;
        let mut named = filter.callers.iter().map(|(dimension, _)| dimension).chain(&grouping.by);
        let absent_tag = named.find(|dimension| !snapshot.has(dimension)).cloned();
        snapshot.narrow(&scope);
        // Which database the evicted statements ran in is not known.
        let (totals, other) = match scope.picks_entries() {
            true => (snapshot.entry_totals(), Totals::default()),
            false => (snapshot.totals(), snapshot.other()),
        };
        let all = snapshot.statements();
        snapshot.narrow(filter);

        let first =
            |few: usize| if limit == usize::MAX || details { limit } else { few.min(limit) };
        let (by, is_asked) = (grouping.dimension(&snapshot), grouping.by.is_some());
        let rows = if is_asked { limit } else { first(FIRST_CALLERS) };
        let callers = snapshot.callers(&by, filter, rows);
        let shows_callers =
            is_asked || filter.narrows() && totals.calls > 0 || callers::tells_apart(&callers);
        if shows_callers {
            snapshot.note_unlisted_callers();
        }
        let transactions = snapshot.transactions().list(first(FIRST_TRANSACTIONS));
        transactions.partial_cause().inspect(|cause| snapshot.add_partial_cause(cause));
        let mut statements = snapshot.statements();
        let floods = floods::find(&statements);
        let figure = sort.figure();
        statements.sort_by(|a, b| figure(b).total_cmp(&figure(a)));
        let matched = statements.len();
        statements.truncate(limit);
        let partial_causes: Vec<_> =
            snapshot.partial_causes().into_iter().map(String::from).collect();
        let mut incidents = incidents::of(&snapshot);
        incidents.retain(|one| filter.upstream.as_ref().is_none_or(|name| *name == one.upstream));
        Selection {
            started: units::timestamp(snapshot.started()),
            taken: units::timestamp(snapshot.taken()),
            hidden: Sum::of(&all).without(Sum::of(&statements)),
            statements: statements.into_iter().map(|one| snapshot.detailed(one, details)).collect(),
            matched,
            other,
            totals,
            hides_callers: callers.callers.len() > rows,
            callers,
            shapes: transactions.matched,
            transactions: transactions.transactions,
            shows_callers,
            is_filtered,
            absent_tag,
            findings: snapshot.all_findings().to_vec(),
            incidents,
            partial: !partial_causes.is_empty(),
            partial_causes,
            floods,
            entries: all.len(),
            period: units::span(snapshot.started(), snapshot.taken()),
            sort,
        }
    }

    /// The traffic as a whole, in a line.
    pub fn headline(&self) -> String {
        if self.totals.calls == 0 {
            return match (self.is_filtered, self.incidents.is_empty()) {
                (true, _) => "No calls",
                (_, true) => "No statement was seen",
                _ => "No call finished",
            }
            .into();
        }
        format!(
            "{} of {} took {}, with {}",
            counted(self.totals.calls, "call"),
            counted(self.entries as u64, "statement"),
            time(self.totals.total_ms),
            counted(self.totals.errors, "error")
        )
    }

    pub fn period(&self) -> &str {
        &self.period
    }

    pub fn has_rows(&self) -> bool {
        self.matched > 0 || self.other.calls > 0
    }

    /// What a reader must know to take the table rightly.
    pub fn notes(&self) -> Vec<String> {
        let notes = [
            (self.matched == 0 && self.is_filtered, "No statement matches the filters."),
            (
                self.statements.iter().any(|s| s.estimated && s.recorded == s.calls),
                "~ is an estimate for a statement that other callers run too. The rest is exact.",
            ),
            (
                self.statements.iter().any(|s| s.recorded < s.calls),
                "~ is an estimate from sampled calls; --details says how good. The rest is exact.",
            ),
        ];
        let notes = notes.into_iter().filter_map(|(applies, note)| applies.then_some(note));
        let partial =
            self.partial_causes.iter().map(|cause| format!("These figures are partial. {cause}"));
        partial
            .chain(notes.map(String::from))
            .chain(self.absent_tag.iter().map(|key| {
                format!("No call has the tag {key}. Only the keys in stats.tags are kept.")
            }))
            .chain(self.floods.iter().map(Flood::sentence))
            .collect()
    }

    pub fn caller_notes(&self) -> impl Iterator<Item = &'static str> {
        let all = &self.callers.callers;
        let notes = [
            (all.iter().any(|caller| caller.inferred), callers::INFERRED),
            (self.hides_callers, "(other) is the sum of those that have no row; -n 0 shows all."),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))
    }

    pub fn hidden_shapes(&self) -> Option<String> {
        let hidden = (self.shapes - self.transactions.len()) as u64;
        (hidden > 0).then(|| format!("({}; -n 0 shows all)", counted(hidden, "more shape")))
    }

    /// The statements, and then sums of all that has no row, so that the shares add up.
    pub fn table(&self) -> Table {
        let mut labels: Vec<String> = self.statements.iter().map(|s| s.query.to_string()).collect();
        let mut sums: Vec<Sum> = self.statements.iter().map(|s| Sum::of([&s.statement])).collect();
        let hidden = (self.entries - self.statements.len()) as u64;
        if hidden > 0 {
            let hint = if self.matched == self.entries { "; -n 0 shows all" } else { "" };
            labels.push(format!("({}{hint})", counted(hidden, "more statement")));
            sums.push(self.hidden);
        }
        if self.other.calls > 0 {
            let Totals { calls, rows, errors, total_ms, .. } = self.other;
            let is_evicted = self.partial_causes.iter().any(|cause| cause == EVICTED);
            labels.push(if is_evicted { "other (evicted statements)" } else { "other" }.into());
            sums.push(Sum { calls, rows, errors, total_ms });
        }
        Table { sums_from: self.statements.len(), ..Table::new(self.columns(&sums), labels) }
    }

    fn columns(&self, sums: &[Sum]) -> Vec<Column> {
        let summed = |title, sort, need, cell: &dyn Fn(&Sum) -> String| {
            Column::numbers(title, need, sums.iter().map(cell)).sorted(self.sort == sort)
        };
        let timed = |title, sort: Sort, need| {
            let is_sampled = matches!(sort, Sort::P50 | Sort::P95 | Sort::P99);
            let figure = sort.figure();
            let cell = |s: &Detailed| estimate(time(figure(s)), is_sampled && s.estimated);
            Column::numbers(title, need, self.statements.iter().map(cell)).sorted(self.sort == sort)
        };
        let shares = sums.iter().map(|sum| share(sum.total_ms, self.totals.total_ms));
        let mut columns = vec![
            summed("Total", Sort::Total, Need::Essential, &|sum| time(sum.total_ms)),
            Column::numbers("Share", Need::Wanted, shares),
            summed("Calls", Sort::Calls, Need::Essential, &|sum| count(sum.calls)),
            timed("Mean", Sort::Mean, Need::Essential),
        ];
        columns.extend((self.sort == Sort::P50).then(|| timed("p50", Sort::P50, Need::Extra)));
        columns.push(timed("p95", Sort::P95, Need::Wanted));
        columns.push(timed("p99", Sort::P99, Need::Extra));
        columns.extend((self.sort == Sort::Max).then(|| timed("Max", Sort::Max, Need::Extra)));
        columns.extend((self.sort == Sort::Idle).then(|| timed("Idle", Sort::Idle, Need::Extra)));
        columns.push(summed("Rows", Sort::Rows, Need::Useful, &|sum| count(sum.rows)));
        if sums.iter().any(|sum| sum.errors > 0) {
            let errors = |sum: &Sum| count_if_any(sum.errors);
            columns.push(summed("Errors", Sort::Errors, Need::Essential, &errors).styled(ALARM));
        }
        columns.extend(origins(self.statements.iter().map(|one| &one.statement)));
        let fingerprints = self.statements.iter().map(|s| s.fingerprint.to_string());
        columns.push(Column::names("Fingerprint", Need::Extra, fingerprints).styled(FAINT));
        columns
    }
}

impl Sort {
    /// Its name, or one of its aliases, is the API's.
    fn figure(self) -> Figure {
        let value = self.to_possible_value();
        let figure = value.and_then(|value| value.get_name_and_aliases().find_map(sort::figure));
        figure.expect("the API can sort by every figure of a report")
    }
}

/// The figures that can be added across statements.
#[derive(Clone, Copy, Default)]
struct Sum {
    calls: u64,
    rows: u64,
    errors: u64,
    total_ms: f64,
}

impl Sum {
    fn of<'a>(statements: impl IntoIterator<Item = &'a Statement>) -> Sum {
        statements.into_iter().fold(Sum::default(), |sum, statement| Sum {
            calls: sum.calls.saturating_add(statement.calls),
            rows: sum.rows.saturating_add(statement.rows),
            errors: sum.errors.saturating_add(statement.errors),
            total_ms: sum.total_ms + statement.total_ms,
        })
    }

    fn without(self, part: Sum) -> Sum {
        Sum {
            calls: self.calls - part.calls,
            rows: self.rows - part.rows,
            errors: self.errors - part.errors,
            total_ms: (self.total_ms - part.total_ms).max(0.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_order_is_one_of_the_api() {
        let figures = Sort::value_variants().iter().map(|sort| sort.figure());
        assert_eq!(Vec::from_iter(figures).len(), 10);
    }
}
