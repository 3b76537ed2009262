//! The lists of callers and of transactions.

use std::borrow::Cow;

use pgtally_stats::Statement;
use pgtally_stats::internal::Transaction;

use super::fleet::CallerRow;
use super::lists::{Figure, Row, load};
use crate::view::table::{Column, Need, Table};
use crate::view::units::{count, count_if_any, estimate, rate, share, time};
use crate::view::{FAINT, Lines, STRONG, callers, detail, paragraph, shorten, transactions};

/// Of each statement, where a shape is on one line.
const STATEMENT_WIDTH: usize = 48;

impl Row for CallerRow {
    const FIGURES: &[Figure<Self>] = &[
        Figure("Load", Need::Essential, |c| c.rates.load(), |c| load(c.rates)),
        Figure("Calls/s", Need::Useful, |c| c.rates.calls, |c| rate(c.rates.calls)),
        Figure("Calls", Need::Essential, |c| c.sums.calls as f64, |c| count(c.sums.calls)),
        Figure("Total", Need::Essential, |c| c.sums.total_ms, |c| time(c.sums.total_ms)),
        Figure(
            "Requests",
            Need::Useful,
            |c| c.sums.requests.unwrap_or(0) as f64,
            |c| callers::requests(&c.sums),
        ),
        Figure(
            "Calls/req",
            Need::Essential,
            |c| c.sums.calls_per_request.unwrap_or(0.0),
            |c| callers::calls_per_request(&c.sums),
        ),
        Figure(
            "Time/req",
            Need::Wanted,
            |c| c.sums.ms_per_request.unwrap_or(0.0),
            |c| callers::time_per_request(&c.sums),
        ),
        Figure("Errors", Need::Extra, |c| c.sums.errors as f64, |c| count_if_any(c.sums.errors)),
    ];

    fn last_title(&self) -> Option<String> {
        Some(callers::title(&self.by.to_string()))
    }

    fn names(_: &[&Self]) -> Vec<Column> {
        Vec::new()
    }

    fn statement(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.sums.value)
    }

    fn labels(&self) -> String {
        format!("{}={}", self.by, self.sums.value)
    }

    fn identity(&self) -> String {
        self.labels()
    }

    fn detail(&self, width: usize) -> Lines {
        let (own, sums) = (self.statements(), &self.sums);
        let column = |title, cell: &dyn Fn(&Statement) -> String| {
            Column::numbers(title, Need::Essential, own.iter().map(cell))
        };
        let mut columns = vec![
            column("Total", &|s| time(s.total_ms)),
            column("Share", &|s| share(s.total_ms, sums.total_ms)),
            column("Calls", &|s| count(s.calls)),
        ];
        if let Some(requests) = sums.requests.filter(|&requests| requests > 0) {
            let each = |s: &Statement| format!("{:.1}", s.calls as f64 / requests as f64);
            columns.push(column("Calls/req", &|s| estimate(each(s), sums.inferred)));
        }
        let mut lines = paragraph(&self.labels(), STRONG, 0, width);
        if sums.inferred {
            lines.extend(paragraph(callers::INFERRED, FAINT, 0, width));
        }
        lines.extend(Table::new(columns, own.iter().map(|s| s.query.to_string())).lines(width));
        lines
    }
}

impl Row for Transaction {
    const FIGURES: &[Figure<Self>] = &[
        Figure("Open", Need::Essential, |t| t.sums.total_ms, |t| time(t.sums.total_ms)),
        Figure("Idle", Need::Essential, |t| t.sums.idle_ms, |t| time(t.sums.idle_ms)),
        Figure("Count", Need::Essential, |t| t.sums.count as f64, |t| count(t.sums.count)),
        Figure("Mean", Need::Wanted, |t| t.mean_ms, |t| time(t.mean_ms)),
        Figure("p99", Need::Useful, |t| t.p99_ms, |t| time(t.p99_ms)),
        Figure(
            "Trips",
            Need::Useful,
            |t| t.sums.round_trips as f64 / t.sums.count.max(1) as f64,
            |t| transactions::mean(t.sums.round_trips, t),
        ),
        Figure(
            "Rollbacks",
            Need::Extra,
            |t| t.sums.rollbacks as f64,
            |t| count_if_any(t.sums.rollbacks),
        ),
    ];

    fn last_title(&self) -> Option<String> {
        Some("Statements".into())
    }

    fn names(_: &[&Self]) -> Vec<Column> {
        Vec::new()
    }

    fn statement(&self) -> Cow<'_, str> {
        let each = self.statements.iter().map(|s| shorten::statement(&s.query, STATEMENT_WIDTH));
        Vec::from_iter(each).join("; ").into()
    }

    fn labels(&self) -> String {
        let callers = self
            .callers
            .iter()
            .map(|c| detail::caller_name(&c.label.application, &c.label.tag_map()));
        let texts = self.statements.iter().map(|step| step.query.to_string());
        callers.chain(texts).fold(self.identity(), |labels, more| labels + "\0" + &more)
    }

    fn identity(&self) -> String {
        let scope = [&*self.upstream, &self.database, &self.user].join("\0");
        self.statements.iter().fold(scope, |all, step| format!("{all}\0{}", step.fingerprint))
    }

    fn detail(&self, width: usize) -> Lines {
        transactions::lines(self, usize::MAX, width)
    }
}
