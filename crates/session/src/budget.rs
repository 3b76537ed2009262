use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Lost;

/// The memory that all sessions of a process may hold between them. Clones share it.
#[derive(Clone, Debug)]
pub struct Budgets {
    pub(crate) stored: Arc<Budget>,
    pub(crate) in_flight: Arc<Budget>,
}

impl Budgets {
    /// `stored` is for prepared statements and portals; `in_flight` for unanswered requests.
    pub fn new(stored: usize, in_flight: usize) -> Self {
        let budget = |what, bytes| Arc::new(Budget { what, bytes, spent: AtomicUsize::new(0) });
        Self {
            stored: budget("prepared statements", stored),
            in_flight: budget("unanswered requests", in_flight),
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

/// A part of a budget, given back on drop.
#[derive(Debug)]
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Charge {
    pub(crate) fn new(budget: &Arc<Budget>, bytes: usize) -> Result<Self, Lost> {
        let before = budget.spent.fetch_add(bytes, Relaxed);
        let charge = Self { budget: Arc::clone(budget), bytes };
        if before + bytes > budget.bytes {
            return Err(Lost::Budget { what: budget.what, bytes: budget.bytes });
        }
        Ok(charge)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.spent.fetch_sub(self.bytes, Relaxed);
    }
}

/// A charge that follows a changing size in whole steps, so that ordinary statements write to
/// nothing that threads share.
#[derive(Debug, Default)]
pub(crate) struct Meter(Option<Charge>);

impl Meter {
    const STEP: usize = 16 << 10;

    #[inline]
    pub(crate) fn set(&mut self, budget: &Arc<Budget>, bytes: usize) -> Result<(), Lost> {
        let bytes = bytes - bytes % Self::STEP;
        if bytes != self.0.as_ref().map_or(0, |charge| charge.bytes) {
            self.0 = None;
            self.0 = (bytes != 0).then(|| Charge::new(budget, bytes)).transpose()?;
        }
        Ok(())
    }
}
