use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Lost;
use crate::proof::ParsedFingerprints;

/// What all sessions of a process share: the memory that they may hold between them, and the
/// fingerprints that a server has parsed. Clones share it.
#[derive(Clone, Debug)]
pub struct Budgets {
    pub(crate) stored: Arc<Budget>,
    pub(crate) in_flight: Arc<Budget>,
    pub(crate) parsed: Arc<ParsedFingerprints>,
}

impl Budgets {
    /// `stored` is for prepared statements and portals; `in_flight` for unanswered requests.
    /// Past either, text is dropped and counting goes on. Past twice as much, a session is lost.
    pub fn new(stored: usize, in_flight: usize) -> Self {
        let budget = |what, bytes| Arc::new(Budget { what, bytes, spent: AtomicUsize::new(0) });
        Self {
            stored: budget("prepared statements", stored),
            in_flight: budget("unanswered requests", in_flight),
            parsed: Arc::default(),
        }
    }
}

impl Default for Budgets {
    fn default() -> Self {
        Self::new(256 << 20, 256 << 20)
    }
}

#[derive(Debug)]
pub(crate) struct Budget {
    what: &'static str,
    bytes: usize,
    spent: AtomicUsize,
}

/// How much of a budget is in use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Usage {
    Low,
    OverHalf,
    Over,
    OverTwice,
}

impl Budget {
    pub(crate) fn exceeded(&self) -> Lost {
        Lost::Budget { what: self.what, bytes: self.bytes }
    }

    fn usage(&self) -> Usage {
        match self.spent.load(Relaxed) {
            spent if spent / 2 > self.bytes => Usage::OverTwice,
            spent if spent > self.bytes => Usage::Over,
            spent if spent > self.bytes / 2 => Usage::OverHalf,
            _ => Usage::Low,
        }
    }
}

/// A part of a budget, given back on drop.
#[derive(Debug)]
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Charge {
    /// `None` if the budget has no room for it.
    pub(crate) fn within(budget: &Arc<Budget>, bytes: usize) -> Option<Self> {
        Some(Self::new(budget, bytes)).filter(|_| budget.usage() < Usage::Over)
    }

    fn new(budget: &Arc<Budget>, bytes: usize) -> Self {
        budget.spent.fetch_add(bytes, Relaxed);
        Self { budget: Arc::clone(budget), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.spent.fetch_sub(self.bytes, Relaxed);
    }
}

/// A charge that follows a changing size in whole steps, so that ordinary statements touch
/// nothing that threads share.
#[derive(Debug, Default)]
pub(crate) struct Meter(Option<Charge>);

impl Meter {
    pub(crate) const STEP: usize = 16 << 10;

    #[inline]
    pub(crate) fn is_current(&self, bytes: usize) -> bool {
        bytes - bytes % Self::STEP == self.0.as_ref().map_or(0, |charge| charge.bytes)
    }

    /// Less than one step is free, and so always `Low`.
    pub(crate) fn set(&mut self, budget: &Arc<Budget>, bytes: usize) -> Usage {
        let bytes = bytes - bytes % Self::STEP;
        if !self.is_current(bytes) {
            self.0 = None;
            self.0 = (bytes != 0).then(|| Charge::new(budget, bytes));
        }
        if bytes == 0 { Usage::Low } else { budget.usage() }
    }
}
