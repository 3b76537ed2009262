//! Answers about all time, which the registry has, or about a span, which history has.

use std::sync::Arc;
use std::time::Duration;

use pgtally_history::{Chart, Incident, Span, Split};
use pgtally_observe::Source;
use pgtally_stats::Snapshot;
use pgtally_stats::internal::{
    CallerList, Dimension, Filter, Finding, Listing, Order, with_open_pauses,
};

use super::Control;

/// Which statements, and when.
#[derive(Clone, Default)]
pub(crate) struct Question {
    pub filter: Filter,
    pub since: Option<Duration>,
    pub from: Option<u64>,
    pub to: Option<u64>,
}

/// What a chart covers unless it is told.
const CHART: Duration = Duration::from_secs(3600);

impl Question {
    /// None for all time since the start or the last reset.
    fn span(&self, wall_time: u64) -> Option<Span> {
        let between = self.from.or(self.to).map(|_| Span::between(self.from, self.to));
        self.since.map(|length| Span::since(length, wall_time)).or(between)
    }
}

impl Control {
    /// Gives the first statements to `finish`, on the reader's thread.
    pub async fn list<T: Send + 'static>(
        &self,
        question: Question,
        order: Order,
        finish: impl FnOnce(Listing) -> T + Send + 'static,
    ) -> T {
        let history = Arc::clone(&self.history);
        let list = self.read(move |registry, now| {
            finish(match question.span(registry.wall_time(now)) {
                Some(span) => history.list(span, &question.filter, order, now),
                None => registry.list(&question.filter, order, now),
            })
        });
        list.await
    }

    /// The sums by caller, and a snapshot that says what they cover.
    pub async fn callers(
        &self,
        question: Question,
        by: Dimension,
        limit: usize,
    ) -> (CallerList, Snapshot) {
        let history = Arc::clone(&self.history);
        let callers = self.read(move |registry, now| {
            let filter = &question.filter;
            let Some(span) = question.span(registry.wall_time(now)) else {
                return registry.callers(&by, filter, limit, now);
            };
            let mut snapshot = history.list(span, filter, Order::default(), now).snapshot;
            snapshot.note_unlisted_callers();
            (snapshot.callers(&by, filter, limit), snapshot)
        });
        callers.await
    }

    /// A snapshot of only the transactions.
    pub async fn transactions(&self, question: Question) -> Snapshot {
        let history = Arc::clone(&self.history);
        let snapshot =
            self.read(move |registry, now| match question.span(registry.wall_time(now)) {
                Some(span) => history.transactions(span, &question.filter, now),
                None => registry.transactions(&question.filter, now),
            });
        snapshot.await
    }

    /// The statements with their transactions and findings, and the incidents of their time.
    pub async fn select(&self, question: Question) -> Snapshot {
        let mut snapshot =
            self.list(question.clone(), Order::default(), |list| list.snapshot).await;
        snapshot.set_transactions(self.transactions(question.clone()).await.transactions().clone());
        snapshot.set_findings(self.findings(question.clone()).await);
        let incidents = match question.span(0) {
            Some(_) => self.incidents(question).await,
            None => self.history.recent_incidents(Span::between(Some(snapshot.started()), None)),
        };
        snapshot.set_incidents(incidents.iter().flat_map(serde_json::to_value).collect());
        snapshot
    }

    /// Everything since the start or the last reset, the open pauses included.
    pub async fn snapshot(&self) -> Snapshot {
        self.select(Question::default()).await
    }

    pub async fn findings(&self, question: Question) -> Vec<Finding> {
        let (history, pauses) = (Arc::clone(&self.history), self.open_pauses().await);
        let findings = self.read(move |registry, now| {
            let wall_time = registry.wall_time(now);
            let mut findings = with_open_pauses(registry.all_findings(now), pauses, wall_time);
            if let Some(span) = question.span(wall_time) {
                findings = history.findings(span, findings, now);
            }
            findings.retain_mut(|found| found.narrow(&question.filter));
            findings
        });
        findings.await
    }

    pub async fn chart(&self, question: Question, split: Option<Split>) -> Chart {
        let (history, sources) = (Arc::clone(&self.history), Arc::clone(&self.sources));
        let chart = self.read(move |registry, now| {
            let wall_time = registry.wall_time(now);
            let span = question.span(wall_time).unwrap_or(Span::since(CHART, wall_time));
            history.chart(span, &question.filter, split.as_ref(), &sources.work(), now)
        });
        chart.await
    }

    /// Newest first. Without a span, all that are kept.
    pub async fn incidents(&self, question: Question) -> Vec<Incident> {
        let history = Arc::clone(&self.history);
        let incidents = self.read(move |registry, now| {
            let span = question.span(registry.wall_time(now)).unwrap_or(Span::between(None, None));
            let mut incidents = history.incidents(span, now);
            incidents.retain(|one| {
                question.filter.upstream.as_ref().is_none_or(|name| *name == one.upstream)
            });
            incidents
        });
        incidents.await
    }
}
