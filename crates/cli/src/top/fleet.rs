//! The latest readings of all proxies, and the rates between each one's last two.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::AddAssign;
use std::rc::Rc;

use anyhow::Result;
use pgtally_history::Incident;
use pgtally_observe::{Activity, State};
use pgtally_sql::Fingerprint;
use pgtally_stats::internal::{CallerSum, Detailed, Dimension, Filter, Finding, Transaction};
use pgtally_stats::{Snapshot, Statement};

use super::feed::Reading;
use crate::callers::CallerOptions;
use crate::view::detail::caller_name;
use crate::view::incidents;

pub struct Fleet {
    sources: Vec<Source>,
    callers: CallerOptions,
}

/// All proxies as one.
#[derive(Default)]
pub struct Overview {
    pub title: String,
    pub problems: Vec<String>,
    pub rates: Rates,
    pub statements: Vec<(Detailed, Rates)>,
    pub evicted_calls: u64,
    pub connections: Vec<Activity>,
    pub findings: Vec<Finding>,
    pub incidents: Vec<Incident>,
    pub callers: Vec<CallerRow>,
    pub transactions: Vec<Transaction>,
    pub partial_causes: Vec<String>,
}

/// One value of a tag, or one application.
pub struct CallerRow {
    pub by: Dimension,
    pub sums: CallerSum,
    pub rates: Rates,
    /// Of all proxies, to narrow when its details are shown.
    all: Rc<Snapshot>,
}

/// Per second, over the last interval.
#[derive(Clone, Copy, Default)]
pub struct Rates {
    pub calls: f64,
    pub errors: f64,
    /// Of the calls that finished.
    pub milliseconds: f64,
    /// How much longer the running calls have run than those that were running before.
    running_milliseconds: f64,
}

/// Upstream, database, user and fingerprint.
pub type Key = (String, String, String, Fingerprint);

pub fn key(statement: &Statement) -> Key {
    let Statement { upstream, database, user, fingerprint, .. } = statement;
    (upstream.clone(), database.clone(), user.clone(), *fingerprint)
}

impl Fleet {
    pub fn new(urls: impl Iterator<Item = String>, callers: CallerOptions) -> Fleet {
        Fleet { sources: urls.map(|url| Source { url, ..Source::default() }).collect(), callers }
    }

    /// A proxy that fails keeps its totals on the screen, but has no rates and no connections.
    pub fn update(&mut self, source: usize, reading: Result<Reading>) {
        let source = &mut self.sources[source];
        match reading {
            Ok(Reading { mut snapshot, connections }) => {
                snapshot.narrow(&self.callers.filter());
                let earlier = source.snapshot.take().filter(|_| source.problem.is_none());
                source.recent = earlier.and_then(|earlier| between(&earlier, &snapshot));
                (source.snapshot, source.problem) = (Some(snapshot), None);
                source.earlier_connections =
                    std::mem::replace(&mut source.connections, connections);
            }
            Err(error) => {
                (source.recent, source.problem) = (None, Some(format!("{error:#}")));
                source.connections.clear();
            }
        }
    }

    pub fn is_up(&self) -> bool {
        self.sources.iter().any(|source| source.snapshot.is_some())
    }

    pub fn is_down(&self) -> bool {
        self.sources.iter().all(|source| source.problem.is_some())
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.sources.iter().filter_map(|source| source.problem.clone())
    }

    /// A statement that `typed` finds only by its callers has only their figures.
    pub fn overview(&self, typed: &str) -> Overview {
        let mut all = Snapshot::default();
        self.sources
            .iter()
            .flat_map(|source| &source.snapshot)
            .for_each(|one| all.merge(one.clone()));
        let (all, typed, filter) = (Rc::new(all), typed.to_lowercase(), self.callers.filter());
        let (merged, by) = (narrowed(&all, &typed), self.callers.dimension(&all));
        let by_caller = |snapshot: &Snapshot| snapshot.callers(&by, &filter, usize::MAX).callers;
        let mut caller_rates = HashMap::<String, Rates>::new();
        let mut overview = Overview { title: self.title(), ..Overview::default() };
        let mut rates = HashMap::<Key, Rates>::new();
        for source in &self.sources {
            overview.connections.extend_from_slice(&source.connections);
            let Some((recent, seconds)) = &source.recent else { continue };
            let totals = recent.totals();
            overview.rates += Rates::new(totals.calls, totals.errors, totals.total_ms, *seconds);
            for row in by_caller(recent) {
                *caller_rates.entry(row.value).or_default() +=
                    Rates::new(row.calls, row.errors, row.total_ms, *seconds);
            }
            for row in narrowed(recent, &typed).statements() {
                *rates.entry(key(&row)).or_default() +=
                    Rates::new(row.calls, row.errors, row.total_ms, *seconds);
            }
            // The tags of a running call are not known.
            if filter.narrows() {
                continue;
            }
            for (connections, sign) in
                [(&source.connections, 1.0), (&source.earlier_connections, -1.0)]
            {
                // A replication stream is active for ever, and has no transaction.
                for call in connections
                    .iter()
                    .filter(|c| c.state == State::Active && c.transaction_ms.is_some())
                {
                    let running = Rates {
                        running_milliseconds: sign * call.state_ms / seconds,
                        ..Rates::default()
                    };
                    overview.rates += running;
                    let Activity {
                        upstream, database, user, fingerprint: Some(fingerprint), ..
                    } = call
                    else {
                        continue;
                    };
                    *rates
                        .entry((upstream.clone(), database.clone(), user.clone(), *fingerprint))
                        .or_default() += running;
                }
            }
        }
        let with_rates = |statement: Statement| {
            let mut rates = rates.get(&key(&statement)).copied().unwrap_or_default();
            let is_narrowed = statement.estimated && statement.recorded == statement.calls;
            if is_narrowed {
                rates.running_milliseconds = 0.0;
            }
            (merged.detailed(statement, true), rates)
        };
        Overview {
            problems: self.problems().collect(),
            statements: merged.statements().into_iter().map(with_rates).collect(),
            evicted_calls: all.other().calls,
            findings: merged.all_findings().to_vec(),
            incidents: incidents::of(&merged),
            callers: Vec::from_iter(by_caller(&all).into_iter().map(|sums| CallerRow {
                by: by.clone(),
                rates: caller_rates.get(&sums.value).copied().unwrap_or_default(),
                sums,
                all: Rc::clone(&all),
            })),
            transactions: all.transactions().list(usize::MAX).transactions,
            partial_causes: all.partial_causes().into_iter().map(String::from).collect(),
            ..overview
        }
    }

    fn title(&self) -> String {
        let is_up = |source: &&Source| source.snapshot.is_some() && source.problem.is_none();
        match &self.sources[..] {
            [only] => only.url.clone(),
            all => format!("{} of {} proxies", all.iter().filter(is_up).count(), all.len()),
        }
    }
}

impl Rates {
    fn new(calls: u64, errors: u64, milliseconds: f64, seconds: f64) -> Rates {
        Rates {
            calls: calls as f64 / seconds,
            errors: errors as f64 / seconds,
            milliseconds: milliseconds / seconds,
            running_milliseconds: 0.0,
        }
    }

    /// The average number of calls that were running at once, finished or not.
    pub fn load(self) -> f64 {
        (self.milliseconds + self.running_milliseconds).max(0.0) / 1e3
    }

    pub fn mean_ms(self) -> Option<f64> {
        (self.calls > 0.0).then(|| self.milliseconds / self.calls)
    }
}

impl AddAssign for Rates {
    fn add_assign(&mut self, other: Rates) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.milliseconds += other.milliseconds;
        self.running_milliseconds += other.running_milliseconds;
    }
}

#[derive(Default)]
struct Source {
    url: String,
    snapshot: Option<Snapshot>,
    /// What happened in the last interval, and its length in seconds.
    recent: Option<(Snapshot, f64)>,
    connections: Vec<Activity>,
    earlier_connections: Vec<Activity>,
    problem: Option<String>,
}

/// Keeps of each statement that does not have `typed` itself the calls of the callers that do.
fn narrowed<'a>(snapshot: &'a Snapshot, typed: &str) -> Cow<'a, Snapshot> {
    let mut snapshot = Cow::Borrowed(snapshot);
    let has = |text: &str| text.to_lowercase().contains(typed);
    if !typed.is_empty() {
        snapshot.to_mut().narrow_entries(
            |scope, fingerprint, text| {
                let names = [text, &scope.upstream, &scope.database, &scope.user];
                names.into_iter().any(has) || has(&fingerprint.to_string())
            },
            |label| has(&caller_name(&label.application, &label.tag_map())),
        );
    }
    snapshot
}

impl CallerRow {
    /// Its statements, with its own calls of each.
    pub fn statements(&self) -> Vec<Statement> {
        let (mut filter, mut own) = (Filter::default(), Snapshot::clone(&self.all));
        filter.callers.push((self.by.clone(), self.sums.value.clone()));
        own.narrow(&filter);
        own.statements()
    }
}

/// Nothing across a reset or a restart, where restored totals would show as a burst.
fn between(earlier: &Snapshot, later: &Snapshot) -> Option<(Snapshot, f64)> {
    let is_continuous = later.started() == earlier.started()
        && later.taken() > earlier.taken()
        && later.totals().calls >= earlier.totals().calls;
    is_continuous.then(|| (later.after(earlier), (later.taken() - earlier.taken()) as f64 / 1e9))
}
