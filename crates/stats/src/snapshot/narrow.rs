//! A snapshot of only some statements, or of only some callers.

use std::borrow::Cow;

use pgtally_sql::Fingerprint;

use super::{ByCaller, CallerList, Snapshot};
use crate::aggregate::{Aggregate, Dimension, Label, ONE_CALL, Scale};
use crate::filter::Filter;
use crate::scope::Scope;

pub const UNLISTED_CALLERS: &str =
    "Some calls are counted without their caller, as there were more callers than are kept.";

impl Snapshot {
    /// Keeps what matches. If the filter names callers, only their calls count, in `other` too.
    #[doc(hidden)]
    pub fn narrow(&mut self, filter: &Filter) {
        self.findings.retain(|found| found.narrow(filter));
        self.transactions.retain(filter);
        self.entries.retain(|(id, scope), record| filter.matches(scope, *id, &record.text));
        if filter.narrows() {
            self.narrow_entries(|_, _, _| false, |label| filter.matches_caller(label));
        }
    }

    /// Keeps only the calls of `wanted` callers, but of the entries that stay whole.
    #[doc(hidden)]
    pub fn narrow_entries(
        &mut self,
        stays_whole: impl Fn(&Scope, Fingerprint, &str) -> bool,
        wanted: impl Fn(&Label) -> bool,
    ) {
        self.note_unlisted_callers();
        let entries = self.entries.iter_mut();
        let entries =
            entries.filter(|((id, scope), record)| !stays_whole(scope, *id, &record.text));
        for sums in entries.map(|(_, record)| &mut *record.sums).chain([&mut self.other]) {
            if let Cow::Owned(part) = sums.narrowed(&wanted) {
                *sums = part;
            }
        }
        self.entries.retain(|_, record| !record.sums.is_empty());
    }

    /// The sums by caller of the entries that match. The values past `limit` are in `(other)`.
    #[doc(hidden)]
    pub fn callers(&self, by: &Dimension, filter: &Filter, limit: usize) -> CallerList {
        let mut sums = ByCaller::new(by, filter);
        for ((fingerprint, scope), record) in &self.entries {
            if filter.matches(scope, *fingerprint, &record.text) {
                sums.add(&record.sums);
            }
        }
        if !filter.picks_entries() {
            sums.add(&self.other);
        }
        sums.finish(limit)
    }

    /// The tag of its calls that most likely names their route, or else the application.
    #[doc(hidden)]
    pub fn first_dimension(&self) -> Dimension {
        const USUAL: [&str; 3] = ["route", "controller", "job"];
        let shares = self.entries.values().flat_map(|record| &record.sums.callers.listed);
        let keys = shares.flat_map(|share| share.label.tags.iter().map(|(key, _)| key));
        let rank = |key: &&str| USUAL.iter().position(|usual| usual == key).unwrap_or(USUAL.len());
        let first = keys.min_by_key(|key| (rank(key), *key));
        first.map_or(Dimension::Application, |key| Dimension::Tag(key.into()))
    }

    /// Whether some call has that tag. All have an application, if only an empty one.
    #[doc(hidden)]
    pub fn has(&self, dimension: &Dimension) -> bool {
        let mut shares = self.entries.values().flat_map(|record| &record.sums.callers.listed);
        *dimension == Dimension::Application
            || shares.any(|share| share.label.keys().any(|key| key == dimension.key()))
    }

    /// Marks it partial if figures by caller would miss calls.
    #[doc(hidden)]
    pub fn note_unlisted_callers(&mut self) {
        let entries = self.entries.values().map(|record| &*record.sums);
        if entries.chain([&self.other]).any(has_unlisted_callers) {
            self.add_partial_cause(UNLISTED_CALLERS);
        }
    }
}

pub(crate) fn has_unlisted_callers(sums: &Aggregate) -> bool {
    let (callers, all) = (&sums.callers, sums.counters.calls.saturating_mul(ONE_CALL));
    callers.other_weight > 0 || callers.weight() < all && !Scale::of(sums).is_estimate
}
