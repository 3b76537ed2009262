//! The series as one process hands them to the next, so that no counter falls at an upgrade.

use std::sync::Arc;

use pgtally_sql::Fingerprint;
use serde::{Deserialize, Serialize};

use super::counts::{CallerCounts, StatementCounts};
use super::exporter::{Exporter, TrackedCaller, TrackedStatement, Upstream};
use super::tags;
use crate::aggregate::Label;
use crate::scope::Scope;

/// Later releases read this form, so a new field needs a default.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HandedSeries {
    has_been_scraped: bool,
    upstreams: Vec<(Box<str>, Upstream)>,
    statements: Vec<Handed<String, StatementCounts>>,
    callers: Vec<Handed<Arc<Label>, CallerCounts>>,
    tags: Vec<tags::Handed>,
    pub(crate) evictions: u64,
}

#[derive(Serialize, Deserialize)]
struct Handed<Name, Counts> {
    scope: Arc<Scope>,
    fingerprint: Fingerprint,
    /// A statement's text, or a caller's label.
    name: Name,
    score: f64,
    shown: Option<Counts>,
    pending: Counts,
}

impl Exporter {
    pub fn hand_over(&self, evictions: u64) -> HandedSeries {
        let statements = self.statements.members.iter().map(|(id, member)| Handed {
            scope: Arc::clone(&member.value.scope),
            fingerprint: id.fingerprint,
            name: member.value.text.clone(),
            score: member.score,
            shown: self.shown_statements.get(id).cloned(),
            pending: member.value.pending.clone(),
        });
        let callers = self.callers.members.iter().map(|(key, member)| Handed {
            scope: Arc::clone(&member.value.scope),
            fingerprint: key.0.fingerprint,
            name: Arc::clone(&member.value.label),
            score: member.score,
            shown: self.shown_callers.get(key).copied(),
            pending: member.value.pending,
        });
        HandedSeries {
            has_been_scraped: self.has_been_scraped,
            upstreams: self.upstreams.clone().into_iter().collect(),
            statements: statements.collect(),
            callers: callers.collect(),
            tags: self.tags.hand_over(),
            evictions,
        }
    }

    /// For an exporter that has counted nothing. [`Exporter::configure`] must follow, to apply the bounds.
    pub fn take_over(&mut self, series: HandedSeries, now: u64) {
        self.has_been_scraped = series.has_been_scraped;
        self.upstreams.extend(series.upstreams);
        self.statements.advance(now);
        self.callers.advance(now);
        self.tags.take_over(series.tags, now);
        for Handed { scope, fingerprint, name: text, score, shown, pending } in series.statements {
            let id = scope.id(fingerprint);
            self.shown_statements.extend(shown.map(|shown| (id, shown)));
            self.statements.insert(id, score, TrackedStatement { scope, text, pending });
        }
        for Handed { scope, fingerprint, name: label, score, shown, pending } in series.callers {
            let key = (scope.upstream_id(fingerprint), label.hash);
            self.shown_callers.extend(shown.map(|shown| (key, shown)));
            self.callers.insert(key, score, TrackedCaller { scope, label, pending });
        }
    }
}
