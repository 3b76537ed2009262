//! The lists of `top`: how each is filtered, sorted, tabulated and shown in detail.

use std::borrow::Cow;

use pgtally_history::{Incident, parse_time};
use pgtally_observe::{Activity, State};
use pgtally_stats::internal::{Detailed, Finding};

use super::fleet::{Overview, Rates, key};
use crate::view::table::{Column, Need, Table, origins};
use crate::view::units::{count, count_if_any, estimate, moment, rate, time};
use crate::view::{
    ALARM, CODE, Lines, PLAIN, STRONG, WARNING, detail, findings, incidents, paragraph,
};

/// A list, whatever its rows are. Rows are named by their index.
pub trait List {
    /// The rows that contain `filter`, in the order of the `sort`th figure. The figures wrap around.
    fn order(&self, filter: &str, sort: isize) -> Vec<usize>;
    /// What a row is known by from one refresh to the next.
    fn identity(&self, row: usize) -> String;
    fn table(&self, rows: &[usize], sort: isize) -> Table;
    fn detail(&self, row: usize, width: usize) -> Lines;
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tab {
    #[default]
    Statements,
    Connections,
    Findings,
    Incidents,
    Callers,
    Transactions,
}

impl Tab {
    pub const ALL: [Tab; 6] = [
        Tab::Statements,
        Tab::Connections,
        Tab::Findings,
        Tab::Incidents,
        Tab::Callers,
        Tab::Transactions,
    ];

    pub fn list(self, overview: &Overview) -> &dyn List {
        match self {
            Tab::Statements => &overview.statements,
            Tab::Connections => &overview.connections,
            Tab::Findings => &overview.findings,
            Tab::Incidents => &overview.incidents,
            Tab::Callers => &overview.callers,
            Tab::Transactions => &overview.transactions,
        }
    }
}

pub(super) trait Row: Sized + 'static {
    const FIGURES: &[Figure<Self>];
    /// The heading of the last column, unless it holds a statement.
    fn last_title(&self) -> Option<String> {
        None
    }
    /// The columns between the figures and the statement.
    fn names(rows: &[&Self]) -> Vec<Column>;
    fn statement(&self) -> Cow<'_, str>;
    /// What the filter looks in, besides the statement.
    fn labels(&self) -> String;
    fn identity(&self) -> String;
    fn detail(&self, width: usize) -> Lines;
}

/// A column that can be sorted by: its title, its need, its value and how that is written.
pub(super) struct Figure<R>(pub &'static str, pub Need, pub fn(&R) -> f64, pub fn(&R) -> String);

impl<R: Row> List for Vec<R> {
    fn order(&self, filter: &str, sort: isize) -> Vec<usize> {
        let filter = filter.to_lowercase();
        let has = |text: &str| text.to_lowercase().contains(&filter);
        let passes = |row: &R| filter.is_empty() || has(&row.statement()) || has(&row.labels());
        let mut rows: Vec<usize> = (0..self.len()).filter(|&row| passes(&self[row])).collect();
        let Figure(_, _, value, _) = R::FIGURES[wrapped::<R>(sort)];
        rows.sort_by(|&a, &b| value(&self[b]).total_cmp(&value(&self[a])));
        rows
    }

    fn identity(&self, row: usize) -> String {
        self[row].identity()
    }

    fn table(&self, rows: &[usize], sort: isize) -> Table {
        let rows: Vec<&R> = rows.iter().map(|&row| &self[row]).collect();
        let figures =
            R::FIGURES.iter().enumerate().map(|(index, &Figure(title, need, _, cell))| {
                Column::numbers(title, need, rows.iter().map(|row| cell(row)))
                    .at_least(5)
                    .styled(if title.starts_with("Err") { ALARM } else { PLAIN })
                    .sorted(index == wrapped::<R>(sort))
            });
        let columns = figures.chain(R::names(&rows)).collect();
        let table = Table::new(columns, rows.iter().map(|row| row.statement().into_owned()));
        Table {
            last_title: self.first().and_then(R::last_title).unwrap_or(table.last_title),
            ..table
        }
    }

    fn detail(&self, row: usize, width: usize) -> Lines {
        self[row].detail(width)
    }
}

fn wrapped<R: Row>(sort: isize) -> usize {
    sort.rem_euclid(R::FIGURES.len() as isize) as usize
}

impl Row for (Detailed, Rates) {
    const FIGURES: &[Figure<Self>] = &[
        Figure("Load", Need::Essential, |(_, r)| r.load(), |(_, r)| load(*r)),
        Figure("Calls/s", Need::Essential, |(_, r)| r.calls, |(_, r)| rate(r.calls)),
        Figure("Err/s", Need::Wanted, |(_, r)| r.errors, |(_, r)| rate(r.errors)),
        Figure(
            "Now",
            Need::Useful,
            |(_, r)| r.mean_ms().unwrap_or(0.0),
            |(_, r)| r.mean_ms().map(time).unwrap_or_default(),
        ),
        Figure("Mean", Need::Wanted, |(s, _)| s.mean_ms, |(s, _)| time(s.mean_ms)),
        Figure(
            "p95",
            Need::Extra,
            |(s, _)| s.p95_ms,
            |(s, _)| estimate(time(s.p95_ms), s.estimated),
        ),
        Figure("Calls", Need::Wanted, |(s, _)| s.calls as f64, |(s, _)| count(s.calls)),
        Figure("Total", Need::Useful, |(s, _)| s.total_ms, |(s, _)| time(s.total_ms)),
        Figure("Errors", Need::Extra, |(s, _)| s.errors as f64, |(s, _)| count_if_any(s.errors)),
    ];

    fn names(rows: &[&Self]) -> Vec<Column> {
        origins(rows.iter().map(|(one, _)| &one.statement))
    }

    fn statement(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.0.query)
    }

    fn labels(&self) -> String {
        let callers = self.0.callers.iter().map(|c| detail::caller_name(&c.application, &c.tags));
        callers.fold(self.identity(), |labels, caller| labels + "\0" + &caller)
    }

    fn identity(&self) -> String {
        let (upstream, database, user, fingerprint) = key(&self.0);
        [upstream, database, user, fingerprint.to_string()].join("\0")
    }

    fn detail(&self, width: usize) -> Lines {
        detail::lines(&self.0, width)
    }
}

pub(super) fn load(rates: Rates) -> String {
    if rates.calls > 0.0 || rates.load() > 0.0 {
        format!("{:.3}", rates.load())
    } else {
        String::new()
    }
}

impl Row for Activity {
    const FIGURES: &[Figure<Self>] = &[
        // Idle connections come last, however long they have been idle.
        Figure(
            "For",
            Need::Essential,
            |c| if c.state == State::Idle { -c.state_ms } else { c.state_ms },
            |c| time(c.state_ms),
        ),
        Figure(
            "Transaction",
            Need::Useful,
            |c| c.transaction_ms.unwrap_or(-1.0),
            |c| c.transaction_ms.map(time).unwrap_or_default(),
        ),
        Figure(
            "PID",
            Need::Wanted,
            |c| c.pid.unwrap_or(0).into(),
            |c| c.pid.map(|pid| pid.to_string()).unwrap_or_default(),
        ),
    ];

    fn names(rows: &[&Self]) -> Vec<Column> {
        let column = |title, need, name: fn(&Self) -> &str| {
            Column::names(title, need, rows.iter().map(|row| name(row).to_owned()))
        };
        vec![
            column("State", Need::Essential, state),
            column("Application", Need::Useful, |c| &c.application),
            column("Database", Need::Extra, |c| &c.database),
            column("User", Need::Extra, |c| &c.user),
            column("Client", Need::Extra, |c| &c.client),
        ]
    }

    fn statement(&self) -> Cow<'_, str> {
        self.query.as_deref().unwrap_or_default().into()
    }

    fn labels(&self) -> String {
        let Activity { database, user, application, .. } = self;
        [&self.identity(), database, user, application, self.state.name(), state(self)].join("\0")
    }

    fn identity(&self) -> String {
        format!("{}\0{}\0{}", self.upstream, self.client, self.pid.unwrap_or(0))
    }

    fn detail(&self, width: usize) -> Lines {
        let Activity { client, user, database, upstream, application, .. } = self;
        let heading = format!("{client} · {user}@{database} on {upstream}");
        let mut lines = paragraph(&heading, STRONG, 0, width);
        lines.extend(paragraph(&self.statement(), CODE, 0, width));
        let facts = [
            ("State", Some(format!("{} for {}", state(self), time(self.state_ms)))),
            ("Open", self.transaction_ms.map(|age| format!("a transaction, for {}", time(age)))),
            ("PID", self.pid.map(|pid| pid.to_string())),
            ("Caller", Some(application.clone()).filter(|name| !name.is_empty())),
            ("Statement", self.fingerprint.map(|fingerprint| fingerprint.to_string())),
        ];
        for (label, value) in facts {
            lines.extend(value.iter().flat_map(|text| detail::labelled(label, text, PLAIN, width)));
        }
        lines
    }
}

fn state(connection: &Activity) -> &str {
    match connection.state {
        State::IdleInTransaction => "idle in transaction",
        State::IdleInTransactionAborted => "aborted transaction",
        state => state.name(),
    }
}

impl Row for Finding {
    const FIGURES: &[Figure<Self>] = &[
        Figure("Cost", Need::Essential, |f| f.cost_ms, |f| time(f.cost_ms)),
        Figure("Count", Need::Wanted, |f| f.count as f64, |f| count(f.count)),
    ];

    fn names(rows: &[&Self]) -> Vec<Column> {
        let kinds = rows.iter().map(|finding| findings::title(finding.kind).to_owned());
        let mut columns = vec![Column::names("Finding", Need::Essential, kinds).styled(WARNING)];
        if rows.iter().any(|finding| finding.route.is_some()) {
            columns.push(Column::names(
                "Route",
                Need::Essential,
                rows.iter().map(|f| findings::route(f)),
            ));
        }
        columns
    }

    fn statement(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.query)
    }

    fn labels(&self) -> String {
        format!("{}\0{}", findings::title(self.kind), findings::origin(self))
    }

    fn identity(&self) -> String {
        format!("{:?}", self.subject())
    }

    fn detail(&self, width: usize) -> Lines {
        findings::lines(self, width)
    }
}

impl Row for Incident {
    const FIGURES: &[Figure<Self>] = &[
        Figure("Started", Need::Wanted, |i| started(i) as f64, |i| moment(started(i))),
        Figure(
            "Waiting",
            Need::Useful,
            |i| i.waiting.unwrap_or(0) as f64,
            |i| count_if_any(i.waiting.unwrap_or(0)),
        ),
    ];

    fn last_title(&self) -> Option<String> {
        Some("Summary".into())
    }

    fn names(rows: &[&Self]) -> Vec<Column> {
        let name = |one: &&Self| {
            format!("{}{}", incidents::title(one), if one.ended.is_none() { ", now" } else { "" })
        };
        vec![Column::names("Incident", Need::Essential, rows.iter().map(name)).styled(ALARM)]
    }

    fn statement(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.summary)
    }

    fn labels(&self) -> String {
        self.identity()
    }

    fn identity(&self) -> String {
        [incidents::title(self), &self.upstream, &self.started].join("\0")
    }

    fn detail(&self, width: usize) -> Lines {
        incidents::lines(self, width)
    }
}

fn started(incident: &Incident) -> u64 {
    parse_time(&incident.started).unwrap_or(0)
}
