//! The registry's own findings, and those of a saved file or an older process.

use std::collections::BTreeMap;

use super::Registry;
use crate::findings::{self, Finding, FindingKind};
use crate::lock::lock;
use crate::released;
use crate::units::{HOUR, rfc3339};

/// With when they were made, by the pid of their process or none for a file. They stand for an hour.
#[derive(Default)]
pub(super) struct Adopted(BTreeMap<Option<u32>, (Vec<Finding>, u64)>);

impl Adopted {
    pub fn set(&mut self, source: Option<u32>, findings: Vec<Finding>, made: u64) {
        self.0.retain(|_, (_, other)| made.saturating_sub(*other) < HOUR);
        self.0.insert(source, (findings, made));
    }

    /// Those of running processes first, since a file's are older.
    fn current(&self, now: u64) -> Vec<Finding> {
        let current = self.0.values().rev().filter(|(_, made)| now.saturating_sub(*made) < HOUR);
        current.flat_map(|(findings, _)| findings.clone()).collect()
    }
}

impl Registry {
    /// What deserves a developer's attention, the most costly first.
    pub fn findings(&self, now: u64) -> Vec<released::Finding> {
        released::convert(self.all_findings(now))
    }

    #[doc(hidden)]
    pub fn all_findings(&self, now: u64) -> Vec<Finding> {
        self.maintain(now);
        self.find()
    }

    /// Those that only this registry can make, as of the last read: they need single calls.
    #[doc(hidden)]
    pub fn own_findings(&self) -> Vec<Finding> {
        let mut own = self.find_with(Vec::new());
        own.retain(|found| matches!(found.kind, FindingKind::NPlusOne | FindingKind::Slower));
        own
    }

    /// Shows the [`Self::own_findings`] of an older process, in place of its earlier ones.
    #[doc(hidden)]
    pub fn adopt_findings(&self, pid: u32, mut findings: Vec<Finding>, now: u64) {
        let mut state = lock(&self.state);
        // That process has not heard of a reset.
        let started = Some(rfc3339(state.started));
        findings.retain(|found| found.last_seen >= started);
        state.adopted.set(Some(pid), findings, self.wall_time(now));
    }

    /// The findings as of the last gather.
    pub(super) fn find(&self) -> Vec<Finding> {
        let state = lock(&self.state);
        let adopted = state.adopted.current(state.now);
        drop(state);
        self.find_with(adopted)
    }

    /// The pass over all entries runs without the lock.
    fn find_with(&self, adopted: Vec<Finding>) -> Vec<Finding> {
        let state = lock(&self.state);
        let (now, windows) = (state.now, findings::windows(&state.timeline, state.now));
        let mut loops = state.watches.loops().bodies();
        loops.retain(|one| {
            one.is_likely(&state.timeline.counters_since(one.parent, one.first().first_seen))
        });
        drop(state);
        findings::find(&self.shared.table, &windows, loops, &adopted, now)
    }
}
