//! Follows one connection, looking for a `SELECT` that repeats once per row of an earlier one.

use pgtally_sql::Fingerprint;

use super::loops::{Loops, Sums};
use crate::call::Call;
use crate::units::SECOND;

/// A `SELECT` with at least this many rows is watched as a parent.
const MIN_ROWS: u64 = 5;
/// This many repeats are an attempt, which counts against the parent unless they match its rows.
const MIN_REPEATS: u32 = 4;
/// By how many tenths of the rows the repeats may differ from them.
const TOLERANCE: u64 = 3;
const MAX_PARENTS: usize = 8;
const MAX_CHILDREN: usize = 8;
/// A parent is forgotten after this many statements, or this long a pause, without a repeat.
const PATIENCE: u32 = 24;
const MAX_PAUSE: u64 = 5 * SECOND;

/// Allocates nothing until a statement returns many rows, and 4 kB at most.
#[derive(Debug, Default)]
pub(crate) struct LoopWatch {
    parents: Vec<Parent>,
}

#[derive(Debug)]
struct Parent {
    fingerprint: Fingerprint,
    rows: u64,
    /// Statements since the parent or the last repeat, and when that finished.
    quiet: u32,
    progressed: u64,
    /// Statements since the parent.
    position: u32,
    children: [Option<Child>; MAX_CHILDREN],
}

#[derive(Clone, Copy, Debug)]
struct Child {
    fingerprint: Fingerprint,
    repeats: u32,
    nanos: u64,
    /// The parent's rows when it last ran. They grow if they are fetched in batches.
    rows: u64,
    /// The parent's position when it last ran, and the widest step between two repeats.
    position: u32,
    stride: u32,
}

impl LoopWatch {
    /// Follows a call, and adds what it proves to `evidence`, which is of the call's own entry.
    #[inline]
    pub fn observe(&mut self, call: &Call<'_>, evidence: &mut Loops) {
        let is_select = call.query.is_select && call.error.is_none();
        if !self.parents.is_empty() {
            self.parents.retain_mut(|parent| parent.follow(call, is_select, evidence));
        }
        if is_select && call.rows >= MIN_ROWS {
            self.watch(call);
        }
    }

    /// Follows a later batch of a portal.
    pub fn add_rows(&mut self, batch: &Call<'_>) {
        for parent in self.parents.iter_mut().filter(|p| p.fingerprint == batch.query.fingerprint) {
            parent.rows = parent.rows.saturating_add(batch.rows);
            (parent.quiet, parent.progressed) = (0, batch.finished);
        }
    }

    fn watch(&mut self, call: &Call<'_>) {
        if self.parents.len() == MAX_PARENTS {
            // Of those with the shortest loop so far, the oldest.
            let weakest = (0..MAX_PARENTS).min_by_key(|&index| self.parents[index].longest_loop());
            self.parents.remove(weakest.unwrap_or(0));
        }
        self.parents.push(Parent {
            fingerprint: call.query.fingerprint,
            rows: call.rows,
            quiet: 0,
            progressed: call.finished,
            position: 0,
            children: [None; MAX_CHILDREN],
        });
    }
}

impl Parent {
    /// Returns whether it is still worth watching.
    fn follow(&mut self, call: &Call<'_>, is_select: bool, evidence: &mut Loops) -> bool {
        let pause = call.finished.saturating_sub(call.nanos).saturating_sub(self.progressed);
        if call.query.fingerprint == self.fingerprint || pause > MAX_PAUSE {
            return false;
        }
        self.quiet += 1;
        self.position = self.position.saturating_add(1);
        if is_select {
            let (rows, position) = (self.rows, self.position);
            let child = self.child(call.query.fingerprint);
            let (before, step) = (child.sums(), position - child.position);
            // After a whole loop, a call that is out of step comes from other code.
            let is_whole = child.rows == rows && u64::from(child.repeats) >= rows;
            if is_whole && step > child.stride.saturating_mul(2) {
                return self.quiet < PATIENCE;
            }
            if child.repeats > 0 {
                child.stride = child.stride.max(step);
            }
            child.position = position;
            child.repeats = child.repeats.saturating_add(1);
            child.nanos = child.nanos.saturating_add(call.nanos);
            child.rows = rows;
            let (after, repeats) = (child.sums(), u64::from(child.repeats));
            if after != before {
                evidence.add(self.fingerprint, after + -before);
            }
            if repeats > 1 && repeats <= rows.saturating_add(tolerance(rows)) {
                (self.quiet, self.progressed) = (0, call.finished);
            }
        }
        self.quiet < PATIENCE
    }

    /// A new one takes a free place, or that of the one that ran the least.
    fn child(&mut self, fingerprint: Fingerprint) -> &mut Child {
        let is_it = |place: &Option<Child>| place.is_some_and(|c| c.fingerprint == fingerprint);
        let index = self.children.iter().position(is_it).unwrap_or_else(|| {
            let weakest = (0..MAX_CHILDREN).min_by_key(|&i| self.children[i].map(|c| c.repeats));
            let weakest = weakest.unwrap_or(0);
            // Newcomers go last, so that two in one loop body do not push each other out.
            if self.children[weakest].take().is_none() {
                return weakest;
            }
            self.children[weakest..].rotate_left(1);
            MAX_CHILDREN - 1
        });
        self.children[index].get_or_insert(Child {
            fingerprint,
            repeats: 0,
            nanos: 0,
            rows: 0,
            position: 0,
            stride: 0,
        })
    }

    fn longest_loop(&self) -> u32 {
        self.children.iter().flatten().map(|child| child.repeats).fold(1, u32::max)
    }
}

impl Child {
    /// What it adds to the evidence if it never runs again.
    fn sums(&self) -> Sums {
        let attempt = Sums { attempts: 1, ..Sums::default() };
        let signed = |number: u64| number.try_into().unwrap_or(i64::MAX);
        match self.repeats {
            ..MIN_REPEATS => Sums::default(),
            repeats if self.rows.abs_diff(repeats.into()) > tolerance(self.rows) => attempt,
            repeats => Sums {
                loops: 1,
                repeats: repeats.into(),
                rows: signed(self.rows),
                nanos: signed(self.nanos),
                ..attempt
            },
        }
    }
}

fn tolerance(rows: u64) -> u64 {
    rows.saturating_mul(TOLERANCE) / 10
}
