//! What the registry has counted since the last write.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pgtally_observe::Work;
use pgtally_stats::internal::{Delta, Label, PERIOD, Subscriber};

use crate::period::{Periods, Running, Statement};

#[derive(Default)]
pub(crate) struct Open(Mutex<Counts>);

#[derive(Default)]
pub(crate) struct Counts {
    pub periods: Periods,
    /// When each connection's latest long call finished, by its scope.
    finished: HashMap<(u64, Connection), u64>,
    /// For each upstream the time of its finished calls, and the last total that was given out.
    pub busy_nanos: BTreeMap<Box<str>, [u64; 2]>,
}

#[derive(PartialEq, Eq, Hash)]
enum Connection {
    Pid(i32),
    /// One that a tap joined late has no pid.
    WithCallSince(u64),
}

impl Connection {
    fn new(pid: Option<i32>, call_started: u64) -> Self {
        pid.map_or(Self::WithCallSince(call_started), Self::Pid)
    }
}

impl Open {
    pub fn lock(&self) -> MutexGuard<'_, Counts> {
        lock(&self.0)
    }
}

impl Subscriber for Open {
    fn count(&self, deltas: &[Delta]) {
        let counts = &mut *self.lock();
        let waiting = counts.periods.by_key.len();
        for delta in deltas {
            counts.periods.count(delta);
            let (upstream, nanos) = (&delta.scope.upstream, delta.pending.sums.counters.nanos);
            match counts.busy_nanos.get_mut(upstream) {
                Some([busy, _]) => *busy = busy.saturating_add(nanos),
                None => drop(counts.busy_nanos.insert(upstream.clone(), [nanos, 0])),
            }
            for call in &delta.pending.carried {
                let key = (delta.id.scope, Connection::new(call.pid, call.started));
                let known = counts.finished.entry(key).or_default();
                *known = call.finished.max(*known);
            }
        }
        if counts.periods.by_key.len() > waiting {
            counts.periods.bound_waiting();
            let latest = deltas.iter().map(|delta| delta.pending.period).max().unwrap_or(0);
            counts.finished.retain(|_, finished| finished.abs_diff(latest) < 3 * PERIOD);
        }
    }

    fn reset(&self, now: u64) {
        let resets = &mut self.lock().periods.resets;
        *resets = [resets[1], now];
    }
}

impl Counts {
    /// The calls that `work` shows as running, but for those that have been counted since.
    pub fn running(&self, work: &[Work]) -> Vec<Running> {
        let calls = work.iter().filter_map(|work| {
            let step = work.running()?;
            let statement = Statement {
                scope: Arc::clone(&work.scope),
                fingerprint: step.fingerprint,
                text: Arc::clone(&step.text),
                truncated: false,
                version: None,
            };
            // The call before it finished about when it started, and it cannot have before `seen`.
            let finished =
                self.finished.get(&(statement.id().scope, Connection::new(work.pid, work.since)));
            finished.is_none_or(|&finished| finished < work.since.midpoint(work.seen)).then(|| {
                Running {
                    statement,
                    label: Label::new(&work.application, work.tags.iter().cloned().collect()),
                    started: work.since,
                    seen: work.seen,
                }
            })
        });
        calls.collect()
    }

    /// For each upstream, the time that its calls have run, finished or not. It never falls.
    pub fn busy_nanos(&mut self, work: &[Work]) -> BTreeMap<Box<str>, u64> {
        let mut sums = BTreeMap::<Box<str>, u64>::new();
        for call in self.running(work) {
            let upstream = &call.statement.scope.upstream;
            self.busy_nanos.entry(upstream.clone()).or_default();
            *sums.entry(upstream.clone()).or_default() += call.seen.saturating_sub(call.started);
        }
        for (upstream, [finished, shown]) in &mut self.busy_nanos {
            let sum = sums.entry(upstream.clone()).or_default();
            *shown = sum.saturating_add(*finished).max(*shown);
            *sum = *shown;
        }
        sums
    }
}

/// A panic in one reader must not end history.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
