use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::lock::lock;
use crate::settings::MAX_ENTRIES;

const TEXT_PER_ENTRY: usize = 1280;
const MIN_TEXT_BUDGET: usize = 4 << 20;

/// How far past its budget the table may be before eviction is called for, so that batches are large.
const WAKE_MARGIN: Size = Size { entries: 128, text_bytes: 256 << 10 };
/// How far it may grow while eviction lags: a quarter of the budget, but at least this.
const MIN_SLACK: Size = Size { entries: 1024, text_bytes: 1 << 20 };
/// Past even that, for slow and pinned statements.
const RESERVE: Size = Size { entries: 128, text_bytes: 512 << 10 };

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub entries: usize,
    pub text_bytes: usize,
}

/// How full the table is, and the signal that wakes the thread that evicts.
#[derive(Default)]
pub(crate) struct Capacity {
    max_entries: AtomicUsize,
    entries: AtomicUsize,
    text_bytes: AtomicUsize,
    /// Lets workers skip the lock when eviction has been requested already.
    is_eviction_requested: AtomicBool,
    is_woken: Mutex<bool>,
    wakeup: Condvar,
}

impl Size {
    pub fn fits(self, limit: Size) -> bool {
        self.entries <= limit.entries && self.text_bytes <= limit.text_bytes
    }

    pub fn plus(self, other: Size) -> Size {
        Size {
            entries: self.entries + other.entries,
            text_bytes: self.text_bytes + other.text_bytes,
        }
    }

    pub fn map(self, change: impl Fn(usize) -> usize) -> Size {
        Size { entries: change(self.entries), text_bytes: change(self.text_bytes) }
    }
}

impl Capacity {
    pub fn set_max_entries(&self, max_entries: usize) {
        self.max_entries.store(max_entries.clamp(1, MAX_ENTRIES), Relaxed);
    }

    pub fn budget(&self) -> Size {
        let entries = self.max_entries.load(Relaxed);
        Size { entries, text_bytes: (entries * TEXT_PER_ENTRY).max(MIN_TEXT_BUDGET) }
    }

    pub fn used(&self) -> Size {
        Size { entries: self.entries.load(Relaxed), text_bytes: self.text_bytes.load(Relaxed) }
    }

    /// Takes room for one entry, unless the hard bound is reached.
    pub fn admit(&self, text_bytes: usize, is_notable: impl FnOnce() -> bool) -> bool {
        let budget = self.budget();
        let bound = budget.plus(Size {
            entries: (budget.entries / 4).max(MIN_SLACK.entries),
            text_bytes: (budget.text_bytes / 4).max(MIN_SLACK.text_bytes),
        });
        let size = Size { entries: 1, text_bytes };
        let used = self.take(size);
        if !used.fits(budget.plus(WAKE_MARGIN)) && !self.is_eviction_requested.swap(true, Relaxed) {
            self.wake();
        }
        let is_admitted = used.fits(bound) || used.fits(bound.plus(RESERVE)) && is_notable();
        if !is_admitted {
            self.give_back(size);
        }
        is_admitted
    }

    /// Returns what is used afterwards.
    pub fn take(&self, size: Size) -> Size {
        let entries = self.entries.fetch_add(size.entries, Relaxed);
        let text_bytes = self.text_bytes.fetch_add(size.text_bytes, Relaxed);
        size.plus(Size { entries, text_bytes })
    }

    pub fn give_back(&self, size: Size) {
        self.entries.fetch_sub(size.entries, Relaxed);
        self.text_bytes.fetch_sub(size.text_bytes, Relaxed);
    }

    pub fn wake(&self) {
        *lock(&self.is_woken) = true;
        self.wakeup.notify_all();
    }

    /// Lets the next admission to a full table request eviction again.
    pub fn eviction_done(&self) {
        self.is_eviction_requested.store(false, Relaxed);
    }

    pub fn wait(&self, timeout: Duration) {
        let waited =
            self.wakeup.wait_timeout_while(lock(&self.is_woken), timeout, |is_woken| !*is_woken);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}
