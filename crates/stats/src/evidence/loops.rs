//! The evidence that a statement runs once per row of another, from all connections.

use std::cmp::Reverse;
use std::ops::{Add, Neg};

use pgtally_sql::Fingerprint;

use crate::units::HOUR;

const MAX_PARENTS: usize = 8;
/// Fewer repeats in all are not worth a finding.
const MIN_REPEATS: i64 = 8;

/// For one repeated statement, the statements that it followed.
#[derive(Default)]
pub(crate) struct Loops(Vec<Loop>);

#[derive(Clone, Copy)]
pub(crate) struct Loop {
    pub parent: Fingerprint,
    pub sums: Sums,
    pub first_seen: u64,
    pub last_seen: u64,
}

/// Signed, because a loop counts while it still runs, and is taken back if it goes on for too long.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sums {
    /// How often the statement repeated after the parent, whatever the number of rows.
    pub attempts: i64,
    /// How often it repeated about once per row. The sums below are of those times.
    pub loops: i64,
    pub repeats: i64,
    pub rows: i64,
    pub nanos: i64,
}

impl Loops {
    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.0.len() > MAX_PARENTS
    }

    /// Takes what a worker has gathered.
    pub fn absorb(&mut self, news: &mut Loops, now: u64) {
        if news.0.is_empty() {
            return;
        }
        self.0.retain(|known| known.is_current(now));
        for new in news.0.drain(..) {
            let known = self.add(new.parent, new.sums);
            // A loop that is taken back after a reset must not make a sum negative.
            known.sums = known.sums.map(|sum| sum.max(0));
            if known.first_seen == 0 {
                known.first_seen = now;
            }
            if new.sums.loops > 0 || known.last_seen == 0 {
                known.last_seen = now;
            }
        }
        if self.is_overfull() {
            self.0.sort_by_key(|known| Reverse((known.sums.repeats, known.sums.attempts)));
            self.0.truncate(MAX_PARENTS);
        }
    }

    /// The parent that explains the repeats best, if any does.
    ///
    /// Most attempts must have matched the rows. A fixed number of repeats after a range that is
    /// now and then about as short is a coincidence.
    pub fn worst(&self, now: u64) -> Option<Loop> {
        let convincing = self.0.iter().filter(|found| {
            let Sums { attempts, loops, repeats, .. } = found.sums;
            found.is_current(now) && loops > attempts / 2 && repeats >= MIN_REPEATS
        });
        convincing
            .max_by_key(|Loop { sums, .. }| {
                (sums.repeats, Reverse(sums.rows.abs_diff(sums.repeats)))
            })
            .copied()
    }

    pub fn add(&mut self, parent: Fingerprint, sums: Sums) -> &mut Loop {
        let position =
            self.0.iter().position(|known| known.parent == parent).unwrap_or_else(|| {
                self.0.push(Loop { parent, sums: Sums::default(), first_seen: 0, last_seen: 0 });
                self.0.len() - 1
            });
        let known = &mut self.0[position];
        known.sums = known.sums + sums;
        known
    }
}

impl Loop {
    /// All the repeats' time but that of one call in each loop.
    pub fn avoidable_nanos(&self) -> u64 {
        let Sums { loops, repeats, nanos, .. } = self.sums;
        (nanos as f64 * (1.0 - loops as f64 / repeats as f64)) as u64
    }

    fn is_current(&self, now: u64) -> bool {
        now.saturating_sub(self.last_seen) <= HOUR
    }
}

impl Sums {
    fn map(self, change: impl Fn(i64) -> i64) -> Self {
        self.zip(self, |sum, _| change(sum))
    }

    fn zip(self, other: Self, combine: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            attempts: combine(self.attempts, other.attempts),
            loops: combine(self.loops, other.loops),
            repeats: combine(self.repeats, other.repeats),
            rows: combine(self.rows, other.rows),
            nanos: combine(self.nanos, other.nanos),
        }
    }
}

impl Add for Sums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, i64::saturating_add)
    }
}

impl Neg for Sums {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(i64::saturating_neg)
    }
}
